//! The scripts that observe files, each with its parser.

use super::{Account, Attributes, Entry, Kind, Measured, RealPath};
use crate::host::{Observation, Probe, Request};
use crate::limits::{self, CONTENT_BYTES};
use crate::remote::{Reply, Script};
use crate::sh;

fn words(paths: &[RealPath]) -> Script {
    Script::words(paths.iter().map(RealPath::as_str))
}

/// Runs one `stat` for all paths, and one `readlink` for all links if it accepts several.
pub fn entries(paths: Vec<RealPath>) -> Request {
    let script = sh! {
        "set -- ", words(&paths), "\n",
        "stat -c 'S|%f|%u|%g|%s|%d|%i|%h|%X|%Y|%Z|%U|%G|%n' -- \"$@\" 2>&1\n",
        "for path do shift; [ -L \"$path\" ] && set -- \"$@\" \"$path\"; done\n",
        "[ $# = 0 ] && exit; printf 'L|%s\\n' \"$@\"; echo TARGETS\n",
        "readlink -- \"$@\" 2>/dev/null || for path do readlink -- \"$path\"; done\n",
    };
    Request::new(script, move |reply| {
        let text = reply.text();
        let answer = |path: RealPath| {
            let observation =
                parse_entry(&text, &path).map_or_else(Observation::Failed, Observation::Entry);
            (Probe::Entry(path), observation)
        };
        paths.into_iter().map(answer).collect()
    })
}

pub(super) fn parse_entry(text: &str, path: &RealPath) -> Result<Option<Entry>, String> {
    let (listing, targets) = text.split_once("\nTARGETS\n").unwrap_or((text, ""));
    let line = listing.split('\n').filter(|line| line.ends_with(path.as_str())).find_map(|line| {
        let fields: [&str; 13] =
            line.strip_prefix("S|")?.splitn(13, '|').collect::<Vec<_>>().try_into().ok()?;
        (fields[12] == path.as_str()).then_some(fields)
    });
    let Some(
        [
            raw_mode,
            uid,
            gid,
            size,
            device,
            inode,
            links,
            accessed,
            modified,
            changed,
            user,
            group,
            _,
        ],
    ) = line
    else {
        return absence(listing, path).map(|()| None);
    };
    let target = || {
        let links: Vec<&str> =
            listing.split('\n').filter_map(|line| line.strip_prefix("L|")).collect();
        let targets: Vec<&str> = targets.split_terminator('\n').collect();
        let at = links.iter().position(|link| *link == path.as_str())?;
        targets.get(at).filter(|_| links.len() == targets.len()).map(|target| (*target).to_owned())
    };
    let account = |id: &str, name: &str| {
        Some(Account {
            id: Some(id.parse().ok()?),
            name: if name == "UNKNOWN" { id } else { name }.into(),
        })
    };
    let entry = || {
        let raw_mode = u32::from_str_radix(raw_mode, 16).ok()?;
        let kind = match raw_mode >> 12 {
            0o01 => Kind::Fifo,
            0o02 => Kind::CharacterDevice,
            0o04 => Kind::Directory,
            0o06 => Kind::BlockDevice,
            0o10 => Kind::File,
            0o12 => Kind::Link(target()?),
            _ => Kind::Socket,
        };
        let attributes = Attributes {
            mode: raw_mode & 0o7777,
            owner: account(uid, user)?,
            group: account(gid, group)?,
        };
        let measured = Measured {
            device: device.parse().ok()?,
            inode: inode.parse().ok()?,
            links: links.parse().ok()?,
            accessed: accessed.parse().ok()?,
            modified: modified.parse().ok()?,
            changed: changed.parse().ok()?,
        };
        Some(Entry { kind, attributes, size: size.parse().ok()?, measured: Some(measured) })
    };
    entry().map(Some).ok_or_else(|| format!("cannot parse the output of `stat` for {path}"))
}

/// A path that `stat` did not list is absent only if no other error can be about it.
fn absence(listing: &str, path: &RealPath) -> Result<(), String> {
    let is_plain = path.as_str().bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\'');
    let errors: Vec<&str> = listing
        .lines()
        .filter(|line| !line.starts_with("S|") && !line.starts_with("L|"))
        .filter(|line| !matches!(cause(line), "No such file or directory" | "Not a directory"))
        .collect();
    // `stat` escapes an unusual name in its messages, so any error might be about such a path.
    let about_it =
        |line: &&&str| !is_plain || !line.contains('\'') || line.contains(&format!("'{path}'"));
    match errors.iter().find(about_it) {
        None => Ok(()),
        Some(error) => Err(unreadable(path, error)),
    }
}

/// Returns the system's error text at the end of a message. uutils, which is Ubuntu's coreutils,
/// adds the error's number.
fn cause(stderr: &str) -> &str {
    let last = stderr.trim().rsplit(": ").next().unwrap_or_default();
    last.split_once(" (os error ").map_or(last, |(words, _)| words)
}

pub(super) fn unreadable(path: &RealPath, stderr: &str) -> String {
    let cause = cause(stderr);
    let advice =
        if cause == "Permission denied" { "; the task may need `become: true`" } else { "" };
    format!("cannot read {path}: {cause}{advice}")
}

/// Runs one `sha256sum` for all regular files. Opening anything else, such as a FIFO, could block.
pub fn digests(paths: Vec<RealPath>) -> Request {
    let script = sh! {
        "set -- ", words(&paths), "\n",
        "for path do shift; [ -f \"$path\" ] && [ ! -L \"$path\" ] && set -- \"$@\" \"$path\"; done\n",
        "[ $# = 0 ] || exec sha256sum -- \"$@\"\n",
    };
    Request::new(script, move |reply| {
        let answer = |path: RealPath| {
            let observation = parse_digest(&reply, &path);
            (Probe::Digest(path), observation)
        };
        paths.into_iter().map(answer).collect()
    })
}

fn parse_digest(reply: &Reply, path: &RealPath) -> Observation {
    // GNU escapes a backslash or a carriage return in a name, and then starts the line with `\`.
    let escaped = path.as_str().replace('\\', "\\\\").replace('\r', "\\r");
    let text = reply.text();
    let digest = text.split('\n').find_map(|line| {
        let (line, name) =
            line.strip_prefix('\\').map_or((line, path.as_str()), |line| (line, &escaped));
        line.split_once("  ").filter(|(_, listed)| *listed == name).map(|(digest, _)| digest)
    });
    digest.map_or_else(
        || Observation::Failed(unreadable(path, &reply.error_text())),
        |digest| Observation::Digest(digest.to_owned()),
    )
}

pub fn content(path: RealPath) -> Request {
    let one_too_many = (CONTENT_BYTES + 1).to_string();
    let script =
        sh!("[ -f ", path.as_str(), " ] && exec head -c ", one_too_many, " -- ", path.as_str());
    Request::new(script, move |reply| {
        let observation = if !reply.succeeded() {
            Observation::Failed(unreadable(&path, &reply.error_text()))
        } else if reply.stdout.len() as u64 > CONTENT_BYTES {
            Observation::Failed(too_large(&path))
        } else {
            Observation::Content(reply.stdout.into())
        };
        vec![(Probe::Content(path), observation)]
    })
}

/// The shell lists the directory itself, without starting a process.
pub fn names(path: RealPath) -> Request {
    let script = sh! {
        "cd ", path.as_str(), " && [ -r . ] || { echo 'Permission denied' >&2; exit 1; }\n",
        "for name in * .[!.]* ..?*; do\n",
        "if [ -e \"./$name\" ] || [ -L \"./$name\" ]; then printf %s/ \"$name\"; fi; done\n",
    };
    Request::new(script, move |reply| {
        let observation = match std::str::from_utf8(&reply.stdout) {
            _ if !reply.succeeded() => Observation::Failed(unreadable(&path, &reply.error_text())),
            Ok(text) if !text.contains('\n') => {
                Observation::Names(text.split_terminator('/').map(str::to_owned).collect())
            }
            _ => Observation::Failed(format!("a name in {path} has a line break or is not UTF-8")),
        };
        vec![(Probe::Names(path), observation)]
    })
}

pub(super) fn too_large(path: &RealPath) -> String {
    let limit = limits::size(CONTENT_BYTES);
    format!("{path} is larger than the limit of {limit} for reading a file; use a `command` for it")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_stat_has_its_own_words_for_an_absent_path() {
        let path = RealPath::root().child("a");
        for stderr in [
            "stat: cannot statx '/a': No such file or directory\n",
            "stat: can't stat '/a': Not a directory\n",
            "stat: cannot stat '/a': No such file or directory (os error 2)\n",
        ] {
            assert_eq!(parse_entry(stderr, &path), Ok(None), "{stderr}");
        }
        let denied = "stat: cannot stat '/a': Permission denied (os error 13)\n";
        assert!(parse_entry(denied, &path).unwrap_err().ends_with("`become: true`"));
    }
}

//! The script for an archive that plain `tar` is not enough for: one that is downloaded, a zip
//! file, or one whose members get attributes or are listed.

use std::collections::BTreeSet;

use crate::host::files::{Content, Differences, Download, RealPath};
use crate::host::program::{Outcome, ProgramAction};
use crate::host::{Action, Footprint, Halt, View};
use crate::remote::Script;
use crate::sh;

pub enum Origin<'a> {
    Sent(&'a Content),
    File(&'a RealPath),
    Url(&'a Download),
}

/// What a task asks for beyond the archive and the directory.
#[derive(Default)]
pub struct Options {
    /// For `tar` or `unzip`.
    pub extra: Vec<String>,
    pub include: Vec<String>,
    pub exclude: Vec<String>,
    pub keeps_newer: bool,
    pub mode: Option<String>,
    pub owner: Option<String>,
    pub group: Option<String>,
    pub lists_files: bool,
}

const WORK: &str = r#"work=$(mktemp -d "${TMPDIR:-/var/tmp}/enlist.XXXXXX")
trap 'rm -rf "$work"' EXIT; new=$work/archive; archive=$new
"#;

/// A member whose whole name is stripped is reported as missing, under an empty name.
const FOR_TAR: &str = r#"members() { run -t --show-transformed-names --quoting-style=literal; }
differs() { run --compare 2>&1 | grep -Eqv ': (Mode|Uid|Gid|Mod time) differs$|^tar: : |^tar: Exiting'; }
extract() { run -x >&2; }
"#;

/// Prints `+` or `~` before each member that is missing or differs. `unzip` takes names as patterns.
const FOR_ZIP: &str = r#"differences() { members | while IFS= read -r name; do
    case $name in */) [ -d "./$name" ] || echo +; continue;; esac
    [ -L "./$name" ] || [ -f "./$name" ] || { echo +; continue; }
    had=$(if [ -L "./$name" ]; then printf %s "$(readlink "./$name")"; else cat "./$name"; fi | sha256sum)
    pattern=$(printf '%s\n' "$name" | sed 's/[][*?\\]/\\&/g; s/^-/[-]/')
    [ "$had" = "$(unzip -p "$archive" "$pattern" </dev/null | sha256sum)" ] || printf '~%s\n' "$name"
done; }
differs() { [ "$(differences | head -n 1)" ]; }
"#;

/// Prints the state of the members on disk. A folder's time is left out, since each extraction sets it.
const STAMPS: &str = r#"stamps() {
    members | sed 's|^/*|./|' | tr '\n' '\0' | xargs -0r stat -c '%F %s %Y %n' 2>/dev/null | sed 's/^directory .*//'
}
"#;

/// Prints the members and their top folders, with a NUL after each. With an argument, it leaves out
/// links, whose targets `chmod` would change.
const PATHS: &str = r#"paths() {
    printf '%s\n' "$names" | sed -n '/\(^\|\/\)\.\.\(\/\|$\)/d; s|^/*||; /./p; s|/..*||p' | sort -u |
    while IFS= read -r name; do
        name=./${name%/}
        if [ -L "$name" ]; then [ -z "$1" ]; else [ -e "$name" ]; fi || continue
        printf '%s\0' "$name"
    done
}
attributes() { paths | xargs -0r stat -c '%a %u %g'; }
"#;

/// Returns the test of whether the file that a shell word names starts as a zip file does.
pub fn is_zip(word: Script) -> Script {
    sh!("[ \"$(head -c 4 ", word, " | od -An -tx1)\" = ' 50 4b 03 04' ]")
}

impl Options {
    pub fn has_attributes(&self) -> bool {
        self.mode.is_some() || self.owner.is_some() || self.group.is_some()
    }

    /// Returns what follows the archive's name in a command of `tar`.
    pub fn for_tar(&self) -> Vec<String> {
        let exclude =
            self.exclude.iter().map(|it| format!("--exclude={}", it.trim_end_matches('/')));
        let newer = self.keeps_newer.then(|| "--keep-newer-files".to_owned());
        self.extra.iter().cloned().chain(newer).chain(exclude).chain(self.include.clone()).collect()
    }

    fn zip_selection(&self) -> Script {
        let exclude = (!self.exclude.is_empty()).then_some("-x").into_iter();
        let selection = self.include.iter().map(String::as_str).chain(exclude);
        Script::words(selection.chain(self.exclude.iter().map(String::as_str)))
    }

    fn zip_readers(&self) -> Script {
        let members =
            sh!("members() { unzip -Z1 \"$archive\" ", self.zip_selection(), " 2>/dev/null; }\n");
        sh!(members, Script::from_code(FOR_ZIP))
    }

    /// Compares a zip file on the host with the existing files, and lists its members. Returns `None`
    /// if only the action can tell.
    pub fn compare_zip(
        &self,
        host: &View<'_>,
        archive: &RealPath,
        into: &RealPath,
    ) -> Result<Option<(Differences, Vec<String>)>, Halt> {
        /// Each member costs several processes, and a query has a deadline.
        const MAX_MEMBERS: usize = 1000;
        let start = sh!(
            "archive=",
            archive.as_str(),
            "; cd ",
            into.as_str(),
            " || exit\n",
            self.zip_readers()
        );
        let names = listed(&host.query(sh!(start, "members"))?.text());
        if !(1..=MAX_MEMBERS).contains(&names.len()) || !self.extra.is_empty() || self.keeps_newer {
            return Ok(None);
        }
        let reply = host.query(sh!(start, "differences"))?;
        let (text, into) = (reply.text(), into.as_str().trim_end_matches('/'));
        let replaced =
            text.lines().filter_map(|line| Some(format!("{into}/{}", line.strip_prefix('~')?)));
        let differences = Differences {
            replaced: replaced.collect(),
            has_missing: text.lines().any(|line| line == "+"),
        };
        Ok(Some((differences, names)))
    }

    fn functions(&self) -> Script {
        let selection = self.zip_selection();
        sh! {
            "if ", is_zip(sh!("\"$archive\"")), "; then\n",
            "command -v unzip >/dev/null || fail 'a zip file needs unzip; install it'\n",
            self.zip_readers(),
            "[ \"$(members)\" ] || fail 'the zip file is damaged, or has none of the chosen members'\n",
            "extract() { unzip -qo", Script::from_code(if self.keeps_newer { "u " } else { " " }),
            Script::words(&self.extra), " \"$archive\" ", selection, " >&2 </dev/null; }\n",
            "else run() { tar \"$@\" -f \"$archive\" ", Script::words(self.for_tar()), "; }\n",
            Script::from_code(FOR_TAR), "fi\n",
        }
    }

    fn set_attributes(&self) -> Script {
        let mut script = sh!(Script::from_code(PATHS), "had=$(attributes)\n");
        for (program, value) in [("chown", &self.owner), ("chgrp", &self.group)] {
            value
                .iter()
                .for_each(|it| _ = script.line(sh!("paths | xargs -0r ", program, " -h -- ", it)));
        }
        if let Some(mode) = &self.mode {
            // Five digits make `chmod` clear a directory's setgid bit.
            let mode =
                u32::from_str_radix(mode, 8).map_or(mode.clone(), |bits| format!("{bits:05o}"));
            script.line(sh!("paths files | xargs -0r chmod -- ", mode));
        }
        sh!(script, "[ \"$had\" = \"$(attributes)\" ] || result=changed\n")
    }

    /// With `compares`, the script unpacks only if a member is missing or differs.
    pub fn action(
        &self,
        what: &str,
        origin: Origin<'_>,
        into: &RealPath,
        compares: bool,
    ) -> Action {
        let obtain = match origin {
            Origin::File(path) => sh!("archive=", path.as_str()),
            Origin::Url(download) => sh!(Script::from_code(WORK), download.fill()),
            Origin::Sent(content) => sh! {
                Script::from_code(WORK), "cat >\"$new\"; [ $(wc -c <\"$new\") = ",
                content.size().to_string(),
                " ] || fail 'the archive arrived with another size'",
            },
        };
        let extract = match self.keeps_newer {
            true => sh!(
                Script::from_code(STAMPS),
                "had=$(stamps); extract; [ \"$had\" = \"$(stamps)\" ] || result=changed"
            ),
            false => sh!("extract; result=changed"),
        };
        let mut script = sh! {
            "set -e; fail() { printf '%s\\n' \"$1\" >&2; exit 1; }; result=same names=\n", obtain,
            "\n[ -s \"$archive\" ] || fail 'the archive is empty'\ncd ", into.as_str(), "\n",
            self.functions(),
            "if ", Script::from_code(if compares { "differs" } else { "true" }),
            "; then ", extract, "; fi\n",
        };
        if self.has_attributes() || self.lists_files {
            script.code("names=$(members)\n");
        }
        if self.has_attributes() {
            script.part(&self.set_attributes());
        }
        script.code(if self.lists_files {
            "printf '%s\\n' $result \"$names\""
        } else {
            "echo $result"
        });
        let mut action = ProgramAction::new(what, script, Footprint::Anything)
            .changing(format!("what was unpacked into {into}"), None);
        action = match origin {
            Origin::Sent(content) => action.with_input(content.clone()),
            Origin::Url(_) => action.using_the_network(),
            Origin::File(_) => action,
        };
        let lists_files = self.lists_files;
        if !compares && !lists_files {
            return action.into();
        }
        let read = move |reply: &crate::remote::Reply| {
            let text = reply.text();
            let (result, names) = text.split_once('\n').unwrap_or_default();
            let outcome = Outcome { changed_nothing: result == "same", ..Outcome::default() };
            if lists_files { outcome.result("files", listed(names)) } else { outcome }
        };
        action.read_by(read).into()
    }
}

/// Returns the names in a listing of members.
pub fn listed(text: &str) -> Vec<String> {
    text.lines()
        .map(|name| name.trim_start_matches('/'))
        .filter(|it| !it.is_empty())
        .map(Into::into)
        .collect()
}

/// Returns the paths that get attributes: the members, and their top folders.
pub fn with_top_folders(names: &[String]) -> BTreeSet<&str> {
    let inside = names.iter().filter(|name| name.split('/').all(|part| part != ".."));
    inside
        .flat_map(|name| [name.trim_end_matches('/'), name.split('/').next().unwrap_or(name)])
        .collect()
}

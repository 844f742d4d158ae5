//! `apt_repository` manages one `deb` line in apt's sources.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::package::{LOCK_TIMEOUT, RETRIES, RETRY_DELAY, retry_flags};
use crate::host::files::{self, FileOp, Follow, Kind, RemotePath};
use crate::host::packages::sources::{Entry, FOLDER, SourceFile};
use crate::host::packages::{Format, Options, PackageAction, PackageOp};
use crate::host::{Action, Halt, View};
use crate::modules::files::{Changes, Wanted, Writer};
use crate::modules::formats;
use crate::modules::{
    Args, Built, Decision, Module, ModuleKind, Names, Param, Resource, Shown, Type, Work,
};

use crate::remote::Script;
use crate::sh;

pub const APT_REPOSITORY: Module = Module {
    names: &["apt_repository"],
    about: "Add or remove a source of apt",
    params: &[
        Param::required(&["repo"], Type::Line).checked(formats::apt_source).about(
            "A `deb` or `deb-src` line. It counts as present in `sources.list` or any \
             `.list` file.",
        ),
        Param::optional(&["state"], Type::Choice(&["present", "absent"]))
            .by_default("`present`")
            .about("Whether the line should exist."),
        Param::optional(&["filename"], Type::Line)
            .by_default("from the URL")
            .about("The name in `sources.list.d`, without `.list`."),
        Param::optional(&["mode"], Type::Mode)
            .by_default("`0644`, or `0600` with a secret")
            .about("That file's mode."),
        Param::optional(&["update_cache", "update-cache"], Type::Bool).by_default("`true`").about(
            "Refresh the package lists straight after a change, and take that back if this fails.",
        ),
        RETRIES,
        RETRY_DELAY,
        Param::optional(&["install_python_apt"], Type::Bool)
            .about("It has no effect, since the host needs no Python."),
        Param::optional(&["verify"], Type::Bool).by_default("`update_cache`").about(
            "Not in Ansible. Before the line is added, fail if apt refuses the repository or its \
             signature.",
        ),
    ],
    kind: ModuleKind::Packages,
    shown: Shown::all_but(&["update_cache", "verify"]).only_in_diff(Names::Only(&["repo"])),
    build,
};

struct Repository {
    line: String,
    present: bool,
    /// Where the line goes if no file has it.
    path: RemotePath,
    wanted: Wanted,
    /// Whether the line contains a secret and the task sets no mode.
    is_secret: bool,
    /// How to refresh the lists after a change, if at all.
    refresh: Option<Options>,
    verifies: bool,
}

/// Removes a line's comment, and normalises its spaces.
fn plain(line: &str) -> String {
    line.split('#').next().unwrap_or_default().split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Derives a file name from the source's URL, or returns `None` if apt could not read the line.
fn file_stem(line: &str) -> Option<String> {
    let rest = line.strip_prefix("deb ").or_else(|| line.strip_prefix("deb-src "))?;
    let rest = if rest.starts_with('[') { rest.split_once("] ")?.1 } else { rest };
    let mut words = rest.split(' ');
    let (address, suite) = (words.next()?.split_once(':')?.1, words.next()?);
    let without_login = address.split('?').next()?.rsplit('@').next()?;
    let parts = without_login.split(|c: char| !c.is_ascii_alphanumeric());
    let stem = parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join("_");
    // A flat repository has no components, and any other has some.
    (suite.ends_with('/') != words.next().is_some()).then_some(stem)
}

fn build(args: &Args<'_>) -> Built {
    let line = plain(args.need("repo", Args::text)?);
    let stem = file_stem(&line).ok_or_else(|| {
        args.error("repo", "`repo` is not a valid apt source line").hint(
            "write `deb [OPTIONS] URL SUITE COMPONENT…`, or `deb URL /` for a flat repository",
        )
    })?;
    let path =
        super::file_in(&RemotePath::fixed(FOLDER), args.text("filename").unwrap_or(&stem), "list");
    let wanted = Wanted::from_args(args)?;
    let is_secret = wanted == Wanted::default() && super::is_secret(args, &line);
    Work::on_host(Repository {
        line,
        present: args.text("state") != Some("absent"),
        path: path.map_err(|why| args.error("filename", why))?,
        wanted: if is_secret { wanted.with_mode(0o600) } else { wanted },
        is_secret,
        refresh: args.flag("update_cache").unwrap_or(true).then(|| Options {
            flags: retry_flags(args),
            max_cache_age: None,
            lock_timeout: LOCK_TIMEOUT,
            ..Options::default()
        }),
        // The refresh would fail on such a line, and leave it to break every later one.
        verifies: args.flag("verify").or(args.flag("update_cache")).unwrap_or(true),
    })
}

impl Resource for Repository {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let files = host.apt_sources()?;
        let is_ours = |line: &str| plain(line) == self.line;
        let mut files_with_line = files.iter().filter(|file| file.text.lines().any(is_ours));
        let mut changes = Changes::default();
        if !self.present {
            for SourceFile { path, text, .. } in files_with_line {
                let rest: String =
                    text.split_inclusive('\n').filter(|line| !is_ours(line)).collect();
                if rest.trim().is_empty() {
                    changes.remove(&host.find(path, Follow::No)?);
                } else {
                    super::rewrite(host, &mut changes, path, rest)?;
                }
            }
        } else if let Some(SourceFile { path, .. }) = files_with_line.next() {
            let found = host.find(path, Follow::Yes)?;
            if self.is_secret && !found.is_private() {
                changes.attributes(host, &found, &self.wanted)?;
            }
        } else {
            let (found, text) = host.read_text(&self.path)?;
            // Another line of a private file may contain a secret.
            let wanted = match self.wanted == Wanted::default() && !found.is_private() {
                true => Wanted::default().with_mode(0o644),
                false => self.wanted.clone(),
            };
            let text = self.make_room(host, &files, text.unwrap_or_default())?;
            let after: String =
                text.lines().chain([self.line.as_str()]).flat_map(|line| [line, "\n"]).collect();
            let writer = Writer { wanted, ..Writer::default() }.with_parents();
            writer.put_into(&mut changes, host, &self.path, after.into())?;
        }
        let mut decision = changes.decide(if self.present {
            "apt has this source"
        } else {
            "apt does not have this source"
        });
        if let Some(options) = self.refresh.clone().filter(|_| !decision.actions.is_empty()) {
            let (format, op) = (Format::Deb, PackageOp::Refresh);
            let after_failure =
                Some(restoring(host, &decision.actions)?.as_str().to_owned().into());
            let options = Options { after_failure, ..options };
            decision.actions.push(Action::Package(PackageAction {
                held_before: Vec::new(),
                format,
                op,
                before: Vec::new(),
                options,
            }));
        }
        Ok(decision.deleting().result("repo", self.line.as_str()))
    }

    fn for_script(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let mut decision = self.decide(host)?.adding()?.needing_new_files();
        // A script has no input to give, and its next run writes the file afresh.
        for action in &mut decision.actions {
            if let Action::Package(refresh) = action {
                refresh.options.after_failure = None;
            }
        }
        Ok(decision)
    }
}

/// Returns the script that gives back to the files what these actions take from them. As in Ansible,
/// the change does not stay if the lists cannot be refreshed with it.
fn restoring(host: &View<'_>, actions: &[Action]) -> Result<Script, Halt> {
    let mut script = sh!("set -e\n");
    for action in actions {
        let Action::File(file) = action else { continue };
        let path = file.path.as_str();
        script.line(match (&file.op, &file.before) {
            (FileOp::Write { .. }, None) => sh!("rm -f ", path),
            (FileOp::Remove, Some(files::Entry { kind: Kind::Link(target), .. })) => sh!("ln -s -- ", target, " ", path),
            (FileOp::Write { .. } | FileOp::Remove, Some(files::Entry { attributes, .. })) => {
                let content = host.read(&RemotePath::from(&file.path))?.1.unwrap_or_default();
                sh! {
                    "new=$(mktemp ", file.path.parent().as_str(), "/.enlist.XXXXXX)\n",
                    "printf %s ", BASE64_STANDARD.encode(content), " | base64 -d >\"$new\"\n",
                    "chown ", format!("{}:{}", attributes.owner.name, attributes.group.name), " \"$new\"\n",
                    "chmod ", format!("{:04o}", attributes.mode), " \"$new\"; mv -f \"$new\" ", path,
                }
            }
            _ => continue,
        });
    }
    Ok(sh!(script, "echo 'The sources are as they were before this task.' >&2"))
}

impl Repository {
    /// Returns `text`, which is that of the line's own file, without what the line replaces. Fails
    /// if apt would stop working with the line.
    fn make_room(
        &self,
        host: &View<'_>,
        files: &[SourceFile],
        text: String,
    ) -> Result<String, Halt> {
        let Some(ours) = Entry::parse(&self.line) else { return Ok(text) };
        if let Some(file) = files.iter().find(|file| file.clashes_with(&ours, &self.path)) {
            return Err(Halt::Fail(format!(
                "{} lists this repository with another keyring or other options, and apt \
                 would refuse both. Remove that entry, or give this line the same options",
                file.path
            )));
        }
        if self.verifies && host.round.may_download() {
            super::apt_source::check(host, &ours, None)?;
        }
        let own = SourceFile::parse(self.path.clone(), text);
        Ok(own.without(|entry| ours.fails_after(entry)).unwrap_or(own.text))
    }
}

#[cfg(test)]
mod tests {
    use super::file_stem;

    #[test]
    fn a_line_names_its_file_unless_it_would_break_apt() {
        let stem = file_stem("deb [arch=amd64] https://me:pw@apt.example.test/a-b stable main");
        assert_eq!(stem.unwrap(), "apt_example_test_a_b");
        assert_eq!(file_stem("deb https://a.test/b?token=sesame /").unwrap(), "a_test_b");
        for line in [
            "ppa:a/b",
            "deb http://a",
            "deb http://a stable",
            "deb http://a ./ main",
            "deb [a http://a /",
        ] {
            assert_eq!(file_stem(line), None, "{line}");
        }
    }
}

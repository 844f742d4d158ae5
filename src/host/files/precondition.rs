//! The check, in a change's own script, that a path is still as the decision read it.
//!
//! Minutes can pass between a read and a write, and the host's lock keeps out only other runs of
//! enlist. Without the check, a write could overwrite newer content or a newer mode with the old
//! one.

use std::collections::HashSet;

use super::tree::ContentSource;
use super::{Attributes, Entry, FileAction, FileOp, Kind, RealPath, sha256};
use crate::host::{Action, Observation, Probe, View};
use crate::limits::CONTENT_BYTES;
use crate::remote::{Reply, Script};
use crate::sh;

/// The end of the message that a script prints when the check fails. The path comes before it.
const CHANGED: &str = " has changed since it was read";
const STATUS: i32 = 76;

/// What a change relies on, in addition to its `before`.
#[derive(Debug, Clone)]
pub struct Precondition {
    /// The SHA-256 of the file, if the decision looked at its content.
    pub digest: Option<String>,
    /// The SHA-256 of the file that is copied. Only a reviewed plan compares it.
    pub source: Option<String>,
}

impl View<'_> {
    /// Only the first action on a path gets a precondition, since a later one sees the result of
    /// the first.
    pub fn add_preconditions(&self, actions: &mut [Action]) {
        let opened = self.opened.borrow();
        let opened: HashSet<&RealPath> = opened.iter().map(|found| &found.path).collect();
        let mut seen = HashSet::new();
        for action in actions {
            if let Action::File(file) = action
                && !matches!(file.op, FileOp::Touch)
                && seen.insert(file.path.clone())
            {
                let was_read = file.destroys_content() && opened.contains(&file.path);
                let digest = was_read.then(|| self.known_digest(&file.path)).flatten();
                let source = match &file.op {
                    FileOp::Copy { from, .. } if opened.contains(from) => self.known_digest(from),
                    _ => None,
                };
                file.precondition = Some(Precondition { digest, source });
            }
        }
    }

    /// An edit is based on the content, so that takes precedence over a digest that was read at
    /// another time.
    fn known_digest(&self, path: &RealPath) -> Option<String> {
        match self.state.predicted_files.source(path) {
            ContentSource::Empty => Some(sha256(&[])),
            ContentSource::Unknown => None,
            ContentSource::Written(content) => Some(content.digest()),
            ContentSource::Host(path) => [Probe::Content(path.clone()), Probe::Digest(path)]
                .iter()
                .find_map(|probe| match self.state.get(probe)? {
                    Observation::Content(bytes) => Some(sha256(bytes)),
                    Observation::Digest(digest) => Some(digest.clone()),
                    _ => None,
                }),
        }
    }
}

impl FileAction {
    /// Returns the SHA-256 of the content that this replaces or removes, if the decision read it.
    pub fn replaced_digest(&self) -> Option<&str> {
        self.precondition.as_ref()?.digest.as_deref()
    }

    /// Exits, after `clean_up`, unless the path is still as it was read.
    pub(super) fn check_precondition(&self, clean_up: &'static str) -> Script {
        self.check([self.kind_test(), self.attributes_test(), self.content_test()], clean_up)
    }

    /// Returns the scripts to run just before and just after a rename over the file. The check and
    /// the rename are separate steps, so the old file is held open, and any write in between is
    /// carried over. Appended text is added to the end of the new file. Any other write wins, and
    /// is reported as a conflict.
    pub(super) fn guard_rename(&self, clean_up: &'static str) -> (Script, Script) {
        let size = self.before.as_ref().map(|it| it.size).filter(|size| *size <= CONTENT_BYTES);
        let (Some(digest), Some(size)) = (self.replaced_digest(), size) else {
            return (self.check_precondition(clean_up), Script::default());
        };
        let is_held = Some(sh!("[ \"$path\" -ef /proc/self/fd/7 ]"));
        let before = sh! {
            self.check([self.kind_test(), None, None], clean_up), "exec 7<\"$path\"\n",
            self.check([self.attributes_test(), self.content_test(), is_held], clean_up),
        };
        let after = sh! {
            "old=/proc/self/fd/7 digest=", format!("{digest}  -"), " size=", size.to_string(), r#"
if [ "$path" -ef $old ] || [ "$(sha256sum <&7)" = "$digest" ]; then :
elif [ "$(head -c $size $old | sha256sum)" = "$digest" ]; then tail -c +$((size + 1)) $old >>"$path"
else cat $old >"$path"; "#, Self::conflict(clean_up), "fi\n",
        };
        (before, after)
    }

    /// Returns the part of the check that runs before the journal's entry is written. That entry
    /// records what was there, and `clear` would otherwise mistake another writer's file for
    /// enlist's own.
    pub fn check_before_journal(&self) -> Script {
        self.check([self.kind_test(), None, self.content_test()], "")
    }

    fn check(&self, tests: [Option<Script>; 3], clean_up: &'static str) -> Script {
        let all = tests.into_iter().flatten().reduce(|all, next| sh!(all, " && ", next));
        let Some(all) = all.filter(|_| self.precondition.is_some()) else {
            return Script::default();
        };
        sh! {
            "path=", self.path.as_str(), "; { ", all, "; } 2>/dev/null || { ",
            Self::conflict(clean_up), "}\n",
        }
    }

    fn conflict(clean_up: &'static str) -> Script {
        sh! {
            Script::from_code(clean_up),
            "printf %s \"$path\"", CHANGED, " >&2; exit ", STATUS.to_string(), "; ",
        }
    }

    fn kind_test(&self) -> Option<Script> {
        let is_removal = matches!(self.op, FileOp::Remove);
        Some(match self.before.as_ref().map(|entry| &entry.kind) {
            None => sh!("[ ! -e \"$path\" ] && [ ! -L \"$path\" ]"),
            Some(Kind::Directory) => sh!("[ -d \"$path\" ] && [ ! -L \"$path\" ]"),
            Some(Kind::File) => sh!("[ -f \"$path\" ] && [ ! -L \"$path\" ]"),
            Some(Kind::Link(_)) if is_removal => sh!("[ -L \"$path\" ]"),
            Some(Kind::Link(target)) => sh!("[ \"$(readlink \"$path\")\" = ", target, " ]"),
            Some(_) => sh!("[ -e \"$path\" ] && [ ! -f \"$path\" ] && [ ! -d \"$path\" ]"),
        })
    }

    /// A change sets the mode, owner and group from what was read, even if the task names only one.
    fn attributes_test(&self) -> Option<Script> {
        let before = self.before.as_ref().filter(|entry| !matches!(entry.kind, Kind::Link(_)))?;
        let stat_output =
            |of: &Attributes| Some(format!("{:o} {} {}", of.mode, of.owner.id?, of.group.id?));
        let accepted = match &self.op {
            FileOp::Remove => return None,
            // The change may already have been made through another hard link to the same file.
            FileOp::SetAttributes(wanted) => {
                sh!(stat_output(&before.attributes)?, "|", stat_output(wanted).unwrap_or_default())
            }
            _ => sh!(stat_output(&before.attributes)?),
        };
        Some(sh!("case $(stat -c '%a %u %g' \"$path\") in ", accepted, ") ;; *) false;; esac"))
    }

    fn content_test(&self) -> Option<Script> {
        let digest = self.replaced_digest()?;
        Some(match &self.before {
            // No module edits a file of this size, and reading it twice more would be slow.
            Some(Entry { size, measured: Some(measured), .. }) if *size > CONTENT_BYTES => {
                let stamp = format!("{size} {}", measured.modified);
                sh!("[ \"$(stat -c '%s %Y' \"$path\")\" = ", stamp, " ]")
            }
            _ => sh!("[ \"$(sha256sum <\"$path\")\" = ", format!("{digest}  -"), " ]"),
        })
    }
}

/// Returns the path whose precondition made a script stop, if any.
pub fn changed_path(reply: &Reply) -> Option<String> {
    let stderr = reply.error_text();
    let path = stderr.strip_suffix(CHANGED).filter(|_| reply.status == STATUS)?;
    Some(path.rsplit('\n').next().unwrap_or(path).to_owned())
}

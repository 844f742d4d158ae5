//! Collects the file actions of one decision, each with its diff.

use std::collections::HashSet;

use super::{Wanted, Writer};
use crate::host::files::{Attributes, FileOp, Follow, Found, Kind, RealPath, RemotePath};
use crate::host::{Action, Halt, View};
use crate::modules::{Decision, Diff};
use crate::secrets::contains_secret;

/// What to do when the directory of a new entry is missing.
#[derive(Debug, Clone, Default)]
pub enum Parents {
    #[default]
    MustExist,
    Create(Wanted),
}

#[derive(Default)]
pub struct Changes {
    decision: Decision,
    directories_made: HashSet<RealPath>,
    /// The new directories that other users cannot enter. The host's observed state does not show
    /// them yet.
    closed_directories: HashSet<String>,
    /// The descriptions of the actions for the summary, which leaves out parent directories.
    steps: Vec<String>,
}

impl Changes {
    pub fn push(&mut self, action: Action, diffs: impl IntoIterator<Item = Diff>) {
        self.steps.push(action.describe());
        self.decision.actions.push(action);
        let is_enclosed = |path: &str| {
            path.match_indices('/').any(|(end, _)| self.closed_directories.contains(&path[..end]))
        };
        self.decision.diffs.extend(diffs.into_iter().map(|diff| match diff {
            Diff::Text { subject, .. } if is_enclosed(&subject) => {
                Diff::Hidden { subject, why: Diff::PRIVATE }
            }
            diff => diff,
        }));
    }

    pub(super) fn warn(&mut self, warning: String) {
        self.decision.warnings.push(warning);
    }

    pub(super) fn result(&mut self, name: &str, value: String) {
        self.decision.result.insert(name.to_owned(), value.into());
    }

    /// Ensures that the parent directory of `found` exists.
    pub fn parents(&mut self, host: &View<'_>, found: &Found, rule: &Parents) -> Result<(), Halt> {
        check_parent_is_writable(host, found)?;
        let Some(outermost) = found.missing_parents.first() else { return Ok(()) };
        if host.find(&outermost.into(), Follow::No)?.entry.is_some() {
            return Err(Halt::Fail(format!("{outermost} is not a directory")));
        }
        match rule {
            Parents::MustExist if host.may_gain_files() => Ok(()),
            Parents::MustExist => Err(Halt::Fail(format!(
                "the directory {} does not exist; create it first, with `file` and `state: directory`",
                found.path.parent()
            ))),
            Parents::Create(wanted) => {
                let named = self.steps.len();
                for parent in found.parents_to_make() {
                    self.make_directory(host, &parent, wanted)?;
                }
                self.steps.truncate(named);
                Ok(())
            }
        }
    }

    /// Creates a directory with its parents, unless it exists.
    pub fn directory(&mut self, host: &View<'_>, found: &Found, new: &Wanted) -> Result<(), Halt> {
        match found.kind() {
            Some(Kind::Directory) => Ok(()),
            Some(_) => Err(wrong_kind(found, "a directory")),
            None => {
                self.parents(host, found, &Parents::Create(new.clone()))?;
                self.make_directory(host, found, new)
            }
        }
    }

    fn make_directory(&mut self, host: &View<'_>, at: &Found, wanted: &Wanted) -> Result<(), Halt> {
        let attributes = wanted.resolve(host, at, &Kind::Directory)?;
        if attributes.mode & 0o001 == 0 && !at.shows_private {
            self.closed_directories.insert(at.path.to_string());
        }
        if self.directories_made.insert(at.path.clone()) {
            let diff = becomes(at, format!("a directory, {attributes}"));
            self.push(at.action(FileOp::MakeDirectory(attributes)), [diff]);
        }
        Ok(())
    }

    /// Makes `found` a symbolic link, replacing whatever is there.
    pub fn link(
        &mut self,
        host: &View<'_>,
        found: &Found,
        target: &str,
        wanted: &Wanted,
    ) -> Result<(), Halt> {
        let link = Kind::Link(target.to_owned());
        if found.kind() == Some(&link) {
            return self.attributes(host, found, wanted);
        }
        let attributes = wanted.resolve(host, found, &link)?;
        let mut destination = found.clone();
        if found.kind() == Some(&Kind::Directory) {
            if !host.list(found)?.is_empty() {
                return Err(Halt::Fail(format!("the directory {} is not empty", found.path)));
            }
            self.push(found.action(FileOp::Remove), []);
            destination.entry = None;
        }
        let (default, Attributes { owner, group, .. }) = (found.attributes_for(&link), &attributes);
        let shown = match default.owner.name == owner.name && default.group.name == group.name {
            true => link.to_string(),
            false => format!("{link}, of {}:{}", owner.name, group.name),
        };
        let action = destination.action(FileOp::Link { target: target.to_owned(), attributes });
        self.push(action, [becomes(found, shown)]);
        Ok(())
    }

    pub fn attributes(&mut self, host: &View<'_>, of: &Found, wanted: &Wanted) -> Result<(), Halt> {
        let Some(entry) = &of.entry else { return Ok(()) };
        let attributes = wanted.resolve(host, of, &entry.kind)?;
        if attributes != entry.attributes {
            if belongs_to_another_user(host, &entry.attributes) {
                return Err(needs_root(&of.path));
            }
            let diffs = attribute_diffs(of, &attributes);
            self.push(of.action(FileOp::SetAttributes(attributes)), diffs);
        }
        Ok(())
    }

    pub fn remove(&mut self, found: &Found) {
        if found.entry.is_some() {
            self.push(found.action(FileOp::Remove), [becomes(found, "absent".into())]);
        }
    }

    /// Manages a file that belongs entirely to enlist, by writing `text` or, if that is `None`,
    /// removing the file. If the text contains a secret, only the owner's bits of `mode` are used.
    pub fn own(
        &mut self,
        host: &View<'_>,
        path: &RemotePath,
        text: Option<String>,
        mode: u32,
    ) -> Result<(), Halt> {
        match text {
            Some(text) => {
                let mode = if contains_secret(&text) { mode & 0o700 } else { mode };
                Writer::creating(mode).put_into(self, host, path, text.into()).map(drop)
            }
            None => host.find(path, Follow::No).map(|found| self.remove(&found)),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.decision.actions.is_empty()
    }

    /// Returns the decision. `reason` is the summary if nothing changes.
    pub fn decide(self, reason: impl Into<String>) -> Decision {
        let summary = match self.steps.as_slice() {
            [] => reason.into(),
            [_] | [_, _] => self.steps.join(", "),
            [first, rest @ ..] => format!("{first}, and {} more changes", rest.len()),
        };
        Decision { summary, ..self.decision }
    }
}

fn belongs_to_another_user(host: &View<'_>, attributes: &Attributes) -> bool {
    let uid = host.identity().uid;
    uid != 0 && attributes.owner.id != Some(uid)
}

/// Fails only if no group or ACL could let this user write. An ACL shows in the group's bits.
fn check_parent_is_writable(host: &View<'_>, found: &Found) -> Result<(), Halt> {
    let directory = found.missing_parents.first().unwrap_or(&found.path).parent();
    match host.find(&(&directory).into(), Follow::No)?.entry {
        Some(it)
            if belongs_to_another_user(host, &it.attributes) && it.attributes.mode & 0o022 == 0 =>
        {
            Err(needs_root(&directory))
        }
        _ => Ok(()),
    }
}

fn needs_root(path: &RealPath) -> Halt {
    Halt::Fail(format!("cannot change {path}: Permission denied; the task may need `become: true`"))
}

pub(super) fn becomes(found: &Found, after: String) -> Diff {
    Diff::value(found.path.to_string(), what_is_at(found), after)
}

pub(super) fn wrong_kind(found: &Found, wanted: &str) -> Halt {
    Halt::Fail(format!("{} is {}, not {wanted}", found.path, what_is_at(found)))
}

fn what_is_at(found: &Found) -> String {
    found.kind().map_or_else(|| "absent".into(), Kind::to_string)
}

pub(super) fn attribute_diffs(found: &Found, after: &Attributes) -> Vec<Diff> {
    let Some(before) = found.entry.as_ref().map(|entry| &entry.attributes) else {
        return Vec::new();
    };
    [
        ("mode", format!("{:04o}", before.mode), format!("{:04o}", after.mode)),
        ("owner", before.owner.name.clone(), after.owner.name.clone()),
        ("group", before.group.name.clone(), after.group.name.clone()),
    ]
    .into_iter()
    .filter(|(_, before, after)| before != after)
    .map(|(what, before, after)| Diff::value(format!("{what} of {}", found.path), before, after))
    .collect()
}

/// Adds the fields that Ansible registers for any path.
pub(super) fn with_file_fields(decision: Decision, attributes: &Attributes) -> Decision {
    decision
        .result("mode", format!("{:04o}", attributes.mode))
        .result("owner", attributes.owner.name.as_str())
        .result("group", attributes.group.name.as_str())
        .result("uid", attributes.owner.id)
        .result("gid", attributes.group.id)
}

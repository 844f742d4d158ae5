//! A module's decision, which is either the reason why nothing needs doing, or the actions and what
//! they change.

use std::sync::Arc;

use serde::Serialize;
use serde_json::{Map, Value};

use crate::host::files::{Found, is_private};
use crate::host::guard::Guarded;
use crate::host::{Action, Halt, Observation, Probe, Site};
use crate::remote::{Reply, Script};
use crate::secrets::hide_passwords;
use crate::sh;
use crate::source::Entry;

#[derive(Debug, Clone, Default)]
pub struct Decision {
    /// If there are actions, this says what they do, as in "install tree". Otherwise it gives the
    /// reason, as in "tree is installed". It leaves out the host's name, so that hosts with the
    /// same change are grouped together.
    pub summary: String,
    pub actions: Vec<Action>,
    pub diffs: Vec<Diff>,
    /// What `register` stores, in addition to `changed` and `failed`.
    pub result: Map<String, Value>,
    /// These are shown even when nothing changes.
    pub warnings: Vec<String>,
    /// The summary is the point of the task, as with `debug`, so it is always shown.
    pub is_message: bool,
    /// The task counts as skipped, for the reason in the summary.
    pub is_skipped: bool,
    /// The actions are housekeeping, such as a daemon reload, and do not count as a change.
    pub is_quiet: bool,
    /// Once the actions have run, the host is observed and the task is decided again. It fails
    /// unless nothing is left to do.
    pub recheck: bool,
    /// The actions only prepare for the real decision, which is made once they have run.
    pub is_preparation: bool,
    /// The actions are one round of longer work. The task is decided again until no actions are
    /// left.
    pub has_more_rounds: bool,
    /// The summary and the warnings describe things that come and go by themselves, so a saved plan
    /// does not go stale when they differ.
    pub is_volatile: bool,
    /// The actions undo earlier ones, so the journal does not record them.
    pub is_undoing: bool,
    /// The task asks for a file to be deleted, so the journal keeps no copy of it.
    pub is_deletion: bool,
    /// In a plan, what these probes would return after the actions.
    pub leaves: Vec<(Probe, Observation)>,
    /// Values that a saved plan must find unchanged, in addition to the actions.
    pub pins: Vec<String>,
    /// Like `pins`, for what the actions destroy. A saved plan of version 1 does not record these.
    pub inputs: Vec<String>,
    /// For a script, the checks and the steps that have their own tests. They come before the
    /// actions.
    pub scripted: Vec<Guarded>,
    /// For a script, `result` does not depend on how the actions end, so later tasks may read it.
    pub has_fixed_result: bool,
    /// Facts to set for the host, by their names in `ansible_facts`.
    pub facts: Map<String, Value>,
    /// The result and the facts contain a secret of the host's.
    pub has_secret_result: bool,
    /// The group to add the host to.
    pub grouping: Option<super::Grouping>,
    /// Variables to set for the host.
    pub variables: Map<String, Value>,
    /// Variables to set for the host that are rendered where they are used.
    pub definitions: Vec<Entry>,
}

impl Decision {
    pub fn unchanged(reason: impl Into<String>) -> Self {
        Self { summary: reason.into(), ..Self::default() }
    }

    pub fn change(summary: impl Into<String>, actions: Vec<Action>) -> Self {
        Self { actions, ..Self::unchanged(summary) }
    }

    pub fn scripted(work: impl IntoIterator<Item = Guarded>) -> Self {
        Self { scripted: work.into_iter().collect(), ..Self::default() }
    }

    /// Adds a check that each new file does not exist. A script's edit is computed for a machine
    /// without the file, so the script must not start on one that has it.
    pub fn needing_new_files(mut self) -> Self {
        for action in &self.actions {
            if let Action::File(file) = action
                && file.before.is_none()
                && matches!(file.op, crate::host::files::FileOp::Write { .. })
            {
                let finding = format!(
                    "{} exists, and this script can only write it afresh; move it away",
                    file.path
                );
                self.scripted.push(Guarded::check(
                    sh!("has_begun || [ ! -e ", file.path.as_str(), " ]"),
                    finding,
                ));
            }
        }
        self
    }

    /// Refuses to script a task that has no actions. A task that removes something finds nothing to
    /// do on a blank machine, which says nothing about a real one.
    pub fn adding(self) -> Result<Self, Halt> {
        match self.actions.is_empty() {
            true => Err(Halt::Fail("what it has to do depends on the machine's own files".into())),
            false => Ok(self),
        }
    }

    pub fn diff(mut self, diff: Diff) -> Self {
        self.diffs.push(diff);
        self
    }

    pub fn result(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.result.insert(name.to_owned(), value.into());
        self
    }

    /// Sets a fact, and registers it.
    pub fn fact(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.facts.insert(name.to_owned(), value.into());
        let facts = self.facts.clone();
        self.result("ansible_facts", facts)
    }

    pub fn pin(mut self, value: impl Into<String>) -> Self {
        self.pins.push(value.into());
        self
    }

    pub fn warn(mut self, warning: impl Into<String>) -> Self {
        self.warnings.push(warning.into());
        self
    }

    /// Predicts the output that later tasks of a plan get from a query.
    pub fn leave_output(&mut self, query: Script, output: String) {
        let reply = Observation::Reply(Reply::success(output));
        self.leaves.push((Probe::Query(Site::Host, query), reply));
    }

    /// Adds another part of the same task. A part with no actions adds only its warnings.
    pub fn and(mut self, other: Self) -> Self {
        if self.actions.is_empty() && !other.actions.is_empty() {
            self.summary = other.summary;
        } else if !other.actions.is_empty() {
            self.summary = format!("{}; {}", self.summary, other.summary);
        }
        self.actions.extend(other.actions);
        self.diffs.extend(other.diffs);
        self.warnings.extend(other.warnings);
        self.leaves.extend(other.leaves);
        self
    }

    pub fn undoing(self) -> Self {
        Self { is_undoing: true, ..self }
    }

    pub fn deleting(self) -> Self {
        Self { is_deletion: true, ..self }
    }

    pub fn rechecked(self) -> Self {
        Self { recheck: true, ..self }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Diff {
    /// The lines of a file. `None` means that the file does not exist.
    Text { subject: String, before: Option<Arc<str>>, after: Option<Arc<str>>, new_lines: NewLines },
    /// One setting, such as the mode of a path or the state of a unit.
    Value { subject: String, before: String, after: String },
    /// A change of content that is not shown, and the reason.
    Hidden { subject: String, why: &'static str },
}

/// Where the new text of a diff comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum NewLines {
    Project,
    /// Another file on the host. Its secrets are not known, so only the terminal shows it.
    Host,
}

impl Diff {
    const MAX_SHOWN_BYTES: u64 = 256 << 10;
    pub const PRIVATE: &'static str = "others may not read this file";

    pub fn is_of_a_private_file(&self) -> bool {
        matches!(self, Self::Hidden { why: Self::PRIVATE, .. })
    }

    pub fn copied_on_the_host(mut self) -> Self {
        if let Self::Text { new_lines, .. } = &mut self {
            *new_lines = NewLines::Host;
        }
        self
    }

    pub fn value(
        subject: impl Into<String>,
        before: impl Into<String>,
        after: impl Into<String>,
    ) -> Self {
        Self::Value { subject: subject.into(), before: before.into(), after: after.into() }
    }

    /// Returns a hidden diff if the lines of a file that gets `size` bytes and `mode` should not be
    /// shown. Call this first, so that such a file need not be fetched.
    pub fn hidden(file: &Found, size: u64, mode: u32) -> Option<Self> {
        let old = file.entry.as_ref();
        let is_private = is_private(mode) || file.is_private();
        let why = if is_private && !file.shows_private {
            Self::PRIVATE
        } else if size.max(old.map_or(0, |old| old.size)) > Self::MAX_SHOWN_BYTES {
            "it is larger than 256 KiB"
        } else {
            return None;
        };
        Some(Self::Hidden { subject: file.path.to_string(), why })
    }

    /// Returns the diff for changing a file's content to `after`, with `mode`.
    pub fn content(file: &Found, before: Option<&[u8]>, after: &[u8], mode: u32) -> Self {
        let subject = file.path.to_string();
        let text = |bytes: &[u8]| {
            let text = std::str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'))?;
            Some(Arc::<str>::from(hide_passwords(text)))
        };
        Self::hidden(file, after.len() as u64, mode).unwrap_or_else(|| {
            let unfolded = before.and_then(|before| unfolded_json(before, after));
            let before = unfolded.as_deref().or(before);
            match (before.map(text), text(after)) {
                (Some(None), _) | (_, None) => Self::Hidden { subject, why: "it is not text" },
                (Some(old), new) if old == new && before != Some(after) => {
                    Self::Hidden { subject, why: "only a password changes" }
                }
                (before, after) => Self::Text {
                    subject,
                    before: before.flatten(),
                    after,
                    new_lines: NewLines::Project,
                },
            }
        })
    }
}

/// Reformats single-line JSON with the indentation of the new content. Otherwise the whole file
/// would count as changed, and be shown with whatever it contains.
fn unfolded_json(before: &[u8], after: &[u8]) -> Option<Vec<u8>> {
    let second_line = after.split(|byte| *byte == b'\n').nth(1)?;
    let indent = &second_line[..second_line.len() - second_line.trim_ascii_start().len()];
    let parse = |text| serde_json::from_slice::<Map<String, Value>>(text).ok();
    if indent.is_empty() || before.trim_ascii().contains(&b'\n') {
        return None;
    }
    let (old, new, mut text) = (parse(before)?, parse(after)?, Vec::new());
    let style = serde_json::ser::PrettyFormatter::with_indent(indent);
    old.serialize(&mut serde_json::Serializer::with_formatter(&mut text, style)).ok()?;
    text.push(b'\n');
    (old != new).then_some(text)
}

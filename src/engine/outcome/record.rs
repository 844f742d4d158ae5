//! The record of one task on one host.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::signature::Signature;
use crate::host::{Concern, Site};
use crate::inventory::HostId;
use crate::modules::Diff;
use crate::remote::Reply;
use crate::source::{InputError, vault};
use crate::step::StepId;

pub const NO_LOG_HINT: &str = "remove `no_log` to see them";
/// The start of the warning about an input error in a task that may never run.
pub const POSSIBLE_ERROR: &str = "if it runs, it will fail: ";

/// The summary of an include that a plan cannot expand.
pub const UNKNOWN_INCLUDE: &str = "its tasks are loaded when the apply reaches it";

/// The warning of a planned task whose lookup runs a program or writes a file.
pub const LOOKUP_ON_CONTROLLER: &str =
    "a lookup in it acts on the controller, which only an apply does";

#[derive(Debug, Clone)]
pub struct Record {
    pub step: StepId,
    /// The step itself, or for a handler the flush that ran it.
    pub position: StepId,
    pub host: HostId,
    pub name: String,
    pub status: Status,
    pub certainty: Certainty,
    /// When the task ran, counted from the start of the run. It is `None` if the task never began.
    pub timing: Option<Range<Duration>>,
    /// A loop has one for each item, and any other task has just one.
    pub details: Vec<Detail>,
}

impl Record {
    /// Makes the record of a step that ran no module, and takes its status from `detail`.
    pub(crate) fn untimed(host: HostId, step: StepId, name: String, detail: Detail) -> Self {
        Self {
            step,
            position: step,
            host,
            name,
            status: detail.status,
            certainty: Certainty::Definite,
            timing: None,
            details: vec![detail],
        }
    }

    pub fn is_stop(&self) -> bool {
        self.details.iter().any(|detail| detail.is_stop)
    }
}

/// In a loop, the status of the task is the greatest of its items' statuses.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize,
)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    #[default]
    Skipped,
    Ok,
    Unknown,
    Changed,
    /// The task failed under `ignore_errors`.
    Ignored,
    /// The task failed in a block whose `rescue` takes over.
    Rescued,
    /// The task did not run, because a step that it needs did not succeed.
    Blocked,
    Failed,
    Unreachable,
}

impl Status {
    pub fn stops_the_host(self) -> bool {
        self >= Self::Blocked
    }
}

/// How sure a plan is. In an apply, everything is definite.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Certainty {
    #[default]
    Definite,
    /// That step runs earlier and may touch the same thing.
    Expected(StepId),
    /// That step has yet to give an input.
    Unknown(StepId),
}

/// The result of one item of a task.
#[derive(Debug, Clone, Default)]
pub struct Detail {
    pub item: Option<String>,
    pub delegate: Option<HostId>,
    pub status: Status,
    /// A command that fails has still run, and Ansible's recap counts that when it is ignored.
    pub changed: bool,
    /// In a plan, whether an apply has something to do here, even if that counts as no change.
    pub is_pending: bool,
    pub summary: String,
    pub is_message: bool,
    /// Whether the recap leaves it out, as Ansible's does with `meta`.
    pub is_uncounted: bool,
    /// For a task that Ansible would run, the warning that says so. No secret hides it, or a refusal.
    pub fallback: Option<String>,
    /// Whether the host's run ends here because of failures on other hosts.
    pub is_stop: bool,
    /// Whether the task read something that changes by itself, such as the time.
    pub is_volatile: bool,
    /// The actions that a plan predicts, or that an apply has started.
    pub actions: Vec<ActionRecord>,
    /// What a saved plan must find unchanged besides the actions. No report shows it.
    pub pins: Vec<String>,
    /// The pins that a plan of version 1 did not record, such as an inventory program's output.
    pub inputs: Vec<String>,
    pub diffs: Vec<Diff>,
    pub warnings: Vec<String>,
    pub failure: Option<Failure>,
    /// What a command printed.
    pub reply: Option<Reply>,
    /// The arguments that a plan lists below the summary.
    pub arguments: Option<Arc<Map<String, Value>>>,
}

impl Detail {
    pub(crate) fn has_input_error(&self) -> bool {
        self.failure.as_ref().is_some_and(|failure| failure.input.is_some())
    }

    /// Whether the plan cannot tell if the task has anything to do.
    pub(crate) fn is_undecided(&self) -> bool {
        self.status == Status::Unknown && !self.is_pending
    }

    pub(crate) fn hide_content(&mut self) {
        self.arguments = None;
        for diff in &mut self.diffs {
            if let Diff::Text { subject, .. } = diff {
                *diff = Diff::Hidden { subject: subject.clone(), why: "it holds a secret" };
            }
        }
    }

    /// Removes everything that could reveal a secret.
    pub(crate) fn hide(&mut self, by_no_log: bool) {
        let hidden = if by_no_log { "hidden by no_log" } else { "hidden, as it reads a secret" };
        let failure = self.failure.take().map(|failure| match self.status {
            Status::Unreachable => failure,
            _ if self.fallback.is_some() => failure,
            _ if failure.input.as_ref().is_some_and(vault::is_refusal) => failure,
            // An input error keeps its position in the file, which has no rendered value.
            _ => Failure {
                message: format!("the task failed; the details are {hidden}"),
                command: None,
                input: failure.input.map(|error| InputError {
                    message: format!("this value is invalid; the details are {hidden}"),
                    span: error.span,
                    hint: by_no_log.then(|| NO_LOG_HINT.into()),
                }),
            },
        });
        self.actions.iter_mut().for_each(|action| action.what = hidden.into());
        *self = Self {
            actions: std::mem::take(&mut self.actions),
            pins: std::mem::take(&mut self.pins),
            inputs: std::mem::take(&mut self.inputs),
            item: self.item.as_ref().map(|_| "hidden".into()),
            summary: hidden.into(),
            failure,
            delegate: self.delegate,
            status: self.status,
            changed: self.changed,
            is_pending: self.is_pending,
            is_message: self.is_message,
            is_uncounted: self.is_uncounted,
            warnings: self.fallback.iter().filter(|it| !it.is_empty()).cloned().collect(),
            fallback: self.fallback.take(),
            ..Self::default()
        };
    }
}

#[derive(Debug, Clone)]
pub struct ActionRecord {
    pub what: String,
    pub on: Location,
    pub concern: Option<Concern>,
    /// Only a plan that is reviewed has it.
    pub(crate) signature: Option<Signature>,
}

/// What an action changes. Reports and saved plans store these names.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Location {
    Host,
    /// The system that the gateway answers for.
    Cluster,
    Controller,
}

impl From<Site> for Location {
    fn from(site: Site) -> Self {
        match site {
            Site::Host => Self::Host,
            Site::Gateway | Site::Reference => Self::Cluster,
            Site::Controller => Self::Controller,
        }
    }
}

#[derive(Debug, Clone, Default)]
pub struct Failure {
    pub message: String,
    pub command: Option<String>,
    /// The error in the playbook or the inventory, if that is the cause.
    pub input: Option<InputError>,
}

//! What a run found or did, as data. Every report format is made from this.

use std::cell::LazyCell;
use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::engine::approval::Sealed;
use crate::host::Concern;
use crate::inventory::HostId;
use crate::modules::Diff;
use crate::remote::{RemoteError, Reply};
use crate::render::{RenderError, Variables};
use crate::secrets::Known;
use crate::source::{InputError, InputErrors, Span, vault};
use crate::step::StepId;

const NO_LOG_HINT: &str = "take `no_log` off to see them";

pub struct Outcome {
    pub id: String,
    pub started: jiff::Timestamp,
    pub took: Duration,
    pub hosts: Vec<HostId>,
    /// In the order of the playbook, then of the inventory.
    pub records: Vec<Record>,
    /// About the run as a whole.
    pub warnings: Vec<String>,
    /// Whether any action was sent to any host.
    pub acted: bool,
    pub interrupted: bool,
    pub variables: Arc<Variables>,
    pub secrets: Known,
    /// In a plan: each host that an apply may change, with the user who would do it.
    pub actors: BTreeSet<(HostId, String)>,
    /// For a script.
    pub transcript: Vec<crate::engine::Transcribed>,
}

/// One task on one host.
#[derive(Debug, Clone)]
pub struct Record {
    pub step: StepId,
    /// The step itself, or for a handler the flush that ran it.
    pub position: StepId,
    pub host: HostId,
    pub name: String,
    pub status: Status,
    pub certainty: Certainty,
    /// From the start of the run. `None` if it never began.
    pub timing: Option<Range<Duration>>,
    /// One for each item of a loop, or else just one.
    pub details: Vec<Detail>,
}

impl Record {
    pub fn is_stop(&self) -> bool {
        self.details.iter().any(|detail| detail.is_stop)
    }
}

/// In the order in which one item's status wins over the others' in a loop.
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
    /// Failed, under `ignore_errors`.
    Ignored,
    /// Failed, in a block whose `rescue` takes over.
    Rescued,
    /// Not run, because a step that it needs did not succeed.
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

#[derive(Debug, Clone, Default)]
pub struct Detail {
    pub item: Option<String>,
    pub delegate: Option<HostId>,
    pub status: Status,
    /// A command that fails has still run, and Ansible's recap counts that when it is ignored.
    pub changed: bool,
    /// In a plan: an apply has something to do here, even if that counts as no change.
    pub is_pending: bool,
    pub summary: String,
    pub is_message: bool,
    /// The host's run ends here, because of failures on others.
    pub is_stop: bool,
    /// It read a fact that never stays the same.
    pub is_volatile: bool,
    /// The actions that a plan foresees, or that an apply has started.
    pub deeds: Vec<Deed>,
    /// What a saved plan must find unchanged, beyond the deeds. No report shows it.
    pub pins: Vec<String>,
    /// The same for what a plan of version 1 did not record, such as an inventory program's output.
    pub inputs: Vec<String>,
    pub diffs: Vec<Diff>,
    pub warnings: Vec<String>,
    pub failure: Option<Failure>,
    /// What a command printed.
    pub reply: Option<Reply>,
    /// In an offline plan: the arguments that can be rendered.
    pub arguments: Option<Arc<Map<String, Value>>>,
}

#[derive(Debug, Clone)]
pub struct Deed {
    pub what: String,
    pub on: Place,
    pub concern: Option<Concern>,
    /// Only for a plan that is saved, or was.
    pub(crate) sealed: Option<Sealed>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Place {
    Host,
    Cluster,
    Controller,
}

#[derive(Debug, Clone, Default)]
pub struct Failure {
    pub message: String,
    pub command: Option<String>,
    /// The mistake in the playbook or the inventory, if that is the cause.
    pub input: Option<InputError>,
}

/// Why a task ends without a decision.
#[derive(Debug)]
pub(crate) enum Stop {
    Failed(String),
    Input(InputError),
    Unreachable(String),
    Unknown(StepId),
    Interrupted,
}

impl From<RemoteError> for Stop {
    fn from(error: RemoteError) -> Self {
        match error {
            RemoteError::Unreachable(_) | RemoteError::Lost => Self::Unreachable(error.to_string()),
            _ => Self::Failed(error.to_string()),
        }
    }
}

impl From<RenderError> for Stop {
    fn from(error: RenderError) -> Self {
        match error {
            RenderError::Invalid(error) | RenderError::Undefined(error) => Self::Input(error),
            RenderError::Unknown(step) => Self::Unknown(step),
        }
    }
}

impl From<InputError> for Stop {
    fn from(error: InputError) -> Self {
        Self::Input(error)
    }
}

/// Counted as in Ansible's recap: `ok` includes `changed` and `ignored`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Stats {
    pub ok: usize,
    pub changed: usize,
    pub failed: usize,
    pub skipped: usize,
    pub unreachable: usize,
    pub ignored: usize,
    pub rescued: usize,
    /// Failures on other hosts ended this one's run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub stopped: bool,
    /// `None` in an apply.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unknown: Option<usize>,
}

impl Stats {
    pub fn count(&mut self, status: Status, changed: bool) {
        match status {
            Status::Skipped | Status::Blocked => self.skipped += 1,
            Status::Unknown => *self.unknown.get_or_insert(0) += 1,
            Status::Failed => self.failed += 1,
            Status::Rescued => self.rescued += 1,
            Status::Unreachable => self.unreachable += 1,
            Status::Ok | Status::Changed | Status::Ignored => {
                self.ok += 1;
                self.changed += usize::from(changed);
                self.ignored += usize::from(status == Status::Ignored);
            }
        }
    }
}

impl Outcome {
    pub fn stats(&self) -> Vec<(HostId, Stats)> {
        let mut by_host: HashMap<HostId, Stats> = HashMap::new();
        for record in &self.records {
            let changed = record.details.iter().any(|detail| detail.changed);
            let stats = by_host.entry(record.host).or_default();
            if record.is_stop() {
                stats.stopped = true;
            } else {
                stats.count(record.status, changed);
            }
        }
        self.hosts
            .iter()
            .map(|host| (*host, by_host.get(host).copied().unwrap_or_default()))
            .collect()
    }

    pub fn has(&self, status: Status) -> bool {
        self.records.iter().any(|record| record.status == status)
    }

    /// Whether applying this plan would do anything.
    pub fn leaves_work(&self) -> bool {
        let mut details = self.records.iter().flat_map(|record| &record.details);
        details.any(|detail| detail.is_pending || detail.status == Status::Unknown)
    }

    pub fn input_errors(&self) -> impl Iterator<Item = &InputError> {
        let details = self.records.iter().flat_map(|record| &record.details);
        details.filter_map(|detail| detail.failure.as_ref()?.input.as_ref())
    }

    /// Each of those once, with no secret in its words or in the line that it quotes.
    pub fn mistakes(&self) -> InputErrors {
        let (mut errors, mut masked) = (InputErrors::default(), InputErrors::default());
        self.input_errors().for_each(|error| errors.push(error.clone()));
        let mask = LazyCell::new(|| self.secrets.mask());
        for InputError { message, span, hint } in errors.all() {
            let is_quotable = |span: &Span| {
                let line = span.source().text().lines().nth(span.line() - 1).unwrap_or_default();
                hint.as_deref() != Some(NO_LOG_HINT) && !mask.finds_a_value_in(line.as_bytes())
            };
            masked.push(InputError {
                message: mask.apply(message),
                span: span.clone().map(|it| if is_quotable(&it) { it } else { it.concealed() }),
                hint: hint.as_deref().map(|hint| mask.apply(hint)),
            });
        }
        masked
    }
}

impl Detail {
    pub(crate) fn hide_content(&mut self) {
        self.arguments = None;
        for diff in &mut self.diffs {
            if let Diff::Text { subject, .. } = diff {
                *diff = Diff::Hidden { subject: subject.clone(), why: "it holds a secret" };
            }
        }
    }

    /// Leaves only what tells nothing of a secret.
    pub(crate) fn hide(&mut self, by_no_log: bool) {
        let hidden = if by_no_log { "hidden by no_log" } else { "hidden, as it reads a secret" };
        let failure = self.failure.take().map(|failure| match self.status {
            Status::Unreachable => failure,
            _ if failure.input.as_ref().is_some_and(vault::is_refusal) => failure,
            // A mistake is told by its place in the file, which holds no rendered value.
            _ => Failure {
                message: format!("it failed; the details are {hidden}"),
                command: None,
                input: failure.input.map(|error| InputError {
                    message: format!("this is wrong; the details are {hidden}"),
                    span: error.span,
                    hint: by_no_log.then(|| NO_LOG_HINT.into()),
                }),
            },
        });
        self.deeds.iter_mut().for_each(|deed| deed.what = hidden.into());
        *self = Self {
            deeds: std::mem::take(&mut self.deeds),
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
            ..Self::default()
        };
    }
}

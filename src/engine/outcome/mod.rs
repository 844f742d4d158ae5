//! What a run found or did, as data. Every report format is made from this.

pub(super) mod record;
pub(super) mod recorder;
pub(super) mod script_task;
pub(super) mod signature;
pub(super) mod stats;
pub(super) mod stop;

use std::cell::LazyCell;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use self::record::{Certainty, Detail, NO_LOG_HINT, POSSIBLE_ERROR, Record, Status};
use self::script_task::ScriptTask;
use self::stats::Stats;
use crate::inventory::HostId;
use crate::render::Variables;
use crate::secrets::KnownSecrets;
use crate::source::{InputError, InputErrors, Span};

pub struct Outcome {
    pub id: String,
    pub started: jiff::Timestamp,
    pub took: Duration,
    pub hosts: Vec<HostId>,
    /// The records are in the order of the playbook, and then of the inventory.
    pub records: Vec<Record>,
    /// The warnings about the run as a whole.
    pub warnings: Vec<String>,
    /// Whether any action was sent to any host.
    pub acted: bool,
    pub interrupted: bool,
    pub variables: Arc<Variables>,
    pub secrets: KnownSecrets,
    /// In a plan, each host that an apply may change, with the user who would change it.
    pub actors: BTreeSet<(HostId, String)>,
    /// The tasks of a script. Other modes leave this empty.
    pub transcript: Vec<ScriptTask>,
}

impl Outcome {
    pub fn stats(&self) -> Vec<(HostId, Stats)> {
        let mut by_host: HashMap<HostId, Stats> = HashMap::new();
        for record in &self.records {
            let changed = record.details.iter().any(|detail| detail.changed);
            let stats = by_host.entry(record.host).or_default();
            if record.is_stop() {
                stats.stopped = true;
            } else if record.status.stops_the_host()
                || !record.details.iter().any(|it| it.is_uncounted)
            {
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
        self.details().any(|detail| detail.is_pending || detail.status == Status::Unknown)
    }

    pub fn input_errors(&self) -> impl Iterator<Item = &InputError> {
        self.details().filter_map(|detail| detail.failure.as_ref()?.input.as_ref())
    }

    /// Returns each input error once, with no secret in its words or in the line that it quotes.
    pub fn masked_errors(&self) -> InputErrors {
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

    /// Whether a plan, which knows the hosts' facts, may find an error where this offline run
    /// could only warn.
    pub fn has_possible_errors(&self) -> bool {
        self.details().any(|detail| {
            detail.fallback.is_some()
                || detail.summary == record::UNKNOWN_INCLUDE
                || detail.warnings.iter().any(|it| it.starts_with(POSSIBLE_ERROR))
        })
    }

    /// Returns the input errors of a plan that no earlier step may prevent.
    pub fn definite_errors(mut self) -> InputErrors {
        let is_refusal = |detail: &Detail| detail.fallback.is_some() && detail.has_input_error();
        self.records
            .retain(|it| it.certainty == Certainty::Definite || it.details.iter().any(is_refusal));
        self.masked_errors()
    }

    fn details(&self) -> impl Iterator<Item = &Detail> {
        self.records.iter().flat_map(|record| &record.details)
    }
}

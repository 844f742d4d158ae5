//! What a reviewed plan allows.

pub(super) mod reach;
pub(super) mod volatile_facts;

mod salt;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

pub use self::salt::Salt;
use crate::engine::{Certainty, Job, Outcome, Record, Status};
use crate::host::{Action, Intent};

/// How a run stands to a plan that is reviewed, in a file or at the prompt.
#[derive(Debug, Clone, Default)]
pub enum Review {
    #[default]
    None,
    /// It is the plan that will be reviewed.
    Recording,
    /// It plans again, under lock, and then applies.
    Held(Approval),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Approval {
    pub salt: Salt,
    /// Each host that may be changed, with the user who would do it.
    locks: BTreeSet<(String, String)>,
    /// By host and the task's number.
    tasks: BTreeMap<String, BTreeMap<usize, Allowance>>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
struct Allowance {
    /// The plan could not tell what the task would do.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_open: bool,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    intents: BTreeSet<String>,
    /// Covers what the report does not show: whole files, secrets, addresses, the cluster's CA.
    seal: String,
    /// A plan of version 1 has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    basis: Option<Basis>,
}

/// What a task's actions start from.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
struct Basis {
    /// For a definite task, the content of each file on the host that it replaces or copies.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    contents: BTreeSet<String>,
    /// Covers those contents, and the inputs that no file of the plan records.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    seal: String,
}

impl Approval {
    pub fn of(job: &Job, plan: &Outcome, salt: Salt) -> Self {
        let name = |host| job.inventory.name(host).to_owned();
        let mut tasks: BTreeMap<String, BTreeMap<usize, Allowance>> = BTreeMap::new();
        for record in plan.records.iter().filter(|it| it.status != Status::Skipped) {
            let of_host = tasks.entry(name(record.host)).or_default();
            of_host.entry(job.numbers.get(record.step)).or_default().add(record, &salt);
        }
        let locks = plan.actors.iter().map(|(host, user)| (name(*host), user.clone())).collect();
        Self { salt, locks, tasks }
    }

    /// For a check that is followed by no apply, and so must write nothing.
    pub fn without_locks(&self) -> Self {
        Self { locks: BTreeSet::new(), ..self.clone() }
    }

    pub(crate) fn locks(&self, host: &str, user: &str) -> bool {
        self.locks.contains(&(host.to_owned(), user.to_owned()))
    }

    /// Whether a new plan with the same salt agrees on all that the report leaves out.
    pub fn agrees_on(&self, new: &Self, host: &str, task: usize) -> bool {
        match (self.allowance(host, task), new.allowance(host, task)) {
            (Some(old @ Allowance { basis: None, .. }), Some(new)) => {
                *old == Allowance { basis: None, ..new.clone() }
            }
            (old, new) => old == new,
        }
    }

    fn allowance(&self, host: &str, task: usize) -> Option<&Allowance> {
        self.tasks.get(host)?.get(&task)
    }

    pub(crate) fn admits(&self, host: &str, task: usize, action: &Sealed) -> bool {
        let Some(allowance) = self.allowance(host, task) else { return false };
        let is_approved = |intent: Intent| {
            let mut starts = (1..=intent.len()).map(|length| self.salt.digest(&intent[..length]));
            starts.any(|start| allowance.intents.contains(&start))
        };
        let has_planned_content = match (&allowance.basis, &action.basis) {
            (Some(basis), Some(contents)) if !basis.contents.is_empty() => {
                basis.contents.contains(&self.salt.digest(contents))
            }
            _ => true,
        };
        allowance.is_open || has_planned_content && action.exact_intents().all(is_approved)
    }
}

impl Allowance {
    /// A handler can have a record for each flush.
    fn add(&mut self, record: &Record, salt: &Salt) {
        let basis = self.basis.get_or_insert_default();
        for detail in &record.details {
            let is_undecided = detail.status == Status::Unknown || detail.is_pending;
            self.is_open |= is_undecided && detail.deeds.is_empty();
            let sealed = detail.deeds.iter().filter_map(|deed| deed.sealed.as_ref());
            for action in sealed.clone() {
                let intents = match record.certainty {
                    Certainty::Definite => action.exact_intents().collect(),
                    Certainty::Expected(_) | Certainty::Unknown(_) => action.intents.clone(),
                };
                self.intents.extend(intents.iter().map(|intent| salt.digest(intent)));
            }
            let contents = sealed.clone().filter_map(|action| action.basis.as_ref());
            if record.certainty == Certainty::Definite {
                basis.contents.extend(contents.clone().map(|file| salt.digest(file)));
            }
            let mut parts = detail.inputs.iter().chain(contents.flatten()).peekable();
            if parts.peek().is_some() {
                basis.seal = salt.digest([&basis.seal].into_iter().chain(parts));
            }
            let fingerprints = sealed.filter_map(|action| action.fingerprint.as_ref());
            self.seal =
                salt.digest([&self.seal].into_iter().chain(&detail.pins).chain(fingerprints));
        }
    }
}

/// An action, as far as an approval needs to know it.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Sealed {
    intents: Vec<Intent>,
    fingerprint: Option<String>,
    basis: Option<[String; 2]>,
}

impl Sealed {
    pub(crate) fn of(action: &Action) -> Self {
        let fingerprint = action.is_exact().then(|| action.fingerprint());
        Self { intents: action.intents(), fingerprint, basis: action.basis() }
    }

    fn exact_intents(&self) -> impl Iterator<Item = Intent> {
        let exact = |intent: &Intent| intent.iter().chain(&self.fingerprint).cloned().collect();
        self.intents.iter().map(exact)
    }
}

//! What a reviewed plan allows an apply to do.

pub(super) mod reach;
pub(super) mod salt;
pub(super) mod volatile_facts;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use self::salt::Salt;
use crate::engine::outcome::Outcome;
use crate::engine::outcome::record::{Certainty, Record, Status};
use crate::engine::outcome::signature::Signature;
use crate::host::Intent;
use crate::inventory::Inventory;
use crate::step::StepId;

/// How a run relates to a plan that is reviewed, in a file or at the prompt.
#[derive(Debug, Clone, Default)]
pub enum Review {
    #[default]
    None,
    /// The run is the plan that will be reviewed.
    Recording,
    /// The run plans again under lock, or applies, and must keep to this approval.
    Approved(Approval),
}

impl Review {
    pub(crate) fn is_none(&self) -> bool {
        matches!(self, Self::None)
    }

    pub(crate) fn approval(&self) -> Option<&Approval> {
        match self {
            Self::Approved(approval) => Some(approval),
            Self::None | Self::Recording => None,
        }
    }
}

/// Salted digests of what each task would send to each host. Saved plans store it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Approval {
    pub salt: Salt,
    /// Each host that may be changed, with the user who would change it.
    locks: BTreeSet<(String, String)>,
    /// The keys are the host's name and the task's number.
    tasks: BTreeMap<String, BTreeMap<usize, ApprovedTask>>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
struct ApprovedTask {
    /// Whether the plan could not tell what the task would do.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_open: bool,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    intents: BTreeSet<String>,
    /// A digest of what the report does not show, such as whole files, secrets and addresses.
    #[serde(rename = "seal")]
    digest: String,
    /// A plan of version 1 has no basis.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    basis: Option<Basis>,
}

/// What a task's actions start from.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
struct Basis {
    /// For a definite task, the content of each file on the host that it replaces or copies.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    contents: BTreeSet<String>,
    /// A digest of those contents, and of the inputs that no file of the plan records.
    #[serde(rename = "seal", default, skip_serializing_if = "String::is_empty")]
    digest: String,
}

impl Approval {
    pub(crate) fn of(
        plan: &Outcome,
        inventory: &Inventory,
        number: impl Fn(StepId) -> usize,
        salt: Salt,
    ) -> Self {
        let name = |host| inventory.name(host).to_owned();
        let mut tasks: BTreeMap<String, BTreeMap<usize, ApprovedTask>> = BTreeMap::new();
        for record in plan.records.iter().filter(|it| it.status != Status::Skipped) {
            let of_host = tasks.entry(name(record.host)).or_default();
            of_host.entry(number(record.step)).or_default().add(record, &salt);
        }
        let locks = plan.actors.iter().map(|(host, user)| (name(*host), user.clone())).collect();
        Self { salt, locks, tasks }
    }

    /// Returns the approval for a check that no apply follows, and that must write nothing.
    pub fn without_locks(&self) -> Self {
        Self { locks: BTreeSet::new(), ..self.clone() }
    }

    pub(crate) fn locks(&self, host: &str, user: &str) -> bool {
        self.locks.contains(&(host.to_owned(), user.to_owned()))
    }

    /// Whether a new plan with the same salt agrees on all that the report leaves out.
    pub fn agrees_on(&self, new: &Self, host: &str, task: usize) -> bool {
        match (self.task(host, task), new.task(host, task)) {
            (Some(old @ ApprovedTask { basis: None, .. }), Some(new)) => {
                *old == ApprovedTask { basis: None, ..new.clone() }
            }
            (old, new) => old == new,
        }
    }

    pub(crate) fn allows(&self, host: &str, task: usize, action: &Signature) -> bool {
        let Some(approved) = self.task(host, task) else { return false };
        let is_approved = |intent: Intent| {
            let mut starts = (1..=intent.len()).map(|length| self.salt.digest(&intent[..length]));
            starts.any(|start| approved.intents.contains(&start))
        };
        let has_planned_content = match (&approved.basis, &action.basis) {
            (Some(basis), Some(contents)) if !basis.contents.is_empty() => {
                basis.contents.contains(&self.salt.digest(contents))
            }
            _ => true,
        };
        approved.is_open || has_planned_content && action.exact_intents().all(is_approved)
    }

    fn task(&self, host: &str, task: usize) -> Option<&ApprovedTask> {
        self.tasks.get(host)?.get(&task)
    }
}

impl ApprovedTask {
    /// This is called more than once for a handler that runs in several flushes.
    fn add(&mut self, record: &Record, salt: &Salt) {
        let basis = self.basis.get_or_insert_default();
        for detail in &record.details {
            let may_act = detail.status == Status::Unknown || detail.is_pending;
            self.is_open |= may_act && detail.actions.is_empty();
            let signatures = detail.actions.iter().filter_map(|action| action.signature.as_ref());
            for action in signatures.clone() {
                let intents = match record.certainty {
                    Certainty::Definite => action.exact_intents().collect(),
                    Certainty::Expected(_) | Certainty::Unknown(_) => action.intents.clone(),
                };
                self.intents.extend(intents.iter().map(|intent| salt.digest(intent)));
            }
            let contents = signatures.clone().filter_map(|action| action.basis.as_ref());
            if record.certainty == Certainty::Definite {
                basis.contents.extend(contents.clone().map(|file| salt.digest(file)));
            }
            let mut parts = detail.inputs.iter().chain(contents.flatten()).peekable();
            if parts.peek().is_some() {
                basis.digest = salt.digest([&basis.digest].into_iter().chain(parts));
            }
            let fingerprints = signatures.filter_map(|action| action.fingerprint.as_ref());
            self.digest =
                salt.digest([&self.digest].into_iter().chain(&detail.pins).chain(fingerprints));
        }
    }
}

//! Compares a reviewed plan with the plan as it is now.

use std::collections::HashSet;

use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

use super::build::Builder;
use super::plan_inputs::ChangedInput;
use super::{Document, HostResult, Item, Kind, Task};
use crate::engine::{Approval, Job, Record, Status};
use crate::secrets::KnownSecrets;

#[derive(Default, Serialize)]
pub struct Staleness {
    pub inputs: Vec<ChangedInput>,
    pub tasks: Vec<ChangedTask>,
}

/// If both results read the same, what has changed is something that a report leaves out.
#[derive(Serialize)]
pub struct ChangedTask {
    pub task: String,
    #[serde(skip)]
    pub label: String,
    pub hosts: Vec<String>,
    pub planned: Option<HostResult>,
    pub now: Option<HostResult>,
}

impl ChangedTask {
    pub fn reads_the_same(&self) -> bool {
        let has_arguments = self.planned.as_ref().is_some_and(has_arguments);
        let comparable = |result| comparable(result, has_arguments);
        self.planned.as_ref().map(comparable) == self.now.as_ref().map(comparable)
    }
}

impl Task {
    /// What an apply is about to do on one host, although its plan did not have it.
    pub fn unplanned(job: &Job, record: &Record, secrets: &KnownSecrets) -> Option<Self> {
        Builder::new(job, secrets, Kind::Plan).task(std::slice::from_ref(record))
    }
}

/// A handler can run more than once, so the key also counts its runs.
type Results<'a> = IndexMap<(&'a str, Option<usize>, usize), (&'a Task, &'a HostResult)>;

impl Staleness {
    pub fn is_empty(&self) -> bool {
        self.inputs.is_empty() && self.tasks.is_empty()
    }

    /// Whether every task that differs here differed on the same hosts there.
    pub fn is_within(&self, other: &Self) -> bool {
        fn places(stale: &Staleness) -> HashSet<(&String, &String)> {
            let tasks = stale.tasks.iter();
            tasks.flat_map(|it| it.hosts.iter().map(move |host| (&it.task, host))).collect()
        }
        self.inputs.is_empty() && places(self).is_subset(&places(other))
    }

    pub fn between(saved: (&Document, &Approval), fresh: (&Document, &Approval)) -> Self {
        let (was, is) = (results(saved.0), results(fresh.0));
        let keys: IndexSet<_> = was.keys().chain(is.keys()).collect();
        let mut failed_hosts = IndexSet::new();
        let mut folded: IndexMap<String, ChangedTask> = IndexMap::new();
        for key @ (host, number, _) in keys {
            let (planned, now) = (was.get(key), is.get(key));
            let has_arguments = planned.is_some_and(|(_, result)| has_arguments(result));
            let seen = |side: Option<&(&Task, &HostResult)>| {
                side.map(|(task, result)| (task.name.clone(), comparable(result, has_arguments)))
            };
            let agrees = seen(planned) == seen(now)
                && number.is_none_or(|number| saved.1.agrees_on(fresh.1, host, number));
            // One failure explains all that follows it on that host.
            let Some((task, _)) =
                now.or(planned).filter(|_| !agrees && !failed_hosts.contains(host))
            else {
                continue;
            };
            if now.is_some_and(|(_, result)| result.status.stops_the_host()) {
                failed_hosts.insert(host);
            }
            let result =
                |side: Option<&(_, &HostResult)>| side.map(|(_, result)| (*result).clone());
            let (label, planned, now) = (task.label(), result(planned), result(now));
            let change = ChangedTask { task: task.title(), label, hosts: Vec::new(), planned, now };
            let likeness = serde_json::to_string(&change).unwrap_or_default();
            folded.entry(likeness).or_insert(change).hosts.push((*host).to_owned());
        }
        Self { inputs: Vec::new(), tasks: folded.into_values().collect() }
    }
}

fn results(document: &Document) -> Results<'_> {
    let mut results = Results::new();
    for task in &document.tasks {
        for (host, result) in &task.hosts {
            let mut keys = (0..).map(|run| (host.as_str(), task.number, run));
            let key = keys.find(|key| !results.contains_key(key));
            results.extend(key.map(|key| (key, (task, result))));
        }
    }
    results
}

/// A plan of version 1 lists none. The approval covers what they lead to, so a new plan that
/// merely lists them is not different.
fn has_arguments(result: &HostResult) -> bool {
    result.items.iter().any(|item| item.arguments.is_some())
}

/// What a reviewer relied on. Output, the wording of a failure or of "nothing to do", and anything
/// that tells the time or the free space are checked again, but not compared.
fn comparable(result: &HostResult, has_arguments: bool) -> impl PartialEq + use<> {
    let item = |item: &Item| {
        let bare = Item {
            status: item.status,
            delegate: item.delegate.clone(),
            pending: item.pending,
            actions: item.actions.clone(),
            diffs: item.diffs.clone(),
            ..Item::default()
        };
        if item.volatile || item.error.is_some() {
            return bare;
        }
        let is_shown = item.message || item.status == Status::Changed;
        let summary = if is_shown { item.summary.clone() } else { String::new() };
        let arguments = item.arguments.clone().filter(|_| has_arguments);
        Item {
            item: item.item.clone(),
            summary,
            warnings: item.warnings.clone(),
            arguments,
            ..bare
        }
    };
    (result.status, result.certainty, result.items.iter().map(item).collect::<Vec<_>>())
}

//! Every host's variables during a run: the inventory's, and those that tasks add.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use indexmap::IndexMap;
use serde_json::Value;

use super::{Owner, Scope};
use crate::inventory::{Batches, ExtraVars, HostId, Inventory};
use crate::render::LocalFiles;
use crate::source::{Node, did_you_mean};
use crate::step::StepId;

/// How those of Ansible's own variables start that look like facts and are none.
const NO_FACTS: [&str; 8] =
    ["play_", "failed_", "diff_mode", "version", "loop", "run_tags", "verbosity", "managed"];

/// A variable that a task set. It is data, and is never rendered again: it may come from a host.
#[derive(Debug, Clone)]
pub enum Binding {
    Known {
        value: Arc<Value>,
        secret: bool,
        expected_after: Option<StepId>,
    },
    /// In a plan, what only running that step can tell.
    Unknown(StepId),
    /// A fact that could not be gathered, and why. It is undefined, so `default` applies.
    Missing(Arc<str>),
}

impl Binding {
    pub fn plain(value: Value) -> Self {
        Self::Known { value: Arc::new(value), secret: false, expected_after: None }
    }

    /// For a gate that is open, or after that step is expected to be.
    pub fn taken(expected_after: Option<StepId>) -> Self {
        Self::Known { value: Arc::default(), secret: false, expected_after }
    }
}

/// A way into steps that a host may or may not take: a turn of an include, or a part of a block.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct BranchCondition {
    pub decided_by: StepId,
    /// Which of that step's gates it is.
    pub number: usize,
}

impl BranchCondition {
    /// Of a step that has just one.
    pub fn only(decided_by: StepId) -> Self {
        Self { decided_by, number: 0 }
    }
}

#[derive(Clone)]
pub enum Stored {
    Data(Binding),
    /// From `include_vars`. It is rendered where it is used.
    Written {
        node: Node,
        secret: bool,
    },
}

#[derive(Default)]
pub(super) struct HostVariables {
    /// By their full names, such as `ansible_hostname`.
    pub facts: IndexMap<String, Binding>,
    /// Each value that tasks have given a name, with the step that did.
    set: HashMap<Owner, IndexMap<String, Vec<(StepId, Stored)>>>,
    /// Those that are not shut. The value means nothing, but how sure it is does.
    branches_taken: HashMap<BranchCondition, Binding>,
    /// Where a failure ended the host's run.
    pub stopped_at: Option<StepId>,
    /// A step that would gather facts but has no connection, and the names that it is known to give.
    pub facts_pending: Option<(StepId, &'static [&'static str])>,
}

impl HostVariables {
    /// `set_fact` and `register` win over `include_vars`, whichever came last.
    pub fn last_set(
        &self,
        owner: Owner,
        name: &str,
        counts: impl Fn(StepId) -> bool,
    ) -> Option<Stored> {
        let values = self.set.get(&owner)?.get(name)?.iter().filter(|(step, _)| counts(*step));
        values.map(|(_, value)| value).max_by_key(|value| matches!(value, Stored::Data(_))).cloned()
    }

    pub fn names_seen_from<'a>(&'a self, scope: &'a Scope) -> impl Iterator<Item = &'a str> {
        self.set.iter().flat_map(move |(owner, values)| {
            let is_seen = move |name: &&str| [Owner::Playbook, scope.owner(name)].contains(owner);
            values.keys().map(String::as_str).filter(is_seen)
        })
    }

    /// Some facts are named after the host's devices, so only a near miss is known to be none.
    pub fn fact(&self, name: &str) -> Option<Binding> {
        self.facts.get(name).cloned().or_else(|| {
            let (step, known) = self.facts_pending?;
            let short = name.strip_prefix("ansible_")?;
            let is_typo =
                !known.contains(&short) && did_you_mean(short, known.iter().copied()).is_some();
            (!is_typo && !NO_FACTS.iter().any(|start| short.starts_with(start)))
                .then_some(Binding::Unknown(step))
        })
    }
}

pub struct Variables {
    pub inventory: Arc<Inventory>,
    pub(super) extra: Arc<ExtraVars>,
    /// The names that some task registers or sets, on any host.
    pub(super) set_by_tasks: HashSet<String>,
    pub(super) groups: OnceLock<minijinja::Value>,
    /// Where a file is looked for from outside any play, as by a connection variable.
    pub(super) files: Arc<LocalFiles>,
    /// The secrets that any render has met, also one for a task's name or a login.
    secrets: Mutex<BTreeSet<String>>,
    hosts: Vec<Mutex<HostVariables>>,
    play_hosts: Mutex<HashMap<usize, Arc<Batches>>>,
}

impl Variables {
    pub fn new(
        inventory: Arc<Inventory>,
        extra: Arc<ExtraVars>,
        set_by_tasks: HashSet<String>,
        files: Arc<LocalFiles>,
    ) -> Arc<Self> {
        let hosts = inventory.hosts().map(|_| Mutex::default()).collect();
        Arc::new(Self {
            inventory,
            extra,
            set_by_tasks,
            groups: OnceLock::new(),
            files,
            secrets: Mutex::default(),
            hosts,
            play_hosts: Mutex::default(),
        })
    }

    pub fn secrets_met(&self) -> MutexGuard<'_, BTreeSet<String>> {
        self.secrets.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn set(&self, host: HostId, step: StepId, owner: Owner, name: &str, value: Stored) {
        let mut variables = self.of(host);
        let values = variables.set.entry(owner).or_default().entry(name.to_owned()).or_default();
        values.retain(|(earlier, _)| *earlier != step);
        values.push((step, value));
    }

    pub fn take_branch(&self, host: HostId, condition: BranchCondition, certainty: Binding) {
        self.of(host).branches_taken.insert(condition, certainty);
    }

    /// `None` while it is shut.
    pub fn branch_taken(&self, host: HostId, condition: BranchCondition) -> Option<Binding> {
        self.of(host).branches_taken.get(&condition).cloned()
    }

    pub fn set_play_hosts(&self, play: usize, hosts: Arc<Batches>) {
        self.play_hosts.lock().unwrap_or_else(PoisonError::into_inner).insert(play, hosts);
    }

    pub(super) fn play_hosts(&self, play: usize) -> Option<Arc<Batches>> {
        let plays = self.play_hosts.lock().unwrap_or_else(PoisonError::into_inner);
        plays.get(&play).cloned()
    }

    pub fn set_stopped(&self, host: HostId, step: StepId) {
        self.of(host).stopped_at.get_or_insert(step);
    }

    /// `name` has no `ansible_` prefix.
    pub fn set_fact(&self, host: HostId, name: &str, binding: Binding) {
        self.of(host).facts.insert(format!("ansible_{name}"), binding);
    }

    pub fn set_facts_pending(&self, host: HostId, step: StepId, names: &'static [&'static str]) {
        self.of(host).facts_pending = Some((step, names));
    }

    /// The facts that were gathered, by name.
    pub fn facts(&self, host: HostId) -> serde_json::Map<String, Value> {
        let known = |(name, fact): (&String, &Binding)| match fact {
            Binding::Known { value, .. } => Some((name.clone(), (**value).clone())),
            Binding::Unknown(_) | Binding::Missing(_) => None,
        };
        let mut facts: serde_json::Map<_, _> =
            self.of(host).facts.iter().filter_map(known).collect();
        facts.sort_keys();
        facts
    }

    pub(super) fn of(&self, host: HostId) -> MutexGuard<'_, HostVariables> {
        self.hosts[host.index()].lock().unwrap_or_else(PoisonError::into_inner)
    }
}

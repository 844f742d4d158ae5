//! The variables of every host during a run, from the inventory and from tasks.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use indexmap::IndexMap;
use serde_json::Value;

use super::{Owner, Scope};
use crate::inventory::{Batches, ExtraVars, HostId, Inventory};
use crate::render::LocalFiles;
use crate::settings::Setting;
use crate::source::{Node, did_you_mean};
use crate::step::StepId;

/// The prefixes, after `ansible_`, of Ansible's own variables that look like facts but are not.
const NOT_FACTS: [&str; 8] =
    ["play_", "failed_", "diff_mode", "version", "loop", "run_tags", "verbosity", "managed"];

/// A variable that a task set. It may come from a host, so it is never rendered again.
#[derive(Debug, Clone)]
pub enum Binding {
    Known {
        value: Arc<Value>,
        secret: bool,
        expected_after: Option<StepId>,
    },
    /// In a plan, a value that is known only once this step has run.
    Unknown(StepId),
    /// A fact that could not be gathered, and why. It is undefined, so `default` applies.
    Missing(Arc<str>),
}

impl Binding {
    pub fn plain(value: Value) -> Self {
        Self::Known { value: Arc::new(value), secret: false, expected_after: None }
    }

    /// Returns the state of a branch that a host takes, or is expected to take after the given
    /// step.
    pub fn taken(expected_after: Option<StepId>) -> Self {
        Self::Known { value: Arc::default(), secret: false, expected_after }
    }
}

/// Identifies a branch, which is a run of steps that each host either takes or skips. A branch is
/// one iteration of an include, a part of a block, or a repeated role.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct BranchCondition {
    pub decided_by: StepId,
    /// Which of that step's branches this is.
    pub number: usize,
}

impl BranchCondition {
    /// Returns the condition of a step that has only one branch.
    pub fn only(decided_by: StepId) -> Self {
        Self { decided_by, number: 0 }
    }
}

#[derive(Clone)]
pub enum Stored {
    Data(Binding),
    /// A variable from `include_vars`, which is rendered where it is used.
    Written {
        node: Node,
        secret: bool,
    },
}

#[derive(Default)]
pub(super) struct HostVariables {
    /// The facts by their full names, such as `ansible_hostname`.
    pub facts: IndexMap<String, Binding>,
    /// Each value that tasks have given to a name, with the step that set it.
    set: HashMap<Owner, IndexMap<String, Vec<(StepId, Stored)>>>,
    /// The branches that the host takes or may take. Only the certainty of each binding matters.
    branches_taken: HashMap<BranchCondition, Binding>,
    /// The step at which a failure ended the host's run.
    pub stopped_at: Option<StepId>,
    /// A step that would gather facts but has no connection, and the names of the facts that it is
    /// known to provide.
    pub facts_pending: Option<(StepId, &'static [&'static str])>,
}

impl HostVariables {
    /// `set_fact` and `register` override `include_vars`, whichever ran last.
    pub fn last_set(
        &self,
        owner: Owner,
        name: &str,
        is_visible: impl Fn(StepId) -> bool,
    ) -> Option<Stored> {
        let values = self.set.get(&owner)?.get(name)?.iter().filter(|(step, _)| is_visible(*step));
        values.map(|(_, value)| value).max_by_key(|value| matches!(value, Stored::Data(_))).cloned()
    }

    pub fn names_seen_from<'a>(&'a self, scope: &'a Scope) -> impl Iterator<Item = &'a str> {
        self.set.iter().flat_map(move |(owner, values)| {
            let is_seen = move |name: &&str| [Owner::Playbook, scope.owner(name)].contains(owner);
            values.keys().map(String::as_str).filter(is_seen)
        })
    }

    /// Some facts are named after the host's devices, so while facts are pending, only a likely
    /// misspelling is treated as undefined.
    pub fn fact(&self, name: &str) -> Option<Binding> {
        self.facts.get(name).cloned().or_else(|| {
            let (step, known) = self.facts_pending?;
            let short = name.strip_prefix("ansible_")?;
            let is_typo =
                !known.contains(&short) && did_you_mean(short, known.iter().copied()).is_some();
            (!is_typo && !NOT_FACTS.iter().any(|start| short.starts_with(start)))
                .then_some(Binding::Unknown(step))
        })
    }
}

pub struct Variables {
    pub inventory: Arc<Inventory>,
    pub(super) extra: Arc<ExtraVars>,
    /// The names that some task registers or sets, on any host.
    pub(super) set_by_tasks: HashSet<String>,
    /// The declared settings that the playbook and its templates refer to.
    pub(super) settings_in_use: OnceLock<Vec<&'static Setting>>,
    pub(super) groups: OnceLock<minijinja::Value>,
    /// Where files are looked up outside any play, for example by a connection variable.
    pub(super) files: Arc<LocalFiles>,
    /// The secrets that any render has read, including renders of task names and login settings.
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
            settings_in_use: OnceLock::new(),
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

    /// Returns `None` unless the host takes the branch, or may take it.
    pub fn branch_taken(&self, host: HostId, condition: BranchCondition) -> Option<Binding> {
        self.of(host).branches_taken.get(&condition).cloned()
    }

    pub fn set_settings_in_use(&self, settings: Vec<&'static Setting>) {
        self.settings_in_use.get_or_init(|| settings);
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

    /// Sets a fact that is also a variable under its own name, such as `services`.
    pub fn set_plain_fact(&self, host: HostId, name: &str, binding: &Binding) {
        self.set_fact(host, name, binding.clone());
        self.of(host).facts.insert(name.to_owned(), binding.clone());
    }

    pub fn set_facts_pending(&self, host: HostId, step: StepId, names: &'static [&'static str]) {
        self.of(host).facts_pending = Some((step, names));
    }

    /// Returns the facts that were gathered, by name.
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

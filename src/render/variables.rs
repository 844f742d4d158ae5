//! The variables of every host during a run, from the inventory and from tasks.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::Range;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, OnceLock, PoisonError};

use indexmap::IndexMap;
use serde_json::Value;

use super::{Classes, Invocation, Owner, Scope, jinja};
use crate::inventory::{Batches, ExtraVars, HostId, Inventory};
use crate::render::LocalFiles;
use crate::settings::Setting;
use crate::source::{Node, did_you_mean};
use crate::step::StepId;

/// The prefixes, after `ansible_`, of Ansible's own variables that look like facts but are not.
const NOT_FACTS: [&str; 8] = [
    "play_",
    "failed_",
    "loop",
    "limit",
    "managed",
    "parent_role_",
    "role_name",
    "collection_name",
];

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

/// The facts that were asked for and not gathered. Their names have no `ansible_` prefix.
#[derive(Clone, Default)]
pub struct LaterFacts {
    /// These are gathered once a task reads one. Each has the step that asked for it.
    pub on_demand: IndexMap<&'static str, StepId>,
    /// Only Ansible can gather these.
    pub unavailable: BTreeSet<&'static str>,
}

pub(super) enum Fact {
    Bound(Binding),
    OnDemand(&'static str, StepId),
    Unavailable,
}

/// The steps that a host leaves out because of a `meta` task.
#[derive(Clone)]
pub struct Ending {
    pub by: StepId,
    pub steps: Range<usize>,
    /// The first step of the role that ends. This is `None` if the host leaves the play.
    pub role: Option<usize>,
    /// Whether the host is not in the play at all, because `group_by` has not added it.
    pub is_outsider: bool,
    /// In a plan, this is unknown if the task's condition is.
    pub certainty: Binding,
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
    later: LaterFacts,
    /// The `gather_subset` with which facts were last gathered.
    pub subset: Option<Vec<String>>,
    /// The names with Jinja that a task may have set, where a plan cannot render them.
    unknown_names: Vec<(String, StepId)>,
    /// In a plan, the last step that may set facts of any name.
    pub unknown_facts: Option<StepId>,
    pub groups: super::groups::HostGroups,
    endings: Vec<Ending>,
    /// Each include that is running its steps itself, with the position in its loop.
    pub iterations: Vec<(StepId, usize)>,
    /// It rises with each change of the other fields.
    pub version: u64,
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
    pub fn fact(&self, name: &str) -> Option<Fact> {
        if let Some(binding) = self.facts.get(name) {
            return Some(Fact::Bound(binding.clone()));
        }
        let short = name.strip_prefix("ansible_")?;
        if let Some((short, step)) = self.later.on_demand.get_key_value(short) {
            return Some(Fact::OnDemand(short, *step));
        }
        if self.later.unavailable.contains(short) {
            return Some(Fact::Unavailable);
        }
        let (step, known) = self.facts_pending?;
        let is_typo =
            !known.contains(&short) && did_you_mean(short, known.iter().copied()).is_some();
        (!is_typo && !NOT_FACTS.iter().any(|start| short.starts_with(start)))
            .then_some(Fact::Bound(Binding::Unknown(step)))
    }

    pub fn on_demand(&self) -> impl Iterator<Item = &str> {
        self.later.on_demand.keys().copied()
    }

    pub fn may_be_set(&self, name: &str) -> Option<StepId> {
        let is_function = name.starts_with('$')
            || super::lookup::FUNCTIONS.contains(&name)
            || jinja::is_global(name);
        let found = self
            .unknown_names
            .iter()
            .rfind(|(written, _)| !is_function && jinja::may_render_to(written, name));
        found.map(|(_, step)| *step).or(self.unknown_facts.filter(|_| !is_function))
    }

    pub fn is_outside_play_of(&self, step: StepId) -> bool {
        self.endings.iter().any(|it| {
            it.is_outsider
                && it.steps.contains(&step.0)
                && matches!(it.certainty, Binding::Known { .. })
        })
    }

    /// Returns the `meta` task by which the host has left the play of this step.
    pub fn left_play_by(&self, step: StepId) -> Option<StepId> {
        let has_left = |it: &&Ending| {
            it.role.is_none()
                && it.steps.contains(&step.0)
                && matches!(it.certainty, Binding::Known { .. })
        };
        self.endings.iter().find(has_left).map(|it| it.by)
    }
}

pub struct Variables {
    pub inventory: Arc<Inventory>,
    pub(super) extra: Arc<ExtraVars>,
    /// The names that some task registers or sets, on any host.
    set_by_tasks: HashSet<String>,
    /// Those of them that contain Jinja.
    set_by_templated_name: Vec<String>,
    set_by_deferred_tasks: Mutex<HashSet<String>>,
    /// The run's options, and whether `groups` has the groups that task templates rely on.
    run: OnceLock<(Arc<Invocation>, bool)>,
    /// The results of the lookups that have effects, so that a second render does not repeat them.
    looked_up: Mutex<HashMap<String, String>>,
    /// The declared settings that the playbook and its templates refer to.
    pub(super) settings_in_use: OnceLock<Vec<&'static Setting>>,
    pub(super) groups: OnceLock<minijinja::Value>,
    pub(super) group_keys: Mutex<indexmap::IndexSet<String>>,
    /// Where files are looked up outside any play, for example by a connection variable.
    pub(super) files: Arc<LocalFiles>,
    /// The secrets that any render has read, including renders of task names and login settings.
    secrets: Mutex<BTreeSet<String>>,
    hosts: Vec<Mutex<HostVariables>>,
    /// The members of a class have their representative's entry in `hosts`.
    pub classes: Classes,
    play_hosts: Mutex<HashMap<usize, Arc<Batches>>>,
}

impl Variables {
    pub fn new(
        inventory: Arc<Inventory>,
        extra: Arc<ExtraVars>,
        set_by_tasks: HashSet<String>,
        files: Arc<LocalFiles>,
    ) -> Arc<Self> {
        Self::in_classes(inventory, extra, set_by_tasks, files, Classes::default())
    }

    pub fn in_classes(
        inventory: Arc<Inventory>,
        extra: Arc<ExtraVars>,
        set_by_tasks: HashSet<String>,
        files: Arc<LocalFiles>,
        classes: Classes,
    ) -> Arc<Self> {
        let hosts =
            inventory.hosts().chain(inventory.controller()).map(|_| Mutex::default()).collect();
        Arc::new(Self {
            inventory,
            extra,
            set_by_templated_name: set_by_tasks
                .iter()
                .filter(|it| jinja::is_template(it))
                .cloned()
                .collect(),
            set_by_tasks,
            set_by_deferred_tasks: Mutex::default(),
            run: OnceLock::new(),
            looked_up: Mutex::default(),
            settings_in_use: OnceLock::new(),
            groups: OnceLock::new(),
            group_keys: Mutex::default(),
            files,
            secrets: Mutex::default(),
            hosts,
            classes,
            play_hosts: Mutex::default(),
        })
    }

    pub fn set_invocation(&self, invocation: &Arc<Invocation>, has_role_groups: bool) {
        self.run.get_or_init(|| (Arc::clone(invocation), has_role_groups));
    }

    pub(super) fn invocation(&self) -> &Invocation {
        static NONE: LazyLock<Invocation> = LazyLock::new(Invocation::default);
        self.run.get().map_or(&NONE, |(invocation, _)| invocation)
    }

    pub(super) fn has_role_groups(&self) -> bool {
        self.run.get().is_none_or(|(_, has_them)| *has_them)
    }

    pub(super) fn looked_up(&self) -> MutexGuard<'_, HashMap<String, String>> {
        self.looked_up.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn is_set_by_tasks(&self, name: &str) -> bool {
        self.set_by_tasks.contains(name)
            || self.set_by_deferred_tasks.lock().is_ok_and(|it| it.contains(name))
            || self.set_by_templated_name.iter().any(|written| jinja::may_render_to(written, name))
    }

    pub fn secrets_met(&self) -> MutexGuard<'_, BTreeSet<String>> {
        self.secrets.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn set(&self, host: HostId, step: StepId, owner: Owner, name: &str, value: Stored) {
        let mut variables = self.to_change(host);
        if jinja::is_template(name) {
            return variables.unknown_names.push((name.to_owned(), step));
        }
        let values = variables.set.entry(owner).or_default().entry(name.to_owned()).or_default();
        values.retain(|(earlier, _)| *earlier != step);
        values.push((step, value));
    }

    /// Makes every undefined name unknown, because this step may set facts of any name.
    pub fn note_unknown_facts(&self, host: HostId, step: StepId) {
        self.to_change(host).unknown_facts = Some(step);
    }

    pub fn take_branch(&self, host: HostId, condition: BranchCondition, certainty: Binding) {
        self.to_change(host).branches_taken.insert(condition, certainty);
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
        self.to_change(host).stopped_at.get_or_insert(step);
    }

    pub fn begin_iteration(&self, host: HostId, include: StepId, number: usize) {
        self.to_change(host).iterations.push((include, number));
    }

    pub fn end_iteration(&self, host: HostId, include: StepId) {
        self.to_change(host).iterations.retain(|(other, _)| *other != include);
    }

    pub fn iterations(&self, host: HostId) -> Vec<(StepId, usize)> {
        self.of(host).iterations.clone()
    }

    /// Forgets the branches that these steps have decided, and the roles that they have ended.
    pub fn forget_decisions(&self, host: HostId, steps: &Range<usize>) {
        let mut variables = self.to_change(host);
        variables.branches_taken.retain(|branch, _| !steps.contains(&branch.decided_by.0));
        variables.endings.retain(|it| it.role.is_none_or(|start| !steps.contains(&start)));
    }

    /// Whether a `meta` task at one of these steps has made the host leave its play or role.
    pub fn has_ended_at(&self, host: HostId, steps: &Range<usize>) -> bool {
        let is_known = |it: &&Ending| matches!(it.certainty, Binding::Known { .. });
        self.of(host).endings.iter().filter(is_known).any(|it| steps.contains(&it.by.0))
    }

    pub fn note_set_by_deferred_tasks<'a>(&self, names: impl Iterator<Item = &'a str>) {
        let mut known = self.set_by_deferred_tasks.lock().unwrap_or_else(PoisonError::into_inner);
        known.extend(names.map(str::to_owned));
    }

    pub fn clear_stopped(&self, host: HostId) {
        self.to_change(host).stopped_at = None;
    }

    pub fn end(&self, host: HostId, ending: Ending) {
        self.to_change(host).endings.push(ending);
    }

    /// Returns how certain it is that a `meta` task keeps the host from this step, if one may.
    pub fn ending(&self, host: HostId, step: StepId) -> Option<Binding> {
        let variables = self.of(host);
        let endings = variables.endings.iter().filter(|it| it.steps.contains(&step.0));
        endings
            .map(|it| &it.certainty)
            .max_by_key(|it| matches!(it, Binding::Known { .. }))
            .cloned()
    }

    pub fn may_have_left_role(&self, host: HostId, step: StepId) -> bool {
        self.of(host).endings.iter().any(|it| it.role.is_some() && it.steps.contains(&step.0))
    }

    pub fn clear_facts(&self, host: HostId) {
        let mut variables = self.to_change(host);
        (variables.facts, variables.later, variables.subset, variables.facts_pending) =
            Default::default();
    }

    /// Notes a request for facts. An earlier value of one that is left for later is out of date.
    pub fn note_gathering(&self, host: HostId, subset: &[String], later: &LaterFacts) {
        let mut variables = self.to_change(host);
        variables
            .facts
            .retain(|name, _| !later.on_demand.contains_key(name.trim_start_matches("ansible_")));
        variables.later.on_demand.extend(&later.on_demand);
        variables.later.unavailable.extend(&later.unavailable);
        variables.subset = Some(subset.to_vec());
    }

    /// Takes these facts off the list of those to gather on demand, and returns those that were on it.
    pub fn take_on_demand(&self, host: HostId, names: &[&'static str]) -> Vec<&'static str> {
        let mut variables = self.to_change(host);
        names
            .iter()
            .copied()
            .filter(|name| variables.later.on_demand.shift_remove(name).is_some())
            .collect()
    }

    pub fn is_on_demand(&self, host: HostId, name: &str) -> bool {
        self.of(host).later.on_demand.contains_key(name)
    }

    /// `name` has no `ansible_` prefix.
    pub fn set_fact(&self, host: HostId, name: &str, binding: Binding) {
        self.to_change(host).facts.insert(format!("ansible_{name}"), binding);
    }

    /// Sets a fact that is also a variable under its own name, such as `services`.
    pub fn set_plain_fact(&self, host: HostId, name: &str, binding: &Binding) {
        self.set_fact(host, name, binding.clone());
        self.to_change(host).facts.insert(name.to_owned(), binding.clone());
    }

    pub fn set_facts_pending(&self, host: HostId, step: StepId, names: &'static [&'static str]) {
        self.to_change(host).facts_pending = Some((step, names));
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
        let host = self.classes.representative(host);
        self.hosts[host.index()].lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn to_change(&self, host: HostId) -> MutexGuard<'_, HostVariables> {
        let mut variables = self.of(host);
        variables.version += 1;
        variables
    }
}

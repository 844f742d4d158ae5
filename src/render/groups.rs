//! The groups that `group_by` makes, and what `groups`, `group_names` and a play's `hosts` see of them.

use std::collections::HashMap;
use std::sync::{Arc, MutexGuard, PoisonError};

use indexmap::{IndexMap, IndexSet};
use minijinja::Value as Jinja;
use minijinja::value::{Enumerator, Object};

use super::context::Context;
use super::jinja::{is_template, map_plain_text, may_render_to};
use super::precedence::Definition;
use super::{Binding, OtherHosts, RenderError, Variables};
use crate::inventory::{AddedHosts, HostId, Pattern};
use crate::source::{InputError, Node};
use crate::step::StepId;

#[derive(Default)]
pub(super) struct HostGroups {
    /// The groups that tasks have named, each with its parents.
    named: IndexMap<String, Vec<String>>,
    /// The groups that the host has gained by that, each with the step.
    gained: IndexMap<String, StepId>,
    /// In a plan, the names of the groups that it may gain, which may contain Jinja.
    possible: Vec<(String, StepId)>,
    pub variables: HashMap<String, Node>,
    /// The variables that one of the possible groups would change.
    pub unknown_variables: HashMap<String, StepId>,
}

impl Variables {
    /// The names in all `group_by` tasks, as they are written.
    pub fn group_keys(&self) -> MutexGuard<'_, IndexSet<String>> {
        self.group_keys.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn add_group_keys(&self, written: impl Iterator<Item = String>) {
        self.group_keys().extend(written.map(|it| with_dashes(&it)));
    }

    /// Whether some `group_by` may make a group of this name.
    pub fn may_make_group(&self, name: &str) -> bool {
        self.group_keys().iter().any(|key| may_render_to(key, name))
    }

    /// Returns whether the host has gained a group.
    pub fn add_to_group(
        &self,
        host: HostId,
        step: StepId,
        name: &str,
        parents: &[String],
    ) -> Result<bool, InputError> {
        let groups = &mut self.to_change(host).groups;
        let known = groups.named.entry(name.to_owned()).or_default();
        known.extend(Vec::from_iter(parents.iter().filter(|it| !known.contains(it)).cloned()));
        let (regrouped, listed) =
            (self.inventory.regrouped(host, &groups.named)?, self.inventory.group_names(host));
        let before = groups.gained.len();
        for name in regrouped.groups.into_iter().filter(|name| !listed.contains(&name.as_str())) {
            groups.gained.entry(name).or_insert(step);
        }
        groups.variables = regrouped.variables;
        Ok(groups.gained.len() > before)
    }

    /// Notes that only `step` can tell whether the host gains this group, or what its name is.
    pub fn may_add_to_group(&self, host: HostId, step: StepId, written: &str) {
        let written = with_dashes(written);
        // A file that cannot be read is reported if the host does gain its group.
        let names = self.inventory.variables_of_any(host, |group| may_render_to(&written, group));
        let groups = &mut self.to_change(host).groups;
        groups.unknown_variables.extend(names.into_iter().flatten().map(|name| (name, step)));
        groups.possible.push((written, step));
    }

    /// Returns the hosts that the pattern certainly selects, and all that it may select.
    pub fn select(&self, pattern: &Pattern) -> Result<[Vec<HostId>; 2], InputError> {
        self.inventory.select_regrouped(pattern, &|name, fits| {
            let may_fit = |key: &String| match name {
                Some(name) => may_render_to(key, name),
                None => is_template(key) || fits(key),
            };
            let mut added = AddedHosts::default();
            if self.group_keys().is_empty() {
                return None;
            }
            for host in self.inventory.hosts() {
                let groups = &self.of(host).groups;
                if groups.gained.keys().any(|group| fits(group)) {
                    added.certain.push(host);
                } else if groups.possible.iter().any(|(key, _)| may_fit(key)) {
                    added.possible.push(host);
                }
            }
            (!added.certain.is_empty() || self.group_keys().iter().any(may_fit)).then_some(added)
        })
    }

    /// Returns the last step that may add any host to a group.
    pub fn undecided_grouping(&self) -> Option<StepId> {
        let last = |host| self.of(host).groups.possible.iter().map(|(_, step)| *step).max();
        self.inventory.hosts().filter_map(last).max()
    }
}

fn with_dashes(written: &str) -> String {
    map_plain_text(written, |text| text.replace(' ', "-"))
}

impl Context {
    pub(super) fn group_names(&self) -> Definition {
        let (variables, host) = (&self.renderer.variables, self.renderer.host);
        if self.is_other_host && !variables.group_keys().is_empty() {
            self.renderer.reads().depend_on(OtherHosts::OfThisPlay);
        }
        let groups = &variables.of(host).groups;
        if let Some((_, step)) = groups.possible.last() {
            return Definition::Bound(Binding::Unknown(*step));
        }
        let mut names = variables.inventory.group_names(host);
        names.retain(|name| *name != "ungrouped" || groups.gained.is_empty());
        names.extend(groups.gained.keys().map(String::as_str));
        names.sort_unstable();
        Definition::Magic(names.into_iter().map(Jinja::from).collect())
    }

    /// `listed` has the groups of the inventory.
    pub(super) fn groups(&self, listed: Jinja) -> Jinja {
        match self.renderer.variables.group_keys().is_empty() {
            true => listed,
            false => Jinja::from_object(Groups { context: self.clone(), listed }),
        }
    }
}

#[derive(Debug)]
struct Groups {
    context: Context,
    listed: Jinja,
}

impl Groups {
    /// Returns each group that a host has gained, of those that fit.
    fn gained(&self, name: Option<&str>) -> Vec<(String, HostId)> {
        let (renderer, mut gained) = (&self.context.renderer, Vec::new());
        let may_fit =
            |key: &String| name.is_none_or(|name| name != "all" && may_render_to(key, name));
        if renderer.variables.group_keys().iter().any(may_fit) {
            renderer.reads().depend_on(OtherHosts::OfThisPlay);
        }
        for host in renderer.variables.inventory.hosts() {
            let groups = &renderer.variables.of(host).groups;
            let is_past = |step: &StepId| {
                host == renderer.host || !renderer.reads().is_future_step(host, *step)
            };
            if let Some((_, step)) =
                groups.possible.iter().find(|(key, step)| may_fit(key) && is_past(step))
            {
                renderer.reads().unknown = Some(*step);
                self.context.note_miss("groups", RenderError::Unknown(*step));
            }
            let found = groups
                .gained
                .iter()
                .filter(|(group, step)| name.is_none_or(|it| it == *group) && is_past(step));
            gained.extend(found.map(|(group, _)| (group.clone(), host)));
        }
        gained
    }
}

impl Object for Groups {
    fn get_value(self: &Arc<Self>, key: &Jinja) -> Option<Jinja> {
        let (name, variables) = (key.as_str()?, &self.context.renderer.variables);
        let (listed, gained) = (self.listed.get_item(key).ok()?, self.gained(Some(name)));
        if gained.is_empty() && name != "ungrouped" {
            return Some(listed).filter(|it| !it.is_undefined());
        }
        let listed = variables.inventory.members(name).unwrap_or_default().iter().copied();
        let listed = listed
            .filter(|host| name != "ungrouped" || variables.of(*host).groups.gained.is_empty());
        let hosts = listed.chain(gained.into_iter().map(|(_, host)| host));
        Some(hosts.map(|host| Jinja::from(variables.inventory.name(host))).collect())
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        let listed = self.listed.try_iter().into_iter().flatten().map(|name| name.to_string());
        let names: IndexSet<String> =
            listed.chain(self.gained(None).into_iter().map(|(name, _)| name)).collect();
        Enumerator::Values(names.into_iter().map(Jinja::from).collect())
    }
}

//! Hosts, groups and variables, with Ansible's order and precedence.
//!
//! Each format has a reader, which tells a `Builder` what a file declares. The builder validates
//! the result and creates the `Inventory`, which knows nothing about formats.

mod batches;
mod builder;
pub mod config;
pub mod connection;
mod controller;
mod export;
mod extra_vars;
mod hierarchy;
mod host_entry;
mod key_values;
mod linking;
mod load;
mod pattern;
mod precedence;
pub mod promote;
mod read;
mod regroup;
mod select;
#[cfg(test)]
mod tests;
mod to_toml;
mod translation;
pub mod trust;
mod vars_files;
mod vocabulary;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};

use crate::source::{Entry, InputError, InputErrors, Span};
pub use batches::{BatchSize, Batches};
pub use controller::CONTROLLER_NAMES;
pub use export::listed;
pub use extra_vars::ExtraVars;
pub use key_values::split_key_values;
pub use load::Sources;
pub use pattern::Pattern;
pub use read::program;
pub use select::AddedHosts;
pub use translation::synonyms;
pub use trust::Trust;
pub use vocabulary::Vocabulary;

const ALL: &str = "all";
const UNGROUPED: &str = "ungrouped";
const PRIORITY: &str = "ansible_group_priority";
const DEFAULT_PRIORITY: i64 = 1;
pub const NEW_NODES: &str = "new_nodes";
pub const NEW_CONTROL_PLANE: &str = "new_control_plane";
/// The names of the control-plane group: enlist's own, then its synonyms, with kubespray's last.
pub const CONTROL_PLANE_NAMES: [&str; 4] =
    ["control_plane", "masters", "kube_control_plane", "kube-master"];
const NODES_NAMES: [&str; 3] = ["nodes", "kube_node", "kube-node"];
/// The names by which shipped playbooks find hosts, whatever the inventory calls those groups.
pub const ROLE_GROUPS: [&str; 3] = ["dns", "nodes", "control_plane"];
const OPTIONAL_GROUPS: [&str; 3] = ["dns", "nodes", NEW_CONTROL_PLANE];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct HostId(usize);

impl HostId {
    /// Indexes run from 0 to the number of hosts, with no gaps.
    pub fn index(self) -> usize {
        self.0
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
struct GroupId(usize);

impl GroupId {
    const ALL: Self = Self(0);
    const UNGROUPED: Self = Self(1);
}

type Variables = IndexMap<String, Entry>;

#[derive(Debug)]
struct Host {
    span: Span,
    /// One set for each mention of the host, lowest precedence first. The hosts of a range share a
    /// set.
    variables: Vec<Arc<Variables>>,
    /// The host's groups and their ancestors, lowest precedence first.
    groups: Vec<GroupId>,
    /// The absolute path of the file that first mentions the host.
    file: Option<Arc<Path>>,
    translated: translation::Translated,
}

#[derive(Debug)]
struct Group {
    /// The first mention. `all` and `ungrouped` exist without one.
    span: Option<Span>,
    variables: Variables,
    /// The definitions that a later definition has replaced.
    replaced: Vec<Entry>,
    priority: i64,
    hosts: IndexSet<HostId>,
    children: IndexSet<GroupId>,
    /// The group's own hosts, then those of its descendants.
    members: Vec<HostId>,
}

#[derive(Debug)]
pub struct Inventory {
    hosts: IndexMap<String, Host>,
    groups: IndexMap<String, Group>,
    /// The folders with `group_vars` and `host_vars`, lowest precedence first.
    folders: Vec<vars_files::VarsFolder>,
    /// Each location that lists a host in a group.
    listings: Vec<(GroupId, HostId, Span)>,
    links: Vec<builder::Link>,
    /// The TOML files that can be rewritten.
    toml_files: IndexSet<PathBuf>,
    warnings: InputErrors,
    /// This is the last entry of `hosts`.
    controller: Option<HostId>,
}

impl Inventory {
    /// Returns the hosts in the order of their first mention.
    pub fn hosts(&self) -> impl Iterator<Item = HostId> + '_ {
        (0..self.controller.map_or(self.hosts.len(), HostId::index)).map(HostId)
    }

    pub fn name(&self, host: HostId) -> &str {
        self.hosts.get_index(host.0).map_or("", |(name, _)| name)
    }

    pub fn find(&self, name: &str) -> Option<HostId> {
        self.hosts.get_index_of(name).map(HostId).filter(|host| Some(*host) != self.controller)
    }

    /// Returns the location of the host's first mention.
    pub fn host_span(&self, host: HostId) -> &Span {
        &self.hosts[host.0].span
    }

    /// Returns the first mention of the group that `members` resolves this name to.
    pub fn group_span(&self, group: &str) -> Option<&Span> {
        self.group_or_synonym(group)?.span.as_ref()
    }

    /// Returns the absolute path of the file that first mentions the host.
    pub fn file(&self, host: HostId) -> Option<&Path> {
        self.hosts[host.0].file.as_deref()
    }

    /// Returns the warnings about everything that has been read since the last call.
    pub fn take_warnings(&mut self) -> Vec<InputError> {
        std::mem::take(&mut self.warnings).all().to_vec()
    }

    /// Returns `all`, `ungrouped` and every group that the inventory names.
    pub fn groups(&self) -> impl Iterator<Item = &str> {
        self.groups.keys().map(String::as_str)
    }

    /// Returns the hosts of a group and of its descendants. `control_plane` and `nodes` also
    /// resolve to the names that other tools use. `dns`, `nodes` and `new_control_plane` are empty if
    /// they are not defined, and so is `new_nodes` beside a `new_control_plane`.
    pub fn members(&self, group: &str) -> Option<&[HostId]> {
        match self.group_or_synonym(group) {
            Some(group) => Some(&group.members),
            None if group == NEW_NODES && self.groups.contains_key(NEW_CONTROL_PLANE) => Some(&[]),
            None => OPTIONAL_GROUPS.contains(&group).then_some(&[]),
        }
    }

    /// Returns the hosts that a scale-up adds, with those for the control plane first.
    pub fn new_hosts(&self) -> Vec<HostId> {
        [NEW_CONTROL_PLANE, NEW_NODES].map(|group| self.members(group).unwrap_or_default()).concat()
    }

    /// Makes a group select only these hosts. No host's variables change.
    pub fn override_members(&mut self, group: &str, hosts: Vec<HostId>) {
        self.groups.entry(group.into()).or_insert_with(builder::empty_group).members = hosts;
    }

    /// Returns the host's groups and their ancestors, sorted, without `all`.
    pub fn group_names(&self, host: HostId) -> Vec<&str> {
        let groups = self.hosts[host.0].groups.iter().filter(|group| **group != GroupId::ALL);
        let mut names: Vec<&str> = groups.map(|group| self.group_name(*group)).collect();
        names.sort_unstable();
        names
    }

    /// Returns the group, the member and the location of each entry that puts a host or a group
    /// into a group.
    fn mentions(&self) -> impl Iterator<Item = (&str, &str, &Span)> {
        let hosts = self.listings.iter().map(|(group, host, at)| (*group, self.name(*host), at));
        let groups = self.links.iter().map(|it| (it.parent, self.group_name(it.child), &it.span));
        hosts.chain(groups).map(|(group, member, span)| (self.group_name(group), member, span))
    }

    fn child_names<'a>(&'a self, group: &'a Group) -> impl Iterator<Item = &'a str> {
        group.children.iter().map(|child| self.group_name(*child))
    }

    fn group_id(&self, name: &str) -> Option<GroupId> {
        self.groups.get_index_of(name).map(GroupId)
    }

    fn first_group<'a>(&self, names: &[&'a str]) -> Option<&'a str> {
        names.iter().copied().find(|name| self.groups.contains_key(*name))
    }

    fn group_name(&self, group: GroupId) -> &str {
        self.groups.get_index(group.0).map_or("", |(name, _)| name)
    }

    fn group_or_synonym(&self, name: &str) -> Option<&Group> {
        let synonyms = [&CONTROL_PLANE_NAMES[..], &NODES_NAMES];
        let synonyms = synonyms.into_iter().find(|names| names.first() == Some(&name));
        self.groups.get(synonyms.map_or(Some(name), |names| self.first_group(names))?)
    }
}

fn is_variable_name(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_numeric())
        && name.chars().all(|letter| letter.is_alphanumeric() || letter == '_')
}

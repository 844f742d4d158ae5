//! Hosts, groups and variables, with Ansible's order and precedence.
//!
//! A reader for a format tells a `Builder` what its file declares. The builder checks the whole
//! and makes the `Inventory`, which knows nothing about formats.

mod builder;
mod dotted;
mod export;
mod extra_vars;
mod hierarchy;
mod host_entry;
mod key_values;
mod load;
mod pattern;
pub mod promote;
mod select;
#[cfg(test)]
mod tests;
mod toml;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};

use crate::source::{Node, Span};
pub use extra_vars::ExtraVars;
pub use key_values::{Word, split_key_values};
pub use pattern::Pattern;

const ALL: &str = "all";
const UNGROUPED: &str = "ungrouped";
const PRIORITY: &str = "ansible_group_priority";
const DEFAULT_PRIORITY: i64 = 1;
const CONTROL_PLANE_NAMES: [&str; 3] = ["control_plane", "masters", "kube_control_plane"];
const OPTIONAL_GROUPS: [&str; 2] = ["dns", "nodes"];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct HostId(usize);

impl HostId {
    /// Dense: from 0 to below the inventory's `host_count`.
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

type Variables = IndexMap<String, Node>;

#[derive(Debug)]
struct Host {
    span: Span,
    /// One set for each mention, weakest first. The hosts of a range share theirs.
    variables: Vec<Arc<Variables>>,
    /// With their ancestors, weakest first.
    groups: Vec<GroupId>,
}

#[derive(Debug)]
struct Group {
    /// `all` and `ungrouped` exist without a mention.
    span: Option<Span>,
    variables: Variables,
    priority: i64,
    hosts: IndexSet<HostId>,
    children: IndexSet<GroupId>,
    /// Its own hosts, then those of its descendants.
    members: Vec<HostId>,
}

#[derive(Debug)]
pub struct Inventory {
    hosts: IndexMap<String, Host>,
    groups: IndexMap<String, Group>,
    directory: Option<PathBuf>,
}

impl Inventory {
    /// In order of first mention.
    pub fn hosts(&self) -> impl Iterator<Item = HostId> + '_ {
        (0..self.hosts.len()).map(HostId)
    }

    pub fn host_count(&self) -> usize {
        self.hosts.len()
    }

    pub fn name(&self, host: HostId) -> &str {
        self.hosts.get_index(host.0).map_or("", |(name, _)| name)
    }

    pub fn find(&self, name: &str) -> Option<HostId> {
        self.hosts.get_index_of(name).map(HostId)
    }

    /// The host's first mention.
    pub fn host_span(&self, host: HostId) -> &Span {
        &self.hosts[host.0].span
    }

    /// The first mention of the group that `members` reads for this name.
    pub fn group_span(&self, group: &str) -> Option<&Span> {
        self.group_or_synonym(group)?.span.as_ref()
    }

    /// The absolute folder of the first inventory file.
    pub fn directory(&self) -> Option<&Path> {
        self.directory.as_deref()
    }

    /// `all`, `ungrouped` and every group that the inventory names.
    pub fn groups(&self) -> impl Iterator<Item = &str> {
        self.groups.keys().map(String::as_str)
    }

    /// A group's hosts with those of its descendants. When absent, `dns` and `nodes` are empty,
    /// and `control_plane` stands for `masters` or `kube_control_plane`.
    pub fn members(&self, group: &str) -> Option<&[HostId]> {
        match self.group_or_synonym(group) {
            Some(group) => Some(&group.members),
            None => OPTIONAL_GROUPS.contains(&group).then_some(&[]),
        }
    }

    /// The host's groups and their ancestors, sorted, without `all`.
    pub fn group_names(&self, host: HostId) -> Vec<&str> {
        let groups = self.hosts[host.0].groups.iter().filter(|group| **group != GroupId::ALL);
        let mut names: Vec<&str> = groups.map(|group| self.group_name(*group)).collect();
        names.sort_unstable();
        names
    }

    pub fn variable(&self, host: HostId, name: &str) -> Option<&Node> {
        self.layers(host).rev().find_map(|layer| layer.get(name))
    }

    pub fn variables(&self, host: HostId) -> IndexMap<&str, &Node> {
        self.layers(host).flatten().map(|(name, value)| (name.as_str(), value)).collect()
    }

    /// Every set of variables that reaches the host, weakest first.
    fn layers(&self, host: HostId) -> impl DoubleEndedIterator<Item = &Variables> {
        let host = &self.hosts[host.0];
        let inherited = host.groups.iter().map(|group| &self.groups[group.0].variables);
        inherited.chain(host.variables.iter().map(Arc::as_ref))
    }

    fn group_name(&self, group: GroupId) -> &str {
        self.groups.get_index(group.0).map_or("", |(name, _)| name)
    }

    fn group_or_synonym(&self, name: &str) -> Option<&Group> {
        if name == CONTROL_PLANE_NAMES[0] {
            CONTROL_PLANE_NAMES.iter().find_map(|name| self.groups.get(*name))
        } else {
            self.groups.get(name)
        }
    }
}

fn is_variable_name(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_numeric())
        && name.chars().all(|letter| letter.is_alphanumeric() || letter == '_')
}

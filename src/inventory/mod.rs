//! Hosts, groups and variables, with Ansible's order and precedence.
//!
//! A reader for a format tells a `Builder` what its file declares. The builder checks the whole
//! and makes the `Inventory`, which knows nothing about formats.

mod batches;
mod builder;
pub mod config;
pub mod connection;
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
pub use export::listed;
pub use extra_vars::ExtraVars;
pub use key_values::{Word, split_key_values};
pub use load::Sources;
pub use pattern::Pattern;
pub use read::program;
pub use trust::Trust;
pub use vocabulary::Vocabulary;

const ALL: &str = "all";
const UNGROUPED: &str = "ungrouped";
const PRIORITY: &str = "ansible_group_priority";
const DEFAULT_PRIORITY: i64 = 1;
const NEW_NODES: &str = "new_nodes";
/// Ours, then the names that stand in for it. kubespray's come last.
pub const CONTROL_PLANE_NAMES: [&str; 4] =
    ["control_plane", "masters", "kube_control_plane", "kube-master"];
const NODES_NAMES: [&str; 3] = ["nodes", "kube_node", "kube-node"];
const OPTIONAL_GROUPS: [&str; 2] = ["dns", "nodes"];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct HostId(usize);

impl HostId {
    /// Dense: from 0 to below the number of hosts.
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
    /// One set for each mention, weakest first. The hosts of a range share theirs.
    variables: Vec<Arc<Variables>>,
    /// With their ancestors, weakest first.
    groups: Vec<GroupId>,
    /// The absolute path of the file with its first mention.
    file: Option<Arc<Path>>,
    translated: translation::Translated,
}

#[derive(Debug)]
struct Group {
    /// `all` and `ungrouped` exist without a mention.
    span: Option<Span>,
    variables: Variables,
    /// The definitions that a later one has taken the place of.
    replaced: Vec<Entry>,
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
    /// Weakest first.
    folders: Vec<vars_files::VarsFolder>,
    /// Each place that lists a host in a group.
    listings: Vec<(GroupId, HostId, Span)>,
    links: Vec<builder::Link>,
    /// Those that can be rewritten.
    toml_files: IndexSet<PathBuf>,
    warnings: InputErrors,
}

impl Inventory {
    /// In order of first mention.
    pub fn hosts(&self) -> impl Iterator<Item = HostId> + '_ {
        (0..self.hosts.len()).map(HostId)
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

    /// The absolute path of the file with the host's first mention.
    pub fn file(&self, host: HostId) -> Option<&Path> {
        self.hosts[host.0].file.as_deref()
    }

    /// What was probably not meant, among all that has been read since the last call.
    pub fn take_warnings(&mut self) -> Vec<InputError> {
        std::mem::take(&mut self.warnings).all().to_vec()
    }

    /// `all`, `ungrouped` and every group that the inventory names.
    pub fn groups(&self) -> impl Iterator<Item = &str> {
        self.groups.keys().map(String::as_str)
    }

    /// A group's hosts with those of its descendants. Other tools' names stand in for
    /// `control_plane` and `nodes`. When absent, `dns` and `nodes` are empty.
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

    /// Each place that puts a host or a group into a group: the group, its member, and the place.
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

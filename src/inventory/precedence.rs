//! Finds the definitions of a variable that apply to a host, and the one that takes precedence.

use std::collections::HashMap;
use std::hash::Hash;

use indexmap::IndexMap;

use super::{GroupId, HostId, Inventory, Variables};
use crate::source::{Entry, Node};

pub struct Definition<'a> {
    /// The group that the definition belongs to, or `None` if it is the host's own.
    pub group: Option<&'a str>,
    pub entry: &'a Entry,
}

impl Inventory {
    pub fn variable(&self, host: HostId, name: &str) -> Option<&Node> {
        match self.hosts[host.0].translated.get(name) {
            Some(translated) => translated.as_ref().map(|entry| &entry.value),
            None => self.entry(host, name).map(|entry| &entry.value),
        }
    }

    /// Returns the host's variables under the names that they have in the files, without
    /// translation.
    pub fn variables(&self, host: HostId) -> IndexMap<&str, &Node> {
        let entries = self.layers(host).flat_map(|(_, layer)| layer.values());
        entries.map(|entry| (entry.key.as_str(), &entry.value)).collect()
    }

    /// Returns the sorted names of which a host in the same groups may have another value.
    pub fn own_names(&self, host: HostId) -> Vec<&str> {
        let mut names =
            Vec::from_iter(self.host_layers(host).flat_map(|it| it.keys()).map(|it| &**it));
        if !names.is_empty() {
            names.extend(self.hosts[host.0].translated.keys());
        }
        names.sort_unstable();
        names.dedup();
        names
    }

    /// Returns the definitions with the lowest precedence first, so the last one wins.
    pub fn definitions(&self, host: HostId, name: &str) -> Vec<Definition<'_>> {
        let mut definitions = Vec::new();
        for (group, layer) in self.layers(host) {
            let own = group.map(|group| &self.groups[group.0]);
            let own = own.filter(|own| std::ptr::eq(&own.variables, layer));
            let replaced = own.iter().flat_map(|own| &own.replaced).filter(|it| it.key == name);
            let group = group.map(|group| self.group_name(group));
            let entries = replaced.chain(layer.get(name));
            definitions.extend(entries.map(|entry| Definition { group, entry }));
        }
        definitions
    }

    pub(super) fn entry(&self, host: HostId, name: &str) -> Option<&Entry> {
        self.layers(host).rev().find_map(|(_, layer)| layer.get(name))
    }

    /// Returns a group's variables from the inventory, and then from `group_vars`.
    pub(super) fn group_layers(&self, group: GroupId) -> impl Iterator<Item = &Variables> {
        let files = self.folders.iter().flat_map(move |folder| files(&folder.groups, group));
        [&self.groups[group.0].variables].into_iter().chain(files)
    }

    pub(super) fn host_layers(&self, host: HostId) -> impl DoubleEndedIterator<Item = &Variables> {
        let files = self.folders.iter().flat_map(move |folder| files(&folder.hosts, host));
        self.hosts[host.0].variables.iter().map(AsRef::as_ref).chain(files)
    }

    /// Returns every set of variables that applies to the host, lowest precedence first. Any
    /// `group_vars` file overrides the inventory's own group variables, and a later folder
    /// overrides an earlier one, whatever the group.
    fn layers(
        &self,
        host: HostId,
    ) -> impl DoubleEndedIterator<Item = (Option<GroupId>, &Variables)> {
        let groups = &self.hosts[host.0].groups[..];
        let inline = groups.iter().map(|group| (Some(*group), &self.groups[group.0].variables));
        let (all, others) = groups.split_at(groups.len().min(1));
        let in_files = [all, others].into_iter().flat_map(move |groups| {
            self.folders.iter().flat_map(move |folder| {
                groups.iter().flat_map(move |group| {
                    files(&folder.groups, *group).iter().map(|layer| (Some(*group), layer))
                })
            })
        });
        inline.chain(in_files).chain(self.host_layers(host).map(|layer| (None, layer)))
    }
}

fn files<Id: Hash + Eq>(by_owner: &HashMap<Id, Vec<Variables>>, owner: Id) -> &[Variables] {
    by_owner.get(&owner).map_or(&[], Vec::as_slice)
}

//! Which of a variable's definitions reach a host, and which of them wins.

use std::collections::HashMap;
use std::hash::Hash;

use indexmap::IndexMap;

use super::{GroupId, HostId, Inventory, Variables};
use crate::source::{Entry, Node};

pub struct Definition<'a> {
    /// The group that it is made for, or else it is the host's own.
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

    /// Under the names that the files give them.
    pub fn variables(&self, host: HostId) -> IndexMap<&str, &Node> {
        let entries = self.layers(host).flat_map(|(_, layer)| layer.values());
        entries.map(|entry| (entry.key.as_str(), &entry.value)).collect()
    }

    /// Weakest first, so the last one wins.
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

    /// What the inventory and then the `group_vars` give to a group.
    pub(super) fn group_layers(&self, group: GroupId) -> impl Iterator<Item = &Variables> {
        let files = self.folders.iter().flat_map(move |folder| files(&folder.groups, group));
        [&self.groups[group.0].variables].into_iter().chain(files)
    }

    pub(super) fn host_layers(&self, host: HostId) -> impl DoubleEndedIterator<Item = &Variables> {
        let files = self.folders.iter().flat_map(move |folder| files(&folder.hosts, host));
        self.hosts[host.0].variables.iter().map(AsRef::as_ref).chain(files)
    }

    /// Every set of variables that reaches the host, weakest first. Any `group_vars` file beats the
    /// inventory's own group variables, and a later folder beats an earlier one whatever the group.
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

//! The groups that `group_by` adds hosts to during a run, and the variables that come with them.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use indexmap::{IndexMap, IndexSet};

use super::{ALL, DEFAULT_PRIORITY, HostId, Inventory, UNGROUPED, Variables};
use crate::source::{InputError, Node};

/// What a host has become by being added to groups.
#[derive(Default)]
pub struct Regrouped {
    /// All its groups and their ancestors, without `all`.
    pub groups: Vec<String>,
    /// The variables whose definitions differ from the inventory's.
    pub variables: HashMap<String, Node>,
}

impl Inventory {
    /// `added` has the parents of each group that the host was added to.
    pub fn regrouped(
        &self,
        host: HostId,
        added: &IndexMap<String, Vec<String>>,
    ) -> Result<Regrouped, InputError> {
        let parents = |name: &str| {
            let links = self.links.iter().filter(|link| self.group_name(link.child) == name);
            let own = added.get(name).into_iter().flatten().map(String::as_str);
            links
                .map(|link| self.group_name(link.parent))
                .chain(own)
                .filter(|it| *it != ALL)
                .collect::<Vec<_>>()
        };
        let listed = self.group_names(host).into_iter().filter(|name| *name != UNGROUPED);
        let mut names: IndexSet<&str> =
            listed.chain(added.keys().map(String::as_str)).filter(|it| *it != ALL).collect();
        let mut above = Vec::new();
        while let Some(name) = names.get_index(above.len()).copied() {
            above.push(Vec::from_iter(parents(name).into_iter().map(|it| names.insert_full(it).0)));
        }
        // The rounds are counted, since `parents` may make a cycle.
        let mut depths = vec![0; names.len()];
        for _ in 0..names.len() {
            depths = above
                .iter()
                .map(|it| it.iter().map(|at| depths[*at] + 1).max().unwrap_or(0))
                .collect();
        }
        let priority =
            |name| self.groups.get(name).map_or(DEFAULT_PRIORITY, |group| group.priority);
        let mut ranked: Vec<_> =
            names.iter().zip(depths).map(|(name, depth)| (depth, priority(*name), *name)).collect();
        ranked.sort_unstable();
        let groups: Vec<&str> = ranked.into_iter().map(|(.., name)| name).collect();

        let inline = [ALL].iter().chain(&groups).filter_map(|name| self.groups.get(*name));
        let mut layers: Vec<Cow<'_, Variables>> =
            inline.map(|it| Cow::Borrowed(&it.variables)).collect();
        for names in [&[ALL][..], &groups] {
            for folder in &self.folders {
                for name in names {
                    layers.extend(folder.of_group(self.group_id(name), name)?);
                }
            }
        }
        let layers = layers.iter().map(Cow::as_ref).chain(self.host_layers(host));
        let last: HashMap<_, _> = layers.flatten().collect();
        let is_new = |name: &str, value: &Node| {
            self.entry(host, name).is_none_or(|it| it.value.span != value.span)
        };
        let variables = last.into_iter().filter(|(name, entry)| is_new(name, &entry.value));
        Ok(Regrouped {
            variables: variables.map(|(name, entry)| (name.clone(), entry.value.clone())).collect(),
            groups: groups.into_iter().map(str::to_owned).collect(),
        })
    }

    /// Returns the variables that would change if the host were added to any group whose name fits.
    pub fn variables_of_any(
        &self,
        host: HostId,
        fits: impl Fn(&str) -> bool,
    ) -> Result<HashSet<String>, InputError> {
        let in_files = self.folders.iter().flat_map(|folder| folder.unread_groups());
        let names = self.groups().map(str::to_owned).chain(in_files).filter(|name| fits(name));
        let added = names.map(|name| (name, Vec::new())).collect();
        Ok(self.regrouped(host, &added)?.variables.into_keys().collect())
    }
}

//! Finds new nodes that were left out of the group that has the cluster's variables.

use std::collections::HashSet;

use indexmap::IndexSet;

use super::translation::OPENSHIFT_GROUP;
use super::{
    CONTROL_PLANE_NAMES, GroupId, Inventory, NEW_CONTROL_PLANE, NEW_NODES, NODES_NAMES, Vocabulary,
};
use crate::source::InputError;

impl Inventory {
    /// Returns an error if such a node lacks a variable that enlist reads, and a warning if it
    /// lacks only other variables.
    pub fn check_new_nodes_are_linked(
        &self,
        ours: &Vocabulary,
    ) -> Result<Vec<InputError>, InputError> {
        let mut warnings = Vec::new();
        for (index, (name, group)) in self.groups.iter().enumerate().skip(1) {
            let has_child = |names: &[&str]| self.child_names(group).any(|it| names.contains(&it));
            if name != OPENSHIFT_GROUP
                && !(has_child(&CONTROL_PLANE_NAMES) && has_child(&NODES_NAMES))
            {
                continue;
            }
            let shared = self.group_layers(GroupId(index)).flat_map(|layer| layer.keys());
            let shared: IndexSet<&str> = shared.map(String::as_str).collect();
            let inside: HashSet<_> = group.members.iter().collect();
            let new_hosts = [NEW_NODES, NEW_CONTROL_PLANE].into_iter().flat_map(|new| {
                self.members(new).unwrap_or_default().iter().map(move |host| (new, host))
            });
            let mut warning = None;
            for (new, host) in new_hosts.filter(|(_, host)| !inside.contains(host)) {
                let lacks = |name: &&&str| {
                    ours.spellings(name).iter().all(|it| self.entry(*host, it).is_none())
                };
                let error = |variable: &str| {
                    let message = format!(
                        "`{new}` is not a child of `{name}`, so {} lacks `{variable}` \
                         and the other variables that the cluster's hosts share",
                        self.name(*host)
                    );
                    let span = self.group_span(new).unwrap_or(self.host_span(*host));
                    let location =
                        group.span.as_ref().map(|at| format!(" at {at}")).unwrap_or_default();
                    span.error(message)
                        .hint(format!("add it to the children of `{name}`{location}"))
                };
                if let Some(needed) = shared.iter().filter(|it| ours.has(it)).find(lacks) {
                    return Err(error(needed));
                }
                warning = warning.or_else(|| shared.iter().find(lacks).map(|other| error(other)));
            }
            warnings.extend(warning);
        }
        Ok(warnings)
    }
}

//! The output of `enlist inventory`, in Ansible's JSON and graph formats.

use std::collections::HashSet;

use serde_json::{Map, Value, json};

use super::{ALL, GroupId, HostId, Inventory};
use crate::limits::GRAPH_LINES;
use crate::secrets::HIDDEN;
use crate::source::{InputError, Node, NodeKind, VERBATIM_KEY};

/// Ansible sets these itself, and leaves them out of a listing even if the inventory has them.
const RESERVED_VARIABLES: &[&str] = &[
    "ansible_async_path",
    "ansible_collection_name",
    "ansible_config_file",
    "ansible_dependent_role_names",
    "ansible_diff_mode",
    "ansible_facts",
    "ansible_forks",
    "ansible_inventory_sources",
    "ansible_limit",
    "ansible_play_batch",
    "ansible_play_hosts",
    "ansible_play_hosts_all",
    "ansible_play_role_names",
    "ansible_playbook_python",
    "ansible_role_name",
    "ansible_role_names",
    "ansible_run_tags",
    "ansible_skip_tags",
    "ansible_verbosity",
    "ansible_version",
    "group_names",
    "groups",
    "hostvars",
    "inventory_dir",
    "inventory_file",
    "inventory_hostname",
    "inventory_hostname_short",
    "play_hosts",
    "playbook_dir",
    "role_name",
    "role_names",
    "role_path",
    "role_uuid",
];

/// The hosts that `-l` selects.
struct Limit(Option<HashSet<HostId>>);

impl Limit {
    fn new(only: Option<&[HostId]>) -> Self {
        Self(only.map(|hosts| hosts.iter().copied().collect()))
    }

    fn allows(&self, host: HostId) -> bool {
        self.0.as_ref().is_none_or(|hosts| hosts.contains(&host))
    }
}

impl Inventory {
    /// Returns the same document as `ansible-inventory --list`.
    pub fn to_list_json(&self, only: Option<&[HostId]>) -> Value {
        let limit = Limit::new(only);
        let mut document = Map::new();
        for (index, (name, group)) in self.groups.iter().enumerate() {
            let children: Vec<&str> = self.child_names(group).collect();
            let hosts: Vec<&str> = self.shown_hosts(GroupId(index), &limit).collect();
            let lists = [("children", children), ("hosts", hosts)].into_iter();
            let filled = lists.filter(|(_, names)| !names.is_empty());
            let entry: Map<_, _> = filled.map(|(key, names)| (key.into(), names.into())).collect();
            if !entry.is_empty() {
                document.insert(name.clone(), entry.into());
            }
        }
        let hostvars: Map<_, _> = (self.hosts().filter(|host| limit.allows(*host)))
            .map(|host| (self.name(host).to_owned(), self.printed_variables(host, true)))
            .filter(|(_, variables)| *variables != json!({}))
            .collect();
        let mut meta = json!({ "profile": "inventory_legacy" });
        meta["hostvars"] = hostvars.into();
        document.insert("_meta".to_owned(), meta);
        sorted(document.into())
    }

    /// Returns the same document as `ansible-inventory --host`.
    pub fn to_host_json(&self, host: HostId) -> Value {
        sorted(self.printed_variables(host, false))
    }

    fn printed_variables(&self, host: HostId, marks_verbatim: bool) -> Value {
        let variables = self.variables(host).into_iter();
        let listed = variables.filter(|(name, _)| !RESERVED_VARIABLES.contains(name));
        listed.map(|(name, value)| (name, printed(value, marks_verbatim))).collect()
    }

    /// Returns the same text as `ansible-inventory --graph`, including its final newline.
    pub fn to_graph(&self, group: &str, only: Option<&[HostId]>) -> Result<String, InputError> {
        let top = self.groups.get_index_of(group).ok_or_else(|| {
            InputError::new(format!("the inventory has no group `{}`", group.escape_debug()))
                .suggest(group, self.groups())
        })?;
        let mut lines = Vec::new();
        self.draw(GroupId(top), 0, &Limit::new(only), &mut lines)?;
        Ok(lines.concat())
    }

    /// Ansible shows no host directly under `all`, since each is also in `ungrouped` or another
    /// group.
    fn shown_hosts(&self, group: GroupId, limit: &Limit) -> impl Iterator<Item = &str> {
        let hosts = self.groups[group.0].hosts.iter();
        let shown = hosts.filter(move |host| self.group_name(group) != ALL && limit.allows(**host));
        shown.map(|host| self.name(*host))
    }

    fn draw(
        &self,
        group: GroupId,
        depth: usize,
        limit: &Limit,
        lines: &mut Vec<String>,
    ) -> Result<(), InputError> {
        if lines.len() > GRAPH_LINES {
            let message = format!("the graph is longer than {GRAPH_LINES} lines");
            return Err(InputError::new(message).hint("draw a smaller group, or use --list"));
        }
        let branch = |depth| if depth == 0 { String::new() } else { "  |".repeat(depth) + "--" };
        lines.push(format!("{}@{}:\n", branch(depth), self.group_name(group)));
        for child in &self.groups[group.0].children {
            self.draw(*child, depth + 1, limit, lines)?;
        }
        let branch = branch(depth + 1);
        lines.extend(self.shown_hosts(group, limit).map(|host| format!("{branch}{host}\n")));
        Ok(())
    }
}

fn sorted(mut value: Value) -> Value {
    value.sort_all_objects();
    value
}

/// Returns a value as Ansible prints it, unless it comes from a secret file.
pub fn listed(node: &Node) -> Value {
    printed(node, false)
}

fn printed(node: &Node, marks_verbatim: bool) -> Value {
    match &node.kind {
        _ if node.span.source().is_secret() => HIDDEN.into(),
        NodeKind::Int(number) => (*number).into(),
        NodeKind::Verbatim(text) if marks_verbatim => json!({ VERBATIM_KEY: **text }),
        NodeKind::List(items) => items.iter().map(|item| printed(item, marks_verbatim)).collect(),
        NodeKind::Map(entries) => {
            entries.iter().map(|it| (it.key.clone(), printed(&it.value, marks_verbatim))).collect()
        }
        _ => node.to_value(),
    }
}

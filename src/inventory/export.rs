//! The views of `enlist inventory`: Ansible's JSON and graph, and TOML.

use std::collections::HashSet;

use serde_json::{Map, Value, json};
use toml_edit::{Array, DocumentMut, InlineTable, Item, Table};

use super::{ALL, DEFAULT_PRIORITY, Group, GroupId, HostId, Inventory, PRIORITY};
use crate::source::{InputError, Node, NodeKind, VAULTED_KEY, VERBATIM_KEY};

/// A group with several parents is drawn under each, so a small inventory can have a vast graph.
const MAX_GRAPH_LINES: usize = 2_000_000;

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

/// The hosts that `-l` leaves.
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
    /// The document of `ansible-inventory --list`.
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
            .map(|host| (self.name(host).to_owned(), self.to_host_json(host)))
            .filter(|(_, variables)| *variables != json!({}))
            .collect();
        let mut meta = json!({ "profile": "inventory_legacy" });
        meta["hostvars"] = hostvars.into();
        document.insert("_meta".to_owned(), meta);
        sorted(document.into())
    }

    /// The document of `ansible-inventory --host`.
    pub fn to_host_json(&self, host: HostId) -> Value {
        let variables = self.variables(host).into_iter();
        let listed = variables.filter(|(name, _)| !RESERVED_VARIABLES.contains(name));
        sorted(listed.map(|(name, value)| (name, value.to_value())).collect())
    }

    /// The text of `ansible-inventory --graph`, with its final newline.
    pub fn to_graph(&self, group: &str, only: Option<&[HostId]>) -> Result<String, InputError> {
        let top = self.groups.get_index_of(group).ok_or_else(|| {
            InputError::new(format!("the inventory has no group `{}`", group.escape_debug()))
                .suggest(group, self.groups())
        })?;
        let mut lines = Vec::new();
        self.draw(GroupId(top), 0, &Limit::new(only), &mut lines)?;
        Ok(lines.concat())
    }

    /// A file in the layout of Ansible's TOML plugin that lists the same as this inventory.
    pub fn to_toml(&self) -> Result<String, InputError> {
        let mut document = DocumentMut::new();
        let mut written = HashSet::new();
        for (name, group) in &self.groups {
            let mut variables = Table::new();
            for (name, value) in &group.variables {
                variables.insert(name, toml_value(value)?.into());
            }
            if group.priority != DEFAULT_PRIORITY {
                variables.insert(PRIORITY, group.priority.into());
            }
            let mut hosts = Table::new();
            for host in &group.hosts {
                let first = written.insert(*host);
                let own = if first { self.own_variables(*host)? } else { InlineTable::new() };
                hosts.insert(self.name(*host), own.into());
            }
            let mut table = Table::new();
            if !group.children.is_empty() {
                table.insert("children", Array::from_iter(self.child_names(group)).into());
            }
            let sections = [("vars", variables), ("hosts", hosts)].into_iter();
            let filled = sections.filter(|(_, section)| !section.is_empty());
            table.extend(filled.map(|(key, section)| (key, Item::Table(section))));
            // An empty group is declared by its header alone.
            table.set_implicit(!table.is_empty() || group.span.is_none());
            document.insert(name, table.into());
        }
        Ok(document.to_string())
    }

    fn child_names<'a>(&'a self, group: &'a Group) -> impl Iterator<Item = &'a str> {
        group.children.iter().map(|child| self.group_name(*child))
    }

    /// Ansible shows no host directly under `all`; each is in `ungrouped` or another group too.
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
        if lines.len() > MAX_GRAPH_LINES {
            let message = format!("the graph is longer than {MAX_GRAPH_LINES} lines");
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

    fn own_variables(&self, host: HostId) -> Result<InlineTable, InputError> {
        let variables = self.hosts[host.0].variables.iter().flat_map(|layer| layer.iter());
        variables.map(|(name, value)| Ok((name, toml_value(value)?))).collect()
    }
}

fn sorted(mut value: Value) -> Value {
    value.sort_all_objects();
    value
}

fn toml_value(node: &Node) -> Result<toml_edit::Value, InputError> {
    Ok(match &node.kind {
        NodeKind::Null => {
            let error = node.span.error("TOML cannot hold an empty value");
            return Err(error.hint("give the variable a value, or remove it"));
        }
        NodeKind::Bool(flag) => (*flag).into(),
        NodeKind::Text(text) => (**text).into(),
        NodeKind::Verbatim(text) => InlineTable::from_iter([(VERBATIM_KEY, &**text)]).into(),
        NodeKind::Vaulted(text) => InlineTable::from_iter([(VAULTED_KEY, &**text)]).into(),
        NodeKind::Int(number) => as_written(node, (*number).into()),
        NodeKind::Float(number) => as_written(node, (*number).into()),
        NodeKind::List(items) => items.iter().map(toml_value).collect::<Result<Array, _>>()?.into(),
        NodeKind::Map(entries) => {
            let pairs = entries.iter().map(|entry| Ok((&entry.key, toml_value(&entry.value)?)));
            pairs.collect::<Result<InlineTable, InputError>>()?.into()
        }
    })
}

/// A number keeps its spelling, so that a version `3.10` or a mode `0o644` still reads as one.
fn as_written(node: &Node, number: toml_edit::Value) -> toml_edit::Value {
    let same = |written: &toml_edit::Value| {
        (written.as_integer(), written.as_float()) == (number.as_integer(), number.as_float())
    };
    node.span.text().parse().ok().filter(same).unwrap_or(number)
}

//! Collects what the readers find, from any number of sources, and checks it.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};

use super::host_entry::{HostEntry, MAX_HOSTS, check_name};
use super::{
    ALL, DEFAULT_PRIORITY, Group, GroupId, Host, HostId, Inventory, PRIORITY, UNGROUPED, Variables,
    hierarchy,
};
use crate::source::{Entry, InputError, InputErrors, Node, NodeKind, Span, did_you_mean};

const MAX_GROUPS: usize = 10_000;
const MAX_HOST_MENTIONS: usize = 1_000_000;
const MAX_ERRORS: usize = 100;

/// A mention of a group as another's child.
pub struct Link {
    pub parent: GroupId,
    pub child: GroupId,
    pub span: Span,
}

pub struct Builder {
    inventory: Inventory,
    links: Vec<Link>,
    /// Groups with a section of their own, as opposed to those only named as a child.
    declared: HashSet<GroupId>,
    host_mentions: usize,
    errors: InputErrors,
}

impl Builder {
    pub fn new() -> Self {
        let mut groups: IndexMap<String, Group> =
            [ALL, UNGROUPED].map(|name| (name.to_owned(), empty_group())).into();
        groups[GroupId::ALL.0].children.insert(GroupId::UNGROUPED);
        Self {
            inventory: Inventory { hosts: IndexMap::new(), groups, directory: None },
            links: Vec::new(),
            declared: [GroupId::ALL, GroupId::UNGROUPED].into(),
            host_mentions: 0,
            errors: InputErrors::default(),
        }
    }

    pub fn report(&mut self, error: InputError) {
        if !self.has_enough_errors() {
            self.errors.push(error);
        }
    }

    /// Keeps the error, if any, and lets the reader go on to find more.
    pub fn keep<T>(&mut self, result: Result<T, InputError>) -> Option<T> {
        result.map_err(|error| self.report(error)).ok()
    }

    pub fn declare_group(&mut self, name: &str, span: &Span) -> Result<GroupId, InputError> {
        let group = self.mention_group(name, span)?;
        self.declared.insert(group);
        Ok(group)
    }

    pub fn add_child(&mut self, parent: GroupId, name: &str, at: &Span) -> Result<(), InputError> {
        let child = self.mention_group(name, at)?;
        if self.inventory.groups[parent.0].children.insert(child) {
            self.links.push(Link { parent, child, span: at.clone() });
        }
        Ok(())
    }

    pub fn set_variable(&mut self, group: GroupId, variable: &Entry) -> Result<(), InputError> {
        let group = &mut self.inventory.groups[group.0];
        if variable.key == PRIORITY {
            group.priority = priority(&variable.value)?;
        } else {
            group.variables.insert(variable.key.clone(), variable.value.clone());
        }
        Ok(())
    }

    /// Adds the hosts that an entry such as `n[1:3]:2222` stands for.
    pub fn add_hosts(
        &mut self,
        group: GroupId,
        entry: &str,
        span: &Span,
        variables: &[Entry],
    ) -> Result<(), InputError> {
        // The limit was reported at the entry that crossed it.
        if self.host_mentions > MAX_HOST_MENTIONS || self.inventory.hosts.len() > MAX_HOSTS {
            return Ok(());
        }
        let entry = HostEntry::parse(entry, span)?;
        self.host_mentions += entry.names.len();
        if self.host_mentions > MAX_HOST_MENTIONS {
            let message = format!("hosts are listed more than {MAX_HOST_MENTIONS} times in all");
            return Err(span.error(message).hint("list each host once, and use `children`"));
        }
        let port = entry.port.map(|port| {
            let span = span.narrow_to(&port.to_string());
            let value = Node { span, kind: NodeKind::Int(port.get().into()) };
            Arc::new(Variables::from([("ansible_port".to_owned(), value)]))
        });
        let variables = variables.iter().map(|entry| (entry.key.clone(), entry.value.clone()));
        let variables = Some(Arc::new(Variables::from_iter(variables))).filter(|v| !v.is_empty());
        for name in entry.names {
            let slot = self.inventory.hosts.entry(name);
            self.inventory.groups[group.0].hosts.insert(HostId(slot.index()));
            // As in Ansible, a port counts only at a host's first mention.
            let host = slot.or_insert_with(|| Host {
                span: span.clone(),
                variables: port.iter().cloned().collect(),
                groups: Vec::new(),
            });
            host.variables.extend(variables.clone());
        }
        if self.inventory.hosts.len() > MAX_HOSTS {
            let message = format!("the inventory has more than {MAX_HOSTS} hosts");
            return Err(span.error(message).hint("check the ends of the ranges"));
        }
        Ok(())
    }

    pub fn finish(mut self, directory: Option<PathBuf>) -> Result<Inventory, InputErrors> {
        let mut checked = self.declared.clone();
        let links = std::mem::take(&mut self.links);
        for link in &links {
            if checked.insert(link.child) && !self.has_enough_errors() {
                self.keep(self.check_undeclared_child(link));
            }
        }
        if let Err(errors) = hierarchy::resolve(&mut self.inventory, &links) {
            errors.into_iter().for_each(|error| self.report(error));
        }
        self.errors.or(Inventory { directory, ..self.inventory })
    }

    fn has_enough_errors(&self) -> bool {
        self.errors.all().len() >= MAX_ERRORS
    }

    fn mention_group(&mut self, name: &str, span: &Span) -> Result<GroupId, InputError> {
        check_name("group", name, span)?;
        let groups = &mut self.inventory.groups;
        if groups.len() >= MAX_GROUPS && !groups.contains_key(name) {
            let message = format!("the inventory has more than {MAX_GROUPS} groups");
            return Err(InputError::new(message).hint("keep one inventory for each cluster"));
        }
        let slot = groups.entry(name.to_owned());
        let group = GroupId(slot.index());
        slot.or_insert_with(empty_group).span.get_or_insert_with(|| span.clone());
        Ok(group)
    }

    /// Ansible makes an empty group of any unknown child, and so hides a slip of the pen.
    fn check_undeclared_child(&self, link: &Link) -> Result<(), InputError> {
        let inventory = &self.inventory;
        let name = inventory.group_name(link.child);
        if inventory.find(name).is_some() {
            let error = link.span.error(format!("`{name}` is a host, and `children` lists groups"));
            return Err(error.hint("move it to `hosts`"));
        }
        // Beside `rack1` in the same list, `rack2` is another group and no misspelling.
        let siblings = &inventory.groups[link.parent.0].children;
        let candidates = (0..inventory.groups.len())
            .map(GroupId)
            .filter(|group| ![link.parent, GroupId::ALL].contains(group))
            .filter(|group| self.declared.contains(group) && !siblings.contains(group));
        match did_you_mean(name, candidates.map(|group| inventory.group_name(group))) {
            None => Ok(()),
            Some(close) => Err(link.span.error(format!("there is no group `{name}`")).hint(
                format!("did you mean `{close}`? If not, declare `{name}` as an empty group"),
            )),
        }
    }
}

fn empty_group() -> Group {
    Group {
        span: None,
        variables: Variables::new(),
        priority: DEFAULT_PRIORITY,
        hosts: IndexSet::new(),
        children: IndexSet::new(),
        members: Vec::new(),
    }
}

fn priority(value: &Node) -> Result<i64, InputError> {
    let number = match &value.kind {
        NodeKind::Int(number) => Some(*number),
        _ => value.as_text().and_then(|text| text.trim().parse().ok()),
    };
    number.ok_or_else(|| {
        let error = value.span.error(format!("`{PRIORITY}` must be a whole number"));
        error.hint(format!("the default is {DEFAULT_PRIORITY}, and the higher number wins"))
    })
}

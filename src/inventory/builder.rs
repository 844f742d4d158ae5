//! Collects what the readers find in any number of sources, and validates it.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};

use super::host_entry::{HostEntry, check_host_name, check_name};
use super::read::Format;
use super::{
    ALL, DEFAULT_PRIORITY, Group, GroupId, Host, HostId, Inventory, PRIORITY, UNGROUPED, Variables,
    hierarchy,
};
use crate::limits::{GROUPS, HOST_MENTIONS, HOSTS};
use crate::source::{
    Entry, InputError, InputErrors, Node, NodeKind, Source, Span, did_you_mean, inputs, yaml,
};

/// A mention of a group as another's child.
#[derive(Debug)]
pub struct Link {
    pub parent: GroupId,
    pub child: GroupId,
    pub span: Span,
}

pub struct Builder {
    inventory: Inventory,
    /// The file that is being read.
    file: Option<Arc<Path>>,
    /// The groups that have their own section, as opposed to those that are only named as a child.
    declared: HashSet<GroupId>,
    errors: InputErrors,
}

impl Builder {
    pub fn new() -> Self {
        let mut groups: IndexMap<String, Group> =
            [ALL, UNGROUPED].map(|name| (name.to_owned(), empty_group())).into();
        groups[GroupId::ALL.0].children.insert(GroupId::UNGROUPED);
        Self {
            inventory: Inventory {
                hosts: IndexMap::new(),
                groups,
                folders: Vec::new(),
                listings: Vec::new(),
                links: Vec::new(),
                toml_files: IndexSet::new(),
                warnings: InputErrors::default(),
                controller: None,
            },
            file: None,
            declared: [GroupId::ALL, GroupId::UNGROUPED].into(),
            errors: InputErrors::default(),
        }
    }

    pub fn so_far(&self) -> &Inventory {
        &self.inventory
    }

    pub fn start_file(&mut self, path: Option<&Path>) {
        self.file = path.and_then(|path| inputs::absolute(path).ok()).map(Arc::from);
    }

    pub fn note_format(&mut self, path: &Path, source: &Source) {
        if Format::of(source) == Format::Toml && !source.is_secret() {
            self.inventory.toml_files.insert(path.to_owned());
        }
    }

    pub fn report(&mut self, error: InputError) {
        self.errors.push(error);
    }

    pub fn warn(&mut self, warning: InputError) {
        self.inventory.warnings.push(warning);
    }

    pub fn parse_yaml(&mut self, source: &Arc<Source>) -> Option<Node> {
        self.errors.keep(parse_yaml(source, &mut self.inventory.warnings))
    }

    pub fn has_group(&self, name: &str) -> bool {
        self.inventory.groups.contains_key(name)
    }

    /// Records the error, if any, so that the reader can go on to find more.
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
            self.inventory.links.push(Link { parent, child, span: at.clone() });
        }
        Ok(())
    }

    pub fn set_variable(&mut self, group: GroupId, variable: &Entry) -> Result<(), InputError> {
        let group = &mut self.inventory.groups[group.0];
        if variable.key == PRIORITY {
            group.priority = priority(&variable.value)?;
        } else {
            check_variable_name(variable)?;
            group.replaced.extend(group.variables.insert(variable.key.clone(), variable.clone()));
        }
        Ok(())
    }

    /// Adds the hosts that an entry such as `n[1:3]:2222` expands to.
    pub fn add_hosts(
        &mut self,
        group: GroupId,
        entry: &str,
        span: &Span,
        variables: &[Entry],
    ) -> Result<(), InputError> {
        if self.exceeds_a_limit() {
            return Ok(());
        }
        self.add_entry(group, HostEntry::parse(entry, span)?, span, variables)
    }

    /// Adds a host by its exact name, with no range or port.
    pub fn add_host(&mut self, group: GroupId, name: &str, span: &Span) -> Result<(), InputError> {
        if self.exceeds_a_limit() {
            return Ok(());
        }
        check_host_name(name, span)?;
        self.add_entry(group, HostEntry { names: vec![name.into()], port: None }, span, &[])
    }

    pub fn set_host_variables(&mut self, name: &str, variables: &[Entry]) {
        let variables = self.keep(variables_of(variables));
        if let Some(host) = self.inventory.hosts.get_mut(name) {
            host.variables.extend(variables.map(Arc::new));
        }
    }

    /// The error has already been reported, at the entry that exceeded the limit.
    fn exceeds_a_limit(&self) -> bool {
        self.inventory.listings.len() > HOST_MENTIONS || self.inventory.hosts.len() > HOSTS
    }

    fn add_entry(
        &mut self,
        group: GroupId,
        entry: HostEntry,
        span: &Span,
        variables: &[Entry],
    ) -> Result<(), InputError> {
        let port = entry.port.map(|port| {
            let (key, key_span) = ("ansible_port".to_owned(), span.narrow_to(&port.to_string()));
            let value = Node { span: key_span.clone(), kind: NodeKind::Int(port.get().into()) };
            Arc::new(Variables::from([(key.clone(), Entry { key, key_span, value })]))
        });
        let variables = Some(Arc::new(variables_of(variables)?)).filter(|it| !it.is_empty());
        for name in entry.names {
            let slot = self.inventory.hosts.entry(name);
            self.inventory.groups[group.0].hosts.insert(HostId(slot.index()));
            self.inventory.listings.push((group, HostId(slot.index()), span.clone()));
            // As in Ansible, a port applies only at a host's first mention.
            let host = slot.or_insert_with(|| Host {
                span: span.clone(),
                variables: port.iter().cloned().collect(),
                groups: Vec::new(),
                file: self.file.clone(),
                translated: Default::default(),
            });
            host.variables.extend(variables.clone());
        }
        if self.inventory.listings.len() > HOST_MENTIONS {
            let message = format!("hosts are listed more than {HOST_MENTIONS} times in total");
            return Err(span.error(message).hint("list each host once, and use `children`"));
        }
        if self.inventory.hosts.len() > HOSTS {
            let message = format!("the inventory has more than {HOSTS} hosts");
            return Err(span.error(message).hint("check the ends of the ranges"));
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Inventory, InputErrors> {
        let mut checked = self.declared.clone();
        let links = std::mem::take(&mut self.inventory.links);
        for link in &links {
            if checked.insert(link.child) && !self.has_enough_errors() {
                self.keep(self.check_undeclared_child(link));
            }
        }
        if let Err(errors) = hierarchy::resolve(&mut self.inventory, &links) {
            errors.into_iter().for_each(|error| self.report(error));
        }
        self.inventory.add_controller();
        self.errors.or(Inventory { links, ..self.inventory })
    }

    pub fn has_enough_errors(&self) -> bool {
        self.errors.is_full()
    }

    /// Returns the error for a format that requires a section for every group.
    pub fn undeclared_group(&self, name: &str, mention: &Span) -> InputError {
        let shown = name.escape_debug();
        let error = mention.error(format!("there is no group `{shown}`"));
        let others = self.inventory.groups().filter(|other| *other != name);
        error.hint(match did_you_mean(name, others) {
            _ if self.inventory.find(name).is_some() => {
                "that is the name of a host, but a group is expected here".into()
            }
            Some(close) => format!("did you mean `{close}`? If not, add a line `[{shown}]`"),
            None => format!("add a line `[{shown}]`, with any hosts under it"),
        })
    }

    fn mention_group(&mut self, name: &str, span: &Span) -> Result<GroupId, InputError> {
        check_name("group", name, span)?;
        let groups = &mut self.inventory.groups;
        if groups.len() >= GROUPS && !groups.contains_key(name) {
            let message = format!("the inventory has more than {GROUPS} groups");
            return Err(InputError::new(message).hint("keep one inventory for each cluster"));
        }
        let slot = groups.entry(name.to_owned());
        let group = GroupId(slot.index());
        slot.or_insert_with(empty_group).span.get_or_insert_with(|| span.clone());
        Ok(group)
    }

    /// Ansible creates an empty group for any unknown child, which hides a misspelling.
    fn check_undeclared_child(&self, link: &Link) -> Result<(), InputError> {
        let inventory = &self.inventory;
        let name = inventory.group_name(link.child);
        if inventory.find(name).is_some() {
            let error = link.span.error(format!("`{name}` is a host, but `children` lists groups"));
            return Err(error.hint("move it to `hosts`"));
        }
        // In a list that also has `rack1`, `rack2` is another group and not a misspelling.
        let same_list = &inventory.groups[link.parent.0].children;
        let candidates = (0..inventory.groups.len())
            .map(GroupId)
            .filter(|group| ![link.parent, GroupId::ALL].contains(group))
            .filter(|group| self.declared.contains(group) && !same_list.contains(group));
        match did_you_mean(name, candidates.map(|group| inventory.group_name(group))) {
            None => Ok(()),
            Some(close) => Err(link.span.error(format!("there is no group `{name}`")).hint(
                format!("did you mean `{close}`? If not, declare `{name}` as an empty group"),
            )),
        }
    }
}

/// As in Ansible, a repeated key is only a warning, and the last value is used.
pub fn parse_yaml(source: &Arc<Source>, warnings: &mut InputErrors) -> Result<Node, InputError> {
    let (document, repeats) = yaml::parse_with_repeats(source)?;
    repeats.into_iter().for_each(|repeat| {
        warnings.push(repeat.hint("this value is used; remove the earlier one"))
    });
    Ok(document)
}

pub fn variables_of(entries: &[Entry]) -> Result<Variables, InputError> {
    let named =
        |entry: &Entry| check_variable_name(entry).map(|()| (entry.key.clone(), entry.clone()));
    entries.iter().map(named).collect()
}

/// Ansible allows a plain space in a name, which is at least visible.
fn check_variable_name(variable: &Entry) -> Result<(), InputError> {
    check_name("variable", &variable.key.replace(' ', "_"), &variable.key_span)
}

pub fn empty_group() -> Group {
    Group {
        span: None,
        replaced: Vec::new(),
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

//! Moves hosts from `new_nodes` to `nodes` in the files of an inventory.
//!
//! The edited files are read back and compared with the originals. If the editing gets a layout
//! wrong, the move is refused and nothing is written.

mod document;
mod file;
mod list;
mod manual_edits;
mod range;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashMap};

use indexmap::{IndexMap, IndexSet};

pub use file::{FileEdit, write};

use super::to_toml::toml_value;
use super::{GroupId, HostId, Inventory, NEW_NODES as FROM, NODES_NAMES, Sources};
use crate::source::{InputError, InputErrors, Node, NodeKind, Source};

pub struct Promotion {
    /// The edits of the files that change.
    pub edits: Vec<FileEdit>,
    /// A note for each change to a host's variables or groups.
    pub notes: Vec<String>,
}

/// The moves to make in every file.
#[derive(Default)]
struct Moves<'a> {
    /// The destination, which is `nodes` or its synonym.
    to: &'a str,
    /// The hosts, each with the variables that must move with it, in TOML syntax.
    hosts: HashMap<&'a str, Vec<(&'a str, String)>>,
    /// The groups that the hosts are removed from.
    sources: IndexSet<&'a str>,
    /// The groups that move as a whole because all their hosts have joined, as (parent, child).
    groups: Vec<(&'a str, &'a str)>,
}

impl Promotion {
    pub fn plan(sources: &Sources, joined: &[&str]) -> Result<Self, InputErrors> {
        // In a run, kubespray's `new_nodes` is part of `kube_node`, but here the two must stay
        // apart.
        let sources = &Sources { completes_groups: false, ..sources.clone() };
        let old = sources.load()?;
        let hosts: Vec<HostId> = joined.iter().filter_map(|name| old.find(name)).collect();
        let mut moves = Moves::of(&old, &hosts);
        manual_edits::check(&old, &moves)?;
        let (_, tried) = edit(sources, &old, &moves)?;
        let mut notes = Vec::new();
        for host in hosts {
            let name = old.name(host);
            let carried = lost_variables(&old, host, &tried);
            let now = tried
                .find(name)
                .map(|host| (tried.variables(host), tried.group_names(host)))
                .unwrap_or_default();
            let gained =
                now.0.keys().filter(|it| old.variable(host, it).is_none()).copied().collect();
            let left = old
                .group_names(host)
                .into_iter()
                .filter(|it| *it != FROM && !now.1.contains(it))
                .collect();
            let facts: [(&str, Vec<&str>); 3] = [
                (
                    "keeps these variables as host variables, because its groups no longer \
                     set them",
                    carried.keys().copied().collect(),
                ),
                ("gains these variables from its new groups", gained),
                ("also leaves these groups", left),
            ];
            let facts = facts.into_iter().filter(|(_, names)| !names.is_empty());
            notes.extend(facts.map(|(what, names)| format!("{name} {what}: {}", names.join(", "))));
            let as_toml = carried.into_iter().map(|(variable, node)| {
                toml_value(variable, node).map(|value| (variable, value.to_string()))
            });
            moves.hosts.insert(name, as_toml.collect::<Result<_, _>>()?);
        }
        let (edits, new) = edit(sources, &old, &moves)?;
        verify(&old, &new, &moves)?;
        Ok(Self { edits, notes })
    }
}

impl<'a> Moves<'a> {
    fn of(inventory: &'a Inventory, hosts: &[HostId]) -> Self {
        let to = inventory.first_group(&NODES_NAMES).unwrap_or(NODES_NAMES[0]);
        let mut moves = Self { to, ..Self::default() };
        moves.hosts.extend(hosts.iter().map(|host| (inventory.name(*host), Vec::new())));
        let mut queue: IndexSet<GroupId> =
            inventory.groups.get_index_of(FROM).map(GroupId).into_iter().collect();
        while let Some(&parent) = queue.get_index(moves.sources.len()) {
            moves.sources.insert(inventory.group_name(parent));
            for &child in &inventory.groups[parent.0].children {
                let members = &inventory.groups[child.0].members;
                if !members.is_empty()
                    && members.iter().all(|host| moves.hosts.contains_key(inventory.name(*host)))
                {
                    moves.groups.push((inventory.group_name(parent), inventory.group_name(child)));
                } else {
                    queue.insert(child);
                }
            }
        }
        moves
    }
}

/// Returns the edits, and the inventory that results from them.
fn edit(
    sources: &Sources,
    old: &Inventory,
    moves: &Moves<'_>,
) -> Result<(Vec<FileEdit>, Inventory), InputErrors> {
    let mut edits = Vec::new();
    for path in &old.toml_files {
        edits.extend(FileEdit::of(path, |text| document::rewrite(text, moves))?);
    }
    let edited = |path: &std::path::Path| {
        let edit = edits.iter().find(|edit| edit.path == path)?;
        Some(Source::new(format!("(as promoted) {}", path.display()), &edit.after))
    };
    let inventory = sources.load_over(edited)?;
    Ok((edits, inventory))
}

fn lost_variables<'a>(
    old: &'a Inventory,
    host: HostId,
    new: &Inventory,
) -> IndexMap<&'a str, &'a Node> {
    let now = new.find(old.name(host));
    let mut variables = old.variables(host);
    variables.retain(|name, was| {
        now.and_then(|host| new.variable(host, name)).is_none_or(|is| !is_same(is, was))
    });
    variables
}

fn verify(old: &Inventory, new: &Inventory, moves: &Moves<'_>) -> Result<(), InputError> {
    let names = |inventory: &Inventory, group| -> BTreeSet<String> {
        let members = inventory.members(group).unwrap_or_default();
        members.iter().map(|host| inventory.name(*host).to_owned()).collect()
    };
    let (were_new, still_new, nodes) = (names(old, FROM), names(new, FROM), names(new, moves.to));
    for host in old.hosts() {
        let name = old.name(host);
        let is_in_place = match moves.hosts.contains_key(name) {
            true => nodes.contains(name) && !still_new.contains(name),
            false => {
                new.find(name).is_some() && were_new.contains(name) == still_new.contains(name)
            }
        };
        let why = match lost_variables(old, host, new).keys().next() {
            Some(variable) => format!("the move would change `{variable}` for {name}"),
            None if !is_in_place => format!("{name} would not end up in the right group"),
            None => continue,
        };
        return Err(old
            .host_span(host)
            .error(why)
            .hint("nothing was changed; move the hosts by hand"));
    }
    Ok(())
}

/// YAML's `0644` and TOML's `0o644` are the same number, though only the first is used as text.
fn is_same(one: &Node, other: &Node) -> bool {
    match (&one.kind, &other.kind) {
        (NodeKind::Int(one), NodeKind::Int(other)) => one == other,
        _ => one.to_value() == other.to_value(),
    }
}

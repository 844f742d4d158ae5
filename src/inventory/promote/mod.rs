//! Moves hosts from the groups of new hosts to those of members in the files of an inventory, or
//! takes hosts out of it.
//!
//! The edited files are read back and compared with the originals. If the editing gets a layout
//! wrong, the move is refused and nothing is written.

mod document;
mod file;
mod list;
mod manual_edits;
mod range;
mod shared;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashMap, HashSet};

use indexmap::{IndexMap, IndexSet};

pub use file::{FileEdit, write};

use self::shared::SharedGroup;
use super::to_toml::toml_value;
use super::{
    CONTROL_PLANE_NAMES, GroupId, HostId, Inventory, NEW_CONTROL_PLANE, NEW_NODES, NODES_NAMES,
    Sources,
};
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
    /// The group of new hosts. For a removal, it is `all`.
    from: &'a str,
    /// The destination, such as `nodes` or its synonym. For a removal, it is `None`.
    to: Option<&'a str>,
    /// The hosts, each with the variables that must move with it, in TOML syntax.
    hosts: HashMap<&'a str, Vec<(&'a str, String)>>,
    /// The groups that the hosts are removed from.
    sources: IndexSet<&'a str>,
    /// The groups that move as a whole because all their hosts have joined, as (parent, child).
    groups: Vec<(&'a str, &'a str)>,
}

impl Promotion {
    pub fn plan(sources: &Sources, joined: &[&str]) -> Result<Self, InputErrors> {
        Self::with_removals(sources, joined, &[])
    }

    /// Also takes the hosts in `removed` out of every group.
    pub fn with_removals(
        sources: &Sources,
        joined: &[&str],
        removed: &[&str],
    ) -> Result<Self, InputErrors> {
        // In a run, kubespray's `new_nodes` is part of `kube_node`, but here the two must stay
        // apart.
        let sources = &Sources { completes_groups: false, ..sources.clone() };
        let old = sources.load()?;
        let hosts: Vec<HostId> = joined.iter().filter_map(|name| old.find(name)).collect();
        let mut moves = [
            Moves::of(&old, &hosts, NEW_NODES, &NODES_NAMES),
            Moves::of(&old, &hosts, NEW_CONTROL_PLANE, &CONTROL_PLANE_NAMES),
            Moves::removal(&old, removed),
        ];
        moves.iter().try_for_each(|moves| manual_edits::check(&old, moves))?;
        let (_, tried) = edit(sources, &old, &moves, &[])?;
        let mut lost = Vec::new();
        for (host, name) in hosts.iter().map(|host| (*host, old.name(*host))) {
            let to = moves.iter().find(|it| it.hosts.contains_key(name)).and_then(|it| it.to);
            lost.extend(
                to.zip(Some(as_toml(lost_variables(&old, host, &tried))?))
                    .map(|(to, lost)| (name, to, lost)),
            );
        }
        let groups = SharedGroup::for_hosts(&old, lost);
        let (_, tried) = edit(sources, &old, &moves, &groups)?;
        let note = |SharedGroup { name, hosts, variables, .. }: &SharedGroup<'_>| {
            let variables = Vec::from_iter(variables.iter().map(|it| it.0)).join(", ");
            format!("the group {name} keeps these variables for {}: {variables}", hosts.join(", "))
        };
        let mut notes = Vec::from_iter(groups.iter().map(note));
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
                .filter(|it| ![NEW_NODES, NEW_CONTROL_PLANE].contains(it) && !now.1.contains(it))
                .collect();
            let facts: [(&str, Vec<&str>); 3] = [
                (
                    "keeps these variables as host variables, because one of its groups sets \
                     other values",
                    carried.keys().copied().collect(),
                ),
                ("gains these variables from its new groups", gained),
                ("also leaves these groups", left),
            ];
            let facts = facts.into_iter().filter(|(_, names)| !names.is_empty());
            notes.extend(facts.map(|(what, names)| format!("{name} {what}: {}", names.join(", "))));
            if let Some(own) = moves.iter_mut().find_map(|moves| moves.hosts.get_mut(name)) {
                *own = as_toml(carried)?;
            }
        }
        let (edits, new) = edit(sources, &old, &moves, &groups)?;
        moves.iter().try_for_each(|moves| verify(&old, &new, moves, removed))?;
        Ok(Self { edits, notes })
    }
}

impl<'a> Moves<'a> {
    fn removal(inventory: &'a Inventory, names: &[&'a str]) -> Self {
        let listings =
            inventory.listings.iter().filter(|(_, host, _)| names.contains(&inventory.name(*host)));
        Self {
            from: super::ALL,
            hosts: names.iter().map(|name| (*name, Vec::new())).collect(),
            sources: listings.map(|(group, ..)| inventory.group_name(*group)).collect(),
            ..Self::default()
        }
    }

    /// `to` has the destination's own name, and then its synonyms.
    fn of(inventory: &'a Inventory, hosts: &[HostId], from: &'a str, to: &[&'a str]) -> Self {
        let to = inventory.first_group(to).or(to.first().copied());
        let mut moves = Self { from, to, ..Self::default() };
        let members: HashSet<_> = inventory.members(from).unwrap_or_default().iter().collect();
        moves.hosts.extend(
            hosts
                .iter()
                .filter(|host| members.contains(host))
                .map(|host| (inventory.name(*host), Vec::new())),
        );
        let mut queue: IndexSet<GroupId> =
            inventory.groups.get_index_of(from).map(GroupId).into_iter().collect();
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
    moves: &[Moves<'_>],
    groups: &[SharedGroup<'_>],
) -> Result<(Vec<FileEdit>, Inventory), InputErrors> {
    let mut edits = Vec::new();
    for path in &old.toml_files {
        // The shared groups go into the first file that changes.
        let groups = if edits.is_empty() { groups } else { &[] };
        edits.extend(FileEdit::of(path, |text| {
            let moved = moves
                .iter()
                .try_fold(text.to_owned(), |text, moves| document::rewrite(&text, moves))?;
            let mut groups = groups.iter().filter(|_| moved != text);
            groups.try_fold(moved.clone(), |text, group| group.add_to(&text))
        })?);
    }
    let edited = |path: &std::path::Path| {
        let edit = edits.iter().find(|edit| edit.path == path)?;
        Some(Source::new(format!("(as promoted) {}", path.display()), &edit.after))
    };
    let inventory = sources.load_over(edited)?;
    Ok((edits, inventory))
}

fn as_toml<'a>(variables: IndexMap<&'a str, &Node>) -> Result<shared::Variables<'a>, InputError> {
    variables
        .into_iter()
        .map(|(name, node)| Ok((name, toml_value(name, node)?.to_string())))
        .collect()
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

fn verify(
    old: &Inventory,
    new: &Inventory,
    moves: &Moves<'_>,
    removed: &[&str],
) -> Result<(), InputError> {
    let names = |inventory: &Inventory, group| -> BTreeSet<String> {
        let members = inventory.members(group).unwrap_or_default();
        members.iter().map(|host| inventory.name(*host).to_owned()).collect()
    };
    let (were_new, still_new, nodes) =
        (names(old, moves.from), names(new, moves.from), names(new, moves.to.unwrap_or_default()));
    for host in old.hosts() {
        let name = old.name(host);
        if removed.contains(&name) && new.find(name).is_none() {
            continue;
        }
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

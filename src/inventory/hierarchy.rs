//! Works out what follows from `children`: cycles, depths, members and the order of precedence.

use std::collections::HashSet;

use indexmap::IndexSet;
use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};

use super::builder::Link;
use super::{GroupId, HostId, Inventory};
use crate::limits::{GROUP_NESTING, MEMBERSHIPS};
use crate::source::InputError;

pub fn resolve(inventory: &mut Inventory, links: &[Link]) -> Result<(), Vec<InputError>> {
    adopt_top_groups(inventory, links);
    gather_ungrouped(inventory);
    let depths = depths(inventory, &parents_first(inventory, links)?);
    if let Some(link) = links.iter().find(|link| depths[link.child.0] > GROUP_NESTING) {
        let error = link.span.error(format!("groups are nested more than {GROUP_NESTING} deep"));
        return Err(vec![error.hint("list the inner groups under a group nearer the top")]);
    }
    let mut weakest_first: Vec<GroupId> = (0..inventory.groups.len()).map(GroupId).collect();
    weakest_first.sort_by_key(|group| {
        (depths[group.0], inventory.groups[group.0].priority, inventory.group_name(*group))
    });
    let mut budget = MEMBERSHIPS;
    for group in weakest_first {
        let members = members(inventory, group, &mut budget).map_err(|error| vec![error])?;
        members.iter().for_each(|host| inventory.hosts[host.0].groups.push(group));
        inventory.groups[group.0].members = members;
    }
    Ok(())
}

fn adopt_top_groups(inventory: &mut Inventory, links: &[Link]) {
    let with_parent: HashSet<GroupId> = links.iter().map(|link| link.child).collect();
    let top = (0..inventory.groups.len())
        .map(GroupId)
        .filter(|group| *group != GroupId::ALL && !with_parent.contains(group));
    inventory.groups[GroupId::ALL.0].children.extend(top);
}

fn gather_ungrouped(inventory: &mut Inventory) {
    let mut grouped = vec![false; inventory.hosts.len()];
    let named_groups = inventory.groups.values().skip(GroupId::UNGROUPED.0 + 1);
    named_groups.flat_map(|group| &group.hosts).for_each(|host| grouped[host.0] = true);
    let ungrouped = &mut inventory.groups[GroupId::UNGROUPED.0].hosts;
    ungrouped.extend((0..grouped.len()).map(HostId));
    ungrouped.retain(|host| !grouped[host.0]);
}

/// Orders the groups so that each comes before its children, or returns one error for each cycle.
fn parents_first(inventory: &Inventory, links: &[Link]) -> Result<Vec<GroupId>, Vec<InputError>> {
    let edges = inventory.groups.values().enumerate().flat_map(|(parent, group)| {
        group.children.iter().map(move |child| (NodeIndex::new(parent), NodeIndex::new(child.0)))
    });
    let components = kosaraju_scc(&DiGraph::<(), ()>::from_edges(edges));
    let mut component_of = vec![0; inventory.groups.len()];
    for (number, component) in components.iter().enumerate() {
        component.iter().for_each(|node| component_of[node.index()] = number);
    }
    let mut reported = HashSet::new();
    let mut cycles = Vec::new();
    // The last link of a cycle is the one that closed it.
    for link in links.iter().rev() {
        let number = component_of[link.parent.0];
        if number == component_of[link.child.0] && reported.insert(number) {
            cycles.push(cycle_error(inventory, link));
        }
    }
    if !cycles.is_empty() {
        cycles.reverse();
        return Err(cycles);
    }
    Ok(components.iter().rev().flatten().map(|node| GroupId(node.index())).collect())
}

fn cycle_error(inventory: &Inventory, link: &Link) -> InputError {
    let (parent, child) = (inventory.group_name(link.parent), inventory.group_name(link.child));
    let message = if parent == child {
        format!("group `{child}` cannot be its own child")
    } else {
        format!("group `{child}` cannot be a child of `{parent}`, because it contains `{parent}`")
    };
    link.span
        .error(message)
        .hint("groups cannot form a cycle, so remove one of them from `children`")
}

/// Returns the length of the longest path from `all` to each group.
fn depths(inventory: &Inventory, parents_first: &[GroupId]) -> Vec<usize> {
    let mut depths = vec![0; inventory.groups.len()];
    for parent in parents_first {
        for child in &inventory.groups[parent.0].children {
            depths[child.0] = depths[child.0].max(depths[parent.0] + 1);
        }
    }
    depths
}

/// Lists the members breadth first, as Ansible does.
fn members(
    inventory: &Inventory,
    top: GroupId,
    budget: &mut usize,
) -> Result<Vec<HostId>, InputError> {
    let mut queue = IndexSet::from([top]);
    let mut members = IndexSet::<HostId>::new();
    let mut visited = 0;
    while let Some(next) = queue.get_index(visited) {
        let group = &inventory.groups[next.0];
        *budget =
            budget.checked_sub(group.hosts.len() + group.children.len()).ok_or_else(|| {
                InputError::new(format!("the groups have more than {MEMBERSHIPS} members in total"))
                    .hint("make the large groups children of fewer groups")
            })?;
        members.extend(&group.hosts);
        queue.extend(&group.children);
        visited += 1;
    }
    Ok(members.into_iter().collect())
}

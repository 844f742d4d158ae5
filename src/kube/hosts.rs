//! The inventory's hosts by their role in the cluster, and the names that an operator gives for them.

use crate::inventory::{CONTROL_PLANE_NAMES, HostId, Inventory};
use crate::source::InputError;

/// Returns the host of this name, or else the only one whose name differs from it in case.
pub fn find(inventory: &Inventory, name: &str) -> Option<HostId> {
    inventory.find(name).or_else(|| {
        let mut alike =
            inventory.hosts().filter(|host| inventory.name(*host).eq_ignore_ascii_case(name));
        alike.next().filter(|_| alike.next().is_none())
    })
}

/// Does the same, with an error that suggests a worker's name.
pub fn require(inventory: &Inventory, name: &str) -> Result<HostId, InputError> {
    find(inventory, name).ok_or_else(|| {
        let known = workers(inventory).map(|host| inventory.name(host));
        InputError::new(format!("the inventory has no host `{name}`")).suggest(name, known)
    })
}

/// Returns the hosts through which the cluster can be asked.
pub fn control_plane(inventory: &Inventory) -> Result<&[HostId], InputError> {
    inventory.members("control_plane").filter(|hosts| !hosts.is_empty()).ok_or_else(|| {
        InputError::new("the inventory has no control-plane host")
            .hint("list one in the group `control_plane`")
    })
}

/// A host that only runs etcd counts too.
pub fn is_control_plane(inventory: &Inventory, host: HostId) -> bool {
    (CONTROL_PLANE_NAMES.iter().chain(&["etcd"]))
        .filter_map(|group| inventory.members(group))
        .any(|members| members.contains(&host))
}

pub fn control_plane_refusal(name: &str) -> InputError {
    InputError::new(format!("{name} is a control-plane host"))
        .hint("enlist adds and removes only workers")
}

pub fn workers(inventory: &Inventory) -> impl Iterator<Item = HostId> + '_ {
    inventory.hosts().filter(|host| !is_control_plane(inventory, *host))
}

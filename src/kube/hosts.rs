//! The inventory's hosts by their role in the cluster, and the names that an operator gives for them.

use indexmap::IndexSet;

use crate::inventory::{CONTROL_PLANE_NAMES, HostId, Inventory, NEW_CONTROL_PLANE, NEW_NODES};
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
        let known = with_role(inventory, Role::Worker).map(|host| inventory.name(host));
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

/// Returns every host that is a Node or is meant to become one.
pub fn of_nodes(inventory: &Inventory) -> Vec<HostId> {
    let groups = ["control_plane", "nodes", NEW_CONTROL_PLANE, NEW_NODES];
    let hosts = groups.iter().filter_map(|group| inventory.members(group)).flatten().copied();
    Vec::from_iter(IndexSet::<HostId>::from_iter(hosts))
}

/// Whether the host is the controller, which serves only to ask the cluster.
pub fn is_local(inventory: &Inventory, host: HostId) -> bool {
    inventory.variable(host, "ansible_connection").is_some_and(|it| it.as_text() == Some("local"))
}

pub fn runs_api_server(inventory: &Inventory, host: HostId) -> bool {
    ["control_plane", NEW_CONTROL_PLANE]
        .iter()
        .filter_map(|group| inventory.members(group))
        .any(|it| it.contains(&host))
}

/// A host that only runs etcd counts too.
pub fn is_control_plane(inventory: &Inventory, host: HostId) -> bool {
    (CONTROL_PLANE_NAMES.iter().chain(&[NEW_CONTROL_PLANE, "etcd"]))
        .filter_map(|group| inventory.members(group))
        .any(|members| members.contains(&host))
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Role {
    Worker,
    ControlPlane,
}

impl Role {
    pub fn of(is_control_plane: bool) -> Self {
        if is_control_plane { Self::ControlPlane } else { Self::Worker }
    }

    pub fn word(self) -> &'static str {
        match self {
            Self::Worker => "worker",
            Self::ControlPlane => "control-plane",
        }
    }
}

/// The role of the hosts that a command is given.
#[derive(Clone, Copy)]
pub struct Expected {
    pub role: Role,
    /// What to do about a host of the other role.
    pub hint: &'static str,
}

impl Expected {
    pub const SCRIPTED: Self = Self { role: Role::Worker, hint: "a script joins only workers" };

    /// For a command that has `--control-plane`.
    pub fn by_flag(is_given: bool) -> Self {
        match is_given {
            true => Self { role: Role::ControlPlane, hint: "leave out --control-plane" },
            false => {
                Self { role: Role::Worker, hint: "if you mean that host, pass --control-plane" }
            }
        }
    }

    pub fn refusal(self, name: &str) -> InputError {
        let other = match self.role {
            Role::Worker => "a control-plane host",
            Role::ControlPlane => "a worker",
        };
        InputError::new(format!("{name} is {other}")).hint(self.hint)
    }
}

pub fn with_role(inventory: &Inventory, role: Role) -> impl Iterator<Item = HostId> + '_ {
    inventory
        .hosts()
        .filter(move |host| is_control_plane(inventory, *host) == (role == Role::ControlPlane))
}

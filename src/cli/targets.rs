//! The names that `remove` and `clear` are given. Each stands for one machine, and never for more.

use super::flags::RunFlags;
use crate::inventory::{CONTROL_PLANE_NAMES, HostId, Inventory};
use crate::source::{InputError, InputErrors};

/// Refuses all that can be told from the inventory.
pub fn check(names: &[String], inventory: &Inventory, flags: &RunFlags) -> Result<(), InputErrors> {
    let mut errors = InputErrors::default();
    if flags.hosts.limit.is_some() {
        errors.push(InputError::new("this command takes no --limit").hint("name each machine"));
    }
    for name in names {
        let shown = name.escape_debug();
        let is_plain = !name.starts_with('-')
            && name.chars().all(|c| c.is_alphanumeric() || "-._".contains(c));
        errors.push(match find(inventory, name) {
            Some(host) if is_control_plane(inventory, host) => {
                control_plane_refusal(name).at(inventory.host_span(host))
            }
            Some(_) => continue,
            None if name.trim().is_empty() => {
                InputError::new("a name is empty").hint("is a shell variable unset?")
            }
            None if !is_plain || inventory.members(name).is_some() => {
                InputError::new(format!("`{shown}` is a group or a pattern"))
                    .hint("name each machine")
            }
            None => continue,
        });
    }
    errors.or(())
}

/// The host of this name, or else the only one that differs from it in capitals.
pub fn find(inventory: &Inventory, name: &str) -> Option<HostId> {
    inventory.find(name).or_else(|| {
        let mut alike =
            inventory.hosts().filter(|host| inventory.name(*host).eq_ignore_ascii_case(name));
        alike.next().filter(|_| alike.next().is_none())
    })
}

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

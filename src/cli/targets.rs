//! Checks the names that `remove`, `replace`, `clear` and `script` are given. Each must name a
//! single machine.

use super::flags::RunFlags;
use crate::inventory::Inventory;
use crate::kube::hosts::{Expected, Role, find, is_control_plane};
use crate::source::{InputError, InputErrors};

/// Refuses every name that the inventory alone shows to be wrong.
pub fn check(
    names: &[String],
    inventory: &Inventory,
    flags: &RunFlags,
    expected: Expected,
) -> Result<(), InputErrors> {
    let mut errors = InputErrors::default();
    if flags.hosts.limit.is_some() {
        errors.push(InputError::new("this command takes no --limit").hint("name each machine"));
    }
    for name in names {
        let shown = name.escape_debug();
        let is_plain = !name.starts_with('-')
            && name.chars().all(|c| c.is_alphanumeric() || "-._".contains(c));
        errors.push(match find(inventory, name) {
            Some(host) if expected.role == Role::Worker && is_control_plane(inventory, host) => {
                expected.refusal(name).at(inventory.host_span(host))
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

//! Tells the user what to edit in an inventory that enlist does not rewrite.

use super::Moves;
use crate::inventory::Inventory;
use crate::source::{InputErrors, Span};

/// Refuses the whole move if any part of it is in a file that is not plain TOML.
pub fn check(inventory: &Inventory, moves: &Moves<'_>) -> Result<(), InputErrors> {
    let is_editable = |span: &Span| {
        inventory.toml_files.iter().any(|path| path.to_string_lossy() == span.source().name())
    };
    let mut errors = InputErrors::default();
    for (group, member, span) in inventory.mentions() {
        let moves_out = moves.groups.contains(&(group, member))
            || moves.sources.contains(group) && moves.hosts.contains_key(member);
        if !moves_out || is_editable(span) {
            continue;
        }
        let layers = moves.sources.iter().filter_map(|group| inventory.group_id(group));
        let layers = layers.flat_map(|group| inventory.group_layers(group));
        let names: Vec<&str> = layers.flat_map(|layer| layer.keys()).map(String::as_str).collect();
        let carry = match &names[..] {
            [] => String::new(),
            names => {
                format!(", and copy the variables that come from `{group}`: {}", names.join(", "))
            }
        };
        let same_entry = inventory.mentions().filter(|(_, _, other)| *other == span);
        let joined: Vec<&str> = (same_entry.map(|(_, name, _)| name))
            .filter(|name| *name == member || moves.hosts.contains_key(name))
            .collect();
        let joined = joined.join(", ");
        let error = span.error(match moves.to {
            Some(to) => format!("move {joined} from `{group}` to `{to}` by hand{carry}"),
            None => format!("take {joined} out of `{group}` by hand"),
        });
        errors.push(error.hint(if span.source().is_secret() {
            "the inventory was not changed: enlist never rewrites a vaulted file, and rewrites a \
             private file outside the project only if -i gives its real path"
        } else {
            "the inventory was not changed: enlist rewrites only plain TOML, which `enlist inventory \
             --to toml` converts to"
        }));
        if errors.is_full() {
            break;
        }
    }
    errors.or(())
}

//! Tests of the inventory through its public interface.

mod arguments;
mod formats;
mod fuzz;
mod listing;
mod mistakes;
mod patterns;

use super::{HostId, Inventory, Pattern, Sources};
use crate::source::{InputError, InputErrors, Source};

fn read(text: &str) -> Result<Inventory, InputErrors> {
    Inventory::from_text(&Source::new("inventory.toml", text))
}

fn cluster() -> Inventory {
    read(include_str!("cluster.toml")).unwrap()
}

fn select(inventory: &Inventory, text: &str) -> Result<Vec<HostId>, InputError> {
    inventory.select(&Pattern::parse(text, &Source::new("-l", text).whole())?)
}

fn names(inventory: &Inventory, hosts: &[HostId]) -> String {
    hosts.iter().map(|host| inventory.name(*host)).collect::<Vec<_>>().join(" ")
}

/// Checks the text that an error points at, and a part of what it says in its message or hint.
#[track_caller]
fn assert_error(error: &InputError, place: &str, says: &str) {
    let said = format!("{}; {}", error.message, error.hint.as_ref().expect("a hint"));
    assert!(said.contains(says), "`{says}` is not in: {said}");
    assert_eq!(error.span.as_ref().expect("a span").text(), place, "{said}");
}

//! Limits the work and memory of one render, including the templates in the variables it reads.
//!
//! minijinja's fuel covers only one template, and does not count what a filter or a variable builds
//! inside a list. A render runs on one thread without yielding, so the totals are thread-local.

use std::cell::Cell;

use serde_json::Value as Json;

use super::error::{Result, invalid};
use crate::limits::{self, ALL_STEPS, READ_BYTES, STEPS};

const BYTES_PER_STEP: usize = 64;
/// The size that each value counts for, in addition to its text.
pub const ITEM_BYTES: usize = 32;

#[derive(Clone, Copy, Default)]
struct Usage {
    /// The steps of the outer templates that are waiting for this one. Their values are still in
    /// memory.
    waiting: u64,
    fuel: u64,
    /// The steps of this template that minijinja has not counted.
    built: u64,
    read_bytes: usize,
    /// All other work since the outermost template began.
    done: u64,
}

thread_local! {
    static USAGE: Cell<Option<Usage>> = const { Cell::new(None) };
}

/// Evaluates one template. Afterwards its memory is released, but its work stays counted.
pub fn within<T>(evaluate: impl FnOnce() -> T) -> T {
    /// Restores the outer totals, even after a panic that a test catches.
    struct Outer(Option<Usage>);

    impl Drop for Outer {
        fn drop(&mut self) {
            let Usage { done, fuel, built, .. } = USAGE.get().unwrap_or_default();
            USAGE.set(self.0.map(|outer| Usage { done: done + fuel + built, ..outer }));
        }
    }

    let outer = Outer(USAGE.get());
    let usage = outer.0.unwrap_or_default();
    let waiting = usage.waiting + usage.fuel + usage.built;
    USAGE.set(Some(Usage { waiting, fuel: 0, built: 0, ..usage }));
    evaluate()
}

pub fn note_fuel(state: &minijinja::State) -> Result<()> {
    charge(|usage| usage.fuel = state.fuel_levels().map_or(0, |(consumed, _)| consumed))
}

/// Charges for memory that stays allocated until the template ends.
pub fn build(bytes: usize) -> Result<()> {
    charge(|usage| usage.built += (bytes / BYTES_PER_STEP) as u64)
}

/// Charges for scanning this many bytes without keeping them.
pub fn visit(bytes: usize) -> Result<()> {
    charge(|usage| usage.done += (bytes / BYTES_PER_STEP) as u64)
}

/// Charges for a variable's value, which stays allocated until the template ends.
pub fn read(bytes: usize) -> Result<()> {
    charge(|usage| usage.read_bytes += bytes)?;
    visit(bytes)
}

pub fn weight(value: &Json) -> usize {
    ITEM_BYTES
        + match value {
            Json::String(text) => text.len(),
            Json::Array(items) => items.iter().map(weight).sum(),
            Json::Object(map) => {
                map.iter().map(|(key, item)| ITEM_BYTES + key.len() + weight(item)).sum()
            }
            _ => 0,
        }
}

fn charge(change: impl FnOnce(&mut Usage)) -> Result<()> {
    let Some(mut usage) = USAGE.get() else { return Ok(()) };
    change(&mut usage);
    USAGE.set(Some(usage));
    if usage.waiting + usage.fuel + usage.built > STEPS {
        Err(minijinja::ErrorKind::OutOfFuel.into())
    } else if usage.done > ALL_STEPS {
        let limit = limits::count(ALL_STEPS);
        Err(invalid(format!(
            "together with its variables, this template exceeds the limit of {limit} steps"
        )))
    } else if usage.read_bytes > READ_BYTES {
        let limit = limits::size(READ_BYTES);
        Err(invalid(format!("the variables that this template reads exceed the limit of {limit}")))
    } else {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HALF: usize = STEPS as usize * BYTES_PER_STEP / 2;

    #[test]
    fn templates_share_memory_while_they_wait_and_work_until_the_outermost_ends() {
        within(|| {
            build(HALF).unwrap();
            assert!(within(|| build(HALF + BYTES_PER_STEP)).is_err());
            let rounds = (0..).take_while(|_| within(|| build(HALF)).is_ok()).count();
            assert_eq!(rounds as u64, 2 * ALL_STEPS / STEPS - 1);
        });
        within(|| {
            within(|| read(READ_BYTES)).unwrap();
            read(READ_BYTES).unwrap();
            assert!(within(|| read(1)).is_err());
        });
    }
}

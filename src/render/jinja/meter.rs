//! The work and the memory of one render, across the templates that its variables bring in.
//!
//! The engine's fuel covers one template, and not what a filter or a variable builds inside a list.
//! A render runs on one thread without a pause, so the thread keeps the account.

use std::cell::Cell;

use serde_json::Value as Json;

use super::error::{Result, invalid};
use crate::limits::{self, ALL_STEPS, READ_BYTES, STEPS};

const BYTES_PER_STEP: usize = 64;
/// What a value counts, besides its text.
pub const ITEM_BYTES: usize = 32;

#[derive(Clone, Copy, Default)]
struct Account {
    /// The steps of the templates that wait for this one, whose values are still in memory.
    waiting: u64,
    fuel: u64,
    /// The steps of this template that the engine has not seen.
    built: u64,
    read_bytes: usize,
    /// All other work since the outermost template began.
    done: u64,
}

thread_local! {
    static ACCOUNT: Cell<Option<Account>> = const { Cell::new(None) };
}

/// Evaluates one template. What it has built is let go afterwards, and its work stays counted.
pub fn within<T>(evaluate: impl FnOnce() -> T) -> T {
    /// Also after a panic, which a test goes on from.
    struct Outer(Option<Account>);

    impl Drop for Outer {
        fn drop(&mut self) {
            let Account { done, fuel, built, .. } = ACCOUNT.get().unwrap_or_default();
            ACCOUNT.set(self.0.map(|outer| Account { done: done + fuel + built, ..outer }));
        }
    }

    let outer = Outer(ACCOUNT.get());
    let account = outer.0.unwrap_or_default();
    let waiting = account.waiting + account.fuel + account.built;
    ACCOUNT.set(Some(Account { waiting, fuel: 0, built: 0, ..account }));
    evaluate()
}

pub fn note_fuel(state: &minijinja::State) -> Result<()> {
    book(|account| account.fuel = state.fuel_levels().map_or(0, |(consumed, _)| consumed))
}

/// For memory that stays until the template ends.
pub fn build(bytes: usize) -> Result<()> {
    book(|account| account.built += (bytes / BYTES_PER_STEP) as u64)
}

/// For going over this much, with nothing kept.
pub fn visit(bytes: usize) -> Result<()> {
    book(|account| account.done += (bytes / BYTES_PER_STEP) as u64)
}

/// For a variable's value, which stays until the template ends.
pub fn read(bytes: usize) -> Result<()> {
    book(|account| account.read_bytes += bytes)?;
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

fn book(change: impl FnOnce(&mut Account)) -> Result<()> {
    let Some(mut account) = ACCOUNT.get() else { return Ok(()) };
    change(&mut account);
    ACCOUNT.set(Some(account));
    if account.waiting + account.fuel + account.built > STEPS {
        Err(minijinja::ErrorKind::OutOfFuel.into())
    } else if account.done > ALL_STEPS {
        let limit = limits::count(ALL_STEPS);
        Err(invalid(format!("with its variables, this is past the limit of {limit} steps")))
    } else if account.read_bytes > READ_BYTES {
        let limit = limits::size(READ_BYTES);
        Err(invalid(format!("the variables that this reads are past the limit of {limit}")))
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
            let turns = (0..).take_while(|_| within(|| build(HALF)).is_ok()).count();
            assert_eq!(turns as u64, 2 * ALL_STEPS / STEPS - 1);
        });
        within(|| {
            within(|| read(READ_BYTES)).unwrap();
            read(READ_BYTES).unwrap();
            assert!(within(|| read(1)).is_err());
        });
    }
}

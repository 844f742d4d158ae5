//! The facts that change by themselves, as the plan at the prompt saw them.
//!
//! Without this, a file that contains the time would differ from its plan once it is approved.

use std::cell::RefCell;
use std::collections::HashMap;

use serde_json::Value;

use super::Review;
use crate::inventory::HostId;
use crate::render::VOLATILE_FACTS;
use crate::step::StepId;

#[derive(Default)]
pub struct VolatileFacts(RefCell<HashMap<(HostId, StepId, String), Value>>);

impl VolatileFacts {
    /// Returns the value that the reviewed plan saw, in place of the one that was just gathered.
    ///
    /// `follows_changes` is whether an earlier step of the plan changes the host. An apply must
    /// then see the fact as those changes leave it.
    pub fn as_reviewed(
        &self,
        review: &Review,
        (host, step, name): (HostId, StepId, &str),
        value: Value,
        follows_changes: bool,
    ) -> Value {
        if !VOLATILE_FACTS.contains(&name) {
            return value;
        }
        let (mut seen, key) = (self.0.borrow_mut(), (host, step, name.into()));
        match review {
            Review::None => value,
            Review::Recording => {
                seen.insert(key, value.clone());
                value
            }
            Review::Approved(_) => {
                let was = if follows_changes { seen.remove(&key) } else { seen.get(&key).cloned() };
                was.filter(|was| mounted(was) == mounted(&value)).unwrap_or(value)
            }
        }
    }
}

/// In `mounts`, only the free space is volatile. A disk that has come or gone is a real change.
fn mounted(fact: &Value) -> Vec<[&Value; 3]> {
    let mounts = fact.as_array().into_iter().flatten();
    mounts.map(|mount| ["mount", "device", "options"].map(|key| &mount[key])).collect()
}

//! The facts that never stay the same, as the plan at the prompt saw them.
//!
//! A file that holds the time would otherwise differ from its plan by the time that it is approved.

use std::cell::RefCell;
use std::collections::HashMap;

use serde_json::Value;

use crate::engine::task::TaskRun;
use crate::engine::{Fleet, Review};
use crate::inventory::HostId;
use crate::render::VOLATILE_FACTS;
use crate::step::StepId;

#[derive(Default)]
pub struct ShownFacts(RefCell<HashMap<(HostId, StepId, String), Value>>);

impl TaskRun<'_> {
    /// `follows_changes` if an earlier step of the plan changes the host. An apply must then see
    /// the fact as those changes leave it.
    pub(crate) fn as_shown(
        &self,
        fleet: &Fleet,
        name: &str,
        value: Value,
        follows_changes: bool,
    ) -> Value {
        if !VOLATILE_FACTS.contains(&name) {
            return value;
        }
        let (mut shown, key) =
            (fleet.shown_facts.0.borrow_mut(), (self.host, self.step, name.into()));
        match self.run.job.review {
            Review::None => value,
            Review::Recording => {
                shown.insert(key, value.clone());
                value
            }
            Review::Held(_) => {
                let was =
                    if follows_changes { shown.remove(&key) } else { shown.get(&key).cloned() };
                was.filter(|was| mounted(was) == mounted(&value)).unwrap_or(value)
            }
        }
    }
}

/// Of `mounts`, only the free space is volatile. A disk that has come or gone is a real change.
fn mounted(fact: &Value) -> Vec<[&Value; 3]> {
    let mounts = fact.as_array().into_iter().flatten();
    mounts.map(|mount| ["mount", "device", "options"].map(|key| &mount[key])).collect()
}

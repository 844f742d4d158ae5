//! Remembers the arguments that a plan has listed, so that it neither stores nor shows them twice.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde_json::{Map, Value};

use crate::inventory::HostId;
use crate::step::StepId;

pub type Arguments = Map<String, Value>;

#[derive(Default)]
pub struct ArgumentCache {
    sets: RefCell<HashMap<StepId, HashSet<Arc<Arguments>>>>,
    names: RefCell<HashMap<HostId, String>>,
}

impl ArgumentCache {
    /// Most hosts give a task the same arguments, so each set is kept once.
    pub fn intern(&self, step: StepId, arguments: Arguments) -> Arc<Arguments> {
        let (arguments, mut sets) = (Arc::new(arguments), self.sets.borrow_mut());
        let seen = sets.entry(step).or_default();
        seen.get(&arguments).cloned().unwrap_or_else(|| {
            seen.insert(Arc::clone(&arguments));
            arguments
        })
    }

    /// Notes the name that a task calls this host by, and returns the one that the last task used.
    pub fn replace_name(&self, host: HostId, name: &str) -> Option<String> {
        self.names.borrow_mut().insert(host, name.to_owned())
    }
}

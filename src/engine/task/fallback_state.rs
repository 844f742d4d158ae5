//! What a run keeps about the tasks that Ansible runs.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;

use crate::inventory::HostId;
use crate::modules::fallback::Fallback;
use crate::playbook::{Playbook, Step};

pub struct Fallbacks {
    pub has_any: bool,
    /// The names of all such modules, until Ansible has been asked for them in one go.
    pub unasked: Cell<Vec<String>>,
    /// In a plan, the hosts on which an earlier task may install Python.
    pub may_gain_python: RefCell<HashSet<HostId>>,
}

impl Fallbacks {
    pub fn new(playbook: &Playbook) -> Self {
        let all =
            playbook.steps.iter().filter_map(Step::task).filter_map(|it| it.fallback.as_ref());
        let names: Vec<String> = all.flat_map(Fallback::full_names).collect();
        Self {
            has_any: !names.is_empty() || playbook.has_deferred_includes(),
            unasked: names.into(),
            may_gain_python: RefCell::default(),
        }
    }
}

//! Which plays each host is in, and which steps a failure has taken from it.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::ops::Index;

use crate::engine::job::Job;
use crate::inventory::HostId;
use crate::step::StepId;

pub struct Hosts(HashMap<HostId, HostState>);

impl Hosts {
    pub(super) fn new(job: &Job) -> Self {
        let mut states: HashMap<HostId, HostState> = HashMap::new();
        for play in 0..job.playbook.plays.len() {
            for host in job.selection.hosts(play) {
                states.entry(*host).or_default().plays.push(play);
            }
        }
        Self(states)
    }
}

impl Index<HostId> for Hosts {
    type Output = HostState;

    fn index(&self, host: HostId) -> &HostState {
        &self.0[&host]
    }
}

#[derive(Default)]
pub struct HostState {
    pub plays: Vec<usize>,
    /// The steps that come after one that failed here.
    stopped: RefCell<HashSet<StepId>>,
    is_unreachable: Cell<bool>,
}

impl HostState {
    pub fn is_stopped(&self, step: StepId) -> bool {
        self.is_unreachable() || self.stopped.borrow().contains(&step)
    }

    pub fn stop(&self, steps: impl IntoIterator<Item = StepId>) {
        self.stopped.borrow_mut().extend(steps);
    }

    /// Lets the host take these steps again.
    pub fn resume(&self, steps: impl std::ops::RangeBounds<usize>) {
        self.stopped.borrow_mut().retain(|step| !steps.contains(&step.0));
    }

    /// Returns whether the host was unreachable. It stays stopped for the given steps.
    pub fn clear_unreachable(&self, still_stopped: std::ops::Range<usize>) -> bool {
        let was = self.is_unreachable.replace(false);
        self.stop(still_stopped.filter(|_| was).map(StepId));
        was
    }

    pub fn is_unreachable(&self) -> bool {
        self.is_unreachable.get()
    }

    pub fn set_unreachable(&self) {
        self.is_unreachable.set(true);
    }
}

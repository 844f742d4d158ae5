//! How far the hosts have come, step by step. Hosts that wait on an edge watch this.

use super::Graph;
use crate::inventory::HostId;
use crate::step::StepId;

pub struct Progress(Vec<StepProgress>);

#[derive(Default)]
struct StepProgress {
    hosts_left: usize,
    /// Every host is past it, and past all that comes before it.
    settled: bool,
    failed_on: Option<HostId>,
}

impl Progress {
    pub fn new(graph: &Graph, hosts_at: impl Fn(StepId) -> usize) -> Self {
        let steps = || (0..graph.step_count()).map(StepId);
        let start = |step| StepProgress { hosts_left: hosts_at(step), ..StepProgress::default() };
        let mut progress = Self(steps().map(start).collect());
        for step in steps() {
            progress.settle(graph, step);
        }
        progress
    }

    pub fn is_settled(&self, step: StepId) -> bool {
        self.0[step.0].settled
    }

    /// A host on which the step failed, or which never came to run it.
    pub fn failed_on(&self, step: StepId) -> Option<HostId> {
        self.0[step.0].failed_on
    }

    /// Returns whether that settles the step, which is all that other hosts wait for.
    pub fn pass(&mut self, graph: &Graph, step: StepId, failed_on: Option<HostId>) -> bool {
        let progress = &mut self.0[step.0];
        progress.hosts_left = progress.hosts_left.saturating_sub(1);
        progress.failed_on = progress.failed_on.or(failed_on);
        self.settle(graph, step);
        self.is_settled(step)
    }

    fn settle(&mut self, graph: &Graph, step: StepId) {
        let mut candidates = vec![step];
        while let Some(step) = candidates.pop() {
            let is_due = self.0[step.0].hosts_left == 0 && !self.is_settled(step);
            if is_due && graph.before(step).all(|(earlier, _)| self.is_settled(earlier)) {
                self.0[step.0].settled = true;
                candidates.extend(graph.after(step).map(|(later, _)| later));
            }
        }
    }
}

//! How far the hosts have come, step by step and batch by batch.

use std::cell::Cell;
use std::ops::Range;

use super::Graph;
use crate::inventory::HostId;
use crate::playbook::{Playbook, Rollout};
use crate::step::StepId;

/// A step, for one batch of its play's hosts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Stage {
    pub step: StepId,
    pub batch: usize,
}

pub struct Progress<'a> {
    graph: &'a Graph,
    playbook: &'a Playbook,
    steps: Vec<StepProgress>,
}

struct StepProgress {
    batches: Vec<StageProgress>,
    failed_on: Cell<Option<HostId>>,
}

#[derive(Default)]
struct StageProgress {
    hosts_left: Cell<usize>,
    /// Whether every host is past the stage, and past all that comes before it.
    complete: Cell<bool>,
    failed_on: Cell<Option<HostId>>,
}

impl<'a> Progress<'a> {
    pub fn new(
        graph: &'a Graph,
        playbook: &'a Playbook,
        rollouts: &[Rollout],
        takes_steps: impl Fn(&HostId) -> bool,
    ) -> Self {
        let sizes = Vec::from_iter(rollouts.iter().map(|Rollout { batches, .. }| {
            let size = |batch| batches.hosts(batch).iter().filter(|host| takes_steps(host)).count();
            Vec::from_iter((0..batches.count()).map(size))
        }));
        let steps = playbook.steps.iter().map(|step| {
            let start = |size: &usize| StageProgress {
                hosts_left: (*size).into(),
                ..StageProgress::default()
            };
            StepProgress {
                batches: sizes[step.play].iter().map(start).collect(),
                failed_on: None.into(),
            }
        });
        let progress = Self { graph, playbook, steps: steps.collect() };
        for step in (0..playbook.steps.len()).map(StepId) {
            progress.propagate(Stage { step, batch: 0 });
        }
        progress
    }

    pub fn is_complete(&self, stage: Stage) -> bool {
        self.steps[stage.step.0].batches[stage.batch].complete.get()
    }

    pub fn hosts_left(&self, stage: Stage) -> usize {
        self.steps[stage.step.0].batches[stage.batch].hosts_left.get()
    }

    /// Returns what an edge from `earlier` waits for: the same batch within a play, or else the last.
    pub fn source(&self, earlier: StepId, of: Stage) -> Stage {
        let batch = if self.share_a_play(earlier, of.step) { of.batch } else { self.last(earlier) };
        Stage { step: earlier, batch }
    }

    /// Returns the end of the batch before, if this stage is the start of a play.
    pub fn batch_before(&self, stage: Stage) -> Option<Stage> {
        let steps = self.play_of(stage.step);
        let batch = stage.batch.checked_sub(1).filter(|_| stage.step.0 == steps.start)?;
        Some(Stage { step: StepId(steps.end - 1), batch })
    }

    /// Returns a host on which `needed` failed, or which never came to run it.
    pub fn failed_on(&self, needed: StepId, by: Stage) -> Option<HostId> {
        let progress = &self.steps[needed.0];
        if self.share_a_play(needed, by.step) {
            progress.batches[by.batch].failed_on.get()
        } else {
            progress.failed_on.get()
        }
    }

    /// Notes that a host is past the stage. Returns the stages that this completes, each before those that follow it.
    pub fn pass(&self, stage: Stage, failed_on: Option<HostId>) -> Vec<Stage> {
        let step = &self.steps[stage.step.0];
        step.failed_on.update(|first| first.or(failed_on));
        let progress = &step.batches[stage.batch];
        progress.hosts_left.update(|left| left.saturating_sub(1));
        progress.failed_on.update(|first| first.or(failed_on));
        self.propagate(stage)
    }

    fn propagate(&self, stage: Stage) -> Vec<Stage> {
        let (mut candidates, mut complete) = (vec![stage], Vec::new());
        while let Some(stage @ Stage { step, batch }) = candidates.pop() {
            if !self.can_complete(stage) {
                continue;
            }
            self.steps[step.0].batches[batch].complete.set(true);
            complete.push(stage);
            let (play, is_last) = (self.play_of(step), batch == self.last(step));
            for (later, _) in self.graph.after(step) {
                if play.contains(&later.0) {
                    candidates.push(Stage { step: later, batch });
                } else if is_last {
                    candidates
                        .extend((0..=self.last(later)).map(|batch| Stage { step: later, batch }));
                }
            }
            if step.0 + 1 == play.end && !is_last {
                candidates.push(Stage { step: StepId(play.start), batch: batch + 1 });
            }
        }
        complete
    }

    fn can_complete(&self, stage: Stage) -> bool {
        let progress = &self.steps[stage.step.0].batches[stage.batch];
        let earlier = self.graph.before(stage.step).map(|(earlier, _)| self.source(earlier, stage));
        progress.hosts_left.get() == 0
            && !progress.complete.get()
            && earlier.chain(self.batch_before(stage)).all(|earlier| self.is_complete(earlier))
    }

    fn last(&self, step: StepId) -> usize {
        self.steps[step.0].batches.len() - 1
    }

    fn play_of(&self, step: StepId) -> &'a Range<usize> {
        &self.playbook.plays[self.playbook.step(step).play].steps
    }

    fn share_a_play(&self, one: StepId, other: StepId) -> bool {
        self.playbook.step(one).play == self.playbook.step(other).play
    }
}

//! Finds the includes and blocks that a step lies in, also if it was loaded during the run.

use std::ops::Range;

use super::{Block, Playbook};
use crate::step::StepId;

/// Sorts steps as the playbook has them, with each deferred step after its include.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Order {
    anchor: StepId,
    /// The iteration and the step in each expansion, from the outermost inwards.
    inside: Vec<(usize, StepId)>,
}

impl Playbook {
    /// Returns the step, then the include that loaded it during the run, and so on.
    pub fn outwards(&self, step: StepId) -> impl Iterator<Item = StepId> {
        let include = |step: &StepId| Some(self.deferred.containing(step.0)?.branch.decided_by);
        std::iter::successors(Some(step), include)
    }

    /// Returns the step of the graph that a step runs in, which is itself unless it is deferred.
    pub fn anchor(&self, step: StepId) -> StepId {
        self.outwards(step).last().unwrap_or(step)
    }

    pub fn order_of(&self, step: StepId) -> Order {
        let place =
            |step: StepId| Some((self.deferred.containing(step.0)?.first_iteration(), step));
        let mut inside: Vec<_> = self.outwards(step).filter_map(place).collect();
        inside.reverse();
        Order { anchor: self.anchor(step), inside }
    }

    /// Returns the end of the steps that were loaded together with this one, without their handlers.
    pub fn end_of_steps_with(&self, step: StepId) -> usize {
        let of_play = || self.plays[self.step(step).play].steps.end;
        self.deferred.containing(step.0).map_or_else(of_play, |it| it.tasks.end)
    }

    /// Returns the outermost include around a step that runs its steps itself, or else the step.
    pub fn outside_repeats(&self, step: StepId) -> StepId {
        let step = self.anchor(step);
        let branches = self.step(step).settings().into_iter().flat_map(|it| &it.branch_conditions);
        let repeats = |at: &StepId| self.step(*at).include().is_some_and(|it| it.repeats);
        branches.map(|branch| branch.decided_by).find(repeats).unwrap_or(step)
    }

    /// Returns each block around a step, innermost first, with its number and the part that contains
    /// the step.
    pub fn parts_around(
        &self,
        step: StepId,
    ) -> impl Iterator<Item = (usize, &Block, &Range<usize>)> {
        self.outwards(step).flat_map(move |step| {
            let expansion = self.deferred.containing(step.0);
            let ahead = if expansion.is_some() { &[] } else { &self.blocks[..] };
            let blocks =
                expansion.into_iter().flat_map(|it| it.blocks()).chain(ahead.iter().enumerate());
            blocks.rev().filter_map(move |(number, block)| {
                let mut parts = [&block.body, &block.always].into_iter().chain(&block.rescue);
                Some((number, block, parts.find(|part| part.contains(&step.0))?))
            })
        })
    }

    /// Returns the block whose `rescue` handles a failure of this step.
    pub fn rescuer(&self, step: StepId) -> Option<usize> {
        let found = self.parts_around(step).find(|(_, block, part)| block.rescues(part));
        found.map(|(number, ..)| number)
    }
}

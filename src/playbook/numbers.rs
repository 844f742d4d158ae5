//! The numbers that reports and saved plans give to tasks: from 1, without the steps that are no task.

use super::{Playbook, Step};
use crate::step::StepId;

pub struct Numbers(Vec<usize>);

impl Numbers {
    pub fn of(playbook: &Playbook) -> Self {
        let count = |seen: &mut usize, step: &Step| {
            *seen += usize::from(step.is_listed());
            Some(*seen)
        };
        Self(playbook.steps.iter().scan(0, count).collect())
    }

    /// For a step that is no task, that of the task above it.
    pub fn get(&self, step: StepId) -> usize {
        self.0[step.0]
    }

    pub fn count(&self) -> usize {
        self.0.last().copied().unwrap_or(0)
    }
}

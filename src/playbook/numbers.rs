//! The numbers that reports and saved plans give to tasks. They start at 1, and skip the steps that
//! are not tasks.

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

    /// A step that is not a task gets the number of the task before it.
    pub fn get(&self, step: StepId) -> usize {
        self.0[step.0]
    }

    pub fn count(&self) -> usize {
        self.0.last().copied().unwrap_or(0)
    }
}

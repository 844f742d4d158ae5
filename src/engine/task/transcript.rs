//! The tasks of a script so far, and the imagined machine that they have changed.

use std::cell::RefCell;

use crate::engine::outcome::script_task::ScriptTask;
use crate::host::blank::System;
use crate::host::guard::Guarded;
use crate::host::{Footprint, State};
use crate::step::StepId;

#[derive(Default)]
pub struct Transcript {
    state: RefCell<Option<State>>,
    tasks: RefCell<Vec<ScriptTask>>,
}

impl Transcript {
    pub(super) fn with_state<T>(&self, step: StepId, work: impl FnOnce(&mut State) -> T) -> T {
        work(self.state.borrow_mut().get_or_insert_with(|| {
            let mut state = State::new(System::root());
            // A real machine has more than the blank one, so nothing may fail for want of a folder.
            state.plan_unseen(Footprint::Anything, step);
            state
        }))
    }

    /// The items of a loop add to one task, which `new_task` makes for the first.
    pub(super) fn add(
        &self,
        step: StepId,
        work: Vec<Guarded>,
        new_task: impl FnOnce(Vec<Guarded>) -> ScriptTask,
    ) {
        let mut tasks = self.tasks.borrow_mut();
        match tasks.last_mut().filter(|last| last.step == step) {
            Some(last) => last.work.extend(work),
            None => tasks.push(new_task(work)),
        }
    }

    pub fn take_tasks(&self) -> Vec<ScriptTask> {
        self.tasks.take()
    }
}

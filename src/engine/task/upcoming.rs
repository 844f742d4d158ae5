//! Renders what comes after the current item of a task, without any effect.

use std::rc::Rc;

use super::task_run::TaskRun;
use crate::engine::job::prepare::{self, Prepared};
use crate::engine::schedule::include;
use crate::playbook::{Iteration, StepKind, Task};
use crate::render::RenderError;
use crate::step::StepId;

/// The later items of the task's own loop, and then the tasks of the rest of its play.
pub struct Upcoming<'a, 'run> {
    task: &'a TaskRun<'run>,
    /// Whether the walk may go on to this step.
    may_enter: &'a dyn Fn(StepId) -> bool,
    is_wanted: fn(&Task) -> bool,
    step: usize,
    current: Option<(Rc<TaskRun<'run>>, Rc<[Iteration]>, usize)>,
}

pub struct UpcomingItem<'run> {
    /// Its renderer has recorded what this item and those before it read.
    pub task: Rc<TaskRun<'run>>,
    pub number: usize,
    pub prepared: Result<Prepared, RenderError>,
}

impl<'a, 'run> Upcoming<'a, 'run> {
    pub fn after(
        task: &'a TaskRun<'run>,
        may_enter: &'a dyn Fn(StepId) -> bool,
        is_wanted: fn(&Task) -> bool,
    ) -> Self {
        let (iterations, next) = (task.iterations.borrow().clone(), task.item.get() + 1);
        let current = (next < iterations.len()).then(|| {
            let own = task.ahead(task.step, task.definition);
            own.renderer.reads().secret_items = task.renderer.reads().secret_items;
            (Rc::new(own), iterations, next)
        });
        Self { task, may_enter, is_wanted, step: task.position.0, current }
    }
}

impl<'run> Iterator for Upcoming<'_, 'run> {
    type Item = UpcomingItem<'run>;

    fn next(&mut self) -> Option<Self::Item> {
        let (context, job, host) = (self.task.context, self.task.job, self.task.host);
        loop {
            if let Some((task, iterations, next)) = &mut self.current
                && let Some(iteration) = iterations.get(*next)
            {
                let number = std::mem::replace(next, *next + 1);
                let renderer = prepare::for_item(&task.renderer, iteration, number);
                let prepared = task
                    .noting_files(|| prepare::prepare(context, host, task.definition, &renderer));
                return Some(UpcomingItem { task: Rc::clone(task), number, prepared });
            }
            let step = StepId(self.step + 1);
            if step.0 >= job.playbook.end_of_steps_with(self.task.position)
                || !(self.may_enter)(step)
            {
                return None;
            }
            self.step = step.0;
            let StepKind::Task(definition) = &job.playbook.step(step).kind else { continue };
            if !job.runs(step)
                || !(self.is_wanted)(definition)
                || !include::is_taken(context, host, step)
            {
                continue;
            }
            let task = Rc::new(self.task.ahead(step, definition));
            match task.noting_files(|| prepare::iterations(definition, &task.renderer)) {
                Ok(iterations) => self.current = Some((task, iterations, 0)),
                Err(error) => return Some(UpcomingItem { task, number: 0, prepared: Err(error) }),
            }
        }
    }
}

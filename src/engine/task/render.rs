//! Renders a part of a running task, which may have to wait for other hosts or for the operator.

use super::attempt::Attempt;
use super::task_run::TaskRun;
use super::{consent, on_demand};
use crate::engine::job::prepare::Item;
use crate::render::{LocalFiles, OtherHosts, RenderError};
use crate::source::{Node, inputs};
use crate::step::StepId;

/// What a task's conditions come to.
#[derive(Clone, Copy)]
pub enum Truth {
    Known(bool),
    /// They read something that this step has yet to give.
    Unknown(StepId),
}

/// Calls `render`. If that read what other hosts gather or register, this lets them catch up and
/// calls it again.
pub async fn in_step_with_others<T>(
    task: &TaskRun<'_>,
    render: impl Fn() -> Result<T, RenderError>,
) -> Result<T, RenderError> {
    let mut awaited = OtherHosts::None;
    loop {
        // What the look-ahead was refused is asked for again by the task that needs it.
        inputs::take_refused();
        let result = task.noting_files(&render);
        let refused = inputs::take_refused();
        let others = std::mem::take(&mut task.renderer.reads().other_hosts);
        if others > awaited {
            let (barriers, host, step) = (&task.run.schedule.barriers, task.host, task.position);
            let wait = barriers.let_others_catch_up(host, step, others, &task.renderer);
            let observer = task.context.recorder.observer;
            observer.waits_for_others(host, task.step, true);
            task.slots.idle_for_others(barriers.are_behind(host, step, others), wait).await;
            observer.waits_for_others(host, task.step, false);
            awaited = others;
        } else if Box::pin(on_demand::gather_wanted(task.run, task.host, &task.renderer)).await? {
            continue;
        } else if let Some(fetch) =
            task.awaited_fetch().or_else(|| creator_of_missing_file(task, &result))
        {
            return Err(RenderError::Unknown(fetch));
        } else if refused.is_empty() {
            return result;
        } else {
            consent::allow_inputs(task, refused).await?;
        }
    }
}

/// In a plan, returns the task on the controller that may create a file which a render did not find.
fn creator_of_missing_file<T>(
    task: &TaskRun<'_>,
    result: &Result<T, RenderError>,
) -> Option<StepId> {
    let is_missing = matches!(result, Err(RenderError::Invalid(error)) if error.message.starts_with(LocalFiles::MISSING));
    let step = task.run.fetched.any_change_before(task.position).filter(|_| is_missing)?;
    task.files.borrow_mut().awaited_fetch = Some(step);
    Some(step)
}

/// Tests whether all conditions are true, with the attempt's result under the name of `register`.
pub async fn conditions(
    task: &TaskRun<'_>,
    conditions: &[Node],
    attempt: &Attempt,
    item: &Item<'_>,
) -> Result<Truth, RenderError> {
    let renderer = match &task.definition.register {
        Some(name) => item.renderer.with_local(name, attempt.binding(task.step)),
        None => item.renderer.clone(),
    };
    match in_step_with_others(task, || renderer.first_false(conditions)).await {
        Ok(first_false) => Ok(Truth::Known(first_false.is_none())),
        Err(RenderError::Unknown(step)) => Ok(Truth::Unknown(step)),
        Err(error) => Err(error),
    }
}

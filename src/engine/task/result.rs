//! Sums up a task's attempts: its certainty, what it registers, and its record.

use serde_json::{Map, Value, json};

use super::attempt::Attempt;
use super::secrets;
use super::task_run::TaskRun;
use crate::engine::job::prepare;
use crate::engine::outcome::record::{Certainty, Record, Status};
use crate::engine::schedule::blocks::FailureValues;
use crate::engine::schedule::handlers::Due;
use crate::render::Binding;

pub fn status(attempts: &[Attempt]) -> Status {
    attempts.iter().map(|attempt| attempt.detail.status).max().unwrap_or_default()
}

pub fn certainty(task: &TaskRun<'_>, attempts: &[Attempt], status: Status) -> Certainty {
    let waits_for = attempts.iter().filter_map(|attempt| attempt.waits_for).max();
    let notified_after = task.due.and_then(|due| match due.certainty() {
        Certainty::Expected(step) => Some(step),
        _ => None,
    });
    match (waits_for, status, task.renderer.reads().expected_after.max(notified_after)) {
        (Some(step), Status::Unknown, _) => Certainty::Unknown(step),
        (Some(step), _, _) | (None, _, Some(step)) => Certainty::Expected(step),
        (None, _, None) => Certainty::Definite,
    }
}

/// Returns what `register` gets.
pub fn registered(task: &TaskRun<'_>, attempts: &[Attempt], certainty: Certainty) -> Binding {
    let results: Option<Vec<Value>> =
        attempts.iter().map(|attempt| attempt.result.clone().map(Value::Object)).collect();
    let any = |status| attempts.iter().any(|attempt| attempt.detail.status == status);
    let value = results.map(|mut results| match task.definition.repeat {
        None => results.pop().unwrap_or_default(),
        Some(_) => json!({
            "changed": attempts.iter().any(|attempt| attempt.detail.changed),
            "failed": any(Status::Failed),
            "skipped": attempts.iter().all(|attempt| attempt.detail.status == Status::Skipped),
            "msg": if any(Status::Failed) { "One or more items failed" } else { "All items completed" },
            "results": results,
        }),
    });
    match (value, certainty) {
        (Some(value), _) => {
            let is_secret = task.is_secret() || task.files.borrow().has_secret_result;
            prepare::derived(value, &task.renderer, is_secret)
        }
        (None, Certainty::Unknown(step)) => Binding::Unknown(step),
        (None, _) => Binding::Unknown(task.step),
    }
}

/// Returns what a `rescue` is told of the task's failure.
pub fn failure(task: &TaskRun<'_>, attempts: &[Attempt], certainty: Certainty) -> FailureValues {
    let (result, definition) = (registered(task, attempts, certainty), task.definition);
    let arguments: Map<_, _> = (definition.arguments.iter())
        .map(|argument| (argument.name.clone(), argument.node.to_value()))
        .collect();
    let failed_task =
        json!({ "name": task.name(), "action": definition.module_span.text(), "args": arguments });
    [prepare::derived(failed_task, &task.renderer, task.is_secret()), result]
}

pub fn record(
    task: &TaskRun<'_>,
    attempts: Vec<Attempt>,
    status: Status,
    certainty: Certainty,
) -> Record {
    let mut details: Vec<_> = attempts.into_iter().map(|attempt| attempt.detail).collect();
    if task.is_secret() {
        secrets::hide(task, &mut details);
    }
    if task.flag("diff", task.definition.settings.diff.as_ref()) == Some(false) {
        details.iter_mut().for_each(|detail| detail.diffs.clear());
    }
    if let (Some(Due::FromEarlierRun), Some(first)) = (task.due, details.first_mut()) {
        first.warnings.push("an earlier run left this handler pending".into());
    }
    Record {
        step: task.step,
        position: task.position,
        host: task.host,
        name: task.name(),
        status,
        certainty,
        timing: None,
        details,
    }
}

//! Takes a task through the items of its loop.

use std::rc::Rc;
use std::time::Duration;

use super::attempt::Attempt;
use super::combined::Fate;
use super::render::{self, Truth};
use super::task_run::TaskRun;
use super::{combine, fallback, item, possible_inputs, preview, secrets, validate};
use crate::engine::job::keywords;
use crate::engine::job::prepare::{self, Item};
use crate::engine::outcome::record::{Certainty, Status};
use crate::engine::outcome::stop::Stop;
use crate::engine::schedule::handlers::Due;
use crate::modules::{ModuleKind, Type};
use crate::render::{Binding, RenderError, Renderer, jinja};
use crate::step::StepId;

pub async fn run_items(task: &TaskRun<'_>) -> Vec<Attempt> {
    let items = || prepare::iterations(task.definition, &task.renderer);
    let items = match render::in_step_with_others(task, items).await {
        Ok(items) => items,
        Err(error) => return vec![without_items(task, error).await],
    };
    // It may be unknown whether a handler is notified, or whether `break_when` has ended the loop.
    let mut waits_for = match task.due.map(Due::certainty) {
        Some(Certainty::Unknown(step)) => Some(step),
        _ => None,
    };
    let mut attempts: Vec<Attempt> = Vec::new();
    task.iterations.replace(Rc::clone(&items));
    for (number, iteration) in items.iter().enumerate() {
        task.item.set(number);
        let mut item =
            Item { renderer: prepare::for_item(&task.renderer, iteration, number), iteration };
        if let Some(last) = attempts.last_mut() {
            if let Err(stop) = pause(task, &item).await {
                attempts.push(Attempt::stopped(stop));
                break;
            }
            if let Some(name) = &task.definition.register {
                item.renderer = item.renderer.with_local(name, last.binding(task.step));
            } else {
                drop_facts(task, last);
            }
        }
        let mut attempt = match waits_for {
            Some(step) => item::unrendered(task, RenderError::Unknown(step), &item.renderer),
            None => item::run_with_retries(task, &item).await,
        };
        possible_inputs::record(task, &mut attempt, &item.renderer);
        attempt = validate::check(task, attempt, &item.renderer, false);
        fallback::check(task, &mut attempt, &item.renderer, waits_for.is_some()).await;
        preview::add_to(task, &mut attempt, &item.renderer).await;
        attempt.detail.item = label(task, &item);
        attempt.result.iter_mut().for_each(|result| result.extend(item.iteration.clone()));
        let ends = ends_loop(task, &attempt, &item).await;
        task.has_failed_item.update(|failed| failed || attempt.detail.status.stops_the_host());
        attempts.push(attempt);
        match ends {
            Ok(Truth::Known(false)) => {}
            Ok(Truth::Known(true)) => break,
            Ok(Truth::Unknown(step)) => waits_for = waits_for.or(Some(step)),
            Err(error) => {
                attempts.push(Attempt::stopped(error.into()));
                break;
            }
        }
    }
    // A step that ran at the same time may have changed a variable, so that an item was passed over.
    while let Some(fate) = task.run.combined.take(task.host, task.step, None) {
        if let Fate::Ran(ran) = fate {
            let mut attempt = combine::report(task, *ran);
            attempt.detail.actions = task.actions.take();
            attempts.push(attempt);
        }
    }
    attempts
}

/// A loop that adds to a list would otherwise keep each version of it.
fn drop_facts(task: &TaskRun<'_>, attempt: &mut Attempt) {
    const KEPT_BYTES: usize = 4096;
    let facts = attempt.result.as_ref().and_then(|result| result.get("ansible_facts"));
    if task.definition.module.kind == ModuleKind::SetFact
        && facts.is_some_and(|facts| jinja::weight(facts) > KEPT_BYTES)
    {
        secrets::remember_facts(task, attempt);
        attempt.result.iter_mut().for_each(|result| drop(result.remove("ansible_facts")));
        attempt.detail.arguments = None;
    }
}

/// Handles a loop whose items could not be rendered. The task's other arguments can still be
/// checked and listed.
async fn without_items(task: &TaskRun<'_>, error: RenderError) -> Attempt {
    let mut attempt = item::unrendered(task, error, &task.renderer);
    possible_inputs::record(task, &mut attempt, &with_unknown_item(task, task.step));
    let Some(step) = attempt.waits_for else { return attempt };
    let renderer = with_unknown_item(task, step);
    let mut attempt = validate::check(task, attempt, &renderer, true);
    fallback::check(task, &mut attempt, &renderer, true).await;
    preview::add_to(task, &mut attempt, &renderer).await;
    attempt
}

pub fn with_unknown_item(task: &TaskRun<'_>, waits_for: StepId) -> Renderer {
    let names = task.definition.repeat.iter().flat_map(|repeat| repeat.names());
    names.fold(task.renderer.clone(), |renderer, name| {
        renderer.with_local(&name, Binding::Unknown(waits_for))
    })
}

async fn ends_loop(
    task: &TaskRun<'_>,
    attempt: &Attempt,
    item: &Item<'_>,
) -> Result<Truth, RenderError> {
    match &task.definition.repeat {
        _ if attempt.detail.status == Status::Unreachable => Ok(Truth::Known(true)),
        Some(repeat) if !repeat.break_when.is_empty() => {
            render::conditions(task, &repeat.break_when, attempt, item).await
        }
        _ => Ok(Truth::Known(false)),
    }
}

/// Pauses between two items. A plan only checks the keyword.
async fn pause(task: &TaskRun<'_>, item: &Item<'_>) -> Result<(), Stop> {
    if task.run.is_interrupted(task.host) {
        return Err(Stop::Interrupted);
    }
    let Some(node) = task.definition.repeat.as_ref().and_then(|repeat| repeat.pause.as_ref())
    else {
        return Ok(());
    };
    let text = match keywords::value(Type::Line, "pause", Some(node), &item.renderer) {
        Ok(None) | Err(RenderError::Unknown(_)) => return Ok(()),
        Ok(Some(value)) => jinja::to_text(&value),
        Err(error) => return Err(error.into()),
    };
    let pause = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let invalid =
        || node.span.error("`pause` must be a number of seconds").hint("write `pause: 2`");
    let pause = pause.ok_or_else(invalid)?;
    if task.run.mode.permit().is_some() {
        task.sleep(pause).await?;
    }
    Ok(())
}

fn label(task: &TaskRun<'_>, item: &Item<'_>) -> Option<String> {
    let repeat = task.definition.repeat.as_ref()?;
    let label = repeat.label.as_ref().and_then(|label| item.renderer.node(label).ok());
    label.as_ref().or(item.iteration.get(&repeat.variable)).map(jinja::to_text)
}

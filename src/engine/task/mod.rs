//! Runs one task on one host.
//!
//! [`execute`] takes the task through its items (`loops`). Each item is rendered and perhaps retried
//! (`item`), and goes through rounds (`converge`) in which its module asks for probes (`observe`)
//! and decides. A plan then predicts the actions (`predict`), and an apply runs them (`act`, `send`),
//! if it can in one script with those of the next items (`combine`).

mod act;
mod ansible;
mod argument_cache;
pub(super) mod attempt;
mod collect;
mod combine;
mod combined;
mod consent;
mod converge;
mod decide;
mod digests;
mod fact_requests;
mod fallback;
mod fallback_state;
mod fetched;
mod files_used;
mod gather;
pub(super) mod grouping;
mod item;
mod listing;
mod look_ahead;
mod loops;
mod members;
mod meta;
mod notify;
mod observe;
pub(super) mod on_demand;
mod possible_inputs;
mod predict;
mod preview;
mod render;
mod result;
pub(super) mod run;
mod secrets;
mod send;
pub(super) mod task_run;
mod trace;
mod transcribe;
mod transcript;
pub(super) mod unknown_include;
mod upcoming;
mod validate;

use self::attempt::Attempt;
use self::task_run::TaskRun;
use crate::engine::job::keywords;
use crate::engine::outcome::record::{Certainty, LOOKUP_ON_CONTROLLER, Record, Status};
use crate::engine::schedule::Schedule;
use crate::engine::schedule::blocks::PossibleFailure;
use crate::engine::schedule::failures::FatalError;
use crate::engine::schedule::members::OwnReads;
use crate::engine::schedule::slots::Throttle;
use crate::modules::Type;
use crate::render::RenderError;

/// Runs the task, registers its result, notifies its handlers and records it. Returns whether the
/// host goes on.
pub async fn execute(task: TaskRun<'_>) -> bool {
    let (task, recorder) = (&task, &task.context.recorder);
    let (definition, settings) = (task.definition, &task.definition.settings);
    let Schedule { hosts, failures, handlers, .. } = &task.run.schedule;
    let throttle = task.run.alike_for_members(task.host, || throttle(task));
    if let Ok(throttle) = throttle {
        task.slots.take(throttle).await;
    }
    if task.run.is_interrupted(task.host) {
        return false;
    }
    recorder.observer.started(task.host, task.step);
    let start = recorder.elapsed();
    let own_reads = OwnReads::of(task.context, task.host);
    let mut attempts = match throttle {
        Ok(_) => loops::run_items(task).await,
        Err(error) => vec![Attempt::stopped(error.into())],
    };
    if task.run.mode.is_offline() {
        Box::pin(members::check(task, &attempts, own_reads)).await;
    }
    // Keywords such as `ignore_errors` are not checked for each member.
    let own_reads = OwnReads::of(task.context, task.host);
    attempts.iter_mut().for_each(|attempt| attempt.detail.is_uncounted = definition.meta.is_some());
    if let Some(first) = attempts
        .first_mut()
        .filter(|_| task.run.mode.is_plan() && task.renderer.reads().uses_controller)
    {
        first.detail.warnings.push(LOOKUP_ON_CONTROLLER.into());
    }
    let mut status = result::status(&attempts);
    let certainty = result::certainty(task, &attempts, status);
    if let Some(name) = &definition.register {
        task.set(name, &result::registered(task, &attempts, certainty));
    }

    let has_input_error = attempts.iter().any(|attempt| attempt.detail.has_input_error());
    let ignores_unreachable =
        || task.flag("ignore_unreachable", settings.ignore_unreachable.as_ref()) == Some(true);
    status = match status {
        Status::Failed if has_input_error => status,
        Status::Failed if task.ignores_errors() => Status::Ignored,
        Status::Failed if hand_to_rescue(task, &attempts, certainty) => Status::Rescued,
        Status::Unreachable if ignores_unreachable() => Status::Ignored,
        _ => status,
    };
    update_blocks(task, &attempts, status, certainty);
    let is_unreachable = |attempt: &Attempt| attempt.detail.status == Status::Unreachable;
    let notified = matches!(status, Status::Changed | Status::Unknown).then_some(certainty);
    if status != Status::Skipped
        && !status.stops_the_host()
        && !attempts.iter().any(is_unreachable)
        && let Err(stop) = handlers.notify(task.host, &task.notifies(), notified).await
    {
        attempts.push(Attempt::stopped(stop));
        status = result::status(&attempts);
    }
    let lost_own_host = |it: &Attempt| is_unreachable(it) && it.detail.delegate.is_none();
    if status != Status::Ignored && attempts.iter().any(lost_own_host) {
        hosts[task.host].set_unreachable();
    }
    // Offline, going on finds the other input errors too.
    let goes_on = !status.stops_the_host() && status != Status::Rescued
        || has_input_error && task.run.mode.is_offline();
    if !goes_on && failures.is_fatal(task.host, settings) {
        let values = (!has_input_error).then(|| result::failure(task, &attempts, certainty));
        failures.note_fatal(
            task.host,
            task.position,
            FatalError { step: task.step, status, values },
        );
    }
    task.run.members.set_apart(own_reads.members_in_doubt());
    secrets::remember(task, &attempts);
    let timing = Some(start..recorder.elapsed());
    task.run.record(Record { timing, ..result::record(task, attempts, status, certainty) });
    goes_on
}

/// Returns the task's `throttle`, if it can change something. `any_errors_fatal` and `run_once` are
/// checked here too, since nothing else would report an invalid value of them.
fn throttle<'a>(task: &TaskRun<'a>) -> Result<Option<Throttle<'a>>, RenderError> {
    let (settings, renderer) = (&task.definition.settings, &task.renderer);
    let is_fatal = settings.any_errors_fatal.as_ref();
    let limit = keywords::value(Type::Bool, "any_errors_fatal", is_fatal, renderer)
        .and_then(|_| {
            keywords::value(Type::Bool, "run_once", settings.run_once_if.as_ref(), renderer)
        })
        .and_then(|_| keywords::whole_number("throttle", settings.throttle.as_ref(), renderer));
    let limit = match limit {
        Err(RenderError::Unknown(_)) => None,
        limit => limit?.and_then(|limit| usize::try_from(limit).ok()),
    };
    let may_act = task.run.mode.permit().is_some() || task.may_run_in_a_plan();
    let limit = limit.filter(|limit| *limit > 0 && may_act);
    Ok(limit.zip(settings.throttle.as_ref()).map(|(limit, keyword)| Throttle {
        limit,
        play: task.job.playbook.step(task.step).play,
        step: task.step,
        position: task.position,
        keyword: &keyword.span,
    }))
}

/// Hands a failure to the nearest `rescue`. Returns whether there is one.
fn hand_to_rescue(task: &TaskRun<'_>, attempts: &[Attempt], certainty: Certainty) -> bool {
    let block = task.job.playbook.rescuer(task.position);
    let Some(block) = block.filter(|_| !task.context.interrupt.is_set()) else { return false };
    let failure = result::failure(task, attempts, certainty);
    // As in Ansible, a `run_once` task fails for all.
    task.hosts().for_each(|host| task.run.schedule.blocks.catch(host, block, &failure));
    true
}

/// Tells the blocks around the task whether it ran, and in a plan whether it may fail.
fn update_blocks(task: &TaskRun<'_>, attempts: &[Attempt], status: Status, certainty: Certainty) {
    let Schedule { blocks, failures, .. } = &task.run.schedule;
    let undecided_by = if let Certainty::Unknown(step) = certainty { Some(step) } else { None };
    let may_fail = certainty != Certainty::Definite
        || task.renderer.reads().unknown.is_some() && !task.definition.failed_when.is_empty()
        || attempts.iter().any(|attempt| attempt.detail.is_pending);
    let may_need_rescue = may_fail && task.run.mode.permit().is_none() && !task.ignores_errors();
    let block = task.job.playbook.rescuer(task.position).filter(|_| may_need_rescue);
    let is_result_unknown = attempts.iter().any(|attempt| attempt.result.is_none());
    let failure = PossibleFailure { step: task.step, is_result_unknown };
    for host in task.hosts() {
        if status != Status::Skipped {
            blocks.note_ran(host, task.position, undecided_by);
        }
        if let Some(block) = block {
            blocks.note_possible_failure(host, block, failure);
        }
    }
    if block.is_some() && failures.is_fatal(task.host, &task.definition.settings) {
        failures.note_possibly_fatal(task.job.stage(task.host, task.position), failure);
    }
}

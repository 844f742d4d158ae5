//! Runs one item of a task, and applies `changed_when`, `failed_when` and `until` to its result.

use std::time::Duration;

use super::attempt::Attempt;
use super::converge::converge;

use super::render::{self, Truth};
use super::task_run::TaskRun;
use super::{gather, grouping, listing, meta, notify, predict, transcribe, validate};
use crate::engine::job::keywords;
use crate::engine::job::prepare::{self, Background, Item, Prepared, Ready};
use crate::engine::job::target::Target;
use crate::engine::outcome::record::{POSSIBLE_ERROR, Status};
use crate::engine::outcome::stop::Stop;
use crate::engine::session::mode::Mode;
use crate::host::background;
use crate::modules::{Decision, Resource, Type, Work};
use crate::playbook::{PlaybookFile, Task};
use crate::render::jinja::Syntax;
use crate::render::{RenderError, Renderer};

pub async fn run_with_retries(task: &TaskRun<'_>, item: &Item<'_>) -> Attempt {
    let definition = task.definition;
    let mut tries = 0;
    loop {
        tries += 1;
        let mut attempt = try_once(task, item).await;
        if task.run.mode.is_offline() && attempt.waits_for == Some(task.step) {
            // There is no result to test, but the conditions can still name what does not exist.
            let until = definition.retry.as_ref().map_or(&[][..], |retry| &retry.until);
            for conditions in [&definition.changed_when[..], &definition.failed_when, until] {
                if let Err(error) = render::conditions(task, conditions, &attempt, item).await {
                    return Attempt::stopped(error.into());
                }
            }
        }
        if !attempt.has_result_to_test() {
            return attempt;
        }
        // As in Ansible, the lookups of the conditions run for each try, and those of the arguments once.
        item.renderer.reads().tries_before = tries - 1;
        let applied = apply_conditions(task, &mut attempt, item, tries).await;
        item.renderer.reads().tries_before = 0;
        let delay = match applied {
            Ok(None) => return attempt,
            Ok(Some(delay)) => delay,
            // A module that fails gives few fields, and its own message says more than their absence.
            Err(RenderError::Undefined(_))
                if attempt.detail.failure.is_some() && attempt.detail.reply.is_none() =>
            {
                return attempt;
            }
            Err(error) => return Attempt::stopped(error.into()),
        };
        if let Err(stop) = task.sleep(delay).await {
            return Attempt::stopped(stop);
        }
    }
}

async fn try_once(task: &TaskRun<'_>, item: &Item<'_>) -> Attempt {
    let prepare = || {
        let prepared = prepare::prepare(task.context, task.host, task.definition, &item.renderer)?;
        if let Prepared::Ready(_) = prepared {
            notify::resolve(task, &item.renderer)?;
        }
        Ok(prepared)
    };
    let ready = match render::in_step_with_others(task, prepare).await {
        Ok(Prepared::Skipped(condition)) => return Attempt::skipped(condition),
        Ok(Prepared::Ready(ready)) => ready,
        Err(error) => return unrendered(task, error, &item.renderer),
    };
    task.note_target(&ready.target, ready.is_on_controller, &item.renderer);
    let mut attempt = match work(task, &ready).await {
        Ok(attempt) => attempt,
        Err(mut stop) => {
            if let Some(sessions) = task.run.sessions {
                stop = sessions.explain(&ready.target, stop).await;
            }
            Attempt { is_cut_short: true, ..Attempt::stopped(stop) }
        }
    };
    if ready.background == Some(Background::Awaited) && !attempt.is_cut_short {
        attempt.set_result("started", true);
        attempt.set_result("finished", true);
    }
    let has_no_job = attempt.result.as_ref().is_some_and(|it| !it.contains_key("ansible_job_id"));
    if matches!(ready.background, Some(Background::Detached(_)))
        && has_no_job
        && attempt.detail.status == Status::Ok
    {
        attempt.set_result("ansible_job_id", background::UNNEEDED);
        attempt.set_result("started", true);
        attempt.set_result("finished", true);
    }
    let detail = &mut attempt.detail;
    if let Some(sessions) = task.run.sessions {
        // This also runs after a failure or an interrupt.
        for clean_up in task.clean_ups.take() {
            detail.warnings.extend(sessions.gateway.clean_up(clean_up).await);
        }
    }
    detail.actions = task.actions.take();
    detail.is_volatile = task.renderer.reads().volatile;
    if !task.job.review.is_none() {
        detail.pins.extend(ready.target.pins());
        detail.pins.push(ready.environment.as_str().to_owned());
        if let Some(Background::Detached(seconds)) = ready.background {
            detail.pins.push(format!("async {seconds}"));
        }
    }
    detail.delegate = task.delegate(&ready.target);
    if task.run.mode.is_offline() {
        detail.arguments = Some(listing::all_arguments(task, &item.renderer));
    }
    attempt
}

async fn work(task: &TaskRun<'_>, ready: &Ready) -> Result<Attempt, Stop> {
    task.run.schedule.handlers.resume(task.host, &task.notifies()).await?;
    if task.run.mode.is_plan() && ready.is_on_controller && !may_read_controller(task, ready) {
        if let Work::Gather(facts) = &ready.work {
            return Ok(gather::offline(task, facts));
        }
        predict::assume_anything(task, task.step, &task.renderer);
        return Ok(Attempt::unknown(
            task.step,
            "it runs on the controller, where a plan only reads files".into(),
        ));
    }
    match (&ready.work, task.run.sessions, task.run.mode) {
        (Work::Local(Ok(decision)), ..) => {
            if task.definition.meta.is_some() {
                Box::pin(meta::act(task, &ready.target)).await;
            }
            let mut attempt = task.adopt(Decision::clone(decision));
            if let Some(group) = &decision.grouping {
                grouping::add(task, group, &mut attempt)?;
            }
            Ok(attempt)
        }
        (Work::Local(Err(message)), None, _) if checks_version_of_ansible(task.definition) => {
            let mut attempt = Attempt::unknown(task.step, String::new());
            attempt.detail.warnings.push(format!("{POSSIBLE_ERROR}{message}"));
            Ok(attempt)
        }
        (Work::Local(Err(message)), ..) => {
            let earlier = task.renderer.reads().expected_after;
            Ok(Attempt::failed_unless_prevented(message.clone(), earlier))
        }
        (Work::Gather(facts), None, _) => Ok(gather::offline(task, facts)),
        (Work::Gather(_), _, Mode::Script(_, system)) => Ok(transcribe::assume_facts(task, system)),
        (Work::Gather(facts), Some(sessions), _) => {
            task.unless_interrupted(gather::gather(task, sessions, ready, facts)).await?
        }
        (Work::Resource(resource), None, _) => {
            task.leave_fact_unknown(task.step, &task.renderer);
            if ready.is_on_controller {
                task.run.fetched.plan_any_change(task.position);
            }
            plan_fetch(task, resource.as_ref());
            Ok(Attempt::unknown(task.step, String::new()))
        }
        (Work::Resource(resource), Some(sessions), Mode::Script(_, system)) => {
            let work = transcribe::transcribe(task, sessions, system, ready, resource.as_ref());
            task.unless_interrupted(Box::pin(work)).await?
        }
        (Work::Resource(resource), Some(sessions), _) => {
            let attempt = converge(task, sessions, ready, resource.as_ref()).await?;
            if attempt.detail.is_pending
                || attempt.waits_for.is_some()
                || task.renderer.reads().expected_after.is_some()
            {
                plan_fetch(task, resource.as_ref());
            }
            Ok(attempt)
        }
    }
}

/// Such a check is about the program and not about the playbook or the inventory. So an offline run
/// only warns that it fails, and goes on to check the rest.
fn checks_version_of_ansible(task: &Task) -> bool {
    let asserted =
        task.arguments.iter().filter(|it| it.param.kind == Type::Expressions).map(|it| &it.node);
    let mut conditions =
        asserted.chain(task.settings.when.iter().flat_map(|(_, conditions)| conditions));
    conditions.any(|it| {
        validate::words_in_jinja(it, Syntax::Expression)
            .iter()
            .any(|word| word == "ansible_version")
    })
}

/// A plan must be safe on a playbook that nobody has reviewed. So on the controller it uses no `sudo`,
/// and decides only the modules whose probes open no connection and run no program of the playbook's.
fn may_read_controller(task: &TaskRun<'_>, ready: &Ready) -> bool {
    let module = task.definition.module;
    let only_reads_files = module.edits_a_file()
        || ["command", "shell", "file", "stat", "slurp", "setup"].contains(&module.name());
    only_reads_files && ready.target.become_user().is_none()
}

/// Notes that an apply may write the resource's file on the controller, if it has one.
fn plan_fetch(task: &TaskRun<'_>, resource: &dyn Resource) {
    if let (Some(path), None) = (resource.file_on_controller(), task.run.mode.permit()) {
        task.run.fetched.plan(path, task.position);
    }
}

/// Returns the result of a task whose rendering ended in `error`. It is a failure if the task is
/// invalid, and unknown if it reads what an earlier step has yet to give.
pub fn unrendered(task: &TaskRun<'_>, error: RenderError, renderer: &Renderer) -> Attempt {
    let (definition, settings) = (task.definition, &task.definition.settings);
    let expected_after = renderer.reads().expected_after.filter(|_| task.run.mode.is_plan());
    let is_undefined = |error: &RenderError| matches!(error, RenderError::Undefined(_));
    let mut lacks_variable = is_undefined(&error);
    let (waits_for, possible_error) = match (error, settings.first_false(renderer)) {
        (RenderError::Unknown(step), Err(_)) => {
            match task.ready(renderer).inspect_err(|it| lacks_variable = is_undefined(it)) {
                Err(RenderError::Invalid(error) | RenderError::Undefined(error))
                    if definition.repeat.is_none() && task.awaited_fetch().is_none() =>
                {
                    (step, Some(error))
                }
                Ok(Ready { work: Work::Resource(resource), .. }) => {
                    plan_fetch(task, resource.as_ref());
                    (step, None)
                }
                _ => (step, None),
            }
        }
        (RenderError::Unknown(step), _) => (step, None),
        (
            RenderError::Invalid(error) | RenderError::Undefined(error),
            Err(RenderError::Unknown(step)),
        ) => (step, Some(error)),
        // A result such as `stat`'s may gain the field once the earlier step has run.
        (RenderError::Undefined(error), _)
            if expected_after.is_some() && Renderer::is_of_a_missing_field(&error) =>
        {
            (expected_after.unwrap_or(task.step), Some(error))
        }
        (error, _) => {
            task.set_unknown(task.step, renderer);
            return Attempt::stopped(error.into());
        }
    };
    let target = note_possible_target(task, renderer);
    predict::assume_anything(task, waits_for, renderer);
    notify::assume_any(task, renderer);
    grouping::assume(task, renderer);
    meta::assume(task, waits_for);
    let mut attempt = Attempt::unknown(waits_for, String::new());
    let (detail, is_offline) = (&mut attempt.detail, task.run.mode.is_offline());
    match target {
        Ok(target) => {
            detail.delegate = task.delegate(&target);
            if task.is_reviewed_plan() {
                detail.inputs.extend(target.pins());
            }
        }
        Err(_)
            if settings.delegate_to.is_some() && !definition.module.is_local() && !is_offline =>
        {
            detail.warnings.push("it may run on any host: `delegate_to` is not known yet".into());
        }
        Err(_) => {}
    }
    // The task may never run, so only what looks like a typo is an error already. A variable is not
    // among those, since a role often has similar names of which a site sets only some.
    let is_meant = !settings.is_speculative || settings.undecided_by(renderer).is_none();
    match possible_error.filter(|_| is_meant) {
        Some(error) if error.is_near_miss() && !lacks_variable => {
            return Attempt::stopped(error.into());
        }
        Some(error) if error.is_near_miss() => detail.warnings.push(format!(
            "{POSSIBLE_ERROR}{}; {}",
            error.message,
            error.hint.unwrap_or_default()
        )),
        Some(error) => detail.warnings.push(format!("{POSSIBLE_ERROR}{}", error.message)),
        None => {}
    }
    if is_offline {
        detail.arguments = Some(listing::all_arguments(task, renderer));
    }
    attempt
}

/// Returns where a task that cannot be rendered would run.
pub fn note_possible_target(
    task: &TaskRun<'_>,
    renderer: &Renderer,
) -> Result<Target, RenderError> {
    task.target(renderer).inspect(|target| {
        let is_on_controller = target.destination.is_local && may_be_on_controller(task.definition);
        task.note_target(target, is_on_controller, renderer);
    })
}

/// Shipped tasks never run there, though a host with a local connection may stand for the gateway.
fn may_be_on_controller(task: &Task) -> bool {
    !task.module.is_local() && !PlaybookFile::is_shipped(task.module_span.source())
}

/// Applies the task's own conditions. Returns the delay, if the task is to be tried again.
async fn apply_conditions(
    task: &TaskRun<'_>,
    attempt: &mut Attempt,
    item: &Item<'_>,
    tries: u64,
) -> Result<Option<Duration>, RenderError> {
    let definition = task.definition;
    if !definition.changed_when.is_empty() {
        // What runs is shown, even if it counts as no change.
        attempt.detail.is_message |= attempt.result.is_none();
        match render::conditions(task, &definition.changed_when, attempt, item).await? {
            Truth::Known(changed) => attempt.conclude(changed, attempt.detail.failure.clone()),
            Truth::Unknown(step) => {
                (attempt.detail.status, attempt.detail.changed) = (Status::Unknown, false);
                attempt.waits_for = Some(step);
                return Ok(None);
            }
        }
    }
    if !definition.failed_when.is_empty() {
        let failed = render::conditions(task, &definition.failed_when, attempt, item).await?;
        if let Truth::Known(failed) = failed {
            attempt.set_result("failed_when_result", failed);
        }
        match failed {
            Truth::Known(true) if attempt.detail.failure.is_some() => {}
            Truth::Known(true) => attempt.fail("`failed_when` is true".into()),
            Truth::Known(false) | Truth::Unknown(_) => {
                attempt.conclude(attempt.detail.changed, None)
            }
        }
    }
    let Some(retry) = &definition.retry else { return Ok(None) };
    attempt.set_result("attempts", tries);
    let is_done = match &retry.until[..] {
        [] => attempt.detail.failure.is_none(),
        until => {
            !matches!(render::conditions(task, until, attempt, item).await?, Truth::Known(false))
        }
    };
    if is_done {
        return Ok(None);
    }
    if task.run.mode.permit().is_none() {
        *attempt = Attempt::unknown(task.step, "it would be tried again until it succeeds".into());
        return Ok(None);
    }
    let number = |name, node| keywords::whole_number(name, node, &item.renderer);
    if tries <= number("retries", retry.retries.as_ref())?.unwrap_or(3) {
        return Ok(Some(Duration::from_secs(number("delay", retry.delay.as_ref())?.unwrap_or(5))));
    }
    // Ansible leaves the last try out of the count when it gives up.
    attempt.set_result("attempts", tries - 1);
    let failure = attempt.detail.failure.as_ref();
    let cause = failure.map_or("`until` is still false", |failure| &failure.message);
    attempt.fail(format!("{cause}, after {tries} attempts"));
    Ok(None)
}

//! Sends the file changes of consecutive items and tasks as one script, with one sync of the journal.
//!
//! Each later item is decided against what the earlier ones are predicted to leave, as in a plan. It
//! is included only if nothing but a failure of those could make it decide otherwise. When its turn
//! comes, it reports the decision that was sent. The script stops at the first failure.

use std::rc::Rc;

use super::attempt::Attempt;
use super::combined::{Fate, Ran, Sent};
use super::decide::{decide_now, note_files};
use super::task_run::{TaskRun, TaskSession};
use super::upcoming::{Upcoming, UpcomingItem};
use super::{act, consent, look_ahead, send, trace};
use crate::engine::job::prepare::{Prepared, Ready};
use crate::engine::outcome::record::Failure;
use crate::engine::outcome::stop::Stop;
use crate::engine::session::journal;
use crate::engine::session::mode::Permit;
use crate::engine::session::orphans::{self, check_lock_was_kept};
use crate::host::Action;
use crate::host::files::{Found, changed_path};
use crate::modules::{Decision, Resource, Work};
use crate::playbook::{EdgeKind, StepKind, Task};
use crate::remote::{Reply, Script};
use crate::render::OtherHosts;
use crate::sh;
use crate::source::inputs;
use crate::step::StepId;

/// These bound what goes on after an interrupt, and how long the first task is not reported.
const MAX_ITEMS: usize = 100;
const MAX_SCRIPT_BYTES: usize = 1 << 19;

/// An item whose decision is part of the script.
struct Part<'run> {
    /// It is `None` for the item that sends the script.
    task: Option<Rc<TaskRun<'run>>>,
    number: usize,
    decision: Decision,
    opened: Vec<Found>,
    /// The first and the last of the script's commands that it relies on.
    commands: (usize, usize),
}

/// One action of the script.
struct Command {
    action: Action,
    /// The exports of its task's `environment`.
    environment: Script,
    /// Whether it stands for several writes of one file.
    is_merged: bool,
}

/// Sends the decision with those that follow it. Returns `None`, and has done nothing, if none does.
pub async fn send_with_later_items(
    task: &TaskRun<'_>,
    _: Permit,
    session: &TaskSession<'_>,
    resource: &dyn Resource,
    decision: &Decision,
) -> Result<Option<Fate>, Stop> {
    let is_first_fit = task.position == task.step
        && is_plain_task(task.definition)
        && task.definition.register.is_none()
        && is_plain_resource(resource, session.ready)
        && is_plain_decision(session, decision);
    if !is_first_fit {
        return Ok(None);
    }
    task.run.schedule.handlers.announce(task.host, &task.notifies()).await?;
    let prelude = send::prelude(task, session).await;
    if task.context.interrupt.is_set() {
        return Err(Stop::Interrupted);
    }
    let Some((parts, commands)) = gather(task, session, decision) else { return Ok(None) };

    task.context.recorder.note_action();
    session.access.machine.has_just_acted.set(true);
    for part in &parts {
        let own = part.task.as_deref().unwrap_or(task);
        part.decision
            .actions
            .iter()
            .for_each(|it| trace::action(own, &session.access.host_name, it));
    }
    let script = sh!(prelude, script(task, session, &commands));
    let reply = session.access.run(&script, None, session.deadline).await;
    let reply = reply.and_then(check_lock_was_kept);
    let is_whole = reply.as_ref().is_ok_and(|reply| reply.succeeded());
    for (user, state) in session.access.machine.states.borrow_mut().iter_mut() {
        if !is_whole || *user != session.access.user {
            state.forget();
        }
    }
    let reply = reply.inspect_err(|_| {
        decision.actions.iter().for_each(|action| task.record_action(action));
        let later = parts.iter().skip(1).filter(|part| !part.decision.actions.is_empty());
        task.run.combined.note_unconfirmed(task.context.host_name(task.host), later.count());
    })?;

    let fates = fates(task, parts, &commands, reply);
    let mut fates = fates.into_iter();
    let own = fates.next().map(|(.., fate)| fate);
    task.run.combined.expect(task.host, fates);
    Ok(own)
}

/// Returns what has become of each part, up to the first that is not done.
fn fates(
    task: &TaskRun<'_>,
    parts: Vec<Part<'_>>,
    commands: &[Command],
    mut reply: Reply,
) -> Vec<Sent> {
    let dots = std::mem::take(&mut reply.stdout).iter().filter(|byte| **byte == b'.').count();
    let (done, conflict) = (dots.saturating_sub(1), changed_path(&reply));
    let failed = commands.get(done).filter(|_| dots > 0 && conflict.is_none());
    let mut fates = Vec::new();
    for Part { task: own, number, decision, opened, commands: (first, last) } in parts {
        let step = own.map_or(task.step, |own| own.step);
        let mut run = Box::new(Ran { decision, opened, failure: None });
        if reply.succeeded() || last < done {
            fates.push((step, number, Fate::Ran(run)));
            continue;
        }
        let is_own = |path: &String| {
            let mut actions = run.decision.actions.iter();
            actions.any(|action| matches!(action, Action::File(it) if it.path.as_str() == path))
        };
        // It takes a second run to tell which of several writes, or whose journal entry, has failed.
        let fate = if failed.is_some_and(|command| !command.is_merged) {
            run.failure = Some((done - first, reply));
            Fate::Ran(run)
        } else {
            let conflict = conflict.filter(is_own).map(|path| (path, run.decision.actions));
            Fate::Again { conflict, is_partly_done: first < done || failed.is_some() }
        };
        fates.push((step, number, fate));
        break;
    }
    fates
}

/// Reports an item whose actions have run.
pub fn report(task: &TaskRun<'_>, Ran { decision, opened, failure }: Ran) -> Attempt {
    note_files(task, &opened, Some(&decision));
    let begun = failure.as_ref().map_or(decision.actions.len(), |(at, _)| at + 1);
    decision.actions.iter().take(begun).for_each(|action| task.record_action(action));
    task.renderer.reads().volatile |= decision.is_volatile;
    let failure = failure.and_then(|(at, reply)| {
        let action = decision.actions.get(at)?;
        let message = act::why_it_failed(action, &reply);
        Some((Failure { message, command: Some(action.describe()), input: None }, reply))
    });
    let mut attempt = task.adopt(decision);
    if let Some((failure, reply)) = failure {
        attempt.detail.diffs.clear();
        attempt.detail.reply = Some(reply);
        attempt.conclude(false, Some(failure));
    }
    attempt
}

/// Returns the parts and their commands, and leaves the host's state as they are predicted to.
fn gather<'run>(
    task: &TaskRun<'run>,
    session: &TaskSession<'_>,
    first: &Decision,
) -> Option<(Vec<Part<'run>>, Vec<Command>)> {
    let may_enter = |step| follows_directly(task, step);
    let mut upcoming = Upcoming::after(task, &may_enter, |_| true)
        .map_while(|item| {
            let UpcomingItem { task: own, number, prepared } = item;
            let is_settled = inputs::take_refused().is_empty()
                && own.renderer.reads().other_hosts == OtherHosts::None
                && own.renderer.reads().wanted_facts.is_empty();
            match prepared.ok().filter(|_| is_settled)? {
                Prepared::Skipped(_) => own.definition.register.is_none().then_some(None),
                Prepared::Ready(ready) => match &ready.work {
                    Work::Resource(resource)
                        if ready.target.is_same_login(&session.ready.target)
                            && is_plain_resource(resource.as_ref(), &ready) =>
                    {
                        Some(Some((own, number, ready)))
                    }
                    _ => None,
                },
            }
        })
        .flatten()
        .peekable();
    upcoming.peek()?;

    let (mut parts, mut commands, mut bytes) = (Vec::new(), Vec::new(), 0);
    let mut add = |own, number, (decision, opened): (Decision, _), environment: &Script| {
        let mut start = None;
        for action in &decision.actions {
            session.access.with_state(|state| state.after_running(action));
            bytes += action.script().as_str().len();
            push(&mut commands, action, environment);
            start.get_or_insert(commands.len() - 1);
        }
        let last = commands.len().saturating_sub(1);
        parts.push(Part {
            task: own,
            number,
            decision,
            opened,
            commands: (start.unwrap_or(last), last),
        });
        parts.len() < MAX_ITEMS && bytes < MAX_SCRIPT_BYTES
    };
    let mut has_room =
        add(None, task.item.get(), (first.clone(), Vec::new()), &session.ready.environment);
    while has_room && let Some((own, number, ready)) = upcoming.next() {
        let Some(decided) = decide(&own, session, &ready) else { break };
        // What comes next may read the result.
        let registers = own.definition.register.is_some();
        has_room = add(Some(own), number, decided, &ready.environment) && !registers;
    }
    Some((parts, commands))
}

/// Only the last of several writes to one file is made, so that it never has a state in between.
fn push(commands: &mut Vec<Command>, action: &Action, environment: &Script) {
    if let Some(Command { action: Action::File(last), is_merged, .. }) = commands.last_mut()
        && let Action::File(file) = action
        && let Some(both) = last.overwritten_by(file)
    {
        (**last, *is_merged) = (both, true);
    } else {
        commands.push(Command {
            action: action.clone(),
            environment: environment.clone(),
            is_merged: false,
        });
    }
}

/// Returns a later item's decision, unless it needs a probe or may not be sent.
fn decide(
    task: &TaskRun<'_>,
    session: &TaskSession<'_>,
    ready: &Ready,
) -> Option<(Decision, Vec<Found>)> {
    let Work::Resource(resource) = &ready.work else { return None };
    let decided = decide_now(session, resource.as_ref(), task.first_round(false));
    let decision = decided.decision.ok()?;
    let reach = task.job.reaches[task.job.playbook.step(task.step).play].as_ref();
    let (module, host) = (task.definition.module.name(), (ready.target.host, &*ready.target.name));
    let is_allowed = reach
        .is_none_or(|it| it.check(module, host, false, &decision.actions).is_ok())
        && consent::is_approved(task, &decision.actions);
    (is_allowed && is_plain_decision(session, &decision)).then_some((decision, decided.opened))
}

/// Whether the host takes this step right after the one before it, whatever other hosts do.
fn follows_directly(first: &TaskRun<'_>, step: StepId) -> bool {
    let (job, earlier) = (first.job, StepId(step.0 - 1));
    let StepKind::Task(task) = &job.playbook.step(step).kind else { return false };
    // A handler is written to the journal before its first change, so only the first task's may come.
    let is_announced = task.notifies.iter().all(|it| first.definition.notifies.contains(it));
    !first.has_failed_item.get()
        && job.playbook.step(earlier).task().is_none_or(|it| it.register.is_none())
        && (step.is_deferred() || job.graph.before(step).eq([(earlier, &EdgeKind::Follows)]))
        && !first.run.schedule.failures.is_checkpoint(earlier)
        && task.settings.branch_conditions == first.definition.settings.branch_conditions
        && (!job.runs(step) || is_plain_task(task) && is_announced)
}

/// Whether the task has no keyword that judges its result, or that decides when or how it runs.
fn is_plain_task(task: &Task) -> bool {
    let settings = &task.settings;
    task.retry.is_none()
        && task.changed_when.is_empty()
        && task.failed_when.is_empty()
        && task.notifies_by_name.is_empty()
        && task.fallback.is_none()
        && task.time_limit.is_none()
        && task.repeat.as_ref().is_none_or(|it| it.pause.is_none() && it.break_when.is_empty())
        && !settings.run_once
        && [&settings.delegate_to, &settings.check_mode, &settings.timeout, &settings.throttle]
            .iter()
            .all(|keyword| keyword.is_none())
}

fn is_plain_resource(resource: &dyn Resource, ready: &Ready) -> bool {
    look_ahead::is_possible(resource)
        && !resource.reads_live_state()
        && resource.connection_wait().is_none()
        && !ready.is_on_controller
}

fn is_plain_decision(session: &TaskSession<'_>, decision: &Decision) -> bool {
    !(decision.recheck
        || decision.is_preparation
        || decision.has_more_rounds
        || decision.is_undoing)
        && decision.facts.is_empty()
        && decision.variables.is_empty()
        && decision.definitions.is_empty()
        && session
            .access
            .with_state(|state| decision.actions.iter().all(|it| state.can_combine(it)))
}

/// It prints a dot once the journal is written, and one for each command that has succeeded.
fn script(task: &TaskRun<'_>, session: &TaskSession<'_>, commands: &[Command]) -> Script {
    let actions = Vec::from_iter(commands.iter().map(|command| &command.action));
    let (run, origin) = (&task.context.id, task.job.origin);
    let (entry, ahead) = session
        .access
        .with_state(|state| journal::append_combined(&state.identity, run, origin, &actions));
    let mut script = sh!(journal::checks_before(actions), entry, "printf .\n");
    // An action stands in no condition, where the shell would ignore its `set -e`.
    for (Command { action, environment, .. }, ahead) in commands.iter().zip(ahead) {
        script.line(sh! {
            ahead, "(", orphans::traps(), environment, action.script(), "\n)\n",
            "status=$?; [ $status = 0 ] || exit $status; printf .",
        });
    }
    script
}

//! What a plan does with a decision in place of running it, and what `check_mode` makes of that.

use super::act::is_command;
use super::attempt::Attempt;
use super::digests;
use super::task_run::{TaskRun, TaskSession};
use crate::engine::outcome::record::Status;
use crate::engine::session::mode::Permit;
use crate::host::{Action, Footprint, Site};
use crate::modules::Decision;
use crate::render::Renderer;
use crate::step::StepId;

/// A plan runs a command that asks for it, if the operator agrees. It runs nothing else, since
/// any other action is made for the host as the plan predicts it, and not as it is.
pub fn permit_in_a_plan(
    task: &TaskRun<'_>,
    session: &TaskSession<'_>,
    actions: &[Action],
) -> Option<Permit> {
    (task.may_run_in_a_plan() && !actions.is_empty() && actions.iter().all(is_command)).then(|| {
        let mut reads = task.renderer.reads();
        reads.expected_after = reads.expected_after.max(session.access.machine.last_planned.get());
        task.context.recorder.note_actor(session.ready.target.host, &session.access.user);
        Permit
    })
}

/// Under `check_mode: true`, a task says what it would do, and never does it.
pub fn in_check_mode(task: &TaskRun<'_>, decision: Decision) -> Attempt {
    if decision.actions.iter().any(is_command) {
        return Attempt::skipped("not check_mode".into());
    }
    let has_actions = !decision.actions.is_empty();
    let mut attempt = task.adopt(decision);
    attempt.detail.is_pending = false;
    let warning = "`check_mode` keeps this from being done";
    attempt.detail.warnings.extend(has_actions.then(|| warning.into()));
    attempt
}

/// Makes the plan's later tasks see what this one would leave.
pub fn plan(task: &TaskRun<'_>, session: &TaskSession<'_>, mut decision: Decision) -> Attempt {
    let access = &session.access;
    let changes_host = decision.actions.iter().any(|action| action.site() == Site::Host);
    for (user, state) in access.machine.states.borrow_mut().iter_mut() {
        if *user == access.user {
            decision.actions.iter().for_each(|action| state.plan(action, task.step));
            decision.leaves.drain(..).for_each(|(probe, left)| state.predict(probe, left));
        } else if changes_host {
            state.plan_unseen(Footprint::Anything, task.step);
        }
    }
    if changes_host {
        access.machine.last_planned.set(Some(task.step));
        task.context.recorder.note_actor(session.ready.target.host, &access.user);
    }
    decision.actions.iter().for_each(|action| task.record_action(action));
    for action in decision.actions.iter().filter(|_| task.is_on_controller.get()) {
        match action {
            Action::File(file) => task.run.fetched.plan(file.path.as_str(), task.position),
            _ => task.run.fetched.plan_any_change(task.position),
        }
    }
    let has_output = decision.actions.iter().any(is_command);
    let names_backup = decision.actions.iter().any(|action| action.backup_suffix().is_some());
    let reads_output = decision.actions.iter().any(|action| action.output_reader().is_some());
    let digests = digests::of_content(task, &decision);
    let mut attempt = task.adopt(decision);
    attempt.detail.arguments = digests;
    attempt.result.take_if(|_| has_output || names_backup || reads_output);
    let is_unpredicted = task.check_mode() == Some(false) || task.definition.fallback.is_some();
    if attempt.detail.is_pending && is_unpredicted {
        (attempt.detail.status, attempt.detail.changed) = (Status::Unknown, false);
        (attempt.waits_for, attempt.result) = (Some(task.step), None);
        let advice = "it asks to be run in a plan, which --allow-commands permits";
        attempt
            .detail
            .warnings
            .extend((has_output && !task.is_on_controller.get()).then(|| advice.into()));
    }
    attempt
}

/// Makes the plan's later tasks allow for a task that may run with inputs which are still unknown,
/// and so may do anything.
pub fn assume_anything(task: &TaskRun<'_>, waits_for: StepId, renderer: &Renderer) {
    let definition = task.definition;
    task.set_unknown(waits_for, renderer);
    if task.is_on_controller.get() {
        task.run.fetched.plan_any_change(task.position);
    }
    task.leave_fact_unknown(waits_for, renderer);
    let own_host = |_| task.context.targets().on_host(task.host, &definition.settings, renderer);
    if let Some(sessions) = task.run.sessions_of_a_plan()
        && !definition.module.is_local()
        && let Ok(target) = task.target(renderer).or_else(own_host)
    {
        let machine = sessions.fleet.machine(&target.destination);
        machine.last_planned.set(Some(task.step));
        machine.plan_any_change(task.step);
        let user = machine.user(&target.run_as).unwrap_or_default();
        task.context.recorder.note_actor(target.host, &user);
    }
}

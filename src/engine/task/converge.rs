//! Brings one resource to its wanted state: observes, decides, and then plans or acts, in as many
//! rounds as the module needs.

use tokio::time::Instant;

use super::act::{Acted, act, after_disconnect};
use super::attempt::Attempt;
use super::combined::Fate;
use super::consent::{Approved, Consent};
use super::task_run::{TaskRun, TaskSession};
use super::{combine, observe, predict};
use crate::engine::job::prepare::Ready;
use crate::engine::outcome::record::Status;
use crate::engine::outcome::stop::Stop;
use crate::engine::session::{Sessions, wait};
use crate::host::{Action, Halt, Site};
use crate::modules::{Decision, Resource};

/// How often a task is decided again because another program has changed its file.
const MAX_CONFLICTS: usize = 10;

pub async fn converge(
    task: &TaskRun<'_>,
    sessions: &Sessions<'_>,
    ready: &Ready,
    resource: &dyn Resource,
) -> Result<Attempt, Stop> {
    let (mut consent, mut conflicts, mut is_partly_done) = (Consent::default(), 0, false);
    let mut may_combine = true;
    match task.run.combined.take(task.host, task.step, Some(task.item.get())) {
        Some(Fate::Ran(ran)) => return Ok(combine::report(task, *ran)),
        Some(Fate::Again { conflict, is_partly_done: has_changed }) => {
            (may_combine, is_partly_done) = (false, has_changed);
            conflict.into_iter().for_each(|(path, actions)| consent.note_conflict(path, &actions));
        }
        None => {}
    }
    let target = &ready.target;
    if let Some(wait) = resource.connection_wait() {
        task.unless_interrupted(Box::pin(wait::for_connection(sessions, target, wait))).await??;
    }
    let access = if resource.needs_its_host() {
        let access = task.unless_interrupted(sessions.access(target)).await??;
        sessions.locks.wait_for_orphans(&access, target.host).await?;
        access
    } else {
        task.unless_interrupted(sessions.gateway.access()).await??
    };
    let session = TaskSession::new(sessions, access, ready);
    // Ansible runs its own modules in its own check mode.
    let is_check_mode = task.check_mode() == Some(true) && task.definition.fallback.is_none();
    let permit = task.run.mode.permit().filter(|_| !is_check_mode);
    let mut round = task.first_round(permit.is_none());
    let mut waiting_since: Option<Instant> = None;
    // A change that has been made, and that the module wants to see in force.
    let mut to_recheck: Option<Attempt> = None;
    let mut earlier_rounds: Option<Attempt> = None;
    let is_live = resource.reads_live_state() || !resource.needs_its_host();
    let mut must_observe_again = (task.definition.retry.is_some() || is_live) && permit.is_some();
    loop {
        let exclusive = session.access.machine.exclusive.lock().await;
        if std::mem::replace(&mut must_observe_again, true) {
            session.access.with_state(|state| state.forget());
        }
        let (decided, expected_after) =
            task.unless_interrupted(observe::decide(task, &session, resource, round)).await??;
        let decision = match decided {
            Ok(decision) => decision,
            Err(Halt::NotYet { waiting_for, .. }) if round.planning => {
                return Ok(planned_wait(&waiting_for));
            }
            Err(Halt::NotYet { waiting_for, .. })
                if round.overdue || Instant::now() >= session.deadline.at =>
            {
                return Ok(Attempt::failed(format!("gave up waiting for {waiting_for}")));
            }
            Err(Halt::NotYet { waiting_for, interval, timeout }) => {
                drop(exclusive);
                if waiting_since.is_none() && !task.is_secret() {
                    task.context.recorder.observer.waiting(task.host, &waiting_for);
                }
                let since = *waiting_since.get_or_insert_with(Instant::now);
                task.sleep(interval.min(timeout.saturating_sub(since.elapsed()))).await?;
                round.waited = since.elapsed();
                round.overdue = round.waited >= timeout;
                continue;
            }
            Err(Halt::Fail(why)) => {
                let attempt = Attempt::failed_unless_prevented(why, expected_after);
                if let Some(step) = attempt.waits_for {
                    predict::assume_anything(task, step, &task.renderer);
                }
                return Ok(attempt);
            }
            Err(Halt::Refuse(why)) => return Ok(Attempt::failed(why)),
            Err(Halt::Unobserved) => {
                return Err(Stop::Failed("the host keeps changing while it is read".into()));
            }
        };
        task.renderer.reads().volatile |= decision.is_volatile;
        if let Some(attempt) = to_recheck {
            return Ok(rechecked(attempt, decision));
        }
        if is_check_mode {
            return Ok(predict::in_check_mode(task, decision));
        }
        if ready.is_on_controller
            && decision.actions.iter().any(|it| matches!(it, Action::Reboot(_)))
        {
            return Ok(Attempt::failed("the controller cannot be rebooted by its own run".into()));
        }
        if let Some(reach) = &task.job.reaches[task.job.playbook.step(task.step).play] {
            let (module, host) = (task.definition.module.name(), (target.host, &*target.name));
            reach
                .check(module, host, ready.is_on_controller, &decision.actions)
                .map_err(Stop::Failed)?;
        }
        let Some(permit) = permit else {
            return Ok(match predict::permit_in_a_plan(task, &session, &decision.actions) {
                Some(permit) => match act(task, permit, &session, decision, exclusive).await? {
                    Acted::Done(attempt) => *attempt,
                    Acted::Conflict { path, .. } => keeps_changing(&path),
                },
                None => predict::plan(task, &session, decision),
            });
        };
        if decision.actions.is_empty() {
            let mut attempt = task.adopt(decision);
            if is_partly_done && attempt.detail.status == Status::Ok {
                attempt.conclude(true, None);
            }
            return Ok(merged(earlier_rounds, attempt));
        }
        if let Approved::JustNow = consent.check(task, &decision).await? {
            continue;
        }
        let changes_host = decision.actions.iter().any(|action| action.site() == Site::Host);
        if changes_host && sessions.locks.take(permit, &session.access, target.host).await? {
            continue;
        }
        if std::mem::take(&mut may_combine) {
            let sent = combine::send_with_later_items(task, permit, &session, resource, &decision);
            match Box::pin(sent).await {
                Ok(None) => {}
                Ok(Some(Fate::Ran(ran))) => return Ok(combine::report(task, *ran)),
                Ok(Some(Fate::Again { conflict, is_partly_done: has_changed })) => {
                    is_partly_done = has_changed;
                    conflict.into_iter().for_each(|(path, all)| consent.note_conflict(path, &all));
                    continue;
                }
                Err(stop) if stop.is_disconnect() => {
                    drop(exclusive);
                    return Err(after_disconnect(&session, &decision.actions[0], stop).await);
                }
                Err(stop) => return Err(stop),
            }
        }
        let Decision { recheck, is_preparation, has_more_rounds, .. } = decision;
        let attempt = match act(task, permit, &session, decision, exclusive).await? {
            Acted::Done(attempt) => *attempt,
            Acted::Conflict { path, .. } if conflicts == MAX_CONFLICTS => {
                return Ok(keeps_changing(&path));
            }
            Acted::Conflict { path, decision, has_changed_something } => {
                conflicts += 1;
                is_partly_done |= has_changed_something;
                consent.note_conflict(path, &decision.actions);
                continue;
            }
        };
        if attempt.detail.failure.is_some() {
            return Ok(attempt);
        } else if is_preparation && !round.prepared {
            round.prepared = true;
        } else if has_more_rounds {
            (earlier_rounds, round.acted) = (Some(merged(earlier_rounds, attempt)), true);
        } else if recheck {
            (to_recheck, waiting_since) = (Some(attempt), None);
            (round.acted, round.overdue) = (true, false);
        } else {
            return Ok(attempt);
        }
    }
}

fn planned_wait(waiting_for: &str) -> Attempt {
    let decision =
        Decision { is_message: true, ..Decision::unchanged(format!("wait for {waiting_for}")) };
    let mut attempt = Attempt { result: None, ..Attempt::decided(decision) };
    attempt.detail.is_pending = true;
    attempt
}

/// `decision` is what the module decides now that the attempt's change has been made.
fn rechecked(mut attempt: Attempt, decision: Decision) -> Attempt {
    if !decision.actions.is_empty() {
        let left = decision.summary;
        return Attempt::failed(format!("the change did not take effect; still to do: {left}"));
    }
    attempt.detail.warnings.extend(decision.warnings);
    if let Some(result) = &mut attempt.result {
        result.extend(decision.result);
    }
    attempt
}

/// A task of several rounds is reported as its first round, with whatever the later ones add.
fn merged(earlier: Option<Attempt>, mut next: Attempt) -> Attempt {
    let Some(mut all) = earlier else { return next };
    next.detail.diffs.retain(|diff| !all.detail.diffs.contains(diff));
    all.detail.diffs.append(&mut next.detail.diffs);
    all.detail.warnings.append(&mut next.detail.warnings);
    all
}

fn keeps_changing(path: &str) -> Attempt {
    Attempt::failed(format!(
        "another program keeps changing {path}, so it was not written; stop that program, and run this again"
    ))
}

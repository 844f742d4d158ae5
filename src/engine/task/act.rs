//! Runs a decision's actions in order, after the journal has announced them.

use serde_json::{Map, Value};
use tokio::sync::MutexGuard;

use super::attempt::Attempt;
use super::look_ahead;
use super::send::send;
use super::task_run::{TaskRun, TaskSession};
use crate::engine::job::prepare::Background;
use crate::engine::outcome::record::Failure;
use crate::engine::outcome::stop::Stop;
use crate::engine::session::disk_faults::with_cause;
use crate::engine::session::journal::{self, Event};
use crate::engine::session::mode::Permit;
use crate::engine::session::orphans::Which;
use crate::host::Action;
use crate::host::command::CommandAction;
use crate::host::files::changed_path;
use crate::modules::{Decision, Diff};
use crate::remote::{Reply, Script};
use crate::sh;
use crate::source::inputs;

/// As a list, short lines take many times their size in memory.
const MAX_LISTED_LINES: usize = 200_000;

pub enum Acted {
    Done(Box<Attempt>),
    /// An action found that `path` had changed since it was read, and did nothing.
    Conflict {
        path: String,
        decision: Box<Decision>,
        has_changed_something: bool,
    },
}

pub fn is_command(action: &Action) -> bool {
    matches!(action, Action::Command(_))
}

/// `exclusive` is the machine's, and has been kept since the decision's first observation.
pub async fn act(
    task: &TaskRun<'_>,
    permit: Permit,
    session: &TaskSession<'_>,
    mut decision: Decision,
    exclusive: MutexGuard<'_, ()>,
) -> Result<Acted, Stop> {
    if task.context.interrupt.is_set() {
        return Err(Stop::Interrupted);
    }
    task.run.schedule.handlers.announce(task.host, &task.notifies()).await?;
    let mut entry = announce(task, permit, session, &decision).await?;

    // A command was decided on no state but its guards, so independent tasks may go on meanwhile.
    let only_commands = decision.actions.iter().all(is_command);
    let exclusive = Some(exclusive).filter(|_| !only_commands);
    let (mut last_reply, mut failure, mut is_cut_short) = (None, None, false);
    for (done, action) in decision.actions.iter().enumerate() {
        task.context.recorder.note_action();
        task.record_action(action);
        task.clean_ups.borrow_mut().extend(action.clean_up());
        let reply =
            send(task, permit, session, std::mem::take(&mut entry), action, &decision).await;
        if session.ready.is_on_controller {
            inputs::note_any_written();
            task.renderer.empty_loop_cache();
        }
        if !session.access.with_state(|state| state.prediction_lasts(action)) {
            session.access.machine.look_ahead.set(Some(look_ahead::NEAREST));
        }
        session.access.machine.has_just_acted.set(true);
        if action.may_change_logins() {
            session.access.machine.close_idle_shells();
        }
        let machine = &session.access.machine;
        let retaken = if only_commands { Some(machine.exclusive.lock().await) } else { None };
        for (user, state) in machine.states.borrow_mut().iter_mut() {
            match &reply {
                Ok(reply) if reply.succeeded() && *user == session.access.user => {
                    state.after_running(action)
                }
                _ => state.forget(),
            }
        }
        if let (Action::File(_), Ok(reply)) = (action, &reply)
            && let Some(path) = changed_path(reply)
        {
            task.actions.borrow_mut().pop();
            let decision = Box::new(decision);
            return Ok(Acted::Conflict { path, decision, has_changed_something: done > 0 });
        }
        let message = match reply {
            Err(Stop::Failed(message)) => {
                is_cut_short = true;
                Some(message)
            }
            Err(stop) if stop.is_disconnect() => {
                drop((retaken, exclusive));
                return Err(after_disconnect(session, action, stop).await);
            }
            Err(stop) => return Err(stop),
            Ok(mut reply) => {
                if let Action::File(file) = action
                    && decision.diffs.iter().any(Diff::is_of_a_private_file)
                {
                    reply.stderr = file.without_its_lines(&reply.error_text()).into_bytes();
                }
                let message = (!reply.succeeded()).then(|| why_it_failed(action, &reply));
                if let Some(Background::Detached(_)) = session.ready.background {
                    let file =
                        String::from_utf8_lossy(&std::mem::take(&mut reply.stdout)).into_owned();
                    let id = file.rsplit('/').next().unwrap_or_default().to_owned();
                    let started = [
                        ("ansible_job_id", id.into()),
                        ("results_file", file.into()),
                        ("started", true.into()),
                        ("finished", false.into()),
                    ];
                    decision.result.extend(
                        started.map(|(name, value): (&str, Value)| (name.to_owned(), value)),
                    );
                } else if let Action::Command(command) = action {
                    let (result, warning) = command_result(command, &reply);
                    decision.result.extend(result);
                    decision
                        .warnings
                        .extend(warning.filter(|_| task.definition.register.is_some()));
                }
                let read = action.output_reader().filter(|_| message.is_none());
                let outcome = read.map(|read| read(&reply)).unwrap_or_default();
                decision.result.extend(outcome.result);
                decision.is_quiet |= outcome.changed_nothing;
                decision.is_skipped |= outcome.is_skipped;
                decision.warnings.extend(outcome.warnings);
                task.set_reported_facts(outcome.facts);
                last_reply = (message.is_some() || is_command(action)).then_some(reply);
                message.or(outcome.failure)
            }
        };
        if let Some(message) = message {
            failure = Some(Failure { message, command: Some(action.describe()), input: None });
            break;
        }
    }
    let mut attempt = task.adopt(decision);
    (attempt.detail.reply, attempt.is_cut_short) = (last_reply, is_cut_short);
    if failure.is_some() {
        attempt.detail.diffs.clear();
        attempt.conclude(only_commands && !is_cut_short, failure);
    }
    Ok(Acted::Done(Box::new(attempt)))
}

pub fn why_it_failed(action: &Action, reply: &Reply) -> String {
    let failure = format!("the command exited with status {}", reply.status);
    let failure = with_cause(&failure, &reply.error_text());
    match action.explain(&reply.error_text()) {
        Some(reason) => format!("{failure}: {reason}"),
        None => failure,
    }
}

/// Writes a decision's changes to the journal. Files change often and fast, so their entry is
/// returned instead, to go ahead of the first action in the same round trip.
async fn announce(
    task: &TaskRun<'_>,
    permit: Permit,
    session: &TaskSession<'_>,
    decision: &Decision,
) -> Result<Script, Stop> {
    let changes: Vec<Event<'_>> =
        decision.actions.iter().filter_map(|action| Event::of(action, decision)).collect();
    if changes.is_empty() {
        return Ok(Script::default());
    }
    let TaskSession { sessions, access, ready, .. } = session;
    if let [Action::File(_), ..] = decision.actions[..] {
        let (run, origin) = (&task.context.id, task.job.origin);
        let checks = journal::checks_before(&decision.actions);
        let entry =
            access.with_state(|state| journal::append(&state.identity, run, origin, &changes));
        return Ok(sh!(checks, entry));
    }
    sessions.write_journal(permit, access, ready.target.host, &changes).await?;
    Ok(Script::default())
}

/// The action may have started, so it is not sent again.
pub async fn after_disconnect(session: &TaskSession<'_>, action: &Action, stop: Stop) -> Stop {
    let TaskSession { sessions, access, ready, .. } = session;
    let stop = sessions.explain(&ready.target, stop).await;
    if let Some(timeout) = action.credentials().iter().map(|kind| kind.longest_use()).max() {
        // The action goes on, and would be left half done if the run ended and revoked its credential.
        let _ =
            sessions.locks.wait_for_actions(access, ready.target.host, Which::All, timeout).await;
    }
    match stop {
        Stop::Unreachable(why) => Stop::Unreachable(format!(
            "{why}\nThe change may have been made, so it was not sent again. Run enlist again to finish."
        )),
        other => other,
    }
}

/// Returns what a command registers, and a warning if a list of lines is left out.
fn command_result(command: &CommandAction, reply: &Reply) -> (Map<String, Value>, Option<String>) {
    let (mut result, mut warning) = (Map::new(), None);
    result.insert("rc".into(), reply.status.into());
    result.insert("cmd".into(), command.program.to_value());
    for (name, text) in [("stdout", reply.text()), ("stderr", reply.error_text())] {
        let text =
            if command.strip_final_newlines { text.trim_end_matches(['\r', '\n']) } else { &text };
        result.insert(name.into(), text.into());
        if text.lines().nth(MAX_LISTED_LINES).is_none() {
            result.insert(format!("{name}_lines"), text.lines().collect());
        } else {
            warning = Some(format!(
                "`{name}_lines` is not registered, since there are more than {MAX_LISTED_LINES}"
            ));
        }
    }
    (result, warning)
}

//! Runs a decision's actions. Nothing else in the program sends a change to a host's resources.

use std::io::Cursor;
use std::path::Path;
use std::time::Duration;

use secrecy::ExposeSecret;
use serde_json::{Map, Value};
use tokio::sync::MutexGuard;
use tokio::time::{Instant, sleep_until, timeout};

use crate::engine::outcome::Stop;
use crate::engine::session::access::Stream;
use crate::engine::session::disk_faults::with_cause;
use crate::engine::session::journal::{self, Event};
use crate::engine::session::orphans::{Which, unless_ousted};
use crate::engine::task::TaskRun;
use crate::engine::task::attempt::Attempt;
use crate::engine::task::decide::Place;
use crate::engine::{Failure, Permit};
use crate::host::command::CommandAction;
use crate::host::files::{Content, changed_path};
use crate::host::{Action, Confirmation, Effect, Input, Site};
use crate::modules::{Decision, Diff};
use crate::remote::{Output, Reply, Script};
use crate::sh;
use crate::source::{NodeKind, inputs};

/// As a list, short lines take many times their size in memory.
const MAX_LISTED_LINES: usize = 200_000;

pub(crate) enum Acted {
    Done(Box<Attempt>),
    /// An action found that `path` had changed since it was read, and did nothing.
    Conflict {
        path: String,
        decision: Box<Decision>,
        has_changed_something: bool,
    },
}

impl TaskRun<'_> {
    pub(crate) async fn act(
        &self,
        permit: Permit,
        place: &Place<'_>,
        mut decision: Decision,
        turn: MutexGuard<'_, ()>,
    ) -> Result<Acted, Stop> {
        if self.run.is_interrupted() {
            return Err(Stop::Interrupted);
        }
        self.run.owe(self.host, &self.task.notifies).await?;
        let mut entry = self.announce(permit, place, &decision).await?;

        // A command was decided on no state but its guards, so independent tasks may go on meanwhile.
        let turn = Some(turn).filter(|_| !decision.actions.iter().all(is_command));
        let (mut last_reply, mut failure, mut is_cut_short) = (None, None, false);
        for (done, action) in decision.actions.iter().enumerate() {
            self.run.acted.set(true);
            self.note_deed(action);
            self.loans.borrow_mut().extend(action.loan());
            let reply = match action {
                Action::Reboot(reboot) => self.reboot(permit, place, reboot).await,
                _ => self.send(place, std::mem::take(&mut entry), action, &decision).await,
            };
            let machine = &place.access.machine;
            let _turn = if turn.is_none() { Some(machine.turn.lock().await) } else { None };
            for (user, state) in machine.states.borrow_mut().iter_mut() {
                match &reply {
                    Ok(reply) if reply.succeeded() && *user == place.access.user => {
                        state.after_running(action)
                    }
                    _ => state.forget(),
                }
            }
            if let (Action::File(_), Ok(reply)) = (action, &reply)
                && let Some(path) = changed_path(reply)
            {
                self.deeds.borrow_mut().pop();
                let decision = Box::new(decision);
                return Ok(Acted::Conflict { path, decision, has_changed_something: done > 0 });
            }
            let message = match reply {
                Err(Stop::Failed(message)) => {
                    is_cut_short = true;
                    Some(message)
                }
                Err(stop) if stop.is_loss() => {
                    drop((_turn, turn));
                    return Err(self.lost_in(place, action, stop).await);
                }
                Err(stop) => return Err(stop),
                Ok(mut reply) => {
                    if let Action::File(file) = action
                        && decision.diffs.iter().any(Diff::is_of_a_private_file)
                    {
                        reply.stderr = file.without_its_lines(&reply.error_text()).into_bytes();
                    }
                    let message = (!reply.succeeded()).then(|| {
                        let failure = format!("it exited with status {}", reply.status);
                        with_cause(&failure, &reply.error_text())
                    });
                    if let Action::Command(command) = action {
                        let (result, unlisted) = command_result(command, &reply);
                        decision.result.extend(result);
                        decision.warnings.extend(unlisted.filter(|_| self.task.register.is_some()));
                    }
                    last_reply = (message.is_some() || is_command(action)).then_some(reply);
                    message
                }
            };
            if let Some(message) = message {
                failure = Some(Failure { message, command: Some(action.describe()), input: None });
                break;
            }
        }
        let has_run = !is_cut_short && decision.actions.iter().all(is_command);
        let mut attempt = self.adopt(decision);
        (attempt.detail.reply, attempt.is_cut_short) = (last_reply, is_cut_short);
        if failure.is_some() {
            attempt.detail.diffs.clear();
            attempt.conclude(has_run, failure);
        }
        Ok(Acted::Done(Box::new(attempt)))
    }

    /// Puts a decision's changes in the journal. Files change often and fast, so their entry is
    /// returned instead, to go ahead of the first action in the same round trip.
    async fn announce(
        &self,
        permit: Permit,
        place: &Place<'_>,
        decision: &Decision,
    ) -> Result<Script, Stop> {
        let is_undoable = |action: &&Action| action.site() == Site::Host && !is_command(action);
        let changes: Vec<Event<'_>> = decision
            .actions
            .iter()
            .filter(is_undoable)
            .filter_map(|it| Event::of(it, decision))
            .collect();
        if changes.is_empty() {
            return Ok(Script::default());
        }
        let Place { access, ready, .. } = place;
        if let [Action::File(_), ..] = decision.actions[..] {
            let (run, origin) = (&self.run.id, self.run.job.origin);
            let mut script = Script::default();
            // After another kind of action, a path may well be different by the time of its own.
            for action in &decision.actions {
                let Action::File(file) = action else { break };
                script.part(&file.check_before_journal());
            }
            let entry =
                access.with_state(|state| journal::append(&state.identity, run, origin, &changes));
            return Ok(sh!(script, entry));
        }
        self.run.write_journal(permit, access, ready.target.host, &changes).await?;
        Ok(Script::default())
    }

    /// The action may have started, so it is not sent again.
    async fn lost_in(&self, place: &Place<'_>, action: &Action, stop: Stop) -> Stop {
        /// As long as kubeadm tries.
        const JOIN_TIME: Duration = Duration::from_secs(300);
        let target = &place.ready.target;
        let stop = self.run.explain_loss(target, stop).await;
        if let Some(Input::JoinToken) = action.input() {
            // The join goes on, and would be left half done if the run ended and revoked its token.
            let _ = self.run.outwait(&place.access, target.host, Which::All, JOIN_TIME).await;
        }
        match stop {
            Stop::Unreachable(why) => Stop::Unreachable(format!(
                "{why}\nThe change may have been made, so it was not sent again. Run enlist again to finish."
            )),
            other => other,
        }
    }

    async fn send(
        &self,
        place: &Place<'_>,
        entry: Script,
        action: &Action,
        decision: &Decision,
    ) -> Result<Reply, Stop> {
        if let Action::Command(command) = action {
            return self.send_command(place, command).await;
        }
        let input: Option<Stream> = match action.input() {
            None => None,
            Some(Input::Content(Content::Bytes(bytes))) => Some(Box::new(Cursor::new(bytes))),
            Some(Input::Content(Content::Large(file))) => {
                Some(Box::new(file.stream().map_err(|error| {
                    Stop::Failed(format!("cannot read {}: {error}", file.path.display()))
                })?))
            }
            Some(Input::JoinToken) => {
                let token = self.run.join_token(place.fleet).await?;
                Some(Box::new(Cursor::new(format!("{}\n", token.expose_secret()))))
            }
        };
        let reply = match action.site() {
            Site::Host => {
                let (origin, event) = (self.run.job.origin, Event::of(action, decision));
                let script = place
                    .access
                    .with_state(|state| journal::witnessed(&state.identity, origin, action, event));
                let prelude = self.prelude(place).await;
                let script =
                    sh!(prelude, entry, action.environment(), place.ready.environment, script);
                let reply = place.access.run(&script, input, place.deadline).await?;
                journal::unless_unwritten(unless_ousted(reply)?)?
            }
            Site::ControlPlane => {
                let access = self.run.control_plane(place.fleet).await?;
                let reply = access.run(&action.script(), input, place.deadline).await;
                reply.map_err(Stop::of_control_plane)?
            }
            Site::Sibling => return Err(Stop::Failed("an existing node is only read".into())),
            Site::Controller => {
                let reply = crate::engine::session::controller::run(&action.script(), input).await;
                if let Action::Save(save) = action {
                    inputs::note_written(Path::new(&save.path));
                }
                return reply.map_err(|error| Stop::Failed(format!("cannot run sh: {error}")));
            }
        };
        if let Some(confirmation) = action.confirmation().filter(|_| reply.succeeded()) {
            self.confirm(place, confirmation).await?;
        }
        Ok(reply)
    }

    async fn send_command(
        &self,
        place: &Place<'_>,
        command: &CommandAction,
    ) -> Result<Reply, Stop> {
        let unlisted = self.may_hold_a_secret(command).then(|| command.unlisted_script()).flatten();
        let mut script = unlisted.unwrap_or_else(|| command.script());
        let mut stream = command.stdin.clone().unwrap_or_default();
        // As a stream, input that a lost connection cut short would look whole to the command.
        if !stream.is_empty() && !stream.contains('\0') {
            script = sh!("printf %s ", std::mem::take(&mut stream), " | (", script, ")");
        }
        let script = sh!(self.prelude(place).await, place.ready.environment, script);
        let only_reads =
            self.task.changed_when.iter().any(|it| matches!(it.kind, NodeKind::Bool(false)));
        let output =
            (if only_reads { Output::Direct } else { Output::Relayed }, &place.fleet.output);
        let input = Box::new(Cursor::new(stream));
        unless_ousted(place.access.run_command(&script, input, output, place.deadline).await?)
    }

    async fn prelude(&self, place: &Place<'_>) -> Script {
        let task = &self.run.job.playbook.step(self.step).name;
        self.run.prelude(&place.access, place.ready.target.host, task).await
    }

    /// Keeps a change that could lock the controller out, if a new login still works.
    async fn confirm(&self, place: &Place<'_>, confirmation: Confirmation) -> Result<(), Stop> {
        const TIME_TO_UNDO: Duration = Duration::from_secs(2);
        let (Confirmation { script, within }, start) = (confirmation, Instant::now());
        let login = timeout(within, place.fleet.log_in(&place.ready.target.destination)).await;
        if matches!(login, Ok(Ok(_)))
            && place.access.run(&script, None, place.deadline).await?.succeeded()
        {
            return Ok(());
        }
        // Whatever runs next should meet the host as it was.
        self.run.unless_interrupted(sleep_until(start + within + TIME_TO_UNDO)).await?;
        Err(Stop::Failed(format!(
            "no new SSH connection got through within {} s of this change, so the host undid it",
            within.as_secs()
        )))
    }
}

fn is_command(action: &Action) -> bool {
    matches!(action, Action::Command(_))
}

/// With a warning, if a list of lines is left out.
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

//! Sends one action to where it runs. Nothing else in the program sends a change to a host's
//! resources.

use std::io::Cursor;
use std::path::Path;
use std::time::Duration;

use secrecy::ExposeSecret;
use tokio::time::{Instant, sleep_until, timeout};

use super::task_run::{TaskRun, TaskSession};
use super::{ansible, trace};
use crate::engine::job::prepare::Background;
use crate::engine::outcome::stop::Stop;
use crate::engine::session::access::Stream;
use crate::engine::session::journal::{self, Event};
use crate::engine::session::mode::Permit;
use crate::engine::session::orphans::check_lock_was_kept;
use crate::engine::session::{controller, reboot};
use crate::host::command::CommandAction;
use crate::host::files::Content;
use crate::host::{Action, Confirmation, Effect, Input, Site, background};
use crate::modules::Decision;
use crate::remote::{Output, Reply, Script, random_word};
use crate::secrets::contains_secret;
use crate::sh;
use crate::source::{NodeKind, inputs};

/// `journal_entry` runs ahead of the action, in the same round trip.
pub async fn send(
    task: &TaskRun<'_>,
    permit: Permit,
    session: &TaskSession<'_>,
    journal_entry: Script,
    action: &Action,
    decision: &Decision,
) -> Result<Reply, Stop> {
    let TaskSession { sessions, access, ready, deadline } = session;
    match action {
        Action::Reboot(request) => {
            trace::action(task, &access.host_name, action);
            let request = &request.into();
            return reboot::run(sessions, permit, (access, &ready.target), request, *deadline)
                .await;
        }
        Action::CustomReboot(request) => {
            trace::action(task, &access.host_name, action);
            return reboot::run(sessions, permit, (access, &ready.target), request, *deadline)
                .await;
        }
        Action::Ansible(call) => {
            trace::action(task, &access.host_name, action);
            return Box::pin(ansible::run(task, session, prelude(task, session).await, call)).await;
        }
        Action::Command(command) => {
            trace::action(task, &access.host_name, action);
            return send_command(task, session, command).await;
        }
        _ => {}
    }
    let input = stdin(session, action).await?;
    let reply = match action.site() {
        Site::Host => {
            let (origin, event) = (task.job.origin, Event::of(action, decision));
            let script = access.with_state(|state| {
                journal::with_follow_up(&state.identity, origin, action, event)
            });
            let prelude = prelude(task, session).await;
            let script =
                sh!(prelude, journal_entry, action.environment(), ready.environment, script);
            trace::action(task, &access.host_name, action);
            let reply = access.run(&script, input, *deadline).await?;
            journal::check_was_written(check_lock_was_kept(reply)?)?
        }
        Site::Gateway => {
            let gateway = sessions.gateway.access().await?;
            trace::action(task, &gateway.host_name, action);
            sessions.gateway.run_once(&gateway, &action.script(), input, *deadline).await?
        }
        Site::Reference => {
            let reference = task.job.settings.gateway.terms().reference;
            return Err(Stop::Failed(format!("the {reference} is only read, and never changed")));
        }
        Site::Controller => {
            trace::action(task, controller::NAME, action);
            let reply = controller::run(&action.script(), input).await;
            if let Action::Save(save) = action {
                inputs::note_written(Path::new(&save.path));
                task.renderer.empty_loop_cache();
            }
            return reply.map_err(|error| Stop::Failed(format!("cannot run sh: {error}")));
        }
    };
    if let Some(confirmation) = action.confirmation().filter(|_| reply.succeeded()) {
        confirm(task, session, confirmation).await?;
    }
    Ok(reply)
}

async fn stdin(session: &TaskSession<'_>, action: &Action) -> Result<Option<Stream>, Stop> {
    let Some(input) = action.input() else { return Ok(None) };
    Ok(Some(match input {
        Input::Content(Content::Bytes(bytes)) => Box::new(Cursor::new(bytes)),
        Input::Content(Content::Large(file)) => Box::new(file.stream().map_err(|error| {
            Stop::Failed(format!("cannot read {}: {error}", file.path.display()))
        })?),
        Input::Credentials(kinds) => {
            let (sessions, mut lines) = (session.sessions, String::new());
            for kind in kinds {
                let secret = sessions.credentials.secret(*kind, &sessions.gateway).await?;
                lines.extend([secret.expose_secret(), "\n"]);
            }
            Box::new(Cursor::new(lines))
        }
    }))
}

async fn send_command(
    task: &TaskRun<'_>,
    session: &TaskSession<'_>,
    command: &CommandAction,
) -> Result<Reply, Stop> {
    // A secret must not show in the host's process list.
    let has_secret = task.has_read_a_secret() || contains_secret(&command.describe());
    let unlisted = has_secret.then(|| command.unlisted_script()).flatten();
    let mut script = unlisted.unwrap_or_else(|| command.script());
    let mut stream = command.stdin.clone().unwrap_or_default();
    // As a stream, input that a lost connection cut short would look whole to the command.
    if !stream.is_empty() && !stream.contains('\0') {
        script = sh!("printf %s ", std::mem::take(&mut stream), " | (", script, ")");
    }
    if session.ready.is_on_controller {
        // As in Ansible, a command on the controller starts in the playbook's folder.
        let folder = Path::new(".")
            .join(inputs::on_disk(&inputs::full_path(task.job.playbook.files.folder())));
        script = sh!("cd -- ", folder.to_string_lossy().into_owned(), " || exit\n", script);
    }
    let mut is_detached = false;
    if let Some(Background::Detached(seconds)) = session.ready.background {
        (script, is_detached) =
            (background::start(&format!("j{}", random_word(12)), &script, seconds), true);
    }
    let script = sh!(prelude(task, session).await, session.ready.environment, script);
    let only_reads =
        task.definition.changed_when.iter().any(|it| matches!(it.kind, NodeKind::Bool(false)));
    let output = if only_reads || is_detached { Output::Direct } else { Output::Relayed };
    let (input, budget) = (Box::new(Cursor::new(stream)), &session.sessions.fleet.output_budget);
    let reply = session.access.run_command(&script, input, (output, budget), session.deadline);
    check_lock_was_kept(reply.await?)
}

pub async fn prelude(task: &TaskRun<'_>, session: &TaskSession<'_>) -> Script {
    let name = &task.job.playbook.step(task.step).name;
    session.sessions.locks.prelude(&session.access, session.ready.target.host, name).await
}

/// Keeps a change that could lock the controller out, if a new login still works.
async fn confirm(
    task: &TaskRun<'_>,
    session: &TaskSession<'_>,
    Confirmation { script, within }: Confirmation,
) -> Result<(), Stop> {
    const TIME_TO_UNDO: Duration = Duration::from_secs(2);
    let start = Instant::now();
    let login = timeout(within, session.sessions.fleet.log_in(&session.ready.target)).await;
    if matches!(login, Ok(Ok(_))) {
        session.access.trace("confirm the change, since a new login works");
        if session.access.run(&script, None, session.deadline).await?.succeeded() {
            return Ok(());
        }
    }
    // Whatever runs next should find the host as it was.
    task.unless_interrupted(sleep_until(start + within + TIME_TO_UNDO)).await?;
    Err(Stop::Failed(format!(
        "no new SSH connection got through within {} s of this change, so the host undid it",
        within.as_secs()
    )))
}

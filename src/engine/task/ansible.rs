//! Has Ansible run one task, and carries its commands to the host.

use std::io::{self, Cursor};
use std::process::Stdio;

use base64::prelude::{BASE64_STANDARD, Engine};
use rustix::process::{Pid, Signal, kill_process_group};
use serde::Deserialize;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixListener;
use tokio::sync::Semaphore;
use tokio::time::timeout_at;

use super::fallback;
use super::task_run::{TaskRun, TaskSession};
use crate::engine::outcome::stop::Stop;
use crate::engine::session::deadline::Deadline;
use crate::engine::session::orphans::check_lock_was_kept;
use crate::host::ansible::AnsibleAction;
use crate::modules::fallback::Workspace;
use crate::remote::{Output, Reply, Script};
use crate::sh;

/// Each run of Ansible takes about 100 MB on the controller, whatever `--forks` allows.
static RUNS: Semaphore = Semaphore::const_new(16);

#[derive(Deserialize)]
struct Request {
    command: String,
    stdin: String,
}

/// Ends Ansible and its children if the task is given up.
struct Processes(Option<Pid>);

impl Drop for Processes {
    fn drop(&mut self) {
        self.0.into_iter().for_each(|group| _ = kill_process_group(group, Signal::KILL));
    }
}

/// `prelude` goes ahead of each command. The reply's output is the module's result.
pub async fn run(
    task: &TaskRun<'_>,
    session: &TaskSession<'_>,
    prelude: Script,
    action: &AnsibleAction,
) -> Result<Reply, Stop> {
    let (target, missing) =
        (&session.ready.target, || Stop::Failed("Ansible is not installed".into()));
    let fallback = task.definition.fallback.as_ref().ok_or_else(missing)?;
    fallback::availability(task, fallback)?;
    let (requirements, reply) =
        fallback::ask_host(task, fallback, (&session.access, target)).await?;
    let interpreter = (requirements.interpreter(&reply))
        .map_err(|lack| fallback::without_python(task, target, &lack))?;
    let playbook = fallback.playbook(action, &interpreter, task.check_mode() == Some(true));

    let _slot = RUNS.acquire().await;
    let deadline = Deadline::after(session.ready.timeout);
    let workspace = Workspace::for_action(action).map_err(cannot_run)?;
    let listener = UnixListener::bind(workspace.socket()).map_err(cannot_run)?;
    let command = workspace.task_command(fallback, fallback.program.as_ref().ok_or_else(missing)?);
    let mut child = tokio::process::Command::from(command)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .map_err(cannot_run)?;
    let mut processes = Processes(child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)));
    let stdin = child.stdin.take();
    let feed = async {
        if let Some(mut stdin) = stdin {
            // If Ansible stops reading, its own error says why.
            let _ = stdin.write_all(playbook.as_bytes()).await;
        }
    };
    let output = tokio::select! {
        (output, ()) = async { tokio::join!(child.wait_with_output(), feed) } => output.map_err(cannot_run)?,
        Err(stop) = relay(&listener, session, &prelude, deadline) => return Err(stop),
    };
    processes.0 = None;
    let result = output.stdout.split(|byte| *byte == b'\n').rfind(|line| line.starts_with(b"{"));
    let failed = || format!("Ansible failed: {}", String::from_utf8_lossy(&output.stderr).trim());
    let stdout = result.ok_or_else(|| Stop::Failed(failed()))?.to_vec();
    Ok(Reply { status: 0, stdout, stderr: Vec::new() })
}

/// Runs Ansible's commands on the host, until one cannot be run or the time is up.
async fn relay(
    listener: &UnixListener,
    session: &TaskSession<'_>,
    prelude: &Script,
    deadline: Deadline,
) -> Result<std::convert::Infallible, Stop> {
    let late = |_| {
        Stop::Failed(format!(
            "Ansible did not end within {} s, and was stopped",
            deadline.allowed.as_secs()
        ))
    };
    loop {
        let receive = async {
            let (mut stream, mut bytes) = (listener.accept().await?.0, Vec::new());
            stream.read_to_end(&mut bytes).await?;
            let Request { command, stdin } = serde_json::from_slice(&bytes)?;
            io::Result::Ok((
                stream,
                command,
                BASE64_STANDARD.decode(stdin).map_err(io::Error::other)?,
            ))
        };
        let (mut stream, command, stdin) =
            timeout_at(deadline.at, receive).await.map_err(late)?.map_err(cannot_run)?;
        let script = sh!(prelude.clone(), session.ready.environment, "exec /bin/sh -c ", command);
        let (input, budget) = (Box::new(Cursor::new(stdin)), &session.sessions.fleet.output_budget);
        let reply = session.access.run_command(&script, input, (Output::Relayed, budget), deadline);
        let Reply { status, stdout, stderr } = check_lock_was_kept(reply.await?)?;
        let [stdout, stderr] = [stdout, stderr].map(|bytes| BASE64_STANDARD.encode(bytes));
        let answer = json!({ "status": status, "stdout": stdout, "stderr": stderr }).to_string();
        stream.write_all(answer.as_bytes()).await.map_err(cannot_run)?;
    }
}

fn cannot_run(error: io::Error) -> Stop {
    Stop::Failed(format!("cannot run Ansible: {error}"))
}

//! The lock that keeps a second run off a host, from this run's first action to its end.
//!
//! The `flock` is held by a shell that runs no task. So no child inherits it, and it is released
//! the moment the connection closes, even while an action is still running. The next run to take
//! it waits for that action.

use std::time::Instant;

use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use super::disk_faults::with_cause;
use super::operator::Operator;
use super::orphans::{self, LockOwner, Which};
use crate::engine::outcome::stop::Stop;
use crate::remote::{Script, Shell};
use crate::sh;

/// The status with which the script reports that another run has the lock.
const TAKEN: i32 = 75;

pub struct Lock {
    /// The lock's shell runs each line that is sent here.
    lines: mpsc::UnboundedSender<Script>,
    shell: JoinHandle<()>,
    pub owner: LockOwner,
}

impl Lock {
    /// Takes the lock for the run with the id `run`, and uses `shell` up to keep it. Also returns
    /// whether an action of an earlier run is still running.
    pub async fn take(mut shell: Shell, run: &str, host: &str) -> Result<(Self, bool), Stop> {
        let (folder, start) = (orphans::lock_folder(&shell.identity), Instant::now());
        let reply = shell.run_in_place(&script(&folder, run, host)).await?;
        tracing::debug!(host, "< status {} after {:.1?}", reply.status, start.elapsed());
        let text = reply.text();
        if reply.status == TAKEN {
            return Err(Stop::Failed(match text.lines().collect::<Vec<_>>()[..] {
                [owner, name, ..] if owner == run => {
                    format!("the inventory lists this machine as {name} too; keep one name")
                }
                [_, _, who, ..] => format!(
                    "another run of enlist has locked this host: {who}. If that run has lost its connection, the lock is released within 10 minutes"
                ),
                _ => "another run of enlist has locked this host".into(),
            }));
        }
        if !reply.succeeded() {
            let stderr = reply.error_text();
            let failure = with_cause("cannot lock this host", &stderr);
            return Err(Stop::Failed(format!("{failure}: {}", stderr.trim())));
        }
        let (process, running) = text.split_once('\n').unwrap_or_default();
        let owner = LockOwner { folder, run: run.to_owned(), process: process.into() };
        let (lines, received) = mpsc::unbounded_channel();
        let shell = tokio::spawn(shell.keep_alive(received));
        Ok((Self { lines, shell, owner }, !running.is_empty()))
    }

    /// Whether the lock's shell has ended, which releases the lock.
    pub fn is_lost(&self) -> bool {
        self.shell.is_finished()
    }

    /// Has the lock's shell run one line. Returns whether that shell is still there.
    pub fn run_in_its_shell(&self, script: &Script) -> bool {
        self.lines.send(sh!("(exec 9>&-; ", script, ") </dev/null")).is_ok()
    }

    /// This also empties the list of running actions, so each action must have ended or been killed.
    pub async fn release(self) {
        let _ = self.lines.send(sh!("true >", orphans::list_file(&self.owner.folder), "; exit"));
        drop(self.lines);
        let _ = self.shell.await;
    }
}

/// Prints the process that keeps the lock and the actions that still run, or else the lock's file.
fn script(folder: &str, run: &str, host: &str) -> Script {
    let Operator { user, machine } = Operator::here();
    let (now, process) = (jiff::Timestamp::now(), std::process::id());
    let owner = format!("{run}\n{host}\n{user} on {machine} (process {process}), since {now:.0}");
    sh! {
        "folder=", folder, "; lock=", orphans::lock_file(folder), "; umask 077\n",
        Script::from_code(orphans::IDENTIFY),
        "command -v flock >/dev/null && command -v timeout >/dev/null || { echo 'flock or timeout is missing' >&2; false; } &&\n",
        "{ [ -d \"$folder\" ] || mkdir -p \"$folder\"; } &&\n",
        // Anyone can make a name in /var/tmp.
        "{ [ -O \"$folder\" ] && [ ! -L \"$folder\" ] || { echo \"$folder is not this user's own\" >&2; false; }; } &&\n",
        "true >>\"$lock\" && true >>", orphans::list_file(folder), " && exec 9>>\"$lock\" &&\n",
        // A run that was just killed may take a moment to release the lock.
        "if flock -n 9 || { ", ping_owner(folder), "; sleep 1; flock -n 9; }; then\n",
        "enlist_identify self && printf '%s\\n' ", owner,
        " \"$enlist_process\" >\"$lock\" && echo \"$enlist_process\" && {\n",
        orphans::list(folder, Which::All), "; }\n",
        "else cat \"$lock\"; (exit ", TAKEN.to_string(), "); fi",
    }
}

/// Writes an empty line to the channel of the lock's owner. sshd learns that the other end has
/// gone only when it sends something, and then releases the lock. A live run ignores the line.
pub fn ping_owner(folder: &str) -> Script {
    sh! {
        "(", Script::from_code(orphans::IDENTIFY),
        "{ read -r _; read -r _; read -r _; read -r holder; } <", orphans::lock_file(folder), " &&\n",
        "enlist_identify \"${holder%@*}\" && [ \"$enlist_process\" = \"$holder\" ] &&\n",
        "channel=/proc/${holder%@*}/fd/1 && [ -p \"$channel\" ] && echo >>\"$channel\") 2>/dev/null",
    }
}

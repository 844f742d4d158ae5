//! Keeps a second run off a host, from this run's first action to its end.
//!
//! The `flock` is held by a shell that runs no task. So no child inherits it, and it goes the
//! moment the connection closes, even while an action is still running; the next run to take it
//! waits for that action.

use std::rc::Rc;

use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use crate::engine::job::target::Target;
use crate::engine::outcome::Stop;
use crate::engine::session::access::Access;
use crate::engine::session::disk_faults::with_cause;
use crate::engine::session::machine::Fleet;
use crate::engine::session::orphans::{self, Which};
use crate::engine::{Operator, Permit, Review, Run};
use crate::host::journal;
use crate::inventory::HostId;
use crate::remote::{Identity, RemoteError, Script};
use crate::sh;

pub struct Lock {
    errands: mpsc::UnboundedSender<Script>,
    holder: JoinHandle<()>,
    claim: Claim,
}

/// What an action needs to show on the host that it runs under a lock.
#[derive(Clone)]
pub struct Claim {
    pub folder: String,
    /// The first line of the lock's file.
    pub run: String,
    /// The process that holds the lock.
    pub holder: String,
}

pub fn folder(identity: &Identity) -> String {
    if identity.uid == 0 { "/run".to_owned() } else { journal::folder(identity) }
}

pub fn file(folder: &str) -> String {
    format!("{folder}/enlist.lock")
}

/// Writes an empty line to the channel of the lock's holder. sshd learns that the other end has
/// gone only when it sends something, and then lets the lock go. A run that lives ignores the line.
pub fn nudge(folder: &str) -> Script {
    sh! {
        "(", Script::from_code(orphans::IDENTIFY),
        "{ read -r _; read -r _; read -r _; read -r holder; } <", file(folder), " &&\n",
        "enlist_identify \"${holder%@*}\" && [ \"$enlist_process\" = \"$holder\" ] &&\n",
        "channel=/proc/${holder%@*}/fd/1 && [ -p \"$channel\" ] && echo >>\"$channel\") 2>/dev/null",
    }
}

impl Lock {
    /// Has the lock's shell run one line. Returns whether that shell is still there.
    pub fn send_errand(&self, script: &Script) -> bool {
        self.errands.send(sh!("(exec 9>&-; ", script, ") </dev/null")).is_ok()
    }

    /// For a run that has seen each of its actions end, or has ended it.
    pub async fn release(self) {
        let _ = self.errands.send(sh!("true >", orphans::list_file(&self.claim.folder), "; exit"));
        drop(self.errands);
        let _ = self.holder.await;
    }
}

impl Run<'_> {
    /// A host that a saved plan may change is locked before it is first read.
    pub(crate) async fn access(&self, fleet: &Fleet, target: &Target) -> Result<Access, Stop> {
        let access = fleet.access(target).await?;
        self.note_login(target.host, &access.machine);
        if let Review::Held(approval) = &self.job.review
            && approval.locks(self.job.inventory.name(target.host), &access.user)
        {
            self.lock(Permit, &access, target.host).await?;
        }
        Ok(access)
    }

    fn is_locked_by_another_login(&self, access: &Access, host: HostId) -> bool {
        let lockers = self.logins.lockers.borrow();
        let locks =
            lockers.get(&(host, access.user.clone())).and_then(|it| it.locks.try_lock().ok());
        locks
            .is_some_and(|locks| locks.get(&access.user).is_some_and(|it| !it.holder.is_finished()))
    }

    /// What goes ahead of each script that changes the host, on behalf of `task`.
    pub(crate) async fn prelude(&self, access: &Access, host: HostId, task: &str) -> Script {
        let locker = self.logins.lockers.borrow().get(&(host, access.user.clone())).cloned();
        for machine in [&access.machine].into_iter().chain(&locker) {
            if let Some(lock) = machine.locks.lock().await.get(&access.user) {
                return orphans::prelude(Some(&lock.claim), task);
            }
        }
        orphans::prelude(None, task)
    }

    /// Returns whether the lock is new, in which case another run may have outdated what was seen.
    pub(crate) async fn lock(
        &self,
        _: Permit,
        access: &Access,
        host: HostId,
    ) -> Result<bool, Stop> {
        const TAKEN: i32 = 75;
        let mut locks = access.machine.locks.lock().await;
        match locks.get(&access.user) {
            Some(lock) if lock.holder.is_finished() => return Err(RemoteError::Lost.into()),
            Some(_) => return Ok(false),
            None if self.is_locked_by_another_login(access, host) => return Ok(false),
            None => {}
        }
        let mut shell = access.shell().await?.into_inner();
        let folder = folder(&shell.identity);
        let Operator { user: operator, machine } = Operator::here();
        let (now, name) = (jiff::Timestamp::now(), self.job.inventory.name(host));
        let holder = format!(
            "{}\n{name}\n{operator} on {machine} (process {}), since {now:.0}",
            self.id,
            std::process::id()
        );
        // A run that was just killed may take a moment to let go.
        let script = sh!(
            "folder=",
            folder,
            "; lock=",
            file(&folder),
            "; umask 077\n",
            Script::from_code(orphans::IDENTIFY),
            "command -v flock >/dev/null && command -v timeout >/dev/null || { echo 'flock or timeout is missing' >&2; false; } &&\n",
            "{ [ -d \"$folder\" ] || mkdir -p \"$folder\"; } &&\n",
            // Anyone can make a name in /var/tmp.
            "{ [ -O \"$folder\" ] && [ ! -L \"$folder\" ] || { echo \"$folder is not this user's own\" >&2; false; }; } &&\n",
            "true >>\"$lock\" && true >>",
            orphans::list_file(&folder),
            " && exec 9>>\"$lock\" &&\n",
            "if flock -n 9 || { ",
            nudge(&folder),
            "; sleep 1; flock -n 9; }; then\n",
            "enlist_identify self && printf '%s\\n' ",
            holder,
            " \"$enlist_process\" >\"$lock\" && echo \"$enlist_process\" && {\n",
            orphans::list(&folder, Which::All),
            "; }\n",
            "else cat \"$lock\"; (exit ",
            TAKEN.to_string(),
            "); fi"
        );
        let reply = shell.run_in_place(&script).await?;
        if reply.status == TAKEN {
            return Err(Stop::Failed(match reply.text().lines().collect::<Vec<_>>()[..] {
                [run, name, ..] if run == self.id => {
                    format!("the inventory lists this machine as {name} too; keep one name")
                }
                [_, _, who, ..] => format!(
                    "another run of enlist holds this host: {who}. If that run has lost its connection, the host lets go within 10 minutes"
                ),
                _ => "another run of enlist holds this host".into(),
            }));
        }
        if !reply.succeeded() {
            let said = reply.error_text();
            let failure = with_cause("cannot lock this host", &said);
            return Err(Stop::Failed(format!("{failure}: {}", said.trim())));
        }
        let text = reply.text();
        let (holder, running) = text.split_once('\n').unwrap_or_default();
        let claim = Claim { folder, run: self.id.clone(), holder: holder.into() };
        let (errands, received) = mpsc::unbounded_channel();
        let holder = tokio::spawn(shell.hold(received));
        if !running.is_empty() {
            self.outwait(access, host, Which::All, self.job.settings.task_timeout).await?;
        }
        locks.insert(access.user.clone(), Lock { errands, holder, claim });
        let locker = Rc::clone(&access.machine);
        self.logins.lockers.borrow_mut().insert((host, access.user.clone()), locker);
        Ok(true)
    }
}

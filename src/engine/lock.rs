//! Keeps a second run off a host, from this run's first action to its end.
//!
//! The `flock` is held by a shell that runs no task. So no child inherits it, and it goes the
//! moment the connection closes, even while an action is still running.

use std::rc::Rc;

use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use super::machine::{Access, Fleet};
use super::outcome::Stop;
use super::target::Target;
use super::{Operator, Permit, Review, Run};
use crate::host::journal;
use crate::inventory::HostId;
use crate::remote::Script;
use crate::sh;

pub struct Lock {
    errands: mpsc::UnboundedSender<Script>,
    holder: JoinHandle<()>,
}

impl Lock {
    /// Has the lock's shell run one line. Returns whether that shell is still there.
    pub fn send_errand(&self, script: &Script) -> bool {
        self.errands.send(script.clone()).is_ok()
    }

    pub async fn release(self) {
        drop(self.errands);
        let _ = self.holder.await;
    }
}

impl Run<'_> {
    /// A host that a saved plan may change is locked before it is first read.
    pub(super) async fn access(&self, fleet: &Fleet, target: &Target) -> Result<Access, Stop> {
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

    /// Returns whether the lock is new, in which case another run may have outdated what was seen.
    pub(super) async fn lock(
        &self,
        _: Permit,
        access: &Access,
        host: HostId,
    ) -> Result<bool, Stop> {
        const TAKEN: i32 = 75;
        let mut locks = access.machine.locks.lock().await;
        match locks.get(&access.user) {
            Some(lock) if lock.holder.is_finished() => {
                return Err(Stop::Unreachable(
                    "the connection was lost, and with it the lock on this host".into(),
                ));
            }
            Some(_) => return Ok(false),
            None if self.is_locked_by_another_login(access, host) => return Ok(false),
            None => {}
        }
        let mut shell = access.shell().await?.into_inner();
        let folder = if shell.identity.uid == 0 {
            "/run".to_owned()
        } else {
            journal::folder(&shell.identity)
        };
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
            "; lock=$folder/enlist.lock; umask 077\n",
            "command -v flock >/dev/null && command -v timeout >/dev/null || { echo 'flock or timeout is missing' >&2; false; } &&\n",
            "{ [ -d \"$folder\" ] || mkdir -p \"$folder\"; } &&\n",
            // Anyone can make a name in /var/tmp.
            "{ [ -O \"$folder\" ] && [ ! -L \"$folder\" ] || { echo \"$folder is not this user's own\" >&2; false; }; } &&\n",
            "true >>\"$lock\" && exec 9>>\"$lock\" &&\n",
            "if flock -n 9 || { sleep 1; flock -n 9; }; then printf '%s\\n' ",
            holder,
            " >\"$lock\"\n",
            "else cat \"$lock\"; (exit ",
            TAKEN.to_string(),
            "); fi"
        );
        let reply = shell.run_in_place(&script).await?;
        if reply.status == TAKEN {
            return Err(Stop::Failed(match reply.text().lines().collect::<Vec<_>>()[..] {
                [run, name, _] if run == self.id => {
                    format!("the inventory lists this machine as {name} too; keep one name")
                }
                [_, _, who] => format!("another run of enlist holds this host: {who}"),
                _ => "another run of enlist holds this host".into(),
            }));
        }
        if !reply.succeeded() {
            return Err(Stop::Failed(format!(
                "cannot lock this host: {}",
                reply.error_text().trim()
            )));
        }
        let (errands, received) = mpsc::unbounded_channel();
        let holder = tokio::spawn(shell.hold(received));
        locks.insert(access.user.clone(), Lock { errands, holder });
        let locker = Rc::clone(&access.machine);
        self.logins.lockers.borrow_mut().insert((host, access.user.clone()), locker);
        Ok(true)
    }
}

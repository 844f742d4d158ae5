//! Takes a run's locks, and waits for the actions that earlier runs left running.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::access::Access;
use super::deadline::Deadline;
use super::lock::Lock;
use super::machine::Machine;
use super::mode::Permit;
use super::orphans::{self, Which};
use crate::engine::job::context::Context;
use crate::engine::outcome::stop::Stop;
use crate::inventory::HostId;
use crate::remote::{RemoteError, Script};

pub struct Locks<'a> {
    context: &'a Context<'a>,
    /// The login through which each user last took each host's lock.
    taken_through: RefCell<HashMap<(HostId, String), Rc<Machine>>>,
}

impl<'a> Locks<'a> {
    pub(super) fn new(context: &'a Context<'a>) -> Self {
        Self { context, taken_through: RefCell::default() }
    }

    /// Returns whether the lock is new. If so, another run may have outdated what was observed.
    pub async fn take(&self, _: Permit, access: &Access, host: HostId) -> Result<bool, Stop> {
        let mut locks = access.machine.locks.lock().await;
        match locks.get(&access.user) {
            Some(lock) if lock.is_lost() => return Err(RemoteError::Lost.into()),
            Some(_) => return Ok(false),
            None if self.is_taken_through_another_login(access, host) => return Ok(false),
            None => {}
        }
        let shell = access.shell().await?.into_inner();
        access.open_spare();
        access.trace("take the lock");
        let (lock, has_orphans) =
            Lock::take(shell, &self.context.id, self.context.host_name(host)).await?;
        if has_orphans {
            let timeout = self.context.job.settings.task_timeout;
            self.wait_for_actions(access, host, Which::All, timeout).await?;
        }
        locks.insert(access.user.clone(), lock);
        let login = Rc::clone(&access.machine);
        self.taken_through.borrow_mut().insert((host, access.user.clone()), login);
        Ok(true)
    }

    fn is_taken_through_another_login(&self, access: &Access, host: HostId) -> bool {
        let logins = self.taken_through.borrow();
        let locks =
            logins.get(&(host, access.user.clone())).and_then(|it| it.locks.try_lock().ok());
        locks.is_some_and(|locks| locks.get(&access.user).is_some_and(|lock| !lock.is_lost()))
    }

    /// Returns what goes ahead of each script that changes the host on behalf of `task`.
    pub async fn prelude(&self, access: &Access, host: HostId, task: &str) -> Script {
        let login = self.taken_through.borrow().get(&(host, access.user.clone())).cloned();
        for machine in [&access.machine].into_iter().chain(&login) {
            if let Some(lock) = machine.locks.lock().await.get(&access.user) {
                return orphans::prelude(Some(&lock.owner), task);
            }
        }
        orphans::prelude(None, task)
    }

    /// A host on which an orphan was seen at login must not be read before that has ended.
    pub async fn wait_for_orphans(&self, access: &Access, host: HostId) -> Result<(), Stop> {
        let users = &access.machine.users_with_orphans;
        if users.borrow().is_empty() {
            return Ok(());
        }
        let user = access.with_state(|state| state.identity.user.clone());
        if users.borrow().contains(&user) {
            let timeout = self.context.job.settings.task_timeout;
            self.wait_for_actions(access, host, Which::Orphans, timeout).await?;
            users.borrow_mut().remove(&user);
        }
        Ok(())
    }

    pub async fn wait_for_actions(
        &self,
        access: &Access,
        host: HostId,
        which: Which,
        timeout: Duration,
    ) -> Result<(), Stop> {
        const QUERY_TIMEOUT: Duration = Duration::from_secs(120);
        let folder = access.with_state(|state| orphans::lock_folder(&state.identity));
        let script = orphans::list(&folder, which);
        let (start, mut announced) = (Instant::now(), String::new());
        loop {
            access.trace("list the actions that are still running");
            let reply = access.run(&script, None, Deadline::after(QUERY_TIMEOUT)).await?;
            let text = reply.text();
            let Some((group, task)) = text.lines().find_map(|line| line.split_once(' ')) else {
                return Ok(());
            };
            let action = format!("`{task}`, which a run that was cut off left running");
            if start.elapsed() >= timeout {
                return Err(Stop::Failed(format!(
                    "{action}, has not ended within {} s. Let it finish, or end it on the host with `kill -TERM -{group}`",
                    timeout.as_secs()
                )));
            }
            if announced != action {
                let observer = self.context.recorder.observer;
                observer.waiting(host, &format!("{action} (process group {group})"));
                announced = action;
            }
            let pause =
                (start.elapsed() / 4).clamp(Duration::from_millis(50), Duration::from_secs(2));
            self.context.interrupt.cancels(sleep(pause)).await?;
        }
    }
}

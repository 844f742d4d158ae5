//! Runs scripts on one machine as one user, through its shells.

use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use tokio::io::AsyncRead;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{sleep, timeout, timeout_at};

use super::deadline::Deadline;
use super::machine::{MAX_BUSY_SHELLS, Machine};
use super::orphans;
use crate::engine::job::target::Target;
use crate::engine::outcome::stop::Stop;
use crate::host::State;
use crate::remote::{Greeting, Output, OutputBudget, RemoteError, Reply, RunAs, Script, Shell};
use crate::sh;

/// One user's way into one machine.
#[derive(Clone)]
pub struct Access {
    pub machine: Rc<Machine>,
    pub user: String,
    /// The host's name in the inventory.
    pub host_name: String,
    run_as: RunAs,
}

/// A shell that is in use. Dropping it closes its channel.
pub struct BusyShell {
    pub shell: Shell,
    _slot: OwnedSemaphorePermit,
}

impl BusyShell {
    pub fn into_inner(self) -> Shell {
        self.shell
    }
}

pub type Stream = Box<dyn AsyncRead + Unpin>;

impl Access {
    /// Until the first login, the login user's name is empty.
    pub(super) fn new(machine: Rc<Machine>, target: &Target) -> Self {
        let user = machine.user(&target.run_as).unwrap_or_default();
        Self { machine, user, host_name: target.name.clone(), run_as: target.run_as.clone() }
    }

    pub fn with_state<T>(&self, work: impl FnOnce(&mut State) -> T) -> T {
        let mut states = self.machine.states.borrow_mut();
        work(states.entry(self.user.clone()).or_insert_with(|| State::new(Default::default())))
    }

    /// Takes an idle shell of this user, or opens one.
    pub async fn shell(&self) -> Result<BusyShell, RemoteError> {
        Ok(self.shell_for(&[]).await?.0)
    }

    /// A new shell gets the first of these reads with its greeting. Also returns how many.
    pub(super) async fn shell_for(
        &self,
        reads: &[&Script],
    ) -> Result<(BusyShell, usize), RemoteError> {
        const MAX_REFUSALS: u32 = 7;
        let machine = &*self.machine;
        let connection = Rc::clone(&machine.connection.borrow());
        let connection =
            connection.get().ok_or(RemoteError::Lost)?.as_ref().map_err(Clone::clone)?;
        let mut refusals = 0;
        loop {
            let slot =
                Arc::clone(&machine.busy).acquire_owned().await.map_err(|_| RemoteError::Lost)?;
            if let Some(shell) = machine.idle.take(&self.user) {
                return Ok((BusyShell { shell, _slot: slot }, 0));
            }
            if let Some(shell) = machine.idle.take_spare(&self.user).await {
                machine.shells_opened.update(|count| count + 1);
                return Ok((BusyShell { shell, _slot: slot }, 0));
            }
            if let Some(error) = machine.refused.borrow().get(&self.user) {
                return Err(error.clone());
            }
            let (start, mut greeting) = (Instant::now(), self.greeting());
            let sent = greeting.add_reads(reads);
            match machine.passwords.shell(connection, &self.run_as, greeting).await {
                Ok(shell) => {
                    let (uid, took) = (shell.identity.uid, start.elapsed());
                    tracing::debug!(
                        host = self.host_name,
                        "opened a shell as uid {uid} in {took:.1?}"
                    );
                    machine.login_user.replace(Some(shell.identity.login.clone()));
                    machine.shells_opened.update(|count| count + 1);
                    machine.boot_id.replace(shell.query_output.first().cloned());
                    if shell.query_output.len() > 1 {
                        machine.users_with_orphans.borrow_mut().insert(shell.identity.user.clone());
                    }
                    return Ok((BusyShell { shell, _slot: slot }, sent));
                }
                // Make room, or wait for a busy shell to come back. A closed one takes a moment to go.
                Err(RemoteError::NoSession) if refusals < MAX_REFUSALS => {
                    drop(slot);
                    let opened = machine.shells_opened.get();
                    machine.idle.close_except(Some(&self.user));
                    sleep(Duration::from_millis(fastrand::u64(10..40) << refusals)).await;
                    let others_are_busy = machine.busy.available_permits() < MAX_BUSY_SHELLS
                        || machine.shells_opened.get() > opened;
                    refusals = if others_are_busy { (refusals + 1).min(3) } else { refusals + 1 };
                }
                Err(error @ (RemoteError::NoShell(_) | RemoteError::WrongPassword)) => {
                    machine.refused.borrow_mut().insert(self.user.clone(), error.clone());
                    return Err(error);
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// Its query prints the boot id, and in a user's first shell a line for each orphaned action.
    fn greeting(&self) -> Greeting {
        let is_first = !self.machine.states.borrow().contains_key(&self.user);
        Greeting::new(sh! {
            "read -r enlist_boot </proc/sys/kernel/random/boot_id; echo \"$enlist_boot\"\n",
            is_first.then(orphans::list_for_any_user).unwrap_or_default(),
        })
    }

    /// Starts to open the shell that takes over from the lock's. None is opened ahead of a command,
    /// which may change what a new shell starts with.
    pub fn open_spare(&self) {
        if let Some(Ok(connection)) = self.machine.connection.borrow().get() {
            let open = || connection.shell(&self.run_as, self.greeting());
            self.machine.idle.open_spare(&self.user, open);
        }
    }

    /// Takes back a shell that has answered all that it was asked.
    pub fn give_back(&self, shell: Shell) {
        self.machine.idle.put(&self.user, shell);
    }

    /// Sends scripts that are safe to repeat, all at once, so that they cost one round trip.
    pub async fn read_all(
        &self,
        scripts: &[&Script],
        deadline: Deadline,
    ) -> Result<Vec<Reply>, Stop> {
        self.exchange(self.shell_for(scripts).await?, scripts, deadline).await
    }

    /// Shares out slow scripts that are safe to repeat among a few shells, which run side by side.
    pub async fn read_side_by_side(
        &self,
        scripts: &[&Script],
        deadline: Deadline,
    ) -> Result<Vec<Reply>, Stop> {
        const SHELLS: usize = 3;
        let shares = scripts.chunks(scripts.len().div_ceil(SHELLS).max(1));
        let replies = join_all(shares.map(|share| self.read_all(share, deadline))).await;
        Ok(replies.into_iter().collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect())
    }

    async fn exchange(
        &self,
        (mut busy, sent): (BusyShell, usize),
        scripts: &[&Script],
        deadline: Deadline,
    ) -> Result<Vec<Reply>, Stop> {
        let (kill, start) = (busy.shell.kill_script(), Instant::now());
        let exchange = async move {
            let replies = busy.shell.run_all(scripts, sent).await?;
            self.give_back(busy.into_inner());
            Ok(replies)
        };
        let replies = self.within(deadline, &kill, exchange).await;
        trace_exchange(&self.host_name, scripts, replies.as_deref().ok(), start);
        replies
    }

    pub async fn run(
        &self,
        script: &Script,
        input: Option<Stream>,
        deadline: Deadline,
    ) -> Result<Reply, Stop> {
        let Some(input) = input else {
            let mut replies = self.exchange((self.shell().await?, 0), &[script], deadline).await?;
            return Ok(replies.pop().ok_or(RemoteError::Lost)?);
        };
        self.run_last(self.shell().await?, script, input, Output::Direct, deadline).await
    }

    /// Runs a playbook's own command, which may print any amount.
    pub async fn run_command(
        &self,
        script: &Script,
        input: Stream,
        (output, budget): (Output, &OutputBudget),
        deadline: Deadline,
    ) -> Result<Reply, Stop> {
        let mut busy = self.shell().await?;
        busy.shell.count_against(budget);
        self.run_last(busy, script, input, output, deadline).await
    }

    /// A script with input is the last one that its shell runs.
    async fn run_last(
        &self,
        BusyShell { shell, _slot: slot }: BusyShell,
        script: &Script,
        input: Stream,
        output: Output,
        deadline: Deadline,
    ) -> Result<Reply, Stop> {
        let (kill, start) = (shell.kill_script(), Instant::now());
        let exchange = async move {
            let _slot = slot;
            shell.finish_with_input(script, input, output).await
        };
        let reply = self.within(deadline, &kill, exchange).await;
        trace_exchange(
            &self.host_name,
            &[script],
            reply.as_ref().ok().map(std::slice::from_ref),
            start,
        );
        reply
    }

    async fn within<T>(
        &self,
        deadline: Deadline,
        kill: &Script,
        exchange: impl Future<Output = Result<T, RemoteError>>,
    ) -> Result<T, Stop> {
        let stop = match timeout_at(deadline.at, exchange).await {
            Ok(Err(error @ (RemoteError::TooMuchOutput | RemoteError::TooMuchOutputInAll))) => {
                error.into()
            }
            Ok(result) => return Ok(result?),
            Err(_) => Stop::Failed(format!(
                "the command did not end within {} s, and was stopped",
                deadline.allowed.as_secs()
            )),
        };
        self.kill(kill).await;
        Err(stop)
    }

    /// Ends an abandoned shell, and does not wait for it: a process stuck on a dead mount never ends.
    pub async fn kill(&self, kill: &Script) {
        self.trace("end an abandoned shell");
        // The lock and the stuck shell may be all the sessions that the server allows.
        if let Ok(locks) = self.machine.locks.try_lock()
            && locks.get(&self.user).is_some_and(|lock| lock.run_in_its_shell(kill))
        {
            return;
        }
        let send = async {
            let mut busy = self.shell().await?;
            busy.shell.run(kill).await?;
            self.give_back(busy.into_inner());
            Ok::<_, RemoteError>(())
        };
        let _ = timeout(Duration::from_secs(10), send).await;
    }

    /// Logs the purpose of one of the engine's own scripts. It takes only a constant, so that no
    /// secret can pass. What a task sends is logged by `task/trace.rs`.
    pub fn trace(&self, purpose: &'static str) {
        tracing::debug!(host = self.host_name, "> {purpose}");
    }
}

/// Logs only sizes, statuses and the time, since any script and any reply may contain a secret.
pub fn trace_exchange(host: &str, scripts: &[&Script], replies: Option<&[Reply]>, start: Instant) {
    if !tracing::enabled!(tracing::Level::DEBUG) {
        return;
    }
    let sent: usize = scripts.iter().map(|script| script.as_str().len()).sum();
    let took = start.elapsed();
    let Some(replies) = replies else {
        return tracing::debug!(host, "< no reply after {took:.1?} ({sent} bytes of script)");
    };
    let statuses: Vec<String> = replies.iter().map(|reply| reply.status.to_string()).collect();
    let received: usize = replies.iter().map(|it| it.stdout.len() + it.stderr.len()).sum();
    tracing::debug!(
        host,
        "< status {} after {took:.1?} ({sent} bytes of script, {received} bytes of output)",
        statuses.join(",")
    );
}

//! Runs scripts on one machine as one user, through its shells.

use std::rc::Rc;
use std::time::Duration;

use tokio::io::AsyncRead;
use tokio::sync::SemaphorePermit;
use tokio::time::{sleep, timeout, timeout_at};

use crate::engine::outcome::Stop;
use crate::engine::session::deadline::Deadline;
use crate::engine::session::machine::{MAX_BUSY_SHELLS, Machine};
use crate::engine::session::orphans;
use crate::host::State;
use crate::remote::{Allowance, Output, RemoteError, Reply, RunAs, Script, Shell};
use crate::sh;

/// One user's way into one machine.
#[derive(Clone)]
pub struct Access {
    pub machine: Rc<Machine>,
    pub user: String,
    pub(crate) run_as: RunAs,
}

/// A shell that is in use. Dropping it closes its channel.
pub struct BusyShell<'a> {
    pub shell: Shell,
    _slot: SemaphorePermit<'a>,
}

impl BusyShell<'_> {
    pub fn into_inner(self) -> Shell {
        self.shell
    }
}

pub type Stream = Box<dyn AsyncRead + Unpin>;

impl Access {
    pub fn with_state<T>(&self, work: impl FnOnce(&mut State) -> T) -> T {
        let mut states = self.machine.states.borrow_mut();
        work(states.entry(self.user.clone()).or_insert_with(|| State::new(Default::default())))
    }

    pub async fn shell(&self) -> Result<BusyShell<'_>, RemoteError> {
        const MAX_REFUSALS: u32 = 7;
        let machine = &*self.machine;
        let connection = Rc::clone(&machine.connection.borrow());
        let connection =
            connection.get().ok_or(RemoteError::Lost)?.as_ref().map_err(Clone::clone)?;
        let mut refusals = 0;
        loop {
            let slot = machine.busy.acquire().await.map_err(|_| RemoteError::Lost)?;
            let idle = machine.idle.borrow().iter().position(|(user, _)| *user == self.user);
            if let Some(at) = idle {
                return Ok(BusyShell {
                    shell: machine.idle.borrow_mut().swap_remove(at).1,
                    _slot: slot,
                });
            }
            if let Some(error) = machine.refused.borrow().get(&self.user) {
                return Err(error.clone());
            }
            match connection.shell(&self.run_as, &self.look()).await {
                Ok(shell) => {
                    machine.login.replace(Some(shell.identity.login.clone()));
                    machine.shells_opened.update(|count| count + 1);
                    machine.boot.replace(shell.first_look.first().cloned());
                    if shell.first_look.len() > 1 {
                        machine.orphaned.borrow_mut().insert(shell.identity.user.clone());
                    }
                    return Ok(BusyShell { shell, _slot: slot });
                }
                // Make room, or wait for a busy shell to come back. A closed one takes a moment to go.
                Err(RemoteError::NoSession) if refusals < MAX_REFUSALS => {
                    drop(slot);
                    let opened = machine.shells_opened.get();
                    machine.idle.borrow_mut().retain(|(user, _)| *user == self.user);
                    sleep(Duration::from_millis(fastrand::u64(10..40) << refusals)).await;
                    let others_are_busy = machine.busy.available_permits() < MAX_BUSY_SHELLS
                        || machine.shells_opened.get() > opened;
                    refusals = if others_are_busy { (refusals + 1).min(3) } else { refusals + 1 };
                }
                Err(error @ RemoteError::NoShell(_)) => {
                    machine.refused.borrow_mut().insert(self.user.clone(), error.clone());
                    return Err(error);
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// Prints the boot id, and in a user's first shell a line for each orphaned action.
    fn look(&self) -> Script {
        let is_first = !self.machine.states.borrow().contains_key(&self.user);
        sh! {
            "read -r enlist_boot </proc/sys/kernel/random/boot_id; echo \"$enlist_boot\"\n",
            is_first.then(orphans::first_look).unwrap_or_default(),
        }
    }

    /// Takes back a shell that has answered all that it was asked.
    pub fn keep(&self, shell: Shell) {
        self.machine.idle.borrow_mut().push((self.user.clone(), shell));
    }

    /// Sends all the scripts at once, so that they cost one round trip.
    pub async fn run_all(
        &self,
        scripts: &[&Script],
        deadline: Deadline,
    ) -> Result<Vec<Reply>, Stop> {
        let mut busy = self.shell().await?;
        let kill = busy.shell.kill_script();
        let exchange = async move {
            let replies = busy.shell.run_all(scripts).await?;
            self.keep(busy.into_inner());
            Ok(replies)
        };
        self.within(deadline, &kill, exchange).await
    }

    pub async fn run(
        &self,
        script: &Script,
        input: Option<Stream>,
        deadline: Deadline,
    ) -> Result<Reply, Stop> {
        let Some(input) = input else {
            return Ok(self.run_all(&[script], deadline).await?.pop().ok_or(RemoteError::Lost)?);
        };
        self.finish(self.shell().await?, script, input, Output::Direct, deadline).await
    }

    /// For a playbook's own command, which may print any amount.
    pub async fn run_command(
        &self,
        script: &Script,
        input: Stream,
        (output, allowance): (Output, &Allowance),
        deadline: Deadline,
    ) -> Result<Reply, Stop> {
        let mut busy = self.shell().await?;
        busy.shell.count_against(allowance);
        self.finish(busy, script, input, output, deadline).await
    }

    async fn finish(
        &self,
        BusyShell { shell, _slot: slot }: BusyShell<'_>,
        script: &Script,
        input: Stream,
        output: Output,
        deadline: Deadline,
    ) -> Result<Reply, Stop> {
        let kill = shell.kill_script();
        let exchange = async move {
            let _slot = slot;
            shell.finish_with_input(script, input, output).await
        };
        self.within(deadline, &kill, exchange).await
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
                "it did not end within {} s, and was stopped",
                deadline.allowed.as_secs()
            )),
        };
        self.kill(kill).await;
        Err(stop)
    }

    /// Ends an abandoned shell, and does not wait for it: a process stuck on a dead mount never ends.
    pub async fn kill(&self, kill: &Script) {
        // The lock and the stuck shell may be all the sessions that the server allows.
        if let Ok(locks) = self.machine.locks.try_lock()
            && locks.get(&self.user).is_some_and(|lock| lock.send_errand(kill))
        {
            return;
        }
        let send = async {
            let mut busy = self.shell().await?;
            busy.shell.run(kill).await?;
            self.keep(busy.into_inner());
            Ok::<_, RemoteError>(())
        };
        let _ = timeout(Duration::from_secs(10), send).await;
    }
}

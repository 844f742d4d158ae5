//! The machines of a run: one connection to each, its shells, and what is known of it.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::io::AsyncRead;
use tokio::sync::{Mutex, OnceCell, Semaphore, SemaphorePermit};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::lock::Lock;
use super::loss::Loss;
use super::orphans;
use super::outcome::Stop;
use super::target::Target;
use crate::host::{Footprint, State};
use crate::remote::{
    Allowance, Connection, Destination, Output, RemoteError, Reply, RunAs, Script, Shell,
    SshOptions, Supervisor,
};
use crate::sh;
use crate::step::StepId;

/// Beside the lock's, this stays within sshd's default of ten sessions.
const MAX_BUSY_SHELLS: usize = 6;

/// The connections outlive a run, so that the apply after a plan does not log in again.
pub struct Fleet {
    machines: RefCell<HashMap<Destination, Rc<Machine>>>,
    options: SshOptions,
    supervisor: Supervisor,
    pub(super) output: Allowance,
}

/// Inventory names with the same address, port and user share one.
pub struct Machine {
    /// A reboot puts a new cell here.
    connection: RefCell<Rc<OnceCell<Result<Connection, RemoteError>>>>,
    login: RefCell<Option<String>>,
    idle: RefCell<Vec<(String, Shell)>>,
    busy: Semaphore,
    shells_opened: Cell<u64>,
    /// A wrong password is tried once only.
    refused: RefCell<HashMap<String, RemoteError>>,
    /// Held from a task's first observation to its last action, so that nothing changes between.
    pub turn: Mutex<()>,
    /// By user, since users may not see the same.
    pub states: RefCell<HashMap<String, State>>,
    pub locks: Mutex<HashMap<String, Lock>>,
    /// The last planned step that changes something here, for users who have no state yet.
    pub last_planned: Cell<Option<StepId>>,
    /// The boot id that the latest shell saw.
    pub boot: RefCell<Option<String>>,
    pub last_loss: Mutex<Option<Loss>>,
    /// The users whose first shell found an action of an earlier run still running.
    pub orphaned: RefCell<HashSet<String>>,
}

impl Fleet {
    pub fn start(options: SshOptions) -> std::io::Result<Self> {
        Ok(Self {
            machines: RefCell::default(),
            options,
            supervisor: Supervisor::start()?,
            output: Allowance::default(),
        })
    }

    pub(super) fn connect_timeout(&self) -> Duration {
        self.options.connect_timeout
    }

    pub(super) fn machine(&self, destination: &Destination) -> Rc<Machine> {
        let new = || Machine {
            connection: RefCell::default(),
            login: RefCell::default(),
            idle: RefCell::default(),
            busy: Semaphore::new(MAX_BUSY_SHELLS),
            shells_opened: Cell::new(0),
            refused: RefCell::default(),
            turn: Mutex::default(),
            states: RefCell::default(),
            locks: Mutex::default(),
            last_planned: Cell::new(None),
            boot: RefCell::default(),
            last_loss: Mutex::default(),
            orphaned: RefCell::default(),
        };
        Rc::clone(
            self.machines.borrow_mut().entry(destination.clone()).or_insert_with(|| Rc::new(new())),
        )
    }

    /// A new connection, which shares nothing with the machine's own.
    pub(super) async fn log_in(&self, to: &Destination) -> Result<Connection, RemoteError> {
        Connection::open(&self.supervisor, &self.options, to).await
    }

    /// Connects if need be, and makes sure that a shell can be had as the target's user.
    pub(super) async fn access(&self, target: &Target) -> Result<Access, RemoteError> {
        let machine = self.machine(&target.destination);
        self.connect(&machine, target).await;
        let user = machine.user(&target.run_as);
        let mut access =
            Access { machine, run_as: target.run_as.clone(), user: user.unwrap_or_default() };
        if !access.machine.states.borrow().contains_key(&access.user) {
            let shell = access.shell().await?.into_inner();
            if access.user.is_empty() {
                access.user.clone_from(&shell.identity.login);
            }
            let mut state = State::new(shell.identity.clone());
            if let Some(step) = access.machine.last_planned.get() {
                state.plan_unseen(Footprint::Anything, step);
            }
            access.machine.states.borrow_mut().entry(access.user.clone()).or_insert(state);
            access.keep(shell);
        }
        Ok(access)
    }

    async fn connect(&self, machine: &Machine, target: &Target) {
        let connection = Rc::clone(&machine.connection.borrow());
        let open = || self.log_in(&target.destination);
        connection.get_or_init(open).await;
    }

    /// Gives up the connection, with its shells and locks, and tries once to make another.
    pub(super) async fn reconnect(&self, target: &Target) {
        let machine = self.machine(&target.destination);
        machine.locks.lock().await.clear();
        machine.idle.take();
        machine.refused.take();
        machine.connection.take();
        self.connect(&machine, target).await;
    }

    /// Drops all that was seen or predicted.
    pub(super) fn forget(&self) {
        for machine in self.machines.borrow().values() {
            machine.states.take();
            machine.last_planned.take();
        }
    }

    pub async fn unlock(&self) {
        let machines: Vec<Rc<Machine>> = self.machines.borrow().values().cloned().collect();
        let ends = machines.iter().map(|machine| async {
            join_all(machine.locks.lock().await.drain().map(|(_, lock)| lock.release())).await;
        });
        join_all(ends).await;
    }
}

impl Machine {
    /// `None` for the login's own user, before the first login.
    pub fn user(&self, run_as: &RunAs) -> Option<String> {
        match run_as {
            RunAs::User { name, .. } => Some(name.clone()),
            RunAs::Login => self.login.borrow().clone(),
        }
    }
}

/// One user's way into one machine.
#[derive(Clone)]
pub struct Access {
    pub machine: Rc<Machine>,
    pub user: String,
    run_as: RunAs,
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

#[derive(Debug, Clone, Copy)]
pub struct Deadline {
    pub at: Instant,
    allowed: Duration,
}

impl Deadline {
    pub fn after(allowed: Duration) -> Self {
        const A_YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
        Self { at: Instant::now() + allowed.min(A_YEAR), allowed }
    }

    pub fn or_sooner(self, allowed: Duration) -> Self {
        std::cmp::min_by_key(self, Self::after(allowed), |deadline| deadline.at)
    }
}

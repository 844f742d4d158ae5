//! The machines of a run: one connection to each, its shells, and what is known of it.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::sync::{Mutex, OnceCell, Semaphore};

use crate::engine::approval::volatile_facts::ShownFacts;
use crate::engine::job::target::Target;
use crate::engine::session::access::Access;
use crate::engine::session::disconnect::Loss;
use crate::engine::session::lock::Lock;
use crate::host::{Footprint, State};
use crate::remote::{
    Allowance, Connection, Destination, RemoteError, RunAs, Shell, SshOptions, Supervisor,
};
use crate::step::StepId;

/// Beside the lock's, this stays within sshd's default of ten sessions.
pub(crate) const MAX_BUSY_SHELLS: usize = 6;

/// The connections outlive a run, so that the apply after a plan does not log in again.
pub struct Fleet {
    machines: RefCell<HashMap<Destination, Rc<Machine>>>,
    options: SshOptions,
    supervisor: Supervisor,
    pub(crate) output: Allowance,
    pub(crate) shown_facts: ShownFacts,
}

/// Inventory names with the same address, port and user share one.
pub struct Machine {
    /// A reboot puts a new cell here.
    pub(crate) connection: RefCell<Rc<OnceCell<Result<Connection, RemoteError>>>>,
    pub(crate) login: RefCell<Option<String>>,
    pub(crate) idle: RefCell<Vec<(String, Shell)>>,
    pub(crate) busy: Semaphore,
    pub(crate) shells_opened: Cell<u64>,
    /// A wrong password is tried once only.
    pub(crate) refused: RefCell<HashMap<String, RemoteError>>,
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
            shown_facts: ShownFacts::default(),
        })
    }

    pub(crate) fn connect_timeout(&self) -> Duration {
        self.options.connect_timeout
    }

    pub(crate) fn machine(&self, destination: &Destination) -> Rc<Machine> {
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
    pub(crate) async fn log_in(&self, to: &Destination) -> Result<Connection, RemoteError> {
        Connection::open(&self.supervisor, &self.options, to).await
    }

    /// Connects if need be, and makes sure that a shell can be had as the target's user.
    pub(crate) async fn access(&self, target: &Target) -> Result<Access, RemoteError> {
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
    pub(crate) async fn reconnect(&self, target: &Target) {
        let machine = self.machine(&target.destination);
        machine.locks.lock().await.clear();
        machine.idle.take();
        machine.refused.take();
        machine.connection.take();
        self.connect(&machine, target).await;
    }

    /// Drops all that was seen or predicted.
    pub(crate) fn forget(&self) {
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

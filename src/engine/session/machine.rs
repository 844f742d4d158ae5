//! One machine: its connection, its shells, and what is known of it.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::fmt;
use std::rc::Rc;
use std::sync::Arc;

use tokio::sync::{Mutex, OnceCell, Semaphore};

use super::idle::IdleShells;
use super::lock::Lock;
use super::passwords::Passwords;
use crate::host::{Footprint, State};
use crate::remote::{Connection, RemoteError, RunAs};
use crate::step::StepId;

/// Together with the lock's shell, this stays within sshd's default of ten sessions.
pub const MAX_BUSY_SHELLS: usize = 6;

/// Inventory names with the same address, port and user share one machine.
pub struct Machine {
    /// Reconnecting puts a new cell here.
    pub(super) connection: RefCell<Rc<OnceCell<Result<Connection, RemoteError>>>>,
    pub(super) login_user: RefCell<Option<String>>,
    pub(super) idle: IdleShells,
    pub(super) busy: Arc<Semaphore>,
    pub(super) shells_opened: Cell<u64>,
    /// Why no shell could be had as each user.
    pub(super) refused: RefCell<HashMap<String, RemoteError>>,
    pub(super) passwords: Passwords,
    /// A task keeps this from its first observation to its last action, so that no other task of
    /// the run changes the machine in between.
    pub exclusive: Mutex<()>,
    /// Each user has a state of their own, since users may not see the same.
    pub states: RefCell<HashMap<String, State>>,
    /// For how many upcoming items the next batch of probes is, if that has been narrowed.
    pub look_ahead: Cell<Option<usize>>,
    /// Whether an action has run since the last batch of probes.
    pub has_just_acted: Cell<bool>,
    /// The lock that each user has taken.
    pub(super) locks: Mutex<HashMap<String, Lock>>,
    /// The last planned step that changes something here, for users who have no state yet.
    pub last_planned: Cell<Option<StepId>>,
    /// The boot id that the latest shell saw.
    pub(super) boot_id: RefCell<Option<String>>,
    pub(super) last_disconnect: Mutex<Option<Disconnect>>,
    /// The users whose first shell found an action of an earlier run still running.
    pub(super) users_with_orphans: RefCell<HashSet<String>>,
}

impl Machine {
    pub(super) fn new() -> Self {
        Self {
            connection: RefCell::default(),
            login_user: RefCell::default(),
            idle: IdleShells::default(),
            busy: Arc::new(Semaphore::new(MAX_BUSY_SHELLS)),
            shells_opened: Cell::new(0),
            refused: RefCell::default(),
            passwords: Passwords::default(),
            exclusive: Mutex::default(),
            states: RefCell::default(),
            look_ahead: Cell::default(),
            has_just_acted: Cell::default(),
            locks: Mutex::default(),
            last_planned: Cell::new(None),
            boot_id: RefCell::default(),
            last_disconnect: Mutex::default(),
            users_with_orphans: RefCell::default(),
        }
    }

    /// Returns `None` for the login user until the first login has told who that is.
    pub fn user(&self, run_as: &RunAs) -> Option<String> {
        match run_as {
            RunAs::User { name, .. } => Some(name.clone()),
            RunAs::Login => self.login_user.borrow().clone(),
        }
    }

    /// Makes a plan assume that `step` may change anything here.
    pub fn plan_any_change(&self, step: StepId) {
        for state in self.states.borrow_mut().values_mut() {
            state.plan_unseen(Footprint::Anything, step);
        }
    }

    /// A shell keeps the groups, limits and environment that it started with, so after a change of
    /// those each user needs a new one.
    pub fn close_idle_shells(&self) {
        self.idle.close_except(None);
    }

    pub(super) fn forget_observations(&self) {
        self.states.borrow_mut().values_mut().for_each(State::forget);
    }
}

/// Why a connection was lost.
#[derive(Clone)]
pub enum Disconnect {
    /// Only the connection broke.
    Dropped,
    Rebooted,
    /// A new login failed too, with this message.
    HostDown(String),
}

impl fmt::Display for Disconnect {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lost = RemoteError::Lost;
        match self {
            Self::Dropped => write!(out, "{lost}, though the host is up and has not rebooted"),
            Self::Rebooted => write!(out, "{lost}, because the host rebooted"),
            Self::HostDown(why) => {
                let why = why.trim_end();
                write!(out, "{lost}, and the host is down, rebooting or cut off: {why}")
            }
        }
    }
}

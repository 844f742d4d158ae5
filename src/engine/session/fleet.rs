//! The machines of a command, with one connection to each.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;

use super::access::{Access, BusyShell};
use super::machine::Machine;
use crate::engine::approval::volatile_facts::VolatileFacts;
use crate::engine::job::target::Target;
use crate::host::{Footprint, State};
use crate::remote::{
    Connection, Destination, OutputBudget, RemoteError, Script, SshOptions, Supervisor,
};

/// The fleet outlives a run, so that the apply after a plan does not log in again.
pub struct Fleet {
    machines: RefCell<HashMap<Destination, Rc<Machine>>>,
    options: SshOptions,
    supervisor: Supervisor,
    pub(crate) output_budget: OutputBudget,
    pub(crate) volatile_facts: VolatileFacts,
}

impl Fleet {
    pub fn start(options: SshOptions) -> std::io::Result<Self> {
        Ok(Self {
            machines: RefCell::default(),
            options,
            supervisor: Supervisor::start()?,
            output_budget: OutputBudget::default(),
            volatile_facts: VolatileFacts::default(),
        })
    }

    pub(super) fn connect_timeout(&self) -> Duration {
        self.options.connect_timeout
    }

    pub(crate) fn machine(&self, destination: &Destination) -> Rc<Machine> {
        let mut machines = self.machines.borrow_mut();
        // However many hosts have `connection: local`, they are one machine with one lock.
        let key = match destination.is_local {
            true => Destination {
                address: String::new(),
                port: None,
                user: None,
                key_file: None,
                arguments: Vec::new(),
                is_local: true,
            },
            false => destination.clone(),
        };
        Rc::clone(machines.entry(key).or_insert_with(|| Rc::new(Machine::new())))
    }

    /// Opens a new connection, which shares nothing with the machine's own.
    pub(crate) async fn log_in(&self, target: &Target) -> Result<Connection, RemoteError> {
        let start = Instant::now();
        let connection = Connection::open(&self.supervisor, &self.options, &target.destination);
        let connection = connection.await;
        let result = if connection.is_ok() { "logged in" } else { "failed to log in" };
        tracing::debug!(host = target.name, "{result} after {:.1?}", start.elapsed());
        connection
    }

    /// Connects if need be, and makes sure that a shell can be had as the target's user.
    pub(crate) async fn access(&self, target: &Target) -> Result<Access, RemoteError> {
        let (access, first) = self.access_with_reads(target, &[]).await?;
        first.into_iter().for_each(|(busy, _)| access.give_back(busy.into_inner()));
        Ok(access)
    }

    /// If this opens the user's first shell, it returns that too, as [`Access::shell_for`] does.
    pub(super) async fn access_with_reads(
        &self,
        target: &Target,
        reads: &[&Script],
    ) -> Result<(Access, Option<(BusyShell, usize)>), RemoteError> {
        let machine = self.machine(&target.destination);
        self.connect(&machine, target).await;
        let mut access = Access::new(machine, target);
        if access.machine.states.borrow().contains_key(&access.user) {
            return Ok((access, None));
        }
        let (busy, sent) = access.shell_for(reads).await?;
        if access.user.is_empty() {
            access.user.clone_from(&busy.shell.identity.login);
        }
        let mut state = State::new(busy.shell.identity.clone());
        if let Some(step) = access.machine.last_planned.get() {
            state.plan_unseen(Footprint::Anything, step);
        }
        access.machine.states.borrow_mut().entry(access.user.clone()).or_insert(state);
        Ok((access, Some((busy, sent))))
    }

    pub(super) async fn connect(&self, machine: &Machine, target: &Target) {
        let connection = Rc::clone(&machine.connection.borrow());
        connection.get_or_init(|| self.log_in(target)).await;
    }

    /// Drops the connection, with its shells and locks, and tries once to make another.
    pub(super) async fn reconnect(&self, target: &Target) {
        let machine = self.machine(&target.destination);
        machine.locks.lock().await.clear();
        machine.idle.close_except(None);
        machine.refused.take();
        machine.connection.take();
        self.connect(&machine, target).await;
    }

    /// Makes the next run log in again, also where that has failed.
    pub fn disconnect(&self) {
        self.machines.take();
    }

    /// Ends the connection, so that the next task logs in afresh, as with the groups that it has gained.
    pub(crate) async fn log_out(&self, target: &Target) {
        let machine = self.machine(&target.destination);
        let _exclusive = machine.exclusive.lock().await;
        join_all(machine.locks.lock().await.drain().map(|(_, lock)| lock.release())).await;
        machine.idle.close_except(None);
        machine.refused.take();
        machine.passwords.forget();
        machine.states.take();
        machine.connection.take();
    }

    /// Drops all that was observed or predicted.
    pub(super) fn forget(&self) {
        for machine in self.machines.borrow().values() {
            machine.states.take();
            machine.last_planned.take();
        }
    }

    pub async fn unlock(&self) {
        let machines: Vec<Rc<Machine>> = self.machines.borrow().values().cloned().collect();
        let releases = machines.iter().map(|machine| async {
            join_all(machine.locks.lock().await.drain().map(|(_, lock)| lock.release())).await;
        });
        join_all(releases).await;
    }
}

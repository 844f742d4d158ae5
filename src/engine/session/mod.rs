//! The session with a host: connections, shells, the lock and the journal.

pub(super) mod access;
pub(super) mod controller;
pub(super) mod credentials;
pub(super) mod deadline;
pub(super) mod disconnect;
pub(super) mod disk_faults;
pub(super) mod fleet;
pub(super) mod gateway;
mod idle;
pub(super) mod journal;
pub(super) mod lock;
pub(super) mod locks;
pub(super) mod logins;
pub(super) mod machine;
pub(super) mod mode;
pub(super) mod operator;
pub(super) mod orphans;
mod passwords;
pub(super) mod reboot;
pub(super) mod reference;
pub(super) mod wait;

use std::time::Duration;

use self::access::{Access, BusyShell};
use self::credentials::Credentials;
use self::deadline::Deadline;
use self::fleet::Fleet;
use self::gateway::GatewayHosts;
use self::journal::Event;
use self::locks::Locks;
use self::logins::Logins;
use self::mode::{Mode, Permit};
use self::reference::ReferenceHost;
use crate::engine::job::context::Context;
use crate::engine::job::target::Target;
use crate::engine::outcome::stop::Stop;
use crate::host::journal::pending::{self, Pending};
use crate::inventory::HostId;
use crate::remote::Script;
use crate::sh;

const JOURNAL_TIMEOUT: Duration = Duration::from_secs(120);

/// One run's use of the fleet. An offline run has none.
pub struct Sessions<'a> {
    context: &'a Context<'a>,
    mode: Mode<'a>,
    pub fleet: &'a Fleet,
    logins: Logins,
    pub locks: Locks<'a>,
    pub gateway: GatewayHosts<'a>,
    pub reference: ReferenceHost<'a>,
    pub credentials: Credentials,
}

impl<'a> Sessions<'a> {
    pub fn new(context: &'a Context<'a>, mode: Mode<'a>) -> Option<Self> {
        let fleet = mode.fleet()?;
        Some(Self {
            context,
            mode,
            fleet,
            logins: Logins::default(),
            locks: Locks::new(context),
            gateway: GatewayHosts::new(context, fleet),
            reference: ReferenceHost::new(context, fleet),
            credentials: Credentials::default(),
        })
    }

    /// Connects for a task. A host that a saved plan may change is locked before it is first read.
    pub async fn access(&self, target: &Target) -> Result<Access, Stop> {
        let access = self.fleet.access(target).await?;
        self.logins.switch_to(target.host, &access.machine, self.mode.permit().is_some());
        let approval = self.context.job.review.approval();
        if approval.is_some_and(|approval| approval.locks(&target.name, &access.user)) {
            self.locks.take(Permit, &access, target.host).await?;
        }
        Ok(access)
    }

    /// Connects for a task, and returns a shell that has been sent these reads and has not answered yet.
    pub async fn start_reading(
        &self,
        target: &Target,
        reads: &[&Script],
    ) -> Result<(Access, BusyShell), Stop> {
        let (access, first) = match self.context.job.review.approval() {
            Some(_) => (self.access(target).await?, None),
            None => self.fleet.access_with_reads(target, reads).await?,
        };
        self.logins.switch_to(target.host, &access.machine, self.mode.permit().is_some());
        let (mut busy, sent) = match first {
            Some(first) => first,
            None => access.shell_for(reads).await?,
        };
        for script in reads.iter().skip(sent) {
            busy.shell.send(script).await?;
        }
        Ok((access, busy))
    }

    /// Adds the cause to a lost connection, and passes any other stop on.
    pub async fn explain(&self, target: &Target, stop: Stop) -> Stop {
        if !stop.is_disconnect() {
            return stop;
        }
        let cause = self.context.interrupt.cancels(disconnect::find_cause(self.fleet, target));
        cause.await.map_or(stop, |cause| Stop::Unreachable(cause.to_string()))
    }

    /// Reads from the user's journal which handlers and hooks are pending.
    pub async fn read_pending(&self, access: &Access, target: &Target) -> Result<Pending, Stop> {
        let script = access.with_state(|state| pending::query(&state.identity));
        access.trace("read the journal");
        let reply = match access.run(&script, None, Deadline::after(JOURNAL_TIMEOUT)).await {
            Ok(reply) => reply,
            Err(stop) => return Err(self.explain(target, stop).await),
        };
        if !reply.succeeded() {
            let stderr = reply.error_text();
            return Err(Stop::Failed(format!("cannot read the journal: {}", stderr.trim())));
        }
        pending::parse(&reply.text()).map_err(Stop::Failed)
    }

    pub async fn write_journal(
        &self,
        _: Permit,
        access: &Access,
        host: HostId,
        events: &[Event<'_>],
    ) -> Result<(), Stop> {
        let Context { id, job, .. } = self.context;
        let script =
            access.with_state(|state| journal::append(&state.identity, id, job.origin, events));
        let script = sh!(self.locks.prelude(access, host, "write the journal").await, script);
        access.trace("write the journal");
        let reply = access.run(&script, None, Deadline::after(JOURNAL_TIMEOUT)).await?;
        let reply = orphans::check_lock_was_kept(reply)?;
        if reply.succeeded() {
            return Ok(());
        }
        let consequence = match events {
            [Event::HandlerRan(_)] => "the next run repeats a handler",
            _ => "nothing was changed",
        };
        Err(journal::write_failure(&reply, consequence))
    }

    /// Revokes the run's credentials and releases its locks. Returns warnings about the whole run.
    pub async fn finish(&self) -> Vec<String> {
        let mut warnings = self.credentials.revoke_all(&self.gateway).await;
        warnings.extend(self.gateway.warnings());
        self.fleet.forget();
        // What was checked against a saved plan must stay as it is until the apply.
        if !(self.mode.is_plan() && self.context.job.review.approval().is_some()) {
            self.fleet.unlock().await;
        }
        warnings
    }
}

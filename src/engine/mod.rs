//! Runs a playbook: schedules its steps, asks modules for decisions, and in an apply acts on them.

mod approval;
mod driver;
mod job;
mod outcome;
mod schedule;
mod session;
mod task;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesUnordered;
use secrecy::{ExposeSecret, SecretString};
use tokio::sync::{Semaphore, watch};

pub use approval::{Approval, Review, Salt};
pub use job::Job;
pub use outcome::{Certainty, Deed, Detail, Failure, Outcome, Place, Record, Stats, Status};
pub use session::machine::Fleet;
pub use session::operator::Operator;
pub use task::transcribe::Transcribed;

use crate::graph::{Progress, Stage};
use crate::inventory::HostId;
use crate::render::Variables;
use crate::secrets::Known;
use crate::step::StepId;

/// How far a run may go. Only `Apply` carries the permit that running an action takes.
#[derive(Clone, Copy)]
pub enum Mode<'a> {
    Offline,
    Plan(&'a Fleet),
    Apply(&'a Fleet, Permit),
    /// For a script: the cluster is asked, and the hosts are taken to be blank ones of this system.
    Script(&'a Fleet, crate::host::blank::System),
}

/// The operator's consent to change hosts.
#[derive(Clone, Copy)]
pub struct Permit;

impl<'a> Mode<'a> {
    fn fleet(self) -> Option<&'a Fleet> {
        match self {
            Self::Offline => None,
            Self::Plan(fleet) | Self::Apply(fleet, _) | Self::Script(fleet, _) => Some(fleet),
        }
    }

    fn permit(self) -> Option<Permit> {
        match self {
            Self::Apply(_, permit) => Some(permit),
            Self::Offline | Self::Plan(_) | Self::Script(..) => None,
        }
    }
}

/// What the command line sets. The inventory and the playbook can override most of it.
#[derive(Debug, Clone)]
pub struct Settings {
    pub forks: usize,
    pub user: Option<String>,
    pub key_file: Option<String>,
    pub elevate: bool,
    pub elevate_to: Option<String>,
    pub sudo_password: Option<SecretString>,
    pub trust: crate::inventory::Trust,
    /// For a gathering that names no subset.
    pub collectors: Option<Vec<&'static crate::facts::Collector>>,
    pub gather_timeout: Duration,
    pub task_timeout: Duration,
    pub allow_reboot: bool,
    pub allow_commands: bool,
    pub show_private_diffs: bool,
}

/// Hears of each task as it starts and ends on a host.
pub trait Observer {
    fn began(&self, _run: &str, _at: jiff::Timestamp) {}
    fn started(&self, _host: HostId, _step: StepId) {}
    fn waiting(&self, _host: HostId, _what: &str) {}
    fn finished(&self, _record: &Record, _secrets: &Known) {}

    /// Whether the operator agrees to what the plan did not have. `None` if nobody can be asked.
    fn ask<'a>(&'a self, _record: &'a Record, _: &'a Known) -> LocalBoxFuture<'a, Option<bool>> {
        Box::pin(async { None })
    }
}

impl Observer for () {}

/// What all hosts share while a playbook runs.
pub(crate) struct Run<'a> {
    job: &'a Job,
    mode: Mode<'a>,
    observer: &'a dyn Observer,
    id: String,
    variables: Arc<Variables>,
    hosts: HashMap<HostId, driver::HostState>,
    progress: Progress<'a>,
    pace: schedule::barriers::Pace,
    fates: schedule::failures::Fates,
    fetched: schedule::fetched::FetchedFiles,
    slots: Semaphore,
    interrupted: watch::Receiver<bool>,
    once: RefCell<HashMap<Stage, Rc<driver::Once>>>,
    lease: session::credentials::TokenLease,
    logins: session::logins::Logins,
    passed_over: session::gateway::PassedOver,
    outage: session::gateway::Outage,
    sibling: session::reference::Answers,
    transcript: task::transcribe::Transcript,
    seen_arguments: job::prepare::SeenArguments,
    records: RefCell<Vec<Record>>,
    acted: Cell<bool>,
    start: Instant,
    secrets: RefCell<Known>,
    actors: RefCell<BTreeSet<(HostId, String)>>,
}

/// Once `interrupted` turns true, actions that have started finish and no other starts.
pub async fn run(
    job: &Job,
    mode: Mode<'_>,
    observer: &dyn Observer,
    interrupted: watch::Receiver<bool>,
) -> Outcome {
    let run = Run {
        job,
        mode,
        observer,
        id: crate::remote::random_word(12),
        variables: job.new_variables(),
        hosts: driver::host_states(job),
        progress: Progress::new(&job.graph, &job.playbook, &job.rollouts),
        pace: schedule::barriers::Pace::default(),
        fates: schedule::failures::Fates::new(job),
        fetched: schedule::fetched::FetchedFiles::new(&job.playbook),
        slots: Semaphore::new(job.settings.forks.min(Semaphore::MAX_PERMITS)),
        interrupted,
        once: RefCell::default(),
        lease: session::credentials::TokenLease::default(),
        logins: session::logins::Logins::default(),
        passed_over: session::gateway::PassedOver::default(),
        outage: session::gateway::Outage::default(),
        sibling: session::reference::Answers::default(),
        transcript: task::transcribe::Transcript::default(),
        seen_arguments: job::prepare::SeenArguments::default(),
        records: RefCell::default(),
        acted: Cell::new(false),
        start: Instant::now(),
        secrets: RefCell::new(job.secrets.clone()),
        actors: RefCell::default(),
    };
    let started = jiff::Timestamp::now();
    observer.began(&run.id, started);
    if let Some(password) = &job.settings.sudo_password {
        run.secrets.borrow_mut().add(password.expose_secret());
    }
    let hosts = job.hosts();
    let drivers: FuturesUnordered<_> =
        hosts.iter().map(|host| driver::drive(&run, *host)).collect();
    drivers.count().await;

    let mut warnings = Vec::new();
    if let Some(fleet) = mode.fleet() {
        warnings.extend(run.revoke_tokens(fleet).await);
        warnings.extend(run.control_plane_warnings());
        fleet.forget();
        // What was checked against a saved plan must stay as it is until the apply.
        if !matches!((mode, &job.review), (Mode::Plan(_), Review::Held(_))) {
            fleet.unlock().await;
        }
    }
    let mut records = run.records.take();
    records.sort_by_key(|record| (record.position, record.step, record.host));
    Outcome {
        hosts,
        records,
        warnings,
        acted: run.acted.get(),
        interrupted: run.is_interrupted(),
        started,
        took: run.start.elapsed(),
        secrets: run.secrets.take(),
        actors: run.actors.take(),
        transcript: run.transcript.tasks.take(),
        id: run.id,
        variables: run.variables,
    }
}

impl Run<'_> {
    fn is_interrupted(&self) -> bool {
        *self.interrupted.borrow()
    }

    /// Gives up on `work` when the operator interrupts the run.
    async fn unless_interrupted<T>(
        &self,
        work: impl Future<Output = T>,
    ) -> Result<T, outcome::Stop> {
        let mut interrupted = self.interrupted.clone();
        tokio::select! {
            biased;
            Ok(_) = interrupted.wait_for(|interrupted| *interrupted) => Err(outcome::Stop::Interrupted),
            done = work => Ok(done),
        }
    }

    fn note_actor(&self, host: HostId, user: &str) {
        self.actors.borrow_mut().insert((host, user.to_owned()));
    }

    fn record(&self, record: Record) {
        self.observer.finished(&record, &self.secrets.borrow());
        self.records.borrow_mut().push(record);
    }
}

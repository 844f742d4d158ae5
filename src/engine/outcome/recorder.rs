//! Collects a run's results as they come, and passes each on to the observer.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use futures_util::future::LocalBoxFuture;

use super::record::Record;
use crate::inventory::HostId;
use crate::playbook::Playbook;
use crate::secrets::KnownSecrets;
use crate::step::StepId;

/// Is told of each task as it starts and ends on a host.
pub trait Observer {
    fn began(&self, _run: &str, _at: jiff::Timestamp) {}
    fn started(&self, _host: HostId, _step: StepId) {}
    fn waiting(&self, _host: HostId, _what: &str) {}
    /// A task begins or ends a wait for the other hosts, whose variables it reads.
    fn waits_for_others(&self, _host: HostId, _step: StepId, _is_waiting: bool) {}
    fn finished(&self, _record: &Record, _secrets: &KnownSecrets) {}

    /// Asks whether the operator agrees to a change that the plan did not have. Returns `None` if
    /// nobody can be asked.
    fn ask<'a>(
        &'a self,
        _record: &'a Record,
        _: &'a KnownSecrets,
    ) -> LocalBoxFuture<'a, Option<bool>> {
        Box::pin(async { None })
    }
}

impl Observer for () {}

pub struct Recorder<'a> {
    pub observer: &'a dyn Observer,
    /// The secrets that the run has met so far.
    pub secrets: RefCell<KnownSecrets>,
    start: Instant,
    records: RefCell<Vec<Record>>,
    has_acted: Cell<bool>,
    actors: RefCell<BTreeSet<(HostId, String)>>,
}

impl<'a> Recorder<'a> {
    pub fn new(observer: &'a dyn Observer, secrets: KnownSecrets) -> Self {
        Self {
            observer,
            secrets: RefCell::new(secrets),
            start: Instant::now(),
            records: RefCell::default(),
            has_acted: Cell::new(false),
            actors: RefCell::default(),
        }
    }

    pub fn elapsed(&self) -> Duration {
        self.start.elapsed()
    }

    pub fn record(&self, record: Record) {
        self.observer.finished(&record, &self.secrets.borrow());
        self.records.borrow_mut().push(record);
    }

    /// Returns the records in the order of the playbook, and then of the inventory.
    pub fn take_records(&self, playbook: &Playbook) -> Vec<Record> {
        let mut records = self.records.take();
        records.sort_by_cached_key(|&Record { position, step, host, .. }| {
            (playbook.order_of(position), step.is_deferred(), playbook.order_of(step), host)
        });
        records
    }

    /// Notes that an action is about to be sent.
    pub fn note_action(&self) {
        self.has_acted.set(true);
    }

    pub fn has_acted(&self) -> bool {
        self.has_acted.get()
    }

    /// Notes in a plan that an apply may change this host as this user.
    pub fn note_actor(&self, host: HostId, user: &str) {
        self.actors.borrow_mut().insert((host, user.to_owned()));
    }

    pub fn take_actors(&self) -> BTreeSet<(HostId, String)> {
        self.actors.take()
    }
}

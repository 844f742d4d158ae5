//! Remembers how each host's facts were requested, for the collectors that run only on demand.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::Mutex;

use crate::engine::job::target::Target;
use crate::facts::on_demand::{ON_DEMAND, named_in};
use crate::facts::{Collector, Gather};
use crate::inventory::HostId;
use crate::playbook::{Playbook, PlaybookFile};
use crate::step::StepId;

pub struct FactRequest {
    pub step: StepId,
    pub target: Target,
    pub gather: Gather,
    pub timeout: Duration,
    /// Whoever gathers on demand holds this, so that a second reader waits for the result.
    pub in_progress: Mutex<()>,
}

pub struct FactRequests {
    /// The collectors whose facts the files of tasks name, and which so can join the usual ones.
    foreseen: HashSet<&'static str>,
    latest: RefCell<HashMap<HostId, Rc<FactRequest>>>,
}

impl FactRequests {
    pub fn new(playbook: &Playbook) -> Self {
        let mut seen = HashSet::new();
        let files = playbook.steps.iter().map(|step| step.span.source());
        let own = files.filter(|file| !PlaybookFile::is_shipped(file) && seen.insert(file.name()));
        let named: HashSet<&str> = own.flat_map(|file| named_in(file.text())).collect();
        let collectors = ON_DEMAND.iter().map(|it| it.collector);
        let foreseen = collectors.filter(|it| it.facts.iter().any(|fact| named.contains(fact)));
        Self { foreseen: foreseen.map(|it| it.name).collect(), latest: RefCell::default() }
    }

    pub fn is_foreseen(&self, collector: &Collector) -> bool {
        self.foreseen.contains(collector.name)
    }

    pub fn note(&self, host: HostId, request: &Rc<FactRequest>) {
        self.latest.borrow_mut().insert(host, Rc::clone(request));
    }

    pub fn of(&self, host: HostId) -> Option<Rc<FactRequest>> {
        self.latest.borrow().get(&host).cloned()
    }
}

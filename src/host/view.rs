//! A module's read-only window on a host.
//!
//! Asking for something that has not been observed yet notes the probe and halts the decision.
//! The engine then fetches what this task and the later ones asked for, in one batch, and decides
//! again. So ask for everything first and apply `?` afterwards, and one round trip is enough:
//! `let (a, b) = (host.read(x), host.query(y)); let (a, b) = (a?, b?);`

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::time::Duration;

use super::files::Found;
use super::{Footprint, Observation, Probe, Site, State};
use crate::remote::{Identity, Reply, Script};
use crate::step::StepId;

/// Why there is no decision.
#[derive(Debug, Clone, PartialEq)]
pub enum Halt {
    Unobserved,
    /// The task cannot be done. If an earlier step of a plan may mend the cause, the task is
    /// reported as unknown instead.
    Fail(String),
    /// The task cannot be done, whatever the earlier steps do.
    Refuse(String),
    /// An apply looks again every `interval`; after `timeout` it asks once more, as overdue.
    /// A plan only reports what it would wait for.
    NotYet {
        waiting_for: String,
        interval: Duration,
        timeout: Duration,
    },
}

impl Halt {
    /// Collects results only once all have been asked for, so that their probes share a batch.
    pub fn all<T>(results: impl IntoIterator<Item = Result<T, Self>>) -> Result<Vec<T>, Self> {
        let asked: Vec<_> = results.into_iter().collect();
        asked.into_iter().collect()
    }
}

/// Where the engine stands with the task that is being decided.
#[derive(Debug, Clone, Copy, Default)]
pub struct Round {
    pub planning: bool,
    /// The task's actions have run, and this decision checks their result.
    pub acted: bool,
    /// A decision that was only a preparation has run.
    pub prepared: bool,
    /// The timeout of a [`Halt::NotYet`] has passed.
    pub overdue: bool,
    /// How long ago the first [`Halt::NotYet`] was, for a wait with more than one limit.
    pub waited: Duration,
    /// The operator allows reboots.
    pub may_reboot: bool,
    /// The operator asks for the diffs of files that others may not read.
    pub shows_private: bool,
    /// The apply is held to the plan, so a package gets the version that is on offer now.
    pub is_reviewed: bool,
    /// The task's turn has not come. It is decided only to learn which probes it needs.
    pub is_looking_ahead: bool,
}

impl Round {
    /// Whether a query may download into a temporary file. A plan writes nothing, and the tasks
    /// before this one may be what lets the host reach the network.
    pub fn may_download(self) -> bool {
        !self.planning && !self.is_looking_ahead
    }

    /// Until the next look at the cluster. Most waits are short, and many nodes that wait long
    /// must not keep the control-plane host busy.
    pub fn pause(self, longest: Duration) -> Duration {
        (self.waited / 8).max(Duration::from_millis(200)).min(longest)
    }
}

pub struct View<'a> {
    pub(super) state: &'a State,
    pub round: Round,
    wanted: RefCell<BTreeSet<Probe>>,
    expected_after: Cell<Option<StepId>>,
    /// The files whose content was asked for.
    pub opened: RefCell<Vec<Found>>,
}

impl<'a> View<'a> {
    pub fn new(state: &'a State, round: Round) -> Self {
        Self {
            state,
            round,
            wanted: RefCell::default(),
            expected_after: Cell::new(None),
            opened: RefCell::default(),
        }
    }

    pub fn identity(&self) -> &'a Identity {
        &self.state.identity
    }

    /// Runs a script that changes nothing. Its exit status is for the caller to judge.
    pub fn query(&self, script: Script) -> Result<&'a Reply, Halt> {
        self.query_at(Site::Host, script)
    }

    pub fn query_at(&self, site: Site, script: Script) -> Result<&'a Reply, Halt> {
        match self.observation(Probe::Query(site, script))? {
            Observation::Reply(reply) => Ok(reply),
            _ => Err(Halt::Unobserved),
        }
    }

    /// Whether an earlier step of this plan, such as a package or a command, may bring in
    /// programs, units, users or files that are missing now. Never so in an apply.
    pub fn may_gain_software(&self) -> bool {
        self.depend_on(Footprint::Anything).is_some()
    }

    /// Whether an earlier step of this plan may create files that are missing now.
    pub fn may_gain_files(&self) -> bool {
        self.depend_on(Footprint::Service).is_some()
    }

    /// Whether an earlier step of this plan may bring objects or kinds that the cluster lacks now.
    pub fn may_gain_objects(&self) -> bool {
        let step = self.state.planned_in_cluster.values().max().copied();
        self.doubt(step);
        step.is_some()
    }

    /// The planned step that may outdate what this view was asked, if there is one.
    pub fn expected_after(&self) -> Option<StepId> {
        self.expected_after.get()
    }

    pub fn into_wanted(self) -> BTreeSet<Probe> {
        self.wanted.into_inner()
    }

    pub(super) fn observation(&self, probe: Probe) -> Result<&'a Observation, Halt> {
        match &probe {
            Probe::Query(Site::Gateway, _) => {
                let chart = self.state.planned_in_cluster.get(&Footprint::Anything).copied();
                self.doubt(chart);
                chart
            }
            Probe::Query(Site::Reference, _) => None,
            probe if probe.path().is_some() => self.depend_on(Footprint::Service),
            // A program's answer may hang on any file.
            _ => self.depend_on(Footprint::Exact),
        };
        match self.state.get(&probe) {
            Some(Observation::Failed(why)) => Err(Halt::Fail(why.clone())),
            Some(observation) => Ok(observation),
            None => {
                self.want(probe);
                Err(Halt::Unobserved)
            }
        }
    }

    pub(super) fn want(&self, probe: Probe) {
        if self.state.get(&probe).is_none() {
            self.wanted.borrow_mut().insert(probe);
        }
    }

    pub(super) fn depend_on(&self, footprint: Footprint) -> Option<StepId> {
        let step = self.state.last_planned(footprint);
        self.doubt(step);
        step
    }

    /// Notes a planned step that may outdate the answer.
    pub(super) fn doubt(&self, step: Option<StepId>) {
        self.expected_after.set(self.expected_after.get().max(step));
    }
}

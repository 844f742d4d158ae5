//! What is known about one host, as one user sees it. Predictions override observations.

use std::collections::HashMap;

use super::files::{FileTree, ObservedInodes};
use super::packages::PackageOp;
use super::{Action, Footprint, Observation, Probe, Site};
use crate::remote::Identity;
use crate::step::StepId;

#[derive(Debug, Clone)]
pub struct State {
    pub identity: Identity,
    /// What was seen at paths, which outlasts a change of a file.
    observed_files: HashMap<Probe, Observation>,
    observed: HashMap<Probe, Observation>,
    pub(super) observed_inodes: ObservedInodes,
    predicted: HashMap<Probe, Observation>,
    pub(super) predicted_files: FileTree,
    /// The last planned step with each footprint. This is empty in an apply, which observes again
    /// instead.
    planned: HashMap<Footprint, StepId>,
    /// The last planned step of each reach that changes the cluster's objects.
    pub(super) planned_in_cluster: HashMap<Footprint, StepId>,
    /// Whether a planned step may change what the package repositories offer.
    pub(super) offers_may_change: bool,
}

impl State {
    pub fn new(identity: Identity) -> Self {
        Self {
            identity,
            observed_files: HashMap::new(),
            observed: HashMap::new(),
            observed_inodes: ObservedInodes::default(),
            predicted: HashMap::new(),
            predicted_files: FileTree::default(),
            planned: HashMap::new(),
            planned_in_cluster: HashMap::new(),
            offers_may_change: false,
        }
    }

    pub fn observe(&mut self, probe: Probe, observation: Observation) {
        if let (Probe::Entry(path), Observation::Entry(Some(entry))) = (&probe, &observation) {
            self.observed_inodes.note(path, entry);
        }
        match probe.path() {
            Some(_) => self.observed_files.insert(probe, observation),
            None => self.observed.insert(probe, observation),
        };
    }

    /// Sets the answer that later tasks of the plan get to a probe that is not about a file.
    pub fn predict(&mut self, probe: Probe, observation: Observation) {
        self.predicted.insert(probe, observation);
    }

    pub fn predict_move(&mut self, from: &super::files::Found, to: &super::files::Found) {
        self.predicted_files.rename(from, to);
    }

    /// Applies a planned action's predictions, so that later tasks see them.
    pub fn plan(&mut self, action: &Action, step: StepId) {
        action.predict(self);
        if let Action::File(file) = action {
            file.plan_surroundings(&mut self.predicted_files, step);
            self.plan_through(&file.path, step);
        }
        if matches!(action, Action::Plugin(action) if action.may_create_objects()) {
            self.planned_in_cluster.insert(action.footprint(), step);
        }
        if action.site() == Site::Host {
            self.planned.insert(action.footprint(), step);
            self.offers_may_change |= match action {
                Action::File(file) => file.path.as_str().starts_with("/etc/apt/"),
                Action::Package(change) => matches!(change.op, PackageOp::Refresh),
                _ => action.footprint() == Footprint::Anything,
            };
        }
    }

    /// Records that a step may change the host in ways that no prediction here covers.
    pub fn plan_unseen(&mut self, footprint: Footprint, step: StepId) {
        self.planned.insert(footprint, step);
        self.offers_may_change = true;
    }

    /// Discards the observations that an action may have made out of date.
    pub fn after_running(&mut self, action: &Action) {
        if self.prediction_lasts(action) {
            action.predict(self);
            self.observed.clear();
        } else {
            self.forget();
        }
    }

    pub fn prediction_lasts(&self, action: &Action) -> bool {
        matches!(action, Action::File(file) if file.prediction_lasts() && !self.has_alias(&file.path))
    }

    /// Whether the action can run in one script with those that are decided on its prediction.
    pub fn can_combine(&self, action: &Action) -> bool {
        self.prediction_lasts(action)
            && !action.may_change_logins()
            && matches!(action, Action::File(file) if file.is_self_contained())
    }

    pub fn forget(&mut self) {
        self.observed.clear();
        self.observed_files.clear();
        self.observed_inodes = ObservedInodes::default();
        // A plan that runs a command keeps its predictions.
        if self.planned.is_empty() {
            self.predicted_files = FileTree::default();
        }
    }

    pub(super) fn get(&self, probe: &Probe) -> Option<&Observation> {
        let observed = if probe.path().is_some() { &self.observed_files } else { &self.observed };
        self.predicted.get(probe).or_else(|| observed.get(probe))
    }

    /// Returns the last planned step with at least this footprint.
    pub(super) fn last_planned(&self, footprint: Footprint) -> Option<StepId> {
        self.planned.iter().filter(|(reach, _)| **reach >= footprint).map(|(_, step)| *step).max()
    }
}

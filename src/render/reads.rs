//! The record of what a task's renders have read, which tells how secret and how certain it is.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use crate::inventory::{Batches, HostId};
use crate::source::{InputError, Node, Span};
use crate::step::StepId;

/// What the renders of one task have read.
#[derive(Debug, Clone, Default)]
pub struct Reads {
    pub secret: bool,
    /// The secret values, including those inside a larger value that may otherwise be shown.
    pub secrets: BTreeSet<String>,
    /// Whether the items of the task's loop come from a secret, though each looks like a plain
    /// value.
    pub secret_items: bool,
    /// Whether the task read a fact that changes on every run, such as the time.
    pub volatile: bool,
    /// The variables that were read and that are defined in an input file, with their definitions.
    pub definitions: Vec<(String, Node)>,
    pub expected_after: Option<StepId>,
    /// A step whose result was read, but is not known.
    pub unknown: Option<StepId>,
    /// The hosts of which the task read something that they may not have gathered or registered yet.
    pub other_hosts: OtherHosts,
    /// The hosts that the task has waited for.
    pub awaited_hosts: OtherHosts,
    /// This step and those after it. A value that a faster host has set in one of them is not
    /// visible.
    pub steps_to_come: HashSet<StepId>,
    /// The batch of the reading host. Earlier batches have finished the play, so their values are
    /// visible.
    pub batch: Option<(Arc<Batches>, usize)>,
    /// How the last number that was read is written in its file, such as `0o644` or `3.10`.
    pub number: Option<Span>,
    /// The facts that were read before they were gathered, each with its host.
    pub wanted_facts: BTreeSet<(HostId, &'static str)>,
    /// Whether a lookup runs a program or writes a file on the controller.
    pub uses_controller: bool,
    /// While `until` is tested, how often the task has been tried in vain.
    pub tries_before: u64,
    /// How many variables from the inventory or `-e` were read, and where the last one is defined.
    pub(super) settings: (usize, Option<Span>),
    /// Why a defined setting could not be rendered, even if a `default` hid the failure.
    pub(super) broken_setting: Option<InputError>,
    pub(super) lookups: usize,
    /// The last setting, such as `3.10`, that is written as a number and was read as text.
    pub(super) version: Option<Span>,
}

/// Whom a render has to wait for, from the fewest hosts to the most.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum OtherHosts {
    #[default]
    None,
    /// No task of this play can change their variables, so its slow hosts delay nobody.
    OfOtherPlays,
    OfThisPlay,
}

impl Reads {
    pub fn depend_on(&mut self, hosts: OtherHosts) {
        self.other_hosts = self.other_hosts.max(hosts);
    }

    /// Whether another host has run this step only because it is ahead of the reading host.
    pub(super) fn is_future_step(&self, host: HostId, step: StepId) -> bool {
        let is_earlier = |(batches, own): &(Arc<Batches>, usize)| {
            batches.number_of(host).is_some_and(|batch| batch < *own)
        };
        self.steps_to_come.contains(&step) && !self.batch.as_ref().is_some_and(is_earlier)
    }
}

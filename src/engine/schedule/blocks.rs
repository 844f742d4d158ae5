//! Where a failure ends on one host: at the end of a part of a block, or with the host's run.
//!
//! A plan also notes which tasks of a block may fail, since its `rescue` then may run.

use std::cell::{RefCell, RefMut};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;

use super::include;
use crate::engine::job::context::Context;
use crate::engine::session::mode::Mode;
use crate::inventory::HostId;
use crate::playbook::{Block, ControlStep, Inherited};
use crate::render::{Binding, BranchCondition, Owner, Stored};
use crate::step::StepId;

const FAILURE_VARIABLES: [&str; 2] = ["ansible_failed_task", "ansible_failed_result"];

/// The values of `ansible_failed_task` and `ansible_failed_result`, which a `rescue` can read.
pub type FailureValues = [Binding; 2];

/// A step that may fail, as far as a plan can tell.
#[derive(Clone, Copy)]
pub struct PossibleFailure {
    pub step: StepId,
    /// A change to a file or a package is expected to succeed. But a command often stands in a
    /// block with a `rescue` because it may fail, so its result is unknown.
    pub is_result_unknown: bool,
}

pub struct Blocks<'a> {
    context: &'a Context<'a>,
    is_plan: bool,
    hosts: RefCell<HashMap<HostId, HostBlocks>>,
}

/// What has happened in each block on one host. A block is known by its number.
#[derive(Default)]
struct HostBlocks {
    /// The failures that a `rescue` is to handle.
    caught: HashMap<usize, FailureValues>,
    /// In a plan, the first step of each block that may fail.
    may_fail: HashMap<usize, StepId>,
    /// The blocks with a failure that no `rescue` of their own handles.
    failed: HashSet<usize>,
    /// The tasks that were not skipped. Where that is unknown, the value is the step that decides it.
    ran: BTreeMap<usize, Option<StepId>>,
}

impl<'a> Blocks<'a> {
    pub(super) fn new(context: &'a Context<'a>, mode: Mode<'_>) -> Self {
        Self { context, is_plan: mode.is_plan(), hosts: RefCell::default() }
    }

    fn of(&self, host: HostId) -> RefMut<'_, HostBlocks> {
        RefMut::map(self.hosts.borrow_mut(), |hosts| hosts.entry(host).or_default())
    }

    pub fn note_ran(&self, host: HostId, step: StepId, undecided_by: Option<StepId>) {
        self.of(host).ran.insert(step.0, undecided_by);
    }

    /// Forgets what happened in the blocks among these steps, which the host is about to repeat.
    pub fn reset(&self, host: HostId, steps: &Range<usize>) {
        let is_outside =
            |block: &usize| !steps.contains(&self.context.job.playbook.block(*block).begin);
        let mut blocks = self.of(host);
        blocks.caught.retain(|block, _| is_outside(block));
        blocks.may_fail.retain(|block, _| is_outside(block));
        blocks.failed.retain(is_outside);
    }

    /// Hands a failure to the block's `rescue`.
    pub fn catch(&self, host: HostId, block: usize, failure: &FailureValues) {
        self.of(host).caught.entry(block).or_insert_with(|| failure.clone());
    }

    pub fn is_caught(&self, host: HostId, step: StepId) -> bool {
        let block = self.context.job.playbook.rescuer(step);
        block.is_some_and(|block| self.of(host).caught.contains_key(&block))
    }

    /// Notes that a step may send the host into the block's `rescue`. The rest of the block then
    /// runs only if that step succeeds.
    pub fn note_possible_failure(&self, host: HostId, block: usize, failure: PossibleFailure) {
        let PossibleFailure { step, is_result_unknown } = failure;
        self.of(host).may_fail.entry(block).or_insert(step);
        // An offline run shows no results, and checks a task better if it takes it to run.
        if !self.is_plan {
            return;
        }
        let Context { job, variables, .. } = self.context;
        let branch = BranchCondition::only(StepId(job.playbook.block(block).begin));
        if let Some(Binding::Known { expected_after, .. }) = variables.branch_taken(host, branch) {
            let taken = match is_result_unknown {
                true => Binding::Unknown(step),
                false => Binding::taken(expected_after.or(Some(step))),
            };
            variables.take_branch(host, branch, taken);
        }
    }

    /// Returns the parts of blocks that contain the step, from the innermost outwards. It leaves out
    /// the blocks in a branch that the host does not take, where only another host can stop it.
    fn parts_around(
        &self,
        host: HostId,
        step: StepId,
    ) -> impl Iterator<Item = (usize, &Block, &Range<usize>)> {
        let parts = self.context.job.playbook.parts_around(step);
        parts
            .filter(move |(_, block, _)| include::is_taken(self.context, host, StepId(block.begin)))
    }

    /// Returns the block whose `rescue` would handle a failure of the step on this host.
    pub fn rescuer_of(&self, host: HostId, step: StepId) -> Option<usize> {
        let found = self.parts_around(host, step).find(|(_, block, part)| block.rescues(part));
        found.map(|(number, ..)| number)
    }

    /// Notes that the step has failed, and returns the steps that the host must now leave out.
    pub fn fail(&self, host: HostId, step: StepId) -> Vec<StepId> {
        let Context { job, variables, .. } = self.context;
        let onwards: Box<dyn Iterator<Item = StepId>> = match step.is_deferred() {
            true => Box::new((step.0..job.playbook.end_of_steps_with(step)).map(StepId)),
            false => Box::new(job.graph.onwards(step)),
        };
        let Some((number, block, part)) = self.parts_around(host, step).next() else {
            variables.set_stopped(host, step);
            return onwards.collect();
        };
        if block.is_play {
            variables.set_stopped(host, step);
        }
        let mut blocks = self.of(host);
        if !(block.body.contains(&step.0) && blocks.caught.contains_key(&number)) {
            blocks.failed.insert(number);
        }
        onwards.filter(|later| part.contains(&later.0)).collect()
    }

    /// Returns whether the host goes on.
    pub fn pass_mark(
        &self,
        host: HostId,
        step: StepId,
        mark: &ControlStep,
        settings: &Inherited,
    ) -> bool {
        let variables = &self.context.variables;
        let take = |taken| variables.take_branch(host, BranchCondition::only(step), taken);
        match mark {
            ControlStep::Begin => take(Binding::taken(None)),
            ControlStep::Enter(label) => {
                include::record_entry(self.context, host, step, settings, label)
            }
            ControlStep::End(block) => return !self.of(host).failed.contains(block),
            ControlStep::UnlessRun(earlier) => {
                self.of(host).none_ran(&earlier.borrow()).into_iter().for_each(take)
            }
            ControlStep::Rescue(block) => {
                let blocks = self.of(host);
                let caught = blocks.caught.get(block);
                let unknown = blocks.may_fail.get(block).copied().map(Binding::Unknown);
                let failure =
                    unknown.clone().map(|unknown| [unknown.clone(), unknown]).or(caught.cloned());
                for (name, value) in FAILURE_VARIABLES.iter().zip(failure.into_iter().flatten()) {
                    variables.set(host, step, Owner::Playbook, name, Stored::Data(value));
                }
                caught.map(|_| Binding::taken(None)).or(unknown).into_iter().for_each(take);
            }
        }
        true
    }
}

impl HostBlocks {
    /// Returns how certain it is that none of these steps ran, or `None` if one did.
    fn none_ran(&self, earlier: &[Range<usize>]) -> Option<Binding> {
        let mut ran = earlier.iter().flat_map(|steps| self.ran.range(steps.clone()));
        ran.try_fold(Binding::taken(None), |_, (_, undecided_by)| {
            undecided_by.map(Binding::Unknown)
        })
    }
}

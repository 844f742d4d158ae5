//! Where a failure ends on one host: at the end of a part of a block, or with the host's run.
//!
//! A plan also notes which tasks of a block may fail, since its `rescue` then may run.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;

use serde_json::{Map, json};

use crate::engine::task::TaskRun;
use crate::engine::task::attempt::Attempt;
use crate::engine::{Certainty, Mode, Run, Status};
use crate::inventory::HostId;
use crate::playbook::{Block, Inherited, Mark};
use crate::render::{Binding, BranchCondition, Owner, Stored};
use crate::step::StepId;

const FAILURE_NAMES: [&str; 2] = ["ansible_failed_task", "ansible_failed_result"];

/// How a host has fared, by the number of each block.
#[derive(Default)]
pub struct Course {
    /// The values of `FAILURE_NAMES` for a `rescue` that is to run.
    caught: HashMap<usize, [Binding; 2]>,
    /// The first step in the block that may fail, in a plan.
    doubts: HashMap<usize, StepId>,
    /// With a failure that no `rescue` of its own takes.
    failed: HashSet<usize>,
    /// The tasks that were not skipped, each with what keeps that unknown.
    ran: BTreeMap<usize, Option<StepId>>,
}

impl TaskRun<'_> {
    /// Hands a failure to the nearest `rescue`. Returns whether there is one.
    pub(crate) fn is_caught(&self, result: Binding) -> bool {
        let playbook = &self.run.job.playbook;
        let Some(block) = playbook.rescuer(self.position).filter(|_| !self.run.is_interrupted())
        else {
            return false;
        };
        let failure = self.failure(result);
        // As in Ansible, a `run_once` task fails for all.
        for host in self.sharers.iter().chain([&self.host]) {
            self.run.catch(*host, block, &failure);
        }
        true
    }

    /// The values of `FAILURE_NAMES`.
    pub(crate) fn failure(&self, result: Binding) -> [Binding; 2] {
        let arguments: Map<_, _> = self
            .task
            .arguments
            .iter()
            .map(|argument| (argument.name.clone(), argument.node.to_value()))
            .collect();
        let name = self.run.step_name(self.host, self.step, &self.task.settings);
        let task =
            json!({ "name": name, "action": self.task.module_span.text(), "args": arguments });
        [crate::engine::job::prepare::known(task, &self.renderer, self.is_secret()), result]
    }

    pub(crate) fn note_course(&self, attempts: &[Attempt], status: Status, certainty: Certainty) {
        let waits_for = if let Certainty::Unknown(step) = certainty { Some(step) } else { None };
        let may_fail = certainty != Certainty::Definite
            || self.renderer.reads().unknown.is_some() && !self.task.failed_when.is_empty()
            || attempts.iter().any(|attempt| attempt.detail.is_pending);
        let is_in_doubt = may_fail && self.run.mode.permit().is_none() && !self.ignores_errors();
        let block = self.run.job.playbook.rescuer(self.position).filter(|_| is_in_doubt);
        let is_open_ended = attempts.iter().any(|attempt| attempt.result.is_none());
        for host in self.sharers.iter().chain([&self.host]) {
            let ran = (status != Status::Skipped).then_some((self.position.0, waits_for));
            self.run.hosts[host].course.borrow_mut().ran.extend(ran);
            let Some(block) = block else { continue };
            self.run.doubt(*host, block, self.step, is_open_ended);
        }
        if block.is_some() && self.run.is_fatal(self.host, &self.task.settings) {
            let stage = self.run.stage(self.host, self.position);
            self.run.note_fatal_doubt(stage, self.step, is_open_ended);
        }
    }
}

impl Run<'_> {
    pub(crate) fn catch(&self, host: HostId, block: usize, failure: &[Binding; 2]) {
        let mut course = self.hosts[&host].course.borrow_mut();
        course.caught.entry(block).or_insert_with(|| failure.clone());
    }

    /// Notes that the step may fail, and so send the host into the block's `rescue`.
    pub(crate) fn doubt(&self, host: HostId, block: usize, step: StepId, is_open_ended: bool) {
        self.hosts[&host].course.borrow_mut().doubts.entry(block).or_insert(step);
        // An offline run shows no outcome, and checks a task better if it need not doubt it.
        if let Mode::Plan(_) = self.mode {
            self.doubt_the_rest(host, block, step, is_open_ended);
        }
    }

    /// Less the blocks in an include or a `rescue` that the host does not take, where only
    /// another host's failure can stop it.
    fn parts_around(
        &self,
        host: HostId,
        step: StepId,
    ) -> impl Iterator<Item = (usize, &Block, &Range<usize>)> {
        let parts = self.job.playbook.parts_around(step);
        parts.filter(move |(_, block, _)| !self.is_shut(host, StepId(block.begin)))
    }

    pub(crate) fn rescuer_of(&self, host: HostId, step: StepId) -> Option<usize> {
        let found = self.parts_around(host, step).find(|(_, block, _)| block.rescues(step));
        found.map(|(number, ..)| number)
    }

    /// The rest of a block runs only if this step succeeds. That is expected of a change to a file
    /// or a package, but a command often stands in such a block because it may fail.
    fn doubt_the_rest(&self, host: HostId, block: usize, step: StepId, is_open_ended: bool) {
        let gate = BranchCondition::only(StepId(self.job.playbook.blocks[block].begin));
        if let Some(Binding::Known { expected_after, .. }) = self.variables.branch_taken(host, gate)
        {
            let expected = Binding::taken(expected_after.or(Some(step)));
            self.variables.take_branch(
                host,
                gate,
                if is_open_ended { Binding::Unknown(step) } else { expected },
            );
        }
    }

    /// Whether the step lies in an include or a `rescue` that this host does not take.
    pub(crate) fn is_shut(&self, host: HostId, step: StepId) -> bool {
        let branch_conditions = self
            .job
            .playbook
            .step(step)
            .settings()
            .map_or(&[][..], |settings| &settings.branch_conditions);
        branch_conditions.iter().any(|gate| self.variables.branch_taken(host, *gate).is_none())
    }

    pub(crate) fn is_caught(&self, host: HostId, step: StepId) -> bool {
        let caught = &self.hosts[&host].course.borrow().caught;
        self.job.playbook.rescuer(step).is_some_and(|block| caught.contains_key(&block))
    }

    /// The steps that a failure keeps this host from.
    pub(crate) fn stopped_by(&self, host: HostId, step: StepId) -> Vec<StepId> {
        let onwards = self.job.graph.onwards(step);
        let Some((number, block, part)) = self.parts_around(host, step).next() else {
            self.variables.set_stopped(host, step);
            return onwards.collect();
        };
        if block.is_play {
            self.variables.set_stopped(host, step);
        }
        let mut course = self.hosts[&host].course.borrow_mut();
        if !(block.body.contains(&step.0) && course.caught.contains_key(&number)) {
            course.failed.insert(number);
        }
        onwards.filter(|later| part.contains(&later.0)).collect()
    }

    /// Returns whether the host goes on.
    pub(crate) fn pass_mark(
        &self,
        host: HostId,
        step: StepId,
        mark: &Mark,
        settings: &Inherited,
    ) -> bool {
        let course = self.hosts[&host].course.borrow();
        let open =
            |sureness| self.variables.take_branch(host, BranchCondition::only(step), sureness);
        match mark {
            Mark::Begin => open(Binding::taken(None)),
            Mark::Enter(label) => self.enter(host, step, settings, label),
            Mark::End(block) => return !course.failed.contains(block),
            Mark::UnlessRun(earlier) => course.unless_run(earlier).into_iter().for_each(open),
            Mark::Rescue(block) => {
                let (caught, doubt) = (course.caught.get(block), course.doubts.get(block).copied());
                let unknown = doubt.map(Binding::Unknown);
                let failure =
                    unknown.clone().map(|unknown| [unknown.clone(), unknown]).or(caught.cloned());
                for (name, value) in FAILURE_NAMES.iter().zip(failure.into_iter().flatten()) {
                    self.variables.set(host, step, Owner::Playbook, name, Stored::Data(value));
                }
                caught.map(|_| Binding::taken(None)).or(unknown).into_iter().for_each(open);
            }
        }
        true
    }
}

impl Course {
    /// How sure it is that none of these steps ran. `None` if one did.
    fn unless_run(&self, earlier: &[Range<usize>]) -> Option<Binding> {
        let mut ran = earlier.iter().flat_map(|steps| self.ran.range(steps.clone()));
        ran.try_fold(Binding::taken(None), |_, (_, doubt)| doubt.map(Binding::Unknown))
    }
}

//! When some hosts' failures stop the others: `any_errors_fatal`, `max_fail_percentage`, and a
//! batch of `serial` that fails as a whole.
//!
//! The hosts of a batch meet after each step that can decide this. So which host stops where does
//! not depend on which was faster, and a plan can predict it.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;

use super::blocks::{Blocks, FailureValues, PossibleFailure};
use super::hosts::Hosts;
use crate::engine::job::context::Context;
use crate::engine::job::{Job, keywords};
use crate::engine::outcome::record::{Detail, Status};
use crate::graph::Stage;
use crate::inventory::HostId;
use crate::modules::Meta;
use crate::playbook::{ControlStep, Inherited, Loading, StepKind, Task};
use crate::step::StepId;

pub struct FailurePolicy<'a> {
    context: &'a Context<'a>,
    hosts: Rc<Hosts>,
    blocks: Rc<Blocks<'a>>,
    /// For each step, whether the hosts of a batch meet after it.
    checkpoints: Vec<bool>,
    fatal: RefCell<HashMap<Stage, BTreeMap<HostId, FatalError>>>,
    /// In a plan, the first task of each stage that may fail under `any_errors_fatal`.
    possibly_fatal: RefCell<HashMap<Stage, PossibleFailure>>,
    /// The key is the number of the play and of the batch.
    batches: RefCell<HashMap<(usize, usize), BatchFailures>>,
    /// Why no host may start a play any more. The key is the play's first step.
    aborted_plays: RefCell<HashMap<StepId, Rc<str>>>,
    /// Why a host is stopped. It is reported at the first task that the host misses.
    unreported_stops: RefCell<HashMap<HostId, Rc<str>>>,
}

/// A failure under `any_errors_fatal`.
pub struct FatalError {
    pub step: StepId,
    pub status: Status,
    /// It is `None` for a failure that no `rescue` may handle.
    pub values: Option<FailureValues>,
}

/// The hosts that a batch has lost in its own play.
#[derive(Default)]
struct BatchFailures {
    failed: HashSet<HostId>,
    /// As in Ansible, `max_fail_percentage` does not count these.
    unreachable: HashSet<HostId>,
    /// Why nothing starts after this batch.
    abort_reason: Option<Rc<str>>,
}

fn is_checkpoint(job: &Job, step: StepId) -> bool {
    let playbook = &job.playbook;
    let may_be_fatal = |step: usize| {
        let keyword = playbook.steps[step].settings().and_then(|it| it.any_errors_fatal.as_ref());
        keyword.is_some_and(|node| node.to_value() != false)
    };
    let is_fatal = match playbook.step(step).kind {
        StepKind::Flush { .. } => job.play_of(step).handlers.clone().any(may_be_fatal),
        StepKind::ControlStep { .. } => false,
        _ => may_be_fatal(step.0),
    };
    // These change other hosts too, which must not have gone ahead.
    let affects_others = |task: &Task| {
        task.meta.is_some_and(Meta::is_for_all_hosts) || task.settings.delegate_facts.is_some()
    };
    let affects_others = match playbook.step(step).kind {
        StepKind::Flush { .. } => job
            .play_of(step)
            .handlers
            .clone()
            .filter_map(|it| playbook.steps[it].task())
            .any(affects_others),
        // The tasks of a deferred include may be of either kind, and it stands for them.
        StepKind::Include(ref include) => include.loading == Loading::Deferred,
        _ => playbook.step(step).task().is_some_and(affects_others),
    };
    job.selection.runs(step)
        && (is_fatal || affects_others || job.rollout(step).max_fail_percentage.is_some())
}

impl<'a> FailurePolicy<'a> {
    pub(super) fn new(context: &'a Context<'a>, hosts: Rc<Hosts>, blocks: Rc<Blocks<'a>>) -> Self {
        let steps = (0..context.job.playbook.steps.len()).map(StepId);
        Self {
            context,
            hosts,
            blocks,
            checkpoints: steps.map(|step| is_checkpoint(context.job, step)).collect(),
            fatal: RefCell::default(),
            possibly_fatal: RefCell::default(),
            batches: RefCell::default(),
            aborted_plays: RefCell::default(),
            unreported_stops: RefCell::default(),
        }
    }

    /// Whether the hosts of a batch meet after this step.
    pub fn is_checkpoint(&self, step: StepId) -> bool {
        self.checkpoints.get(step.0) == Some(&true)
    }

    /// Whether `any_errors_fatal` is set for a step with these settings.
    pub fn is_fatal(&self, host: HostId, settings: &Inherited) -> bool {
        settings.any_errors_fatal.as_ref().is_some_and(|node| {
            let renderer = self.context.renderer(host, settings);
            keywords::flag("any_errors_fatal", Some(node), &renderer) == Some(true)
        })
    }

    /// `position` is the step that failed, or for a handler the flush that ran it.
    pub fn note_fatal(&self, host: HostId, position: StepId, error: FatalError) {
        // The other hosts learn of it only after the include, and by then its own `rescue` has run.
        let rescuer =
            self.context.job.playbook.rescuer(position).filter(|_| error.values.is_some());
        if rescuer.is_some_and(|block| StepId(block).is_deferred()) {
            return;
        }
        let stage = self.context.job.stage(host, position);
        self.fatal.borrow_mut().entry(stage).or_default().insert(host, error);
    }

    pub fn note_possibly_fatal(&self, stage: Stage, failure: PossibleFailure) {
        let mut all = self.possibly_fatal.borrow_mut();
        let first = all.entry(stage).or_insert(failure);
        first.step = first.step.min(failure.step);
        first.is_result_unknown |= failure.is_result_unknown;
    }

    /// Notes that a host which was running until this step did not get past it. That counts
    /// against its batch only if the host is out for the rest of the play.
    pub fn note_failed_host(&self, host: HostId, stage: Stage) {
        let (steps, state) = (&self.context.job.play_of(stage.step).steps, &self.hosts[host]);
        if stage.step.0 != steps.start && state.is_stopped(StepId(steps.end - 1)) {
            self.with_batch(stage, |batch| {
                if state.is_unreachable() && !batch.failed.contains(&host) {
                    batch.unreachable.insert(host);
                } else {
                    batch.failed.insert(host);
                }
            });
        }
    }

    /// Decides who goes on, once all hosts of a batch are past a step.
    pub fn check_batch(&self, stage: Stage) {
        if self.context.interrupt.is_set() {
            return;
        }
        if self.is_checkpoint(stage.step) {
            self.spread_possible_failure(stage);
            self.spread_failure(stage);
            self.check_percentage(stage);
        }
        if stage.step.0 + 1 == self.context.job.play_of(stage.step).steps.end {
            self.end_batch(stage);
        }
    }

    fn running_hosts(&self, stage: Stage) -> impl Iterator<Item = HostId> {
        let hosts = self.context.job.rollout(stage.step).batches.hosts(stage.batch).iter().copied();
        hosts.filter(move |host| !self.hosts[*host].is_stopped(stage.step))
    }

    fn with_batch<T>(&self, stage: Stage, work: impl FnOnce(&mut BatchFailures) -> T) -> T {
        let play = self.context.job.playbook.step(stage.step).play;
        work(self.batches.borrow_mut().entry((play, stage.batch)).or_default())
    }

    /// If one host may send all into a `rescue`, a plan must show that for all.
    fn spread_possible_failure(&self, stage: Stage) {
        let Some(failure) = self.possibly_fatal.borrow_mut().remove(&stage) else { return };
        for host in self.running_hosts(stage) {
            if let Some(block) = self.blocks.rescuer_of(host, stage.step) {
                self.blocks.note_possible_failure(host, block, failure);
            }
        }
    }

    /// Makes the other hosts go on as if the step had failed there too.
    fn spread_failure(&self, stage: Stage) {
        let errors = self.fatal.borrow_mut().remove(&stage).unwrap_or_default();
        let Some((failed_on, FatalError { step, status, values })) = errors.into_iter().next()
        else {
            return;
        };
        let playbook = &self.context.job.playbook;
        let (task, failed_on) = (&playbook.step(step).name, self.context.host_name(failed_on));
        let what = match status {
            Status::Unreachable => format!("{failed_on} was unreachable at `{task}`"),
            _ => format!("`{task}` failed on {failed_on}"),
        };
        let reason: Rc<str> = format!("{what}, and `any_errors_fatal` is set").into();
        if values.is_none() || playbook.rescuer(stage.step).is_none() {
            self.with_batch(stage, |batch| {
                _ = batch.abort_reason.get_or_insert(Rc::clone(&reason))
            });
        }
        for host in self.running_hosts(stage) {
            match self.blocks.rescuer_of(host, stage.step).zip(values.as_ref()) {
                Some((block, values)) => self.blocks.catch(host, block, values),
                None => _ = self.unreported_stops.borrow_mut().insert(host, Rc::clone(&reason)),
            }
            self.hosts[host].stop(self.blocks.fail(host, stage.step));
        }
    }

    /// Past the limit nothing more runs, not even a `rescue` or an `always`.
    fn check_percentage(&self, stage: Stage) {
        let job = self.context.job;
        let rollout = job.rollout(stage.step);
        let Some(limit) = rollout.max_fail_percentage else { return };
        let hosts = rollout.batches.hosts(stage.batch);
        let reason = self.with_batch(stage, |batch| {
            let (failed, size) = (batch.failed.len(), hosts.len());
            (batch.abort_reason.is_none() && failed as f64 / size as f64 > limit / 100.0).then(|| {
                let reason = format!(
                    "{failed} of {size} hosts failed, which is above the `max_fail_percentage` of {limit}"
                );
                Rc::clone(batch.abort_reason.insert(reason.into()))
            })
        });
        let Some(reason) = reason else { return };
        let onwards: Vec<StepId> = job.graph.onwards(stage.step).collect();
        let last_step = StepId(job.play_of(stage.step).steps.end - 1);
        for &host in hosts.iter().filter(|host| !self.hosts[**host].is_stopped(last_step)) {
            self.unreported_stops.borrow_mut().insert(host, Rc::clone(&reason));
            self.context.variables.set_stopped(host, stage.step);
            self.hosts[host].stop(onwards.iter().copied());
        }
    }

    /// A batch that is aborted, or has lost all its hosts, ends its play for the later batches, and
    /// every play that comes after it.
    fn end_batch(&self, stage: Stage) {
        let job = self.context.job;
        let (playbook, batches) = (&job.playbook, &job.rollout(stage.step).batches);
        let play = playbook.step(stage.step).play;
        let Some(batch) = self.batches.borrow_mut().remove(&(play, stage.batch)) else { return };
        let lost = batch.failed.union(&batch.unreachable).count();
        let is_all_lost = batches.is_serial() && lost == batches.hosts(stage.batch).len();
        let all_lost = || {
            let (number, name) = (stage.batch + 1, &playbook.plays[play].name);
            format!("every host of batch {number} of `{name}` failed or was unreachable").into()
        };
        let first =
            batch.failed.union(&batch.unreachable).min().filter(|_| job.stops_after_a_failure);
        let first =
            first.map(|host| format!("{} did not succeed", self.context.host_name(*host)).into());
        let Some(reason) = batch.abort_reason.or(first).or_else(|| is_all_lost.then(all_lost))
        else {
            return;
        };
        let own = StepId(playbook.plays[play].steps.start);
        let is_start = |step: &StepId| matches!(playbook.step(*step).kind, StepKind::Start);
        for start in job.graph.onwards(stage.step).filter(is_start).chain([own]) {
            self.aborted_plays.borrow_mut().entry(start).or_insert_with(|| Rc::clone(&reason));
        }
    }

    /// Forgets the hosts that a batch has lost, so that they count towards no limit.
    pub fn forget_failed_hosts(&self, stage: Stage) {
        self.with_batch(stage, |batch| (batch.failed, batch.unreachable) = Default::default());
    }

    /// Returns whether the host goes on.
    pub fn start_play(&self, host: HostId, start: StepId) -> bool {
        let reason = self.aborted_plays.borrow().get(&start).cloned();
        reason.inspect(|reason| self.record_stop(host, start, reason)).is_none()
    }

    /// Reports why the host is stopped, if this step is the first thing that it misses.
    pub fn report_stop(&self, host: HostId, step: StepId, has_due_handlers: bool) {
        if !self.unreported_stops.borrow().contains_key(&host) {
            return;
        }
        let Context { job, variables, .. } = self.context;
        let definition = job.playbook.step(step);
        let is_missed = match &definition.kind {
            StepKind::Flush { .. } => has_due_handlers,
            StepKind::ControlStep { .. } => false,
            // A stopped host takes no branch, not even that of a plain block.
            _ => definition.settings().iter().flat_map(|it| &it.branch_conditions).all(|branch| {
                let decider = &job.playbook.step(branch.decided_by).kind;
                matches!(decider, StepKind::ControlStep { mark: ControlStep::Begin, .. })
                    || variables.branch_taken(host, *branch).is_some()
            }),
        };
        if is_missed && let Some(reason) = self.unreported_stops.borrow_mut().remove(&host) {
            self.record_stop(host, step, &reason);
        }
    }

    fn record_stop(&self, host: HostId, step: StepId, reason: &str) {
        let summary = format!("stopped, because {reason}");
        let detail = Detail { summary, is_stop: true, ..Detail::default() };
        self.context.record_blocked(host, step, detail);
    }
}

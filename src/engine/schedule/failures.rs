//! When some hosts' failures stop the others: `any_errors_fatal`, `max_fail_percentage`, and a
//! batch of `serial` that fails as a whole.
//!
//! The hosts of a batch meet after each step that can decide this. So who stops where does not hang
//! on who was faster, and a plan can tell it.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;

use crate::engine::job::target::keyword;
use crate::engine::{Detail, Job, Run, Status};
use crate::graph::Stage;
use crate::inventory::HostId;
use crate::modules::Type;
use crate::playbook::{Inherited, Mark, StepKind};
use crate::render::{Binding, Renderer};
use crate::step::StepId;

pub struct Fates {
    /// By step: whether the hosts of a batch meet after it.
    checkpoints: Vec<bool>,
    errors: RefCell<HashMap<Stage, BTreeMap<HostId, Fatal>>>,
    /// In a plan: a fatal task that may fail, and whether it is as likely to as not.
    doubts: RefCell<HashMap<Stage, (StepId, bool)>>,
    /// By play and batch.
    batches: RefCell<HashMap<(usize, usize), Losses>>,
    /// Why a host may no longer start a play, by the step that does.
    closed: RefCell<HashMap<StepId, Rc<str>>>,
    /// Why a host is stopped, until it comes to the first task that it misses.
    untold: RefCell<HashMap<HostId, Rc<str>>>,
}

struct Fatal {
    step: StepId,
    status: Status,
    /// What a `rescue` is told of it.
    failure: Option<[Binding; 2]>,
}

/// The hosts that a batch has lost in its own play.
#[derive(Default)]
struct Losses {
    failed: HashSet<HostId>,
    /// As in Ansible, `max_fail_percentage` does not count them.
    unreachable: HashSet<HostId>,
    /// Why nothing starts after this batch.
    doom: Option<Rc<str>>,
}

impl Fates {
    pub fn new(job: &Job) -> Self {
        let playbook = &job.playbook;
        let may_be_fatal = |step: usize| {
            let keyword =
                playbook.steps[step].settings().and_then(|it| it.any_errors_fatal.as_ref());
            keyword.is_some_and(|node| node.to_value() != false)
        };
        let is_checkpoint = |step: StepId| {
            let play = &playbook.plays[playbook.step(step).play];
            let is_fatal = match playbook.step(step).kind {
                StepKind::Flush { .. } => play.handlers.clone().any(may_be_fatal),
                StepKind::Mark { .. } => false,
                _ => may_be_fatal(step.0),
            };
            job.selection.runs(step)
                && (is_fatal || job.rollout(step).max_fail_percentage.is_some())
        };
        Self {
            checkpoints: (0..playbook.steps.len()).map(StepId).map(is_checkpoint).collect(),
            errors: RefCell::default(),
            doubts: RefCell::default(),
            batches: RefCell::default(),
            closed: RefCell::default(),
            untold: RefCell::default(),
        }
    }

    pub fn is_checkpoint(&self, step: StepId) -> bool {
        self.checkpoints[step.0]
    }
}

impl Run<'_> {
    pub(crate) fn is_fatal(&self, host: HostId, settings: &Inherited) -> bool {
        settings.any_errors_fatal.as_ref().is_some_and(|node| {
            let renderer = Renderer::new(&self.variables, host, &settings.scope);
            matches!(keyword(Type::Bool, "any_errors_fatal", Some(node), &renderer), Ok(Some(flag)) if flag == true)
        })
    }

    /// `position` is the step itself, or the flush that ran it.
    pub(crate) fn note_fatal(
        &self,
        host: HostId,
        (position, step): (StepId, StepId),
        status: Status,
        failure: Option<[Binding; 2]>,
    ) {
        let mut errors = self.fates.errors.borrow_mut();
        let fatal = Fatal { step, status, failure };
        errors.entry(self.stage(host, position)).or_default().insert(host, fatal);
    }

    pub(crate) fn note_fatal_doubt(&self, stage: Stage, step: StepId, is_open_ended: bool) {
        let mut doubts = self.fates.doubts.borrow_mut();
        let doubt = doubts.entry(stage).or_insert((step, is_open_ended));
        *doubt = (doubt.0.min(step), doubt.1 || is_open_ended);
    }

    /// For a host that was going until this step, and is not past it.
    pub(crate) fn note_loss(&self, host: HostId, stage: Stage) {
        let (playbook, state) = (&self.job.playbook, &self.hosts[&host]);
        let play = playbook.step(stage.step).play;
        let steps = &playbook.plays[play].steps;
        if stage.step.0 != steps.start && state.is_stopped(StepId(steps.end - 1)) {
            let mut batches = self.fates.batches.borrow_mut();
            let losses = batches.entry((play, stage.batch)).or_default();
            if state.is_unreachable() && !losses.failed.contains(&host) {
                losses.unreachable.insert(host);
            } else {
                losses.failed.insert(host);
            }
        }
    }

    /// Once all hosts of a batch are past a step.
    pub(crate) fn judge_batch(&self, stage: Stage) {
        if self.is_interrupted() {
            return;
        }
        if self.fates.is_checkpoint(stage.step) {
            self.share_doubt(stage);
            self.share_failure(stage);
            self.count_failures(stage);
        }
        let playbook = &self.job.playbook;
        if stage.step.0 + 1 == playbook.plays[playbook.step(stage.step).play].steps.end {
            self.end_batch(stage);
        }
    }

    fn still_going(&self, stage: Stage) -> impl Iterator<Item = HostId> {
        let hosts = self.job.rollout(stage.step).batches.hosts(stage.batch).iter().copied();
        hosts.filter(move |host| !self.hosts[host].is_stopped(stage.step))
    }

    fn with_losses<T>(&self, stage: Stage, work: impl FnOnce(&mut Losses) -> T) -> T {
        let play = self.job.playbook.step(stage.step).play;
        work(self.fates.batches.borrow_mut().entry((play, stage.batch)).or_default())
    }

    /// If one host may send all into a `rescue`, a plan must show that for all.
    fn share_doubt(&self, stage: Stage) {
        let Some((step, is_open_ended)) = self.fates.doubts.borrow_mut().remove(&stage) else {
            return;
        };
        for host in self.still_going(stage) {
            if let Some(block) = self.rescuer_of(host, stage.step) {
                self.doubt(host, block, step, is_open_ended);
            }
        }
    }

    /// The others go on as if the step had failed there too.
    fn share_failure(&self, stage: Stage) {
        let errors = self.fates.errors.borrow_mut().remove(&stage).unwrap_or_default();
        let Some((culprit, Fatal { step, status, failure })) = errors.into_iter().next() else {
            return;
        };
        let (task, culprit) =
            (&self.job.playbook.step(step).name, self.job.inventory.name(culprit));
        let what = match status {
            Status::Unreachable => format!("{culprit} was unreachable at `{task}`"),
            _ => format!("`{task}` failed on {culprit}"),
        };
        let cause: Rc<str> = format!("{what}, and `any_errors_fatal` is set").into();
        if failure.is_none() || self.job.playbook.rescuer(stage.step).is_none() {
            self.with_losses(stage, |losses| _ = losses.doom.get_or_insert(Rc::clone(&cause)));
        }
        for host in self.still_going(stage) {
            match self.rescuer_of(host, stage.step).zip(failure.as_ref()) {
                Some((block, failure)) => self.catch(host, block, failure),
                None => _ = self.fates.untold.borrow_mut().insert(host, Rc::clone(&cause)),
            }
            self.hosts[&host].stop(self.stopped_by(host, stage.step));
        }
    }

    /// Past the limit nothing more runs, not even a `rescue` or an `always`.
    fn count_failures(&self, stage: Stage) {
        let rollout = self.job.rollout(stage.step);
        let (Some(limit), hosts) =
            (rollout.max_fail_percentage, rollout.batches.hosts(stage.batch))
        else {
            return;
        };
        let cause = self.with_losses(stage, |losses| {
            let (failed, size) = (losses.failed.len(), hosts.len());
            (losses.doom.is_none() && failed as f64 / size as f64 > limit / 100.0).then(|| {
                let cause = format!(
                    "{failed} of {size} hosts failed, which is above the `max_fail_percentage` of {limit}"
                );
                Rc::clone(losses.doom.insert(cause.into()))
            })
        });
        let Some(cause) = cause else { return };
        let onwards: Vec<StepId> = self.job.graph.onwards(stage.step).collect();
        let play = &self.job.playbook.plays[self.job.playbook.step(stage.step).play];
        for host in hosts.iter().filter(|it| !self.hosts[it].is_stopped(StepId(play.steps.end - 1)))
        {
            self.fates.untold.borrow_mut().insert(*host, Rc::clone(&cause));
            self.variables.set_stopped(*host, stage.step);
            self.hosts[host].stop(onwards.iter().copied());
        }
    }

    /// A doomed batch closes its play to later batches, and every play that comes after it.
    fn end_batch(&self, stage: Stage) {
        let (playbook, batches) = (&self.job.playbook, &self.job.rollout(stage.step).batches);
        let play = playbook.step(stage.step).play;
        let Some(losses) = self.fates.batches.borrow_mut().remove(&(play, stage.batch)) else {
            return;
        };
        let lost = losses.failed.union(&losses.unreachable).count();
        let is_all_lost = batches.is_serial() && lost == batches.hosts(stage.batch).len();
        let all_lost = || {
            let (number, name) = (stage.batch + 1, &playbook.plays[play].name);
            format!("every host of batch {number} of `{name}` failed or was unreachable").into()
        };
        let Some(cause) = losses.doom.or_else(|| is_all_lost.then(all_lost)) else { return };
        let own = StepId(playbook.plays[play].steps.start);
        let is_start = |step: &StepId| matches!(playbook.step(*step).kind, StepKind::Start);
        for start in self.job.graph.onwards(stage.step).filter(is_start).chain([own]) {
            self.fates.closed.borrow_mut().entry(start).or_insert_with(|| Rc::clone(&cause));
        }
    }

    /// Returns whether the host goes on.
    pub(crate) fn start_play(&self, host: HostId, start: StepId) -> bool {
        let cause = self.fates.closed.borrow().get(&start).cloned();
        cause.inspect(|cause| self.record_stop(host, start, cause)).is_none()
    }

    /// Reports the first thing that a stopped host misses.
    pub(crate) fn tell_of_stop(&self, host: HostId, step: StepId) {
        if !self.fates.untold.borrow().contains_key(&host) {
            return;
        }
        let (playbook, state) = (&self.job.playbook, &self.hosts[&host]);
        let is_missed = match &playbook.step(step).kind {
            StepKind::Flush { .. } => state.debts.borrow().has_due(),
            StepKind::Mark { .. } => false,
            // A stopped host opens no gate, not even that of a plain block.
            _ => playbook.step(step).settings().iter().flat_map(|it| &it.branch_conditions).all(
                |gate| {
                    matches!(
                        playbook.step(gate.decided_by).kind,
                        StepKind::Mark { mark: Mark::Begin, .. }
                    ) || self.variables.branch_taken(host, *gate).is_some()
                },
            ),
        };
        if is_missed && let Some(cause) = self.fates.untold.borrow_mut().remove(&host) {
            self.record_stop(host, step, &cause);
        }
    }

    fn record_stop(&self, host: HostId, step: StepId, cause: &str) {
        let summary = format!("stopped, because {cause}");
        self.hold_back(host, step, Detail { summary, is_stop: true, ..Detail::default() });
    }
}

//! Where a host waits for others: at an edge, for the batch before its own, and at `run_once`.
//!
//! A waiting host is woken only for what it waits for, so 10,000 batches stay cheap.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use tokio::sync::watch;

use crate::engine::job::Job;
use crate::graph::{Progress, Stage};
use crate::inventory::HostId;
use crate::playbook::EdgeKind;
use crate::render::{Classes, OtherHosts, Renderer};
use crate::step::StepId;

pub struct Barriers<'a> {
    job: &'a Job,
    pub progress: Progress<'a>,
    /// Dropping a sender wakes the hosts that wait for its stage.
    awaited: RefCell<HashMap<Stage, watch::Sender<()>>>,
    run_once: RefCell<HashMap<Stage, Rc<RunOnce>>>,
}

/// A `run_once` task in one batch.
pub struct RunOnce {
    /// The host that runs the task for all.
    pub leader: HostId,
    /// If `run_once` has turned out to be false, each host runs the task itself.
    pub is_shared: bool,
    succeeded: watch::Sender<Option<bool>>,
}

impl<'a> Barriers<'a> {
    pub(super) fn new(job: &'a Job, classes: &Classes) -> Self {
        let takes_steps = |host: &HostId| !classes.is_member(*host);
        Self {
            job,
            progress: Progress::new(&job.graph, &job.playbook, &job.rollouts, takes_steps),
            awaited: RefCell::default(),
            run_once: RefCell::default(),
        }
    }

    /// Notes that a host is past a step. For each stage that is now complete, `on_complete` is
    /// called before any host wakes.
    pub fn pass(&self, stage: Stage, failed_on: Option<HostId>, on_complete: impl Fn(Stage)) {
        for stage in self.progress.pass(stage, failed_on) {
            on_complete(stage);
            self.awaited.borrow_mut().remove(&stage);
        }
    }

    pub async fn wait_for(&self, stage: Stage) {
        if !self.progress.is_complete(stage) {
            let mut woken = self.awaited.borrow_mut().entry(stage).or_default().subscribe();
            let _ = woken.changed().await;
        }
    }

    /// Waits until every host is past the steps that edges of these kinds come from.
    pub async fn wait_for_edges(&self, stage: Stage, counts: impl Fn(&EdgeKind) -> bool) {
        for (earlier, _) in self.job.graph.before(stage.step).filter(|(_, kind)| counts(kind)) {
            self.wait_for(self.progress.source(earlier, stage)).await;
        }
    }

    /// Returns the stage that these hosts must have reached before `host` reads their variables.
    fn meeting_point(&self, host: HostId, step: StepId, others: OtherHosts) -> Stage {
        let step = self.job.playbook.outside_repeats(step);
        let start = StepId(self.job.play_of(step).steps.start);
        self.job.stage(host, if others == OtherHosts::OfThisPlay { step } else { start })
    }

    pub fn are_behind(&self, host: HostId, step: StepId, others: OtherHosts) -> bool {
        let (progress, stage) = (&self.progress, self.meeting_point(host, step, others));
        let mut earlier = self.job.graph.before(stage.step);
        earlier.any(|(earlier, _)| !progress.is_complete(progress.source(earlier, stage)))
    }

    /// Waits for the other hosts, on behalf of a render that reads what they gather or register.
    pub async fn let_others_catch_up(
        &self,
        host: HostId,
        step: StepId,
        others: OtherHosts,
        renderer: &Renderer,
    ) {
        let stage = self.meeting_point(host, step, others);
        self.wait_for_edges(stage, |_| true).await;
        let mut reads = renderer.reads();
        reads.awaited_hosts = reads.awaited_hosts.max(others);
        if reads.steps_to_come.is_empty() {
            let outside = self.job.playbook.outside_repeats(step);
            // Inside a repeated include, other hosts may be in any iteration, so all of it is yet to come.
            reads.steps_to_come.extend(self.job.graph.onwards(outside));
            reads.batch = Some((Arc::clone(&self.job.rollout(step).batches), stage.batch));
        }
    }

    /// The first host to arrive chooses the leader for its whole batch.
    pub fn run_once(
        &self,
        stage: Stage,
        choose_leader: impl FnOnce() -> (HostId, bool),
    ) -> Rc<RunOnce> {
        let new = || {
            let (leader, is_shared) = choose_leader();
            RunOnce { leader, is_shared, succeeded: watch::Sender::new(None) }
        };
        Rc::clone(self.run_once.borrow_mut().entry(stage).or_insert_with(|| Rc::new(new())))
    }
}

impl RunOnce {
    pub fn finish(&self, succeeded: bool) {
        self.succeeded.send_replace(Some(succeeded));
    }

    /// Waits for the leader, and returns whether the task succeeded.
    pub async fn result(&self) -> bool {
        let mut result = self.succeeded.subscribe();
        result.wait_for(Option::is_some).await.is_ok_and(|succeeded| *succeeded == Some(true))
    }
}

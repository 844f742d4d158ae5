//! Where a host waits for others: at an edge, for the batch before its own, and at `run_once`.
//!
//! A waiting host is woken only for what it waits for, so 10,000 batches stay cheap.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;

use tokio::sync::watch;

use super::meetings::{Meeting, Meetings};
use super::run_once::RunOnce;
use crate::engine::job::Job;
use crate::graph::{Progress, Stage};
use crate::inventory::HostId;
use crate::playbook::EdgeKind;
use crate::render::{OtherHosts, Renderer, Variables};
use crate::step::StepId;

pub struct Barriers<'a> {
    job: &'a Job,
    variables: &'a Variables,
    pub progress: Progress<'a>,
    /// Dropping a sender wakes the hosts that wait for its stage.
    awaited: RefCell<HashMap<Stage, watch::Sender<()>>>,
    run_once: RefCell<HashMap<Stage, Rc<RunOnce>>>,
    meetings: Meetings,
}

impl<'a> Barriers<'a> {
    pub(super) fn new(job: &'a Job, variables: &'a Variables) -> Self {
        let takes_steps = |host: &HostId| !variables.classes.is_member(*host);
        Self {
            job,
            variables,
            progress: Progress::new(&job.graph, &job.playbook, &job.rollouts, takes_steps),
            awaited: RefCell::default(),
            run_once: RefCell::default(),
            meetings: Meetings::default(),
        }
    }

    /// Notes that a host is past a step. For each stage that is now complete, `on_complete` is
    /// called before any host wakes.
    pub fn pass(&self, stage: Stage, failed_on: Option<HostId>, on_complete: impl Fn(Stage)) {
        for stage in self.progress.pass(stage, failed_on) {
            on_complete(stage);
            self.awaited.borrow_mut().remove(&stage);
        }
        self.meetings.start_next(stage, self.progress.hosts_left(stage));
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

    /// Waits for the rest of the batch, if the step lies in an include that runs its steps itself.
    pub async fn meet_inside(&self, host: HostId, step: StepId) -> Option<Rc<Meeting>> {
        self.meet(host, step, Some(step.0)).await
    }

    /// Waits for the rest of the batch before the iteration that starts with this step. A host that went
    /// ahead would replace what it has registered before the others have read it.
    pub async fn meet_before_iteration(&self, host: HostId, first: StepId) {
        self.meet(host, first, None).await;
    }

    async fn meet(
        &self,
        host: HostId,
        step: StepId,
        in_iteration: Option<usize>,
    ) -> Option<Rc<Meeting>> {
        let outside = Some(self.job.playbook.outside_repeats(step)).filter(|it| *it != step)?;
        let (stage, settings) =
            (self.job.stage(host, outside), self.job.playbook.step(step).settings()?);
        let is_around = |(include, _): &(StepId, usize)| {
            settings.branch_conditions.iter().any(|it| it.decided_by == *include)
        };
        let iterations = self.variables.iterations(host).into_iter().filter(is_around);
        let place =
            iterations.flat_map(|(include, number)| [include.0, number]).chain(in_iteration);
        let woken = self.meetings.arrive(stage, host, place.collect());
        self.meetings.start_next(stage, self.progress.hosts_left(stage));
        woken.await.ok()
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
            || self.job.playbook.outside_repeats(step) != step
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
        // For `run_once` the hosts have just met, and the others now wait for its result.
        let has_met = self.job.playbook.step(step).task().is_some_and(|it| it.settings.run_once);
        if others == OtherHosts::OfThisPlay && !has_met {
            Box::pin(self.meet_inside(host, step)).await;
        }
        let mut reads = renderer.reads();
        reads.awaited_hosts = reads.awaited_hosts.max(others);
        if reads.steps_to_come.is_empty() {
            let playbook = &self.job.playbook;
            let (outside, own) = (playbook.outside_repeats(step), playbook.order_of(step));
            let mut to_come: HashSet<StepId> = self.job.graph.onwards(outside).collect();
            let deferred =
                playbook.deferred.all().into_iter().flat_map(|it| it.steps()).map(|it| it.0);
            let deferred =
                Vec::from_iter(deferred.filter(|it| to_come.contains(&playbook.anchor(*it))));
            to_come.extend(deferred);
            if outside != step {
                to_come
                    .retain(|it| playbook.anchor(*it) < outside || playbook.order_of(*it) >= own);
            }
            reads.steps_to_come = to_come;
            reads.batch = Some((Arc::clone(&self.job.rollout(step).batches), stage.batch));
        }
    }

    /// The first host to arrive chooses the leader for its whole batch.
    pub fn run_once(
        &self,
        stage: Stage,
        meeting: Option<&Meeting>,
        choose_leader: impl FnOnce() -> (HostId, bool),
    ) -> Rc<RunOnce> {
        let new = || {
            let (leader, is_shared) = choose_leader();
            Rc::new(RunOnce::new(leader, is_shared))
        };
        match meeting {
            Some(meeting) => Rc::clone(meeting.run_once.get_or_init(new)),
            None => Rc::clone(self.run_once.borrow_mut().entry(stage).or_insert_with(new)),
        }
    }
}

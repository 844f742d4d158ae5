//! Where a host waits for others: at an edge, for its batch, and under `throttle`. It holds no
//! `--forks` slot meanwhile, and is woken only for what it waits for, so 10,000 batches stay cheap.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};

use crate::engine::job::prepare;
use crate::engine::job::target::keyword;
use crate::engine::task::TaskRun;
use crate::engine::{Mode, Run};
use crate::graph::Stage;
use crate::inventory::HostId;
use crate::modules::Type;
use crate::playbook::EdgeKind;
use crate::render::{RenderError, Renderer};
use crate::step::StepId;

#[derive(Default)]
pub struct Pace {
    /// Dropping the sender wakes those that wait.
    awaited: RefCell<HashMap<Stage, watch::Sender<()>>>,
    throttles: RefCell<HashMap<(Throttled, usize), Arc<Semaphore>>>,
}

#[derive(PartialEq, Eq, Hash)]
enum Throttled {
    Task {
        step: StepId,
        position: StepId,
    },
    /// All tasks that inherit one keyword, by its place in its file.
    Keyword {
        play: usize,
        file: String,
        at: usize,
    },
}

/// A task's places under its `throttle`.
#[derive(Default)]
pub struct Throttle {
    own: Option<OwnedSemaphorePermit>,
    /// Given up to wait for other hosts, whose earlier tasks may need it.
    shared: Option<OwnedSemaphorePermit>,
}

impl Pace {
    async fn place(&self, what: Throttled, limit: usize) -> Option<OwnedSemaphorePermit> {
        let new = || Arc::new(Semaphore::new(limit.min(Semaphore::MAX_PERMITS)));
        let places =
            Arc::clone(self.throttles.borrow_mut().entry((what, limit)).or_insert_with(new));
        places.acquire_owned().await.ok()
    }
}

impl Run<'_> {
    pub(crate) fn stage(&self, host: HostId, step: StepId) -> Stage {
        Stage { step, batch: self.job.rollout(step).batches.number_of(host).unwrap_or(0) }
    }

    /// Notes that a host is past a step. What that decides is done before anyone wakes.
    pub(crate) fn pass(&self, stage: Stage, failed_on: Option<HostId>) {
        for stage in self.progress.pass(stage, failed_on) {
            self.judge_batch(stage);
            self.pace.awaited.borrow_mut().remove(&stage);
        }
    }

    pub(crate) async fn wait_for(&self, stage: Stage) {
        if !self.progress.is_settled(stage) {
            let mut bell = self.pace.awaited.borrow_mut().entry(stage).or_default().subscribe();
            let _ = bell.changed().await;
        }
    }

    /// Until every host is past the steps that edges of these kinds come from.
    pub(crate) async fn wait_for_edges(&self, stage: Stage, counts: impl Fn(&EdgeKind) -> bool) {
        for (earlier, _) in self.job.graph.before(stage.step).filter(|(_, kind)| counts(kind)) {
            self.wait_for(self.progress.source(earlier, stage)).await;
        }
    }

    /// At the start of a play, until the batch before has ended.
    pub(crate) async fn wait_for_batch(&self, host: HostId, stage: Stage) {
        let Some(before) = self.progress.batch_before(stage) else { return };
        let _ = self.unless_interrupted(Box::pin(self.log_in_ahead(host, stage.step))).await;
        self.wait_for(before).await;
    }

    /// A plan keeps the order of the batches, as one may read what another leaves. Its logins
    /// need not, and they are most of its time. The task that needs one reports its failure.
    async fn log_in_ahead(&self, host: HostId, start: StepId) -> Option<()> {
        let (Mode::Plan(fleet), job) = (self.mode, self.job) else { return None };
        let steps = job.playbook.plays[job.playbook.step(start).play].steps.clone().map(StepId);
        let tasks = steps.filter(|step| job.selection.runs(*step));
        let task = tasks.filter_map(|step| job.playbook.step(step).task()).next()?;
        let settings = &task.settings;
        let renderer = Renderer::new(&self.variables, host, &settings.scope);
        let is_sure_to_connect = !task.module.is_local()
            && !settings.run_once
            && settings.delegate_to.is_none()
            && settings.branch_conditions.is_empty()
            && matches!(settings.first_false(&renderer), Ok(None))
            && !self.hosts[&host].is_stopped(start);
        let target =
            self.target_at(host, settings, &renderer).ok().filter(|_| is_sure_to_connect)?;
        let _slot = self.slots.acquire().await;
        fleet.access(&target).await.ok().map(drop)
    }

    /// For a render that reads what other hosts gather or register.
    pub(crate) async fn let_others_catch_up(
        &self,
        host: HostId,
        step: StepId,
        renderer: &Renderer,
    ) {
        let stage = self.stage(host, step);
        self.wait_for_edges(stage, |_| true).await;
        let mut reads = renderer.reads();
        if reads.steps_to_come.is_empty() {
            reads.steps_to_come.extend(self.job.graph.onwards(step));
            reads.batch = Some((Arc::clone(&self.job.rollout(step).batches), stage.batch));
        }
    }
}

impl TaskRun<'_> {
    /// Waits for the task's turn under `throttle`, and then for a slot.
    pub(crate) async fn take_turn(&self) -> Result<(), RenderError> {
        let settings = &self.task.settings;
        let is_fatal = settings.any_errors_fatal.as_ref();
        let limit =
            keyword(Type::Bool, "any_errors_fatal", is_fatal, &self.renderer).and_then(|_| {
                prepare::whole_number("throttle", settings.throttle.as_ref(), &self.renderer)
            });
        let limit = match limit {
            Err(RenderError::Unknown(_)) => None,
            limit => limit?.and_then(|limit| usize::try_from(limit).ok()),
        };
        let may_act = self.run.mode.permit().is_some()
            || self.run.job.settings.allow_commands && self.check_mode() == Some(false);
        self.throttle_limit.set(limit.filter(|limit| *limit > 0 && may_act));
        self.idle(self.enter_throttle()).await;
        Ok(())
    }

    pub(crate) async fn let_others_catch_up(&self) {
        let stage = self.run.stage(self.host, self.position);
        let are_behind = self.run.job.graph.before(stage.step).any(|(earlier, _)| {
            let progress = &self.run.progress;
            !progress.is_settled(progress.source(earlier, stage))
        });
        self.throttle.borrow_mut().shared.take_if(|_| are_behind);
        self.idle(async {
            self.run.let_others_catch_up(self.host, self.position, &self.renderer).await;
            self.enter_throttle().await;
        })
        .await;
    }

    /// Takes the places that the task lacks, always in the same order.
    async fn enter_throttle(&self) {
        let (Some(limit), Some(node)) = (self.throttle_limit.get(), &self.task.settings.throttle)
        else {
            return;
        };
        if self.throttle.borrow().own.is_none() {
            let task = Throttled::Task { step: self.step, position: self.position };
            let place = self.run.pace.place(task, limit).await;
            self.throttle.borrow_mut().own = place;
        }
        if self.throttle.borrow().shared.is_none() {
            let keyword = Throttled::Keyword {
                play: self.run.job.playbook.step(self.step).play,
                file: node.span.source().name().to_owned(),
                at: node.span.range().start,
            };
            let place = self.run.pace.place(keyword, limit).await;
            self.throttle.borrow_mut().shared = place;
        }
    }
}

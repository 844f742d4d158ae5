//! One task on one host: its loop, what it registers, whom it notifies, and its record.

pub(super) mod act;
pub(super) mod attempt;
pub(super) mod clean_up;
pub(super) mod consent;
pub(super) mod decide;
pub(super) mod gather;
pub(super) mod items;
pub(super) mod listing;
pub(super) mod possible_inputs;
pub(super) mod predict;
pub(super) mod preview;
pub(super) mod secrets;
pub(super) mod transcribe;
pub(super) mod validate;

use std::cell::{Cell, RefCell};

use serde_json::{Value, json};
use tokio::sync::SemaphorePermit;

use crate::engine::approval::Sealed;
use crate::engine::job::prepare;
use crate::engine::job::target::keyword;
use crate::engine::outcome::Stop;
use crate::engine::schedule::barriers::Throttle;
use crate::engine::schedule::handlers::Due;
use crate::engine::task::attempt::Attempt;
use crate::engine::task::secrets::Exposure;
use crate::engine::{Certainty, Deed, Mode, Place, Record, Review, Run, Status};
use crate::host::{Action, Footprint, Loan, Site};
use crate::inventory::HostId;
use crate::modules::Type;
use crate::playbook::{Inherited, Task};
use crate::render::{Binding, RenderError, Renderer, Stored, jinja};
use crate::source::{Node, inputs};
use crate::step::StepId;

pub struct TaskRun<'a> {
    pub run: &'a Run<'a>,
    pub host: HostId,
    pub step: StepId,
    pub task: &'a Task,
    pub renderer: Renderer,
    /// Its place in the graph.
    pub position: StepId,
    /// Why it runs, if it is a handler.
    due: Option<Due>,
    /// The other hosts that get what it registers, under `run_once`.
    pub sharers: &'a [HostId],
    pub loans: RefCell<Vec<Loan>>,
    slot: RefCell<Option<SemaphorePermit<'a>>>,
    pub throttle_limit: Cell<Option<usize>>,
    pub throttle: RefCell<Throttle>,
    /// Those of the item at hand.
    pub deeds: RefCell<Vec<Deed>>,
    pub exposure: RefCell<Exposure>,
}

impl<'a> TaskRun<'a> {
    pub fn new(run: &'a Run<'a>, host: HostId, step: StepId, task: &'a Task) -> Self {
        let renderer = Renderer::new(&run.variables, host, &task.settings.scope);
        Self {
            run,
            host,
            step,
            task,
            renderer,
            position: step,
            due: None,
            sharers: &[],
            loans: RefCell::default(),
            slot: RefCell::default(),
            throttle_limit: Cell::default(),
            throttle: RefCell::default(),
            deeds: RefCell::default(),
            exposure: RefCell::default(),
        }
    }

    pub fn in_flush(self, flush: StepId, due: Due) -> Self {
        Self { position: flush, due: Some(due), ..self }
    }

    pub fn on_behalf_of(self, sharers: &'a [HostId]) -> Self {
        Self { sharers, ..self }
    }

    /// Returns whether the host goes on.
    pub async fn run(self) -> bool {
        let turn = self.take_turn().await;
        if self.run.is_interrupted() {
            return false;
        }
        self.run.observer.started(self.host, self.step);
        let start = self.run.start.elapsed();
        let mut attempts = match turn {
            Ok(()) => self.attempt_all(self.due.map(Due::certainty)).await,
            Err(mistake) => vec![Attempt::stopped(mistake.into())],
        };
        let mut status =
            attempts.iter().map(|attempt| attempt.detail.status).max().unwrap_or_default();
        let certainty = self.certainty(&attempts, status);
        if let Some(name) = &self.task.register {
            self.set(name, &self.result(&attempts, certainty));
        }

        let is_mistake = attempts.iter().any(|attempt| {
            attempt.detail.failure.as_ref().is_some_and(|failure| failure.input.is_some())
        });
        let settings = &self.task.settings;
        status = match status {
            Status::Failed if is_mistake => status,
            Status::Failed if self.ignores_errors() => Status::Ignored,
            Status::Failed if self.is_caught(self.result(&attempts, certainty)) => Status::Rescued,
            Status::Unreachable
                if self.flag("ignore_unreachable", settings.ignore_unreachable.as_ref())
                    == Some(true) =>
            {
                Status::Ignored
            }
            _ => status,
        };
        self.note_course(&attempts, status, certainty);
        let is_cut_off =
            attempts.iter().any(|attempt| attempt.detail.status == Status::Unreachable);
        let notified = matches!(status, Status::Changed | Status::Unknown).then_some(certainty);
        if status != Status::Skipped
            && !status.stops_the_host()
            && !is_cut_off
            && let Err(stop) = self.run.notify(self.host, &self.task.notifies, notified).await
        {
            attempts.push(Attempt::stopped(stop));
            status = attempts.iter().map(|attempt| attempt.detail.status).max().unwrap_or_default();
        }
        let lost_own_host = |attempt: &Attempt| {
            attempt.detail.status == Status::Unreachable && attempt.detail.delegate.is_none()
        };
        if status != Status::Ignored && attempts.iter().any(lost_own_host) {
            self.run.mark_unreachable(self.host);
        }
        // Offline, going on finds the other mistakes too.
        let goes_on = !status.stops_the_host() && status != Status::Rescued
            || is_mistake && matches!(self.run.mode, Mode::Offline);
        if !goes_on && self.run.is_fatal(self.host, settings) {
            let failure = (!is_mistake).then(|| self.failure(self.result(&attempts, certainty)));
            self.run.note_fatal(self.host, (self.position, self.step), status, failure);
        }
        self.note_secrets(&attempts);
        let timing = Some(start..self.run.start.elapsed());
        self.run.record(Record { timing, ..self.to_record(attempts, status, certainty) });
        goes_on
    }

    /// Waits without holding one of the `--forks` slots, and then takes one.
    pub async fn idle<T>(&self, wait: impl Future<Output = T>) -> T {
        self.slot.take();
        let result = wait.await;
        self.slot.replace(self.run.slots.acquire().await.ok());
        result
    }

    /// Renders; and if that read what other hosts gather or register, lets them catch up first.
    pub async fn render<T>(
        &self,
        render: impl Fn() -> Result<T, RenderError>,
    ) -> Result<T, RenderError> {
        let mut has_waited = false;
        loop {
            // What the look-ahead was refused is asked for again by the task that needs it.
            inputs::take_refused();
            let result = self.watching_inputs(&render);
            let refused = inputs::take_refused();
            if !has_waited && std::mem::take(&mut self.renderer.reads().other_hosts) {
                self.let_others_catch_up().await;
                has_waited = true;
            } else if let Some(fetch) = self.awaited_fetch() {
                return Err(RenderError::Unknown(fetch));
            } else if refused.is_empty() {
                return result;
            } else {
                self.admit(refused).await?;
            }
        }
    }

    /// A task that may run, with inputs that a plan lacks, may do anything.
    pub fn assume_anything(&self, waits_for: StepId, renderer: &Renderer) {
        for name in self.task.sets() {
            self.set(name, &Binding::Unknown(waits_for));
        }
        if let Mode::Plan(fleet) = self.run.mode
            && !self.task.module.is_local()
            && let Ok(target) = self
                .run
                .target(self.host, &self.task.settings, renderer)
                .or_else(|_| self.run.target_at(self.host, &self.task.settings, renderer))
        {
            let machine = fleet.machine(&target.destination);
            machine.last_planned.set(Some(self.step));
            self.run.note_actor(target.host, &machine.user(&target.run_as).unwrap_or_default());
            machine
                .states
                .borrow_mut()
                .values_mut()
                .for_each(|state| state.plan_unseen(Footprint::Anything, self.step));
        }
    }

    pub fn note_deed(&self, action: &Action) {
        let is_sealed =
            !matches!(self.run.job.review, Review::None) && self.run.mode.permit().is_none();
        let on = match action.site() {
            Site::Host => Place::Host,
            Site::ControlPlane | Site::Sibling => Place::Cluster,
            Site::Controller => Place::Controller,
        };
        let mut deeds = self.deeds.borrow_mut();
        if on == Place::Host && action.touches_the_cluster() {
            let what = "make a bootstrap token, and revoke it afterwards".into();
            deeds.push(Deed { what, on: Place::Cluster, concern: None, sealed: None });
        }
        let sealed = is_sealed.then(|| Sealed::of(action));
        deeds.push(Deed { what: action.describe(), on, concern: action.concern(), sealed });
    }

    pub fn set(&self, name: &str, binding: &Binding) {
        self.store(name, &Stored::Data(binding.clone()));
    }

    pub fn store(&self, name: &str, value: &Stored) {
        let owner = self.task.settings.scope.owner(name);
        for host in self.sharers.iter().chain([&self.host]) {
            self.run.variables.set(*host, self.position, owner, name, value.clone());
        }
    }

    pub fn is_secret(&self) -> bool {
        self.has_no_log() || self.renderer.reads().secret
    }

    /// One that cannot be rendered counts as true.
    pub fn has_no_log(&self) -> bool {
        let no_log = self.task.settings.no_log.as_ref();
        no_log.is_some() && self.flag("no_log", no_log) != Some(false)
    }

    pub fn flag(&self, name: &str, node: Option<&Node>) -> Option<bool> {
        keyword(Type::Bool, name, node, &self.renderer).ok()??.as_bool()
    }

    pub fn ignores_errors(&self) -> bool {
        self.flag("ignore_errors", self.task.settings.ignore_errors.as_ref()) == Some(true)
    }

    fn certainty(&self, attempts: &[Attempt], status: Status) -> Certainty {
        let waits_for = attempts.iter().filter_map(|attempt| attempt.waits_for).max();
        let due = self.due.and_then(|due| match due.certainty() {
            Certainty::Expected(step) => Some(step),
            _ => None,
        });
        match (waits_for, status, self.renderer.reads().expected_after.max(due)) {
            (Some(step), Status::Unknown, _) => Certainty::Unknown(step),
            (Some(step), _, _) | (None, _, Some(step)) => Certainty::Expected(step),
            (None, _, None) => Certainty::Definite,
        }
    }

    /// What `register` gets.
    fn result(&self, attempts: &[Attempt], certainty: Certainty) -> Binding {
        let results: Option<Vec<Value>> =
            attempts.iter().map(|attempt| attempt.result.clone().map(Value::Object)).collect();
        let any = |status| attempts.iter().any(|attempt| attempt.detail.status == status);
        let value = results.map(|mut results| match self.task.repeat {
            None => results.pop().unwrap_or_default(),
            Some(_) => json!({
                "changed": attempts.iter().any(|attempt| attempt.detail.changed),
                "failed": any(Status::Failed),
                "skipped": attempts.iter().all(|attempt| attempt.detail.status == Status::Skipped),
                "msg": if any(Status::Failed) { "One or more items failed" } else { "All items completed" },
                "results": results,
            }),
        });
        match (value, certainty) {
            (Some(value), _) => prepare::known(value, &self.renderer, self.has_secret_result()),
            (None, Certainty::Unknown(step)) => Binding::Unknown(step),
            (None, _) => Binding::Unknown(self.step),
        }
    }

    pub(crate) fn to_record(
        &self,
        attempts: Vec<Attempt>,
        status: Status,
        certainty: Certainty,
    ) -> Record {
        let mut details: Vec<_> = attempts.into_iter().map(|attempt| attempt.detail).collect();
        if self.is_secret() {
            self.hide(&mut details);
        }
        if self.flag("diff", self.task.settings.diff.as_ref()) == Some(false) {
            details.iter_mut().for_each(|detail| detail.diffs.clear());
        }
        if let (Some(Due::FromEarlierRun), Some(first)) = (self.due, details.first_mut()) {
            first.warnings.push("an earlier run left this handler owed".into());
        }
        Record {
            step: self.step,
            position: self.position,
            host: self.host,
            name: self.run.step_name(self.host, self.step, &self.task.settings),
            status,
            certainty,
            timing: None,
            details,
        }
    }
}

impl Run<'_> {
    /// A name that cannot be rendered, or that reads a secret, is shown as it is written.
    pub(crate) fn step_name(&self, host: HostId, step: StepId, settings: &Inherited) -> String {
        let step = self.job.playbook.step(step);
        if !jinja::is_template(&step.name) || settings.no_log.is_some() {
            return step.name.clone();
        }
        let renderer = Renderer::new(&self.variables, host, &settings.scope);
        let name = renderer.node(&Node::from_text(&step.name, step.span.clone())).ok();
        name.filter(|_| !renderer.reads().secret)
            .map_or_else(|| step.name.clone(), |name| jinja::to_text(&name))
    }

    /// Records the failure of a step that is no task. Returns false, as the host does not go on.
    pub(crate) fn fail_step(&self, host: HostId, step: StepId, stop: Stop) -> bool {
        let (name, detail) =
            (self.job.playbook.step(step).name.clone(), Attempt::stopped(stop).detail);
        let (status, certainty) = (detail.status, Certainty::Definite);
        if self.job.playbook.step(step).settings().is_some_and(|it| self.is_fatal(host, it)) {
            self.note_fatal(host, (step, step), status, None);
        }
        self.record(Record {
            step,
            position: step,
            host,
            name,
            status,
            certainty,
            timing: None,
            details: vec![detail],
        });
        false
    }
}

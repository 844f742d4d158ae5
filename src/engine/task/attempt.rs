//! One item of a task, from its rendering to its verdict: `changed_when`, `failed_when`, `until`.

use std::time::Duration;

use serde_json::{Map, Value};

use crate::engine::job::prepare::{self, Item, Prepared, Ready};
use crate::engine::outcome::Stop;
use crate::engine::task::TaskRun;
use crate::engine::task::validate::POSSIBLE_MISTAKE;
use crate::engine::{Detail, Failure, Mode, Review, Status};
use crate::modules::{Decision, Resource, Work};
use crate::render::{Binding, RenderError, Renderer, Stored};
use crate::source::Node;
use crate::step::StepId;

#[derive(Default)]
pub struct Attempt {
    pub detail: Detail,
    /// What `register` gets. `None` if only an apply can tell.
    pub result: Option<Map<String, Value>>,
    /// The step that keeps this one's status unknown.
    pub waits_for: Option<StepId>,
    /// A timeout, a refused `sudo` or a lock stopped it, so there is no result to judge or forgive.
    pub is_cut_short: bool,
}

impl Attempt {
    pub fn decided(decision: Decision) -> Self {
        let changed = !decision.actions.is_empty() && !decision.is_quiet;
        let is_pending = !decision.actions.is_empty();
        let Decision { summary, diffs, warnings, is_message, result, pins, inputs, .. } = decision;
        let detail = Detail {
            summary,
            diffs,
            warnings,
            is_message,
            is_pending,
            pins,
            inputs,
            ..Detail::default()
        };
        let mut attempt = Self { detail, result: Some(result), ..Self::default() };
        attempt.conclude(changed, None);
        attempt
    }

    pub fn stopped(stop: Stop) -> Self {
        let mut attempt = Self { result: Some(Map::new()), ..Self::default() };
        let failure = |message| Some(Failure { message, ..Failure::default() });
        match stop {
            Stop::Unknown(step) => return Self::unknown(step, String::new()),
            Stop::Failed(message) => attempt.conclude(false, failure(message)),
            Stop::Interrupted => attempt.conclude(false, failure("interrupted".into())),
            Stop::Unreachable(message) => {
                attempt.conclude(false, failure(message));
                attempt.detail.status = Status::Unreachable;
                for result in attempt.result.iter_mut() {
                    result.remove("failed");
                    result.insert("unreachable".into(), true.into());
                }
            }
            Stop::Input(error) => {
                attempt.conclude(
                    false,
                    Some(Failure {
                        message: error.message.clone(),
                        command: None,
                        input: Some(error),
                    }),
                );
                attempt.result = None;
            }
        }
        attempt
    }

    pub fn unknown(waits_for: StepId, summary: String) -> Self {
        let detail = Detail { status: Status::Unknown, summary, ..Detail::default() };
        Self { detail, waits_for: Some(waits_for), ..Self::default() }
    }

    pub fn skipped(condition: String) -> Self {
        let detail = Detail { summary: format!("`{condition}` is false"), ..Detail::default() };
        let result = [
            ("changed", false.into()),
            ("skipped", true.into()),
            ("skip_reason", "Conditional result was False".into()),
            ("false_condition", condition.into()),
        ];
        let result =
            result.into_iter().map(|(name, value): (&str, Value)| (name.to_owned(), value));
        Self { detail, result: Some(result.collect()), ..Self::default() }
    }

    /// Sets the verdict, in the record and in the result alike.
    pub fn conclude(&mut self, changed: bool, failure: Option<Failure>) {
        if let Some(result) = &mut self.result {
            result.insert("changed".into(), changed.into());
            result.insert("failed".into(), failure.is_some().into());
            result.extend(
                failure.as_ref().map(|failure| ("msg".to_owned(), failure.message.clone().into())),
            );
        }
        self.detail.status = match (&failure, changed) {
            (Some(_), _) => Status::Failed,
            (None, true) => Status::Changed,
            (None, false) => Status::Ok,
        };
        (self.detail.changed, self.detail.failure) = (changed, failure);
    }

    fn fail(&mut self, message: String) {
        let command = self
            .detail
            .reply
            .as_ref()
            .map(|_| self.detail.summary.trim_start_matches("run ").to_owned());
        self.conclude(self.detail.changed, Some(Failure { message, command, input: None }));
    }

    /// Whether the module came to a result that conditions can judge.
    fn has_verdict(&self) -> bool {
        let is_mistake =
            self.detail.failure.as_ref().is_some_and(|failure| failure.input.is_some());
        matches!(self.detail.status, Status::Ok | Status::Changed | Status::Failed)
            && !is_mistake
            && !self.is_cut_short
    }
}

impl TaskRun<'_> {
    pub(crate) async fn attempt_until_done(&self, item: &Item) -> Attempt {
        let mut tries = 0;
        loop {
            tries += 1;
            let mut attempt = self.attempt(item).await;
            if matches!(self.run.mode, Mode::Offline) && attempt.waits_for == Some(self.step) {
                // With no result to judge, the conditions can still name what does not exist.
                let until = self.task.retry.as_ref().map_or(&[][..], |retry| &retry.until);
                for conditions in [&self.task.changed_when[..], &self.task.failed_when, until] {
                    if let Err(mistake) = self.holds(conditions, &attempt, item).await {
                        return Attempt::stopped(mistake.into());
                    }
                }
            }
            if !attempt.has_verdict() {
                return attempt;
            }
            let pause = match self.judge(&mut attempt, item, tries).await {
                Ok(None) => return attempt,
                Ok(Some(pause)) => pause,
                // A module that fails gives few fields; its own message says more than their absence.
                Err(RenderError::Undefined(_))
                    if attempt.detail.failure.is_some() && attempt.detail.reply.is_none() =>
                {
                    return attempt;
                }
                Err(error) => return Attempt::stopped(error.into()),
            };
            if let Err(stop) =
                self.run.unless_interrupted(self.idle(tokio::time::sleep(pause))).await
            {
                return Attempt::stopped(stop);
            }
        }
    }

    async fn attempt(&self, item: &Item) -> Attempt {
        let ready =
            match self.render(|| self.run.prepare(self.host, self.task, &item.renderer)).await {
                Ok(Prepared::Skipped(condition)) => return Attempt::skipped(condition),
                Ok(Prepared::Ready(ready)) => ready,
                Err(error) => return self.unrendered(error, &item.renderer),
            };
        let mut attempt = match self.work(&ready).await {
            Ok(attempt) => attempt,
            Err(stop) => {
                let stop = self.run.explain_loss(&ready.target, stop).await;
                Attempt { is_cut_short: true, ..Attempt::stopped(stop) }
            }
        };
        self.take_back_loans(&mut attempt).await;
        attempt.detail.deeds = self.deeds.take();
        attempt.detail.is_volatile = self.renderer.reads().volatile;
        if !matches!(self.run.job.review, Review::None) {
            attempt.detail.pins.extend(ready.target.pins());
            attempt.detail.pins.push(ready.environment.as_str().to_owned());
        }
        attempt.detail.delegate = Some(ready.target.host).filter(|target| *target != self.host);
        if let Mode::Offline = self.run.mode {
            attempt.detail.arguments = Some(self.visible_arguments(&item.renderer));
        }
        attempt
    }

    async fn work(&self, ready: &Ready) -> Result<Attempt, Stop> {
        self.run.inherit_debts(self.host, &self.task.notifies).await?;
        match (&ready.work, self.run.mode) {
            (Work::Gather(_), Mode::Script(_, system)) => return Ok(self.assume_facts(system)),
            (Work::Resource(resource), Mode::Script(fleet, system)) => {
                let transcribe = self.transcribe(fleet, system, ready, resource.as_ref());
                return self.run.unless_interrupted(Box::pin(transcribe)).await?;
            }
            _ => {}
        }
        match (&ready.work, self.run.mode.fleet()) {
            (Work::Local(Ok(decision)), _) => Ok(self.adopt(Decision::clone(decision))),
            (Work::Local(Err(message)), _) => {
                Ok(self.failure_or_doubt(message.clone(), self.renderer.reads().expected_after))
            }
            (Work::Gather(_), None) => {
                self.run.variables.set_facts_pending(
                    self.host,
                    self.step,
                    crate::facts::all_names(),
                );
                Ok(Attempt::unknown(self.step, String::new()))
            }
            (Work::Resource(resource), None) => {
                self.plan_fetch(resource.as_ref());
                Ok(Attempt::unknown(self.step, String::new()))
            }
            (Work::Gather(gather), Some(fleet)) => {
                self.run.unless_interrupted(self.gather(fleet, &ready.target, gather)).await?
            }
            (Work::Resource(resource), Some(fleet)) => {
                let attempt = self.settle(fleet, ready, resource.as_ref()).await?;
                if attempt.detail.is_pending
                    || attempt.waits_for.is_some()
                    || self.renderer.reads().expected_after.is_some()
                {
                    self.plan_fetch(resource.as_ref());
                }
                Ok(attempt)
            }
        }
    }

    fn plan_fetch(&self, resource: &dyn Resource) {
        if let (Some(path), None) = (resource.file_on_controller(), self.run.mode.permit()) {
            self.run.fetched.plan(path, self.position);
        }
    }

    /// Takes a decision as the task's result, and sets the variables that it gives.
    pub(crate) fn adopt(&self, mut decision: Decision) -> Attempt {
        for (name, value) in std::mem::take(&mut decision.variables) {
            self.set(&name, &prepare::known(value, &self.renderer, self.is_secret()));
        }
        for entry in std::mem::take(&mut decision.definitions) {
            self.store(
                &entry.key,
                &Stored::Written { node: entry.value, secret: self.has_no_log() },
            );
        }
        Attempt::decided(decision)
    }

    /// A plan cannot be sure of a failure that an earlier step may prevent.
    pub(crate) fn failure_or_doubt(&self, message: String, earlier: Option<StepId>) -> Attempt {
        match earlier {
            Some(step) => Attempt::unknown(step, format!("as things stand, {message}")),
            None => Attempt::stopped(Stop::Failed(message)),
        }
    }

    /// A task whose rendering gave no result.
    pub(crate) fn unrendered(&self, error: RenderError, renderer: &Renderer) -> Attempt {
        let (waits_for, mistake) = match (error, self.task.settings.first_false(renderer)) {
            (RenderError::Unknown(step), Err(_)) => {
                match self.watching_inputs(|| self.run.make_ready(self.host, self.task, renderer)) {
                    Err(RenderError::Invalid(error) | RenderError::Undefined(error))
                        if self.task.repeat.is_none() && self.awaited_fetch().is_none() =>
                    {
                        (step, Some(error))
                    }
                    Ok(Ready { work: Work::Resource(resource), .. }) => {
                        self.plan_fetch(resource.as_ref());
                        (step, None)
                    }
                    _ => (step, None),
                }
            }
            (RenderError::Unknown(step), _) => (step, None),
            (
                RenderError::Invalid(error) | RenderError::Undefined(error),
                Err(RenderError::Unknown(step)),
            ) => (step, Some(error)),
            (mistake, _) => {
                self.task.sets().for_each(|name| self.set(name, &Binding::Unknown(self.step)));
                return Attempt::stopped(mistake.into());
            }
        };
        self.assume_anything(waits_for, renderer);
        let mut attempt = Attempt::unknown(waits_for, String::new());
        match self.run.target(self.host, &self.task.settings, renderer) {
            Ok(target) => {
                attempt.detail.delegate = Some(target.host).filter(|it| *it != self.host);
                if self.is_reviewed_plan() {
                    attempt.detail.inputs.extend(target.pins());
                }
            }
            Err(_) if self.task.settings.delegate_to.is_some() && !self.task.module.is_local() => {
                let warning = "it may run on any host: `delegate_to` cannot be told yet";
                attempt.detail.warnings.extend(self.run.mode.fleet().map(|_| warning.into()));
            }
            Err(_) => {}
        }
        // The task may never run, so only what looks like a typo is an error already.
        let is_meant = !self.task.settings.is_speculative
            || self.task.settings.undecided_by(renderer).is_none();
        match mistake.filter(|_| is_meant) {
            Some(error) if error.is_near_miss() => return Attempt::stopped(error.into()),
            Some(error) => {
                attempt.detail.warnings.push(format!("{POSSIBLE_MISTAKE}{}", error.message))
            }
            None => {}
        }
        if let Mode::Offline = self.run.mode {
            attempt.detail.arguments = Some(self.visible_arguments(renderer));
        }
        attempt
    }

    /// Applies the task's own conditions. Returns how long to pause, if it is to be tried again.
    async fn judge(
        &self,
        attempt: &mut Attempt,
        item: &Item,
        tries: u64,
    ) -> Result<Option<Duration>, RenderError> {
        let task = self.task;
        if !task.changed_when.is_empty() {
            // What runs is shown, even if it counts as no change.
            attempt.detail.is_message |= attempt.result.is_none();
            match self.holds(&task.changed_when, attempt, item).await? {
                Ok(changed) => attempt.conclude(changed, attempt.detail.failure.clone()),
                Err(step) => {
                    (attempt.detail.status, attempt.detail.changed) = (Status::Unknown, false);
                    attempt.waits_for = Some(step);
                    return Ok(None);
                }
            }
        }
        if !task.failed_when.is_empty() {
            let holds = self.holds(&task.failed_when, attempt, item).await?;
            if let (Some(result), Ok(holds)) = (&mut attempt.result, holds) {
                result.insert("failed_when_result".into(), holds.into());
            }
            match holds {
                Ok(true) if attempt.detail.failure.is_some() => {}
                Ok(true) => attempt.fail("`failed_when` holds".into()),
                Ok(false) | Err(_) => attempt.conclude(attempt.detail.changed, None),
            }
        }
        let Some(retry) = &task.retry else { return Ok(None) };
        if let Some(result) = &mut attempt.result {
            result.insert("attempts".into(), tries.into());
        }
        let is_done = match &retry.until[..] {
            [] => attempt.detail.failure.is_none(),
            until => self.holds(until, attempt, item).await?.unwrap_or(true),
        };
        if is_done {
            return Ok(None);
        }
        if self.run.mode.permit().is_none() {
            *attempt =
                Attempt::unknown(self.step, "it would be tried again until it succeeds".into());
            return Ok(None);
        }
        if tries
            <= prepare::whole_number("retries", retry.retries.as_ref(), &item.renderer)?
                .unwrap_or(3)
        {
            let delay = prepare::whole_number("delay", retry.delay.as_ref(), &item.renderer)?;
            return Ok(Some(Duration::from_secs(delay.unwrap_or(5))));
        }
        // Ansible leaves the last try out of the count when it gives up.
        if let Some(result) = &mut attempt.result {
            result.insert("attempts".into(), (tries - 1).into());
        }
        let cause = attempt
            .detail
            .failure
            .as_ref()
            .map_or("`until` does not hold", |failure| &failure.message);
        attempt.fail(format!("{cause}, after {tries} attempts"));
        Ok(None)
    }

    /// Whether all conditions hold for this result, or else the step that keeps that unknown.
    pub(crate) async fn holds(
        &self,
        conditions: &[Node],
        attempt: &Attempt,
        item: &Item,
    ) -> Result<Result<bool, StepId>, RenderError> {
        let result = attempt
            .result
            .clone()
            .map_or(Binding::Unknown(self.step), |result| Binding::plain(result.into()));
        let renderer = match &self.task.register {
            Some(name) => item.renderer.with_local(name, result),
            None => item.renderer.clone(),
        };
        match self.render(|| renderer.first_false(conditions)).await {
            Ok(first_false) => Ok(Ok(first_false.is_none())),
            Err(RenderError::Unknown(step)) => Ok(Err(step)),
            Err(mistake) => Err(mistake),
        }
    }
}

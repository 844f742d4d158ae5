//! The result of one attempt at one item of a task.

use serde_json::{Map, Value};

use crate::engine::outcome::record::{Detail, Failure, Status};
use crate::engine::outcome::stop::Stop;
use crate::modules::Decision;
use crate::render::Binding;
use crate::step::StepId;

#[derive(Default)]
pub struct Attempt {
    pub detail: Detail,
    /// What `register` gets. It is `None` if only an apply can tell.
    pub result: Option<Map<String, Value>>,
    /// The step that keeps this one's status unknown.
    pub waits_for: Option<StepId>,
    /// Whether a timeout, a refused `sudo` or a lock stopped it, so that `failed_when` and `until`
    /// have no result to test.
    pub is_cut_short: bool,
}

impl Attempt {
    pub fn decided(decision: Decision) -> Self {
        if decision.is_skipped {
            let result = [("changed".into(), false.into()), ("skipped".into(), true.into())];
            let detail = Detail { summary: decision.summary, ..Detail::default() };
            return Self { detail, result: Some(Map::from_iter(result)), ..Self::default() };
        }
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
                if let Some(result) = &mut attempt.result {
                    result.remove("failed");
                    result.insert("unreachable".into(), true.into());
                }
            }
            Stop::Input(error) => {
                let message = error.message.clone();
                attempt
                    .conclude(false, Some(Failure { message, command: None, input: Some(error) }));
                attempt.result = None;
            }
        }
        attempt
    }

    pub fn failed(message: String) -> Self {
        Self::stopped(Stop::Failed(message))
    }

    /// A plan cannot be sure of a failure that an earlier step may prevent.
    pub fn failed_unless_prevented(message: String, earlier: Option<StepId>) -> Self {
        match earlier {
            Some(step) => Self::unknown(step, format!("as things stand, {message}")),
            None => Self::failed(message),
        }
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

    /// Sets the status, in the record and in the result alike.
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

    /// Fails an attempt that the module itself may have found successful.
    pub fn fail(&mut self, message: String) {
        let Detail { reply, summary, changed, .. } = &self.detail;
        let command = reply.as_ref().map(|_| summary.trim_start_matches("run ").to_owned());
        self.conclude(*changed, Some(Failure { message, command, input: None }));
    }

    /// Whether the module came to a result that the task's conditions can test.
    pub fn has_result_to_test(&self) -> bool {
        matches!(self.detail.status, Status::Ok | Status::Changed | Status::Failed)
            && !self.detail.has_input_error()
            && !self.is_cut_short
    }

    pub fn set_result(&mut self, name: &str, value: impl Into<Value>) {
        if let Some(result) = &mut self.result {
            result.insert(name.to_owned(), value.into());
        }
    }

    /// Returns the result as the task's own conditions see it. `step` is the task's.
    pub fn binding(&self, step: StepId) -> Binding {
        self.result.clone().map_or(Binding::Unknown(step), |result| Binding::plain(result.into()))
    }
}

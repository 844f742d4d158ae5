//! What an apply does when it departs from its reviewed plan: it asks the operator who has just
//! approved that plan, and refuses if there is nobody to ask.

use std::collections::{BTreeSet, HashSet};

use crate::engine::approval::Sealed;
use crate::engine::outcome::Stop;
use crate::engine::task::TaskRun;
use crate::engine::task::attempt::Attempt;
use crate::engine::{Certainty, Review, Status};
use crate::host::Action;
use crate::modules::Decision;
use crate::source::InputError;
use crate::source::inputs::{self, Input};

/// What one item of a task may do beyond the plan, or may not do in spite of it.
#[derive(Default)]
pub(crate) struct Consent {
    /// What the operator has agreed to in the middle of the run.
    granted: HashSet<Sealed>,
    /// A path that someone else changed, and the actions that were decided before that was known.
    conflict: Option<(String, HashSet<Sealed>)>,
}

impl Consent {
    pub(crate) fn note_conflict(&mut self, path: String, actions: &[Action]) {
        self.conflict = Some((path, actions.iter().map(Sealed::of).collect()));
    }
}

pub(crate) enum Approved {
    Already,
    /// The host may have changed while the question was open, so the task must be decided again.
    JustNow,
}

impl TaskRun<'_> {
    pub(crate) async fn approve(
        &self,
        decision: &Decision,
        consent: &mut Consent,
    ) -> Result<Approved, Stop> {
        let job = self.run.job;
        let Review::Held(approval) = &job.review else { return Ok(Approved::Already) };
        let (host, task) = (job.inventory.name(self.host), job.numbers.get(self.step));
        let sealed: Vec<Sealed> = decision.actions.iter().map(Sealed::of).collect();
        let is_approved = |action: &Sealed| {
            let is_as_decided = consent.conflict.as_ref().is_none_or(|it| it.1.contains(action));
            consent.granted.contains(action) || is_as_decided && approval.admits(host, task, action)
        };
        let mut actions = decision.actions.iter().zip(&sealed);
        let Some((action, _)) = actions.find(|(_, sealed)| !is_approved(sealed)) else {
            return Ok(Approved::Already);
        };
        let cause = consent
            .conflict
            .as_ref()
            .map(|(path, _)| format!("another program has changed {path} since this run read it"));
        let mut attempt = Attempt::decided(decision.clone());
        attempt.detail.warnings.extend(cause.clone());
        let action = action.describe();
        match (self.ask(attempt).await?, cause) {
            (Some(true), _) => {
                consent.granted.extend(sealed);
                Ok(Approved::JustNow)
            }
            (Some(false), _) => Err(Stop::Failed(format!(
                "the plan did not have this and you declined it, so it was not done: {action}"
            ))),
            (None, Some(cause)) => Err(Stop::Failed(format!(
                "{cause}, so this was not done: {action}. Make a new plan, which will show it"
            ))),
            (None, None) => Err(Stop::Failed(format!(
                "the saved plan does not have this, so it was not done: {action}. Make a new plan, which will show it unless an earlier task of each run causes it"
            ))),
        }
    }

    /// For inputs that a render asked for, and that the plan has no record of.
    pub(crate) async fn admit(&self, refused: BTreeSet<Input>) -> Result<(), InputError> {
        let summary = format!("read {}, which the plan did not record", listed(&refused));
        let mut attempt = Attempt::decided(Decision::unchanged(summary));
        attempt.conclude(true, None);
        if self.run.mode.permit().is_some() && matches!(self.ask(attempt).await, Ok(Some(true))) {
            inputs::admit(refused);
            return Ok(());
        }
        Err(self.unrecorded(&refused))
    }

    pub(crate) fn unrecorded(&self, refused: &BTreeSet<Input>) -> InputError {
        let message = format!("the plan did not record {}, which this task reads", listed(refused));
        self.task.module_span.error(message).hint(
            "make a new plan; if a result picks a file, keep that file in `files/` or `templates/`",
        )
    }

    async fn ask(&self, attempt: Attempt) -> Result<Option<bool>, Stop> {
        let record = self.to_record(vec![attempt], Status::Changed, Certainty::Definite);
        // The run learns this task's secrets only as the task ends.
        let mut secrets = self.run.secrets.borrow().clone();
        self.renderer.reads().secrets.iter().for_each(|secret| secrets.add(secret));
        self.run.unless_interrupted(self.run.observer.ask(&record, &secrets)).await
    }
}

fn listed(inputs: &BTreeSet<Input>) -> String {
    inputs.iter().map(Input::to_string).collect::<Vec<_>>().join(", ")
}

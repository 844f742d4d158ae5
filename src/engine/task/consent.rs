//! What an apply does when it departs from its reviewed plan: it asks the operator who has just
//! approved that plan, and refuses if there is nobody to ask.

use std::collections::{BTreeSet, HashSet};

use super::attempt::Attempt;
use super::result;
use super::task_run::TaskRun;
use crate::engine::outcome::record::{Certainty, Status};
use crate::engine::outcome::signature::Signature;
use crate::engine::outcome::stop::Stop;
use crate::host::Action;
use crate::modules::Decision;
use crate::source::InputError;
use crate::source::inputs::{self, Input};

/// What one item of a task may do beyond the plan, or may not do in spite of it.
#[derive(Default)]
pub struct Consent {
    /// The actions that the operator has agreed to in the middle of the run.
    granted: HashSet<Signature>,
    /// A path that another program changed, and the actions that were decided before that was known.
    conflict: Option<(String, HashSet<Signature>)>,
}

pub enum Approved {
    Already,
    /// The host may have changed while the question was open, so the task must be decided again.
    JustNow,
}

impl Consent {
    pub fn note_conflict(&mut self, path: String, actions: &[Action]) {
        self.conflict = Some((path, actions.iter().map(Signature::of).collect()));
    }

    /// Checks a decision's actions against the approval, and asks about those that it lacks.
    pub async fn check(
        &mut self,
        task: &TaskRun<'_>,
        decision: &Decision,
    ) -> Result<Approved, Stop> {
        let Some(approval) = task.job.review.approval() else { return Ok(Approved::Already) };
        let (host, number) = (task.context.host_name(task.host), task.job.number(task.step));
        let signatures: Vec<Signature> = decision.actions.iter().map(Signature::of).collect();
        let is_approved = |action: &Signature| {
            let is_as_decided = self.conflict.as_ref().is_none_or(|it| it.1.contains(action));
            self.granted.contains(action) || is_as_decided && approval.allows(host, number, action)
        };
        let mut actions = decision.actions.iter().zip(&signatures);
        let Some((action, _)) = actions.find(|(_, signature)| !is_approved(signature)) else {
            return Ok(Approved::Already);
        };
        let cause = (self.conflict.as_ref())
            .map(|(path, _)| format!("another program has changed {path} since this run read it"));
        let mut attempt = Attempt::decided(decision.clone());
        attempt.detail.warnings.extend(cause.clone());
        let action = action.describe();
        match (ask(task, attempt).await?, cause) {
            (Some(true), _) => {
                self.granted.extend(signatures);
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
}

/// Whether the reviewed plan, if there is one, has all these actions.
pub fn is_approved(task: &TaskRun<'_>, actions: &[Action]) -> bool {
    let (host, number) = (task.context.host_name(task.host), task.job.number(task.step));
    task.job.review.approval().is_none_or(|approval| {
        actions.iter().all(|action| approval.allows(host, number, &Signature::of(action)))
    })
}

/// Asks whether a render may read inputs that the plan has no record of.
pub async fn allow_inputs(task: &TaskRun<'_>, refused: BTreeSet<Input>) -> Result<(), InputError> {
    let summary = format!("read {}, which the plan did not record", listed(&refused));
    let mut attempt = Attempt::decided(Decision::unchanged(summary));
    attempt.conclude(true, None);
    if task.run.mode.permit().is_some() && matches!(ask(task, attempt).await, Ok(Some(true))) {
        inputs::admit(refused);
        return Ok(());
    }
    Err(unrecorded_inputs(task, &refused))
}

pub fn unrecorded_inputs(task: &TaskRun<'_>, refused: &BTreeSet<Input>) -> InputError {
    let message = format!("the plan did not record {}, which this task reads", listed(refused));
    task.definition.module_span.error(message).hint(
        "make a new plan; if a result picks a file, keep that file in `files/` or `templates/`",
    )
}

async fn ask(task: &TaskRun<'_>, attempt: Attempt) -> Result<Option<bool>, Stop> {
    let record = result::record(task, vec![attempt], Status::Changed, Certainty::Definite);
    // The run learns this task's secrets only as the task ends.
    let mut secrets = task.context.recorder.secrets.borrow().clone();
    task.renderer.reads().secrets.iter().for_each(|secret| secrets.add(secret));
    task.unless_interrupted(task.context.recorder.observer.ask(&record, &secrets)).await
}

fn listed(inputs: &BTreeSet<Input>) -> String {
    inputs.iter().map(Input::to_string).collect::<Vec<_>>().join(", ")
}

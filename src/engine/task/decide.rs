//! Asks a module for its decision on what has been observed so far.

use std::collections::BTreeSet;

use super::task_run::{TaskRun, TaskSession};
use crate::host::files::{Found, RemotePath};
use crate::host::{Halt, Probe, Round, View};
use crate::modules::{Decision, Resource};
use crate::step::StepId;

/// What a module makes of the observations that there are.
pub struct Decided {
    pub decision: Result<Decision, Halt>,
    /// The files whose content it has asked for.
    pub opened: Vec<Found>,
    pub expected_after: Option<StepId>,
    pub wanted: BTreeSet<Probe>,
}

pub fn decide_now(session: &TaskSession<'_>, resource: &dyn Resource, round: Round) -> Decided {
    session.access.with_state(|state| {
        let view = View::new(state, round);
        let mut decision = checked_decision(resource, &view);
        decision.iter_mut().for_each(|it| view.add_preconditions(&mut it.actions));
        let (opened, expected_after) = (view.opened.take(), view.expected_after());
        Decided { decision, opened, expected_after, wanted: view.into_wanted() }
    })
}

pub fn note_files(task: &TaskRun<'_>, opened: &[Found], decision: Option<&Decision>) {
    let known = &mut task.context.recorder.secrets.borrow_mut();
    task.files.borrow_mut().note(opened, decision, known, !task.job.settings.show_private_diffs);
}

/// In a plan, the decision also fails or warns where its actions can be seen to fail.
pub fn checked_decision(resource: &dyn Resource, view: &View<'_>) -> Result<Decision, Halt> {
    let mut decision = resource.decide(view)?;
    // As in Ansible, a result names a path in a home by its full name.
    for name in ["dest", "path"].into_iter().filter(|_| resource.file_on_controller().is_none()) {
        let written =
            decision.result.get(name).and_then(|it| it.as_str()).filter(|it| it.starts_with('~'));
        if let Some(Ok(path)) = written.map(RemotePath::parse) {
            decision.result.insert(name.into(), view.expand(&path)?.into());
        }
    }
    if view.round.planning {
        decision.warnings.extend(view.check_for_obstacles(&decision.actions)?);
        let survey = view.survey_removals(&decision.actions)?;
        decision.warnings.extend(survey.warnings);
        decision.inputs.extend(survey.stamps);
    }
    Ok(decision)
}

//! What a plan does with a decision, and what `check_mode` makes of that.

use crate::engine::task::TaskRun;
use crate::engine::task::attempt::Attempt;
use crate::engine::task::decide::Place;
use crate::engine::{Permit, Status};
use crate::host::{Action, Footprint, Halt, Site, View};
use crate::modules::{Decision, Resource};

fn is_command(action: &Action) -> bool {
    matches!(action, Action::Command(_))
}

/// A module's decision. In a plan it fails, or warns, where its actions can be seen to fail.
pub(crate) fn checked_decision(resource: &dyn Resource, view: &View<'_>) -> Result<Decision, Halt> {
    let mut decision = resource.decide(view)?;
    if view.round.planning {
        decision.warnings.extend(view.check_for_obstacles(&decision.actions)?);
        let survey = view.survey_removals(&decision.actions)?;
        decision.warnings.extend(survey.warnings);
        decision.inputs.extend(survey.stamps);
    }
    Ok(decision)
}

impl TaskRun<'_> {
    pub(crate) fn check_mode(&self) -> Option<bool> {
        self.flag("check_mode", self.task.settings.check_mode.as_ref())
    }

    /// A plan runs a command that asks for it, if the operator agrees. It runs nothing else, since
    /// any other action is made for the host as the plan predicts it, and not as it is.
    pub(crate) fn permit_in_a_plan(&self, place: &Place<'_>, actions: &[Action]) -> Option<Permit> {
        let is_allowed = self.run.job.settings.allow_commands && self.check_mode() == Some(false);
        (is_allowed && !actions.is_empty() && actions.iter().all(is_command)).then(|| {
            let mut reads = self.renderer.reads();
            reads.expected_after =
                reads.expected_after.max(place.access.machine.last_planned.get());
            self.run.note_actor(place.ready.target.host, &place.access.user);
            Permit
        })
    }

    /// Under `check_mode: true`, a task says what it would do, and never does it.
    pub(crate) fn pretend(&self, decision: Decision) -> Attempt {
        if decision.actions.iter().any(is_command) {
            return Attempt::skipped("not check_mode".into());
        }
        let has_actions = !decision.actions.is_empty();
        let mut attempt = self.adopt(decision);
        attempt.detail.is_pending = false;
        attempt
            .detail
            .warnings
            .extend(has_actions.then(|| "`check_mode` keeps this from being done".into()));
        attempt
    }

    /// Makes the plan's later tasks see what this one would leave.
    pub(crate) fn carry_forward(&self, place: &Place<'_>, mut decision: Decision) -> Attempt {
        let access = &place.access;
        let changes_host = decision.actions.iter().any(|action| action.site() == Site::Host);
        for (user, state) in access.machine.states.borrow_mut().iter_mut() {
            if *user == access.user {
                decision.actions.iter().for_each(|action| state.plan(action, self.step));
                std::mem::take(&mut decision.leaves)
                    .into_iter()
                    .for_each(|(probe, left)| state.predict(probe, left));
            } else if changes_host {
                state.plan_unseen(Footprint::Anything, self.step);
            }
        }
        if changes_host {
            access.machine.last_planned.set(Some(self.step));
            self.run.note_actor(place.ready.target.host, &access.user);
        }
        decision.actions.iter().for_each(|action| self.note_deed(action));
        let has_output = decision.actions.iter().any(is_command);
        let names_backup = decision.actions.iter().any(|action| action.backup_suffix().is_some());
        let digests = self.digests(&decision);
        let mut attempt = self.adopt(decision);
        attempt.detail.arguments = digests;
        attempt.result.take_if(|_| has_output || names_backup);
        if attempt.detail.is_pending && self.check_mode() == Some(false) {
            (attempt.detail.status, attempt.detail.changed) = (Status::Unknown, false);
            (attempt.waits_for, attempt.result) = (Some(self.step), None);
            let advice = "it asks to be run in a plan, which --allow-commands permits";
            attempt.detail.warnings.extend(has_output.then(|| advice.into()));
        }
        attempt
    }
}

//! Limits an apply to the plan that was reviewed, at the prompt or in a file.

use super::exit::Exit;
use super::session::{self, Session};
use crate::engine::{Approval, Outcome, Review, Salt};
use crate::report::{self, Kind};
use crate::review::{Document, Staleness};
use crate::source::InputError;
use crate::source::inputs::{self, Limit};

impl Session {
    /// Shows the plan and asks, and does both again if the plan has changed by the time of the yes.
    /// Returns how the command ends, unless the plan is to be applied.
    pub(super) async fn review(&mut self) -> Result<Option<Exit>, InputError> {
        let mut earlier = Staleness::default();
        loop {
            let Some(outcome) = self.plan_for_review().await? else {
                return Ok(Some(Exit::Interrupted));
            };
            let plan = session::report(&self.job, &outcome, Kind::Plan, self.display);
            if Exit::of(&outcome) >= Exit::BadInput || !outcome.leaves_work() {
                report::stale::print_changes(&earlier);
                return Ok(Some(self.conclude(&outcome, &plan)));
            }
            self.show(&plan);
            report::stale::print_changes(&earlier);
            if let Some(exit) = self.confirm_or_print(&plan).await {
                return Ok(Some(exit));
            }
            let approval = self.approve(&outcome);
            let Some((_, stale)) = self.compare(&plan.document, &approval).await else {
                return Ok(Some(Exit::Interrupted));
            };
            // A task that differs from each plan to the next would never get past this. Its
            // actions are still limited to the last plan, and the operator is asked about any other.
            if stale.is_within(&earlier) {
                return Ok(None);
            }
            self.unlock().await;
            earlier = stale;
        }
    }

    /// `None` if the operator interrupted it twice.
    pub(super) async fn plan_for_review(&mut self) -> Result<Option<Outcome>, InputError> {
        inputs::record()?;
        inputs::set_limit(Limit::Anything);
        self.job.review = Review::Recording;
        Ok(self.run(Kind::Plan).await)
    }

    /// Records that the operator has approved this plan. Any action that it lacks needs a new yes.
    pub(super) fn approve(&mut self, plan: &Outcome) -> Approval {
        let approval = self.job.approval(plan, Salt::random());
        inputs::set_limit(Limit::Nothing);
        (self.job.review, self.may_ask) = (Review::Approved(approval.clone()), true);
        approval
    }

    /// Plans again, and says how that differs from the reviewed plan. The hosts stay locked.
    /// `None` if the operator interrupts it.
    pub(super) async fn compare(
        &mut self,
        reviewed: &Document,
        approval: &Approval,
    ) -> Option<(Outcome, Staleness)> {
        let fresh = self.run(Kind::Plan).await.filter(|outcome| !outcome.interrupted)?;
        let fresh_approval = self.job.approval(&fresh, approval.salt.clone());
        let document = Document::of(&self.job, &fresh, Kind::Plan);
        let stale = Staleness::between((reviewed, approval), (&document, &fresh_approval));
        Some((fresh, stale))
    }
}

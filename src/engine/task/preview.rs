//! Shows in a plan what a task would write, although only the apply can tell whether it runs.

use crate::engine::session::deadline::Deadline;
use crate::engine::task::TaskRun;
use crate::engine::task::attempt::Attempt;
use crate::engine::task::decide::Place;
use crate::engine::task::listing::FileText;
use crate::engine::{Mode, Status};
use crate::modules::{Decision, Work};
use crate::render::Renderer;

impl TaskRun<'_> {
    /// Adds to a planned attempt all that tells it from the attempt of another input.
    pub(crate) async fn complete(&self, attempt: &mut Attempt, renderer: &Renderer) {
        let detail = &mut attempt.detail;
        let is_undecided = detail.status == Status::Unknown && !detail.is_pending;
        let mut text = FileText::Listed;
        if is_undecided
            && self.task.module.edits_a_file()
            && let Some(decided) = Box::pin(self.decide_if_it_runs(renderer)).await
        {
            if decided.is_some() || self.has_met_a_private_file() {
                text = FileText::LeftOut;
            }
            if let Some(decision) = decided.filter(|it| !it.actions.is_empty()) {
                detail.summary = format!("if it runs: {}", decision.summary);
                detail.arguments = self.digests(&decision);
                detail.diffs = decision.diffs;
                detail.warnings.extend(decision.warnings);
            }
        }
        self.list_arguments(detail, text, renderer);
    }

    /// `None` if its arguments are unknown, and `Some(None)` if it would fail as the host is now.
    /// Nothing is carried forward, since later tasks already assume that this one may do anything.
    async fn decide_if_it_runs(&self, renderer: &Renderer) -> Option<Option<Decision>> {
        let Mode::Plan(fleet) = self.run.mode else { return None };
        let ready = self.watching_inputs(|| self.run.make_ready(self.host, self.task, renderer));
        let ready = ready.ok().filter(|_| self.awaited_fetch().is_none())?;
        let Work::Resource(resource) = &ready.work else { return None };
        let decide = async {
            let access = self.run.access(fleet, &ready.target).await.ok()?;
            let place =
                Place { fleet, access, ready: &ready, deadline: Deadline::after(ready.timeout) };
            let _turn = place.access.machine.turn.lock().await;
            let decided = self.decide(&place, resource.as_ref(), self.first_round(true)).await;
            decided.ok().map(|(decided, _)| decided.ok())
        };
        // A host that cannot be read may hold a private file, so nothing of the text is listed.
        let unread = Some(Some(Decision::default()));
        self.run.unless_interrupted(decide).await.ok().flatten().map_or(unread, Some)
    }
}

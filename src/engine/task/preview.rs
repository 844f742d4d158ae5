//! Shows in a plan what a task would write, although only the apply can tell whether it runs.

use super::attempt::Attempt;
use super::listing::{self, FileText};
use super::task_run::{TaskRun, TaskSession};
use super::{digests, observe};
use crate::modules::{Decision, Work};
use crate::render::Renderer;

/// What a task would do if its conditions were true.
enum Preview {
    /// Its arguments are unknown.
    Unknown,
    /// It would fail on the host as that is now.
    Fails,
    /// The host could not be read.
    Unread,
    Decided(Box<Decision>),
}

/// Adds to a planned attempt all that tells it from the attempt of another input.
pub async fn add_to(task: &TaskRun<'_>, attempt: &mut Attempt, renderer: &Renderer) {
    let detail = &mut attempt.detail;
    let mut text = FileText::Listed;
    if detail.is_undecided() && task.definition.module.edits_a_file() {
        match Box::pin(preview(task, renderer)).await {
            Preview::Unknown => {}
            Preview::Fails if !task.has_used_a_private_file() => {}
            // A host that cannot be read may have a private file.
            Preview::Fails | Preview::Unread => text = FileText::LeftOut,
            Preview::Decided(decision) => {
                text = FileText::LeftOut;
                if !decision.actions.is_empty() {
                    detail.summary = format!("if it runs: {}", decision.summary);
                    detail.arguments = digests::of_content(task, &decision);
                    detail.diffs = decision.diffs;
                    detail.warnings.extend(decision.warnings);
                }
            }
        }
    }
    listing::add_to(task, detail, text, renderer);
}

/// This predicts nothing for later tasks, since they already assume that this one may do anything.
async fn preview(task: &TaskRun<'_>, renderer: &Renderer) -> Preview {
    let Some(sessions) = task.run.sessions_of_a_plan() else { return Preview::Unknown };
    let ready = task.ready(renderer).ok().filter(|_| task.awaited_fetch().is_none());
    // What a plan may read on the controller depends on more than this looks at.
    let ready = ready.filter(|ready| !ready.is_on_controller);
    let Some(ready) = ready else { return Preview::Unknown };
    let Work::Resource(resource) = &ready.work else { return Preview::Unknown };
    let decide = async {
        let session = TaskSession::new(sessions, sessions.access(&ready.target).await?, &ready);
        let _exclusive = session.access.machine.exclusive.lock().await;
        observe::decide(task, &session, resource.as_ref(), task.first_round(true)).await
    };
    match task.unless_interrupted(decide).await {
        Ok(Ok((Ok(decision), _))) => Preview::Decided(Box::new(decision)),
        Ok(Ok((Err(_), _))) => Preview::Fails,
        Ok(Err(_)) | Err(_) => Preview::Unread,
    }
}

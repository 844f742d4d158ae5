//! Takes back what a task's actions put into the cluster for that task alone.

use crate::engine::task::TaskRun;
use crate::engine::task::attempt::Attempt;

impl TaskRun<'_> {
    /// Called however the task has ended, also after an interrupt.
    pub(crate) async fn take_back_loans(&self, attempt: &mut Attempt) {
        let Some(fleet) = self.run.mode.fleet() else { return };
        for loan in self.loans.take() {
            let answer = self.run.ask_control_plane(fleet, &[&loan.take_back]).await;
            if !answer.is_ok_and(|(_, replies)| replies.iter().all(|reply| reply.succeeded())) {
                attempt.detail.warnings.push(loan.if_left);
            }
        }
    }
}

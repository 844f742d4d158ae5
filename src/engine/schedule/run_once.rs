//! Hands the result of a `run_once` task from the host that runs it to those that wait.

use tokio::sync::watch;

use crate::inventory::HostId;

/// A `run_once` task in one batch.
pub struct RunOnce {
    /// The host that runs the task for all.
    pub leader: HostId,
    /// If `run_once` has turned out to be false, each host runs the task itself.
    pub is_shared: bool,
    succeeded: watch::Sender<Option<bool>>,
}

impl RunOnce {
    pub fn new(leader: HostId, is_shared: bool) -> Self {
        Self { leader, is_shared, succeeded: watch::Sender::new(None) }
    }

    pub fn finish(&self, succeeded: bool) {
        self.succeeded.send_replace(Some(succeeded));
    }

    /// Waits for the leader, and returns whether the task succeeded.
    pub async fn result(&self) -> bool {
        let mut result = self.succeeded.subscribe();
        result.wait_for(Option::is_some).await.is_ok_and(|succeeded| *succeeded == Some(true))
    }
}

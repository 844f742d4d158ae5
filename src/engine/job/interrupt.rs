//! The operator's request to stop a run.

use tokio::sync::watch;

use crate::engine::outcome::stop::Stop;

pub struct Interrupt(pub watch::Receiver<bool>);

impl Interrupt {
    pub fn is_set(&self) -> bool {
        *self.0.borrow()
    }

    /// Runs `work`, and drops it if the operator interrupts the run.
    pub async fn cancels<T>(&self, work: impl Future<Output = T>) -> Result<T, Stop> {
        let mut interrupted = self.0.clone();
        tokio::select! {
            biased;
            Ok(_) = interrupted.wait_for(|interrupted| *interrupted) => Err(Stop::Interrupted),
            done = work => Ok(done),
        }
    }
}

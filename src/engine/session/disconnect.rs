//! Finds out why a connection was lost, by logging in again and asking for the boot id.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::engine::Run;
use crate::engine::job::target::Target;
use crate::engine::outcome::Stop;
use crate::engine::session::deadline::Deadline;
use crate::engine::session::lock;
use crate::engine::session::machine::Fleet;
use crate::host::reboot::boot_query;
use crate::remote::{RemoteError, Reply};

#[derive(Clone)]
pub enum Loss {
    Cut,
    Rebooted,
    /// With what the last try met.
    Gone(String),
}

impl Stop {
    /// Whether it is a lost connection that nothing has explained yet.
    pub(crate) fn is_loss(&self) -> bool {
        matches!(self, Self::Unreachable(why) if *why == RemoteError::Lost.to_string())
    }
}

impl Run<'_> {
    /// Gives a lost connection its cause, and passes any other stop on.
    pub(crate) async fn explain_loss(&self, target: &Target, stop: Stop) -> Stop {
        let Some(fleet) = self.mode.fleet().filter(|_| stop.is_loss()) else { return stop };
        let lost = RemoteError::Lost;
        Stop::Unreachable(match self.unless_interrupted(fleet.look_into_loss(target)).await {
            Err(_) => return stop,
            Ok(Loss::Rebooted) => format!("{lost}, because the host rebooted"),
            Ok(Loss::Cut) => format!("{lost}, though the host is up and has not rebooted"),
            Ok(Loss::Gone(why)) => {
                format!("{lost}, and the host is down, rebooting or cut off: {}", why.trim_end())
            }
        })
    }
}

impl Fleet {
    /// The new connection stays, for a playbook that goes on under `ignore_unreachable`.
    async fn look_into_loss(&self, target: &Target) -> Loss {
        let machine = self.machine(&target.destination);
        let mut verdict = machine.last_loss.lock().await;
        // Tasks that shared the connection share the answer.
        if let Some(loss) = verdict.clone()
            && !self.ask_boot(target).await.is_err_and(|stop| stop.is_loss())
        {
            return loss;
        }
        let Some(old) = machine.boot.borrow().clone() else {
            return Loss::Gone("it hung up right after the login".into());
        };
        let had_lock = !machine.locks.lock().await.is_empty();
        let end = Instant::now() + self.connect_timeout() * 2;
        let loss = loop {
            self.reconnect(target).await;
            let why = match self.ask_boot(target).await {
                Ok(now) if now.text().trim() != old => break Loss::Rebooted,
                Ok(now) if now.succeeded() || old.is_empty() => break Loss::Cut,
                Ok(_) => "it is starting or shutting down".into(),
                Err(Stop::Unreachable(why) | Stop::Failed(why)) => why,
                Err(_) => "it does not answer".into(),
            };
            if Instant::now() >= end {
                break Loss::Gone(why);
            }
            sleep(Duration::from_secs(1)).await;
        };
        if had_lock && matches!(loss, Loss::Cut) {
            // The host may not have noticed yet. If this fails, the next run does the same.
            let _ = self.free_lock(target).await;
        }
        machine.states.borrow_mut().values_mut().for_each(|state| state.forget());
        verdict.insert(loss).clone()
    }

    async fn free_lock(&self, target: &Target) -> Result<Reply, Stop> {
        let access = self.access(target).await?;
        let nudge = lock::nudge(&access.with_state(|state| lock::folder(&state.identity)));
        access.run(&nudge, None, Deadline::after(self.connect_timeout())).await
    }

    async fn ask_boot(&self, target: &Target) -> Result<Reply, Stop> {
        let access = self.access(target).await?;
        access.run(&boot_query(), None, Deadline::after(self.connect_timeout() * 2)).await
    }
}

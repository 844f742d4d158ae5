//! Sees a host through a reboot: a new connection, a new boot id, and the lock again.

use std::time::Duration;

use tokio::time::{sleep, timeout, timeout_at};

use crate::engine::Permit;
use crate::engine::outcome::Stop;
use crate::engine::session::deadline::Deadline;
use crate::engine::task::TaskRun;
use crate::engine::task::decide::Place;
use crate::host::Effect;
use crate::host::reboot::{RebootAction, boot_query};
use crate::remote::Reply;

/// A connection that the reboot cuts may never say so.
const PATIENCE: Duration = Duration::from_secs(30);
const PAUSE: Duration = Duration::from_secs(2);

impl TaskRun<'_> {
    pub(crate) async fn reboot(
        &self,
        permit: Permit,
        place: &Place<'_>,
        action: &RebootAction,
    ) -> Result<Reply, Stop> {
        let old = place.access.run(&boot_query(), None, place.deadline).await?;
        if old.stdout.is_empty() {
            return Ok(old);
        }
        let deadline = Deadline::after(action.timeout);
        let asked =
            timeout(PATIENCE, place.access.run(&action.script(), None, place.deadline)).await;
        // The shutdown itself may end `reboot` with a signal.
        if let Ok(Ok(refusal @ Reply { status: 1..128, .. })) = asked {
            return Ok(refusal);
        }
        let mut last = "it has not answered".to_owned();
        let waiting = timeout_at(deadline.at, async {
            loop {
                sleep(PAUSE).await;
                place.fleet.reconnect(&place.ready.target).await;
                let query = boot_query();
                let Ok(answer) = timeout(PATIENCE, place.access.run(&query, None, deadline)).await
                else {
                    continue;
                };
                last = match answer {
                    Ok(now) if now.stdout == old.stdout => "it has not gone down".into(),
                    Ok(now) if now.succeeded() => return,
                    Ok(_) => "it is still starting".into(),
                    Err(Stop::Unreachable(why) | Stop::Failed(why)) => why,
                    Err(_) => continue,
                };
            }
        });
        if self.run.unless_interrupted(waiting).await?.is_err() {
            let seconds = action.timeout.as_secs();
            return Err(Stop::Unreachable(format!(
                "it is not back {seconds} s after the reboot: {last}"
            )));
        }
        self.run.lock(permit, &place.access, place.ready.target.host).await?;
        Ok(Reply::default())
    }
}

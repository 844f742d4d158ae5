//! Reboots a host, and waits for a new connection with a new boot id.

use std::time::Duration;

use tokio::time::{sleep, timeout, timeout_at};

use super::Sessions;
use super::access::Access;
use super::deadline::Deadline;
use super::mode::Permit;
use crate::engine::job::target::Target;
use crate::engine::outcome::stop::Stop;
use crate::host::Effect;
use crate::host::reboot::{RebootAction, boot_query};
use crate::remote::Reply;

/// A connection that the reboot breaks may never report that.
const REPLY_TIMEOUT: Duration = Duration::from_secs(30);
const PAUSE: Duration = Duration::from_secs(2);

/// The reboot releases the host's lock, so this takes it again.
pub async fn run(
    sessions: &Sessions<'_>,
    permit: Permit,
    (access, target): (&Access, &Target),
    action: &RebootAction,
    task_deadline: Deadline,
) -> Result<Reply, Stop> {
    let query = boot_query();
    let old = access.run(&query, None, task_deadline).await?;
    if old.stdout.is_empty() {
        return Ok(old);
    }
    let deadline = Deadline::after(action.timeout);
    let asked = timeout(REPLY_TIMEOUT, access.run(&action.script(), None, task_deadline)).await;
    // The shutdown itself may end `reboot` with a signal.
    if let Ok(Ok(refusal @ Reply { status: 1..128, .. })) = asked {
        return Ok(refusal);
    }
    let mut last = "it has not answered".to_owned();
    let waiting = timeout_at(deadline.at, async {
        loop {
            sleep(PAUSE).await;
            sessions.fleet.reconnect(target).await;
            access.trace("read the boot id");
            let Ok(answer) = timeout(REPLY_TIMEOUT, access.run(&query, None, deadline)).await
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
    if sessions.context.interrupt.cancels(waiting).await?.is_err() {
        let seconds = action.timeout.as_secs();
        return Err(Stop::Unreachable(format!(
            "the host is not back {seconds} s after the reboot: {last}"
        )));
    }
    sessions.locks.take(permit, access, target.host).await?;
    Ok(Reply::default())
}

//! Reboots a host, and waits for a new connection with a new boot id.

use std::time::Duration;

use tokio::time::{sleep, timeout, timeout_at};

use super::Sessions;
use super::access::Access;
use super::deadline::Deadline;
use super::mode::Permit;
use crate::engine::job::target::Target;
use crate::engine::outcome::stop::Stop;
use crate::host::reboot::{CustomReboot, REPLY_TIMEOUT};
use crate::remote::Reply;

const PAUSE: Duration = Duration::from_secs(2);

/// The reboot releases the host's lock, so this takes it again.
pub async fn run(
    sessions: &Sessions<'_>,
    permit: Permit,
    (access, target): (&Access, &Target),
    action: &CustomReboot,
    task_deadline: Deadline,
) -> Result<Reply, Stop> {
    let query = action.boot_query.clone();
    let old = access.run(&query, None, task_deadline).await?;
    if old.stdout.is_empty() {
        // An empty answer could never be told from the next one, so nothing is rebooted.
        return Ok(Reply { status: old.status.max(1), ..old });
    }
    let deadline = Deadline::after(action.timeout);
    let asked = timeout(REPLY_TIMEOUT, access.run(&action.command, None, task_deadline)).await;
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
            let Ok(answer) =
                timeout(action.reply_timeout, access.run(&query, None, deadline)).await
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

//! Waits until a host accepts a login, as after a restart of its network or its SSH server.

use tokio::time::{sleep, timeout};

use super::Sessions;
use super::deadline::Deadline;
use crate::engine::job::target::Target;
use crate::engine::outcome::stop::Stop;
use crate::modules::ConnectionWait;
use crate::sh;

pub async fn for_connection(
    sessions: &Sessions<'_>,
    target: &Target,
    wait: ConnectionWait,
) -> Result<(), Stop> {
    if !sessions.mode.is_plan() {
        sleep(wait.delay).await;
    }
    let mut last = "it does not answer".to_owned();
    let attempts = async {
        let mut has_failed = false;
        loop {
            let attempt = async {
                if has_failed {
                    sessions.fleet.reconnect(target).await;
                }
                let access = sessions.fleet.access(target).await?;
                access.trace("test the connection");
                access.run(&sh!("true"), None, Deadline::after(wait.timeout)).await
            };
            match timeout(wait.attempt_timeout, attempt).await {
                Ok(Ok(_)) => return,
                Ok(Err(Stop::Unreachable(why) | Stop::Failed(why))) => last = why,
                Ok(Err(_)) | Err(_) => {}
            }
            has_failed = true;
            sleep(wait.interval).await;
        }
    };
    if timeout(wait.timeout, attempts).await.is_err() {
        let seconds = wait.timeout.as_secs();
        return Err(Stop::Failed(format!("no login worked within {seconds} s: {last}")));
    }
    // The host may have rebooted in the meantime.
    sessions.fleet.machine(&target.destination).forget_observations();
    Ok(())
}

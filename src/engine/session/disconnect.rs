//! Finds out why a connection was lost, by logging in again and asking for the boot id.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::deadline::Deadline;
use super::fleet::Fleet;
use super::machine::Disconnect;
use super::{lock, orphans};
use crate::engine::job::target::Target;
use crate::engine::outcome::stop::Stop;
use crate::host::reboot::boot_query;
use crate::remote::Reply;

/// The new connection stays open, for a playbook that goes on under `ignore_unreachable`.
pub async fn find_cause(fleet: &Fleet, target: &Target) -> Disconnect {
    let machine = fleet.machine(&target.destination);
    let mut last = machine.last_disconnect.lock().await;
    // Tasks that shared the connection share the answer.
    if let Some(cause) = last.clone()
        && !read_boot_id(fleet, target).await.is_err_and(|stop| stop.is_disconnect())
    {
        return cause;
    }
    let Some(old) = machine.boot_id.borrow().clone() else {
        return Disconnect::HostDown("it closed the connection right after the login".into());
    };
    let had_lock = !machine.locks.lock().await.is_empty();
    let end = Instant::now() + fleet.connect_timeout() * 2;
    let cause = loop {
        fleet.reconnect(target).await;
        let why = match read_boot_id(fleet, target).await {
            Ok(now) if now.text().trim() != old => break Disconnect::Rebooted,
            Ok(now) if now.succeeded() || old.is_empty() => break Disconnect::Dropped,
            Ok(_) => "it is starting or shutting down".into(),
            Err(Stop::Unreachable(why) | Stop::Failed(why)) => why,
            Err(_) => "it does not answer".into(),
        };
        if Instant::now() >= end {
            break Disconnect::HostDown(why);
        }
        sleep(Duration::from_secs(1)).await;
    };
    if had_lock && matches!(cause, Disconnect::Dropped) {
        // The host may not have noticed yet. If this fails, the next run does the same.
        let _ = release_lock(fleet, target).await;
    }
    machine.forget_observations();
    last.insert(cause).clone()
}

async fn release_lock(fleet: &Fleet, target: &Target) -> Result<Reply, Stop> {
    let access = fleet.access(target).await?;
    let ping = lock::ping_owner(&access.with_state(|state| orphans::lock_folder(&state.identity)));
    access.trace("release the lock of the lost connection");
    access.run(&ping, None, Deadline::after(fleet.connect_timeout())).await
}

async fn read_boot_id(fleet: &Fleet, target: &Target) -> Result<Reply, Stop> {
    let access = fleet.access(target).await?;
    access.trace("read the boot id");
    access.run(&boot_query(), None, Deadline::after(fleet.connect_timeout() * 2)).await
}

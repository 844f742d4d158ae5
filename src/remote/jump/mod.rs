//! Caps the logins that are under way through one jump host, whose sshd drops connections when
//! too many have yet to authenticate.

mod suspects;

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::process::Stdio;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use self::suspects::Suspects;
use super::connection::ssh;
use super::{Destination, SshOptions};

#[derive(Debug)]
pub struct Jumps {
    limit: usize,
    suspects: OnceLock<Suspects>,
    places: Mutex<HashMap<String, Arc<Semaphore>>>,
}

impl Jumps {
    pub fn new(limit: u16) -> Self {
        Self { limit: limit.into(), suspects: OnceLock::new(), places: Mutex::default() }
    }
}

/// Waits for a place at each jump host on the way. Dropping the result gives them back.
pub(super) async fn turn(options: &SshOptions, to: &Destination) -> Vec<OwnedSemaphorePermit> {
    let jumps = &options.jumps;
    let suspects = jumps.suspects.get_or_init(|| Suspects::read(options.config_file.as_deref()));
    let mut held = Vec::new();
    if !suspects.include(to) {
        return held;
    }
    // A config that ssh refuses is reported by the login.
    let mut ask = ssh(&[OsStr::new("-G")], options, to);
    let Ok(Ok(config)) = timeout(options.login_timeout(), ask.stdin(Stdio::null()).output()).await
    else {
        return held;
    };
    // In the order of their names, so that no two logins wait for each other.
    for hop in hops(&String::from_utf8_lossy(&config.stdout)) {
        let places = {
            let mut all = jumps.places.lock().unwrap_or_else(PoisonError::into_inner);
            Arc::clone(all.entry(hop).or_insert_with(|| Arc::new(Semaphore::new(jumps.limit))))
        };
        held.extend(places.acquire_owned().await);
    }
    held
}

/// The jump hosts in what `ssh -G` prints. A command stands for the one that it goes through.
fn hops(config: &str) -> BTreeSet<String> {
    let values = |key| config.lines().filter_map(move |line| line.strip_prefix(key));
    let jumps = values("proxyjump ").flat_map(|chain| chain.split(','));
    let hosts = jumps.filter_map(|hop| hop.trim_start_matches("ssh://").rsplit('@').next());
    let commands = values("proxycommand ").map(|command| {
        // An inventory may spell out the final host, where a config has `%h:%p`.
        let (before, after) = command.split_once(" -W ").unwrap_or((command, ""));
        format!("{before} {}", after.split_once(' ').map_or("", |(_, rest)| rest))
    });
    hosts.map(str::to_owned).chain(commands).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_jump_host_is_the_same_whoever_logs_in_and_wherever_it_leads() {
        assert!(hops("hostname a\nproxyusefdpass no\n").is_empty());
        assert_eq!(hops("proxyjump ops@b,ssh://a:2\n"), ["a:2".into(), "b".into()].into());
        let through = |end: &str| hops(&format!("proxycommand ssh -W {end}\n"));
        assert_eq!(through("n1:22 -q gate"), through("%h:%p -q gate"));
        assert_ne!(through("%h:%p gate"), through("%h:%p other"));
    }
}

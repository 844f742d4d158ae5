//! Limits the logins that are under way through one jump host, whose sshd drops connections when
//! too many have yet to authenticate.

mod ssh_config;

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::process::Stdio;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use self::ssh_config::ProxyRules;
use super::connection::ssh;
use super::{Destination, SshOptions};

#[derive(Debug)]
pub struct Jumps {
    limit: usize,
    rules: OnceLock<ProxyRules>,
    slots: Mutex<HashMap<String, Arc<Semaphore>>>,
}

impl Jumps {
    pub fn new(limit: u16) -> Self {
        Self { limit: limit.into(), rules: OnceLock::new(), slots: Mutex::default() }
    }
}

/// Waits for a slot at each jump host on the way. Dropping the result gives them back.
pub(super) async fn take_slots(
    options: &SshOptions,
    to: &Destination,
) -> Vec<OwnedSemaphorePermit> {
    let jumps = &options.jumps;
    let rules = jumps.rules.get_or_init(|| ProxyRules::read(options.config_file.as_deref()));
    let mut taken = Vec::new();
    if !rules.may_apply_to(to) {
        return taken;
    }
    // A config that ssh refuses is reported by the login.
    let mut ask = ssh(&[OsStr::new("-G")], options, to);
    let Ok(Ok(config)) = timeout(options.login_timeout(), ask.stdin(Stdio::null()).output()).await
    else {
        return taken;
    };
    // The slots are taken in the order of the hosts' names, so that no two logins wait for each other.
    for hop in hops(&String::from_utf8_lossy(&config.stdout)) {
        let slots = {
            let mut all = jumps.slots.lock().unwrap_or_else(PoisonError::into_inner);
            Arc::clone(all.entry(hop).or_insert_with(|| Arc::new(Semaphore::new(jumps.limit))))
        };
        taken.extend(slots.acquire_owned().await);
    }
    taken
}

/// Returns the jump hosts in what `ssh -G` prints. A command stands for the one that it goes through.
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
        assert_eq!(through("n1:22 -q bastion"), through("%h:%p -q bastion"));
        assert_ne!(through("%h:%p bastion"), through("%h:%p other"));
    }
}

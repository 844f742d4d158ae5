//! The steps of an OKD 3.11 join. Each reads how far the host has come, so a rerun resumes.

mod bootstrap;
mod client;
mod join;
mod serving;

use std::time::Duration;

pub use bootstrap::OKD_BOOTSTRAP;
pub use client::OKD_CLIENT_CSR;
pub use join::OKD_JOIN;
pub use serving::OKD_SERVING_CSR;

use crate::host::{Halt, View};
use crate::kube::actions::node_user;
use crate::kube::distribution::okd3::{Bootstrap, NodeConfig};
use crate::kube::info::Flavour;
use crate::kube::membership::Traces;
use crate::modules::Decision;

const BOOTSTRAP_CONFIG: &str = "/etc/origin/node/bootstrap-node-config.yaml";

/// OKD's part of the preflight. Adds what it learns to `decision`, and what is wrong to `findings`.
pub fn check(
    host: &View<'_>,
    name: &str,
    group: &str,
    mut decision: Decision,
    findings: &mut Vec<String>,
) -> Result<Decision, Halt> {
    /// X.509's limit for a common name, to which openssl holds a request.
    const LONGEST_USER: usize = 64;
    if node_user(name).len() > LONGEST_USER {
        let longest = LONGEST_USER - node_user("").len();
        findings.push(format!(
            "its name is too long for a certificate, which takes {longest} characters of it"
        ));
    }
    match NodeConfig::of_group(host, group)? {
        Ok(config) => {
            if config.labels_a_master() {
                decision = decision.warn(format!(
                    "the node group {group} labels this node a master, so the masters' pods will \
                     be sent to it; a worker's group is usually node-config-compute"
                ));
            }
            decision = (decision.result("group", group))
                .result("cgroup_driver", config.cgroup_driver())
                .result("dns_domain", config.dns_domain());
        }
        Err(why) => findings.push(why),
    }
    Ok(decision)
}

/// The master's bootstrap login, unless this host belongs to another cluster.
fn bootstrap_for(host: &View<'_>) -> Result<Bootstrap, Halt> {
    let (bootstrap, traces) = (Bootstrap::read(host), Traces::read(host, Flavour::Okd3));
    let (bootstrap, traces) = (bootstrap?, traces?);
    match traces.authority {
        Some(authority) if !bootstrap.endpoint.shares_authority_with(&authority) => {
            Err(Halt::Refuse("this host is a node of another cluster".into()))
        }
        _ => Ok(bootstrap),
    }
}

fn not_yet(waiting_for: &str, timeout: Duration) -> Halt {
    Halt::NotYet { waiting_for: waiting_for.into(), interval: Duration::from_secs(1), timeout }
}

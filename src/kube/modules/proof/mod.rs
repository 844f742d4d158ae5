//! The steps between a node's join and its first workload. Each reads the node's state
//! from the cluster, so a second run continues where the first one stopped.

mod daemons;
mod hold;
mod release;
#[cfg(test)]
mod tests;

use std::time::Duration;

pub use daemons::KUBE_DAEMONS;
pub use hold::KUBE_HOLD;
pub use release::KUBE_RELEASE;

use crate::host::{Halt, View};
use crate::kube::api::node::Node;
use crate::kube::health::readiness::Readiness;
use crate::modules::Decision;

fn find_node(host: &View<'_>, name: &str) -> Result<Node, Halt> {
    Node::find(host, name)?.ok_or_else(|| {
        // An earlier step of a plan may still join the node.
        host.may_gain_software();
        Halt::Fail(format!("the cluster has no Node {name}"))
    })
}

fn not_yet(host: &View<'_>, waiting_for: impl Into<String>) -> Halt {
    let interval = host.round.pause(Duration::from_secs(10));
    // Each module keeps its own timeout, with `Round::waited`.
    Halt::NotYet { waiting_for: waiting_for.into(), interval, timeout: Duration::MAX }
}

/// Waits until the node is Ready. Until then, what the cluster says of its pods may be out of date.
fn await_ready(
    host: &View<'_>,
    readiness: &Readiness,
    (name, node): (&str, &Node),
    limit: Duration,
) -> Result<(), Halt> {
    match readiness.on_host(host, name, node)? {
        None => Ok(()),
        Some(_) if host.round.waited < limit => Err(not_yet(host, "the node to be Ready")),
        Some(why) => Err(failure(node, "the node is not Ready", &[why])),
    }
}

/// Waits after an error from the API, since a server that restarts should not fail a node.
fn retry_api_errors(
    host: &View<'_>,
    limit: Duration,
    decided: Result<Decision, Halt>,
) -> Result<Decision, Halt> {
    match decided {
        Err(Halt::Refuse(_)) if !host.round.planning && host.round.waited < limit => {
            Err(not_yet(host, "the API server"))
        }
        decided => decided,
    }
}

/// Returns a failure with its causes, and with the next step if the node is unproven.
fn failure(node: &Node, what: &str, causes: &[String]) -> Halt {
    let causes: String = causes.iter().map(|cause| format!("\n- {cause}")).collect();
    let next_step = match node.is_unproven() {
        true => {
            "\nThe node stays tainted, and gets no work. Fix the cause and run this again, or release it unproven with --skip-proof."
        }
        false => "",
    };
    Halt::Fail(format!("{what}:{causes}{next_step}"))
}

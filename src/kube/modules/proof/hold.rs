//! `kube_hold`: reports whether a node is unproven, and lets the network's DaemonSets run on it.
//!
//! A network plugin that does not tolerate the taint would never start, so the node would never be
//! Ready. Such a node is cordoned instead, which stops all pods but those of DaemonSets.

use std::time::Duration;

use super::{find_node, retry_api_errors};
use crate::host::{Action, Halt, View};
use crate::kube::actions::NodeEdit;
use crate::kube::api::daemon_set::DaemonSet;
use crate::kube::api::node::Node;
use crate::kube::modules::{NAME, node_name};
use crate::kube::proof::taint;
use crate::modules::{Decision, Diff, Module, ModuleKind, Resource, Shown, Work};

pub const KUBE_HOLD: Module = Module {
    names: &["kube_hold"],
    about: "Find out whether this host's Node is unproven, and cordon it if the taint blocks its network plugin",
    params: &[NAME],
    kind: ModuleKind::Resource,
    shown: Shown::NOTHING,
    build: |args| Work::on_host(Hold { name: node_name(args)? }),
};

struct Hold {
    name: String,
}

impl Resource for Hold {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        retry_api_errors(host, Duration::from_secs(60), self.examine(host))
    }

    fn looks_ahead(&self) -> bool {
        false
    }
}

impl Hold {
    fn examine(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let node = find_node(host, &self.name)?;
        if !node.is_unproven() {
            return Ok(
                Decision::unchanged("the node is not waiting for a proof").result("held", false)
            );
        }
        // A plan cannot know the labels that a kubelet is yet to set.
        let will_join = host.round.planning
            && !node.labels.contains_key("kubernetes.io/hostname")
            && host.may_gain_software();
        let is_blocked = |set: &&DaemonSet| {
            set.provides_network()
                && (will_join || set.pod_spec().selects(&self.name, &node.labels))
                && set.tolerates_all(node.taints.iter().filter(|it| !taint::is_unproven(it)))
                && !set.tolerates_all(&node.taints)
        };
        let blocked: Vec<_> = DaemonSet::list(host)?
            .readable()
            .iter()
            .filter(is_blocked)
            .map(DaemonSet::name)
            .collect();
        let decision = match blocked.is_empty() {
            true => Decision::unchanged("the node gets no work until it is proven"),
            false => self.swap_for_cordon(node, &blocked.join(", ")),
        };
        Ok(decision.result("held", true))
    }

    /// In this order, the node is closed to work at every moment, and a rerun can tell whose cordon it is.
    fn swap_for_cordon(&self, mut node: Node, blocked: &str) -> Decision {
        let is_own_cordon = !node.is_cordoned || node.taints.iter().any(taint::owns_cordon);
        let (hard, soft) = (taint::unproven(), taint::beside_cordon(is_own_cordon));
        let name = || self.name.clone();
        let edits = [
            NodeEdit::Taint { node: name(), words: vec![soft.addition()] },
            NodeEdit::Cordon { node: name() },
            NodeEdit::Taint { node: name(), words: vec![hard.removal()] },
        ];
        let summary = format!(
            "cordon the node until it is proven, since {blocked} does not tolerate the taint"
        );
        let mut decision = Decision::change(summary, edits.map(Action::plugin).into())
            .diff(Diff::value("taint", hard.to_string(), soft.to_string()));
        node.taints.retain(|it| !taint::is_unproven(it));
        node.taints.push(soft);
        node.is_cordoned = true;
        decision.leaves.push(node.predicted(&self.name));
        decision
    }
}

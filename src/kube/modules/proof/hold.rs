//! `kube_hold`: tells whether a node is held, and lets the network's DaemonSets on to one that is.
//!
//! A network plugin that does not tolerate the taint would never start, and the node never be
//! Ready. Such a node is held by a cordon instead, which stops all pods but those of DaemonSets.

use std::time::Duration;

use super::{find_node, patiently};
use crate::host::{Action, Halt, View};
use crate::kube::actions::NodeEdit;
use crate::kube::api::daemons::DaemonSet;
use crate::kube::api::node::Node;
use crate::kube::modules::{NAME, node_name};
use crate::kube::proof::hold;
use crate::modules::{Decision, Diff, Module, Resource, Work};

pub const KUBE_HOLD: Module = Module {
    names: &["kube_hold"],
    about: "Find out whether this host's Node is held, and let its network plugin past the taint",
    params: &[NAME],
    build: |args| Work::on_host(Hold { name: node_name(args)? }),
};

struct Hold {
    name: String,
}

impl Resource for Hold {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        patiently(host, Duration::from_secs(60), self.examine(host))
    }

    fn looks_ahead(&self) -> bool {
        false
    }
}

impl Hold {
    fn examine(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let node = find_node(host, &self.name)?;
        if !node.is_held() {
            return Ok(Decision::unchanged("the node is not held").result("held", false));
        }
        // A plan cannot know the labels that a kubelet is yet to set.
        let is_to_join = host.round.planning
            && !node.labels.contains_key("kubernetes.io/hostname")
            && host.may_gain_software();
        let is_kept_off = |set: &&DaemonSet| {
            set.brings_network()
                && (is_to_join || set.selects(&self.name, &node.labels))
                && set.gets_past(node.taints.iter().filter(|taint| !hold::is_hold(taint)))
                && !set.gets_past(&node.taints)
        };
        let kept_off: Vec<_> =
            DaemonSet::all(host)?.iter().filter(is_kept_off).map(DaemonSet::name).collect();
        let decision = match kept_off.is_empty() {
            true => Decision::unchanged("the node is held until it is proven"),
            false => self.swap_for_cordon(node, &kept_off.join(", ")),
        };
        Ok(decision.result("held", true))
    }

    /// In this order, the node is held at every moment, and a rerun can tell whose cordon it is.
    fn swap_for_cordon(&self, mut node: Node, kept_off: &str) -> Decision {
        let is_own_cordon = !node.is_cordoned || node.taints.iter().any(hold::owns_cordon);
        let (hard, soft) = (hold::taint(), hold::soft_taint(is_own_cordon));
        let name = || self.name.clone();
        let edits = [
            NodeEdit::Taint { node: name(), words: vec![soft.to_string()] },
            NodeEdit::Cordon { node: name() },
            NodeEdit::Taint { node: name(), words: vec![hard.removal()] },
        ];
        let summary =
            format!("hold the node by a cordon, since {kept_off} does not tolerate the taint");
        let mut decision = Decision::change(summary, edits.map(Action::plugin).into())
            .diff(Diff::value("taint", hard.to_string(), soft.to_string()));
        node.taints.retain(|taint| !hold::is_hold(taint));
        node.taints.push(soft);
        node.is_cordoned = true;
        decision.leaves.push(node.predicted(&self.name));
        decision
    }
}

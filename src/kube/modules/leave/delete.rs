//! `kube_leave` with `state: absent`: deletes a Node, and waits until it has gone.

use super::{KubeLeave, Nodes, losses, not_yet};
use crate::host::{Action, Halt, View};
use crate::kube::actions::Leave;
use crate::kube::api::metadata::name_finalizers;
use crate::kube::api::node::Node;
use crate::kube::api::workload::Pod;
use crate::modules::Decision;

impl KubeLeave {
    pub(super) fn delete(
        &self,
        host: &View<'_>,
        nodes: &Nodes,
        follows_drain: bool,
    ) -> Result<Decision, Halt> {
        if host.round.acted {
            return Err(self.wait_for_deletion(host, nodes));
        }
        // The cluster deletes the pods of a Node that has gone, without an eviction.
        let (all, selected) = (self.pods(host, nodes, ""), self.pods(host, nodes, &self.selector));
        let (mut pods, mut selected) = (all?, selected?);
        if follows_drain {
            // A plan still sees the pods that the drain will evict. An apply sees at most those
            // that a controller has just put back in spite of the cordon.
            let is_dealt_with = |pod: &Pod| host.round.planning || !pod.is_unmanaged();
            pods.retain(|pod| !(pod.is_among(&selected) && is_dealt_with(pod)));
            selected.retain(|pod| !is_dealt_with(pod));
        }
        self.check_losses(&selected)?;
        let mut decision = Decision::default();
        for (name, node) in nodes {
            let on_node = pods.iter().filter(|pod| pod.spec.node_name == *name);
            decision = decision.and(self.deletion(name, node, on_node.collect()));
        }
        let lost = pods.iter().filter(|pod| pod.is_irreplaceable());
        decision.pins.extend(lost.map(|pod| pod.metadata.uid.clone()));
        // The warnings name pods that a controller may replace at any time.
        Ok(Decision { is_volatile: true, ..decision.rechecked() })
    }

    fn deletion(&self, name: &str, node: &Node, pods: Vec<&Pod>) -> Decision {
        let (lost, others): (Vec<&Pod>, _) = pods.iter().partition(|pod| pod.is_irreplaceable());
        let action = Action::plugin(Leave::Delete {
            node: name.into(),
            uid: node.uid.clone(),
            lost: lost.iter().map(|pod| pod.id()).collect(),
        });
        let mut decision = Decision::change(format!("delete the Node {name}"), vec![action]);
        decision.leaves.push(Node::predicted_gone(name));
        decision.diffs.extend(lost.iter().flat_map(|pod| losses(pod, "deleted with the Node")));
        let running = others.iter().filter(|pod| !pod.is_terminating());
        decision.warnings.extend(
            running.map(|pod| format!("{} ends with the Node, without an eviction", pod.name())),
        );
        decision.warnings.extend(name_finalizers(&node.finalizers).map(|finalizers| {
            format!("the Node {name} has {finalizers}, and stays until its controller lets it go")
        }));
        decision.warnings.extend(self.is_dead.then(|| {
            "the host's clean-up is skipped; if it comes back, run `enlist clear` on it".into()
        }));
        decision
    }

    fn wait_for_deletion(&self, host: &View<'_>, nodes: &Nodes) -> Halt {
        let state = |(name, node): (&String, &Node)| match name_finalizers(&node.finalizers) {
            Some(finalizers) => format!("the Node {name}, which is held by {finalizers}"),
            None => format!("the Node {name}"),
        };
        let left = nodes.iter().map(state).collect::<Vec<_>>().join(", and of ");
        if host.round.waited < self.timeout {
            return not_yet(host, format!("the deletion of {left}"));
        }
        let advice = match nodes.values().any(|node| !node.finalizers.is_empty()) {
            true => {
                "Fix the controller that owns the finalizer, or remove it with `kubectl edit node`"
            }
            false => "Its kubelet may have registered it again. Stop that kubelet",
        };
        Halt::Fail(format!(
            "gave up after {} s on the deletion of {left}.\n{advice}, and then run this again.",
            self.timeout.as_secs()
        ))
    }
}

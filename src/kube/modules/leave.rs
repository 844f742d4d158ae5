//! `kube_leave`: deletes a Node. Its other two states are those of `kube_drain`, for a Node
//! that is about to be removed.

use super::drain::request::{
    self, Nodes, Purpose, Request, cordon, evictable_pods, losses, not_yet,
};
use super::drain::rounds::Progress;
use crate::host::{Action, Halt, View};
use crate::kube::actions::Leave;
use crate::kube::api::metadata::name_finalizers;
use crate::kube::api::node::Node;
use crate::kube::api::pod::Pod;
use crate::modules::{
    Args, Built, Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work,
};

pub const KUBE_LEAVE: Module = Module {
    names: &["kube_leave"],
    about: "Delete a Node, or cordon or drain it for that",
    params: &[
        super::NAME,
        Param::required(&["state"], Type::Choice(&["cordoned", "drained", "absent"])).about(
            "`absent` deletes the Node, and evicts nothing. `cordoned` fails if a drain would be refused.",
        ),
        request::TOGETHER_WITH,
        request::POD_SELECTOR,
        request::FORCE,
        request::DELETE_LOCAL_DATA,
        request::GRACE_PERIOD,
        request::TIMEOUT.about("Seconds to wait for the pods or the Node to go."),
        request::DEAD,
        request::CONTROL_PLANE,
        Param::optional(&["after_drain"], Type::Bool).by_default("`false`").about(
            "With `absent`: an earlier task drains the Node, and names the pods that it evicts.",
        ),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::only(&["state", "control_plane"]),
    build,
};

enum State {
    Cordoned,
    Drained(Progress),
    Absent { follows_drain: bool },
}

struct KubeLeave {
    request: Request,
    state: State,
}

fn build(args: &Args<'_>) -> Built {
    let state = match args.text("state") {
        Some("cordoned") => State::Cordoned,
        Some("drained") => State::Drained(Progress::default()),
        _ => State::Absent { follows_drain: args.flag("after_drain").unwrap_or(false) },
    };
    Work::on_host(KubeLeave { request: Request::read(args, Purpose::Removal)?, state })
}

impl Resource for KubeLeave {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let request = &self.request;
        let decision =
            request.with_nodes(host, request.allows_control_plane, |nodes| match &self.state {
                State::Cordoned => {
                    request.check_losses(
                        &evictable_pods(host, nodes, &request.selector)?,
                        "drained",
                    )?;
                    Ok(cordon(nodes, Purpose::Removal).rechecked())
                }
                State::Drained(progress) => request.drain(host, nodes, progress),
                State::Absent { .. } if host.round.acted => {
                    Err(self.wait_for_deletion(host, nodes))
                }
                State::Absent { follows_drain } => self.delete(host, nodes, *follows_drain),
            })?;
        Ok(decision.unwrap_or_else(|| request.nothing_to_do()))
    }

    fn reads_live_state(&self) -> bool {
        true
    }

    fn looks_ahead(&self) -> bool {
        false
    }

    fn needs_its_host(&self) -> bool {
        !self.request.is_dead
    }
}

impl KubeLeave {
    /// The cluster deletes the pods of a Node that has gone, without an eviction.
    fn delete(
        &self,
        host: &View<'_>,
        nodes: &Nodes,
        follows_drain: bool,
    ) -> Result<Decision, Halt> {
        let all = evictable_pods(host, nodes, "");
        let selected = evictable_pods(host, nodes, &self.request.selector);
        let (mut pods, mut selected) = (all?, selected?);
        if follows_drain {
            // A plan still sees the pods that the drain will evict. An apply sees at most those
            // that a controller has just put back in spite of the cordon.
            let is_drained = |pod: &Pod| host.round.planning || !pod.is_unmanaged();
            pods.retain(|pod| !(pod.is_among(&selected) && is_drained(pod)));
            selected.retain(|pod| !is_drained(pod));
        }
        self.request.check_losses(&selected, "deleted")?;
        let mut decision = Decision::default();
        for (name, node) in nodes {
            let on_node = pods.iter().filter(|pod| pod.is_on(name));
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
            uid: node.uid.clone().unwrap_or_default(),
            lost: lost.iter().map(|pod| pod.id()).collect(),
        });
        let mut decision = Decision::change(format!("delete the Node {name}"), vec![action]);
        decision.leaves.push(Node::predicted_gone(name));
        decision.diffs.extend(lost.iter().flat_map(|pod| losses(pod, "deleted with the Node")));
        let running = others.iter().filter(|pod| !pod.is_terminating());
        decision
            .warnings
            .extend(running.map(|pod| {
                format!("{} is deleted with the Node, without an eviction", pod.name())
            }));
        decision.warnings.extend(name_finalizers(&node.finalizers).map(|finalizers| {
            format!("the deletion of the Node {name} will wait for {finalizers}")
        }));
        decision.warnings.extend(self.request.is_dead.then(|| {
            let flag = if node.is_control_plane() { " --control-plane" } else { "" };
            format!(
                "the host's clean-up is skipped. If it comes back, run `enlist clear{flag}` on it"
            )
        }));
        decision
    }

    fn wait_for_deletion(&self, host: &View<'_>, nodes: &Nodes) -> Halt {
        let state = |(name, node): (&String, &Node)| match name_finalizers(&node.finalizers) {
            Some(finalizers) => format!("the Node {name}, which waits for {finalizers}"),
            None => format!("the Node {name}"),
        };
        let left = nodes.iter().map(state).collect::<Vec<_>>().join(", and of ");
        let timeout = self.request.timeout;
        if host.round.waited < timeout {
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
            timeout.as_secs()
        ))
    }
}

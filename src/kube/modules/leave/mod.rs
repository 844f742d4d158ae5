//! `kube_leave`: cordons, drains or deletes a worker's Node.

mod delete;
mod drain;
#[cfg(test)]
mod tests;

use std::cell::Cell;
use std::time::Duration;

use indexmap::IndexMap;

use crate::host::{Action, Halt, View};
use crate::kube::actions::Leave;
use crate::kube::api::node::{self, Node};
use crate::kube::api::workload::{self, Pod};
use crate::kube::health::pulse::{Liveness, Watch};
use crate::modules::{Args, Built, Decision, Diff, Module, Param, Resource, Type, Work};

pub const KUBE_LEAVE: Module = Module {
    names: &["kube_leave"],
    about: "Cordon, drain or delete a worker's Node",
    params: &[
        super::NAME,
        Param::required(&["state"], Type::Choice(&["cordoned", "drained", "absent"]))
            .about("`drained` also cordons. `absent` deletes the Node, and evicts nothing."),
        Param::optional(&["together_with"], Type::List).about(
            "More Nodes to treat as one with it. None loses a pod unless all can be drained.",
        ),
        Param::optional(&["pod_selector"], Type::Line).about("Evict only these pods."),
        Param::optional(&["force"], Type::Bool)
            .by_default("`false`")
            .about("Allow the loss of pods that no controller would replace."),
        Param::optional(&["delete_local_data"], Type::Bool)
            .by_default("`false`")
            .about("Allow the loss of data in an `emptyDir`."),
        Param::optional(&["grace_period"], Type::Int)
            .by_default("each pod's own")
            .about("Seconds that a pod gets to end."),
        Param::optional(&["timeout"], Type::Int)
            .by_default("300")
            .about("Seconds to wait for the pods to go, or for the Node."),
        Param::optional(&["dead"], Type::Bool)
            .by_default("`false`")
            .about("The host is gone for good. The task fails if its kubelet still runs."),
        Param::optional(&["after_drain"], Type::Bool).by_default("`false`").about(
            "With `absent`: an earlier task drains the Node, and names the pods that it evicts.",
        ),
    ],
    build,
};

enum Goal {
    Cordoned,
    Drained(drain::Progress),
    Absent { follows_drain: bool },
}

struct KubeLeave {
    names: Vec<String>,
    goal: Goal,
    selector: String,
    force: bool,
    delete_local_data: bool,
    grace_period: Option<u32>,
    timeout: Duration,
    is_dead: bool,
    watch: Watch,
    /// The kubelets of dead nodes have been found silent, and need not be asked again.
    is_confirmed_dead: Cell<bool>,
}

/// Those of the named Nodes that exist.
type Nodes = IndexMap<String, Node>;

fn build(args: &Args<'_>) -> Built {
    let flag = |name| args.flag(name).unwrap_or(false);
    let timeout: u32 = args.number("timeout")?.unwrap_or(300);
    if timeout == 0 {
        return Err(args.error("timeout", "a drain needs a `timeout` of 1 second or more").into());
    }
    let mut names = vec![super::node_name(args)?];
    for name in args.list("together_with").unwrap_or_default() {
        let name = node::name(&name).map_err(|why| args.error("together_with", why))?;
        names.extend((!names.contains(&name)).then_some(name));
    }
    Work::on_host(KubeLeave {
        names,
        goal: match args.text("state") {
            Some("cordoned") => Goal::Cordoned,
            Some("drained") => Goal::Drained(drain::Progress::default()),
            _ => Goal::Absent { follows_drain: flag("after_drain") },
        },
        selector: args.string("pod_selector").unwrap_or_default(),
        force: flag("force"),
        delete_local_data: flag("delete_local_data"),
        grace_period: args.number("grace_period")?,
        timeout: Duration::from_secs(timeout.into()),
        is_dead: flag("dead"),
        watch: Watch::default(),
        is_confirmed_dead: Cell::new(false),
    })
}

impl Resource for KubeLeave {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let found = Halt::all(self.names.iter().map(|name| Node::find(host, name)))?;
        let nodes: Nodes = self
            .names
            .iter()
            .zip(found)
            .filter_map(|(name, it)| Some((name.clone(), it?)))
            .collect();
        if nodes.is_empty() {
            let names = self.names.join(" or ");
            return Ok(Decision::unchanged(format!("the cluster has no Node {names}")));
        }
        if let Some((name, _)) = nodes.iter().find(|(_, node)| node.is_control_plane()) {
            return Err(Halt::Refuse(format!(
                "{name} is a control-plane node, and enlist removes only workers"
            )));
        }
        if self.is_dead && !self.is_confirmed_dead.get() {
            self.confirm_death(host, &nodes)?;
            self.is_confirmed_dead.set(true);
        }
        // A plan for one machine must not be applied to a successor of the same name.
        let pinned =
            |decision| nodes.values().fold(decision, |it: Decision, node| it.pin(&node.uid));
        Ok(pinned(match &self.goal {
            Goal::Cordoned => {
                self.check_losses(&self.pods(host, &nodes, &self.selector)?)?;
                cordon(&nodes).rechecked()
            }
            Goal::Drained(progress) => self.drain(host, &nodes, progress)?,
            Goal::Absent { follows_drain } => self.delete(host, &nodes, *follows_drain)?,
        }))
    }

    fn reads_live_state(&self) -> bool {
        true
    }

    fn looks_ahead(&self) -> bool {
        false
    }
}

impl KubeLeave {
    /// The Node of a machine that has just died is still Ready, and so is that of a healthy machine
    /// which has taken its name. A plan cannot wait to tell them apart, so the apply checks again.
    fn confirm_death(&self, host: &View<'_>, nodes: &Nodes) -> Result<(), Halt> {
        let states =
            nodes.iter().map(|(name, it)| Ok((name, self.watch.liveness(host, name, it)?)));
        let states = Halt::all(states)?;
        let first = |wanted| states.iter().find(|(_, state)| *state == wanted).map(|it| it.0);
        if let Some(name) = first(Liveness::Alive) {
            return Err(Halt::Refuse(format!(
                "the Node {name} is not dead: its kubelet is running. If another machine has taken over the name, \
                 there is nothing to remove. Otherwise remove it as a live node, or power its machine off first"
            )));
        }
        match first(Liveness::Unknown) {
            Some(name) if !host.round.planning => {
                Err(not_yet(host, format!("the kubelet of {name} to miss its next report")))
            }
            _ => Ok(()),
        }
    }

    fn pods(&self, host: &View<'_>, nodes: &Nodes, selector: &str) -> Result<Vec<Pod>, Halt> {
        Ok(Halt::all(nodes.keys().map(|name| workload::pods(host, name, selector)))?.concat())
    }

    /// Refuses to go on if one of these pods would lose what the operator has not given up.
    fn check_losses(&self, pods: &[Pod]) -> Result<(), Halt> {
        let finding = |is_lost: &dyn Fn(&Pod) -> bool, why: &str| {
            let names = workload::names(pods.iter().filter(|pod| is_lost(pod)));
            if names.is_empty() { names } else { format!("\n- {why}: {names}") }
        };
        let findings = [
            finding(
                &|pod| pod.is_unmanaged() && !self.force,
                "no controller would replace these pods, which only --force evicts",
            ),
            finding(
                &|pod| pod.empty_dirs().next().is_some() && !self.delete_local_data,
                "these pods have data in an emptyDir, which only --delete-local-data gives up",
            ),
        ]
        .concat();
        if findings.is_empty() {
            return Ok(());
        }
        let verb = if matches!(self.goal, Goal::Absent { .. }) { "deleted" } else { "drained" };
        Err(Halt::Refuse(format!("{} cannot be {verb}:{findings}", self.names.join(", "))))
    }
}

fn cordon(nodes: &Nodes) -> Decision {
    let all = nodes.keys().cloned().collect::<Vec<_>>().join(", ");
    let open = nodes.iter().filter(|(_, node)| !node.is_cordoned);
    open.fold(
        Decision::unchanged(format!("the Node {all} is cordoned")),
        |decision, (name, node)| {
            let action = Action::plugin(Leave::Cordon { node: name.clone() });
            let leaves = vec![Node { is_cordoned: true, ..node.clone() }.predicted(name)];
            let change = Decision::change(format!("cordon the Node {name}"), vec![action]);
            decision.and(Decision { leaves, ..change })
        },
    )
}

/// What an irreplaceable pod loses. `fate` says how it ends, as in "evicted".
fn losses(pod: &Pod, fate: &str) -> Vec<Diff> {
    let sequel = if pod.is_unmanaged() { "not replaced" } else { "replaced without its data" };
    let (name, node) = (pod.name(), &pod.spec.node_name);
    let data = |volume| Diff::value(format!("emptyDir {volume} of {name}"), node, "deleted");
    let itself = Diff::value(format!("pod {name}"), node, format!("{fate}, and {sequel}"));
    [itself].into_iter().chain(pod.empty_dirs().map(data)).collect()
}

/// Each caller keeps its own time, since it knows the cause to name when that is up.
fn not_yet(host: &View<'_>, waiting_for: String) -> Halt {
    let interval = host.round.pause(Duration::from_secs(2));
    Halt::NotYet { waiting_for, interval, timeout: Duration::MAX }
}

//! What `kube_drain` and `kube_leave` share: the Nodes that a task names, and what it may lose.

use std::cell::Cell;
use std::time::Duration;

use indexmap::IndexMap;

use crate::host::{Action, Halt, View};
use crate::kube::actions::Leave;
use crate::kube::api::node::Node;
use crate::kube::api::pod::{self, Pod};
use crate::kube::health::heartbeat::{Liveness, LivenessCheck};
use crate::kube::modules::node_name;
use crate::kube::node_name;
use crate::modules::{Args, Decision, Diff, Param, Type};
use crate::source::InputError;

pub const TOGETHER_WITH: Param = Param::optional(&["together_with"], Type::List)
    .about("More Nodes to handle with it. None loses a pod unless all can be drained.");
pub const POD_SELECTOR: Param =
    Param::optional(&["pod_selector"], Type::Line).about("Evict only the pods with these labels.");
pub const FORCE: Param = Param::optional(&["force"], Type::Bool)
    .by_default("`false`")
    .about("Allow the loss of pods that no controller would replace.");
pub const DELETE_LOCAL_DATA: Param = Param::optional(&["delete_local_data"], Type::Bool)
    .by_default("`false`")
    .about("Allow the loss of data in an `emptyDir`.");
pub const GRACE_PERIOD: Param = Param::optional(&["grace_period"], Type::Int)
    .by_default("each pod's own")
    .about("Seconds that a pod gets to stop.");
pub const TIMEOUT: Param = Param::optional(&["timeout"], Type::Int).by_default("300");
pub const DEAD: Param = Param::optional(&["dead"], Type::Bool)
    .by_default("`false`")
    .about("The host is gone for good. The task fails if its kubelet still runs.");
pub const CONTROL_PLANE: Param = Param::optional(&["control_plane"], Type::Bool)
    .by_default("`false`")
    .about("Allow a control-plane node. The task does not look at etcd.");

/// The Nodes of a task, by name.
pub type Nodes = IndexMap<String, Node>;

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// The nodes will be back, with the data on their disks.
    Maintenance,
    Removal,
}

pub struct Request {
    names: Vec<String>,
    pub purpose: Purpose,
    pub selector: String,
    force: bool,
    delete_local_data: bool,
    losing_data: Vec<String>,
    pub grace_period: Option<u32>,
    pub timeout: Duration,
    pub is_dead: bool,
    pub allows_control_plane: bool,
    liveness: LivenessCheck,
    /// The kubelets of dead nodes have been found silent, and need not be asked again.
    is_confirmed_dead: Cell<bool>,
}

impl Request {
    pub fn read(args: &Args<'_>, purpose: Purpose) -> Result<Self, InputError> {
        let flag = |name| args.flag(name).unwrap_or(false);
        let timeout: u32 = args.number("timeout")?.unwrap_or(300);
        if timeout == 0 {
            return Err(args.error("timeout", "a drain needs a `timeout` of 1 second or more"));
        }
        let mut names = vec![node_name(args)?];
        for name in args.list("together_with").unwrap_or_default() {
            let name =
                node_name::normalise(&name).map_err(|why| args.error("together_with", why))?;
            names.extend((!names.contains(&name)).then_some(name));
        }
        Ok(Self {
            names,
            purpose,
            selector: args.string("pod_selector").unwrap_or_default(),
            force: flag("force"),
            delete_local_data: flag("delete_local_data"),
            losing_data: args.list("losing_data").unwrap_or_default(),
            grace_period: args.number("grace_period")?,
            timeout: Duration::from_secs(timeout.into()),
            is_dead: flag("dead"),
            allows_control_plane: flag("control_plane"),
            liveness: LivenessCheck::default(),
            is_confirmed_dead: Cell::new(false),
        })
    }

    /// Reads and checks the Nodes, and then lets `decide` decide for them. Returns `None` if they
    /// are to be removed and none is left.
    pub fn with_nodes(
        &self,
        host: &View<'_>,
        allows_control_plane: bool,
        decide: impl FnOnce(&Nodes) -> Result<Decision, Halt>,
    ) -> Result<Option<Decision>, Halt> {
        let nodes = self.find_nodes(host)?;
        if nodes.is_empty() {
            return Ok(None);
        }
        if !allows_control_plane
            && let Some((name, _)) = nodes.iter().find(|(_, node)| node.is_control_plane())
        {
            let rule = "the task does not set `control_plane: true`";
            return Err(Halt::Refuse(format!("{name} is a control-plane node, and {rule}")));
        }
        if self.is_dead && !self.is_confirmed_dead.get() {
            self.confirm_dead(host, &nodes)?;
            self.is_confirmed_dead.set(true);
        }
        // A plan for one machine must not be applied to a successor with the same name.
        let mut decision = decide(&nodes)?;
        decision.pins.extend(nodes.values().filter_map(|node| node.uid.clone()));
        Ok(Some(decision))
    }

    /// Whether a plan has approved the pod's loss through its workload, whatever its name.
    pub fn is_loss_approved(&self, pod: &Pod) -> bool {
        pod.workload_name().is_some_and(|name| self.losing_data.contains(&name))
    }

    pub fn nothing_to_do(&self) -> Decision {
        Decision::unchanged(format!("the cluster has no Node {}", self.names.join(" or ")))
    }

    fn find_nodes(&self, host: &View<'_>) -> Result<Nodes, Halt> {
        let found = Halt::all(self.names.iter().map(|name| Node::find(host, name)))?;
        let mut nodes = Nodes::new();
        for (name, node) in self.names.iter().zip(found) {
            match (node, self.purpose) {
                (Some(node), _) => _ = nodes.insert(name.clone(), node),
                (None, Purpose::Removal) => {}
                // Otherwise a wrong name would let a playbook reboot a node that has all its pods.
                (None, Purpose::Maintenance) => {
                    // An earlier step of a plan may still join the node.
                    host.may_gain_software();
                    return Err(Halt::Fail(format!("the cluster has no Node {name}")));
                }
            }
        }
        Ok(nodes)
    }

    /// The Node of a machine that has just died is still Ready, and so is that of a healthy machine
    /// which has taken its name. A plan cannot wait to tell them apart, so the apply checks again.
    fn confirm_dead(&self, host: &View<'_>, nodes: &Nodes) -> Result<(), Halt> {
        let states =
            nodes.iter().map(|(name, it)| Ok((name, self.liveness.liveness(host, name, it)?)));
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
                Err(not_yet(host, format!("the kubelet of {name} to miss its next heartbeat")))
            }
            _ => Ok(()),
        }
    }

    /// Fails if one of these pods would lose something that the operator has not given up. `verb`
    /// says what would happen to the Nodes, as in "drained".
    pub fn check_losses(&self, pods: &[Pod], verb: &str) -> Result<(), Halt> {
        let line = |is_lost: &dyn Fn(&Pod) -> bool, why: &str, param: &str| {
            let names = pod::names(pods.iter().filter(|pod| is_lost(pod)));
            let option = match self.purpose {
                Purpose::Maintenance => format!("Set `{param}: true`"),
                Purpose::Removal => format!("Pass --{}", param.replace('_', "-")),
            };
            if names.is_empty() {
                names
            } else {
                format!("\n- {why}: {names}. {option} to evict them anyway")
            }
        };
        let lines = [
            line(
                &|pod| pod.is_unmanaged() && !self.force,
                "no controller would replace these pods",
                "force",
            ),
            line(
                &|pod| pod.empty_dirs().next().is_some() && !self.delete_local_data,
                "these pods would lose the data in an emptyDir",
                "delete_local_data",
            ),
        ]
        .concat();
        if lines.is_empty() {
            return Ok(());
        }
        Err(Halt::Refuse(format!("{} cannot be {verb}:{lines}", self.names.join(", "))))
    }
}

/// Returns the pods that a drain evicts, which are all but static pods and those of DaemonSets.
pub fn evictable_pods(host: &View<'_>, nodes: &Nodes, selector: &str) -> Result<Vec<Pod>, Halt> {
    let mut pods = all_pods(host, nodes, selector)?;
    pods.retain(|pod| !pod.belongs_to_its_node());
    Ok(pods)
}

pub fn all_pods(host: &View<'_>, nodes: &Nodes, selector: &str) -> Result<Vec<Pod>, Halt> {
    Ok(Halt::all(nodes.keys().map(|name| Pod::selected_on(host, name, selector)))?.concat())
}

/// Starts a sentence about the Nodes, as in "the Nodes a, b are".
pub fn subject(nodes: &Nodes) -> String {
    let names = nodes.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
    if nodes.len() == 1 { format!("the Node {names} is") } else { format!("the Nodes {names} are") }
}

pub fn cordon(nodes: &Nodes, purpose: Purpose) -> Decision {
    let is_temporary = purpose == Purpose::Maintenance;
    let mut decision = Decision::unchanged(format!("{} cordoned", subject(nodes)));
    for (name, node) in nodes.iter().filter(|(_, node)| !node.is_cordoned) {
        let action = Action::plugin(Leave::Cordon { node: name.clone(), is_temporary });
        let change = Decision::change(format!("cordon the Node {name}"), vec![action]);
        let leaves = vec![
            Node { is_cordoned: true, has_our_cordon: is_temporary, ..node.clone() }
                .predicted(name),
        ];
        decision = decision.and(Decision { leaves, ..change });
    }
    decision
}

pub fn node_of(pod: &Pod) -> &str {
    pod.spec.node_name.as_deref().unwrap_or("its node")
}

/// Returns what an irreplaceable pod loses. `end` says how the pod ends, as in "evicted".
pub fn losses(pod: &Pod, end: &str) -> Vec<Diff> {
    let outcome = if pod.is_unmanaged() { "not replaced" } else { "replaced without its data" };
    let (name, node) = (pod.name(), node_of(pod));
    let data = |volume| Diff::value(format!("emptyDir {volume} of {name}"), node, "deleted");
    let itself = Diff::value(format!("pod {name}"), node, format!("{end}, and {outcome}"));
    [itself].into_iter().chain(pod.empty_dirs().map(data)).collect()
}

/// This sets no timeout. Each caller keeps its own, since it can name the cause when that passes.
pub fn not_yet(host: &View<'_>, waiting_for: String) -> Halt {
    let interval = host.round.pause(Duration::from_secs(2));
    Halt::NotYet { waiting_for, interval, timeout: Duration::MAX }
}

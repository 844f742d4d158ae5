//! `kube_daemons`: waits until each DaemonSet that belongs on a node has a ready pod there.

use std::time::Duration;

use super::{await_ready, failure, find_node, not_yet, retry_api_errors};
use crate::host::{Halt, View};
use crate::kube::api::daemon_set::DaemonSet;
use crate::kube::api::node;
use crate::kube::api::node::Node;
use crate::kube::api::pod::Pod;
use crate::kube::health::processes::Processes;
use crate::kube::health::readiness::Readiness;
use crate::kube::modules::{NAME, node_name};
use crate::modules::formats;
use crate::modules::{
    Args, Built, Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work,
};

pub const KUBE_DAEMONS: Module = Module {
    names: &["kube_daemons"],
    about: "Wait until the DaemonSets that belong on this host's Node run there",
    params: &[
        NAME,
        Param::optional(&["ignore"], Type::List)
            .checked(formats::namespaced_names)
            .about("DaemonSets to leave out, as `namespace/name`."),
        Param::optional(&["required"], Type::Bool)
            .by_default("`true`")
            .about("`false` only warns, and does not wait."),
        Param::optional(&["timeout"], Type::Int).by_default("300").about("Seconds to wait."),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::NOTHING,
    build,
};

/// A DaemonSet's controller may take this long to notice the node. If it then wants no more pods,
/// it follows a rule that this module does not know, such as a namespace's own node selector.
const TIME_TO_NOTICE: Duration = Duration::from_secs(20);

struct Daemons {
    name: String,
    ignored: Vec<String>,
    /// If this is false, the task only warns, and does not wait.
    is_required: bool,
    timeout: Duration,
    readiness: Readiness,
}

fn build(args: &Args<'_>) -> Built {
    Work::on_host(Daemons {
        name: node_name(args)?,
        ignored: args.list("ignore").unwrap_or_default(),
        is_required: args.flag("required").unwrap_or(true),
        timeout: Duration::from_secs(args.number("timeout")?.unwrap_or(300)),
        readiness: Readiness::default(),
    })
}

impl Resource for Daemons {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        if host.round.planning && self.is_required {
            let pods = match Node::find(host, &self.name)?.is_some_and(|node| node.is_unproven()) {
                true => "the DaemonSet pods that tolerate the node's taint",
                false => "the node's DaemonSet pods",
            };
            return Err(not_yet(host, pods));
        }
        retry_api_errors(host, self.timeout, self.examine(host))
    }

    fn reads_live_state(&self) -> bool {
        true
    }

    fn looks_ahead(&self) -> bool {
        false
    }
}

impl Daemons {
    fn examine(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let (mut sets, unreadable) = DaemonSet::list(host)?.with_warnings();
        sets.retain(|set| !self.ignored.contains(&set.name()));
        if sets.is_empty() {
            let decision = Decision::unchanged("there is no DaemonSet to wait for");
            return Ok(Decision { warnings: unreadable, ..decision });
        }
        let (node, pods) = (find_node(host, &self.name), Pod::on_node(host, &self.name));
        let processes = Processes::read(host);
        let (node, pods, processes) = (node?, pods?.readable(), processes?);
        // A pod stays ready in the cluster until the kubelet of the new boot reports otherwise.
        let boot = processes.boot.filter(|_| node.machine.has_id(&processes.machine_id));
        let predates_boot = |pod: &Pod| {
            boot.zip(pod.started_at()).is_some_and(|(boot, started)| !boot.is_before(started))
        };
        sets.retain(|set| set.belongs_on(&self.name, &node));
        let waited = host.round.waited;
        let (mut missing, mut skipped) = (Vec::new(), Vec::new());
        for set in &sets {
            let pod = pods.iter().find(|pod| set.owns(pod));
            match pod {
                Some(pod) if pod.is_ready() && !predates_boot(pod) => {}
                None if set.is_fully_scheduled() && waited >= TIME_TO_NOTICE.min(self.timeout) => {
                    skipped.push(format!(
                        "the DaemonSet {} schedules no pod on this node",
                        set.name()
                    ));
                }
                _ if self.is_broken_everywhere(host, set)? => skipped.push(format!(
                    "the DaemonSet {} is ready on no other node either, and is not waited for",
                    set.name()
                )),
                _ => missing.push((set, pod)),
            }
        }
        if self.is_required && !missing.is_empty() && waited < self.timeout {
            let names: Vec<_> = missing.iter().map(|(set, _)| set.name()).collect();
            return Err(not_yet(host, format!("the pods of {}", names.join(", "))));
        }
        let cause = |(set, pod): &(&DaemonSet, Option<&Pod>)| {
            let why = match pod {
                None => Ok("it has no pod here".into()),
                Some(pod) if predates_boot(pod) => {
                    Ok("its pod has not started since the boot".into())
                }
                Some(pod) => pod.why_not_ready(host),
            };
            Ok(format!("the DaemonSet {} does not run here: {}", set.name(), why?))
        };
        let causes = Halt::all(missing.iter().map(cause))?;
        if self.is_required && !causes.is_empty() {
            return Err(failure(&node, "the node lacks DaemonSet pods", &causes));
        }
        let running = sets.len() - missing.len() - skipped.len();
        if running > 0 && self.is_required {
            await_ready(host, &self.readiness, (&self.name, &node), self.timeout)?;
        } else if running > 0
            && let Some(why) = self.readiness.on_host(host, &self.name, &node)?
        {
            skipped.push(format!("this may be out of date, since the node is not Ready: {why}"));
        }
        let summary = format!("{running} of the node's {} DaemonSets run", sets.len());
        Ok(Decision {
            warnings: [causes, skipped, unreadable].concat(),
            ..Decision::unchanged(summary)
        })
    }

    /// A DaemonSet that fails everywhere is not this node's fault. Nodes that have joined with this
    /// one do not count, since they may share its fault.
    fn is_broken_everywhere(&self, host: &View<'_>, set: &DaemonSet) -> Result<bool, Halt> {
        if !set.fails_on_older_nodes(1) {
            return Ok(false);
        }
        Ok(set.fails_on_older_nodes(node::count_recent(host, &self.name)?))
    }
}

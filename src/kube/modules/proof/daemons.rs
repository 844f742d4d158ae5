//! `kube_daemons`: waits until each DaemonSet that belongs on a node has a ready pod there.

use std::time::Duration;

use serde_json::Value;

use super::{await_ready, failure, find_node, not_yet, patiently};
use crate::host::{Halt, View};
use crate::kube::api::daemons::DaemonSet;
use crate::kube::api::{node, pod};
use crate::kube::health::processes::Processes;
use crate::kube::health::readiness::Readiness;
use crate::kube::modules::{NAME, node_name};
use crate::modules::formats;
use crate::modules::{Args, Built, Decision, Module, Param, Resource, Type, Work};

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
    build,
};

/// How long a DaemonSet's controller may take to notice the node. One that then wants no more pods
/// knows of a rule that this does not, such as a namespace's own node selector.
const NOTICE: Duration = Duration::from_secs(20);

struct Daemons {
    name: String,
    ignored: Vec<String>,
    /// Otherwise it only warns, and does not wait.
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
            return Err(not_yet(host, "the node's DaemonSet pods"));
        }
        patiently(host, self.timeout, self.examine(host))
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
        let mut sets = DaemonSet::all(host)?;
        sets.retain(|set| !self.ignored.contains(&set.name()));
        if sets.is_empty() {
            return Ok(Decision::unchanged("there is no DaemonSet to wait for"));
        }
        let (node, pods) = (find_node(host, &self.name), pod::on_node(host, &self.name));
        let processes = Processes::read(host);
        let (node, pods, processes) = (node?, pods?, processes?);
        // A pod stays ready in the cluster until the kubelet of the new boot reports otherwise.
        let boot = processes.boot.filter(|_| processes.machine_id == node.machine.id);
        let predates_boot = |pod: &Value| {
            boot.zip(pod::started(pod)).is_some_and(|(boot, started)| !boot.is_before(started))
        };
        sets.retain(|set| set.belongs_on(&self.name, &node));
        let waited = host.round.waited;
        let (mut lacking, mut excused) = (Vec::new(), Vec::new());
        for set in &sets {
            let pod = pods.iter().find(|pod| set.owns(pod));
            match pod {
                Some(pod) if pod::is_ready(pod) && !predates_boot(pod) => {}
                None if set.is_fully_placed() && waited >= NOTICE.min(self.timeout) => {
                    excused.push(format!("the DaemonSet {} sends no pod here", set.name()));
                }
                _ if self.is_broken_everywhere(host, set)? => excused.push(format!(
                    "the DaemonSet {} is ready on no other node either, and is not waited for",
                    set.name()
                )),
                _ => lacking.push((set, pod)),
            }
        }
        if self.is_required && !lacking.is_empty() && waited < self.timeout {
            let names: Vec<_> = lacking.iter().map(|(set, _)| set.name()).collect();
            return Err(not_yet(host, format!("the pods of {}", names.join(", "))));
        }
        let cause = |(set, pod): &(&DaemonSet, Option<&Value>)| {
            let why = match pod {
                None => Ok("it has no pod here".into()),
                Some(pod) if predates_boot(pod) => {
                    Ok("its pod has not started since the boot".into())
                }
                Some(pod) => pod::trouble(host, pod),
            };
            Ok(format!("the DaemonSet {} does not run here: {}", set.name(), why?))
        };
        let causes = Halt::all(lacking.iter().map(cause))?;
        if self.is_required && !causes.is_empty() {
            return Err(failure(&node, "the node lacks DaemonSet pods", &causes));
        }
        let running = sets.len() - lacking.len() - excused.len();
        if running > 0 && self.is_required {
            await_ready(host, &self.readiness, (&self.name, &node), self.timeout)?;
        } else if running > 0
            && let Some(why) = self.readiness.on_host(host, &self.name, &node)?
        {
            excused.push(format!("this may be out of date, since the node is not Ready: {why}"));
        }
        let summary = format!("{running} of the node's {} DaemonSets run", sets.len());
        Ok(Decision { warnings: [causes, excused].concat(), ..Decision::unchanged(summary) })
    }

    /// That is no fault of this node's. Nodes that join with it, and fail alike, prove nothing.
    fn is_broken_everywhere(&self, host: &View<'_>, set: &DaemonSet) -> Result<bool, Halt> {
        if !set.fails_on_older_nodes(1) {
            return Ok(false);
        }
        Ok(set.fails_on_older_nodes(node::count_recent(host, &self.name)?))
    }
}

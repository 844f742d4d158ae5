//! `kube_pods`: checks that workloads fit on some nodes, or waits until their pods run there.

use std::collections::BTreeSet;
use std::time::Duration;

use fancy_regex::Regex;
use serde_json::Value;

use crate::host::{Halt, View};
use crate::kube::api::node::Node;
use crate::kube::api::pod::Pod;
use crate::kube::api::workload::Workload;
use crate::kube::doctor;
use crate::modules::{
    Args, Built, Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work,
};
use crate::render::jinja::to_text;

pub const KUBE_PODS: Module = Module {
    names: &["kube_pods"],
    about: "Check that workloads fit on a pool of nodes, or wait until their pods run there",
    params: &[
        Param { required: true, ..super::NAMESPACE }.about("The namespace of the workloads."),
        Param::required(&["workloads"], Type::Line)
            .about("A regular expression for the whole name of Deployments and StatefulSets. It must match one."),
        Param::optional(&["room"], Type::Int).about("Fail if one has more replicas than this."),
        Param::optional(&["node_labels"], Type::Map)
            .about("Wait until every pod is ready, on a node with these labels."),
        Param::optional(&["timeout"], Type::Int).by_default("600").about("Seconds to wait."),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::NOTHING,
    build,
};

struct Pods {
    namespace: String,
    names: Regex,
    room: Option<u64>,
    node_labels: Option<Vec<(String, String)>>,
    timeout: Duration,
}

fn build(args: &Args<'_>) -> Built {
    let names = Regex::new(&format!("^(?:{})$", args.need("workloads", Args::text)?));
    let label = |(key, value): (&String, &Value)| (key.clone(), to_text(value));
    Work::on_host(Pods {
        namespace: args.need("namespace", Args::string)?,
        names: names
            .map_err(|_| args.error("workloads", "this is not a valid regular expression"))?,
        room: args.number("room")?,
        node_labels: args.map("node_labels").map(|labels| labels.iter().map(label).collect()),
        timeout: Duration::from_secs(args.number("timeout")?.unwrap_or(600)),
    })
}

impl Resource for Pods {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let namespace = &self.namespace;
        let is_named = |name: &str| self.names.is_match(name).unwrap_or(false);
        let listing = Workload::replicated(host, namespace)?;
        let mut workloads = listing.requiring(|it| it.name.as_deref().is_none_or(is_named))?;
        workloads.retain(|it| is_named(it.name()));
        if workloads.is_empty() {
            host.may_gain_objects();
            return Err(Halt::Fail(format!("{namespace} has no such Deployment or StatefulSet")));
        }
        let largest = workloads.iter().max_by_key(|it| it.desired());
        if let Some((room, largest)) =
            self.room.zip(largest).filter(|(room, it)| it.desired() > *room)
        {
            return Err(Halt::Refuse(format!(
                "the pool is too small: {namespace}/{} has {} replicas, which need a node each, and the pool has {room}",
                largest.name(),
                largest.desired()
            )));
        }
        let names: Vec<&str> = workloads.iter().map(Workload::name).collect();
        let decision = match &self.node_labels {
            Some(labels) => self.wait(host, &workloads, labels)?,
            None => Decision::unchanged(format!("found {}", names.join(", "))),
        };
        Ok(decision.result("workloads", names))
    }

    fn needs_its_host(&self) -> bool {
        false
    }
}

impl Pods {
    fn wait(
        &self,
        host: &View<'_>,
        workloads: &[Workload],
        labels: &[(String, String)],
    ) -> Result<Decision, Halt> {
        // A controller starts the name of each pod with that of its workload.
        let may_be_theirs = |name: &str| workloads.iter().any(|it| name.starts_with(it.name()));
        let pods = Pod::in_namespace(host, Some(&self.namespace))?
            .requiring(|it| it.name.as_deref().is_none_or(may_be_theirs))?;
        let (mut locations, mut problems) = (Vec::new(), Vec::new());
        for workload in workloads.iter().filter(|it| it.desired() > 0) {
            let own = pods.iter().filter(|it| workload.owns(it) && it.is_live());
            let nodes: BTreeSet<&str> = own.filter_map(|it| it.spec.node_name.as_deref()).collect();
            let found = Halt::all(nodes.iter().map(|name| Node::find(host, name)))?;
            let fits =
                |node: &Node| labels.iter().all(|(key, value)| node.labels.get(key) == Some(value));
            let outside =
                nodes.iter().zip(found).filter(|(_, node)| !node.as_ref().is_some_and(fits));
            problems.extend(
                outside.map(|(node, _)| format!("{} still runs on {node}", workload.name())),
            );
            if !workload.is_rolled_out() {
                problems.push(format!(
                    "{} has {} of {} pods ready",
                    workload.name(),
                    workload.ready(),
                    workload.pods()
                ));
            }
            locations.push(format!(
                "{} runs on {}",
                workload.name(),
                Vec::from_iter(nodes).join(", ")
            ));
        }
        match (problems.is_empty(), host.round.overdue) {
            (true, _) => {
                Ok(Decision { is_message: true, ..Decision::unchanged(locations.join("; ")) })
            }
            (false, true) => {
                let causes = doctor::explain_workloads(host, workloads)?;
                Err(Halt::Fail(format!("in {}, {}{causes}", self.namespace, problems.join("; "))))
            }
            (false, false) => Err(Halt::NotYet {
                waiting_for: format!("the pods in {} to move", self.namespace),
                interval: Duration::from_secs(2),
                timeout: self.timeout,
            }),
        }
    }
}

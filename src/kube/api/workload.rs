//! What runs and is stored on a node that is to leave.

use std::vec::IntoIter;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::metadata::{Condition, List, Metadata, ready_condition};
use super::placement::Placement;
use super::{ask, parse, read};
use crate::host::{Halt, Observation, Probe, Site, View};
use crate::kube::actions::{EvictionApi, PodId, kubectl};
use crate::remote::{Reply, Script};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Pod {
    pub metadata: Metadata,
    pub spec: Spec,
    status: Status,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub node_name: String,
    pub termination_grace_period_seconds: u64,
    #[serde(flatten)]
    pub placement: Placement,
    volumes: Vec<Volume>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Volume {
    name: String,
    empty_dir: Option<EmptyDir>,
    host_path: Option<HostPath>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct EmptyDir {}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct HostPath {
    path: String,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
struct Status {
    phase: String,
    conditions: Vec<Condition>,
}

fn pods_script(node: &str, selector: &str) -> Script {
    let (on_node, chosen) =
        (format!("--field-selector=spec.nodeName={node}"), format!("--selector={selector}"));
    kubectl(["get", "pods", "--all-namespaces", &on_node, &chosen, "--output=json"])
}

/// The pods that a drain evicts, which are all but static ones and those of DaemonSets.
pub fn pods(host: &View<'_>, node: &str, selector: &str) -> Result<Vec<Pod>, Halt> {
    Ok(all_pods(host, node, selector)?.filter(|pod| !pod.belongs_to_its_node()).collect())
}

/// The others, which run until the node is reset.
pub fn own_pods(host: &View<'_>, node: &str) -> Result<Vec<Pod>, Halt> {
    Ok(all_pods(host, node, "")?.filter(Pod::belongs_to_its_node).collect())
}

fn all_pods(host: &View<'_>, node: &str, selector: &str) -> Result<IntoIter<Pod>, Halt> {
    let reply = ask(host, pods_script(node, selector))?;
    Ok(parse::<List<Pod>>(reply, "the node's pods")?.into_items().into_iter())
}

/// For a plan: later tasks find these pods on the node.
pub fn predicted_pods(node: &str, selector: &str, pods: &[&Pod]) -> (Probe, Observation) {
    let reply = Reply::success(json!({ "items": pods }).to_string());
    (Probe::Query(Site::Gateway, pods_script(node, selector)), Observation::Reply(reply))
}

impl Pod {
    pub fn name(&self) -> String {
        self.metadata.full_name()
    }

    pub fn id(&self) -> PodId {
        let Metadata { namespace, name, uid, .. } = self.metadata.clone();
        PodId { namespace, name, uid }
    }

    pub fn is_among(&self, pods: &[Self]) -> bool {
        pods.iter().any(|pod| pod.metadata.uid == self.metadata.uid)
    }

    fn belongs_to_its_node(&self) -> bool {
        self.metadata.annotations.contains_key("kubernetes.io/config.mirror")
            || self.metadata.controller().is_some_and(|owner| owner.kind == "DaemonSet")
    }

    pub fn is_terminating(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    fn is_live(&self) -> bool {
        !self.is_terminating() && !matches!(self.status.phase.as_str(), "Succeeded" | "Failed")
    }

    pub fn is_running(&self) -> bool {
        self.is_live() && self.status.phase != "Pending"
    }

    pub fn is_ready(&self) -> bool {
        ready_condition(&self.status.conditions).is_some_and(|ready| ready.status == "True")
    }

    /// Nothing would start it again elsewhere.
    pub fn is_unmanaged(&self) -> bool {
        self.is_live() && self.metadata.controller().is_none()
    }

    pub fn empty_dirs(&self) -> impl Iterator<Item = &str> {
        let is_in_use = |volume: &&Volume| self.is_live() && volume.empty_dir.is_some();
        self.spec.volumes.iter().filter(is_in_use).map(|volume| volume.name.as_str())
    }

    pub fn host_paths(&self) -> impl Iterator<Item = &str> {
        self.spec.volumes.iter().filter_map(|volume| Some(volume.host_path.as_ref()?.path.as_str()))
    }

    /// Whether its eviction loses something for good: the pod itself, or its `emptyDir` data.
    pub fn is_irreplaceable(&self) -> bool {
        self.is_unmanaged() || self.empty_dirs().next().is_some()
    }
}

pub fn names<'a>(pods: impl IntoIterator<Item = &'a Pod>) -> String {
    pods.into_iter().map(Pod::name).collect::<Vec<_>>().join(", ")
}

/// The persistent volumes that are tied to one of a node's names, each in a few words.
pub fn pinned_volumes(host: &View<'_>, names: &[&str]) -> Result<Vec<String>, Halt> {
    let fields = r#"--output=jsonpath={range .items[*]}{.metadata.name}|{.spec.nodeAffinity.required.nodeSelectorTerms[*].matchExpressions[*].values[*]} {.spec.nodeAffinity.required.nodeSelectorTerms[*].matchFields[*].values[*]}|{.spec.claimRef.namespace}/{.spec.claimRef.name}|{.spec.local.path}{.spec.hostPath.path}{"\n"}{end}"#;
    let listing =
        ask(host, kubectl(["get", "persistentvolumes", "--allow-missing-template-keys", fields]))?
            .text();
    let volume = |line: &str| {
        let [name, nodes, claim, path] = line.splitn(4, '|').collect::<Vec<_>>()[..] else {
            return None;
        };
        let place = if path.is_empty() { String::new() } else { format!(" at {path}") };
        let claim = if claim == "/" { String::new() } else { format!(", claimed by {claim}") };
        nodes
            .split_whitespace()
            .any(|node| names.contains(&node))
            .then(|| format!("{name}{place}{claim}"))
    };
    Ok(listing.lines().filter_map(volume).collect())
}

/// The version of an eviction that the server takes, from its own list of resources.
pub fn eviction_api(host: &View<'_>) -> Result<EvictionApi, Halt> {
    #[derive(Deserialize)]
    struct Discovery {
        resources: Vec<Resource>,
    }
    #[derive(Deserialize)]
    struct Resource {
        name: String,
        version: Option<String>,
    }
    let resources = read::<Discovery>(host, "/api/v1")?.map(|it| it.resources).unwrap_or_default();
    let is_v1 = |it: &Resource| it.name == "pods/eviction" && it.version.as_deref() == Some("v1");
    Ok(if resources.iter().any(is_v1) { EvictionApi::V1 } else { EvictionApi::V1Beta1 })
}

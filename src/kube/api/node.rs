//! Nodes, read one at a time or as a table of a few fields.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::decode::non_empty;
use super::metadata::{ConditionStatus, Conditions, Labels};
use super::resources::Resources;
use super::{Listing, ask, cordon, get, list, list_in_pages, node_summaries, predict};
use crate::host::{Halt, Observation, Probe, View};
use crate::kube::actions::{Taint, kubectl};
use crate::kube::marks::Managed;
use crate::kube::proof::taint;
use crate::kube::rollout::Maintenance;

/// What tells one machine from another.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Identity {
    pub name: String,
    pub machine_id: String,
    pub addresses: Vec<String>,
}

impl Identity {
    /// Clones share a machine id, so it takes a name or an address as well. A Node that has just
    /// registered may have no machine id yet.
    pub fn is_node_of(&self, machine: &Self) -> bool {
        let same_name = self.name == machine.name;
        if self.machine_id.is_empty() {
            return same_name;
        }
        self.machine_id == machine.machine_id && (same_name || self.shares_address_with(machine))
    }

    pub fn shares_address_with(&self, other: &Self) -> bool {
        self.addresses.iter().any(|address| other.addresses.contains(address))
    }
}

const ADDRESSES: &str = r#"{.status.addresses[?(@.type=="InternalIP")].address}"#;

/// Reads some fields of every node, since the whole objects of a large cluster would be tens of
/// megabytes. The client prints a missing field as nothing. Only the last field may contain a `|`.
fn table<const N: usize>(host: &View<'_>, fields: [&str; N]) -> Result<Vec<[String; N]>, Halt> {
    let output =
        format!(r#"--output=jsonpath={{range .items[*]}}{}{{"\n"}}{{end}}"#, fields.join("|"));
    let listing =
        ask(host, kubectl(["get", "nodes", "--allow-missing-template-keys", &output]))?.text();
    let row =
        |line: &str| line.splitn(N, '|').map(str::to_owned).collect::<Vec<_>>().try_into().ok();
    Ok(listing.lines().filter_map(row).collect())
}

fn reported(field: &str) -> Option<String> {
    (!field.is_empty()).then(|| field.to_owned())
}

fn words(text: &str) -> Vec<String> {
    text.split_whitespace().map(str::to_owned).collect()
}

pub fn identities(host: &View<'_>) -> Result<Vec<Identity>, Halt> {
    let rows = table(host, ["{.metadata.name}", "{.status.nodeInfo.machineID}", ADDRESSES])?;
    let identity = |[name, machine_id, addresses]: [String; 3]| Identity {
        name,
        machine_id,
        addresses: words(&addresses),
    };
    Ok(rows.into_iter().map(identity).collect())
}

/// Returns the names of the Nodes that the cluster lists as Ready.
pub fn ready_names(host: &View<'_>) -> Result<Vec<String>, Halt> {
    let rows =
        table(host, ["{.metadata.name}", r#"{.status.conditions[?(@.type=="Ready")].status}"#])?;
    Ok(rows.into_iter().filter(|[_, ready]| ready == "True").map(|[name, _]| name).collect())
}

/// What a node is built from. A field is `None` until the node's kubelet has reported it.
#[derive(Debug)]
pub struct System {
    pub os: Option<String>,
    pub kernel: Option<String>,
    pub architecture: Option<String>,
    pub runtime: Option<String>,
    pub runtime_version: Option<String>,
    pub addresses: Vec<String>,
    pub is_control_plane: bool,
}

pub fn systems(host: &View<'_>) -> Result<Vec<System>, Halt> {
    let fields = [
        "{.metadata.name}",
        "{.status.nodeInfo.kernelVersion}",
        "{.status.nodeInfo.architecture}",
        "{.status.nodeInfo.containerRuntimeVersion}",
        ADDRESSES,
        "{.status.nodeInfo.osImage}",
    ];
    let (rows, control_plane) = (table(host, fields), control_plane_names(host));
    let (rows, control_plane) = (rows?, control_plane?);
    let system = |[name, kernel, architecture, runtime, addresses, os]: [String; 6]| {
        let runtime = runtime.split_once("://");
        System {
            os: reported(&os),
            kernel: reported(&kernel),
            architecture: reported(&architecture),
            runtime: runtime.and_then(|(name, _)| reported(name)),
            runtime_version: runtime.and_then(|(_, version)| reported(version)),
            addresses: words(&addresses),
            is_control_plane: control_plane.contains(&name),
        }
    };
    Ok(rows.into_iter().map(system).collect())
}

pub const PARTITION_LABEL: &str = "distribution.io/partition";

/// Returns each node's name, the keys of its taints, and its edge partition.
fn placements(host: &View<'_>) -> Result<Vec<[String; 3]>, Halt> {
    let partition = format!("{{.metadata.labels.{}}}", PARTITION_LABEL.replace('.', "\\."));
    table(host, ["{.metadata.name}", "{.spec.taints[*].key}", &partition])
}

/// Returns the nodes whose pods prove nothing about this one. They are unproven themselves, or in
/// another edge partition, which it need not reach.
pub fn unsuitable_peers(host: &View<'_>, node: &str) -> Result<Vec<String>, Halt> {
    let rows = placements(host)?;
    let own = rows.iter().find(|[name, ..]| name == node).map_or("", |[.., partition]| partition);
    let is_unsuitable = |[_, taints, partition]: &&[String; 3]| {
        taints.split(' ').any(|key| key == taint::KEY) || !partition.is_empty() && partition != own
    };
    Ok(rows.iter().filter(is_unsuitable).map(|[name, ..]| name.clone()).collect())
}

pub fn count_in_partition(host: &View<'_>, name: &str) -> Result<u64, Halt> {
    Ok(placements(host)?.iter().filter(|[.., partition]| partition == name).count() as u64)
}

/// Counts the nodes, this one included, that joined no more than an hour before it.
pub fn count_recent(host: &View<'_>, name: &str) -> Result<u64, Halt> {
    const AN_HOUR: i64 = 3600;
    let rows = table(host, ["{.metadata.name}", "{.metadata.creationTimestamp}"])?;
    let joined = |[_, time]: &[String; 2]| Some(time.parse::<jiff::Timestamp>().ok()?.as_second());
    let own = rows.iter().find(|[listed, _]| listed == name).and_then(joined).unwrap_or(0);
    Ok(rows.iter().filter_map(joined).filter(|joined| *joined >= own - AN_HOUR).count() as u64)
}

const CONTROL_PLANE_LABELS: [&str; 2] =
    ["node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"];

pub fn control_plane_names(host: &View<'_>) -> Result<Vec<String>, Halt> {
    let with = |label| {
        ask(
            host,
            kubectl([
                "get",
                "nodes",
                "--selector",
                label,
                "--output=jsonpath={.items[*].metadata.name}",
            ]),
        )
    };
    let listings = Halt::all(CONTROL_PLANE_LABELS.map(with))?;
    let all = listings.iter().map(|reply| reply.text()).collect::<Vec<_>>().join(" ");
    Ok(words(&all))
}

pub fn control_plane_identities(host: &View<'_>) -> Result<Vec<Identity>, Halt> {
    let (nodes, names) = (identities(host), control_plane_names(host));
    let (mut nodes, names) = (nodes?, names?);
    nodes.retain(|node| names.contains(&node.name));
    Ok(nodes)
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Node {
    /// This is `None` for a Node that a plan only predicts.
    pub uid: Option<String>,
    pub created: Option<Timestamp>,
    pub finalizers: Vec<String>,
    pub labels: Labels,
    pub taints: Vec<Taint>,
    /// Whether a cloud provider knows the machine, and so sets some of its labels.
    pub has_provider: bool,
    /// This says why the cluster does not list it as Ready. `None` may be out of date, so a step
    /// that relies on a working node asks [`crate::kube::health::readiness::Readiness`].
    pub not_ready: Option<String>,
    /// This is when its kubelet last posted its status, on that kubelet's clock. It is `None` if no
    /// kubelet has done so, or if the cluster has stopped waiting for the next time.
    pub heartbeat: Option<Timestamp>,
    pub machine: Machine,
    pub is_cordoned: bool,
    /// Whether the cordon is one that `kube_drain` set for maintenance.
    pub has_our_cordon: bool,
    /// An annotation that cannot be read counts as empty, so nothing is removed on its word.
    pub managed: Managed,
    pub maintenance: Option<Maintenance>,
    pub internal_addresses: Vec<String>,
    pub external_addresses: Vec<String>,
    pub allocatable: Resources,
    pub gpus: u64,
    /// These are the tags and digests of the images that its runtime has.
    pub images: Vec<String>,
}

/// The machine that posted a Node's status. A field is `None` until its kubelet has reported it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Machine {
    #[serde(rename = "machineID", deserialize_with = "non_empty")]
    pub id: Option<String>,
    #[serde(rename = "bootID", deserialize_with = "non_empty")]
    pub boot_id: Option<String>,
    /// It looks like `containerd://1.7.2`.
    #[serde(rename = "containerRuntimeVersion", deserialize_with = "non_empty")]
    pub runtime: Option<String>,
    #[serde(deserialize_with = "non_empty")]
    pub architecture: Option<String>,
    #[serde(rename = "kubeletVersion", deserialize_with = "non_empty")]
    pub kubelet_version: Option<String>,
}

impl Machine {
    pub fn has_id(&self, machine_id: &str) -> bool {
        self.id.as_deref() == Some(machine_id)
    }

    pub fn is_in_boot(&self, boot_id: &str) -> bool {
        self.boot_id.as_deref() == Some(boot_id)
    }
}

#[derive(Deserialize)]
struct Object {
    metadata: Metadata,
    #[serde(default)]
    spec: Spec,
    #[serde(default)]
    status: Status,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    name: String,
    uid: Option<String>,
    creation_timestamp: Option<Timestamp>,
    #[serde(default)]
    finalizers: Vec<String>,
    #[serde(default)]
    labels: Labels,
    #[serde(default)]
    annotations: BTreeMap<String, String>,
    #[serde(default)]
    managed_fields: Vec<cordon::Manager>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    taints: Vec<SpecTaint>,
    unschedulable: bool,
    #[serde(rename = "providerID")]
    provider_id: String,
}

#[derive(Deserialize)]
struct SpecTaint {
    key: String,
    #[serde(default)]
    value: String,
    effect: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    conditions: Conditions,
    capacity: BTreeMap<String, String>,
    allocatable: BTreeMap<String, String>,
    node_info: Machine,
    addresses: Vec<Address>,
    images: Vec<Image>,
}

#[derive(Deserialize)]
struct Address {
    #[serde(rename = "type")]
    kind: String,
    address: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Image {
    names: Vec<String>,
}

const GPU: &str = "nvidia.com/gpu";

fn path(name: &str) -> String {
    format!("/api/v1/nodes/{name}")
}

impl From<Object> for Node {
    fn from(Object { metadata, spec, status }: Object) -> Self {
        let ready = status.conditions.find("Ready");
        // The capacity outlives a device plugin that has gone, and the allocatable count does not.
        let gpus = status.allocatable.get(GPU).or(status.capacity.get(GPU));
        let taint = |SpecTaint { key, value, effect }| Taint { key, value, effect };
        let addresses = |kind| {
            status
                .addresses
                .iter()
                .filter(|it| it.kind == kind)
                .map(|it| it.address.clone())
                .collect()
        };
        let annotation = |name| metadata.annotations.get(name);
        Self {
            managed: annotation(Managed::ANNOTATION)
                .and_then(|it| serde_json::from_str(it).ok())
                .unwrap_or_default(),
            maintenance: annotation(Maintenance::ANNOTATION)
                .map(|it| serde_json::from_str(it).unwrap_or_default()),
            internal_addresses: addresses("InternalIP"),
            external_addresses: addresses("ExternalIP"),
            allocatable: Resources::of(&status.allocatable),
            uid: metadata.uid,
            created: metadata.creation_timestamp,
            finalizers: metadata.finalizers,
            labels: metadata.labels,
            taints: spec.taints.into_iter().map(taint).collect(),
            has_provider: !spec.provider_id.is_empty(),
            not_ready: match ready {
                Some(ready) if ready.status == ConditionStatus::True => None,
                Some(ready) => {
                    let why = ready.message.as_deref().or(ready.reason.as_deref());
                    Some(why.unwrap_or("its Ready condition gives no reason").into())
                }
                None => Some("its kubelet has not reported yet".into()),
            },
            heartbeat: ready
                .filter(|ready| ready.status != ConditionStatus::Unknown)
                .and_then(|ready| ready.last_heartbeat_time),
            machine: status.node_info,
            is_cordoned: spec.unschedulable,
            has_our_cordon: spec.unschedulable
                && cordon::is_ours(
                    metadata.annotations.contains_key(cordon::ANNOTATION),
                    &metadata.managed_fields,
                ),
            gpus: gpus.and_then(|count| count.parse().ok()).unwrap_or(0),
            images: status.images.into_iter().flat_map(|image| image.names).collect(),
        }
    }
}

impl Node {
    pub fn find(host: &View<'_>, name: &str) -> Result<Option<Self>, Halt> {
        Ok(get::<Object>(host, &path(name))?.map(Self::from))
    }

    /// Lists every Node with its name. In a large cluster that is tens of megabytes.
    pub fn list(host: &View<'_>) -> Result<Listing<(String, Self)>, Halt> {
        Ok(list_in_pages(host, "/api/v1/nodes")?.map(Self::with_name))
    }

    /// Like [`Self::list`], with only what [`crate::kube::overview::NodeState`] has.
    pub fn summaries(host: &View<'_>) -> Result<Listing<(String, Self)>, Halt> {
        Ok(node_summaries::list(host)?.map(Self::with_name))
    }

    fn with_name(object: Object) -> (String, Self) {
        (object.metadata.name.clone(), object.into())
    }

    /// Lists a few Nodes, to learn what the cluster's nodes usually have.
    pub fn sample(host: &View<'_>) -> Result<Listing<Self>, Halt> {
        Ok(list::<Object>(host, "/api/v1/nodes?limit=20")?.map(Self::from))
    }

    /// Whether it still has the taint that it joined with.
    pub fn is_unproven(&self) -> bool {
        self.taints.iter().any(taint::is_unproven)
    }

    pub fn is_control_plane(&self) -> bool {
        CONTROL_PLANE_LABELS.iter().any(|label| self.labels.contains_key(*label))
    }

    /// Makes later tasks of a plan find no Node of this name.
    pub fn predicted_gone(name: &str) -> (Probe, Observation) {
        predict(&path(name), None)
    }

    /// Makes later tasks of a plan find this Node.
    pub fn predicted(&self, name: &str) -> (Probe, Observation) {
        let status = if self.not_ready.is_none() { "True" } else { "False" };
        let object = json!({
            "metadata": {
                "name": name,
                "uid": self.uid,
                "creationTimestamp": self.created,
                "finalizers": self.finalizers,
                "labels": self.labels,
                "annotations": {
                    cordon::ANNOTATION: self.has_our_cordon.then_some("true"),
                    Managed::ANNOTATION: self.managed.stored(),
                    Maintenance::ANNOTATION: self.maintenance.as_ref().map(Maintenance::stored),
                },
            },
            "spec": { "taints": self.taints, "unschedulable": self.is_cordoned },
            "status": {
                "conditions": [{
                    "type": "Ready",
                    "status": status,
                    "message": self.not_ready,
                    "lastHeartbeatTime": self.heartbeat,
                }],
                "nodeInfo": self.machine,
                "capacity": { GPU: self.gpus.to_string() },
                "images": [{ "names": self.images }],
            },
        });
        predict(&path(name), Some(object))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kube::api::decode;

    #[test]
    fn a_node_whose_kubelet_has_not_reported_matches_no_machine() {
        let object = json!({
            "metadata": { "name": "n1", "creationTimestamp": null },
            "spec": { "taints": [{ "key": "k", "effect": "NoLaterEffect", "timeAdded": null }] },
            "status": {
                "nodeInfo": { "machineID": "", "bootID": "", "containerRuntimeVersion": "" },
                "images": [{ "names": null, "sizeBytes": 1 }],
            },
        });
        let node = Node::from(decode::<Object>(object, "the Node").unwrap());
        assert_eq!(node.machine, Machine::default());
        assert!(!node.machine.has_id("") && !node.machine.is_in_boot(""));
        assert_eq!(node.not_ready.unwrap(), "its kubelet has not reported yet");
        assert_eq!(node.taints.len(), 1);
    }
}

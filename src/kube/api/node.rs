//! Node objects.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::metadata::{Condition, List, Metadata, ready_condition};
use super::{ask, get_script, read};
use crate::host::{Halt, Observation, Probe, Site, View};
use crate::kube::actions::{Taint, kubectl};
use crate::kube::proof::hold;
use crate::remote::Reply;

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

/// Some fields of every node. The whole objects of a large cluster would be tens of megabytes.
/// Only the last field may hold a `|`.
fn table<const N: usize>(host: &View<'_>, fields: [&str; N]) -> Result<Vec<[String; N]>, Halt> {
    let output =
        format!(r#"--output=jsonpath={{range .items[*]}}{}{{"\n"}}{{end}}"#, fields.join("|"));
    let listing =
        ask(host, kubectl(["get", "nodes", "--allow-missing-template-keys", &output]))?.text();
    let row =
        |line: &str| line.splitn(N, '|').map(str::to_owned).collect::<Vec<_>>().try_into().ok();
    Ok(listing.lines().filter_map(row).collect())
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

/// The names of the Nodes that the cluster lists as Ready.
pub fn ready_names(host: &View<'_>) -> Result<Vec<String>, Halt> {
    let rows =
        table(host, ["{.metadata.name}", r#"{.status.conditions[?(@.type=="Ready")].status}"#])?;
    Ok(rows.into_iter().filter(|[_, ready]| ready == "True").map(|[name, _]| name).collect())
}

/// What a node is built from, as its kubelet reports it.
#[derive(Debug)]
pub struct System {
    pub os: String,
    pub kernel: String,
    pub architecture: String,
    pub runtime: String,
    pub runtime_version: String,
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
        let (runtime, version) = runtime.split_once("://").unwrap_or_default();
        System {
            os,
            kernel,
            architecture,
            runtime: runtime.into(),
            runtime_version: version.into(),
            addresses: words(&addresses),
            is_control_plane: control_plane.contains(&name),
        }
    };
    Ok(rows.into_iter().map(system).collect())
}

pub const PARTITION_LABEL: &str = "distribution.io/partition";

/// Each node's name, the keys of its taints, and its edge partition.
fn placements(host: &View<'_>) -> Result<Vec<[String; 3]>, Halt> {
    let partition = format!("{{.metadata.labels.{}}}", PARTITION_LABEL.replace('.', "\\."));
    table(host, ["{.metadata.name}", "{.spec.taints[*].key}", &partition])
}

/// The nodes whose pods prove nothing about this one: those that are unproven themselves, and
/// those of another edge partition, which it need not reach.
pub fn poor_witnesses(host: &View<'_>, node: &str) -> Result<Vec<String>, Halt> {
    let rows = placements(host)?;
    let own = rows.iter().find(|[name, ..]| name == node).map_or("", |[.., partition]| partition);
    let is_poor = |[_, taints, partition]: &&[String; 3]| {
        taints.split(' ').any(|key| key == hold::KEY) || !partition.is_empty() && partition != own
    };
    Ok(rows.iter().filter(is_poor).map(|[name, ..]| name.clone()).collect())
}

pub fn count_in_partition(host: &View<'_>, name: &str) -> Result<u64, Halt> {
    Ok(placements(host)?.iter().filter(|[.., partition]| partition == name).count() as u64)
}

/// How many nodes, this one included, joined no more than an hour before it.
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

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Node {
    /// It is empty for a Node that a plan only predicts.
    pub uid: String,
    pub finalizers: Vec<String>,
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<Taint>,
    /// Why the cluster does not list it as Ready, or `None` if it does. That may be out of date,
    /// so a step that relies on a working node asks [`crate::kube::health::readiness::Readiness`].
    pub not_ready: Option<String>,
    /// When its kubelet last posted its status, by that kubelet's clock. It is `None` if no kubelet
    /// has done so, or if the cluster has given up waiting for the next time.
    pub heartbeat: Option<Timestamp>,
    pub machine: Machine,
    pub is_cordoned: bool,
    pub gpus: u64,
}

/// The machine that posted a Node's status.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Machine {
    #[serde(rename = "machineID")]
    pub id: String,
    #[serde(rename = "bootID")]
    pub boot_id: String,
    /// Such as `containerd://1.7.2`.
    #[serde(rename = "containerRuntimeVersion")]
    pub runtime: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Object {
    metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    taints: Vec<Value>,
    unschedulable: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    conditions: Vec<Condition>,
    capacity: BTreeMap<String, String>,
    allocatable: BTreeMap<String, String>,
    node_info: Machine,
}

const GPU: &str = "nvidia.com/gpu";

fn path(name: &str) -> String {
    format!("/api/v1/nodes/{name}")
}

impl From<Object> for Node {
    fn from(Object { metadata, spec, status }: Object) -> Self {
        let ready = ready_condition(&status.conditions);
        // The capacity outlives a device plugin that has gone, and the allocatable count does not.
        let gpus = status.allocatable.get(GPU).or(status.capacity.get(GPU));
        Self {
            uid: metadata.uid,
            finalizers: metadata.finalizers,
            labels: metadata.labels,
            taints: spec.taints.iter().filter_map(|taint| Taint::parse(taint).ok()).collect(),
            not_ready: match ready {
                Some(ready) if ready.status == "True" => None,
                Some(ready) => Some(ready.message.clone().unwrap_or_default()),
                None => Some("its kubelet has not reported yet".into()),
            },
            heartbeat: ready
                .filter(|ready| ready.status != "Unknown")
                .and_then(|ready| ready.last_heartbeat_time),
            machine: status.node_info,
            is_cordoned: spec.unschedulable,
            gpus: gpus.and_then(|count| count.parse().ok()).unwrap_or(0),
        }
    }
}

impl Node {
    pub fn find(host: &View<'_>, name: &str) -> Result<Option<Self>, Halt> {
        Ok(read::<Object>(host, &path(name))?.map(Self::from))
    }

    /// Every Node by its name. The reply is large in a large cluster, so this is a last resort.
    pub fn all(host: &View<'_>) -> Result<BTreeMap<String, Self>, Halt> {
        let objects = read::<List<Object>>(host, "/api/v1/nodes")?.map(List::into_items);
        let named = |object: Object| (object.metadata.name.clone(), object.into());
        Ok(objects.into_iter().flatten().map(named).collect())
    }

    /// Whether it has joined and is not proven yet.
    pub fn is_held(&self) -> bool {
        self.taints.iter().any(hold::is_hold)
    }

    pub fn is_control_plane(&self) -> bool {
        CONTROL_PLANE_LABELS.iter().any(|label| self.labels.contains_key(*label))
    }

    /// For a plan: later tasks find no node of this name.
    pub fn predicted_gone(name: &str) -> (Probe, Observation) {
        let reply = Reply { status: 1, stderr: b"(NotFound)".to_vec(), ..Reply::default() };
        (Probe::Query(Site::Gateway, get_script(&path(name))), Observation::Reply(reply))
    }

    /// For a plan: this node as the answer that later tasks get.
    pub fn predicted(&self, name: &str) -> (Probe, Observation) {
        let status = if self.not_ready.is_none() { "True" } else { "False" };
        let object = json!({
            "metadata": { "uid": self.uid, "finalizers": self.finalizers, "labels": self.labels },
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
            },
        });
        (
            Probe::Query(Site::Gateway, get_script(&path(name))),
            Observation::Reply(Reply::success(object.to_string())),
        )
    }
}

/// The name that a kubelet registers under. Every lookup goes through here, so that a host called
/// `Node6` is found as `node6`.
pub fn name(host_name: &str) -> Result<String, String> {
    let name = host_name.trim().to_lowercase();
    let is_label = |label: &str| {
        let is_plain = label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        is_plain && !label.is_empty() && !label.starts_with('-') && !label.ends_with('-')
    };
    if name.len() <= 253 && name.split('.').all(is_label) {
        return Ok(name);
    }
    Err(format!("`{host_name}` cannot name a node, which takes only letters, digits, `-` and `.`"))
}

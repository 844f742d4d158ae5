//! Node objects.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{ask, get, get_script, hold, items, text};
use crate::host::kube::{Taint, kubectl};
use crate::host::{Halt, Observation, Probe, Site, View};
use crate::remote::Reply;

/// What tells one machine from another.
#[derive(Debug, Clone, Default, PartialEq, serde::Serialize, serde::Deserialize)]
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
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<Taint>,
    /// Why it is not Ready, or `None` if it is.
    pub not_ready: Option<String>,
    pub is_cordoned: bool,
    pub gpus: u64,
}

const GPU: &str = "nvidia.com/gpu";

fn path(name: &str) -> String {
    format!("/api/v1/nodes/{name}")
}

impl Node {
    pub fn find(host: &View<'_>, name: &str) -> Result<Option<Self>, Halt> {
        Ok(get(host, &path(name))?.map(|object| Self::parse(&object)))
    }

    fn parse(object: &Value) -> Self {
        let labels = object["metadata"]["labels"].as_object().into_iter().flatten();
        let ready =
            items(&object["status"]["conditions"]).find(|condition| condition["type"] == "Ready");
        Self {
            labels: labels.map(|(key, value)| (key.clone(), text(value))).collect(),
            taints: items(&object["spec"]["taints"])
                .filter_map(|taint| Taint::parse(taint).ok())
                .collect(),
            is_cordoned: object["spec"]["unschedulable"] == true,
            gpus: text(&object["status"]["capacity"][GPU]).parse().unwrap_or(0),
            not_ready: match ready {
                Some(ready) if ready["status"] == "True" => None,
                Some(ready) => Some(text(&ready["message"])),
                None => Some("its kubelet has not reported yet".into()),
            },
        }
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
        (Probe::Query(Site::ControlPlane, get_script(&path(name))), Observation::Reply(reply))
    }

    /// For a plan: this node as the answer that later tasks get.
    pub fn predicted(&self, name: &str) -> (Probe, Observation) {
        let status = if self.not_ready.is_none() { "True" } else { "False" };
        let object = json!({
            "metadata": { "labels": self.labels },
            "spec": { "taints": self.taints, "unschedulable": self.is_cordoned },
            "status": {
                "conditions": [{ "type": "Ready", "status": status, "message": self.not_ready }],
                "capacity": { GPU: self.gpus.to_string() },
            },
        });
        (
            Probe::Query(Site::ControlPlane, get_script(&path(name))),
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

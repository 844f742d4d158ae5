//! Node objects.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{ask, get, get_script, text};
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

/// Every node of the cluster. The whole objects of a large cluster would be tens of megabytes.
pub fn identities(host: &View<'_>) -> Result<Vec<Identity>, Halt> {
    let fields = r#"--output=jsonpath={range .items[*]}{.metadata.name}|{.status.nodeInfo.machineID}|{.status.addresses[?(@.type=="InternalIP")].address}{"\n"}{end}"#;
    let listing =
        ask(host, kubectl(["get", "nodes", "--allow-missing-template-keys", fields]))?.text();
    let identity = |line: &str| {
        let [name, machine_id, addresses] = line.split('|').collect::<Vec<_>>()[..] else {
            return None;
        };
        let addresses = addresses.split_whitespace().map(str::to_owned).collect();
        Some(Identity { name: name.into(), machine_id: machine_id.into(), addresses })
    };
    Ok(listing.lines().filter_map(identity).collect())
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
    Ok(all.split_whitespace().map(str::to_owned).collect())
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Node {
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<Taint>,
    /// Why it is not Ready, or `None` if it is.
    pub not_ready: Option<String>,
    pub is_cordoned: bool,
}

fn path(name: &str) -> String {
    format!("/api/v1/nodes/{name}")
}

impl Node {
    pub fn find(host: &View<'_>, name: &str) -> Result<Option<Self>, Halt> {
        Ok(get(host, &path(name))?.map(|object| Self::parse(&object)))
    }

    fn parse(object: &Value) -> Self {
        let items = |list: &Value| list.as_array().cloned().unwrap_or_default();
        let labels = object["metadata"]["labels"].as_object().into_iter().flatten();
        let ready = items(&object["status"]["conditions"])
            .into_iter()
            .find(|condition| condition["type"] == "Ready");
        Self {
            labels: labels.map(|(key, value)| (key.clone(), text(value))).collect(),
            taints: items(&object["spec"]["taints"])
                .iter()
                .filter_map(|taint| Taint::parse(taint).ok())
                .collect(),
            is_cordoned: object["spec"]["unschedulable"] == true,
            not_ready: match ready {
                Some(ready) if ready["status"] == "True" => None,
                Some(ready) => Some(text(&ready["message"])),
                None => Some("its kubelet has not reported yet".into()),
            },
        }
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
            "status": { "conditions": [{ "type": "Ready", "status": status, "message": self.not_ready }] },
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

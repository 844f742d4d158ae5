//! A few fields of every Node, since the whole objects of a large cluster would be tens of megabytes.
//!
//! The API server sends the client all of each Node however little is printed. So there is one table
//! with every field that a task may need, and the tasks that follow each other share it.

use serde::{Deserialize, Serialize};

use super::ask;
use crate::host::{Halt, View};
use crate::kube::actions::kubectl;
use crate::kube::proof::taint;

pub const PARTITION_LABEL: &str = "distribution.io/partition";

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

/// The client prints a missing field as nothing.
struct Row {
    identity: Identity,
    is_ready: bool,
    taint_keys: Vec<String>,
    partition: String,
    /// When the Node was created, in seconds since the epoch.
    created: Option<i64>,
    kernel: String,
    architecture: String,
    runtime: String,
    os: String,
}

fn rows(host: &View<'_>) -> Result<Vec<Row>, Halt> {
    let fields = [
        "{.metadata.name}",
        "{.status.nodeInfo.machineID}",
        r#"{.status.addresses[?(@.type=="InternalIP")].address}"#,
        r#"{.status.conditions[?(@.type=="Ready")].status}"#,
        "{.spec.taints[*].key}",
        &format!("{{.metadata.labels.{}}}", PARTITION_LABEL.replace('.', "\\.")),
        "{.metadata.creationTimestamp}",
        "{.status.nodeInfo.kernelVersion}",
        "{.status.nodeInfo.architecture}",
        "{.status.nodeInfo.containerRuntimeVersion}",
        // Only the last field may contain a `|`.
        "{.status.nodeInfo.osImage}",
    ];
    let output =
        format!(r#"--output=jsonpath={{range .items[*]}}{}{{"\n"}}{{end}}"#, fields.join("|"));
    let listing =
        ask(host, kubectl(["get", "nodes", "--allow-missing-template-keys", &output]))?.text();
    let row = |line: &str| {
        let mut values = line.splitn(fields.len(), '|');
        let mut next = || values.next().map(str::to_owned);
        Some(Row {
            identity: Identity { name: next()?, machine_id: next()?, addresses: words(&next()?) },
            is_ready: next()? == "True",
            taint_keys: words(&next()?),
            partition: next()?,
            created: next()?.parse().ok().map(jiff::Timestamp::as_second),
            kernel: next()?,
            architecture: next()?,
            runtime: next()?,
            os: next()?,
        })
    };
    Ok(listing.lines().filter_map(row).collect())
}

fn reported(field: &str) -> Option<String> {
    (!field.is_empty()).then(|| field.to_owned())
}

fn words(text: &str) -> Vec<String> {
    text.split_whitespace().map(str::to_owned).collect()
}

pub fn identities(host: &View<'_>) -> Result<Vec<Identity>, Halt> {
    Ok(rows(host)?.into_iter().map(|row| row.identity).collect())
}

/// Returns the names of the Nodes that the cluster lists as Ready.
pub fn ready_names(host: &View<'_>) -> Result<Vec<String>, Halt> {
    Ok(rows(host)?.into_iter().filter(|row| row.is_ready).map(|row| row.identity.name).collect())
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
    let (rows, control_plane) = (rows(host), control_plane_names(host));
    let (rows, control_plane) = (rows?, control_plane?);
    let system = |row: Row| {
        let runtime = row.runtime.split_once("://");
        System {
            os: reported(&row.os),
            kernel: reported(&row.kernel),
            architecture: reported(&row.architecture),
            runtime: runtime.and_then(|(name, _)| reported(name)),
            runtime_version: runtime.and_then(|(_, version)| reported(version)),
            is_control_plane: control_plane.contains(&row.identity.name),
            addresses: row.identity.addresses,
        }
    };
    Ok(rows.into_iter().map(system).collect())
}

/// Returns the nodes whose pods prove nothing about this one. They are unproven themselves, or in
/// another edge partition, which it need not reach.
pub fn unsuitable_peers(host: &View<'_>, node: &str) -> Result<Vec<String>, Halt> {
    let rows = rows(host)?;
    let own = rows.iter().find(|row| row.identity.name == node).map_or("", |row| &row.partition);
    let is_unsuitable = |row: &&Row| {
        row.taint_keys.iter().any(|key| key == taint::KEY)
            || !row.partition.is_empty() && row.partition != own
    };
    Ok(rows.iter().filter(is_unsuitable).map(|row| row.identity.name.clone()).collect())
}

pub fn count_in_partition(host: &View<'_>, name: &str) -> Result<u64, Halt> {
    Ok(rows(host)?.iter().filter(|row| row.partition == name).count() as u64)
}

/// Counts the nodes, this one included, that joined no more than an hour before it.
pub fn count_recent(host: &View<'_>, name: &str) -> Result<u64, Halt> {
    const AN_HOUR: i64 = 3600;
    let rows = rows(host)?;
    let own = rows.iter().find(|row| row.identity.name == name).and_then(|row| row.created);
    let times = rows.iter().filter_map(|row| row.created);
    Ok(times.filter(|created| *created >= own.unwrap_or(0) - AN_HOUR).count() as u64)
}

pub(super) const CONTROL_PLANE_LABELS: [&str; 2] =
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

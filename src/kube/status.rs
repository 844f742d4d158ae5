//! Compares the inventory with the cluster, for `enlist status`.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::certificates::Certificate;
use super::hosts::{self, Role};
use super::marks::Wanted;
use super::overview::{NodeState, Overview};
use super::rollout::Record;
use super::survey::{self, HostReport};
use super::version::Version;
use crate::engine::Outcome;
use crate::inventory::{HostId, Inventory};
use crate::render::jinja::to_text;

#[derive(Serialize)]
pub struct Status {
    pub distribution: String,
    pub api_server_versions: Vec<Version>,
    pub etcd: Option<String>,
    /// The certificate that ends first on the hosts that were read, with its host.
    pub first_certificate: Option<HostCertificate>,
    pub rollout: Option<Record>,
    pub nodes: Vec<Row>,
    pub differences: Vec<Difference>,
    /// A sentence for each thing that could not be compared.
    pub not_compared: Vec<String>,
}

#[derive(Serialize)]
pub struct HostCertificate {
    pub host: String,
    #[serde(flatten)]
    pub certificate: Certificate,
}

/// A host, a Node, or both. A field about the Node is empty if there is none.
#[derive(Default, Serialize)]
pub struct Row {
    pub host: Option<String>,
    pub node: Option<String>,
    pub role: &'static str,
    pub ready: bool,
    pub cordoned: bool,
    pub unproven: bool,
    pub in_maintenance: bool,
    pub kubelet: Option<Version>,
    pub runtime: Option<String>,
    /// It is `None` unless the host was read.
    pub reboot_pending: Option<bool>,
}

#[derive(Serialize)]
pub struct Difference {
    pub kind: &'static str,
    /// A host, a Node, or `cluster`.
    pub subject: String,
    /// It continues a sentence that starts with the subject.
    pub text: String,
}

/// What `kube_host_status` registers.
#[derive(Serialize, Deserialize)]
pub struct HostStatus {
    pub certificate: Option<Certificate>,
    pub reboot_reasons: Option<Vec<String>>,
}

impl Status {
    /// `limit` has the hosts to show, if that is not all of them.
    pub fn of(overview: &Overview, outcome: &Outcome, limit: Option<&[HostId]>) -> Self {
        let inventory = &outcome.variables.inventory;
        let mut status = Self {
            distribution: overview.distribution.clone(),
            api_server_versions: overview.versions.iter().copied().collect(),
            etcd: overview.etcd.as_ref().map(|etcd| etcd.summary.clone()),
            first_certificate: None,
            rollout: overview.rollout.clone(),
            nodes: Vec::new(),
            differences: Vec::new(),
            not_compared: Vec::new(),
        };
        status.compare_cluster(overview);
        let limit: Option<HashSet<_>> = limit.map(|hosts| hosts.iter().collect());
        let (pairs, unlisted) = pair(overview, outcome, &hosts::of_nodes(inventory));
        for (host, node) in
            pairs.into_iter().filter(|(it, _)| limit.as_ref().is_none_or(|all| all.contains(it)))
        {
            status.add_host(host, node, overview.version(), outcome);
        }
        for node in unlisted.into_iter().filter(|_| limit.is_none()) {
            status.differ("not-listed", &node.name, "is a Node that the inventory does not list");
            status.compare_node(&node.name, node, overview.version());
            status.nodes.push(Row::of(node));
        }
        status
    }

    fn differ(&mut self, kind: &'static str, subject: &str, text: impl Into<String>) {
        self.differences.push(Difference { kind, subject: subject.into(), text: text.into() });
    }

    fn compare_cluster(&mut self, overview: &Overview) {
        if overview.versions.len() > 1 {
            self.differ("version", "cluster", "has API servers of several versions");
        }
        for fault in overview.etcd.iter().flat_map(|etcd| &etcd.faults) {
            self.differ("etcd", "cluster", format!("has a fault: {fault}"));
        }
        if let Some(record) = &overview.rollout {
            self.differ("rollout", "cluster", format!("has an unfinished rollout: {record}"));
        }
    }

    fn add_host(
        &mut self,
        host: HostId,
        node: Option<&NodeState>,
        version: Version,
        outcome: &Outcome,
    ) {
        let inventory: &Inventory = &outcome.variables.inventory;
        let name = inventory.name(host);
        let is_listed_for_control_plane = hosts::runs_api_server(inventory, host);
        let listed_role = Role::of(is_listed_for_control_plane).word();
        let mut row = node.map_or(Row { role: listed_role, ..Row::default() }, Row::of);
        row.host = Some(name.into());
        if let Some(HostStatus { certificate, reboot_reasons }) =
            survey::variable(outcome, host, "host_status")
        {
            self.note_certificate(name, certificate);
            row.reboot_pending = reboot_reasons.as_ref().map(|reasons| !reasons.is_empty());
            if let Some(reasons) = reboot_reasons.filter(|reasons| !reasons.is_empty()) {
                self.differ("reboot", name, format!("needs a reboot: {}", reasons.join("; ")));
            }
        }
        match node {
            None => self.differ("no-node", name, "is not a Node"),
            Some(node) => {
                if row.role != listed_role {
                    self.differ(
                        "role",
                        name,
                        format!("is listed as {listed_role}, and its Node is {}", row.role),
                    );
                }
                self.compare_node(name, node, version);
                self.compare_marks(
                    name,
                    node,
                    Wanted::of_host(&survey::renderer(outcome, host)).ok(),
                );
            }
        }
        self.nodes.push(row);
    }

    fn note_certificate(&mut self, host: &str, certificate: Option<Certificate>) {
        let Some(certificate) = certificate else { return };
        if certificate.ends_soon() {
            self.differ(
                "certificate",
                host,
                format!("needs new certificates: {}", certificate.describe()),
            );
        }
        if self
            .first_certificate
            .as_ref()
            .is_none_or(|first| certificate.ends < first.certificate.ends)
        {
            self.first_certificate = Some(HostCertificate { host: host.into(), certificate });
        }
    }

    fn compare_node(&mut self, name: &str, node: &NodeState, cluster: Version) {
        if let Some(why) = &node.not_ready {
            self.differ("not-ready", name, format!("is not Ready: {why}"));
        }
        if node.maintenance.is_some() {
            self.differ("maintenance", name, "is in a maintenance that has not finished");
        } else if node.is_unproven {
            self.differ("unproven", name, "is unproven, and gets no work");
        } else if node.is_cordoned {
            self.differ("cordoned", name, "is cordoned");
        }
        if let Some(kubelet) = node.kubelet.filter(|kubelet| *kubelet != cluster) {
            let skew =
                kubelet.skew_fault(cluster).map(|why| format!(", {why}")).unwrap_or_default();
            self.differ(
                "version",
                name,
                format!("runs kubelet {kubelet} in a cluster of {cluster}{skew}"),
            );
        }
    }

    fn compare_marks(&mut self, name: &str, node: &NodeState, wanted: Option<Wanted>) {
        let Some(wanted) = wanted else {
            return self.not_compared.push(format!(
                "the labels and taints of {name} were not compared, since they need its facts or are not valid; `enlist sync --check` compares them"
            ));
        };
        for difference in wanted.pruning(&node.managed).differences(&node.labels, &node.taints) {
            self.differ("marks", name, difference.describe());
        }
    }
}

impl Row {
    fn of(node: &NodeState) -> Self {
        Self {
            host: None,
            node: Some(node.name.clone()),
            role: Role::of(node.is_control_plane).word(),
            ready: node.not_ready.is_none(),
            cordoned: node.is_cordoned,
            unproven: node.is_unproven,
            in_maintenance: node.maintenance.is_some(),
            kubelet: node.kubelet,
            runtime: node.runtime.clone(),
            reboot_pending: None,
        }
    }
}

pub type Pairs<'a> = Vec<(HostId, Option<&'a NodeState>)>;

/// Gives each host its Node, and returns the Nodes that are left. A host that was read knows its
/// own. Any other is matched by its name, then its address, and then its name without the domain.
pub fn pair<'a>(
    overview: &'a Overview,
    outcome: &Outcome,
    hosts: &[HostId],
) -> (Pairs<'a>, Vec<&'a NodeState>) {
    let mut by_key: HashMap<&str, &NodeState> = HashMap::new();
    for node in &overview.nodes {
        by_key.extend(node.addresses().map(|address| (address.as_str(), node)));
    }
    for node in &overview.nodes {
        by_key.entry(node.name.split('.').next().unwrap_or_default()).or_insert(node);
        by_key.insert(&node.name, node);
    }
    let keys = |host: &HostId| -> [Option<String>; 4] {
        if let Some(HostReport { status, .. }) = HostReport::of(outcome, *host) {
            return [status.node.filter(|_| status.is_member), None, None, None];
        }
        let mut names = survey::node_name(outcome, *host).spellings().into_iter();
        let renderer = survey::renderer(outcome, *host);
        let address = |name| Some(to_text(&renderer.variable(name).ok()??.0).to_lowercase());
        [None, names.next(), address("node_ip").or_else(|| address("ansible_host")), names.next()]
    };
    let keys = Vec::from_iter(hosts.iter().map(keys));
    let (mut pairs, mut taken) =
        (Pairs::from_iter(hosts.iter().map(|it| (*it, None))), HashSet::new());
    for rank in 0..4 {
        for ((_, own), keys) in pairs.iter_mut().zip(&keys).filter(|((_, own), _)| own.is_none()) {
            let found = keys[rank].as_deref().and_then(|key| by_key.get(key)).copied();
            *own = found.filter(|node| taken.insert(&node.name));
        }
    }
    (pairs, overview.nodes.iter().filter(|node| !taken.contains(&node.name)).collect())
}

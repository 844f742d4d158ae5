//! The cluster at a glance, as `kube_overview` registers it for `import`, `status` and the rollouts.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::actions::Taint;
use super::api::metadata::Labels;
use super::api::node::Node;
use super::distribution::{Distribution, refuse_unsupported_cluster};
use super::etcd::Etcd;
use super::marks::Managed;
use super::rollout::{Maintenance, Record};
use super::version::Version;
use crate::host::{Halt, View};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Overview {
    pub distribution: String,
    pub can_be_upgraded: bool,
    /// These are the versions of the API servers that answer.
    pub versions: BTreeSet<Version>,
    pub nodes: Vec<NodeState>,
    /// It is `None` if the control plane does not run as static pods.
    pub etcd: Option<EtcdState>,
    pub rollout: Option<Record>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct NodeState {
    pub name: String,
    pub is_control_plane: bool,
    pub not_ready: Option<String>,
    pub is_cordoned: bool,
    pub is_unproven: bool,
    pub maintenance: Option<Maintenance>,
    pub kubelet: Option<Version>,
    pub runtime: Option<String>,
    pub internal_addresses: Vec<String>,
    pub external_addresses: Vec<String>,
    pub has_provider: bool,
    pub labels: Labels,
    pub taints: Vec<Taint>,
    pub managed: Managed,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct EtcdState {
    pub summary: String,
    pub faults: Vec<String>,
}

impl Overview {
    pub fn read(host: &View<'_>) -> Result<Self, Halt> {
        let (distribution, supported) =
            (Distribution::detect(host), refuse_unsupported_cluster(host));
        let (versions, nodes) = (Version::of_api_servers(host), Node::summaries(host));
        let (etcd, rollout) = (Etcd::read(host), Record::read(host));
        let layout = supported.and(distribution)?.layout();
        let (distribution, can_be_upgraded) =
            (layout.title.to_owned(), layout.supports_control_plane);
        let nodes = Vec::from_iter(nodes?.all()?.into_iter().map(NodeState::of));
        let etcd = match etcd {
            // An etcd that cannot be asked must not hide the rest.
            Err(Halt::Refuse(why)) => {
                Some(EtcdState { summary: "not known".into(), faults: vec![why] })
            }
            etcd => etcd?.map(|etcd| EtcdState::of(&etcd, &nodes)),
        };
        Ok(Self {
            distribution,
            can_be_upgraded,
            versions: versions?,
            nodes,
            etcd,
            rollout: rollout?,
        })
    }

    /// Returns the version of the newest API server. The others differ only during an upgrade.
    pub fn version(&self) -> Version {
        self.versions.last().copied().unwrap_or_default()
    }
}

impl NodeState {
    fn of((name, node): (String, Node)) -> Self {
        Self {
            name,
            is_control_plane: node.is_control_plane(),
            is_unproven: node.is_unproven(),
            not_ready: node.not_ready,
            is_cordoned: node.is_cordoned,
            maintenance: node.maintenance,
            kubelet: node.machine.kubelet_version.as_deref().and_then(Version::parse),
            runtime: node.machine.runtime,
            internal_addresses: node.internal_addresses,
            external_addresses: node.external_addresses,
            has_provider: node.has_provider,
            labels: node.labels,
            taints: node.taints,
            managed: node.managed,
        }
    }

    pub fn addresses(&self) -> impl Iterator<Item = &String> {
        self.internal_addresses.iter().chain(&self.external_addresses)
    }

    pub fn zone(&self) -> Option<&str> {
        let keys = ["topology.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/zone"];
        keys.iter().find_map(|key| self.labels.get(*key)).map(String::as_str)
    }
}

impl EtcdState {
    fn of(etcd: &Etcd, nodes: &[NodeState]) -> Self {
        let mut faults = Vec::from_iter(etcd.alarms());
        for member in &etcd.members {
            let has_node = nodes.iter().any(|it| member.is_on(&it.name, &it.internal_addresses));
            if !member.is_healthy_voter() {
                faults.push(format!("etcd's member {member}"));
            } else if etcd.is_stacked && !has_node {
                faults.push(format!("etcd's member {} has no Node", member.label()));
            }
        }
        let leader = etcd.members.iter().find(|member| member.is_leader());
        let leader = leader.map(|it| format!("; {} leads", it.label())).unwrap_or_default();
        Self { summary: format!("{}{leader}", etcd.quorum()), faults }
    }
}

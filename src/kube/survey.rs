//! Reads what `playbooks/survey.yml` has registered: the cluster's Nodes, and each host's status.

use std::sync::Arc;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::api::node::Identity;
use super::membership::MemberStatus;
use super::node_name::NodeName;
use super::overview::Overview;
use crate::engine::Outcome;
use crate::inventory::HostId;
use crate::render::Renderer;

/// What `kube_member` registers with `list`.
#[derive(Deserialize)]
pub struct NodeList {
    pub nodes: Vec<Identity>,
    /// The names of the control-plane Nodes.
    pub control_plane: Vec<String>,
    /// The names of the Nodes that the cluster lists as Ready.
    pub ready: Vec<String>,
    /// The machines of a stacked etcd's members, if the survey has asked for them.
    #[serde(default)]
    pub etcd_members: Vec<Identity>,
}

/// What `kube_member` registers for a host.
#[derive(Default, Deserialize)]
pub struct HostReport {
    #[serde(rename = "standing")]
    pub status: MemberStatus,
    pub not_ready: Option<String>,
    pending_hooks: Vec<String>,
}

impl NodeList {
    /// Returns the cluster's answer, if it gave one.
    pub fn of(outcome: &Outcome) -> Option<Self> {
        let mut hosts = outcome.variables.inventory.members("control_plane")?.iter();
        hosts.find_map(|host| variable(outcome, *host, "cluster_nodes"))
    }
}

impl HostReport {
    /// Returns `None` if the host was not asked, or did not answer.
    pub fn of(outcome: &Outcome, host: HostId) -> Option<Self> {
        variable(outcome, host, "membership")
    }

    /// Says why a proven member has to stay in its group of new hosts, where a scale-up still reaches it.
    pub fn unfinished(&self) -> Option<String> {
        let not_ready = self.not_ready.iter().map(|why| format!("its node is not Ready: {why}"));
        let pending =
            |hook| format!("its {hook} hook is pending, and `enlist scaleup` will run it");
        let reasons: Vec<String> =
            self.pending_hooks.iter().map(pending).chain(not_ready).collect();
        (!reasons.is_empty()).then(|| reasons.join("; "))
    }
}

/// Returns what `playbooks/overview.yml` has read of the cluster, if that answered.
pub fn overview(outcome: &Outcome) -> Option<Overview> {
    #[derive(Deserialize)]
    struct Registered {
        cluster: Overview,
    }
    let mut hosts = outcome.variables.inventory.members("control_plane")?.iter();
    hosts.find_map(|host| variable::<Registered>(outcome, *host, "overview")).map(|it| it.cluster)
}

/// Returns a host's variable as the run left it, if it is set and has this shape.
pub fn variable<T: DeserializeOwned>(outcome: &Outcome, host: HostId, name: &str) -> Option<T> {
    let (value, _) = renderer(outcome, host).variable(name).ok()??;
    serde_json::from_value(value).ok()
}

/// Returns the Node's name as the preflight settled it, if the run got that far.
pub fn checked_name(outcome: &Outcome, host: HostId) -> Option<String> {
    #[derive(serde::Deserialize)]
    struct NodeInfo {
        name: String,
    }
    variable::<NodeInfo>(outcome, host, "node_info").map(|info| info.name)
}

/// Returns what the inventory says about the name of a host's Node. A setting that cannot be
/// rendered without the host's facts says nothing.
pub fn node_name(outcome: &Outcome, host: HostId) -> NodeName {
    let renderer = renderer(outcome, host);
    NodeName::of_host(&renderer).unwrap_or_else(|_| NodeName::unset(renderer.host_name()))
}

pub fn renderer(outcome: &Outcome, host: HostId) -> Renderer {
    Renderer::new(&outcome.variables, host, &Arc::default())
}

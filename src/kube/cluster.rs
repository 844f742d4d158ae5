//! What a new node has to match, as read from the cluster.

use std::collections::BTreeSet;

use super::actions::kubectl;
use super::api;
use super::endpoint::Endpoint;
use super::version::Version;
use crate::host::{Halt, View};

/// Every distribution fills in all of these. A setting that it does not have for the cluster as a
/// whole is `None` or empty.
pub struct Description {
    /// One line for the operator.
    pub summary: String,
    pub version: Version,
    pub endpoint: Endpoint,
    pub cgroup_driver: Option<String>,
    pub image_repository: Option<String>,
    pub sandbox_image: Option<String>,
    /// The URL at which kube-proxy reaches the API server, which need not be the endpoint.
    pub kube_proxy_server: Option<String>,
    pub kube_proxy_images: Vec<String>,
    /// The images of the other DaemonSets that run on every node.
    pub daemon_images: Vec<String>,
    pub allows_swap: bool,
    pub network_plugins: Vec<&'static str>,
    pub node_port_range: Option<String>,
    pub pod_subnets: Vec<String>,
    pub service_subnets: Vec<String>,
    pub dns_domain: Option<String>,
}

/// Returns the network plugin that a DaemonSet of this name runs.
pub fn network_plugin_of(daemon_set: &str) -> Option<&'static str> {
    const PREFIXES: [(&str, &str); 4] = [
        ("calico-node", "calico"),
        ("canal", "flannel"),
        ("kube-flannel", "flannel"),
        ("cilium", "cilium"),
    ];
    let known = PREFIXES.into_iter().find(|(prefix, _)| daemon_set.starts_with(prefix));
    known.map(|(_, plugin)| plugin).or((daemon_set == "sdn").then_some("openshift-sdn"))
}

/// Returns the network plugins that the cluster runs, judging by the names of its DaemonSets.
pub fn network_plugins(host: &View<'_>) -> Result<Vec<&'static str>, Halt> {
    let request = kubectl(["get", "daemonsets", "--all-namespaces", "--output=name"]);
    let listing = api::ask(host, request)?.text();
    let names = listing.lines().filter_map(|line| line.rsplit('/').next());
    let plugins: BTreeSet<_> = names.filter_map(network_plugin_of).collect();
    Ok(plugins.into_iter().collect())
}

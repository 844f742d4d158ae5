//! OKD 3.11, the community build of OpenShift 3.
//!
//! Its join has four steps, each a module. Each reads how far the host has come, so a run that was
//! interrupted resumes where it stopped.

mod bootstrap;
mod client;
mod credentials;
mod join;
mod node_config;
mod serving;

use std::time::Duration;

use serde::Deserialize;

use self::bootstrap::Bootstrap;
use self::node_config::NodeConfig;
use super::{Candidate, Layout, NodeCheck, PartialJoin, Support};
use crate::host::{Halt, View};
use crate::kube::api::csr::node_user;
use crate::kube::api::get;
use crate::kube::api::version::ServerVersion;
use crate::kube::cluster::{self, Description};
use crate::kube::endpoint::Endpoint;
use crate::kube::system::System;
use crate::kube::version::Version;
use crate::modules::Module;

const LAYOUT: Layout = Layout {
    title: "OKD 3.11",
    join_template: "okd-join",
    join_module: "okd_join",
    admin_kubeconfig: "/etc/origin/master/admin.kubeconfig",
    client: "oc",
    control_plane_files: &["/etc/origin/master/master-config.yaml"],
    static_pod_folders: &[],
    control_plane_certificates: &[],
    unfinished_join: None,
    kubelet_unit: "origin-node",
    other_kubelet_units: &["atomic-openshift-node"],
    kubelet_kubeconfig: "/etc/origin/node/node.kubeconfig",
    bootstrap_kubeconfig: "/etc/origin/node/bootstrap.kubeconfig",
    ca_certificate: "/etc/origin/node/client-ca.crt",
    kubelet_config: "/etc/origin/node/node.kubeconfig",
    kubelet_flags_file: None,
    kubelet_root: "/var/lib/origin/openshift.local.volumes",
    volume_folders: &["/var/lib/origin/openshift.local.volumes"],
    reset_command: None,
    node_state: &[
        ("/var/lib/origin", &["openshift.local.volumes"]),
        ("/etc/origin/openvswitch", &["conf.db", ".conf.db.~lock~", "system-id.conf"]),
        (
            "/etc/origin/node",
            &[
                "node.kubeconfig",
                "bootstrap.kubeconfig",
                "client-ca.crt",
                "node-config.yaml",
                "bootstrap-node-config.yaml",
                "volume-config.yaml",
                "tmp",
                "pods/",
                "certificates/enlist.key",
                "certificates/enlist.csr*",
                "certificates/kubelet-client-*.pem",
                "certificates/kubelet-server-*.pem",
            ],
        ),
    ],
    required_runtime: Some("docker"),
    // Other projects force a node selector on their pods, which a new node may not match.
    probe_namespace: "openshift-node",
    supports_control_plane: false,
    supports_roles: false,
    // The controller has to approve the node's certificate requests.
    supports_scripts: false,
};

/// The configuration that a node uses until the cluster has given it `node-config.yaml`.
const BOOTSTRAP_CONFIG: &str = "/etc/origin/node/bootstrap-node-config.yaml";

/// `/version` has the version of the Kubernetes inside OpenShift.
const VERSION_PATH: &str = "/version/openshift";

pub(super) struct Okd3;

impl Support for Okd3 {
    fn layout(&self) -> &'static Layout {
        &LAYOUT
    }

    fn modules(&self) -> &'static [&'static Module] {
        &[
            &bootstrap::OKD_BOOTSTRAP,
            &client::OKD_CLIENT_CSR,
            &join::OKD_JOIN,
            &serving::OKD_SERVING_CSR,
        ]
    }

    fn owns_cluster(&self, host: &View<'_>) -> Result<bool, Halt> {
        Ok(get::<ServerVersion>(host, VERSION_PATH)?.is_some())
    }

    fn endpoint(&self, host: &View<'_>) -> Result<Endpoint, Halt> {
        Ok(Bootstrap::read(host)?.endpoint)
    }

    /// The kubelet's settings differ between node groups, so [`Self::check_node`] reads those.
    fn describe(&self, host: &View<'_>) -> Result<Description, Halt> {
        let (version, endpoint) = (version(host), self.endpoint(host));
        let (plugins, network) = (cluster::network_plugins(host), ClusterNetwork::read(host));
        let (version, endpoint, network) = (version?, endpoint?, network?);
        Ok(Description {
            summary: format!("OKD {version} at {}", endpoint.address()),
            version,
            endpoint,
            cgroup_driver: None,
            image_repository: None,
            sandbox_image: None,
            kube_proxy_server: None,
            kube_proxy_images: Vec::new(),
            daemon_images: Vec::new(),
            allows_swap: true,
            network_plugins: plugins?,
            node_port_range: None,
            pod_subnets: network.cluster_networks.into_iter().map(|it| it.cidr).collect(),
            service_subnets: Vec::from_iter(network.service_network),
            dns_domain: None,
        })
    }

    fn check_node(&self, host: &View<'_>, node: &Candidate<'_>) -> Result<NodeCheck, Halt> {
        /// X.509 limits a common name to this length, and openssl enforces that in a request.
        const LONGEST_USER: usize = 64;
        let mut check = NodeCheck::default();
        check.findings.extend(node.system.into_iter().flat_map(|it| unsupported_in(it, node.name)));
        let Some(group) = node.group else { return Ok(check) };
        if node_user(node.name).len() > LONGEST_USER {
            let longest = LONGEST_USER - node_user("").len();
            check.findings.push(format!(
                "its name is too long for a certificate, which allows at most {longest} characters"
            ));
        }
        match NodeConfig::of_group(host, group)? {
            Ok(config) => {
                if config.labels_a_master() {
                    check.warnings.push(format!(
                        "the node group {group} labels this node a master, so the masters' pods \
                         will be sent to it; a worker's group is usually node-config-compute"
                    ));
                }
                check.settings = vec![
                    ("group", group.into()),
                    ("cgroup_driver", config.cgroup_driver().into()),
                    ("dns_domain", config.dns_domain().into()),
                ];
            }
            Err(why) => check.findings.push(why),
        }
        Ok(check)
    }

    fn after_partial_join(&self, _: &View<'_>) -> Result<PartialJoin, Halt> {
        Ok(PartialJoin::Resumes)
    }
}

/// The pod and service ranges, which only OpenShift's own SDN publishes.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClusterNetwork {
    #[serde(default)]
    cluster_networks: Vec<PodRange>,
    service_network: Option<String>,
}

#[derive(Deserialize)]
struct PodRange {
    #[serde(rename = "CIDR")]
    cidr: String,
}

impl ClusterNetwork {
    fn read(host: &View<'_>) -> Result<Self, Halt> {
        Ok(get(host, "/apis/network.openshift.io/v1/clusternetworks/default")?.unwrap_or_default())
    }
}

fn version(host: &View<'_>) -> Result<Version, Halt> {
    let reported = ServerVersion::read(host, VERSION_PATH)?.git_version;
    let version = Version::parse(&reported).filter(|version| matches!(version, Version(3, 11, _)));
    version.ok_or_else(|| {
        Halt::Refuse(format!(
            "this cluster runs OpenShift `{reported}`, and only OKD 3.11 is supported"
        ))
    })
}

fn not_yet(waiting_for: &str, timeout: Duration) -> Halt {
    Halt::NotYet { waiting_for: waiting_for.into(), interval: Duration::from_secs(1), timeout }
}

/// Returns what OKD cannot do for this host. `name` is empty if the host has no valid node name.
fn unsupported_in(system: &System, name: &str) -> Vec<String> {
    let mut findings = Vec::new();
    if !system.node_ip.is_empty() {
        findings.push("`node_ip` works only with kubeadm".into());
    }
    if system.os_family == "Debian" {
        findings.push("OKD is packaged only as RPMs".into());
    }
    if !name.is_empty() && !name.eq_ignore_ascii_case(&system.host_name) {
        findings
            .push("OKD names a node after its host; set `node_hostname`, not `node_name`".into());
    }
    findings
}

#[cfg(test)]
mod tests {
    #[test]
    fn okd_takes_only_an_rpm_host_under_its_own_name_and_address() {
        let findings = |changes, name| {
            super::unsupported_in(&super::System::example(&changes), name).join("; ")
        };
        assert_eq!(findings(serde_json::json!({}), "node6"), "");
        assert!(findings(serde_json::json!({}), "other").contains("set `node_hostname`"));
        assert_eq!(
            findings(serde_json::json!({ "os_family": "Debian", "node_ip": "10.0.0.6" }), "node6"),
            "`node_ip` works only with kubeadm; OKD is packaged only as RPMs"
        );
    }
}

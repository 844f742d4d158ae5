//! `kube_cluster`: reads what a new node must match. It changes nothing.

use serde_json::json;

use crate::host::{Halt, View};
use crate::kube::api::daemon_set::DaemonSet;
use crate::kube::distribution::okd3 as okd;
use crate::kube::info::{self, Flavour};
use crate::kube::proof::taint;
use crate::modules::{Decision, Module, Resource, Work};

pub const KUBE_CLUSTER: Module = Module {
    names: &["kube_cluster"],
    about: "Read the cluster's version, endpoint, networks and kubelet settings",
    params: &[],
    build: |_| Work::on_host(Cluster),
};

struct Cluster;

impl Resource for Cluster {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let flavour = info::flavour(host)?;
        if flavour == Flavour::Okd3 {
            return describe_okd(host);
        }
        let (version, endpoint, settings) =
            (info::version(host), info::endpoint(host), info::cluster_configuration(host));
        let (version, endpoint, settings) = (version?, endpoint?, settings?);
        let plugins = info::network_plugins(host);
        let daemons = DaemonSet::list(host);
        let node_ports = info::api_server_flag(&settings, "service-node-port-range");
        let repository = settings["imageRepository"].as_str().unwrap_or_default();
        let (kubelet, sandbox_image) = (
            info::kubelet_configuration(host, version),
            info::sandbox_image(host, version, repository),
        );
        let (kubelet, sandbox_image, daemons) = (kubelet?, sandbox_image?, daemons?.readable());
        let images = |of_proxy: bool| {
            let sets =
                daemons.iter().filter(|set| (set.name() == "kube-system/kube-proxy") == of_proxy);
            sets.flat_map(DaemonSet::images_for_any_node).collect::<Vec<_>>()
        };
        // This is the kubelet's own default. kubeadm writes its `systemd` out.
        let cgroup_driver = kubelet["cgroupDriver"].as_str().unwrap_or("cgroupfs");
        let subnets = |key: &str| {
            let listed =
                settings["networking"][key].as_str().unwrap_or_default().split(',').map(str::trim);
            listed.filter(|subnet| !subnet.is_empty()).collect::<Vec<_>>()
        };
        let summary = format!(
            "Kubernetes {version} at {}, with the {cgroup_driver} cgroup driver",
            endpoint.address()
        );
        Ok(Decision { is_message: true, ..Decision::unchanged(summary) }
            .pin(&endpoint.authority)
            .result("flavour", json!(flavour))
            .result("version", version.to_string())
            .result("endpoint", endpoint.address())
            .result("cgroup_driver", cgroup_driver)
            .result("image_repository", repository)
            .result("sandbox_image", sandbox_image)
            .result("kube_proxy_images", images(true))
            .result("daemon_images", images(false))
            .result("allows_swap", kubelet["failSwapOn"] == false)
            .result("network_plugins", plugins?)
            .result("node_port_range", node_ports.unwrap_or("30000-32767"))
            .result("pod_subnets", subnets("podSubnet"))
            .result("service_subnets", subnets("serviceSubnet"))
            .result("dns_domain", settings["networking"]["dnsDomain"].clone()))
    }

    fn looks_ahead(&self) -> bool {
        false
    }

    fn for_script(&self, host: &View<'_>) -> Result<Decision, Halt> {
        self.decide(host)
    }
}

/// The kubelet's settings differ by node group, so `kube_preflight` reads them.
fn describe_okd(host: &View<'_>) -> Result<Decision, Halt> {
    let (version, endpoint) = (okd::version(host), info::endpoint(host));
    let plugins = info::network_plugins(host);
    let subnets = okd::subnets(host);
    let (version, endpoint, (pods, services)) = (version?, endpoint?, subnets?);
    let (authority, endpoint) = (&endpoint.authority, endpoint.address());
    Ok(Decision { is_message: true, ..Decision::unchanged(format!("OKD {version} at {endpoint}")) }
        .pin(authority)
        .result("flavour", json!(Flavour::Okd3))
        .result("version", version.to_string())
        .result("endpoint", endpoint)
        .result("network_plugins", plugins?)
        .result("hold_taint", taint::unproven().to_string())
        .result("pod_subnets", pods)
        .result("service_subnets", services)
        .result("allows_swap", true))
}

#[cfg(test)]
mod tests {
    use base64::Engine;

    use super::*;
    use crate::modules::testing::TestHost;
    use crate::remote::Reply;

    #[test]
    fn the_oldest_api_server_that_answers_sets_the_version() {
        let version = |text: &str| json!({ "gitVersion": text }).to_string();
        let data = |key: &str, yaml: &str| {
            json!({ "metadata": { "name": "a" }, "data": { key: yaml } }).to_string()
        };
        let authority = base64::prelude::BASE64_STANDARD.encode("ca");
        let servers = ["10.0.0.1", "10.0.0.2", "fd00::3"].map(|ip| json!({ "ip": ip }));
        let mut host = TestHost::new();
        for (part, reply) in [
            ("echo kubeadm", "kubeadm".to_owned()),
            ("/version", version("v1.34.3")),
            ("https://10.0.0.2:6443", version("v1.33.10")),
            ("https://[fd00::3]:6443", String::new()),
            (
                "endpoints/kubernetes",
                json!({ "subsets": [{ "addresses": servers, "ports": [{ "port": 6443 }] }] })
                    .to_string(),
            ),
            (
                "cluster-info",
                data(
                    "kubeconfig",
                    &format!(
                        "clusters: [cluster: {{server: 'https://api:443', certificate-authority-data: {authority}}}]"
                    ),
                ),
            ),
            (
                "kubeadm-config",
                data(
                    "ClusterConfiguration",
                    "apiServer: {extraArgs: {service-node-port-range: 80-90}}",
                ),
            ),
            ("kubelet-config", data("kubelet", "{}")),
            ("images list", String::new()),
            ("daemonsets", "daemonset.apps/canal\ndaemonset.apps/kube-proxy\n".to_owned()),
            ("apps/v1/daemonsets", r#"{"items": []}"#.to_owned()),
        ] {
            host.answer(part, Reply::success(reply));
        }
        let result = host.plan("kube_cluster: {}").unwrap().result;
        let read = json!([result["version"], result["node_port_range"], result["network_plugins"]]);
        assert_eq!(read, json!(["1.33.10", "80-90", ["flannel"]]));
    }
}

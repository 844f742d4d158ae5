//! `kube_cluster`: reads what a new node must match. It changes nothing.

use serde_json::json;

use crate::host::{Halt, View};
use crate::kube::cluster::Description;
use crate::kube::distribution::{Distribution, refuse_unsupported_cluster};
use crate::kube::proof::taint;
use crate::modules::{Decision, Module, ModuleKind, Resource, Shown, Work};

pub const KUBE_CLUSTER: Module = Module {
    names: &["kube_cluster"],
    about: "Read the cluster's version, endpoint, networks and kubelet settings",
    params: &[],
    kind: ModuleKind::Resource,
    shown: Shown::NOTHING,
    build: |_| Work::on_host(Cluster),
};

struct Cluster;

impl Resource for Cluster {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let distribution = Distribution::detect(host)?;
        let (supported, description) =
            (refuse_unsupported_cluster(host), distribution.describe(host));
        supported?;
        let Description {
            summary,
            version,
            endpoint,
            cgroup_driver,
            image_repository,
            sandbox_image,
            kube_proxy_server,
            kube_proxy_images,
            daemon_images,
            allows_swap,
            network_plugins,
            node_port_range,
            pod_subnets,
            service_subnets,
            dns_domain,
        } = description?;
        Ok(Decision { is_message: true, ..Decision::unchanged(summary) }
            .pin(&endpoint.authority)
            .result("flavour", json!(distribution))
            .result("version", version.to_string())
            .result("endpoint", endpoint.address())
            .result("cgroup_driver", cgroup_driver)
            .result("image_repository", image_repository)
            .result("sandbox_image", sandbox_image)
            .result("kube_proxy_server", kube_proxy_server)
            .result("kube_proxy_images", kube_proxy_images)
            .result("daemon_images", daemon_images)
            .result("allows_swap", allows_swap)
            .result("network_plugins", network_plugins)
            .result("node_port_range", node_port_range)
            .result("pod_subnets", pod_subnets)
            .result("service_subnets", service_subnets)
            .result("dns_domain", dns_domain)
            .result("hold_taint", taint::unproven().to_string())
            .result("probe_namespace", distribution.layout().probe_namespace))
    }

    fn looks_ahead(&self) -> bool {
        false
    }

    fn for_script(&self, host: &View<'_>) -> Result<Decision, Halt> {
        self.decide(host)
    }
}

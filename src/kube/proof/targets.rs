//! What the probe connects to. Each inner error says why the cluster has no such target.

use crate::host::{Halt, View};
use crate::kube::api::metadata::Named;
use crate::kube::api::pod::Pod;
use crate::kube::api::service::{Endpoints, Service};
use crate::kube::api::{list, node};

/// Checks that the cluster has DNS. Without this, a new cluster's first worker would fail the DNS
/// check for ever, since the DNS pods wait for that worker.
pub fn cluster_dns(host: &View<'_>) -> Result<Result<(), String>, Halt> {
    const DNS_PORT: u16 = 53;
    let (services, api) = (Service::in_namespace(host, "kube-system"), Service::of_the_api(host));
    let (services, api) = (services?.readable(), api?);
    // OKD's masters answer DNS behind the API's own Service.
    if api.is_some_and(|api| api.has_port(DNS_PORT)) {
        return Ok(Ok(()));
    }
    let is_cluster_dns = |service: &&Service| {
        let metadata = &service.metadata;
        let mut names = [&metadata.name].into_iter().chain(metadata.labels.get("k8s-app"));
        service.has_port(DNS_PORT) && names.any(|it| it == "kube-dns" || it == "coredns")
    };
    let Some(service) = services.iter().find(is_cluster_dns) else {
        return Ok(Err("the cluster has no DNS Service".into()));
    };
    let name = &service.metadata.name;
    let endpoints = Endpoints::find(host, "kube-system", name)?;
    let is_served = endpoints.is_none_or(|it| it.ready_addresses().next().is_some());
    Ok(if is_served { Ok(()) } else { Err(format!("the Service {name} has no ready pod")) })
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Peer {
    /// It looks like `kube-system/coredns-1 on cp1`.
    pub label: String,
    pub address: String,
    pub port: u16,
}

/// Chooses pods that already run, so that the proof starts nothing on an existing node. One answer
/// is enough, but there are several in case one refuses for reasons of its own.
pub fn peers(host: &View<'_>, node: &str) -> Result<Result<Vec<Peer>, String>, Halt> {
    let query =
        format!("pods?limit=200&fieldSelector=status.phase%3DRunning,spec.nodeName!%3D{node}");
    let system = list::<Pod>(host, &format!("/api/v1/namespaces/kube-system/{query}"));
    let any = list(host, &format!("/api/v1/{query}"));
    let policies = list::<Named>(host, "/apis/networking.k8s.io/v1/networkpolicies");
    let unsuitable = node::unsuitable_peers(host, node);
    let pods = system?.chain(any?).readable();
    let restricted: Vec<String> =
        policies?.readable().into_iter().filter_map(|it| it.metadata.namespace).collect();
    let peers = choose(&pods, &restricted, &unsuitable?);
    let none = "no pod on another node has a port that the probe may reach";
    Ok(if peers.is_empty() { Err(none.into()) } else { Ok(peers) })
}

/// `restricted` has the namespaces with a NetworkPolicy, which might rightly block the probe.
fn choose(pods: &[Pod], restricted: &[String], unsuitable_nodes: &[String]) -> Vec<Peer> {
    const MAX_PEERS: usize = 3;
    let ranked = |pod: &Pod| {
        let (namespace, node) = (&pod.metadata.namespace, pod.spec.node_name.as_ref()?);
        let is_excluded = restricted.contains(namespace) || unsuitable_nodes.contains(node);
        if is_excluded || pod.spec.host_network || !pod.is_ready() {
            return None;
        }
        let peer = Peer {
            label: format!("{} on {node}", pod.name()),
            address: pod.status.pod_ip.clone()?,
            port: pod.spec.listening_port()?,
        };
        // The cluster's own pods come first. On OKD, every project may reach `default`.
        Some((!matches!(namespace.as_str(), "kube-system" | "default"), peer))
    };
    let mut peers: Vec<_> = pods.iter().filter_map(ranked).collect();
    peers.sort();
    peers.dedup();
    peers.into_iter().take(MAX_PEERS).map(|(_, peer)| peer).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::kube::api::decode;

    #[test]
    fn a_peer_has_an_open_port_on_the_pod_network_and_no_network_policy() {
        let pod = |namespace: &str, mut container: Value, host_network: bool| {
            container["name"] = "a".into();
            let pod = json!({
                "metadata": { "namespace": namespace, "name": "p", "uid": "u" },
                "spec": { "nodeName": "n", "hostNetwork": host_network, "containers": [container] },
                "status": { "podIP": "10.0.0.1", "conditions": [{ "type": "Ready", "status": "True" }] },
            });
            decode(pod, "the pod").unwrap()
        };
        let port =
            |protocol: &str| json!({ "ports": [{ "containerPort": 53, "protocol": protocol }] });
        let probed = |port: Value| json!({ "readinessProbe": { "httpGet": { "port": port } } });
        let pods = [
            pod("app", port("TCP"), false),
            pod("restricted", port("TCP"), false),
            pod("host", port("TCP"), true),
            pod("udp", port("UDP"), false),
            pod("named", probed(json!("http")), false),
            pod("kube-system", probed(json!(8181)), false),
        ];
        let peers = choose(&pods, &["restricted".into()], &[]);
        let chosen: Vec<_> = peers.iter().map(|peer| (peer.label.as_str(), peer.port)).collect();
        assert_eq!(chosen, [("kube-system/p on n", 8181), ("app/p on n", 53)]);
        assert_eq!(choose(&pods, &[], &["n".into()]), []);
    }
}

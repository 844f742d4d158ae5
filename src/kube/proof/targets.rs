//! What the probe is aimed at. The inner error of each says why there is nothing.

use serde_json::Value;

use crate::host::{Halt, View};
use crate::kube::api::{get, items, node, pod, text};

/// A check that fails only because the cluster has no DNS yet would keep its first worker, and so
/// its DNS pods, waiting for ever.
pub fn cluster_dns(host: &View<'_>) -> Result<Result<(), String>, Halt> {
    let (services, api) = (
        get(host, "/api/v1/namespaces/kube-system/services"),
        get(host, "/api/v1/namespaces/default/services/kubernetes"),
    );
    let (services, api) = (services?.unwrap_or_default(), api?.unwrap_or_default());
    let serves_dns = |service: &Value| items(&service["spec"]["ports"]).any(|it| it["port"] == 53);
    // OKD's masters answer DNS behind the API's own Service.
    if serves_dns(&api) {
        return Ok(Ok(()));
    }
    let is_clusters = |service: &&Value| {
        let metadata = &service["metadata"];
        let names = [&metadata["name"], &metadata["labels"]["k8s-app"]];
        serves_dns(service) && names.into_iter().any(|it| it == "kube-dns" || it == "coredns")
    };
    let Some(service) = items(&services["items"]).find(is_clusters) else {
        return Ok(Err("the cluster has no DNS Service".into()));
    };
    let name = text(&service["metadata"]["name"]);
    let endpoints = get(host, &format!("/api/v1/namespaces/kube-system/endpoints/{name}"))?;
    let is_served = endpoints.is_none_or(|endpoints| {
        items(&endpoints["subsets"]).any(|subset| subset.get("addresses").is_some())
    });
    Ok(if is_served { Ok(()) } else { Err(format!("the Service {name} has no ready pod")) })
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Peer {
    /// As in `kube-system/coredns-1 on cp1`.
    pub label: String,
    pub address: String,
    pub port: u16,
}

/// Pods that run already, so that the proof starts nothing on an existing node. One answer is
/// enough, and there are several in case one refuses for reasons of its own.
pub fn peers(host: &View<'_>, node: &str) -> Result<Result<Vec<Peer>, String>, Halt> {
    let query =
        format!("pods?limit=200&fieldSelector=status.phase%3DRunning,spec.nodeName!%3D{node}");
    let lists = [format!("/api/v1/namespaces/kube-system/{query}"), format!("/api/v1/{query}")];
    let policies = get(host, "/apis/networking.k8s.io/v1/networkpolicies");
    let left_out = node::poor_witnesses(host, node);
    let (lists, policies) = (Halt::all(lists.map(|path| get(host, &path)))?, policies?);
    let pods = lists.iter().flatten().flat_map(|list| items(&list["items"]));
    let peers = choose(pods, &policies.unwrap_or_default()["items"], &left_out?);
    let none = "no pod on another node has a port that the probe may reach";
    Ok(if peers.is_empty() { Err(none.into()) } else { Ok(peers) })
}

fn choose<'a>(
    pods: impl Iterator<Item = &'a Value>,
    policies: &Value,
    left_out: &[String],
) -> Vec<Peer> {
    const MOST_TRIED: usize = 3;
    let ranked = |pod: &Value| {
        let (metadata, spec) = (&pod["metadata"], &pod["spec"]);
        let namespace = metadata["namespace"].as_str()?;
        let is_guarded = items(policies).any(|it| it["metadata"]["namespace"] == namespace);
        let is_left_out = left_out.iter().any(|node| spec["nodeName"] == *node);
        if is_guarded || is_left_out || spec["hostNetwork"] == true || !pod::is_ready(pod) {
            return None;
        }
        let peer = Peer {
            label: format!(
                "{namespace}/{} on {}",
                text(&metadata["name"]),
                text(&spec["nodeName"])
            ),
            address: pod["status"]["podIP"].as_str()?.into(),
            port: listening_port(spec)?,
        };
        // The cluster's own pods before its users'. On OKD, every project may reach `default`.
        Some((!matches!(namespace, "kube-system" | "default"), peer))
    };
    let mut peers: Vec<_> = pods.filter_map(ranked).collect();
    peers.sort();
    peers.dedup();
    peers.into_iter().take(MOST_TRIED).map(|(_, peer)| peer).collect()
}

/// A port that the kubelet probes is known to be open; a declared one only should be.
fn listening_port(spec: &Value) -> Option<u16> {
    let containers = || items(&spec["containers"]);
    let probed = containers()
        .flat_map(|it| ["httpGet", "tcpSocket"].map(|kind| &it["readinessProbe"][kind]["port"]));
    let declared = containers()
        .flat_map(|container| items(&container["ports"]))
        .filter(|port| port["protocol"] == "TCP")
        .map(|port| &port["containerPort"]);
    probed.chain(declared).find_map(|port| u16::try_from(port.as_u64()?).ok())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_peer_has_an_open_port_on_the_pod_network_and_no_policy_before_it() {
        let pod = |namespace: &str, container: Value, host_network: bool| {
            json!({
                "metadata": { "namespace": namespace, "name": "p" },
                "spec": { "nodeName": "n", "hostNetwork": host_network, "containers": [container] },
                "status": { "podIP": "10.0.0.1", "conditions": [{ "type": "Ready", "status": "True" }] },
            })
        };
        let port =
            |protocol: &str| json!({ "ports": [{ "containerPort": 53, "protocol": protocol }] });
        let pods = [
            pod("app", port("TCP"), false),
            pod("guarded", port("TCP"), false),
            pod("host", port("TCP"), true),
            pod("udp", port("UDP"), false),
            pod("kube-system", json!({ "readinessProbe": { "httpGet": { "port": 8181 } } }), false),
        ];
        let peers = choose(pods.iter(), &json!([{ "metadata": { "namespace": "guarded" } }]), &[]);
        let chosen: Vec<_> = peers.iter().map(|peer| (peer.label.as_str(), peer.port)).collect();
        assert_eq!(chosen, [("kube-system/p on n", 8181), ("app/p on n", 53)]);
        assert_eq!(choose(pods.iter(), &Value::Null, &["n".into()]), []);
    }
}

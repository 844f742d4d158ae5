//! The pods of other nodes that the probe exchanges traffic with. They already run, so that the
//! proof starts nothing on an existing node.

use std::net::{IpAddr, SocketAddr};

use super::dns;
use crate::host::{Halt, View};
use crate::kube::api::network_policy::{Direction, NetworkPolicy};
use crate::kube::api::pod::Pod;
use crate::kube::api::{list, node};

/// Policies usually leave these namespaces open. On OKD, every project may reach `default`.
const OPEN_NAMESPACES: [&str; 2] = ["kube-system", "default"];

pub struct Neighbours {
    /// These are ready, on the pod network, and on nodes that the probe's should reach.
    pods: Vec<Pod>,
    policies: Vec<NetworkPolicy>,
}

#[derive(Debug)]
pub struct Peer<'a> {
    pub pod: &'a Pod,
    pub address: SocketAddr,
    /// A policy that may rightly keep the probe from it.
    pub policy: Option<String>,
}

/// Returns a name such as `kube-system/coredns-1 on cp1`.
pub fn label(pod: &Pod) -> String {
    format!("{} on {}", pod.name(), pod.spec.node_name.as_deref().unwrap_or_default())
}

impl Neighbours {
    pub fn read(host: &View<'_>, node: &str) -> Result<Self, Halt> {
        let running = format!("fieldSelector=status.phase%3DRunning,spec.nodeName!%3D{node}");
        let system = format!("/api/v1/namespaces/kube-system/pods?{running}");
        // In a large cluster, the first pages may hold nothing but pods on the hosts' networks.
        let paths = [
            format!("{system}&limit=50&labelSelector=k8s-app%3Dkube-dns"),
            format!("/api/v1/pods?{running}&limit=200"),
        ];
        let listings = Halt::all(paths.iter().map(|path| list::<Pod>(host, path)));
        let (policies, unsuitable) =
            (NetworkPolicy::list(host), node::unsuitable_peers(host, node));
        let pods = listings?.into_iter().flat_map(|listing| listing.readable()).collect();
        Ok(Self::among(pods, policies?.readable(), &unsuitable?))
    }

    fn among(
        mut pods: Vec<Pod>,
        policies: Vec<NetworkPolicy>,
        unsuitable_nodes: &[String],
    ) -> Self {
        pods.retain(|pod| {
            let is_on_suitable_node =
                pod.spec.node_name.as_ref().is_some_and(|node| !unsuitable_nodes.contains(node));
            is_on_suitable_node && !pod.spec.host_network && pod.is_ready() && pod.is_live()
        });
        pods.sort_by_cached_key(|pod| (!is_in_open_namespace(pod), pod.name()));
        pods.dedup_by_key(|pod| pod.name());
        Self { pods, policies }
    }

    /// Names a NetworkPolicy that limits this pod's traffic in that direction.
    pub fn policy_on(&self, pod: &Pod, direction: Direction) -> Option<String> {
        let policy = self.policies.iter().find(|it| it.isolates(&pod.metadata, direction));
        policy.map(NetworkPolicy::title)
    }

    /// Chooses pods to connect to in the family of `like`. One answer is enough, but there are
    /// several in case one refuses for reasons of its own.
    pub fn peers(&self, like: IpAddr) -> Vec<Peer<'_>> {
        const MAX_PEERS: usize = 3;
        let peers = self.pods.iter().filter_map(|pod| {
            let ip = address_like(pod, like)?;
            // Whatever else a cluster's policies deny, they let every pod reach its DNS.
            let is_dns = pod.metadata.labels.get("k8s-app").is_some_and(|it| it == "kube-dns")
                && pod.spec.declared_tcp_ports().any(|port| port == dns::PORT);
            let port = if is_dns { dns::PORT } else { pod.spec.listening_port()? };
            let policy = self.policy_on(pod, Direction::Ingress).filter(|_| !is_dns);
            Some((!is_dns, Peer { pod, address: SocketAddr::new(ip, port), policy }))
        });
        let mut peers: Vec<_> = peers.collect();
        peers.sort_by_key(|(is_other, peer)| (*is_other, peer.policy.is_some()));
        peers.into_iter().take(MAX_PEERS).map(|(_, peer)| peer).collect()
    }

    /// Returns pods from which a connection to the probe should get through.
    pub fn origins(&self, probe: &Pod, like: IpAddr) -> Vec<&Pod> {
        const MAX_ORIGINS: usize = 20;
        let may_reach = |pod: &&Pod| {
            (is_in_open_namespace(pod) || pod.metadata.namespace == probe.metadata.namespace)
                && self.policy_on(pod, Direction::Egress).is_none()
                && address_like(pod, like).is_some()
        };
        self.pods.iter().filter(may_reach).take(MAX_ORIGINS).collect()
    }

    /// Returns an address of each family that all these pods have.
    pub fn common_families(&self) -> Vec<IpAddr> {
        let mut addresses = self.pods.first().map(|pod| pod.status.addresses()).unwrap_or_default();
        addresses.retain(|like| self.pods.iter().all(|pod| address_like(pod, *like).is_some()));
        addresses
    }
}

pub fn is_in_open_namespace(pod: &Pod) -> bool {
    OPEN_NAMESPACES.contains(&pod.metadata.namespace.as_str())
}

/// Returns the pod's address in the family of `like`.
pub fn address_like(pod: &Pod, like: IpAddr) -> Option<IpAddr> {
    pod.status.addresses().into_iter().find(|address| address.is_ipv4() == like.is_ipv4())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::kube::api::decode;

    #[test]
    fn dns_pods_come_first_and_a_pod_under_a_policy_last() {
        let pod = |namespace: &str, app: &str, mut container: Value, host_network: bool| {
            container["name"] = "a".into();
            let pod = json!({
                "metadata": { "namespace": namespace, "name": "p", "uid": "u", "labels": { "k8s-app": app } },
                "spec": { "nodeName": "n", "hostNetwork": host_network, "containers": [container] },
                "status": { "podIP": "10.0.0.1", "conditions": [{ "type": "Ready", "status": "True" }] },
            });
            decode::<Pod>(pod, "the pod").unwrap()
        };
        let port =
            |protocol: &str| json!({ "ports": [{ "containerPort": 53, "protocol": protocol }] });
        let probed = |port: Value| json!({ "readinessProbe": { "httpGet": { "port": port } } });
        let pods = vec![
            pod("a-restricted", "", port("TCP"), false),
            pod("app", "", probed(json!(8181)), false),
            pod("host", "", port("TCP"), true),
            pod("udp", "", port("UDP"), false),
            pod("named", "", probed(json!("http")), false),
            pod("kube-system", "kube-dns", port("TCP"), false),
        ];
        let deny = |namespace| {
            let metadata = json!({ "namespace": namespace, "name": "deny" });
            decode(json!({ "metadata": metadata, "spec": { "podSelector": {} } }), "it").unwrap()
        };
        let all =
            Neighbours::among(pods.clone(), ["a-restricted", "kube-system"].map(deny).into(), &[]);
        let ipv4 = IpAddr::from([10, 0, 0, 2]);
        let chosen = all.peers(ipv4).into_iter();
        let chosen: Vec<_> =
            chosen.map(|it| (it.pod.name(), it.address.port(), it.policy.is_some())).collect();
        let expected =
            [("kube-system/p", 53, false), ("app/p", 8181, false), ("a-restricted/p", 53, true)];
        assert_eq!(
            chosen,
            expected.map(|(name, port, is_limited)| (name.into(), port, is_limited))
        );
        assert!(all.peers("fd00::1".parse().unwrap()).is_empty());
        assert!(Neighbours::among(pods, Vec::new(), &["n".into()]).peers(ipv4).is_empty());
    }
}

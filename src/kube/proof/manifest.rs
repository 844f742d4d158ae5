//! The manifests of the probe pod and of its Service.

use std::net::SocketAddr;
use std::time::Duration;

use serde_json::{Value, json};

use super::family_name;
use super::images::Images;
use crate::host::files::sha256;
use crate::kube::api::metadata::Labels;

pub const SANDBOX_CONTAINER: &str = "sandbox";

pub fn labels() -> Labels {
    [("app.kubernetes.io/name".into(), "enlist-probe".into())].into()
}

/// The name is the same in every run, so that a run finds what a killed one has left.
pub fn pod_name(node: &str) -> String {
    const LONGEST_HOST_NAME: usize = 63;
    let name = format!("enlist-probe-{node}");
    if name.len() <= LONGEST_HOST_NAME {
        return name;
    }
    hashed_name(node)
}

/// A Service's name cannot have a dot.
pub fn service_name(node: &str) -> String {
    if node.contains('.') { hashed_name(node) } else { pod_name(node) }
}

fn hashed_name(node: &str) -> String {
    format!("enlist-probe-{:.16}", sha256(node.as_bytes()))
}

/// The pod meets the `restricted` Pod Security standard, and has the limits that a quota asks for.
pub fn pod(node: &str, images: &Images, lifetime: Duration) -> Value {
    const NOBODY: u32 = 65534;
    let container = |name: &str, image: &str, command: Value| {
        json!({
            "name": name,
            "image": image,
            "imagePullPolicy": "IfNotPresent",
            "command": command,
            "resources": {
                "requests": { "cpu": "10m", "memory": "16Mi" },
                "limits": { "cpu": "1", "memory": "128Mi" },
            },
            "securityContext": {
                "allowPrivilegeEscalation": false,
                "readOnlyRootFilesystem": true,
                "capabilities": { "drop": ["ALL"] },
            },
        })
    };
    let sleep = json!(["sh", "-c", format!("exec sleep {}", lifetime.as_secs())]);
    let given = images.given.iter().map(|image| container("probe", image, sleep.clone()));
    let sandbox = match &images.sandbox {
        Some(image) => container(SANDBOX_CONTAINER, image, Value::Null),
        // A pod gets its network even if none of its containers can start.
        None => {
            let mut missing = container(SANDBOX_CONTAINER, "pause", Value::Null);
            missing["imagePullPolicy"] = "Never".into();
            missing
        }
    };
    let containers: Vec<Value> = given.chain([sandbox]).collect();
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": pod_name(node),
            "labels": labels(),
            "annotations": { "sidecar.istio.io/inject": "false", "linkerd.io/inject": "disabled" },
        },
        "spec": {
            "nodeName": node,
            "tolerations": [{ "operator": "Exists" }],
            "restartPolicy": "Never",
            "activeDeadlineSeconds": lifetime.as_secs(),
            "terminationGracePeriodSeconds": 0,
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "securityContext": {
                "runAsNonRoot": true,
                "runAsUser": NOBODY,
                "seccompProfile": { "type": "RuntimeDefault" },
            },
            "containers": containers,
        },
    })
}

/// Returns a Service with an address of the same family as `peer`, and the EndpointSlice that leads
/// it there. Neither has a selector, so they may lead to a pod of any namespace.
pub fn service(node: &str, peer: SocketAddr) -> [Value; 2] {
    let (name, family) = (service_name(node), family_name(peer.ip()));
    let service = json!({
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": { "name": name, "labels": labels() },
        "spec": { "ipFamilies": [family], "ports": [{ "name": "peer", "port": peer.port() }] },
    });
    let mut labels = labels();
    labels.insert("kubernetes.io/service-name".into(), name.clone());
    let slice = json!({
        "apiVersion": "discovery.k8s.io/v1",
        "kind": "EndpointSlice",
        "metadata": { "name": name, "labels": labels },
        "addressType": family,
        "endpoints": [{ "addresses": [peer.ip().to_string()], "conditions": { "ready": true } }],
        "ports": [{ "name": "peer", "port": peer.port() }],
    });
    [service, slice]
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_longest_node_name_gives_a_valid_pod_name() {
        let long = |last: &str| super::pod_name(&format!("{}{last}", "a.".repeat(126)));
        assert!(long("b").len() <= 63 && long("b") != long("c"));
        assert_eq!(super::pod_name("node6.test"), "enlist-probe-node6.test");
        assert!(!super::service_name("node6.test").contains('.'));
    }
}

//! The clusters that the lab does not have, with canned replies.

use serde_json::{Value, json};

use crate::modules::Decision;
use crate::modules::testing::TestHost;
use crate::remote::Reply;

const PROBE: &str = "host=10.244.2.2 ";
const PEER: &str = "host=10.244.1.2 ";

fn pod(namespace: &str, node: &str, address: &str) -> Value {
    let container = json!({ "name": "sandbox", "ports": [{ "containerPort": 80 }] });
    json!({
        "metadata": { "namespace": namespace, "name": "p", "uid": format!("uid-{node}") },
        "spec": { "nodeName": node, "containers": [container] },
        "status": {
            "podIP": address,
            "conditions": [{ "type": "Ready", "status": "True" }],
            "containerStatuses": [{ "name": "sandbox", "state": { "running": {} } }],
        },
    })
}

fn list(items: &[Value]) -> Reply {
    Reply::success(json!({ "items": items }).to_string())
}

fn fails(text: &str) -> Reply {
    Reply { status: 1, stdout: text.into(), ..Reply::default() }
}

fn resets(count: u32) -> Reply {
    Reply::success(format!("Tcp: InErrs OutRsts\nTcp: 0 {count}\n"))
}

fn deny_all(namespace: &str) -> Reply {
    let metadata = json!({ "namespace": namespace, "name": "deny" });
    list(&[json!({ "metadata": metadata, "spec": { "policyTypes": ["Ingress", "Egress"] } })])
}

/// The probe pod runs on n1, and one other pod on a worker to which enlist has no login. The control
/// plane is a node with no pod on the pod network.
fn cluster() -> TestHost {
    let node = json!({
        "metadata": { "name": "n1" },
        "spec": { "taints": [{ "key": "enlist/unproven", "effect": "NoSchedule" }] },
    });
    let mut host = TestHost::new();
    host.round.prepared = true;
    for (part, reply) in [
        ("", Reply::success("")),
        ("--raw", list(&[])),
        ("/nodes/n1", Reply::success(node.to_string())),
        ("enlist-probe-n1", Reply::success(pod("kube-system", "n1", "10.244.2.2").to_string())),
        ("/api/v1/pods?", list(&[pod("shop", "w1", "10.244.1.2")])),
        ("machineID", Reply::success("cp1|id|192.0.2.1|True|||||||\n")),
        ("ip -o address", Reply::success("2: eth0 inet 192.0.2.1/24\n")),
        ("uid.n1", Reply::success("0 77\nnameserver 10.96.0.10\n")),
        (PROBE, fails("bash: connect: Connection refused")),
        ("/net/snmp", resets(0)),
        (": 1; cat", resets(1)),
    ] {
        host.answer(part, reply);
    }
    host
}

/// A plan stops before the pod, and an apply would run the release, so this only decides.
fn prove(host: &TestHost) -> Result<Decision, String> {
    host.decision("kube_release: {name: n1, patience: 0, skip: [dns, service]}")
}

#[test]
fn a_control_plane_without_pods_connects_from_its_own_network() {
    let summary = prove(&cluster()).unwrap().summary;
    assert!(summary.ends_with("passed: pod start, pod to pod, logs, inbound"), "{summary}");
}

#[test]
fn only_the_pods_own_refusal_counts_as_reaching_it() {
    for (part, reply, cause) in [
        (": 1; cat", resets(0), "something on the way refuses"),
        (PROBE, fails("no answer within 3 s"), "its answer is lost"),
        ("uid.n1", Reply::success(""), "must run on the node itself, as root"),
    ] {
        let mut host = cluster();
        host.answer(part, reply);
        let error = prove(&host).unwrap_err();
        assert!(error.contains("inbound: ") && error.contains(cause), "{error}");
    }
}

#[test]
fn a_bastion_that_cannot_reach_the_pod_says_nothing_of_the_node() {
    let mut host = cluster();
    host.answer(PROBE, fails("bash: connect: Network is unreachable"));
    host.answer("ip -o address", Reply::success("2: eth0 inet 192.0.2.11/24\n"));
    let warnings = prove(&host).unwrap().warnings.concat();
    assert!(warnings.contains("inbound check was not made: neither"), "{warnings}");
}

#[test]
fn a_policy_on_the_only_peer_excuses_a_failure_and_one_on_the_probe_is_named() {
    let calico = list(&[json!({ "metadata": { "name": "default.deny" } })]);
    let projects = Reply::success("daemonset.apps/sdn\n");
    let policies = "k8s.io/v1/networkpolicies";
    for (part, reply, is_released, said) in [
        (policies, deny_all("shop"), true, "the NetworkPolicy shop/deny may forbid it"),
        ("daemonsets", projects, true, "the isolation of projects may forbid it"),
        (policies, deny_all("kube-system"), false, "this: the NetworkPolicy kube-system/deny."),
        ("globalnetworkpolicies", calico, false, "the Calico GlobalNetworkPolicy default.deny"),
    ] {
        let mut host = cluster();
        host.answer(PEER, fails("no answer within 3 s"));
        host.answer(part, reply);
        let decided = prove(&host).map(|decision| decision.warnings.concat());
        assert_eq!(decided.is_ok(), is_released, "{decided:?}");
        let text = decided.unwrap_or_else(|error| error);
        assert!(text.contains(said), "{text}");
    }
}

#[test]
fn a_pod_that_lacks_a_family_of_the_others_fails() {
    let (mut host, mut peer) = (cluster(), pod("shop", "w1", "10.244.1.2"));
    peer["status"]["podIPs"] = json!([{ "ip": "10.244.1.2" }, { "ip": "fd00::2" }]);
    host.answer("/api/v1/pods?", list(&[peer]));
    assert!(prove(&host).unwrap_err().contains("IPv6 pod to pod: the pod has no IPv6 address"));
}

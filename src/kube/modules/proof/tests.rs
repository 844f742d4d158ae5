//! The cases that the lab's cluster cannot produce, tested with canned replies.

use serde_json::{Value, json};

use crate::modules::Decision;
use crate::modules::testing::TestHost;
use crate::remote::Reply;

fn cluster(node_spec: Value, daemon_set: Value) -> TestHost {
    let mut host = TestHost::new();
    let labels = json!({ "kubernetes.io/hostname": "n1" });
    for (part, reply) in [
        (
            "/nodes/n1",
            json!({ "metadata": { "name": "n1", "uid": "u", "labels": labels }, "spec": node_spec }),
        ),
        ("daemonsets", json!({ "items": [daemon_set] })),
        ("pods?", json!({ "items": [] })),
    ] {
        host.answer(part, Reply::success(reply.to_string()));
    }
    host
}

fn commands(decision: Result<Decision, String>) -> Vec<String> {
    decision.unwrap().actions.iter().map(|action| action.describe()).collect()
}

#[test]
fn a_release_lifts_only_a_cordon_of_its_own() {
    let plugin = json!({
        "metadata": { "namespace": "kube-system", "name": "calico-node", "uid": "u" },
        "spec": { "template": { "spec": { "hostNetwork": true } } },
    });
    let taints = json!([{ "key": "enlist/unproven", "effect": "NoSchedule" }]);
    for was_cordoned in [false, true] {
        let node = json!({ "taints": taints, "unschedulable": was_cordoned });
        let mut host = cluster(node, plugin.clone());
        assert_eq!(commands(host.plan("kube_hold: {name: n1}"))[1], "kubectl cordon n1");
        assert!(commands(host.plan("kube_hold: {name: n1}")).is_empty());
        let release = commands(host.plan("kube_release: {name: n1, prove: false}"));
        assert_eq!(release.contains(&"kubectl uncordon n1".into()), !was_cordoned);
        assert!(commands(host.plan("kube_release: {name: n1}")).is_empty());
    }
}

#[test]
fn a_release_warns_of_a_node_that_no_cloud_controller_has_taken() {
    let taints = ["enlist/unproven", "node.cloudprovider.kubernetes.io/uninitialized"];
    let taints = taints.map(|key| json!({ "key": key, "effect": "NoSchedule" }));
    let mut host = cluster(json!({ "taints": taints }), json!({}));
    let warnings = host.plan("kube_release: {name: n1, prove: false}").unwrap().warnings;
    assert!(warnings.concat().contains("providerID"), "{warnings:?}");
}

#[test]
fn a_daemon_set_is_excused_only_if_it_fails_on_an_older_node_too() {
    let failing = json!({
        "metadata": { "namespace": "logs", "name": "agent", "uid": "u" },
        "spec": { "template": { "spec": {} } },
        "status": { "desiredNumberScheduled": 2, "numberReady": 0 },
    });
    for (other_joined, outcome) in [
        ("2024-01-01T09:00:00Z", "is ready on no other node either"),
        ("2024-01-01T11:59:00Z", "waiting for the pods of logs/agent"),
    ] {
        let mut host = cluster(json!({}), failing.clone());
        let joined = format!("n0||||||{other_joined}||||\nn1||||||2024-01-01T12:00:00Z||||\n");
        host.answer("creationTimestamp", Reply::success(joined));
        let said = host.apply("kube_daemons: {name: n1}").map(|it| it.warnings.concat());
        assert!(said.unwrap_or_else(|halt| halt).contains(outcome));
    }
}

#[test]
fn what_cannot_be_skipped_or_resolved_is_refused_before_any_connection() {
    for (argument, error) in [
        ("skip: [start]", "is not a check that can be skipped"),
        ("resolve: '-x y'", "is not a valid host name"),
        ("namespace: ../secrets", "is not a valid namespace"),
        ("patience: -1", "out of range"),
    ] {
        let task = format!("kube_release: {{name: n1, {argument}}}");
        assert!(TestHost::new().plan(&task).unwrap_err().contains(error), "{argument}");
    }
}

#[test]
fn a_pod_that_has_a_node_is_explained_by_its_kubelet_and_not_by_the_scheduler() {
    let metadata = json!({ "namespace": "logs", "name": "agent", "uid": "set" });
    let set = json!({ "metadata": metadata, "spec": { "template": { "spec": {} } } });
    let mut pod = json!({ "metadata": metadata, "spec": { "nodeName": "n1" } });
    pod["metadata"]["ownerReferences"] =
        json!([{ "kind": "DaemonSet", "name": "agent", "uid": "set" }]);
    let events = json!([
        { "reason": "FailedCreatePodSandBox", "lastTimestamp": "2024-01-01T12:00:00Z", "eventTime": null },
        { "reason": "FailedScheduling", "lastTimestamp": null, "eventTime": "2024-01-01T12:00:00.100000Z" },
    ]);
    let mut host = cluster(json!({}), set);
    host.answer("pods?", Reply::success(json!({ "items": [pod] }).to_string()));
    host.answer("events?", Reply::success(json!({ "items": events }).to_string()));
    host.answer("BootId", Reply::success(""));
    let warnings = host.apply("kube_daemons: {name: n1, required: false}").unwrap().warnings;
    assert_eq!(warnings, ["the DaemonSet logs/agent does not run here: FailedCreatePodSandBox"]);
}

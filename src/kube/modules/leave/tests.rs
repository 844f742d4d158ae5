//! The servers and the mixes of budgets that the lab's cluster does not have, from canned replies.

use serde_json::{Value, json};

use crate::modules::Decision;
use crate::modules::testing::TestHost;
use crate::remote::Reply;

const DRAIN: &str =
    "kube_leave: {name: Node6, state: drained, force: true, delete_local_data: true}";

fn pod(name: &str, owner: Option<&str>, volumes: Value) -> Value {
    let owners: Vec<_> =
        owner.iter().map(|kind| json!({ "kind": kind, "controller": true })).collect();
    json!({
        "metadata": {
            "namespace": "a", "name": name, "uid": format!("{name}-uid"),
            "labels": { "app": "web" }, "ownerReferences": owners,
        },
        "spec": { "nodeName": "node6", "volumes": volumes },
        "status": { "phase": "Running", "conditions": [{ "type": "Ready", "status": "True" }] },
    })
}

fn budget(name: &str, selector: Value, allowed: u32) -> Value {
    json!({
        "metadata": { "namespace": "a", "name": name },
        "spec": { "selector": selector },
        "status": { "disruptionsAllowed": allowed },
    })
}

/// `version` is that of the group `policy`.
fn cluster(version: &str, pods: &[Value], budgets: &[Value]) -> TestHost {
    let mut host = TestHost::new();
    let missing = Reply { status: 1, stderr: b"(NotFound)".to_vec(), ..Reply::default() };
    host.answer("KUBECONFIG", missing);
    let resources = json!({ "resources": [{ "name": "pods/eviction", "version": version }] });
    for (part, reply) in [
        ("--raw /api/v1\n".to_owned(), resources),
        ("/api/v1/nodes/node6".to_owned(), json!({ "metadata": { "uid": "node-uid" } })),
        ("get pods".to_owned(), json!({ "items": pods })),
        (format!("/policy/{version}/poddisruptionbudgets"), json!({ "items": budgets })),
    ] {
        host.answer(&part, Reply::success(reply.to_string()));
    }
    host.answer("persistentvolumes", Reply::success("pv1|node6 |a/db|/mnt/d\npv2|node7 |/|\n"));
    host
}

fn intents(decision: &Decision) -> Vec<String> {
    decision.actions.iter().flat_map(|action| action.intents()).map(|it| it.join(" ")).collect()
}

#[test]
fn a_plan_approves_each_loss_by_name_and_replaceable_pods_by_their_node() {
    let pods = [
        pod("agent", Some("DaemonSet"), json!([{ "name": "spool", "emptyDir": {} }])),
        pod("web", Some("ReplicaSet"), json!([])),
        pod("cache", Some("ReplicaSet"), json!([{ "name": "data", "emptyDir": {} }])),
        pod("bare", None, json!([])),
    ];
    let mut host = cluster("v1", &pods, &[]);
    let plan = host.plan(DRAIN).unwrap();
    assert_eq!(plan.summary, "cordon and drain node6\nevict the pod a/web from node6");
    let expected = [
        "cordon node6",
        "evict replaceable pods node6",
        "lose a pod a/cache cache-uid",
        "lose a pod a/bare bare-uid",
    ];
    assert_eq!(intents(&plan), expected);
    let volume =
        "a local volume stays behind, out of every pod's reach: pv1 at /mnt/d, claimed by a/db";
    let own = "a/agent belongs to its node, and its emptyDir spool goes with a reset";
    assert_eq!(plan.warnings, [own, volume]);
    assert!(host.plan(DRAIN).unwrap().actions.is_empty());
    let deletion = host.plan("kube_leave: {name: node6, state: absent}").unwrap();
    assert_eq!(intents(&deletion), ["delete a Node node6 node-uid"]);
}

#[test]
fn no_state_loses_a_pod_or_its_data_unasked() {
    let pods = [pod("web", Some("ReplicaSet"), json!([{ "name": "data", "emptyDir": {} }]))];
    for state in ["cordoned", "drained", "absent"] {
        let task = format!("kube_leave: {{name: node6, state: {state}}}");
        let why = cluster("v1", &pods, &[]).plan(&task).unwrap_err();
        assert!(why.ends_with("--delete-local-data gives up: a/web"), "{why}");
    }
}

#[test]
fn an_old_server_has_its_budgets_read_and_its_pods_evicted_in_the_beta_api() {
    let pods = [pod("bare", None, json!([]))];
    let budgets = [budget("everything", json!({}), 0)];
    for (version, is_blocked) in [("v1", true), ("v1beta1", false)] {
        let plan = cluster(version, &pods, &budgets).plan(DRAIN).unwrap();
        assert_eq!(plan.warnings[0].contains("a/everything"), is_blocked, "{:?}", plan.warnings);
        let script = plan.actions.last().unwrap().script();
        assert!(script.as_str().contains(&format!(r#""apiVersion":"policy/{version}""#)));
    }
    let by_expression = json!({ "matchExpressions": [{ "key": "app", "operator": "Exists" }] });
    let plan = cluster("v1beta1", &pods, &[budget("web", by_expression, 0)]).plan(DRAIN).unwrap();
    assert_eq!(
        plan.warnings[0],
        "the PodDisruptionBudget a/web allows no disruption, which blocks the eviction of a/bare"
    );
}

#[test]
fn a_budget_that_allows_some_is_passable_only_if_another_node_takes_the_replacements() {
    let pods = ["one", "two"].map(|name| pod(name, Some("ReplicaSet"), json!([])));
    let budgets = [budget("web", json!({ "matchLabels": { "app": "web" } }), 1)];
    for (taints, verdict) in [
        (json!([]), "the others have to wait until a replacement is ready"),
        (
            json!([{ "key": "k", "effect": "NoSchedule" }]),
            "too few can be replaced on another node",
        ),
    ] {
        let mut host = cluster("v1", &pods, &budgets);
        let other = json!({
            "metadata": { "name": "node7" },
            "spec": { "taints": taints },
            "status": { "conditions": [{ "type": "Ready", "status": "True" }] },
        });
        host.answer(
            "--raw /api/v1/nodes\n",
            Reply::success(json!({ "items": [other] }).to_string()),
        );
        let warning = &host.plan(DRAIN).unwrap().warnings[0];
        assert!(warning.contains("a/web allows only 1 of a/one, a/two"), "{warning}");
        assert!(warning.ends_with(verdict), "{warning}");
    }
}

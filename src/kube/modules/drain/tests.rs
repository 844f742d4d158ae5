//! The servers and the mixes of budgets that the lab's cluster does not have, tested with canned
//! replies.

use serde_json::{Value, json};

use crate::modules::Decision;
use crate::modules::testing::TestHost;
use crate::remote::Reply;

const DRAIN: &str =
    "kube_drain: {name: Node6, state: drained, force: true, delete_local_data: true}";

fn pod(name: &str, owner: Option<&str>, volumes: Value) -> Value {
    let owners: Vec<_> = owner
        .iter()
        .map(|kind| json!({ "kind": kind, "name": "o", "uid": "o", "controller": true }))
        .collect();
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
        "metadata": { "namespace": "a", "name": name, "uid": name },
        "spec": { "selector": selector },
        "status": { "disruptionsAllowed": allowed },
    })
}

/// `version` is that of the group `policy`.
fn cluster(version: &str, pods: &[Value], budgets: &[Value]) -> TestHost {
    let mut host = TestHost::new();
    let missing = Reply { status: 1, stderr: b"(NotFound)".to_vec(), ..Reply::default() };
    host.answer("KUBECONFIG", missing);
    let eviction = json!({ "name": "pods/eviction", "kind": "Eviction", "namespaced": true, "version": version });
    let resources = json!({ "resources": [eviction] });
    for (part, reply) in [
        ("--raw /api/v1\n".to_owned(), resources),
        ("get pods".to_owned(), json!({ "items": pods })),
        (format!("/policy/{version}/poddisruptionbudgets"), json!({ "items": budgets })),
    ] {
        host.answer(&part, Reply::success(reply.to_string()));
    }
    set_node(&mut host, json!({}), json!({}));
    host.answer("persistentvolumes", Reply::success("pv1|node6 |a/db|/mnt/d\npv2|node7 |/|\n"));
    host
}

fn set_node(host: &mut TestHost, labels: Value, spec: Value) {
    let metadata = json!({ "name": "node6", "uid": "node-uid", "labels": labels });
    let node = json!({ "metadata": metadata, "spec": spec });
    host.answer("/api/v1/nodes/node6", Reply::success(node.to_string()));
}

fn commands(decision: &Decision) -> Vec<String> {
    decision.actions.iter().map(|action| action.describe()).collect()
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
    let expected = [
        "cordon node6",
        "evict replaceable pods node6",
        "lose a pod a/cache cache-uid",
        "lose a pod a/bare bare-uid",
    ];
    let removal = [
        "a/agent is not evicted, and a reset of its node deletes its emptyDir spool",
        "a local volume stays behind, where no pod can reach it: pv1 at /mnt/d, claimed by a/db",
    ];
    let maintenance = [
        "no new pod can use a local volume while its node is cordoned: pv1 at /mnt/d, claimed by a/db",
    ];
    for (task, warnings) in [
        (DRAIN.to_owned(), &maintenance[..]),
        (DRAIN.replace('}', ", for_removal: true}"), &removal),
        (DRAIN.replace("kube_drain", "kube_leave"), &removal),
    ] {
        let mut host = cluster("v1", &pods, &[]);
        let plan = host.plan(&task).unwrap();
        assert_eq!(plan.summary, "cordon and drain node6\nevict the pod a/web from node6");
        assert_eq!(intents(&plan), expected);
        assert_eq!(plan.warnings, warnings);
        assert!(host.plan(&task).unwrap().actions.is_empty());
        let deletion = host.plan("kube_leave: {name: node6, state: absent}").unwrap();
        assert_eq!(intents(&deletion), ["delete a Node node6 node-uid"]);
    }
}

#[test]
fn no_state_loses_a_pod_or_its_data_unasked() {
    let pods = [pod("web", Some("ReplicaSet"), json!([{ "name": "data", "emptyDir": {} }]))];
    for (module, state) in [
        ("kube_drain", "drained"),
        ("kube_leave", "cordoned"),
        ("kube_leave", "drained"),
        ("kube_leave", "absent"),
    ] {
        let task = format!("{module}: {{name: node6, state: {state}}}");
        let why = cluster("v1", &pods, &[]).plan(&task).unwrap_err();
        let option = if module == "kube_drain" {
            "`delete_local_data: true`"
        } else {
            "--delete-local-data"
        };
        assert!(why.contains("in an emptyDir: a/web") && why.contains(option), "{why}");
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
        host.answer("/api/v1/nodes?limit", Reply::success(json!({ "items": [other] }).to_string()));
        let warning = &host.plan(DRAIN).unwrap().warnings[0];
        assert!(warning.contains("a/web allows only 1 of a/one, a/two"), "{warning}");
        assert!(warning.ends_with(verdict), "{warning}");
    }
}

#[test]
fn a_cordon_evicts_nothing_and_a_plan_sees_it_lifted_again() {
    let mut host = cluster("v1", &[pod("bare", None, json!([]))], &[]);
    let mut plan =
        |state| host.plan(&format!("kube_drain: {{name: node6, state: {state}}}")).unwrap();
    assert!(plan("schedulable").actions.is_empty());
    let (first, second) = (plan("cordoned"), plan("cordoned"));
    assert_eq!(commands(&first), ["kubectl cordon node6"]);
    assert_eq!(first.result["to_uncordon"], json!(["node6"]));
    assert!(second.actions.is_empty());
    assert_eq!(second.result["to_uncordon"], json!(["node6"]));
    assert_eq!(commands(&plan("schedulable")), ["kubectl uncordon node6"]);
    assert_eq!(plan("schedulable").summary, "the Node node6 is schedulable");
}

#[test]
fn an_unproven_node_is_never_opened_to_work() {
    let uncordon = |effect: &str| {
        let mut host = cluster("v1", &[], &[]);
        let taints = json!([{ "key": "enlist/unproven", "effect": effect }]);
        set_node(&mut host, json!({}), json!({ "unschedulable": true, "taints": taints }));
        host.plan("kube_drain: {name: node6, state: schedulable}")
    };
    assert!(uncordon("PreferNoSchedule").unwrap_err().contains("only its cordon keeps work off"));
    let plan = uncordon("NoSchedule").unwrap();
    assert_eq!(commands(&plan), ["kubectl uncordon node6"]);
    assert!(plan.warnings[0].contains("enlist/unproven still keeps work off"));
}

#[test]
fn a_control_plane_node_is_drained_only_on_request() {
    let plan = |task: &str| {
        let mut host = cluster("v1", &[], &[]);
        set_node(&mut host, json!({ "node-role.kubernetes.io/control-plane": "" }), json!({}));
        host.plan(task).map(|plan| plan.summary)
    };
    let drain = |more| plan(&format!("kube_drain: {{name: node6, state: drained, {more}}}"));
    assert!(drain("force: true").unwrap_err().contains("does not set `control_plane: true`"));
    assert!(drain("for_removal: true").unwrap_err().contains("a control-plane node"));
    assert_eq!(drain("control_plane: true").unwrap(), "cordon and drain node6");
    assert!(plan("kube_drain: {name: node6, state: schedulable}").is_ok());
    assert!(
        plan("kube_leave: {name: node6, state: absent}")
            .unwrap_err()
            .contains("a control-plane node")
    );
}

#[test]
fn a_missing_node_counts_as_drained_only_in_a_removal() {
    let plan = |task| cluster("v1", &[], &[]).plan(task).map(|plan| plan.summary);
    let missing = "the cluster has no Node typo".to_owned();
    let both = "kube_drain: {name: node6, together_with: [typo], state: drained}";
    assert_eq!(plan(both), Err(missing.clone()));
    assert_eq!(plan("kube_drain: {name: typo, state: schedulable}"), Err(missing.clone()));
    let removal = "kube_drain: {name: typo, state: drained, for_removal: true}";
    assert_eq!(plan(removal), Ok(missing.clone()));
    assert_eq!(plan("kube_leave: {name: typo, state: drained}"), Ok(missing));
}

#[test]
fn an_argument_that_would_have_no_effect_is_refused() {
    let error = TestHost::new().plan("kube_drain: {name: node6, state: cordoned, force: true}");
    assert_eq!(error.unwrap_err(), "`force` applies only to `state: drained`");
    assert_eq!(crate::source::did_you_mean("uncordoned", ["cordoned", "schedulable"]), None);
}

#[test]
fn an_unreadable_pod_stops_a_drain_and_a_deletion() {
    let mut without_uid = pod("odd", Some("ReplicaSet"), json!([]));
    without_uid["metadata"]["uid"] = Value::Null;
    let with_odd_volumes = pod("odd", Some("ReplicaSet"), json!({ "emptyDir": {} }));
    for (odd, problem) in [
        (without_uid, "the field `metadata.uid` is missing"),
        (with_odd_volumes, "the field `spec.volumes` has an unexpected value"),
    ] {
        for task in [DRAIN, "kube_leave: {name: node6, state: absent, force: true}"] {
            let error = cluster("v1", std::slice::from_ref(&odd), &[]).plan(task).unwrap_err();
            assert_eq!(error, format!("cannot read a/odd in the pods of node6: {problem}"));
        }
    }
}

#[test]
fn an_unreadable_budget_stops_a_drain_only_if_it_could_cover_one_of_the_pods() {
    let plan = |namespace: &str| {
        let mut odd = budget("odd", json!("app=web"), 0);
        odd["metadata"]["namespace"] = namespace.into();
        cluster("v1", &[pod("web", Some("ReplicaSet"), json!([]))], &[odd]).plan(DRAIN)
    };
    assert!(plan("a").unwrap_err().ends_with("the field `spec.selector` has an unexpected value"));
    assert!(plan("other").is_ok());
}

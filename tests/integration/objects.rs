//! `kube_object`, on the real cluster.

use serde_json::{Value, json};

use crate::support::{Lab, Ran, play};

fn diffs(ran: &Ran, task: &str) -> String {
    ran.task(task, "cp1")["items"][0]["diffs"].to_string()
}

#[test]
fn objects_are_created_patched_and_deleted_as_the_plan_says() {
    let lab = Lab::single_node();
    let marker = "marker-4f1c9b7e";
    let tasks = |replicas: u32| {
        play(&format!(
            r#"
  - kube_object: {{ kind: Namespace, name: site }}
  - kube_object: {{ definition: {} }}
  - name: widget
    kube_object: {{ api_version: example.test/v1, kind: Widget, name: w, definition: {{ size: 1 }} }}
  - name: secret
    kube_object: {{ kind: Secret, namespace: site, name: s, definition: {{ stringData: {{ key: {marker}-{replicas} }} }} }}
  - name: web
    kube_object:
      definition:
        apiVersion: apps/v1
        kind: Deployment
        metadata: {{ name: web, namespace: site }}
        spec:
          replicas: {replicas}
          selector: {{ matchLabels: {{ app: web }} }}
          template:
            metadata: {{ labels: {{ app: web }} }}
            spec:
              containers: [{{ name: web, image: "localhost/busybox:lab", resources: {{ limits: {{ cpu: 1000m }}, requests: {{ cpu: 1m }} }} }}]
"#,
            Lab::definition("example.test/v1", "Widget", "Cluster")
        ))
    };
    let before = lab.changes("cp1");
    let plan =
        lab.plan(&tasks(0)).succeeds().never_says(marker).counts("cp1", "changed=4 unknown=1");
    assert_eq!(plan.task("web", "cp1")["certainty"], "expected");
    assert_eq!(lab.kubectl("get namespace site --ignore-not-found"), "");
    let written = |listing: String| {
        listing.lines().filter(|it| !it.contains("etcd")).map(String::from).collect::<Vec<_>>()
    };
    assert_eq!(written(lab.changes("cp1")), written(before));

    lab.apply(&tasks(0)).succeeds().never_says(marker).counts("cp1", "changed=5");
    // The server has added defaults inside the list, and has made `1` of `1000m`.
    lab.apply(&tasks(0)).succeeds().counts("cp1", "changed=0");

    lab.write("site.yml", tasks(1));
    let plan =
        lab.enlist("plan site.yml --out saved.plan --format json").succeeds().never_says(marker);
    let changes: Value = serde_json::from_str(&diffs(&plan, "web")).unwrap();
    assert_eq!(changes.as_array().unwrap().len(), 1, "{plan}");
    assert!(
        diffs(&plan, "web").contains("spec.replicas")
            && diffs(&plan, "secret").contains("data.key"),
        "{plan}"
    );
    lab.kubectl("-n site scale deployment web --replicas 3");
    lab.bare(".", "apply --plan saved.plan --yes").exits(2).says("spec.replicas");
    lab.kubectl("-n site scale deployment web --replicas 0");
    lab.bare(".", "apply --plan saved.plan --yes").succeeds().never_says(marker);
    assert_eq!(
        lab.kubectl("-n site get secret s -o jsonpath={.data.key} | base64 -d"),
        format!("{marker}-1")
    );

    for (task, cause) in [
        (
            "kind: Deployment, namespace: site, name: web, definition: { spec: { replicas: -1 } }",
            "greater than or equal to 0",
        ),
        ("kind: ConfigMap, name: none, state: patched", "the cluster has no ConfigMap none"),
        ("kind: Gadget, name: g", "the cluster has no kind Gadget"),
    ] {
        lab.plan(&play(&format!("  - kube_object: {{ {task} }}"))).exits(1).says(cause);
    }
    lab.plan(&play("  - kube_object: { kind: Pod, name: ../../secrets }"))
        .exits(2)
        .says("is not a valid Kubernetes name");
    let typo = play(
        "  - kube_object: { kind: Deployment, namespace: site, name: web, definition: { spec: { replica: 2 } } }",
    );
    lab.plan(&typo).succeeds().says("unknown field");

    let delete = play(
        "  - kube_object: { api_version: example.test/v1, kind: Widget, name: w, state: absent, timeout: 1 }",
    );
    lab.kubectl(
        r#"patch widget w --type merge -p '{"metadata": {"finalizers": ["example.test/hold"]}}'"#,
    );
    lab.apply(&delete).exits(1).says("it waits for the finalizer example.test/hold");
    lab.kubectl(r#"patch widget w --type merge -p '{"metadata": {"finalizers": null}}'"#);
    lab.apply(&delete).succeeds().counts("cp1", "changed=0");

    a_key_changes_and_the_pods_are_recreated(&lab);
}

/// The runbook's switch of log delivery, under both of a DaemonSet's strategies.
fn a_key_changes_and_the_pods_are_recreated(lab: &Lab) {
    lab.workload("DaemonSet", "logs", "sleep 3600", json!({}));
    lab.kubectl("create configmap logs --from-literal other=kept --from-literal 'c.yaml={out: {to: a, level: 3}}'");
    let pod = || {
        lab.kubectl("rollout status daemonset/logs --timeout 120s 2>&1 | grep -q 'rolled out\\|only available'");
        lab.kubectl("get pods -l app=logs -o name")
    };
    let switch = |to: &str| {
        lab.apply(&play(&format!(
            "  - name: switch
    kube_object: {{ kind: ConfigMap, name: logs, yaml_data: {{ c.yaml: {{ out: {{ to: {to} }} }} }} }}
    notify: recreate
  handlers:
  - {{ name: recreate, kube_object: {{ kind: DaemonSet, name: logs, state: restarted }} }}"
        )))
        .succeeds()
    };
    let first = pod();
    switch("a").counts("cp1", "changed=0");
    assert!(diffs(&switch("b").counts("cp1", "changed=2"), "switch").contains(".out.to"));
    assert_eq!(
        lab.object("configmap logs")["data"],
        json!({ "c.yaml": "out:\n  to: b\n  level: 3\n", "other": "kept" })
    );
    let second = pod();
    lab.kubectl(r#"patch daemonset logs --type merge -p '{"spec": {"updateStrategy": {"type": "OnDelete"}}}'"#);
    switch("c").counts("cp1", "changed=2");
    let third = pod();
    assert!(first != second && second != third && !third.is_empty(), "{first} {second} {third}");
}

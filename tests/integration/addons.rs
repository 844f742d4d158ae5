//! `helm_release` and `enlist addons`, with the real Helm.

use serde_json::{Value, json};

use crate::support::{Lab, Ran, play, wait_until};

const WORKLOADS: &str = r#"{{- range $name, $command := .Values.parts }}
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: {{ $.Release.Name }}-{{ $name }} }
spec:
  strategy: { type: Recreate }
  selector: { matchLabels: { app: {{ $.Release.Name }}-{{ $name }} } }
  template:
    metadata: { labels: { app: {{ $.Release.Name }}-{{ $name }} } }
    spec:
      terminationGracePeriodSeconds: 0
      containers:
        - { name: main, image: "localhost/busybox:lab", command: [sh, -c, {{ quote $command }}], readinessProbe: { exec: { command: [test, -e, /tmp/up] }, periodSeconds: 1 } }
{{- end }}
{{- range .Values.more }}
---
{{ toJson . }}
{{- end }}
---
apiVersion: v1
kind: Secret
metadata: { name: {{ .Release.Name }} }
stringData: { password: {{ .Values.password | quote }}, salt: {{ randAlpha 8 | quote }} }
"#;

/// It holds each operation until the test opens its gate.
const HOOK: &str = r#"{{- if .Values.gated }}
apiVersion: v1
kind: Pod
metadata:
  name: gate
  annotations: { helm.sh/hook: "pre-install,pre-upgrade,pre-rollback,pre-delete" }
spec:
  restartPolicy: Never
  volumes: [{ name: gate, hostPath: { path: /run/gate, type: DirectoryOrCreate } }]
  containers:
    - { name: gate, image: "localhost/busybox:lab", command: [sh, -c, "until rm /gate/open; do sleep 0.2; done"], volumeMounts: [{ name: gate, mountPath: /gate }] }
{{- end }}
"#;

const RUNS: &str = "touch /tmp/up; sleep 3600";

/// Writes `app-VERSION.tgz` into the project.
pub fn package_chart(lab: &Lab, version: &str) {
    lab.write("app/Chart.yaml", format!("apiVersion: v2\nname: app\nversion: {version}\n"));
    lab.write("app/values.yaml", "password: none\n");
    lab.write("app/templates/workloads.yaml", WORKLOADS);
    lab.write("app/templates/hook.yaml", HOOK);
    Ran::of(lab.command("tar").args(["-czf", &format!("app-{version}.tgz"), "app"])).succeeds();
}

pub fn release(arguments: &Value) -> String {
    play(&format!("  - {}", json!({ "name": "release", "helm_release": arguments })))
        .replace("hosts: all", "hosts: cp1")
}

fn state(lab: &Lab) -> String {
    let listing = lab.enlist("addons --format json").succeeds().json();
    listing["addons"][0]["state"].as_str().unwrap_or("none").into()
}

fn await_state(lab: &Lab, wanted: &str) {
    wait_until(wanted, || state(lab) == wanted);
}

/// Sees the state that the operation has while its hook runs.
fn through_the_gate(lab: &Lab, arguments: &Value, pending: &str) -> Ran {
    lab.write("site.yml", release(arguments));
    let run = lab.start("apply site.yml --yes --format json");
    await_state(lab, pending);
    lab.on("cp1", "mkdir -p /run/gate; touch /run/gate/open");
    Ran::after(run).succeeds().counts("cp1", "changed=1")
}

fn chart_goes_through_its_states(helm: &str) {
    let lab = Lab::single_node();
    let marker = "marker-8d2e6a1c";
    package_chart(&lab, "1.0.0");
    package_chart(&lab, "1.1.0");
    let first = json!({ "name": "one", "src": "app-1.0.0.tgz", "values": { "gated": true, "password": marker, "parts": { "a": RUNS } } });
    lab.plan(&release(&first)).exits(1).says("helm is not installed");
    lab.control("tool", &["cp1", helm]);
    let before = lab.changes("cp1");
    let plan = lab.plan(&release(&first)).succeeds().says("Deployment one-a").never_says(marker);
    plan.says("value gated").says("value parts.a").says("sleep 3600");
    let written = |listing: String| {
        listing
            .lines()
            .filter(|it| !it.contains("etcd") && !it.starts_with("tmp") && !it.starts_with("/tmp "))
            .map(String::from)
            .collect::<Vec<_>>()
    };
    assert_eq!((written(lab.changes("cp1")), state(&lab)), (written(before), "none".into()));

    through_the_gate(&lab, &first, "pending-install").never_says(marker);
    lab.enlist("addons").succeeds().says("default    one   deployed  1/1   1         app 1.0.0");
    lab.apply(&release(&first)).succeeds().counts("cp1", "changed=0");

    lab.put("cp1", "/srv/charts/app-1.1.0.tgz", std::fs::read(lab.path("app-1.1.0.tgz")).unwrap());
    lab.on("cp1", "helm repo index /srv/charts; systemd-run busybox httpd -f -p 127.0.0.1:8099 -h /srv/charts");
    let second = json!({
        "name": "one", "chart": "app", "repo_url": "http://127.0.0.1:8099", "wait": false,
        "values": { "gated": true, "parts": { "a": RUNS, "b": "exit 1" } },
    });
    lab.write("site.yml", release(&second));
    lab.enlist("plan site.yml --out saved.plan")
        .succeeds()
        .says("app 1.0.0")
        .says("app 1.1.0")
        .says("Deployment one-b")
        .never_says(marker);
    // The chart's random salt must not make the plan stale.
    lab.bare(".", "apply --plan saved.plan --check").succeeds();
    through_the_gate(&lab, &second, "pending-upgrade");
    await_state(&lab, "available");

    let back = json!({ "name": "one", "state": "rolled_back", "revision": 1 });
    through_the_gate(&lab, &back, "pending-rollback");
    lab.apply(&release(&back)).succeeds().counts("cp1", "changed=0");
    assert_eq!(state(&lab), "deployed");
    through_the_gate(&lab, &json!({ "name": "one", "state": "absent" }), "uninstalling");
    assert_eq!(
        (state(&lab), lab.kubectl("get deployments -o name")),
        ("none".into(), String::new())
    );

    let with = |values: Value| {
        release(&json!({ "name": "one", "src": "app-1.0.0.tgz", "timeout": 25, "values": values }))
    };
    let broken = with(json!({ "parts": { "a": "echo Unable to locate credentials; exit 1" } }));
    lab.apply(&broken).exits(1).says("one is unavailable").says("it has no cloud credentials");
    let service = json!({ "apiVersion": "v1", "kind": "Service", "metadata": { "name": "bad" }, "spec": { "ports": [{ "port": 0 }] } });
    lab.apply(&with(json!({ "more": [service] }))).exits(1).says("spec.ports[0].port");
    assert_eq!(state(&lab), "failed");

    let policy = json!({ "apiVersion": "policy/v1beta1", "kind": "PodSecurityPolicy", "metadata": { "name": "old" } });
    lab.plan(&with(json!({ "more": [policy] })))
        .exits(1)
        .says("an API that this cluster does not have")
        .says("PodSecurityPolicy");
    lab.kubectl("create configmap taken");
    let taken = json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": "taken" } });
    lab.plan(&with(json!({ "more": [taken] }))).exits(1).says("does not belong to this release");

    lab.write(
        "app/crds/widget.yaml",
        Lab::definition("example.test/v1", "Widget", "Namespaced").to_string(),
    );
    package_chart(&lab, "2.0.0");
    let widget =
        json!({ "apiVersion": "example.test/v1", "kind": "Widget", "metadata": { "name": "w" } });
    let own_kinds = release(
        &json!({ "name": "two", "namespace": "new", "create_namespace": true, "src": "app-2.0.0.tgz", "values": { "more": [widget] } }),
    );
    lab.plan(&own_kinds).succeeds().says("brings its own kinds");
    lab.apply(&own_kinds).succeeds().counts("cp1", "changed=1");
    lab.apply(&own_kinds).succeeds().counts("cp1", "changed=0");
}

mod slow {
    #[test]
    fn a_chart_goes_through_its_states_under_helm_3() {
        super::chart_goes_through_its_states("helm3");
    }

    #[test]
    fn a_chart_goes_through_its_states_under_helm_4() {
        super::chart_goes_through_its_states("helm4");
    }
}

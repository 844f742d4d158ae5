//! A lab with a real control plane, `cp1`.

use serde_json::{Value, json};

use super::Lab;

const LAB_VARIABLES: &str = include_str!("../../lab/inventory-vars.toml");

impl Lab {
    /// The control plane, and these blank hosts as `new_nodes`.
    pub fn cluster(new_nodes: &[&str]) -> Self {
        Self::with_cluster("cluster", &[], new_nodes)
    }

    /// The same with a cluster from `kubeadm init`. `options` are those of `lab real-cluster`.
    pub fn real_cluster(options: &[&str], new_nodes: &[&str]) -> Self {
        Self::with_cluster("real-cluster", options, new_nodes)
    }

    fn with_cluster(command: &str, options: &[&str], new_nodes: &[&str]) -> Self {
        let lab = Self::new();
        lab.control(command, &[options, &["cp1"]].concat());
        if !new_nodes.is_empty() {
            lab.control("full", new_nodes);
        }
        lab.cluster_inventory(&format!("[new_nodes]\nhosts = {new_nodes:?}\n"));
        lab
    }

    /// Makes these hosts working members of the real cluster without enlist, and leaves the
    /// inventory as it is. `arguments` may start with `--control-plane`.
    pub fn join_by_hand(&self, arguments: &[&str]) {
        self.control("real-node", arguments);
    }

    /// Writes an inventory with the lab's variables, `cp1`, and `rest`. Lines of `rest` that come
    /// before its first table are variables for all hosts.
    pub fn cluster_inventory(&self, rest: &str) {
        self.write("inventory.toml", format!("{LAB_VARIABLES}{rest}\n[control_plane.hosts.cp1]\n"));
    }

    pub fn kubectl(&self, arguments: &str) -> String {
        self.on("cp1", &format!("kubectl {arguments}"))
    }

    /// Kubernetes takes its own taints off a node only some seconds after that has become Ready.
    pub fn wait_for_taints(&self) {
        let fields =
            r#"{.status.conditions[?(@.type=="Ready")].status} {.spec.taints[*].key}{"\n"}"#;
        let list = format!("get nodes -o jsonpath='{{range .items[*]}}{fields}{{end}}'");
        let lags =
            |node: &str| node.starts_with("True") && node.contains("node.kubernetes.io/not-ready");
        super::wait_until("the taints of Ready nodes", || !self.kubectl(&list).lines().any(lags));
    }

    pub fn create(&self, object: &Value) {
        let object = object.to_string();
        let quoted = shlex::try_quote(&object).unwrap();
        self.on("cp1", &format!("printf %s {quoted} | kubectl create --validate=false -f -"));
    }

    pub fn object(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.kubectl(&format!("get {arguments} -o json"))).unwrap()
    }

    /// A workload of this kind, called `NAME` or `NAMESPACE/NAME`. `spec` adds to that of its pods.
    pub fn workload(&self, kind: &str, name: &str, command: &str, mut spec: Value) {
        let (namespace, name) = name.split_once('/').unwrap_or(("default", name));
        spec["terminationGracePeriodSeconds"] = 0.into();
        spec["containers"] = json!([{
            "name": name,
            "image": "localhost/busybox:lab",
            "command": ["sh", "-c", command],
            "ports": if command.starts_with("httpd") { json!([{ "containerPort": 8080 }]) } else { json!([]) },
        }]);
        let (labels, metadata) =
            (json!({ "app": name }), json!({ "namespace": namespace, "name": name }));
        let template = json!({ "metadata": { "labels": labels }, "spec": spec });
        let spec = json!({ "selector": { "matchLabels": labels }, "template": template });
        self.create(
            &json!({ "apiVersion": "apps/v1", "kind": kind, "metadata": metadata, "spec": spec }),
        );
    }

    /// The definition of a kind that takes any fields, such as `example.test/v1` and `Widget`.
    pub fn definition(api_version: &str, kind: &str, scope: &str) -> Value {
        let ((group, version), plural) =
            (api_version.split_once('/').unwrap(), kind.to_lowercase() + "s");
        let schema = json!({ "openAPIV3Schema": { "type": "object", "x-kubernetes-preserve-unknown-fields": true } });
        json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": { "name": format!("{plural}.{group}"), "annotations": { "api-approved.kubernetes.io": "unapproved" } },
            "spec": {
                "group": group,
                "scope": scope,
                "names": { "kind": kind, "plural": plural },
                "versions": [{ "name": version, "served": true, "storage": true, "schema": schema }],
            },
        })
    }

    pub fn define(&self, api_version: &str, kind: &str, scope: &str) {
        self.create(&Self::definition(api_version, kind, scope));
        self.wait_for("cp1", &format!("kubectl get --raw /apis/{api_version} | grep -w {kind}"));
    }

    /// The control plane alone, open to pods.
    pub fn single_node() -> Self {
        let lab = Self::cluster(&[]);
        lab.cluster_inventory("");
        lab.kubectl("taint node cp1 node-role.kubernetes.io/control-plane-");
        lab
    }

    /// The names of the nodes that are Ready, with spaces between them.
    pub fn ready_nodes(&self) -> String {
        self.kubectl("get nodes --no-headers | awk '$2 == \"Ready\" { print $1 }' | xargs")
    }

    /// Starts a pod called `probe-NODE` on a node, and waits until it runs.
    pub fn run_pod_on(&self, node: &str) {
        let on_node =
            format!(r#"{{"spec": {{"nodeName": "{node}", "terminationGracePeriodSeconds": 1}}}}"#);
        self.kubectl(&format!(
            "run probe-{node} --image=localhost/busybox:lab --image-pull-policy=Never \
             --overrides='{on_node}' --command -- sh -c 'echo hello; sleep 3600'"
        ));
        self.kubectl(&format!("wait pod/probe-{node} --for=condition=Ready --timeout=180s"));
    }

    /// A kubelet takes a deleted probe pod down a little later, which changes the host's files.
    pub fn wait_for_probe_to_go(&self, host: &str) {
        self.wait_for(host, "! grep -rqs enlist-probe /var/lib/cni/results");
    }

    pub fn join_tokens(&self) -> String {
        self.kubectl("get secrets -A --field-selector type=bootstrap.kubernetes.io/token -o name")
    }
}

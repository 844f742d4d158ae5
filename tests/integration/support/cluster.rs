//! A lab with a real control plane, `cp1`.

use super::Lab;

const LAB_VARIABLES: &str = include_str!("../../lab/inventory-vars.toml");

impl Lab {
    /// The control plane, and these blank hosts as `new_nodes`.
    pub fn cluster(new_nodes: &[&str]) -> Self {
        let lab = Self::new();
        lab.control("cluster", &["cp1"]);
        if !new_nodes.is_empty() {
            lab.control("full", new_nodes);
        }
        lab.cluster_inventory(&format!("[new_nodes]\nhosts = {new_nodes:?}\n"));
        lab
    }

    /// Writes an inventory with the lab's variables, `cp1`, and `rest`. Lines of `rest` that come
    /// before its first table are variables for all hosts.
    pub fn cluster_inventory(&self, rest: &str) {
        self.write("inventory.toml", format!("{LAB_VARIABLES}{rest}\n[control_plane.hosts.cp1]\n"));
    }

    pub fn kubectl(&self, arguments: &str) -> String {
        self.on("cp1", &format!("kubectl {arguments}"))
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

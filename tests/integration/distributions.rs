//! Clusters of distributions that enlist does not support. Their files are empty stand-ins, and
//! their `kubectl` is a script with fixed replies.

use crate::support::Lab;

const INVENTORY: &str =
    "[control_plane.hosts.master]\n[nodes.hosts.node5]\n[new_nodes.hosts.node6]\n";

const CHANGING_COMMANDS: [&str; 4] = [
    "scaleup --yes",
    "script node6 --out join.sh --yes",
    "remove node5 --yes",
    "remove node5 --dead --yes",
];

/// It logs each request that is not a read.
const EKS_CLIENT: &str = r#"#!/bin/sh
case "$*" in
*" get --raw /version") echo '{"gitVersion": "v1.30.8-eks-2d5f260"}' ;;
*" get --raw /api/v1/nodes?"* | *" get --raw /api/v1/secrets?"*) echo '{"items": []}' ;;
*" get --raw "*) echo 'Error from server (NotFound)' >&2; exit 1 ;;
*" get "*) ;;
*) echo "$*" >>/root/writes ;;
esac
"#;

fn lab() -> Lab {
    let lab = Lab::light(&["master", "node5", "node6"]);
    lab.write("inventory.toml", INVENTORY);
    lab
}

fn assert_refused_and_unchanged(lab: &Lab, commands: &[&str], refusal: &str) {
    let written = || ["master", "node5", "node6"].map(|host| lab.changes(host));
    let before = written();
    for command in commands {
        lab.enlist(command).exits(1).says(refusal);
    }
    assert_eq!(written(), before);
}

#[test]
fn k3s_is_refused_by_its_files_on_the_control_plane_and_on_a_node() {
    let lab = lab();
    lab.on("master", "mkdir -p /etc/rancher/k3s; touch /etc/rancher/k3s/k3s.yaml");
    lab.on(
        "node5",
        "mkdir -p /var/lib/rancher/k3s/agent /var/lib/kubelet
        touch /var/lib/rancher/k3s/agent/kubelet.kubeconfig /var/lib/kubelet/cpu_manager_state",
    );
    let refusal = "this is k3s: the control-plane host has /etc/rancher/k3s/k3s.yaml";
    assert_refused_and_unchanged(&lab, &CHANGING_COMMANDS, refusal);
    assert_refused_and_unchanged(&lab, &["clear node5 --yes"], "which runs k3s");
}

#[test]
fn eks_is_refused_by_its_api_and_can_still_be_read() {
    let lab = lab();
    lab.put("master", "/usr/local/bin/kubectl", EKS_CLIENT);
    lab.on(
        "master",
        "chmod +x /usr/local/bin/kubectl; mkdir /root/.kube; touch /root/.kube/config",
    );
    let refusal = "this is Amazon EKS: the API server's version is v1.30.8-eks-2d5f260";
    assert_refused_and_unchanged(&lab, &CHANGING_COMMANDS, refusal);
    lab.enlist("addons").succeeds();
    lab.enlist("doctor --cluster-only").never_says("this is Amazon EKS");
}

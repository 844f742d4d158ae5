//! Preflight for a script: what the cluster can tell now, and tests for the machine to make itself.

use crate::host::guard::Guarded;
use crate::host::tcp::{CANNOT_TRY, tcp_connect};
use crate::host::{Halt, View};
use crate::kube::api::node::Node;
use crate::kube::distribution::Distribution;
use crate::modules::Decision;
use crate::sh;

pub fn decide(
    host: &View<'_>,
    name: &str,
    min_free_mib: u64,
    refuses_swap: bool,
) -> Result<Decision, Halt> {
    let distribution = Distribution::detect(host)?;
    let layout = distribution.layout();
    if !layout.supports_scripts {
        return Err(Halt::Refuse(format!(
            "a script cannot join a node to {}, where the join needs the controller; use `enlist scaleup`",
            layout.title
        )));
    }
    let (endpoint, node) = (distribution.endpoint(host), Node::find(host, name));
    let (endpoint, node) = (endpoint?, node?);
    if node.as_ref().is_some_and(Node::is_control_plane) {
        return Err(Halt::Refuse(format!("{name} is a control-plane node")));
    }
    let when_blank = |test| sh!("has_begun || { ", test, "; }");
    let mut checks = vec![
        Guarded::check(
            when_blank(sh! {
                "[ ! -e ", layout.admin_kubeconfig, " ] && [ ! -e ", layout.kubelet_kubeconfig,
                " ] && [ ! -e ", layout.bootstrap_kubeconfig, " ] && [ ! -e ", layout.ca_certificate, " ]",
            }),
            "it is, or was, a node that this script did not install; remove it from its cluster and reset it",
        ),
        Guarded::check(
            sh!("! has_begun || has_joined || [ ! -e ", layout.ca_certificate, " ]"),
            "an earlier join stopped halfway; run clear, and install again",
        ),
        Guarded::check(
            when_blank(sh!(
                "! { command -v dockerd || command -v containerd || command -v crio || command -v kubelet; }"
            )),
            "it has docker, containerd, CRI-O or a kubelet left over; remove that software and its data",
        ),
        Guarded::check(
            when_blank(sh!(
                "[ \"$(df -Pk /var/lib | awk 'NR == 2 { print int($4 / 1024) }')\" -ge ",
                min_free_mib.to_string(),
                " ]"
            )),
            format!("/var/lib has less than {min_free_mib} MiB free"),
        ),
        Guarded::check(
            when_blank(sh!("! grep -qs ':280A [0-9A-F:]* 0A ' /proc/net/tcp /proc/net/tcp6")),
            "something listens on the kubelet's port, 10250, already",
        ),
        Guarded::check(
            sh!("[ -s /etc/machine-id ]"),
            "it has no machine id; run systemd-machine-id-setup",
        ),
        Guarded::check(
            sh!(
                "(\n",
                tcp_connect(&endpoint.host, endpoint.port, 5),
                "\n) || [ $? = ",
                CANNOT_TRY.to_string(),
                " ]"
            ),
            format!("it cannot reach the API server at {}", endpoint.address()),
        ),
    ];
    checks.extend(refuses_swap.then(|| {
        Guarded::check(
            sh!("! grep -q ^/ /proc/swaps"),
            "swap is on, and the cluster's kubelet does not start with swap",
        )
    }));
    let mut decision = Decision::scripted(checks);
    decision.warnings.extend(node.map(|_| {
        format!(
            "the cluster has a node {name} already, so the script joins only once that is deleted"
        )
    }));
    Ok(decision
        .result("member", false)
        .result("held", false)
        .result("needs_reset", false)
        .result("name", name)
        .result("runtime", layout.required_runtime)
        .result("supports_roles", layout.supports_roles))
}

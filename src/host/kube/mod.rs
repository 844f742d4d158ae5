//! The scripts that talk to the cluster and to a host's kubelet.

mod credentials;
mod join;
mod leave;
mod marks;
mod probe_pod;
mod reset;

pub use credentials::{
    CLIENT_IDENTITY, CLIENT_REQUEST, CLIENT_USAGES, CSR_PATH, CredentialAction, NODE_GROUP,
    node_user,
};
pub use join::KubeadmJoin;
pub use leave::Leave;
pub use marks::{NodeEdit, Taint, check_label};
pub use probe_pod::ProbePod;
pub use reset::Reset;

use crate::remote::{Reply, Script};
use crate::sh;

pub const KUBEADM_CONFIG: &str = "/etc/kubernetes/admin.conf";
pub const OKD_CONFIG: &str = "/etc/origin/master/admin.kubeconfig";

/// The cluster's client with the admin's credentials, for a control-plane host. Its home cannot
/// exist, so that a plan leaves no cache there.
pub fn kubectl<S: AsRef<str>>(arguments: impl IntoIterator<Item = S>) -> Script {
    sh! {
        "(set -- ", Script::words(arguments), "; export HOME=/proc/none KUBECONFIG=",
        KUBEADM_CONFIG, "; client=kubectl\n",
        "[ -f \"$KUBECONFIG\" ] || { KUBECONFIG=", OKD_CONFIG,
        "; client=oc; case $1 in taint|drain|cordon|uncordon|certificate) set -- adm \"$@\";; esac; }\n",
        "exec $client --request-timeout=20s \"$@\")",
    }
}

/// Whether the client failed because no API server answered it.
pub fn api_is_down(reply: &Reply) -> bool {
    let signs =
        ["The connection to the server", "Unable to connect to the server", "connection refused"];
    !reply.succeeded() && signs.iter().any(|sign| reply.error_text().contains(sign))
}

/// The kubelet's log since it was given its configuration. Before that, it exits by design.
pub fn kubelet_log() -> Script {
    sh!(
        "since=$(stat -c %Y /var/lib/kubelet/config.yaml /etc/origin/node/node.kubeconfig 2>/dev/null | head -n 1)\n",
        "[ -z \"$since\" ] || journalctl -u kubelet -u origin-node --since \"@$((since + 1))\" -o cat --no-pager | tail -n 1000"
    )
}

//! The scripts that talk to the cluster and to a host's kubelet.

mod credentials;
pub mod helm;
mod join;
mod leave;
mod marks;
mod object;
mod probe_pod;
mod reset;

pub use credentials::{
    CLIENT_IDENTITY, CLIENT_REQUEST, CLIENT_USAGES, CSR_PATH, CredentialAction, NODE_GROUP,
    node_user,
};
pub use join::KubeadmJoin;
pub use leave::{Eviction, EvictionApi, Leave, PodId};
pub use marks::{NodeEdit, Taint, check_label};
pub use object::{ObjectAction, ObjectOp};
pub use probe_pod::ProbePod;
pub use reset::Reset;

use crate::remote::{Reply, Script};
use crate::sh;

pub const KUBEADM_CONFIG: &str = "/etc/kubernetes/admin.conf";
pub const OKD_CONFIG: &str = "/etc/origin/master/admin.kubeconfig";

/// Sets `$client` and its login. On a control-plane host that is the admin's, with a home that
/// cannot exist, so that a plan leaves no cache. On a bastion or the controller it is the user's own.
fn credentials() -> Script {
    sh! {
        "if [ -r ", KUBEADM_CONFIG, " ]; then client=kubectl; export HOME=/proc/none KUBECONFIG=", KUBEADM_CONFIG,
        "\nelif [ -r ", OKD_CONFIG, " ]; then client=oc; export HOME=/proc/none KUBECONFIG=", OKD_CONFIG,
        "\nelif [ -n \"$KUBECONFIG\" ] || [ -r \"$HOME/.kube/config\" ]; then export KUBECACHEDIR=/proc/none; ",
        "PATH=$PATH:$HOME/bin:$HOME/.local/bin; client=kubectl; ! command -v oc >/dev/null || client=oc\n",
        "else echo \"$(id -un) has no login to the cluster on this host: it can read neither the admin's kubeconfig nor ~/.kube/config\" >&2; exit 1; fi\n",
    }
}

/// The cluster's client, for the host through which the cluster is asked.
pub fn kubectl<S: AsRef<str>>(arguments: impl IntoIterator<Item = S>) -> Script {
    kubectl_with(Script::words(arguments))
}

fn kubectl_with(arguments: Script) -> Script {
    sh! {
        "(set -- ", arguments, "\n", credentials(),
        "case $client:$1 in oc:taint|oc:drain|oc:cordon|oc:uncordon|oc:certificate) set -- adm \"$@\";; esac\n",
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

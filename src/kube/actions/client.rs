//! The scripts that run the cluster's client, and that read a host's kubelet log.

use crate::kube::distribution::Distribution;
use crate::remote::{Reply, Script};
use crate::sh;

/// Sets `$client` and its credentials. On a control-plane host they are the administrator's, with a
/// home that cannot exist, so that a plan leaves no cache. On a bastion or the controller they are
/// the user's own.
pub(super) fn credentials() -> Script {
    let mut script = Script::default();
    for layout in Distribution::layouts() {
        script.part(&sh! {
            "if [ -r ", layout.admin_kubeconfig, " ]; then client=", layout.client,
            "; export HOME=/proc/none KUBECONFIG=", layout.admin_kubeconfig, "\nel",
        });
    }
    sh! {
        script,
        "if [ -n \"$KUBECONFIG\" ] || [ -r \"$HOME/.kube/config\" ]; then export KUBECACHEDIR=/proc/none; ",
        "PATH=$PATH:$HOME/bin:$HOME/.local/bin; client=kubectl; ! command -v oc >/dev/null || client=oc\n",
        "else echo \"$(id -un) has no login to the cluster on this host: it can read neither the admin's kubeconfig nor ~/.kube/config\" >&2; exit 1; fi\n",
    }
}

/// Runs `kubectl` or `oc` on the host through which the cluster is asked.
pub fn kubectl<S: AsRef<str>>(arguments: impl IntoIterator<Item = S>) -> Script {
    kubectl_with(Script::words(arguments))
}

pub fn kubectl_with(arguments: Script) -> Script {
    sh! {
        "(set -- ", arguments, "\n", credentials(),
        "case $client:$1 in oc:taint|oc:drain|oc:cordon|oc:uncordon|oc:certificate) set -- adm \"$@\";; esac\n",
        "exec $client --request-timeout=20s \"$@\")",
    }
}

/// Repeats a request that is safe to repeat, since an API server may just be restarting.
pub fn retried(request: Script) -> Script {
    sh!("for try in 1 2 3 4 5 6 7; do ", request, " 2>/dev/null && exit; sleep 2; done\n", request)
}

/// Whether the client failed because no API server answered it.
pub fn api_is_down(reply: &Reply) -> bool {
    let messages =
        ["The connection to the server", "Unable to connect to the server", "connection refused"];
    !reply.succeeded() && messages.iter().any(|message| reply.error_text().contains(message))
}

/// Runs `journalctl` for the kubelet's service in every distribution.
pub fn kubelet_journal() -> Script {
    let units = Distribution::layouts().flat_map(|layout| ["-u", layout.kubelet_unit]);
    sh!("journalctl ", Script::words(units))
}

/// Prints the kubelet's log since it got its configuration. Before that, it exits by design.
pub fn kubelet_log() -> Script {
    let configs = Script::words(Distribution::layouts().map(|layout| layout.kubelet_config));
    sh! {
        "since=$(stat -c %Y ", configs, " 2>/dev/null | head -n 1)\n",
        "[ -z \"$since\" ] || ", kubelet_journal(),
        " --since \"@$((since + 1))\" -o cat --no-pager | tail -n 1000",
    }
}

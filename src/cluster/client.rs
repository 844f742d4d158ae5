//! Builds the command lines of the cluster's client.

use crate::remote::Script;
use crate::sh;

/// `kubectl` with the admin's credentials. With no cache, a plan leaves nothing in root's home.
pub fn kubectl<S: AsRef<str>>(arguments: impl IntoIterator<Item = S>) -> Script {
    sh!(
        "kubectl --kubeconfig=/etc/kubernetes/admin.conf --cache-dir=/dev/null --request-timeout=20s ",
        Script::words(arguments)
    )
}

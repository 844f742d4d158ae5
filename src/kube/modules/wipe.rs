//! `kube_wipe`: deletes the state and the credentials that being a node has left on a host.

use crate::kube::distribution::Distribution;
use crate::modules::undo::Wiping;
use crate::modules::{Args, Built, Module, ModuleKind, Param, Shown, Type, Work};
use crate::source::InputError;

pub const KUBE_WIPE: Module = Module {
    names: &["kube_wipe"],
    about: "Delete the kubelet's state and credentials from a host that `kube_reset` has reset",
    params: &[
        Param::optional(&["keep"], Type::List).about("A path that contains one of these is kept.")
    ],
    kind: ModuleKind::Resource,
    shown: Shown::EVERYTHING,
    build,
};

/// What the pod networks and dockershim write, in any distribution.
const SHARED_STATE: &[(&str, &[&str])] = &[
    (
        "/var/lib/cni",
        &[
            "flannel",
            "networks/cbr0",
            "networks/k8s-pod-network",
            "networks/openshift-sdn",
            "networks/antrea",
            "results/",
            "cache/results/",
        ],
    ),
    ("/var/lib/dockershim", &["sandbox"]),
];

/// It deletes the state of every distribution, since the cluster may no longer be there to say
/// which one the host had.
fn build(args: &Args<'_>) -> Built {
    let state = Distribution::layouts().flat_map(|layout| layout.node_state).chain(SHARED_STATE);
    let wiping = Wiping::within(state.copied(), args.list("keep").unwrap_or_default());
    Work::on_host(wiping.map_err(InputError::new)?)
}

#[cfg(test)]
mod tests {
    use crate::modules::testing::TestHost;

    #[test]
    fn every_distributions_patterns_are_valid() {
        assert!(TestHost::new().build("kube_wipe: {}").is_ok());
    }
}

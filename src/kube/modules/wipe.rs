//! `kube_wipe`: deletes the state and the credentials that being a node has left on a host.

use indexmap::IndexMap;

use crate::host::{Halt, View};
use crate::kube::distribution::{ControlPlaneState, Distribution, StateFolder};
use crate::modules::undo::Wiping;
use crate::modules::{Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work};

pub const KUBE_WIPE: Module = Module {
    names: &["kube_wipe"],
    about: "Delete the kubelet's state and credentials from a host that `kube_reset` has reset",
    params: &[
        Param::optional(&["keep"], Type::List).about("A path that contains one of these is kept."),
        Param::optional(&["control_plane"], Type::Bool).by_default("`false`").about(
            "Also delete a control plane's manifests, keys and kubeconfigs, and its etcd member's data. \
             Its encryption keys go only if another control-plane host has the same file.",
        ),
        Param::optional(&["has_successor"], Type::Bool)
            .by_default("`false`")
            .about("A host has joined with this one's files, and so has those keys."),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::EVERYTHING,
    build: |args| {
        Work::on_host(Wipe {
            keep: args.list("keep").unwrap_or_default(),
            with_control_plane: args.flag("control_plane").unwrap_or(false),
            has_successor: args.flag("has_successor").unwrap_or(false),
        })
    },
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

struct Wipe {
    keep: Vec<String>,
    with_control_plane: bool,
    has_successor: bool,
}

impl Wipe {
    /// It deletes the state of every distribution, since the cluster may no longer be there to say
    /// which one the host had.
    fn wiping(&self, control_plane: Vec<StateFolder>) -> Result<Wiping, Halt> {
        let of_node =
            Distribution::layouts().flat_map(|layout| layout.node_state).chain(SHARED_STATE);
        let of_node = of_node.map(|(folder, patterns)| {
            ((*folder).to_owned(), Vec::from_iter(patterns.iter().map(|it| (*it).to_owned())))
        });
        // A folder is sorted once, with all the patterns for it.
        let mut table: IndexMap<String, Vec<String>> = IndexMap::new();
        for (folder, patterns) in control_plane.into_iter().chain(of_node) {
            let outer = Distribution::layouts().flat_map(|layout| layout.node_state);
            let mut outer = outer.filter_map(|(outer, _)| {
                Some((*outer, folder.strip_prefix(outer)?.strip_prefix('/')?))
            });
            let (folder, prefix) = outer
                .next()
                .map_or((&*folder, String::new()), |(outer, rest)| (outer, format!("{rest}/")));
            table
                .entry(folder.into())
                .or_default()
                .extend(patterns.iter().map(|it| format!("{prefix}{it}")));
        }
        let table: Vec<(&str, Vec<&str>)> = table
            .iter()
            .map(|(folder, all)| (&**folder, all.iter().map(|it| &**it).collect()))
            .collect();
        Wiping::within(table.iter().map(|(folder, all)| (*folder, &all[..])), self.keep.clone())
            .map_err(Halt::Refuse)
    }
}

impl Resource for Wipe {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let distributions = Distribution::ALL.into_iter().filter(|_| self.with_control_plane);
        let states = distributions.map(|it| it.control_plane_state(host, self.has_successor));
        let mut all = ControlPlaneState::default();
        for ControlPlaneState { folders, files, warnings } in Halt::all(states)? {
            all.folders.extend(folders);
            all.files.extend(files);
            all.warnings.extend(warnings);
        }
        let decision = self.wiping(all.folders)?.with_paths(all.files).decide(host)?;
        Ok(all.warnings.into_iter().fold(decision, Decision::warn))
    }

    fn looks_ahead(&self) -> bool {
        false
    }

    fn for_script(&self, host: &View<'_>) -> Result<Decision, Halt> {
        self.wiping(Vec::new())?.for_script(host)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_distributions_patterns_are_valid() {
        let wipe =
            super::Wipe { keep: Vec::new(), with_control_plane: false, has_successor: false };
        assert!(wipe.wiping(Vec::new()).is_ok());
    }
}

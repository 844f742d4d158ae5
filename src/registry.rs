//! Joins the general modules and the Kubernetes modules into the one list that playbooks use.

use crate::kube;
use crate::modules::{self, Module};

pub(crate) fn modules() -> impl Iterator<Item = &'static Module> {
    kube::modules::all().chain(modules::MODULES.iter().copied())
}

/// Returns the files of which a host has one once it has joined a cluster.
pub(crate) fn signs_of_a_join() -> impl Iterator<Item = &'static str> {
    kube::distribution::Distribution::layouts().map(|layout| layout.kubelet_kubeconfig)
}

//! Joins the general modules and the Kubernetes modules into the one list that playbooks use.

use crate::kube;
use crate::modules::{self, Module};

pub(crate) fn modules() -> impl Iterator<Item = &'static Module> {
    kube::modules::all().chain(modules::MODULES.iter().copied())
}

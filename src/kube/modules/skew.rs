//! `kube_skew`: refuses a kubelet that the cluster's API servers do not support. It changes nothing.

use crate::host::{Halt, View};
use crate::kube::version::Version;
use crate::modules::{Decision, Module, ModuleKind, Resource, Shown, Work};

pub const KUBE_SKEW: Module = Module {
    names: &["kube_skew"],
    about: "Refuse a kubelet that is newer than an API server, or too old for one",
    params: &[super::VERSION],
    kind: ModuleKind::Resource,
    shown: Shown::EVERYTHING,
    build: |args| Work::on_host(Skew(super::version(args)?)),
};

struct Skew(Version);

impl Resource for Skew {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let kubelet = self.0;
        let servers = match Version::of_api_servers(host) {
            // A playbook may prepare the hosts of a cluster that does not exist yet.
            Err(Halt::Refuse(why)) => {
                return Ok(Decision::unchanged("the cluster did not answer").warn(format!(
                    "kubelet {kubelet} was not compared with the API servers: {why}"
                )));
            }
            servers => servers?,
        };
        match servers.iter().find_map(|server| Some((server, kubelet.skew_fault(*server)?))) {
            Some((server, why)) => Err(Halt::Refuse(format!(
                "kubelet {kubelet} cannot serve an API server of {server}, {why}; `enlist upgrade` changes versions in the right order"
            ))),
            None => Ok(Decision::unchanged(format!("the API servers support kubelet {kubelet}"))),
        }
    }

    fn looks_ahead(&self) -> bool {
        false
    }

    fn needs_its_host(&self) -> bool {
        false
    }

    fn for_script(&self, host: &View<'_>) -> Result<Decision, Halt> {
        self.decide(host)
    }
}

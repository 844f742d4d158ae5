//! Finds what a host has from its past that would override or break a node's set-up.
//!
//! Preflight, the check before the join and `doctor` all call [`find`], which changes nothing. A
//! new kind of fault is a file here, and a line in [`CHECKS`].

mod boot;
mod firewall;
mod kernel;
mod kubelet;
pub mod kubelet_flags;
mod leftovers;
mod next_start;
mod platform;
mod prerequisites;
mod proxy;
mod repositories;
mod routes;
mod runtime;
mod units;
mod workloads;

use std::collections::BTreeMap;
use std::fmt;

use serde::Deserialize;
use serde_json::{Value, json};

pub use self::kubelet::complaint as kubelet_complaint;
pub use self::runtime::skew as runtime_skew;
use super::distribution::{Distribution, Layout};
use super::doctor::Finding;
use super::version::Version;
use crate::host::images::Runtime;
use crate::host::units::UnitName;
use crate::host::{Halt, View};
use crate::secrets::hide_in_error;

type Check = fn(&View<'_>, &Wanted) -> Result<Vec<Fault>, Halt>;

const CHECKS: &[Check] = &[
    boot::find,
    units::find,
    prerequisites::find,
    proxy::find,
    kernel::find,
    runtime::find,
    kubelet::find,
    leftovers::find,
    workloads::find,
    routes::find,
    next_start::find,
    platform::find,
    repositories::find,
    firewall::find,
];

/// The checks whose answers the preparation of a host can change, or only then make certain.
const RECHECKS: &[Check] =
    &[prerequisites::find, kernel::find, runtime::find, kubelet::find, leftovers::find];

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Stage {
    /// Nothing has been changed yet.
    #[default]
    Preflight,
    /// The host is about to join, so every setting must be in force.
    Prepared,
    /// The host may be new, or a node that anyone has joined.
    Doctor,
}

/// The part of `kube_cluster`'s result that the checks read.
#[derive(Debug, Clone, Deserialize)]
pub struct Cluster {
    flavour: Value,
    pub version: String,
    pub cgroup_driver: Option<String>,
    pub network_plugins: Vec<String>,
    pub pod_subnets: Vec<String>,
}

/// What a host is to become, or should be.
#[derive(Debug, Clone, Default)]
pub struct Wanted {
    pub stage: Stage,
    /// It has a kubelet's credentials, or runs a control plane.
    pub is_node: bool,
    /// It is `None` if the cluster could not be read.
    pub cluster: Option<Cluster>,
    pub name: String,
    pub addresses: Vec<String>,
    /// It is `None` if what is installed decides.
    pub runtime: Option<Runtime>,
    pub cri_socket: Option<String>,
    pub kubelet_arguments: BTreeMap<String, String>,
    pub kernel_modules: Vec<String>,
    pub kernel_settings: Vec<(String, String)>,
    /// The services that the scale-up starts, besides the kubelet and the runtime.
    pub units: Vec<UnitName>,
    /// The time services, of which it starts one. If the host has none, it installs chrony.
    pub time_units: Vec<UnitName>,
    /// It is `None` for pkgs.k8s.io.
    pub repository_url: Option<String>,
    pub repository_key_url: Option<String>,
    /// The scale-up moves some of the host's repository files aside.
    pub moves_repo_files: bool,
    pub warns_of_selinux: bool,
    /// The scale-up gives the kubelet and the runtime the inventory's proxy.
    pub sets_proxy: bool,
    /// kubeadm's preflight checks that are allowed to fail.
    pub ignored_checks: Vec<String>,
    /// The pod ranges that the firewall should let through. If it is empty, those are the cluster's.
    pub pod_subnets: Vec<String>,
}

impl Wanted {
    fn version(&self) -> Option<Version> {
        Version::parse(&self.cluster.as_ref()?.version)
    }

    fn layout(&self) -> Option<&'static Layout> {
        let flavour = &self.cluster.as_ref()?.flavour;
        Distribution::ALL.into_iter().find(|it| json!(it) == *flavour).map(|it| it.layout())
    }

    fn cgroup_driver(&self) -> Option<&str> {
        self.cluster.as_ref()?.cgroup_driver.as_deref()
    }

    /// Whether the host is a node whose set-up may be another tool's, and right in its own way.
    fn is_working_node(&self) -> bool {
        self.is_node && self.stage != Stage::Preflight
    }

    /// Whether the host's settings should be in force by now.
    fn is_set_up(&self) -> bool {
        self.is_working_node() || self.stage == Stage::Prepared
    }
}

/// A kind of fault, as `doctor` names it.
#[derive(Debug, Clone, Copy)]
pub struct Kind {
    pub id: &'static str,
    pub cause: &'static str,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Handling {
    /// The host cannot join until its operator has applied the fix.
    Refusal,
    /// A step of the scale-up fixes it, and the plan shows that step.
    Planned,
    /// It may be intended.
    Warning,
}

#[derive(Debug, Clone)]
pub struct Fault {
    pub kind: Kind,
    pub handling: Handling,
    /// The file, or else the interface or program, that has the fault.
    pub file: String,
    pub evidence: String,
    pub fix: String,
}

impl Kind {
    pub fn refusal(
        self,
        file: impl Into<String>,
        evidence: impl Into<String>,
        fix: impl Into<String>,
    ) -> Fault {
        let (file, evidence) = (file.into(), hide_in_error(&evidence.into()).into());
        Fault { kind: self, handling: Handling::Refusal, file, evidence, fix: fix.into() }
    }

    pub fn planned(
        self,
        file: impl Into<String>,
        evidence: impl Into<String>,
        fix: impl Into<String>,
    ) -> Fault {
        Fault { handling: Handling::Planned, ..self.refusal(file, evidence, fix) }
    }

    pub fn warning(
        self,
        file: impl Into<String>,
        evidence: impl Into<String>,
        fix: impl Into<String>,
    ) -> Fault {
        Fault { handling: Handling::Warning, ..self.refusal(file, evidence, fix) }
    }
}

impl Fault {
    pub fn finding(&self, node: &str) -> Finding {
        Finding {
            rule: self.kind.id.into(),
            subject: format!("node {node}"),
            cause: self.kind.cause.into(),
            evidence: format!("{}: {}", self.file, self.evidence),
            fix: self.fix.clone(),
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}: {}. {}", self.file, self.evidence, self.fix)
    }
}

/// Returns the faults, and a warning for each check that could not be made. One thing that cannot
/// be read must not hide the other faults.
pub fn find(host: &View<'_>, wanted: &Wanted) -> Result<(Vec<Fault>, Vec<String>), Halt> {
    let checks = if wanted.stage == Stage::Prepared { RECHECKS } else { CHECKS };
    let (mut faults, mut warnings) = (Vec::new(), Vec::new());
    for found in Vec::from_iter(checks.iter().map(|check| check(host, wanted))) {
        match found {
            Ok(found) => faults.extend(found),
            Err(Halt::Fail(why)) => {
                warnings.push(format!("a check of the host was left out: {why}"))
            }
            Err(other) => return Err(other),
        }
    }
    warnings.dedup();
    Ok((faults, warnings))
}

#[cfg(test)]
impl Wanted {
    /// A new host called n1, for a kubeadm cluster of this version that runs flannel.
    fn example(version: &str) -> Self {
        let cluster = Cluster {
            flavour: json!("kubeadm"),
            version: version.into(),
            cgroup_driver: Some("systemd".into()),
            network_plugins: vec!["flannel".into()],
            pod_subnets: vec!["10.244.0.0/16".into()],
        };
        Self { cluster: Some(cluster), name: "n1".into(), ..Self::default() }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_reference_lists_every_kind() {
        let page = include_str!("../../../docs/reference/host-faults.md");
        let sources = glob::glob(concat!(env!("CARGO_MANIFEST_DIR"), "/src/kube/faults/**/*.rs"));
        for source in sources.unwrap().map(|path| std::fs::read_to_string(path.unwrap()).unwrap()) {
            for id in source.split(" id: \"").skip(1).filter_map(|rest| rest.split('"').next()) {
                assert!(page.contains(&format!("| `{id}` |")), "host-faults.md lacks {id}");
            }
        }
    }
}

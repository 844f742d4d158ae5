//! The distributions of Kubernetes whose clusters enlist can add nodes to.
//!
//! Everything that differs between them is in this folder. Other code asks a [`Distribution`] for
//! its [`Layout`] or calls a method of [`Support`], and never tests which one it has. To add one,
//! write a file like `kubeadm.rs` and a template like `kubeadm-node`, add a variant here, use the
//! template in `scaleup.yml` and `drift.yml`, and take its entry out of `unsupported.rs`.

mod kubeadm;
mod layout;
mod okd3;
#[cfg(test)]
mod tests;
mod unsupported;

use std::collections::HashSet;
use std::ops::Deref;

use serde::Serialize;

pub use self::layout::{Layout, ResetCommand};
pub use self::unsupported::{refuse_unsupported_cluster, unsupported_node};
use super::cluster::Description;
use super::endpoint::Endpoint;
use super::route::Route;
use super::system::System;
use crate::host::files::{Follow, RemotePath};
use crate::host::{Halt, Site, View};
use crate::modules::Module;
use crate::remote::Script;
use crate::sh;

/// It has no `PartialEq`, so that code which depends on the distribution has to go through
/// [`Support`]. Playbooks see the variant's name as `flavour`.
#[derive(Debug, Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Distribution {
    Kubeadm,
    Okd3,
}

impl Deref for Distribution {
    type Target = dyn Support;

    fn deref(&self) -> &Self::Target {
        match self {
            Self::Kubeadm => &kubeadm::Kubeadm,
            Self::Okd3 => &okd3::Okd3,
        }
    }
}

/// What enlist has to know and do for one distribution.
pub trait Support {
    fn layout(&self) -> &'static Layout;

    /// The modules that only it has, such as those with which its templates join a host.
    fn modules(&self) -> &'static [&'static Module];

    /// Whether the API has something that only this distribution creates.
    fn owns_cluster(&self, host: &View<'_>) -> Result<bool, Halt>;

    fn endpoint(&self, host: &View<'_>) -> Result<Endpoint, Halt>;

    /// Looks for another way to the API server, for a host that cannot connect to the published
    /// endpoint. `finding` says how that failed.
    fn other_route(&self, _: &View<'_>, _: &Endpoint, finding: String) -> Result<Route, Halt> {
        Ok(Route::Blocked(finding))
    }

    fn describe(&self, host: &View<'_>) -> Result<Description, Halt>;

    /// Runs its own preflight checks on a host.
    fn check_node(&self, host: &View<'_>, node: &Candidate<'_>) -> Result<NodeCheck, Halt>;

    /// Returns what a reset deletes of the control plane on this host. The flag says that another
    /// host has joined with this one's files.
    fn control_plane_state(&self, _: &View<'_>, _: bool) -> Result<ControlPlaneState, Halt> {
        Ok(ControlPlaneState::default())
    }

    /// Decides about a host that has the files of a join, and no Node in the cluster.
    fn after_partial_join(&self, host: &View<'_>) -> Result<PartialJoin, Halt>;
}

/// A folder, with patterns in the syntax of `wipe`.
pub type StateFolder = (String, Vec<String>);

#[derive(Default)]
pub struct ControlPlaneState {
    pub folders: Vec<StateFolder>,
    /// The files that lie outside those folders.
    pub files: Vec<RemotePath>,
    pub warnings: Vec<String>,
}

/// A host as preflight presents it to a distribution.
pub struct Candidate<'a> {
    pub name: &'a str,
    pub group: Option<&'a str>,
    /// `None` for a host that has already joined, or if the task gives no facts.
    pub system: Option<&'a System>,
}

/// The outcome of a distribution's preflight checks.
#[derive(Default)]
pub struct NodeCheck {
    /// The reasons why the host cannot join.
    pub findings: Vec<String>,
    pub warnings: Vec<String>,
    /// The settings that depend on the node, which `kube_preflight` registers under these names.
    pub settings: Vec<(&'static str, String)>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum PartialJoin {
    Resumes,
    NeedsReset,
}

impl Distribution {
    /// In the order in which their files are looked for.
    pub const ALL: [Self; 2] = [Self::Kubeadm, Self::Okd3];

    pub fn layouts() -> impl Iterator<Item = &'static Layout> + Clone {
        Self::ALL.into_iter().map(|distribution| distribution.layout())
    }

    /// Tells the distribution from the control-plane host's files, or refuses the cluster.
    ///
    /// The administrator's kubeconfig could be a copy of another cluster's. So a task that stands
    /// before the first change also calls [`refuse_unsupported_cluster`], which asks the API.
    pub fn detect(host: &View<'_>) -> Result<Self, Halt> {
        let files = control_plane_files(host)?;
        if let Some(distribution) = Self::with_files(&files) {
            return Ok(distribution);
        }
        unsupported::refuse_openshift_4(&files)?;
        refuse_unsupported_cluster(host)?;
        let expected: Vec<&str> = Self::layouts().map(|layout| layout.admin_kubeconfig).collect();
        Err(Halt::Refuse(format!(
            "the control-plane host has neither {}; check that you have named the right host",
            expected.join(" nor ")
        )))
    }

    fn with_files(files: &HashSet<String>) -> Option<Self> {
        Self::ALL.into_iter().find(|it| files.contains(it.layout().admin_kubeconfig))
    }

    /// Whether a join of this host to the control plane has begun and not succeeded.
    pub fn host_has_unfinished_join(host: &View<'_>) -> Result<bool, Halt> {
        let markers = Self::layouts().filter_map(|layout| layout.unfinished_join);
        let found = Halt::all(markers.map(|path| host.find(&RemotePath::fixed(path), Follow::No)))?;
        Ok(found.iter().any(|found| found.entry.is_some()))
    }

    /// Whether this host has the files of any distribution's control plane.
    pub fn host_runs_control_plane(host: &View<'_>) -> Result<bool, Halt> {
        let files = Self::layouts().flat_map(|layout| layout.control_plane_files).copied();
        Ok(!existing_files(host, Site::Host, files)?.is_empty())
    }
}

/// Returns those files of the control-plane host that tell its distribution.
fn control_plane_files(host: &View<'_>) -> Result<HashSet<String>, Halt> {
    let supported = Distribution::layouts().map(|layout| layout.admin_kubeconfig);
    existing_files(host, Site::Gateway, supported.chain(unsupported::control_plane_files()))
}

fn existing_files(
    host: &View<'_>,
    site: Site,
    paths: impl IntoIterator<Item = &'static str>,
) -> Result<HashSet<String>, Halt> {
    let script = sh! {
        "for marker in ", Script::words(paths),
        "; do [ ! -e \"$marker\" ] || echo \"$marker\"; done",
    };
    Ok(host.query_at(site, script)?.text().lines().map(str::to_owned).collect())
}

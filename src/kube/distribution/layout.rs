//! The table that each distribution fills in: its paths, units and client, and what it supports.

use crate::host::units::UnitName;
use crate::remote::Script;

#[derive(Debug)]
pub struct Layout {
    /// Its name in messages.
    pub title: &'static str,
    /// The shipped template that joins a prepared host.
    pub join_template: &'static str,
    /// The module in that template after which the host is a node.
    pub join_module: &'static str,

    /// The administrator's kubeconfig. It marks a host as this distribution's control plane.
    pub admin_kubeconfig: &'static str,
    /// The program that talks to the API.
    pub client: &'static str,
    /// A host with any of these runs a part of the control plane, and is reset only on request.
    pub control_plane_files: &'static [&'static str],

    /// The folders of a control-plane host's static pods, if enlist reads those.
    pub static_pod_folders: &'static [&'static str],
    /// Shell patterns for a control-plane host's certificates, and for kubeconfigs that embed one.
    pub control_plane_certificates: &'static [&'static str],
    /// A control-plane host has this file while its join is unfinished.
    pub unfinished_join: Option<&'static str>,

    /// The systemd service that runs the kubelet on a node that enlist has joined.
    pub kubelet_unit: &'static str,
    /// The same service's names in other builds of the distribution.
    pub other_kubelet_units: &'static [&'static str],
    /// The kubelet's own credentials, which it has once it has joined.
    pub kubelet_kubeconfig: &'static str,
    /// The credentials with which a node asks for its own.
    pub bootstrap_kubeconfig: &'static str,
    /// The cluster's CA certificate on a node.
    pub ca_certificate: &'static str,
    /// A join writes this file just before the kubelet can run.
    pub kubelet_config: &'static str,
    /// Where the join writes the kubelet's flags, if its unit is that of Kubernetes's own packages.
    pub kubelet_flags_file: Option<&'static str>,
    /// The kubelet's `--root-dir`.
    pub kubelet_root: &'static str,

    /// The folders below which pods' volumes are mounted.
    pub volume_folders: &'static [&'static str],
    /// The distribution's own command for resetting a node, if it has one.
    pub reset_command: Option<ResetCommand>,
    /// What a reset deletes: folders, each with patterns in the syntax of `wipe`. Only what the
    /// distribution writes is listed, because a site may keep its own files in these folders.
    pub node_state: &'static [(&'static str, &'static [&'static str])],

    /// The only container runtime that its nodes can use, if there is no choice.
    pub required_runtime: Option<&'static str>,
    /// A namespace whose pods may run on any node.
    pub probe_namespace: &'static str,
    /// Whether hosts can join and leave its control plane.
    pub supports_control_plane: bool,
    /// Whether edge nodes and GPU nodes can join.
    pub supports_roles: bool,
    /// Whether a host can join by `enlist script`, with no help from the controller.
    pub supports_scripts: bool,
}

/// A step of `kube_reset` that belongs to one distribution.
#[derive(Debug)]
pub struct ResetCommand {
    pub description: &'static str,
    /// Prints something if the command has work to do on this host.
    pub query: fn() -> Script,
    pub script: fn() -> Script,
}

impl Layout {
    pub fn kubelet_units(&self) -> impl Iterator<Item = &'static str> + use<> {
        std::iter::once(self.kubelet_unit).chain(self.other_kubelet_units.iter().copied())
    }

    /// Returns the kubelet's service in every distribution. A host may have any of them, since it
    /// may once have been a node of another cluster.
    pub fn all_kubelet_units() -> Vec<UnitName> {
        let names = super::Distribution::layouts().flat_map(Self::kubelet_units);
        names.filter_map(|name| UnitName::parse(name).ok()).collect()
    }
}

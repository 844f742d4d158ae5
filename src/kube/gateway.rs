//! Tells the engine how to reach the cluster: through the client on a control-plane host.

use std::collections::HashSet;

use super::actions::{api_is_down, kubectl};
use crate::engine::{Gateway, GatewayTerms};
use crate::inventory::{HostId, Inventory, NEW_CONTROL_PLANE};
use crate::remote::{Reply, Script};
use crate::source::InputError;

/// The hosts of `control_plane` are tried in their order, except as these fields say.
#[derive(Default, Clone)]
pub struct ControlPlane {
    /// These are being removed, so they are tried last.
    pub leaving: Vec<HostId>,
    /// These are never tried.
    pub dead: Vec<HostId>,
}

impl Gateway for ControlPlane {
    fn terms(&self) -> GatewayTerms {
        GatewayTerms {
            host: "control-plane host",
            service: "API server",
            system: "cluster",
            reference: "reference node",
        }
    }

    /// A new host may be blank, so it is tried only if a removal leaves no other.
    fn candidates(&self, inventory: &Inventory) -> Vec<HostId> {
        let alive = |group| {
            inventory
                .members(group)
                .unwrap_or_default()
                .iter()
                .filter(|host| !self.dead.contains(host))
        };
        let new: Vec<HostId> = alive(NEW_CONTROL_PLANE).copied().collect();
        let existing = alive("control_plane").copied().filter(|host| !new.contains(host));
        let (leaving, staying): (Vec<HostId>, Vec<HostId>) =
            existing.partition(|host| self.leaving.contains(host));
        let is_removal = !self.leaving.is_empty() || !self.dead.is_empty();
        let spares = if is_removal && staying.is_empty() { new } else { Vec::new() };
        [staying, leaving, spares].concat()
    }

    fn no_candidate(&self) -> InputError {
        InputError::new(
            "this task queries the cluster, but the inventory has no control-plane host",
        )
        .hint("list one under `[control_plane.hosts]`")
    }

    fn is_needed_by(&self, module: &str) -> bool {
        module == "kube_cluster"
    }

    fn health_query(&self) -> Script {
        kubectl(["get", "--raw", "/healthz"])
    }

    fn is_down(&self, reply: &Reply) -> bool {
        api_is_down(reply)
    }

    /// An API server that is stopping or starting fails in many ways, even with `Forbidden`.
    fn may_be_down(&self, reply: &Reply) -> bool {
        !reply.succeeded() && !reply.stderr.is_empty() && !reply.error_text().contains("(NotFound)")
    }

    /// The reference node is the first worker in `nodes`.
    fn reference_host(&self, inventory: &Inventory) -> Option<HostId> {
        let members = |group| inventory.members(group).unwrap_or_default();
        let groups = ["new_nodes", NEW_CONTROL_PLANE, "control_plane"].map(members);
        let others: HashSet<_> = groups.into_iter().flatten().chain(&self.dead).collect();
        members("nodes").iter().copied().find(|host| !others.contains(host))
    }
}

//! Tells the engine how to reach the cluster: through the client on a control-plane host.

use std::collections::HashSet;

use super::actions::{api_is_down, kubectl};
use crate::engine::{Gateway, GatewayTerms};
use crate::inventory::{HostId, Inventory};
use crate::remote::{Reply, Script};
use crate::source::InputError;

pub struct ControlPlane;

impl Gateway for ControlPlane {
    fn terms(&self) -> GatewayTerms {
        GatewayTerms {
            host: "control-plane host",
            service: "API server",
            system: "cluster",
            reference: "reference node",
        }
    }

    fn candidates<'a>(&self, inventory: &'a Inventory) -> &'a [HostId] {
        inventory.members("control_plane").unwrap_or_default()
    }

    fn no_candidate(&self) -> InputError {
        InputError::new(
            "this task queries the cluster, but the inventory has no control-plane host",
        )
        .hint("list one under `[control_plane.hosts]`")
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
        let others: HashSet<_> =
            members("new_nodes").iter().chain(self.candidates(inventory)).collect();
        members("nodes").iter().copied().find(|host| !others.contains(host))
    }
}

//! The trait through which the engine learns of a system that the hosts belong to.

use crate::inventory::{HostId, Inventory};
use crate::remote::{Reply, Script};
use crate::source::InputError;

/// A gateway is a host that answers for others: it runs a client of a service that all hosts share.
///
/// Probes and actions for `Site::Gateway` run there, whichever host their task is for. The engine
/// picks the host, moves on to the next if it fails, and waits for the last one to come back.
pub trait Gateway {
    fn terms(&self) -> GatewayTerms;

    /// Returns the hosts that can be the gateway, in the order in which to try them.
    fn candidates(&self, inventory: &Inventory) -> Vec<HostId>;

    /// Returns the error for a task that needs a gateway when there is no candidate.
    fn no_candidate(&self) -> InputError;

    /// Whether every task of this module queries the gateway.
    fn is_needed_by(&self, module: &str) -> bool;

    /// Returns a script that changes nothing, and succeeds if the service is healthy.
    fn health_query(&self) -> Script;

    /// Whether a script failed because the service did not answer, so that another host may do better.
    fn is_down(&self, reply: &Reply) -> bool;

    /// Whether an outage could explain the reply, so that a health query is worth its time.
    fn may_be_down(&self, reply: &Reply) -> bool;

    /// Returns a working host that new ones are compared with, where probes for `Site::Reference`
    /// run. If there is none, the gateway takes its place.
    fn reference_host(&self, inventory: &Inventory) -> Option<HostId>;
}

/// The nouns that the engine's messages use, each without an article.
#[derive(Clone, Copy)]
pub struct GatewayTerms {
    /// What the gateway is called.
    pub host: &'static str,
    /// What the gateway's client talks to.
    pub service: &'static str,
    /// What the gateway answers for.
    pub system: &'static str,
    /// What the reference host is called.
    pub reference: &'static str,
}

//! How a host that has not joined reaches the API server.

use super::distribution::Distribution;
use super::endpoint::Endpoint;
use super::health::handshake::Handshake;
use crate::host::{Halt, View};
use crate::sh;

#[derive(Debug, PartialEq)]
pub enum Route {
    /// The endpoint that the cluster publishes works, or the host has no program to test it with.
    Direct(Handshake),
    /// The endpoint works once the host has the line that the reference node has in `/etc/hosts`.
    ByHostsLine,
    /// The published address is dead, and this other address of the same cluster works.
    Other { endpoint: Endpoint, warning: String },
    /// This says what is wrong, and what to look at.
    Blocked(String),
}

impl Route {
    /// Tests the endpoint that the cluster publishes. If that fails, the distribution looks for
    /// another way.
    pub fn find(
        host: &View<'_>,
        distribution: Distribution,
        published: &Endpoint,
    ) -> Result<Self, Halt> {
        Self::after(Handshake::connect(host, published, published)?, host, distribution, published)
    }

    /// Does the same for a test of the published endpoint that has already been made.
    pub fn after(
        handshake: Handshake,
        host: &View<'_>,
        distribution: Distribution,
        published: &Endpoint,
    ) -> Result<Self, Halt> {
        match handshake.finding(published) {
            None => Ok(Self::Direct(handshake)),
            Some(finding) if matches!(handshake, Handshake::NoRoute(_)) => {
                distribution.other_route(host, published, finding)
            }
            Some(finding) => Ok(Self::Blocked(finding)),
        }
    }
}

/// Whether the host finds an address for the name, in `/etc/hosts` or from its name servers.
pub fn resolves(host: &View<'_>, name: &str) -> Result<bool, Halt> {
    Ok(host.query(sh!("timeout 10 getent hosts ", name))?.succeeded())
}

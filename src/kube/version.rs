//! Versions of Kubernetes.

use std::collections::BTreeSet;
use std::fmt;

use super::actions::kubectl;
use super::api::service::Endpoints;
use super::api::version::ServerVersion;
use crate::host::{Halt, Site, View};
use crate::sh;

/// The major, minor and patch numbers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub u32, pub u32, pub u32);

impl Version {
    /// Reads `v1.34.3`, with or without a vendor's suffix.
    pub fn parse(text: &str) -> Option<Self> {
        let mut numbers =
            text.trim_start_matches('v').split(['.', '-', '+']).map(|number| number.parse().ok());
        Some(Self(numbers.next()??, numbers.next()??, numbers.next()??))
    }

    /// Returns the version of the oldest API server that answers. They differ during an upgrade,
    /// and a kubelet must not be newer than any of them.
    pub fn of_cluster(host: &View<'_>) -> Result<Self, Halt> {
        Self::of_api_servers(host)?.pop_first().ok_or(Halt::Unobserved)
    }

    /// Returns the versions of the API servers that answer, of which there is at least one.
    pub fn of_api_servers(host: &View<'_>) -> Result<BTreeSet<Self>, Halt> {
        let (first, endpoints) =
            (ServerVersion::read(host, "/version"), Endpoints::find(host, "default", "kubernetes"));
        let (reported, endpoints) = (first?.git_version, endpoints?);
        let first = Self::parse(&reported).ok_or_else(|| {
            Halt::Refuse(format!("the cluster reports `{reported}`, which is not a valid version"))
        })?;
        let servers: Vec<_> = endpoints.iter().flat_map(Endpoints::ready_addresses).collect();
        if servers.len() < 2 {
            return Ok([first].into());
        }
        let replies = Halt::all(servers.iter().map(|address| {
            let server = format!("https://{address}");
            let request = kubectl(["get", "--raw", "/version", "--server", &server]);
            host.query_at(Site::Gateway, sh!(request, " || true"))
        }))?;
        let versions = replies.iter().filter_map(|reply| {
            Self::parse(&serde_json::from_slice::<ServerVersion>(&reply.stdout).ok()?.git_version)
        });
        Ok(versions.chain([first]).collect())
    }
}

impl fmt::Display for Version {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}.{}.{}", self.0, self.1, self.2)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_vendor_suffix_is_ignored() {
        assert_eq!(Version::parse("v1.11.0+d4cacc0"), Some(Version(1, 11, 0)));
        assert_eq!(Version::parse("v1.30.10-eks.1"), Some(Version(1, 30, 10)));
        assert_eq!(Version::parse("v1.30"), None);
    }
}

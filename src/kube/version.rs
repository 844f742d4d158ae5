//! Versions of Kubernetes.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::actions::kubectl;
use super::api::service::Endpoints;
use super::api::version::ServerVersion;
use crate::host::{Halt, Site, View};
use crate::sh;

/// The major, minor and patch numbers.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Version(pub u32, pub u32, pub u32);

impl Version {
    /// Reads `v1.34.3`, with or without a vendor's suffix.
    pub fn parse(text: &str) -> Option<Self> {
        let mut numbers =
            text.trim_start_matches('v').split(['.', '-', '+']).map(|number| number.parse().ok());
        Some(Self(numbers.next()??, numbers.next()??, numbers.next()??))
    }

    /// Says why a kubelet of this version may not serve an API server of that one, if it may not.
    pub fn skew_fault(self, server: Self) -> Option<String> {
        let most = if self.1 < 25 { 2 } else { 3 };
        match server.1.checked_sub(self.1) {
            None => Some("and a kubelet must not be newer".into()),
            Some(behind) => (behind > most)
                .then(|| format!("and a kubelet may be at most {most} minor versions older")),
        }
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

impl From<Version> for String {
    fn from(version: Version) -> Self {
        version.to_string()
    }
}

impl TryFrom<String> for Version {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Self::parse(&text).ok_or("it is not a valid version")
    }
}

/// The version that an upgrade is asked for.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Target {
    Exactly(Version),
    /// The newest patch release of this major and minor version.
    Minor(u32, u32),
}

impl Target {
    pub fn parse(text: &str) -> Result<Self, String> {
        let numbers = text.strip_prefix('v').unwrap_or(text).split('.').map(|it| it.parse().ok());
        match numbers.collect::<Option<Vec<u32>>>().as_deref() {
            Some(&[major, minor]) => Ok(Self::Minor(major, minor)),
            Some(&[major, minor, patch]) => Ok(Self::Exactly(Version(major, minor, patch))),
            _ => Err("a version is like 1.34.3 or 1.34".into()),
        }
    }

    pub fn admits(self, version: Version) -> bool {
        self == Self::Exactly(version) || self == Self::Minor(version.0, version.1)
    }
}

impl fmt::Display for Target {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exactly(version) => version.fmt(out),
            Self::Minor(major, minor) => write!(out, "{major}.{minor}"),
        }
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

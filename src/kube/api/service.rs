//! Services, and the Endpoints behind them.

use std::net::{IpAddr, SocketAddr};

use serde::Deserialize;

use super::metadata::BasicMetadata;
use super::{Listing, get, list};
use crate::host::{Halt, View};

#[derive(Debug, Deserialize)]
pub struct Service {
    pub metadata: BasicMetadata,
    spec: Spec,
}

#[derive(Debug, Deserialize)]
struct Spec {
    #[serde(rename = "type")]
    kind: Option<String>,
    #[serde(rename = "clusterIP")]
    cluster_ip: Option<String>,
    #[serde(default)]
    ports: Vec<Port>,
}

#[derive(Debug, Deserialize)]
struct Port {
    port: u16,
}

impl Service {
    pub fn find(host: &View<'_>, namespace: &str, name: &str) -> Result<Option<Self>, Halt> {
        get(host, &format!("/api/v1/namespaces/{namespace}/services/{name}"))
    }

    /// Reads the Service through which pods reach the API server.
    pub fn of_the_api(host: &View<'_>) -> Result<Option<Self>, Halt> {
        Self::find(host, "default", "kubernetes")
    }

    pub fn in_namespace(host: &View<'_>, namespace: &str) -> Result<Listing<Self>, Halt> {
        list(host, &format!("/api/v1/namespaces/{namespace}/services"))
    }

    pub fn cluster_ip(&self) -> Option<&str> {
        self.spec.cluster_ip.as_deref()
    }

    /// Returns its cluster IP with the first of its ports.
    pub fn address(&self) -> Option<SocketAddr> {
        Some(SocketAddr::new(self.cluster_ip()?.parse().ok()?, self.spec.ports.first()?.port))
    }

    pub fn has_port(&self, port: u16) -> bool {
        self.spec.ports.iter().any(|it| it.port == port)
    }

    pub fn is_external_name(&self) -> bool {
        self.spec.kind.as_deref() == Some("ExternalName")
    }
}

#[derive(Debug, Deserialize)]
pub struct Endpoints {
    #[serde(default)]
    subsets: Vec<Subset>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Subset {
    /// These are only the addresses that are ready.
    addresses: Vec<Address>,
    ports: Vec<Port>,
}

#[derive(Debug, Deserialize)]
struct Address {
    ip: IpAddr,
}

impl Endpoints {
    pub fn find(host: &View<'_>, namespace: &str, name: &str) -> Result<Option<Self>, Halt> {
        get(host, &format!("/api/v1/namespaces/{namespace}/endpoints/{name}"))
    }

    /// Returns each address that is ready, with the first of its ports.
    pub fn ready_addresses(&self) -> impl Iterator<Item = SocketAddr> {
        self.subsets.iter().flat_map(|Subset { addresses, ports }| {
            addresses.iter().filter_map(|it| Some(SocketAddr::new(it.ip, ports.first()?.port)))
        })
    }
}

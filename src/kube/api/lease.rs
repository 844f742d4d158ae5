//! The Leases that kubelets renew to show that they run.

use jiff::Timestamp;
use serde::Deserialize;

use super::get;
use crate::host::{Halt, View};

#[derive(Debug, Deserialize)]
pub struct Lease {
    metadata: Metadata,
    #[serde(default)]
    pub spec: LeaseSpec,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    name: String,
    #[serde(default)]
    managed_fields: Vec<ManagedFields>,
}

#[derive(Debug, Deserialize)]
struct ManagedFields {
    time: Option<Timestamp>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LeaseSpec {
    /// This is on the kubelet's clock.
    pub renew_time: Option<Timestamp>,
    pub lease_duration_seconds: Option<i32>,
}

impl Lease {
    /// The nodes' Leases are listed at this path. Servers before 1.14 have none.
    pub const OF_NODES: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases";

    pub fn of_node(host: &View<'_>, node: &str) -> Result<Option<Self>, Halt> {
        get(host, &format!("{}/{node}", Self::OF_NODES))
    }

    pub fn name(&self) -> &str {
        &self.metadata.name
    }

    /// Returns when it was last written, on the API server's clock, if the server records that.
    pub fn written_at(&self) -> Option<Timestamp> {
        self.metadata.managed_fields.iter().filter_map(|entry| entry.time).max()
    }
}

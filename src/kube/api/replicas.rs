//! How many pods a workload wants, and how many are available.

use serde::Deserialize;

use super::get;
use crate::host::{Halt, View};

#[derive(Debug, Clone, Copy)]
pub struct Replicas {
    pub desired: u64,
    pub available: u64,
}

#[derive(Deserialize)]
struct Object {
    spec: Spec,
    #[serde(default)]
    status: Status,
}

#[derive(Deserialize)]
struct Spec {
    replicas: u64,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    ready_replicas: u64,
    available_replicas: Option<u64>,
}

impl Replicas {
    /// Returns `None` if the workload is gone, or is of a kind that has no number of replicas.
    pub fn find(
        host: &View<'_>,
        kind: &str,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Self>, Halt> {
        let (group, resource) = match kind {
            "Deployment" => ("apis/apps/v1", "deployments"),
            "ReplicaSet" => ("apis/apps/v1", "replicasets"),
            "StatefulSet" => ("apis/apps/v1", "statefulsets"),
            "ReplicationController" => ("api/v1", "replicationcontrollers"),
            _ => return Ok(None),
        };
        let object = get(host, &format!("/{group}/namespaces/{namespace}/{resource}/{name}"))?;
        Ok(object.map(|Object { spec, status }| {
            // An old server counts only a StatefulSet's ready pods.
            let unreported = if kind == "StatefulSet" { status.ready_replicas } else { 0 };
            Self {
                desired: spec.replicas,
                available: status.available_replicas.unwrap_or(unreported),
            }
        }))
    }
}

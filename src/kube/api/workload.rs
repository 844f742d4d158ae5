//! Deployments, StatefulSets and DaemonSets, and how far each has come with its rollout.

use serde::Deserialize;
use serde_json::Value;

use super::pod::Pod;
use super::selector::Selector;
use super::{Listing, decode, list, within};
use crate::host::{Halt, View};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum WorkloadKind {
    Deployment,
    StatefulSet,
    DaemonSet,
}

impl WorkloadKind {
    pub fn parse(kind: &str) -> Option<Self> {
        let all = [Self::Deployment, Self::StatefulSet, Self::DaemonSet];
        all.into_iter().find(|it| it.as_str() == kind)
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Deployment => "Deployment",
            Self::StatefulSet => "StatefulSet",
            Self::DaemonSet => "DaemonSet",
        }
    }
}

#[derive(Debug, Clone)]
pub struct Workload {
    /// The items of a list do not state their kind, so this comes from the request.
    pub kind: WorkloadKind,
    object: Object,
}

#[derive(Debug, Clone, Deserialize)]
struct Object {
    metadata: Metadata,
    #[serde(default)]
    spec: Spec,
    #[serde(default)]
    status: Status,
}

#[derive(Debug, Clone, Deserialize)]
struct Metadata {
    name: String,
    namespace: String,
    #[serde(default)]
    generation: i64,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    /// A DaemonSet does not have this.
    replicas: Option<u64>,
    paused: bool,
    selector: Selector,
    update_strategy: UpdateStrategy,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct UpdateStrategy {
    #[serde(rename = "type")]
    kind: Option<String>,
    rolling_update: RollingUpdate,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct RollingUpdate {
    /// A StatefulSet leaves this many pods at their old revision.
    partition: u64,
}

/// A server leaves out a count that is zero. The aliases are a DaemonSet's names for the counts.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    observed_generation: i64,
    #[serde(alias = "currentNumberScheduled")]
    replicas: u64,
    #[serde(alias = "numberReady")]
    ready_replicas: u64,
    #[serde(alias = "updatedNumberScheduled")]
    updated_replicas: u64,
    desired_number_scheduled: Option<u64>,
}

impl Workload {
    /// `subject` names the object in an error.
    pub fn decode(kind: WorkloadKind, object: Value, subject: &str) -> Result<Self, Halt> {
        Ok(Self { kind, object: decode(object, subject)? })
    }

    /// Lists the Deployments and the StatefulSets of a namespace.
    pub fn replicated(host: &View<'_>, namespace: &str) -> Result<Listing<Self>, Halt> {
        let of_kind = |kind, resource| {
            let listing =
                list(host, &format!("/apis/apps/v1{}/{resource}", within(Some(namespace))));
            listing.map(|listing| listing.map(|object| Self { kind, object }))
        };
        let deployments = of_kind(WorkloadKind::Deployment, "deployments");
        let stateful_sets = of_kind(WorkloadKind::StatefulSet, "statefulsets");
        Ok(deployments?.chain(stateful_sets?))
    }

    pub fn name(&self) -> &str {
        &self.object.metadata.name
    }

    pub fn namespace(&self) -> &str {
        &self.object.metadata.namespace
    }

    pub fn desired(&self) -> u64 {
        let Object { spec, status, .. } = &self.object;
        spec.replicas.or(status.desired_number_scheduled).unwrap_or(status.replicas)
    }

    /// This is more than the desired number while new pods start beside the old ones.
    pub fn pods(&self) -> u64 {
        self.desired().max(self.object.status.replicas)
    }

    pub fn ready(&self) -> u64 {
        self.object.status.ready_replicas
    }

    /// Whether its controller leaves the pods as they are when their template changes.
    pub fn replaces_only_deleted_pods(&self) -> bool {
        self.object.spec.update_strategy.kind.as_deref() == Some("OnDelete")
    }

    pub fn is_paused(&self) -> bool {
        self.object.spec.paused
    }

    pub fn is_rolled_out(&self) -> bool {
        let Object { metadata, spec, status } = &self.object;
        let partition = spec.update_strategy.rolling_update.partition;
        let is_updated = self.replaces_only_deleted_pods()
            || status.updated_replicas.saturating_add(partition) >= self.pods();
        status.observed_generation >= metadata.generation
            && is_updated
            && self.ready() >= self.pods()
    }

    pub fn selector(&self) -> &Selector {
        &self.object.spec.selector
    }

    pub fn owns(&self, pod: &Pod) -> bool {
        pod.metadata.namespace == self.namespace()
            && pod.workload() == Some((self.kind.as_str(), self.name()))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_count_that_the_server_leaves_out_is_zero() {
        let is_rolled_out = |kind, spec: Value, mut status: Value| {
            status["observedGeneration"] = 1.into();
            let metadata = json!({ "namespace": "a", "name": "web", "generation": 1 });
            let object = json!({ "metadata": metadata, "spec": spec, "status": status });
            Workload::decode(kind, object, "it").unwrap().is_rolled_out()
        };
        let deployment = |replicas: u64, status| {
            is_rolled_out(WorkloadKind::Deployment, json!({ "replicas": replicas }), status)
        };
        assert!(deployment(0, json!({})));
        assert!(!deployment(1, json!({ "replicas": 1, "updatedReplicas": 1 })));
        assert!(deployment(1, json!({ "replicas": 1, "updatedReplicas": 1, "readyReplicas": 1 })));
        let mut counts =
            json!({ "desiredNumberScheduled": 2, "currentNumberScheduled": 2, "numberReady": 2 });
        assert!(!is_rolled_out(WorkloadKind::DaemonSet, json!({}), counts.clone()));
        counts["updatedNumberScheduled"] = 2.into();
        assert!(is_rolled_out(WorkloadKind::DaemonSet, json!({}), counts));
    }
}

//! PodDisruptionBudgets, evaluated as the API server evaluates them for an eviction.

use serde::Deserialize;

use super::metadata::Metadata;
use super::pod::Pod;
use super::selector::Selector;
use super::{Listing, list, list_if_served};
use crate::host::{Halt, View};

#[derive(Debug, Deserialize)]
pub struct Budget {
    metadata: Metadata,
    spec: Spec,
    #[serde(default)]
    status: Status,
    /// It was read from `policy/v1beta1`, which is all that servers before 1.21 have.
    #[serde(skip)]
    is_beta: bool,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    selector: Option<Selector>,
    unhealthy_pod_eviction_policy: Option<String>,
}

/// A budget whose controller has not written a status yet allows no disruption.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    observed_generation: i64,
    disruptions_allowed: i64,
    current_healthy: i64,
    desired_healthy: i64,
    expected_pods: i64,
}

impl Budget {
    pub fn list(host: &View<'_>) -> Result<Listing<Self>, Halt> {
        let path = |version| format!("/apis/policy/{version}/poddisruptionbudgets");
        if let Some(budgets) = list_if_served(host, &path("v1"))? {
            return Ok(budgets);
        }
        Ok(list::<Self>(host, &path("v1beta1"))?.map(|budget| Self { is_beta: true, ..budget }))
    }

    pub fn name(&self) -> String {
        self.metadata.full_name()
    }

    /// Returns how many pods may be evicted now. That is none until the controller has seen the
    /// last edit of the budget.
    pub fn allowed(&self) -> usize {
        if self.status.observed_generation < self.metadata.generation {
            return 0;
        }
        self.status.disruptions_allowed.try_into().unwrap_or(0)
    }

    /// Whether it allows no disruption although all its pods are healthy, and has no operator that
    /// might lift it.
    pub fn never_allows(&self) -> bool {
        let Status { observed_generation, current_healthy, desired_healthy, expected_pods, .. } =
            self.status;
        observed_generation >= self.metadata.generation
            && current_healthy >= expected_pods
            && desired_healthy >= current_healthy
            && self.metadata.owner_references.is_empty()
    }

    /// Whether the server consults this budget before it evicts the pod.
    pub fn covers(&self, pod: &Pod) -> bool {
        let Some(selector) = &self.spec.selector else { return false };
        // An empty selector matches no pod in the beta API, and every pod in v1.
        pod.is_running()
            && pod.metadata.namespace == self.metadata.namespace
            && !(selector.is_empty() && self.is_beta)
            && selector.matches(&pod.metadata.labels)
    }

    /// Whether evicting the pod takes one of the allowed disruptions. Old servers make no
    /// exception for a pod that is not ready.
    pub fn counts(&self, pod: &Pod) -> bool {
        let Status { current_healthy, desired_healthy, .. } = self.status;
        let exempts_unready = self.spec.unhealthy_pod_eviction_policy.as_deref()
            == Some("AlwaysAllow")
            || desired_healthy > 0 && current_healthy >= desired_healthy;
        self.covers(pod) && (pod.is_ready() || self.is_beta || !exempts_unready)
    }
}

//! PodDisruptionBudgets, judged as the API server judges them when it is asked for an eviction.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::metadata::{List, Metadata};
use super::placement::Requirement;
use super::read;
use super::workload::Pod;
use crate::host::{Halt, View};

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Budget {
    metadata: Metadata,
    spec: Spec,
    status: Status,
    /// It was read from `policy/v1beta1`, which is all that servers before 1.21 have.
    #[serde(skip)]
    is_beta: bool,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    selector: Option<Selector>,
    unhealthy_pod_eviction_policy: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Selector {
    match_labels: BTreeMap<String, String>,
    match_expressions: Vec<Requirement>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    observed_generation: i64,
    disruptions_allowed: i64,
    current_healthy: i64,
    desired_healthy: i64,
}

impl Budget {
    pub fn all(host: &View<'_>) -> Result<Vec<Self>, Halt> {
        let list = |version| {
            read::<List<Self>>(host, &format!("/apis/policy/{version}/poddisruptionbudgets"))
        };
        if let Some(budgets) = list("v1")? {
            return Ok(budgets.into_items());
        }
        let budgets = list("v1beta1")?.map(List::into_items).unwrap_or_default();
        Ok(budgets.into_iter().map(|budget| Self { is_beta: true, ..budget }).collect())
    }

    pub fn name(&self) -> String {
        self.metadata.full_name()
    }

    /// How many pods may be evicted now. It is none until the controller has seen the last edit.
    pub fn allowed(&self) -> usize {
        if self.status.observed_generation < self.metadata.generation {
            return 0;
        }
        self.status.disruptions_allowed.try_into().unwrap_or(0)
    }

    /// Whether the server consults this budget before it evicts the pod.
    pub fn covers(&self, pod: &Pod) -> bool {
        let Some(selector) = &self.spec.selector else { return false };
        let labels = &pod.metadata.labels;
        // An empty selector matches no pod in the beta API, and every pod in v1.
        let is_empty = selector.match_labels.is_empty() && selector.match_expressions.is_empty();
        pod.is_running()
            && pod.metadata.namespace == self.metadata.namespace
            && !(is_empty && self.is_beta)
            && selector.match_labels.iter().all(|(key, value)| labels.get(key) == Some(value))
            && selector.match_expressions.iter().all(|rule| rule.is_met_by(labels))
    }

    /// Whether evicting the pod takes one of the allowed disruptions. Old servers make no
    /// exception for a pod that is not ready.
    pub fn counts(&self, pod: &Pod) -> bool {
        let Status { current_healthy, desired_healthy, .. } = self.status;
        let spares_unready = self.spec.unhealthy_pod_eviction_policy == "AlwaysAllow"
            || desired_healthy > 0 && current_healthy >= desired_healthy;
        self.covers(pod) && (pod.is_ready() || self.is_beta || !spares_unready)
    }
}

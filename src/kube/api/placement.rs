//! Which nodes a pod may run on, by its node selector, its required affinity and its tolerations.

use serde::{Deserialize, Serialize};

use super::metadata::Labels;
use super::node::Node;
use super::pod::PodSpec;
use super::selector::{Requirement, Selector};
use crate::kube::actions::Taint;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Affinity {
    node_affinity: NodeAffinity,
    #[serde(skip_serializing)]
    pod_anti_affinity: AntiAffinity,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct AntiAffinity {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: Vec<PodTerm>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
struct PodTerm {
    label_selector: Option<Selector>,
    topology_key: String,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct NodeAffinity {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: Option<NodeSelector>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NodeSelector {
    node_selector_terms: Vec<Term>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Term {
    match_expressions: Vec<Requirement>,
    match_fields: Vec<Requirement>,
}

/// A toleration with no key or no effect covers every key or every effect.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Toleration {
    key: Option<String>,
    operator: Option<String>,
    value: Option<String>,
    effect: Option<String>,
}

impl Toleration {
    fn covers(&self, taint: &Taint) -> bool {
        let covers_value = match self.operator.as_deref() {
            Some("Exists") => true,
            Some("Equal") | None => self.value.as_deref().unwrap_or_default() == taint.value,
            Some(_) => false,
        };
        covers_value
            && self.effect.as_ref().is_none_or(|effect| *effect == taint.effect)
            && self.key.as_ref().is_none_or(|key| *key == taint.key)
    }
}

impl PodSpec {
    /// Whether the node selector and the required affinity accept this node.
    pub fn selects(&self, name: &str, labels: &Labels) -> bool {
        let matches = |term: &Term| {
            !(term.match_expressions.is_empty() && term.match_fields.is_empty())
                && term.match_expressions.iter().all(|rule| rule.is_met_by(labels))
                && term.match_fields.iter().all(|rule| rule.accepts(Some(name)))
        };
        let required = self.affinity.node_affinity.required.as_ref();
        self.node_selector.iter().all(|(key, value)| labels.get(key) == Some(value))
            && required.is_none_or(|required| required.node_selector_terms.iter().any(matches))
    }

    pub fn avoids_pods(&self) -> bool {
        !self.affinity.pod_anti_affinity.required.is_empty()
    }

    /// Returns the node labels whose value it must not share with a pod of its namespace that has these labels.
    pub fn topologies_to_avoid(&self, labels: &Labels) -> impl Iterator<Item = &str> {
        let terms = self.affinity.pod_anti_affinity.required.iter();
        terms
            .filter(|term| term.label_selector.as_ref().is_some_and(|it| it.matches(labels)))
            .map(|term| term.topology_key.as_str())
    }

    pub fn tolerates(&self, taint: &Taint) -> bool {
        taint.effect == "PreferNoSchedule" || self.tolerations.iter().any(|it| it.covers(taint))
    }

    /// Whether the scheduler may choose this node now, given that it has room.
    pub fn can_run_on(&self, name: &str, node: &Node) -> bool {
        node.not_ready.is_none()
            && !node.is_cordoned
            && self.selects(name, &node.labels)
            && node.taints.iter().all(|taint| self.tolerates(taint))
    }
}

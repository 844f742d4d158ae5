//! Which nodes a pod may run on, by its node selector, its required affinity and its tolerations.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::node::Node;
use crate::kube::actions::Taint;

/// Those fields of a pod's spec.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Placement {
    node_selector: BTreeMap<String, String>,
    affinity: Affinity,
    tolerations: Vec<Toleration>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Affinity {
    node_affinity: NodeAffinity,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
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

/// One expression of a node selector or a label selector.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Requirement {
    key: String,
    operator: String,
    values: Vec<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
struct Toleration {
    key: String,
    operator: String,
    value: String,
    effect: String,
}

impl Placement {
    pub fn selects(&self, name: &str, labels: &BTreeMap<String, String>) -> bool {
        let matches = |term: &Term| {
            !(term.match_expressions.is_empty() && term.match_fields.is_empty())
                && term.match_expressions.iter().all(|rule| rule.is_met_by(labels))
                && term.match_fields.iter().all(|rule| rule.holds(Some(name)))
        };
        let required = self.affinity.node_affinity.required.as_ref();
        self.node_selector.iter().all(|(key, value)| labels.get(key) == Some(value))
            && required.is_none_or(|required| required.node_selector_terms.iter().any(matches))
    }

    pub fn tolerates(&self, taint: &Taint) -> bool {
        let covers = |toleration: &Toleration| {
            (toleration.effect.is_empty() || toleration.effect == taint.effect)
                && (toleration.key.is_empty() || toleration.key == taint.key)
                && (toleration.operator == "Exists" || toleration.value == taint.value)
        };
        taint.effect == "PreferNoSchedule" || self.tolerations.iter().any(covers)
    }

    /// Whether the scheduler may choose this node now, given that it has room.
    pub fn allows(&self, name: &str, node: &Node) -> bool {
        node.not_ready.is_none()
            && !node.is_cordoned
            && self.selects(name, &node.labels)
            && node.taints.iter().all(|taint| self.tolerates(taint))
    }
}

impl Requirement {
    pub fn is_met_by(&self, labels: &BTreeMap<String, String>) -> bool {
        self.holds(labels.get(&self.key).map(String::as_str))
    }

    fn holds(&self, value: Option<&str>) -> bool {
        let is_listed = self.values.iter().any(|listed| Some(listed.as_str()) == value);
        let number = |text: Option<&str>| text?.parse::<i64>().ok();
        let numbers = number(value).zip(number(self.values.first().map(String::as_str)));
        match self.operator.as_str() {
            "In" => is_listed,
            "NotIn" => !is_listed,
            "Exists" => value.is_some(),
            "DoesNotExist" => value.is_none(),
            "Gt" => numbers.is_some_and(|(had, limit)| had > limit),
            "Lt" => numbers.is_some_and(|(had, limit)| had < limit),
            _ => false,
        }
    }
}

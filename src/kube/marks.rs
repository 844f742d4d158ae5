//! A Node's labels and taints: which people have set, which enlist has set, and which it should have.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::actions::Taint;
use super::api::metadata::Labels;
use super::modules::label_text;
use crate::render::{RenderError, Renderer};
use crate::settings::Setting;

/// A kubelet or an add-on sets the labels that start with these, to describe the machine.
const OF_THE_MACHINE: [&str; 11] = [
    "kubernetes.io/hostname",
    "kubernetes.io/os",
    "kubernetes.io/arch",
    "beta.kubernetes.io/",
    "node.kubernetes.io/instance-type",
    "node.openshift.io/os_id",
    "feature.node.kubernetes.io/",
    "nvidia.com/",
    "cpu-feature.node.kubevirt.io/",
    "cpu-model.node.kubevirt.io/",
    "host-model-",
];
/// A cloud provider sets the labels that start with these. Elsewhere, people do.
const OF_THE_PROVIDER: [&str; 2] = ["topology.", "failure-domain.beta.kubernetes.io/"];
/// The taints that start with these tell of the Node's state.
const OF_THE_STATE: [&str; 15] = [
    "node.kubernetes.io/not-ready",
    "node.kubernetes.io/unreachable",
    "node.kubernetes.io/unschedulable",
    "node.kubernetes.io/network-unavailable",
    "node.kubernetes.io/out-of-",
    "node.kubernetes.io/memory-pressure",
    "node.kubernetes.io/disk-pressure",
    "node.kubernetes.io/pid-pressure",
    "node.alpha.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "node.cilium.io/",
    "enlist/",
    "weave.works/kured",
    "ToBeDeletedByClusterAutoscaler",
    "DeletionCandidateOfClusterAutoscaler",
];

fn starts_with_one(key: &str, starts: &[&str]) -> bool {
    starts.iter().any(|start| key.starts_with(start))
}

/// Returns the labels that describe neither the machine nor the Node of this name.
pub fn chosen_labels(name: &str, labels: &Labels, has_provider: bool) -> Labels {
    let mut labels = labels.clone();
    labels.retain(|key, value| {
        let is_providers = has_provider && starts_with_one(key, &OF_THE_PROVIDER);
        // People choose the settings of NVIDIA's operator with such labels.
        let is_setting = key.ends_with(".config") || key.ends_with("/gpu.deploy.operands");
        // A storage driver or a distribution notes the node's name under a key of its own.
        let is_its_name = value == name && key.contains('/');
        (is_setting || !starts_with_one(key, &OF_THE_MACHINE) && !is_providers) && !is_its_name
    });
    labels
}

pub fn chosen_taints(taints: &[Taint]) -> impl Iterator<Item = &Taint> {
    taints.iter().filter(|taint| !starts_with_one(&taint.key, &OF_THE_STATE))
}

/// The labels and taints that enlist has set from the inventory, and so may remove. It is stored in
/// an annotation, so no name here may change.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Managed {
    pub labels: BTreeSet<String>,
    /// Each is `key:Effect`.
    pub taints: BTreeSet<String>,
}

impl Managed {
    pub const ANNOTATION: &str = "enlist/managed";

    pub fn name_of(taint: &Taint) -> String {
        format!("{}:{}", taint.key, taint.effect)
    }

    pub fn is_within(&self, other: &Self) -> bool {
        self.labels.is_subset(&other.labels) && self.taints.is_subset(&other.taints)
    }

    /// Returns the annotation's value, which is `None` if there is nothing to record.
    pub fn stored(&self) -> Option<String> {
        (*self != Self::default()).then(|| serde_json::json!(self).to_string())
    }
}

/// What a task or the inventory asks for.
#[derive(Debug, Clone, Default)]
pub struct Wanted {
    /// A label without a value must be absent.
    pub labels: Vec<(String, Option<String>)>,
    pub taints: Vec<Taint>,
    pub unwanted_taints: Vec<Taint>,
}

/// One label or taint that differs. Each side is `None` if it is absent there.
#[derive(Debug, PartialEq)]
pub enum Difference<'a> {
    Label { key: &'a str, has: Option<&'a str>, wanted: Option<&'a str> },
    MissingTaint { has: Option<&'a Taint>, wanted: &'a Taint },
    UnwantedTaint(&'a Taint),
}

impl Wanted {
    pub fn labels_in(map: Option<&Map<String, Value>>) -> Vec<(String, Option<String>)> {
        map.into_iter().flatten().map(|(key, value)| (key.clone(), label_text(value))).collect()
    }

    /// Reads `node_labels` and `node_taints`.
    pub fn of_host(renderer: &Renderer) -> Result<Self, RenderError> {
        let setting = |name| {
            Ok::<_, RenderError>(renderer.setting(Setting::named(name)?)?.unwrap_or_default())
        };
        let (labels, taints) = (setting("node_labels")?, setting("node_taints")?);
        let taints = taints.as_array().into_iter().flatten();
        Ok(Self {
            labels: Self::labels_in(labels.as_object()),
            taints: taints.filter_map(|taint| Taint::parse(taint).ok()).collect(),
            unwanted_taints: Vec::new(),
        })
    }

    /// Returns all that it asks to be present.
    pub fn names(&self) -> Managed {
        let present = self.labels.iter().filter(|(_, value)| value.is_some());
        Managed {
            labels: present.map(|(key, _)| key.clone()).collect(),
            taints: self.taints.iter().map(Managed::name_of).collect(),
        }
    }

    /// Also asks for the removal of what enlist has set, and is no longer listed.
    pub fn pruning(&self, managed: &Managed) -> Self {
        let (mut wanted, listed) = (self.clone(), self.names());
        let dropped =
            managed.labels.iter().filter(|key| self.labels.iter().all(|it| it.0 != **key));
        wanted.labels.extend(dropped.map(|key| (key.clone(), None)));
        let dropped = managed.taints.difference(&listed.taints);
        wanted
            .unwanted_taints
            .extend(dropped.filter_map(|name| Taint::parse(&name.as_str().into()).ok()));
        wanted
    }

    pub fn differences<'a>(
        &'a self,
        labels: &'a Labels,
        taints: &'a [Taint],
    ) -> Vec<Difference<'a>> {
        let mut found = Vec::new();
        for (key, wanted) in self.labels.iter().filter(|(key, it)| labels.get(key) != it.as_ref()) {
            let has = labels.get(key).map(String::as_str);
            found.push(Difference::Label { key, has, wanted: wanted.as_deref() });
        }
        let namesake = |taint: &Taint| taints.iter().find(|had| had.has_key_and_effect_of(taint));
        for wanted in self.taints.iter().filter(|taint| !taints.contains(taint)) {
            found.push(Difference::MissingTaint { has: namesake(wanted), wanted });
        }
        found.extend(
            self.unwanted_taints.iter().filter_map(namesake).map(Difference::UnwantedTaint),
        );
        found
    }
}

impl Difference<'_> {
    /// Whether making the change evicts the pods that do not tolerate it, whatever their budgets say.
    pub fn evicts(&self) -> bool {
        matches!(self, Self::MissingTaint { wanted, .. } if wanted.effect == "NoExecute")
    }

    /// It reads as in "lacks the label zone=a".
    pub fn describe(&self) -> String {
        match self {
            Self::Label { key, has: None, wanted } => {
                format!("lacks the label {key}={}", wanted.unwrap_or_default())
            }
            Self::Label { key, wanted: None, .. } => format!("still has the label {key}"),
            Self::Label { key, has: Some(has), wanted: Some(wanted) } => {
                format!("has the label {key}={has}, and the inventory says {wanted}")
            }
            Self::MissingTaint { wanted, .. } => format!("lacks the taint {wanted}"),
            Self::UnwantedTaint(taint) => format!("still has the taint {taint}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_that_people_set_are_told_from_the_machines() {
        let keys =
            ["owner", "topology.topolvm.io/node", "nvidia.com/mig.config", "nvidia.com/gpu.count"];
        let values = ["w1", "w1", "all-1g", "2"];
        let labels =
            keys.into_iter().zip(values).map(|(key, it)| (key.into(), it.into())).collect();
        let chosen = Vec::from_iter(chosen_labels("w1", &labels, false).into_keys());
        assert_eq!(chosen, ["nvidia.com/mig.config", "owner"]);
    }

    #[test]
    fn only_what_enlist_has_set_is_removed() {
        let stored = include_str!("../../tests/formats/managed-marks-1.json");
        let managed: Managed = serde_json::from_str(stored).unwrap();
        let labels = [("rack", "a"), ("tier", "db"), ("theirs", "x")];
        let labels: Labels = labels.map(|(key, value)| (key.into(), value.into())).into();
        let taints =
            ["db=x:NoSchedule", "db=x:NoExecute"].map(|it| Taint::parse(&it.into()).unwrap());
        let wanted =
            Wanted { labels: vec![("rack".into(), Some("b".into()))], ..Wanted::default() };
        let wanted = wanted.pruning(&managed);
        assert_eq!(
            Vec::from_iter(wanted.differences(&labels, &taints).iter().map(Difference::describe)),
            [
                "has the label rack=a, and the inventory says b",
                "still has the label tier",
                "still has the taint db=x:NoSchedule"
            ]
        );
    }
}

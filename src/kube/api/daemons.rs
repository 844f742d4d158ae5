//! DaemonSets: which of them belong on a node, and how their pods fare there.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::node::Node;
use super::placement::Placement;
use super::{get, items, text};
use crate::host::{Halt, View};
use crate::kube::actions::Taint;
use crate::kube::info::network_plugin_of;

pub struct DaemonSet(Value);

impl DaemonSet {
    pub fn all(host: &View<'_>) -> Result<Vec<Self>, Halt> {
        let list = get(host, "/apis/apps/v1/daemonsets")?.unwrap_or_default();
        let is_live = |set: &&Value| set["metadata"].get("deletionTimestamp").is_none();
        Ok(items(&list["items"]).filter(is_live).cloned().map(Self).collect())
    }

    /// With its namespace.
    pub fn name(&self) -> String {
        let metadata = &self.0["metadata"];
        format!("{}/{}", text(&metadata["namespace"]), text(&metadata["name"]))
    }

    fn spec(&self) -> &Value {
        &self.0["spec"]["template"]["spec"]
    }

    /// What any Linux node would pull for it. A pod that brings its own login is left to the kubelet.
    pub fn images_for_any_node(&self) -> impl Iterator<Item = &str> {
        let linux =
            ["kubernetes.io/os", "beta.kubernetes.io/os"].map(|key| (key.into(), "linux".into()));
        let (spec, runs_anywhere) = (self.spec(), self.selects("", &linux.into()));
        let is_wanted = runs_anywhere && items(&spec["imagePullSecrets"]).next().is_none();
        let containers = items(&spec["initContainers"]).chain(items(&spec["containers"]));
        containers
            .filter(move |container| is_wanted && container["imagePullPolicy"] != "Never")
            .filter_map(|container| container["image"].as_str())
    }

    fn placement(&self) -> Placement {
        Placement::deserialize(self.spec()).unwrap_or_default()
    }

    /// By its node selector and its required affinity.
    pub fn selects(&self, name: &str, labels: &BTreeMap<String, String>) -> bool {
        self.placement().selects(name, labels)
    }

    pub fn tolerates(&self, taint: &Taint) -> bool {
        self.placement().tolerates(taint)
    }

    /// Kubernetes' own taints either go by themselves or do not stop a DaemonSet.
    pub fn gets_past<'a>(&self, taints: impl IntoIterator<Item = &'a Taint>) -> bool {
        let is_kubernetes_own = |taint: &Taint| taint.key.starts_with("node.kubernetes.io/");
        taints.into_iter().all(|taint| is_kubernetes_own(taint) || self.tolerates(taint))
    }

    pub fn belongs_on(&self, name: &str, node: &Node) -> bool {
        self.selects(name, &node.labels) && self.gets_past(&node.taints)
    }

    /// Whether other pods may depend on it for their network: it is known to, or it is built to
    /// run on a node that has none yet.
    pub fn brings_network(&self) -> bool {
        let name = text(&self.0["metadata"]["name"]);
        let not_ready = Taint {
            key: "node.kubernetes.io/not-ready".into(),
            value: String::new(),
            effect: "NoSchedule".into(),
        };
        let is_known = network_plugin_of(&name).is_some() || name == "kube-proxy";
        self.spec()["hostNetwork"] == true && (is_known || self.tolerates(&not_ready))
    }

    pub fn owns(&self, pod: &Value) -> bool {
        items(&pod["metadata"]["ownerReferences"])
            .any(|owner| owner["uid"] == self.0["metadata"]["uid"])
    }

    fn count(&self, field: &str) -> u64 {
        self.0["status"][field].as_u64().unwrap_or(0)
    }

    /// Whether its controller has placed every pod that it means to.
    pub fn is_fully_placed(&self) -> bool {
        self.count("currentNumberScheduled") >= self.count("desiredNumberScheduled")
    }

    /// Whether it belongs on nodes other than the `new` ones, and is ready on none.
    pub fn fails_on_older_nodes(&self, new: u64) -> bool {
        self.count("numberReady") == 0 && self.count("desiredNumberScheduled") > new
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::kube::proof::hold;

    fn set(spec: Value) -> DaemonSet {
        DaemonSet(
            json!({ "metadata": { "name": "agent" }, "spec": { "template": { "spec": spec } } }),
        )
    }

    #[test]
    fn selectors_and_affinity_decide_where_it_belongs() {
        let labels = BTreeMap::from([("os".into(), "linux".into()), ("gpus".into(), "2".into())]);
        let terms = |terms: Value| {
            let required = json!({ "nodeSelectorTerms": terms });
            json!({ "affinity": { "nodeAffinity": { "requiredDuringSchedulingIgnoredDuringExecution": required } } })
        };
        let rule = |key: &str, operator: &str, value: &str| json!({ "matchExpressions": [{ "key": key, "operator": operator, "values": [value] }] });
        let by_name = json!({ "matchFields": [{ "key": "metadata.name", "operator": "In", "values": ["n1"] }] });
        for (spec, belongs) in [
            (json!({}), true),
            (json!({ "nodeSelector": { "os": "linux" } }), true),
            (json!({ "nodeSelector": { "os": "windows" } }), false),
            (terms(json!([rule("os", "In", "windows"), rule("gpus", "Gt", "1")])), true),
            (terms(json!([rule("gpus", "Lt", "2"), rule("os", "DoesNotExist", "")])), false),
            (terms(json!([rule("zone", "NotIn", "a")])), true),
            (terms(json!([by_name])), true),
            (terms(json!([{}])), false),
        ] {
            assert_eq!(set(spec.clone()).selects("n1", &labels), belongs, "{spec}");
        }
    }

    #[test]
    fn a_toleration_must_cover_key_value_and_effect() {
        for (toleration, covers) in [
            (json!({ "operator": "Exists" }), true),
            (json!({ "operator": "Exists", "effect": "NoSchedule" }), true),
            (json!({ "operator": "Exists", "effect": "NoExecute" }), false),
            (json!({ "key": "enlist/unproven" }), true),
            (json!({ "key": "enlist/unproven", "value": "x" }), false),
            (json!({ "key": "other", "operator": "Exists" }), false),
        ] {
            let set = set(json!({ "tolerations": [toleration] }));
            assert_eq!(set.tolerates(&hold::taint()), covers, "{toleration}");
            assert!(set.tolerates(&hold::soft_taint(true)));
        }
    }

    #[test]
    fn only_what_any_node_would_pull_without_a_secret_is_pulled_ahead() {
        let images = |mut pod: Value| {
            pod["containers"] =
                json!([{ "image": "a" }, { "image": "b", "imagePullPolicy": "Never" }]);
            let set = DaemonSet(json!({ "spec": { "template": { "spec": pod } } }));
            set.images_for_any_node().collect::<String>()
        };
        assert_eq!(images(json!({ "nodeSelector": { "kubernetes.io/os": "linux" } })), "a");
        assert_eq!(images(json!({ "nodeSelector": { "gpu": "yes" } })), "");
        assert_eq!(images(json!({ "imagePullSecrets": [{ "name": "login" }] })), "");
    }
}

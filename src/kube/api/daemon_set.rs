//! DaemonSets: which of them belong on a node, and how their pods do on the others.

use serde::Deserialize;

use super::metadata::Metadata;
use super::node::Node;
use super::pod::{Pod, PodSpec};
use super::{Listing, list};
use crate::host::{Halt, View};
use crate::kube::actions::Taint;
use crate::kube::cluster::network_plugin_of;

#[derive(Debug, Deserialize)]
pub struct DaemonSet {
    metadata: Metadata,
    spec: Spec,
    #[serde(default)]
    status: Status,
}

#[derive(Debug, Deserialize)]
struct Spec {
    template: Template,
}

#[derive(Debug, Deserialize)]
struct Template {
    spec: PodSpec,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    desired_number_scheduled: u64,
    current_number_scheduled: u64,
    number_ready: u64,
}

impl DaemonSet {
    /// Lists the DaemonSets of all namespaces, except those that are being deleted.
    pub fn list(host: &View<'_>) -> Result<Listing<Self>, Halt> {
        let mut listing = list::<Self>(host, "/apis/apps/v1/daemonsets")?;
        listing.retain(|set| set.metadata.deletion_timestamp.is_none());
        Ok(listing)
    }

    /// Returns the name with its namespace.
    pub fn name(&self) -> String {
        self.metadata.full_name()
    }

    pub fn pod_spec(&self) -> &PodSpec {
        &self.spec.template.spec
    }

    /// Returns the images that any Linux node would pull for it. Those that need a pull secret are
    /// left to the kubelet.
    pub fn images_for_any_node(&self) -> impl Iterator<Item = &str> {
        let linux =
            ["kubernetes.io/os", "beta.kubernetes.io/os"].map(|key| (key.into(), "linux".into()));
        let pod = self.pod_spec();
        let is_wanted = pod.selects("", &linux.into()) && pod.image_pull_secrets.is_empty();
        let containers = pod.init_containers.iter().chain(&pod.containers);
        containers
            .filter(move |it| is_wanted && it.image_pull_policy.as_deref() != Some("Never"))
            .filter_map(|container| container.image.as_deref())
    }

    /// Kubernetes' own taints are ignored, since they go by themselves or do not stop a DaemonSet.
    pub fn tolerates_all<'a>(&self, taints: impl IntoIterator<Item = &'a Taint>) -> bool {
        let is_built_in = |taint: &Taint| taint.key.starts_with("node.kubernetes.io/");
        taints.into_iter().all(|taint| is_built_in(taint) || self.pod_spec().tolerates(taint))
    }

    pub fn belongs_on(&self, name: &str, node: &Node) -> bool {
        self.pod_spec().selects(name, &node.labels) && self.tolerates_all(&node.taints)
    }

    /// Whether other pods may depend on it for their network. Either its name says so, or it is
    /// built to run on a node that has no network yet.
    pub fn provides_network(&self) -> bool {
        let name = &self.metadata.name;
        let not_ready = Taint {
            key: "node.kubernetes.io/not-ready".into(),
            value: String::new(),
            effect: "NoSchedule".into(),
        };
        let is_known = network_plugin_of(name).is_some() || name == "kube-proxy";
        self.pod_spec().host_network && (is_known || self.pod_spec().tolerates(&not_ready))
    }

    pub fn owns(&self, pod: &Pod) -> bool {
        pod.metadata.owner_references.iter().any(|owner| owner.uid == self.metadata.uid)
    }

    /// Whether its controller has scheduled every pod that it wants.
    pub fn is_fully_scheduled(&self) -> bool {
        self.status.current_number_scheduled >= self.status.desired_number_scheduled
    }

    /// Whether it belongs on more nodes than the `new` ones, and is ready on none.
    pub fn fails_on_older_nodes(&self, new: u64) -> bool {
        self.status.number_ready == 0 && self.status.desired_number_scheduled > new
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::kube::api::decode;
    use crate::kube::api::metadata::Labels;
    use crate::kube::proof::taint;

    fn set(spec: Value) -> DaemonSet {
        let metadata = json!({ "namespace": "a", "name": "agent", "uid": "u" });
        decode(json!({ "metadata": metadata, "spec": { "template": { "spec": spec } } }), "it")
            .unwrap()
    }

    #[test]
    fn selectors_and_affinity_decide_where_it_belongs() {
        let labels = Labels::from([("os".into(), "linux".into()), ("gpus".into(), "2".into())]);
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
            (terms(Value::Null), false),
        ] {
            assert_eq!(set(spec.clone()).pod_spec().selects("n1", &labels), belongs, "{spec}");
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
            assert_eq!(set.tolerates_all([&taint::unproven()]), covers, "{toleration}");
            assert!(set.tolerates_all([&taint::beside_cordon(true)]));
        }
    }

    #[test]
    fn only_what_any_node_would_pull_without_a_secret_is_pulled_ahead() {
        let images = |mut pod: Value| {
            pod["containers"] = json!([
                { "name": "one", "image": "a" },
                { "name": "two", "image": "b", "imagePullPolicy": "Never" },
            ]);
            set(pod).images_for_any_node().collect::<String>()
        };
        assert_eq!(images(json!({ "nodeSelector": { "kubernetes.io/os": "linux" } })), "a");
        assert_eq!(images(json!({ "nodeSelector": { "gpu": "yes" } })), "");
        assert_eq!(images(json!({ "imagePullSecrets": [{ "name": "login" }] })), "");
    }
}

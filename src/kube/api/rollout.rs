//! Deployments, StatefulSets and DaemonSets: how far each has come with its pods.

use serde_json::Value;

use super::{get, items, text};
use crate::host::{Halt, View};

pub const KINDS: [&str; 3] = ["Deployment", "StatefulSet", "DaemonSet"];

#[derive(Debug, Clone)]
pub struct Workload {
    pub kind: String,
    object: Value,
}

impl Workload {
    pub fn new(kind: &str, object: Value) -> Self {
        Self { kind: kind.into(), object }
    }

    /// All but the DaemonSets, of one namespace or of all.
    pub fn replicated(host: &View<'_>, namespace: Option<&str>) -> Result<Vec<Self>, Halt> {
        let within = namespace.map(|name| format!("/namespaces/{name}")).unwrap_or_default();
        let lists = Halt::all(["Deployment", "StatefulSet"].map(|kind| {
            let list = get(host, &format!("/apis/apps/v1{within}/{}s", kind.to_lowercase()))?;
            let list = list.unwrap_or_default();
            Ok(items(&list["items"]).map(|it| Self::new(kind, it.clone())).collect::<Vec<_>>())
        }))?;
        Ok(lists.concat())
    }

    pub fn name(&self) -> String {
        text(&self.object["metadata"]["name"])
    }

    pub fn namespace(&self) -> String {
        text(&self.object["metadata"]["namespace"])
    }

    fn count(&self, of_replicas: &str, of_daemons: &str) -> u64 {
        let field = if self.kind == "DaemonSet" { of_daemons } else { of_replicas };
        self.object["status"][field].as_u64().unwrap_or(0)
    }

    pub fn wanted(&self) -> u64 {
        let replicas = self.object["spec"]["replicas"].as_u64();
        replicas.unwrap_or_else(|| self.count("replicas", "desiredNumberScheduled"))
    }

    /// More than are wanted while new pods start beside the old.
    pub fn pods(&self) -> u64 {
        self.wanted().max(self.count("replicas", "currentNumberScheduled"))
    }

    pub fn ready(&self) -> u64 {
        self.count("readyReplicas", "numberReady")
    }

    /// Whether its controller leaves the pods as they are when their template changes.
    pub fn replaces_only_deleted_pods(&self) -> bool {
        self.object["spec"]["updateStrategy"]["type"] == "OnDelete"
    }

    pub fn is_paused(&self) -> bool {
        self.object["spec"]["paused"] == true
    }

    pub fn is_rolled_out(&self) -> bool {
        let is_noticed = self.object["status"]["observedGeneration"].as_u64()
            >= self.object["metadata"]["generation"].as_u64();
        let held_back = &self.object["spec"]["updateStrategy"]["rollingUpdate"]["partition"];
        let updated = self.count("updatedReplicas", "updatedNumberScheduled");
        let is_updated = self.replaces_only_deleted_pods()
            || updated.saturating_add(held_back.as_u64().unwrap_or(0)) >= self.pods();
        is_noticed && is_updated && self.ready() >= self.pods()
    }

    /// In the client's syntax.
    pub fn selector(&self) -> String {
        let selector = &self.object["spec"]["selector"];
        let labels = selector["matchLabels"].as_object().into_iter().flatten();
        let expressions = items(&selector["matchExpressions"]).map(|term| {
            let key = text(&term["key"]);
            let values = items(&term["values"]).map(text).collect::<Vec<_>>().join(",");
            match term["operator"].as_str() {
                Some("Exists") => key,
                Some("DoesNotExist") => format!("!{key}"),
                Some("NotIn") => format!("{key} notin ({values})"),
                _ => format!("{key} in ({values})"),
            }
        });
        let labels = labels.map(|(key, value)| format!("{key}={}", text(value)));
        labels.chain(expressions).collect::<Vec<_>>().join(",")
    }

    pub fn owns(&self, pod: &Value) -> bool {
        pod["metadata"]["namespace"] == self.object["metadata"]["namespace"]
            && owner_of(pod) == Some((self.kind.clone(), self.name()))
    }
}

/// The kind and the name of what keeps a pod running.
pub fn owner_of(pod: &Value) -> Option<(String, String)> {
    let metadata = &pod["metadata"];
    let owner = items(&metadata["ownerReferences"]).find(|owner| owner["controller"] == true)?;
    let (kind, name) = (text(&owner["kind"]), text(&owner["name"]));
    let hash = format!("-{}", text(&metadata["labels"]["pod-template-hash"]));
    Some(match name.strip_suffix(&hash) {
        Some(deployment) if kind == "ReplicaSet" => ("Deployment".into(), deployment.into()),
        _ => (kind, name),
    })
}

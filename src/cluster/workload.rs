//! What runs and is stored on a node, and how the cluster's client drains one.

use serde_json::Value;

use super::{ask, items, text};
use crate::host::kube::kubectl;
use crate::host::{Halt, View};

#[derive(Debug)]
pub struct Pod {
    /// With its namespace.
    pub name: String,
    /// Nothing would start it again elsewhere.
    pub is_unmanaged: bool,
    pub empty_dirs: Vec<String>,
    pub host_paths: Vec<String>,
}

/// The pods that a drain evicts, which are all but static ones and those of DaemonSets.
pub fn pods(host: &View<'_>, node: &str, selector: &str) -> Result<Vec<Pod>, Halt> {
    let (on_node, chosen) =
        (format!("--field-selector=spec.nodeName={node}"), format!("--selector={selector}"));
    let reply = ask(
        host,
        kubectl(["get", "pods", "--all-namespaces", &on_node, &chosen, "--output=json"]),
    )?;
    let list: Value = serde_json::from_slice(&reply.stdout)
        .map_err(|error| Halt::Refuse(format!("the cluster's list of pods is no JSON: {error}")))?;
    Ok(items(&list["items"]).filter_map(Pod::parse).collect())
}

impl Pod {
    fn parse(object: &Value) -> Option<Self> {
        let metadata = &object["metadata"];
        let owner = items(&metadata["ownerReferences"]).find(|owner| owner["controller"] == true);
        let is_static = metadata["annotations"].get("kubernetes.io/config.mirror").is_some();
        if is_static || owner.is_some_and(|owner| owner["kind"] == "DaemonSet") {
            return None;
        }
        let is_live = !matches!(object["status"]["phase"].as_str(), Some("Succeeded" | "Failed"));
        let volumes = || items(&object["spec"]["volumes"]);
        Some(Self {
            name: format!("{}/{}", text(&metadata["namespace"]), text(&metadata["name"])),
            is_unmanaged: is_live && owner.is_none(),
            empty_dirs: volumes()
                .filter(|it| is_live && it.get("emptyDir").is_some())
                .map(|it| text(&it["name"]))
                .collect(),
            host_paths: volumes()
                .filter_map(|it| Some(text(&it.get("hostPath")?["path"])))
                .collect(),
        })
    }
}

/// The persistent volumes that are tied to one of a node's names, each in a few words.
pub fn pinned_volumes(host: &View<'_>, names: &[&str]) -> Result<Vec<String>, Halt> {
    let fields = r#"--output=jsonpath={range .items[*]}{.metadata.name}|{.spec.nodeAffinity.required.nodeSelectorTerms[*].matchExpressions[*].values[*]} {.spec.nodeAffinity.required.nodeSelectorTerms[*].matchFields[*].values[*]}|{.spec.claimRef.namespace}/{.spec.claimRef.name}|{.spec.local.path}{.spec.hostPath.path}{"\n"}{end}"#;
    let listing =
        ask(host, kubectl(["get", "persistentvolumes", "--allow-missing-template-keys", fields]))?
            .text();
    let volume = |line: &str| {
        let [name, nodes, claim, path] = line.splitn(4, '|').collect::<Vec<_>>()[..] else {
            return None;
        };
        let place = if path.is_empty() { String::new() } else { format!(" at {path}") };
        let claim = if claim == "/" { String::new() } else { format!(", claimed by {claim}") };
        nodes
            .split_whitespace()
            .any(|node| names.contains(&node))
            .then(|| format!("{name}{place}{claim}"))
    };
    Ok(listing.lines().filter_map(volume).collect())
}

/// The flags that differ between versions of the client, from its own help.
pub struct Dialect {
    pub delete_local_data: &'static str,
    pub can_skip_waiting: bool,
}

impl Dialect {
    pub fn read(host: &View<'_>) -> Result<Self, Halt> {
        let reply = ask(host, kubectl(["drain", "--help"]))?;
        let help = reply.text() + reply.error_text();
        let new_name = "--delete-emptydir-data";
        Ok(Self {
            delete_local_data: if help.contains(new_name) {
                new_name
            } else {
                "--delete-local-data"
            },
            can_skip_waiting: help.contains("--skip-wait-for-delete-timeout"),
        })
    }
}

//! The `NodeConfig` that all nodes of an OKD node group share.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::host::{Halt, View};
use crate::kube::api::config_map::ConfigMap;
use crate::kube::api::decode;
use crate::source::{Source, did_you_mean, yaml};

#[derive(Debug)]
pub(super) struct NodeConfig {
    pub text: String,
    fields: Fields,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Fields {
    /// A value that was edited in by hand may be a number or a boolean.
    #[serde(default)]
    kubelet_arguments: BTreeMap<String, Vec<serde_json::Value>>,
    dns_domain: Option<String>,
}

impl NodeConfig {
    pub fn parse(origin: &str, text: String) -> Result<Self, Halt> {
        let document = yaml::parse(&Source::new(origin, &text))
            .map_err(|error| Halt::Refuse(format!("cannot read {origin}: {error}")))?;
        Ok(Self { fields: decode(document.to_value(), origin)?, text })
    }

    /// The inner error says why a node cannot join this group.
    pub fn of_group(host: &View<'_>, group: &str) -> Result<Result<Self, String>, Halt> {
        let maps = ConfigMap::in_namespace(host, "openshift-node")?.all()?;
        match Self::choose(&maps, group) {
            Err(Halt::Refuse(why)) => Ok(Err(why)),
            other => other.map(Ok),
        }
    }

    fn choose(maps: &[ConfigMap], group: &str) -> Result<Self, Halt> {
        let groups = (maps.iter()).filter_map(|map| {
            Some((map.metadata.name.as_str(), map.data.get("node-config.yaml")?))
        });
        let Some((_, text)) = groups.clone().find(|(name, _)| *name == group) else {
            let names: Vec<&str> = groups.map(|(name, _)| name).collect();
            let close = did_you_mean(group, names.iter().copied());
            return Err(Halt::Refuse(format!(
                "the cluster has no node group `{group}`; set `openshift_node_group_name` to one of: {}{}",
                names.join(", "),
                close.map(|close| format!(". Did you mean `{close}`?")).unwrap_or_default()
            )));
        };
        let config = Self::parse(&format!("the ConfigMap openshift-node/{group}"), text.clone())?;
        if config.argument("container-runtime").any(|runtime| runtime == "remote") {
            return Err(Halt::Refuse(format!(
                "the node group `{group}` runs on CRI-O; choose a group that uses docker"
            )));
        }
        Ok(config)
    }

    fn argument(&self, name: &str) -> impl Iterator<Item = &str> {
        let values = self.fields.kubelet_arguments.get(name).into_iter().flatten();
        values.filter_map(|value| value.as_str()).flat_map(|value| value.split(',')).map(str::trim)
    }

    pub fn labels_a_master(&self) -> bool {
        let mut keys = self.argument("node-labels").filter_map(|label| label.split('=').next());
        keys.any(|key| key == "node-role.kubernetes.io/master")
    }

    pub fn requests_serving_certificate(&self) -> bool {
        self.argument("feature-gates").any(|gate| gate == "RotateKubeletServerCertificate=true")
    }

    /// OKD's default differs from the kubelet's own.
    pub fn cgroup_driver(&self) -> &str {
        self.argument("cgroup-driver").last().unwrap_or("systemd")
    }

    pub fn dns_domain(&self) -> &str {
        self.fields.dns_domain.as_deref().unwrap_or("cluster.local")
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn choose(group: &str) -> Result<NodeConfig, String> {
        let map = |name: &str, arguments: &str| {
            let config = format!("kubeletArguments: {{{arguments}}}");
            json!({ "metadata": { "name": name }, "data": { "node-config.yaml": config } })
        };
        let maps = json!([
            map("compute", "node-labels: [node-role.kubernetes.io/master-ish=true], max-pods: [9]"),
            map("all-in-one", "node-labels: ['a=b,node-role.kubernetes.io/master=true']"),
            map("crio", "container-runtime: [remote]"),
            { "metadata": { "name": "other" }, "data": { "ca.crt": "" } },
        ]);
        let maps: Vec<ConfigMap> = serde_json::from_value(maps).unwrap();
        NodeConfig::choose(&maps, group).map_err(|halt| format!("{halt:?}"))
    }

    #[test]
    fn a_group_must_exist_and_run_on_docker() {
        assert!(choose("comptue").unwrap_err().contains("one of: compute, all-in-one, crio. Did"));
        assert!(choose("crio").unwrap_err().contains("runs on CRI-O"));
        assert_eq!(choose("compute").unwrap().cgroup_driver(), "systemd");
    }

    #[test]
    fn the_masters_label_is_found_among_others() {
        assert!(choose("all-in-one").unwrap().labels_a_master());
        assert!(!choose("compute").unwrap().labels_a_master());
    }
}

//! What an OKD 3.11 master holds for new nodes: its version, the bootstrap login and the node groups.

use serde_json::Value;

use crate::host::{Halt, Site, View};
use crate::kube::api::get;
use crate::kube::api::version::ServerVersion;
use crate::kube::info::{Endpoint, Version};
use crate::sh;
use crate::source::{Source, did_you_mean, yaml};

/// The pod and the service ranges, which only OpenShift's own SDN publishes.
pub fn subnets(host: &View<'_>) -> Result<(Vec<String>, Vec<String>), Halt> {
    let network: Value =
        crate::kube::api::get(host, "/apis/network.openshift.io/v1/clusternetworks/default")?
            .unwrap_or_default();
    let pods = network["clusterNetworks"].as_array().into_iter().flatten();
    let subnet = |value: &serde_json::Value| value.as_str().map(str::to_owned);
    let pods = pods.filter_map(|entry| subnet(&entry["CIDR"])).collect();
    Ok((pods, Vec::from_iter(subnet(&network["serviceNetwork"]))))
}

/// OpenShift's own version. `/version` has that of the Kubernetes inside it.
pub fn version(host: &View<'_>) -> Result<Version, Halt> {
    let said = ServerVersion::read(host, "/version/openshift")?.git_version;
    Version::parse(&said).filter(|version| (version.0, version.1) == (3, 11)).ok_or_else(|| {
        Halt::Refuse(format!("of OpenShift, only OKD 3.11 can be joined, and this is `{said}`"))
    })
}

/// The login with which a node may ask for a certificate. It is a secret, so it has no `Debug`.
pub struct Bootstrap {
    pub kubeconfig: String,
    pub endpoint: Endpoint,
}

impl Bootstrap {
    pub fn read(host: &View<'_>) -> Result<Self, Halt> {
        const PATH: &str = "/etc/origin/master/bootstrap.kubeconfig";
        let kubeconfig = host.query_at(Site::Gateway, sh!("cat ", PATH))?.text().into_owned();
        // The parser's error could quote the token.
        let parsed = yaml::parse(&Source::new(PATH, &kubeconfig)).ok();
        let endpoint = parsed.and_then(|config| Endpoint::of_kubeconfig(&config.to_value()));
        let endpoint = endpoint.ok_or_else(|| {
            Halt::Refuse(format!(
                "{PATH} on the master is missing, or names no API server and CA; it is the output \
                 of `oc serviceaccounts create-kubeconfig node-bootstrapper -n openshift-infra`"
            ))
        })?;
        Ok(Self { kubeconfig, endpoint })
    }
}

/// A `NodeConfig`, which all nodes of a group share.
#[derive(Debug)]
pub struct NodeConfig {
    pub text: String,
    fields: Value,
}

impl NodeConfig {
    pub fn parse(origin: &str, text: String) -> Result<Self, String> {
        let parsed = yaml::parse(&Source::new(origin, &text));
        let fields = parsed.map_err(|error| format!("in {origin}: {error}"))?.to_value();
        Ok(Self { text, fields })
    }

    /// The inner error says why no node can be given this group.
    pub fn of_group(host: &View<'_>, group: &str) -> Result<Result<Self, String>, Halt> {
        let maps = get(host, "/api/v1/namespaces/openshift-node/configmaps")?;
        Ok(Self::choose(&maps.unwrap_or_default(), group))
    }

    fn choose(maps: &Value, group: &str) -> Result<Self, String> {
        let groups = maps["items"].as_array().into_iter().flatten().filter_map(|map| {
            Some((map["metadata"]["name"].as_str()?, map["data"]["node-config.yaml"].as_str()?))
        });
        let Some((_, text)) = groups.clone().find(|(name, _)| *name == group) else {
            let names: Vec<&str> = groups.map(|(name, _)| name).collect();
            let close = did_you_mean(group, names.iter().copied());
            return Err(format!(
                "the cluster has no node group `{group}`; set `openshift_node_group_name` to one of: {}{}",
                names.join(", "),
                close.map(|close| format!(". Did you mean `{close}`?")).unwrap_or_default()
            ));
        };
        let config = Self::parse(&format!("the ConfigMap openshift-node/{group}"), text.into())?;
        if config.argument("container-runtime").any(|runtime| runtime == "remote") {
            return Err(format!("the node group `{group}` runs on CRI-O; choose one for docker"));
        }
        Ok(config)
    }

    fn argument(&self, name: &str) -> impl Iterator<Item = &str> {
        let values = self.fields["kubeletArguments"][name].as_array().into_iter().flatten();
        values.filter_map(Value::as_str).flat_map(|value| value.split(',')).map(str::trim)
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
        self.fields["dnsDomain"].as_str().unwrap_or("cluster.local")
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
        let maps = json!({ "items": [
            map("compute", "node-labels: [node-role.kubernetes.io/master-ish=true]"),
            map("all-in-one", "node-labels: ['a=b,node-role.kubernetes.io/master=true']"),
            map("crio", "container-runtime: [remote]"),
            { "metadata": { "name": "other" }, "data": { "ca.crt": "" } },
        ] });
        NodeConfig::choose(&maps, group)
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

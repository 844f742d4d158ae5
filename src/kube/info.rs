//! What a node must agree with the cluster on, read from the cluster itself.

use std::collections::BTreeSet;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Serialize;
use serde_json::{Value, json};

use super::api::config_map::ConfigMap;
use super::api::service::Endpoints;
use super::api::version::ServerVersion;
use super::distribution::okd3::Bootstrap;
use crate::host::{Halt, Site, View};
use crate::kube::actions::{KUBEADM_CONFIG, OKD_CONFIG, kubectl};
use crate::sh;

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Flavour {
    Kubeadm,
    Okd3,
}

pub fn flavour(host: &View<'_>) -> Result<Flavour, Halt> {
    let script = sh! {
        "if [ -f ", KUBEADM_CONFIG, " ]; then echo kubeadm; elif [ -f ", OKD_CONFIG,
        " ]; then echo okd3\n",
        "elif [ -d /etc/kubernetes/static-pod-resources ]; then echo openshift4; fi",
    };
    let why = match host.query_at(Site::Gateway, script)?.text().trim() {
        "kubeadm" => return Ok(Flavour::Kubeadm),
        "okd3" => return Ok(Flavour::Okd3),
        "openshift4" => {
            "this is OpenShift 4, whose nodes boot from an Ignition config and are managed by the \
             Machine Config Operator. Add them through a MachineSet or `oc adm node-image create`"
                .to_owned()
        }
        _ => format!(
            "the control-plane host has neither {KUBEADM_CONFIG} nor {OKD_CONFIG}; check `control_plane` in the inventory"
        ),
    };
    Err(Halt::Refuse(why))
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub u32, pub u32, pub u32);

impl Version {
    /// Reads `v1.34.3`, with or without a vendor's suffix.
    pub fn parse(text: &str) -> Option<Self> {
        let mut numbers =
            text.trim_start_matches('v').split(['.', '-', '+']).map(|number| number.parse().ok());
        Some(Self(numbers.next()??, numbers.next()??, numbers.next()??))
    }
}

impl std::fmt::Display for Version {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{}.{}.{}", self.0, self.1, self.2)
    }
}

/// The version of the oldest API server that answers. In mid-upgrade they differ, and a kubelet
/// must not be newer than any.
pub fn version(host: &View<'_>) -> Result<Version, Halt> {
    let (own, endpoints) =
        (ServerVersion::read(host, "/version"), Endpoints::find(host, "default", "kubernetes"));
    let (said, endpoints) = (own?.git_version, endpoints?);
    let addresses = endpoints.iter().flat_map(Endpoints::ready_addresses);
    let servers: Vec<String> = addresses.map(|address| format!("https://{address}")).collect();
    let own = Version::parse(&said).ok_or_else(|| {
        Halt::Refuse(format!("cannot understand the cluster's version, `{said}`"))
    })?;
    let others = servers.iter().filter(|_| servers.len() > 1);
    let ask = |server| {
        host.query_at(
            Site::Gateway,
            sh!(kubectl(["get", "--raw", "/version", "--server", server]), " || true"),
        )
    };
    let replies: Vec<_> = others.map(|server| ask(server.as_str())).collect();
    replies.into_iter().try_fold(own, |oldest, reply| {
        let answer = serde_json::from_slice::<ServerVersion>(&reply?.stdout).ok();
        Ok(answer
            .and_then(|answer| Version::parse(&answer.git_version))
            .map_or(oldest, |version| version.min(oldest)))
    })
}

/// The network plugin that a DaemonSet of this name runs.
pub fn network_plugin_of(daemon_set: &str) -> Option<&'static str> {
    const SIGNS: [(&str, &str); 4] = [
        ("calico-node", "calico"),
        ("canal", "flannel"),
        ("kube-flannel", "flannel"),
        ("cilium", "cilium"),
    ];
    let known = SIGNS.into_iter().find(|(sign, _)| daemon_set.starts_with(sign));
    known.map(|(_, plugin)| plugin).or((daemon_set == "sdn").then_some("openshift-sdn"))
}

/// The network plugins that the cluster runs, told by the names of their DaemonSets.
pub fn network_plugins(host: &View<'_>) -> Result<Vec<&'static str>, Halt> {
    let listing =
        super::api::ask(host, kubectl(["get", "daemonsets", "--all-namespaces", "--output=name"]))?
            .text();
    let names = listing.lines().filter_map(|line| line.rsplit('/').next());
    let plugins: BTreeSet<_> = names.filter_map(network_plugin_of).collect();
    Ok(plugins.into_iter().collect())
}

/// A flag of the API server. kubeadm has them in a map, and from 1.31 in a list.
pub fn api_server_flag<'a>(configuration: &'a Value, name: &str) -> Option<&'a str> {
    let flags = &configuration["apiServer"]["extraArgs"];
    let listed = flags.as_array().and_then(|flags| flags.iter().rfind(|flag| flag["name"] == name));
    listed.map_or(&flags[name], |flag| &flag["value"]).as_str()
}

/// How nodes reach the API server, and how they know that it is the right one.
#[derive(Debug, Clone, PartialEq)]
pub struct Endpoint {
    pub host: String,
    pub port: u16,
    /// In PEM.
    pub authority: String,
}

impl Endpoint {
    /// From the first cluster of a kubeconfig.
    pub fn of_kubeconfig(config: &Value) -> Option<Self> {
        let cluster = &config["clusters"][0]["cluster"];
        let address = cluster["server"].as_str()?.strip_prefix("https://")?.split('/').next()?;
        let with_port =
            address.rsplit_once(':').and_then(|(host, port)| Some((host, port.parse().ok()?)));
        let (host, port) = with_port.unwrap_or((address, 443));
        let authority =
            BASE64_STANDARD.decode(cluster["certificate-authority-data"].as_str()?).ok()?;
        Some(Self { host: host.to_owned(), port, authority: String::from_utf8(authority).ok()? })
    }

    /// A kubeconfig that logs in here as `user`.
    pub fn kubeconfig(&self, user: &Value) -> Value {
        let server = format!("https://{}", self.address());
        let authority = BASE64_STANDARD.encode(&self.authority);
        json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{ "name": "kubernetes", "cluster": { "server": server, "certificate-authority-data": authority } }],
            "contexts": [{ "name": "join", "context": { "cluster": "kubernetes", "user": "join" } }],
            "current-context": "join",
            "users": [{ "name": "join", "user": user }],
        })
    }

    pub fn address(&self) -> String {
        format!("{}:{}", self.host, self.port)
    }

    /// Whether a PEM bundle holds one of the cluster's authorities. There are two during a rotation.
    pub fn shares_authority_with(&self, bundle: &str) -> bool {
        let certificates = |bundle: &str| -> Vec<String> {
            let blocks = bundle.split("-----BEGIN CERTIFICATE-----").skip(1);
            blocks
                .filter_map(|block| {
                    Some(block.split("-----END").next()?.split_whitespace().collect())
                })
                .collect()
        };
        let own = certificates(&self.authority);
        certificates(bundle).iter().any(|certificate| own.contains(certificate))
    }
}

pub fn endpoint(host: &View<'_>) -> Result<Endpoint, Halt> {
    if flavour(host)? == Flavour::Okd3 {
        return Ok(Bootstrap::read(host)?.endpoint);
    }
    let config = embedded_yaml(host, "kube-public", "cluster-info", "kubeconfig")?;
    config.as_ref().and_then(Endpoint::of_kubeconfig).ok_or_else(|| {
        Halt::Refuse("the ConfigMap kube-public/cluster-info names no API server and CA; `kubeadm init phase bootstrap-token` writes it".into())
    })
}

/// kubeadm's `ClusterConfiguration`.
pub fn cluster_configuration(host: &View<'_>) -> Result<Value, Halt> {
    embedded_yaml(host, "kube-system", "kubeadm-config", "ClusterConfiguration")?.ok_or_else(|| {
        Halt::Refuse(
            "the cluster has no ConfigMap kube-system/kubeadm-config, which `kubeadm join` needs"
                .into(),
        )
    })
}

/// The `KubeletConfiguration` that a joining node downloads. Its name held the version until 1.24.
pub fn kubelet_configuration(host: &View<'_>, version: Version) -> Result<Value, Halt> {
    for name in ["kubelet-config".to_owned(), format!("kubelet-config-{}.{}", version.0, version.1)]
    {
        if let Some(configuration) = embedded_yaml(host, "kube-system", &name, "kubelet")? {
            return Ok(configuration);
        }
    }
    Err(Halt::Refuse(
        "the cluster has no ConfigMap kube-system/kubelet-config, which `kubeadm join` needs"
            .into(),
    ))
}

/// The pause image that the cluster's kubeadm expects. With a version given, it asks no server.
pub fn sandbox_image(
    host: &View<'_>,
    version: Version,
    repository: &str,
) -> Result<Option<String>, Halt> {
    let (version, repository) =
        (format!("--kubernetes-version=v{version}"), format!("--image-repository={repository}"));
    let images =
        host.query_at(Site::Gateway, sh!("kubeadm config images list ", version, " ", repository))?;
    Ok(images.text().lines().find(|image| image.contains("/pause:")).map(str::to_owned))
}

pub fn embedded_yaml(
    host: &View<'_>,
    namespace: &str,
    name: &str,
    key: &str,
) -> Result<Option<Value>, Halt> {
    ConfigMap::find(host, namespace, name)?.map_or(Ok(None), |map| map.yaml(key))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_vendor_suffix_is_no_part_of_a_version() {
        assert_eq!(Version::parse("v1.11.0+d4cacc0"), Some(Version(1, 11, 0)));
        assert_eq!(Version::parse("v1.30.10-eks.1"), Some(Version(1, 30, 10)));
        assert_eq!(Version::parse("v1.30"), None);
    }

    #[test]
    fn an_endpoint_may_be_ipv6_or_have_no_port() {
        for (server, address) in [
            ("https://[fd00::1]:6443", "[fd00::1]:6443"),
            ("https://[fd00::1]", "[fd00::1]:443"),
            ("https://api.test/", "api.test:443"),
        ] {
            let config = json!({"clusters": [{"cluster": {"server": server, "certificate-authority-data": ""}}]});
            assert_eq!(Endpoint::of_kubeconfig(&config).unwrap().address(), address);
        }
    }
}

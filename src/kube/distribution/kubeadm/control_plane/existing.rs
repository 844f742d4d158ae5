//! The control-plane host through which the cluster is asked, which a new one is made to match.

use std::net::IpAddr;

use super::{COMPONENTS, no_static_pods};
use crate::host::{Halt, Site, View};
use crate::kube::static_pods::{API_SERVER, ETCD, StaticPod, StaticPods};

pub struct ExistingHost {
    pub name: String,
    /// The address that its API server advertises.
    pub address: IpAddr,
    pub port: u16,
    pub api_server: StaticPod,
    pub pods: StaticPods,
}

impl ExistingHost {
    pub fn read(host: &View<'_>) -> Result<Self, Halt> {
        Self::of(StaticPods::read(host, Site::Gateway)?)
    }

    pub fn of(pods: StaticPods) -> Result<Self, Halt> {
        let api_server = pods.component(API_SERVER).ok_or_else(no_static_pods)?.clone();
        let name = pods.host_name.clone();
        let address = api_server.flag("advertise-address").and_then(|it| it.parse().ok());
        let address = address.ok_or_else(|| {
            let path = &api_server.path;
            Halt::Refuse(format!("{path} on {name} has no valid --advertise-address"))
        })?;
        let port = api_server.flag("secure-port").and_then(|it| it.parse().ok()).unwrap_or(6443);
        Ok(Self { name, address, port, api_server, pods })
    }

    /// Returns the pods that kubeadm also makes on a new host, each with its program's name.
    pub fn components(&self) -> impl Iterator<Item = (&'static str, &StaticPod)> {
        let names = COMPONENTS.into_iter().chain([ETCD]);
        names.filter_map(|name| Some((name, self.pods.component(name)?)))
    }

    /// Returns those, and kube-vip's.
    pub fn copied_pods(&self) -> impl Iterator<Item = &StaticPod> {
        self.components().map(|(_, pod)| pod).chain(self.pods.kube_vip())
    }

    pub fn has_stacked_etcd(&self) -> bool {
        self.pods.component(ETCD).is_some()
    }
}

/// Returns the directory of the cluster's CA, which kubeadm calls `certificatesDir`.
pub fn certificates_folder(api_server: Option<&StaticPod>) -> String {
    let key = api_server.and_then(|pod| pod.path_of("tls-private-key-file"));
    let folder = key.as_deref().and_then(|path| path.strip_suffix("/apiserver.key"));
    folder.unwrap_or("/etc/kubernetes/pki").to_owned()
}

#[cfg(test)]
impl ExistingHost {
    /// A host called cp1 at 10.0.0.1, whose programs have these flags and mount these paths.
    pub fn example(pods: &[(&str, &[&str], &[&str])]) -> Self {
        use serde_json::json;
        let pod = |(name, flags, mounts): &(&str, &[&str], &[&str])| {
            let own = (*name == API_SERVER).then_some(&"--advertise-address=10.0.0.1");
            let command = Vec::from_iter([name].into_iter().chain(own).chain(*flags));
            let volume = |path| json!({ "name": path, "hostPath": { "path": path } });
            let mount = |path| json!({ "name": path, "mountPath": path });
            let manifest = json!({
                "metadata": {
                    "name": name,
                    "annotations": { "kubeadm.kubernetes.io/address": "10.0.0.1", "site": "a" },
                },
                "spec": {
                    "containers": [{
                        "name": name,
                        "command": command,
                        "readinessProbe": { "httpGet": { "host": "10.0.0.1" } },
                        "volumeMounts": Vec::from_iter(mounts.iter().map(mount)),
                    }],
                    "volumes": Vec::from_iter(mounts.iter().map(volume)),
                },
            });
            StaticPod::parse(&format!("{}/{name}.yaml", super::MANIFESTS), &manifest.to_string())
        };
        Self::of(StaticPods { host_name: "cp1".into(), all: pods.iter().map(pod).collect() })
            .unwrap()
    }
}

//! Upgrades a kubeadm cluster's hosts, and checks first that this can work.

mod action;
mod apis;
mod check;
mod edits;
mod images;
mod release;
mod run;

use serde_json::{Value, json};

pub(super) use self::apis::KUBE_REMOVED_APIS;
pub(super) use self::check::KUBEADM_UPGRADE_CHECK;
pub(super) use self::release::KUBEADM_RELEASE;
pub(super) use self::run::KUBEADM_UPGRADE;
use super::{missing_config_map, stored};
use crate::host::{Halt, View};
use crate::kube::static_pods::{StaticPod, StaticPods};
use crate::kube::version::Version;

/// It exists while `kubeadm upgrade` has begun on a control-plane host and has not succeeded.
pub(super) const UNFINISHED: &str = "/etc/kubernetes/enlist-unfinished-upgrade";

/// The whole `ClusterConfiguration`, to hand back to kubeadm.
struct Configuration(Value);

impl Configuration {
    fn read(host: &View<'_>) -> Result<Self, Halt> {
        let found: Option<serde_json::Map<_, _>> =
            stored(host, "kube-system", "kubeadm-config", "ClusterConfiguration")?;
        found.map(|fields| Self(fields.into())).ok_or_else(|| missing_config_map("kubeadm-config"))
    }

    fn version(&self) -> Option<Version> {
        Version::parse(self.0["kubernetesVersion"].as_str()?)
    }

    /// Returns kubeadm's file for a host. With the address and the socket given, kubeadm looks for neither.
    fn for_host(&self, version: Version, name: &str, endpoint: std::net::SocketAddr) -> String {
        let mut cluster = self.0.clone();
        cluster["kubernetesVersion"] = format!("v{version}").into();
        let host = json!({
            "apiVersion": cluster["apiVersion"],
            "kind": "InitConfiguration",
            "localAPIEndpoint": { "advertiseAddress": endpoint.ip(), "bindPort": endpoint.port() },
            "nodeRegistration": { "name": name, "criSocket": "unix:///none" },
        });
        format!("{host}\n---\n{cluster}\n")
    }

    /// Whether `extraArgs` gives a component this flag.
    fn sets_flag(&self, component: &str, flag: &str) -> bool {
        let section = match component {
            "kube-apiserver" => &self.0["apiServer"],
            "kube-controller-manager" => &self.0["controllerManager"],
            "kube-scheduler" => &self.0["scheduler"],
            _ => &self.0["etcd"]["local"],
        };
        let flags = &section["extraArgs"];
        flags.get(flag).is_some()
            || flags.as_array().into_iter().flatten().any(|it| it["name"] == flag)
    }
}

/// Returns the version in an image's tag, which a digest may follow.
fn version_of(image: &str) -> Option<Version> {
    Version::parse(image.split('@').next()?.rsplit(':').next()?)
}

/// Whether the host has static pods that `kubeadm upgrade` has yet to bring to this version.
fn control_plane_is_due(host: &View<'_>, pods: &StaticPods, target: Version) -> Result<bool, Halt> {
    let is_unfinished = host.query(crate::sh!("[ -e ", UNFINISHED, " ]"))?.succeeded();
    let is_behind = |pod: &StaticPod| pod.images().next().and_then(version_of) != Some(target);
    Ok(is_unfinished
        || super::control_plane::COMPONENTS
            .iter()
            .filter_map(|name| pods.component(name))
            .any(is_behind))
}

//! The files that kubeadm makes for a control-plane host. A join never copies them, and a reset
//! deletes them.

use super::UNFINISHED_JOIN;
use super::existing::certificates_folder;
use crate::host::files::{Follow, RemotePath};
use crate::host::{Halt, Site, View};
use crate::kube::distribution::StateFolder;
use crate::kube::static_pods::{API_SERVER, ETCD, StaticPods};

pub const KUBERNETES: &str = "/etc/kubernetes";

/// These are below [`KUBERNETES`].
pub const KUBECONFIGS: [&str; 4] =
    ["admin.conf", "super-admin.conf", "controller-manager.conf", "scheduler.conf"];

/// These are below the certificates' directory.
pub const CERTIFICATES: [&str; 14] = [
    "ca.crt",
    "ca.key",
    "sa.key",
    "sa.pub",
    "apiserver.crt",
    "apiserver.key",
    "apiserver-kubelet-client.crt",
    "apiserver-kubelet-client.key",
    "apiserver-etcd-client.crt",
    "apiserver-etcd-client.key",
    "front-proxy-ca.crt",
    "front-proxy-ca.key",
    "front-proxy-client.crt",
    "front-proxy-client.key",
];
pub const ETCD_CERTIFICATES: [&str; 8] = [
    "etcd/ca.crt",
    "etcd/ca.key",
    "etcd/server.crt",
    "etcd/server.key",
    "etcd/peer.crt",
    "etcd/peer.key",
    "etcd/healthcheck-client.crt",
    "etcd/healthcheck-client.key",
];

const MANIFESTS: [&str; 6] = [
    "manifests/kube-apiserver.yaml",
    "manifests/kube-controller-manager.yaml",
    "manifests/kube-scheduler.yaml",
    "manifests/etcd.yaml",
    "stopped-manifests/*",
    "enlist-unfinished-join",
];

/// Returns what a reset deletes of this host's control plane. The manifests come last, since they
/// say where the rest is.
///
/// etcd's files count only if the host ran it as a static pod. An external member may live in the
/// same directories.
pub fn on(host: &View<'_>) -> Result<Vec<StateFolder>, Halt> {
    let (pods, unfinished) = (
        StaticPods::read(host, Site::Host),
        host.find(&RemotePath::fixed(UNFINISHED_JOIN), Follow::No),
    );
    let (pods, is_unfinished) = (pods?, unfinished?.entry.is_some());
    let etcd = pods.component(ETCD);
    let mut certificates = CERTIFICATES.to_vec();
    if etcd.is_some() || is_unfinished {
        certificates.extend(ETCD_CERTIFICATES);
    }
    let data = etcd.and_then(|pod| pod.path_of("data-dir")).map(|folder| (folder, vec!["member"]));
    let rest = [
        (certificates_folder(pods.component(API_SERVER)), certificates),
        (KUBERNETES.into(), [&KUBECONFIGS[..], &MANIFESTS].concat()),
    ];
    Ok(data.into_iter().chain(rest).collect())
}

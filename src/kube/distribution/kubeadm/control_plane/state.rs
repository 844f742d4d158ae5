//! The files that kubeadm makes for a control-plane host. A join never copies them, and a reset
//! deletes them.

use super::super::reference::files::is_plain;
use super::UNFINISHED_JOIN;
use super::existing::certificates_folder;
use crate::host::files::{Follow, RemotePath};
use crate::host::{Halt, Site, View};
use crate::kube::distribution::ControlPlaneState;
use crate::kube::static_pods::{API_SERVER, ETCD, StaticPods};
use crate::sh;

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
pub fn on(host: &View<'_>, has_successor: bool) -> Result<ControlPlaneState, Halt> {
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
    let owned = |(folder, names): (String, Vec<&str>)| {
        (folder, names.into_iter().map(String::from).collect())
    };
    let folders = data.into_iter().chain(rest).map(owned).collect();
    let mut state = ControlPlaneState { folders, ..ControlPlaneState::default() };
    let keys = pods.component(API_SERVER).and_then(|pod| pod.path_of("encryption-provider-config"));
    if let Some(path) = keys.filter(|path| is_plain(path)) {
        add_encryption_keys(host, &path, has_successor, &mut state)?;
    }
    Ok(state)
}

/// The keys decrypt the cluster's Secrets and every snapshot, so they must neither stay on a host
/// that leaves nor be lost. They go only if another host is known to have the same file.
fn add_encryption_keys(
    host: &View<'_>,
    path: &str,
    has_successor: bool,
    state: &mut ControlPlaneState,
) -> Result<(), Halt> {
    let script = sh!("cat /proc/sys/kernel/random/boot_id; uname -n; sha256sum <", path, " || :");
    let ask = |site| {
        let text = host.query_at(site, script.clone())?.text().into_owned();
        let mut lines = text.lines().map(String::from);
        Ok(([lines.next(), lines.next()], lines.next()))
    };
    let (own, other): (Result<_, Halt>, _) = (ask(Site::Host), ask(Site::Gateway));
    let ((machine, digest), (other_machine, other_digest)) = (own?, other?);
    if digest.is_none() {
        return Ok(());
    }
    let has_copy = if machine == other_machine { has_successor } else { digest == other_digest };
    if !has_copy {
        state.warnings.push(format!(
            "{path} has the keys that decrypt the cluster's Secrets, and stays because no other host is known to have the same file; delete it once you have checked that"
        ));
        return Ok(());
    }
    let pattern =
        |folder: &str| Some(glob::Pattern::escape(path.strip_prefix(folder)?.strip_prefix('/')?));
    match state.folders.iter_mut().find_map(|(folder, all)| Some((pattern(folder)?, all))) {
        Some((pattern, all)) => all.insert(0, pattern),
        None => state.files.push(RemotePath::parse(path).map_err(Halt::Refuse)?),
    }
    Ok(())
}

//! Recognises the distributions that enlist cannot change nodes in, so that it refuses them by name.

use std::collections::{BTreeMap, HashSet};

use serde::Deserialize;

use super::{Distribution, control_plane_files as files_on_control_plane, existing_files};
use crate::host::{Halt, Site, View};
use crate::kube::api::version::ServerVersion;
use crate::kube::api::{get, list, node};

struct Unsupported {
    name: &'static str,
    /// How nodes are added and removed there.
    advice: &'static str,
    /// Whether a provider runs its control plane. Such providers also ship their builds and labels
    /// for clusters that people run themselves with kubeadm, such as EKS Distro, so the markers of
    /// a managed service count only if the cluster shows no control plane of its own.
    is_managed: bool,
    /// The API server's version contains one of these.
    version_suffixes: &'static [&'static str],
    /// A Node has a label or an annotation with one of these keys.
    node_keys: &'static [&'static str],
    /// A Node's `osImage` starts with this.
    os_image: Option<&'static str>,
    control_plane_file: Option<&'static str>,
    /// A node has all of these. The first is its kubelet's credentials.
    node_files: &'static [&'static str],
}

const NO_MARKERS: Unsupported = Unsupported {
    name: "",
    advice: "",
    is_managed: false,
    version_suffixes: &[],
    node_keys: &[],
    os_image: None,
    control_plane_file: None,
    node_files: &[],
};

const UNSUPPORTED: &[Unsupported] = &[
    Unsupported {
        name: "k3s",
        advice: "Use k3s's own install and uninstall scripts",
        version_suffixes: &["+k3s"],
        node_keys: &["k3s.io/node-args"],
        control_plane_file: Some("/etc/rancher/k3s/k3s.yaml"),
        node_files: &["/var/lib/rancher/k3s/agent/kubelet.kubeconfig"],
        ..NO_MARKERS
    },
    Unsupported {
        name: "RKE2",
        advice: "Use RKE2's own install and uninstall scripts, or Rancher",
        version_suffixes: &["+rke2"],
        node_keys: &["rke2.io/node-args"],
        control_plane_file: Some("/etc/rancher/rke2/rke2.yaml"),
        node_files: &["/var/lib/rancher/rke2/agent/kubelet.kubeconfig"],
        ..NO_MARKERS
    },
    Unsupported {
        name: "k0s",
        advice: "Use `k0sctl`",
        version_suffixes: &["+k0s"],
        node_keys: &["node.k0sproject.io/role"],
        control_plane_file: Some("/var/lib/k0s/pki/admin.conf"),
        node_files: &["/var/lib/k0s/kubelet.conf"],
        ..NO_MARKERS
    },
    // Its hosts have no SSH server, so only the API can show it.
    Unsupported {
        name: "Talos",
        advice: "Use `talosctl`",
        node_keys: &["talos.dev/owned-labels"],
        os_image: Some("Talos ("),
        ..NO_MARKERS
    },
    Unsupported {
        name: "Amazon EKS",
        advice: "Resize a node group with `eksctl` or `aws eks`",
        is_managed: true,
        version_suffixes: &["-eks-"],
        node_keys: &["eks.amazonaws.com/nodegroup", "eks.amazonaws.com/compute-type"],
        node_files: &["/var/lib/kubelet/kubeconfig", "/etc/eks"],
        ..NO_MARKERS
    },
    Unsupported {
        name: "Google GKE",
        advice: "Resize a node pool with `gcloud container clusters resize`",
        is_managed: true,
        version_suffixes: &["-gke."],
        node_keys: &["cloud.google.com/gke-nodepool"],
        node_files: &["/var/lib/kubelet/kubeconfig", "/home/kubernetes/bin/kubelet"],
        ..NO_MARKERS
    },
    Unsupported {
        name: "Azure AKS",
        advice: "Resize a node pool with `az aks nodepool scale`",
        is_managed: true,
        node_keys: &["kubernetes.azure.com/cluster", "kubernetes.azure.com/mode"],
        node_files: &["/var/lib/kubelet/kubeconfig", "/opt/azure/containers"],
        ..NO_MARKERS
    },
];

/// It is not in the list above because `enlist remove --dead` works there.
const OPENSHIFT_4: Unsupported = Unsupported {
    name: "OpenShift 4",
    advice: "Its nodes boot from an Ignition config, so add them with a MachineSet or \
             `oc adm node-image create`",
    control_plane_file: Some("/etc/kubernetes/static-pod-resources"),
    node_files: &["/var/lib/kubelet/kubeconfig", "/etc/machine-config-daemon"],
    ..NO_MARKERS
};

fn all() -> impl Iterator<Item = &'static Unsupported> {
    UNSUPPORTED.iter().chain([&OPENSHIFT_4])
}

pub(super) fn control_plane_files() -> impl Iterator<Item = &'static str> {
    all().filter_map(|it| it.control_plane_file)
}

/// Refuses a cluster of a distribution that is known to be unsupported. Any other cluster passes,
/// and so does one that cannot be asked, because the caller's next request reports that.
pub fn refuse_unsupported_cluster(host: &View<'_>) -> Result<(), Halt> {
    let files = files_on_control_plane(host)?;
    let installed = Distribution::with_files(&files);
    // The API is believed before the files, which an earlier cluster may have left behind.
    let refusal = match recognise_by_api(host, installed) {
        Err(Halt::Refuse(_)) if installed.is_some() => None,
        Err(Halt::Refuse(_)) => UNSUPPORTED.iter().find_map(|it| it.refusal_by_files(&files)),
        other => other?,
    };
    refusal.map_or(Ok(()), Err)
}

pub(super) fn refuse_openshift_4(files: &HashSet<String>) -> Result<(), Halt> {
    OPENSHIFT_4.refusal_by_files(files).map_or(Ok(()), Err)
}

/// Says which unsupported distribution this host is a node of, and how that shows.
pub fn unsupported_node(host: &View<'_>) -> Result<Option<String>, Halt> {
    let files = existing_files(host, Site::Host, all().flat_map(|it| it.node_files).copied())?;
    Ok(all().find_map(|Unsupported { name, node_files, .. }| {
        let credentials = node_files.first()?;
        let has_all = node_files.iter().all(|file| files.contains(*file));
        has_all.then(|| {
            format!("it is a node of another cluster, which runs {name}: it has {credentials}")
        })
    }))
}

/// `installed` is the supported distribution whose files the control-plane host has.
fn recognise_by_api(
    host: &View<'_>,
    installed: Option<Distribution>,
) -> Result<Option<Halt>, Halt> {
    let candidates = installed.map_or(Distribution::ALL.to_vec(), |it| vec![it]);
    let version = ServerVersion::read(host, "/version");
    let owners = Halt::all(candidates.iter().map(|it| it.owns_cluster(host)));
    let version = version?.git_version;
    let mut self_hosted = UNSUPPORTED.iter().filter(|it| !it.is_managed);
    if let Some(refusal) = self_hosted.find_map(|it| it.refusal_by_version(&version)) {
        return Ok(Some(refusal));
    }
    let has_supported_owner = owners?.contains(&true);
    if has_supported_owner && installed.is_some() {
        return Ok(None);
    }
    // A cluster may have some workers of another kind, so its control plane speaks for it.
    let control_plane = node::control_plane_names(host)?;
    let nodes: Vec<NodeMarkers> = match control_plane.first() {
        Some(name) => Vec::from_iter(get(host, &format!("/api/v1/nodes/{name}"))?),
        None => list(host, "/api/v1/nodes?limit=20")?.all()?,
    };
    let may_be_managed = control_plane.is_empty() && !has_supported_owner;
    Ok(UNSUPPORTED.iter().filter(|it| may_be_managed || !it.is_managed).find_map(|it| {
        let by_node = || nodes.iter().find_map(|node| it.refusal_by_node(node));
        it.refusal_by_version(&version).or_else(by_node)
    }))
}

/// The parts of a Node that show its distribution.
#[derive(Deserialize)]
struct NodeMarkers {
    metadata: Metadata,
    #[serde(default)]
    status: Status,
}

#[derive(Deserialize)]
struct Metadata {
    name: String,
    #[serde(default)]
    labels: BTreeMap<String, String>,
    #[serde(default)]
    annotations: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    node_info: NodeInfo,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct NodeInfo {
    os_image: Option<String>,
}

impl Unsupported {
    fn refusal_by_files(&self, files: &HashSet<String>) -> Option<Halt> {
        let file = self.control_plane_file.filter(|file| files.contains(*file))?;
        Some(self.refusal(&format!("the control-plane host has {file}")))
    }

    fn refusal_by_version(&self, version: &str) -> Option<Halt> {
        let matches = self.version_suffixes.iter().any(|suffix| version.contains(suffix));
        matches.then(|| self.refusal(&format!("the API server's version is {version}")))
    }

    fn refusal_by_node(&self, node: &NodeMarkers) -> Option<Halt> {
        let Metadata { name, labels, annotations } = &node.metadata;
        let key_in = |keys: &BTreeMap<String, String>, kind: &str| {
            let key = self.node_keys.iter().find(|key| keys.contains_key(**key))?;
            Some(format!("the Node {name} has the {kind} {key}"))
        };
        let image = node.status.node_info.os_image.as_ref();
        let image = image.filter(|image| self.os_image.is_some_and(|it| image.starts_with(it)));
        let evidence = image.map(|image| format!("the Node {name} runs {image}"));
        let evidence =
            evidence.or(key_in(labels, "label")).or(key_in(annotations, "annotation"))?;
        Some(self.refusal(&evidence))
    }

    fn refusal(&self, evidence: &str) -> Halt {
        let Self { name, advice, .. } = self;
        let supported: Vec<&str> = Distribution::layouts().map(|layout| layout.title).collect();
        Halt::Refuse(format!(
            "this is {name}: {evidence}. enlist adds and removes nodes only in {} clusters. {advice}",
            supported.join(" and ")
        ))
    }
}

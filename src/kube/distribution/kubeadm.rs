//! Clusters made with kubeadm, or with a tool that calls it, such as kubespray.

mod action;
mod adopt;
mod control_plane;
mod join;
mod kubelet_flags;
mod reference;
mod route;
mod serving;
mod upgrade;

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::{Candidate, ControlPlaneState, Layout, NodeCheck, PartialJoin, ResetCommand, Support};
use crate::host::wipe::MOUNT_FUNCTIONS;
use crate::host::{Halt, Site, View};
use crate::kube::api::config_map::ConfigMap;
use crate::kube::api::daemon_set::DaemonSet;
use crate::kube::cluster::{self, Description};
use crate::kube::endpoint::{Endpoint, Kubeconfig};
use crate::kube::health::kubelet::Health;
use crate::kube::route::Route;
use crate::kube::version::Version;
use crate::modules::Module;
use crate::remote::Script;
use crate::sh;

const LAYOUT: Layout = Layout {
    title: "kubeadm",
    join_template: "kubeadm-join",
    join_module: "kube_join",
    admin_kubeconfig: "/etc/kubernetes/admin.conf",
    client: "kubectl",
    control_plane_files: &[
        "/etc/kubernetes/manifests/kube-apiserver.yaml",
        "/etc/kubernetes/manifests/etcd.yaml",
        "/etc/kubernetes/pki/ca.key",
        control_plane::UNFINISHED_JOIN,
    ],
    static_pod_folders: &[control_plane::MANIFESTS, control_plane::STOPPED_MANIFESTS],
    control_plane_certificates: &[
        "/etc/kubernetes/pki/*.crt",
        "/etc/kubernetes/pki/etcd/*.crt",
        "/etc/kubernetes/ssl/*.crt",
        "/etc/kubernetes/ssl/etcd/*.crt",
        "/etc/kubernetes/admin.conf",
        "/etc/kubernetes/controller-manager.conf",
        "/etc/kubernetes/scheduler.conf",
    ],
    unfinished_join: Some(control_plane::UNFINISHED_JOIN),
    kubelet_unit: "kubelet",
    other_kubelet_units: &[],
    kubelet_kubeconfig: "/etc/kubernetes/kubelet.conf",
    bootstrap_kubeconfig: "/etc/kubernetes/bootstrap-kubelet.conf",
    ca_certificate: "/etc/kubernetes/pki/ca.crt",
    kubelet_config: "/var/lib/kubelet/config.yaml",
    kubelet_flags_file: Some(kubelet_flags::FILE),
    kubelet_root: "/var/lib/kubelet",
    volume_folders: &["/var/lib/kubelet/pods", "/var/lib/kubelet/plugins"],
    reset_command: Some(ResetCommand {
        description: "kubeadm reset, with its file deletion turned off",
        query: reset_query,
        script: reset_script,
    }),
    node_state: &[
        (
            "/etc/kubernetes",
            &[
                "kubelet.conf",
                "bootstrap-kubelet.conf",
                "pki/ca.crt",
                "ssl/ca.crt",
                "enlist-unfinished-upgrade",
                "manifests/",
                "tmp/",
            ],
        ),
        (
            "/var/lib/kubelet",
            &[
                "pods/????????-????-????-????-????????????",
                STATIC_PODS,
                "plugins/kubernetes.io",
                "plugins/*.sock",
                "plugins/*/*.sock",
                "plugins/",
                "plugins_registry/*.sock",
                "plugin-containers/",
                "pod-resources/kubelet.sock",
                "device-plugins/*.sock",
                "device-plugins/kubelet_internal_checkpoint",
                "device-plugins/DEPRECATION",
                "image_manager",
                "checkpoints/",
                "config.yaml",
                "instance-config.yaml",
                "kubeadm-flags.env",
                "enlist-flags.json",
                "cpu_manager_state",
                "memory_manager_state",
                "dra_manager_state",
                "actuated_pods_state",
                "allocated_pods_state",
                "pod_status_manager_state",
                "graceful_node_shutdown_state",
                "pki/kubelet.crt",
                "pki/kubelet.key",
                "pki/kubelet-client.key.tmp",
                "pki/kubelet-client-*.pem",
                "pki/kubelet-server-*.pem",
            ],
        ),
    ],
    required_runtime: None,
    probe_namespace: "kube-system",
    supports_control_plane: true,
    supports_roles: true,
    supports_scripts: true,
};

/// A static pod's uid is 32 hexadecimal digits.
const STATIC_PODS: &str = "pods/\
    [0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f]\
    [0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f]\
    [0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f]\
    [0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f]";

pub(super) struct Kubeadm;

impl Support for Kubeadm {
    fn layout(&self) -> &'static Layout {
        &LAYOUT
    }

    fn modules(&self) -> &'static [&'static Module] {
        &[
            &adopt::KUBE_ADOPT,
            &join::KUBE_JOIN,
            &serving::KUBE_SERVING_CSR,
            &control_plane::KUBE_CONTROL_PLANE_CHECK,
            &control_plane::KUBE_CONTROL_PLANE_FILES,
            &control_plane::KUBE_CONTROL_PLANE_LEAVE,
            &control_plane::KUBE_CONTROL_PLANE_READY,
            &control_plane::KUBE_UPLOADED_CERTS,
            &control_plane::ETCD_SNAPSHOT,
            &control_plane::KUBE_CONTROL_PLANE_SPARE,
            &kubelet_flags::KUBE_KUBELET_FLAGS,
            &upgrade::KUBEADM_RELEASE,
            &upgrade::KUBEADM_UPGRADE,
            &upgrade::KUBEADM_UPGRADE_CHECK,
            &upgrade::KUBE_REMOVED_APIS,
        ]
    }

    fn owns_cluster(&self, host: &View<'_>) -> Result<bool, Halt> {
        Ok(ConfigMap::find(host, "kube-system", "kubeadm-config")?.is_some())
    }

    fn endpoint(&self, host: &View<'_>) -> Result<Endpoint, Halt> {
        let config: Option<Kubeconfig> = stored(host, "kube-public", "cluster-info", "kubeconfig")?;
        config.and_then(|config| config.endpoint()).ok_or_else(|| {
            Halt::Refuse(
                "the ConfigMap kube-public/cluster-info does not name an API server and its CA; \
                 run `kubeadm init phase bootstrap-token` to write it"
                    .into(),
            )
        })
    }

    fn other_route(
        &self,
        host: &View<'_>,
        published: &Endpoint,
        finding: String,
    ) -> Result<Route, Halt> {
        route::other(host, published, finding)
    }

    fn describe(&self, host: &View<'_>) -> Result<Description, Halt> {
        let (version, endpoint, config) =
            (Version::of_cluster(host), self.endpoint(host), ClusterConfiguration::read(host));
        let (plugins, daemon_sets) = (cluster::network_plugins(host), DaemonSet::list(host));
        let proxy = kube_proxy_server(host);
        let kubelet = KubeletConfiguration::read(host);
        let (version, endpoint, config) = (version?, endpoint?, config?);
        let sandbox_image = sandbox_image(host, version, config.image_repository.as_deref());
        let (kubelet, sandbox_image) = (kubelet?, sandbox_image?);
        let (kube_proxy, others): (Vec<_>, Vec<_>) = (daemon_sets?.all()?.into_iter())
            .partition(|set| set.name() == "kube-system/kube-proxy");
        let images = |sets: &[DaemonSet]| -> Vec<String> {
            sets.iter().flat_map(DaemonSet::images_for_any_node).map(str::to_owned).collect()
        };
        // This is the kubelet's own default. kubeadm writes its default, `systemd`, into the file.
        let cgroup_driver = kubelet.cgroup_driver.unwrap_or_else(|| "cgroupfs".into());
        let node_ports = config.api_server.flag("service-node-port-range").unwrap_or("30000-32767");
        Ok(Description {
            summary: format!(
                "Kubernetes {version} at {}, with the {cgroup_driver} cgroup driver",
                endpoint.address()
            ),
            version,
            endpoint,
            cgroup_driver: Some(cgroup_driver),
            node_port_range: Some(node_ports.into()),
            image_repository: config.image_repository,
            sandbox_image,
            kube_proxy_server: proxy?,
            kube_proxy_images: images(&kube_proxy),
            daemon_images: images(&others),
            allows_swap: kubelet.fail_swap_on == Some(false),
            network_plugins: plugins?,
            pod_subnets: subnets(config.networking.pod_subnet.as_deref()),
            service_subnets: subnets(config.networking.service_subnet.as_deref()),
            dns_domain: config.networking.dns_domain,
        })
    }

    fn check_node(&self, _: &View<'_>, _: &Candidate<'_>) -> Result<NodeCheck, Halt> {
        Ok(NodeCheck::default())
    }

    fn control_plane_state(
        &self,
        host: &View<'_>,
        has_successor: bool,
    ) -> Result<ControlPlaneState, Halt> {
        control_plane::state::on(host, has_successor)
    }

    /// `kubeadm join` can end a moment before the kubelet registers. A run that starts just then,
    /// after one that was interrupted, waits for the Node instead of resetting the host.
    fn after_partial_join(&self, host: &View<'_>) -> Result<PartialJoin, Halt> {
        if host.round.planning || host.round.overdue {
            return Ok(PartialJoin::NeedsReset);
        }
        let recent = host.query(sh!("find ", LAYOUT.kubelet_kubeconfig, " -mmin -1"))?;
        if recent.stdout.is_empty() || Health::read(host)?.is_crash_looping {
            return Ok(PartialJoin::NeedsReset);
        }
        Err(Halt::NotYet {
            waiting_for: "the node to register".into(),
            interval: Duration::from_secs(1),
            timeout: Duration::from_secs(20),
        })
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClusterConfiguration {
    control_plane_endpoint: Option<String>,
    kubernetes_version: Option<String>,
    image_repository: Option<String>,
    #[serde(default)]
    feature_gates: BTreeMap<String, bool>,
    #[serde(default)]
    etcd: EtcdConfiguration,
    #[serde(default)]
    api_server: Component,
    #[serde(default)]
    networking: Networking,
}

#[derive(Default, Deserialize)]
struct EtcdConfiguration {
    external: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Component {
    extra_args: Option<Flags>,
}

/// kubeadm stores flags in a map, and from 1.31 in a list. A value that was edited in by hand may
/// be a number or a boolean.
#[derive(Deserialize)]
#[serde(untagged)]
enum Flags {
    Map(BTreeMap<String, serde_json::Value>),
    List(Vec<Flag>),
}

#[derive(Deserialize)]
struct Flag {
    name: String,
    #[serde(default)]
    value: serde_json::Value,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Networking {
    pod_subnet: Option<String>,
    service_subnet: Option<String>,
    dns_domain: Option<String>,
}

/// The configuration that a joining node downloads for its kubelet.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct KubeletConfiguration {
    cgroup_driver: Option<String>,
    fail_swap_on: Option<bool>,
    resolv_conf: Option<String>,
}

impl ClusterConfiguration {
    fn read(host: &View<'_>) -> Result<Self, Halt> {
        stored(host, "kube-system", "kubeadm-config", "ClusterConfiguration")?
            .ok_or_else(|| missing_config_map("kubeadm-config"))
    }
}

impl Component {
    fn flag(&self, name: &str) -> Option<&str> {
        match self.extra_args.as_ref()? {
            Flags::Map(flags) => flags.get(name)?.as_str(),
            Flags::List(flags) => flags.iter().rfind(|flag| flag.name == name)?.value.as_str(),
        }
    }
}

impl KubeletConfiguration {
    fn read(host: &View<'_>) -> Result<Self, Halt> {
        Self::read_as(host)
    }

    /// Until 1.24, the name of its ConfigMap included the version.
    fn read_as<T: DeserializeOwned>(host: &View<'_>) -> Result<T, Halt> {
        if let Some(config) = stored(host, "kube-system", "kubelet-config", "kubelet")? {
            return Ok(config);
        }
        let Version(major, minor, _) = Version::of_cluster(host)?;
        stored(host, "kube-system", &format!("kubelet-config-{major}.{minor}"), "kubelet")?
            .ok_or_else(|| missing_config_map("kubelet-config"))
    }
}

/// Reads the YAML document under a key of a ConfigMap.
fn stored<T: DeserializeOwned>(
    host: &View<'_>,
    namespace: &str,
    name: &str,
    key: &str,
) -> Result<Option<T>, Halt> {
    ConfigMap::find(host, namespace, name)?.map_or(Ok(None), |map| map.yaml(key))
}

fn kube_proxy_server(host: &View<'_>) -> Result<Option<String>, Halt> {
    let config: Option<Kubeconfig> = stored(host, "kube-system", "kube-proxy", "kubeconfig.conf")?;
    Ok(config.and_then(|config| config.server().map(str::to_owned)))
}

fn missing_config_map(name: &str) -> Halt {
    Halt::Refuse(format!(
        "the cluster has no ConfigMap kube-system/{name}, which `kubeadm join` needs"
    ))
}

/// A dual-stack cluster has two subnets with a comma between them.
fn subnets(list: Option<&str>) -> Vec<String> {
    let subnets = list.into_iter().flat_map(|list| list.split(',')).map(str::trim);
    subnets.filter(|subnet| !subnet.is_empty()).map(str::to_owned).collect()
}

/// Returns the pause image that the cluster's kubeadm expects. Given a version, kubeadm does not
/// contact any server.
fn sandbox_image(
    host: &View<'_>,
    version: Version,
    repository: Option<&str>,
) -> Result<Option<String>, Halt> {
    let repository = repository.map(|name| format!("--image-repository={name}"));
    let flags = [format!("--kubernetes-version=v{version}")].into_iter().chain(repository);
    let list = sh!("kubeadm config images list ", Script::words(flags));
    let images = host.query_at(Site::Gateway, list)?.text();
    Ok(images.lines().find(|image| image.contains("/pause:")).map(str::to_owned))
}

fn reset_query() -> Script {
    sh!(
        "command -v kubeadm >/dev/null && command -v unshare >/dev/null || exit 0\n",
        "ls -d /etc/kubernetes/*kubelet.conf /etc/kubernetes/pki/ca.crt /var/lib/kubelet/config.yaml"
    )
}

/// `kubeadm reset` stops the pods through the runtime, which releases their networks. It also
/// empties several folders, whoever's files they contain. So it runs in its own mount namespace,
/// where empty file systems cover those folders. It is given the runtime's socket because it fails
/// on a host that has two.
fn reset_script() -> Script {
    const FIND_SOCKET: &str = r#"socket=$(cat /var/lib/kubelet/kubeadm-flags.env /var/lib/kubelet/instance-config.yaml 2>/dev/null |
sed -n 's|.*\(unix://[^ "]*\).*|\1|p' | head -n 1)
"#;
    const RESET: &str = r#"mount --make-rslave / || exit
for folder in /etc/kubernetes /var/lib/kubelet /var/lib/cni /var/lib/dockershim /var/lib/etcd /var/run/kubernetes; do
[ -d "$folder" ] || continue
unmount_below "$folder"; mount -n -t tmpfs enlist "$folder/" || exit; done
exec kubeadm reset --force --skip-phases remove-etcd-member --cri-socket "$1" >&2"#;
    sh! {
        Script::from_code(FIND_SOCKET), "exec unshare -m sh -c ", format!("{MOUNT_FUNCTIONS}{RESET}"),
        " sh \"${socket:-unix:///run/containerd/containerd.sock}\"",
    }
}

//! Pods: where they run, whether they are ready, and what their eviction would lose.

use std::collections::BTreeMap;
use std::net::IpAddr;

use jiff::Timestamp;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::metadata::{Conditions, Labels, Metadata, explanation};
use super::placement::{Affinity, Toleration};
use super::resources::Resources;
use super::{Listing, ask, event, get, list, within};
use crate::host::{Halt, Observation, Probe, Site, View};
use crate::kube::actions::{PodId, kubectl};
use crate::remote::{Reply, Script};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Pod {
    pub metadata: Metadata,
    pub spec: PodSpec,
    #[serde(default)]
    pub status: PodStatus,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSpec {
    /// This is `None` until the pod is scheduled.
    pub node_name: Option<String>,
    pub host_network: bool,
    pub dns_policy: Option<String>,
    pub init_containers: Vec<Container>,
    pub containers: Vec<Container>,
    #[serde(skip_serializing)]
    pub(super) image_pull_secrets: Vec<IgnoredAny>,
    pub(super) node_selector: Labels,
    pub(super) affinity: Affinity,
    pub(super) tolerations: Vec<Toleration>,
    /// Old servers store a negative value as it was given.
    termination_grace_period_seconds: Option<i64>,
    volumes: Vec<Volume>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Container {
    pub name: String,
    /// A workload's template may leave this for a controller to fill in.
    pub image: Option<String>,
    pub image_pull_policy: Option<String>,
    #[serde(default)]
    ports: Vec<ContainerPort>,
    readiness_probe: Option<ReadinessProbe>,
    #[serde(default, skip_serializing)]
    resources: Requirements,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct Requirements {
    requests: BTreeMap<String, String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ContainerPort {
    container_port: u16,
    protocol: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ReadinessProbe {
    http_get: Option<ProbeTarget>,
    tcp_socket: Option<ProbeTarget>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct ProbeTarget {
    port: ProbePort,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(untagged)]
enum ProbePort {
    Number(u16),
    Name(String),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Volume {
    name: String,
    empty_dir: Option<EmptyDir>,
    host_path: Option<HostPath>,
    persistent_volume_claim: Option<Claim>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Claim {
    claim_name: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct EmptyDir {}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct HostPath {
    path: String,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodStatus {
    pub phase: Phase,
    pub conditions: Conditions,
    #[serde(rename = "podIP")]
    pub pod_ip: Option<String>,
    #[serde(rename = "podIPs", skip_serializing)]
    pod_ips: Vec<PodIp>,
    /// The kubelet sets this when it rejects or evicts the pod.
    pub reason: Option<String>,
    message: Option<String>,
    init_container_statuses: Vec<ContainerStatus>,
    pub container_statuses: Vec<ContainerStatus>,
}

#[derive(Debug, Clone, Deserialize)]
struct PodIp {
    ip: Option<String>,
}

/// A pod in an unknown phase counts as running, so that a drain does not take it for harmless.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub enum Phase {
    Pending,
    Running,
    Succeeded,
    Failed,
    #[default]
    #[serde(other)]
    Unknown,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ContainerStatus {
    pub name: String,
    /// It looks like `containerd://ID`.
    #[serde(rename = "containerID", skip_serializing)]
    pub container_id: Option<String>,
    #[serde(default)]
    ready: bool,
    #[serde(default)]
    pub restart_count: i64,
    #[serde(default)]
    pub state: ContainerState,
    #[serde(default)]
    pub last_state: ContainerState,
}

/// At most one of these is set.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct ContainerState {
    pub running: Option<Running>,
    pub waiting: Option<NotRunning>,
    pub terminated: Option<NotRunning>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Running {
    started_at: Option<Timestamp>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NotRunning {
    pub reason: Option<String>,
    pub message: Option<String>,
    pub exit_code: Option<i64>,
}

impl NotRunning {
    pub fn explanation(&self) -> Option<String> {
        explanation(self.reason.as_deref(), self.message.as_deref())
    }
}

impl PodStatus {
    pub fn explanation(&self) -> Option<String> {
        explanation(self.reason.as_deref(), self.message.as_deref())
    }

    /// Returns the pod's address in each family. Old servers have only `podIP`.
    pub fn addresses(&self) -> Vec<IpAddr> {
        let texts = self.pod_ip.iter().chain(self.pod_ips.iter().flat_map(|it| &it.ip));
        let mut addresses: Vec<IpAddr> = texts.filter_map(|text| text.parse().ok()).collect();
        addresses.dedup();
        addresses
    }

    /// Returns the statuses of the init containers, and then those of the others.
    pub fn all_containers(&self) -> impl Iterator<Item = &ContainerStatus> {
        self.init_container_statuses.iter().chain(&self.container_statuses)
    }
}

impl PodSpec {
    pub fn requests(&self) -> Resources {
        let mut sum = Resources { pods: 1.0, ..Resources::default() };
        self.containers.iter().for_each(|it| sum += Resources::of(&it.resources.requests));
        sum
    }

    /// Returns the seconds that the pod gets to stop.
    pub fn grace_period(&self) -> u64 {
        const DEFAULT: i64 = 30;
        self.termination_grace_period_seconds.unwrap_or(DEFAULT).try_into().unwrap_or(0)
    }

    /// Returns a TCP port that the pod listens on. One that the kubelet probes comes first, since
    /// it is known to be open.
    pub fn listening_port(&self) -> Option<u16> {
        let probes = self.containers.iter().filter_map(|it| it.readiness_probe.as_ref());
        let targets = probes.flat_map(|probe| probe.http_get.iter().chain(&probe.tcp_socket));
        let probed = targets.filter_map(|target| match target.port {
            ProbePort::Number(port) => Some(port),
            ProbePort::Name(_) => None,
        });
        probed.chain(self.declared_tcp_ports()).next()
    }

    pub fn declared_tcp_ports(&self) -> impl Iterator<Item = u16> {
        let ports = self.containers.iter().flat_map(|container| &container.ports);
        let ports = ports.filter(|port| matches!(port.protocol.as_deref(), Some("TCP") | None));
        ports.map(|port| port.container_port)
    }
}

fn selection_script(node: &str, selector: &str) -> Script {
    let on_node = format!("--field-selector=spec.nodeName={node}");
    let selected = format!("--selector={selector}");
    kubectl(["get", "pods", "--all-namespaces", &on_node, &selected, "--output=json"])
}

impl Pod {
    pub fn find(host: &View<'_>, namespace: &str, name: &str) -> Result<Option<Self>, Halt> {
        get(host, &format!("/api/v1/namespaces/{namespace}/pods/{name}"))
    }

    pub fn on_node(host: &View<'_>, node: &str) -> Result<Listing<Self>, Halt> {
        list(host, &format!("/api/v1/pods?fieldSelector=spec.nodeName%3D{node}"))
    }

    /// Lists the pods that have not succeeded, in one namespace or in all.
    pub fn in_namespace(host: &View<'_>, namespace: Option<&str>) -> Result<Listing<Self>, Halt> {
        let within = within(namespace);
        list(host, &format!("/api/v1{within}/pods?fieldSelector=status.phase!%3DSucceeded"))
    }

    /// Returns the node's pods that match a label selector. It fails if one is unreadable, because
    /// nobody could say what a drain would lose with it.
    pub fn selected_on(host: &View<'_>, node: &str, selector: &str) -> Result<Vec<Self>, Halt> {
        let reply = ask(host, selection_script(node, selector))?;
        Listing::parse(&reply.stdout, &format!("the pods of {node}"))?.all()
    }

    /// Makes [`Self::selected_on`] return these pods to later tasks of a plan.
    pub fn predict_selected(node: &str, selector: &str, pods: &[&Self]) -> (Probe, Observation) {
        let reply = Reply::success(json!({ "items": pods }).to_string());
        let probe = Probe::Query(Site::Gateway, selection_script(node, selector));
        (probe, Observation::Reply(reply))
    }

    /// Returns the name with its namespace.
    pub fn name(&self) -> String {
        self.metadata.full_name()
    }

    pub fn id(&self) -> PodId {
        let Metadata { namespace, name, uid, .. } = &self.metadata;
        PodId { namespace: namespace.clone(), name: name.clone(), uid: uid.clone() }
    }

    pub fn is_among(&self, pods: &[Self]) -> bool {
        pods.iter().any(|pod| pod.metadata.uid == self.metadata.uid)
    }

    pub fn is_on(&self, node: &str) -> bool {
        self.spec.node_name.as_deref() == Some(node)
    }

    /// Returns the kind and the name of the workload that keeps the pod running.
    pub fn workload(&self) -> Option<(&str, &str)> {
        let owner = self.metadata.controller()?;
        let hash = self.metadata.labels.get("pod-template-hash");
        let deployment = hash.and_then(|hash| owner.name.strip_suffix(hash)?.strip_suffix('-'));
        Some(match deployment {
            Some(deployment) if owner.kind == "ReplicaSet" => ("Deployment", deployment),
            _ => (&owner.kind, &owner.name),
        })
    }

    /// Returns the same as one text, as in `Deployment default/web`.
    pub fn workload_name(&self) -> Option<String> {
        self.workload().map(|(kind, name)| format!("{kind} {}/{name}", self.metadata.namespace))
    }

    /// Returns its PersistentVolumeClaims, each with its namespace.
    pub fn claims(&self) -> impl Iterator<Item = String> {
        let claims = self.spec.volumes.iter().flat_map(|volume| &volume.persistent_volume_claim);
        claims.map(|claim| format!("{}/{}", self.metadata.namespace, claim.claim_name))
    }

    /// Whether it is a static pod or a DaemonSet's. A drain does not evict those.
    pub fn belongs_to_its_node(&self) -> bool {
        self.metadata.annotations.contains_key("kubernetes.io/config.mirror")
            || self.metadata.controller().is_some_and(|owner| owner.kind == "DaemonSet")
    }

    pub fn is_terminating(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    /// Whether it has not ended, and is not being deleted.
    pub fn is_live(&self) -> bool {
        !self.is_terminating() && !matches!(self.status.phase, Phase::Succeeded | Phase::Failed)
    }

    pub fn is_running(&self) -> bool {
        self.is_live() && self.status.phase != Phase::Pending
    }

    pub fn is_ready(&self) -> bool {
        self.status.conditions.is_true("Ready")
    }

    /// Returns when its oldest running container started, in seconds on its node's clock.
    pub fn started_at(&self) -> Option<i64> {
        let running = self.status.container_statuses.iter().flat_map(|it| &it.state.running);
        running.filter_map(|it| it.started_at).min().map(|time| time.as_second())
    }

    /// Whether no controller would start it again elsewhere.
    pub fn is_unmanaged(&self) -> bool {
        self.is_live() && self.metadata.controller().is_none()
    }

    pub fn empty_dirs(&self) -> impl Iterator<Item = &str> {
        let is_in_use = |volume: &&Volume| self.is_live() && volume.empty_dir.is_some();
        self.spec.volumes.iter().filter(is_in_use).map(|volume| volume.name.as_str())
    }

    pub fn host_paths(&self) -> impl Iterator<Item = &str> {
        self.spec.volumes.iter().filter_map(|volume| Some(volume.host_path.as_ref()?.path.as_str()))
    }

    /// Whether its eviction loses something for good: the pod itself, or its `emptyDir` data.
    pub fn is_irreplaceable(&self) -> bool {
        self.is_unmanaged() || self.empty_dirs().next().is_some()
    }

    /// Explains why it is not ready. A sandbox that cannot be created shows only in its events.
    pub fn why_not_ready(&self, host: &View<'_>) -> Result<String, Halt> {
        let last_event = event::warnings(host, &self.metadata)?.pop();
        let unready = self.status.all_containers().filter(|container| !container.ready);
        let mut waiting =
            unready.flat_map(|it| &it.state.waiting).filter(|it| it.message.is_some());
        let cause = self.status.explanation().or_else(|| waiting.find_map(NotRunning::explanation));
        Ok(cause
            .or(last_event)
            .unwrap_or_else(|| format!("it is {:?}, and not ready", self.status.phase)))
    }
}

pub fn names<'a>(pods: impl IntoIterator<Item = &'a Pod>) -> String {
    pods.into_iter().map(Pod::name).collect::<Vec<_>>().join(", ")
}

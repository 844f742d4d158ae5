//! Which flags a kubelet of some version refuses, for the time before it is installed.

use std::ops::RangeInclusive;

use crate::host::units::Flag;

/// The minor versions whose kubelets have no flags but those in the two lists below.
const SURVEYED: RangeInclusive<u32> = 30..=34;

const KNOWN: &str = "address allowed-unsafe-sysctls anonymous-auth application-metrics-count-limit \
    authentication-token-webhook authentication-token-webhook-cache-ttl authorization-mode \
    authorization-webhook-cache-authorized-ttl authorization-webhook-cache-unauthorized-ttl \
    boot-id-file bootstrap-kubeconfig cert-dir cgroup-driver cgroup-root cgroups-per-qos \
    client-ca-file cloud-provider cluster-dns cluster-domain config config-dir container-hints \
    container-log-max-files container-log-max-size container-runtime-endpoint containerd \
    containerd-namespace contention-profiling cpu-cfs-quota cpu-cfs-quota-period \
    cpu-manager-policy cpu-manager-policy-options cpu-manager-reconcile-period \
    enable-controller-attach-detach enable-debugging-handlers enable-load-reader enable-server \
    enforce-node-allocatable event-burst event-qps event-storage-age-limit \
    event-storage-event-limit eviction-hard eviction-max-pod-grace-period \
    eviction-minimum-reclaim eviction-pressure-transition-period eviction-soft \
    eviction-soft-grace-period exit-on-lock-contention \
    experimental-allocatable-ignore-eviction experimental-mounter-path fail-cgroupv1 \
    fail-swap-on feature-gates file-check-frequency global-housekeeping-interval hairpin-mode \
    healthz-bind-address healthz-port help hostname-override housekeeping-interval \
    http-check-frequency image-credential-provider-bin-dir image-credential-provider-config \
    image-gc-high-threshold image-gc-low-threshold image-service-endpoint \
    kernel-memcg-notification kube-api-burst kube-api-content-type kube-api-qps kube-reserved \
    kube-reserved-cgroup kubeconfig kubelet-cgroups local-storage-capacity-isolation lock-file \
    log-cadvisor-usage log-flush-frequency log-json-info-buffer-size log-json-split-stream \
    log-text-info-buffer-size log-text-split-stream logging-format machine-id-file \
    make-iptables-util-chains manifest-url manifest-url-header max-open-files max-pods \
    maximum-dead-containers maximum-dead-containers-per-container memory-manager-policy \
    minimum-container-ttl-duration minimum-image-ttl-duration node-ip node-labels \
    node-status-max-images node-status-update-frequency oom-score-adj pod-cidr \
    pod-infra-container-image pod-manifest-path pod-max-pids pods-per-core port \
    protect-kernel-defaults provider-id qos-reserved read-only-port register-node \
    register-with-taints registry-burst registry-qps reserved-cpus reserved-memory resolv-conf \
    root-dir rotate-certificates rotate-server-certificates runonce runtime-cgroups \
    runtime-request-timeout seccomp-default serialize-image-pulls \
    storage-driver-buffer-duration storage-driver-db storage-driver-host \
    storage-driver-password storage-driver-secure storage-driver-table storage-driver-user \
    streaming-connection-idle-timeout sync-frequency system-cgroups system-reserved \
    system-reserved-cgroup tls-cert-file tls-cipher-suites tls-min-version \
    tls-private-key-file topology-manager-policy topology-manager-policy-options \
    topology-manager-scope v version vmodule volume-plugin-dir volume-stats-agg-period";

/// Each minor version, with flags that it and all later ones refuse.
const REMOVED: &[(u32, &str)] = &[
    (
        24,
        "allow-privileged bootstrap-checkpoint-path cadvisor-port cni-bin-dir cni-cache-dir \
        cni-conf-dir docker-endpoint dynamic-config-dir enable-cadvisor-json-endpoints \
        experimental-bootstrap-kubeconfig experimental-dockershim-root-directory \
        image-pull-progress-deadline network-plugin network-plugin-mtu non-masquerade-cidr \
        redirect-container-streaming require-kubeconfig seccomp-profile-root",
    ),
    (
        26,
        "add-dir-header alsologtostderr log-backtrace-at log-dir log-file log-file-max-size \
        logtostderr one-output skip-headers skip-log-headers stderrthreshold",
    ),
    (27, "container-runtime master-service-namespace"),
    (31, "keep-terminated-pod-volumes"),
    (34, "cloud-config register-schedulable"),
    (35, "pod-infra-container-image"),
];

/// Feature gates that guides once recommended, and that no surveyed kubelet has.
const REMOVED_GATES: &str = "CSIBlockVolume CSIDriverRegistry CSIInlineVolume CSIMigration CSIMigrationAWS \
    CSIMigrationGCE CSIMigrationOpenStack CSINodeInfo DevicePlugins DynamicKubeletConfig \
    EndpointSlice EphemeralContainers ExpandCSIVolumes ExpandInUsePersistentVolumes \
    ExpandPersistentVolumes HugePages IPv6DualStack KubeletCredentialProviders \
    LocalStorageCapacityIsolation MountPropagation NodeLease PodPriority PodSecurity \
    PodShareProcessNamespace RemoveSelfLink RotateKubeletClientCertificate RuntimeClass \
    SCTPSupport SeccompDefault ServiceTopology StartupProbe SupportIPVSProxyMode \
    SupportPodPidsLimit TTLAfterFinished TaintBasedEvictions TopologyManager \
    VolumeSnapshotDataSource VolumeSubpathEnvExpansion";

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Accepted,
    /// Only the kubelet itself can tell.
    Unknown,
    /// The text continues "the kubelet".
    Refused(String),
}

fn has(list: &str, word: &str) -> bool {
    list.split(' ').any(|it| it == word)
}

pub fn judge(flag: &Flag, minor: u32) -> Verdict {
    let (name, value) = (flag.name.as_str(), flag.value.as_deref().unwrap_or_default());
    let mut keys = value.split(',').map(|pair| pair.split('=').next().unwrap_or_default().trim());
    let removal = REMOVED.iter().find(|(_, names)| has(names, name)).map(|(since, _)| *since);
    let refused = |why: String| Verdict::Refused(why);
    match name {
        _ if removal.is_some_and(|since| minor >= since) => {
            refused(format!("no longer has --{name}"))
        }
        "container-runtime" if minor >= 24 && value != "remote" => {
            refused(format!("refuses --{name}={value}"))
        }
        "cloud-provider" if minor >= 31 && !["", "external"].contains(&value) => {
            refused(format!("refuses --{name}={value}, and knows only `external`"))
        }
        "node-labels" => keys
            .find(|key| key.starts_with("node-role.kubernetes.io/") || *key == "kubernetes.io/role")
            .map_or(Verdict::Accepted, |key| {
                refused(format!("may not set the label {key} with --{name}"))
            }),
        "feature-gates" => keys
            .find(|gate| minor >= *SURVEYED.start() && has(REMOVED_GATES, gate))
            .map_or(Verdict::Unknown, |gate| {
                refused(format!("no longer has {gate} among its --{name}"))
            }),
        _ if removal.is_some() || has(KNOWN, name) => Verdict::Accepted,
        // `-v2` is `-v=2`.
        _ if name.strip_prefix('v').is_some_and(|level| level.parse::<u32>().is_ok()) => {
            Verdict::Accepted
        }
        _ if SURVEYED.contains(&minor) => refused(format!("has no flag --{name}")),
        _ => Verdict::Unknown,
    }
}

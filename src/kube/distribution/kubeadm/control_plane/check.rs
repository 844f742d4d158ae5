//! `kube_control_plane_check`: finds every reason why a host could not join the control plane. It
//! changes nothing.

use std::collections::BTreeSet;
use std::net::IpAddr;

use serde::Deserialize;
use serde_json::json;

use super::super::ClusterConfiguration;
use super::existing::{ExistingHost, certificates_folder};
use super::{MANIFESTS, files, patches, ports, refusal, require_etcd, require_kubeadm};
use crate::host::{Halt, Site, View};
use crate::kube::api::node::{self, Node};
use crate::kube::distribution::Distribution;
use crate::kube::etcd::{Etcd, Member, Quorum};
use crate::kube::modules::{NAME, node_name};
use crate::kube::static_pods::{ETCD, StaticPod, StaticPods, items};
use crate::kube::version::Version;
use crate::modules::{
    Args, Built, Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work, formats,
};
use crate::sh;

pub const KUBE_CONTROL_PLANE_CHECK: Module = Module {
    names: &["kube_control_plane_check"],
    about: "Report all that would keep a host from joining a kubeadm cluster's control plane",
    params: &[
        NAME,
        Param::required(&["hosts"], Type::Items).about(
            "The result of `kube_preflight` for each new control-plane host, this one included.",
        ),
        Param::optional(&["address"], Type::Line)
            .checked(formats::addresses)
            .by_default("the one from which it reaches the control-plane host")
            .about("The address that its API server and etcd member advertise."),
        Param::optional(&["replaces"], Type::Line).about(
            "A Node that leaves in the same run. A plan takes it for gone if its member is dead.",
        ),
        Param::optional(&["ignore_preflight_errors"], Type::List)
            .about("kubeadm's preflight checks that are allowed to fail."),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::NOTHING,
    build,
};

const TAINT_KEYS: [&str; 2] =
    ["node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"];

/// The part of `kube_preflight`'s result that this reads.
#[derive(Default, Deserialize)]
#[serde(default)]
struct NewHost {
    name: String,
    member: bool,
    /// It has these only if an earlier join of it is unfinished.
    unfinished_at: Option<Vec<String>>,
}

struct Check {
    name: String,
    hosts: Vec<NewHost>,
    address: Option<IpAddr>,
    replaces: Option<String>,
    ignored_checks: Vec<String>,
}

fn build(args: &Args<'_>) -> Built {
    let hosts = args.value("hosts").map(Vec::deserialize).transpose();
    let hosts = hosts.map_err(|why| args.error("hosts", format!("`hosts` is not valid: {why}")))?;
    Work::on_host(Check {
        name: node_name(args)?,
        hosts: hosts.unwrap_or_default(),
        address: args.text("address").and_then(|text| text.parse().ok()),
        replaces: args.string("replaces"),
        ignored_checks: args.list("ignore_preflight_errors").unwrap_or_default(),
    })
}

impl Resource for Check {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        require_kubeadm(host)?;
        let me = self.hosts.iter().find(|it| it.name == self.name);
        if me.is_some_and(|it| it.member) {
            return self.member(host);
        }
        let (existing, etcd, taints) =
            (ExistingHost::read(host), require_etcd(host), usual_taints(host));
        let (existing, etcd) = (existing?, etcd?);
        let (address, copies) = (self.address(host, &existing), files::copy(host, &existing, &[]));
        let is_leaving = |member: &Member| {
            let is_unfinished = |it: &NewHost| {
                it.unfinished_at.as_ref().is_some_and(|at| member.is_on(&it.name, at))
            };
            self.hosts.iter().any(is_unfinished)
                || host.round.planning && self.is_replaced(member) && !member.is_healthy_voter()
        };
        let findings = Halt::all([
            cluster_findings(host, &existing, &etcd),
            etcd_findings(host, &etcd, &is_leaving),
            ports::closed_outbound(host, &etcd),
            self.host_findings(host, &existing, me.is_some_and(|it| it.unfinished_at.is_some())),
        ]);
        let sockets = files::missing_kms_sockets(host, &existing);
        let (mut findings, address) = (findings?.concat(), address?);
        match copies {
            Err(Halt::Refuse(why) | Halt::Fail(why)) => findings.push(why),
            copies => drop(copies?),
        }
        findings.extend(patches::for_host(&existing, address).err());
        // The scale-up opens the host's own firewall, and the join then tries these ports again.
        findings.extend(ports::closed_inbound(host, &existing, address, true)?);
        if !findings.is_empty() {
            return Err(refusal("this host cannot join the control plane", &findings));
        }

        let mut decision = Decision::unchanged("it can join the control plane");
        decision.warnings.extend(sockets?.into_iter().map(|socket| {
            format!("the API server needs the KMS plugin at {socket}, so the join is refused unless the hook `before-join` installs it")
        }));
        decision.warnings.extend(other_pods(&existing));
        if etcd.is_stacked {
            let staying = etcd.members.iter().filter(|it| !is_leaving(it) && !self.is_replaced(it));
            let joining = self.hosts.iter().filter(|it| !it.member).count();
            let after = Quorum::of(staying).with_new_voters(joining);
            decision.warnings.extend(after.voters.is_multiple_of(2).then(|| {
                format!(
                    "etcd will have {} voters, and an even number survives no more failures than one fewer; add one more control-plane host",
                    after.voters
                )
            }));
        }
        let images = BTreeSet::from_iter(existing.copied_pods().flat_map(StaticPod::images));
        Ok(decision
            .result("address", address.to_string())
            .result("ports", ports::public(&existing))
            .result("images", Vec::from_iter(images))
            .result("taints", taints?))
    }

    fn looks_ahead(&self) -> bool {
        false
    }
}

impl Check {
    fn member(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let (pods, node) = (StaticPods::read(host, Site::Host), Node::find(host, &self.name));
        let (pods, node) = (pods?, node?);
        if !node.is_some_and(|node| node.is_control_plane()) {
            return Err(Halt::Refuse(format!(
                "it is a worker of the cluster. To make it a control-plane host, run `enlist remove {}` first",
                self.name
            )));
        }
        let address = ExistingHost::of(pods)?.address.to_string();
        let decision = Decision::unchanged("it is a control-plane host already");
        Ok(decision.result("address", address).result("taints", json!([])))
    }

    fn is_replaced(&self, member: &Member) -> bool {
        self.replaces.as_ref().is_some_and(|name| member.is_on(name, &[]))
    }

    fn address(&self, host: &View<'_>, existing: &ExistingHost) -> Result<IpAddr, Halt> {
        let route = host.query(sh!("ip route get ", existing.address.to_string()));
        let own = host.query(sh!("ip -o address show"));
        let (route, own) = (route?.text(), own?.text());
        let source = route.split_whitespace().skip_while(|word| *word != "src").nth(1);
        let address = self.address.or(source.and_then(|it| it.parse().ok())).ok_or_else(|| {
            Halt::Refuse(format!("it has no route to {}, at {}", existing.name, existing.address))
        })?;
        if !own.contains(&format!(" {address}/")) || address.is_ipv6() != existing.address.is_ipv6()
        {
            return Err(Halt::Refuse(format!(
                "it cannot advertise {address}, which must be on one of its network interfaces and of the same IP family as {}; set `control_plane_address`",
                existing.address
            )));
        }
        Ok(address)
    }

    /// An unfinished join is reset first, and its leftovers go with that.
    fn host_findings(
        &self,
        host: &View<'_>,
        existing: &ExistingHost,
        is_unfinished: bool,
    ) -> Result<Vec<String>, Halt> {
        let taken = ports::taken(host, existing);
        let size =
            host.query(sh!("nproc; sed -n 's/^MemTotal: *\\([0-9]*\\).*/\\1/p' /proc/meminfo"));
        let (data, has_files) =
            (data_folder_entries(host, existing), Distribution::host_runs_control_plane(host));
        let interface = missing_interface(host, existing);
        let (taken, size, data, has_files) = (taken?, size?.text(), data?, has_files?);

        let mut findings = Vec::from_iter(interface?);
        let is_ignored = |check: &str| {
            self.ignored_checks.iter().any(|it| it.eq_ignore_ascii_case(check) || it == "all")
        };
        let numbers = size.lines().filter_map(|line| line.trim().parse::<u64>().ok());
        for (has, (check, needs, what)) in
            numbers.zip([("NumCPU", 2, "2 CPUs"), ("Mem", 1700 << 10, "1,700 MiB of memory")])
        {
            findings.extend((has < needs && !is_ignored(check)).then(|| {
                format!("kubeadm asks for {what}; give it more, or add {check} to `kubeadm_ignore_preflight_errors`")
            }));
        }
        if is_unfinished {
            return Ok(findings);
        }
        findings.extend(taken);
        if has_files {
            findings.push(format!(
                "it has the files of a control plane in {MANIFESTS} or a CA's key; if no cluster needs them, run `enlist clear --control-plane` on it"
            ));
        } else if let Some((folder, _)) =
            data.filter(|(_, names)| names.iter().any(|it| it != "lost+found"))
        {
            findings.push(format!(
                "{folder} is not empty, and etcd must start without data; move its content away"
            ));
        }
        Ok(findings)
    }
}

fn cluster_findings(
    host: &View<'_>,
    existing: &ExistingHost,
    etcd: &Etcd,
) -> Result<Vec<String>, Halt> {
    let key = format!("{}/ca.key", certificates_folder(Some(&existing.api_server)));
    let has_key = host.query_at(Site::Gateway, sh!("[ -e ", key, " ]"));
    let (config, versions) = (ClusterConfiguration::read(host), Version::of_api_servers(host));
    let (config, versions, name) = (config?, versions?, &existing.name);
    let mut findings = Vec::new();
    if config.control_plane_endpoint.as_deref().unwrap_or_default().is_empty() {
        findings.push(
            "the cluster has no `controlPlaneEndpoint`. Put a load balancer or a virtual address in front of the API server, \
             add it to the API server's certificate, and name it in the ConfigMaps kubeadm-config, cluster-info and kube-proxy"
                .into(),
        );
    }
    let configured = config.kubernetes_version.as_deref().and_then(Version::parse);
    let all = BTreeSet::from_iter(versions.iter().copied().chain(configured));
    if all.len() > 1 {
        let running = Vec::from_iter(versions.iter().map(Version::to_string)).join(" and ");
        let configured = config.kubernetes_version.as_deref().unwrap_or("no version");
        findings.push(format!(
            "the control plane's versions differ: its API servers run {running}, and the ConfigMap kubeadm-config has {configured}. Finish the upgrade first"
        ));
    }
    let version = all.first().copied().unwrap_or(Version(0, 0, 0));
    let has_learners = config
        .feature_gates
        .get("EtcdLearnerMode")
        .copied()
        .unwrap_or(version >= Version(1, 29, 0));
    if version < Version(1, 22, 0) {
        findings.push(format!("kubeadm {version} takes no patches for the static pods; upgrade the cluster to 1.22 or later"));
    } else if etcd.is_stacked && etcd.quorum().voters == 1 && !has_learners {
        findings.push(
            "kubeadm would add etcd's second member as a voter before it runs, so a failed join would lose the quorum. \
             Upgrade to 1.29, or from 1.27 set the feature gate EtcdLearnerMode in the ConfigMap kubeadm-config"
                .into(),
        );
    }
    if config.etcd.external.is_some() == etcd.is_stacked {
        let (has, wants) =
            if etcd.is_stacked { ("runs", "an external") } else { ("does not run", "a stacked") };
        findings.push(format!("{name} {has} etcd as a static pod, but the ConfigMap kubeadm-config describes {wants} etcd; correct the ConfigMap"));
    }
    if !has_key?.succeeded() {
        findings.push(format!("{name} has no {key}, so kubeadm cannot make the new host's certificates. With an external CA, join the host by hand"));
    }
    Ok(findings)
}

/// Returns why etcd should not get another member, or its cluster another API server.
pub(super) fn etcd_findings(
    host: &View<'_>,
    etcd: &Etcd,
    is_leaving: &dyn Fn(&Member) -> bool,
) -> Result<Vec<String>, Halt> {
    if let Some(lost) = etcd.lost_quorum() {
        return Ok(vec![lost]);
    }
    let nodes = node::control_plane_identities(host)?;
    let finding = |member: &Member| {
        let label = member.label();
        let remove = format!("`enlist remove {label} --control-plane --dead`");
        let has_node = nodes.iter().any(|node| member.is_on(&node.name, &node.addresses));
        Some(match (&member.fault, etcd.is_stacked) {
            (None, false) => return None,
            (Some(fault), false) => format!(
                "the external etcd's member {label} is unhealthy, since {fault}; fix or remove it first"
            ),
            _ if member.is_learner => format!(
                "etcd has the learner {label}, and allows only one. If no join is running, run {remove}"
            ),
            (Some(fault), _) if has_node => format!(
                "etcd's member {label} is unhealthy, since {fault}. Fix it, or if its host is gone, run {remove}"
            ),
            (Some(fault), _) => format!(
                "etcd's member {label} is left over: it has no Node, and {fault}. Run {remove}"
            ),
            (None, _) if !has_node => format!(
                "etcd's member {label} has no control-plane Node. Restart its kubelet, or run `enlist remove {label} --control-plane`"
            ),
            (None, _) => return None,
        })
    };
    let members = etcd.members.iter().filter(|member| !is_leaving(member)).filter_map(finding);
    let alarms =
        etcd.alarms().into_iter().map(|alarm| format!("{alarm}; `enlist doctor` has the fix"));
    Ok(members.chain(alarms).collect())
}

/// Returns the directory for a stacked etcd's data, and what the host has in it.
pub(super) fn data_folder_entries(
    host: &View<'_>,
    existing: &ExistingHost,
) -> Result<Option<(String, Vec<String>)>, Halt> {
    let folder = existing.pods.component(ETCD).and_then(|pod| pod.path_of("data-dir"));
    let Some(folder) = folder else { return Ok(None) };
    let listing = host.query(sh!("ls -A -- ", format!("{folder}/"), " | head -n 3"))?.text();
    Ok(Some((folder, listing.lines().map(str::to_owned).collect())))
}

fn missing_interface(host: &View<'_>, existing: &ExistingHost) -> Result<Option<String>, Halt> {
    let Some(pod) = existing.pods.kube_vip() else { return Ok(None) };
    let mut variables = items(&pod.manifest["spec"]["containers"][0]["env"]);
    let interface =
        variables.find(|it| it["name"] == "vip_interface").and_then(|it| it["value"].as_str());
    let Some(interface) = interface.filter(|name| !name.is_empty()) else { return Ok(None) };
    Ok((!host.query(sh!("ip link show dev ", interface))?.succeeded()).then(|| {
        format!(
            "it has no network interface {interface}, which kube-vip needs. Rename its interface, or take `vip_interface` out of {} on {}",
            pod.path, existing.name
        )
    }))
}

fn other_pods(existing: &ExistingHost) -> Option<String> {
    let is_copied = |pod: &&StaticPod| existing.copied_pods().any(|it| it.path == pod.path);
    let others = existing.pods.all.iter().filter(|pod| !is_copied(pod));
    let others = Vec::from_iter(others.map(|pod| pod.path.as_str())).join(", ");
    (!others.is_empty()).then(|| {
        format!("{} also runs the static pods in {others}; copy those that the new host needs in a hook", existing.name)
    })
}

/// A cluster may have chosen to run its workloads on the control plane, by removing this taint.
fn usual_taints(host: &View<'_>) -> Result<Vec<String>, Halt> {
    let names = node::control_plane_names(host)?;
    let nodes = Halt::all(names.iter().map(|name| Node::find(host, name)))?;
    let taints = nodes.into_iter().flatten().flat_map(|node| node.taints);
    let taints = taints.filter(|taint| TAINT_KEYS.contains(&taint.key.as_str()));
    let mut taints = Vec::from_iter(taints);
    taints.sort_by_key(ToString::to_string);
    taints.dedup_by(|left, right| left.has_key_and_effect_of(right));
    Ok(taints.iter().map(ToString::to_string).collect())
}

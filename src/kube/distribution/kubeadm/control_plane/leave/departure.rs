//! Decides whether the cluster can do without one of its control-plane hosts.

use super::super::super::reference::Reference;
use super::super::super::{ClusterConfiguration, Kubeadm, kube_proxy_server};
use super::super::refusal;
use super::super::spare::has_another_server;
use crate::host::{Halt, Site, View};
use crate::kube::api::node::{self, Identity};
use crate::kube::distribution::Support;
use crate::kube::endpoint::host_and_port;
use crate::kube::etcd::{Etcd, Member, Quorum};
use crate::kube::health::heartbeat::{KubeletReply, ask_kubelet};
use crate::kube::membership::own_addresses;
use crate::kube::static_pods::{ETCD, StaticPods};
use crate::sh;

pub struct Departure {
    pub etcd: Etcd,
    /// The member that leaves with the host.
    pub member: Option<Member>,
    /// A member of an external etcd that runs on the host, and stays.
    staying: Option<Member>,
    name: String,
    node: Option<Identity>,
    is_dead: bool,
    /// A plan counts on a host that has not joined yet.
    awaits_successor: bool,
}

impl Departure {
    pub fn read(
        host: &View<'_>,
        etcd: Etcd,
        name: &str,
        is_dead: bool,
        successor: Option<&str>,
    ) -> Result<Self, Halt> {
        if let Some(lost) = etcd.lost_quorum() {
            return Err(Halt::Refuse(lost));
        }
        let nodes = node::identities(host);
        let (mut addresses, mut runs_etcd) = (Vec::new(), false);
        if !is_dead {
            let (own, pods) = (own_addresses(host), StaticPods::read(host, Site::Host));
            (addresses, runs_etcd) = (own?, pods?.component(ETCD).is_some());
        }
        let nodes = nodes?;
        let node = nodes.iter().find(|node| node.name == name).cloned();
        addresses.extend(node.iter().flat_map(|node| node.addresses.clone()));
        let found: Vec<&Member> =
            etcd.members.iter().filter(|it| it.is_on(name, &addresses)).collect();
        if let [first, second, ..] = found[..] {
            return Err(Halt::Refuse(format!(
                "the etcd members {} and {} could both be {name}. Remove the dead one first, by its ID: `enlist remove ID --control-plane --dead`{}",
                first.id,
                second.id,
                etcd.member_lines()
            )));
        }
        let found = found.first().copied().cloned();
        let (member, staying) =
            if etcd.is_stacked || runs_etcd { (found, None) } else { (None, found) };
        let awaits_successor =
            successor.is_some_and(|name| nodes.iter().all(|node| node.name != name));
        Ok(Self { etcd, member, staying, name: name.into(), node, is_dead, awaits_successor })
    }

    /// Whether the cluster still has anything of the host.
    pub fn is_member(&self) -> bool {
        self.member.is_some() || self.node.is_some()
    }

    fn with_successor(&self, quorum: Quorum) -> Quorum {
        quorum.with_new_voters(usize::from(self.awaits_successor && self.etcd.is_stacked))
    }

    pub fn quorum_after(&self) -> Quorum {
        let leaving = self.member.as_ref().map(|member| member.id);
        self.with_successor(Quorum::of(
            self.etcd.members.iter().filter(|it| Some(it.id) != leaving),
        ))
    }

    pub fn summary(&self) -> String {
        let kind = if self.etcd.is_stacked {
            "etcd's members"
        } else {
            "the external etcd's members, which all stay"
        };
        let (before, after) = (self.etcd.quorum(), self.quorum_after());
        format!("{kind}:{}\nBefore, {before}.\nAfterwards, {after}.", self.etcd.member_lines())
    }

    /// Refuses the departure, or returns the warnings about it.
    pub fn check(&self, host: &View<'_>) -> Result<Vec<String>, Halt> {
        let name = &self.name;
        if !self.is_member() {
            return Ok(Vec::new());
        }
        if let Some(finding) = self.etcd_finding() {
            return Err(Halt::Refuse(format!("{finding}\n{}", self.summary())));
        }
        // Its etcd member alone may be stopped, and no hook or snapshot should run for a living host.
        if self.is_dead && self.node.is_some() && ask_kubelet(host, name)? != KubeletReply::Nothing
        {
            return Err(Halt::Refuse(format!(
                "{name} is not dead: its kubelet answers. Remove it without --dead, or power its machine off first"
            )));
        }
        let (named, has_other) =
            (self.named_by(host), has_another_server(host, &Vec::from_iter(&self.aliases())));
        let (mut findings, mut warnings) = named?;
        if !has_other? && !self.awaits_successor {
            findings.push("no other API server is ready; add a control-plane host first".into());
        }
        findings.extend(self.etcd.alarms().into_iter().filter(|it| it.ends_with("NOSPACE")).map(
            |alarm| format!("{alarm}, so the cluster takes no writes; `enlist doctor` has the fix"),
        ));
        if !findings.is_empty() {
            return Err(refusal(&format!("{name} cannot leave the control plane"), &findings));
        }
        warnings.extend(self.staying.as_ref().map(|member| {
            format!("the external etcd's member {} is on this host, and stays a member; remove it with etcd's own tools", member.label())
        }));
        Ok(warnings)
    }

    fn etcd_finding(&self) -> Option<String> {
        let (member, after) = (self.member.as_ref()?, self.quorum_after());
        let label = member.label();
        if self.is_dead && member.status.is_some() {
            Some(format!(
                "{label} is not dead: its etcd member answers. Remove it without --dead, or power its machine off first."
            ))
        } else if after.voters == 0 {
            Some(format!(
                "{label} is etcd's only voter, so there would be no quorum without it. Add a control-plane host first."
            ))
        } else {
            (!after.holds()).then(|| {
                format!("without {label}, etcd would lose its quorum. Fix or remove the unhealthy members first.")
            })
        }
    }

    /// Returns the names and addresses by which others know the host. A virtual address that it
    /// holds for now is not among them.
    fn aliases(&self) -> Vec<String> {
        let of_node = self.node.iter().flat_map(|node| node.addresses.iter().map(String::as_str));
        let of_member = self.member.iter().flat_map(Member::hosts);
        of_node.chain(of_member).chain([self.name.as_str()]).map(str::to_owned).collect()
    }

    /// Returns the findings and the warnings about clients that reach the API through this host.
    fn named_by(&self, host: &View<'_>) -> Result<(Vec<String>, Vec<String>), Halt> {
        let (config, published, proxy) =
            (ClusterConfiguration::read(host), Kubeadm.endpoint(host), kube_proxy_server(host));
        let (config, published, proxy) = (config?, published?, proxy?);
        let worker =
            Reference::read(host, &published.authority)?.ok().filter(|it| !it.is_control_plane);
        let sources = [
            (
                "`controlPlaneEndpoint` in the ConfigMap kube-system/kubeadm-config".to_owned(),
                config.control_plane_endpoint,
            ),
            ("the ConfigMap kube-public/cluster-info".into(), Some(published.address())),
            ("the ConfigMap kube-system/kube-proxy".into(), proxy),
        ];
        let of_worker = worker.map(|it| (format!("kubelet.conf on {}", it.name), it.server));
        let sources = sources
            .into_iter()
            .chain(of_worker)
            .filter_map(|(source, server)| Some((source, host_and_port(&server?)?.0.to_owned())));
        let resolved = sources.map(|(source, server)| {
            let reply =
                host.query_at(Site::Gateway, sh!("timeout 10 getent ahosts ", server, " || :"))?;
            let text = reply.text();
            let addresses = text.lines().filter_map(|line| line.split_whitespace().next());
            Ok((source, server, Vec::from_iter(addresses.map(str::to_owned))))
        });
        let (aliases, mut findings, mut warnings) = (self.aliases(), Vec::new(), Vec::new());
        for (source, server, addresses) in Halt::all(resolved)? {
            let own = addresses.iter().filter(|address| aliases.contains(address)).count();
            let warning = if aliases.contains(&server) || own > 0 && own == addresses.len() {
                findings.push(format!(
                    "{source} names {server}, which is this host. Point it at a load balancer or another control-plane host first"
                ));
                continue;
            } else if own > 0 {
                format!("{server} also resolves to this host; take that address out of the name")
            } else if matches!(server.as_str(), "localhost" | "127.0.0.1" | "::1") {
                "the workers reach the API through load balancers of their own; take this host out of them".into()
            } else {
                continue;
            };
            warnings.extend((!warnings.contains(&warning)).then_some(warning));
        }
        Ok((findings, warnings))
    }
}

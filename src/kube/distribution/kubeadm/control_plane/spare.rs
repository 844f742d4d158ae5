//! `kube_control_plane_spare`: checks that the control plane can do without a host for a while.

use std::time::Duration;

use super::{api_server_fault, refusal, require_etcd};
use crate::host::{Action, Halt, View};
use crate::kube::api::node;
use crate::kube::api::service::Endpoints;
use crate::kube::etcd::actions::{EtcdAction, EtcdOp};
use crate::kube::etcd::{Etcd, Member, Quorum};
use crate::kube::modules::{NAME, node_name};
use crate::modules::{Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work};

pub const KUBE_CONTROL_PLANE_SPARE: Module = Module {
    names: &["kube_control_plane_spare"],
    about: "Check that etcd keeps its quorum, and the cluster an API server, while this host is down",
    params: &[
        NAME,
        Param::required(&["state"], Type::Choice(&["planned", "checked", "follower"])).about(
            "`planned` counts on the hosts of `after`. `checked` does so only in a plan, and an apply waits two minutes for them. \
             `follower` also moves etcd's leadership away.",
        ),
        Param::optional(&["after"], Type::List).about("The Nodes that the run puts back in service before this one."),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::EVERYTHING,
    build: |args| {
        Work::on_host(Spare {
            name: node_name(args)?,
            is_preflight: args.text("state") == Some("planned"),
            hands_over: args.text("state") == Some("follower"),
            after: args.list("after").unwrap_or_default(),
        })
    },
};

struct Spare {
    name: String,
    is_preflight: bool,
    hands_over: bool,
    after: Vec<String>,
}

impl Resource for Spare {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let may_wait = !host.round.planning && !self.is_preflight && !host.round.overdue;
        match self.check(host) {
            Err(Halt::Refuse(_)) if may_wait => Err(Halt::NotYet {
                waiting_for: "the rest of the control plane to be healthy".into(),
                interval: Duration::from_secs(2),
                timeout: Duration::from_secs(120),
            }),
            decided => decided.map(|decision| Decision { is_volatile: true, ..decision }),
        }
    }

    fn looks_ahead(&self) -> bool {
        false
    }

    fn needs_its_host(&self) -> bool {
        false
    }
}

impl Spare {
    fn check(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let (etcd, nodes) = (require_etcd(host), node::control_plane_identities(host));
        let (etcd, nodes) = (etcd?, nodes?);
        let counted_on =
            |name: &String| (self.is_preflight || host.round.planning) && self.after.contains(name);
        let is_on = |member: &Member, chosen: &dyn Fn(&String) -> bool| {
            nodes.iter().any(|node| chosen(&node.name) && member.is_on(&node.name, &node.addresses))
        };
        let own = etcd.members.iter().find(|member| is_on(member, &|name| *name == self.name));
        let others =
            etcd.members.iter().filter(|it| !it.is_learner && Some(it.id) != own.map(|own| own.id));
        let healthy = others.filter(|it| it.is_healthy_voter() || is_on(it, &counted_on)).count();
        let meanwhile = Quorum { healthy, ..etcd.quorum() };

        let mut findings = Vec::from_iter(etcd.alarms());
        findings.extend(quorum_finding(&etcd, meanwhile, own.is_some()));
        let is_alone = nodes.len() < 2;
        let addresses =
            nodes.iter().filter(|node| node.name == self.name).flat_map(|node| &node.addresses);
        if !is_alone
            && !nodes.iter().any(|it| counted_on(&it.name))
            && !has_another_server(host, &Vec::from_iter(addresses))?
        {
            findings.push("no other API server is ready".into());
        }
        if !findings.is_empty() {
            return Err(refusal(
                &format!("the control plane cannot do without {}", self.name),
                &findings,
            ));
        }
        let mut decision = Decision::unchanged(format!("while it is down, {meanwhile}"));
        if is_alone && self.is_preflight {
            decision.warnings.push("this is the only control-plane host, so the API is down while it restarts. Pods go on running".into());
        }
        let successor = etcd
            .members
            .iter()
            .find(|it| it.is_healthy_voter() && Some(it.id) != own.map(|own| own.id));
        // A plan always has the action, since the member may be the leader by the time of the apply.
        let leader = own.filter(|own| self.hands_over && (own.is_leader() || host.round.planning));
        if let Some((own, to)) = leader.zip(successor) {
            let op = EtcdOp::MoveLeader {
                from: own.label(),
                url: own.client_url().unwrap_or_default().into(),
                to: to.id,
            };
            let action = Action::plugin(EtcdAction { client: etcd.client.clone(), op });
            decision =
                Decision::change("move etcd's leadership away, if this host has it", vec![action]);
        }
        Ok(decision)
    }
}

/// A single member has no quorum to keep, and could otherwise never be maintained.
fn quorum_finding(etcd: &Etcd, meanwhile: Quorum, is_member: bool) -> Option<String> {
    let fix = match meanwhile.voters {
        _ if meanwhile.holds() => return None,
        1 if is_member => return None,
        2 if meanwhile.healthy == 1 => "Two voters survive no failure, so add a third first",
        _ => "Fix or remove the unhealthy members first",
    };
    Some(format!(
        "etcd would lose its quorum. {fix}:{}",
        etcd.member_lines().replace("\n-", "\n  -")
    ))
}

/// Whether an API server at any other address than these is ready.
pub(super) fn has_another_server(host: &View<'_>, addresses: &[&String]) -> Result<bool, Halt> {
    let endpoints = Endpoints::find(host, "default", "kubernetes")?;
    let servers = endpoints.iter().flat_map(Endpoints::ready_addresses);
    for server in servers.filter(|server| !addresses.contains(&&server.ip().to_string())) {
        if api_server_fault(host, &server.to_string(), "/readyz")?.is_none() {
            return Ok(true);
        }
    }
    Ok(false)
}

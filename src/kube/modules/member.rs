//! `kube_member`: finds out which Node a host is, if any. It changes nothing.

use serde_json::json;

use crate::host::{Halt, View};
use crate::kube::api::node::{self, Node};
use crate::kube::distribution::refuse_unsupported_cluster;
use crate::kube::etcd::{self, Etcd};
use crate::kube::health::heartbeat::{Liveness, LivenessCheck};
use crate::kube::health::readiness::Readiness;
use crate::kube::membership::MemberStatus;
use crate::kube::node_name::{self, NodeName};
use crate::modules::{Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work};

pub const KUBE_MEMBER: Module = Module {
    names: &["kube_member"],
    about: "Find out which Node this host is, or list the cluster's Nodes",
    params: &[
        NodeName::PARAM,
        Param::optional(&["list"], Type::Bool).by_default("`false`").about(
            "Register the cluster's `nodes`, `control_plane` and `ready` in place of `standing`.",
        ),
        Param::optional(&["ask_kubelets"], Type::List).about(
            "With `list`: Nodes to ask. Those whose kubelet answers are registered as `alive`.",
        ),
        Param::optional(&["etcd"], Type::Bool)
            .by_default("`false`")
            .about("With `list`: also register a stacked etcd's members, as `etcd_members`."),
        Param::optional(&["supported_only"], Type::Bool)
            .by_default("`false`")
            .about("With `list`: fail if the cluster runs an unsupported distribution."),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::NOTHING,
    build: |args| match args.flag("list") {
        Some(true) => Work::on_host(Listing {
            asked: args.list("ask_kubelets").unwrap_or_default(),
            lists_etcd: args.flag("etcd").unwrap_or(false),
            supported_only: args.flag("supported_only").unwrap_or(false),
        }),
        _ => Work::on_host(Member { name: NodeName::of_task(args)? }),
    },
};

struct Member {
    name: NodeName,
}

struct Listing {
    asked: Vec<String>,
    lists_etcd: bool,
    supported_only: bool,
}

impl Resource for Member {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let status = MemberStatus::read(host, &self.name)?;
        let summary = match &status.node {
            Some(node) if status.is_member => format!("it is the Node {node}"),
            _ => "it is not a member".into(),
        };
        let (mut not_ready, mut hooks) = (None, Vec::new());
        if let Some(name) = status.node.as_ref().filter(|_| status.is_member)
            && let Some(node) = Node::find(host, name)?
        {
            let pending = host.pending_hooks();
            not_ready = Readiness::default().on_host(host, name, &node)?;
            hooks.extend(pending?);
        }
        let decision = Decision::unchanged(summary).result("standing", json!(status));
        Ok(decision.result("not_ready", not_ready).result("pending_hooks", hooks))
    }

    fn looks_ahead(&self) -> bool {
        false
    }
}

impl Listing {
    fn list(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let (nodes, control_plane) = (node::identities(host), node::control_plane_names(host));
        let (ready, check) = (node::ready_names(host), LivenessCheck::default());
        if self.supported_only {
            refuse_unsupported_cluster(host)?;
        }
        let if_alive = |name: &String| {
            let name = node_name::normalise(name).map_err(Halt::Refuse)?;
            let Some(node) = Node::find(host, &name)? else { return Ok(None) };
            Ok((check.liveness(host, &name, &node)? == Liveness::Alive).then_some(name))
        };
        let alive: Vec<String> =
            Halt::all(self.asked.iter().map(if_alive))?.into_iter().flatten().collect();
        let nodes = nodes?;
        let etcd = if self.lists_etcd { Etcd::read(host)? } else { None };
        let members = etcd.filter(|etcd| etcd.is_stacked).map(|etcd| etcd.machines());
        Ok(Decision::unchanged("the cluster has answered")
            .result("nodes", json!(nodes))
            .result("etcd_members", json!(members.unwrap_or_default()))
            .result("control_plane", control_plane?)
            .result("ready", ready?)
            .result("alive", alive))
    }
}

impl Resource for Listing {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        self.list(host).map_err(|halt| etcd::explain_refusal(host, halt))
    }

    fn looks_ahead(&self) -> bool {
        false
    }

    fn needs_its_host(&self) -> bool {
        false
    }
}

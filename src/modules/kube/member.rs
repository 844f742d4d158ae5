//! `kube_member`: which Node a host is, if any. It changes nothing.

use serde_json::json;

use crate::cluster::node;
use crate::cluster::standing::Standing;
use crate::host::{Halt, View};
use crate::modules::{Decision, Module, Param, Resource, Type, Work};

pub const KUBE_MEMBER: Module = Module {
    names: &["kube_member"],
    about: "Find out which Node this host is, or list the cluster's Nodes",
    params: &[
        Param::optional(&["name"], Type::Line).about("The name that its Node would have."),
        Param::optional(&["list"], Type::Bool)
            .by_default("`false`")
            .about("Register the cluster's `nodes` and `control_plane` in place of `standing`."),
    ],
    build: |args| match args.flag("list") {
        Some(true) => Work::on_host(Listing),
        _ => Work::on_host(Member { name: args.string("name") }),
    },
};

struct Member {
    name: Option<String>,
}

struct Listing;

impl Resource for Member {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let standing = Standing::read(host, self.name.as_deref())?;
        let summary = match &standing.node {
            Some(node) if standing.is_member => format!("it is the Node {node}"),
            _ => "it is no member".into(),
        };
        Ok(Decision::unchanged(summary).result("standing", json!(standing)))
    }

    fn looks_ahead(&self) -> bool {
        false
    }
}

impl Resource for Listing {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let (nodes, control_plane) = (node::identities(host), node::control_plane_names(host));
        let decision =
            Decision::unchanged("the cluster has answered").result("nodes", json!(nodes?));
        Ok(decision.result("control_plane", control_plane?))
    }

    fn looks_ahead(&self) -> bool {
        false
    }

    fn needs_its_host(&self) -> bool {
        false
    }
}

//! `diagnose_cluster` and `diagnose_host`: the doctor's examinations, as tasks. They change nothing.

use std::net::IpAddr;

use serde_json::json;

use super::objects::NAMESPACE;
use crate::host::{Halt, View};
use crate::kube::distribution::refuse_unsupported_cluster;
use crate::kube::doctor::{self, Finding, Role, Scope};
use crate::kube::etcd;
use crate::kube::node_name::{self, NodeName};
use crate::modules::{
    Args, Built, Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work,
};

pub const DIAGNOSE_CLUSTER: Module = Module {
    names: &["diagnose_cluster"],
    about: "Find the faults that the cluster's API shows",
    params: &[
        Param::optional(&["nodes"], Type::List)
            .by_default("all")
            .about("Examine only these Nodes and their pods."),
        NAMESPACE.by_default("all").about("Examine only this namespace."),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::NOTHING,
    build: |args| {
        let nodes = args.list("nodes").unwrap_or_default();
        let nodes: Result<_, _> = nodes.iter().map(|name| node_name::normalise(name)).collect();
        Work::on_host(Scope {
            nodes: nodes.map_err(|why| args.error("nodes", why))?,
            namespace: args.string("namespace"),
        })
    },
};

pub const DIAGNOSE_HOST: Module = Module {
    names: &["diagnose_host"],
    about: "Find the faults that show on this node itself",
    params: &[
        NodeName::PARAM,
        Param::optional(&["dns_servers"], Type::List)
            .about("The addresses of the DNS servers that it should use."),
        Param::optional(&["role"], Type::Choice(&["member", "new"]))
            .by_default("neither is checked")
            .about("A `member` must have a Node, and a `new` host must reach the API server."),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::NOTHING,
    build,
};

struct Host {
    name: NodeName,
    role: Role,
    dns_servers: Vec<IpAddr>,
}

fn build(args: &Args<'_>) -> Built {
    let address = |text: String| {
        text.parse()
            .map_err(|_| args.error("dns_servers", format!("`{text}` is not a valid IP address")))
    };
    let dns_servers: Result<_, _> =
        args.list("dns_servers").into_iter().flatten().map(address).collect();
    let dns_servers: Vec<IpAddr> = dns_servers?;
    let role = match args.text("role") {
        Some("member") => Role::Member,
        Some(_) => Role::New { resolves_later: !dns_servers.is_empty() },
        None => Role::Other,
    };
    Work::on_host(Host { name: NodeName::of_task(args)?, role, dns_servers })
}

fn conclusion(findings: &[Finding]) -> Decision {
    let rules: Vec<&str> = findings.iter().map(|it| it.rule.as_str()).collect();
    let found = if rules.is_empty() { "nothing".into() } else { rules.join(", ") };
    Decision::unchanged(format!("found {found}")).result("findings", json!(findings))
}

impl Resource for Scope {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let (findings, warnings) = match doctor::examine_cluster(host, self) {
            // Another distribution keeps its credentials elsewhere, which is the better explanation.
            Err(Halt::Refuse(why)) => {
                return Err(match refuse_unsupported_cluster(host) {
                    Err(Halt::Refuse(unsupported)) => Halt::Refuse(format!("{why}\n{unsupported}")),
                    Err(Halt::Unobserved) => Halt::Unobserved,
                    _ => etcd::explain_refusal(host, Halt::Refuse(why)),
                });
            }
            examined => examined?,
        };
        Ok(Decision { warnings, ..conclusion(&findings) })
    }

    fn looks_ahead(&self) -> bool {
        false
    }

    fn needs_its_host(&self) -> bool {
        false
    }
}

impl Resource for Host {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        Ok(conclusion(&doctor::examine_host(host, &self.name, self.role, &self.dns_servers)?))
    }

    fn looks_ahead(&self) -> bool {
        false
    }
}

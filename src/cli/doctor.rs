//! `enlist doctor`.

use std::collections::HashSet;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use super::exit::Exit;
use super::flags::RunFlags;
use super::{CommandResult, Display, survey};
use crate::engine::{Outcome, Status};
use crate::inventory::{HostId, Inventory};
use crate::kube;
use crate::kube::api::object;
use crate::kube::doctor::Finding;
use crate::kube::node_name;
use crate::playbook::PlaybookFile;
use crate::report::{self, Kind};
use crate::source::InputError;

/// Look for known faults, and show the cause, the evidence and the fix for each, without changing anything
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  enlist doctor -i inventory.toml\n  enlist doctor node6 -i inventory.toml"
)]
#[command(mut_args = super::flags::without_diffs)]
pub struct Arguments {
    /// Examine only these nodes and their pods [default: the whole cluster]
    #[arg(value_name = "NODE", conflicts_with = "limit")]
    names: Vec<String>,

    /// Examine only this namespace, without logging in to any node
    #[arg(short, long)]
    namespace: Option<String>,

    /// Query only the cluster's API, without logging in to any node
    #[arg(long)]
    cluster_only: bool,

    #[command(flatten)]
    run: RunFlags,
}

pub(super) fn playbook() -> Result<PlaybookFile, InputError> {
    PlaybookFile::shipped("doctor.yml")
}

/// Returns the hosts that the playbook runs on, and its variables.
pub(super) fn examination(
    inventory: &Inventory,
    hosts: &[HostId],
    nodes: &[String],
    namespace: Option<&str>,
) -> (Vec<HostId>, Value) {
    let members = |group| inventory.members(group).unwrap_or_default();
    let dns_hosts = if hosts.is_empty() { &[] } else { members("dns") };
    let names = |hosts: &[HostId]| {
        hosts.iter().map(|it| inventory.name(*it).to_owned()).collect::<Vec<_>>()
    };
    let examined = json!({ "hosts": names(hosts), "dns_hosts": names(dns_hosts), "nodes": nodes, "namespace": namespace });
    ([hosts, dns_hosts, members("control_plane")].concat(), json!({ "examined": examined }))
}

pub async fn run(arguments: Arguments, display: Display) -> CommandResult {
    let (flags, namespace) = (&arguments.run, arguments.namespace.as_deref());
    namespace.map(object::check_name).transpose().map_err(InputError::new)?;
    let inventory = Arc::new(flags.hosts.inventory()?);
    kube::hosts::control_plane(&inventory)?;
    let named: Vec<_> =
        arguments.names.iter().map(|name| (name, kube::hosts::find(&inventory, name))).collect();
    let chosen = match flags.hosts.limit(&inventory)? {
        _ if !named.is_empty() => Some(named.iter().filter_map(|(_, host)| *host).collect()),
        limit => limit,
    };
    let all = || {
        kube::hosts::of_nodes(&inventory)
            .into_iter()
            .filter(|host| !kube::hosts::is_local(&inventory, *host))
            .collect()
    };
    let hosts: Vec<HostId> = chosen.clone().unwrap_or_else(all);

    let mut session = survey::start_asking(
        &inventory,
        flags,
        display,
        json!({ "kube_member": { "list": true } }),
    )
    .await?;
    let mut nodes = Vec::new();
    if chosen.is_some() {
        let Some(outcome) = session.run(Kind::Plan).await else { return Ok(Exit::Interrupted) };
        let known = survey::answer::<kube::survey::NodeList>(&outcome).map(|it| it.nodes);
        let known: Option<Vec<String>> =
            known.map(|nodes| nodes.into_iter().map(|it| it.name).collect());
        nodes.extend(
            hosts.iter().flat_map(|host| kube::survey::node_name(&outcome, *host).spellings()),
        );
        for (name, _) in named.iter().filter(|(_, host)| host.is_none()) {
            let name = node_name::normalise(name).map_err(InputError::new)?;
            if let Some(known) = known.as_ref().filter(|known| !known.contains(&name)) {
                let error = InputError::new(format!(
                    "neither the inventory nor the cluster has a node `{name}`"
                ));
                return Err(error.suggest(&name, known.iter().map(String::as_str)).into());
            }
            nodes.push(name);
        }
    }
    let visited = if arguments.cluster_only || namespace.is_some() { &[][..] } else { &hosts };
    let (hosts, variables) = examination(&inventory, visited, &nodes, namespace);
    session.switch_to(flags.job_on(inventory, &playbook()?, &hosts, &variables)?).await?;
    let Some(outcome) = session.run(Kind::Plan).await else { return Ok(Exit::Interrupted) };
    let findings = findings(&outcome);
    report::doctor::print(&session.job, &outcome, &findings, display.format);
    let is_unwell = !findings.is_empty() || outcome.has(Status::Ignored);
    Ok(Exit::of(&outcome).max(Exit::first_of([(Exit::Failed, is_unwell)])))
}

/// The findings on the nodes come first, since they are likely to cause those in the cluster.
pub(super) fn findings(outcome: &Outcome) -> Vec<Finding> {
    #[derive(Deserialize)]
    struct Registered {
        findings: Vec<Finding>,
    }
    let registered =
        ["host_faults", "host_diagnosis", "cluster_diagnosis"].into_iter().flat_map(|name| {
            outcome
                .hosts
                .iter()
                .filter_map(move |host| kube::survey::variable::<Registered>(outcome, *host, name))
        });
    let (mask, mut seen) = (outcome.secrets.mask(), HashSet::new());
    let all = registered.flat_map(|it| it.findings);
    let all = all.filter(|it| {
        seen.insert((
            it.rule.clone(),
            it.subject.clone(),
            (it.rule != "clock-drift").then(|| it.evidence.clone()),
        ))
    });
    all.map(|finding| Finding { evidence: mask.apply(&finding.evidence), ..finding }).collect()
}

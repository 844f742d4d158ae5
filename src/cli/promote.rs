//! `enlist promote`.

use std::sync::Arc;

use indexmap::IndexMap;

use super::exit::Exit;
use super::flags::{ChangeFlags, RunFlags};
use super::{CommandResult, Display, scaleup, session, survey};
use crate::inventory::NEW_CONTROL_PLANE;
use crate::inventory::promote::{self, Promotion};
use crate::kube::gateway::ControlPlane;
use crate::kube::hosts::Role;
use crate::kube::survey::HostReport;
use crate::report::Kind;
use crate::report::promotion::PromotionReport;
use crate::source::InputError;

/// Move the hosts that have joined from `new_nodes` to `nodes`, and from `new_control_plane` to `control_plane`
#[derive(clap::Args)]
#[command(after_help = "Example:\n  enlist promote -i inventory.toml")]
#[command(mut_args = super::flags::without_diffs)]
pub struct Arguments {
    #[command(flatten)]
    change: ChangeFlags,

    #[command(flatten)]
    run: RunFlags,
}

pub async fn run(
    Arguments { change, run: mut flags }: Arguments,
    display: Display,
) -> CommandResult {
    flags.hosts.trust_unless_checking(&change);
    let inventory = Arc::new(flags.hosts.inventory()?);
    // An empty group is what a promotion leaves, so only a missing one is a mistake.
    if inventory.members("new_nodes").is_none() {
        scaleup::check_inventory(&inventory)?;
    }
    let mut hosts = inventory.new_hosts();
    if let Some(limit) = flags.hosts.limit(&inventory)? {
        hosts.retain(|host| limit.contains(host));
    }
    let mut session =
        survey::start(&inventory, &hosts, (Role::Worker, ControlPlane::default()), &flags, display)
            .await?;
    let outcome = session.run(Kind::Plan).await.filter(|outcome| !outcome.interrupted);
    let Some(outcome) = outcome else { return Ok(Exit::Interrupted) };
    let (mut joined, mut held, mut waiting) = (Vec::new(), Vec::new(), Vec::new());
    let mut unfinished = IndexMap::new();
    for host in hosts {
        let name = inventory.name(host);
        match HostReport::of(&outcome, host) {
            None => {}
            Some(HostReport { status, .. }) if !status.is_member => waiting.push(name),
            Some(HostReport { status, .. }) if status.is_unproven => held.push(name),
            Some(report) => match report.unfinished() {
                Some(why) => drop(unfinished.insert(name, why)),
                None => joined.push(name),
            },
        }
    }
    let promotion = Promotion::plan(&flags.hosts.sources()?, &joined)?;

    let mut report = PromotionReport {
        promotion: &promotion,
        for_control_plane: (inventory.members(NEW_CONTROL_PLANE).unwrap_or_default().iter())
            .map(|host| inventory.name(*host))
            .collect(),
        joined,
        held,
        unfinished,
        waiting,
        is_written: false,
        follows_plan: false,
    };
    let mut exit = Exit::of(&outcome);
    let is_pending = !promotion.edits.is_empty();
    if is_pending && change.check && change.detailed_exitcode {
        exit = exit.max(Exit::ChangesPending);
    }
    if is_pending && !change.check {
        let mut refusal = None;
        if !change.yes {
            session::check_can_confirm(&change)?;
            report.print_for_question(
                &session::report(&session.job, &outcome, Kind::Plan, display),
                display.format,
            );
            report.follows_plan = true;
            refusal = session.confirm().await;
        }
        match refusal {
            Some(refusal) => exit = refusal,
            None => {
                promote::write(&promotion.edits).map_err(InputError::new)?;
                report.is_written = true;
            }
        }
    }
    let kind = if report.is_written { Kind::Apply } else { Kind::Plan };
    report.print(&session::report(&session.job, &outcome, kind, display), display.format);
    Ok(exit)
}

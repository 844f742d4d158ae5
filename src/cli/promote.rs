//! `enlist promote`.

use std::sync::Arc;

use super::exit::Exit;
use super::flags::{ChangeFlags, RunFlags};
use super::{Display, Ending, scaleup, session, survey};
use crate::inventory::promote::{self, Promotion};
use crate::report::Kind;
use crate::report::promotion::PromotionReport;
use crate::source::InputError;

/// Move the hosts that have joined from `new_nodes` to `nodes` in the inventory
#[derive(clap::Args)]
#[command(after_help = "Example:\n  enlist promote -i inventory.toml")]
#[command(mut_args = super::flags::without_diffs)]
pub struct Arguments {
    #[command(flatten)]
    change: ChangeFlags,

    #[command(flatten)]
    run: RunFlags,
}

pub async fn run(Arguments { change, run: mut flags }: Arguments, display: Display) -> Ending {
    flags.hosts.trust_unless_checking(&change);
    let inventory = Arc::new(flags.hosts.inventory()?);
    // An empty group is what a promotion leaves, so only a missing one is a mistake.
    if inventory.members("new_nodes").is_none() {
        scaleup::check_inventory(&inventory)?;
    }
    let mut hosts = inventory.members("new_nodes").unwrap_or_default().to_vec();
    if let Some(limit) = flags.hosts.limit(&inventory)? {
        hosts.retain(|host| limit.contains(host));
    }
    let mut session = survey::start(&inventory, &hosts, &flags, display).await?;
    let outcome = session.run(Kind::Plan).await.filter(|outcome| !outcome.interrupted);
    let Some(outcome) = outcome else { return Ok(Exit::Interrupted) };
    let answers = hosts
        .iter()
        .filter_map(|host| Some((inventory.name(*host), survey::standing(&outcome, *host)?)));
    let (joined, waiting): (Vec<_>, Vec<_>) = answers.partition(|(_, standing)| standing.is_member);
    let (held, joined) = joined.into_iter().partition(|(_, standing)| standing.is_held);
    let [joined, held, waiting] = [joined, held, waiting]
        .map(|hosts| hosts.into_iter().map(|(name, _)| name).collect::<Vec<_>>());
    let promotion = Promotion::plan(&flags.hosts.sources()?, &joined)?;

    let mut report = PromotionReport {
        promotion: &promotion,
        joined,
        held,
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
            session::check_consent_is_possible(&change)?;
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

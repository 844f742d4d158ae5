//! `enlist status`.

use serde_json::json;

use super::exit::Exit;
use super::flags::RunFlags;
use super::session::Session;
use super::{CommandResult, Display};
use crate::inventory::{ExtraVars, HostId};
use crate::kube::status::Status;
use crate::kube::{hosts, survey};
use crate::playbook::PlaybookFile;
use crate::report::{self, Kind};

/// Compare the inventory with the cluster, on one screen, without changing anything
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  enlist status -i inventory.toml\n  enlist status -i inventory.toml --hosts --detailed-exitcode"
)]
#[command(mut_args = super::flags::without_diffs)]
pub struct Arguments {
    /// Also log in to each node, to find a pending reboot
    #[arg(long = "hosts")]
    reads_hosts: bool,

    /// Exit with status 3 if there is a difference
    #[arg(long)]
    detailed_exitcode: bool,

    #[command(flatten)]
    run: RunFlags,
}

pub async fn run(arguments: Arguments, display: Display) -> CommandResult {
    let flags = &arguments.run;
    let mut inventory = flags.hosts.inventory()?;
    // Another tool's inventory may have its own names for the labels and taints.
    inventory.translate(&ExtraVars::parse(&flags.extra_vars)?);
    let limit = flags.hosts.limit(&inventory)?;
    let mut asked = match arguments.reads_hosts {
        true => hosts::of_nodes(&inventory),
        false => hosts::control_plane(&inventory)?.to_vec(),
    };
    hosts::control_plane(&inventory)?;
    asked.retain(|host: &HostId| {
        !hosts::is_local(&inventory, *host) && limit.as_ref().is_none_or(|it| it.contains(host))
    });
    let names = Vec::from_iter(asked.iter().map(|host| inventory.name(*host)));
    let variables = json!({
        "status_hosts": names,
        "surveyed_hosts": if arguments.reads_hosts { &names[..] } else { &[] },
    });
    let job = flags.job_with(inventory, &PlaybookFile::shipped("status.yml")?, &[], &variables)?;
    let mut session = Session::start(job, flags, display).await?;
    let Some(outcome) = session.run(Kind::Plan).await else { return Ok(Exit::Interrupted) };
    let status =
        survey::overview(&outcome).map(|cluster| Status::of(&cluster, &outcome, limit.as_deref()));
    report::status::print(
        &session.job,
        &outcome,
        status.as_ref(),
        display.format,
        display.verbosity > 0,
    );
    let differs = status.is_some_and(|status| !status.differences.is_empty());
    Ok(Exit::of(&outcome)
        .max(Exit::first_of([(Exit::ChangesPending, differs && arguments.detailed_exitcode)])))
}

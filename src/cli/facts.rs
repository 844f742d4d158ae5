//! `enlist facts`.

use serde_json::json;

use super::exit::Exit;
use super::flags::RunFlags;
use super::session::Session;
use super::{Display, Ending};
use crate::playbook::PlaybookFile;
use crate::report::{self, Kind};
use crate::source::InputError;

/// Gather and show each host's facts
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  enlist facts -i inventory.toml -l node6 --gather-subset '!all,network'"
)]
pub struct Arguments {
    /// Which facts, as in Ansible: all, min, network, hardware, and each with ! before it
    #[arg(long, value_name = "SUBSETS", value_delimiter = ',')]
    gather_subset: Vec<String>,

    #[command(flatten)]
    run: RunFlags,
}

pub async fn run(mut arguments: Arguments, display: Display) -> Ending {
    arguments.run.hosts.allow_inventory_commands = true;
    crate::facts::select(&arguments.gather_subset).map_err(InputError::new)?;
    let playbook = PlaybookFile::built_in(
        "facts",
        &json!([{ "hosts": "all", "gather_subset": arguments.gather_subset }]).to_string(),
    );
    let job = arguments.run.job_for(arguments.run.hosts.inventory()?, &playbook, None)?;
    let mut session = Session::start(job, &arguments.run, display).await?;
    let Some(outcome) = session.run(Kind::Plan).await else { return Ok(Exit::Interrupted) };
    report::facts::print(&session.job, &outcome, display.format);
    Ok(Exit::of(&outcome))
}

//! `enlist plan`.

use std::path::PathBuf;

use super::exit::Exit;
use super::flags::RunFlags;
use super::scaleup::StageFlags;
use super::session::{self, Session};
use super::{Display, Ending};
use crate::report::Kind;

/// Read the hosts and show what would change, without changing anything
#[derive(clap::Args)]
#[command(after_help = "Example:\n  enlist plan -i inventory.toml")]
pub struct Arguments {
    /// A playbook in Ansible's YAML [default: the scale-up]
    playbook: Option<PathBuf>,

    /// Connect to nothing, and list each task with the arguments that can be rendered
    #[arg(long)]
    offline: bool,

    /// Exit with 3 if changes are pending
    #[arg(long, conflicts_with = "offline")]
    detailed_exitcode: bool,

    #[command(flatten)]
    stage: StageFlags,

    #[command(flatten)]
    run: RunFlags,
}

pub async fn run(mut arguments: Arguments, display: Display) -> Ending {
    arguments.stage.add_to(&mut arguments.run);
    let job = arguments.run.job(arguments.playbook.as_deref())?;
    if arguments.offline {
        let outcome = session::rehearse(&job).await?;
        session::report(&job, &outcome, Kind::Offline, display).print(display.format);
        return Ok(Exit::of(&outcome));
    }
    Ok(Session::start(job, &arguments.run, display).await?.plan(arguments.detailed_exitcode).await)
}

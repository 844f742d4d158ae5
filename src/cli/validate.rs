//! `enlist validate`.

use std::path::PathBuf;

use super::exit::Exit;
use super::flags::PlaybookFlags;
use super::{CommandResult, Display, session};
use crate::report::{Format, Kind};

/// Check an inventory and a playbook without connecting to any host
#[derive(clap::Args)]
#[command(after_help = "Example:\n  enlist validate site.yml -i inventory.toml")]
pub struct Arguments {
    /// An Ansible playbook [default: the scale-up]
    playbook: Option<PathBuf>,

    #[command(flatten)]
    run: PlaybookFlags,
}

pub async fn run(arguments: Arguments, display: Display) -> CommandResult {
    let job = arguments.run.job(arguments.playbook.as_deref())?;
    // The other formats list every task of every host.
    let outcome = match display.format {
        Format::Text => session::check(&job).await?,
        _ => session::run_offline(&job).await?,
    };
    session::report(&job, &outcome, Kind::Validate, display).print(display.format);
    Ok(Exit::of(&outcome))
}

//! `enlist apply`.

use std::path::PathBuf;

use super::flags::{ChangeFlags, RunFlags};
use super::{Display, Ending, session};

/// Run a playbook: show its plan, ask, and apply it
#[derive(clap::Args)]
#[command(after_help = "Example:\n  enlist apply site.yml -i inventory.toml -l node6")]
pub struct Arguments {
    /// A playbook in Ansible's YAML
    playbook: PathBuf,

    #[command(flatten)]
    change: ChangeFlags,

    #[command(flatten)]
    run: RunFlags,
}

pub async fn run(arguments: Arguments, display: Display) -> Ending {
    let job = arguments.run.job(Some(&arguments.playbook))?;
    session::change(job, &arguments.run, &arguments.change, display).await
}

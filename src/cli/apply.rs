//! `enlist apply`.

use std::path::PathBuf;

use super::flags::{ApplyFlags, PlaybookFlags};
use super::{CommandResult, Display, saved, session};

/// Show a playbook's plan, ask for confirmation, and apply it
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  enlist apply site.yml -i inventory.toml -l node6\n  enlist apply --plan scaleup.plan"
)]
pub struct Arguments {
    /// An Ansible playbook
    #[arg(required_unless_present = "plan")]
    playbook: Option<PathBuf>,

    /// Apply a plan saved with --out; it is refused if anything in it has changed since
    #[arg(long, value_name = "FILE", conflicts_with = "playbook")]
    plan: Option<PathBuf>,

    #[command(flatten)]
    change: ApplyFlags,

    #[command(flatten)]
    run: PlaybookFlags,
}

pub async fn run(mut arguments: Arguments, display: Display) -> CommandResult {
    arguments.run.hosts.trust_unless_checking(&arguments.change);
    if let Some(file) = &arguments.plan {
        return saved::apply(file, &arguments.run, &arguments.change, display).await;
    }
    let job = arguments.run.job(arguments.playbook.as_deref())?;
    session::change(job, &arguments.run, &arguments.change, display).await
}

//! `enlist plan`.

use std::path::PathBuf;

use super::exit::Exit;
use super::flags::PlaybookFlags;
use super::scaleup::StageFlags;
use super::session::{self, Session};
use super::{CommandResult, Display, drift, saved};
use crate::engine::Job;
use crate::report::Kind;
use crate::review::PlanCommand;
use crate::source::InputErrors;

/// Read the hosts and show what would change, without changing anything
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  enlist plan -i inventory.toml\n  enlist plan site.yml -i inventory.toml --out site.plan"
)]
pub struct Arguments {
    /// An Ansible playbook [default: the scale-up]
    playbook: Option<PathBuf>,

    /// List each task with the arguments that can be rendered, without connecting to any host
    #[arg(long)]
    offline: bool,

    /// Show how the hosts in `nodes` have drifted from what a scale-up would set up
    #[arg(
        long,
        conflicts_with_all = ["playbook", "offline", "out", "allow_commands", "prepare_only", "reset_failed"]
    )]
    existing: bool,

    /// Save the plan for `enlist show` and `enlist apply --plan`
    #[arg(short, long, value_name = "FILE", conflicts_with = "offline")]
    out: Option<PathBuf>,

    /// Exit with status 3 if changes are pending
    #[arg(long, conflicts_with = "offline")]
    detailed_exitcode: bool,

    #[command(flatten)]
    stage: StageFlags,

    #[command(flatten)]
    pub run: PlaybookFlags,
}

impl Arguments {
    pub fn job(&mut self) -> Result<Job, InputErrors> {
        self.stage.add_to(&mut self.run);
        self.run.job(self.playbook.as_deref())
    }
}

pub async fn run(mut arguments: Arguments, display: Display) -> CommandResult {
    if arguments.existing {
        return drift::plan(&arguments.run, arguments.detailed_exitcode, display).await;
    }
    let destination = arguments.out.as_deref().map(saved::begin).transpose()?;
    let job = arguments.job()?;
    if let Some(destination) = destination {
        let mut session = Session::start(job, &arguments.run, display).await?;
        let saving = (PlanCommand::Plan, destination);
        return saved::save(&mut session, saving, &arguments.run, arguments.detailed_exitcode)
            .await;
    }
    if arguments.offline {
        let outcome = session::run_offline(&job).await?;
        session::report(&job, &outcome, Kind::Offline, display).print(display.format);
        return Ok(Exit::of(&outcome));
    }
    Ok(Session::start(job, &arguments.run, display).await?.plan(arguments.detailed_exitcode).await)
}

//! `enlist graph`.

use std::path::PathBuf;

use super::exit::Exit;
use super::flags::PlaybookFlags;
use super::{CommandResult, Display};
use crate::report::graph;
use crate::review::Outline;
use crate::secrets::KnownSecrets;

/// Show the order of a playbook's tasks as text, DOT, Mermaid or SVG
#[derive(clap::Args)]
#[command(after_help = "Example:\n  enlist graph -i inventory.toml --format svg > graph.svg")]
pub struct Arguments {
    /// An Ansible playbook [default: the scale-up]
    playbook: Option<PathBuf>,

    #[command(flatten)]
    run: PlaybookFlags,
}

pub fn run(arguments: &Arguments, display: Display) -> CommandResult {
    let job = arguments.run.job(arguments.playbook.as_deref())?;
    graph::print(&Outline::of(&job, &KnownSecrets::default().mask()), display.format)?;
    Ok(Exit::Done)
}

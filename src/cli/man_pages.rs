//! `enlist man-pages`, for those who package enlist.

use std::path::PathBuf;

use clap::CommandFactory;

use super::exit::Exit;
use super::{Cli, CommandResult};
use crate::source::inputs;

/// Write a man page for each command
#[derive(clap::Args)]
#[command(hide = true, after_help = "Example:\n  enlist man-pages ~/.local/share/man/man1")]
pub struct Arguments {
    /// The directory, which is created if needed
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

pub fn run(Arguments { folder }: &Arguments) -> CommandResult {
    let written = std::fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(Cli::command(), folder));
    written.map_err(|error| inputs::unwritable(folder, &error))?;
    Ok(Exit::Done)
}

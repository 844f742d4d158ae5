//! `enlist show`.

use std::path::PathBuf;

use super::exit::Exit;
use super::{CommandResult, Display};
use crate::report::Report;
use crate::review::{Log, Stored};
use crate::source::InputError;

/// Show a saved plan or the log of a run
#[derive(clap::Args)]
#[command(after_help = "Example:\n  enlist show scaleup.plan --format markdown")]
pub struct Arguments {
    /// A plan saved with --out, or a log [default: the log of your last run]
    file: Option<PathBuf>,
}

pub fn run(arguments: Arguments, display: Display) -> CommandResult {
    let file = arguments.file.or_else(Log::latest).ok_or_else(|| {
        InputError::new("no run has been logged yet").hint("give the path of a saved plan or a log")
    })?;
    let report = Report::new(Stored::open(&file)?.into_document(), display.verbosity);
    Report { is_stored: true, ..report }.print(display.format);
    Ok(Exit::Done)
}

//! `enlist completions`.

use clap::CommandFactory;
use clap_complete::Shell;

use super::exit::Exit;
use super::{Cli, Ending};
use crate::report::output;

/// Print the script that completes enlist's commands and flags in a shell
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  enlist completions bash >~/.local/share/bash-completion/completions/enlist"
)]
pub struct Arguments {
    /// The shell that will read it
    shell: Shell,
}

pub fn run(Arguments { shell }: &Arguments) -> Ending {
    let mut script = Vec::new();
    clap_complete::generate(*shell, &mut Cli::command(), "enlist", &mut script);
    output::stdout(&String::from_utf8_lossy(&script));
    Ok(Exit::Done)
}

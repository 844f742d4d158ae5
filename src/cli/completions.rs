//! `enlist completions`.

use clap::CommandFactory;
use clap_complete::Shell;

use super::exit::Exit;
use super::{Cli, CommandResult};
use crate::report::output;

/// Print a shell completion script
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  enlist completions bash >~/.local/share/bash-completion/completions/enlist"
)]
pub struct Arguments {
    /// The shell to generate it for
    shell: Shell,
}

pub fn run(Arguments { shell }: &Arguments) -> CommandResult {
    let mut script = Vec::new();
    clap_complete::generate(*shell, &mut Cli::command(), "enlist", &mut script);
    output::stdout(&String::from_utf8_lossy(&script));
    Ok(Exit::Done)
}

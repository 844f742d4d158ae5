//! `enlist init`.

use std::path::PathBuf;

use super::exit::Exit;
use super::{CommandResult, Display};
use crate::report::templates::print_written;
use crate::{project, scaffold};

/// Create a project with an inventory, enlist.toml, an example template and schemas for editors
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  enlist init cluster\n  enlist plan -i cluster/inventory.toml --offline"
)]
pub struct Arguments {
    /// The directory, which is created if needed; existing files are never overwritten
    #[arg(value_name = "DIR")]
    folder: PathBuf,

    /// Write only schemas/, for an existing project
    #[arg(long)]
    schemas: bool,
}

pub fn run(Arguments { folder, schemas }: &Arguments, display: Display) -> CommandResult {
    let (files, then) = if *schemas {
        (
            scaffold::schemas()?,
            "docs/guides/customize.md says how to point an editor at them.".to_owned(),
        )
    } else {
        let inventory = folder.join("inventory.toml");
        let then = format!(
            "Put your hosts in {}, and pass that file to `enlist plan -i`.",
            inventory.display()
        );
        (scaffold::project(folder)?, then)
    };
    project::create_all(folder, &files)?;
    print_written(folder, &files, &then, display.format);
    Ok(Exit::Done)
}

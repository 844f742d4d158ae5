//! `enlist init`.

use std::ops::ControlFlow;
use std::path::PathBuf;

use super::exit::Exit;
use super::flags::RunFlags;
use super::{CommandResult, Display, import};
use crate::report::templates::print_written;
use crate::{project, scaffold};

/// Create a project with an inventory, enlist.toml, an example template and schemas for editors
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  enlist init cluster --from cp1.example.test\n  enlist init cluster"
)]
#[command(mut_args = import::without_an_inventory)]
pub struct Arguments {
    /// The directory, which is created if needed; existing files are never overwritten
    #[arg(value_name = "DIR")]
    folder: PathBuf,

    /// Write only schemas/, for an existing project
    #[arg(long)]
    schemas: bool,

    /// Import the inventory from the cluster of this control-plane host
    #[arg(long, value_name = "HOST", conflicts_with = "schemas")]
    from: Option<String>,

    #[command(flatten)]
    run: RunFlags,
}

pub async fn run(
    Arguments { folder, schemas, from, run }: &Arguments,
    display: Display,
) -> CommandResult {
    let (files, then) = if *schemas {
        (
            scaffold::schemas()?,
            "docs/guides/customize.md says how to point an editor at them.".to_owned(),
        )
    } else if let Some(host) = from {
        let imported = match import::inventory_of(host, run, display).await? {
            ControlFlow::Continue(text) => text,
            ControlFlow::Break(exit) => return Ok(exit),
        };
        let inventory = folder.join("inventory.toml");
        let then = format!(
            "Compare it with the cluster: enlist status -i {}{}",
            inventory.display(),
            run.target_flags()
        );
        (scaffold::project(folder, Some(&imported))?, then)
    } else {
        let inventory = folder.join("inventory.toml");
        let then = format!(
            "Put your hosts in {}, and pass that file to `enlist plan -i`.",
            inventory.display()
        );
        (scaffold::project(folder, None)?, then)
    };
    project::create_all(folder, &files)?;
    print_written(folder, &files, &then, display.format);
    Ok(Exit::Done)
}

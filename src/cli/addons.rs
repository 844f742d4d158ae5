//! `enlist addons`.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::json;

use super::exit::Exit;
use super::flags::RunFlags;
use super::{CommandResult, Display, survey};
use crate::kube::api::object::check_name;
use crate::kube::api::release::Addon;
use crate::report::{self, Kind};
use crate::source::InputError;

/// List the cluster's Helm releases, each with its state
#[derive(clap::Args)]
#[command(after_help = "Example:\n  enlist addons -i inventory.toml")]
#[command(mut_args = super::flags::without_diffs)]
pub struct Arguments {
    /// List only the releases in this namespace
    #[arg(short, long)]
    namespace: Option<String>,

    #[command(flatten)]
    run: RunFlags,
}

pub async fn run(arguments: Arguments, display: Display) -> CommandResult {
    #[derive(Deserialize)]
    struct Listing {
        addons: Vec<Addon>,
    }
    arguments.namespace.as_deref().map(check_name).transpose().map_err(InputError::new)?;
    let inventory = Arc::new(arguments.run.hosts.inventory()?);
    let task = json!({ "helm_info": { "namespace": arguments.namespace } });
    let mut session = survey::start_asking(&inventory, &arguments.run, display, task).await?;
    let Some(outcome) = session.run(Kind::Plan).await else { return Ok(Exit::Interrupted) };
    let addons = survey::answer(&outcome).map(|Listing { addons }| addons);
    report::addons::print(&session.job, &outcome, addons.as_deref(), display.format);
    Ok(Exit::of(&outcome))
}

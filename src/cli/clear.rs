//! `enlist clear`.

use std::sync::Arc;

use serde_json::json;

use super::flags::{ApplyFlags, RunFlags};
use super::{Display, Ending, session, targets};
use crate::playbook::PlaybookFile;
use crate::source::{InputError, InputErrors};

/// Undo the scale-up on hosts that are no members, so that a failed install can start again
#[derive(clap::Args)]
#[command(after_help = "Example:\n  enlist clear node6 -i inventory.toml")]
pub struct Arguments {
    /// Hosts of the inventory
    #[arg(required = true, value_name = "HOST")]
    names: Vec<String>,

    /// Also undo what your other playbooks changed, and changes whose playbook is not recorded
    #[arg(long)]
    all: bool,

    /// Leave out these steps of the clean-up: firewall, settings, packages or services
    #[arg(long, value_name = "TAGS", value_delimiter = ',')]
    skip_tags: Vec<String>,

    /// Also remove docker and containerd, whoever installed them, with all images and containers
    #[arg(long)]
    remove_runtime: bool,

    #[command(flatten)]
    change: ApplyFlags,

    #[command(flatten)]
    run: RunFlags,
}

pub async fn run(mut arguments: Arguments, display: Display) -> Ending {
    arguments.run.hosts.trust_unless_checking(&arguments.change);
    let inventory = Arc::new(arguments.run.hosts.inventory()?);
    targets::check(&arguments.names, &inventory, &arguments.run)?;
    let (mut hosts, mut errors) = (Vec::new(), InputErrors::default());
    for name in &arguments.names {
        hosts.extend(errors.keep(targets::find(&inventory, name).ok_or_else(|| {
            let known = targets::workers(&inventory).map(|host| inventory.name(host));
            InputError::new(format!("the inventory has no host `{name}`")).suggest(name, known)
        })));
    }
    errors.or(())?;
    let names: Vec<&str> = hosts.iter().map(|host| inventory.name(*host)).collect();
    let variables = json!({ "clearing": {
        "hosts": names,
        "all": arguments.all,
        "remove_runtime": arguments.remove_runtime,
    }});
    let playbook = PlaybookFile::built_in("clear.yml", include_str!("../../playbooks/clear.yml"));
    let job = arguments.run.job_skipping(
        &arguments.skip_tags,
        inventory,
        &playbook,
        &hosts,
        &variables,
    )?;
    session::change(job, &arguments.run, &arguments.change, display).await
}

//! `enlist scaleup`.

use std::path::PathBuf;

use super::flags::{ApplyFlags, RunFlags};
use super::{Display, Ending, session};
use crate::inventory::Inventory;
use crate::source::{InputError, InputErrors, did_you_mean};

/// Prepare the hosts in `new_nodes` and join them to the cluster
#[derive(clap::Args)]
#[command(after_help = "Example:\n  enlist scaleup -i inventory.toml")]
pub struct Arguments {
    /// Your own playbook, in place of the shipped one
    #[arg(long, value_name = "FILE")]
    playbook: Option<PathBuf>,

    #[command(flatten)]
    stage: StageFlags,

    #[command(flatten)]
    change: ApplyFlags,

    #[command(flatten)]
    run: RunFlags,
}

/// Each sets a variable of the same name, so that a playbook of the operator's can honour it too.
#[derive(clap::Args)]
pub struct StageFlags {
    /// Do everything up to the join, and leave that for a later run
    #[arg(long)]
    prepare_only: bool,

    /// Reset a host that a failed join left half-joined, and join it afresh
    #[arg(long)]
    reset_failed: bool,

    /// Join with no taint and no probe pod, and release a node that is still held
    #[arg(long)]
    skip_proof: bool,
}

impl StageFlags {
    pub fn add_to(&self, run: &mut RunFlags) {
        let flags = [
            ("prepare_only", self.prepare_only),
            ("reset_failed", self.reset_failed),
            ("skip_proof", self.skip_proof),
        ];
        let given = flags.into_iter().filter(|(_, is_given)| *is_given);
        run.extra_vars.extend(given.map(|(name, _)| serde_json::json!({ name: true }).to_string()));
    }
}

pub async fn run(mut arguments: Arguments, display: Display) -> Ending {
    arguments.stage.add_to(&mut arguments.run);
    let job = arguments.run.job(arguments.playbook.as_deref())?;
    session::change(job, &arguments.run, &arguments.change, display).await
}

/// What the shipped playbook needs of an inventory.
pub fn check_inventory(inventory: &Inventory) -> Result<(), InputErrors> {
    let mut errors = InputErrors::default();
    for (group, role) in
        [("new_nodes", "machine to add"), ("control_plane", "control-plane host of the cluster")]
    {
        let error = match (inventory.members(group), inventory.group_span(group)) {
            (Some([_, ..]), _) => continue,
            (_, Some(span)) => span.error(format!("the group `{}` is empty", span.text())),
            (_, None) => InputError {
                span: did_you_mean(group, inventory.groups())
                    .and_then(|close| inventory.group_span(close))
                    .cloned(),
                ..InputError::new(format!("the inventory has no group `{group}`"))
            },
        };
        errors.push(error.hint(format!("list a {role} as `[{group}.hosts.\"NAME\"]`")));
    }
    let members = |group| inventory.members(group).unwrap_or_default();
    for host in members("new_nodes").iter().filter(|host| members("control_plane").contains(host)) {
        let error = inventory.host_span(*host).error(format!(
            "{} is both a new node and a control-plane host",
            inventory.name(*host)
        ));
        errors.push(error.hint("take it out of `new_nodes`"));
    }
    errors.or(())
}

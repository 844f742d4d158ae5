//! `enlist scaleup`.

use std::path::PathBuf;

use super::flags::{ApplyFlags, PlaybookFlags, RunFlags};
use super::{CommandResult, Display, session};
use crate::host::journal::Origin;
use crate::inventory::{CONTROL_PLANE_NAMES, Inventory, NEW_CONTROL_PLANE};
use crate::report::diagnostic;
use crate::source::{InputError, InputErrors, did_you_mean};

/// Prepare the hosts in `new_nodes` and `new_control_plane`, and join them to the cluster
#[derive(clap::Args)]
#[command(after_help = "Example:\n  enlist scaleup -i inventory.toml")]
pub struct Arguments {
    /// Run this playbook instead of the shipped one
    #[arg(long, value_name = "FILE")]
    playbook: Option<PathBuf>,

    #[command(flatten)]
    stage: StageFlags,

    #[command(flatten)]
    change: ApplyFlags,

    #[command(flatten)]
    run: PlaybookFlags,
}

/// Each sets a variable of the same name, so that a playbook of the operator's can honour it too.
#[derive(clap::Args)]
pub struct StageFlags {
    /// Prepare the hosts, and leave the join for a later run
    #[arg(long)]
    prepare_only: bool,

    /// Reset a host that a failed join left half-joined, and join it again
    #[arg(long)]
    reset_failed: bool,

    /// Join without the taint and the probe pod, and release any node that is still unproven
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

pub async fn run(mut arguments: Arguments, display: Display) -> CommandResult {
    arguments.run.hosts.trust_unless_checking(&arguments.change);
    arguments.stage.add_to(&mut arguments.run);
    let mut job = arguments.run.job(arguments.playbook.as_deref())?;
    job.origin = Origin::ScaleUp;
    session::change(job, &arguments.run, &arguments.change, display).await
}

/// Checks that the inventory has the groups that the shipped playbook needs.
pub fn check_inventory(inventory: &Inventory) -> Result<(), InputErrors> {
    let mut errors = InputErrors::default();
    let needed: [(&str, &[&str], &str); 2] = [
        ("new_nodes", &["new_nodes"], "machine to add"),
        ("control_plane", &CONTROL_PLANE_NAMES, "control-plane host of the cluster"),
    ];
    for (group, names, role) in needed {
        let error = match (inventory.members(group), inventory.group_span(group)) {
            (Some([_, ..]), _) => continue,
            _ if group == "new_nodes" && !inventory.new_hosts().is_empty() => continue,
            (_, Some(span)) => span.error(format!("the group `{}` is empty", span.text())),
            (_, None) => InputError {
                span: (names.iter().find_map(|name| did_you_mean(name, inventory.groups())))
                    .and_then(|close| inventory.group_span(close))
                    .or(inventory.group_span("new_nodes"))
                    .or(inventory.hosts().next().map(|host| inventory.host_span(host)))
                    .cloned(),
                ..InputError::new(format!("the inventory has no group `{group}`"))
            },
        };
        errors.push(error.hint(format!("list a {role} in the group `{}`", names.join("` or `"))));
    }
    let members = |group| inventory.members(group).unwrap_or_default();
    let is_control_plane =
        |host| ["control_plane", NEW_CONTROL_PLANE].map(members).iter().any(|it| it.contains(host));
    for host in members("new_nodes").iter().filter(|host| is_control_plane(host)) {
        let error = inventory.host_span(*host).error(format!(
            "{} is both a new node and a control-plane host",
            inventory.name(*host)
        ));
        errors.push(error.hint("take it out of `new_nodes`"));
    }
    let warnings =
        errors.keep(inventory.check_new_nodes_are_linked(&crate::settings::vocabulary()));
    diagnostic::warn(&warnings.unwrap_or_default());
    errors.or(())
}

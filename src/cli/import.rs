//! `enlist import`.

use std::ops::ControlFlow;

use serde_json::json;

use super::exit::Exit;
use super::flags::RunFlags;
use super::rollout::Started;
use super::session::Session;
use super::{CommandResult, Display};
use crate::inventory::Inventory;
use crate::kube::import::{self, Origin};
use crate::kube::survey::{self, HostReport};
use crate::playbook::PlaybookFile;
use crate::report::{self, Format, Kind, output};
use crate::source::{InputError, Source};

/// Print an inventory of the cluster that a control-plane host belongs to
#[derive(clap::Args)]
#[command(after_help = "Example:\n  enlist import cp1.example.test -u ops > inventory.toml")]
#[command(mut_args = without_an_inventory)]
pub struct Arguments {
    /// A control-plane host, as `HOST` or `USER@HOST`
    host: String,

    #[command(flatten)]
    run: RunFlags,
}

/// Hides the flags that are about an inventory or a playbook.
pub fn without_an_inventory(flag: clap::Arg) -> clap::Arg {
    const IDLE: [&str; 9] = [
        "inventories",
        "limit",
        "allow_inventory_commands",
        "extra_vars",
        "forks",
        "diff",
        "show_private_diffs",
        "gather_timeout",
        "task_timeout",
    ];
    let id = flag.get_id().as_str();
    let is_idle = IDLE.contains(&id) || id.contains("vault");
    flag.hide(is_idle)
}

pub async fn run(arguments: Arguments, display: Display) -> CommandResult {
    let text = match inventory_of(&arguments.host, &arguments.run, display).await? {
        ControlFlow::Continue(text) => text,
        ControlFlow::Break(exit) => return Ok(exit),
    };
    match display.format {
        Format::Json => {
            output::json(&json!({ "version": crate::review::VERSION, "inventory": text }))
        }
        _ => output::stdout(&output::inert(&text)),
    }
    Ok(Exit::Done)
}

pub async fn inventory_of(given: &str, flags: &RunFlags, display: Display) -> Started<String> {
    let (user, host) = given
        .rsplit_once('@')
        .map_or((flags.connection.user.as_deref(), given), |(user, host)| (Some(user), host));
    let is_plain = |word: &str| {
        !word.is_empty()
            && !word.starts_with('-')
            && word.chars().all(|c| c.is_alphanumeric() || "-._:".contains(c))
    };
    if !is_plain(host) || user.is_some_and(|user| user.is_empty() || user.contains(['{', '\n'])) {
        let error = InputError::new(format!("`{}` is not a valid host", given.escape_debug()));
        return Err(error.hint("give one name or address, as you would to ssh").into());
    }
    if !flags.hosts.inventories.is_empty() || flags.hosts.limit.is_some() {
        return Err(InputError::new("this command reads no inventory")
            .hint("leave out -i and --limit")
            .into());
    }
    let mut variables = Vec::from_iter(user.map(|user| ("ansible_user", user.into())));
    variables.extend(
        flags
            .connection
            .private_key
            .as_deref()
            .map(|key| ("ansible_ssh_private_key_file", key.into())),
    );
    let own = String::from_iter(
        variables.iter().map(|(name, value): &(_, toml_edit::Value)| format!("{name} = {value}\n")),
    );
    let listed = format!("[control_plane.hosts.{}]\n{own}", toml_edit::Key::new(host));
    let inventory = Inventory::from_text(&Source::new("HOST.toml", &listed))?;
    let hosts = Vec::from_iter(inventory.hosts());
    let names =
        json!({ "surveyed_hosts": Vec::from_iter(hosts.iter().map(|host| inventory.name(*host))) });
    let job =
        flags.job_without_a_project(inventory, &PlaybookFile::shipped("overview.yml")?, &names)?;

    let mut session = Session::start(job, flags, display).await?;
    let Some(outcome) = session.run(Kind::Plan).await else {
        return Ok(ControlFlow::Break(Exit::Interrupted));
    };
    let Some(cluster) = survey::overview(&outcome) else {
        report::status::print(&session.job, &outcome, None, display.format, false);
        return Ok(ControlFlow::Break(Exit::of(&outcome).max(Exit::Unreachable)));
    };
    let node = hosts.iter().find_map(|host| HostReport::of(&outcome, *host)?.status.node);
    Ok(ControlFlow::Continue(import::inventory(
        &cluster,
        &Origin { host, node: node.as_deref(), variables },
    )))
}

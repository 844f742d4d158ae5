//! `enlist inventory`.

use std::path::PathBuf;

use super::exit::Exit;
use super::flags::HostFlags;
use super::{CommandResult, Display, hosts};
use crate::inventory::{ExtraVars, HostId, Inventory, Sources};
use crate::report::{diagnostic, explanation, output};
use crate::source::InputError;

/// Show an inventory as enlist reads it
#[derive(clap::Args)]
#[command(after_help = "Example:\n  enlist inventory -i hosts.ini --host node6 --explain node_ip")]
pub struct Arguments {
    #[command(flatten)]
    view: View,

    /// With --host, show where this variable is defined and which definition wins
    #[arg(long, value_name = "VARIABLE", requires = "host", conflicts_with_all = ["list", "graph", "to"])]
    explain: Option<String>,

    /// Also read the group_vars and host_vars in this directory, as a playbook there would
    /// [default: the current directory, as in Ansible; none with --explain]
    #[arg(long, value_name = "DIR")]
    playbook_dir: Option<PathBuf>,

    #[command(flatten)]
    hosts: HostFlags,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct View {
    /// Print the same JSON as `ansible-inventory --list`
    #[arg(long)]
    list: bool,

    /// Print the groups and their hosts as a tree
    #[arg(long, value_name = "GROUP", num_args = 0..=1, default_missing_value = "all")]
    graph: Option<String>,

    /// Print one host's variables as JSON
    #[arg(long)]
    host: Option<String>,

    /// Convert the whole inventory to this format
    #[arg(long, value_name = "FORMAT", value_parser = ["toml"], conflicts_with = "limit")]
    to: Option<String>,
}

pub fn run(arguments: Arguments, display: Display) -> CommandResult {
    let Arguments { hosts: flags, view, explain, playbook_dir } = arguments;
    // A listing must match Ansible's, whereas --explain shows what a run would use.
    let sources = Sources { completes_groups: explain.is_some(), ..flags.sources()? };
    let mut inventory = hosts::load(&sources)?;
    if let Some(folder) = playbook_dir.or(explain.is_none().then(PathBuf::new)) {
        inventory.read_variables_in(&folder)?;
        diagnostic::warn(&inventory.take_warnings());
    }
    let none = ExtraVars::default();
    diagnostic::warn(&inventory.misspellings(&crate::settings::vocabulary(), &none, &[]));
    let limit = flags.limit(&inventory)?;
    match (view, explain) {
        (View { graph: Some(group), .. }, _) => {
            output::stdout(&output::inert(&inventory.to_graph(&group, limit.as_deref())?))
        }
        (View { to: Some(_), .. }, _) => {
            output::stdout(&inventory.to_toml()?);
            diagnostic::warn(&inventory.left_out_of_toml());
        }
        (View { host: Some(name), .. }, None) => {
            output::json(&inventory.to_host_json(find(&inventory, &name)?));
        }
        (View { host: Some(name), .. }, Some(variable)) => {
            let host = find(&inventory, &name)?;
            inventory.translate(&none);
            let known = inventory.variables(host);
            if !known.contains_key(variable.as_str())
                && inventory.variable(host, &variable).is_none()
            {
                let error =
                    InputError::new(format!("the inventory does not set `{variable}` for {name}"));
                return Err(error.suggest(&variable, known.into_keys()).into());
            }
            explanation::print(&inventory, host, &variable, display.format);
        }
        _ => output::json(&inventory.to_list_json(limit.as_deref())),
    }
    Ok(Exit::Done)
}

fn find(inventory: &Inventory, name: &str) -> Result<HostId, InputError> {
    inventory.find(name).ok_or_else(|| {
        let names = inventory.hosts().map(|host| inventory.name(host));
        InputError::new(format!("the inventory has no host `{name}`")).suggest(name, names)
    })
}

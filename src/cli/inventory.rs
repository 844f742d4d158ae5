//! `enlist inventory`.

use super::Ending;
use super::exit::Exit;
use super::flags::HostFlags;
use crate::report::output;
use crate::source::InputError;

/// Show an inventory as enlist reads it
#[derive(clap::Args)]
#[command(after_help = "Example:\n  enlist inventory -i inventory.toml --graph")]
pub struct Arguments {
    #[command(flatten)]
    hosts: HostFlags,

    #[command(flatten)]
    view: View,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct View {
    /// The JSON that `ansible-inventory --list` prints
    #[arg(long)]
    list: bool,

    /// The groups and their hosts as a tree
    #[arg(long, value_name = "GROUP", num_args = 0..=1, default_missing_value = "all")]
    graph: Option<String>,

    /// One host's variables, as JSON
    #[arg(long)]
    host: Option<String>,

    /// The whole inventory in this format
    #[arg(long, value_name = "FORMAT", value_parser = ["toml"], conflicts_with = "limit")]
    to: Option<String>,
}

pub fn run(Arguments { hosts, view }: &Arguments) -> Ending {
    let inventory = hosts.inventory()?;
    let limit = hosts.limit(&inventory)?;
    match view {
        View { graph: Some(group), .. } => {
            output::stdout(&inventory.to_graph(group, limit.as_deref())?)
        }
        View { to: Some(_), .. } => output::stdout(&inventory.to_toml()?),
        View { host: Some(name), .. } => {
            let host = inventory.find(name).ok_or_else(|| {
                let names = inventory.hosts().map(|host| inventory.name(host));
                InputError::new(format!("the inventory has no host `{name}`")).suggest(name, names)
            })?;
            output::json(&inventory.to_host_json(host));
        }
        View { .. } => output::json(&inventory.to_list_json(limit.as_deref())),
    }
    Ok(Exit::Done)
}

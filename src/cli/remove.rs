//! `enlist remove`.

use std::sync::Arc;

use clap::value_parser;
use indexmap::IndexMap;
use serde_json::json;

use super::exit::Exit;
use super::flags::{ApplyFlags, RunFlags};
use super::survey::{self, Cluster};
use super::{Display, Ending, session, targets};
use crate::cluster::node;
use crate::engine::Outcome;
use crate::inventory::{HostId, Inventory};
use crate::playbook::PlaybookFile;
use crate::report::Kind;
use crate::source::{InputError, InputErrors};

/// Drain nodes, delete them from the cluster, and clear their hosts
#[derive(clap::Args)]
#[command(after_help = "Example:\n  enlist remove node6 -i inventory.toml --delete-local-data")]
pub struct Arguments {
    /// Hosts of the inventory, or names of Nodes
    #[arg(required = true, value_name = "NODE")]
    names: Vec<String>,

    /// The machines are gone: use only the control plane, and skip their clean-up
    #[arg(long)]
    dead: bool,

    /// Evict only the pods with these labels
    #[arg(long, value_name = "SELECTOR", value_parser = selector)]
    pod_selector: Option<String>,

    /// Also evict pods that no controller would replace
    #[arg(long)]
    force: bool,

    /// Also evict pods with an emptyDir, whose data is lost
    #[arg(long, visible_alias = "delete-emptydir-data")]
    delete_local_data: bool,

    /// The time that each pod gets to end [default: the pod's own]
    #[arg(long, value_name = "SECONDS")]
    grace_period: Option<u32>,

    /// When to give a drain up
    #[arg(long, value_name = "SECONDS", default_value_t = 300, value_parser = value_parser!(u32).range(1..))]
    drain_timeout: u32,

    /// Also remove docker and containerd, whoever installed them, with all images and containers
    #[arg(long, conflicts_with = "dead")]
    remove_runtime: bool,

    #[command(flatten)]
    change: ApplyFlags,

    #[command(flatten)]
    run: RunFlags,
}

fn selector(text: &str) -> Result<String, &'static str> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_./=!,() ".contains(c);
    let is_selector = !text.trim().is_empty() && text.chars().all(is_allowed);
    is_selector.then(|| text.to_owned()).ok_or("a selector is like app=web,tier!=db")
}

pub async fn run(mut arguments: Arguments, display: Display) -> Ending {
    arguments.run.hosts.trust_unless_checking(&arguments.change);
    let (flags, names) = (&arguments.run, &arguments.names);
    let inventory = Arc::new(flags.hosts.inventory()?);
    targets::check(names, &inventory, flags)?;
    let named: Vec<HostId> =
        names.iter().filter_map(|name| targets::find(&inventory, name)).collect();
    // Only the hosts themselves can tell which of them is the Node of some other name.
    let asked = match (arguments.dead, named.len() == names.len()) {
        (true, _) => Vec::new(),
        (false, true) => named.clone(),
        (false, false) => targets::workers(&inventory).collect(),
    };
    let mut session = survey::start(&inventory, &asked, flags, display).await?;
    let Some(mut outcome) = session.run(Kind::Plan).await else { return Ok(Exit::Interrupted) };
    let is_silent = |host: &HostId| !arguments.dead && survey::standing(&outcome, *host).is_none();
    let has_silent_host = named.iter().any(is_silent);
    let Some((control_plane, cluster)) =
        survey::cluster(&outcome).filter(|_| !has_silent_host && !outcome.interrupted)
    else {
        let hint = "nothing was changed; for a machine that is gone, pass --dead";
        outcome.warnings.extend(survey::cluster(&outcome).map(|_| hint.into()));
        session::report(&session.job, &outcome, Kind::Plan, display).print(display.format);
        return Ok(Exit::of(&outcome).max(Exit::Unreachable));
    };

    let finder = Finder { inventory: &inventory, outcome: &outcome, cluster };
    let (mut nodes, mut errors) = (IndexMap::new(), InputErrors::default());
    for name in names {
        let found = errors.keep(if arguments.dead { finder.dead(name) } else { finder.live(name) });
        nodes.extend(found);
    }
    errors.or(())?;

    // A dead Node needs no line in the inventory, but a run needs a host for it.
    let mut sources = flags.hosts.sources()?;
    sources.paths.extend(
        nodes
            .keys()
            .filter(|host| inventory.find(host).is_none())
            .map(|host| format!("{host},").into()),
    );
    let inventory = Arc::new(sources.load()?);
    let hosts: Vec<HostId> = nodes.keys().filter_map(|host| inventory.find(host)).collect();
    let variables = json!({ "removal": {
        "nodes": nodes,
        "control_plane": inventory.name(control_plane),
        "dead": arguments.dead,
        "pod_selector": arguments.pod_selector,
        "force": arguments.force,
        "delete_local_data": arguments.delete_local_data,
        "grace_period": arguments.grace_period,
        "timeout": arguments.drain_timeout,
        "remove_runtime": arguments.remove_runtime,
    }});
    let playbook = PlaybookFile::built_in("remove.yml", include_str!("../../playbooks/remove.yml"));
    session.turn_to(flags.job_on(inventory, &playbook, &hosts, &variables)?).await?;
    session::carry_out(session, &arguments.change).await
}

/// Turns what the operator typed into the name of a host and that of its Node.
struct Finder<'a> {
    inventory: &'a Inventory,
    outcome: &'a Outcome,
    cluster: Cluster,
}

impl Finder<'_> {
    fn live(&self, name: &str) -> Result<(String, String), InputError> {
        let wanted = self.worker_name(name)?;
        let standings = targets::workers(self.inventory)
            .filter_map(|host| Some((host, survey::standing(self.outcome, host)?)));
        let named = targets::find(self.inventory, name);
        // After a partial removal the Node is gone, and only the host knows that name.
        let is_meant = |host, node: &Option<String>, own: &String| match named {
            Some(named) => named == host,
            None if self.has_node(&wanted) => node.as_ref() == Some(&wanted),
            None => !own.is_empty() && *own == wanted,
        };
        let found: Vec<_> =
            standings.filter(|(host, it)| is_meant(*host, &it.node, &it.name)).collect();
        let (host, standing) = match &found[..] {
            [(host, standing)] => (self.inventory.name(*host), standing),
            [] if self.has_node(&wanted) => {
                let error = InputError::new(format!(
                    "no host of the inventory that answers is the Node {wanted}"
                ));
                return Err(error.hint("list its host, or pass --dead to leave the host as it is"));
            }
            [] => return Err(self.unknown(name)),
            _ => {
                let hosts: Vec<&str> =
                    found.iter().map(|(host, _)| self.inventory.name(*host)).collect();
                return Err(InputError::new(format!(
                    "`{name}` could be any of {}",
                    hosts.join(", ")
                ))
                .hint("name the host"));
            }
        };
        let node = standing.node.as_ref().unwrap_or(&standing.name);
        if standing.is_control_plane {
            return Err(targets::control_plane_refusal(host));
        }
        if standing.is_foreign {
            return Err(InputError::new(format!("{host} is a node of another cluster"))
                .hint("use that cluster's inventory"));
        }
        if standing.node.is_none() && self.has_node(node) {
            let error =
                InputError::new(format!("the Node {node} is another machine than the host {host}"));
            return Err(error.hint(format!("`enlist clear {host}` cleans the host, and `enlist remove --dead {node}` deletes the Node")));
        }
        Ok((host.to_owned(), node.clone()))
    }

    /// A host that cannot be asked is matched by what the inventory says of it.
    fn dead(&self, name: &str) -> Result<(String, String), InputError> {
        let Some(host) = targets::find(self.inventory, name) else {
            let node = self.worker_name(name)?;
            return if self.has_node(&node) {
                Ok((node.clone(), node))
            } else {
                Err(self.unknown(name))
            };
        };
        let variable = |name| survey::variable::<String>(self.outcome, host, name);
        let own = self.inventory.name(host);
        let address = variable("ansible_host").unwrap_or_else(|| own.to_owned());
        let names = [
            variable("node_name"),
            variable("node_hostname"),
            Some(own.to_owned()),
            Some(address.clone()),
        ];
        let by_name = names
            .into_iter()
            .flatten()
            .filter_map(|it| node::name(&it).ok())
            .find(|it| self.has_node(it));
        let by_address = || {
            self.cluster
                .nodes
                .iter()
                .find(|node| node.addresses.contains(&address))
                .map(|node| node.name.clone())
        };
        let node = by_name.or_else(by_address).ok_or_else(|| {
            let error = InputError::new(format!("no Node has the name or the address of {own}"));
            error.hint("if it is not removed already, give the name that `kubectl get nodes` shows")
        })?;
        Ok((own.to_owned(), self.worker_name(&node)?))
    }

    fn worker_name(&self, name: &str) -> Result<String, InputError> {
        let node = node::name(name).unwrap_or_default();
        if self.cluster.control_plane.contains(&node) {
            return Err(targets::control_plane_refusal(name));
        }
        Ok(node)
    }

    fn has_node(&self, name: &str) -> bool {
        self.cluster.nodes.iter().any(|node| node.name == name)
    }

    fn unknown(&self, name: &str) -> InputError {
        let nodes = self
            .cluster
            .nodes
            .iter()
            .map(|node| &node.name)
            .filter(|node| !self.cluster.control_plane.contains(node));
        let hosts = targets::workers(self.inventory).map(|host| self.inventory.name(host));
        let known: indexmap::IndexSet<&str> = hosts.chain(nodes.map(String::as_str)).collect();
        InputError::new(format!("`{name}` is neither a host of the inventory nor a Node"))
            .suggest(name, known)
    }
}

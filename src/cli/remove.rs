//! `enlist remove`.

use std::ops::ControlFlow;
use std::sync::Arc;

use clap::value_parser;
use indexmap::IndexMap;
use serde_json::json;

use super::exit::Exit;
use super::flags::{RunFlags, TeardownFlags};
use super::session::Session;
use super::{CommandResult, Display, session, survey, targets};
use crate::inventory::HostId;
use crate::kube;
use crate::kube::matching::{Match, NodeMatcher};
use crate::kube::survey::{HostReport, NodeList};
use crate::playbook::PlaybookFile;
use crate::report::Kind;
use crate::review::PlanCommand;
use crate::source::InputErrors;

/// Drain nodes, delete them from the cluster, and clear their hosts
#[derive(clap::Args)]
#[command(after_help = "Example:\n  enlist remove node6 -i inventory.toml --delete-local-data")]
#[command(mut_args = super::flags::without_limit)]
pub struct Arguments {
    /// The nodes to remove, by their names in the inventory or in the cluster
    #[arg(required = true, value_name = "NODE")]
    names: Vec<String>,

    /// Remove nodes whose machines are gone, using only the control plane and skipping the clean-up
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

    /// The time that each pod gets to stop [default: the pod's own]
    #[arg(long, value_name = "SECONDS")]
    grace_period: Option<u32>,

    /// How long a drain may take
    #[arg(long, value_name = "SECONDS", default_value_t = 300, value_parser = value_parser!(u32).range(1..))]
    drain_timeout: u32,

    /// Only reset the node, and leave the host's packages, files and settings as they are
    #[arg(long, conflicts_with_all = ["dead", "all", "remove_runtime"])]
    keep_host: bool,

    /// Also undo what your other playbooks changed, and changes whose playbook is not recorded
    #[arg(long, conflicts_with = "dead")]
    all: bool,

    /// Skip these steps of the clean-up: firewall, settings, packages or services
    #[arg(long, value_name = "TAGS", value_delimiter = ',')]
    skip_tags: Vec<String>,

    /// Also remove docker and containerd, whoever installed them, with all images and containers
    #[arg(long, conflicts_with = "dead")]
    remove_runtime: bool,

    #[command(flatten)]
    change: TeardownFlags,

    #[command(flatten)]
    pub run: RunFlags,
}

fn selector(text: &str) -> Result<String, &'static str> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_./=!,() ".contains(c);
    let is_selector = !text.trim().is_empty() && text.chars().all(is_allowed);
    is_selector.then(|| text.to_owned()).ok_or("a selector is like app=web,tier!=db")
}

pub async fn run(mut arguments: Arguments, display: Display) -> CommandResult {
    let destination = arguments.change.begin(&mut arguments.run)?;
    let session = match arguments.start(display).await? {
        ControlFlow::Continue(session) => session,
        ControlFlow::Break(exit) => return Ok(exit),
    };
    let saving = destination.map(|destination| (PlanCommand::Remove, destination));
    arguments.change.save_or_apply(session, saving, &arguments.run).await
}

/// A host that is gone may have left its name to a successor, so `--dead` is suggested only if no
/// kubelet answers under that name. `alive` has the Nodes whose kubelet does, if that is known.
fn advice_on_silent_hosts(alive: Option<&[String]>) -> String {
    match alive {
        None => "nothing was changed".into(),
        Some([]) => "nothing was changed; for a machine that is gone, pass --dead".into(),
        Some(alive) => format!(
            "nothing was changed. The kubelet of {} is running. If another machine has taken over that name, \
             there is nothing to remove; otherwise fix the login to the host",
            alive.join(", ")
        ),
    }
}

impl Arguments {
    /// Finds the nodes in the cluster. It stops if a host or the cluster does not answer.
    pub async fn start(&self, display: Display) -> Result<ControlFlow<Exit, Session>, InputErrors> {
        let (flags, names) = (&self.run, &self.names);
        let inventory = Arc::new(flags.hosts.inventory()?);
        targets::check(names, &inventory, flags)?;
        let named: Vec<HostId> =
            names.iter().filter_map(|name| kube::hosts::find(&inventory, name)).collect();
        // Only the hosts themselves can tell which of them is the Node of some other name.
        let asked = match (self.dead, named.len() == names.len()) {
            (true, _) => Vec::new(),
            (false, true) => named.clone(),
            (false, false) => kube::hosts::workers(&inventory).collect(),
        };
        let mut session = survey::start(&inventory, &asked, flags, display).await?;
        let Some(outcome) = session.run(Kind::Plan).await else {
            return Ok(ControlFlow::Break(Exit::Interrupted));
        };
        let is_silent = |host: &HostId| !self.dead && HostReport::of(&outcome, *host).is_none();
        let silent: Vec<HostId> = named.iter().copied().filter(is_silent).collect();
        let answer = NodeList::of(&outcome).filter(|_| !outcome.interrupted);
        let answer =
            answer.map(|(host, nodes)| (host, NodeMatcher::new(&inventory, &outcome, nodes)));
        let (control_plane, matcher) = match answer {
            Some(answer) if silent.is_empty() => answer,
            answer => {
                let mut report = session::report(&session.job, &outcome, Kind::Plan, display);
                if let Some((_, matcher)) = answer {
                    let nodes = silent.iter().filter_map(|host| matcher.presumed_node(*host));
                    let alive = survey::alive(&mut session, flags, &Vec::from_iter(nodes)).await;
                    report.document.warnings.push(advice_on_silent_hosts(alive.as_deref()));
                }
                report.print(display.format);
                return Ok(ControlFlow::Break(Exit::of(&outcome).max(Exit::Unreachable)));
            }
        };
        let (mut nodes, mut errors) = (IndexMap::new(), InputErrors::default());
        for name in names {
            let found = if self.dead { matcher.dead(name) } else { matcher.live(name) };
            nodes.extend(errors.keep(found).map(|Match { host, node }| (host, node)));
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
            "dead": self.dead,
            "pod_selector": self.pod_selector,
            "force": self.force,
            "delete_local_data": self.delete_local_data,
            "grace_period": self.grace_period,
            "timeout": self.drain_timeout,
            "keep_host": self.keep_host,
            "all": self.all,
            "remove_runtime": self.remove_runtime,
        }});
        let playbook =
            PlaybookFile::built_in("remove.yml", include_str!("../../playbooks/remove.yml"));
        let job = flags.job_skipping(&self.skip_tags, inventory, &playbook, &hosts, &variables)?;
        session.switch_to(job).await?;
        Ok(ControlFlow::Continue(session))
    }
}

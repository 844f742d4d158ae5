//! What `remove` and `replace` share: their flags, and the variables of `playbooks/remove.yml`.

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::flags::DrainFlags;
use crate::inventory::{HostId, Inventory, Sources};
use crate::kube::gateway::ControlPlane;
use crate::kube::hosts::Role;
use crate::source::InputErrors;

#[derive(clap::Args)]
pub struct RemovalFlags {
    /// Remove nodes whose machines are gone, using only the control plane and skipping the clean-up
    #[arg(long)]
    pub dead: bool,

    /// Evict only the pods with these labels
    #[arg(long, value_name = "SELECTOR", value_parser = selector)]
    pod_selector: Option<String>,

    #[command(flatten)]
    drain: DrainFlags,

    /// Only reset the node, and leave the host's packages, files and settings as they are
    #[arg(long, conflicts_with_all = ["dead", "all", "remove_runtime"])]
    keep_host: bool,

    /// Also undo what your other playbooks changed, and changes whose playbook is not recorded
    #[arg(long, conflicts_with = "dead")]
    all: bool,

    /// Skip these steps of the clean-up: firewall, settings, packages or services
    #[arg(long, value_name = "TAGS", value_delimiter = ',')]
    pub skip_tags: Vec<String>,

    /// Also remove docker and containerd, whoever installed them, with all images and containers
    #[arg(long, conflicts_with = "dead")]
    remove_runtime: bool,

    /// Afterwards, edit the inventory to match, without asking
    #[arg(long, conflicts_with_all = ["check", "out"])]
    pub edit_inventory: bool,
}

fn selector(text: &str) -> Result<String, &'static str> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_./=!,() ".contains(c);
    let is_selector = !text.trim().is_empty() && text.chars().all(is_allowed);
    is_selector.then(|| text.to_owned()).ok_or("a selector is like app=web,tier!=db")
}

/// The name of each leaving host, with that of its Node.
pub type Leaving = IndexMap<String, String>;

impl RemovalFlags {
    /// `successor` is a Node that joins before these leave.
    pub fn variables(&self, nodes: &Leaving, role: Role, successor: Option<&str>) -> Value {
        let mut variables = json!({
            "nodes": nodes,
            "control_plane": role == Role::ControlPlane,
            "successor": successor,
            "dead": self.dead,
            "pod_selector": self.pod_selector,
            "keep_host": self.keep_host,
            "all": self.all,
            "remove_runtime": self.remove_runtime,
        });
        self.drain.variables().into_iter().for_each(|(name, value)| variables[name] = value);
        variables
    }

    /// Returns the way to the cluster while these hosts leave it.
    pub fn gateway(&self, hosts: Vec<HostId>) -> ControlPlane {
        match self.dead {
            true => ControlPlane { dead: hosts, ..ControlPlane::default() },
            false => ControlPlane { leaving: hosts, ..ControlPlane::default() },
        }
    }
}

/// A dead Node needs no line in the inventory, but a run needs a host for it.
pub fn inventory_with(
    mut sources: Sources,
    known: &Inventory,
    nodes: &Leaving,
) -> Result<Inventory, InputErrors> {
    let unlisted = nodes.keys().filter(|host| known.find(host).is_none());
    sources.paths.extend(unlisted.map(|host| format!("{host},").into()));
    sources.load()
}

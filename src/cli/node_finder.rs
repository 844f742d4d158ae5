//! Matches the names given to `enlist remove` with hosts and Nodes.

use super::flags::RunFlags;
use super::session::Session;
use super::survey::{self, Cluster};
use super::targets;
use crate::engine::Outcome;
use crate::inventory::{HostId, Inventory};
use crate::kube::api::node::{self, Identity};
use crate::source::InputError;

/// Turns what the operator typed into the name of a host and that of its Node.
pub(super) struct Finder<'a> {
    pub inventory: &'a Inventory,
    pub outcome: &'a Outcome,
    pub cluster: Cluster,
}

impl Finder<'_> {
    pub fn live(&self, name: &str) -> Result<(String, String), InputError> {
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
                return Err(error.hint(match self.cluster.ready.contains(&wanted) {
                    true => "that Node is Ready, so list its host in the inventory, with an address that answers",
                    false => "list its host, or pass --dead if its machine is gone for good",
                }));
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
        let namesake = [node, &wanted].into_iter().find(|name| self.has_node(name));
        if let (None, Some(node)) = (&standing.node, namesake) {
            let error =
                InputError::new(format!("the Node {node} is another machine than the host {host}"));
            return Err(error.hint(format!(
                "if that machine has replaced this host, the Node has to stay, and `enlist clear {host}` cleans only the old host. \
                 If you mean the machine that is the Node, correct the address of {host} in the inventory"
            )));
        }
        Ok((host.to_owned(), node.clone()))
    }

    /// A host that cannot be asked is matched by what the inventory says of it.
    pub fn dead(&self, name: &str) -> Result<(String, String), InputError> {
        let Some(host) = targets::find(self.inventory, name) else {
            let node = self.worker_name(name)?;
            return if self.has_node(&node) {
                Ok((node.clone(), node))
            } else {
                Err(self.unknown(name))
            };
        };
        let own = self.inventory.name(host);
        let node = self.presumed_node(host).ok_or_else(|| {
            let error = InputError::new(format!("no Node has the name or the address of {own}"));
            error.hint("if it is not removed already, give the name that `kubectl get nodes` shows")
        })?;
        // A successor may have taken the dead host's name, or its address.
        let has_name = |host| self.names(host).contains(&node.name);
        let is_rival = |other: &HostId| {
            has_name(*other) && !has_name(host)
                || self.has_address(*other, node) && !self.has_address(host, node)
        };
        if let Some(other) = targets::workers(self.inventory).find(is_rival) {
            let (name, other) = (&node.name, self.inventory.name(other));
            let error =
                InputError::new(format!("the Node {name} may be the host {other}, and not {own}"));
            return Err(error.hint("take the host that was replaced out of the inventory"));
        }
        Ok((own.to_owned(), self.worker_name(&node.name)?))
    }

    /// What to do about hosts that gave no answer. A host that is gone may have left its name to a
    /// successor, so `--dead` is suggested only if no kubelet answers under that name.
    pub async fn advise_on_silent(
        &self,
        hosts: &[HostId],
        session: &mut Session,
        flags: &RunFlags,
    ) -> String {
        let nodes = hosts.iter().filter_map(|host| self.presumed_node(*host));
        let nodes: Vec<String> = nodes.map(|node| node.name.clone()).collect();
        match survey::alive(session, flags, &nodes).await.as_deref() {
            None => "nothing was changed".into(),
            Some([]) => "nothing was changed; for a machine that is gone, pass --dead".into(),
            Some(alive) => format!(
                "nothing was changed. The kubelet of {} is running. If another machine has taken over that name, \
                 there is nothing to remove; otherwise fix the login to the host",
                alive.join(", ")
            ),
        }
    }

    /// The Node that has one of the host's names, or else its address.
    fn presumed_node(&self, host: HostId) -> Option<&Identity> {
        let nodes = || self.cluster.nodes.iter();
        let by_name = self.names(host).iter().find_map(|name| nodes().find(|it| it.name == *name));
        by_name.or_else(|| nodes().find(|node| self.has_address(host, node)))
    }

    /// The names that the host's Node may have, the most likely first.
    fn names(&self, host: HostId) -> Vec<String> {
        let variable = |name| survey::variable::<String>(self.outcome, host, name);
        let own = self.inventory.name(host).to_owned();
        let names =
            [variable("node_name"), variable("node_hostname"), Some(own), Some(self.address(host))];
        names.into_iter().flatten().filter_map(|name| node::name(&name).ok()).collect()
    }

    fn address(&self, host: HostId) -> String {
        survey::variable(self.outcome, host, "ansible_host")
            .unwrap_or_else(|| self.inventory.name(host).to_owned())
    }

    fn has_address(&self, host: HostId, node: &Identity) -> bool {
        node.addresses.contains(&self.address(host))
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

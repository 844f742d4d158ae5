//! Matches the names given to `enlist remove` with hosts and Nodes.

use super::survey::{self, Cluster};
use super::targets;
use crate::cluster::node;
use crate::engine::Outcome;
use crate::inventory::Inventory;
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
    pub fn dead(&self, name: &str) -> Result<(String, String), InputError> {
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

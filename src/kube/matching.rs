//! Matches a name that an operator gives with one host and one Node.

use indexmap::{IndexMap, IndexSet};

use super::api::node::Identity;
use super::hosts::{self, control_plane_refusal};
use super::membership::MemberStatus;
use super::node_name::normalise;
use super::survey::{self, HostReport, NodeList};
use crate::engine::Outcome;
use crate::inventory::{HostId, Inventory};
use crate::source::InputError;

pub struct NodeMatcher<'a> {
    inventory: &'a Inventory,
    cluster: NodeList,
    workers: IndexMap<HostId, Worker>,
}

/// A host and its Node, by name. The host of a dead Node need not be in the inventory.
#[derive(Debug, PartialEq)]
pub struct Match {
    pub host: String,
    pub node: String,
}

/// What is known about a host of the inventory that is not part of the control plane.
struct Worker {
    name: String,
    /// The address or name that SSH connects to.
    address: String,
    /// The names that its Node may have, with the most likely first.
    node_names: Vec<String>,
    /// It is `None` if the host was not asked, or did not answer.
    status: Option<MemberStatus>,
}

impl Worker {
    fn has_name_of(&self, node: &Identity) -> bool {
        self.node_names.contains(&node.name)
    }

    fn has_address_of(&self, node: &Identity) -> bool {
        node.addresses.contains(&self.address)
    }
}

impl<'a> NodeMatcher<'a> {
    pub fn new(inventory: &'a Inventory, survey: &Outcome, cluster: NodeList) -> Self {
        let worker = |host| {
            let name = inventory.name(host).to_owned();
            let address: String =
                survey::variable(survey, host, "ansible_host").unwrap_or_else(|| name.clone());
            let mut node_names = survey::node_name(survey, host).candidates();
            node_names.extend(normalise(&address));
            let status = HostReport::of(survey, host).map(|report| report.status);
            (host, Worker { name, address, node_names, status })
        };
        Self { inventory, cluster, workers: hosts::workers(inventory).map(worker).collect() }
    }

    /// Matches by what the hosts have said about themselves.
    pub fn live(&self, name: &str) -> Result<Match, InputError> {
        let wanted = self.worker_node_name(name)?;
        let named = self.named_worker(name);
        let is_meant = |worker: &Worker, status: &MemberStatus| match named {
            Some(named) => named.name == worker.name,
            None if self.has_node(&wanted) => status.node.as_ref() == Some(&wanted),
            // After a partial removal the Node is gone, and only the host knows that name.
            None => !status.name.is_empty() && status.name == wanted,
        };
        let found: Vec<(&str, &MemberStatus)> = (self.workers.values())
            .filter_map(|worker| {
                let status = worker.status.as_ref().filter(|status| is_meant(worker, status))?;
                Some((worker.name.as_str(), status))
            })
            .collect();
        let (host, status) = match found[..] {
            [only] => only,
            [] if self.has_node(&wanted) => return Err(self.node_without_host(&wanted)),
            [] => return Err(self.unknown(name)),
            _ => {
                let hosts: Vec<&str> = found.iter().map(|(host, _)| *host).collect();
                let message = format!("`{name}` could be any of {}", hosts.join(", "));
                return Err(InputError::new(message).hint("give the host's name in the inventory"));
            }
        };
        if status.is_control_plane {
            return Err(control_plane_refusal(host));
        }
        if status.is_foreign {
            return Err(InputError::new(format!("{host} is a node of another cluster"))
                .hint("use that cluster's inventory"));
        }
        let namesake = [&status.name, &wanted].into_iter().find(|name| self.has_node(name));
        if let (None, Some(node)) = (&status.node, namesake) {
            let error =
                InputError::new(format!("the Node {node} is another machine than the host {host}"));
            return Err(error.hint(format!(
                "if that machine has replaced this host, the Node has to stay, and `enlist clear {host}` cleans only the old host. \
                 If you mean the machine that is the Node, correct the address of {host} in the inventory"
            )));
        }
        Ok(Match { host: host.into(), node: status.node.as_ref().unwrap_or(&status.name).clone() })
    }

    /// Matches a host that cannot be asked by what the inventory says about it.
    pub fn dead(&self, name: &str) -> Result<Match, InputError> {
        let Some(worker) = self.named_worker(name) else {
            let node = self.worker_node_name(name)?;
            return match self.has_node(&node) {
                true => Ok(Match { host: node.clone(), node }),
                false => Err(self.unknown(name)),
            };
        };
        let host = &worker.name;
        let node = self.presumed_node_of(worker).ok_or_else(|| {
            let error = InputError::new(format!("no Node has the name or the address of {host}"));
            error.hint("if it is not removed already, give the name that `kubectl get nodes` shows")
        })?;
        // A successor may have taken the dead host's name or its address.
        let fits_better = |other: &&Worker| {
            other.has_name_of(node) && !worker.has_name_of(node)
                || other.has_address_of(node) && !worker.has_address_of(node)
        };
        if let Some(other) = self.workers.values().find(fits_better) {
            let (node, other) = (&node.name, &other.name);
            let error =
                InputError::new(format!("the Node {node} may be the host {other}, and not {host}"));
            return Err(error.hint("take the host that was replaced out of the inventory"));
        }
        Ok(Match { host: host.clone(), node: self.worker_node_name(&node.name)? })
    }

    /// Returns the name of the Node that has one of the host's names, or else its address.
    pub fn presumed_node(&self, host: HostId) -> Option<String> {
        Some(self.presumed_node_of(self.workers.get(&host)?)?.name.clone())
    }

    fn presumed_node_of(&self, worker: &Worker) -> Option<&Identity> {
        let nodes = || self.cluster.nodes.iter();
        let by_name = worker.node_names.iter().find_map(|name| nodes().find(|it| it.name == *name));
        by_name.or_else(|| nodes().find(|node| worker.has_address_of(node)))
    }

    fn named_worker(&self, name: &str) -> Option<&Worker> {
        self.workers.get(&hosts::find(self.inventory, name)?)
    }

    /// Returns the name as a Node would have it, which is empty if no Node can have it.
    fn worker_node_name(&self, name: &str) -> Result<String, InputError> {
        let node = normalise(name).unwrap_or_default();
        if self.cluster.control_plane.contains(&node) {
            return Err(control_plane_refusal(name));
        }
        Ok(node)
    }

    fn has_node(&self, name: &str) -> bool {
        self.cluster.nodes.iter().any(|node| node.name == name)
    }

    fn node_without_host(&self, node: &String) -> InputError {
        let error =
            InputError::new(format!("no host of the inventory that answers is the Node {node}"));
        error.hint(match self.cluster.ready.contains(node) {
            true => "that Node is Ready, so list its host in the inventory, with an address that answers",
            false => "list its host, or pass --dead if its machine is gone for good",
        })
    }

    fn unknown(&self, name: &str) -> InputError {
        let nodes = self.cluster.nodes.iter().map(|node| &node.name);
        let nodes = nodes.filter(|node| !self.cluster.control_plane.contains(node));
        let hosts = self.workers.values().map(|worker| &worker.name);
        let known: IndexSet<&str> = hosts.chain(nodes).map(String::as_str).collect();
        InputError::new(format!("`{name}` is neither a host of the inventory nor a Node"))
            .suggest(name, known)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::Source;

    /// The hosts `a` and `b` are at 10.0.0.1 and 10.0.0.2. Each of `nodes` is a name and an
    /// address, and `a_is` is the Node that `a` has found to be its own.
    fn matching(nodes: &[(&str, &str)], a_is: Option<&str>, name: &str, is_dead: bool) -> String {
        let text = "[nodes.hosts.a]\n[nodes.hosts.b]\n";
        let inventory = Inventory::from_text(&Source::new("hosts.toml", text)).unwrap();
        let status =
            MemberStatus { name: "a".into(), node: a_is.map(Into::into), ..<_>::default() };
        let workers = [("a", "10.0.0.1", Some(status)), ("b", "10.0.0.2", None)].map(
            |(name, address, status)| {
                let (address, node_names) = (address.into(), vec![name.into()]);
                let worker = Worker { name: name.into(), address, node_names, status };
                (inventory.find(name).unwrap(), worker)
            },
        );
        let nodes = nodes.iter().map(|&(name, address)| Identity {
            name: name.into(),
            addresses: vec![address.into()],
            ..<_>::default()
        });
        let cluster = NodeList {
            nodes: nodes.collect(),
            control_plane: vec!["cp".into()],
            ready: Vec::new(),
        };
        let matcher = NodeMatcher { inventory: &inventory, cluster, workers: workers.into() };
        match if is_dead { matcher.dead(name) } else { matcher.live(name) } {
            Ok(Match { host, node }) => format!("{host} is {node}"),
            Err(error) => error.message,
        }
    }

    #[test]
    fn a_live_host_is_matched_by_the_node_that_it_has_found() {
        let renamed = [("x", "10.0.0.1"), ("y", "10.0.0.9")];
        for (name, expected) in [
            ("A", "a is x"),
            ("x", "a is x"),
            ("y", "no host of the inventory that answers is the Node y"),
            ("cp", "cp is a control-plane host"),
            ("z", "`z` is neither a host of the inventory nor a Node"),
        ] {
            assert_eq!(matching(&renamed, Some("x"), name, false), expected);
        }
        assert_eq!(matching(&[], None, "a", false), "a is a");
        let successor = matching(&[("a", "10.0.0.9")], None, "a", false);
        assert_eq!(successor, "the Node a is another machine than the host a");
    }

    #[test]
    fn a_dead_host_is_matched_by_name_or_address_unless_another_host_fits() {
        for (node, name, expected) in [
            (("a", "10.0.0.9"), "a", "a is a"),
            (("x", "10.0.0.1"), "a", "a is x"),
            (("x", "10.0.0.9"), "x", "x is x"),
            (("x", "10.0.0.9"), "a", "no Node has the name or the address of a"),
            (("a", "10.0.0.2"), "a", "the Node a may be the host b, and not a"),
            (("b", "10.0.0.1"), "a", "the Node b may be the host b, and not a"),
            (("cp", "10.0.0.1"), "a", "cp is a control-plane host"),
        ] {
            assert_eq!(matching(&[node], None, name, true), expected);
        }
    }
}

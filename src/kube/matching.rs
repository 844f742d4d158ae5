//! Matches a name that an operator gives with one host and one Node.

use indexmap::{IndexMap, IndexSet};

use super::api::node::Identity;
use super::hosts::{self, Expected, Role};
use super::membership::MemberStatus;
use super::node_name::normalise;
use super::survey::{self, HostReport, NodeList};
use crate::engine::Outcome;
use crate::inventory::{HostId, Inventory};
use crate::source::InputError;

pub struct NodeMatcher<'a> {
    inventory: &'a Inventory,
    cluster: NodeList,
    hosts: IndexMap<HostId, Host>,
    expected: Expected,
}

/// A host and its Node, by name. The host of a dead Node need not be in the inventory.
#[derive(Debug, PartialEq)]
pub struct Match {
    pub host: String,
    pub node: String,
}

/// What is known about a host of the inventory.
struct Host {
    name: String,
    /// The address or name that SSH connects to.
    address: String,
    /// The names that its Node may have, with the most likely first.
    node_names: Vec<String>,
    /// It is `None` if the host was not asked, or did not answer.
    status: Option<MemberStatus>,
}

impl Host {
    fn has_name_of(&self, node: &Identity) -> bool {
        self.node_names.contains(&node.name)
    }

    fn has_address_of(&self, node: &Identity) -> bool {
        node.addresses.contains(&self.address)
    }
}

impl<'a> NodeMatcher<'a> {
    pub fn new(
        inventory: &'a Inventory,
        survey: &Outcome,
        cluster: NodeList,
        expected: Expected,
    ) -> Self {
        let known = |host| {
            let name = inventory.name(host).to_owned();
            let address: String =
                survey::variable(survey, host, "ansible_host").unwrap_or_else(|| name.clone());
            let mut node_names = survey::node_name(survey, host).candidates();
            node_names.extend(normalise(&address));
            let status = HostReport::of(survey, host).map(|report| report.status);
            (host, Host { name, address, node_names, status })
        };
        // A control-plane host may be listed among the workers, and only the cluster knows better.
        let hosts = inventory.hosts().filter(|host| {
            expected.role == Role::ControlPlane || !hosts::is_control_plane(inventory, *host)
        });
        Self { inventory, cluster, hosts: hosts.map(known).collect(), expected }
    }

    /// Keeps a successor from being taken for the host whose name or address it has.
    pub fn leave_out(&mut self, host: HostId) {
        self.hosts.shift_remove(&host);
    }

    /// Matches by what the hosts have said about themselves.
    pub fn live(&self, name: &str) -> Result<Match, InputError> {
        let wanted = normalise(name).unwrap_or_default();
        if self.expected.role == Role::Worker && self.is_control_plane(&wanted) {
            return Err(self.expected.refusal(name));
        }
        let named = self.named_host(name);
        let is_meant = |known: &Host, status: &MemberStatus| match named {
            Some(named) => named.name == known.name,
            None if self.has_node(&wanted) => status.node.as_ref() == Some(&wanted),
            // After a partial removal the Node is gone, and only the host knows that name.
            None => !status.name.is_empty() && status.name == wanted,
        };
        let found: Vec<(&str, &MemberStatus)> = (self.hosts.values())
            .filter_map(|known| {
                let status = known.status.as_ref().filter(|status| is_meant(known, status))?;
                Some((known.name.as_str(), status))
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
        let has_other_role = match self.expected.role {
            Role::Worker => status.is_control_plane,
            // A host that has left may have nothing to tell its role by.
            Role::ControlPlane => !status.is_control_plane && status.node.is_some(),
        };
        if has_other_role {
            return Err(self.expected.refusal(host));
        }
        if status.is_foreign {
            return Err(InputError::new(format!("{host} is a node of another cluster"))
                .hint("use that cluster's inventory"));
        }
        let namesake = [&status.name, &wanted].into_iter().find(|name| self.has_node(name));
        if let (None, Some(node)) = (&status.node, namesake) {
            let error =
                InputError::new(format!("the Node {node} is another machine than the host {host}"));
            let flag = if status.is_control_plane { " --control-plane" } else { "" };
            return Err(error.hint(format!(
                "if that machine has replaced this host, the Node has to stay, and `enlist clear {host}{flag}` cleans only the old host. \
                 If you mean the machine that is the Node, correct the address of {host} in the inventory"
            )));
        }
        Ok(Match { host: host.into(), node: status.node.as_ref().unwrap_or(&status.name).clone() })
    }

    /// Matches a host that cannot be asked by what the inventory says about it.
    pub fn dead(&self, name: &str) -> Result<Match, InputError> {
        self.dead_if_listed(name)?.ok_or_else(|| match self.named_host(name) {
            Some(Host { name, .. }) => InputError::new(format!(
                "no Node has the name or the address of {name}"
            ))
            .hint("if it is not removed already, give the name that `kubectl get nodes` shows"),
            None => self.unknown(name),
        })
    }

    /// Does the same, and returns `None` if the cluster has nothing of the host.
    pub fn dead_if_listed(&self, name: &str) -> Result<Option<Match>, InputError> {
        let Some(known) = self.named_host(name) else {
            let wanted = normalise(name).unwrap_or_default();
            let found = self.machines().find(|machine| machine.name == wanted);
            return found.map(|node| self.with_role(&node.name, node)).transpose();
        };
        let host = &known.name;
        let Some(node) = self.presumed_node_of(known) else { return Ok(None) };
        // A successor may have taken the dead host's name or its address.
        let fits_better = |other: &&Host| {
            other.has_name_of(node) && !known.has_name_of(node)
                || other.has_address_of(node) && !known.has_address_of(node)
        };
        if let Some(other) = self.hosts.values().find(fits_better) {
            let (node, other) = (&node.name, &other.name);
            let error =
                InputError::new(format!("the Node {node} may be the host {other}, and not {host}"));
            return Err(error.hint("take the host that was replaced out of the inventory"));
        }
        self.with_role(host, node).map(Some)
    }

    fn with_role(&self, host: &str, node: &Identity) -> Result<Match, InputError> {
        match self.is_control_plane(&node.name) == (self.expected.role == Role::ControlPlane) {
            true => Ok(Match { host: host.into(), node: node.name.clone() }),
            false => Err(self.expected.refusal(&node.name)),
        }
    }

    /// Returns the Nodes, and then etcd's members, of which one may have outlived its Node.
    fn machines(&self) -> impl Iterator<Item = &Identity> {
        self.cluster.nodes.iter().chain(&self.cluster.etcd_members)
    }

    /// A join labels its Node only at the very end, after it has added the member.
    fn is_control_plane(&self, node: &String) -> bool {
        self.cluster.control_plane.contains(node)
            || self.cluster.etcd_members.iter().any(|it| it.name == *node)
    }

    /// Returns the name of the Node that has one of the host's names, or else its address.
    pub fn presumed_node(&self, host: HostId) -> Option<String> {
        Some(self.presumed_node_of(self.hosts.get(&host)?)?.name.clone())
    }

    fn presumed_node_of(&self, known: &Host) -> Option<&Identity> {
        let nodes = || self.machines();
        let by_name = known.node_names.iter().find_map(|name| nodes().find(|it| it.name == *name));
        by_name.or_else(|| nodes().find(|node| known.has_address_of(node)))
    }

    fn named_host(&self, name: &str) -> Option<&Host> {
        self.hosts.get(&hosts::find(self.inventory, name)?)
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
        let nodes = self.machines().map(|node| &node.name);
        let nodes = nodes.filter(|node| {
            self.is_control_plane(node) == (self.expected.role == Role::ControlPlane)
        });
        let hosts = self.hosts.values().map(|known| &known.name);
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
        let hosts = [("a", "10.0.0.1", Some(status)), ("b", "10.0.0.2", None)].map(
            |(name, address, status)| {
                let (address, node_names) = (address.into(), vec![name.into()]);
                let known = Host { name: name.into(), address, node_names, status };
                (inventory.find(name).unwrap(), known)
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
            etcd_members: Vec::new(),
        };
        let matcher = NodeMatcher {
            inventory: &inventory,
            cluster,
            hosts: hosts.into(),
            expected: Expected::by_flag(false),
        };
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

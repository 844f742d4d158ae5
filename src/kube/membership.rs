//! Whether a host is a node of the cluster, judged by its files and the Node objects together.
//!
//! Either alone would mislead: a failed join leaves files, and a Node with the host's name may be
//! another machine.

use serde::{Deserialize, Serialize};

use super::api::node::{self, Identity, Node};
use super::distribution::{Distribution, Layout};
use super::endpoint::Endpoint;
use super::node_name::{NodeName, normalise};
use crate::host::files::{Follow, RemotePath};
use crate::host::{Halt, View};
use crate::sh;

#[derive(Debug, Clone, PartialEq)]
pub enum Membership {
    Blank,
    /// It has the files of a join, and the cluster has no Node for it.
    HalfJoined,
    /// It is the Node of this name.
    Member(String),
    /// It belongs to another cluster.
    Foreign,
}

/// The files that a join has left on a host.
#[derive(Debug, Default)]
pub struct JoinFiles {
    /// The kubelet has credentials of its own.
    pub has_credentials: bool,
    pub has_bootstrap_files: bool,
    /// The CA that the kubelet trusts, in PEM.
    pub authority: Option<String>,
}

impl JoinFiles {
    /// Reads the files of the cluster's distribution. If there are none it reads those of any
    /// other, since the host may be a node of a different kind of cluster.
    pub fn read(host: &View<'_>, own: &'static Layout) -> Result<Self, Halt> {
        let layouts = [own].into_iter().chain(Distribution::layouts());
        let found = Halt::all(layouts.map(|layout| Self::of(host, layout)))?;
        Ok(found.into_iter().find(|files| !files.is_empty()).unwrap_or_default())
    }

    /// Whether the host has a kubelet's credentials in any distribution. It does not ask the
    /// cluster.
    pub fn any_credentials(host: &View<'_>) -> Result<bool, Halt> {
        let found = Halt::all(Distribution::layouts().map(|layout| Self::of(host, layout)))?;
        Ok(found.iter().any(|files| files.has_credentials))
    }

    fn of(host: &View<'_>, layout: &Layout) -> Result<Self, Halt> {
        let exists = |path| {
            host.find(&RemotePath::fixed(path), Follow::Yes).map(|found| found.entry.is_some())
        };
        let (credentials, bootstrap, authority) = (
            exists(layout.kubelet_kubeconfig),
            exists(layout.bootstrap_kubeconfig),
            host.read_text(&RemotePath::fixed(layout.ca_certificate)),
        );
        Ok(Self {
            has_credentials: credentials?,
            has_bootstrap_files: bootstrap?,
            authority: authority?.1,
        })
    }

    pub fn is_empty(&self) -> bool {
        !self.has_credentials && !self.has_bootstrap_files && self.authority.is_none()
    }

    pub fn trusts_another_cluster(&self, cluster: &Endpoint) -> bool {
        self.authority.as_ref().is_some_and(|authority| !cluster.shares_authority_with(authority))
    }

    pub fn classify(&self, me: &Identity, nodes: &[Identity], cluster: &Endpoint) -> Membership {
        if self.is_empty() {
            return Membership::Blank;
        }
        if self.trusts_another_cluster(cluster) {
            return Membership::Foreign;
        }
        match self.own_node(me, nodes) {
            Some(node) if self.has_credentials => Membership::Member(node.name.clone()),
            _ => Membership::HalfJoined,
        }
    }

    /// A running node whose machine id was regenerated is still the same machine.
    fn own_node<'a>(&self, me: &Identity, nodes: &'a [Identity]) -> Option<&'a Identity> {
        nodes.iter().find(|node| {
            node.is_node_of(me)
                || self.has_credentials && node.name == me.name && node.shares_address_with(me)
        })
    }
}

/// What `remove`, `clear` and `promote` need to know about a host that may be a node.
/// `kube_member` registers it as `standing`.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct MemberStatus {
    /// The name under which its kubelet registers. It is empty if that is not a valid name.
    pub name: String,
    /// The Node of this machine. It outlives a reset of the host.
    pub node: Option<String>,
    pub is_member: bool,
    #[serde(rename = "is_held")]
    pub is_unproven: bool,
    pub is_foreign: bool,
    pub is_control_plane: bool,
    /// Its join to the control plane has begun, and has not succeeded.
    pub is_unfinished: bool,
}

impl MemberStatus {
    pub fn read(host: &View<'_>, name: &NodeName) -> Result<Self, Halt> {
        require_root(host)?;
        let (me, runs_control_plane) =
            (identify(host, name), Distribution::host_runs_control_plane(host));
        let is_unfinished = Distribution::host_has_unfinished_join(host);
        let (distribution, nodes) = (Distribution::detect(host), node::identities(host));
        let distribution = distribution?;
        let (endpoint, files) =
            (distribution.endpoint(host), JoinFiles::read(host, distribution.layout()));
        let (me, endpoint, nodes, files) = (me?, endpoint?, nodes?, files?);
        let me = Identity { name: normalise(&me.name).unwrap_or_default(), ..me };
        let listed = files.own_node(&me, &nodes);
        // Unlike the listing, this knows of a deletion earlier in the plan.
        let object = listed.map(|node| Node::find(host, &node.name)).transpose()?.flatten();
        // A successor made from the same image has this host's name and machine id. It differs in
        // its addresses, and in the boot that it reports.
        let is_elsewhere = listed.is_some_and(|node| !node.shares_address_with(&me));
        let object = match object {
            Some(node) if is_elsewhere && is_ready_on_another_boot(host, &node)? => None,
            object => object,
        };
        let is_foreign = files.trusts_another_cluster(&endpoint);
        Ok(Self {
            name: me.name,
            node: listed.filter(|_| object.is_some()).map(|node| node.name.clone()),
            is_member: object.is_some() && files.has_credentials && !is_foreign,
            is_unproven: object.as_ref().is_some_and(Node::is_unproven),
            is_foreign,
            is_unfinished: is_unfinished?,
            is_control_plane: runs_control_plane?
                || object.is_some_and(|node| node.is_control_plane()),
        })
    }
}

/// Only root can read a kubelet's files.
pub fn require_root(host: &View<'_>) -> Result<(), Halt> {
    match host.identity().uid {
        0 => Ok(()),
        _ => Err(Halt::Refuse(
            "this needs root: log in as root, or set `ansible_become = true`".into(),
        )),
    }
}

fn is_ready_on_another_boot(host: &View<'_>, node: &Node) -> Result<bool, Halt> {
    let boot_id = host.query(sh!("cat /proc/sys/kernel/random/boot_id"))?.text();
    Ok(node.not_ready.is_none() && !node.machine.is_in_boot(boot_id.trim()))
}

/// Reads what tells this host from others. Its name is not normalised, and may be invalid.
pub fn identify(host: &View<'_>, name: &NodeName) -> Result<Identity, Halt> {
    let name = name.resolve(host);
    let machine_id = host.query(sh!("cat /etc/machine-id || cat /var/lib/dbus/machine-id"));
    let addresses = own_addresses(host);
    Ok(Identity {
        name: name?,
        machine_id: machine_id?.text().trim().to_owned(),
        addresses: addresses?,
    })
}

pub fn own_addresses(host: &View<'_>) -> Result<Vec<String>, Halt> {
    let script = sh!(r"ip -o address show scope global | sed 's/.* inet6* \([^ /]*\).*/\1/'");
    Ok(host.query(script)?.text().lines().map(str::to_owned).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pem(body: &str) -> String {
        format!("-----BEGIN CERTIFICATE-----\n{body}\n-----END CERTIFICATE-----\n")
    }

    fn identity(name: &str, machine_id: &str, address: &str) -> Identity {
        Identity {
            name: name.into(),
            machine_id: machine_id.into(),
            addresses: vec![address.into()],
        }
    }

    #[test]
    fn files_and_node_objects_decide_together() {
        let cluster = Endpoint { host: "api".into(), port: 6443, authority: pem("ours") };
        let me = identity("n1", "id1", "10.0.0.1");
        let joined = |ca| JoinFiles {
            has_credentials: true,
            has_bootstrap_files: false,
            authority: Some(pem(ca)),
        };
        let member = |name: &str| Membership::Member(name.into());
        for (files, node, expected) in [
            (JoinFiles::default(), me.clone(), Membership::Blank),
            (joined("ours"), me.clone(), member("n1")),
            (joined("ours"), identity("renamed", "id1", "10.0.0.1"), member("renamed")),
            (joined("ours"), identity("n1", "id2", "10.0.0.1"), member("n1")),
            (joined("ours"), identity("n1", "id2", "10.0.0.2"), Membership::HalfJoined),
            (joined("ours"), identity("clone", "id1", "10.0.0.2"), Membership::HalfJoined),
            (
                JoinFiles { has_credentials: false, ..joined("ours") },
                me.clone(),
                Membership::HalfJoined,
            ),
            (joined("theirs"), me.clone(), Membership::Foreign),
        ] {
            assert_eq!(
                files.classify(&me, std::slice::from_ref(&node), &cluster),
                expected,
                "{files:?} {node:?}"
            );
        }
    }
}

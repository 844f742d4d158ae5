//! Sorts a host by its own files and the cluster's Node objects together. Either alone misleads:
//! a failed join leaves files, and a Node of the same name may be another machine.

use serde::Serialize;

use super::api::node::Identity;
use super::info::{Endpoint, Flavour};
use crate::host::files::{Follow, RemotePath};
use crate::host::{Halt, View};

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "snake_case", tag = "state", content = "name")]
pub enum Membership {
    Blank,
    /// It has a join's files, and the cluster has no Node for it.
    HalfJoined,
    /// With the name of its Node.
    Member(String),
    /// It belongs to another cluster.
    Foreign,
}

/// What joins have left on a host.
#[derive(Debug, Default)]
pub struct Traces {
    /// The kubelet has credentials of its own.
    pub has_credentials: bool,
    pub has_bootstrap_files: bool,
    /// The CA that it trusts, in PEM.
    pub authority: Option<String>,
}

impl Traces {
    pub fn read(host: &View<'_>, flavour: Flavour) -> Result<Self, Halt> {
        let of = |[credentials, bootstrap, authority]: [&'static str; 3]| {
            let exists = |path| {
                host.find(&RemotePath::fixed(path), Follow::Yes).map(|found| found.entry.is_some())
            };
            let (credentials, bootstrap, authority) = (
                exists(credentials),
                exists(bootstrap),
                host.read_text(&RemotePath::fixed(authority)),
            );
            Ok::<_, Halt>(Self {
                has_credentials: credentials?,
                has_bootstrap_files: bootstrap?,
                authority: authority?.1,
            })
        };
        let kubeadm = of([
            "/etc/kubernetes/kubelet.conf",
            "/etc/kubernetes/bootstrap-kubelet.conf",
            "/etc/kubernetes/pki/ca.crt",
        ]);
        let okd = of([
            "/etc/origin/node/node.kubeconfig",
            "/etc/origin/node/bootstrap.kubeconfig",
            "/etc/origin/node/client-ca.crt",
        ]);
        let (own, other) =
            if flavour == Flavour::Kubeadm { (kubeadm?, okd?) } else { (okd?, kubeadm?) };
        Ok(if own.is_empty() { other } else { own })
    }

    pub fn is_empty(&self) -> bool {
        !self.has_credentials && !self.has_bootstrap_files && self.authority.is_none()
    }

    pub fn sort(&self, me: &Identity, nodes: &[Identity], cluster: &Endpoint) -> Membership {
        if self.is_empty() {
            return Membership::Blank;
        }
        if self
            .authority
            .as_ref()
            .is_some_and(|authority| !cluster.shares_authority_with(authority))
        {
            return Membership::Foreign;
        }
        match self.own_node(me, nodes) {
            Some(node) if self.has_credentials => Membership::Member(node.name.clone()),
            _ => Membership::HalfJoined,
        }
    }

    /// A machine id that was made anew does not make a running node another machine.
    pub fn own_node<'a>(&self, me: &Identity, nodes: &'a [Identity]) -> Option<&'a Identity> {
        nodes.iter().find(|node| {
            node.is_node_of(me)
                || self.has_credentials && node.name == me.name && node.shares_address_with(me)
        })
    }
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
        let joined = |ca| Traces {
            has_credentials: true,
            has_bootstrap_files: false,
            authority: Some(pem(ca)),
        };
        let member = |name: &str| Membership::Member(name.into());
        for (traces, node, expected) in [
            (Traces::default(), me.clone(), Membership::Blank),
            (joined("ours"), me.clone(), member("n1")),
            (joined("ours"), identity("renamed", "id1", "10.0.0.1"), member("renamed")),
            (joined("ours"), identity("n1", "id2", "10.0.0.1"), member("n1")),
            (joined("ours"), identity("n1", "id2", "10.0.0.2"), Membership::HalfJoined),
            (joined("ours"), identity("clone", "id1", "10.0.0.2"), Membership::HalfJoined),
            (
                Traces { has_credentials: false, ..joined("ours") },
                me.clone(),
                Membership::HalfJoined,
            ),
            (joined("theirs"), me.clone(), Membership::Foreign),
        ] {
            assert_eq!(
                traces.sort(&me, std::slice::from_ref(&node), &cluster),
                expected,
                "{traces:?} {node:?}"
            );
        }
    }
}

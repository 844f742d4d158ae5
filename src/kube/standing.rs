//! Where a host that may have been a node stands now, for the commands of the way out.

use serde::{Deserialize, Serialize};

use super::api::node::{self, Identity, Node};
use super::info::{self, Flavour};
use super::membership::{Membership, Traces};
use crate::host::settings::hostname_query;
use crate::host::{Halt, View};
use crate::sh;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Standing {
    /// The name that its kubelet registers under.
    pub name: String,
    /// The Node of this machine. It outlives a reset of the host.
    pub node: Option<String>,
    pub is_member: bool,
    /// A member that is not proven yet.
    pub is_held: bool,
    pub is_foreign: bool,
    pub is_control_plane: bool,
}

impl Standing {
    /// From the host's files alone, so that a host with no credentials needs no cluster.
    pub fn needs_cluster(host: &View<'_>) -> Result<bool, Halt> {
        let traces = Halt::all([Flavour::Kubeadm, Flavour::Okd3].map(|it| Traces::read(host, it)))?;
        Ok(traces.iter().any(|traces| traces.has_credentials))
    }

    pub fn runs_control_plane(host: &View<'_>) -> Result<bool, Halt> {
        let script = sh!(
            "for file in /etc/kubernetes/manifests/kube-apiserver.yaml /etc/kubernetes/manifests/etcd.yaml ",
            "/etc/kubernetes/pki/ca.key /etc/origin/master/master-config.yaml; do [ ! -e $file ] || exit 0; done; false"
        );
        Ok(host.query(script)?.succeeded())
    }

    /// `name` stands for the host's own name.
    pub fn read(host: &View<'_>, name: Option<&str>) -> Result<Self, Halt> {
        if host.identity().uid != 0 {
            return Err(Halt::Refuse(
                "this needs root: log in as root, or set `ansible_become = true`".into(),
            ));
        }
        let (me, has_files, flavour) =
            (identity(host, name), Self::runs_control_plane(host), info::flavour(host));
        let (endpoint, nodes, traces) =
            (info::endpoint(host), node::identities(host), Traces::read(host, flavour?));
        let (me, endpoint, nodes, traces) = (me?, endpoint?, nodes?, traces?);
        let listed = traces.own_node(&me, &nodes);
        // Unlike the listing, this knows of a deletion earlier in the plan.
        let object = listed.map(|node| Node::find(host, &node.name)).transpose()?.flatten();
        // A successor made from the same image has this host's name and machine id. It differs in
        // its addresses, and in the boot that it reports.
        let is_elsewhere = listed.is_some_and(|node| !node.shares_address_with(&me));
        let object = match object {
            Some(node) if is_elsewhere && is_ready_on_another_boot(host, &node)? => None,
            object => object,
        };
        let is_foreign = traces.sort(&me, &nodes, &endpoint) == Membership::Foreign;
        Ok(Self {
            name: me.name,
            node: listed.filter(|_| object.is_some()).map(|node| node.name.clone()),
            is_member: object.is_some() && traces.has_credentials && !is_foreign,
            is_held: object.as_ref().is_some_and(Node::is_unproven),
            is_foreign,
            is_control_plane: has_files? || object.is_some_and(|node| node.is_control_plane()),
        })
    }
}

fn is_ready_on_another_boot(host: &View<'_>, node: &Node) -> Result<bool, Halt> {
    let boot_id = host.query(sh!("cat /proc/sys/kernel/random/boot_id"))?.text();
    Ok(node.not_ready.is_none() && !node.machine.is_in_boot(boot_id.trim()))
}

fn identity(host: &View<'_>, name: Option<&str>) -> Result<Identity, Halt> {
    let own_name = host.query(hostname_query());
    let machine_id = host.query(sh!("cat /etc/machine-id || cat /var/lib/dbus/machine-id"));
    let addresses =
        host.query(sh!(r"ip -o address show scope global | sed 's/.* inet6* \([^ /]*\).*/\1/'"));
    Ok(Identity {
        name: node::name(name.unwrap_or(&own_name?.text())).unwrap_or_default(),
        machine_id: machine_id?.text().trim().to_owned(),
        addresses: addresses?.text().lines().map(str::to_owned).collect(),
    })
}

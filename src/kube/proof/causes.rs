//! Looks for the cause of a failed check of the network, on the node and in the cluster's policies.

use std::net::IpAddr;

use super::network::Network;
use super::{Check, Outcome, family_name};
use crate::host::Halt;
use crate::kube::api::network_policy::{self, Direction};
use crate::kube::api::node;
use crate::modules::firewall::dropping_firewalls;
use crate::sh;

impl Network<'_> {
    pub fn causes(&self, outcomes: &[Outcome]) -> Result<Vec<String>, Halt> {
        let direction = |outcome: &Outcome| match outcome.check {
            Check::Dns | Check::PodNetwork | Check::Service => Some(Direction::Egress),
            Check::Inbound => Some(Direction::Ingress),
            Check::Start | Check::Logs => None,
        };
        let failed = outcomes.iter().filter(|it| it.has_failed());
        let directions: Vec<Direction> = failed.filter_map(direction).collect();
        if directions.is_empty() {
            return Ok(Vec::new());
        }
        let is_inbound = directions.contains(&Direction::Ingress);
        let on_node = self.pod.status.addresses().into_iter().flat_map(|own| {
            [self.forwarding(own), self.node_address(own), self.firewall(own, is_inbound)]
        });
        // What cannot be read must not hide the failure itself.
        let causes = on_node.chain([self.policies(&directions)]).map(|cause| match cause {
            Err(Halt::Fail(_) | Halt::Refuse(_)) => Ok(None),
            cause => cause,
        });
        Ok(Halt::all(causes)?.into_iter().flatten().collect())
    }

    fn forwarding(&self, own: IpAddr) -> Result<Option<String>, Halt> {
        let key =
            if own.is_ipv4() { "net.ipv4.ip_forward" } else { "net.ipv6.conf.all.forwarding" };
        let value = self.host.query(sh!("cat ", format!("/proc/sys/{}", key.replace('.', "/"))))?;
        Ok((value.text().trim() == "0")
            .then(|| format!("The node does not forward {}, since {key} is 0.", family_name(own))))
    }

    /// A network plugin routes a node's pods through the node's address of the same family.
    fn node_address(&self, own: IpAddr) -> Result<Option<String>, Halt> {
        let (of_this_node, of_another) = self.node_addresses_like(own)?;
        Ok((of_this_node.is_none() && of_another.is_some()).then(|| {
            format!("The Node has no {} address, and other Nodes have.", family_name(own))
        }))
    }

    /// Returns the address of the probe's Node in this family, and that of some other Node.
    fn node_addresses_like(&self, like: IpAddr) -> Result<(Option<IpAddr>, Option<IpAddr>), Halt> {
        let nodes = node::identities(self.host)?;
        let address = |is_own: bool| {
            let chosen = nodes.iter().filter(|node| (node.name == self.checks.node) == is_own);
            let mut addresses =
                chosen.flat_map(|node| &node.addresses).filter_map(|it| it.parse().ok());
            addresses.find(|address: &IpAddr| address.is_ipv4() == like.is_ipv4())
        };
        Ok((address(true), address(false)))
    }

    fn firewall(&self, own: IpAddr, is_inbound: bool) -> Result<Option<String>, Halt> {
        let peer = self.neighbours.peers(own).first().map_or(own, |peer| peer.address.ip());
        let other_node = self.node_addresses_like(own)?.1.filter(|_| is_inbound);
        for (from, to) in [(peer, own), (own, peer)].into_iter().chain(other_node.zip(Some(own))) {
            if let Some(firewall) = dropping_firewalls(self.host, from.into(), to.into())?.first() {
                return Ok(Some(format!(
                    "On the node, {firewall} does not forward traffic from {from} to {to}. Let the pod ranges through it, in both directions."
                )));
            }
        }
        Ok(None)
    }

    fn policies(&self, directions: &[Direction]) -> Result<Option<String>, Halt> {
        const MAX_NAMED: usize = 5;
        let own = directions.iter().filter_map(|it| self.neighbours.policy_on(self.pod, *it));
        let others = network_policy::of_other_apis(self.host, &self.pod.metadata.namespace)?;
        let policies: indexmap::IndexSet<String> = own.chain(others).collect();
        let named: Vec<String> = policies.into_iter().take(MAX_NAMED).collect();
        Ok((!named.is_empty()).then(|| {
            format!(
                "A policy may forbid this: {}. Allow pods with the label app.kubernetes.io/name=enlist-probe, choose another `probe_namespace`, or list the check in `probe_skip`.",
                named.join(", ")
            )
        }))
    }
}

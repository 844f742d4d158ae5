//! The checks of the probe pod's network, and the two that are connections from it.

use std::net::{IpAddr, SocketAddr};

use ipnet::IpNet;

use super::namespace::{Connection, Namespace, Origin};
use super::targets::{Neighbours, Peer, address_like, is_in_open_namespace, label};
use super::{Check, Outcome, Verdict, dns, family_name, manifest};
use crate::host::{Halt, Site, View};
use crate::kube::api::node;
use crate::kube::api::pod::Pod;
use crate::kube::api::service::Service;
use crate::kube::cluster;
use crate::sh;

/// The other machines that enlist logs in to.
pub(super) const MACHINES: [(Site, &str); 2] =
    [(Site::Gateway, "the control-plane host"), (Site::Reference, "the reference node")];

/// What the task asks for.
pub struct Checks<'a> {
    pub node: &'a str,
    pub skipped: &'a [Check],
    pub name_to_resolve: &'a str,
    pub second_service_subnet: Option<IpNet>,
}

pub struct Network<'a> {
    pub(super) host: &'a View<'a>,
    pub(super) pod: &'a Pod,
    pub(super) checks: Checks<'a>,
    pub(super) neighbours: Neighbours,
    namespace: Option<Namespace<'a>>,
}

impl<'a> Network<'a> {
    pub fn find(host: &'a View<'a>, pod: &'a Pod, checks: Checks<'a>) -> Result<Self, Halt> {
        let namespace = Namespace::find(host, Site::Host, &[pod]);
        let neighbours = Neighbours::read(host, checks.node);
        if !checks.skipped.contains(&Check::Dns) {
            // Asking for the Services here puts them in the same batch.
            let _ = dns::why_absent(host);
        }
        Ok(Self { host, pod, checks, neighbours: neighbours?, namespace: namespace? })
    }

    pub fn check(&self) -> Result<Vec<Outcome>, Halt> {
        let unless_skipped = |check: Check, make: fn(&Self) -> Result<Vec<Outcome>, Halt>| {
            check.unless_skipped(self.checks.skipped, || make(self))
        };
        let outbound = Halt::all([
            unless_skipped(Check::Dns, Self::dns),
            unless_skipped(Check::PodNetwork, Self::to_peers),
            unless_skipped(Check::Service, Self::to_services),
        ])?;
        // This one counts the pod's packets, so it starts only once the others have ended.
        let inbound = unless_skipped(Check::Inbound, Self::inbound)?;
        Ok(outbound.into_iter().flatten().chain(inbound).collect())
    }

    /// Makes a check in the pod's network namespace. It fails if that cannot be entered.
    pub(super) fn inside(
        &self,
        make: impl FnOnce(&Namespace<'a>) -> Result<Verdict, Halt>,
    ) -> Result<Verdict, Halt> {
        match &self.namespace {
            Some(namespace) => make(namespace),
            None => Ok(Verdict::Failed(
                "the probe pod has no process on this host. The task must run on the node itself, as root".into(),
            )),
        }
    }

    /// Returns the pod's addresses. A family that only the other pods have is an error.
    fn addresses(&self) -> Vec<Result<IpAddr, IpAddr>> {
        let mut missing = self.neighbours.common_families();
        missing.retain(|like| address_like(self.pod, *like).is_none());
        self.pod
            .status
            .addresses()
            .into_iter()
            .map(Ok)
            .chain(missing.into_iter().map(Err))
            .collect()
    }

    fn dns(&self) -> Result<Vec<Outcome>, Halt> {
        let verdict = match dns::why_absent(self.host)? {
            Some(why) => Verdict::NotMade(why),
            None => self.inside(|it| dns::resolve(self.host, it, self.checks.name_to_resolve))?,
        };
        Ok(vec![Check::Dns.outcome(verdict)])
    }

    fn to_peers(&self) -> Result<Vec<Outcome>, Halt> {
        Halt::all(self.addresses().into_iter().map(|address| match address {
            Ok(own) => Ok(Check::PodNetwork.outcome_for(own, self.to_peers_like(own)?)),
            Err(like) => {
                let why = format!(
                    "the pod has no {} address, and those of other nodes have",
                    family_name(like)
                );
                Ok(Check::PodNetwork.outcome_for(like, Verdict::Failed(why)))
            }
        }))
    }

    fn to_peers_like(&self, own: IpAddr) -> Result<Verdict, Halt> {
        let peers = self.neighbours.peers(own);
        if peers.is_empty() {
            let why = "no pod on another node has a port that the probe may reach";
            return Ok(Verdict::NotMade(why.into()));
        }
        self.inside(|namespace| {
            let mut faults = Vec::new();
            for Peer { pod, address, .. } in &peers {
                let connection = namespace.origin.connect(self.host, *address)?;
                let Some(why) = connection.fault() else { return Ok(Verdict::Passed) };
                let (ip, port) = (address.ip(), address.port());
                faults.push(format!("{} at {ip}, port {port}: {why}", label(pod)));
            }
            let excuses = Halt::all(peers.iter().map(|peer| self.may_deny(peer)))?;
            let faults = format!("a pod cannot reach {}", faults.join("; or "));
            Ok(match excuses.into_iter().collect::<Option<Vec<_>>>().as_deref() {
                Some([excuse, ..]) => {
                    Verdict::NotMade(format!("{excuse} may forbid it, and {faults}"))
                }
                _ => Verdict::Failed(faults),
            })
        })
    }

    /// Names what may rightly keep the probe from a peer.
    fn may_deny(&self, peer: &Peer<'_>) -> Result<Option<String>, Halt> {
        let is_same_project = peer.pod.metadata.namespace == self.pod.metadata.namespace;
        if peer.policy.is_some() || is_in_open_namespace(peer.pod) || is_same_project {
            return Ok(peer.policy.clone());
        }
        let isolates = cluster::network_plugins(self.host)?.contains(&"openshift-sdn");
        Ok(isolates.then(|| "the isolation of projects".into()))
    }

    fn to_services(&self) -> Result<Vec<Outcome>, Halt> {
        let namespace = &self.pod.metadata.namespace;
        let second = self.checks.second_service_subnet.map(|subnet| {
            let name = manifest::service_name(self.checks.node);
            let verdict =
                match Service::find(self.host, namespace, &name)?.and_then(|it| it.address()) {
                    Some(address) => self.to_service(&format!("{namespace}/{name}"), address)?,
                    None => {
                        Verdict::NotMade("no pod on another node can stand behind a Service".into())
                    }
                };
            Ok(Check::Service.outcome_for(subnet.addr(), verdict))
        });
        let first =
            Service::of_the_api(self.host).and_then(|api| match api.and_then(|it| it.address()) {
                Some(address) => {
                    let verdict = self.to_service("default/kubernetes", address)?;
                    Ok(Check::Service.outcome_for(address.ip(), verdict))
                }
                None => {
                    Ok(Check::Service.outcome(Verdict::NotMade("the API has no Service".into())))
                }
            });
        Halt::all([first].into_iter().chain(second))
    }

    fn to_service(&self, name: &str, address: SocketAddr) -> Result<Verdict, Halt> {
        let verdict = self.inside(|namespace| {
            Ok(match namespace.origin.connect(self.host, address)?.fault() {
                None => Verdict::Passed,
                Some(why) => Verdict::Failed(format!(
                    "a pod cannot reach the Service {name} at {address}: {why}"
                )),
            })
        })?;
        if verdict == Verdict::Passed || self.has_working_services()? {
            return Ok(verdict);
        }
        Ok(Verdict::NotMade("an existing node reaches no Service either".into()))
    }

    /// A Service proxy comes in too many forms to look for, so this asks the existing nodes. If none
    /// can be asked, the cluster is taken to have one.
    fn has_working_services(&self) -> Result<bool, Halt> {
        let api = Service::of_the_api(self.host)?.and_then(|it| it.address());
        let Some(api) = api else { return Ok(true) };
        let mut has_asked_a_node = false;
        // A connection that fails may take seconds, so both machines try at once.
        let ask = |(site, _)| (Origin::host(site).connect(self.host, api), self.node_of(site));
        for (connection, node) in MACHINES.map(ask) {
            if connection? == Connection::Opened {
                return Ok(true);
            }
            has_asked_a_node |= node?.is_some();
        }
        Ok(!has_asked_a_node)
    }

    /// Returns the name of the Ready node that a machine is, unless it is none or the probe's own.
    pub(super) fn node_of(&self, site: Site) -> Result<Option<String>, Halt> {
        let host = self.host;
        let listing =
            host.query_at(site, sh!("PATH=$PATH:/usr/sbin:/sbin; ip -o address show 2>&1"));
        let (nodes, ready) = (node::identities(host), node::ready_names(host));
        let (listing, nodes, ready) = (listing?.text(), nodes?, ready?);
        let has = |address: &String| listing.contains(&format!(" {address}/"));
        let mut names =
            nodes.into_iter().filter(|node| node.addresses.iter().any(has)).map(|it| it.name);
        Ok(names.find(|name| ready.contains(name) && name != self.checks.node))
    }
}

//! The inbound check: a connection from another node to the probe pod.
//!
//! Nothing listens in the pod, so its kernel answers with a reset. A firewall's refusal looks the
//! same from outside, and so the pod's own count of resets has to rise too.

use std::net::{IpAddr, SocketAddr};

use super::namespace::{Connection, Namespace, Origin};
use super::network::{MACHINES, Network};
use super::targets::label;
use super::{Check, Outcome, Verdict};
use crate::host::{Halt, Site};

/// No service is known to use this port, so no firewall should single it out.
const PORT: u16 = 18_613;

impl Network<'_> {
    pub(super) fn inbound(&self) -> Result<Vec<Outcome>, Halt> {
        let mut outcomes = Vec::new();
        for (number, own) in self.pod.status.addresses().into_iter().enumerate() {
            let verdict = self.inside(|probe| self.reach(probe, own, number))?;
            outcomes.push(Check::Inbound.outcome_for(own, verdict));
        }
        Ok(outcomes)
    }

    /// Starts from a pod on a machine that enlist logs in to. Failing that, it starts from such a
    /// machine's own network, as the API server's and the NodePorts' traffic does.
    fn reach(&self, probe: &Namespace<'_>, own: IpAddr, number: usize) -> Result<Verdict, Halt> {
        let first_reading = number * 2 * MACHINES.len();
        let attempt =
            |origin, turn: usize| self.attempt(probe, origin, own, first_reading + turn * 2);
        let failed = |who: &str, why| {
            Verdict::Failed(format!("{who} cannot reach the probe pod at {own}: {why}"))
        };
        // Asking for this here puts it in the same batch as the search for a pod.
        let _ = probe.origin.resets_sent(self.host, first_reading);
        let pods = self.neighbours.origins(self.pod, own);
        for (site, _) in MACHINES {
            if let Some(Namespace { pod, origin, .. }) = Namespace::find(self.host, site, &pods)? {
                return Ok(
                    attempt(origin, 0)?.map_or(Verdict::Passed, |why| failed(&label(pod), why))
                );
            }
        }
        for (turn, (site, who)) in MACHINES.into_iter().enumerate() {
            let Some(why) = attempt(Origin::host(site), turn)? else { return Ok(Verdict::Passed) };
            if self.is_on_pod_network(site, own)? {
                return Ok(failed(who, why));
            }
        }
        let why = "neither the control-plane host nor the reference node is on the pod network";
        Ok(Verdict::NotMade(why.into()))
    }

    /// Says why the pod's answer did not arrive, if it did not.
    fn attempt(
        &self,
        probe: &Namespace<'_>,
        origin: Origin,
        own: IpAddr,
        reading: usize,
    ) -> Result<Option<String>, Halt> {
        let before = probe.origin.resets_sent(self.host, reading)?;
        let connection = origin.connect(self.host, SocketAddr::new(own, PORT))?;
        let has_answered = probe.origin.resets_sent(self.host, reading + 1)? > before;
        Ok(match (connection, has_answered) {
            (Connection::Opened, _) | (Connection::Refused, true) => None,
            (Connection::Refused, false) => {
                Some("something on the way refuses the connection".into())
            }
            (Connection::Failed(_), true) => Some("the pod answers, but its answer is lost".into()),
            (Connection::Failed(why), false) => Some(why),
        })
    }

    /// Whether a machine is a Ready node, and reaches the pods of other nodes if there are any.
    fn is_on_pod_network(&self, site: Site, like: IpAddr) -> Result<bool, Halt> {
        let host = self.host;
        let Some(node) = self.node_of(site)? else { return Ok(false) };
        let mut peers = self.neighbours.peers(like);
        peers.retain(|peer| peer.policy.is_none() && !peer.pod.is_on(&node));
        for peer in &peers {
            if Origin::host(site).connect(host, peer.address)? == Connection::Opened {
                return Ok(true);
            }
        }
        Ok(peers.is_empty())
    }
}

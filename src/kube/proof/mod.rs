//! The probe pod: what it runs, what is sent to and from it, and what the results prove.
//!
//! The pod only runs the sandbox image. The checks of its network run the host's own programs in
//! its network namespace, so they depend on no image.

mod causes;
mod dns;
pub mod images;
mod inbound;
pub mod manifest;
mod namespace;
pub mod network;
pub mod taint;
pub mod targets;
#[cfg(test)]
mod tests;
pub mod verdict;

use std::net::IpAddr;

use crate::host::Halt;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Check {
    Start,
    Dns,
    /// From the probe pod to a pod of another node.
    PodNetwork,
    Logs,
    /// From another node to the probe pod.
    Inbound,
    Service,
}

impl Check {
    /// Returns the name that playbooks use.
    pub fn key(self) -> &'static str {
        match self {
            Self::Start => "start",
            Self::Dns => "dns",
            Self::PodNetwork => "pod_network",
            Self::Logs => "logs",
            Self::Inbound => "inbound",
            Self::Service => "service",
        }
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::Start => "pod start",
            Self::Dns => "DNS",
            Self::PodNetwork => "pod to pod",
            Self::Logs => "logs",
            Self::Inbound => "inbound",
            Self::Service => "Service",
        }
    }

    pub fn outcome(self, verdict: Verdict) -> Outcome {
        Outcome { check: self, family: None, verdict }
    }

    /// Returns the outcome for the family of this address.
    fn outcome_for(self, address: IpAddr, verdict: Verdict) -> Outcome {
        Outcome { check: self, family: Some(family_name(address)), verdict }
    }

    pub fn unless_skipped(
        self,
        skipped: &[Self],
        make: impl FnOnce() -> Result<Vec<Outcome>, Halt>,
    ) -> Result<Vec<Outcome>, Halt> {
        match skipped.contains(&self) {
            true => Ok(vec![self.outcome(Verdict::NotMade("it is turned off".into()))]),
            false => make(),
        }
    }
}

/// The result of a check. If containers disagree, the variant that is listed last counts.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    /// The cluster does not make the check possible, or the operator has turned it off.
    NotMade(String),
    Failed(String),
    Pending,
    Passed,
}

/// The verdict on a check. One that is made for each address family has an outcome for each.
#[derive(Debug)]
pub struct Outcome {
    pub check: Check,
    pub family: Option<&'static str>,
    pub verdict: Verdict,
}

impl Outcome {
    pub fn has_failed(&self) -> bool {
        matches!(self.verdict, Verdict::Failed(_))
    }

    /// Names the check, and its family if it has ended differently in the other.
    pub fn title(&self, all: &[Self]) -> String {
        let differs = |other: &Self| other.check == self.check && other.verdict != self.verdict;
        match self.family.filter(|_| all.iter().any(differs)) {
            Some(family) => format!("{family} {}", self.check.title()),
            None => self.check.title().into(),
        }
    }
}

pub fn family_name(address: IpAddr) -> &'static str {
    if address.is_ipv4() { "IPv4" } else { "IPv6" }
}

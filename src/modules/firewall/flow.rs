//! The traffic that is to get through, and its way through chains of rules in any firewall.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::net::IpAddr;

use ipnet::IpNet;

use crate::host::firewall::{Family, Protocol};

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Ports {
    pub first: u16,
    pub last: u16,
}

impl Ports {
    /// `53`, `9000-10000` or `9000:10000`.
    pub fn parse(text: &str) -> Option<Self> {
        let (first, last) = text.split_once(['-', ':']).unwrap_or((text, text));
        let (first, last) = (first.parse().ok()?, last.parse().ok()?);
        (first <= last).then_some(Self { first, last })
    }

    pub fn spelt_with(self, separator: char) -> String {
        let Self { first, last } = self;
        if first == last { first.to_string() } else { format!("{first}{separator}{last}") }
    }
}

/// A subnet, or one address.
pub fn network(text: &str) -> Option<IpNet> {
    text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from)).ok().map(|net| net.trunc())
}

/// New connections to some ports of the host.
#[derive(Debug, Clone, Copy)]
pub struct Flow {
    pub protocol: Protocol,
    pub ports: Ports,
    pub source: IpNet,
}

impl fmt::Display for Flow {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}/{} from {}", self.ports.spelt_with('-'), self.protocol, self.source)
    }
}

/// How much of a flow a condition takes in. A rule's fit is the least of its conditions'.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    No,
    /// Some of the sources. Such a denial is an exception that someone meant, and is left in force.
    SomeSources,
    /// It hangs on something else, such as the interface. Enough to deny, but not to accept.
    Maybe,
    Yes,
}

impl Fit {
    pub fn of(holds: bool) -> Self {
        if holds { Self::Yes } else { Self::No }
    }

    pub fn negated_if(self, negated: bool) -> Self {
        match self {
            Self::Yes | Self::No if negated => Self::of(self == Self::No),
            other => other,
        }
    }

    /// A mark, a set or a rate picks out few packets, so its opposite may well hold.
    pub fn unknown(negated: bool) -> Self {
        if negated { Self::Maybe } else { Self::No }
    }

    pub fn interface(name: &str) -> Self {
        if name == "lo" { Self::No } else { Self::Maybe }
    }

    pub fn destination(text: &str) -> Self {
        match network(text) {
            Some(net) if net.prefix_len() == 0 => Self::Yes,
            Some(net) if net.addr().is_loopback() || net.addr().is_multicast() => Self::No,
            _ if text.starts_with("127.") => Self::No,
            _ => Self::Maybe,
        }
    }
}

impl Flow {
    pub fn family(&self) -> Family {
        if self.source.addr().is_ipv4() { Family::Ipv4 } else { Family::Ipv6 }
    }

    pub fn is_from_anywhere(&self) -> bool {
        self.source.prefix_len() == 0
    }

    /// As nftables and ufw print it, with no prefix on a single address.
    pub fn short_source(&self) -> String {
        let is_one = self.source.prefix_len() == self.source.max_prefix_len();
        if is_one { self.source.addr().to_string() } else { self.source.to_string() }
    }

    pub fn fit_protocol(&self, name: &str) -> Fit {
        let number = if self.protocol == Protocol::Tcp { "6" } else { "17" };
        Fit::of(name == self.protocol.to_string() || [number, "all", "0"].contains(&name))
    }

    pub fn fit_source(&self, text: &str) -> Fit {
        match network(text) {
            Some(net) if net.contains(&self.source) => Fit::Yes,
            Some(net) if self.source.contains(&net) => Fit::SomeSources,
            _ => Fit::No,
        }
    }

    /// A port that is given by name may be any.
    pub fn fit_ports(&self, text: &str) -> Fit {
        let Ports { first, last } = self.ports;
        match Ports::parse(text) {
            Some(ports) if ports.first <= first && last <= ports.last => Fit::Yes,
            Some(ports) if ports.last < first || last < ports.first => Fit::No,
            _ => Fit::Maybe,
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum Verdict {
    Accept,
    Deny,
    Return,
    Jump(String),
    Goto(String),
    Continue,
}

/// A rule as it bears on one flow.
pub struct Judged {
    pub fit: Fit,
    pub verdict: Verdict,
    pub text: String,
}

/// The rules of each chain of one table.
pub type Chains<'a> = HashMap<&'a str, Vec<Judged>>;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Fate {
    Accepted,
    Denied,
    Undecided,
}

pub struct Passage {
    pub fate: Fate,
    /// The index of the rule at which the flow leaves the chain, or the chain's length.
    pub leaves_at: usize,
    /// The rules on the way that deny some of the sources.
    pub exceptions: Vec<String>,
}

impl Passage {
    pub fn through(chains: &Chains<'_>, chain: &str) -> Self {
        let mut walk = Walk { chains, seen: HashSet::new(), exceptions: Vec::new() };
        let (fate, leaves_at) = walk.chain(chain, true);
        Self { fate, leaves_at, exceptions: walk.exceptions }
    }

    pub fn is_open(&self, policy_accepts: bool) -> bool {
        self.fate == Fate::Accepted || (self.fate == Fate::Undecided && policy_accepts)
    }
}

struct Walk<'a> {
    chains: &'a Chains<'a>,
    /// A chain that decided nothing once decides nothing again, and a saved file may hold a loop.
    seen: HashSet<(&'a str, bool)>,
    exceptions: Vec<String>,
}

impl<'a> Walk<'a> {
    /// `is_sure` says that all of the flow gets this far.
    fn chain(&mut self, name: &'a str, mut is_sure: bool) -> (Fate, usize) {
        const MAX_CHAINS: usize = 1000;
        let is_new = self.seen.len() < MAX_CHAINS && self.seen.insert((name, is_sure));
        let Some(rules) = self.chains.get(name).filter(|_| is_new) else {
            return (Fate::Undecided, 0);
        };
        let mut first_way_out = None;
        for (index, Judged { fit, verdict, text }) in rules.iter().enumerate() {
            let takes_all = *fit == Fit::Yes;
            let fate = match (fit, verdict) {
                (Fit::SomeSources, Verdict::Deny) => {
                    self.exceptions.push(text.clone());
                    continue;
                }
                (Fit::No | Fit::SomeSources, _) => continue,
                (_, Verdict::Accept) if takes_all && is_sure => Fate::Accepted,
                (_, Verdict::Accept) if takes_all => return (Fate::Undecided, index),
                (_, Verdict::Deny) => Fate::Denied,
                (_, Verdict::Jump(to) | Verdict::Goto(to)) => {
                    self.chain(to, is_sure && takes_all).0
                }
                _ => Fate::Undecided,
            };
            let leaves = matches!(verdict, Verdict::Return | Verdict::Goto(_));
            if fate != Fate::Undecided || (leaves && takes_all) {
                return (fate, first_way_out.unwrap_or(index));
            }
            if leaves {
                is_sure = false;
                first_way_out.get_or_insert(index);
            }
        }
        (Fate::Undecided, first_way_out.unwrap_or(rules.len()))
    }
}

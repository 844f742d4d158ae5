//! The traffic to allow, and how it traverses chains of rules in any firewall.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::net::IpAddr;

use ipnet::{IpNet, Ipv4Net, Ipv6Net};

use crate::host::firewall::{Family, Protocol};

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Ports {
    pub first: u16,
    pub last: u16,
}

impl Ports {
    /// Parses `53`, `9000-10000` or `9000:10000`.
    pub fn parse(text: &str) -> Option<Self> {
        let (first, last) = text.split_once(['-', ':']).unwrap_or((text, text));
        let (first, last) = (first.parse().ok()?, last.parse().ok()?);
        (first <= last).then_some(Self { first, last })
    }

    pub fn format_with(self, separator: char) -> String {
        let Self { first, last } = self;
        if first == last { first.to_string() } else { format!("{first}{separator}{last}") }
    }
}

/// Parses a subnet, or a single address.
pub fn network(text: &str) -> Option<IpNet> {
    text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from)).ok().map(|net| net.trunc())
}

/// New connections from some addresses.
#[derive(Debug, Clone, Copy)]
pub struct Flow {
    pub traffic: Traffic,
    pub source: IpNet,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Traffic {
    /// To these ports of the host.
    Ports(Protocol, Ports),
    /// IP protocol 4, to the host. This has the name by which the host lists that protocol.
    IpInIp(&'static str),
    /// Of any kind, to the host.
    Any,
    /// Of any kind, through the host to these addresses.
    Forwarded(IpNet),
}

impl Traffic {
    /// The systems' `/etc/protocols` do not agree on a name.
    pub const IP_IN_IP_NAMES: [&str; 4] = ["4", "ipencap", "ipv4", "ipip"];
}

/// The point at which the kernel filters a flow.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Hook {
    Input,
    Forward,
}

impl Hook {
    pub fn pick<T>(self, input: T, forward: T) -> T {
        if self == Self::Input { input } else { forward }
    }
}

impl fmt::Display for Flow {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let source = self.source;
        match self.traffic {
            Traffic::Ports(protocol, ports) => {
                write!(out, "{}/{protocol} from {source}", ports.format_with('-'))
            }
            Traffic::IpInIp(_) => write!(out, "IP in IP from {source}"),
            Traffic::Any => write!(out, "traffic from {source}"),
            Traffic::Forwarded(to) => write!(out, "traffic from {source} to {to}"),
        }
    }
}

/// Formats a subnet as nftables and ufw do, with no prefix length on a single address.
pub fn short(net: IpNet) -> String {
    if net.prefix_len() == net.max_prefix_len() { net.addr().to_string() } else { net.to_string() }
}

/// Returns the subnet that holds every address of the same family.
pub fn anywhere(like: IpNet) -> IpNet {
    if like.addr().is_ipv4() { Ipv4Net::default().into() } else { Ipv6Net::default().into() }
}

/// How much of a flow a condition matches. A rule matches as much as its narrowest condition.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Match {
    No,
    /// It matches some of the addresses, or a few ports of a flow that has them all. Such a denial
    /// is a deliberate exception, and is left in force.
    Part,
    /// It depends on something else, such as the network interface. That is enough to count as a
    /// denial, but not as an acceptance.
    Maybe,
    Yes,
}

impl Match {
    pub fn of(holds: bool) -> Self {
        if holds { Self::Yes } else { Self::No }
    }

    pub fn negated_if(self, negated: bool) -> Self {
        match self {
            Self::Yes | Self::No if negated => Self::of(self == Self::No),
            other => other,
        }
    }

    /// A mark, a set or a rate matches few packets, so its negation may well match.
    pub fn unknown(negated: bool) -> Self {
        if negated { Self::Maybe } else { Self::No }
    }

    pub fn interface(name: &str) -> Self {
        if name == "lo" { Self::No } else { Self::Maybe }
    }

    fn subnet(text: &str, addresses: IpNet) -> Self {
        match network(text) {
            Some(net) if net.contains(&addresses) => Self::Yes,
            Some(net) if addresses.contains(&net) => Self::Part,
            _ => Self::No,
        }
    }

    fn own_address(text: &str) -> Self {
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

    pub fn hook(&self) -> Hook {
        if matches!(self.traffic, Traffic::Forwarded(_)) { Hook::Forward } else { Hook::Input }
    }

    /// Returns the addresses that a rule for the flow must name as its source, if any.
    pub fn named_source(&self) -> Option<IpNet> {
        (!self.is_from_anywhere()).then_some(self.source)
    }

    /// The same for its destination.
    pub fn named_destination(&self) -> Option<IpNet> {
        match self.traffic {
            Traffic::Forwarded(to) if to.prefix_len() > 0 => Some(to),
            _ => None,
        }
    }

    pub fn match_protocol(&self, name: &str) -> Match {
        let is = |protocol| match protocol {
            Protocol::Tcp => ["tcp", "6"].contains(&name),
            Protocol::Udp => ["udp", "17"].contains(&name),
        };
        match self.traffic {
            _ if ["all", "0"].contains(&name) => Match::Yes,
            Traffic::Ports(protocol, _) => Match::of(is(protocol)),
            Traffic::IpInIp(_) => Match::of(Traffic::IP_IN_IP_NAMES.contains(&name)),
            // Some firewalls end with one denial for TCP and one for UDP, which are not exceptions.
            _ if is(Protocol::Tcp) || is(Protocol::Udp) => Match::Maybe,
            _ => Match::Part,
        }
    }

    pub fn match_source(&self, text: &str) -> Match {
        Match::subnet(text, self.source)
    }

    pub fn match_destination(&self, text: &str) -> Match {
        match self.traffic {
            Traffic::Forwarded(to) => Match::subnet(text, to),
            _ => Match::own_address(text),
        }
    }

    /// A port that is given by name may be any port.
    pub fn match_ports(&self, text: &str) -> Match {
        let Ports { first, last } = match self.traffic {
            Traffic::Ports(_, ports) => ports,
            Traffic::IpInIp(_) => return Match::No,
            Traffic::Any | Traffic::Forwarded(_) => return Match::Part,
        };
        match Ports::parse(text) {
            Some(ports) if ports.first <= first && last <= ports.last => Match::Yes,
            Some(ports) if ports.last < first || last < ports.first => Match::No,
            _ => Match::Maybe,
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

/// A rule, and how much of one flow it matches.
pub struct EvaluatedRule {
    pub matched: Match,
    pub verdict: Verdict,
    pub text: String,
}

/// The rules of each chain of one table.
pub type Chains<'a> = HashMap<&'a str, Vec<EvaluatedRule>>;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ChainOutcome {
    Accepted,
    Denied,
    Undecided,
}

pub struct Traversal {
    pub outcome: ChainOutcome,
    /// The index of the rule at which the flow leaves the chain, or the chain's length.
    pub leaves_at: usize,
    /// The traversed rules that deny a part of the flow.
    pub exceptions: Vec<String>,
}

impl Traversal {
    pub fn through(chains: &Chains<'_>, chain: &str) -> Self {
        let mut walk = Walk { chains, seen: HashSet::new(), exceptions: Vec::new() };
        let (outcome, leaves_at) = walk.chain(chain, true);
        Self { outcome, leaves_at, exceptions: walk.exceptions }
    }

    pub fn is_open(&self, policy_accepts: bool) -> bool {
        self.outcome == ChainOutcome::Accepted
            || (self.outcome == ChainOutcome::Undecided && policy_accepts)
    }
}

struct Walk<'a> {
    chains: &'a Chains<'a>,
    /// A chain that decided nothing once will not decide anything again, and a saved file may
    /// contain a cycle.
    seen: HashSet<(&'a str, bool)>,
    exceptions: Vec<String>,
}

impl<'a> Walk<'a> {
    /// `is_sure` is true if all of the flow reaches this chain.
    fn chain(&mut self, name: &'a str, mut is_sure: bool) -> (ChainOutcome, usize) {
        const MAX_CHAINS: usize = 1000;
        let is_new = self.seen.len() < MAX_CHAINS && self.seen.insert((name, is_sure));
        let Some(rules) = self.chains.get(name).filter(|_| is_new) else {
            return (ChainOutcome::Undecided, 0);
        };
        let mut first_exit = None;
        for (index, EvaluatedRule { matched, verdict, text }) in rules.iter().enumerate() {
            let matches_all = *matched == Match::Yes;
            let outcome = match (matched, verdict) {
                (Match::Part, Verdict::Deny) => {
                    self.exceptions.push(text.clone());
                    continue;
                }
                (Match::No | Match::Part, _) => continue,
                (_, Verdict::Accept) if matches_all && is_sure => ChainOutcome::Accepted,
                (_, Verdict::Accept) if matches_all => return (ChainOutcome::Undecided, index),
                (_, Verdict::Deny) => ChainOutcome::Denied,
                (_, Verdict::Jump(to) | Verdict::Goto(to)) => {
                    self.chain(to, is_sure && matches_all).0
                }
                _ => ChainOutcome::Undecided,
            };
            let leaves = matches!(verdict, Verdict::Return | Verdict::Goto(_));
            if outcome != ChainOutcome::Undecided || (leaves && matches_all) {
                return (outcome, first_exit.unwrap_or(index));
            }
            if leaves {
                is_sure = false;
                first_exit.get_or_insert(index);
            }
        }
        (ChainOutcome::Undecided, first_exit.unwrap_or(rules.len()))
    }
}

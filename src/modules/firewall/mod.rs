//! Firewalls: `firewall_port` opens a port in whichever are in use, `firewall_subnet` lets a subnet
//! through them, and `iptables`, `ufw` and `firewalld` each work on one firewall.

mod firewalld;
mod firewalld_policy;
mod firewalld_zone;
mod flow;
#[cfg(test)]
mod fuzz;
mod iptables;
mod iptables_rule;
mod netfilter;
mod nft_syntax;
mod nftables;
mod opening;
mod port;
mod store;
mod subnet;
#[cfg(test)]
mod tests;
mod ufw;
mod ufw_rule;

use indexmap::IndexSet;
use ipnet::{IpNet, Ipv4Net, Ipv6Net};

pub use firewalld_zone::FIREWALLD;
pub use iptables::IPTABLES;
pub use port::{FIREWALL_PORT, blocks_tcp_port};
pub use subnet::{FIREWALL_SUBNET, dropping_firewalls};
pub use ufw::UFW;

use super::{Args, Param, Type};
use crate::host::Halt;
use crate::host::firewall::{Protocol, Timeouts};
use crate::remote::Reply;
use crate::source::InputError;

const WAIT: Param = Param::optional(&["wait"], Type::Int)
    .by_default("30")
    .about("Seconds to wait for the xtables lock.");

const UNDO_AFTER: Param = Param::optional(&["undo_after"], Type::Int)
    .by_default("30")
    .about("Seconds until a change that locks enlist out is undone.");

fn subnets(args: &Args<'_>, name: &str) -> Result<IndexSet<IpNet>, InputError> {
    let subnet = |text: &String| {
        flow::network(text).ok_or_else(|| {
            let error = args.error(name, format!("`{text}` is not a valid address or subnet"));
            error.hint("write it as in 10.0.0.0/24")
        })
    };
    args.list(name).unwrap_or_default().iter().map(subnet).collect()
}

/// Reads `sources`, and returns them with the words that name them in a summary.
fn sources(args: &Args<'_>) -> Result<(IndexSet<IpNet>, String), InputError> {
    match args.list("sources") {
        None => Ok(([Ipv4Net::default().into(), Ipv6Net::default().into()].into(), String::new())),
        Some(list) if list.is_empty() => {
            let error = args.error("sources", "`sources` is empty");
            Err(error.hint("leave it out to allow every address"))
        }
        Some(list) => Ok((subnets(args, "sources")?, format!(" from {}", list.join(", ")))),
    }
}

pub(super) fn protocols(
    args: &Args<'_>,
    default: &[Protocol],
) -> Result<Vec<Protocol>, InputError> {
    let Some(names) = args.list("protocols") else { return Ok(default.into()) };
    let protocol = |name: &String| match name.as_str() {
        "tcp" => Some(Protocol::Tcp),
        "udp" => Some(Protocol::Udp),
        _ => None,
    };
    let protocols: Option<IndexSet<_>> = names.iter().map(protocol).collect();
    let protocols = protocols.filter(|protocols| !protocols.is_empty()).map(Vec::from_iter);
    protocols.ok_or_else(|| args.error("protocols", "`protocols` must list tcp, udp or both"))
}

fn timeouts(args: &Args<'_>) -> Result<Timeouts, InputError> {
    let seconds = |name, least: u32| match args.number(name)?.unwrap_or(30) {
        seconds if (least..=3600).contains(&seconds) => Ok(seconds),
        _ => Err(args.error(name, format!("`{name}` must be from {least} to 3600 seconds"))),
    };
    Ok(Timeouts { lock: seconds("wait", 1)?, confirmation: seconds("undo_after", 3)? })
}

/// A failure to list the rules is an error, and never counts as having no rules.
fn listed(reply: &Reply, program: &str) -> Result<String, Halt> {
    if reply.succeeded() { Ok(reply.text().into_owned()) } else { Err(unreadable(reply, program)) }
}

fn unreadable(reply: &Reply, program: &str) -> Halt {
    let stderr = reply.error_text();
    let is_denied = ["ermission denied", "not permitted"].iter().any(|sign| stderr.contains(sign));
    let advice = if is_denied { "; the task may need `become: true`" } else { "" };
    Halt::Fail(format!(
        "cannot read the rules of {program} (status {}): {}{advice}",
        reply.status,
        stderr.trim()
    ))
}

//! Firewalls: `firewall_port` opens a port in whichever are in use, and `iptables` edits one rule.

mod firewalld;
mod flow;
#[cfg(test)]
mod fuzz;
mod iptables;
mod iptables_rule;
mod netfilter;
mod nft_syntax;
mod nftables;
mod port;
mod store;
#[cfg(test)]
mod tests;

use indexmap::IndexSet;

pub use iptables::IPTABLES;
pub use port::FIREWALL_PORT;

use super::Args;
use crate::host::Halt;
use crate::host::firewall::{Protocol, Timeouts};
use crate::remote::Reply;
use crate::source::InputError;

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

//! Undoes changes to the running firewall, rule by rule. The rules that were saved for the next
//! boot are restored like any other file.

use super::listed;
use crate::host::firewall::{
    Change, FirewallAction, IptablesOp, RuleOp, Timeouts, firewalld_scope,
};
use crate::host::journal::Changes;
use crate::host::{Action, Halt, View};
use crate::modules::Decision;
use crate::remote::Script;
use crate::sh;

const TIMEOUTS: Timeouts = Timeouts { lock: 30, confirmation: 30 };

pub fn decide(host: &View<'_>, changes: &Changes) -> Result<Decision, Halt> {
    let originals: Vec<&Change> = changes.firewall.values().collect();
    let inverses: Vec<Change> = originals.iter().rev().filter_map(|first| inverse(first)).collect();
    let needed = Halt::all(inverses.iter().map(|change| is_needed(host, change, &inverses)))?;
    let changes: Vec<Change> = inverses
        .iter()
        .zip(needed)
        .filter(|(_, is_needed)| *is_needed)
        .map(|(it, _)| it.clone())
        .collect();
    let action = (!changes.is_empty())
        .then_some(Action::Firewall(FirewallAction { changes, timeouts: TIMEOUTS }));
    let lost = originals.iter().filter(|first| inverse(first).is_none());
    let warnings =
        lost.map(|change| format!("`{}` cannot be undone", change.words().join(" "))).collect();
    Ok(Decision { warnings, ..listed(Vec::from_iter(action), "no rules are left to undo") })
}

fn inverse(change: &Change) -> Option<Change> {
    let mut inverse = change.clone();
    match &mut inverse {
        Change::Nftables { step, .. }
        | Change::Firewalld { step, .. }
        | Change::FirewalldPolicy { step, .. } => {
            *step = if *step == RuleOp::Add { RuleOp::Remove } else { RuleOp::Add };
        }
        Change::FirewalldReload => return None,
        Change::Iptables { op, .. } => {
            *op = match op.clone() {
                IptablesOp::Insert { rule, .. } | IptablesOp::Append { rule } => {
                    IptablesOp::Delete { rule }
                }
                IptablesOp::Delete { rule } => IptablesOp::Append { rule },
                IptablesOp::Policy { before, after } => {
                    IptablesOp::Policy { before: after, after: before }
                }
                IptablesOp::CreateChain => IptablesOp::DeleteChain,
                IptablesOp::DeleteChain => IptablesOp::CreateChain,
                IptablesOp::Flush => return None,
            };
        }
    }
    Some(inverse)
}

/// Whether a change would still have an effect. A reboot may already have dropped the rule.
fn is_needed(host: &View<'_>, change: &Change, all: &[Change]) -> Result<bool, Halt> {
    let (check, is_removal) = match change {
        Change::Nftables { step, chain, rule } => (
            sh! {
                "nft -a list chain ", Script::words(chain), " | grep -qF -e ",
                format!("{rule} # handle "),
            },
            *step == RuleOp::Remove,
        ),
        Change::FirewalldPolicy { step, name } => {
            let reply = host.query(sh!("firewall-cmd --permanent --get-policies"))?;
            let exists = reply.text().split_whitespace().any(|policy| policy == name);
            return Ok(reply.succeeded() && exists == (*step == RuleOp::Remove));
        }
        Change::FirewalldReload => return Ok(false),
        Change::Firewalld { step, permanent, in_policy, zone, kind, value } => {
            let flags = [format!("--query-{kind}"), value.clone()]
                .into_iter()
                .chain(permanent.then(|| "--permanent".into()));
            (
                sh!(
                    "firewall-cmd ",
                    firewalld_scope(*in_policy),
                    " ",
                    zone,
                    " ",
                    Script::words(flags)
                ),
                *step == RuleOp::Remove,
            )
        }
        Change::Iptables { family, table, chain, op } => {
            let (listing, name) = (
                host.query(family.list_table(table))?.text(),
                chain.as_deref().unwrap_or_default(),
            );
            let count =
                |start: String| listing.lines().filter(|line| line.starts_with(&start)).count();
            let has_chain = count(format!(":{name} ")) > 0;
            let rule = match op {
                IptablesOp::Policy { after, .. } => {
                    return Ok(has_chain && count(format!(":{name} {after} ")) == 0);
                }
                IptablesOp::CreateChain => return Ok(!has_chain),
                // The chain stays if others have added rules to it.
                IptablesOp::DeleteChain => {
                    let ours = all.iter().filter(|it| matches!(it, Change::Iptables { op: IptablesOp::Delete { .. }, family: f, table: t, chain: c } if (f, t, c) == (family, table, chain)));
                    let leaving = Halt::all(ours.map(|it| is_needed(host, it, all)))?
                        .into_iter()
                        .filter(|is_needed| *is_needed)
                        .count();
                    return Ok(has_chain && count(format!("-A {name} ")) == leaving);
                }
                IptablesOp::Insert { rule, .. }
                | IptablesOp::Append { rule }
                | IptablesOp::Delete { rule }
                    if has_chain =>
                {
                    rule
                }
                _ => return Ok(false),
            };
            let check = sh! {
                "timeout 30 ", family.iptables(), " -w -t ", table, " -C ", name, " ",
                Script::words(rule),
            };
            let reply = host.query(check)?;
            // Status 2 means that the rule jumps to a chain that no longer exists.
            if reply.status > 2 {
                return Err(Halt::Refuse(format!(
                    "cannot read the firewall: {}",
                    reply.error_text().trim()
                )));
            }
            return Ok(reply.succeeded() == matches!(op, IptablesOp::Delete { .. }));
        }
    };
    // Any other status means that the firewall is not running.
    Ok(host.query(check)?.status == i32::from(!is_removal))
}

//! The running firewall, rule by rule. What was saved for the next boot is a file like any other.

use super::listed;
use crate::host::firewall::{Change, FirewallAction, IptablesOp, Patience, Step};
use crate::host::journal::Changes;
use crate::host::{Action, Halt, View};
use crate::modules::Decision;
use crate::remote::Script;
use crate::sh;

const PATIENCE: Patience = Patience { lock: 30, confirmation: 30 };

pub fn decide(host: &View<'_>, changes: &Changes) -> Result<Decision, Halt> {
    let firsts: Vec<&Change> = changes.firewall.values().collect();
    let opposites: Vec<Change> = firsts.iter().rev().filter_map(|first| opposite(first)).collect();
    let due = Halt::all(opposites.iter().map(|change| is_due(host, change, &opposites)))?;
    let changes: Vec<Change> =
        opposites.iter().zip(due).filter(|(_, is_due)| *is_due).map(|(it, _)| it.clone()).collect();
    let action = (!changes.is_empty())
        .then_some(Action::Firewall(FirewallAction { changes, patience: PATIENCE }));
    let lost = firsts.iter().filter(|first| opposite(first).is_none());
    let warnings =
        lost.map(|change| format!("`{}` cannot be undone", change.words().join(" "))).collect();
    Ok(Decision { warnings, ..listed(Vec::from_iter(action), "no rule is left to take back") })
}

fn opposite(change: &Change) -> Option<Change> {
    let mut opposite = change.clone();
    match &mut opposite {
        Change::Nftables { step, .. } | Change::Firewalld { step, .. } => {
            *step = if *step == Step::Add { Step::Remove } else { Step::Add };
        }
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
    Some(opposite)
}

/// Whether a change would still change something. A reboot may have dropped the rule already.
fn is_due(host: &View<'_>, change: &Change, all: &[Change]) -> Result<bool, Halt> {
    let (check, is_removal) = match change {
        Change::Nftables { step, chain, rule } => (
            sh! {
                "nft -a list chain ", Script::words(chain), " | grep -qF -e ",
                format!("{rule} # handle "),
            },
            *step == Step::Remove,
        ),
        Change::Firewalld { step, permanent, zone, kind, value } => {
            let flags = [format!("--query-{kind}"), value.clone()]
                .into_iter()
                .chain(permanent.then(|| "--permanent".into()));
            (sh!("firewall-cmd --zone ", zone, " ", Script::words(flags)), *step == Step::Remove)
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
                // It stays if others have put rules into it.
                IptablesOp::DeleteChain => {
                    let ours = all.iter().filter(|it| matches!(it, Change::Iptables { op: IptablesOp::Delete { .. }, family: f, table: t, chain: c } if (f, t, c) == (family, table, chain)));
                    let leaving = Halt::all(ours.map(|it| is_due(host, it, all)))?
                        .into_iter()
                        .filter(|is_due| *is_due)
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
            // 2 is for a jump to a chain that is gone.
            if reply.status > 2 {
                return Err(Halt::Refuse(format!(
                    "cannot read the firewall: {}",
                    reply.error_text().trim()
                )));
            }
            return Ok(reply.succeeded() == matches!(op, IptablesOp::Delete { .. }));
        }
    };
    // Any other status is that of a firewall which does not run.
    Ok(host.query(check)?.status == i32::from(!is_removal))
}

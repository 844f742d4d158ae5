//! The back end for what firewalld forwards.
//!
//! A zone forwards only what comes from its sources. From firewalld 0.9, traffic *to* a subnet needs
//! a policy, and a new policy comes into force only with a reload.

use std::collections::BTreeSet;

use super::firewalld::{Firewalld, Zone, listing, read_zones, rich_rule, zones};
use super::flow::{Flow, Hook, Traffic};
use super::listed;
use super::store::{Backend, Firewall, FlowStatus, RuleSource, Store, splice_lines};
use crate::host::firewall::{Change, RuleOp};
use crate::host::{Halt, View};

const POLICY: &str = "enlist-forward";
/// Other programs keep their own network interfaces in these zones.
const MANAGED_ZONES: [&str; 4] = ["docker", "libvirt", "libvirt-routed", "nm-shared"];

pub fn observe(host: &View<'_>) -> Result<Firewall, Halt> {
    let (live, saved) = (read_policies(host, false), read_policies(host, true));
    let [live_zones, saved_zones, default_zone] = read_zones(host)?;
    let (live, saved) = (live?, saved?);
    // Before 0.9, a zone that accepts a source forwards to it as well.
    if live.is_empty() {
        return Ok(Firewall::Unused);
    }
    let others = |text| settings(text, "").into_iter().filter(|(name, ..)| *name != POLICY);
    let can_reload = settings(&live_zones, &default_zone) == settings(&saved_zones, &default_zone)
        && others(&live).eq(others(&saved));
    let store = |name: &str, text, zones, permanent| {
        let backend = Policies { permanent, can_reload, zones, default_zone: default_zone.clone() };
        let source = RuleSource::Listing(listing("policies", permanent));
        Store { name: name.into(), source, text, backend: Box::new(backend) }
    };
    Ok(Firewall::InUse {
        live: store("firewalld's policies", live, live_zones, false),
        saved: vec![store("firewalld's permanent policies", saved, saved_zones, true)],
    })
}

/// Whether the running firewalld is sure to drop a forwarded flow.
pub fn drops(host: &View<'_>, flow: &Flow) -> Result<bool, Halt> {
    let (text, read) = (read_policies(host, false), read_zones(host));
    let (text, [live_zones, _, default_zone]) = (text?, read?);
    // A site may trust the network interfaces that the flow uses, and those are not known here.
    let trusts_interfaces = |zone: &Zone<'_>| {
        zone.accepts_by_default()
            && zone.items("interfaces:").next().is_some()
            && !MANAGED_ZONES.contains(&zone.name)
    };
    if live_zones.is_empty() || zones(&live_zones).iter().any(trusts_interfaces) {
        return Ok(false);
    }
    let backend = Policies { permanent: false, can_reload: false, zones: live_zones, default_zone };
    Ok(backend.status(&text, flow) == FlowStatus::Closed)
}

/// The listing is empty if firewalld does not run, or has no policies yet.
fn read_policies(host: &View<'_>, permanent: bool) -> Result<String, Halt> {
    const UNKNOWN_OPTION: i32 = 2;
    let reply = host.query(listing("policies", permanent))?;
    if reply.status == UNKNOWN_OPTION { Ok(String::new()) } else { listed(reply, "firewalld") }
}

/// Returns what a reload would keep or lose, in any order: each zone's name with a label and a value.
/// A network interface that loses its zone falls into the default one.
fn settings<'a>(text: &'a str, default_zone: &str) -> BTreeSet<(&'a str, &'a str, &'a str)> {
    let mut settings = BTreeSet::new();
    for zone in zones(text).iter().filter(|zone| !MANAGED_ZONES.contains(&zone.name)) {
        for (_, line) in zone.lines.iter().skip(1).filter(|(_, line)| !line.is_empty()) {
            match line.split_once(':').filter(|(label, _)| !label.contains('=')) {
                Some(("interfaces", _)) if zone.name == default_zone => {}
                Some((label, values)) => {
                    settings.extend(values.split_whitespace().map(|it| (zone.name, label, it)));
                }
                None => settings.extend([(zone.name, "rule", *line)]),
            }
        }
    }
    settings
}

struct Policies {
    permanent: bool,
    /// Whether the runtime settings are the permanent ones, so that a reload loses nothing.
    can_reload: bool,
    zones: String,
    default_zone: String,
}

impl Policies {
    fn zone_forwards(&self, flow: &Flow) -> bool {
        let default_zone = self.default_zone.clone();
        let finder = Firewalld { permanent: self.permanent, chosen: None, default_zone };
        finder.zone(&self.zones, flow).is_some_and(|zone| {
            let stays_in_zone = matches!(flow.traffic, Traffic::Forwarded(to) if zone.holds(to));
            zone.accepts_by_default() || stays_in_zone && zone.items("forward:").eq(["yes"])
        })
    }

    fn change(&self, kind: &str, value: &str) -> Change {
        Change::Firewalld {
            step: RuleOp::Add,
            permanent: self.permanent,
            in_policy: true,
            zone: POLICY.into(),
            kind: kind.into(),
            value: value.into(),
        }
    }
}

fn own_policy(text: &str) -> Option<Zone<'_>> {
    zones(text).into_iter().find(|policy| policy.name == POLICY)
}

fn applies_to_any(policy: &Zone<'_>, end: &str) -> bool {
    policy.items(&format!("{end}-zones:")).eq(["ANY"])
}

impl Backend for Policies {
    fn status(&self, text: &str, flow: &Flow) -> FlowStatus {
        let accepts = |policy: &Zone<'_>| {
            applies_to_any(policy, "ingress")
                && applies_to_any(policy, "egress")
                && policy.traverse(flow).is_open(policy.accepts_by_default())
        };
        match flow.hook() {
            Hook::Input => FlowStatus::Unfiltered,
            Hook::Forward if zones(text).iter().any(accepts) => FlowStatus::Open(Vec::new()),
            Hook::Forward if self.zone_forwards(flow) => FlowStatus::Unfiltered,
            Hook::Forward => FlowStatus::Closed,
        }
    }

    fn obstacle(&self, text: &str) -> Option<String> {
        (!self.permanent && !self.can_reload && own_policy(text).is_none()).then(|| {
            format!(
                "firewalld was not reloaded, since its runtime and permanent settings differ. Until \
                 it is, the policy {POLICY} is not in force, and other hosts cannot reach the subnet \
                 from their own addresses; save what you need, and run `firewall-cmd --reload`"
            )
        })
    }

    fn add_rule(&self, text: &mut String, flow: &Flow) -> Vec<Change> {
        let mut changes = Vec::new();
        if own_policy(text).is_none() {
            let created = Change::FirewalldPolicy { step: RuleOp::Add, name: POLICY.into() };
            changes.push(if self.permanent { created } else { Change::FirewalldReload });
            let ends = if self.permanent { "" } else { " ANY" };
            let added = format!(
                "{POLICY}\n  ingress-zones:{ends}\n  egress-zones:{ends}\n  rich rules: \n"
            );
            splice_lines(text, text.lines().count(), 0, &added);
        }
        // A run that was killed may have left the policy without these.
        for end in ["ingress", "egress"] {
            let label = format!("{end}-zones:");
            let field = own_policy(text).and_then(|policy| policy.field(&label));
            if let Some((line, _)) = field.filter(|(_, zones)| zones.trim().is_empty()) {
                splice_lines(text, line, 1, &format!("  {label} ANY\n"));
                changes.push(self.change(&format!("{end}-zone"), "ANY"));
            }
        }
        let rules = own_policy(text).and_then(|policy| policy.field("rich rules:"));
        if let Some((line, _)) = rules.filter(|_| self.status(text, flow) == FlowStatus::Closed) {
            let rule = rich_rule(flow, None);
            splice_lines(text, line + 1, 0, &format!("\t{rule}\n"));
            changes.push(self.change("rich-rule", &rule));
        }
        changes
    }

    /// Only `enlist clear` takes these rules out, and it goes by the journal.
    fn remove_rule(&self, _: &mut String, _: &Flow) -> Vec<Change> {
        Vec::new()
    }
}

//! Opens flows in every firewall that blocks them, in both its live and its saved rules.

use indexmap::IndexSet;

use super::flow::{Flow, Hook};
use super::store::{Firewall, FlowStatus, RuleSource, Store};
use super::{firewalld, firewalld_policy, netfilter, nftables};
use crate::host::firewall::{Change, Family, FirewallAction, Timeouts};
use crate::host::{Action, Halt, View};
use crate::modules::files::{Changes, Writer};
use crate::modules::{Decision, Diff, NewLines};

pub struct Opening {
    pub flows: Vec<Flow>,
    /// A description such as "53/udp, 53/tcp from 10.0.0.0/24".
    pub title: String,
    pub is_wanted: bool,
    pub zone: Option<String>,
    pub timeouts: Timeouts,
}

/// The combined result for all stores.
#[derive(Default)]
struct Outcome {
    commands: Vec<Change>,
    files: Changes,
    decision: Decision,
    /// The stores that change. `filtering` has those that filter a flow.
    changed: IndexSet<String>,
    filtering: IndexSet<String>,
    warnings: IndexSet<String>,
}

impl Opening {
    fn firewalls(&self, host: &View<'_>) -> Result<Vec<Firewall>, Halt> {
        let mut firewalls: Vec<_> = [Family::Ipv4, Family::Ipv6]
            .into_iter()
            .filter(|family| self.flows.iter().any(|flow| flow.family() == *family))
            .map(|family| netfilter::observe(host, family))
            .collect();
        firewalls.extend([nftables::observe(host), firewalld::observe(host, self.zone.as_deref())]);
        if self.flows.iter().any(|flow| flow.hook() == Hook::Forward) {
            firewalls.push(firewalld_policy::observe(host));
        }
        firewalls.into_iter().collect()
    }

    /// Updates one store, and returns whether it filters a flow.
    fn update_store(
        &self,
        host: &View<'_>,
        store: Store,
        outcome: &mut Outcome,
    ) -> Result<bool, Halt> {
        let Store { name, source, text: before, backend } = store;
        let is_closed = |flow| backend.status(&before, flow) == FlowStatus::Closed;
        if let Some(warning) =
            backend.obstacle(&before).filter(|_| self.flows.iter().any(is_closed))
        {
            outcome.warnings.insert(warning);
            return Ok(false);
        }
        let (mut text, mut commands, mut is_filtering) = (before.clone(), Vec::new(), false);
        for flow in &self.flows {
            if !self.is_wanted {
                commands.extend(backend.remove_rule(&mut text, flow));
            } else if backend.status(&text, flow) == FlowStatus::Closed {
                commands.extend(backend.add_rule(&mut text, flow));
            }
        }
        for flow in &self.flows {
            let status = backend.status(&text, flow);
            is_filtering |= status != FlowStatus::Unfiltered;
            match status {
                FlowStatus::Closed if self.is_wanted => {
                    return Err(Halt::Fail(format!(
                        "cannot find a position in {name} for a rule that accepts {flow}"
                    )));
                }
                FlowStatus::Open(exceptions) if self.is_wanted => outcome.warnings.extend(
                    exceptions
                        .iter()
                        .map(|rule| format!("this rule in {name} still applies: {rule}")),
                ),
                FlowStatus::Open(_) => {
                    outcome
                        .warnings
                        .insert(format!("{name} still lets in {flow}, by a wider rule"));
                }
                FlowStatus::Closed | FlowStatus::Unfiltered => {}
            }
        }
        outcome.filtering.extend(is_filtering.then(|| name.clone()));
        if text == before {
            return Ok(is_filtering);
        }
        let diff = |subject| Diff::Text {
            new_lines: NewLines::Project,
            subject,
            before: Some(before.into()),
            after: Some(text.as_str().into()),
        };
        match source {
            RuleSource::Listing(script) => {
                outcome.commands.extend(commands);
                outcome.decision.diffs.push(diff(name.clone()));
                outcome.decision.leave_output(script, text);
            }
            RuleSource::File(path, options) => {
                let writer = Writer { options, ..Writer::default() };
                writer.put_into(&mut outcome.files, host, &path, text.into())?;
            }
        }
        outcome.changed.insert(name);
        Ok(is_filtering)
    }

    pub fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let mut outcome = Outcome::default();
        for firewall in self.firewalls(host)? {
            let (live, saved) = match firewall {
                Firewall::InUse { live, saved } => (live, saved),
                Firewall::Stopped(name) => {
                    outcome.warnings.insert(format!(
                        "{name} is stopped but starts at boot, and its rules were not checked; \
                         start it and run again, or disable it"
                    ));
                    continue;
                }
                Firewall::Unused => continue,
            };
            let name = live.name.clone();
            let (is_live, mut is_saved) = (self.update_store(host, live, &mut outcome)?, false);
            for store in saved {
                is_saved |= self.update_store(host, store, &mut outcome)?;
            }
            if self.is_wanted && is_live && !is_saved && outcome.changed.contains(&name) {
                outcome.warnings.insert(format!(
                    "no saved rules of {name} filter this traffic, so only the live rules change; if a \
                     script loads them, add the rule there too"
                ));
            }
        }
        let Outcome { mut commands, files, mut decision, changed, filtering, warnings } = outcome;
        let list = |names: IndexSet<String>| Vec::from_iter(names).join(" and ");
        let title = &self.title;
        decision.summary = match (self.is_wanted, changed.is_empty()) {
            (true, false) => format!("open {title} in {}", list(changed)),
            (false, false) => format!("remove the rule for {title} from {}", list(changed)),
            (true, true) if filtering.is_empty() => format!("no firewall blocks {title}"),
            (true, true) => format!("{title} is open in {}", list(filtering)),
            (false, true) => format!("there is no rule for {title}"),
        };
        commands.sort_by_key(|change| *change == Change::FirewalldReload);
        for stage in [Stage::Policy, Stage::Live, Stage::Permanent] {
            let changes: Vec<_> = commands.extract_if(.., |it| Stage::of(it) == stage).collect();
            if !changes.is_empty() {
                let action = FirewallAction { changes, timeouts: self.timeouts };
                decision.actions.push(Action::Firewall(action));
            }
        }
        let files = files.decide("");
        decision.actions.extend(files.actions);
        decision.diffs.extend(files.diffs);
        decision.warnings.extend(warnings);
        Ok(decision.rechecked())
    }
}

/// When a change is made, relative to the others. Each stage is one action.
#[derive(Clone, Copy, PartialEq)]
enum Stage {
    /// firewalld gets a new policy only by loading it from its permanent settings. A policy for
    /// forwarding cannot lock the controller out.
    Policy,
    /// Live rules change before saved ones, so that a change that locks the controller out is never
    /// saved.
    Live,
    Permanent,
}

impl Stage {
    fn of(change: &Change) -> Self {
        match change {
            Change::FirewalldPolicy { .. }
            | Change::FirewalldReload
            | Change::Firewalld { permanent: true, in_policy: true, .. } => Self::Policy,
            Change::Firewalld { permanent: true, .. } => Self::Permanent,
            _ => Self::Live,
        }
    }
}

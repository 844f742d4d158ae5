//! `firewall_port` opens a port in every firewall that blocks it, in both its live and its saved
//! rules.

use indexmap::IndexSet;
use ipnet::{IpNet, Ipv4Net, Ipv6Net};

use super::flow::{Flow, Ports, network};
use super::store::{Firewall, FlowStatus, RuleSource, Store};
use super::{firewalld, netfilter, nftables, protocols, timeouts};
use crate::host::firewall::{Change, Family, FirewallAction, Protocol, Timeouts};
use crate::host::guard::Guarded;
use crate::host::{Action, Halt, View};
use crate::limits::FIREWALL_RULES;
use crate::modules::files::{Changes, Writer};
use crate::modules::{
    Args, Built, Decision, Diff, Module, ModuleKind, NewLines, Param, Resource, Shown, Type, Work,
};
use crate::sh;

pub const FIREWALL_PORT: Module = Module {
    names: &["firewall_port"],
    about: "Open a port in iptables, ufw, nftables or firewalld, live and saved",
    params: &[
        Param::required(&["port", "ports"], Type::List)
            .about("A port, a range such as `9000-10000`, or a list of those."),
        Param::optional(&["protocols", "protocol"], Type::List)
            .by_default("`[tcp]`")
            .about("`tcp`, `udp` or both."),
        Param::optional(&["sources", "source"], Type::List)
            .by_default("every address, IPv4 and IPv6")
            .about("Addresses or subnets. An empty list is refused."),
        Param::optional(&["state"], Type::Choice(&["present", "absent"]))
            .by_default("`present`")
            .about(
                "`absent` removes the rule for exactly this traffic. It adds no denial, and \
                 warns if a wider rule still lets it in.",
            ),
        Param::optional(&["zone"], Type::Line)
            .by_default("the zone that the traffic enters")
            .about("The firewalld zone."),
        Param::optional(&["wait"], Type::Int)
            .by_default("30")
            .about("Seconds to wait for the xtables lock."),
        Param::optional(&["undo_after"], Type::Int)
            .by_default("30")
            .about("Seconds until a change that locks enlist out is undone."),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::all_but(&["zone", "wait", "undo_after"]),
    build,
};

struct Port {
    flows: Vec<Flow>,
    /// A description such as "53/udp, 53/tcp from 10.0.0.0/24".
    title: String,
    is_wanted: bool,
    zone: Option<String>,
    timeouts: Timeouts,
}

fn build(args: &Args<'_>) -> Built {
    let ports = args.need("port", Args::list)?;
    let ports: Option<Vec<Ports>> =
        ports.iter().map(|text| Ports::parse(text).filter(|ports| ports.first > 0)).collect();
    let ports = ports.filter(|ports| !ports.is_empty()).ok_or_else(|| {
        args.error("port", "`port` must be from 1 to 65535").hint("write a range as in 9000-10000")
    })?;
    let source = |text: &String| {
        network(text).ok_or_else(|| {
            let error = args.error("sources", format!("`{text}` is not a valid address or subnet"));
            error.hint("write it as in 10.0.0.0/24")
        })
    };
    let (sources, from): (IndexSet<IpNet>, _) = match args.list("sources") {
        None => ([Ipv4Net::default().into(), Ipv6Net::default().into()].into(), String::new()),
        Some(list) if list.is_empty() => {
            let error = args.error("sources", "`sources` is empty");
            return Err(error.hint("leave it out to allow every address").into());
        }
        Some(list) => (
            list.iter().map(source).collect::<Result<_, _>>()?,
            format!(" from {}", list.join(", ")),
        ),
    };
    let protocols = protocols(args, &[Protocol::Tcp])?;
    if ports.len() * protocols.len() * sources.len() > FIREWALL_RULES {
        let error =
            args.error("sources", format!("this would need more than {FIREWALL_RULES} rules"));
        return Err(error.hint("use wider subnets or ranges of ports").into());
    }
    let (mut flows, mut names) = (Vec::new(), Vec::new());
    for &ports in &ports {
        for &protocol in &protocols {
            names.push(format!("{}/{protocol}", ports.format_with('-')));
            flows.extend(sources.iter().map(|&source| Flow { protocol, ports, source }));
        }
    }
    Work::on_host(Port {
        flows,
        title: format!("{}{from}", names.join(", ")),
        is_wanted: args.text("state") != Some("absent"),
        zone: args.string("zone"),
        timeouts: timeouts(args)?,
    })
}

/// The combined result for all stores.
#[derive(Default)]
struct Outcome {
    commands: Vec<Change>,
    files: Changes,
    decision: Decision,
    /// The stores that change. `filtering` has those that filter the port.
    changed: IndexSet<String>,
    filtering: IndexSet<String>,
    warnings: IndexSet<String>,
}

impl Port {
    fn firewalls(&self, host: &View<'_>) -> Result<Vec<Firewall>, Halt> {
        let mut firewalls: Vec<_> = [Family::Ipv4, Family::Ipv6]
            .into_iter()
            .filter(|family| self.flows.iter().any(|flow| flow.family() == *family))
            .map(|family| netfilter::observe(host, family))
            .collect();
        firewalls.extend([nftables::observe(host), firewalld::observe(host, self.zone.as_deref())]);
        firewalls.into_iter().collect()
    }

    /// Updates one store, and returns whether it filters the port.
    fn update_store(
        &self,
        host: &View<'_>,
        store: Store,
        outcome: &mut Outcome,
    ) -> Result<bool, Halt> {
        let Store { name, source, text: before, backend } = store;
        let (mut text, mut commands, mut filters_port) = (before.clone(), Vec::new(), false);
        for flow in &self.flows {
            if !self.is_wanted {
                commands.extend(backend.remove_rule(&mut text, flow));
            } else if backend.status(&text, flow) == FlowStatus::Closed {
                commands.extend(backend.add_rule(&mut text, flow));
            }
        }
        for flow in &self.flows {
            let status = backend.status(&text, flow);
            filters_port |= status != FlowStatus::Unfiltered;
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
        outcome.filtering.extend(filters_port.then(|| name.clone()));
        if text == before {
            return Ok(filters_port);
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
        Ok(filters_port)
    }
}

impl Resource for Port {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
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
                    "no saved rules of {name} filter this port, so only the live rules change; if a \
                     script loads them, add the port there too"
                ));
            }
        }
        let Outcome { commands, files, mut decision, changed, filtering, warnings } = outcome;
        let list = |names: IndexSet<String>| Vec::from_iter(names).join(" and ");
        let title = &self.title;
        decision.summary = match (self.is_wanted, changed.is_empty()) {
            (true, false) => format!("open {title} in {}", list(changed)),
            (false, false) => format!("remove the rule for {title} from {}", list(changed)),
            (true, true) if filtering.is_empty() => format!("no firewall blocks {title}"),
            (true, true) => format!("{title} is open in {}", list(filtering)),
            (false, true) => format!("there is no rule for {title}"),
        };
        // Live rules are changed first, so that a change that locks the controller out is never
        // saved.
        let (permanent, live): (Vec<_>, Vec<_>) = commands
            .into_iter()
            .partition(|change| matches!(change, Change::Firewalld { permanent: true, .. }));
        for changes in [live, permanent].into_iter().filter(|changes| !changes.is_empty()) {
            let action = FirewallAction { changes, timeouts: self.timeouts };
            decision.actions.push(Action::Firewall(action));
        }
        let files = files.decide("");
        decision.actions.extend(files.actions);
        decision.diffs.extend(files.diffs);
        decision.warnings.extend(warnings);
        Ok(decision.rechecked())
    }

    fn for_script(&self, _: &View<'_>) -> Result<Decision, Halt> {
        if !self.is_wanted || self.zone.is_some() {
            return Err(Halt::Fail(
                "a script can only open ports, and only in firewalld's default zone".into(),
            ));
        }
        let rule = |flow: &Flow| {
            let (ports, protocol) = (flow.ports.format_with('-'), flow.protocol);
            let family = if flow.family() == Family::Ipv4 { "ipv4" } else { "ipv6" };
            match flow.is_from_anywhere() {
                true => format!("port={ports}/{protocol}"),
                false => format!(
                    "rich-rule=rule family={family} source address={} port port={ports} protocol={protocol} accept",
                    flow.source
                ),
            }
        };
        let step = |rule: String| {
            let [query, add, remove] =
                ["query", "add", "remove"].map(|verb| format!("--{verb}-{rule}"));
            Guarded::step(
                format!("open {rule} in firewalld"),
                sh!("! firewall-cmd --state || firewall-cmd --permanent ", query),
                sh!(
                    "note firewalld ",
                    remove,
                    "\nfirewall-cmd ",
                    add,
                    " && firewall-cmd --permanent ",
                    add
                ),
            )
        };
        let rules: IndexSet<String> = self.flows.iter().map(rule).collect();
        let warning = format!(
            "the script opens {} only in firewalld; under another firewall, open them yourself",
            self.title
        );
        Ok(Decision::scripted(rules.into_iter().map(step)).warn(warning))
    }
}

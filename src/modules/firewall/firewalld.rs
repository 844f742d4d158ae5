//! The firewalld back end. The rule is added to both the runtime and the permanent settings, so no
//! reload is needed.

use ipnet::IpNet;

use super::flow::{Chains, EvaluatedRule, Flow, Hook, Match, Traffic, Traversal, Verdict, network};
use super::listed;
use super::store::{Backend, Firewall, FlowStatus, RuleSource, Store, splice_lines};
use crate::host::firewall::{Change, RuleOp};
use crate::host::guard::Guarded;
use crate::host::{Halt, View};
use crate::remote::Script;
use crate::sh;

pub const TRUSTED: &str = "trusted";

const IF_RUNNING: &str =
    "command -v firewall-cmd >/dev/null && systemctl -q is-active firewalld || exit 0\n";

/// Prints the zone of the network interface with the default route, or else the default zone.
const DEFAULT_ZONE: &str = r#"device=$(ip -o route show default | sed -n 's/.* dev \([^ ]*\).*/\1/p' | head -n 1)
firewall-cmd --get-zone-of-interface="${device:-lo}" 2>/dev/null || firewall-cmd --get-default-zone"#;

/// Returns the script that lists the `zones` or the `policies`. It prints nothing unless firewalld
/// runs.
pub fn listing(of: &str, permanent: bool) -> Script {
    let flags =
        permanent.then(|| "--permanent".into()).into_iter().chain([format!("--list-all-{of}")]);
    sh!(Script::from_code(IF_RUNNING), "firewall-cmd ", Script::words(flags))
}

/// Returns the runtime zones, the permanent ones, and the name of the zone that most traffic enters.
pub fn read_zones(host: &View<'_>) -> Result<[String; 3], Halt> {
    let default_zone = sh!(Script::from_code(IF_RUNNING), Script::from_code(DEFAULT_ZONE));
    let [live, saved, default_zone] =
        [listing("zones", false), listing("zones", true), default_zone]
            .map(|script| listed(host.query(script)?, "firewalld"));
    Ok([live?, saved?, default_zone?.lines().last().unwrap_or_default().to_owned()])
}

pub fn observe(host: &View<'_>, zone: Option<&str>) -> Result<Firewall, Halt> {
    let starts_at_boot =
        host.query(sh!("command -v firewall-cmd && systemctl -q is-enabled firewalld"));
    let [live_text, saved_text, default_zone] = read_zones(host)?;
    if live_text.is_empty() {
        return Ok(if starts_at_boot?.succeeded() {
            Firewall::Stopped("firewalld")
        } else {
            Firewall::Unused
        });
    }
    if let Some(zone) = zone.filter(|name| zones(&live_text).iter().all(|zone| zone.name != *name))
    {
        return Err(Halt::Fail(format!("firewalld has no zone `{zone}`")));
    }
    let store = |name: &str, text, permanent| {
        let (script, default_zone) = (listing("zones", permanent), default_zone.clone());
        let backend =
            Box::new(Firewalld { permanent, chosen: zone.map(str::to_owned), default_zone });
        Store { name: name.into(), source: RuleSource::Listing(script), text, backend }
    };
    Ok(Firewall::InUse {
        live: store("firewalld", live_text, false),
        saved: vec![store("firewalld's permanent settings", saved_text, true)],
    })
}

/// Returns a script's step that adds a setting, such as `port=53/udp`, if firewalld runs. A source
/// goes to the trusted zone, and anything else to the default one.
pub fn scripted(setting: &str) -> Guarded {
    let [query, add, remove] = ["query", "add", "remove"].map(|verb| format!("--{verb}-{setting}"));
    let (kind, command) = match setting.starts_with("source=") {
        true => ("source", sh!("firewall-cmd --zone ", TRUSTED)),
        false => ("firewalld", sh!("firewall-cmd")),
    };
    Guarded::step(
        format!("open {setting} in firewalld"),
        sh!("! firewall-cmd --state || ", command, " --permanent ", query),
        sh!(
            "note ",
            kind,
            " ",
            remove,
            "\n",
            command,
            " ",
            add,
            " && ",
            command,
            " --permanent ",
            add
        ),
    )
}

/// A zone, or a policy, which is listed in the same form.
pub struct Zone<'a> {
    pub name: &'a str,
    /// The zone's lines, trimmed and numbered. The first has its name.
    pub lines: Vec<(usize, &'a str)>,
}

pub fn zones(text: &str) -> Vec<Zone<'_>> {
    let mut zones: Vec<Zone<'_>> = Vec::new();
    for (number, line) in text.lines().enumerate() {
        if let Some(name) = line.split(char::is_whitespace).next().filter(|name| !name.is_empty()) {
            zones.push(Zone { name, lines: Vec::new() });
        }
        if let Some(zone) = zones.last_mut() {
            zone.lines.push((number, line.trim()));
        }
    }
    zones
}

impl<'a> Zone<'a> {
    pub fn field(&self, label: &str) -> Option<(usize, &'a str)> {
        self.lines.iter().find_map(|(number, line)| Some((*number, line.strip_prefix(label)?)))
    }

    pub fn items(&self, label: &str) -> impl Iterator<Item = &'a str> {
        self.field(label).unwrap_or_default().1.split_whitespace()
    }

    pub fn accepts_by_default(&self) -> bool {
        self.items("target:").any(|target| target == "ACCEPT")
    }

    pub fn holds(&self, addresses: IpNet) -> bool {
        self.items("sources:").filter_map(network).any(|net| net.contains(&addresses))
    }

    /// Rich rules are ordered by priority, and within a priority, denials come first. Ports have
    /// priority 0.
    pub fn traverse(&self, flow: &Flow) -> Traversal {
        let rich = self.lines.iter().filter(|(_, line)| line.starts_with("rule "));
        let mut rules: Vec<(i32, EvaluatedRule)> =
            rich.map(|(_, rule)| evaluate(rule, flow)).collect();
        let ports = self.items("ports:").filter_map(|port| port.split_once('/'));
        let ports =
            ports.map(|(ports, name)| flow.match_ports(ports).min(flow.match_protocol(name)));
        for matched in ports.chain(self.items("protocols:").map(|name| flow.match_protocol(name))) {
            rules.push((
                0,
                EvaluatedRule { matched, verdict: Verdict::Accept, text: String::new() },
            ));
        }
        rules.sort_by_key(|(priority, rule)| (*priority, rule.verdict != Verdict::Deny));
        let rules = rules.into_iter().map(|(_, rule)| rule).collect();
        Traversal::through(&Chains::from([(self.name, rules)]), self.name)
    }
}

fn evaluate(rule: &str, flow: &Flow) -> (i32, EvaluatedRule) {
    let (mut priority, mut matched, mut verdict) = (0, Match::Yes, Verdict::Continue);
    let (mut element, mut negated) = (String::new(), false);
    for word in shlex::split(rule).unwrap_or_default() {
        let Some((key, value)) = word.split_once('=') else {
            match word.as_str() {
                "accept" => verdict = Verdict::Accept,
                "reject" | "drop" => verdict = Verdict::Deny,
                _ => {}
            }
            negated = word.eq_ignore_ascii_case("not");
            if !negated {
                element = word;
            }
            continue;
        };
        matched = matched.min(match (element.as_str(), key) {
            ("rule", "priority") => {
                priority = value.parse().unwrap_or_default();
                Match::Yes
            }
            ("rule", "family") => Match::of(value == flow.family().pick("ipv4", "ipv6")),
            ("source", "address") => flow.match_source(value).negated_if(negated),
            ("destination", "address") => flow.match_destination(value).negated_if(negated),
            ("port", "port") => flow.match_ports(value),
            ("port", "protocol") | ("protocol", "value") => flow.match_protocol(value),
            ("log" | "limit" | "reject", _) => Match::Yes,
            // The listing does not say which ports a service has.
            ("service", _) => Match::Maybe,
            _ => Match::unknown(negated),
        });
    }
    (priority, EvaluatedRule { matched, verdict, text: rule.into() })
}

/// Formats a rich rule that accepts the flow, as firewalld lists it.
pub fn rich_rule(flow: &Flow, priority: Option<i32>) -> String {
    let address = |end, net: Option<IpNet>| net.map(|net| format!("{end} address=\"{net}\""));
    let element = match flow.traffic {
        Traffic::Ports(protocol, ports) => {
            Some(format!("port port=\"{}\" protocol=\"{protocol}\"", ports.format_with('-')))
        }
        Traffic::IpInIp(_) => Some("protocol value=\"4\"".into()),
        Traffic::Any | Traffic::Forwarded(_) => None,
    };
    let parts = [
        priority.map(|priority| format!("priority=\"{priority}\"")),
        Some(format!("family=\"{}\"", flow.family().pick("ipv4", "ipv6"))),
        address("source", flow.named_source()),
        address("destination", flow.named_destination()),
        element,
    ];
    format!("rule {} accept", parts.into_iter().flatten().collect::<Vec<_>>().join(" "))
}

pub struct Firewalld {
    pub permanent: bool,
    pub chosen: Option<String>,
    pub default_zone: String,
}

impl Firewalld {
    /// A zone that is bound to the source gets its packets, whatever the network interface.
    pub fn zone<'a>(&self, text: &'a str, flow: &Flow) -> Option<Zone<'a>> {
        let mut zones = zones(text);
        let holds_source = |zone: &Zone<'_>| zone.holds(flow.source);
        let named = |name: &str| zones.iter().position(|zone| zone.name == name);
        let index = match &self.chosen {
            Some(name) => named(name),
            None => zones.iter().position(holds_source).or_else(|| named(&self.default_zone)),
        };
        Some(zones.swap_remove(index?))
    }

    /// Returns each rule that would accept the flow, simplest first. The last one comes before
    /// every denial.
    pub fn rule_forms(flow: &Flow) -> Vec<(&'static str, String)> {
        let rich = |priority| ("rich-rule", rich_rule(flow, priority));
        let mut forms = match (flow.traffic, flow.named_source()) {
            (Traffic::Ports(protocol, ports), None) => {
                vec![("port", format!("{}/{protocol}", ports.format_with('-')))]
            }
            (Traffic::IpInIp(_), None) => vec![("protocol", "4".into())],
            (Traffic::Any, Some(source)) => vec![("source", source.to_string()), rich(None)],
            _ => vec![rich(None)],
        };
        forms.push(rich(Some(i16::MIN.into())));
        forms
    }

    /// Returns `None` if there is nothing to add or remove.
    fn edit(
        &self,
        text: &mut String,
        flow: &Flow,
        step: RuleOp,
        kind: &'static str,
        value: String,
    ) -> Option<Change> {
        let zone = match self.zone(text, flow)? {
            // A source belongs to one zone, so one that has a zone stays there.
            zone if kind == "source" && zone.holds(flow.source) => return None,
            _ if kind == "source" => zones(text).into_iter().find(|zone| zone.name == TRUSTED)?,
            zone => zone,
        };
        let (line, removed, added) = if kind != "rich-rule" {
            let label = format!("{kind}s:");
            let mut items: Vec<&str> = zone.items(&label).collect();
            match (step, items.iter().position(|item| *item == value)) {
                (RuleOp::Add, None) => items.push(&value),
                (RuleOp::Remove, Some(index)) => drop(items.remove(index)),
                _ => return None,
            }
            (zone.field(&label)?.0, 1, format!("  {label} {}\n", items.join(" ")))
        } else {
            match (step, zone.lines.iter().find(|(_, line)| *line == value)) {
                (RuleOp::Add, None) => {
                    (zone.field("rich rules:")?.0 + 1, 0, format!("\t{value}\n"))
                }
                (RuleOp::Remove, Some((line, _))) => (*line, 1, String::new()),
                _ => return None,
            }
        };
        let zone = zone.name.to_owned();
        splice_lines(text, line, removed, &added);
        let (permanent, kind) = (self.permanent, kind.into());
        Some(Change::Firewalld { step, permanent, in_policy: false, zone, kind, value })
    }
}

impl Backend for Firewalld {
    fn status(&self, text: &str, flow: &Flow) -> FlowStatus {
        // Forwarding between zones is a matter for the policies.
        if flow.hook() == Hook::Forward {
            return FlowStatus::Unfiltered;
        }
        let Some(zone) = self.zone(text, flow) else { return FlowStatus::Closed };
        let traverse = zone.traverse(flow);
        if traverse.is_open(zone.accepts_by_default()) {
            FlowStatus::Open(traverse.exceptions)
        } else {
            FlowStatus::Closed
        }
    }

    fn add_rule(&self, text: &mut String, flow: &Flow) -> Vec<Change> {
        for (kind, value) in Self::rule_forms(flow) {
            let mut tried = text.clone();
            let change = self.edit(&mut tried, flow, RuleOp::Add, kind, value);
            if self.status(&tried, flow) != FlowStatus::Closed {
                *text = tried;
                return change.into_iter().collect();
            }
        }
        Vec::new()
    }

    fn remove_rule(&self, text: &mut String, flow: &Flow) -> Vec<Change> {
        let remove = |(kind, value)| self.edit(text, flow, RuleOp::Remove, kind, value);
        Self::rule_forms(flow).into_iter().filter_map(remove).collect()
    }
}

//! The firewalld back end. The rule is added to both the runtime and the permanent settings, so no
//! reload is needed.

use super::flow::{Chains, EvaluatedRule, Flow, Match, Traversal, Verdict, network};
use super::listed;
use super::store::{Backend, Firewall, FlowStatus, RuleSource, Store, splice_lines};
use crate::host::firewall::{Change, RuleOp};
use crate::host::{Halt, View};
use crate::remote::Script;
use crate::sh;

const IF_RUNNING: &str =
    "command -v firewall-cmd >/dev/null && systemctl -q is-active firewalld || exit 0\n";

/// Prints the zone of the network interface with the default route, or else the default zone.
const DEFAULT_ZONE: &str = r#"device=$(ip -o route show default | sed -n 's/.* dev \([^ ]*\).*/\1/p' | head -n 1)
firewall-cmd --get-zone-of-interface="${device:-lo}" 2>/dev/null || firewall-cmd --get-default-zone"#;

pub fn observe(host: &View<'_>, zone: Option<&str>) -> Result<Firewall, Halt> {
    let if_running = |script: Script| sh!(Script::from_code(IF_RUNNING), script);
    let live = if_running(sh!("firewall-cmd --list-all-zones"));
    let saved = if_running(sh!("firewall-cmd --permanent --list-all-zones"));
    let replies = [&live, &saved, &if_running(Script::from_code(DEFAULT_ZONE))]
        .map(|script| listed(host.query(script.clone())?, "firewalld"));
    let starts_at_boot =
        host.query(sh!("command -v firewall-cmd && systemctl -q is-enabled firewalld"));
    let [live_text, saved_text, default_zone] = replies;
    let (live_text, saved_text, default_zone) = (live_text?, saved_text?, default_zone?);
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
    let store = |name: &str, script, text, permanent| {
        let default_zone = default_zone.lines().last().unwrap_or_default().to_owned();
        let backend =
            Box::new(Firewalld { permanent, chosen: zone.map(str::to_owned), default_zone });
        Store { name: name.into(), source: RuleSource::Listing(script), text, backend }
    };
    Ok(Firewall::InUse {
        live: store("firewalld", live, live_text, false),
        saved: vec![store("firewalld's permanent settings", saved, saved_text, true)],
    })
}

struct Zone<'a> {
    name: &'a str,
    /// The zone's lines, trimmed and numbered. The first has its name.
    lines: Vec<(usize, &'a str)>,
}

fn zones(text: &str) -> Vec<Zone<'_>> {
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
    fn field(&self, label: &str) -> Option<(usize, &'a str)> {
        self.lines.iter().find_map(|(number, line)| Some((*number, line.strip_prefix(label)?)))
    }

    fn items(&self, label: &str) -> impl Iterator<Item = &'a str> {
        self.field(label).unwrap_or_default().1.split_whitespace()
    }

    /// Rich rules are ordered by priority, and within a priority, denials come first. Ports have
    /// priority 0.
    fn traverse(&self, flow: &Flow) -> Traversal {
        let rich = self.lines.iter().filter(|(_, line)| line.starts_with("rule "));
        let mut rules: Vec<(i32, EvaluatedRule)> =
            rich.map(|(_, rule)| evaluate(rule, flow)).collect();
        for (ports, protocol) in self.items("ports:").filter_map(|port| port.split_once('/')) {
            let matched = flow.match_ports(ports).min(flow.match_protocol(protocol));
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
            ("destination", "address") => Match::destination(value).negated_if(negated),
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

pub struct Firewalld {
    pub permanent: bool,
    pub chosen: Option<String>,
    pub default_zone: String,
}

impl Firewalld {
    /// A zone that is bound to the source gets its packets, whatever the network interface.
    fn zone<'a>(&self, text: &'a str, flow: &Flow) -> Option<Zone<'a>> {
        let mut zones = zones(text);
        let holds_source = |zone: &Zone<'_>| {
            zone.items("sources:").filter_map(network).any(|net| net.contains(&flow.source))
        };
        let named = |name: &str| zones.iter().position(|zone| zone.name == name);
        let index = match &self.chosen {
            Some(name) => named(name),
            None => zones.iter().position(holds_source).or_else(|| named(&self.default_zone)),
        };
        Some(zones.swap_remove(index?))
    }

    /// Returns each rule that would accept the flow, simplest first. The last one comes before
    /// every denial.
    fn rule_forms(flow: &Flow) -> [(&'static str, String); 2] {
        let (ports, protocol) = (flow.ports.format_with('-'), flow.protocol);
        let rich = |priority: &str| {
            let family = flow.family().pick("ipv4", "ipv6");
            let source = format!("source address=\"{}\" ", flow.source);
            let source = if flow.is_from_anywhere() { "" } else { &source };
            let port = format!("port port=\"{ports}\" protocol=\"{protocol}\"");
            ("rich-rule", format!("rule {priority}family=\"{family}\" {source}{port} accept"))
        };
        let plain = if flow.is_from_anywhere() {
            ("port", format!("{ports}/{protocol}"))
        } else {
            rich("")
        };
        [plain, rich("priority=\"-32768\" ")]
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
        let zone = self.zone(text, flow)?;
        let (line, removed, added) = if kind == "port" {
            let mut ports: Vec<&str> = zone.items("ports:").collect();
            match (step, ports.iter().position(|port| *port == value)) {
                (RuleOp::Add, None) => ports.push(&value),
                (RuleOp::Remove, Some(index)) => drop(ports.remove(index)),
                _ => return None,
            }
            (zone.field("ports:")?.0, 1, format!("  ports: {}\n", ports.join(" ")))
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
        Some(Change::Firewalld { step, permanent: self.permanent, zone, kind: kind.into(), value })
    }
}

impl Backend for Firewalld {
    fn status(&self, text: &str, flow: &Flow) -> FlowStatus {
        let Some(zone) = self.zone(text, flow) else { return FlowStatus::Closed };
        let traverse = zone.traverse(flow);
        let accepts = zone.items("target:").any(|target| target == "ACCEPT");
        if traverse.is_open(accepts) {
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

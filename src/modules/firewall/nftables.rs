//! The nftables back end. A packet must pass every chain on its hook, so the rule is added to
//! each chain that stops it.

use std::collections::HashSet;

use super::flow::{
    ChainOutcome, Chains, EvaluatedRule, Flow, Match, Traffic, Traversal, Verdict, short,
};
use super::listed;
use super::nft_syntax::{Chain, Ruleset, Statement};
use super::store::{Backend, Firewall, FlowStatus, RuleSource, Store};
use crate::host::files::{RemotePath, WriteOptions};
use crate::host::firewall::{Change, RuleOp};
use crate::host::{Halt, View};
use crate::remote::Script;
use crate::sh;

/// Lists only the tables with a chain on the input or forward hook. firewalld's table is changed through
/// firewalld. iptables' tables are changed through iptables, which cannot read a table that has a
/// foreign rule. Calico's has only the cluster's own policies.
const LIST: &str = r#"command -v nft >/dev/null || exit 0
chains=$(nft list chains) || exit
printf '%s\n' "$chains" | while read -r word first second rest; do
    case $word in
    table) family=$first table=$second;;
    chain) chain=$first;;
    type) case "$first $rest" in 'filter input '* | 'filter forward '*)
        case "$family $table $chain" in
        *' firewalld '* | *' calico '*) ;;
        'ip '*' INPUT' | 'ip6 '*' INPUT' | 'ip '*' FORWARD' | 'ip6 '*' FORWARD')
            "${family}tables-save" 2>/dev/null | sed -n '/(nf_tables)/,$p' | grep -qxF "*$table" || echo "$family $table";;
        *) echo "$family $table";;
        esac;; esac;;
    esac
done | uniq | while read -r family table; do nft --stateless list table "$family" "$table" || exit; done"#;

const MAIN_FILES: [&str; 2] = ["/etc/nftables.conf", "/etc/sysconfig/nftables.conf"];

pub fn observe(host: &View<'_>) -> Result<Firewall, Halt> {
    let script = Script::from_code(LIST);
    let (live, saved) = (host.query(script.clone()), saved(host));
    let (text, source) = (listed(live?, "nftables")?, RuleSource::Listing(script));
    let live = Store { name: "nftables".into(), source, text, backend: Box::new(Nftables) };
    Ok(Firewall::InUse { live, saved: saved? })
}

/// Reads the main files, and those that they include.
fn saved(host: &View<'_>) -> Result<Vec<Store>, Halt> {
    let mut paths: Vec<RemotePath> = MAIN_FILES.map(RemotePath::fixed).into();
    let (mut stores, mut seen) = (Vec::new(), HashSet::new());
    while !paths.is_empty() {
        let reads: Vec<_> = paths.drain(..).map(|path| (host.read_text(&path), path)).collect();
        for (read, path) in reads {
            let (file, text) = read?;
            let Some(text) = text.filter(|_| seen.insert(file.path)) else { continue };
            for pattern in Ruleset::parse(&text).includes {
                let matches = sh!("cd /etc; IFS=; glob=", pattern, "; printf '%s\\n' $glob");
                let etc = RemotePath::fixed("/etc");
                let absolute = |name| RemotePath::parse(name).or_else(|_| etc.join(name)).ok();
                paths.extend(host.query(matches)?.text().lines().filter_map(absolute));
            }
            // An included file may use names that only the main file defines.
            let check = ["nft", "--check", "--file", "%s"].map(str::to_owned).into();
            let validate = MAIN_FILES.contains(&path.as_str()).then_some(check);
            let name = path.to_string();
            let source =
                RuleSource::File(path, WriteOptions { validate, ..WriteOptions::default() });
            stores.push(Store { name, source, text, backend: Box::new(Nftables) });
        }
    }
    Ok(stores)
}

pub struct Nftables;

impl Ruleset<'_> {
    fn base_chains(&self, flow: &Flow) -> impl DoubleEndedIterator<Item = &Chain<'_>> {
        let families = ["inet", flow.family().pick("ip", "ip6")];
        let hook = Some(flow.hook());
        self.chains
            .iter()
            .filter(move |chain| chain.hook == hook && families.contains(&chain.family))
    }

    fn traverse(&self, start: &Chain<'_>, flow: &Flow) -> Traversal {
        let mut chains = Chains::new();
        for chain in &self.chains {
            if (chain.family, chain.table) == (start.family, start.table) {
                let rules = chain.rules.iter().map(|rule| evaluate(rule, flow));
                chains.entry(chain.name).or_default().extend(rules);
            }
        }
        Traversal::through(&chains, start.name)
    }
}

fn evaluate(rule: &Statement<'_>, flow: &Flow) -> EvaluatedRule {
    let (mut matched, mut words) = (Match::Yes, &rule.words[..]);
    let family = flow.family();
    let verdict = loop {
        // The match so far, the test for each item of the value, and the remaining words.
        let (precondition, test, rest): (Match, &dyn Fn(&str) -> Match, _) = match words {
            [] => break Verdict::Continue,
            ["accept", ..] => break Verdict::Accept,
            ["drop" | "reject", ..] => break Verdict::Deny,
            ["return", ..] => break Verdict::Return,
            ["jump", to, ..] => break Verdict::Jump((*to).into()),
            ["goto", to, ..] => break Verdict::Goto((*to).into()),
            ["meta" | "counter" | "log", rest @ ..]
            | [
                "packets" | "bytes" | "name" | "prefix" | "level" | "group" | "flags",
                _,
                rest @ ..,
            ] => {
                words = rest;
                continue;
            }
            ["th", "dport", rest @ ..] => (Match::Yes, &|port| flow.match_ports(port), rest),
            [protocol, "dport", rest @ ..] => {
                (flow.match_protocol(protocol), &|port| flow.match_ports(port), rest)
            }
            [ip @ ("ip" | "ip6"), field, rest @ ..] => {
                let precondition = Match::of(*ip == family.pick("ip", "ip6"));
                match *field {
                    "saddr" => (precondition, &|net| flow.match_source(net), rest),
                    "daddr" => (precondition, &|net| flow.match_destination(net), rest),
                    "protocol" | "nexthdr" => {
                        (precondition, &|name| flow.match_protocol(name), rest)
                    }
                    _ => (Match::No, &|_| Match::No, rest),
                }
            }
            ["l4proto", rest @ ..] => (Match::Yes, &|name| flow.match_protocol(name), rest),
            ["nfproto", rest @ ..] => {
                (Match::Yes, &|name| Match::of(name == family.pick("ipv4", "ipv6")), rest)
            }
            ["iif" | "iifname", rest @ ..] => (Match::Yes, &Match::interface, rest),
            ["ct", "state", rest @ ..] => (Match::Yes, &|state| Match::of(state == "new"), rest),
            [_, rest @ ..] => {
                (matched, words) = (matched.min(Match::unknown(rule.words.contains(&"!="))), rest);
                continue;
            }
        };
        let (negated, items, rest) = value(rest);
        let any = items.iter().map(|item| test(item.trim_matches('"'))).max().unwrap_or(Match::No);
        (matched, words) = (matched.min(precondition).min(any.negated_if(negated)), rest);
    };
    EvaluatedRule { matched, verdict, text: rule.words.join(" ") }
}

/// Reads `[!=] a`, `a, b` or `{ a, b }`, and returns whether it is negated, its items, and the
/// remaining words.
fn value<'w, 'a>(words: &'w [&'a str]) -> (bool, Vec<&'a str>, &'w [&'a str]) {
    let negated = words.first() == Some(&"!=");
    let (mut items, mut rest) = (Vec::new(), words.strip_prefix(&["!="]).unwrap_or(words));
    let mut in_set = false;
    while let [word, after @ ..] = rest {
        rest = after;
        match *word {
            "{" => in_set = true,
            "}" => break,
            "," => {}
            item => {
                items.push(item);
                if !in_set && rest.first() != Some(&",") {
                    break;
                }
            }
        }
    }
    (negated, items, rest)
}

/// Formats the rule as nftables prints it.
fn format_rule(flow: &Flow) -> String {
    let ip = flow.family().pick("ip", "ip6");
    let address = |field, net: Option<_>| net.map(|net| format!("{ip} {field} {} ", short(net)));
    let from = address("saddr", flow.named_source()).unwrap_or_default();
    let rest = match flow.traffic {
        Traffic::Ports(protocol, ports) => format!("{protocol} dport {} ", ports.format_with('-')),
        Traffic::IpInIp(name) => format!("ip protocol {name} "),
        Traffic::Any | Traffic::Forwarded(_) => {
            address("daddr", flow.named_destination()).unwrap_or_default()
        }
    };
    format!("{from}{rest}accept")
}

fn change(step: RuleOp, chain: &Chain<'_>, flow: &Flow) -> Change {
    let chain = [chain.family, chain.table, chain.name].map(str::to_owned);
    Change::Nftables { step, chain, rule: format_rule(flow) }
}

/// Returns the whitespace between the start of the line and `offset`, if nothing else is there.
fn indent(text: &str, offset: usize) -> Option<&str> {
    text[..offset].rsplit('\n').next().filter(|start| start.trim().is_empty())
}

/// Edits run from the end of the text to its start, so that earlier offsets stay valid.
fn remove_from(text: &mut String, before: &str, chain: &Chain<'_>, flow: &Flow) -> Vec<Change> {
    let mut changes = Vec::new();
    for rule in chain.rules.iter().rev().filter(|rule| rule.words.join(" ") == format_rule(flow)) {
        let (start, end) = (rule.span.start, rule.span.end);
        let whole_line = indent(before, start).filter(|_| before[end..].starts_with('\n'));
        text.replace_range(
            whole_line.map_or(start..end, |indent| start - indent.len()..end + 1),
            "",
        );
        changes.push(change(RuleOp::Remove, chain, flow));
    }
    changes
}

impl Backend for Nftables {
    fn status(&self, text: &str, flow: &Flow) -> FlowStatus {
        let ruleset = Ruleset::parse(text);
        let (mut exceptions, mut is_filtered) = (Vec::new(), false);
        for chain in ruleset.base_chains(flow).filter(|block| block.is_head) {
            let traverse = ruleset.traverse(chain, flow);
            if !traverse.is_open(chain.policy_accepts()) {
                return FlowStatus::Closed;
            }
            is_filtered |=
                traverse.outcome == ChainOutcome::Accepted || !traverse.exceptions.is_empty();
            exceptions.extend(traverse.exceptions);
        }
        if is_filtered { FlowStatus::Open(exceptions) } else { FlowStatus::Unfiltered }
    }

    fn add_rule(&self, text: &mut String, flow: &Flow) -> Vec<Change> {
        let (before, mut changes) = (text.clone(), Vec::new());
        let ruleset = Ruleset::parse(&before);
        for chain in ruleset.base_chains(flow).rev() {
            if ruleset.traverse(chain, flow).is_open(chain.policy_accepts()) {
                continue;
            }
            changes.extend(remove_from(text, &before, chain, flow));
            if !chain.is_head {
                continue;
            }
            let at = chain.rules.first().map_or(chain.end, |first| first.span.start);
            let deeper = if chain.rules.is_empty() { "\t" } else { "" };
            let rule = format_rule(flow);
            let added = match indent(&before, at) {
                Some(indent) => format!("{deeper}{rule}\n{indent}"),
                // The last statement before a brace needs no semicolon.
                None if !before[..at].trim_end().ends_with([';', '{']) => format!("; {rule}; "),
                None => format!("{rule}; "),
            };
            text.insert_str(at, &added);
            changes.push(change(RuleOp::Add, chain, flow));
        }
        changes
    }

    fn remove_rule(&self, text: &mut String, flow: &Flow) -> Vec<Change> {
        let before = text.clone();
        let ruleset = Ruleset::parse(&before);
        let chains = ruleset.base_chains(flow).rev();
        chains.flat_map(|chain| remove_from(text, &before, chain, flow)).collect()
    }
}

//! The back end for iptables and ufw, whose live and saved rules all have the format of
//! `iptables-save`.
//!
//! The `ufw` command reloads its chains to insert or delete a rule. So the rule is added directly
//! to ufw's chain, and to its file in the form that ufw itself writes.

use ipnet::IpNet;

use super::flow::{ChainOutcome, Chains, Flow, Hook, Traffic, Traversal, anywhere, short};
use super::iptables_rule::Rule;
use super::listed;
use super::store::{Backend, Firewall, FlowStatus, RuleSource, Store, splice_lines};
use crate::host::files::{RemotePath, WriteOptions};
use crate::host::firewall::{Change, Family, IptablesOp};
use crate::host::{Halt, View};

const OKD_CHAIN: &str = "OS_FIREWALL_ALLOW";
const UFW_TUPLE: &str = "### tuple ###";
const UFW_END: &str = "### END RULES ###";

/// These network plugins accept their pods' traffic before the chain's policy applies.
const SELF_FORWARDING: [&str; 3] = ["cali-FORWARD", "CILIUM_FORWARD", "OPENSHIFT-FIREWALL-FORWARD"];

/// The two sets of ufw's rules. Each has a file and chains of its own.
#[derive(Clone, Copy, PartialEq)]
enum UfwRules {
    User,
    Before,
}

impl UfwRules {
    /// ufw has no syntax for IP in IP, and would drop such a rule when it next writes its file.
    fn for_flow(flow: &Flow) -> Self {
        if matches!(flow.traffic, Traffic::IpInIp(_)) { Self::Before } else { Self::User }
    }

    fn chain(self, family: Family, hook: Hook) -> String {
        let rules = if self == Self::User { "user" } else { "before" };
        format!("{}-{rules}-{}", family.pick("ufw", "ufw6"), hook.pick("input", "forward"))
    }
}

fn ufw_chain(flow: &Flow) -> String {
    UfwRules::for_flow(flow).chain(flow.family(), flow.hook())
}

pub fn observe(host: &View<'_>, family: Family) -> Result<Firewall, Halt> {
    let read = |path| host.read_text(&RemotePath::fixed(path)).map(|(_, text)| (path, text));
    let script = family.list_table("filter");
    let (live, ufw) = (host.query(script.clone()), read("/etc/ufw/ufw.conf"));
    let debian = read(family.pick("/etc/iptables/rules.v4", "/etc/iptables/rules.v6"));
    let red_hat = read(family.pick("/etc/sysconfig/iptables", "/etc/sysconfig/ip6tables"));
    let text = listed(live?, family.iptables())?;

    let mut files = vec![(debian?, Netfilter::whole(family)), (red_hat?, Netfilter::whole(family))];
    if ufw?.1.is_some_and(|settings| settings.lines().any(|line| line == "ENABLED=yes")) {
        let user = read(family.pick("/etc/ufw/user.rules", "/etc/ufw/user6.rules"));
        let before = read(family.pick("/etc/ufw/before.rules", "/etc/ufw/before6.rules"));
        let defaults = read("/etc/default/ufw")?.1.unwrap_or_default();
        let accepts =
            |chain| defaults.lines().any(|it| it == format!("DEFAULT_{chain}_POLICY=\"ACCEPT\""));
        let (accepts_input, accepts_forward) = (accepts("INPUT"), accepts("FORWARD"));
        for (file, rules) in [(user, UfwRules::User), (before, UfwRules::Before)] {
            let ufw_file = Some(UfwFile { rules, accepts_input, accepts_forward });
            files.push((file?, Netfilter { family, ufw_file }));
        }
    }
    let saved = files.into_iter().filter_map(|((path, text), backend)| {
        let source = RuleSource::File(RemotePath::fixed(path), WriteOptions::default());
        Some(Store { name: path.into(), source, text: text?, backend: Box::new(backend) })
    });
    let is_ufw = Table::parse(&text).has(&UfwRules::User.chain(family, Hook::Input));
    let name = if is_ufw { "ufw" } else { family.iptables() };
    let backend = Box::new(Netfilter::whole(family));
    let live = Store { name: name.into(), source: RuleSource::Listing(script), text, backend };
    Ok(Firewall::InUse { live, saved: saved.collect() })
}

/// The filter table.
#[derive(Default)]
struct Table<'a> {
    /// The name and the policy of each chain.
    chains: Vec<(&'a str, &'a str)>,
    rules: Vec<Rule<'a>>,
    /// The line before which the rules end.
    end: usize,
}

impl<'a> Table<'a> {
    fn parse(text: &'a str) -> Self {
        let mut table = Self::default();
        for (number, line) in
            text.lines().enumerate().skip_while(|(_, line)| line.trim() != "*filter")
        {
            table.end = number;
            let words: Vec<&str> = line.split_whitespace().take(3).collect();
            match words[..] {
                _ if ["COMMIT", UFW_END].contains(&line.trim()) => break,
                ["-P", chain, policy] => table.chains.push((chain, policy)),
                ["-N", chain] => table.chains.push((chain, "-")),
                [first, policy, ..] if first.starts_with(':') => {
                    table.chains.push((first.trim_start_matches(':'), policy));
                }
                _ => table.rules.extend(Rule::parse(number, line)),
            }
            // A file may lack its `COMMIT`.
            table.end += 1;
        }
        table
    }

    fn has(&self, chain: &str) -> bool {
        self.chains.iter().any(|(name, _)| *name == chain)
    }

    fn rules_of(&self, chain: &str) -> impl Iterator<Item = &Rule<'a>> {
        self.rules.iter().filter(move |rule| rule.chain == chain)
    }

    fn traverse(&self, chain: &str, flow: &Flow) -> Traversal {
        let mut chains = Chains::new();
        for rule in &self.rules {
            chains.entry(&rule.chain).or_default().push(rule.evaluate(flow));
        }
        Traversal::through(&chains, chain)
    }
}

pub struct Netfilter {
    family: Family,
    ufw_file: Option<UfwFile>,
}

/// A file that has only some of ufw's chains, and what ufw does with a flow that they leave
/// undecided.
struct UfwFile {
    rules: UfwRules,
    accepts_input: bool,
    accepts_forward: bool,
}

impl Netfilter {
    pub fn whole(family: Family) -> Self {
        Self { family, ufw_file: None }
    }

    fn is_ufws_user_file(&self) -> bool {
        self.ufw_file.as_ref().is_some_and(|file| file.rules == UfwRules::User)
    }

    fn covers(&self, flow: &Flow) -> bool {
        flow.family() == self.family
            && self.ufw_file.as_ref().is_none_or(|file| file.rules == UfwRules::for_flow(flow))
    }

    fn first_chain(&self, flow: &Flow) -> String {
        match self.ufw_file {
            Some(_) => ufw_chain(flow),
            None => flow.hook().pick("INPUT", "FORWARD").into(),
        }
    }

    fn policy_accepts(&self, table: &Table<'_>, flow: &Flow) -> bool {
        if let Some(file) = &self.ufw_file {
            return flow.hook().pick(file.accepts_input, file.accepts_forward);
        }
        let chain = self.first_chain(flow);
        let policy = table.chains.iter().rfind(|(name, _)| *name == chain);
        policy.is_none_or(|(_, to)| *to != "DROP")
            || flow.hook() == Hook::Forward && SELF_FORWARDING.iter().any(|it| table.has(it))
    }

    fn change(&self, chain: &str, op: IptablesOp) -> Change {
        Change::Iptables {
            family: self.family,
            table: "filter".into(),
            chain: Some(chain.into()),
            op,
        }
    }

    /// Formats the rule in the form that the chain's own tool would look for.
    fn format_rule(chain: &str, flow: &Flow) -> String {
        let is_ufw = chain == ufw_chain(flow);
        let address = |flag, net: Option<IpNet>| match net {
            Some(net) if is_ufw => format!("{flag} {} ", short(net)),
            Some(net) => format!("{flag} {net} "),
            None => String::new(),
        };
        let (from, to) =
            (address("-s", flow.named_source()), address("-d", flow.named_destination()));
        match flow.traffic {
            Traffic::Ports(protocol, ports) if is_ufw => {
                let ports = ports.format_with(':');
                let flag = if ports.contains(':') { "-m multiport --dports" } else { "--dport" };
                format!("-p {protocol} {flag} {ports} {from}-j ACCEPT")
            }
            Traffic::Ports(protocol, ports) => {
                let state = if chain == OKD_CHAIN { "-m state --state NEW " } else { "" };
                let ports = ports.format_with(':');
                format!("{from}-p {protocol} {state}-m {protocol} --dport {ports} -j ACCEPT")
            }
            Traffic::IpInIp(_) => format!("{from}-p 4 -j ACCEPT"),
            Traffic::Any | Traffic::Forwarded(_) if is_ufw => format!("{to}{from}-j ACCEPT"),
            Traffic::Any | Traffic::Forwarded(_) => format!("{from}{to}-j ACCEPT"),
        }
    }

    /// Formats the comment from which ufw reads a rule of its user file.
    fn format_tuple(flow: &Flow) -> String {
        let service = match flow.traffic {
            Traffic::Ports(protocol, ports) => format!("{protocol} {}", ports.format_with(':')),
            _ => "any any".into(),
        };
        let action = flow.hook().pick("allow", "route:allow");
        let to = short(flow.named_destination().unwrap_or(anywhere(flow.source)));
        format!("{UFW_TUPLE} {action} {service} {to} any {} in", short(flow.source))
    }

    /// Returns a rule's first line and its number of lines. In ufw's file, these include the
    /// comment before it and the blank line after it.
    fn lines_of(text: &str, rule: &Rule<'_>) -> (usize, usize) {
        let line = |number: Option<usize>| text.lines().nth(number?);
        let has_tuple =
            line(rule.line.checked_sub(1)).is_some_and(|line| line.starts_with(UFW_TUPLE));
        let has_gap = has_tuple && line(Some(rule.line + 1)) == Some("");
        (rule.line - usize::from(has_tuple), 1 + usize::from(has_tuple) + usize::from(has_gap))
    }

    fn remove(&self, text: &mut String, flow: &Flow, only_in: Option<&str>) -> Vec<Change> {
        let (before, mut changes) = (text.clone(), Vec::new());
        let input_chains = ["INPUT", OKD_CHAIN, &ufw_chain(flow)];
        for rule in Table::parse(&before).rules.iter().rev() {
            let chain = rule.chain.as_str();
            let is_meant = only_in.map_or(input_chains.contains(&chain), |only| only == chain);
            if is_meant && rule.accepts_exactly(flow) {
                let (first, count) = Self::lines_of(&before, rule);
                splice_lines(text, first, count, "");
                changes.push(self.change(chain, IptablesOp::Delete { rule: rule.words.clone() }));
            }
        }
        changes
    }

    /// Inserts the rule just before whatever stops the flow in this chain. A shadowed copy is
    /// removed, so that only one rule is left.
    fn insert(&self, text: &mut String, flow: &Flow, chain: &str) -> Vec<Change> {
        let mut changes = self.remove(text, flow, Some(chain));
        let table = Table::parse(text);
        let index = table.traverse(chain, flow).leaves_at;
        let rules: Vec<_> = table.rules_of(chain).collect();
        let line = match (rules.get(index), rules.last()) {
            (Some(next), _) => {
                // The two rules that ufw creates for "any protocol" share one comment.
                let above = text.lines().take(next.line).collect::<Vec<_>>();
                let tuple = above.iter().rposition(|line| line.starts_with(UFW_TUPLE));
                tuple.filter(|_| self.is_ufws_user_file()).unwrap_or(next.line)
            }
            (None, Some(last)) if !self.is_ufws_user_file() => last.line + 1,
            (None, _) => table.end,
        };
        let rule = Self::format_rule(chain, flow);
        let mut added = format!("-A {chain} {rule}\n");
        if self.is_ufws_user_file() {
            added = format!("{}\n{added}\n", Self::format_tuple(flow));
        }
        splice_lines(text, line, 0, &added);
        let rule = rule.split(' ').map(str::to_owned).collect();
        changes.push(self.change(chain, IptablesOp::Insert { position: index + 1, rule }));
        changes
    }
}

impl Backend for Netfilter {
    fn status(&self, text: &str, flow: &Flow) -> FlowStatus {
        let table = Table::parse(text);
        // With its iptables back end, firewalld's rules appear here, but they are changed through
        // firewalld.
        if !self.covers(flow) || table.has("INPUT_direct") {
            return FlowStatus::Unfiltered;
        }
        let traverse = table.traverse(&self.first_chain(flow), flow);
        match traverse.is_open(self.policy_accepts(&table, flow)) {
            false => FlowStatus::Closed,
            true if traverse.outcome == ChainOutcome::Undecided
                && traverse.exceptions.is_empty() =>
            {
                FlowStatus::Unfiltered
            }
            true => FlowStatus::Open(traverse.exceptions),
        }
    }

    fn add_rule(&self, text: &mut String, flow: &Flow) -> Vec<Change> {
        for chain in [OKD_CHAIN, &ufw_chain(flow)] {
            let mut tried = text.clone();
            if Table::parse(text).has(chain) {
                let changes = self.insert(&mut tried, flow, chain);
                if self.status(&tried, flow) != FlowStatus::Closed {
                    *text = tried;
                    return changes;
                }
            }
        }
        self.insert(text, flow, &self.first_chain(flow))
    }

    fn remove_rule(&self, text: &mut String, flow: &Flow) -> Vec<Change> {
        if self.covers(flow) { self.remove(text, flow, None) } else { Vec::new() }
    }
}

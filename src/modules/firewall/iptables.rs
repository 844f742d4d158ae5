//! `iptables` manages one live rule, policy or chain, as in Ansible.

use super::{listed, timeouts, unreadable};
use crate::host::firewall::{
    Change, Family, FirewallAction, IptablesOp, Timeouts, xtables_function,
};
use crate::host::{Action, Halt, Observation, Probe, Site, View};
use crate::modules::formats;
use crate::modules::{
    Args, Built, Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work,
};
use crate::remote::{Reply, Script};
use crate::sh;
use crate::source::InputError;

const fn line(names: &'static [&'static str]) -> Param {
    Param::optional(names, Type::Line)
}

const fn choice(names: &'static [&'static str], choices: &'static [&'static str]) -> Param {
    Param::optional(names, Type::Choice(choices))
}

pub const IPTABLES: Module = Module {
    names: &["iptables"],
    about: "Add or remove one live iptables rule, or set a chain's policy",
    params: &[
        choice(&["table"], &["filter", "nat", "mangle", "raw", "security"])
            .by_default("`filter`")
            .about("The table."),
        choice(&["state"], &["present", "absent"])
            .by_default("`present`")
            .about("Whether the rule should exist."),
        choice(&["action"], &["append", "insert"])
            .by_default("`append`")
            .about("Where a new rule goes."),
        choice(&["ip_version"], &["ipv4", "ipv6"])
            .by_default("`ipv4`")
            .about("iptables, or ip6tables."),
        choice(&["policy"], &["ACCEPT", "DROP"]).about("Set the chain's policy."),
        choice(&["syn"], &["ignore", "match", "negate"])
            .by_default("`ignore`")
            .about("Match packets that open a connection."),
        line(&["chain"]).about("The chain."),
        line(&["protocol"]).about("Match this protocol."),
        line(&["source"]).checked(formats::iptables_addresses).about("Match this source address."),
        line(&["destination"])
            .checked(formats::iptables_addresses)
            .about("Match this destination address."),
        line(&["jump"]).about("The target."),
        line(&["goto"]).about("The chain to continue in, without returning."),
        line(&["in_interface"]).about("Match the incoming network interface."),
        line(&["out_interface"]).about("Match the outgoing network interface."),
        line(&["source_port"])
            .checked(formats::iptables_ports)
            .about("Match a port or `FIRST:LAST`."),
        line(&["destination_port"])
            .checked(formats::iptables_ports)
            .about("Match a port or `FIRST:LAST`."),
        line(&["to_destination"]).about("For DNAT."),
        line(&["to_source"]).about("For SNAT."),
        line(&["to_ports"]).checked(formats::iptables_ports).about("For REDIRECT and MASQUERADE."),
        line(&["src_range"]).about("Match source addresses in `FIRST-LAST`."),
        line(&["dst_range"]).about("Match destination addresses in `FIRST-LAST`."),
        line(&["limit"]).about("Match at this rate, such as `5/minute`."),
        line(&["limit_burst"]).about("The burst for `limit`."),
        line(&["uid_owner"]).about("Match the sending user."),
        line(&["log_prefix"]).about("For LOG."),
        line(&["log_level"]).about("For LOG."),
        line(&["reject_with"]).about("For REJECT, which it implies."),
        line(&["icmp_type"]).about("Match this ICMP type."),
        line(&["comment"]).about("The rule's comment."),
        Param::optional(&["match"], Type::List).about("Match extensions to load."),
        Param::optional(&["destination_ports"], Type::List)
            .checked(formats::iptables_ports)
            .about("Match any of these ports."),
        Param::optional(&["ctstate"], Type::List).about("Match these connection states."),
        Param::optional(&["rule_num"], Type::Int).about("The position for `insert`."),
        Param::optional(&["flush"], Type::Bool)
            .by_default("`false`")
            .about("Empty the chain, or with no chain the table."),
        Param::optional(&["chain_management"], Type::Bool)
            .by_default("`false`")
            .about("Create the chain if needed. With `state: absent` and no rule, delete it."),
        Param::optional(&["wait"], Type::Int)
            .by_default("30")
            .about("Seconds to wait for the xtables lock."),
        Param::optional(&["undo_after"], Type::Int)
            .by_default("30")
            .about("Seconds until a change that locks enlist out is undone."),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::all_but(&["wait", "undo_after"]),
    build,
};

enum Goal {
    Flush,
    Policy(String),
    Chain { is_wanted: bool },
    Rule { words: Vec<String>, is_wanted: bool, position: Option<usize>, creates_chain: bool },
}

struct Iptables {
    family: Family,
    table: String,
    chain: Option<String>,
    goal: Goal,
    timeouts: Timeouts,
}

fn build(args: &Args<'_>) -> Built {
    let family = if args.text("ip_version") == Some("ipv6") { Family::Ipv6 } else { Family::Ipv4 };
    let is_wanted = args.text("state") != Some("absent");
    let manages_chain = args.flag("chain_management") == Some(true);
    let words = rule_words(args, family);
    let goal = match (args.flag("flush") == Some(true), args.string("policy")) {
        (true, Some(_)) => {
            return Err(args
                .error("policy", "`flush` and `policy` cannot be used together")
                .into());
        }
        (true, None) => Goal::Flush,
        (false, Some(policy)) => Goal::Policy(policy),
        _ if words.is_empty() && manages_chain => Goal::Chain { is_wanted },
        _ if words.is_empty() => {
            let error = args.error("chain", "this task does not describe a rule");
            return Err(error
                .hint("to create or delete a chain, set `chain_management: true`")
                .into());
        }
        _ => {
            Goal::Rule { words, is_wanted, position: position(args)?, creates_chain: manages_chain }
        }
    };
    let chain = match goal {
        Goal::Flush => args.string("chain"),
        _ => Some(args.need("chain", Args::string)?),
    };
    let is_invalid =
        |name: &str| name.is_empty() || name.starts_with('-') || name.contains(char::is_whitespace);
    if chain.as_deref().is_some_and(is_invalid) {
        return Err(args.error("chain", "this is not a valid chain name").into());
    }
    let table = args.text("table").unwrap_or("filter").into();
    Work::on_host(Iptables { family, table, chain, goal, timeouts: timeouts(args)? })
}

fn position(args: &Args<'_>) -> Result<Option<usize>, InputError> {
    match (args.text("action") == Some("insert"), args.number("rule_num")?) {
        (true, Some(0)) => Err(args.error("rule_num", "rules are numbered from 1")),
        (true, number) => Ok(number.or(Some(1))),
        (false, Some(_)) => Err(args.error("rule_num", "`rule_num` requires `action: insert`")),
        (false, None) => Ok(None),
    }
}

/// The matches are in Ansible's order, since iptables treats the same matches in another order as a
/// different rule.
fn rule_words(args: &Args<'_>, family: Family) -> Vec<String> {
    let matches = args.list("match").unwrap_or_default();
    let has_match = |name: &str| matches.iter().any(|given| given == name);
    let state_flag =
        if has_match("state") && !has_match("conntrack") { "state" } else { "conntrack" };
    // Each parameter with the match that it needs, and its flag.
    let layout = [
        ("protocol", "", "-p"),
        ("source", "", "-s"),
        ("destination", "", "-d"),
        ("match", "", "-m"),
        ("jump", "", "-j"),
        ("log_prefix", "", "--log-prefix"),
        ("log_level", "", "--log-level"),
        ("to_destination", "", "--to-destination"),
        ("destination_ports", "multiport", "--dports"),
        ("to_source", "", "--to-source"),
        ("goto", "", "-g"),
        ("in_interface", "", "-i"),
        ("out_interface", "", "-o"),
        ("source_port", "", "--source-port"),
        ("destination_port", "", "--destination-port"),
        ("to_ports", "", "--to-ports"),
        ("syn", "", "--syn"),
        ("ctstate", state_flag, if state_flag == "state" { "--state" } else { "--ctstate" }),
        ("src_range", "iprange", "--src-range"),
        ("dst_range", "iprange", "--dst-range"),
        ("limit", "limit", "--limit"),
        ("limit_burst", "limit", "--limit-burst"),
        ("uid_owner", "owner", "--uid-owner"),
        ("reject_with", "", "--reject-with"),
        ("icmp_type", "", family.pick("--icmp-type", "--icmpv6-type")),
        ("comment", "comment", "--comment"),
    ];
    let (mut words, mut loaded): (Vec<String>, _) = (Vec::new(), matches.clone());
    for (name, needs, flag) in layout {
        let value = args.string(name).or_else(|| Some(args.list(name)?.join(",")));
        let Some(value) = value.filter(|value| !value.is_empty()) else { continue };
        let mut add = |more: &[&str]| words.extend(more.iter().map(|word| (*word).to_owned()));
        if !needs.is_empty() && !loaded.iter().any(|known| known == needs) {
            loaded.push(needs.into());
            add(&["-m", needs]);
        }
        match (name, value.strip_prefix('!')) {
            ("match", _) => matches.iter().for_each(|name| add(&[flag, name])),
            ("syn", _) if value == "ignore" => {}
            ("syn", _) => add(if value == "match" { &["--syn"] } else { &["!", "--syn"] }),
            ("reject_with", _) if args.text("jump").is_none() => {
                add(&["-j", "REJECT", flag, &value])
            }
            ("comment" | "log_prefix", _) | (_, None) => add(&[flag, &value]),
            (_, Some(negated)) => add(&["!", flag, negated.trim_start()]),
        }
    }
    words
}

/// What `iptables -C` prints when the rule, or the chain that it jumps to, does not exist.
const NO_SUCH_RULE: [&str; 4] =
    ["Bad rule", "No chain/target/match", "does not exist", "Couldn't load target"];

impl Iptables {
    /// Formats edited lines as the listing of a table, for the later tasks of a plan.
    fn as_listing(&self, lines: &[String]) -> String {
        let kept = lines.iter().filter(|line| line.starts_with([':', '-']));
        format!(
            "*{}\n{}COMMIT\n",
            self.table,
            kept.map(|line| format!("{line}\n")).collect::<String>()
        )
    }

    fn check(&self, chain: &str, words: &[String]) -> Script {
        let start = Script::words([self.family.iptables(), "-t", &self.table, "-C", chain]);
        sh!(xtables_function(self.timeouts.lock), "xtables ", start, " ", Script::words(words))
    }

    fn has_rule(&self, host: &View<'_>, check: Script) -> Result<bool, Halt> {
        let reply = host.query(check)?;
        match reply.status {
            0 => Ok(true),
            1 | 2 if NO_SUCH_RULE.iter().any(|sign| reply.error_text().contains(sign)) => Ok(false),
            _ => Err(unreadable(reply, self.family.iptables())),
        }
    }
}

impl Resource for Iptables {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let listing = self.family.list_table(&self.table);
        let text = listed(host.query(listing.clone())?, self.family.iptables())?;
        let mut lines: Vec<String> = text.lines().map(str::to_owned).collect();
        let chain = self.chain.as_deref().unwrap_or_default();
        let (declaration, rule_start) = (format!(":{chain} "), format!("-A {chain} "));
        let is_declaration = |line: &String| line.starts_with(&declaration);
        let is_rule =
            |line: &String| line.starts_with(if chain.is_empty() { "-A " } else { &rule_start });
        let policy =
            lines.iter().find(|line| is_declaration(line)).and_then(|line| line.split(' ').nth(1));
        let is_built_in =
            ["INPUT", "FORWARD", "OUTPUT", "PREROUTING", "POSTROUTING"].contains(&chain);
        let policy = policy.or(is_built_in.then_some("ACCEPT")).map(str::to_owned);
        let no_chain = || Halt::Fail(format!("the {} table has no chain {chain}", self.table));
        let create = |lines: &mut Vec<String>, ops: &mut Vec<IptablesOp>| {
            lines.push(format!("{declaration}- [0:0]"));
            ops.push(IptablesOp::CreateChain);
        };

        let (mut ops, mut decision) = (Vec::new(), Decision::default());
        let reason = match &self.goal {
            Goal::Flush if policy.is_none() && !chain.is_empty() => return Err(no_chain()),
            Goal::Flush => {
                ops.extend(lines.iter().any(is_rule).then_some(IptablesOp::Flush));
                lines.retain(|line| !is_rule(line));
                "there are no rules to flush".into()
            }
            Goal::Policy(after) => {
                let before = policy.ok_or_else(no_chain)?;
                if before != *after {
                    lines.retain(|line| !is_declaration(line));
                    lines.push(format!("{declaration}{after} [0:0]"));
                    ops.push(IptablesOp::Policy { before, after: after.clone() });
                }
                format!("the policy of {chain} is {after}")
            }
            Goal::Chain { is_wanted } => {
                match (is_wanted, policy) {
                    (true, None) => create(&mut lines, &mut ops),
                    (false, Some(_)) => {
                        lines.retain(|line| !is_declaration(line));
                        ops.push(IptablesOp::DeleteChain);
                    }
                    _ => {}
                }
                format!(
                    "the chain {chain} {}",
                    if *is_wanted { "exists" } else { "does not exist" }
                )
            }
            Goal::Rule { words, is_wanted, position, creates_chain } => {
                let (check, rule) = (self.check(chain, words), words.clone());
                // An empty chain needs no check, which would load the table's kernel module.
                let is_there = lines.iter().any(is_rule) && self.has_rule(host, check.clone())?;
                match (is_wanted, is_there) {
                    (true, false) => {
                        match (policy, creates_chain) {
                            (None, true) => create(&mut lines, &mut ops),
                            (None, false) => return Err(no_chain()),
                            (Some(_), _) => {}
                        }
                        let next = position.and_then(|position| {
                            (0..).zip(&lines).filter(|(_, line)| is_rule(line)).nth(position - 1)
                        });
                        let at = next.map_or(lines.len(), |(at, _)| at);
                        lines.insert(at, format!("{rule_start}{}", Script::words(words).as_str()));
                        ops.push(match *position {
                            Some(position) => IptablesOp::Insert { position, rule },
                            None => IptablesOp::Append { rule },
                        });
                        decision.leave_output(check, String::new());
                    }
                    (false, true) => {
                        ops.push(IptablesOp::Delete { rule });
                        let gone =
                            Reply { status: 1, stderr: b"Bad rule".into(), ..Reply::default() };
                        decision
                            .leaves
                            .push((Probe::Query(Site::Host, check), Observation::Reply(gone)));
                    }
                    _ => {}
                }
                format!("the rule is {} {chain}", if *is_wanted { "in" } else { "not in" })
            }
        };
        if ops.is_empty() {
            return Ok(Decision::unchanged(reason));
        }
        decision.leave_output(listing, self.as_listing(&lines));
        for op in ops {
            let (family, table, chain) = (self.family, self.table.clone(), self.chain.clone());
            let changes = vec![Change::Iptables { family, table, chain, op }];
            decision
                .actions
                .push(Action::Firewall(FirewallAction { changes, timeouts: self.timeouts }));
        }
        let commands: Vec<String> =
            decision.actions.iter().map(|action| action.describe()).collect();
        Ok(Decision { summary: format!("run {}", commands.join("; ")), ..decision })
    }
}

//! Parses one line of `iptables-save`, and evaluates it against a flow.

use super::flow::{EvaluatedRule, Flow, Hook, Match, Ports, Traffic, Verdict, network};

pub struct Rule<'a> {
    /// The line number, counted from 0.
    pub line: usize,
    pub text: &'a str,
    pub chain: String,
    /// The words after the chain's name.
    pub words: Vec<String>,
}

struct Condition<'a> {
    negated: bool,
    flag: &'a str,
    value: &'a str,
}

/// These load a match or describe a target, and do not select any packets themselves.
const NEUTRAL: [&str; 4] = ["-m", "--match", "--comment", "--reject-with"];

/// Kubernetes and its network plugins move these chains to the top. They enforce the cluster's own
/// policies, which no rule of the host's firewall should get ahead of.
const WORKLOAD_CHAINS: [&str; 5] = ["KUBE-", "cali-", "CILIUM_", "WEAVE-", "OPENSHIFT-"];

impl<'a> Rule<'a> {
    pub fn parse(line: usize, text: &'a str) -> Option<Self> {
        // A saved rule may start with its counters.
        let mut words = shlex::split(text)?.into_iter().skip_while(|word| word.starts_with('['));
        words.next().filter(|verb| verb == "-A" || verb == "--append")?;
        Some(Self { line, text: text.trim(), chain: words.next()?, words: words.collect() })
    }

    fn conditions(&self) -> Vec<Condition<'_>> {
        let mut words = self.words.iter().map(String::as_str).peekable();
        let (mut conditions, mut negated) = (Vec::new(), false);
        while let Some(flag) = words.next() {
            if flag.starts_with('-') {
                let is_value = |word: &&str| flag == "--comment" || !word.starts_with(['-', '!']);
                let value = words.next_if(is_value).unwrap_or_default();
                conditions.push(Condition { negated, flag, value });
            }
            negated = flag == "!";
        }
        conditions.retain(|condition| !NEUTRAL.contains(&condition.flag));
        conditions
    }

    pub fn evaluate(&self, flow: &Flow) -> EvaluatedRule {
        let (mut matched, mut verdict) = (Match::Yes, Verdict::Continue);
        for Condition { negated, flag, value } in self.conditions() {
            let any = |matched: &dyn Fn(&str) -> Match| {
                value.split(',').map(matched).max().unwrap_or(Match::No)
            };
            let known = match flag {
                "-j" | "--jump" | "-g" | "--goto" => {
                    verdict = target(flag, value);
                    continue;
                }
                "-p" | "--protocol" => flow.match_protocol(value),
                "-s" | "--source" => any(&|net| flow.match_source(net)),
                "-d" | "--destination" => any(&|net| flow.match_destination(net)),
                "-i" | "--in-interface" => Match::interface(value),
                "--dport" | "--dports" | "--destination-port" => {
                    any(&|port| flow.match_ports(port))
                }
                "--state" | "--ctstate" => any(&|state| Match::of(state == "NEW")),
                "--dst-type" => {
                    any(&|kind| Match::of(kind == "LOCAL" && flow.hook() == Hook::Input))
                }
                "--syn" => Match::Yes,
                "--tcp-flags" => Match::of(self.words.iter().any(|word| word == "SYN")),
                _ => {
                    matched = matched.min(Match::unknown(negated));
                    continue;
                }
            };
            matched = matched.min(known.negated_if(negated));
        }
        EvaluatedRule { matched, verdict, text: self.text.to_owned() }
    }

    /// Whether the rule accepts this flow and no other traffic, however it is written.
    pub fn accepts_exactly(&self, flow: &Flow) -> bool {
        let conditions = self.conditions();
        let has = |flags: &[&str]| conditions.iter().any(|it| flags.contains(&it.flag));
        let is_complete = match flow.traffic {
            Traffic::Ports(..) => has(&["--dport", "--dports"]),
            Traffic::IpInIp(_) => has(&["-p"]),
            Traffic::Any | Traffic::Forwarded(_) => true,
        } && (flow.is_from_anywhere() || has(&["-s"]))
            && (flow.named_destination().is_none() || has(&["-d"]));
        let is_exact = conditions.iter().all(|Condition { negated, flag, value }| {
            !negated
                && match *flag {
                    "-j" | "-p" | "--state" | "--ctstate" => true,
                    "--dport" | "--dports" => {
                        matches!(flow.traffic, Traffic::Ports(_, ports) if Ports::parse(value) == Some(ports))
                    }
                    "-s" => network(value) == Some(flow.source),
                    "-d" => network(value).is_some_and(|to| flow.traffic == Traffic::Forwarded(to)),
                    _ => false,
                }
        });
        let EvaluatedRule { matched, verdict, .. } = self.evaluate(flow);
        is_exact && is_complete && matched == Match::Yes && verdict == Verdict::Accept
    }
}

fn target(flag: &str, name: &str) -> Verdict {
    match name {
        "ACCEPT" => Verdict::Accept,
        "DROP" | "REJECT" => Verdict::Deny,
        "RETURN" => Verdict::Return,
        _ if WORKLOAD_CHAINS.iter().any(|start| name.starts_with(start)) => Verdict::Continue,
        _ if matches!(flag, "-g" | "--goto") => Verdict::Goto(name.into()),
        _ => Verdict::Jump(name.into()),
    }
}

//! Parses one line of `iptables-save`, and evaluates it against a flow.

use super::flow::{EvaluatedRule, Flow, Match, Ports, Verdict, network};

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
                "-d" | "--destination" => any(&Match::destination),
                "-i" | "--in-interface" => Match::interface(value),
                "--dport" | "--dports" | "--destination-port" => {
                    any(&|port| flow.match_ports(port))
                }
                "--state" | "--ctstate" => any(&|state| Match::of(state == "NEW")),
                "--dst-type" => any(&|kind| Match::of(kind == "LOCAL")),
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
        let (mut has_ports, mut has_source) = (false, flow.is_from_anywhere());
        let is_exact = self.conditions().iter().all(|Condition { negated, flag, value }| {
            !negated
                && match *flag {
                    "-j" | "-p" | "--state" | "--ctstate" => true,
                    "--dport" | "--dports" => {
                        has_ports = true;
                        Ports::parse(value) == Some(flow.ports)
                    }
                    "-s" => {
                        has_source = true;
                        network(value) == Some(flow.source)
                    }
                    _ => false,
                }
        });
        let EvaluatedRule { matched, verdict, .. } = self.evaluate(flow);
        is_exact && has_ports && has_source && matched == Match::Yes && verdict == Verdict::Accept
    }
}

fn target(flag: &str, name: &str) -> Verdict {
    match name {
        "ACCEPT" => Verdict::Accept,
        "DROP" | "REJECT" => Verdict::Deny,
        "RETURN" => Verdict::Return,
        // Kubernetes moves these chains to the top, but they reject only traffic to services, and
        // never to the host.
        _ if name.starts_with("KUBE-") => Verdict::Continue,
        _ if matches!(flag, "-g" | "--goto") => Verdict::Goto(name.into()),
        _ => Verdict::Jump(name.into()),
    }
}

//! One line of `iptables-save`, and how it bears on a flow.

use super::flow::{Fit, Flow, Judged, Ports, Verdict, network};

pub struct Rule<'a> {
    /// Counted from 0.
    pub line: usize,
    pub text: &'a str,
    pub chain: String,
    /// What follows the chain's name.
    pub words: Vec<String>,
}

struct Condition<'a> {
    negated: bool,
    flag: &'a str,
    value: &'a str,
}

/// These load a match or describe a target, and pick out no packets themselves.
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

    pub fn judge(&self, flow: &Flow) -> Judged {
        let (mut fit, mut verdict) = (Fit::Yes, Verdict::Continue);
        for Condition { negated, flag, value } in self.conditions() {
            let any =
                |fit: &dyn Fn(&str) -> Fit| value.split(',').map(fit).max().unwrap_or(Fit::No);
            let known = match flag {
                "-j" | "--jump" | "-g" | "--goto" => {
                    verdict = target(flag, value);
                    continue;
                }
                "-p" | "--protocol" => flow.fit_protocol(value),
                "-s" | "--source" => any(&|net| flow.fit_source(net)),
                "-d" | "--destination" => any(&Fit::destination),
                "-i" | "--in-interface" => Fit::interface(value),
                "--dport" | "--dports" | "--destination-port" => any(&|port| flow.fit_ports(port)),
                "--state" | "--ctstate" => any(&|state| Fit::of(state == "NEW")),
                "--dst-type" => any(&|kind| Fit::of(kind == "LOCAL")),
                "--syn" => Fit::Yes,
                "--tcp-flags" => Fit::of(self.words.iter().any(|word| word == "SYN")),
                _ => {
                    fit = fit.min(Fit::unknown(negated));
                    continue;
                }
            };
            fit = fit.min(known.negated_if(negated));
        }
        Judged { fit, verdict, text: self.text.to_owned() }
    }

    /// Whether it accepts this flow and no other traffic, however it is spelt.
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
        let Judged { fit, verdict, .. } = self.judge(flow);
        is_exact && has_ports && has_source && fit == Fit::Yes && verdict == Verdict::Accept
    }
}

fn target(flag: &str, name: &str) -> Verdict {
    match name {
        "ACCEPT" => Verdict::Accept,
        "DROP" | "REJECT" => Verdict::Deny,
        "RETURN" => Verdict::Return,
        // Kubernetes rejects traffic to services there, never to the host, and moves them to the top.
        _ if name.starts_with("KUBE-") => Verdict::Continue,
        _ if matches!(flag, "-g" | "--goto") => Verdict::Goto(name.into()),
        _ => Verdict::Jump(name.into()),
    }
}

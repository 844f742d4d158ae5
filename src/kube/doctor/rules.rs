//! Reads `rules.yml`, and turns symptoms into findings.

use fancy_regex::Regex;
use serde::Deserialize;

use super::{Finding, Source, Symptom};
use crate::secrets::hide_in_error;
use crate::source::{self, yaml};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rule {
    id: String,
    reads: Vec<Source>,
    matches: Option<String>,
    cause: String,
    fix: String,
}

pub struct Rules(Vec<(Rule, Option<Regex>)>);

impl Rules {
    /// `api` is the address of the API's Service.
    pub fn new(api: Option<&str>) -> Self {
        const VALID: &str = "a test has read the shipped rules";
        let file = yaml::parse(&source::Source::new("rules.yml", include_str!("rules.yml")));
        let rules: Vec<Rule> = serde_json::from_value(file.expect(VALID).to_value()).expect(VALID);
        let api = api.map_or(String::new(), |address| format!("{}|", fancy_regex::escape(address)));
        let api = format!(r"(?:{api}kubernetes\.default)");
        let compile = |pattern: &String| Regex::new(&pattern.replace("{api}", &api)).expect(VALID);
        Self(
            rules
                .into_iter()
                .map(|rule| {
                    let pattern = rule.matches.as_ref().map(compile);
                    (rule, pattern)
                })
                .collect(),
        )
    }

    pub fn diagnose(&self, symptoms: impl IntoIterator<Item = Symptom>) -> Vec<Finding> {
        symptoms.into_iter().filter_map(|symptom| self.finding(symptom)).collect()
    }

    fn finding(&self, symptom: Symptom) -> Option<Finding> {
        const MAX_CHARACTERS: usize = 600;
        let lines = || symptom.text.lines().rev().map(str::trim).filter(|line| !line.is_empty());
        let mut readers = self.0.iter().filter(|(rule, _)| rule.reads.contains(&symptom.source));
        let (rule, line) = readers.find_map(|(rule, pattern)| match pattern {
            None => Some((rule, lines().next().unwrap_or_default())),
            Some(pattern) => {
                Some((rule, lines().find(|line| pattern.is_match(line).unwrap_or(false))?))
            }
        })?;
        Some(Finding {
            rule: rule.id.clone(),
            cause: rule.cause.clone(),
            evidence: hide_in_error(line).chars().take(MAX_CHARACTERS).collect(),
            fix: rule.fix.clone(),
            subject: symptom.subject,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rule(source: Source, text: &str) -> Option<String> {
        Rules::new(Some("10.96.0.1")).diagnose([source.symptom("it", text)]).pop().map(|it| it.rule)
    }

    #[test]
    fn a_pattern_takes_the_words_of_other_programs_and_no_lookalike() {
        for (source, text, expected) in [
            (Source::Crash, "Unable to locate credentials", "cloud-credentials"),
            (Source::Crash, "could not find default credentials", "cloud-credentials"),
            (Source::Crash, "secretId is empty", "cloud-credentials"),
            (Source::Crash, "using credentials from /etc/cloud\npanic: nil map", "crash-loop"),
            (Source::Crash, "dial tcp 10.96.0.1:443: i/o timeout\nexit", "api-unreachable"),
            (Source::Crash, "dial tcp 10.96.0.17:443: i/o timeout", "crash-loop"),
            (Source::Pull, "lookup r.test on 10.0.0.2:53: read udp: i/o timeout", "pull-dns"),
            (Source::Pull, "lookup r.test on 10.0.0.2:53: no such host", "pull-failed"),
            (Source::Kubelet, "running with swap on is not supported", "kubelet-swap"),
            (
                Source::Scheduling,
                "1 node(s) had untolerated taint, 2 Insufficient cpu",
                "nodes-full",
            ),
            (
                Source::Scheduling,
                "1 node(s) had untolerated taint {a: }, 2 node(s) had untolerated taint {b: c}.",
                "nodes-tainted",
            ),
            (
                Source::Scheduling,
                "1 node(s) had taints that the pod didn't tolerate.",
                "nodes-tainted",
            ),
            (
                Source::Scheduling,
                "1 node(s) had untolerated taint {a: }, 2 node(s) had volume node affinity conflict.",
                "not-scheduled",
            ),
        ] {
            assert_eq!(rule(source, text).as_deref(), Some(expected), "{text}");
        }
        assert_eq!(rule(Source::Failure, "it exited with status 1"), None);
        assert_eq!(rule(Source::Dnsmasq, "started, version 2.90"), None);
    }

    #[test]
    fn evidence_from_a_log_shows_no_password() {
        let log = "cannot reach postgres://app:hunter2hunter2@db.test";
        let found = Rules::new(None).diagnose([Source::Crash.symptom("it", log)]);
        assert!(!found[0].evidence.contains("hunter2"), "{found:?}");
    }

    #[test]
    fn the_lab_tests_name_every_rule() {
        let tests = concat!(
            include_str!("../../../tests/integration/doctor.rs"),
            include_str!("../../../tests/integration/control_plane/slow.rs")
        );
        for (Rule { id, .. }, _) in Rules::new(None).0 {
            assert!(tests.contains(&format!("\"{id}\"")), "no test produces {id}");
        }
    }
}

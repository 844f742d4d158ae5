//! The output of `enlist doctor`.

use indexmap::IndexMap;
use serde_json::json;

use super::Format;
use super::inquiry::Inquiry;
use super::output::{self, inert};
use super::words::{counted, some_of};
use crate::engine::{Job, Outcome};
use crate::kube::doctor::Finding;

pub fn print(job: &Job, outcome: &Outcome, findings: &[Finding], format: Format) {
    let inquiry = Inquiry::print_problems(job, outcome);
    if format == Format::Json {
        return inquiry.print_json(job, outcome, "findings", json!(findings));
    }
    let gap = if inquiry.failures.is_empty() { "" } else { ", in what could be examined" };
    let count =
        if findings.is_empty() { "no fault".into() } else { counted(findings.len(), "fault") };
    output::stdout(&format!("{}Found {count}{gap}.\n", text(findings)));
}

/// The section of a run's report that says what an examination found after a failure.
pub(super) fn diagnosis(findings: &[Finding]) -> String {
    if findings.is_empty() { String::new() } else { format!("Diagnosis\n\n{}", text(findings)) }
}

/// Lists each cause and fix once, with all that it affects.
fn text(findings: &[Finding]) -> String {
    const MOST_SHOWN: usize = 5;
    let mut by_rule: IndexMap<(&str, &str), Vec<&Finding>> = IndexMap::new();
    findings.iter().for_each(|it| by_rule.entry((&it.rule, &it.fix)).or_default().push(it));
    let mut text = String::new();
    for group in by_rule.values() {
        let [Finding { rule, cause, fix, .. }, ..] = group[..] else { continue };
        text += &format!("{cause} [{rule}]\n");
        let (shown, rest) = group.split_at(group.len().min(MOST_SHOWN));
        text.extend(shown.iter().map(|it| format!("  {}: {}\n", it.subject, it.evidence)));
        text.extend((!rest.is_empty()).then(|| {
            format!("  also {}\n", some_of(rest.iter().map(|it| &it.subject), MOST_SHOWN))
        }));
        text += &format!("  Fix: {fix}\n\n");
    }
    inert(&text)
}

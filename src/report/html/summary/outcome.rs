//! How the run ended: the cause of each failure, and what became of each new node.

use indexmap::IndexMap;

use super::notice;
use crate::kube::doctor::Finding;
use crate::report::html::link;
use crate::report::html::names::hosts;
use crate::report::output::escaped;
use crate::report::summary::{Failure, NodeResult, Summary};
use crate::report::words::class_of;
use crate::review::Document;

const MAX_FAILURES_LISTED: usize = 20;

pub fn failures(document: &Document, failures: &[Failure<'_>]) -> String {
    // Hosts often fail for one cause, although their logs differ.
    let mut by_cause = IndexMap::<_, Vec<&str>>::new();
    for Failure { task, status, verdict, hosts, cause, .. } in failures {
        by_cause.entry((*task, *status, *verdict, cause.as_str())).or_default().extend(hosts);
    }
    let mut items = String::new();
    for (&(task, status, verdict, cause), names) in by_cause.iter().take(MAX_FAILURES_LISTED) {
        items += &format!(
            r#"<li><b class="tag {}">{verdict}</b><span>{} on {}<samp>{}</samp></span></li>"#,
            class_of(status),
            link(task, names.first().unwrap_or(&""), &document.tasks[task].label()),
            hosts(names),
            escaped(cause),
        );
    }
    if let more @ 1.. = by_cause.len().saturating_sub(MAX_FAILURES_LISTED) {
        items +=
            &format!(r##"<li><a href="#tasks">and {more} more, in the list of tasks</a></li>"##);
    }
    notice("failures failed", "What went wrong", &items)
}

pub fn diagnosis(findings: &[Finding]) -> String {
    let item = |Finding { subject, cause, evidence, fix, .. }: &Finding| {
        let [subject, cause, evidence, fix] = [subject, cause, evidence, fix].map(|it| escaped(it));
        format!(
            r#"<li><b class="tag failed">{subject}</b><span>{cause}<samp>{evidence}</samp>Fix: {fix}</span></li>"#
        )
    };
    let items: String = findings.iter().take(MAX_FAILURES_LISTED).map(item).collect();
    notice("failed", "Diagnosis", &items)
}

pub fn nodes(Summary { nodes, next, .. }: &Summary<'_>) -> String {
    let mut nodes: Vec<_> = nodes.iter().collect();
    nodes.sort_by_key(|node| std::cmp::Reverse(node.status));
    let Some(worst) = nodes.first().map(|node| class_of(node.status)) else { return String::new() };
    let line = |NodeResult { host, status, text, failed_task }: &NodeResult<'_>| {
        let text = failed_task.map_or_else(|| escaped(text), |task| link(task, host, text));
        let (class, host) = (class_of(*status), escaped(host));
        format!(r#"<li><b class="tag {class}">{host}</b><span>{text}</span></li>"#)
    };
    let lines: String = nodes.into_iter().map(line).collect();
    let next: String = next
        .iter()
        .map(|command| format!("<p>Next: <code>{}</code></p>", escaped(command)))
        .collect();
    format!(
        r#"<section class="notice nodes {worst}"><h2>The new nodes</h2><ul>{lines}</ul>{next}</section>"#
    )
}

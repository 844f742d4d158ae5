//! Recognises a host name whose dots were not quoted.
//!
//! TOML reads `[g.hosts.node6.example.test]` as a host `node6` with a map variable `example`. Real
//! map variables are written the same way, so only clear signs count.

use crate::inventory::is_variable_name;
use crate::source::{Entry, InputError, NodeKind};

const DOMAIN_ENDINGS: [&str; 14] = [
    "cloud", "com", "corp", "dev", "edu", "example", "home", "internal", "io", "lan", "local",
    "net", "org", "test",
];

pub fn check(header: &str, host: &Entry) -> Result<(), InputError> {
    if !is_bare(host) {
        return Ok(());
    }
    let chain: Vec<&Entry> = std::iter::successors(Some(host), |key| next_label(key)).collect();
    let mut longest_first = (2..=chain.len()).rev().map(|length| &chain[..length]);
    let Some(labels @ [.., last]) = longest_first.find(|labels| is_host_name(labels)) else {
        return Ok(());
    };
    let name = labels.iter().map(|label| label.key.as_str()).collect::<Vec<_>>().join(".");
    let span = host.key_span.source().span(host.key_span.range().start..last.key_span.range().end);
    let message = format!("without quotes, `{name}` is a host `{}` with nested tables", host.key);
    Err(span.error(message).hint(format!(
        "quote the whole name: [{header}.hosts.\"{name}\"]; if the host is `{0}`, quote \"{0}\"",
        host.key
    )))
}

fn is_bare(entry: &Entry) -> bool {
    entry.key_span.text() == entry.key
}

fn entries(table: &Entry) -> &[Entry] {
    table.value.map("").unwrap_or_default()
}

/// Returns the table that directly follows this key and a dot, if it could be part of a DNS name.
fn next_label(key: &Entry) -> Option<&Entry> {
    entries(key).iter().find(|inner| {
        let between = key.key_span.range().end..inner.key_span.range().start;
        key.key_span.source().text().get(between) == Some(".")
            && matches!(inner.value.kind, NodeKind::Map(_))
            && is_bare(inner)
            && !inner.key.contains('_')
    })
}

fn is_host_name(labels: &[&Entry]) -> bool {
    let [_, second, ..] = labels else { return false };
    let inside = labels.last().map(|last| entries(last)).unwrap_or_default();
    let has_host_variable = inside.iter().any(|variable| {
        variable.key.starts_with("ansible_")
            || ["node_labels", "node_taints"].contains(&variable.key.as_str())
    });
    let weak_signs = [
        labels.len() > 2,
        inside.is_empty(),
        labels.last().is_some_and(|last| DOMAIN_ENDINGS.contains(&last.key.as_str())),
    ];
    has_host_variable
        || !is_variable_name(&second.key)
        || weak_signs.into_iter().filter(|sign| *sign).count() >= 2
}

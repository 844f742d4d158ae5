//! Splits a host entry such as `n[1:9]` when only some of its hosts move.

use crate::inventory::host_entry::HostEntry;
use crate::source::Source;

/// Returns an entry for each run of consecutive hosts that have the same `kind`.
pub fn split<K: PartialEq>(entry: &str, kind: impl Fn(&str) -> K) -> Vec<(String, K)> {
    let parsed = HostEntry::parse(entry, &Source::new("", entry).whole());
    let Ok(HostEntry { names, port }) = parsed else { return Vec::new() };
    let mut runs: Vec<(Vec<&str>, K)> = Vec::new();
    for name in &names {
        match (runs.last_mut(), kind(name)) {
            (Some((run, last)), kind) if *last == kind => run.push(name),
            (_, kind) => runs.push((vec![name], kind)),
        }
    }
    if runs.len() == 1 {
        return runs.into_iter().map(|(_, kind)| (entry.to_owned(), kind)).collect();
    }
    let port = port.map(|port| format!(":{port}")).unwrap_or_default();
    let pattern = entry.strip_suffix(&port).unwrap_or(entry);
    let entries = |run: &[&str]| match narrowed(pattern, run) {
        Some(range) => vec![(range + &port, run.first().copied().unwrap_or_default().to_owned())],
        None => run.iter().map(|name| (format!("{name}{port}"), (*name).to_owned())).collect(),
    };
    runs.iter()
        .flat_map(|(run, _)| entries(run))
        .map(|(entry, first)| (entry, kind(&first)))
        .collect()
}

/// Returns the range for a run, or `None` for a single host or a pattern with several ranges.
fn narrowed(pattern: &str, run: &[&str]) -> Option<String> {
    let [first, .., last] = run else { return None };
    let (head, rest) = pattern.split_once('[')?;
    let (bounds, tail) = rest.split_once(']').filter(|(_, tail)| !tail.contains('['))?;
    let [first, last] = [first, last].map(|name| name.strip_prefix(head)?.strip_suffix(tail));
    let step = bounds.splitn(3, ':').nth(2).map(|step| format!(":{step}")).unwrap_or_default();
    Some(format!("{head}[{}:{}{step}]{tail}", first?, last?))
}

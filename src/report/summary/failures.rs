//! Each failure with its cause, which may be one line of a long output.

use std::cmp::Reverse;

use crate::engine::Status;
use crate::report::results::{Fold, Results, Row};
use crate::report::words::clipped;
use crate::review::Item;

const MAX_QUOTE: usize = 300;

/// A task that failed, or could not run, in the same way on these hosts.
pub struct Failure<'a> {
    /// An index into the document's tasks.
    pub task: usize,
    pub status: Status,
    pub verdict: &'static str,
    pub hosts: Vec<&'a str>,
    /// It is short, but may have line breaks.
    pub cause: String,
    /// The whole result, with the command and its output.
    pub rows: Vec<Row>,
}

pub fn of(results: Results<'_>) -> Vec<Failure<'_>> {
    let mut failures = Vec::new();
    for (at, task) in results.document.tasks.iter().enumerate() {
        if !task.hosts.values().any(|result| result.status.stops_the_host()) {
            continue;
        }
        for Fold { status, verdict, rows, hosts, .. } in results.exact(task) {
            let result = hosts.first().and_then(|host| task.hosts.get(*host));
            let Some(result) = result.filter(|_| status.stops_the_host()) else { continue };
            let item = result.items.iter().find(|item| item.status == status);
            let cause = item.map(cause).unwrap_or_default();
            failures.push(Failure { task: at, status, verdict, hosts, cause, rows });
        }
    }
    failures.sort_by_key(|failure| Reverse(failure.status > Status::Blocked));
    failures
}

fn cause(item: &Item) -> String {
    let error = item.error.as_ref().unwrap_or(&item.summary);
    // An error of several lines already quotes its evidence.
    let quote = telling_line(item).filter(|line| !error.contains('\n') && !error.contains(line));
    match quote {
        Some(line) => format!("{error}\n{}", clipped(line, MAX_QUOTE)),
        None => error.clone(),
    }
}

/// Programs often follow an error with advice, so the last line is only the second choice.
fn telling_line(item: &Item) -> Option<&str> {
    let mut outputs = [&item.stderr, &item.stdout].into_iter().flatten();
    let output = outputs.find(|output| !output.trim().is_empty())?;
    let lines = || output.lines().map(str::trim).filter(|line| !line.is_empty());
    let is_error = |line: &&str| {
        let start = line.trim_start_matches('[').to_lowercase();
        ["error", "fatal", "e: ", "dpkg: error"].iter().any(|word| start.starts_with(word))
    };
    // A program that waited for a unit can only report a timeout. The unit's last words say why.
    let mut pairs = lines().zip(lines().skip(1));
    let last_words = pairs.find(|(_, next)| next.contains(".service: Main process exited"));
    // kubeadm's first error line is only a heading for those in brackets below it.
    let is_heading = |line: &str| line.ends_with(':') && !line.starts_with("dpkg");
    let first_error = || lines().find(|line| is_error(line) && !is_heading(line));
    last_words.map(|(line, _)| line).or_else(first_error).or_else(|| lines().next_back())
}

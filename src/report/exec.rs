//! The results of `exec`: each distinct result once, with its hosts.

use console::Style;
use indexmap::IndexMap;
use serde::Serialize;

use super::text::{line, style_of};
use super::words::counted;
use super::{Format, Kind, output, ranges};
use crate::engine::{Outcome, Stats, Status};
use crate::review::{Document, RunInfo};

#[derive(Serialize)]
pub struct ExecReport {
    version: u32,
    mode: Kind,
    command: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    run: Option<RunInfo>,
    interrupted: bool,
    /// The most common result comes first, so that the unusual ones stay on the screen.
    results: Vec<Shared>,
    stats: IndexMap<String, Stats>,
}

#[derive(Serialize)]
struct Shared {
    hosts: Vec<String>,
    #[serde(flatten)]
    answer: Answer,
}

#[derive(Default, PartialEq, Eq, Hash, Serialize)]
struct Answer {
    status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    rc: Option<i32>,
    stdout: String,
    stderr: String,
    /// One for each stream that was cut.
    warnings: Vec<String>,
    /// Why there is no exit status.
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

impl ExecReport {
    pub fn of(document: Document, outcome: &Outcome, command: &str) -> Self {
        let mut results: IndexMap<_, _> =
            document.tasks.into_iter().flat_map(|task| task.hosts).collect();
        let mut folded: IndexMap<Answer, Vec<String>> = IndexMap::new();
        for host in document.stats.keys() {
            let item = results.swap_remove(host).and_then(|it| it.items.into_iter().next());
            let answer = match item {
                Some(item) => Answer {
                    status: item.status,
                    rc: item.rc,
                    stdout: item.stdout.unwrap_or_default(),
                    stderr: item.stderr.unwrap_or_default(),
                    warnings: item.warnings,
                    error: item.error.filter(|_| item.rc.is_none()),
                },
                None => Answer { status: Status::Blocked, ..Answer::default() },
            };
            folded.entry(answer).or_default().push(host.clone());
        }
        let mut results: Vec<Shared> =
            folded.into_iter().map(|(answer, hosts)| Shared { hosts, answer }).collect();
        results.sort_by_key(|it| (it.answer.status, std::cmp::Reverse(it.hosts.len())));
        let Document { version, mode, run, interrupted, stats, .. } = document;
        let command = outcome.secrets.mask().apply(command);
        Self { version, mode, command, run, interrupted, results, stats }
    }

    pub fn print(&self, format: Format) {
        match format {
            Format::Json => output::json(self),
            _ => output::stdout(&self.text(console::colors_enabled())),
        }
    }

    pub fn print_to_stderr(&self) {
        output::stderr(&self.text(console::colors_enabled_stderr()));
    }

    fn word(&self, status: Status) -> &'static str {
        match status {
            Status::Failed => "failed",
            Status::Unreachable => "unreachable",
            Status::Blocked => "not run",
            _ if self.mode == Kind::Plan => "will run it",
            _ => "succeeded",
        }
    }

    fn text(&self, colour: bool) -> String {
        let mut text = String::new();
        if self.mode == Kind::Plan {
            text += &line(colour, 0, Style::new().bold(), &format!("$ {}\n", self.command));
        }
        let mut counts: IndexMap<&str, usize> = IndexMap::new();
        for Shared { hosts, answer } in &self.results {
            let word = self.word(answer.status);
            *counts.entry(word).or_default() += hosts.len();
            let verdict = match answer.rc {
                Some(0) | None => word.to_owned(),
                Some(status) => format!("{word} with status {status}"),
            };
            let (names, count) = (ranges::fold(hosts).join(", "), counted(hosts.len(), "host"));
            let status = if answer.rc == Some(0) { Status::Ok } else { answer.status };
            text +=
                &line(colour, 0, style_of(status).bold(), &format!("{names} ({count}): {verdict}"));
            // A mark on each line keeps a host's output from being mistaken for a heading.
            let error = answer.error.as_deref().unwrap_or_default();
            for (mark, style, said) in [
                ("│ ", Style::new(), answer.stdout.as_str()),
                ("! ", Style::new().yellow(), &answer.stderr),
                ("warning: ", Style::new().yellow(), &answer.warnings.join("\n")),
                ("", Style::new().red(), error),
            ] {
                let rows = said.lines().map(|row| format!("{mark}{row}"));
                text.extend(rows.map(|row| line(colour, 2, style.clone(), &row)));
            }
            text += "\n";
        }
        let counts: Vec<_> = counts.iter().map(|(word, count)| format!("{count} {word}")).collect();
        let start = if self.interrupted { "Interrupted. " } else { "" };
        let total = counted(self.stats.len(), "host");
        text + &line(
            colour,
            0,
            Style::new().bold(),
            &format!("{start}{total}: {}.", counts.join(", ")),
        )
    }
}

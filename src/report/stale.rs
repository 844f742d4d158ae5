//! Says why a reviewed plan is no longer true.

use console::Style;

use super::refusal::{Reason, Refusal};
use super::results::{Row, Tone};
use super::text::{line, row};
use super::words::{some_of, verdict};
use super::{Format, Kind, output};
use crate::review::diff::ShownDiff;
use crate::review::{ChangedInput, ChangedTask, HostResult, Mistake, Staleness, Task};

const MESSAGE: &str = "the saved plan no longer holds, so nothing was changed";
const HINT: &str = "make a new plan, and have that reviewed";
const UNSEEN: &str = "something has changed that a plan does not show: the rest of a file, a \
    secret, what an inventory program prints, the host's address, the user to become or the \
    cluster's CA";

pub fn print(stale: &Staleness, format: Format) {
    let colour = console::colors_enabled_stderr();
    let reasons = reasons(stale);
    let mut text = listed(&reasons);
    text += &line(colour, 0, Style::new().red().bold(), &format!("\nerror: {MESSAGE}"));
    output::stderr(&format!("{text}help: {HINT}\n"));
    let error =
        Mistake { message: MESSAGE.into(), file: None, line: None, hint: Some(HINT.into()) };
    let refusal = Refusal {
        title: "The saved plan no longer holds",
        hint: "Nothing was changed. Make a new plan, and have that reviewed.",
        reasons,
        errors: vec![error],
        stale: Some(stale),
    };
    refusal.print(format);
}

/// For the operator at the prompt, below the new plan.
pub fn print_changes(stale: &Staleness) {
    if !stale.is_empty() {
        let title = "\nThe plan that you approved no longer holds, so nothing was changed. It differs here:";
        output::stderr(&(announced(title) + &listed(&reasons(stale))));
    }
}

/// For the operator who is asked about it in the middle of a run.
pub fn print_unplanned(task: &Task) {
    let reason = |(host, result): (&String, &HostResult)| Reason {
        heading: format!("{}, on {host}", task.title()),
        rows: details(result).collect(),
    };
    let reasons: Vec<Reason> = task.hosts.iter().map(reason).collect();
    let title = "\nThe plan that you approved does not have this:";
    output::stderr(&(announced(title) + &listed(&reasons)));
}

fn announced(title: &str) -> String {
    line(console::colors_enabled_stderr(), 0, Style::new().yellow().bold(), title)
}

fn reasons(stale: &Staleness) -> Vec<Reason> {
    stale.inputs.iter().map(input).chain(stale.tasks.iter().map(task)).collect()
}

fn listed(reasons: &[Reason]) -> String {
    let (colour, mut text) = (console::colors_enabled_stderr(), String::new());
    for Reason { heading, rows } in reasons {
        text += &line(colour, 0, Style::new().bold(), heading);
        text.extend(rows.iter().map(|it| row(colour, it)));
    }
    text
}

fn input(input: &ChangedInput) -> Reason {
    let heading = format!("{}: {}", input.input, input.problem);
    Reason { heading, rows: input.diff.iter().flat_map(diff).collect() }
}

fn task(change: &ChangedTask) -> Reason {
    let heading = format!("{}, on {}", change.task, some_of(&change.hosts, 20));
    if change.reads_the_same() {
        return Reason { heading, rows: vec![(Tone::Plain, UNSEEN.into())] };
    }
    let mut rows = Vec::new();
    for (side, result) in [("in the plan", &change.planned), ("now", &change.now)] {
        let word = result.as_ref().map_or("not run", |result| verdict(Kind::Plan, result));
        rows.push((Tone::Warning, format!("{side}: {word}")));
        rows.extend(result.iter().flat_map(details));
    }
    Reason { heading, rows }
}

fn details(result: &HostResult) -> impl Iterator<Item = Row> {
    result.items.iter().flat_map(|item| {
        let told = Some(item.error.as_ref().unwrap_or(&item.summary)).filter(|it| !it.is_empty());
        let warnings = item.warnings.iter().map(|warning| format!("warning: {warning}"));
        let words = told.cloned().into_iter().chain(warnings).map(|it| (Tone::Argument, it));
        words.chain(item.diffs.iter().flat_map(diff))
    })
}

fn diff(diff: &ShownDiff) -> impl Iterator<Item = Row> {
    diff.lines().into_iter().map(|(kind, text)| (Tone::Diff(kind), text))
}

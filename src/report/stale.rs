//! Says why a reviewed plan is out of date.

use console::Style;

use super::refusal::{Reason, Refusal};
use super::results::{Row, Tone, listed_arguments};
use super::text::{line, row};
use super::words::{some_of, verdict};
use super::{Format, Kind, output};
use crate::review::diff::{Line, ShownDiff};
use crate::review::{ChangedInput, ChangedTask, HostResult, ShownError, Staleness, Task};

const MESSAGE: &str = "the saved plan is out of date, so nothing was changed";
const HINT: &str = "make a new plan, and have it reviewed";
const UNSEEN: &str = "something has changed that a plan does not show: the rest of a file, a \
    secret, what an inventory program prints, the host's address, the user to become or the \
    cluster's CA";

pub fn print(stale: &Staleness, format: Format) {
    let colour = console::colors_enabled_stderr();
    let mut text = listed(&reasons(stale, ShownDiff::lines_for_terminal));
    text += &line(colour, 0, Style::new().red().bold(), &format!("\nerror: {MESSAGE}"));
    output::stderr(&format!("{text}help: {HINT}\n"));
    let error =
        ShownError { message: MESSAGE.into(), file: None, line: None, hint: Some(HINT.into()) };
    let refusal = Refusal {
        title: "The saved plan is out of date",
        hint: "Nothing was changed. Make a new plan, and have it reviewed.",
        reasons: reasons(stale, ShownDiff::lines),
        errors: vec![error],
        stale: Some(stale),
    };
    refusal.print(format);
}

/// For the operator at the prompt, below the new plan.
pub fn print_changes(stale: &Staleness) {
    if !stale.is_empty() {
        let title =
            "\nThe plan that you approved is out of date, so nothing was changed. It differs here:";
        output::stderr(
            &(announced(title) + &listed(&reasons(stale, ShownDiff::lines_for_terminal))),
        );
    }
}

/// For the operator who is asked about it in the middle of a run.
pub fn print_unplanned(task: &Task) {
    let reason = |(host, result): (&String, &HostResult)| Reason {
        heading: format!("{}, on {host}", task.label()),
        rows: details(result, ShownDiff::lines_for_terminal).collect(),
    };
    let reasons: Vec<Reason> = task.hosts.iter().map(reason).collect();
    let title = "\nThe plan that you approved does not include this:";
    output::stderr(&(announced(title) + &listed(&reasons)));
}

fn announced(title: &str) -> String {
    line(console::colors_enabled_stderr(), 0, Style::new().yellow().bold(), title)
}

/// The terminal gets more of a diff than a document does.
type Lines = fn(&ShownDiff) -> Vec<(Line, String)>;

fn reasons(stale: &Staleness, lines: Lines) -> Vec<Reason> {
    let inputs = stale.inputs.iter().map(|it| input(it, lines));
    inputs.chain(stale.tasks.iter().map(|it| task(it, lines))).collect()
}

fn listed(reasons: &[Reason]) -> String {
    let (colour, mut text) = (console::colors_enabled_stderr(), String::new());
    for Reason { heading, rows } in reasons {
        text += &line(colour, 0, Style::new().bold(), heading);
        text.extend(rows.iter().map(|it| row(colour, it)));
    }
    text
}

fn input(input: &ChangedInput, lines: Lines) -> Reason {
    let heading = format!("{}: {}", input.input, input.problem);
    Reason { heading, rows: input.diff.iter().flat_map(|it| diff(it, lines)).collect() }
}

fn task(change: &ChangedTask, lines: Lines) -> Reason {
    let heading = format!("{}, on {}", change.label, some_of(&change.hosts, 20));
    if change.reads_the_same() {
        return Reason { heading, rows: vec![(Tone::Plain, UNSEEN.into())] };
    }
    let mut rows = Vec::new();
    for (side, result) in [("in the plan", &change.planned), ("now", &change.now)] {
        let word = result.as_ref().map_or("not run", |result| verdict(Kind::Plan, result));
        rows.push((Tone::Warning, format!("{side}: {word}")));
        rows.extend(result.iter().flat_map(|it| details(it, lines)));
    }
    Reason { heading, rows }
}

fn details(result: &HostResult, lines: Lines) -> impl Iterator<Item = Row> {
    result.items.iter().flat_map(move |item| {
        let told = Some(item.error.as_ref().unwrap_or(&item.summary)).filter(|it| !it.is_empty());
        let warnings = item.warnings.iter().map(|warning| format!("warning: {warning}"));
        let arguments = item.arguments.as_deref().map(listed_arguments);
        let words = told.cloned().into_iter().chain(arguments).chain(warnings);
        let words = words.map(|it| (Tone::Argument, it));
        words.chain(item.diffs.iter().flat_map(move |it| diff(it, lines)))
    })
}

fn diff(diff: &ShownDiff, lines: Lines) -> impl Iterator<Item = Row> {
    lines(diff).into_iter().map(|(kind, text)| (Tone::Diff(kind), text))
}

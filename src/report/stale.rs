//! Says why a saved plan is no longer true.

use console::Style;
use serde_json::json;

use super::text::line;
use super::words::{some_of, verdict};
use super::{Format, Kind, output};
use crate::review::{HostResult, Staleness, VERSION};

const MESSAGE: &str = "the saved plan no longer holds, so nothing was changed";
const HINT: &str = "make a new plan, and have that reviewed";

pub fn print(stale: &Staleness, format: Format) {
    let colour = console::colors_enabled_stderr();
    let (plain, bold) = (Style::new, || Style::new().bold());
    let mut text = String::new();
    let mut say = |indent, style, words: &str| text += &line(colour, indent, style, words);
    for input in &stale.inputs {
        say(0, bold(), &format!("{}: {}", input.input, input.problem));
        input.diff.iter().flat_map(|it| it.lines()).for_each(|(_, it)| say(4, plain(), &it));
    }
    for change in &stale.tasks {
        say(0, bold(), &format!("{}, on {}", change.task, some_of(&change.hosts, 20)));
        if change.reads_the_same() {
            say(
                2,
                plain(),
                "something has changed that a plan does not show: the rest of a file, a secret, the host's address or the cluster's CA",
            );
            continue;
        }
        for (side, result) in [("in the plan", &change.planned), ("now", &change.now)] {
            let word = result.as_ref().map_or("not run", |result| verdict(Kind::Plan, result));
            say(2, Style::new().yellow(), &format!("{side}: {word}"));
            result.iter().flat_map(lines).for_each(|it| say(4, plain(), &it));
        }
    }
    say(0, Style::new().red().bold(), &format!("\nerror: {MESSAGE}"));
    say(0, plain(), &format!("help: {HINT}"));
    output::stderr(&text);
    if format == Format::Json {
        let errors = [json!({ "message": MESSAGE, "file": null, "line": null, "hint": HINT })];
        output::json(&json!({ "version": VERSION, "stats": {}, "errors": errors, "stale": stale }));
    }
}

fn lines(result: &HostResult) -> impl Iterator<Item = String> {
    result.items.iter().flat_map(|item| {
        let told = item.error.clone().unwrap_or_else(|| item.summary.clone());
        let diffs =
            item.diffs.iter().flat_map(|diff| diff.lines()).map(|(_, it)| format!("  {it}"));
        let warnings = item.warnings.iter().map(|warning| format!("warning: {warning}"));
        [told].into_iter().filter(|told| !told.is_empty()).chain(diffs).chain(warnings)
    })
}

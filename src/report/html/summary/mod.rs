//! The top of the page, which says what the terminal says. The failures come first, because a
//! page is read from the top, while a terminal shows its last lines.

mod changes;
mod outcome;
mod reach;

use super::alerts::Alerts;
use super::names::hosts;
use crate::report::batches::{self, Listing};
use crate::report::output::escaped;
use crate::report::summary::Summary;
use crate::report::words::{PRIVATE_INPUTS, private_input};
use crate::review::{Document, Kind};

pub fn render(document: &Document, summary: &Summary<'_>, alerts: &Alerts<'_>) -> String {
    let item = |text: &str| format!("<li><span>{}</span></li>", escaped(text));
    let warnings: String = document.warnings.iter().map(|it| item(it)).collect();
    let inputs: String =
        document.private_inputs.iter().map(|it| item(&private_input(it))).collect();
    let mut html = outcome::failures(document, &summary.failures);
    html += &(outcome::diagnosis(&document.diagnosis) + &outcome::nodes(summary));
    html.extend(document.reach.iter().map(|it| reach::render(document, it, alerts)));
    html += &notice("changed", "Warnings", &warnings);
    html += &notice("unknown", PRIVATE_INPUTS, &inputs);
    html.extend(batches::of(document, true).iter().map(batches));
    // An offline plan knows no changes, so its list of tasks says all there is to say.
    if matches!(document.mode, Kind::Plan | Kind::Apply) {
        html += &changes::render(&summary.plays);
    }
    html
}

/// Returns a coloured box with a list, or nothing if the list is empty.
fn notice(class: &str, title: &str, items: &str) -> String {
    if items.is_empty() {
        return String::new();
    }
    format!(r#"<section class="notice {class}"><h2>{title}</h2><ul>{items}</ul></section>"#)
}

fn batches(Listing { play, count, listed, .. }: &Listing<'_>) -> String {
    let rows = listed
        .iter()
        .map(|(number, names)| format!(r#"<li><b class="tag">{number}</b>{}</li>"#, hosts(*names)));
    notice("unknown", &format!("{} runs in {count}", escaped(play)), &rows.collect::<String>())
}

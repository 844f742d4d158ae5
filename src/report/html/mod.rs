//! The report as one page that asks for nothing from outside. Its policy lets only its own style
//! and script run, and the script only filters and moves: the page is whole without it.

mod chart;
mod grid;
mod summary;
mod tasks;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use sha2::{Digest, Sha256};

use super::Report;
use super::graph::svg::{self, Marks};
use super::output::escaped;
use super::refusal::{Reason, Refusal};
use super::results::{Diffs, Results};
use super::timeline::Timeline;
use super::words::{conclusion, origin};
use crate::review::{Document, Kind};

const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = include_str!("page.js");
/// Names are shown until they are this long together.
const MAX_NAMES_LENGTH: usize = 40;

pub fn render(report: &Report) -> String {
    let document = &report.document;
    let results = Results { document, verbose: report.verbosity > 0, diffs: Diffs::Shared };
    let folds: Vec<_> = document.tasks.iter().map(|task| results.alike(task)).collect();
    let (title, playbook) = (conclusion(document), escaped(&document.playbook));
    let origin = origin(document).map(|it| format!(" · {}", escaped(&it))).unwrap_or_default();
    let summary = summary::render(document);
    let grid = grid::render(document, &folds);
    let timeline = Timeline::of(document).map(|it| chart::render(&it, results.verbose));
    let timeline = timeline.unwrap_or_default();
    let (tasks, graph) = (tasks::render(document, &folds), graph(document));
    let body = format!(
        r#"<header><b>enlist</b>
<input id="search" type="search" placeholder="Search hosts, tasks, diffs  ( / )" aria-label="Search">
<output id="found" for="search"></output>
<button id="expand" title="Key: e">Expand all</button><button id="theme" title="Key: t">Theme</button></header>
<main><h1>{title}</h1><p class="origin">{playbook}{origin}</p>
{summary}{grid}{timeline}<div class="columns">{tasks}{graph}</div>
<footer><kbd>/</kbd> search <kbd>j</kbd><kbd>k</kbd> next and previous result <kbd>Enter</kbd> open <kbd>e</kbd> expand all <kbd>t</kbd> theme <kbd>←</kbd><kbd>→</kbd> move in the grid</footer>
</main><script>{SCRIPT}</script>"#
    );
    page(&title, &body)
}

pub fn refusal(Refusal { title, hint, reasons, .. }: &Refusal<'_>) -> String {
    let section = |Reason { heading, rows }: &Reason| {
        let (heading, rows) = (escaped(heading), tasks::rows(rows));
        format!(r#"<section class="notice failed"><h4>{heading}</h4><pre>{rows}</pre></section>"#)
    };
    let sections: String = reasons.iter().map(section).collect();
    page(title, &format!(r#"<main><h1>{title}</h1><p class="origin">{hint}</p>{sections}</main>"#))
}

fn page(title: &str, body: &str) -> String {
    let style = format!("{STYLE}{}", svg::STYLE);
    let digest = |text: &str| BASE64_STANDARD.encode(Sha256::digest(text));
    let (style_digest, script_digest) = (digest(&style), digest(SCRIPT));
    format!(
        r#"<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'sha256-{style_digest}'; script-src 'sha256-{script_digest}'; base-uri 'none'; form-action 'none'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,"><title>{title} · enlist</title><style>{style}</style></head>
<body>{body}</body></html>
"#
    )
}

fn graph(document: &Document) -> String {
    if document.graph.steps.is_empty() {
        return String::new();
    }
    let mut marks = Marks::new();
    let was_run = matches!(document.mode, Kind::Plan | Kind::Apply);
    for (at, task) in document.tasks.iter().enumerate().filter(|_| was_run) {
        let worst = task.hosts.values().map(|result| result.status).max();
        if let (Some(number), Some(status)) = (task.number, worst) {
            let mark = marks.entry(number).or_insert((status, at));
            *mark = (status, at).max(*mark);
        }
    }
    let picture = svg::draw(&document.graph, &marks, "").unwrap_or_else(|why| {
        format!("<p>Not shown: {why}. <code>enlist graph --format dot</code> has no limit.</p>")
    });
    format!(
        r#"<section id="graph"><h2>Order</h2><div class="panel" tabindex="0">{picture}</div></section>"#
    )
}

/// The first few names. The rest are there too, for the search and behind a button.
fn hosts(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let names: Vec<String> = names.into_iter().map(|name| escaped(name.as_ref())).collect();
    let mut length = 0;
    let shown = names.iter().take_while(|name| {
        let has_room = length < MAX_NAMES_LENGTH;
        length += name.len() + ", ".len();
        has_room
    });
    let (first, rest) = names.split_at(shown.count());
    let rest = match rest.len() {
        0 => String::new(),
        count => format!(
            r#"<span hidden>, {}</span> <button class="more" data-label="and {count} more" aria-label="Show {count} more hosts"></button>"#,
            rest.join(", ")
        ),
    };
    format!(r#"<span class="hosts">{}{rest}</span>"#, first.join(", "))
}

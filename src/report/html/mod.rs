//! The report as one page that loads nothing from outside.
//!
//! Its security policy allows only its own style and scripts. The scripts only filter and
//! navigate, so the page can be read without them.

mod alerts;
mod grid;
mod names;
mod order;
mod summary;
mod tasks;
mod timeline;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use sha2::{Digest, Sha256};

use self::alerts::Alerts;
use self::tasks::Tasks;
use self::timeline::Longest;
use super::Report;
use super::graph::svg;
use super::output::escaped;
use super::refusal::{Reason, Refusal};
use super::results::{Diffs, Results};
use super::summary::Summary;
use super::timeline::Timeline;
use super::words::{conclusion, origin};

const STYLE: &str = include_str!("page.css");
const THEME_SCRIPT: &str = include_str!("script/theme.js");
const SCRIPT: &str = concat!(
    include_str!("script/dom.js"),
    include_str!("script/match.js"),
    include_str!("script/marks.js"),
    include_str!("script/search.js"),
    include_str!("script/links.js"),
    include_str!("script/grid.js"),
    include_str!("script/keys.js"),
);

pub fn render(report: &Report) -> String {
    let document = &report.document;
    let results = Results { document, verbose: report.verbosity > 0, diffs: Diffs::Shared };
    let folds: Vec<_> = document.tasks.iter().map(|task| results.alike(task)).collect();
    let (alerts, longest) = (Alerts::of(document), Longest::of(document));
    let (title, playbook) = (conclusion(document), escaped(&document.playbook));
    let origin = origin(document).map(|it| format!(" · {}", escaped(&it))).unwrap_or_default();
    let summary = Summary::of(report, Diffs::Shared);
    let top = summary::render(document, &summary, &alerts);
    let grid = grid::render(document, &folds);
    let timeline = (Timeline::of(document).zip(longest.as_ref()))
        .map(|(timeline, longest)| timeline::render(&timeline, longest, results.verbose))
        .unwrap_or_default();
    let (causes, longest) = (&tasks::causes(&summary.failures), longest.as_ref());
    let tasks = Tasks { document, folds: &folds, alerts: &alerts, causes, longest }.render();
    let graph = order::render(document);
    let sections = [
        ("grid", "Hosts", &grid),
        ("timeline", "Timeline", &timeline),
        ("tasks", "Tasks", &tasks),
        ("graph", "Order", &graph),
    ];
    let links: String = (sections.iter().filter(|(.., html)| !html.is_empty()))
        .map(|(id, name, _)| format!(r##"<a href="#{id}">{name}</a>"##))
        .collect();
    let body = format!(
        r##"<header><b>enlist</b>
<input id="search" type="search" autocomplete="off" spellcheck="false" placeholder="Search hosts, tasks and diffs" aria-label="Search" aria-keyshortcuts="/">
<output id="found" for="search"></output>
<nav><a href="#summary">Summary</a>{links}</nav>
<button id="expand" aria-keyshortcuts="e">Expand all</button><button id="theme" aria-keyshortcuts="t">Theme</button></header>
<main><div id="summary"><h1>{title}</h1><p class="origin">{playbook}{origin}</p>
{top}</div>{grid}{timeline}<div class="columns">{tasks}{graph}</div>
<footer><kbd>/</kbd> search <kbd>j</kbd><kbd>k</kbd> next and previous result <kbd>Enter</kbd> open <kbd>e</kbd> expand all <kbd>g</kbd> go to the graph <kbd>t</kbd> theme <kbd>←</kbd><kbd>→</kbd><kbd>↑</kbd><kbd>↓</kbd> move in the grid or the graph</footer>
</main><script>{SCRIPT}</script>"##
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
    let [style_hash, theme_hash, script_hash] = [style.as_str(), THEME_SCRIPT, SCRIPT]
        .map(|text| format!("'sha256-{}'", BASE64_STANDARD.encode(Sha256::digest(text))));
    format!(
        r#"<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src {style_hash}; script-src {theme_hash} {script_hash}; base-uri 'none'; form-action 'none'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,"><title>{title} · enlist</title><style>{style}</style><script>{THEME_SCRIPT}</script></head>
<body>{body}</body></html>
"#
    )
}

/// Links to a task by its index. The script also opens the result of the given host.
fn link(task: usize, host: &str, text: &str) -> String {
    format!(r##"<a href="#t{task}" data-host="{}">{}</a>"##, escaped(host), escaped(text))
}

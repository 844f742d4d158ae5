//! Each task with its results and diffs. One with nothing to tell waits for a search or a link.

use std::collections::{BTreeMap, HashSet};

use super::hosts;
use crate::engine::Status;
use crate::report::output::escaped;
use crate::report::results::{Fold, Row, Tone};
use crate::report::words::{class_of, counted, status_word};
use crate::review::diff::Line;
use crate::review::{Document, Task};

/// The further results of a task go behind one line.
const MAX_FOLDS_SHOWN: usize = 5;
const MAX_ROWS_OPEN: usize = 14;

pub fn render(document: &Document, folds: &[Vec<Fold<'_>>]) -> String {
    let all: Vec<_> = document.tasks.iter().zip(folds).enumerate().collect();
    let mut text = String::new();
    for play in all.chunk_by(|(_, (a, _)), (_, (b, _))| a.play == b.play) {
        let name = play.first().map(|(_, (task, _))| escaped(&task.play)).unwrap_or_default();
        text += &format!(r#"<div class="play"><h3>{name}</h3>"#);
        text.extend(play.iter().map(|(at, (it, folds))| task(document, *at, it, folds)));
        text += "</div>";
    }
    let toggle = match folds.iter().filter(|folds| folds.is_empty()).count() {
        0 => String::new(),
        quiet => format!(
            r#"<label><input id="quiet" type="checkbox"> also the {} with no change</label>"#,
            counted(quiet, "task")
        ),
    };
    format!(r#"<section id="tasks"><div class="bar"><h2>Tasks</h2>{toggle}</div>{text}</section>"#)
}

fn task(document: &Document, at: usize, task: &Task, folds: &[Fold<'_>]) -> String {
    let (first, further) = folds.split_at(folds.len().min(MAX_FOLDS_SHOWN));
    let mut body: String = first.iter().map(|it| fold(it, true)).collect();
    if !further.is_empty() {
        let count = counted(further.len(), "more result");
        body += &format!(r#"<details class="further"><summary>{count}</summary>"#);
        body.extend(further.iter().map(|it| fold(it, false)));
        body += "</details>";
    }
    let shown: HashSet<&str> = folds.iter().flat_map(|fold| fold.hosts.iter().copied()).collect();
    let mut others = BTreeMap::<Status, Vec<&str>>::new();
    for (host, result) in task.hosts.iter().filter(|(host, _)| !shown.contains(host.as_str())) {
        others.entry(result.status).or_default().push(host);
    }
    for (status, hosts) in others {
        let verdict = status_word(document.mode, status);
        body += &fold(&Fold { status, verdict, rows: Vec::new(), hosts, is_odd: false }, false);
    }
    format!(
        "<article id=\"t{at}\" class=\"panel{}\" tabindex=\"-1\"><div class=\"bar\"><h4>{}</h4><small title=\"{}\">{}</small></div>{body}</article>\n",
        if folds.is_empty() { " quiet" } else { "" },
        escaped(&task.title()),
        escaped(&task.source),
        escaped(task.module.as_deref().unwrap_or_default()),
    )
}

fn fold(fold: &Fold<'_>, may_open: bool) -> String {
    let odd = if fold.is_odd { r#" <b class="unlike">unlike most hosts</b>"# } else { "" };
    let (class, names) = (class_of(fold.status), hosts(&fold.hosts));
    let head = format!(r#"<b class="tag {class}">{}</b> {names}{odd}"#, fold.verdict);
    if fold.rows.is_empty() {
        return format!(r#"<p class="result">{head}</p>"#);
    }
    let is_urgent = fold.is_odd || fold.status.stops_the_host();
    let open =
        if may_open && (is_urgent || fold.rows.len() <= MAX_ROWS_OPEN) { " open" } else { "" };
    let rows = rows(&fold.rows);
    format!(r#"<details class="result"{open}><summary>{head}</summary><pre>{rows}</pre></details>"#)
}

pub fn rows(rows: &[Row]) -> String {
    let spans = rows.iter().map(|(tone, text)| {
        let class = match tone {
            Tone::Diff(Line::Added) => " class=added",
            Tone::Diff(Line::Removed) => " class=removed",
            Tone::Diff(Line::Heading) | Tone::Aside => " class=aside",
            Tone::Error => " class=error",
            Tone::Warning => " class=warning",
            Tone::Plain | Tone::Argument | Tone::Diff(Line::Kept | Line::Setting) => "",
        };
        format!("<span{class}>{}\n</span>", escaped(text))
    });
    spans.collect()
}

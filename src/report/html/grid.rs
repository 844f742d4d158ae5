//! A grid with a column for each task. Hosts whose cells are all the same share a row.

use std::collections::{BTreeMap, HashMap};

use indexmap::IndexMap;

use super::names::hosts;
use crate::engine::Status;
use crate::report::Kind;
use crate::report::output::escaped;
use crate::report::results::Fold;
use crate::report::words::{class_of, status_word};
use crate::review::{Document, Task};

/// The script hides further rows until the reader searches for them or presses a button.
const MAX_ROWS_SHOWN: usize = 40;

/// Maps a task's index to its status, and to whether the result is unlike that of most hosts.
type Cells = BTreeMap<usize, (Status, bool)>;

pub fn render(document: &Document, folds: &[Vec<Fold<'_>>]) -> String {
    let was_run = |task: &Task| task.hosts.values().any(|it| it.status != Status::Skipped);
    let columns: Vec<_> = document.tasks.iter().enumerate().filter(|(_, it)| was_run(it)).collect();
    if !matches!(document.mode, Kind::Plan | Kind::Apply) || columns.is_empty() {
        return String::new();
    }
    let rows = rows(document, &columns, folds);
    let indexes: Vec<usize> = columns.iter().map(|(at, _)| *at).collect();
    let mut plays = String::new();
    for tasks in columns.chunk_by(|(_, a), (_, b)| a.play == b.play) {
        let name = tasks.first().map(|(_, task)| escaped(&task.play)).unwrap_or_default();
        plays += &format!(r#"<th colspan="{}" title="{name}">{name}</th>"#, tasks.len());
    }
    let mut body = String::new();
    for (cells, names) in &rows {
        let count =
            if names.len() > 1 { format!("<b>{}×</b> ", names.len()) } else { String::new() };
        body += &format!(r#"<tr><th scope="row">{count}{}</th>"#, hosts(names));
        body.extend(indexes.iter().map(|task| match cells.get(task) {
            Some((status, false)) => format!("<td class={}>", class_of(*status)),
            Some((status, true)) => format!(r#"<td class="{} odd">"#, class_of(*status)),
            None => "<td>".to_owned(),
        }));
        body += "</tr>\n";
    }
    let statuses = rows.keys().flat_map(|cells| cells.values());
    let words: BTreeMap<_, _> =
        statuses.map(|(it, _)| (*it, status_word(document.mode, *it))).collect();
    let entry = |(status, word)| {
        format!(r#"<span data-status="{0}"><i class="{0}"></i>{word}</span>"#, class_of(status))
    };
    let legend: String = words.into_iter().map(entry).collect();
    format!(
        r#"<section id="grid"><h2>Hosts by task</h2><div class="panel"><div class="scroll"><table data-tasks="{indexes:?}" data-rows="{MAX_ROWS_SHOWN}" tabindex="0" aria-label="Hosts by task. The arrow keys move, and Enter goes to the result."><colgroup><col class="names"><col span="{}"></colgroup><thead><tr><td></td>{plays}</tr></thead><tbody>{body}</tbody></table></div><button id="all-rows" hidden></button><p class="legend">{legend}<span><i class="skipped odd"></i>unlike most hosts</span><output id="cell"></output></p></div></section>"#,
        columns.len()
    )
}

fn rows<'a>(
    document: &'a Document,
    columns: &[(usize, &'a Task)],
    folds: &[Vec<Fold<'_>>],
) -> IndexMap<Cells, Vec<&'a str>> {
    let mut by_host: IndexMap<&str, Cells> =
        document.stats.keys().map(|host| (host.as_str(), Cells::new())).collect();
    for &(at, task) in columns {
        let folds = &folds[at];
        let shown =
            folds.iter().flat_map(|fold| fold.hosts.iter().map(|host| (*host, fold.is_odd)));
        let odd: HashMap<&str, bool> = shown.collect();
        let most_are_shown = folds.iter().any(|fold| fold.hosts.len() * 2 > task.hosts.len());
        for (host, result) in &task.hosts {
            let is_odd = odd.get(host.as_str()).copied().unwrap_or(most_are_shown);
            by_host.entry(host).or_default().insert(at, (result.status, is_odd));
        }
    }
    let mut rows = IndexMap::<Cells, Vec<&str>>::new();
    by_host.into_iter().for_each(|(host, cells)| rows.entry(cells).or_default().push(host));
    // The largest group comes first, because the others are compared with it. Failures and the
    // rarest rows follow.
    let most = rows.values().map(Vec::len).max().filter(|most| *most > 1);
    rows.sort_by_cached_key(|cells, names| {
        let has_failed = cells.values().any(|(status, _)| status.stops_the_host());
        (Some(names.len()) != most, !has_failed, names.len())
    });
    rows
}

//! Each task with its results and diffs. Tasks with nothing to tell are hidden until the reader
//! asks for them.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::alerts::Alerts;
use super::names::hosts;
use super::order;
use super::timeline::Longest;
use crate::engine::Status;
use crate::report::output::escaped;
use crate::report::results::{Fold, Row, Tone};
use crate::report::summary::Failure;
use crate::report::words::{class_of, counted, duration, status_word};
use crate::review::diff::Line;
use crate::review::{Document, OutlineStep, StepType, Task};

/// A task's further results go behind one line.
const MAX_RESULTS_SHOWN: usize = 5;
/// A longer result starts closed, unless it needs attention.
const MAX_ROWS_OPEN: usize = 14;

pub struct Tasks<'a> {
    pub document: &'a Document,
    /// For each task, the results that are worth showing.
    pub folds: &'a [Vec<Fold<'a>>],
    pub alerts: &'a Alerts<'a>,
    pub causes: &'a Causes<'a>,
    pub longest: Option<&'a Longest<'a>>,
}

/// The cause of each failure, by the task's index and the host.
type Causes<'a> = HashMap<(usize, &'a str), &'a str>;

pub fn causes<'a>(failures: &'a [Failure<'a>]) -> Causes<'a> {
    let each = |it: &'a Failure<'a>| it.hosts.iter().map(|host| ((it.task, *host), &*it.cause));
    failures.iter().flat_map(each).collect()
}

/// Why a task or a result has nothing to tell. Each kind has a checkbox that shows it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Routine {
    Unchanged,
    Skipped,
}

impl Routine {
    fn of(status: Status) -> Self {
        if status == Status::Skipped { Self::Skipped } else { Self::Unchanged }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Unchanged => "unchanged",
            Self::Skipped => "skipped",
        }
    }
}

fn attribute(routine: Option<Routine>) -> String {
    routine.map(|it| format!(r#" data-routine="{}""#, it.name())).unwrap_or_default()
}

impl Tasks<'_> {
    pub fn render(&self) -> String {
        let tasks: Vec<_> = self.document.tasks.iter().enumerate().collect();
        let mut plays = String::new();
        for tasks in tasks.chunk_by(|(_, a), (_, b)| a.play == b.play) {
            let name = tasks.first().map_or("", |(_, task)| &task.play);
            plays += &play(name, tasks.iter().map(|(at, task)| self.task(*at, task)));
        }
        let unreached: Vec<_> = order::unreached(self.document).collect();
        if !unreached.is_empty() {
            let each = unreached.iter().map(|(number, step)| unreached_task(*number, step));
            plays += &play("Never reached", each);
        }
        let kinds = tasks.iter().filter_map(|(at, task)| self.routine(*at, task));
        let mut counts = BTreeMap::<Routine, usize>::new();
        for kind in kinds.chain(unreached.iter().map(|_| Routine::Skipped)) {
            *counts.entry(kind).or_default() += 1;
        }
        let checkbox = |(kind, count): (Routine, usize)| {
            format!(
                r#"<label><input id="show-{0}" type="checkbox" autocomplete="off"> <span>{count}</span> {0}</label>"#,
                kind.name()
            )
        };
        let mut checkboxes: String = counts.into_iter().map(checkbox).collect();
        if !checkboxes.is_empty() {
            checkboxes = format!(r#"<p class="also">Also show {checkboxes}</p>"#);
        }
        format!(
            r#"<section id="tasks"><div class="bar"><h2>Tasks</h2>{checkboxes}</div><p id="no-match" class="panel" hidden>No change or failure matches the search.</p>{plays}</section>"#
        )
    }

    fn routine(&self, at: usize, task: &Task) -> Option<Routine> {
        let worst = task.hosts.values().map(|result| result.status).max().unwrap_or_default();
        self.folds[at].is_empty().then_some(Routine::of(worst))
    }

    fn task(&self, at: usize, task: &Task) -> String {
        let mut folds: Vec<_> =
            self.folds[at].iter().map(|it| (it, self.alerts.labels(at, &it.hosts))).collect();
        folds.sort_by_key(|(fold, alerts)| (!fold.status.stops_the_host(), alerts.is_empty()));
        let (first, further) = folds.split_at(folds.len().min(MAX_RESULTS_SHOWN));
        let result = |fold: &Fold<'_>, alerts, is_open| {
            let cause = fold.hosts.first().and_then(|host| self.causes.get(&(at, *host)));
            result(fold, cause.unwrap_or(&""), alerts, is_open)
        };
        let mut body = String::new();
        for (fold, alerts) in first {
            let needs_attention = fold.is_odd
                || fold.status.stops_the_host()
                || !alerts.is_empty()
                || self.alerts.has_existing_host(&fold.hosts);
            body += &result(fold, alerts, needs_attention || fold.rows.len() <= MAX_ROWS_OPEN);
        }
        if !further.is_empty() {
            let count = counted(further.len(), "more result");
            body += &format!(r#"<details class="further"><summary>{count}</summary>"#);
            body.extend(
                further.iter().map(|(fold, alerts)| result(fold, alerts, !alerts.is_empty())),
            );
            body += "</details>";
        }
        body += &self.routine_results(at, task);
        let longest = self
            .longest
            .filter(|it| it.at == at)
            .map(|it| format!(r#" <b class="longest">longest step, {}</b>"#, duration(it.seconds)));
        format!(
            "<article id=\"t{at}\" class=\"panel\"{}><div class=\"bar\"><span><h4>{}</h4>{}</span><small class=\"module\" title=\"{}\">{}</small></div>{body}</article>\n",
            attribute(self.routine(at, task)),
            escaped(&task.label()),
            longest.unwrap_or_default(),
            escaped(&task.source),
            escaped(task.module.as_deref().unwrap_or_default()),
        )
    }

    /// Lists the hosts that have nothing to tell, by status. The search relies on their order:
    /// they follow the other results, and the skipped hosts come last.
    fn routine_results(&self, at: usize, task: &Task) -> String {
        let shown: HashSet<&str> =
            self.folds[at].iter().flat_map(|fold| fold.hosts.iter().copied()).collect();
        let mut by_status = BTreeMap::<Status, Vec<&str>>::new();
        for (host, result) in task.hosts.iter().filter(|(host, _)| !shown.contains(host.as_str())) {
            by_status.entry(result.status).or_default().push(host);
        }
        let line = |(status, names): (Status, Vec<&str>)| {
            let head = head(status, status_word(self.document.mode, status), &names);
            format!(r#"<p class="result"{}>{head}</p>"#, attribute(Some(Routine::of(status))))
        };
        by_status.into_iter().rev().map(line).collect()
    }
}

fn play(name: &str, tasks: impl Iterator<Item = String>) -> String {
    format!(r#"<div class="play"><h3>{}</h3>{}</div>"#, escaped(name), tasks.collect::<String>())
}

fn unreached_task(number: usize, step: &OutlineStep) -> String {
    let why = match step.kind {
        StepType::Handler => "No task notified this handler.",
        StepType::Play | StepType::Task => "No host came to this task.",
    };
    let template = step.template.as_ref().map(|name| format!("{name}: ")).unwrap_or_default();
    let (title, routine) = (escaped(&(template + &step.name)), attribute(Some(Routine::Skipped)));
    format!(
        "<article id=\"n{number}\" class=\"panel\"{routine}><div class=\"bar\"><h4>{title}</h4></div><p class=\"result aside\"{routine}>{why}</p></article>\n"
    )
}

fn head(status: Status, verdict: &str, names: &[&str]) -> String {
    format!(r#"<b class="tag {}">{verdict}</b> {}"#, class_of(status), hosts(names))
}

fn result(fold: &Fold<'_>, cause: &str, alerts: &BTreeSet<&str>, is_open: bool) -> String {
    let mut head = head(fold.status, fold.verdict, &fold.hosts);
    head.extend(alerts.iter().map(|label| format!(r#" <b class="tag failed">alert: {label}</b>"#)));
    if fold.is_odd {
        head += r#" <b class="unlike">unlike most hosts</b>"#;
    }
    if fold.rows.is_empty() {
        return format!(r#"<p class="result">{head}</p>"#);
    }
    let rows = rows(&buried_cause(fold, cause)) + &rows(&fold.rows);
    let open = if is_open { " open" } else { "" };
    format!(r#"<details class="result"{open}><summary>{head}</summary><pre>{rows}</pre></details>"#)
}

/// Returns the lines of a failure's cause that lie further down in its output, to put them first.
fn buried_cause(fold: &Fold<'_>, cause: &str) -> Vec<Row> {
    const ROWS_SEEN_AT_ONCE: usize = 6;
    let is_buried = |line: &&str| {
        let mut rows = fold.rows.iter();
        let at = rows.position(|(_, text)| text.contains(line.trim_end_matches('…')));
        at.is_some_and(|at| at >= ROWS_SEEN_AT_ONCE)
    };
    cause.lines().filter(is_buried).map(|line| (Tone::Error, line.to_owned())).collect()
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

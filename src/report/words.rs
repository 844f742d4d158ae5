//! The phrases that all views of a run share.

use crate::engine::{Stats, Status};
use crate::review::{Document, HostResult, Kind};
use crate::source::privacy::PrivateInput;

pub const PRIVATE_INPUTS: &str = "Read on the controller, and kept secret";

pub fn private_input(input: &PrivateInput) -> String {
    match input {
        PrivateInput::File { name, target: None } => format!("the file {name}"),
        PrivateInput::File { name, target: Some(target) } => {
            format!("the file {target}, through {name}")
        }
        PrivateInput::Environment { name } => format!("the environment variable {name}"),
    }
}

pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Names the first few, and counts the rest.
pub fn some_of(names: impl IntoIterator<Item = impl AsRef<str>>, at_most: usize) -> String {
    let mut names = names.into_iter();
    let named: Vec<String> = names.by_ref().take(at_most).map(|it| it.as_ref().into()).collect();
    match names.count() {
        0 => named.join(", "),
        more => format!("{} and {more} more", named.join(", ")),
    }
}

pub fn verdict(mode: Kind, result: &HostResult) -> &'static str {
    let will_run = result.status == Status::Ok && result.items.iter().any(|item| item.pending);
    if will_run { "will run" } else { status_word(mode, result.status) }
}

pub fn status_word(mode: Kind, status: Status) -> &'static str {
    match (status, mode) {
        (Status::Changed, Kind::Apply) => "changed",
        (Status::Changed, _) => "will change",
        (Status::Unknown, Kind::Offline | Kind::Validate) => "hosts",
        (Status::Unknown, _) => "unknown",
        (Status::Ok, _) => "ok",
        (Status::Skipped, _) => "skipped",
        (Status::Ignored, _) => "failed, ignored",
        (Status::Rescued, _) => "failed, rescued",
        (Status::Blocked, _) => "not run",
        (Status::Failed, _) => "failed",
        (Status::Unreachable, _) => "unreachable",
    }
}

/// The name of a status in a style sheet.
pub fn class_of(status: Status) -> String {
    format!("{status:?}").to_lowercase()
}

pub fn clipped(text: &str, at_most: usize) -> String {
    match text.char_indices().nth(at_most) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

pub fn duration(seconds: f64) -> String {
    match seconds as u64 {
        0 => format!("{:.0}ms", seconds * 1000.0),
        1..60 => format!("{seconds:.1}s"),
        whole => format!("{}m {:02}s", whole / 60, whole % 60),
    }
}

/// Who made a saved plan or ran an apply, and when.
pub fn origin(document: &Document) -> Option<String> {
    let run = document.run.as_ref()?;
    let what = if document.mode == Kind::Apply { "Run" } else { "Plan" };
    let time = run.started.strftime("%Y-%m-%d %H:%M:%S UTC");
    let mut text = format!("{what} {} by {}@{} at {time}", run.id, run.user, run.machine);
    text.extend(run.seconds.map(|seconds| format!(", in {}", duration(seconds))));
    text.extend(run.plan.iter().map(|plan| format!(", of plan {plan}")));
    Some(text)
}

/// The whole run in one sentence.
pub fn conclusion(document: &Document) -> String {
    let total = |count: fn(&Stats) -> usize| {
        document.stats.values().map(count).fold(0, usize::saturating_add)
    };
    let (tasks, hosts) =
        (counted(document.graph.task_count, "task"), counted(document.stats.len(), "host"));
    let label = match document.mode {
        Kind::Validate if total(|it| it.failed) > 0 => return "The checks failed.".into(),
        Kind::Validate => return format!("Valid: {tasks} for {hosts}."),
        Kind::Offline => return format!("Offline plan: {tasks} for {hosts}. No host was read."),
        _ if document.interrupted => "Interrupted",
        Kind::Apply => "Applied",
        Kind::Plan => "Plan",
    };
    let results = document.tasks.iter().flat_map(|task| task.hosts.values());
    let has_begun = |result: &&HostResult| result.items.iter().any(|it| !it.actions.is_empty());
    let has_failed = |result: &&HostResult| result.items.iter().any(|it| it.error.is_some());
    let is_partly_done =
        document.mode == Kind::Apply && results.clone().filter(has_failed).any(|it| has_begun(&it));
    // A loop that fails counts as no change, whatever its other items do.
    let unfinished = results.clone().filter(|it| it.status > Status::Ignored);
    let items =
        unfinished.flat_map(|it| &it.items).filter(|it| it.status == Status::Changed).count();
    let in_loops = format!("{} in a loop that did not finish", counted(items, "change"));
    let (whole, changed) = (total(|it| it.changed), total(|it| usize::from(it.changed > 0)));
    let on_hosts = format!("{} on {changed} of {hosts}", counted(whole, "change"));
    let changes = match (whole, items) {
        (0, 0) if is_partly_done => "changes were begun but not finished".to_owned(),
        (0, 0) => "no changes".to_owned(),
        (0, _) => in_loops,
        (_, 0) => on_hosts,
        _ => format!("{on_hosts}, {in_loops}"),
    };
    let blocked = results.filter(|result| result.status == Status::Blocked).count();
    let stopped = total(|it| usize::from(it.stopped));
    let others = [
        (total(|it| it.unknown.unwrap_or(0)), "unknown"),
        (total(|it| it.failed), "failed"),
        (total(|it| it.unreachable), "unreachable"),
        (blocked.saturating_sub(stopped), "not run"),
        (stopped, if stopped == 1 { "host stopped" } else { "hosts stopped" }),
    ];
    let others = others.iter().filter(|(count, _)| *count > 0);
    let others: String = others.map(|(count, what)| format!(", {count} {what}")).collect();
    format!("{label}: {changes}{others}.")
}

/// Lays rows out in columns below a heading.
pub fn table<const N: usize>(heading: [&str; N], rows: Vec<[String; N]>) -> String {
    let rows = Vec::from_iter([heading.map(String::from)].into_iter().chain(rows));
    let width = |at: usize| rows.iter().map(|row| row[at].chars().count()).max().unwrap_or(0);
    let widths: [usize; N] = std::array::from_fn(width);
    let line = |row: &[String; N]| {
        let cells: String =
            row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        format!("{}\n", cells.trim_end())
    };
    rows.iter().map(line).collect()
}

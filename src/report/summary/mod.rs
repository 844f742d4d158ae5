//! The short account of a run that the terminal, Markdown and the page all lead with: the changes
//! by template, the cause of each failure, and what became of each new node.

mod boilerplate;
mod failures;
mod lines;
mod nodes;
#[cfg(test)]
mod tests;

use indexmap::IndexSet;

pub use self::failures::Failure;
use self::lines::Lines;
pub use self::nodes::NodeResult;
use super::Report;
use super::results::{self, Diffs, Fold, Results, Row, Tone};
use crate::engine::Status;
use crate::review::Task;

/// Up to this many different results of a task are shown exactly, with each host's own name.
const MAX_EXACT_RESULTS: usize = 3;

pub struct Summary<'a> {
    /// The worst come first. `plays` does not repeat them.
    pub failures: Vec<Failure<'a>>,
    /// Empty unless the run applied a scale-up.
    pub nodes: Vec<NodeResult<'a>>,
    /// The commands to run next.
    pub next: Vec<String>,
    pub plays: Vec<Play<'a>>,
}

pub struct Play<'a> {
    pub name: &'a str,
    /// The hosts that have an entry in the play.
    pub hosts: Vec<&'a str>,
    pub groups: Vec<Group<'a>>,
}

/// Consecutive tasks of one template, or one task that belongs to no template.
pub struct Group<'a> {
    pub title: &'a str,
    pub is_template: bool,
    pub entries: Vec<Entry<'a>>,
}

/// One thing that a task does, or one item of its loop, on the hosts where it is the same.
pub struct Entry<'a> {
    /// An index into the document's tasks.
    pub task: usize,
    pub status: Status,
    pub hosts: Vec<&'a str>,
    /// A single line.
    pub text: String,
    pub details: Vec<Row>,
}

impl<'a> Summary<'a> {
    pub fn of(report: &'a Report, diffs: Diffs) -> Self {
        let document = &report.document;
        let results = Results { document, verbose: false, diffs };
        // A log does not record the command line.
        let flags = if report.is_stored { " -i INVENTORY" } else { &report.target_flags };
        let (nodes, next) = nodes::of(document, flags);
        let mut summary = Self { failures: failures::of(results), nodes, next, plays: Vec::new() };
        for (at, task) in document.tasks.iter().enumerate() {
            summary.add(task, entries(results, at, task));
        }
        for play in &mut summary.plays {
            play.hosts = hosts_of(play.groups.iter().flat_map(|group| &group.entries));
        }
        summary
    }

    fn add(&mut self, task: &'a Task, entries: Vec<Entry<'a>>) {
        if entries.is_empty() {
            return;
        }
        if self.plays.last().is_none_or(|play| play.name != task.play) {
            self.plays.push(Play { name: &task.play, hosts: Vec::new(), groups: Vec::new() });
        }
        let Some(Play { groups, .. }) = self.plays.last_mut() else { return };
        let (title, is_template) =
            (task.template.as_ref().unwrap_or(&task.name), task.template.is_some());
        match groups.last_mut() {
            Some(group) if is_template && group.is_template && group.title == title => {
                group.entries.extend(entries);
            }
            _ => groups.push(Group { title, is_template, entries }),
        }
    }
}

impl<'a> Group<'a> {
    pub fn hosts(&self) -> Vec<&'a str> {
        hosts_of(&self.entries)
    }
}

fn hosts_of<'a: 'e, 'e>(entries: impl IntoIterator<Item = &'e Entry<'a>>) -> Vec<&'a str> {
    let hosts = entries.into_iter().flat_map(|entry| entry.hosts.iter().copied());
    hosts.collect::<IndexSet<_>>().into_iter().collect()
}

fn entries<'a>(results: Results<'_>, at: usize, task: &'a Task) -> Vec<Entry<'a>> {
    let lines = Lines::new(results, task);
    let mut folds = results.fold(task, |result| lines.of(result));
    folds.retain(|fold| !fold.status.stops_the_host());
    if folds.len() > MAX_EXACT_RESULTS {
        folds = results::ignoring_own_names(task, folds);
    }
    let mut entries: Vec<Entry<'a>> = Vec::new();
    for Fold { status, rows, hosts, .. } in folds {
        for (tone, text) in rows {
            if tone != Tone::Plain {
                entries.last_mut().into_iter().for_each(|it| it.details.push((tone, text.clone())));
                continue;
            }
            let mut lines = text.split('\n').map(str::to_owned);
            let text = lines.next().unwrap_or_default();
            let details = lines.map(|line| (Tone::Plain, line)).collect();
            entries.push(Entry { task: at, status, hosts: hosts.clone(), text, details });
        }
    }
    entries
}

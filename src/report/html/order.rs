//! The diagram of the tasks' order, in which each task is a link to its results.

use std::collections::{HashMap, HashSet};

use crate::engine::Status;
use crate::report::graph::svg::{self, Target, Targets};
use crate::review::{Document, Kind, OutlineStep, StepType};

pub fn render(document: &Document) -> String {
    if document.graph.steps.is_empty() {
        return String::new();
    }
    let diagram = svg::linked(&document.graph, &targets(document)).unwrap_or_else(|why| {
        format!(
            "<p>This is not shown, because {why}. <code>enlist graph --format dot</code> has no limit.</p>"
        )
    });
    format!(r#"<section id="graph"><h2>Order</h2><div class="panel">{diagram}</div></section>"#)
}

/// Returns the steps that have no result on any host, such as a handler that nothing notified.
/// Each comes with its number.
pub fn unreached(document: &Document) -> impl Iterator<Item = (usize, &OutlineStep)> {
    let mut seen: HashSet<usize> = document.tasks.iter().filter_map(|task| task.number).collect();
    let steps = document.graph.steps.iter().filter(|step| step.kind != StepType::Play);
    steps.filter_map(|step| Some((step.number?, step))).filter(move |(it, _)| seen.insert(*it))
}

fn targets(document: &Document) -> Targets {
    // A handler can run several times under one number. The link leads to its worst result.
    let mut worst = HashMap::new();
    for (at, task) in document.tasks.iter().enumerate() {
        let Some(number) = task.number else { continue };
        let status = task.hosts.values().map(|result| result.status).max().unwrap_or_default();
        let entry = worst.entry(number).or_insert((status, at));
        if status > entry.0 {
            *entry = (status, at);
        }
    }
    let reached =
        worst.into_iter().map(|(number, (status, at))| (number, status, format!("t{at}")));
    let unreached =
        unreached(document).map(|(number, _)| (number, Status::Skipped, format!("n{number}")));
    let has_read_hosts = matches!(document.mode, Kind::Plan | Kind::Apply);
    let target =
        |(number, status, id)| (number, Target { id, status: has_read_hosts.then_some(status) });
    reached.chain(unreached).map(target).collect()
}

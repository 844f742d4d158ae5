//! The timeline of an apply, drawn as bars.

use super::link;
use crate::engine::Status;
use crate::report::output::escaped;
use crate::report::timeline::{Lane, Timeline};
use crate::report::words::{class_of, counted, duration};
use crate::review::{Document, Task};

/// The result that took the most time. It need not be a change, or lie on the critical path.
pub struct Longest<'a> {
    /// An index into the document's tasks.
    pub at: usize,
    task: &'a Task,
    host: &'a str,
    pub seconds: f64,
}

impl<'a> Longest<'a> {
    pub fn of(document: &'a Document) -> Option<Self> {
        let timed = document.tasks.iter().enumerate().flat_map(|(at, task)| {
            let run = task.hosts.iter().filter(|(_, result)| result.status != Status::Skipped);
            run.filter_map(move |(host, it)| Some(Self { at, task, host, seconds: it.seconds? }))
        });
        timed.max_by(|a, b| a.seconds.total_cmp(&b.seconds))
    }
}

pub fn render(timeline: &Timeline<'_>, longest: &Longest<'_>, verbose: bool) -> String {
    let chart = |lanes: &[Lane<'_>]| {
        let is_longest = |lane: &Lane<'_>| {
            lane.spans.iter().any(|span| span.at == longest.at && span.host == longest.host)
        };
        lanes.iter().map(|it| lane(timeline, it, is_longest(it))).collect::<String>()
    };
    let (path, changes) = (chart(&timeline.path(verbose)), chart(&timeline.changes));
    let (summary, count) =
        (timeline.path_summary(verbose), counted(timeline.changes.len(), "task"));
    let lead = format!(
        "The longest step was {}, which took {} on {}.",
        link(longest.at, longest.host, &longest.task.label()),
        duration(longest.seconds),
        escaped(longest.host),
    );
    format!(
        r#"<section id="timeline"><h2>Timeline</h2><div class="panel"><p>{lead}</p><details open><summary><b>Critical path</b> {summary}</summary>{path}</details><details><summary><b>Each change and its duration</b> {count}</summary>{changes}</details></div></section>"#
    )
}

fn lane(timeline: &Timeline<'_>, lane: &Lane<'_>, is_longest: bool) -> String {
    let whole = &lane.whole;
    let (start, length) = timeline.share(whole);
    // A bar is an SVG shape, because the page's security policy allows no `style` attribute.
    format!(
        r#"<div class="lane"><span>{}{}</span><small title="{}">{}</small><svg class="{}" aria-hidden="true"><rect x="{:.2}%" width="{:.2}%" height="100%" rx="2"/></svg><time>{}</time></div>"#,
        link(whole.at, whole.host, &whole.task.label()),
        if is_longest { r#" <b class="longest">longest</b>"# } else { "" },
        escaped(&lane.hosts(20)),
        escaped(&lane.hosts(3)),
        class_of(whole.status),
        (start * 100.0).min(99.6),
        (length * 100.0).max(0.4),
        duration(whole.seconds),
    )
}

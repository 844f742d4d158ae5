//! The timeline of an apply, as bars.

use crate::report::output::escaped;
use crate::report::timeline::{Lane, Timeline};
use crate::report::words::{class_of, counted, duration};

pub fn render(timeline: &Timeline<'_>, verbose: bool) -> String {
    let chart = |lanes: &[Lane<'_>]| lanes.iter().map(|it| lane(timeline, it)).collect::<String>();
    let (path, changes) = (chart(&timeline.path(verbose)), chart(&timeline.changes));
    let (summary, count) =
        (timeline.path_summary(verbose), counted(timeline.changes.len(), "task"));
    format!(
        r#"<section id="timeline"><h2>Timeline</h2><div class="panel"><details open><summary><b>Critical path</b> {summary}</summary>{path}</details><details><summary><b>Each change and its duration</b> {count}</summary>{changes}</details></div></section>"#
    )
}

fn lane(timeline: &Timeline<'_>, lane: &Lane<'_>) -> String {
    let whole = &lane.whole;
    let (start, length) = timeline.share(whole);
    // A bar is a shape, since the page's policy allows no `style` attribute.
    format!(
        r##"<div class="lane"><a href="#t{}">{}</a><small title="{}">{}</small><svg class="{}" aria-hidden="true"><rect x="{:.2}%" width="{:.2}%" height="100%" rx="2"/></svg><span>{}</span></div>"##,
        whole.at,
        escaped(&whole.task.title()),
        escaped(&lane.hosts(20)),
        escaped(&lane.hosts(3)),
        class_of(whole.status),
        (start * 100.0).min(99.6),
        (length * 100.0).max(0.4),
        duration(whole.seconds),
    )
}

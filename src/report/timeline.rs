//! When each task of an apply ran, and the chain of results that bounded the run.

use std::cell::LazyCell;
use std::collections::HashMap;

use super::words::{counted, duration, some_of};
use crate::engine::Status;
use crate::review::{Document, EdgeType, OutlineEdge, StepType, Task};

const BAR_WIDTH: usize = 24;
/// Times are cut to milliseconds, so a sum of two can be off by this much.
const ROUNDING: f64 = 0.0005;

/// One task on one host.
#[derive(Clone, Copy)]
pub struct Span<'a> {
    /// An index into the document's tasks.
    pub at: usize,
    pub task: &'a Task,
    pub host: &'a str,
    pub status: Status,
    pub start: f64,
    pub seconds: f64,
}

impl Span<'_> {
    fn end(&self) -> f64 {
        self.start + self.seconds
    }
}

/// One line of a chart.
pub struct Lane<'a> {
    /// From the first host's start to the last host's end, with the worst status.
    pub whole: Span<'a>,
    /// The slowest first.
    pub spans: Vec<Span<'a>>,
}

impl<'a> Lane<'a> {
    fn of(mut spans: Vec<Span<'a>>) -> Option<Self> {
        spans.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
        let start = spans.iter().map(|it| it.start).reduce(f64::min)?;
        let seconds = spans.iter().map(Span::end).reduce(f64::max)? - start;
        let status = spans.iter().map(|it| it.status).max()?;
        Some(Self { whole: Span { start, seconds, status, ..*spans.first()? }, spans })
    }

    pub fn hosts(&self, at_most: usize) -> String {
        match &self.spans[..] {
            [only] => only.host.to_owned(),
            all => some_of(
                all.iter().map(|it| format!("{} {}", it.host, duration(it.seconds))),
                at_most,
            ),
        }
    }
}

pub struct Timeline<'a> {
    pub seconds: f64,
    /// The tasks that changed something or failed.
    pub changes: Vec<Lane<'a>>,
    path: Vec<Span<'a>>,
}

impl<'a> Timeline<'a> {
    /// `None` if nothing was timed, as in a plan.
    pub fn of(document: &'a Document) -> Option<Self> {
        let mut spans = Vec::new();
        for (at, task) in document.tasks.iter().enumerate() {
            for (host, result) in task.hosts.iter().filter(|(_, it)| it.status != Status::Skipped) {
                if let (Some(start), Some(seconds)) = (result.started, result.seconds) {
                    spans.push(Span { at, task, host, status: result.status, start, seconds });
                }
            }
        }
        let seconds = spans.iter().map(Span::end).reduce(f64::max)?;
        let changed = |spans: &[Span<'a>]| {
            Lane::of(spans.iter().copied().filter(|it| it.status > Status::Ok).collect())
        };
        let mut changes: Vec<_> = spans.chunk_by(|a, b| a.at == b.at).filter_map(changed).collect();
        changes.sort_by(|a, b| a.whole.start.total_cmp(&b.whole.start));
        Some(Self { seconds, changes, path: critical_path(document, spans) })
    }

    /// The links of the critical path that took at least a hundredth of the run, or all of them.
    pub fn path(&self, whole: bool) -> Vec<Lane<'a>> {
        let long = self.path.iter().filter(|it| whole || it.seconds * 100.0 >= self.seconds);
        long.filter_map(|span| Lane::of(vec![*span])).collect()
    }

    pub fn path_summary(&self, whole: bool) -> String {
        let busy = duration(self.path.iter().map(|it| it.seconds).sum());
        let rest = match self.path.len() - self.path(whole).len() {
            0 => String::new(),
            short => format!("; {} under 1% not listed", counted(short, "step")),
        };
        format!("{busy} of {}{rest}", duration(self.seconds))
    }

    /// Where a span starts and how long it is, as parts of 1.
    pub fn share(&self, span: &Span<'_>) -> (f64, f64) {
        let part = |seconds: f64| (seconds / self.seconds.max(ROUNDING)).clamp(0.0, 1.0);
        (part(span.start), part(span.seconds))
    }

    /// A lane for a font of fixed width.
    pub fn line(&self, lane: &Lane<'_>, hosts_named: usize) -> String {
        let (start, length) = self.share(&lane.whole);
        let before = ((start * BAR_WIDTH as f64) as usize).min(BAR_WIDTH - 1);
        let filled = ((length * BAR_WIDTH as f64).round() as usize).clamp(1, BAR_WIDTH - before);
        let bar = "·".repeat(before) + &"█".repeat(filled);
        let (took, title) = (duration(lane.whole.seconds), lane.whole.task.label());
        format!("{bar:·<BAR_WIDTH$} {took:>7}  {title} ({})", lane.hosts(hosts_named))
    }
}

/// From the result that ended last, back through the latest that each one had to wait for.
fn critical_path<'a>(document: &Document, mut spans: Vec<Span<'a>>) -> Vec<Span<'a>> {
    let (outline, plays) = (&document.graph, document.graph.plays());
    let numbered = outline.steps.iter().enumerate().filter_map(|(at, it)| Some((it.number?, at)));
    let places: HashMap<usize, usize> = numbered.collect();
    let place = |span: &Span<'_>| places.get(&span.task.number?).copied();
    spans.sort_by(|a, b| a.end().total_cmp(&b.end()).then(a.at.cmp(&b.at)));
    let mut path = Vec::from_iter(spans.pop());
    while let Some(current) = path.last().copied() {
        let own = place(&current).filter(|at| outline.steps[*at].kind == StepType::Task);
        let awaited = LazyCell::new(|| {
            let own = own.map(|step| OutlineEdge { step, kind: EdgeType::Follows });
            let mut awaited = outline.behind(own);
            // The hosts meet at a task that runs once, as they do between plays.
            let meetings = awaited.keys().filter(|step| outline.steps[**step].once);
            let meetings =
                meetings.map(|step| OutlineEdge { step: *step, kind: EdgeType::AfterPlay });
            awaited.extend(outline.behind(meetings.collect::<Vec<_>>()));
            awaited
        });
        let waited_for = |earlier: &Span<'_>| {
            let is_same_host = earlier.host == current.host;
            let (Some(own), Some(step)) = (own, place(earlier)) else { return is_same_host };
            let wait = match outline.steps[step].kind {
                StepType::Handler if is_same_host => return true,
                StepType::Handler if plays[step] == plays[own] => return false,
                StepType::Handler => awaited.get(&plays[step]),
                _ if step == own => return false,
                _ if is_same_host && outline.steps[own].after.iter().any(|it| it.step == step) => {
                    return true;
                }
                _ => awaited.get(&step),
            };
            wait.is_some_and(|wait| is_same_host || *wait > EdgeType::Follows)
        };
        let found =
            spans.iter().rposition(|it| it.end() <= current.start + ROUNDING && waited_for(it));
        let Some(found) = found else { break };
        path.extend(spans.drain(found..).next());
    }
    path.reverse();
    path
}

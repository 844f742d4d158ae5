//! Draws the diagram as SVG, either as a file of its own or with links for the page.

use std::collections::HashMap;

use dagre::{EdgeLabel, Point};

use super::diagram::{Diagram, TaskBox, caption, label, numbered, unnumbered};
use super::layout::{LETTER_WIDTH, LINE_HEIGHT, Layout, Rectangle};
use crate::engine::Status;
use crate::report::output::escaped;
use crate::report::words::{class_of, counted};
use crate::review::{EdgeType, Outline, OutlineStep, StepType};

pub const STYLE: &str = include_str!("svg.css");
/// The time that the layout takes grows much faster than the graph.
const MAX_SHAPES: usize = 600;
const PADDING: f64 = 8.0;
const MIN_LETTERS: usize = 40;
/// The room that is left before a task's name for the dot that shows its status.
const DOT_WIDTH: f64 = 13.0;

/// The place on the page that a task in the diagram links to.
pub struct Target {
    /// The id of the element with the task's results.
    pub id: String,
    /// The worst status on any host, or `None` if no host was read.
    pub status: Option<Status>,
}

/// The key is the task's number.
pub type Targets = HashMap<usize, Target>;

pub fn file(outline: &Outline) -> Result<String, String> {
    let diagram = Diagram::of(outline);
    let contents: Vec<_> = diagram.boxes.iter().map(Contents::numbered).collect();
    Ok(draw(&diagram, &contents, &format!("<style>{STYLE}</style>"))? + "\n")
}

/// Draws the diagram so that every part of every box is a link.
pub fn linked(outline: &Outline, targets: &Targets) -> Result<String, String> {
    let diagram = Diagram::of(outline);
    let plays = diagram.by_play();
    let contents = |task_box: &TaskBox<'_>| match task_box.first.kind {
        StepType::Play => {
            let boxes = plays.get(&task_box.play).into_iter().flatten();
            let tasks = boxes.flat_map(|(_, it)| &it.tasks);
            let in_play = tasks.filter_map(|task| targets.get(&task.number?));
            Contents::of_play(task_box, in_play.min_by_key(|it| it.was_skipped()))
        }
        StepType::Task | StepType::Handler => Contents::of_tasks(task_box, targets),
    };
    draw(&diagram, &diagram.boxes.iter().map(contents).collect::<Vec<_>>(), "")
}

impl Target {
    fn was_skipped(&self) -> bool {
        self.status == Some(Status::Skipped)
    }
}

fn draw(diagram: &Diagram<'_>, contents: &[Contents<'_>], head: &str) -> Result<String, String> {
    let shapes = diagram.boxes.len() + diagram.arrows.len();
    if shapes > MAX_SHAPES {
        return Err(format!(
            "the graph has {shapes} boxes and arrows, but at most {MAX_SHAPES} can be drawn"
        ));
    }
    let layout = Layout::of(diagram, &contents.iter().map(Contents::size).collect::<Vec<_>>());
    let mut body = String::new();
    for Rectangle { x, y, width, height } in
        diagram.by_play().keys().filter_map(|play| layout.play(*play))
    {
        body += &format!(
            r#"<rect class="frame" x="{x:.0}" y="{y:.0}" width="{width:.0}" height="{height:.0}" rx="10"/>"#
        );
    }
    for ((from, to), wait) in &diagram.arrows {
        body.extend(layout.arrow(*from, *to).and_then(|it| arrow(it, *wait)));
    }
    for (at, contents) in contents.iter().enumerate() {
        body.extend(layout.task_box(at).map(|rectangle| contents.draw(&rectangle)));
    }
    let (width, height) = layout.size();
    let arrowheads = ["plain", "needs"].map(|name| format!(
        r#"<marker id="tip-{name}" class="{name}" viewBox="0 0 8 8" refX="8" refY="4" markerWidth="8" markerHeight="8" markerUnits="userSpaceOnUse" orient="auto"><path d="M0 0L8 4L0 8z"/></marker>"#
    ));
    Ok(format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" class="graph" width="{width:.0}" height="{height:.0}" viewBox="0 0 {width:.0} {height:.0}" aria-label="The order of the tasks">{head}<defs>{}</defs>{body}</svg>"#,
        arrowheads.concat()
    ))
}

fn arrow(edge: &EdgeLabel, wait: EdgeType) -> Option<String> {
    let (first, last) = (edge.points.first()?, edge.points.last()?);
    let mut path = format!("M{:.0} {:.0}", first.x, first.y);
    for pair in edge.points.windows(2).skip(1) {
        let [Point { x, y }, next] = pair else { continue };
        path += &format!("Q{x:.0} {y:.0} {:.0} {:.0}", x.midpoint(next.x), y.midpoint(next.y));
    }
    let (class, tip) = match wait {
        EdgeType::Notify => ("notify", "plain"),
        EdgeType::Follows => ("follows", "plain"),
        EdgeType::AfterPlay => ("after", "plain"),
        EdgeType::Needs => ("needs", "needs"),
    };
    let caption =
        edge.x.zip(edge.y).filter(|_| wait > EdgeType::Follows).map(|(x, y)| {
            format!(r#"<text x="{x:.0}" y="{:.0}">{}</text>"#, y + 4.0, caption(wait))
        });
    Some(format!(
        r#"<g class="arrow {class}"><path d="{path}L{:.0} {:.0}" marker-end="url(#tip-{tip})"/>{}</g>"#,
        last.x,
        last.y,
        caption.unwrap_or_default()
    ))
}

/// The text in one box.
struct Contents<'a> {
    class: &'static str,
    title: Option<String>,
    rows: Vec<Row<'a>>,
}

/// A strip across a box. The box's title is part of its first row.
struct Row<'a> {
    lines: Vec<String>,
    /// The task's whole name, because a long line is cut short.
    tooltip: Option<String>,
    target: Option<&'a Target>,
    dot: Option<Status>,
}

impl<'a> Row<'a> {
    fn of_task(name: String, target: Option<&'a Target>) -> Self {
        let dot = target.and_then(|it| it.status);
        Self { lines: vec![label(&name)], tooltip: Some(name), target, dot }
    }
}

impl<'a> Contents<'a> {
    fn new(task_box: &TaskBox<'_>, rows: Vec<Row<'a>>) -> Self {
        let class = match task_box.first.kind {
            StepType::Play => "play",
            StepType::Handler => "handler",
            StepType::Task => "tasks",
        };
        Self { class, title: task_box.title(), rows }
    }

    fn numbered(task_box: &TaskBox<'_>) -> Self {
        if task_box.first.kind == StepType::Play {
            return Self::of_play(task_box, None);
        }
        let rows = task_box.tasks.iter().map(|task| Row::of_task(numbered(task), None));
        Self::new(task_box, rows.collect())
    }

    fn of_play(task_box: &TaskBox<'_>, target: Option<&'a Target>) -> Self {
        Self::new(task_box, vec![Row { lines: task_box.lines(), tooltip: None, target, dot: None }])
    }

    /// The tasks that no host ran share one row, since most of a scale-up's tasks are skipped.
    fn of_tasks(task_box: &TaskBox<'_>, targets: &'a Targets) -> Self {
        let target = |task: &OutlineStep| targets.get(&task.number?);
        let (skipped, run): (Vec<&OutlineStep>, Vec<&OutlineStep>) =
            task_box.tasks.iter().partition(|task| target(task).is_some_and(Target::was_skipped));
        let mut rows: Vec<_> =
            run.iter().map(|task| Row::of_task(unnumbered(task), target(task))).collect();
        rows.extend(skipped.first().map(|first| match skipped.len() {
            1 => Row::of_task(unnumbered(first), target(first)),
            count => Row::of_task(format!("{} not run", counted(count, "task")), target(first)),
        }));
        let contents = Self::new(task_box, rows);
        if run.is_empty() { Self { class: "idle", ..contents } } else { contents }
    }

    fn size(&self) -> (f64, f64) {
        let lines = || self.title.iter().chain(self.rows.iter().flat_map(|row| &row.lines));
        let letters =
            lines().map(|line| console::measure_text_width(line)).fold(MIN_LETTERS, usize::max);
        let width = letters as f64 * LETTER_WIDTH + DOT_WIDTH + PADDING * 2.0;
        (width, lines().count() as f64 * LINE_HEIGHT + PADDING)
    }

    fn draw(&self, &Rectangle { x, y, width, height }: &Rectangle) -> String {
        let mut svg = format!(
            r#"<g class="box {}" transform="translate({x:.0} {y:.0})"><rect width="{width:.0}" height="{height:.0}" rx="6"/>"#,
            self.class
        );
        let (mut top, mut bottom) = (0.0, PADDING / 2.0);
        for (at, row) in self.rows.iter().enumerate() {
            let mut inside = String::new();
            inside.extend(row.tooltip.iter().map(|it| format!("<title>{}</title>", escaped(it))));
            let title = self.title.iter().filter(|_| at == 0).map(|it| (it, "name", None));
            for (line, class, dot) in title.chain(row.lines.iter().map(|it| (it, "line", row.dot)))
            {
                let middle = bottom + LINE_HEIGHT / 2.0;
                let mut x = PADDING;
                if dot.is_some() {
                    inside += &format!(r#"<circle cx="{}" cy="{middle}" r="4"/>"#, x + 4.0);
                    x += DOT_WIDTH;
                }
                let (y, line) = (middle + 4.0, escaped(line));
                inside += &format!(r#"<text class="{class}" x="{x}" y="{y}">{line}</text>"#);
                bottom += LINE_HEIGHT;
            }
            // The first and the last row take in the padding, so that no click in a box misses.
            let end = if at + 1 == self.rows.len() { height } else { bottom };
            svg += &match row.target {
                Some(Target { id, .. }) => format!(
                    r##"<a href="#{id}" class="{}"><rect y="{top}" width="{width:.0}" height="{}" rx="6"/>{inside}</a>"##,
                    row.dot.map(class_of).unwrap_or_default(),
                    end - top,
                ),
                None => format!("<g>{inside}</g>"),
            };
            top = end;
        }
        svg + "</g>"
    }
}

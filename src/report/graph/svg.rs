//! Draws the cards where dagre puts them.

use std::collections::HashMap;

use dagre::graph::{Graph, GraphOptions};
use dagre::{EdgeLabel, GraphLabel, LayoutOptions, NodeLabel, Point};

use super::cards::{Card, Picture, caption, numbered};
use crate::engine::Status;
use crate::report::output::escaped;
use crate::report::words::{class_of, counted};
use crate::review::{Outline, Role, Stop, Wait};

pub const STYLE: &str = include_str!("svg.css");
/// The layout's time grows much faster than the graph.
const MAX_SHAPES: usize = 600;
const LINE: f64 = 17.0;
const PADDING: f64 = 8.0;
/// The font has a fixed width, so that a label's size is known without it.
const LETTER: f64 = 6.65;
const MIN_LETTERS: usize = 40;
const DOT: f64 = 13.0;

/// By a task's number: its worst status, and its index in the document.
pub type Marks = HashMap<usize, (Status, usize)>;

pub fn file(outline: &Outline) -> Result<String, String> {
    Ok(draw(outline, &Marks::new(), &format!("<style>{STYLE}</style>"))? + "\n")
}

pub fn draw(outline: &Outline, marks: &Marks, head: &str) -> Result<String, String> {
    let picture = Picture::of(outline);
    let shapes = picture.cards.len() + picture.arrows.len();
    if shapes > MAX_SHAPES {
        return Err(format!(
            "the graph has {shapes} boxes and arrows, and {MAX_SHAPES} can be drawn"
        ));
    }
    let faces: Vec<Face<'_>> = picture.cards.iter().map(|card| Face::of(card, marks)).collect();
    let graph = lay_out(&picture, &faces);
    let corner = |name: &str| {
        let node = graph.node(name)?;
        Some((node.x? - node.width / 2.0, node.y? - node.height / 2.0, node.width, node.height))
    };
    let mut body = String::new();
    for (x, y, width, height) in
        picture.by_play().keys().filter_map(|it| corner(&format!("play{it}")))
    {
        body += &format!(
            r#"<rect class="frame" x="{x:.0}" y="{y:.0}" width="{width:.0}" height="{height:.0}" rx="10"/>"#
        );
    }
    for ((from, to), wait) in &picture.arrows {
        body.extend(
            graph.edge(&from.to_string(), &to.to_string(), None).and_then(|it| arrow(it, *wait)),
        );
    }
    for (at, face) in faces.iter().enumerate() {
        body.extend(corner(&at.to_string()).map(|(x, y, ..)| face.draw(x, y, marks)));
    }
    let size = graph.graph_label::<GraphLabel>().filter(|_| !faces.is_empty());
    let (width, height) = size.map_or((1.0, 1.0), |it| (it.width, it.height));
    let tips = ["plain", "needs"].map(|name| format!(
        r#"<marker id="tip-{name}" class="{name}" viewBox="0 0 8 8" refX="8" refY="4" markerWidth="8" markerHeight="8" markerUnits="userSpaceOnUse" orient="auto"><path d="M0 0L8 4L0 8z"/></marker>"#
    ));
    Ok(format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" class="graph" width="{width:.0}" height="{height:.0}" viewBox="0 0 {width:.0} {height:.0}" aria-label="The order of the tasks">{head}<defs>{}</defs>{body}</svg>"#,
        tips.concat()
    ))
}

fn lay_out(picture: &Picture<'_>, faces: &[Face<'_>]) -> Graph<NodeLabel, EdgeLabel> {
    let mut graph =
        Graph::with_options(GraphOptions { directed: true, multigraph: true, compound: true });
    for (play, cards) in picture.by_play() {
        let play = format!("play{play}");
        graph.set_node(&play, Some(NodeLabel::default()));
        for (at, _) in cards {
            let (width, height) = faces[at].size();
            graph.set_node(
                at.to_string(),
                Some(NodeLabel { width, height, ..NodeLabel::default() }),
            );
            graph.set_parent(&at.to_string(), Some(&play));
        }
    }
    for ((from, to), wait) in &picture.arrows {
        let mut label =
            EdgeLabel { weight: if *wait == Wait::Notify { 1 } else { 4 }, ..EdgeLabel::default() };
        if *wait > Wait::Follows {
            (label.width, label.height) = (caption(*wait).len() as f64 * LETTER, LINE);
        }
        graph.set_edge(from.to_string(), to.to_string(), Some(label), None);
    }
    if !faces.is_empty() {
        let options = LayoutOptions {
            nodesep: 14.0,
            edgesep: 10.0,
            ranksep: 20.0,
            marginx: 8.0,
            marginy: 8.0,
            ..LayoutOptions::default()
        };
        dagre::layout(&mut graph, Some(options));
    }
    graph
}

fn arrow(edge: &EdgeLabel, wait: Wait) -> Option<String> {
    let (first, last) = (edge.points.first()?, edge.points.last()?);
    let mut path = format!("M{:.0} {:.0}", first.x, first.y);
    for pair in edge.points.windows(2).skip(1) {
        let [Point { x, y }, next] = pair else { continue };
        path += &format!("Q{x:.0} {y:.0} {:.0} {:.0}", x.midpoint(next.x), y.midpoint(next.y));
    }
    let (class, tip) = match wait {
        Wait::Notify => ("notify", "plain"),
        Wait::Follows => ("follows", "plain"),
        Wait::AfterPlay => ("after", "plain"),
        Wait::Needs => ("needs", "needs"),
    };
    let words =
        edge.x.zip(edge.y).filter(|_| wait > Wait::Follows).map(|(x, y)| {
            format!(r#"<text x="{x:.0}" y="{:.0}">{}</text>"#, y + 4.0, caption(wait))
        });
    Some(format!(
        r#"<g class="arrow {class}"><path d="{path}L{:.0} {:.0}" marker-end="url(#tip-{tip})"/>{}</g>"#,
        last.x,
        last.y,
        words.unwrap_or_default()
    ))
}

/// What a card shows.
struct Face<'a> {
    class: &'static str,
    title: Option<String>,
    lines: Vec<(String, Option<&'a Stop>)>,
}

impl<'a> Face<'a> {
    fn of(card: &Card<'a>, marks: &Marks) -> Self {
        let tasks = card.tasks.iter().copied().map(Some).chain([None]);
        let mut lines: Vec<_> = card.lines().into_iter().zip(tasks).collect();
        let is_idle = |task: &&Stop| mark(task, marks).is_none_or(|(it, _)| it == Status::Skipped);
        let class = match card.first.kind {
            Role::Play => "play",
            Role::Handler => "handler",
            Role::Task if !marks.is_empty() && card.tasks.iter().all(is_idle) => {
                lines = vec![(format!("{} not run", counted(lines.len(), "task")), None)];
                "idle"
            }
            Role::Task => "tasks",
        };
        Self { class, title: card.title(), lines }
    }

    fn size(&self) -> (f64, f64) {
        let all = || self.title.iter().chain(self.lines.iter().map(|(line, _)| line));
        let letters =
            all().map(|line| console::measure_text_width(line)).fold(MIN_LETTERS, usize::max);
        (letters as f64 * LETTER + DOT + PADDING * 2.0, all().count() as f64 * LINE + PADDING * 1.5)
    }

    fn draw(&self, x: f64, y: f64, marks: &Marks) -> String {
        let (width, height) = self.size();
        let mut text = format!(
            r#"<g class="card {}" transform="translate({x:.0} {y:.0})"><rect width="{width:.0}" height="{height:.0}" rx="6"/>"#,
            self.class
        );
        let mut y = LINE + 1.0;
        if let Some(title) = &self.title {
            text +=
                &format!(r#"<text class="name" x="{PADDING}" y="{y}">{}</text>"#, escaped(title));
            y += LINE;
        }
        for (line, task) in &self.lines {
            let tip = task.map(|it| format!("<title>{}</title>", escaped(&numbered(it))));
            let (tip, line) = (tip.unwrap_or_default(), escaped(line));
            let words = |x: f64| format!(r#"<text x="{x}" y="{y}">{tip}{line}</text>"#);
            text += &match task.and_then(|task| mark(task, marks)) {
                Some((status, at)) => format!(
                    r#"<g class="{}" data-task="{at}"><circle cx="{}" cy="{}" r="4"/>{}</g>"#,
                    class_of(status),
                    PADDING + 4.0,
                    y - 4.0,
                    words(PADDING + DOT)
                ),
                None if task.is_some() && !marks.is_empty() => words(PADDING + DOT),
                None => words(PADDING),
            };
            y += LINE;
        }
        text + "</g>"
    }
}

fn mark(task: &Stop, marks: &Marks) -> Option<(Status, usize)> {
    marks.get(&task.number?).copied()
}

//! Asks dagre where the boxes and arrows of a diagram go.

use dagre::graph::{Graph, GraphOptions};
use dagre::{EdgeLabel, GraphLabel, LayoutOptions, NodeLabel};

use super::diagram::{Diagram, caption};
use crate::review::EdgeType;

pub const LINE_HEIGHT: f64 = 20.0;
/// The font is monospaced, so the width of a label can be computed without it.
pub const LETTER_WIDTH: f64 = 6.65;

pub struct Rectangle {
    pub x: f64,
    pub y: f64,
    pub width: f64,
    pub height: f64,
}

pub struct Layout(Graph<NodeLabel, EdgeLabel>);

impl Layout {
    /// `sizes` holds the width and height of each box.
    pub fn of(diagram: &Diagram<'_>, sizes: &[(f64, f64)]) -> Self {
        let mut graph =
            Graph::with_options(GraphOptions { directed: true, multigraph: true, compound: true });
        for (play, boxes) in diagram.by_play() {
            let play = format!("play{play}");
            graph.set_node(&play, Some(NodeLabel::default()));
            for (at, _) in boxes {
                let (width, height) = sizes[at];
                let label = NodeLabel { width, height, ..NodeLabel::default() };
                graph.set_node(at.to_string(), Some(label));
                graph.set_parent(&at.to_string(), Some(&play));
            }
        }
        for ((from, to), wait) in &diagram.arrows {
            let weight = if *wait == EdgeType::Notify { 1 } else { 4 };
            let mut label = EdgeLabel { weight, ..EdgeLabel::default() };
            if *wait > EdgeType::Follows {
                label.width = caption(*wait).len() as f64 * LETTER_WIDTH;
                label.height = LINE_HEIGHT;
            }
            graph.set_edge(from.to_string(), to.to_string(), Some(label), None);
        }
        if !sizes.is_empty() {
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
        Self(graph)
    }

    pub fn size(&self) -> (f64, f64) {
        self.0.graph_label::<GraphLabel>().map_or((1.0, 1.0), |it| (it.width, it.height))
    }

    pub fn play(&self, play: usize) -> Option<Rectangle> {
        self.rectangle(&format!("play{play}"))
    }

    pub fn task_box(&self, at: usize) -> Option<Rectangle> {
        self.rectangle(&at.to_string())
    }

    pub fn arrow(&self, from: usize, to: usize) -> Option<&EdgeLabel> {
        self.0.edge(&from.to_string(), &to.to_string(), None)
    }

    fn rectangle(&self, name: &str) -> Option<Rectangle> {
        let &NodeLabel { x, y, width, height, .. } = self.0.node(name)?;
        Some(Rectangle { x: x? - width / 2.0, y: y? - height / 2.0, width, height })
    }
}

//! The order of a playbook's steps: its edges, its cycles, who runs what, and what is ready.
//!
//! A vertex is a step, not a step on a host, so the graph is as small for 10,000 hosts as for one.

mod progress;
mod selection;

use petgraph::Direction;
use petgraph::algo::{astar, tarjan_scc, toposort};
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::{Dfs, EdgeRef, Walker};

pub use progress::{Progress, Stage};
pub use selection::{Filter, Selection};

use crate::playbook::{EdgeKind, Playbook, Rollout};
use crate::source::InputError;
use crate::step::StepId;

pub struct Graph(DiGraph<(), EdgeKind>);

fn node(step: StepId) -> NodeIndex {
    NodeIndex::new(step.0)
}

impl Graph {
    pub fn build(playbook: &Playbook) -> Result<Self, InputError> {
        let mut graph = DiGraph::new();
        for _ in &playbook.steps {
            graph.add_node(());
        }
        for (to, step) in playbook.steps.iter().enumerate() {
            for edge in &step.edges {
                for from in edge.from.clone() {
                    graph.add_edge(NodeIndex::new(from), NodeIndex::new(to), edge.kind.clone());
                }
            }
        }
        let graph = Self(graph);
        graph.find_cycle(playbook).or_else(|| find_handler_cycle(playbook)).map_or(Ok(graph), Err)
    }

    pub fn step_count(&self) -> usize {
        self.0.node_count()
    }

    pub fn before(&self, step: StepId) -> impl Iterator<Item = (StepId, &EdgeKind)> {
        let edges = self.0.edges_directed(node(step), Direction::Incoming);
        edges.map(|edge| (StepId(edge.source().index()), edge.weight()))
    }

    pub fn after(&self, step: StepId) -> impl Iterator<Item = (StepId, &EdgeKind)> {
        self.0.edges(node(step)).map(|edge| (StepId(edge.target().index()), edge.weight()))
    }

    /// Returns the step and all that comes after it, along edges of any kind.
    pub fn onwards(&self, step: StepId) -> impl Iterator<Item = StepId> {
        Dfs::new(&self.0, node(step)).iter(&self.0).map(|node| StepId(node.index()))
    }

    /// Another play waits for all batches of this one, so the first batch cannot wait for that play.
    pub fn check_batches(
        &self,
        playbook: &Playbook,
        rollouts: &[Rollout],
    ) -> Result<(), InputError> {
        let play = |step: NodeIndex| playbook.steps[step.index()].play;
        let is_split = |step| rollouts[play(step)].batches.count() > 1;
        if rollouts.iter().all(|rollout| rollout.batches.count() == 1) {
            return Ok(());
        }
        let whole = |step| {
            if is_split(step) {
                NodeIndex::new(playbook.plays[play(step)].steps.start)
            } else {
                step
            }
        };
        let edges = self.0.edge_references().map(|it| (whole(it.source()), whole(it.target())));
        let joined = DiGraph::<(), ()>::from_edges(edges.filter(|(from, to)| from != to));
        let Some(cycle) = tarjan_scc(&joined).into_iter().find(|members| members.len() > 1) else {
            return Ok(());
        };
        let split = cycle.iter().filter(|step| is_split(**step)).map(|step| play(*step)).min();
        let Some(play) = split.map(|play| &playbook.plays[play]) else { return Ok(()) };
        let error = play.serial.as_ref().unwrap_or(&play.hosts).span.error(format!(
            "the first batch of `{}` would wait for another play, which waits for its last batch",
            play.name
        ));
        Err(error.hint("split the play where it `needs` the other, or drop `serial`"))
    }

    /// Only `needs` can point forwards in the file, so each cycle has one to blame.
    fn find_cycle(&self, playbook: &Playbook) -> Option<InputError> {
        let mut component = vec![0; self.step_count()];
        for (number, members) in tarjan_scc(&self.0).into_iter().enumerate() {
            members.into_iter().for_each(|member| component[member.index()] = number);
        }
        self.0.edge_references().find_map(|edge| {
            let (needed, needer) = (edge.source(), edge.target());
            let EdgeKind::Needs(span) = edge.weight() else { return None };
            if needed < needer || component[needed.index()] != component[needer.index()] {
                return None;
            }
            let (_, path) = astar(&self.0, needer, |node| node == needed, |_| 1, |_| 0)?;
            let name = |node: &NodeIndex| format!("`{}`", playbook.steps[node.index()].name);
            let chain: Vec<String> = [needer].iter().chain(path.iter().rev()).map(name).collect();
            let error = span.error(format!("these steps wait for each other: {}", chain.join(" → ")));
            Some(error.hint("a step with no `needs` follows the one above it; drop an edge, or give a step `needs: []`"))
        })
    }
}

/// A flush goes on until no handler is due, so it would never end.
fn find_handler_cycle(playbook: &Playbook) -> Option<InputError> {
    let notifies = playbook.steps.iter().enumerate().flat_map(|(from, step)| {
        let handlers = step.task().into_iter().flat_map(|task| &task.notifies);
        handlers.map(move |handler| (NodeIndex::new(from), node(*handler)))
    });
    let cycle = toposort(&DiGraph::<(), ()>::from_edges(notifies), None).err()?;
    let handler = &playbook.steps[cycle.node_id().index()];
    let error = handler.span.error("handlers notify each other in a cycle");
    Some(error.hint(format!("drop the `notify` that leads back to `{}`", handler.name)))
}

//! The steps of a playbook and their order as plain data, so that a stored run needs no playbook.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::{Deserialize, Serialize};

use crate::engine::Job;
use crate::playbook::{EdgeKind, Playbook, StepKind};
use crate::secrets::Mask;
use crate::step::StepId;

/// It may come from a file, so no index in it is trusted.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Outline {
    /// How many tasks the playbook has, chosen or not.
    pub task_count: usize,
    /// The plays that have hosts, each followed by its chosen tasks and its handlers.
    pub steps: Vec<OutlineStep>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct OutlineStep {
    pub kind: StepType,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub number: Option<usize>,
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub template: Option<String>,
    /// The hosts of a play.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hosts: Vec<String>,
    /// The size of each batch, for a play with more than one.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub batches: Vec<usize>,
    /// All hosts wait here, and one of them runs it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub once: bool,
    /// It runs only after a failure in its block.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub rescue: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub after: Vec<OutlineEdge>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StepType {
    Play,
    #[default]
    Task,
    Handler,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct OutlineEdge {
    /// An index into the outline's steps.
    pub step: usize,
    pub kind: EdgeType,
}

/// From the weakest to the strongest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EdgeType {
    Notify,
    Follows,
    AfterPlay,
    Needs,
}

impl Outline {
    pub fn of(job: &Job, mask: &Mask) -> Self {
        let (playbook, numbers) = (&job.playbook, &job.numbers);
        let (mut steps, mut places) = (Vec::new(), BTreeMap::new());
        for (at, step) in playbook.steps.iter().enumerate() {
            let number = numbers.get(StepId(at));
            let has_number = number > at.checked_sub(1).map_or(0, |it| numbers.get(StepId(it)));
            let kind = match step.kind {
                _ if !job.selection.runs(StepId(at)) => continue,
                StepKind::Start => StepType::Play,
                StepKind::Handler { .. } => StepType::Handler,
                _ if has_number => StepType::Task,
                _ => continue,
            };
            let hosts = job.selection.hosts(step.play).iter().filter(|_| kind == StepType::Play);
            let batches = &job.rollouts[step.play].batches;
            let shown =
                if kind == StepType::Play && batches.count() > 1 { batches.count() } else { 0 };
            places.insert(at, steps.len());
            steps.push(OutlineStep {
                kind,
                number: has_number.then_some(number),
                name: mask.apply(&step.name),
                template: step.template.clone(),
                hosts: hosts.map(|host| job.inventory.name(*host).to_owned()).collect(),
                batches: (0..shown).map(|batch| batches.hosts(batch).len()).collect(),
                once: step.task().is_some_and(|task| task.settings.run_once),
                rescue: playbook.blocks.iter().flat_map(|it| &it.rescue).any(|it| it.contains(&at)),
                after: Vec::new(),
            });
        }
        let direct = direct_edges(playbook);
        for (at, place) in &places {
            steps[*place].after = nearest(*at, &direct, &places);
        }
        let mut outline = Self { task_count: numbers.count(), steps };
        for place in 0..outline.steps.len() {
            outline.drop_implied(place);
        }
        for (at, step) in &places {
            let handlers = playbook.steps[*at].task().into_iter().flat_map(|task| &task.notifies);
            for handler in handlers.filter_map(|handler| places.get(&handler.0)) {
                outline.steps[*handler]
                    .after
                    .push(OutlineEdge { step: *step, kind: EdgeType::Notify });
            }
        }
        outline
    }

    /// All that these links wait for, each with the strongest wait on the way to it.
    pub fn behind(&self, links: impl IntoIterator<Item = OutlineEdge>) -> HashMap<usize, EdgeType> {
        let (mut found, mut open) = (HashMap::new(), Vec::from_iter(links));
        while let Some(OutlineEdge { step, kind }) = open.pop() {
            let Some(earlier) = self.steps.get(step) else { continue };
            if found.get(&step) < Some(&kind) {
                found.insert(step, kind);
                open.extend(
                    earlier.after.iter().map(|it| OutlineEdge { kind: it.kind.max(kind), ..*it }),
                );
            }
        }
        found
    }

    /// For each step, the index of its play.
    pub fn plays(&self) -> Vec<usize> {
        let latest = |play: &mut usize, (at, step): (usize, &OutlineStep)| {
            *play = if step.kind == StepType::Play { at } else { *play };
            Some(*play)
        };
        self.steps.iter().enumerate().scan(0, latest).collect()
    }

    /// Drops an edge if a longer path waits for the same step at least as strongly.
    fn drop_implied(&mut self, place: usize) {
        let links = &self.steps[place].after;
        if links.len() > 1 {
            let implied = self.behind(links.iter().flat_map(|link| {
                let further = self.steps[link.step].after.iter();
                further.map(|it| OutlineEdge { kind: it.kind.max(link.kind), ..*it })
            }));
            self.steps[place].after.retain(|link| implied.get(&link.step) < Some(&link.kind));
        }
    }
}

/// An edge comes from a range of steps, of which only those that end it matter.
fn direct_edges(playbook: &Playbook) -> Vec<Vec<OutlineEdge>> {
    let mut follower = vec![usize::MAX; playbook.steps.len()];
    for (at, step) in playbook.steps.iter().enumerate().rev() {
        for edge in step.edges.iter().filter(|edge| edge.kind == EdgeKind::Follows) {
            follower[edge.from.clone()].fill(at);
        }
    }
    let links = |edge: &crate::playbook::Edge| {
        let kind = match edge.kind {
            EdgeKind::Follows => EdgeType::Follows,
            EdgeKind::AfterPlay => EdgeType::AfterPlay,
            EdgeKind::Needs(_) => EdgeType::Needs,
        };
        let last = edge.from.clone().filter(|step| follower[*step] >= edge.from.end);
        last.map(|step| OutlineEdge { step, kind }).collect::<Vec<_>>()
    };
    playbook.steps.iter().map(|step| step.edges.iter().flat_map(links).collect()).collect()
}

/// Follows a step's edges through the steps that the outline leaves out.
fn nearest(
    at: usize,
    direct: &[Vec<OutlineEdge>],
    places: &BTreeMap<usize, usize>,
) -> Vec<OutlineEdge> {
    let (mut found, mut seen, mut open) = (BTreeMap::new(), HashSet::new(), direct[at].clone());
    while let Some(OutlineEdge { step, kind }) = open.pop() {
        if let Some(place) = places.get(&step) {
            let strongest = found.entry(*place).or_insert(kind);
            *strongest = kind.max(*strongest);
        } else if seen.insert((step, kind)) {
            open.extend(
                direct[step].iter().map(|it| OutlineEdge { kind: it.kind.max(kind), ..*it }),
            );
        }
    }
    found.into_iter().map(|(step, kind)| OutlineEdge { step, kind }).collect()
}

//! Groups the steps into boxes, which keeps a diagram of a hundred tasks readable.
//!
//! Steps that follow each other within a template share a box. A handler goes in the box that
//! notifies it, if only one does.

use std::collections::{BTreeMap, BTreeSet};

use crate::report::output::inert;
use crate::report::words::{clipped, some_of};
use crate::review::{EdgeType, Outline, OutlineEdge, OutlineStep, StepType};

const MAX_LABEL: usize = 56;

pub struct Diagram<'a> {
    pub boxes: Vec<TaskBox<'a>>,
    /// The key holds the indexes of the boxes that the arrow leads from and to.
    pub arrows: BTreeMap<(usize, usize), EdgeType>,
}

pub struct TaskBox<'a> {
    /// The index of the step that starts its play.
    pub play: usize,
    pub first: &'a OutlineStep,
    /// The box that starts a play has no tasks.
    pub tasks: Vec<&'a OutlineStep>,
}

impl<'a> Diagram<'a> {
    pub fn of(outline: &'a Outline) -> Self {
        let (steps, plays) = (&outline.steps, outline.plays());
        let mut followers = vec![0; steps.len()];
        for link in steps.iter().flat_map(|it| &it.after).filter(|it| it.kind != EdgeType::Notify) {
            followers.get_mut(link.step).into_iter().for_each(|count| *count += 1);
        }
        let (mut boxes, mut box_of) = (Vec::<TaskBox<'a>>::new(), Vec::<usize>::new());
        for (at, step) in steps.iter().enumerate() {
            let notifiers = step.after.iter().filter(|link| link.kind == EdgeType::Notify);
            let notifiers: BTreeSet<usize> =
                notifiers.filter_map(|it| box_of.get(it.step).copied()).collect();
            if let (Some(task_box), 1) = (notifiers.first(), notifiers.len()) {
                boxes[*task_box].tasks.push(step);
                box_of.push(*task_box);
                continue;
            }
            let continues = |task_box: &&mut TaskBox<'a>| {
                let after_previous = [OutlineEdge { step: at - 1, kind: EdgeType::Follows }];
                let is_next = step.after == after_previous && followers[at - 1] == 1;
                (task_box.first.kind, &task_box.first.template) == (step.kind, &step.template)
                    && (step.kind == StepType::Handler || step.kind == StepType::Task && is_next)
            };
            match boxes.last_mut().filter(continues) {
                Some(task_box) => task_box.tasks.push(step),
                None => {
                    let tasks = Vec::from_iter((step.kind != StepType::Play).then_some(step));
                    boxes.push(TaskBox { play: plays[at], first: step, tasks });
                }
            }
            box_of.push(boxes.len() - 1);
        }
        let mut arrows = BTreeMap::new();
        for (step, to) in steps.iter().zip(&box_of) {
            for link in &step.after {
                if let Some(from) = box_of.get(link.step).filter(|from| *from != to) {
                    let kind = arrows.entry((*from, *to)).or_insert(link.kind);
                    *kind = link.kind.max(*kind);
                }
            }
        }
        Self { boxes, arrows }
    }

    /// Returns the boxes of each play, with their indexes.
    pub fn by_play(&self) -> BTreeMap<usize, Vec<(usize, &TaskBox<'a>)>> {
        let mut plays = BTreeMap::<_, Vec<_>>::new();
        self.boxes.iter().enumerate().for_each(|it| plays.entry(it.1.play).or_default().push(it));
        plays
    }
}

impl TaskBox<'_> {
    pub fn title(&self) -> Option<String> {
        Some(label(&match (self.first.kind, &self.first.template) {
            (StepType::Play, _) => self.first.name.clone(),
            (StepType::Handler, Some(template)) => format!("{template}: handlers"),
            (StepType::Handler, None) => "handlers".to_owned(),
            (StepType::Task, template) => template.clone()?,
        }))
    }

    pub fn lines(&self) -> Vec<String> {
        match self.first.kind {
            StepType::Play => {
                let hosts = label(&format!("on {}", some_of(&self.first.hosts, 2)));
                [hosts].into_iter().chain(in_batches(self.first)).collect()
            }
            _ => self.tasks.iter().map(|task| label(&numbered(task))).collect(),
        }
    }
}

pub fn in_batches(play: &OutlineStep) -> Option<String> {
    (!play.batches.is_empty()).then(|| format!("in {} batches", play.batches.len()))
}

pub fn numbered(step: &OutlineStep) -> String {
    match step.number.filter(|_| step.kind != StepType::Handler) {
        Some(number) => format!("{number}. {}", unnumbered(step)),
        None => unnumbered(step),
    }
}

pub fn unnumbered(step: &OutlineStep) -> String {
    let handler = if step.kind == StepType::Handler { "↻ " } else { "" };
    let rescue = if step.rescue { "rescue: " } else { "" };
    format!("{handler}{rescue}{}{}", step.name, if step.once { " (once)" } else { "" })
}

/// Fits a text on one line of a box.
pub fn label(text: &str) -> String {
    clipped(&inert(text).replace(['\n', '\t'], " "), MAX_LABEL)
}

/// Returns the text that is written beside an arrow.
pub fn caption(wait: EdgeType) -> &'static str {
    match wait {
        EdgeType::Follows => "",
        EdgeType::Notify => "notifies",
        EdgeType::AfterPlay => "then, on all hosts",
        EdgeType::Needs => "needed by",
    }
}

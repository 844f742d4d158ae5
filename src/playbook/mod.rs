//! Plays, tasks and task templates, loaded into one flat list of steps that know their source.

mod call;
pub mod keywords;
mod library;
mod loader;
mod numbers;
mod task;
pub mod template;

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

pub use keywords::Inherited;
pub use library::{Library, PlaybookFile, Shelf, TEMPLATE_FILE};
pub use loader::load;
pub use numbers::Numbers;
pub use task::{Loop, Retry, Task};

use crate::render::Scope;
use crate::source::{Node, Span};
use crate::step::StepId;

pub struct Playbook {
    pub name: String,
    pub plays: Vec<Play>,
    pub steps: Vec<Step>,
    /// The names that `register` and `set_fact` define anywhere in it.
    pub set_by_tasks: HashSet<String>,
}

pub struct Play {
    pub name: String,
    pub hosts: Node,
    pub reach: Option<Node>,
    pub scope: Arc<Scope>,
    /// From its start to its last flush of handlers.
    pub steps: Range<usize>,
    pub handlers: Range<usize>,
    /// The parameters of every template that it calls, each with the scope that holds it.
    pub parameters: Vec<(Arc<Scope>, String)>,
}

pub struct Step {
    pub play: usize,
    /// It may hold Jinja.
    pub name: String,
    /// The task template that it comes from.
    pub template: Option<String>,
    pub span: Span,
    pub kind: StepKind,
    pub edges: Vec<Edge>,
}

pub enum StepKind {
    /// Does nothing. It holds the play's edges, and all else in the play comes after it.
    Start,
    Facts(Box<Task>),
    Task(Box<Task>),
    Flush {
        ends_play: bool,
        settings: Box<Inherited>,
    },
    /// Runs only within a flush. `key` names it in the hosts' journals, across runs.
    Handler {
        task: Box<Task>,
        key: String,
    },
}

/// Steps that must end before another starts.
#[derive(Debug, Clone)]
pub struct Edge {
    pub from: Range<usize>,
    pub kind: EdgeKind,
}

#[derive(Debug, Clone, PartialEq)]
pub enum EdgeKind {
    /// On the same host only.
    Follows,
    /// On every host, whether they succeed or not.
    AfterPlay,
    /// On every host, and with success. The span is that of the name in `needs`.
    Needs(Span),
}

impl Step {
    pub fn task(&self) -> Option<&Task> {
        match &self.kind {
            StepKind::Facts(task) | StepKind::Task(task) | StepKind::Handler { task, .. } => {
                Some(task)
            }
            StepKind::Start | StepKind::Flush { .. } => None,
        }
    }
}

impl Playbook {
    pub fn step(&self, id: StepId) -> &Step {
        &self.steps[id.0]
    }
}

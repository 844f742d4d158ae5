//! Loads plays, tasks and task templates into one flat list of steps, each with its source
//! location.

mod call;
mod include;
pub mod keywords;
mod library;
mod loader;
mod loops;
mod numbers;
mod role;
mod rollout;
mod task;
pub mod template;

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use serde_json::Value;

pub use include::Include;
pub use keywords::Inherited;
pub use library::{Library, PlaybookFile, TemplateFolder};
pub use loader::{LoadContext, load};
pub use loops::{Iteration, Loop};
pub use numbers::Numbers;
pub use rollout::Rollout;
pub use task::{NotifyByName, Retry, Task};

use crate::inventory::{HostId, Pattern};
use crate::render::{Invocation, LocalFiles, RenderError, Renderer, Scope, Variables, jinja};
use crate::settings::{self, Setting};
use crate::source::{InputError, Node, Span};
use crate::step::StepId;

pub struct Playbook {
    pub name: String,
    pub files: Arc<LocalFiles>,
    pub plays: Vec<Play>,
    pub steps: Vec<Step>,
    /// The blocks that have a `rescue` or an `always`. A nested block comes after its parent.
    pub blocks: Vec<Block>,
    /// The variables that `register` and `set_fact` define anywhere in the playbook.
    pub set_by_tasks: HashSet<String>,
    pub invocation: Arc<Invocation>,
}

pub struct Play {
    pub name: String,
    pub hosts: Node,
    /// This is set if the play comes after a `group_by`.
    pub regrouped: Option<PlayHosts>,
    pub reach: Option<Node>,
    pub serial: Option<Node>,
    pub order: Option<Node>,
    pub max_fail_percentage: Option<Node>,
    pub scope: Arc<Scope>,
    /// The steps from the start of the play to its last flush of handlers.
    pub steps: Range<usize>,
    pub handlers: Range<usize>,
    /// The parameters of every template that the play calls, each with the scope that defines it.
    pub parameters: Vec<(Arc<Scope>, String)>,
}

pub struct Step {
    pub play: usize,
    /// The name, which may contain Jinja.
    pub name: String,
    /// The task template that the step comes from.
    pub template: Option<String>,
    pub span: Span,
    pub kind: StepKind,
    pub edges: Vec<Edge>,
}

pub enum StepKind {
    /// The start of a play. It does nothing, but it has the play's edges, and every other step of
    /// the play comes after it.
    Start,
    Facts(Box<Task>),
    Task(Box<Task>),
    Flush {
        ends_play: bool,
        settings: Box<Inherited>,
    },
    /// A handler, which runs only during a flush. `key` identifies it in the hosts' journals across
    /// runs.
    Handler {
        task: Box<Task>,
        key: String,
    },
    /// An include, which decides the branches that each host takes.
    Include(Box<Include>),
    ControlStep {
        mark: ControlStep,
        settings: Box<Inherited>,
    },
}

/// A step between tasks at which a host's control flow is decided. The numbers are indexes into
/// [`Playbook::blocks`].
pub enum ControlStep {
    Begin,
    /// The host takes the `rescue` branch if a task of the block has failed.
    Rescue(usize),
    /// The host fails here if the block has a failure that was not rescued.
    End(usize),
    /// The start of the included file with this name.
    Enter(String),
    /// The host takes the branch unless it has run a task from one of these earlier uses of a role.
    UnlessRun(Vec<Range<usize>>),
}

/// The steps in each part of a block. The block's marks come before, between and after them.
#[derive(Default)]
pub struct Block {
    pub begin: usize,
    pub body: Range<usize>,
    pub rescue: Option<Range<usize>>,
    pub always: Range<usize>,
    /// Whether this block wraps a play with `force_handlers`, so that its `always` runs the
    /// handlers.
    pub is_play: bool,
}

impl Block {
    pub fn rescues(&self, step: StepId) -> bool {
        self.rescue.is_some() && self.body.contains(&step.0)
    }
}

/// The steps that must end before another step starts.
#[derive(Debug, Clone)]
pub struct Edge {
    pub from: Range<usize>,
    pub kind: EdgeKind,
}

#[derive(Debug, Clone, PartialEq)]
pub enum EdgeKind {
    /// The steps must have ended on the same host.
    Follows,
    /// The steps must have ended on every host, whether or not they succeeded.
    AfterPlay,
    /// The steps must have succeeded on every host. The span is that of the name in `needs`.
    Needs(Span),
}

impl Step {
    pub fn task(&self) -> Option<&Task> {
        match &self.kind {
            StepKind::Facts(task) | StepKind::Task(task) | StepKind::Handler { task, .. } => {
                Some(task)
            }
            _ => None,
        }
    }

    pub fn settings(&self) -> Option<&Inherited> {
        match &self.kind {
            StepKind::Flush { settings, .. } | StepKind::ControlStep { settings, .. } => {
                Some(settings)
            }
            StepKind::Include(include) => Some(&include.settings),
            _ => self.task().map(|task| &task.settings),
        }
    }

    fn settings_mut(&mut self) -> Option<&mut Inherited> {
        match &mut self.kind {
            StepKind::Start => None,
            StepKind::Flush { settings, .. } | StepKind::ControlStep { settings, .. } => {
                Some(settings)
            }
            StepKind::Include(include) => Some(&mut include.settings),
            StepKind::Facts(task) | StepKind::Task(task) | StepKind::Handler { task, .. } => {
                Some(&mut task.settings)
            }
        }
    }

    /// Whether reports list the step as a task.
    pub fn is_listed(&self) -> bool {
        self.task().is_some()
            || matches!(
                self.kind,
                StepKind::Include(_) | StepKind::ControlStep { mark: ControlStep::Enter(_), .. }
            )
    }
}

impl Playbook {
    /// The declared settings that its files, templates and modules read, in the order of declaration.
    pub fn settings_in_use(&self) -> Vec<&'static Setting> {
        let mut seen = HashSet::new();
        let files = self.steps.iter().map(|step| step.span.source());
        let files = files.filter(|file| seen.insert(file.name()));
        let mut names: HashSet<_> =
            files.flat_map(|file| settings::references(file.text())).collect();
        let params = self.steps.iter().filter_map(Step::task).flat_map(|task| task.module.params);
        names.extend(params.flat_map(|param| param.settings).copied());
        Setting::for_templates().filter(|setting| names.contains(setting.name)).collect()
    }

    /// Returns the names in its `group_by` tasks, as they are written.
    pub fn group_keys(&self) -> impl Iterator<Item = String> {
        self.steps
            .iter()
            .filter_map(Step::task)
            .flat_map(Task::groups)
            .map(|it| jinja::to_text(&it.to_value()))
    }

    /// Whether it is shipped or calls a task template, and so may rely on the groups that those do.
    pub fn uses_templates(&self) -> bool {
        self.steps
            .iter()
            .any(|step| step.template.is_some() || PlaybookFile::is_shipped(step.span.source()))
    }

    /// Returns the outermost include around a step that repeats its steps, or else the step itself.
    pub fn outside_repeats(&self, step: StepId) -> StepId {
        let branches = self.step(step).settings().into_iter().flat_map(|it| &it.branch_conditions);
        let repeats = |at: &StepId| matches!(&self.step(*at).kind, StepKind::Include(include) if include.repeats);
        branches.map(|branch| branch.decided_by).find(repeats).unwrap_or(step)
    }

    pub fn step(&self, id: StepId) -> &Step {
        &self.steps[id.0]
    }

    /// Returns each block around a step, innermost first, with its index and the part that contains
    /// the step.
    pub fn parts_around(
        &self,
        step: StepId,
    ) -> impl Iterator<Item = (usize, &Block, &Range<usize>)> {
        self.blocks.iter().enumerate().rev().filter_map(move |(number, block)| {
            let mut parts = [&block.body, &block.always].into_iter().chain(&block.rescue);
            Some((number, block, parts.find(|part| part.contains(&step.0))?))
        })
    }

    /// Returns the block whose `rescue` handles a failure of this step.
    pub fn rescuer(&self, step: StepId) -> Option<usize> {
        let found = self.parts_around(step).find(|(_, block, _)| block.rescues(step));
        found.map(|(number, ..)| number)
    }
}

/// Renders a keyword that a play reads once for all of its hosts. If `host` is `None`, any host's
/// variables are used.
pub fn before_any_task(
    node: &Node,
    keyword: &str,
    scope: &Arc<Scope>,
    host: Option<HostId>,
    variables: &Arc<Variables>,
) -> Result<Value, InputError> {
    let Some(host) = host.or(variables.inventory.hosts().next()) else {
        return Ok(node.to_value());
    };
    Renderer::new(variables, host, scope).node(node).map_err(|error| match error {
        RenderError::Invalid(error) | RenderError::Undefined(error) => error,
        RenderError::Unknown(_) => {
            node.span.error(format!("`{keyword}` cannot depend on the result of a task"))
        }
    })
}

/// What a play's `hosts` selects.
#[derive(Clone, Default)]
pub struct PlayHosts {
    pub certain: Vec<HostId>,
    /// These also include the hosts that a `group_by` may give the play.
    pub possible: Vec<HostId>,
    /// The names that the inventory lacks. A playbook may have plays for hosts that only some sites have.
    pub absent: Vec<InputError>,
}

pub fn hosts_of(
    hosts: &Node,
    scope: &Arc<Scope>,
    variables: &Arc<Variables>,
) -> Result<Vec<HostId>, InputError> {
    let PlayHosts { possible, absent, .. } = possible_hosts(hosts, scope, variables)?;
    absent.into_iter().next().map_or(Ok(possible), Err)
}

pub fn possible_hosts(
    hosts: &Node,
    scope: &Arc<Scope>,
    variables: &Arc<Variables>,
) -> Result<PlayHosts, InputError> {
    let text = match before_any_task(hosts, "hosts", scope, None, variables)? {
        Value::Array(patterns) => patterns.iter().map(jinja::to_text).collect::<Vec<_>>().join(","),
        pattern => jinja::to_text(&pattern),
    };
    if text.is_empty() {
        return Ok(PlayHosts::default());
    }
    let (mut pattern, is_shipped) =
        (Pattern::parse(&text, &hosts.span)?, PlaybookFile::is_shipped(hosts.span.source()));
    let absent = variables
        .inventory
        .allow_absent_names(&mut pattern, |name| is_shipped || variables.may_make_group(name));
    let has_group_by = !variables.group_keys().is_empty();
    let [certain, possible] = match has_group_by {
        true => variables.select(&pattern)?,
        false => variables.inventory.select_for_a_play(&pattern).map(|it| [it.clone(), it])?,
    };
    Ok(PlayHosts { certain, possible, absent })
}

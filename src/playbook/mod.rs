//! Loads plays, tasks and task templates into one flat list of steps, each with its source
//! location.

mod call;
mod include;
pub mod keywords;
mod library;
mod loader;
mod loops;
mod nesting;
mod numbers;
mod role;
mod rollout;
mod task;
pub mod template;

use std::cell::RefCell;
use std::collections::HashSet;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use serde_json::Value;

pub use include::{Branch, Include, Loading, Target};
pub use keywords::Inherited;
pub use library::{Library, PlaybookFile, TemplateFolder};
pub use loader::{Deferred, Expansion, HandlerName, LoadContext, load};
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
    /// The steps that were loaded before the run.
    pub steps: Vec<Step>,
    pub deferred: Deferred,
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

/// A step between tasks at which a host's control flow is decided. The numbers are those of
/// [`Playbook::block`].
pub enum ControlStep {
    Begin,
    /// The host takes the `rescue` branch if a task of the block has failed.
    Rescue(usize),
    /// The host fails here if the block has a failure that was not rescued.
    End(usize),
    /// The start of the included file with this name.
    Enter(String),
    /// The host takes the branch unless it has run a task from one of these uses of a role.
    UnlessRun(RoleUses),
}

/// The steps of each use of a role with the same parameters. A deferred include may add to them.
pub type RoleUses = Rc<RefCell<Vec<Range<usize>>>>;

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
    /// Whether it handles a failure in this one of its parts.
    pub fn rescues(&self, part: &Range<usize>) -> bool {
        self.rescue.is_some() && self.body == *part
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

    pub fn include(&self) -> Option<&Include> {
        match &self.kind {
            StepKind::Include(include) => Some(include),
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

    pub fn step(&self, id: StepId) -> &Step {
        self.deferred.containing(id.0).map_or_else(|| &self.steps[id.0], |it| it.step(id))
    }

    pub fn block(&self, number: usize) -> &Block {
        self.deferred.containing(number).map_or_else(|| &self.blocks[number], |it| it.block(number))
    }

    /// Returns the steps that were loaded before the run, and then those that have been loaded since.
    pub fn all_steps(&self) -> impl Iterator<Item = &Step> {
        let deferred = self.deferred.all().into_iter().flat_map(Expansion::steps);
        self.steps.iter().chain(deferred.map(|(_, step)| step))
    }

    pub fn has_deferred_includes(&self) -> bool {
        self.steps.iter().filter_map(Step::include).any(|it| it.loading == Loading::Deferred)
    }

    /// Returns a play's handlers in the order in which they run.
    pub fn handlers_of(&self, play: usize) -> Vec<StepId> {
        let deferred = self.deferred.all().into_iter().flat_map(Expansion::handlers).map(StepId);
        let mut deferred = Vec::from_iter(deferred.filter(|step| self.step(*step).play == play));
        deferred.sort_by_cached_key(|step| self.order_of(*step));
        self.plays[play].handlers.clone().map(StepId).chain(deferred).collect()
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

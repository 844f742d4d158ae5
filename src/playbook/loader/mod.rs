//! Flattens plays, roles, blocks, includes and template calls into one list of steps.

mod embedded;
mod fallback;
mod handlers;
mod includes;
mod load_time;
mod needs;
mod plays;
mod roles;
mod tasks;

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexMap;

use super::keywords::{self, Inherited};
use super::role::{Role, RolePaths};
use super::{Block, ControlStep, Library, Play, Playbook, PlaybookFile, Step, StepKind};
use crate::inventory::{ExtraVars, Inventory};
use crate::limits::{INCLUDE_NESTING, TASKS};
use crate::modules::fallback::Libraries;
use crate::render::{BranchCondition, Invocation, LocalFiles, Scope, jinja};
use crate::source::{Entry, InputError, InputErrors, Node, Span, inputs};
use crate::step::StepId;
use load_time::LoadTimeVariables;
use needs::{Reference, Waits};

/// What the loader needs besides the playbook. The variables decide which files are included.
pub struct LoadContext<'a> {
    pub library: &'a Library,
    pub inventory: &'a Arc<Inventory>,
    pub extra: &'a Arc<ExtraVars>,
    pub invocation: &'a Arc<Invocation>,
}

pub fn load(file: &PlaybookFile, context: &LoadContext<'_>) -> Result<Playbook, InputErrors> {
    let mut loader = Loader {
        library: context.library,
        invocation: context.invocation,
        variables: LoadTimeVariables::new(context, file),
        plays: Vec::new(),
        steps: Vec::new(),
        blocks: Vec::new(),
        errors: InputErrors::default(),
        ids: IndexMap::new(),
        expansions: 0,
        needs: Vec::new(),
        current: CurrentPlay::default(),
        uses_of_key: HashMap::new(),
        libraries: Libraries::default(),
    };
    loader.playbook(file, &Inherited::default(), &[])?;
    loader.resolve_needs();
    let Loader { plays, steps, blocks, errors, .. } = loader;
    let tasks = steps.iter().filter_map(Step::task);
    let set_by_tasks: HashSet<String> = tasks
        .flat_map(|task| task.sets().chain(task.register.as_deref()))
        .map(str::to_owned)
        .collect();
    let (name, files) = (file.source.name().to_owned(), Arc::clone(&file.files));
    errors.or(Playbook {
        name,
        files,
        plays,
        steps,
        blocks,
        set_by_tasks,
        invocation: Arc::clone(context.invocation),
    })
}

struct Loader<'a> {
    library: &'a Library,
    invocation: &'a Invocation,
    variables: LoadTimeVariables,
    plays: Vec<Play>,
    steps: Vec<Step>,
    blocks: Vec<Block>,
    errors: InputErrors,
    /// The steps of each `id`, by its namespace and name. A namespace is the number of a call or an
    /// include, or 0 for the playbook.
    ids: IndexMap<(usize, String), Range<usize>>,
    /// How many calls, roles and files have been expanded. This also gives each one its number.
    expansions: usize,
    needs: Vec<(StepId, Reference)>,
    current: CurrentPlay,
    /// How often each handler key has been used. This counts across plays, or else one play could
    /// clear the pending handler of the same name in another.
    uses_of_key: HashMap<String, usize>,
    libraries: Libraries,
}

#[derive(Default)]
struct CurrentPlay {
    notifies: Vec<(StepId, Reference)>,
    handlers: Vec<handlers::List>,
    parameters: Vec<(Arc<Scope>, String)>,
    roles: Vec<roles::Instance>,
    /// The roles that the play lists or imports.
    public_roles: Vec<Arc<Role>>,
    /// Whether an error has kept some handlers from being loaded, so that any name may be one of them.
    has_lost_handlers: bool,
}

/// A task's position in the tree of plays, roles, blocks, includes and calls.
#[derive(Clone)]
struct Frame {
    around: Inherited,
    /// Where a `src` is looked up.
    files: Arc<LocalFiles>,
    /// Where a file of tasks is looked up.
    task_files: Arc<LocalFiles>,
    role_paths: RolePaths,
    role: Option<Arc<Role>>,
    /// The roles whose tasks have included or imported that role, innermost first.
    parent_roles: Vec<Arc<Role>>,
    /// The enclosing template calls, outermost first. Each has its own handlers.
    calls: Vec<usize>,
    /// The enclosing calls and includes, outermost first. Each has its own ids.
    id_namespaces: Vec<usize>,
    templates: Vec<String>,
    /// The files that are being loaded, to detect one that includes itself.
    inside: Vec<PathBuf>,
    /// The handlers that the enclosing blocks notify.
    notify: Vec<Reference>,
    /// The innermost enclosing include whose file was guessed.
    guess: Option<BranchCondition>,
}

impl Frame {
    fn with(&self, around: Inherited) -> Self {
        Self { around, ..self.clone() }
    }

    fn use_files(&mut self, files: Arc<LocalFiles>) {
        self.around.scope = self.around.scope.with_files(&files);
        self.files = files;
    }

    fn within_branch(&self, condition: BranchCondition) -> Self {
        let mut inner = self.clone();
        inner.around.branch_conditions.push(condition);
        inner
    }
}

/// Returns `inside` with `path` added, which is the file that is named at `at`.
fn descend(inside: &[PathBuf], path: &Path, at: &Span) -> Result<Vec<PathBuf>, InputError> {
    if inside.iter().any(|outer| outer == path) {
        let error = at.error(format!("{} includes itself", inputs::short(path).display()));
        return Err(error.hint(
            "all tasks are loaded before the run starts, so use `until` or `loop` to \
                 repeat a task",
        ));
    }
    if inside.len() >= INCLUDE_NESTING {
        let error = at.error(format!("this exceeds the limit of {INCLUDE_NESTING} nested files"));
        return Err(error.hint("include it from a file nearer the top"));
    }
    Ok([inside, &[path.to_owned()]].concat())
}

impl Loader<'_> {
    fn push(
        &mut self,
        name: String,
        span: &Span,
        kind: StepKind,
        frame: &Frame,
        waits: &Waits,
    ) -> StepId {
        let id = StepId(self.steps.len());
        self.needs.extend(waits.needs.iter().map(|reference| (id, reference.clone())));
        let mut step = Step {
            play: self.plays.len(),
            name,
            template: frame.templates.last().cloned(),
            span: span.clone(),
            kind,
            edges: waits.edge.iter().cloned().collect(),
        };
        if let Some(settings) = step.settings_mut() {
            for (scope, node) in std::mem::take(&mut settings.templated_tags) {
                let value = self.variables.keyword("tags", &node, &scope, &self.steps);
                let value = self.keep(frame.guess, value).unwrap_or_default();
                let tags = value
                    .as_array()
                    .map_or(std::slice::from_ref(&value), Vec::as_slice)
                    .iter()
                    .map(jinja::to_text);
                let tags = tags.collect::<Vec<_>>().join(",");
                settings.tags.extend(
                    tags.split(',').map(|tag| tag.trim().to_owned()).filter(|tag| !tag.is_empty()),
                );
            }
        }
        self.steps.push(step);
        id
    }

    fn push_mark(
        &mut self,
        mark: ControlStep,
        name: &str,
        span: &Span,
        frame: &Frame,
        waits: &Waits,
    ) -> StepId {
        let kind = StepKind::ControlStep { mark, settings: Box::new(frame.around.clone()) };
        self.push(name.to_owned(), span, kind, frame, waits)
    }

    /// Returns a wait for all the steps from `start` on, or `waits` if there are no such steps.
    fn after(&self, start: usize, waits: &Waits) -> Waits {
        if start < self.steps.len() {
            Waits::following(start..self.steps.len())
        } else {
            waits.clone()
        }
    }

    /// Counts one more call, role or file, and returns its number.
    fn expand(&mut self) -> Result<usize, InputError> {
        self.expansions += 1;
        self.check_size().map(|()| self.expansions)
    }

    fn check_size(&mut self) -> Result<(), InputError> {
        if self.steps.len().max(self.expansions) <= TASKS {
            return Ok(());
        }
        let error = InputError::new(format!(
            "the playbook expands to more than the limit of {TASKS} tasks"
        ))
        .hint("look for files or roles that are included many times, or split the playbook");
        let error = match self.steps.last() {
            Some(last) => error.at(&last.span),
            None => error,
        };
        self.errors.push(error.clone());
        Err(error)
    }

    /// Records an error. A guessed file may not be a file of tasks at all, so an error in it is
    /// kept on its branch, and reported only if a host takes that branch.
    fn keep<T>(
        &mut self,
        guess: Option<BranchCondition>,
        result: Result<T, InputError>,
    ) -> Option<T> {
        let branch =
            guess.and_then(|condition| match &mut self.steps[condition.decided_by.0].kind {
                StepKind::Include(include) => include.branches.get_mut(condition.number),
                _ => None,
            });
        match branch {
            Some(branch) => result.map_err(|error| _ = branch.error.get_or_insert(error)).ok(),
            None => self.errors.keep(result),
        }
    }
}

fn first_key(node: &Node) -> Span {
    let first = node.map("").ok().and_then(<[Entry]>::first);
    first.map_or(&node.span, |entry| &entry.key_span).clone()
}

fn name_of(node: &Node) -> Result<Option<String>, InputError> {
    keywords::value(node, "name")?.map(|name| name.text("`name`").map(str::to_owned)).transpose()
}

/// Returns a task's name as Ansible shows it, which is `role : name` inside a role.
fn title(node: &Node, action: &str, frame: &Frame) -> Result<String, InputError> {
    let name = name_of(node)?.unwrap_or_else(|| action.to_owned());
    Ok(frame.role.as_ref().map_or(name.clone(), |role| format!("{} : {name}", role.full_name())))
}

fn list<'a>(node: &'a Node, key: &str) -> Result<&'a [Node], InputError> {
    node.get(key).map_or(Ok(&[]), |items| items.list(&format!("`{key}`")))
}

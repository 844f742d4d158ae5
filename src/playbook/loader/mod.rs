//! Flattens plays, roles, blocks, includes and template calls into one list of steps.

mod deferred;
mod embedded;
mod fallback;
mod handlers;
mod includes;
mod load_time;
mod needs;
mod numbered;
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
use deferred::PlaySoFar;
pub use deferred::{Deferred, Expansion, Site};
pub use handlers::HandlerName;
use load_time::LoadTimeVariables;
use needs::{Reference, Waits};
use numbered::Numbered;

/// What the loader needs besides the playbook. The variables decide which files are included.
pub struct LoadContext<'a> {
    pub library: &'a Library,
    pub inventory: &'a Arc<Inventory>,
    pub extra: &'a Arc<ExtraVars>,
    pub invocation: &'a Arc<Invocation>,
}

pub fn load(file: &PlaybookFile, context: &LoadContext<'_>) -> Result<Playbook, InputErrors> {
    let variables = LoadTimeVariables::new(context, file);
    let mut loader = Loader::new(context.library, context.invocation, variables, 0);
    loader.playbook(file, &Inherited::default(), &[])?;
    loader.resolve_needs();
    let deferred = Deferred::after(&mut loader);
    let Loader { plays, steps, blocks, errors, .. } = loader;
    let (steps, blocks) = (steps.items, blocks.items);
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
        deferred,
        invocation: Arc::clone(context.invocation),
    })
}

struct Loader<'a> {
    library: &'a Library,
    invocation: &'a Invocation,
    variables: LoadTimeVariables,
    plays: Vec<Play>,
    earlier_plays: Vec<PlaySoFar>,
    /// If a run has reached an include that is now being loaded, this is the number of its play.
    deferred_play: Option<usize>,
    steps: Numbered<Step>,
    blocks: Numbered<Block>,
    errors: InputErrors,
    /// The steps of each `id`, by its namespace and name. A namespace is the number of a call or an
    /// include, or 0 for the playbook.
    ids: IndexMap<(usize, String), Range<usize>>,
    /// Counts the calls, roles and files that have been expanded, and gives each one its number.
    expansions: Numbered<()>,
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
    loaded_handlers: Vec<handlers::Loaded>,
    /// The handlers that other deferred includes have loaded, which are not loaded twice.
    deferred_handlers: Vec<handlers::Loaded>,
    /// Whether the run may add roles and handlers to those that are loaded now.
    has_deferred_include: bool,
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
    /// The files around a deferred include, which it may load again.
    inside_earlier: Vec<PathBuf>,
    /// The branch of the innermost enclosing include.
    include: Option<BranchCondition>,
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

fn includes_itself(path: &Path, at: &Span) -> InputError {
    at.error(format!("{} includes itself", inputs::short(path).display()))
        .hint("to repeat a file, use `include_tasks` with a `when` that ends the recursion")
}

/// Returns `inside` with `path` added, which is the file that is named at `at`.
fn descend(inside: &[PathBuf], path: &Path, at: &Span) -> Result<Vec<PathBuf>, InputError> {
    if inside.iter().any(|outer| outer == path) {
        return Err(includes_itself(path, at));
    }
    if inside.len() >= INCLUDE_NESTING {
        let error = at.error(format!("this exceeds the limit of {INCLUDE_NESTING} nested files"));
        return Err(error.hint("include it from a file nearer the top"));
    }
    Ok([inside, &[path.to_owned()]].concat())
}

impl<'a> Loader<'a> {
    /// `first` is the number of the first step, block and expansion.
    fn new(
        library: &'a Library,
        invocation: &'a Invocation,
        variables: LoadTimeVariables,
        first: usize,
    ) -> Self {
        Self {
            library,
            invocation,
            variables,
            plays: Vec::new(),
            earlier_plays: Vec::new(),
            deferred_play: None,
            steps: Numbered::starting_at(first),
            blocks: Numbered::starting_at(first),
            errors: InputErrors::default(),
            ids: IndexMap::new(),
            expansions: Numbered::starting_at(first + 1),
            needs: Vec::new(),
            current: CurrentPlay::default(),
            uses_of_key: HashMap::new(),
            libraries: Libraries::default(),
        }
    }

    fn push(
        &mut self,
        name: String,
        span: &Span,
        kind: StepKind,
        frame: &Frame,
        waits: &Waits,
    ) -> StepId {
        let id = StepId(self.steps.end());
        self.needs.extend(waits.needs.iter().map(|reference| (id, reference.clone())));
        let mut step = Step {
            play: self.deferred_play.unwrap_or(self.plays.len()),
            name,
            template: frame.templates.last().cloned(),
            span: span.clone(),
            kind,
            edges: waits.edge.iter().cloned().collect(),
        };
        if let Some(settings) = step.settings_mut() {
            for (scope, node) in std::mem::take(&mut settings.templated_tags) {
                let value = self.variables.keyword("tags", &node, &scope, &self.steps.items);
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
        if start < self.steps.end() {
            Waits::following(start..self.steps.end())
        } else {
            waits.clone()
        }
    }

    /// Counts one more call, role or file, and returns its number.
    fn expand(&mut self) -> Result<usize, InputError> {
        let number = self.expansions.end();
        self.expansions.push(());
        self.check_size().map(|()| number)
    }

    fn check_size(&mut self) -> Result<(), InputError> {
        if self.steps.items.len().max(self.expansions.items.len()) <= TASKS {
            return Ok(());
        }
        let error = InputError::new(format!(
            "the playbook expands to more than the limit of {TASKS} tasks"
        ))
        .hint("look for files or roles that are included many times, or split the playbook");
        let error = match self.steps.items.last() {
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

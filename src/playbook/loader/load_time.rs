//! Evaluates the hosts' variables as far as that is possible while the playbook loads, to decide
//! which files to load.
//!
//! It is safe to load too many files, or too few. During the run, each host renders the names again,
//! takes only its own branches, and loads those that are missing.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use serde_json::Value;

use super::plays::first_file;
use super::{LoadContext, includes_itself};
use crate::inventory::{Batches, HostId};
use crate::modules::{Args, Grouping, ModuleKind, Work, files_of_variables, read_variables};
use crate::playbook::include::{self, Branch, Include, Loading, Target};
use crate::playbook::loops::Iteration;
use crate::playbook::{
    Loop, PlayHosts, PlaybookFile, Step, StepKind, Task, hosts_of, possible_hosts,
};
use crate::render::{
    Binding, BranchCondition, LocalFiles, Owner, RenderError, Renderer, Scope, Stored, Variables,
    is_literal, jinja,
};
use crate::source::{InputError, Node, NodeKind, Source, Span, yaml};
use crate::step::StepId;

/// The step that facts are unknown until. It starts the first play, and so has no result of its own.
const FACTS: StepId = StepId(0);
const CHOOSE_LATER: &str =
    "use `include_tasks` or `include_role`, which choose separately for each host";

pub struct LoadTimeVariables {
    variables: Arc<Variables>,
    /// The hosts of the play that is being loaded. If it has none, this is any one host.
    hosts: Vec<HostId>,
    /// The hosts of each play so far.
    hosts_of_plays: IndexMap<usize, Vec<HostId>>,
    /// The number of steps whose variables have been recorded.
    steps_seen: usize,
}

/// The hosts that may take a branch, each with the variables of its iteration.
#[derive(Default)]
struct BranchHosts {
    hosts: Vec<(HostId, Vec<(String, Binding)>)>,
    /// Whether any of the hosts names the file exactly, so that it is not a guess.
    is_exact: bool,
}

impl LoadTimeVariables {
    pub fn new(context: &LoadContext<'_>, file: &PlaybookFile) -> Self {
        let (inventory, extra) = (Arc::clone(context.inventory), Arc::clone(context.extra));
        let variables =
            Variables::new(inventory, extra, Default::default(), Arc::clone(&file.files));
        // The playbook's own text is all that tells so far whether it calls a template.
        let uses_templates =
            PlaybookFile::is_shipped(&file.source) || file.source.text().contains("use:");
        variables.set_invocation(context.invocation, uses_templates);
        for host in variables.inventory.hosts().chain(variables.inventory.controller()) {
            variables.set_facts_pending(host, FACTS, crate::facts::all_names());
        }
        Self { variables, hosts: Vec::new(), hosts_of_plays: IndexMap::new(), steps_seen: 0 }
    }

    /// Reads the variables that a host has in the middle of a run.
    pub fn of_a_run(variables: &Arc<Variables>, host: HostId) -> Self {
        let variables = Arc::clone(variables);
        Self { variables, hosts: vec![host], hosts_of_plays: IndexMap::new(), steps_seen: 0 }
    }

    /// Switches to a play, given its number and its `hosts`. An error in `hosts` is reported later.
    pub fn enter_play(&mut self, play: Option<(usize, &Node, &Arc<Scope>)>) {
        self.hosts.clear();
        if let Some((number, hosts, scope)) = play {
            self.hosts = possible_hosts(hosts, scope, &self.variables).unwrap_or_default().possible;
            self.variables.set_play_hosts(number, Batches::new(&self.hosts, &[]).into());
            self.hosts_of_plays.insert(number, self.hosts.clone());
        }
        if self.hosts.is_empty() {
            self.hosts.extend(self.variables.inventory.hosts().next());
        }
    }

    /// Returns the hosts of the current play that `hosts` also selects, unless that is all of them.
    pub fn narrowed_to(
        &self,
        hosts: &Node,
        scope: &Arc<Scope>,
    ) -> Result<Option<Vec<String>>, InputError> {
        let selected: IndexSet<HostId> =
            hosts_of(hosts, scope, &self.variables)?.into_iter().collect();
        let names = self.hosts.iter().filter(|host| selected.contains(*host));
        let names =
            Vec::from_iter(names.map(|host| self.variables.inventory.name(*host).to_owned()));
        Ok((names.len() < self.hosts.len()).then_some(names))
    }

    /// Returns the hosts of a play that comes after a `group_by`.
    pub fn regrouped(
        &mut self,
        hosts: &Node,
        scope: &Arc<Scope>,
        steps: &[Step],
    ) -> Result<Option<PlayHosts>, InputError> {
        self.catch_up(steps);
        let has_groups = !self.variables.group_keys().is_empty();
        has_groups.then(|| possible_hosts(hosts, scope, &self.variables)).transpose()
    }

    /// Records what the steps that have been loaded since the last call set.
    pub fn catch_up(&mut self, steps: &[Step]) {
        for (number, step) in steps.iter().enumerate().skip(self.steps_seen) {
            let Some(task) = step.task() else { continue };
            let hosts = self.hosts_of_plays.get(&step.play).into_iter().flatten();
            let is_task = matches!(step.kind, StepKind::Task(_));
            if task.module.kind == ModuleKind::GroupBy {
                self.variables
                    .add_group_keys(task.groups().map(|it| jinja::to_text(&it.to_value())));
                hosts
                    .clone()
                    .for_each(|host| self.note_groups(StepId(number), task, *host, is_task));
            }
            if is_task && (task.sets().next().is_some() || task.register.is_some()) {
                hosts.for_each(|host| self.note(StepId(number), task, *host));
            }
        }
        self.steps_seen = steps.len();
    }

    fn renderers(&mut self, scope: &Arc<Scope>, steps: &[Step]) -> Vec<Renderer> {
        self.catch_up(steps);
        self.hosts.iter().map(|host| Renderer::new(&self.variables, *host, scope)).collect()
    }

    /// Records the groups of a `group_by`, so that a later play has the right batches if they are known.
    fn note_groups(&self, step: StepId, task: &Task, host: HostId, is_sure_to_run: bool) {
        let renderer = Renderer::new(&self.variables, host, &task.settings.scope);
        let add = |iteration: &Iteration| {
            let renderer = renderer.with_locals(iteration);
            if task.settings.first_false(&renderer).ok()?.is_some() {
                return Some(());
            }
            let args =
                Args::render(&task.arguments, &task.module_span, &renderer, &task.files).ok()?;
            let Ok(Work::Local(Ok(decision))) = (task.module.build)(&args) else { return None };
            let Grouping { name, parents } = decision.grouping?;
            self.variables.add_to_group(host, step, &name, &parents).ok().map(drop)
        };
        let LoadTimeLoop { iterations, unknown } = evaluate_loop(task.repeat.as_ref(), &renderer);
        let is_plain = is_sure_to_run
            && unknown.is_none()
            && task.settings.branch_conditions.is_empty()
            && !task.settings.run_once;
        if !is_plain || iterations.iter().flatten().try_for_each(add).is_none() {
            for name in task.groups() {
                self.variables.may_add_to_group(host, step, &jinja::to_text(&name.to_value()));
            }
        }
    }

    /// Records the variables that a task sets. Only the values of a plain `set_fact` or
    /// `include_vars` are known at this point.
    fn note(&self, step: StepId, task: &Task, host: HostId) {
        let settings = &task.settings;
        let set = |name: &str, value| {
            self.variables.set(host, step, settings.scope.owner(name), name, value)
        };
        let unknown = |name| set(name, Stored::Data(Binding::Unknown(step)));
        task.register.as_deref().into_iter().for_each(unknown);
        let renderer = Renderer::new(&self.variables, host, &settings.scope);
        let is_plain =
            task.repeat.is_none() && settings.branch_conditions.is_empty() && !settings.run_once;
        let work =
            match (task.module.is_local() && is_plain).then(|| settings.first_false(&renderer)) {
                Some(Ok(Some(_))) => return,
                Some(Ok(None)) => {
                    Args::render(&task.arguments, &task.module_span, &renderer, &task.files)
                        .and_then(|args| (task.module.build)(&args))
                        .ok()
                }
                _ => None,
            };
        let Some(Work::Local(Ok(decision))) = work else { return task.sets().for_each(unknown) };
        for (name, value) in decision.variables {
            set(&name, Stored::Data(Binding::plain(value)));
        }
        for entry in decision.definitions {
            set(&entry.key, Stored::Written { node: entry.value, secret: false });
        }
    }

    /// Renders the name in an import, which must be the same for all hosts.
    pub fn fixed(
        &mut self,
        name: &Node,
        scope: &Arc<Scope>,
        steps: &[Step],
    ) -> Result<String, InputError> {
        let written = name.text("the name")?.to_owned();
        if is_literal(name) {
            return Ok(written);
        }
        let mut texts = IndexSet::new();
        for renderer in self.renderers(scope, steps) {
            texts.insert(
                include::text(name, &renderer).map_err(|error| import_error(error, &name.span))?,
            );
        }
        match texts.len() {
            0 | 1 => Ok(texts.pop().unwrap_or(written)),
            _ => {
                Err(name.span.error("this name is different on different hosts").hint(CHOOSE_LATER))
            }
        }
    }

    /// Renders a keyword that shapes the graph, and so must be the same for all hosts.
    pub fn keyword(
        &mut self,
        key: &str,
        node: &Node,
        scope: &Arc<Scope>,
        steps: &[Step],
    ) -> Result<Value, InputError> {
        let mut values = IndexSet::new();
        for renderer in self.renderers(scope, steps) {
            values.insert(renderer.node(node).map_err(|error| {
                match error {
                    RenderError::Invalid(error) | RenderError::Undefined(error) => error,
                    RenderError::Unknown(_) => node
                        .span
                        .error(format!(
                            "`{key}` cannot depend on a fact or on the result of a task"
                        ))
                        .hint("use `when` instead"),
                }
            })?);
        }
        if values.len() > 1 {
            return Err(node
                .span
                .error(format!("`{key}` is different on different hosts"))
                .hint("use `when` instead"));
        }
        Ok(values.pop().unwrap_or_default())
    }

    /// Gives an include a branch for each iteration and file that any host may reach, or defers it.
    pub fn find_branches(
        &mut self,
        include: &mut Include,
        decided_by: StepId,
        steps: &[Step],
    ) -> Result<(), InputError> {
        let renderers = self.renderers(&include.settings.scope, steps);
        let loops =
            Vec::from_iter(renderers.iter().map(|it| evaluate_loop(include.repeat.as_ref(), it)));
        include.repeats = include
            .repeat
            .as_ref()
            .is_some_and(|repeat| !loops.iter().all(|it| it.has_known_length(repeat)));
        let mut found: IndexMap<(usize, Target), BranchHosts> = IndexMap::new();
        let mut loading = Loading::Exact;
        for ((renderer, host), own_loop) in renderers.iter().zip(&self.hosts).zip(loops) {
            let unknown = || {
                let names = include.repeat.iter().flat_map(Loop::names);
                Vec::from_iter(names.map(|name| (name, Binding::Unknown(decided_by))))
            };
            let known = |iteration: Iteration| {
                Vec::from_iter(iteration.into_iter().map(|(name, it)| (name, Binding::plain(it))))
            };
            let iterations: Vec<_> = match include.repeats {
                true => vec![unknown()],
                false => own_loop.iterations.into_iter().flatten().map(known).collect(),
            };
            for (number, iteration) in iterations.into_iter().enumerate() {
                let renderer = iteration
                    .iter()
                    .fold(renderer.clone(), |it, (name, value)| it.with_local(name, value.clone()));
                let Some((targets, is_guess)) =
                    targets(include, &renderer, own_loop.unknown.is_some())?
                else {
                    return Ok(());
                };
                loading = if is_guess { Loading::Guessed } else { loading };
                for target in targets {
                    let branch_hosts = found.entry((number, target)).or_default();
                    branch_hosts.is_exact |= !is_guess;
                    branch_hosts.hosts.push((*host, iteration.clone()));
                }
            }
        }
        found.sort_by_cached_key(|(iteration, _), _| *iteration);
        for (number, ((iteration, target), branch_hosts)) in found.into_iter().enumerate() {
            let condition = BranchCondition { decided_by, number };
            for (host, variables) in branch_hosts.hosts {
                self.variables.take_branch(host, condition, Binding::taken(None));
                for (name, value) in variables {
                    let value = Stored::Data(value);
                    self.variables.set(host, decided_by, Owner::Iteration(condition), &name, value);
                }
            }
            let is_guess = !branch_hosts.is_exact;
            include.branches.push(Branch { iteration, target, is_guess, error: None, steps: 0..0 });
        }
        include.loading = loading;
        Ok(())
    }

    /// Returns the files that an entry of `vars_files` may refer to.
    pub fn variable_files(
        &mut self,
        choice: &Node,
        scope: &Arc<Scope>,
        files: &LocalFiles,
        steps: &[Step],
    ) -> Result<IndexSet<PathBuf>, InputError> {
        let (mut paths, mut guesses) = (IndexSet::new(), IndexSet::new());
        for renderer in self.renderers(scope, steps) {
            match first_file(choice, &renderer, files) {
                Ok(path) => _ = paths.insert(path),
                Err(RenderError::Invalid(error) | RenderError::Undefined(error)) => {
                    return Err(error);
                }
                Err(RenderError::Unknown(_)) => {
                    let names = choice.one_or_many().iter();
                    guesses.extend(names.flat_map(|name| guess_files(name, &renderer, files)));
                    if guesses.is_empty() {
                        return Err(choice
                            .span
                            .error("no file matches this name")
                            .hint("add one under vars/"));
                    }
                }
            }
        }
        // The playbook itself may match the name.
        paths.extend(guesses.into_iter().filter(|path| !contains_a_list(path)));
        Ok(paths)
    }

    /// Returns every variable that an `include_vars` may set. A plan needs these names even when it
    /// cannot tell which file will be read.
    pub fn included_names(&mut self, task: &Task, steps: &[Step]) -> Vec<String> {
        let argument = |name| {
            task.arguments
                .iter()
                .find(|argument| argument.name == name)
                .map(|argument| &argument.node)
        };
        let (mut paths, mut names) = (IndexSet::new(), IndexSet::new());
        for renderer in self.renderers(&task.settings.scope, steps) {
            let iterations = evaluate_loop(task.repeat.as_ref(), &renderer).iterations;
            for iteration in iterations.unwrap_or_else(|| vec![Iteration::new()]) {
                let renderer = renderer.with_locals(&iteration);
                match (argument("name"), argument("file").or(argument("dir"))) {
                    (Some(name), _) => names.extend(include::text(name, &renderer).ok()),
                    (_, Some(file)) => paths.extend(guess_files(file, &renderer, &task.files)),
                    _ => {}
                }
            }
        }
        let files = paths.iter().flat_map(|path| files_of_variables(path).unwrap_or_default());
        let entries = files.flat_map(|file| read_variables(&[file]).unwrap_or_default());
        names.extend(entries.map(|entry| entry.key));
        names.into_iter().collect()
    }
}

/// Returns the files that one host may include, and whether they only fit a name that has a fact in
/// it. Returns `None` if the include has to be deferred.
fn targets(
    include: &Include,
    renderer: &Renderer,
    has_guessed_item: bool,
) -> Result<Option<(Vec<Target>, bool)>, InputError> {
    let (name, is_role) =
        (include.named.name(), matches!(include.named, include::Named::Role { .. }));
    // A role may include another that only some of its users need, and so install.
    let is_optional_role = is_role && include.settings.is_conditional();
    let guess = || {
        let mut targets = include.guesses(renderer);
        targets.retain(|target| !include.is_inside(target));
        let has_known_role =
            !is_role || include.named.has_known_role(renderer) && !has_guessed_item;
        Ok(has_known_role.then_some((targets, true)))
    };
    match include.target(renderer) {
        Ok(target) if include.never_ends(&target) => Err(includes_itself(&target.file, &name.span)),
        Ok(target) => Ok((!include.is_inside(&target)).then(|| (vec![target], false))),
        Err(RenderError::Invalid(error))
            if is_literal(name)
                && (error.is_near_miss() || !is_optional_role)
                && error.span.as_ref() == Some(&name.span) =>
        {
            Err(error)
        }
        Err(RenderError::Unknown(FACTS)) => guess(),
        Err(RenderError::Unknown(_)) => Ok(None),
        Err(_) if has_guessed_item => guess(),
        // An invalid name is reported when a host reaches it.
        Err(_) => Ok(Some((Vec::new(), false))),
    }
}

/// Converts an error from rendering the name in an import.
pub fn import_error(error: RenderError, at: &Span) -> InputError {
    match error {
        RenderError::Invalid(error) | RenderError::Undefined(error) => error,
        RenderError::Unknown(_) => at
            .error("this name cannot depend on a fact or on the result of a task")
            .hint(CHOOSE_LATER),
    }
}

fn contains_a_list(path: &Path) -> bool {
    let document = Source::read_found(path).and_then(|source| yaml::parse(&source));
    document.is_ok_and(|document| matches!(document.kind, NodeKind::List(_)))
}

fn guess_files(name: &Node, renderer: &Renderer, files: &LocalFiles) -> Vec<PathBuf> {
    let guess = include::text(name, &renderer.guessing()).unwrap_or_default();
    let exact = files.find("vars", &guess).filter(|_| !guess.is_empty());
    exact.map_or_else(|| include::candidates(files, "vars", &guess), |path| vec![path])
}

struct LoadTimeLoop {
    /// This is `None` if even a guess does not produce a list.
    iterations: Option<Vec<Iteration>>,
    /// If the items are only a guess, this is the step that they wait for.
    unknown: Option<StepId>,
}

fn evaluate_loop(repeat: Option<&Loop>, renderer: &Renderer) -> LoadTimeLoop {
    let Some(repeat) = repeat else {
        return LoadTimeLoop { iterations: Some(vec![Iteration::new()]), unknown: None };
    };
    match repeat.iterations(renderer) {
        Err(RenderError::Unknown(step)) => LoadTimeLoop {
            iterations: repeat.iterations(&renderer.guessing()).ok(),
            unknown: Some(step),
        },
        Err(RenderError::Invalid(_)) if renderer.reads().uses_controller => {
            LoadTimeLoop { iterations: None, unknown: Some(StepId(usize::MAX)) }
        }
        // A `when` may guard an invalid loop. If none does, the run reports the error.
        known => LoadTimeLoop { iterations: Some(known.unwrap_or_default()), unknown: None },
    }
}

impl LoadTimeLoop {
    /// Whether the number of items is known. The items may still have facts in them.
    fn has_known_length(&self, repeat: &Loop) -> bool {
        let is_listed = matches!(repeat.items.kind, NodeKind::List(_))
            && repeat.lookup.is_none_or(|lookup| lookup.name == "list");
        let has_one_length = is_listed && self.iterations.is_some() || repeat.finds_first_file();
        self.unknown.is_none_or(|step| step == FACTS && has_one_length)
    }
}

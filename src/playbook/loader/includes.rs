//! Loads imports and includes. `import_tasks` and `import_role` are replaced by their tasks.
//! `include_tasks` and `include_role` become a branch for each iteration and file that any host may
//! choose, as far as that can be told before the run.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use super::load_time::import_error;
use super::needs::Waits;
use super::{Frame, Loader, Site, descend, first_key, title};
use crate::playbook::include::{Branch, Include, Loading, Named, Target};
use crate::playbook::keywords;
use crate::playbook::role::{Parts, Role, Use};
use crate::playbook::{ControlStep, Loop, StepKind, call};
use crate::render::{BranchCondition, Layer, Rank, Scoped};
use crate::source::{Entry, InputError, Node, NodeKind, Source, Span, yaml};
use crate::step::StepId;

const PARTS: [&str; 3] = ["defaults_from", "vars_from", "handlers_from"];
const TASKS_ARGUMENTS: &[&str] = &["file", "apply"];
const ROLE_ARGUMENTS: &[&str] = &[
    "name",
    "role",
    "tasks_from",
    "vars_from",
    "defaults_from",
    "handlers_from",
    "allow_duplicates",
    "public",
    "apply",
    "rolespec_validate",
];

impl Loader<'_> {
    pub(super) fn import(
        &mut self,
        node: &Node,
        action: &Entry,
        frame: &Frame,
        waits: &Waits,
    ) -> Result<(), InputError> {
        if !is_of_role(action) {
            let (tasks, inner) = self.imported_tasks(node, action, frame)?;
            self.tasks(&tasks, &inner, waits);
            return Ok(());
        }
        let (arguments, inner, target) = self.imported(node, action, frame)?;
        let is_public = keywords::fixed_flag(&arguments, "public")? != Some(false);
        let used = self.named_role(&target, &arguments, &inner)?;
        if is_public {
            self.expose(&used.role, &inner);
        }
        self.role(&used, &inner, waits)
    }

    pub(super) fn imported_tasks(
        &mut self,
        node: &Node,
        action: &Entry,
        frame: &Frame,
    ) -> Result<(Vec<Node>, Frame), InputError> {
        let (_, inner, target) = self.imported(node, action, frame)?;
        self.open_tasks(&target.file, &action.value.span, &inner)
    }

    /// Loads a handler that is an `include_tasks`. Its file must be the same for all hosts.
    pub(super) fn included_handlers(
        &mut self,
        node: &Node,
        action: &Entry,
        frame: &Frame,
    ) -> Result<(Vec<Node>, Frame), InputError> {
        let own = node.map("a handler")?.iter().filter(|entry| entry.key != "listen");
        let node = Node { span: node.span.clone(), kind: NodeKind::Map(own.cloned().collect()) };
        self.imported_tasks(&node, action, frame).map_err(|error| match error.hint.as_deref() {
            Some(hint) if hint.contains("`include_tasks`") => {
                error.hint("in a handler, an include names one file for all hosts, and has no loop")
            }
            _ => error,
        })
    }

    fn imported(
        &mut self,
        node: &Node,
        action: &Entry,
        frame: &Frame,
    ) -> Result<(Node, Frame, Target), InputError> {
        let arguments = arguments(node, action)?;
        let include = action.key.replace("import_", "include_");
        let dynamic = node
            .map("")?
            .iter()
            .find(|entry| Loop::is_keyword(&entry.key))
            .map(|entry| &entry.value);
        if let Some(unsupported) = dynamic.or(arguments.get("apply")) {
            let error = unsupported
                .span
                .error(format!("`{}` does not support a loop or `apply`", action.key));
            return Err(error.hint(format!("use `{include}`")));
        }
        let what = format!("`{}`", action.key);
        keywords::allow_only(node, &what, &[keywords::IMPORT, &[&[action.key.as_str()]]].concat())?;
        let inner = frame.enclosed_by(node)?;
        let named = named(action, &arguments, frame)?;
        let scope = &inner.around.scope;
        let target =
            named.target(|name| Ok(self.variables.fixed(name, scope, &self.steps.items)?));
        Ok((arguments, inner, target.map_err(|error| import_error(error, &action.value.span))?))
    }

    /// Returns the tasks in a file, and a frame in which relative paths start from its folder.
    pub(super) fn open_tasks(
        &mut self,
        path: &Path,
        at: &Span,
        frame: &Frame,
    ) -> Result<(Vec<Node>, Frame), InputError> {
        self.expand()?;
        let mut inner = Frame { inside: descend(&frame.inside, path, at)?, ..frame.clone() };
        let document = yaml::parse(&Source::read_found(path).map_err(|error| error.at(at))?)?;
        let tasks = document
            .list("a file of tasks")
            .map_err(|error| error.hint("start each task with `- `"))?;
        let is_new =
            |folder: &&Path| frame.inside.last().and_then(|outer| outer.parent()) != Some(folder);
        if let Some(folder) = path.parent().filter(is_new) {
            inner.task_files = frame.task_files.inside(folder);
            let files = frame.files.inside(folder);
            // A role's `vars/Debian.yml` takes precedence over its `tasks/Debian.yml`.
            inner.use_files(
                frame.role.as_ref().map_or(files.clone(), |role| files.inside(&role.folder)),
            );
        }
        Ok((tasks.to_vec(), inner))
    }

    pub(super) fn include(
        &mut self,
        node: &Node,
        action: &Entry,
        frame: &Frame,
        waits: &Waits,
    ) -> Result<(), InputError> {
        let (arguments, what) = (arguments(node, action)?, format!("`{}`", action.key));
        keywords::allow_only(node, &what, &[keywords::INCLUDE, &[&[action.key.as_str()]]].concat())
            .map_err(|error| match error.is_near_miss() {
                true => error,
                false => error.hint("put keywords for the included tasks under `apply`"),
            })?;
        let (settings, repeat) =
            (frame.around.nest_at(node, Rank::Passed)?, Loop::read(node, "include")?);
        let mut site = Site {
            frame: frame.clone(),
            iteration_names: repeat.as_ref().map(Loop::names).unwrap_or_default(),
            arguments,
        };
        // The other keywords apply only to the include itself.
        let around = &mut site.frame.around;
        (around.scope, around.no_log) = (Arc::clone(&settings.scope), settings.no_log.clone());
        let mut include = Include {
            runs_once: settings.run_once && node.get("run_once").is_some(),
            named: named(action, &site.arguments, frame)?,
            settings,
            repeat,
            site: site.clone(),
            branches: Vec::new(),
            loading: Loading::Deferred,
            repeats: false,
            role_steps: None,
        };
        let (name, span) = (title(node, &action.key, frame)?, first_key(node));
        let decided_by = StepId(self.steps.end());
        if self.deferred_play.is_none() {
            self.variables.find_branches(&mut include, decided_by, &self.steps.items)?;
        }
        let (repeats, branches) = (include.repeats, include.branches.clone());
        self.current.has_deferred_include |= include.loading == Loading::Deferred;
        self.push(name.clone(), &span, StepKind::Include(Box::new(include)), frame, waits);

        for (number, Branch { target, is_guess, .. }) in branches.iter().enumerate() {
            let (condition, start) = (BranchCondition { decided_by, number }, self.steps.end());
            let waits = self.after(decided_by.0, waits);
            self.load_branch(&site, (condition, target, *is_guess), (&name, &span), &waits);
            let steps = start..self.steps.end();
            if repeats {
                let checked = self.check_repeatable(&steps);
                self.keep(is_guess.then_some(condition).or(frame.guess), checked);
            }
            if let StepKind::Include(include) = &mut self.steps[decided_by.0].kind {
                include.branches[number].steps = steps;
            }
        }
        Ok(())
    }

    /// Loads the steps of one file or role of the include with this name and span.
    pub(super) fn load_branch(
        &mut self,
        site: &Site,
        (condition, target, is_guess): (BranchCondition, &Target, bool),
        (name, span): (&str, &Span),
        waits: &Waits,
    ) {
        let names = site.iteration_names.iter();
        let iteration = names.map(|name| (name.clone(), Scoped::Iteration(condition)));
        let mut inner = site.frame.within_branch(condition);
        inner.around.scope = inner.around.scope.nest(Layer::new(Rank::Passed, iteration));
        inner.around.is_speculative |= is_guess;
        (inner.include, inner.guess) =
            (Some(condition), is_guess.then_some(condition).or(inner.guess));
        let entered = self.push_mark(ControlStep::Enter(target.label()), name, span, &inner, waits);
        let loaded = self.expand().and_then(|namespace| {
            inner.id_namespaces.push(namespace);
            self.branch(target, &site.arguments, &inner, &self.after(entered.0, waits))
        });
        self.keep(inner.guess, loaded);
    }

    /// Each host takes these steps in order and as often as it needs to, so the graph has no place
    /// for an edge to one of them.
    pub(super) fn check_repeatable(&self, steps: &Range<usize>) -> Result<(), InputError> {
        self.needs.iter().find(|(step, _)| steps.contains(&step.0)).map_or(Ok(()), |(_, needed)| {
            let message =
                "`needs` cannot be used inside an include whose name or loop only the run knows";
            Err(needed.name.span.error(message).hint("move it to the include itself"))
        })
    }

    fn branch(
        &mut self,
        target: &Target,
        arguments: &Node,
        frame: &Frame,
        waits: &Waits,
    ) -> Result<(), InputError> {
        let inner = match arguments.get("apply") {
            None => frame.clone(),
            Some(apply) => {
                keywords::allow_only(apply, "`apply`", keywords::APPLY)?;
                frame.enclosed_by(apply)?
            }
        };
        if target.role.is_none() {
            let (tasks, inner) = self.open_tasks(&target.file, &arguments.span, &inner)?;
            self.tasks(&tasks, &inner, waits);
            return Ok(());
        }
        let used = self.named_role(target, arguments, &inner)?;
        if keywords::fixed_flag(arguments, "public")? == Some(true) {
            self.expose(&used.role, &inner);
        }
        self.role(&used, &inner, waits)
    }

    fn named_role(
        &mut self,
        target: &Target,
        arguments: &Node,
        frame: &Frame,
    ) -> Result<Use, InputError> {
        let [defaults, variables, handlers] = std::array::from_fn(|at| {
            let span = &arguments.get(PARTS[at]).unwrap_or(arguments).span;
            target.parts[at].as_deref().map(|text| Node::from_text(text, span.clone()))
        });
        let parts = Parts { defaults, variables, handlers };
        let folder = target.role.as_deref().unwrap_or(&target.file);
        let mut role = Role::read(folder, &parts, &frame.role_paths, &arguments.span)?;
        role.allows_duplicates =
            keywords::fixed_flag(arguments, "allow_duplicates")? != Some(false);
        role.is_named_by_a_task = true;
        if keywords::fixed_flag(arguments, "rolespec_validate")? == Some(false) {
            role.argument_specs = None;
        }
        role.tasks = Some(target.file.clone()).filter(|file| file != folder);
        Ok(Use { role: Arc::new(role), entry: arguments.clone() })
    }
}

fn is_of_role(action: &Entry) -> bool {
    action.key.ends_with("_role")
}

/// Returns the arguments as a map, whichever syntax they use.
fn arguments(task: &Node, action: &Entry) -> Result<Node, InputError> {
    let known = if is_of_role(action) { ROLE_ARGUMENTS } else { TASKS_ARGUMENTS };
    call::own_arguments(action, task.get("args"), known)
}

fn named(action: &Entry, arguments: &Node, frame: &Frame) -> Result<Named, InputError> {
    let key = if is_of_role(action) { "name" } else { "file" };
    let name = keywords::value(arguments, key)?
        .or(keywords::value(arguments, "role")?)
        .ok_or_else(|| {
            let error =
                action.key_span.error(format!("`{}` requires the argument `{key}`", action.key));
            error.hint(format!("add `{key}: …` under it"))
        })?;
    name.text(&format!("`{key}`"))?;
    Ok(match is_of_role(action) {
        true => Named::Role {
            name,
            tasks_from: keywords::value(arguments, "tasks_from")?,
            parts: {
                let [defaults, variables, handlers] =
                    PARTS.map(|key| keywords::value(arguments, key));
                Box::new([defaults?, variables?, handlers?])
            },
            paths: frame.role_paths.searching(&frame.around.collections),
        },
        false => Named::Tasks { name, files: Arc::clone(&frame.task_files) },
    })
}

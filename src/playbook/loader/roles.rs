//! Loads a role's dependencies, tasks and handlers into a play.

use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use indexmap::IndexSet;
use serde_json::{Value, json};

use super::needs::Waits;
use super::{Frame, Loader, first_key};
use crate::modules::Meta;
use crate::playbook::role::{Role, Use};
use crate::playbook::{ControlStep, RoleUses, StepKind, Task, keywords};
use crate::render::{BranchCondition, Condition, Layer, Rank, Scoped};
use crate::source::{Entry, InputError, Node, NodeKind};

/// The uses of a role with the same parameters, of which only one has to run.
#[derive(Clone)]
pub struct Instance {
    identity: (PathBuf, Option<PathBuf>, Value),
    uses: RoleUses,
    /// The tags of each use that nothing but tags can make a host skip.
    certain_with: Vec<Vec<String>>,
}

impl Loader<'_> {
    /// Reads a play's `roles`. Their variables and handlers are available before any of its tasks.
    pub(super) fn listed_roles(&mut self, entries: &[Node], frame: &Frame) -> Vec<Use> {
        let mut roles = Vec::new();
        for entry in entries {
            let name = Use::name(entry).and_then(|name| {
                let text = self.variables.fixed(name, &frame.around.scope, &self.steps.items)?;
                Ok(Node::from_text(&text, name.span.clone()))
            });
            let used = name.and_then(|name| {
                Use::read(entry, &name, &frame.role_paths.searching(&frame.around.collections))
            });
            let noted = used.and_then(|used| self.note_handlers_of(&used, frame).map(|()| used));
            self.current.has_lost_handlers |= noted.is_err();
            let Some(used) = self.errors.keep(noted) else { continue };
            self.expose(&used.role, frame);
            roles.push(used);
        }
        roles
    }

    /// Makes a role's variables visible to the whole play, on the hosts that take the includes
    /// around it.
    pub(super) fn expose(&mut self, role: &Arc<Role>, frame: &Frame) {
        self.current.public_roles.push(Arc::clone(role));
        let condition = frame.include.map(|condition| -> Condition {
            Arc::new(move |renderer| renderer.takes_branch(condition))
        });
        for layer in role.layers() {
            frame.around.scope.expose(Layer { condition: condition.clone(), ..layer });
        }
    }

    /// Defines the variables that list the play's roles, once all of those are known.
    pub(super) fn expose_role_names(&self, frame: &Frame) {
        let listed: Vec<String> =
            self.current.public_roles.iter().map(|role| role.full_name()).collect();
        let (mut needed, mut left) = (IndexSet::new(), self.current.public_roles.clone());
        while let Some(role) = left.pop() {
            let roles = role.dependencies.iter().map(|used| Arc::clone(&used.role));
            left.extend(roles.filter(|role| needed.insert(role.full_name())));
        }
        let all: IndexSet<&String> = needed.iter().chain(&listed).collect();
        let names = [
            ("ansible_role_names", json!(all)),
            ("ansible_dependent_role_names", json!(needed)),
            ("ansible_play_role_names", json!(listed)),
            ("role_names", json!(listed)),
        ];
        frame.around.scope.expose(Layer::new(
            Rank::Passed,
            names.map(|(name, it)| (name.to_owned(), Scoped::Data(it))),
        ));
    }

    /// Adds the task that checks the role's variables, if the role specifies them for this file.
    fn check_arguments(
        &mut self,
        used: &Use,
        file: &Path,
        frame: &Frame,
        waits: &Waits,
    ) -> Result<(), InputError> {
        let role = &used.role;
        let entry_point =
            file.strip_prefix(role.folder.join("tasks")).unwrap_or(file).with_extension("");
        let entry_point = entry_point.to_string_lossy();
        let Some(spec) = role.argument_specs.as_ref().and_then(|specs| specs.get(&entry_point))
        else {
            return Ok(());
        };
        let span = first_key(spec);
        let options = spec
            .get("options")
            .filter(|it| !it.is_null())
            .map_or(Node::from_pairs([], &span), without_documentation);
        let given =
            parameters(&used.entry).into_iter().filter(|_| !role.is_named_by_a_task).collect();
        let given = Node { span: span.clone(), kind: NodeKind::Map(given) };
        let value =
            Node::from_pairs([("argument_spec", options), ("provided_arguments", given)], &span);
        let call = Entry { key: "validate_argument_spec".into(), key_span: span.clone(), value };
        let mut settings = frame.around.clone();
        settings.tags.push("always".into());
        let task = Box::new(Task::plain(&call, settings, &frame.files, None)?);
        let name = format!("{} : Check the arguments of `{entry_point}`", role.full_name());
        self.push(name, &span, StepKind::Task(task), frame, waits);
        Ok(())
    }

    fn note_handlers_of(&mut self, used: &Use, frame: &Frame) -> Result<(), InputError> {
        self.expand()?;
        self.libraries.add_owner(&used.role.folder)?;
        let inner = frame.for_entry(&used.entry)?.in_role(used);
        used.role
            .dependencies
            .iter()
            .try_for_each(|needed| self.note_handlers_of(needed, &inner))?;
        self.note_role_handlers(used, &inner)
    }

    fn note_role_handlers(&mut self, used: &Use, frame: &Frame) -> Result<(), InputError> {
        if let Some(file) = &used.role.handlers {
            let (nodes, inner) = self.open_tasks(file, &used.entry.span, frame)?;
            self.note_handlers(&nodes, &inner, Some(file.clone()));
        }
        Ok(())
    }

    /// Loads an entry of `roles` or of `dependencies`.
    pub(super) fn listed_role(
        &mut self,
        used: &Use,
        frame: &Frame,
        waits: &Waits,
    ) -> Result<(), InputError> {
        self.role(used, &frame.for_entry(&used.entry)?, waits)
    }

    pub(super) fn role(
        &mut self,
        used: &Use,
        frame: &Frame,
        waits: &Waits,
    ) -> Result<(), InputError> {
        self.expand()?;
        let (role, start) = (&used.role, self.steps.end());
        self.libraries.add_owner(&role.folder)?;
        let mut inner = frame.in_role(used);
        self.sequence(
            &role.dependencies,
            |needed| &needed.entry,
            &inner,
            waits,
            |loader, needed, waits| loader.listed_role(needed, &inner, waits),
        );
        self.note_role_handlers(used, &inner)?;
        let Some(file) = &role.tasks else { return Ok(()) };

        let identity = (role.folder.clone(), role.tasks.clone(), used.settings());
        let known = self.current.roles.iter().position(|earlier| earlier.identity == identity);
        let at = known.unwrap_or_else(|| {
            let (uses, certain_with) = Default::default();
            self.current.roles.push(Instance { identity, uses, certain_with });
            self.current.roles.len() - 1
        });
        let (around, Instance { uses, certain_with, .. }) =
            (&frame.around, self.current.roles[at].clone());
        // For a deferred include, the other uses may also come later in the play.
        if !role.allows_duplicates
            && self.deferred_play.is_none()
            && certain_with.contains(&around.tags)
        {
            return Ok(());
        }
        if !role.allows_duplicates && (known.is_some() || self.current.has_deferred_include) {
            let mark = ControlStep::UnlessRun(Rc::clone(&uses));
            let waits = self.after(start, waits);
            let decided_by =
                self.push_mark(mark, &role.name, &first_key(&used.entry), &inner, &waits);
            inner = inner.within_branch(BranchCondition::only(decided_by));
        }
        self.check_arguments(used, file, &inner, &self.after(start, waits))?;
        let first = self.steps.end();
        let (tasks, inner) = self.open_tasks(file, &used.entry.span, &inner)?;
        self.tasks(&tasks, &inner, &self.after(start, waits));
        let end = self.steps.end();
        for step in self.steps.since(first) {
            let of_role = match &mut step.kind {
                StepKind::Task(task) => match &mut task.meta {
                    Some(Meta::EndRole(steps)) => steps,
                    _ => continue,
                },
                StepKind::Include(include) => &mut include.role_steps,
                _ => continue,
            };
            of_role.get_or_insert((first, end));
        }
        let is_certain = around.branch_conditions.is_empty()
            && around.when.iter().all(|(_, when)| when.is_empty());
        self.current.roles[at].certain_with.extend(is_certain.then(|| around.tags.clone()));
        uses.borrow_mut().push(first..end);
        Ok(())
    }
}

impl Frame {
    /// Applies a role's entry. Each key that is not a keyword is a parameter.
    fn for_entry(&self, entry: &Node) -> Result<Self, InputError> {
        if entry.map("").is_err() {
            return Ok(self.clone());
        }
        let parameters = parameters(entry);
        if let Some(refusal) = parameters.iter().find_map(keywords::unsupported) {
            return Err(refusal);
        }
        let mut around = self.around.nest(entry)?;
        around.scope = around.scope.nest(keywords::layer(Rank::RoleParameter, &parameters));
        Ok(self.with(around))
    }

    fn in_role(&self, used: &Use) -> Self {
        let role = &used.role;
        let mut inner = Self { role: Some(Arc::clone(role)), ..self.clone() };
        if role.is_named_by_a_task {
            inner.parent_roles.splice(..0, self.role.clone());
        }
        let mut own = vec![
            ("role_name", json!(role.name)),
            ("ansible_role_name", json!(role.full_name())),
            ("ansible_collection_name", json!(role.collection)),
            ("role_path", json!(role.folder.to_string_lossy())),
        ];
        if !inner.parent_roles.is_empty() {
            let parents = inner.parent_roles.iter();
            own.push((
                "ansible_parent_role_names",
                parents.clone().map(|it| it.full_name()).collect(),
            ));
            own.push((
                "ansible_parent_role_paths",
                parents.map(|it| it.folder.to_string_lossy()).collect(),
            ));
        }
        let own = own.into_iter().map(|(name, value)| (name.to_owned(), Scoped::Data(value)));
        for layer in role.layers().into_iter().chain([Layer::new(Rank::Passed, own)]) {
            inner.around.scope = inner.around.scope.nest(layer);
        }
        inner
            .around
            .collections
            .splice(..0, role.collections.iter().chain(&role.collection).cloned());
        inner.role_paths = self.role_paths.and_beside(&role.folder);
        inner.task_files = self.task_files.inside(&role.folder);
        inner.use_files(self.files.inside(&role.folder));
        inner
    }
}

/// Returns the keys of a role's entry that are not keywords.
fn parameters(entry: &Node) -> Vec<Entry> {
    let entries = entry.map("").unwrap_or_default().iter();
    entries.filter(|entry| !keywords::is_known(&entry.key, keywords::ROLE)).cloned().collect()
}

/// Descriptions and defaults are only for readers, and may have Jinja that cannot be rendered.
fn without_documentation(options: &Node) -> Node {
    let rule = |entry: &Entry| match &*entry.key {
        "description" | "default" => None,
        "options" => Some(Entry { value: without_documentation(&entry.value), ..entry.clone() }),
        _ => Some(entry.clone()),
    };
    let option = |entry: &Entry| {
        let kind = NodeKind::Map(
            entry.value.map("").unwrap_or_default().iter().filter_map(rule).collect(),
        );
        Entry { value: Node { span: entry.value.span.clone(), kind }, ..entry.clone() }
    };
    let Ok(entries @ [_, ..]) = options.map("") else { return options.clone() };
    Node { span: options.span.clone(), kind: NodeKind::Map(entries.iter().map(option).collect()) }
}

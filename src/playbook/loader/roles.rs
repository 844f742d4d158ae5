//! Loads a role's dependencies, tasks and handlers into a play.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use serde_json::Value;

use super::needs::Waits;
use super::{Frame, Loader, first_key};
use crate::playbook::role::{Role, Use};
use crate::playbook::{ControlStep, StepKind, keywords};
use crate::render::{BranchCondition, Condition, Layer, Rank, Scoped};
use crate::source::{Entry, InputError, Node};

/// A use of a role. A later use with the same parameters does not have to run it again.
pub struct Instance {
    identity: (PathBuf, Option<PathBuf>, Value),
    steps: Range<usize>,
    /// The tags of this use, or `None` if something other than tags may make a host skip it.
    tags: Option<Vec<String>>,
}

impl Loader<'_> {
    /// Reads a play's `roles`. Their variables and handlers are available before any of its tasks.
    pub(super) fn listed_roles(&mut self, entries: &[Node], frame: &Frame) -> Vec<Use> {
        let mut roles = Vec::new();
        for entry in entries {
            let name = Use::name(entry).and_then(|name| {
                let text = self.variables.fixed(name, &frame.around.scope, &self.steps)?;
                Ok(Node::from_text(&text, name.span.clone()))
            });
            let used = name.and_then(|name| Use::read(entry, &name, &frame.role_paths));
            let noted = used.and_then(|used| self.note_handlers_of(&used, frame).map(|()| used));
            let Some(used) = self.errors.keep(noted) else { continue };
            self.expose(&used.role, frame);
            roles.push(used);
        }
        roles
    }

    /// Makes a role's variables visible to the whole play, on the hosts that take the includes
    /// around it.
    pub(super) fn expose(&self, role: &Role, frame: &Frame) {
        let is_include = |condition: &&BranchCondition| {
            matches!(self.steps[condition.decided_by.0].kind, StepKind::Include(_))
        };
        let innermost = frame.around.branch_conditions.iter().rfind(is_include).copied();
        let condition = innermost.map(|condition| -> Condition {
            Arc::new(move |renderer| renderer.takes_branch(condition))
        });
        for layer in role.layers() {
            frame.around.scope.expose(Layer { condition: condition.clone(), ..layer });
        }
    }

    fn note_handlers_of(&mut self, used: &Use, frame: &Frame) -> Result<(), InputError> {
        self.expand()?;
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
        let (role, start) = (&used.role, self.steps.len());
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
        let same = self.current.roles.iter().filter(|earlier| earlier.identity == identity);
        let same: Vec<&Instance> = same.filter(|_| !role.allows_duplicates).collect();
        let around = &frame.around;
        if same.iter().any(|earlier| earlier.tags.as_ref() == Some(&around.tags)) {
            return Ok(());
        }
        if !same.is_empty() {
            let mark =
                ControlStep::UnlessRun(same.iter().map(|earlier| earlier.steps.clone()).collect());
            let waits = self.after(start, waits);
            let decided_by =
                self.push_mark(mark, &role.name, &first_key(&used.entry), &inner, &waits);
            inner = inner.within_branch(BranchCondition::only(decided_by));
        }
        let first = self.steps.len();
        let (tasks, inner) = self.open_tasks(file, &used.entry.span, &inner)?;
        self.tasks(&tasks, &inner, &self.after(start, waits));
        let is_certain = around.branch_conditions.is_empty()
            && around.when.iter().all(|(_, when)| when.is_empty());
        let tags = is_certain.then(|| around.tags.clone());
        self.current.roles.push(Instance { identity, steps: first..self.steps.len(), tags });
        Ok(())
    }
}

impl Frame {
    /// Applies a role's entry. Each key that is not a keyword is a parameter.
    fn for_entry(&self, entry: &Node) -> Result<Self, InputError> {
        let Ok(entries) = entry.map("") else { return Ok(self.clone()) };
        let is_parameter = |entry: &&Entry| !keywords::is_known(&entry.key, keywords::ROLE);
        let parameters: Vec<Entry> = entries.iter().filter(is_parameter).cloned().collect();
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
        let own = [
            ("role_name", role.name.clone()),
            ("ansible_role_name", role.name.clone()),
            ("role_path", role.folder.display().to_string()),
        ];
        let own = own.map(|(name, value)| (name.to_owned(), Scoped::Data(value.into())));
        for layer in role.layers().into_iter().chain([Layer::new(Rank::Passed, own)]) {
            inner.around.scope = inner.around.scope.nest(layer);
        }
        inner.role_paths = self.role_paths.and_beside(&role.folder);
        inner.use_files(self.files.inside(&role.folder));
        inner
    }
}

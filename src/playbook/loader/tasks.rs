//! Loads a list of tasks, with its blocks and template calls.

use std::sync::Arc;

use super::needs::{Reference, Waits};
use super::{Frame, Loader, embedded, first_key, list, title};
use crate::limits::INCLUDE_NESTING;
use crate::modules::fallback::Fallback;
use crate::modules::{Meta, ModuleKind};
use crate::playbook::{
    Block, ControlStep, PlaybookFile, Step, StepKind, Task, call, keywords, template,
};
use crate::render::{BranchCondition, Rank};
use crate::source::{Entry, InputError, Node, Span, yaml};

impl Loader<'_> {
    pub(super) fn tasks(&mut self, tasks: &[Node], frame: &Frame, entry: &Waits) {
        self.sequence(
            tasks,
            |node| node,
            frame,
            entry,
            |loader, node, waits| loader.item(node, frame, waits),
        );
    }

    /// Loads a list in which each item waits for the one before it, unless it has `needs`.
    pub(super) fn sequence<T>(
        &mut self,
        items: &[T],
        node_of: impl Fn(&T) -> &Node,
        frame: &Frame,
        entry: &Waits,
        mut load: impl FnMut(&mut Self, &T, &Waits) -> Result<(), InputError>,
    ) {
        let mut above = entry.clone();
        for item in items {
            let (node, start) = (node_of(item), self.steps.end());
            let waits = node.get("needs").map_or(above, |needs| entry.and_needs(needs, frame));
            let loaded = self.check_size().and_then(|()| load(self, item, &waits));
            // A role that cannot be loaded takes its handlers with it.
            let names_a_role = keywords::action(node, &["import_role", "include_role"]).is_some()
                || node.get("role").is_some();
            self.current.has_lost_handlers |=
                loaded.is_err() && names_a_role && frame.guess.is_none();
            self.keep(frame.guess, loaded);
            let declared = self.declare(node, &frame.id_namespaces, start..self.steps.end());
            self.keep(frame.guess, declared);
            above = self.after(start, &waits);
        }
    }

    fn item(&mut self, node: &Node, frame: &Frame, waits: &Waits) -> Result<(), InputError> {
        let node = &call::with_module_as_key(node)?;
        if let Some(name) = node.get("use") {
            return self.call(node, name, frame, waits);
        }
        if let Some(name) = node.get(embedded::ACTION)
            && PlaybookFile::is_shipped(name.span.source())
        {
            return self.embed(name, frame, waits);
        }
        if node.get("block").is_some() {
            return self.block(node, frame, waits);
        }
        if let Some(import) = keywords::action(node, keywords::IMPORTS) {
            return self.import(node, import, frame, waits);
        }
        if let Some(include) = keywords::action(node, keywords::INCLUDES) {
            return self.include(node, include, frame, waits);
        }
        let (entry, fallback) = self.called(node, frame)?;
        if let Some(listen) = node.get("listen") {
            let error = listen.span.error("only a handler can have `listen`");
            return Err(error.hint("move this task under `handlers`"));
        }
        let (name, span) = (title(node, &entry.key, frame)?, first_key(node));
        if call::is_meta(entry) && entry.value.as_text() == Some("flush_handlers") {
            self.push(name, &span, flush(node, entry, frame)?, frame, waits);
            return Ok(());
        }
        let task = self.task(node, (entry, fallback), frame)?;
        if matches!(task.meta, Some(Meta::EndRole(_))) && frame.role.is_none() {
            return Err(entry
                .value
                .span
                .error("`end_role` can be used only in a role")
                .hint("use `end_host`"));
        }
        let step = self.push(name, &span, StepKind::Task(task), frame, waits);
        self.note_notifies(node, step, frame);
        Ok(())
    }

    pub(super) fn task(
        &mut self,
        node: &Node,
        (entry, fallback): (&Entry, Option<Fallback>),
        frame: &Frame,
    ) -> Result<Box<Task>, InputError> {
        let mut task = Box::new(Task::read(node, entry, fallback, &frame.around, &frame.files)?);
        if task.module.kind == ModuleKind::IncludeVars {
            task.included_names = self.variables.included_names(&task, &self.steps.items);
        }
        Ok(task)
    }

    fn block(&mut self, node: &Node, frame: &Frame, waits: &Waits) -> Result<(), InputError> {
        keywords::allow_only(node, "a block", keywords::BLOCK)?;
        let inner = frame.enclosed_by(node)?;
        let (body, rescue, always) =
            (list(node, "block")?, list(node, "rescue")?, list(node, "always")?);
        let body = |loader: &mut Self, frame: &Frame, waits: &Waits| {
            loader.tasks(body, frame, waits);
            Ok(())
        };
        if rescue.is_empty() && always.is_empty() {
            return body(self, &inner, waits);
        }
        let always = |loader: &mut Self, waits: &Waits| loader.tasks(always, &inner, waits);
        self.push_block(&first_key(node), &inner, waits, body, rescue, always)
    }

    /// Loads a block with `rescue` or `always`. The marks are outside the parts, so that a failure
    /// in one part does not stop another.
    pub(super) fn push_block(
        &mut self,
        span: &Span,
        frame: &Frame,
        waits: &Waits,
        body: impl FnOnce(&mut Self, &Frame, &Waits) -> Result<(), InputError>,
        rescue: &[Node],
        always: impl FnOnce(&mut Self, &Waits),
    ) -> Result<(), InputError> {
        let number = self.blocks.end();
        self.blocks.push(Block::default());
        let begin = self.push_mark(ControlStep::Begin, "block", span, frame, waits);
        let inner = if rescue.is_empty() {
            frame.clone()
        } else {
            frame.within_branch(BranchCondition::only(begin))
        };
        let loaded = body(self, &inner, &self.after(begin.0, waits));
        let body = begin.0 + 1..self.steps.end();

        let rescue = (!rescue.is_empty()).then(|| {
            let mark = self.push_mark(
                ControlStep::Rescue(number),
                "rescue",
                span,
                frame,
                &self.after(begin.0, waits),
            );
            self.tasks(
                rescue,
                &frame.within_branch(BranchCondition::only(mark)),
                &self.after(mark.0, waits),
            );
            mark.0 + 1..self.steps.end()
        });
        let first = self.steps.end();
        always(self, &self.after(begin.0, waits));
        let end = self.push_mark(
            ControlStep::End(number),
            "block",
            span,
            frame,
            &self.after(begin.0, waits),
        );
        self.blocks[number] =
            Block { begin: begin.0, body, rescue, always: first..end.0, is_play: false };
        loaded
    }

    fn call(
        &mut self,
        node: &Node,
        name: &Node,
        frame: &Frame,
        waits: &Waits,
    ) -> Result<(), InputError> {
        keywords::allow_only(node, "a template call", keywords::CALL)?;
        let text = name.text("`use`")?;
        if frame.templates.iter().any(|caller| caller == text) {
            let error = name.span.error(format!("the task template `{text}` calls itself"));
            return Err(
                error.hint(format!("the calls are {} → {text}", frame.templates.join(" → ")))
            );
        }
        if frame.templates.len() >= INCLUDE_NESTING {
            let message =
                format!("this exceeds the limit of {INCLUDE_NESTING} nested task templates");
            return Err(name.span.error(message).hint("call it from a template nearer the top"));
        }
        let file = self.library.find(name)?;
        let document = yaml::parse(&file.source)?;
        let bound = template::bind(&document, node, name)?;
        let names: Vec<String> = bound.iter().map(|(name, _)| name.clone()).collect();
        let exports = document.get("exports").map(Node::one_or_many).unwrap_or_default();
        let exported = exports
            .iter()
            .map(|name| keywords::variable_name(name, "a name in `exports`").map(str::to_owned));
        let number = self.expand()?;
        let around =
            frame.around.nest(node)?.enter_call(number, bound, exported.collect::<Result<_, _>>()?);
        let mut inner = Frame {
            task_files: Arc::clone(&file.files),
            role: None,
            parent_roles: Vec::new(),
            calls: [&frame.calls[..], &[number]].concat(),
            id_namespaces: [&frame.id_namespaces[..], &[number]].concat(),
            templates: [&frame.templates[..], &[text.to_owned()]].concat(),
            ..frame.with(around)
        };
        inner.use_files(file.files);
        let scope = &inner.around.scope;
        self.current.parameters.extend(names.into_iter().map(|name| (Arc::clone(scope), name)));
        inner.around = inner.around.with_variables(&document, Rank::Play)?;

        let (start, errors_before) = (self.steps.end(), self.errors.all().len());
        self.note_handlers(list(&document, "handlers")?, &inner, None);
        self.tasks(list(&document, "tasks")?, &inner, waits);
        if self.errors.all().len() > errors_before {
            return Ok(());
        }
        exports.iter().try_for_each(|name| check_export(name, self.steps.since(start), &inner))
    }
}

impl Frame {
    /// Returns the frame inside a block or an import.
    pub(super) fn enclosed_by(&self, node: &Node) -> Result<Self, InputError> {
        let mut inner = self.with(self.around.nest(node)?);
        if let Some(names) = node.get("notify") {
            inner.notify = Reference::each(Some(names), &self.calls, self);
        }
        Ok(inner)
    }
}

fn check_export(export: &Node, steps: &[Step], frame: &Frame) -> Result<(), InputError> {
    let name = export.text("a name in `exports`")?;
    let owner = frame.around.scope.owner(name);
    let tasks =
        steps.iter().filter_map(Step::task).filter(|task| task.settings.scope.owner(name) == owner);
    let set: Vec<&str> =
        tasks.flat_map(|task| task.sets().chain(task.register.as_deref())).collect();
    if set.contains(&name) {
        return Ok(());
    }
    let error = export.span.error(format!("no task in this template registers or sets `{name}`"));
    Err(error
        .hint(
            "set it with `set_fact`; if a nested template sets it, export it from that \
             template too",
        )
        .suggest(name, set))
}

fn flush(node: &Node, entry: &Entry, frame: &Frame) -> Result<StepKind, InputError> {
    keywords::allow_only(
        node,
        "a `meta` task",
        &[keywords::COMMON, keywords::INHERITED, &["when", &entry.key]],
    )?;
    Ok(StepKind::Flush { ends_play: false, settings: Box::new(frame.around.nest(node)?) })
}

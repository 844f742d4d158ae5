//! Lists in a plan the arguments and keywords that a task's summary and diffs leave out, so that
//! two inputs which lead to different applies give different plans.

use std::sync::Arc;

use serde_json::{Map, Value};

use super::argument_cache::Arguments;
use super::digests;
use super::task_run::TaskRun;
use super::validate::words_in_jinja;
use crate::engine::outcome::record::{Detail, Location, Status};
use crate::modules::{Argument, Diff, Listing, ModuleKind, hide_secrets_in};
use crate::render::jinja::{self, Syntax};
use crate::render::{RenderError, Renderer};
use crate::secrets::{HIDDEN, hide_passwords_in};
use crate::source::{Node, NodeKind};

/// Whether the text that a task puts into a file may be listed, where there is no diff to show it.
#[derive(Clone, Copy, PartialEq)]
pub enum FileText {
    Listed,
    /// The file may be private, or a diff shows the text.
    LeftOut,
}

/// Returns every argument, for an offline run. One that cannot be rendered yet is left as it is written.
pub fn all_arguments(task: &TaskRun<'_>, renderer: &Renderer) -> Arc<Arguments> {
    let visible = task.definition.arguments.iter().filter_map(|argument| {
        let mut value =
            argument.render(renderer).unwrap_or_else(|_| Some(argument.node.to_value()))?;
        hide_passwords_in(&mut value);
        Some((argument.name.clone(), if argument.param.secret { HIDDEN.into() } else { value }))
    });
    // The items of a loop may each have a longer version of one list.
    match task.definition.module.kind {
        ModuleKind::SetFact if task.definition.repeat.is_some() => Arc::new(visible.collect()),
        _ => task.run.arguments.intern(task.step, visible.collect()),
    }
}

/// Adds the list to a planned item that has, or may have, something to do.
pub fn add_to(task: &TaskRun<'_>, detail: &mut Detail, text: FileText, renderer: &Renderer) {
    let (definition, is_undecided) = (task.definition, detail.is_undecided());
    if !task.run.mode.is_plan()
        || definition.module.is_local()
        || detail.failure.is_some()
        || !detail.is_pending && !is_undecided
    {
        return;
    }
    let mut list = List { task, renderer, values: Map::new() };
    let has_decision = !is_undecided || !detail.diffs.is_empty();
    for argument in &definition.arguments {
        if has_decision {
            list.argument_unless_shown(argument, detail);
        } else if !definition.module.is_file_text(argument.param)
            || text == FileText::Listed && !digests::may_write_a_private_file(task, renderer)
        {
            list.argument(argument);
        }
    }
    if !has_decision && task.awaited_fetch().is_none() {
        list.add("src_sha256", digests::of_source(task, renderer).into());
    }
    if is_undecided {
        list.unknown_loop_and_conditions();
    }
    list.keywords(detail);
    list.values.extend(detail.arguments.take().map(Arc::unwrap_or_clone).unwrap_or_default());
    detail.arguments = (!list.values.is_empty()).then(|| Arc::new(list.values));
}

struct List<'a, 'run> {
    task: &'a TaskRun<'run>,
    renderer: &'a Renderer,
    values: Arguments,
}

impl List<'_, '_> {
    fn add(&mut self, name: &str, mut value: Value) {
        if !value.is_null() {
            hide_secrets_in(&mut value);
            self.values.insert(name.to_owned(), value);
        }
    }

    fn argument(&mut self, argument: &Argument) {
        let (param, renderer) = (argument.param, self.renderer);
        let value = match renderer.watching_for_secrets(|| argument.render(renderer)) {
            (Ok(None), _) => return,
            (Ok(Some(value)), false) if param.is_default(&value) => return,
            (Ok(Some(value)), false) => value,
            _ if param.secret => HIDDEN.into(),
            _ => self.value(&argument.node),
        };
        self.values.insert(argument.name.clone(), param.without_secrets(value));
    }

    fn argument_unless_shown(&mut self, argument: &Argument, detail: &Detail) {
        let is_hidden = |diff: &Diff| matches!(diff, Diff::Hidden { .. });
        let listing = self.task.definition.module.listing(argument.param);
        let is_wanted = match listing {
            Listing::Always | Listing::WhenChanged => true,
            Listing::IfDiffIsHidden => detail.diffs.iter().any(is_hidden),
            Listing::Never => false,
        };
        if !is_wanted {
            return;
        }
        self.argument(argument);
        let Some(Value::String(value)) = self.values.get(&argument.name) else { return };
        let is_repeated = match listing {
            Listing::WhenChanged => {
                let last = self.task.run.arguments.replace_name(self.task.host, value);
                last.as_deref().unwrap_or(self.renderer.host_name()) == value
            }
            _ => argument.name == "url" && detail.summary.split(' ').any(|word| word == value),
        };
        if is_repeated {
            self.values.shift_remove(&argument.name);
        }
    }

    /// Lists the loop and the conditions that only the apply can evaluate.
    fn unknown_loop_and_conditions(&mut self) {
        let (task, definition) = (self.task, self.task.definition);
        let is_unknown = |result| matches!(result, Err(RenderError::Unknown(_)));
        if let Some(repeat) = &definition.repeat
            && is_unknown(task.renderer.node(&repeat.items))
        {
            let written = self.as_written(&repeat.items, Syntax::Template);
            self.add("loop", written);
        }
        let mut unknown = Vec::new();
        for (scope, conditions) in &definition.settings.when {
            let renderer = self.renderer.in_scope(scope);
            unknown.extend(conditions.iter().filter(|it| is_unknown(renderer.expression(it))));
        }
        self.conditions("when", unknown);
    }

    fn keywords(&mut self, detail: &Detail) {
        let (task, definition) = (self.task, self.task.definition);
        let is_on_the_host = task.is_on_controller.get()
            || detail.actions.iter().any(|action| action.on == Location::Host);
        if is_on_the_host || detail.status == Status::Unknown {
            self.user_and_environment();
        }
        let retry = definition.retry.as_ref();
        for (name, node) in [
            ("task_timeout", definition.settings.timeout.as_ref()),
            ("async", definition.time_limit.as_ref()),
            ("poll", definition.poll.as_ref()),
            ("retries", retry.and_then(|retry| retry.retries.as_ref())),
            ("retry_delay", retry.and_then(|retry| retry.delay.as_ref())),
        ] {
            let value = node.map(|node| self.value(node));
            self.add(name, value.unwrap_or_default());
        }
        self.conditions("until", retry.iter().flat_map(|retry| &retry.until));
        self.conditions("failed_when", &definition.failed_when);
        // The task's status already shows a fixed `changed_when`.
        let changed_when = definition.changed_when.iter().filter(|it| it.as_text().is_some());
        self.conditions("changed_when", changed_when);
        if task.ignores_errors() {
            self.add("ignore_errors", true.into());
        }
    }

    fn user_and_environment(&mut self) {
        let task = self.task;
        let user = (task.target(self.renderer).ok().zip(task.run.sessions))
            .and_then(|(it, sessions)| sessions.fleet.machine(&it.destination).user(&it.run_as));
        if let Some(user) = user.filter(|user| user != "root") {
            self.add("run_as", user.into());
        }
        let mut environment = Map::new();
        for node in &task.definition.settings.environment {
            match self.value(node) {
                Value::Object(variables) => environment.extend(variables),
                Value::Null => {}
                other => drop(environment.insert(format!("({})", environment.len()), other)),
            }
        }
        if !environment.is_empty() {
            self.add("environment", environment.into());
        }
    }

    /// A map is rendered entry by entry, so that a secret or an unknown value does not hide the others.
    fn value(&mut self, node: &Node) -> Value {
        if let NodeKind::Map(entries) = &node.kind
            && !node.span.source().is_secret()
        {
            let values = entries.iter().map(|entry| (entry.key.clone(), self.value(&entry.value)));
            return values.filter(|(_, value)| !value.is_null()).collect();
        }
        match self.renderer.watching_for_secrets(|| self.renderer.node(node)) {
            (Ok(value), _) if jinja::is_omit(&value) => Value::Null,
            (Ok(value), false) => value,
            (Ok(_), true) => HIDDEN.into(),
            (Err(_), _) => self.as_written(node, Syntax::Template),
        }
    }

    fn conditions<'n>(&mut self, name: &str, conditions: impl IntoIterator<Item = &'n Node>) {
        let texts: Vec<String> = (conditions.into_iter())
            .map(|condition| jinja::to_text(&self.as_written(condition, Syntax::Expression)))
            .collect();
        if !texts.is_empty() {
            self.add(name, texts.join(" and ").into());
        }
    }

    /// Returns Jinja that only the apply can render, and lists the settings that it reads beside it.
    fn as_written(&mut self, node: &Node, syntax: Syntax) -> Value {
        if node.span.source().is_secret() {
            return HIDDEN.into();
        }
        for name in words_in_jinja(node, syntax) {
            let renderer = self.renderer;
            let read = || {
                let is_setting = matches!(renderer.variable(&name), Ok(Some((_, Some(_)))));
                is_setting.then(|| renderer.expression(&Node::from_text(&name, node.span.clone())))
            };
            if let (Some(Ok(value)), false) = renderer.watching_for_secrets(read)
                && !value.is_object()
            {
                self.add(&format!("{{{{ {name} }}}}"), value);
            }
        }
        node.to_value()
    }
}

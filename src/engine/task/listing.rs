//! Lists in a plan the arguments and keywords that a task's summary and diffs leave out, so that
//! two inputs which lead to different applies give different plans.

use std::sync::Arc;

use serde_json::{Map, Value};

use crate::engine::task::TaskRun;
use crate::engine::task::validate::words_in_jinja;
use crate::engine::{Detail, Mode, Place, Status};
use crate::host::Action;
use crate::host::files::{Archive, Content, FileOp, is_private};
use crate::host::images::ImageOp;
use crate::modules::{Argument, Decision, Diff, Listing, hide_secrets_in};
use crate::render::jinja::{self, Syntax};
use crate::render::{RenderError, Renderer};
use crate::secrets::{HIDDEN, holds_a_secret};
use crate::source::inputs::{self, PathKind};
use crate::source::privacy::Privacy;
use crate::source::{Node, NodeKind, sha256};

/// Whether the text that a task puts into a file may be listed, where there is no diff to show it.
#[derive(Clone, Copy, PartialEq)]
pub enum FileText {
    Listed,
    /// The file may be private, or a diff shows the text.
    LeftOut,
}

struct List<'a> {
    renderer: &'a Renderer,
    values: Map<String, Value>,
}

impl TaskRun<'_> {
    pub(crate) fn list_arguments(&self, detail: &mut Detail, text: FileText, renderer: &Renderer) {
        let is_undecided = detail.status == Status::Unknown && !detail.is_pending;
        if !matches!(self.run.mode, Mode::Plan(_))
            || self.task.module.is_local()
            || detail.failure.is_some()
            || !detail.is_pending && !is_undecided
        {
            return;
        }
        let mut list = List { renderer, values: Map::new() };
        let has_decision = !is_undecided || !detail.diffs.is_empty();
        for argument in &self.task.arguments {
            if has_decision {
                self.list_if_not_shown(&mut list, argument, detail);
            } else if !self.task.module.is_file_text(argument.param)
                || text == FileText::Listed && !self.may_write_a_private_file(renderer)
            {
                list.argument(argument);
            }
        }
        if !has_decision && self.awaited_fetch().is_none() {
            list.add("src_sha256", self.source_digest(renderer).into());
        }
        if is_undecided {
            self.list_open_questions(&mut list);
        }
        self.list_keywords(&mut list, detail);
        list.values.extend(detail.arguments.take().map(Arc::unwrap_or_clone).unwrap_or_default());
        detail.arguments = (!list.values.is_empty()).then(|| Arc::new(list.values));
    }

    fn list_if_not_shown(&self, list: &mut List<'_>, argument: &Argument, detail: &Detail) {
        let is_hidden = |diff: &Diff| matches!(diff, Diff::Hidden { .. });
        let listing = self.task.module.listing(argument.param);
        let is_wanted = match listing {
            Listing::Always | Listing::NodeName => true,
            Listing::IfDiffIsHidden => detail.diffs.iter().any(is_hidden),
            Listing::Never => false,
        };
        if !is_wanted {
            return;
        }
        list.argument(argument);
        let Some(Value::String(value)) = list.values.get(&argument.name) else { return };
        let is_repeated = match listing {
            Listing::NodeName => {
                let last = self.run.seen_arguments.swap_node_name(self.host, value);
                last.as_deref().unwrap_or(list.renderer.host_name()) == value
            }
            _ => argument.name == "url" && detail.summary.split(' ').any(|word| word == value),
        };
        if is_repeated {
            list.values.shift_remove(&argument.name);
        }
    }

    /// The start of the SHA-256 of the file or template that an undecided task will send.
    fn source_digest(&self, renderer: &Renderer) -> Option<String> {
        let source = self.task.arguments.iter().find(|argument| argument.name == "src")?;
        let (subfolder, names) = self.files_named_by(source, renderer)?;
        let path = self.task.files.locate(subfolder, names.first()?).ok()?;
        let is_public = inputs::kind(&path)
            .is_some_and(|it| matches!(it, PathKind::File | PathKind::Executable))
            && Privacy::of(&path) == Privacy::Public
            && !self.is_secret()
            && !self.may_write_a_private_file(renderer);
        let has_no_secret = |bytes: &Vec<u8>| !holds_a_secret(&String::from_utf8_lossy(bytes));
        let digest = match subfolder {
            _ if !is_public => return None,
            _ if inputs::is_large(&path) => self.task.files.content(names.first()?).ok()?.digest(),
            "templates" => sha256(&inputs::read(&path).ok().filter(has_no_secret)?),
            _ => {
                let bytes = inputs::open(&inputs::on_disk(&path)).and_then(inputs::read_to_limit);
                sha256(&bytes.ok().filter(has_no_secret)?)
            }
        };
        Some(format!("{digest:.12}"))
    }

    /// Only a mode in octal that lets others read is taken to be public.
    fn may_write_a_private_file(&self, renderer: &Renderer) -> bool {
        let mode = self.task.arguments.iter().find(|argument| argument.name == "mode");
        mode.is_some_and(|mode| match mode.render(renderer) {
            Ok(None) => false,
            Ok(Some(mode)) => {
                u32::from_str_radix(&jinja::to_text(&mode), 8).map_or(true, is_private)
            }
            Err(_) => true,
        })
    }

    /// The loop and the conditions that only the apply can evaluate.
    fn list_open_questions(&self, list: &mut List<'_>) {
        let is_unknown = |result| matches!(result, Err(RenderError::Unknown(_)));
        if let Some(repeat) = &self.task.repeat
            && is_unknown(self.renderer.node(&repeat.items))
        {
            let written = list.as_written(&repeat.items, Syntax::Template);
            list.add("loop", written);
        }
        let mut open = Vec::new();
        for (scope, conditions) in &self.task.settings.when {
            let renderer = list.renderer.in_scope(scope);
            open.extend(conditions.iter().filter(|it| is_unknown(renderer.expression(it))));
        }
        list.conditions("when", open);
    }

    fn list_keywords(&self, list: &mut List<'_>, detail: &Detail) {
        let (task, settings) = (self.task, &self.task.settings);
        let is_on_the_host = detail.deeds.iter().any(|deed| deed.on == Place::Host);
        if is_on_the_host || detail.status == Status::Unknown {
            let target = self.run.target(self.host, settings, list.renderer).ok();
            let user = target
                .zip(self.run.mode.fleet())
                .and_then(|(it, fleet)| fleet.machine(&it.destination).user(&it.run_as));
            if let Some(user) = user.filter(|user| user != "root") {
                list.add("run_as", user.into());
            }
            let mut environment = Map::new();
            for node in &settings.environment {
                match list.value(node) {
                    Value::Object(variables) => environment.extend(variables),
                    Value::Null => {}
                    other => drop(environment.insert(format!("({})", environment.len()), other)),
                }
            }
            if !environment.is_empty() {
                list.add("environment", environment.into());
            }
        }
        let retry = task.retry.as_ref();
        for (name, node) in [
            ("task_timeout", settings.timeout.as_ref()),
            ("retries", retry.and_then(|retry| retry.retries.as_ref())),
            ("retry_delay", retry.and_then(|retry| retry.delay.as_ref())),
        ] {
            let value = node.map(|node| list.value(node));
            list.add(name, value.unwrap_or_default());
        }
        list.conditions("until", retry.iter().flat_map(|retry| &retry.until));
        list.conditions("failed_when", &task.failed_when);
        // The task's status already shows a fixed `changed_when`.
        list.conditions(
            "changed_when",
            task.changed_when.iter().filter(|it| it.as_text().is_some()),
        );
        if self.ignores_errors() {
            list.add("ignore_errors", true.into());
        }
    }

    /// The start of the SHA-256 of each archive and binary file that is sent, which no diff shows.
    /// A digest would let a reader test guesses, so there is none of a private file or a secret.
    pub(crate) fn digests(&self, decision: &Decision) -> Option<Arc<Map<String, Value>>> {
        if self.is_secret()
            || self.has_met_a_private_file()
            || !self.renderer.reads().secrets.is_empty()
        {
            return None;
        }
        let has_lines = |path: &str| {
            decision
                .diffs
                .iter()
                .any(|it| matches!(it, Diff::Text { subject, .. } if subject == path))
        };
        let may_hold_a_secret = |content: &Content| match content {
            Content::Bytes(bytes) => std::str::from_utf8(bytes).is_ok_and(holds_a_secret),
            Content::Large(_) => false,
        };
        // A module that leaves a file's diff out, as for a list of keys, shows the change otherwise.
        let is_copy = self.task.module.edits_a_file();
        let digest = |action: &Action| match action {
            Action::File(file) => match &file.op {
                FileOp::Write { content, .. }
                    if is_copy && !has_lines(file.path.as_str()) && !may_hold_a_secret(content) =>
                {
                    Some(content.digest())
                }
                _ => None,
            },
            Action::Extract(extract) => match &extract.archive {
                Archive::Sent(content, _) => Some(content.digest()),
                Archive::OnHost(_) => None,
            },
            Action::Image(change) => match &change.op {
                ImageOp::Import { archive, .. } => Some(archive.digest()),
                ImageOp::Pull { .. } => None,
            },
            _ => action.content_digest(),
        };
        let digests = decision.actions.iter().filter_map(digest).map(|it| format!("{it:.12}"));
        let digests = digests.collect::<Vec<_>>().join(",");
        (!digests.is_empty())
            .then(|| Arc::new(Map::from_iter([("content_sha256".to_owned(), digests.into())])))
    }
}

impl List<'_> {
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

    /// A map goes entry by entry, so that a secret or an unknown value does not hide the others.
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

    /// Jinja that only the apply can render. The settings that it reads are listed beside it.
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

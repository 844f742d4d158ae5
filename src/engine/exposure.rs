//! Tells the run's record of secrets what a task has read, and what it has left where.

use std::path::PathBuf;

use super::Detail;
use super::attempt::Attempt;
use super::task::TaskRun;
use crate::host::Action;
use crate::host::files::{FileOp, Found, is_private};
use crate::modules::{Argument, Decision};
use crate::render::{Renderer, is_literal, jinja};
use crate::source::inputs;

/// The arguments that carry what a task writes, as against where and how.
const PAYLOADS: [&str; 5] = ["content", "line", "block", "stdin", "replace"];

#[derive(Default)]
pub struct Exposure {
    /// On the controller.
    inputs: Vec<PathBuf>,
    /// On the host.
    files: Vec<String>,
    has_private_file: bool,
}

impl TaskRun<'_> {
    pub(super) fn watching_inputs<T>(&self, render: impl FnOnce() -> T) -> T {
        let (rendered, paths) = inputs::watch(render);
        self.exposure.borrow_mut().inputs.extend(paths);
        rendered
    }

    pub(super) fn note_files(&self, opened: Vec<Found>, decision: Option<&Decision>) {
        let modes = opened.iter().map(|it| (&it.path, it.entry.as_ref().map(|it| &it.attributes)));
        let actions = decision.iter().flat_map(|decision| &decision.actions);
        let written = actions.filter_map(|action| match action {
            Action::File(file) => match &file.op {
                FileOp::Write { attributes, .. } => Some((&file.path, Some(attributes))),
                _ => None,
            },
            _ => None,
        });
        let mut exposure = self.exposure.borrow_mut();
        for (path, attributes) in modes.chain(written) {
            exposure.files.push(path.to_string());
            exposure.has_private_file |= attributes.is_some_and(|it| is_private(it.mode));
        }
    }

    /// Takes out of a secret task's details what could tell of the secret. Where that is only in
    /// what the task writes, the reviewer still sees where it writes, and a failure its cause.
    pub(super) fn hide(&self, details: &mut [Detail]) {
        let renderer = Renderer::new(&self.run.variables, self.host, &self.task.settings.scope);
        let is_payload = |it: &&Argument| it.param.secret || PAYLOADS.contains(&it.name.as_str());
        let mut others = self.task.arguments.iter().filter(|argument| !is_payload(argument));
        let is_only_payload = !self.has_no_log()
            && !self.task.module.is_local()
            && self.task.repeat.is_none()
            && others.all(|argument| argument.render(&renderer).is_ok())
            && !renderer.reads().secret;
        for detail in details {
            let is_mistake = detail.failure.as_ref().is_some_and(|it| it.input.is_some());
            if is_only_payload
                && detail.reply.as_ref().is_none_or(|_| !self.runs_a_program())
                && !is_mistake
            {
                detail.hide_content();
            } else {
                detail.hide(self.has_no_log());
            }
        }
    }

    /// Such a program may print the secret in some other form.
    fn runs_a_program(&self) -> bool {
        self.task.arguments.iter().any(|it| ["cmd", "argv", "validate"].contains(&it.name.as_str()))
    }

    pub(super) fn note_secrets(&self, attempts: &[Attempt]) {
        let (has_no_log, is_secret) = (self.has_no_log(), self.is_secret());
        let (exposure, mut known) = (self.exposure.take(), self.run.secrets.borrow_mut());
        let definitions = std::mem::take(&mut self.renderer.reads().definitions);
        definitions.iter().for_each(|(name, node)| known.note(name, node, has_no_log));
        if is_secret {
            // Another task's diff of such a file would show the secret in its context.
            known.files.extend(exposure.files);
        }
        let own = self.task.arguments.iter().filter(|argument| is_literal(&argument.node));
        let own: Vec<String> = own
            .filter(|it| it.param.secret || has_no_log && PAYLOADS.contains(&it.name.as_str()))
            .map(|argument| jinja::to_text(&argument.node.to_value()))
            .collect();
        if has_no_log || exposure.has_private_file || !own.is_empty() {
            known.private_names.extend(definitions.iter().map(|(name, _)| name.clone()));
            let spans = definitions.iter().map(|(_, it)| &it.span).chain([&self.task.module_span]);
            known
                .sources
                .extend(spans.map(|span| span.source().name().into()).chain(exposure.inputs));
        }
        // A command under `no_log` may make a password.
        let replies = attempts.iter().filter_map(|attempt| attempt.detail.reply.as_ref());
        let printed = replies.filter(|_| has_no_log).map(|reply| reply.text().into_owned());
        for text in printed.chain(own) {
            if text.trim().len() >= 8 && !text.trim().contains(char::is_whitespace) {
                known.add(&text);
            }
        }
    }
}

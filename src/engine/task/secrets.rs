//! Tells the run's record of secrets what a task has read, and what it has left where.

use std::collections::HashSet;
use std::path::PathBuf;

use crate::engine::Detail;
use crate::engine::task::TaskRun;
use crate::engine::task::attempt::Attempt;
use crate::host::command::CommandAction;
use crate::host::files::{FileOp, Found, Kind, RealPath, is_private};
use crate::host::{Action, Effect};
use crate::modules::{Argument, Decision};
use crate::render::{Renderer, is_literal, jinja};
use crate::secrets::{holds_a_secret, is_secret_name, secrets_in};
use crate::source::inputs;
use crate::step::StepId;

/// The arguments that carry what a task writes, as against where and how.
const PAYLOADS: [&str; 5] = ["content", "line", "block", "stdin", "replace"];

#[derive(Default)]
pub struct Exposure {
    /// On the controller.
    inputs: Vec<PathBuf>,
    /// The `fetch` that has yet to write one of those inputs.
    awaited_fetch: Option<StepId>,
    /// On the host.
    files: Vec<String>,
    has_private_file: bool,
    /// It has read out a file that no diff may show.
    has_secret_result: bool,
}

impl TaskRun<'_> {
    pub(crate) fn watching_inputs<T>(&self, render: impl FnOnce() -> T) -> T {
        let (rendered, paths) = inputs::watch(render);
        let mut exposure = self.exposure.borrow_mut();
        let writer = self.run.fetched.writer_of(&paths, self.position);
        exposure.awaited_fetch = exposure.awaited_fetch.max(writer);
        self.renderer.reads().other_hosts |=
            self.run.fetched.must_wait_for_other_hosts(self.position, !paths.is_empty());
        exposure.inputs.extend(paths);
        rendered
    }

    /// In a plan, the `fetch` that would change a file which this task has read on the controller.
    pub(super) fn awaited_fetch(&self) -> Option<StepId> {
        self.exposure.borrow().awaited_fetch
    }

    pub(crate) fn note_files(&self, opened: Vec<Found>, decision: Option<&Decision>) {
        let read = opened.iter().map(|it| (&it.path, it.is_private()));
        let actions = decision.iter().flat_map(|decision| &decision.actions);
        let written = actions.clone().filter_map(|action| match action {
            Action::File(file) => match &file.op {
                FileOp::Write { attributes, .. } => Some((&file.path, is_private(attributes.mode))),
                _ => None,
            },
            _ => None,
        });
        let mut exposure = self.exposure.borrow_mut();
        for (path, is_private) in read.chain(written) {
            exposure.files.push(path.to_string());
            exposure.has_private_file |= is_private;
        }
        let known = &mut self.run.secrets.borrow_mut();
        let hides_private = !self.run.job.settings.show_private_diffs;
        if decision.is_some_and(|decision| decision.result.contains_key("content")) {
            exposure.has_secret_result |= exposure.files.iter().any(|it| known.has_file(it))
                || exposure.has_private_file && hides_private;
        }
        let private: HashSet<&RealPath> =
            opened.iter().filter(|it| it.is_private()).map(|it| &it.path).collect();
        for action in actions {
            let Action::File(file) = action else { continue };
            let path = file.path.to_string();
            // A plan runs before anyone has agreed to open a file, so it must not show one that
            // only its own earlier tasks would open.
            let mode = file.before.as_ref().map(|it| (&it.kind, it.attributes.mode));
            match (mode, &file.op) {
                (_, FileOp::Copy { from, .. } | FileOp::HardLink { from, .. })
                    if known.files.contains(from.as_str()) =>
                {
                    known.files.insert(path)
                }
                (Some((Kind::Directory, was)), FileOp::SetAttributes(now))
                    if hides_private && was & 0o001 < now.mode & 0o001 =>
                {
                    known.directories.insert(path)
                }
                (Some((Kind::File, was)), _) if hides_private && is_private(was) => {
                    known.private_files.insert(path)
                }
                (_, FileOp::Copy { from, .. } | FileOp::HardLink { from, .. })
                    if known.has_file(from.as_str()) || hides_private && private.contains(from) =>
                {
                    known.private_files.insert(path)
                }
                _ => false,
            };
        }
    }

    pub(crate) fn has_secret_result(&self) -> bool {
        self.is_secret() || self.exposure.borrow().has_secret_result
    }

    pub(crate) fn has_met_a_private_file(&self) -> bool {
        self.exposure.borrow().has_private_file
    }

    /// Whether it would write a private file, even if it never gets as far as the host.
    fn asks_for_privacy(&self, exposure: &Exposure) -> bool {
        let arguments = &self.task.arguments;
        let writes = !exposure.inputs.is_empty()
            || arguments.iter().any(|argument| PAYLOADS.contains(&argument.name.as_str()));
        let mode = arguments.iter().find(|argument| writes && argument.name == "mode");
        mode.is_some_and(|mode| {
            let renderer = Renderer::new(&self.run.variables, self.host, &self.task.settings.scope);
            let Ok(Some(mode)) = mode.render(&renderer) else { return false };
            let mode = jinja::to_text(&mode);
            // `u=rw` leaves the rest to the host, and `go=` does not.
            let shuts_out = |part: &str| part.ends_with("o=") || part.contains("o-r");
            u32::from_str_radix(&mode, 8)
                .map_or_else(|_| mode.split(',').any(shuts_out), is_private)
        })
    }

    /// Takes out of a secret task's details what could tell of the secret. Where that is only in
    /// what the task writes, the reviewer still sees where it writes, and a failure its cause.
    pub(crate) fn hide(&self, details: &mut [Detail]) {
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
                // A plan lists each argument only after it has checked that one for secrets.
                let listed = detail.arguments.take().filter(|_| self.run.mode.fleet().is_some());
                detail.hide_content();
                detail.arguments = listed;
            } else {
                detail.hide(self.has_no_log());
            }
        }
    }

    /// Whether a command's text must be kept out of the host's process list.
    pub(crate) fn may_hold_a_secret(&self, command: &CommandAction) -> bool {
        self.is_secret()
            || !self.renderer.reads().secrets.is_empty()
            || holds_a_secret(&command.describe())
    }

    /// Such a program may print the secret in some other form.
    fn runs_a_program(&self) -> bool {
        self.task.arguments.iter().any(|it| ["cmd", "argv", "validate"].contains(&it.name.as_str()))
    }

    pub(crate) fn note_secrets(&self, attempts: &[Attempt]) {
        let (has_no_log, is_secret) = (self.has_no_log(), self.is_secret());
        let (exposure, mut known) = (self.exposure.take(), self.run.secrets.borrow_mut());
        let definitions = std::mem::take(&mut self.renderer.reads().definitions);
        definitions.iter().for_each(|(name, node)| known.note(name, node, has_no_log));
        let met = std::mem::take(&mut *self.run.variables.secrets_met());
        met.iter().chain(&self.renderer.reads().secrets).for_each(|it| known.add(it));
        for result in attempts.iter().filter_map(|attempt| attempt.result.as_ref()) {
            let set = result.get("ansible_facts").filter(|_| self.task.module.name() == "set_fact");
            set.iter().flat_map(|it| secrets_in(it, false)).for_each(|it| known.add(&it));
            let stat = |key| result.get("stat")?.get(key)?.as_str();
            if stat("path").is_some_and(|path| known.files.contains(path)) {
                known.add(stat("checksum").unwrap_or_default());
            }
        }
        let is_private = exposure.has_private_file || self.asks_for_privacy(&exposure);
        if is_secret {
            // Another task's diff of such a file would show the secret in its context.
            known.files.extend(exposure.files);
        }
        let own = self.task.arguments.iter().filter(|argument| is_literal(&argument.node));
        let own: Vec<String> = own
            .filter(|it| it.param.secret || has_no_log && PAYLOADS.contains(&it.name.as_str()))
            .map(|argument| jinja::to_text(&argument.node.to_value()))
            .collect();
        if has_no_log || is_private || !own.is_empty() {
            known.private_names.extend(definitions.iter().map(|(name, _)| name.clone()));
            let spans = definitions.iter().map(|(_, it)| &it.span).chain([&self.task.module_span]);
            known
                .sources
                .extend(spans.map(|span| span.source().name().into()).chain(exposure.inputs));
        }
        // A command may make a password.
        let makes_one = has_no_log || self.task.register.as_deref().is_some_and(is_secret_name);
        let replies = attempts.iter().filter_map(|attempt| attempt.detail.reply.as_ref());
        let printed = replies.filter(|_| makes_one).map(|reply| reply.text().into_owned());
        for text in printed.chain(own) {
            if text.trim().len() >= 8 && !text.trim().contains(char::is_whitespace) {
                known.add(&text);
            }
        }
    }
}

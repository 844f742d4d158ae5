//! Keeps a task's secrets out of its record, and adds them to those that the run knows.

use super::attempt::Attempt;
use super::files_used::FilesUsed;
use super::task_run::TaskRun;
use crate::engine::outcome::record::Detail;
use crate::host::files::is_private;
use crate::modules::{Argument, ModuleKind};
use crate::playbook::Task;
use crate::render::{is_literal, jinja};
use crate::secrets::{is_secret_name, secrets_in};

/// The arguments that carry what a task writes, as against where and how it writes.
const PAYLOADS: [&str; 5] = ["content", "line", "block", "stdin", "replace"];

fn is_payload(argument: &Argument) -> bool {
    PAYLOADS.contains(&argument.name.as_str())
}

/// Removes from a secret task's details all that could reveal the secret. If that is only in what
/// the task writes, the reviewer still sees where it writes, and a failure keeps its cause.
pub fn hide(task: &TaskRun<'_>, details: &mut [Detail]) {
    let (definition, renderer) = (task.definition, task.fresh_renderer());
    let mut others = definition.arguments.iter().filter(|it| !it.param.secret && !is_payload(it));
    let is_only_in_payload = !task.has_no_log()
        && !definition.module.is_local()
        && definition.repeat.is_none()
        && others.all(|argument| argument.render(&renderer).is_ok())
        && !renderer.reads().secret;
    for detail in details {
        let may_print_it = detail.reply.is_some() && runs_a_program(definition);
        if is_only_in_payload && !may_print_it && !detail.has_input_error() {
            // A plan lists each argument only after it has checked that one for secrets.
            let listed = detail.arguments.take().filter(|_| !task.run.mode.is_offline());
            detail.hide_content();
            detail.arguments = listed;
        } else {
            detail.hide(task.has_no_log());
        }
    }
}

/// Such a program may print the secret in a form that the mask does not know.
fn runs_a_program(task: &Task) -> bool {
    task.arguments.iter().any(|it| ["cmd", "argv", "validate"].contains(&it.name.as_str()))
}

/// Tells the run which secrets a finished task has read, and in which files it has left them.
pub fn remember(task: &TaskRun<'_>, attempts: &[Attempt]) {
    attempts.iter().for_each(|attempt| remember_facts(task, attempt));
    let (definition, has_no_log, is_secret) =
        (task.definition, task.has_no_log(), task.is_secret());
    let (files, mut known) = (task.files.take(), task.context.recorder.secrets.borrow_mut());
    let variables = std::mem::take(&mut task.renderer.reads().definitions);
    variables.iter().for_each(|(name, node)| known.note(name, node, has_no_log));
    let met = std::mem::take(&mut *task.context.variables.secrets_met());
    met.iter().chain(&task.renderer.reads().secrets).for_each(|it| known.add(it));
    for result in attempts.iter().filter_map(|attempt| attempt.result.as_ref()) {
        let stat = |key| result.get("stat")?.get(key)?.as_str();
        if stat("path").is_some_and(|path| known.files.contains(path)) {
            known.add(stat("checksum").unwrap_or_default());
        }
    }
    let is_private = files.has_private_file || would_write_a_private_file(task, &files);
    if is_secret {
        // Another task's diff of such a file would show the secret in its context.
        known.files.extend(files.on_host);
    }
    let literals: Vec<String> = (definition.arguments.iter())
        .filter(|it| is_literal(&it.node) && (it.param.secret || has_no_log && is_payload(it)))
        .map(|argument| jinja::to_text(&argument.node.to_value()))
        .collect();
    if has_no_log || is_private || !literals.is_empty() {
        known.private_names.extend(variables.iter().map(|(name, _)| name.clone()));
        let spans = variables.iter().map(|(_, it)| &it.span).chain([&definition.module_span]);
        let sources = spans.map(|span| span.source().name().into());
        known.sources.extend(sources.chain(files.on_controller));
    }
    // A command may generate a password.
    let prints_one = has_no_log || definition.register.as_deref().is_some_and(is_secret_name);
    let replies = attempts.iter().filter_map(|attempt| attempt.detail.reply.as_ref());
    let printed = replies.filter(|_| prints_one).map(|reply| reply.text().into_owned());
    for text in printed.chain(literals) {
        if text.trim().len() >= 8 && !text.trim().contains(char::is_whitespace) {
            known.add(&text);
        }
    }
}

/// Tells the run of the secrets that an item of `set_fact` has set.
pub fn remember_facts(task: &TaskRun<'_>, attempt: &Attempt) {
    let result =
        attempt.result.as_ref().filter(|_| task.definition.module.kind == ModuleKind::SetFact);
    let found = result.and_then(|it| it.get("ansible_facts")).map(|it| secrets_in(it, false));
    found.iter().flatten().for_each(|it| task.context.recorder.secrets.borrow_mut().add(it));
}

/// This goes by the `mode` argument, since the task may never get as far as the host.
fn would_write_a_private_file(task: &TaskRun<'_>, files: &FilesUsed) -> bool {
    let arguments = &task.definition.arguments;
    let writes = !files.on_controller.is_empty() || arguments.iter().any(is_payload);
    let mode = arguments.iter().find(|argument| writes && argument.name == "mode");
    mode.is_some_and(|mode| {
        let Ok(Some(mode)) = mode.render(&task.fresh_renderer()) else { return false };
        let mode = jinja::to_text(&mode);
        // `u=rw` leaves the rest to the host, and `go=` does not.
        let denies_others = |part: &str| part.ends_with("o=") || part.contains("o-r");
        u32::from_str_radix(&mode, 8)
            .map_or_else(|_| mode.split(',').any(denies_others), is_private)
    })
}

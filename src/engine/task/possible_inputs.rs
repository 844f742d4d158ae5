//! Makes a plan that will be reviewed record what its uncertain tasks may read in the apply.

use std::collections::BTreeSet;

use serde_json::Value;

use super::attempt::Attempt;
use super::consent;
use super::task_run::TaskRun;
use crate::inventory::program;
use crate::modules::{Argument, FileParam, Type};
use crate::playbook::Task;
use crate::render::jinja::Syntax;
use crate::render::{PossibleReads, Renderer, texts_in};
use crate::source::{Node, as_bool, inputs};

pub fn record(task: &TaskRun<'_>, attempt: &mut Attempt, renderer: &Renderer) {
    if !task.is_reviewed_plan() {
        return;
    }
    let is_certain = attempt.waits_for.is_none()
        && attempt.result.is_some()
        && renderer.reads().expected_after.is_none();
    inputs::take_refused();
    let possible = match is_certain {
        true => PossibleReads::default(),
        false => task.noting_files(|| possible_reads(task.definition, renderer)),
    };
    let refused = inputs::take_refused();
    if !refused.is_empty() {
        *attempt = Attempt::stopped(consent::unrecorded_inputs(task, &refused).into());
    }
    // An inventory program runs again for the apply, so no file of the plan has its output.
    let reads = renderer.reads();
    let printed: BTreeSet<String> = (reads.definitions.iter().chain(&possible.definitions))
        .filter(|(_, node)| program::has_printed(node.span.source()))
        .map(|(name, node)| format!("{name}={}", node.to_value()))
        .collect();
    attempt.detail.inputs.extend(printed);
    attempt.detail.inputs.extend(possible.has_whole_inventory.then(program::digest).flatten());
}

fn possible_reads(task: &Task, renderer: &Renderer) -> PossibleReads {
    let mut possible = PossibleReads::default();
    for argument in &task.arguments {
        let is_expression = argument.param.kind == Type::Expressions;
        let syntax = if is_expression { Syntax::Expression } else { Syntax::Template };
        possible.of_value(renderer, &argument.node, syntax);
        if let Some((subfolder, names)) = files_named_by(task, argument, renderer) {
            possible.of_files(renderer, &task.files, subfolder, &names);
        }
    }
    let settings = &task.settings;
    let values = settings.environment.iter().chain(&settings.delegate_to);
    for node in values.chain(task.repeat.as_ref().map(|repeat| &repeat.items)) {
        possible.of_value(renderer, node, Syntax::Template);
    }
    for (scope, conditions) in &settings.when {
        for condition in conditions {
            possible.of_value(&renderer.in_scope(scope), condition, Syntax::Expression);
        }
    }
    let until = task.retry.iter().flat_map(|retry| &retry.until);
    for condition in task.changed_when.iter().chain(&task.failed_when).chain(until) {
        possible.of_value(renderer, condition, Syntax::Expression);
    }
    possible
}

/// Returns the controller's files that an argument names: the folder in which they are looked for
/// first, and their names, which may have wildcards.
pub fn files_named_by(
    task: &Task,
    argument: &Argument,
    renderer: &Renderer,
) -> Option<(&'static str, Vec<String>)> {
    let files = argument.param.local_files?;
    let is_false = |node: &Node| {
        renderer.value_or_guess(node).is_some_and(|value| as_bool(&value) == Some(false))
    };
    let remote_src = task.arguments.iter().find(|it| it.name == "remote_src");
    if remote_src.is_some_and(|argument| !is_false(&argument.node)) {
        return None;
    }
    let value = renderer.value_or_guess(&argument.node)?;
    Some(match files {
        FileParam::Files => ("files", texts_in(&value)),
        FileParam::FilesUnder(key) => {
            let entries = value.as_array().into_iter().flatten();
            ("files", texts_in(&entries.filter_map(|it| it.get(key)).cloned().collect::<Value>()))
        }
        FileParam::FirstWord => {
            ("files", vec![crate::modules::split_first_word(value.as_str()?)?.0])
        }
        FileParam::Template => ("templates", texts_in(&value)),
        FileParam::Variables => ("vars", texts_in(&value)),
    })
}

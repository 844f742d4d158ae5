//! Finds the invalid values of a task that an offline run or a plan cannot decide, so that the run
//! is refused before its first change and not when it comes to that task.

use serde_json::Value;

use super::attempt::Attempt;
use super::task_run::TaskRun;
use crate::engine::job::keywords;
use crate::engine::outcome::record::Status;
use crate::modules::{Argument, ModuleKind, Partial};
use crate::playbook::Task;
use crate::render::jinja::Syntax;
use crate::render::{RenderError, Renderer, is_literal};
use crate::source::{InputError, Node};

/// How certain it is that the task runs.
enum Runs<'a> {
    Surely,
    /// These conditions cannot be evaluated yet.
    Perhaps(Vec<&'a Node>),
}

/// Turns an unknown result into a failure if the task has an invalid value. `may_not_run` is for
/// a task whose loop may turn out to be empty.
pub fn check(
    task: &TaskRun<'_>,
    attempt: Attempt,
    renderer: &Renderer,
    may_not_run: bool,
) -> Attempt {
    let (definition, settings) = (task.definition, &task.definition.settings);
    if attempt.detail.status != Status::Unknown
        || settings.is_speculative && settings.undecided_by(renderer).is_some()
    {
        return attempt;
    }
    // Such a task waits only for its own result, so its module has already checked the arguments.
    let is_built = attempt.waits_for == Some(task.step);
    if is_built && definition.retry.is_none() {
        return attempt;
    }
    let is_handler = task.position != task.step;
    let runs = match settings.first_false(renderer) {
        Ok(Some(_)) => return attempt,
        Ok(None) if !may_not_run && !is_handler => Runs::Surely,
        _ => Runs::Perhaps(unknown_conditions(definition, renderer)),
    };
    let error = invalid_keyword(definition, renderer, &runs)
        .or_else(|| task.noting_files(|| invalid_argument(definition, renderer, &runs)))
        .filter(|_| task.awaited_fetch().is_none());
    error.map_or(attempt, |error| Attempt::stopped(error.into()))
}

fn unknown_conditions<'a>(task: &'a Task, renderer: &Renderer) -> Vec<&'a Node> {
    let unknown = task.settings.when.iter().flat_map(|(scope, conditions)| {
        let renderer = renderer.in_scope(scope);
        conditions.iter().filter(move |condition| renderer.expression(condition).is_err())
    });
    unknown.collect()
}

fn invalid_keyword(task: &Task, renderer: &Renderer, runs: &Runs<'_>) -> Option<InputError> {
    let (settings, retry) = (&task.settings, task.retry.as_ref());
    let numbers = [
        ("timeout", settings.timeout.as_ref()),
        ("retries", retry.and_then(|retry| retry.retries.as_ref())),
        ("delay", retry.and_then(|retry| retry.delay.as_ref())),
    ];
    let numbers = numbers.into_iter().filter_map(|(name, node)| {
        Some((node?, keywords::whole_number(name, node, renderer).err()?))
    });
    let environments = (settings.environment.iter())
        .filter_map(|node| Some((node, keywords::exports(node, renderer).err()?)));
    numbers.chain(environments).find_map(|(node, error)| match error {
        RenderError::Invalid(error) if runs.counts(node, renderer) => Some(error),
        _ => None,
    })
}

fn invalid_argument(task: &Task, renderer: &Renderer, runs: &Runs<'_>) -> Option<InputError> {
    let counts = |argument: &Argument| {
        let may_suit_other_hosts = argument.param.local_files.is_some()
            || task.module.kind == ModuleKind::Packages && !is_literal(&argument.node);
        (matches!(runs, Runs::Surely) || !may_suit_other_hosts)
            && runs.counts(&argument.node, renderer)
    };
    let (mut known, mut unknown) = (Vec::new(), Vec::new());
    for argument in &task.arguments {
        match argument.render(renderer) {
            Ok(value) => known.extend(value.map(|value| (argument, value))),
            Err(RenderError::Invalid(error)) if counts(argument) => return Some(error),
            Err(_) => unknown.push(argument),
        }
    }
    let (module, span, files) = (task.module, &task.module_span, &*task.files);
    match (Partial { module, span, renderer, files, known, unknown }).error()? {
        (error, Some(argument)) if counts(argument) => {
            let blamed = renderer.blaming_setting(&argument.node, || {
                renderer.node(&argument.node).and(Err::<(), _>(error.into()))
            });
            match blamed {
                Err(RenderError::Invalid(error)) => Some(error),
                _ => None,
            }
        }
        (error, None) if matches!(runs, Runs::Surely) => {
            Some(if error.span.is_some() { error } else { error.at(span) })
        }
        _ => None,
    }
}

impl Runs<'_> {
    /// Whether an invalid value here is an error already. It is not if the task's conditions may be
    /// there to keep it from that value: when it is empty, or comes from a variable that they read.
    fn counts(&self, node: &Node, renderer: &Renderer) -> bool {
        let Self::Perhaps(conditions) = self else { return true };
        if is_literal(node) {
            return true;
        }
        let is_given = renderer.node(node).is_ok_and(|value| match value {
            Value::Null | Value::Bool(false) => false,
            Value::String(text) => !text.is_empty(),
            Value::Array(items) => !items.is_empty(),
            _ => true,
        });
        let own = words_in_jinja(node, Syntax::Template);
        let mut tested = conditions.iter().flat_map(|it| words_in_jinja(it, Syntax::Expression));
        is_given
            && !tested
                .any(|name| own.contains(&name) && matches!(renderer.variable(&name), Ok(Some(_))))
    }
}

/// Returns the names of the variables that a value reads, among other words.
pub fn words_in_jinja(node: &Node, syntax: Syntax) -> Vec<String> {
    let text = node.as_text().map_or_else(|| node.to_value().to_string(), str::to_owned);
    let code: Vec<&str> = match syntax {
        Syntax::Expression => vec![&text],
        Syntax::Template => text.split('{').skip(1).filter_map(|it| it.split('}').next()).collect(),
    };
    let words =
        code.iter().flat_map(|code| code.split(|it: char| !it.is_alphanumeric() && it != '_'));
    words.filter(|word| !word.is_empty()).map(str::to_owned).collect()
}

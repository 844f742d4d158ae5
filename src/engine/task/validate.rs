//! Finds the invalid values of a task that a rehearsal or a plan cannot decide, so that the run is
//! refused before its first change and not when it comes to that task.

use serde_json::Value;

use crate::engine::job::prepare;
use crate::engine::task::TaskRun;
use crate::engine::task::attempt::Attempt;
use crate::engine::{Certainty, Outcome, Status};
use crate::modules::{Argument, Partial};
use crate::render::jinja::Syntax;
use crate::render::{RenderError, Renderer, is_literal};
use crate::source::{InputError, InputErrors, Node};

/// What is a valid package or key differs between the families of hosts that a condition selects.
const FOR_ONE_FAMILY: [&str; 7] =
    ["package", "apt", "dnf", "apt_keyring", "apt_repository", "rpm_key", "yum_repository"];

/// Starts the warning about a mistake in a task that may never run.
pub(crate) const POSSIBLE_MISTAKE: &str = "if it runs, it will fail: ";

impl Outcome {
    /// Whether a plan, which knows the hosts' facts, may find a mistake where this rehearsal warns.
    pub fn has_possible_mistakes(&self) -> bool {
        let details = self.records.iter().flat_map(|record| &record.details);
        details.flat_map(|detail| &detail.warnings).any(|it| it.starts_with(POSSIBLE_MISTAKE))
    }

    /// Those of a plan that no earlier step may prevent.
    pub fn definite_mistakes(mut self) -> InputErrors {
        self.records.retain(|record| record.certainty == Certainty::Definite);
        self.mistakes()
    }
}

/// How sure it is that the task runs.
enum Runs<'a> {
    Surely,
    /// With the conditions that cannot be evaluated yet.
    Perhaps(Vec<&'a Node>),
}

impl TaskRun<'_> {
    /// `may_not_run` is for a task whose loop may turn out to be empty.
    pub(crate) fn unless_invalid(
        &self,
        attempt: Attempt,
        renderer: &Renderer,
        may_not_run: bool,
    ) -> Attempt {
        let settings = &self.task.settings;
        if attempt.detail.status != Status::Unknown
            || settings.is_speculative && settings.undecided_by(renderer).is_some()
        {
            return attempt;
        }
        let is_built = attempt.waits_for == Some(self.step);
        if is_built && self.task.retry.is_none() {
            return attempt;
        }
        let is_handler = self.position != self.step;
        let runs = match settings.first_false(renderer) {
            Ok(Some(_)) => return attempt,
            Ok(None) if !may_not_run && !is_handler => Runs::Surely,
            _ => Runs::Perhaps(self.open_conditions(renderer)),
        };
        let mistake = self
            .invalid_keyword(renderer, &runs)
            .or_else(|| self.watching_inputs(|| self.invalid_argument(renderer, &runs)))
            .filter(|_| self.awaited_fetch().is_none());
        mistake.map_or(attempt, |mistake| Attempt::stopped(mistake.into()))
    }

    fn open_conditions(&self, renderer: &Renderer) -> Vec<&Node> {
        let when = self.task.settings.when.iter();
        let open = when.flat_map(|(scope, conditions)| {
            let renderer = renderer.in_scope(scope);
            conditions.iter().filter(move |condition| renderer.expression(condition).is_err())
        });
        open.collect()
    }

    fn invalid_keyword(&self, renderer: &Renderer, runs: &Runs<'_>) -> Option<InputError> {
        let (settings, retry) = (&self.task.settings, self.task.retry.as_ref());
        let numbers = [
            ("timeout", settings.timeout.as_ref()),
            ("retries", retry.and_then(|retry| retry.retries.as_ref())),
            ("delay", retry.and_then(|retry| retry.delay.as_ref())),
        ];
        let numbers = numbers.into_iter().filter_map(|(name, node)| {
            Some((node?, prepare::whole_number(name, node, renderer).err()?))
        });
        let environments = (settings.environment.iter())
            .filter_map(|node| Some((node, prepare::exports(node, renderer).err()?)));
        numbers.chain(environments).find_map(|(node, error)| match error {
            RenderError::Invalid(error) if runs.counts(node, renderer) => Some(error),
            _ => None,
        })
    }

    fn invalid_argument(&self, renderer: &Renderer, runs: &Runs<'_>) -> Option<InputError> {
        let task = self.task;
        let counts = |argument: &Argument| {
            let may_suit_other_hosts = argument.param.local_files.is_some()
                || FOR_ONE_FAMILY.contains(&task.module.name()) && !is_literal(&argument.node);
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
        match (Partial { module, span, renderer, files, known, unknown }).mistake()? {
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
}

impl Runs<'_> {
    /// Whether an invalid value here is a mistake already. It is not if the task's conditions may be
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

/// The names of the variables that a value reads, among other words.
pub(crate) fn words_in_jinja(node: &Node, syntax: Syntax) -> Vec<String> {
    let text = node.as_text().map_or_else(|| node.to_value().to_string(), str::to_owned);
    let code: Vec<&str> = match syntax {
        Syntax::Expression => vec![&text],
        Syntax::Template => text.split('{').skip(1).filter_map(|it| it.split('}').next()).collect(),
    };
    let words =
        code.iter().flat_map(|code| code.split(|it: char| !it.is_alphanumeric() && it != '_'));
    words.filter(|word| !word.is_empty()).map(str::to_owned).collect()
}

//! Decides, for one host, which branches of an include it takes.

use crate::engine::job::context::Context;
use crate::engine::job::prepare;
use crate::engine::outcome::record::{Certainty, Detail, POSSIBLE_ERROR, Record, Status};
use crate::inventory::HostId;
use crate::playbook::{ControlStep, Include, Inherited, Iteration, StepKind};
use crate::render::{Binding, BranchCondition, Owner, RenderError, Renderer, Stored, jinja};
use crate::source::{InputError, Node, Span};
use crate::step::StepId;

/// A branch that a host takes, or may take.
pub struct Choice {
    pub number: usize,
    /// It is `None` if the loop's items are unknown.
    iteration: Option<Iteration>,
    /// The step whose result decides whether the branch is taken, if that is unknown.
    undecided_by: Option<StepId>,
}

/// Whether the host takes, or may take, each include and `rescue` that the step lies in, and no
/// `meta` task has made it leave the step out.
pub fn is_taken(context: &Context<'_>, host: HostId, step: StepId) -> bool {
    let definition = context.job.playbook.step(step);
    // A failure in a block still counts at its end, even if a `meta` task has come in between.
    let ends_block =
        matches!(definition.kind, StepKind::ControlStep { mark: ControlStep::End(_), .. });
    if !ends_block && matches!(context.variables.ending(host, step), Some(Binding::Known { .. })) {
        return false;
    }
    let settings = definition.settings();
    let mut branches = settings.into_iter().flat_map(|settings| &settings.branch_conditions);
    branches.all(|branch| context.variables.branch_taken(host, *branch).is_some())
}

pub fn record_skipped(
    context: &Context<'_>,
    host: HostId,
    step: StepId,
    include: &Include,
    renderer: &Renderer,
    why: String,
) {
    record(context, host, step, &include.settings, (Status::Skipped, certainty(renderer)), why);
}

/// Makes the host take a branch, with the variables of its iteration.
pub fn take_branch(
    context: &Context<'_>,
    host: HostId,
    step: StepId,
    include: &Include,
    renderer: &Renderer,
    Choice { number, iteration, undecided_by }: Choice,
) {
    let (variables, secret) = (&context.variables, include.settings.no_log.is_some());
    let branch = BranchCondition { decided_by: step, number };
    let set = |name: &str, value| {
        variables.set(host, step, Owner::Iteration(branch), name, Stored::Data(value))
    };
    match iteration {
        Some(iteration) => iteration
            .into_iter()
            .for_each(|(name, value)| set(&name, prepare::derived(value, renderer, secret))),
        None => include
            .repeat
            .iter()
            .flat_map(|repeat| repeat.names())
            .for_each(|name| set(&name, Binding::Unknown(undecided_by.unwrap_or(step)))),
    }
    let taken =
        undecided_by.map_or(Binding::taken(renderer.reads().expected_after), Binding::Unknown);
    variables.take_branch(host, branch, taken);
}

/// Returns the choices, and the reason to give if there is none.
pub fn choose(
    include: &Include,
    span: &Span,
    renderer: &Renderer,
) -> Result<(Vec<Choice>, String), RenderError> {
    const NO_FILE: &str = "no file fits";
    let is_false =
        |condition: &Node| format!("`{}` is false", jinja::to_text(&condition.to_value()));
    let branches = include.branches.iter().enumerate();
    let iterations = match (include.iterations(renderer), include.settings.first_false(renderer)) {
        (Ok(iterations), _) => iterations,
        (Err(_), Ok(Some(condition))) => return Ok((Vec::new(), is_false(condition))),
        (Err(RenderError::Unknown(step)), _) | (Err(_), Err(RenderError::Unknown(step))) => {
            let valid = branches.filter(|(_, branch)| branch.error.is_none());
            let choice = |(number, _)| Choice { number, iteration: None, undecided_by: Some(step) };
            return Ok((valid.map(choice).collect(), NO_FILE.into()));
        }
        (Err(error), _) => return Err(error),
    };
    let (mut choices, mut why_skipped) = (Vec::new(), "there is nothing to loop over".to_owned());
    for (index, (iteration, renderer)) in iterations.into_iter().enumerate() {
        let undecided_by = match include.settings.first_false(&renderer) {
            Ok(None) => None,
            Ok(Some(condition)) => {
                why_skipped = is_false(condition);
                continue;
            }
            Err(RenderError::Unknown(step)) => Some(step),
            Err(error) => return Err(error),
        };
        let choice = |number, undecided_by| Choice {
            number,
            iteration: Some(iteration.clone()),
            undecided_by,
        };
        let candidates =
            branches.clone().filter(|(_, branch)| include.repeats || branch.iteration == index);
        let found = include.target(&renderer).and_then(|target| {
            let found = candidates.clone().find(|(_, branch)| branch.target == target);
            let (number, branch) = found.ok_or_else(|| not_loaded(span))?;
            branch.error.clone().map_or(Ok(number), |error| Err(error.into()))
        });
        match (found, undecided_by) {
            (Ok(number), _) => choices.push(choice(number, undecided_by)),
            (Err(RenderError::Invalid(error)), Some(_)) if include.branches.is_empty() => {
                why_skipped = format!("{POSSIBLE_ERROR}{}", error.message);
            }
            (Err(RenderError::Unknown(step)), _) | (Err(_), Some(step)) => {
                let valid = candidates.filter(|(_, branch)| branch.error.is_none());
                choices.extend(valid.map(|(number, _)| choice(number, Some(step))));
                why_skipped = NO_FILE.into();
            }
            (Err(error), None) => return Err(error),
        }
    }
    Ok((choices, why_skipped))
}

fn not_loaded(span: &Span) -> InputError {
    span.error("this include needs a file, or an iteration of its loop, that could not be known before the run")
        .hint("name each file in an include of its own, with a `when`")
}

/// Ansible counts each file that a host includes as one `ok`.
pub(super) fn record_entry(
    context: &Context<'_>,
    host: HostId,
    step: StepId,
    settings: &Inherited,
    label: &str,
) {
    let renderer = context.renderer_at(host, step, settings);
    let result = match settings.undecided_by(&renderer) {
        Some(step) => (Status::Unknown, Certainty::Unknown(step)),
        None => (Status::Ok, certainty(&renderer)),
    };
    record(context, host, step, settings, result, format!("include {label}"));
}

fn certainty(renderer: &Renderer) -> Certainty {
    renderer.reads().expected_after.map_or(Certainty::Definite, Certainty::Expected)
}

fn record(
    context: &Context<'_>,
    host: HostId,
    step: StepId,
    settings: &Inherited,
    (status, certainty): (Status, Certainty),
    summary: String,
) {
    let name = context.step_name(host, step, settings);
    let detail = match summary.starts_with(POSSIBLE_ERROR) {
        true => Detail { status, warnings: vec![summary], ..Detail::default() },
        false => Detail { status, summary, ..Detail::default() },
    };
    context.recorder.record(Record { certainty, ..Record::untimed(host, step, name, detail) });
}

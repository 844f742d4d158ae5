//! Decides, for one host, which branches of an include it takes.

use crate::engine::job::context::Context;
use crate::engine::job::prepare;
use crate::engine::outcome::record::{Certainty, Detail, POSSIBLE_ERROR, Record, Status};
use crate::inventory::HostId;
use crate::playbook::{
    Branch, ControlStep, Expansion, Include, Inherited, Iteration, Loading, StepKind, Target,
};
use crate::render::{Binding, BranchCondition, Owner, RenderError, Renderer, Stored, jinja};
use crate::source::{InputError, Node};
use crate::step::StepId;

/// A branch that a host takes, or may take.
pub struct Choice {
    pub chosen: Chosen,
    /// It is `None` if the loop's items are unknown.
    iteration: Option<Iteration>,
    /// The step whose result decides whether the branch is taken, if that is unknown.
    pub undecided_by: Option<StepId>,
}

pub enum Chosen {
    /// The branch with this number was loaded before the run.
    Loaded(usize),
    Deferred(Target),
    /// Only the apply can load it. These are the targets that it may turn out to be.
    Unknown(Vec<Target>),
}

impl Choice {
    /// Returns the choice of a file that an unknown include may load.
    pub fn possibly(target: Target, undecided_by: StepId) -> Self {
        Self { chosen: Chosen::Deferred(target), iteration: None, undecided_by: Some(undecided_by) }
    }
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
    branch: BranchCondition,
    include: &Include,
    renderer: &Renderer,
    choice: &Choice,
) {
    let (variables, secret) = (&context.variables, include.settings.no_log.is_some());
    let (step, undecided_by) = (branch.decided_by, choice.undecided_by);
    let set = |name: &str, value| {
        variables.set(host, step, Owner::Iteration(branch), name, Stored::Data(value))
    };
    match choice.iteration.clone() {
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

/// Makes the host take a branch that is loaded only now, and returns its steps.
pub fn expand<'a>(
    context: &Context<'a>,
    host: HostId,
    step: StepId,
    target: &Target,
    renderer: &Renderer,
    choice: &Choice,
) -> Result<&'a Expansion, InputError> {
    let (playbook, variables) = (&context.job.playbook, &context.variables);
    let branch = target.deferred_branch(step);
    if let Some(include) = playbook.step(step).include() {
        take_branch(context, host, branch, include, renderer, choice);
    }
    let expansion = playbook.expand(branch, target, variables, host)?;
    let tasks = expansion.steps().filter_map(|(_, step)| step.task());
    variables
        .note_set_by_deferred_tasks(tasks.flat_map(|it| it.sets().chain(it.register.as_deref())));
    Ok(expansion)
}

/// Returns the choices, and the reason to give if there is none.
pub fn choose(
    include: &Include,
    step: StepId,
    renderer: &Renderer,
    is_apply: bool,
) -> Result<(Vec<Choice>, String), RenderError> {
    let is_false =
        |condition: &Node| format!("`{}` is false", jinja::to_text(&condition.to_value()));
    let (mut choices, mut why_skipped) = (Vec::new(), "there is nothing to loop over".to_owned());
    let iterations = match (include.iterations(renderer), include.settings.first_false(renderer)) {
        (Ok(all), _) => Vec::from_iter(all.into_iter().map(|(it, renderer)| (Ok(it), renderer))),
        (Err(_), Ok(Some(condition))) => return Ok((Vec::new(), is_false(condition))),
        (Err(RenderError::Unknown(step)), _) | (Err(_), Err(RenderError::Unknown(step))) => {
            vec![(Err(step), include.with_unknown_item(renderer, step))]
        }
        (Err(error), _) => return Err(error),
    };
    for (index, (iteration, renderer)) in iterations.into_iter().enumerate() {
        let undecided_by = match (&iteration, include.settings.first_false(&renderer)) {
            (_, Ok(Some(condition))) => {
                why_skipped = is_false(condition);
                continue;
            }
            (&Err(step), _) | (_, Err(RenderError::Unknown(step))) => Some(step),
            (_, Ok(None)) => None,
            (_, Err(error)) => return Err(error),
        };
        let choice = |chosen, undecided_by| Choice {
            chosen,
            iteration: iteration.clone().ok(),
            undecided_by,
        };
        let fits = |(_, branch): &(usize, &Branch)| {
            include.repeats || iteration.is_err() || branch.iteration == index
        };
        let loaded = include.branches.iter().enumerate().filter(fits);
        let has_branches = include.loading == Loading::Guessed || loaded.clone().next().is_some();
        let found = include.target(&renderer).and_then(|target| {
            match loaded.clone().find(|(_, branch)| branch.target == target) {
                Some((_, Branch { error: Some(error), .. })) => Err(error.clone().into()),
                Some((number, _)) => Ok(Chosen::Loaded(number)),
                // What ends a recursion is mostly a change that a plan does not make.
                None if !is_apply && include.is_inside(&target) => {
                    Ok(Chosen::Unknown(vec![target]))
                }
                None => Ok(Chosen::Deferred(target)),
            }
        });
        match (found, undecided_by) {
            (Ok(chosen @ Chosen::Unknown(_)), _) => {
                choices.push(choice(chosen, undecided_by.or(Some(step))))
            }
            (Ok(chosen), _) if iteration.is_ok() || !has_branches => {
                choices.push(choice(chosen, undecided_by))
            }
            (Err(RenderError::Invalid(error) | RenderError::Undefined(error)), Some(_))
                if include.branches.is_empty() =>
            {
                why_skipped = format!("{POSSIBLE_ERROR}{}", error.message);
            }
            (Err(RenderError::Unknown(step)), _) if !has_branches => {
                choices.push(choice(Chosen::Unknown(include.guesses(&renderer)), Some(step)));
            }
            (Err(RenderError::Unknown(step)), _) | (_, Some(step)) => {
                let valid = loaded.filter(|(_, branch)| branch.error.is_none());
                choices.extend(valid.map(|(number, _)| choice(Chosen::Loaded(number), Some(step))));
                why_skipped = "no file fits".into();
            }
            (found, None) => choices.push(choice(found?, None)),
        }
    }
    // A plan says once that it cannot show several iterations in a row.
    choices.dedup_by(|next, first| match (&mut first.chosen, &mut next.chosen) {
        (Chosen::Unknown(all), Chosen::Unknown(more)) => {
            all.append(more);
            true
        }
        _ => false,
    });
    // A loaded branch runs after the include's step, and so would come after a later deferred one.
    if !include.repeats && choices.iter().any(|it| !matches!(it.chosen, Chosen::Loaded(_))) {
        for choice in &mut choices {
            if let Chosen::Loaded(number) = choice.chosen {
                choice.chosen = Chosen::Deferred(include.branches[number].target.clone());
            }
        }
    }
    Ok((choices, why_skipped))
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

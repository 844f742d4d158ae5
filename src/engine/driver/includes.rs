//! Takes a host into an include. The graph has the steps of most includes, but one that repeats its
//! steps or loads them during the run takes the host through them itself.

use std::ops::Range;

use super::{render_outside_a_task, take_step};
use crate::engine::outcome::record::POSSIBLE_ERROR;
use crate::engine::outcome::stop::Stop;
use crate::engine::schedule::include::{self, Choice, Chosen};
use crate::engine::task::run::Run;
use crate::engine::task::unknown_include;
use crate::inventory::HostId;
use crate::playbook::Include;
use crate::render::BranchCondition;
use crate::source::inputs;
use crate::step::StepId;

/// Returns whether the host goes on.
pub async fn enter(
    run: &Run<'_>,
    host: HostId,
    step: StepId,
    include: &Include,
) -> Result<bool, Stop> {
    let (context, renderer) = (run.context, run.renderer(host, step, &include.settings));
    let (variables, is_apply) = (&context.variables, run.mode.permit().is_some());
    let choose = || {
        inputs::take_refused();
        let choices = include::choose(include, step, &renderer, is_apply);
        choices
            .map_err(|error| unknown_include::unrecorded(context, step).map_or(error, Into::into))
    };
    let (choices, why_skipped) = render_outside_a_task(run, host, step, &renderer, choose).await?;
    if choices.is_empty() {
        include::record_skipped(context, host, step, include, &renderer, why_skipped);
    }
    for (index, choice) in choices.iter().enumerate() {
        let (steps, is_loaded) = match &choice.chosen {
            &Chosen::Loaded(number) => {
                let branch = BranchCondition { decided_by: step, number };
                include::take_branch(context, host, branch, include, &renderer, choice);
                if !include.repeats {
                    continue;
                }
                (include.branches[number].steps.clone(), true)
            }
            Chosen::Deferred(target) => {
                match include::expand(context, host, step, target, &renderer, choice) {
                    Ok(expansion) => {
                        expansion.note_iteration(index);
                        variables.forget_decisions(host, &expansion.tasks);
                        (expansion.tasks.clone(), false)
                    }
                    Err(error) if choice.undecided_by.is_some() => {
                        let why = format!("{POSSIBLE_ERROR}{}", error.message);
                        include::record_skipped(context, host, step, include, &renderer, why);
                        continue;
                    }
                    Err(error) => {
                        return Err(unknown_include::unrecorded(context, step)
                            .unwrap_or(error)
                            .into());
                    }
                }
            }
            Chosen::Unknown(targets) => {
                let Choice { undecided_by, .. } = choice;
                if !unknown_include::assume(run, host, step, targets, undecided_by.unwrap_or(step))
                    .await
                {
                    return Ok(false);
                }
                continue;
            }
        };
        variables.begin_iteration(host, step, index);
        if index > 0 {
            run.schedule.barriers.meet_before_iteration(host, StepId(steps.start)).await;
        }
        let succeeded = iterate(run, host, &steps).await;
        variables.end_iteration(host, step);
        let own = step.0..if is_loaded { steps.end } else { step.0 + 1 };
        if is_loaded {
            // The host later passes these steps as those of a branch that it does not take.
            variables.forget_decisions(host, &own);
        }
        run.schedule.blocks.reset(host, &steps);
        run.schedule.hosts[host].resume(steps);
        if !succeeded || variables.has_ended_at(host, &own) {
            return Ok(succeeded);
        }
    }
    Ok(true)
}

/// Takes the steps of one iteration of an include. Returns whether the host goes on.
async fn iterate(run: &Run<'_>, host: HostId, steps: &Range<usize>) -> bool {
    let (job, state) = (run.context.job, &run.schedule.hosts[host]);
    for step in steps.clone().map(StepId).filter(|step| job.runs(*step)) {
        if state.is_stopped(step) || Box::pin(take_step(run, host, step)).await {
            continue;
        }
        let mut blocks = job.playbook.parts_around(step);
        let is_in_own_block =
            blocks.next().is_some_and(|(_, block, _)| steps.contains(&block.begin));
        if !is_in_own_block || state.is_unreachable() || run.context.interrupt.is_set() {
            return false;
        }
        state.stop(run.schedule.blocks.fail(host, step));
    }
    true
}

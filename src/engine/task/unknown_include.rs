//! Makes a plan allow for an include that only the apply can load.
//!
//! The plan shows none of its tasks. But the files that fit its name tell which variables, handlers
//! and hosts it may affect, and which inputs a reviewed plan must record for it.

use std::collections::HashSet;

use indexmap::IndexSet;

use super::attempt::Attempt;
use super::run::Run;
use super::task_run::TaskRun;
use super::{fallback, item, loops, notify, possible_inputs, predict};
use crate::engine::job::context::Context;
use crate::engine::outcome::record::{Certainty, Detail, Record, Status, UNKNOWN_INCLUDE};
use crate::engine::schedule::blocks::PossibleFailure;
use crate::engine::schedule::include::{self, Choice};
use crate::inventory::HostId;
use crate::playbook::{StepKind, Target};
use crate::render::{Binding, RenderError};
use crate::source::{InputError, inputs};
use crate::step::StepId;

/// `targets` are the files that the include may load. Returns whether the host goes on.
pub async fn assume(
    run: &Run<'_>,
    host: HostId,
    step: StepId,
    targets: &[Target],
    waits_for: StepId,
) -> bool {
    let (context, playbook) = (run.context, &run.context.job.playbook);
    let (mut delegates, mut notes, mut pins) = (IndexSet::from([None]), Vec::new(), Vec::new());
    let mut left = Vec::from_iter(targets.iter().rev().map(|target| (step, target.clone())));
    let mut seen = HashSet::new();
    while let Some((at, target)) = left.pop() {
        let Some(settings) = playbook.step(at).settings().filter(|_| seen.insert(target.clone()))
        else {
            continue;
        };
        let (renderer, choice) =
            (run.renderer(host, at, settings), Choice::possibly(target.clone(), waits_for));
        let expand = || include::expand(context, host, at, &target, &renderer, &choice);
        // A file that only fits the name may not be a file of tasks at all.
        let Ok(expansion) = inputs::keeping_digests(expand) else { continue };
        for (at, definition) in expansion.steps().filter(|(at, _)| context.job.runs(*at)) {
            match &definition.kind {
                StepKind::Include(inner) => {
                    let renderer = inner
                        .with_unknown_item(&run.renderer(host, at, &inner.settings), waits_for);
                    let targets = match inner.target(&renderer) {
                        _ if matches!(inner.settings.first_false(&renderer), Ok(Some(_))) => {
                            Vec::new()
                        }
                        Err(RenderError::Unknown(_)) => inner.guesses(&renderer),
                        known => Vec::from_iter(known),
                    };
                    left.extend(targets.into_iter().map(|target| (at, target)));
                }
                StepKind::Task(task) => {
                    let Some(detail) =
                        Box::pin(assume_task(TaskRun::new(run, host, at, task), waits_for)).await
                    else {
                        continue;
                    };
                    delegates.insert(detail.delegate);
                    pins.extend_from_slice(&detail.inputs);
                    notes.extend(Some(detail).filter(|it| it.fallback.is_some()));
                }
                _ => {}
            }
        }
    }
    if targets.is_empty() {
        context.variables.note_unknown_facts(host, step);
    }
    if let Some(block) = playbook.rescuer(step) {
        let failure = PossibleFailure { step, is_result_unknown: true };
        run.schedule.blocks.note_possible_failure(host, block, failure);
    }
    let unknown = |delegate| Detail {
        status: Status::Unknown,
        summary: UNKNOWN_INCLUDE.into(),
        delegate,
        ..Detail::default()
    };
    let mut details: Vec<Detail> = delegates.into_iter().map(unknown).collect();
    let refusal = notes.iter().find(|it| it.failure.is_some()).cloned();
    let warnings: IndexSet<String> = notes.into_iter().flat_map(|it| it.warnings).collect();
    let first = refusal.unwrap_or_else(|| Detail {
        warnings: warnings.into_iter().collect(),
        inputs: pins,
        ..details.remove(0)
    });
    let definition = playbook.step(step);
    let name =
        definition.settings().map(|it| context.step_name(host, step, it)).unwrap_or_default();
    let mut record = Record::untimed(host, step, name, first);
    let goes_on = record.status == Status::Unknown;
    if goes_on {
        record.certainty = Certainty::Unknown(waits_for);
        record.details.extend(details);
    }
    run.record(record);
    goes_on
}

/// Returns where the task would run and what Ansible lacks for it, unless it would be skipped.
async fn assume_task(task: TaskRun<'_>, waits_for: StepId) -> Option<Detail> {
    let (task, renderer) = (&task, &loops::with_unknown_item(&task, waits_for));
    if matches!(task.definition.settings.first_false(renderer), Ok(Some(_))) {
        return None;
    }
    let target = item::note_possible_target(task, renderer);
    predict::assume_anything(task, waits_for, renderer);
    notify::assume_any(task, renderer);
    if let Some(name) = &task.definition.register {
        task.set(name, &Binding::Unknown(waits_for));
    }
    // A host that cannot be read is reported by the next task that needs it.
    let certainty = Some(Certainty::Unknown(waits_for));
    let _ = task.run.schedule.handlers.notify(task.host, &task.notifies(), certainty).await;
    let mut attempt = Attempt::unknown(waits_for, String::new());
    possible_inputs::record(task, &mut attempt, renderer);
    if let Some(target) = target.as_ref().ok().filter(|_| task.is_reviewed_plan()) {
        attempt.detail.inputs.extend(target.pins());
    }
    fallback::check(task, &mut attempt, renderer, true).await;
    let target = target.ok().filter(|_| !task.definition.module.is_local());
    Some(Detail { delegate: target.and_then(|it| task.delegate(&it)), ..attempt.detail })
}

/// Returns the error for an include that has just asked for a file which the reviewed plan lacks.
pub fn unrecorded(context: &Context<'_>, step: StepId) -> Option<InputError> {
    let input = inputs::take_refused().pop_first()?;
    let message = format!("the plan did not record {input}, which this include reads");
    let hint = "make a new plan; if a result picks the file, write the fixed parts of its name in the include";
    Some(context.job.playbook.step(step).span.error(message).hint(hint))
}

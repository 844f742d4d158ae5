//! Decides a task for a blank machine that is not there, and keeps its actions for a script.

use std::collections::BTreeSet;

use super::attempt::Attempt;
use super::task_run::TaskRun;
use super::trace;
use crate::engine::job::prepare::Ready;
use crate::engine::outcome::script_task::ScriptTask;
use crate::engine::outcome::stop::Stop;
use crate::engine::session::Sessions;
use crate::host::blank::System;
use crate::host::files::sha256;
use crate::host::guard::Guarded;
use crate::host::{Halt, Probe, Round, Site, View, requests};
use crate::modules::{Decision, ModuleKind, Resource};
use crate::playbook::StepKind;
use crate::render::Binding;
use crate::sh;
use crate::step::StepId;

pub fn assume_facts(task: &TaskRun<'_>, system: System) -> Attempt {
    for (name, value) in system.facts() {
        task.context.variables.set_fact(task.host, name, Binding::plain(value));
    }
    Attempt::decided(Decision::unchanged("assumed"))
}

pub async fn transcribe(
    task: &TaskRun<'_>,
    sessions: &Sessions<'_>,
    system: System,
    ready: &Ready,
    resource: &dyn Resource,
) -> Result<Attempt, Stop> {
    if ready.target.host != task.host || ready.is_on_controller {
        return Err(refusal(task, "it runs on another host"));
    }
    let mut decision = decide(task, sessions, system, resource).await?;
    let mut work = std::mem::take(&mut decision.scripted);
    for action in &decision.actions {
        let guarded = Guarded::of(action).map_err(|why| refusal(task, why))?;
        work.push(guarded.ok_or_else(|| {
            refusal(task, format!("a script cannot both test and undo `{}`", action.describe()))
        })?);
    }
    task.run.transcript.with_state(task.step, |state| {
        decision.actions.iter().for_each(|action| state.plan(action, task.step));
        decision.leaves.drain(..).for_each(|(probe, left)| state.predict(probe, left));
    });
    let has_steps = work.iter().any(|it| matches!(it, Guarded::Step(_)));
    if has_steps {
        check_keywords(task, ready)?;
    }
    let is_command = task.definition.module.kind == ModuleKind::Command;
    for guarded in &mut work {
        if let Guarded::Step(step) = guarded {
            step.run = sh!(ready.environment, step.run);
            if task.has_no_log() || task.is_secret() && is_command {
                step.what = "run a task whose details are hidden".into();
            }
        }
    }
    task.run.transcript.add(task.step, work, |work| script_task(task, work));
    let has_fixed_result = decision.has_fixed_result;
    let mut attempt = task.adopt(decision);
    attempt.conclude(has_steps, None);
    // Whether it changes anything, and what it prints, shows only on the machine.
    attempt.result.take_if(|_| has_steps && !has_fixed_result);
    Ok(attempt)
}

fn refusal(task: &TaskRun<'_>, why: impl std::fmt::Display) -> Stop {
    let message = format!("this task cannot be written as a script: {why}");
    let error = task.definition.module_span.error(message);
    error.hint("leave it out for this host, or write it as a `shell` task with `creates`").into()
}

fn check_keywords(task: &TaskRun<'_>, ready: &Ready) -> Result<(), Stop> {
    let definition = task.definition;
    let keywords = [
        ("become_user", ready.target.become_user().is_some_and(|user| user != "root")),
        ("changed_when", !definition.changed_when.is_empty()),
        ("check_mode", task.check_mode() == Some(true)),
        ("failed_when", !definition.failed_when.is_empty()),
        ("ignore_errors", task.ignores_errors()),
        ("until", definition.retry.is_some()),
        ("async", ready.background.is_some()),
    ];
    match keywords.into_iter().find(|(_, is_used)| *is_used) {
        Some((keyword, _)) => Err(refusal(task, format!("a script has no `{keyword}`"))),
        None => Ok(()),
    }
}

fn script_task(task: &TaskRun<'_>, work: Vec<Guarded>) -> ScriptTask {
    let playbook = &task.job.playbook;
    let key = |step: &StepId| match &playbook.step(*step).kind {
        StepKind::Handler { key, .. } => Some(format!("{:.12}", sha256(key.as_bytes()))),
        _ => None,
    };
    ScriptTask {
        step: task.step,
        play: playbook.step(task.step).play,
        name: task.name(),
        handler: key(&task.step),
        notifies: task.notifies().iter().filter_map(key).collect(),
        work,
    }
}

/// The gateway and the reference host are real, and are queried as in a plan. The blank system
/// answers all other probes.
async fn decide(
    task: &TaskRun<'_>,
    sessions: &Sessions<'_>,
    system: System,
    resource: &dyn Resource,
) -> Result<Decision, Stop> {
    let transcript = &task.run.transcript;
    loop {
        let (decided, wanted) = transcript.with_state(task.step, |state| {
            let view = View::new(state, Round { planning: true, ..Round::default() });
            (resource.for_script(&view), view.into_wanted())
        });
        match decided {
            Ok(decision) => return Ok(decision),
            Err(Halt::Unobserved) if !wanted.is_empty() => {}
            Err(Halt::Refuse(why)) => return Err(Stop::Failed(why)),
            Err(Halt::Fail(why)) => return Err(refusal(task, why)),
            Err(_) => return Err(refusal(task, "it would have to read the machine")),
        }
        let asked_of = |site| -> BTreeSet<Probe> {
            let is_for_site = |it: &&Probe| matches!(it, Probe::Query(at, _) if *at == site);
            wanted.iter().filter(is_for_site).cloned().collect()
        };
        let (of_gateway, of_reference) = (asked_of(Site::Gateway), asked_of(Site::Reference));
        let of_host = &(&wanted - &of_gateway) - &of_reference;
        trace::probes(task, &of_gateway, |_| sessions.gateway.current_name());
        let (of_gateway, of_reference) = (requests(of_gateway), requests(of_reference));
        let scripts: Vec<_> = of_gateway.iter().map(|request| &request.script).collect();
        let mut replies = match scripts.is_empty() {
            true => Vec::new(),
            false => sessions.gateway.query(&scripts).await?,
        };
        let scripts: Vec<_> = of_reference.iter().map(|request| &request.script).collect();
        replies.extend(sessions.reference.query(&sessions.gateway, &scripts).await);
        let asked = of_gateway.into_iter().chain(of_reference);
        let observed = asked.zip(replies).flat_map(|(request, reply)| (request.parse)(reply));
        let assumed = of_host.into_iter().map(|probe| (probe.clone(), system.answer(&probe)));
        transcript.with_state(task.step, |state| {
            observed.chain(assumed).for_each(|(probe, seen)| state.observe(probe, seen))
        });
    }
}

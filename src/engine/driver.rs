//! Takes one host through its plays, at its own pace, waiting only where an edge says so.

mod includes;

use std::collections::HashMap;
use std::rc::Rc;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use super::job::keywords;
use super::outcome::record::{Detail, Record};
use super::outcome::stop::Stop;
use super::schedule::failures::FatalError;
use super::schedule::members::OwnReads;
use super::schedule::run_once::RunOnce;
use super::schedule::{Schedule, include};
use super::task;
use super::task::attempt::Attempt;
use super::task::run::Run;
use super::task::task_run::TaskRun;
use super::task::{grouping, on_demand};
use crate::inventory::HostId;
use crate::modules::Type;
use crate::playbook::{Edge, EdgeKind, Inherited, StepKind, Task};
use crate::render::{OtherHosts, RenderError, Renderer};
use crate::step::StepId;

pub async fn drive(run: &Run<'_>, host: HostId) {
    let (graph, playbook) = (&run.context.job.graph, &run.context.job.playbook);
    let plays = run.schedule.hosts[host].plays.iter();
    let starts = plays.map(|play| StepId(playbook.plays[*play].steps.start));
    let mut running: FuturesUnordered<_> = starts.map(|start| visit(run, host, start)).collect();
    // For a step that follows several others, this counts those that have yet to end.
    let mut awaited: HashMap<StepId, usize> = HashMap::new();
    let follows = |(step, kind): (StepId, &EdgeKind)| (*kind == EdgeKind::Follows).then_some(step);
    while let Some(done) = running.next().await {
        let mut next: Vec<StepId> = graph.after(done).filter_map(follows).collect();
        next.sort_unstable();
        for step in next {
            let left = awaited
                .remove(&step)
                .unwrap_or_else(|| graph.before(step).filter_map(follows).count());
            if left > 1 {
                awaited.insert(step, left - 1);
            } else {
                running.push(visit(run, host, step));
            }
        }
    }
}

/// Every host visits every step of its plays, even once it is stopped, as others may wait for it.
async fn visit(run: &Run<'_>, host: HostId, step: StepId) -> StepId {
    let Schedule { hosts, blocks, failures, handlers, barriers, .. } = &run.schedule;
    let job = run.context.job;
    let (state, stage) = (&hosts[host], job.stage(host, step));
    let was_running = !state.is_stopped(step);
    let succeeded = !job.selection.runs(step) || Box::pin(take_step(run, host, step)).await;
    if state.is_unreachable() {
        run.context.variables.set_stopped(host, step);
    }
    if !succeeded && !state.is_stopped(step) {
        state.stop(blocks.fail(host, step));
    } else if !succeeded {
        failures.report_stop(host, step, handlers.has_due(host));
    }
    if !succeeded && was_running {
        failures.note_failed_host(host, stage);
    }
    barriers.pass(stage, (!succeeded).then_some(host), |stage| failures.check_batch(stage));
    if failures.is_checkpoint(step) {
        barriers.wait_for(stage).await;
    }
    step
}

/// Returns whether the host goes on.
async fn take_step(run: &Run<'_>, host: HostId, step: StepId) -> bool {
    let (context, Schedule { hosts, blocks, failures, barriers, .. }) =
        (run.context, &run.schedule);
    let (state, kind) = (&hosts[host], &context.job.playbook.step(step).kind);
    if !include::is_taken(context, host, step) {
        return !state.is_stopped(step) && !run.is_interrupted(host);
    }
    if let StepKind::Task(task) = kind
        && task.settings.run_once
    {
        return run_once(run, host, step, task).await;
    }
    if let StepKind::Include(include) = kind
        && include.runs_once
    {
        let once = choose_leader(run, host, step, &include.settings).await;
        if once.is_shared && once.leader != host {
            return may_start(run, host, step);
        }
    }
    if !state.is_stopped(step) {
        let stage = context.job.stage(host, step);
        barriers.wait_for_edges(stage, |kind| *kind != EdgeKind::Follows).await;
        if let Some(batch_before) = barriers.progress.batch_before(stage) {
            let _ = context.interrupt.cancels(Box::pin(log_in_ahead(run, host, step))).await;
            barriers.wait_for(batch_before).await;
        }
    }
    if !may_start(run, host, step) {
        return false;
    }
    let result = match kind {
        StepKind::Start => run
            .alike_for_members(host, || grouping::enter_play(run, host, step))
            .map(|()| failures.start_play(host, step)),
        StepKind::Handler { .. } => Ok(true),
        StepKind::Flush { ends_play, settings } => {
            if *ends_play && run.mode.is_offline() {
                check_parameters(run, host, step);
            }
            let renderer = run.renderer(host, step, settings);
            match render_outside_a_task(run, host, step, &renderer, || {
                settings.first_false(&renderer)
            })
            .await
            {
                Ok(Some(_)) => Ok(true),
                // A plan that cannot tell shows the handlers at the earliest flush.
                Ok(None) | Err(RenderError::Unknown(_)) => flush(run, host, step, *ends_play).await,
                Err(error) => Err(error.into()),
            }
        }
        StepKind::Include(include) => Box::pin(includes::enter(run, host, step, include)).await,
        StepKind::ControlStep { mark, settings } => {
            Ok(run.alike_for_members(host, || blocks.pass_mark(host, step, mark, settings)))
        }
        StepKind::Facts(task) | StepKind::Task(task) => {
            Ok(task::execute(TaskRun::new(run, host, step, task)).await)
        }
    };
    result.unwrap_or_else(|stop| {
        record_failure(run, host, step, stop);
        false
    })
}

/// Renders a part of a step that is not a task, which may have to wait for other hosts or for facts.
async fn render_outside_a_task<T>(
    run: &Run<'_>,
    host: HostId,
    step: StepId,
    renderer: &Renderer,
    render: impl Fn() -> Result<T, RenderError>,
) -> Result<T, RenderError> {
    let mut awaited = OtherHosts::None;
    loop {
        let result = run.alike_for_members(host, &render);
        let others = std::mem::take(&mut renderer.reads().other_hosts);
        if others > awaited {
            run.schedule.barriers.let_others_catch_up(host, step, others, renderer).await;
            awaited = others;
        } else if !Box::pin(on_demand::gather_wanted(run, host, renderer)).await? {
            return result;
        }
    }
}

/// Runs the handlers that are due, in the order of the file. Returns whether the host goes on.
async fn flush(run: &Run<'_>, host: HostId, flush: StepId, ends_play: bool) -> Result<bool, Stop> {
    let handlers = &run.schedule.handlers;
    let playbook = &run.context.job.playbook;
    let of_play = playbook.handlers_of(playbook.step(flush).play);
    if ends_play {
        handlers.resume(host, &of_play).await?;
    }
    // A cycle that goes through a name with Jinja shows only now.
    let mut runs_left = (of_play.len() + 1).saturating_pow(2);
    while include::is_taken(run.context, host, flush)
        && let Some((step, task, due)) = handlers.next_due(host, &of_play)
    {
        runs_left = runs_left
            .checked_sub(1)
            .ok_or_else(|| task.module_span.error("handlers notify each other in a cycle"))?;
        if !task::execute(TaskRun::new(run, host, step, task).in_flush(flush, due)).await {
            return Ok(false);
        }
        handlers.notify(host, &[step], None).await?;
    }
    Ok(true)
}

/// All hosts of a batch meet here, and the first that is still running becomes their leader.
async fn choose_leader(
    run: &Run<'_>,
    host: HostId,
    step: StepId,
    settings: &Inherited,
) -> Rc<RunOnce> {
    let (context, Schedule { hosts, barriers, .. }) = (run.context, &run.schedule);
    let stage = context.job.stage(host, step);
    let meeting = barriers.meet_inside(host, step).await;
    if meeting.is_none() {
        barriers.wait_for_edges(stage, |_| true).await;
    }
    let batch = context.job.rollout(step).batches.hosts(stage.batch);
    barriers.run_once(stage, meeting.as_deref(), || {
        let takes_it = |host: &HostId| {
            !hosts[*host].is_stopped(step)
                && !context.variables.classes.is_member(*host)
                && include::is_taken(context, *host, step)
                && meeting.as_ref().is_none_or(|it| it.hosts.contains(host))
        };
        let leader = batch.iter().copied().find(takes_it).unwrap_or(host);
        let (node, renderer) =
            (settings.run_once_if.as_ref(), context.renderer_at(leader, step, settings));
        // If it is invalid, the leader's task reports that.
        let flag = keywords::value(Type::Bool, "run_once", node, &renderer);
        (
            leader,
            node.is_none()
                || flag.map_or_else(
                    |error| !matches!(error, RenderError::Unknown(_)),
                    |flag| flag == Some(true.into()),
                ),
        )
    })
}

/// The leader runs the task for the rest of its batch.
async fn run_once(run: &Run<'_>, host: HostId, step: StepId, task: &Task) -> bool {
    let (context, blocks) = (run.context, &run.schedule.blocks);
    let once = choose_leader(run, host, step, &task.settings).await;
    let batch = context.job.rollout(step).batches.hosts(context.job.stage(host, step).batch);
    let may_start = may_start(run, host, step);
    if !once.is_shared {
        return may_start && task::execute(TaskRun::new(run, host, step, task)).await;
    }
    if once.leader == host {
        let succeeded = may_start
            && task::execute(TaskRun::new(run, host, step, task).on_behalf_of(batch)).await;
        once.finish(succeeded);
        return succeeded;
    }
    if !may_start {
        return false;
    }
    let succeeded = once.result().await;
    if !succeeded && !context.interrupt.is_set() && !blocks.is_caught(host, step) {
        let summary = format!("it runs once, and failed on {}", context.host_name(once.leader));
        context.record_blocked(host, step, Detail { summary, ..Detail::default() });
    }
    succeeded
}

/// Records the step as blocked if a step that it `needs` has failed.
fn may_start(run: &Run<'_>, host: HostId, step: StepId) -> bool {
    let (context, progress) = (run.context, &run.schedule.barriers.progress);
    if run.schedule.hosts[host].is_stopped(step) || run.is_interrupted(host) {
        return false;
    }
    let (playbook, stage) = (&context.job.playbook, context.job.stage(host, step));
    let mut failed_needs = playbook.step(step).edges.iter().filter_map(|Edge { from, kind }| {
        let EdgeKind::Needs(name) = kind else { return None };
        // When a whole block is needed, only its end tells whether it succeeded.
        let counts = |needed| {
            playbook.parts_around(needed).all(|(_, block, _)| !from.contains(&block.begin))
        };
        let failed_on = |needed| progress.failed_on(needed, stage).filter(|_| counts(needed));
        Some((name, from.clone().map(StepId).find_map(failed_on)?))
    });
    let Some((name, failed_on)) = failed_needs.next_back() else { return true };
    let (name, failed_on) = (name.text(), context.host_name(failed_on));
    let summary = format!("it needs `{name}`, which did not succeed on {failed_on}");
    context.record_blocked(host, step, Detail { summary, ..Detail::default() });
    false
}

/// A plan keeps the order of the batches, as one may read what another leaves. Its logins need no
/// order, and they take most of its time. If a login fails, the task that needs it reports that.
async fn log_in_ahead(run: &Run<'_>, host: HostId, start: StepId) -> Option<()> {
    let (context, job, sessions) = (run.context, run.context.job, run.sessions_of_a_plan()?);
    let steps = job.play_of(start).steps.clone().map(StepId);
    let tasks = steps.filter(|step| job.selection.runs(*step));
    let task = tasks.filter_map(|step| job.playbook.step(step).task()).next()?;
    let settings = &task.settings;
    let renderer = context.renderer(host, settings);
    let is_sure_to_connect = !task.module.is_local()
        && !settings.run_once
        && settings.delegate_to.is_none()
        && settings.branch_conditions.is_empty()
        && matches!(settings.first_false(&renderer), Ok(None))
        && !run.schedule.hosts[host].is_stopped(start);
    let target = context.targets().on_host(host, settings, &renderer).ok();
    let target = target.filter(|_| is_sure_to_connect)?;
    let _slot = run.schedule.slots.fork().await;
    sessions.fleet.access(&target).await.ok().map(drop)
}

/// Offline, a task that waits for a fact may never come to read an invalid setting. So each template
/// parameter is also rendered on its own, and an error that lies in the inventory is reported.
fn check_parameters(run: &Run<'_>, host: HostId, step: StepId) {
    for (scope, name) in &run.context.job.play_of(step).parameters {
        let error = |host| {
            let renderer = Renderer::new(&run.context.variables, host, scope);
            match renderer.variable(name) {
                Err(RenderError::Invalid(error) | RenderError::Undefined(error)) => {
                    renderer.is_in_a_setting(&error).then_some(error)
                }
                _ => None,
            }
        };
        let (own_reads, own) = (OwnReads::of(run.context, host), error(host));
        let mut differing = run.members.remaining(own_reads.members_in_doubt());
        differing.retain(|member| error(*member).is_some() != own.is_some());
        run.members.set_apart(&differing);
        if let Some(error) = own {
            record_failure(run, host, step, error.into());
        }
    }
}

/// Records the failure of a step that is not a task.
fn record_failure(run: &Run<'_>, host: HostId, step: StepId, stop: Stop) {
    let (definition, failures) = (run.context.job.playbook.step(step), &run.schedule.failures);
    let detail = Attempt::stopped(stop).detail;
    if definition.settings().is_some_and(|settings| failures.is_fatal(host, settings)) {
        failures.note_fatal(host, step, FatalError { step, status: detail.status, values: None });
    }
    run.record(Record::untimed(host, step, definition.name.clone(), detail));
}

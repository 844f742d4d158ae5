//! Takes one host through its plays, at its own pace, waiting only where an edge says so.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::sync::watch;

use crate::engine::schedule::blocks::Course;
use crate::engine::schedule::handlers::{self, Debts};
use crate::engine::task::TaskRun;
use crate::engine::{Certainty, Detail, Job, Mode, Record, Run, Status};
use crate::inventory::HostId;
use crate::playbook::{Edge, EdgeKind, StepKind, Task};
use crate::render::{RenderError, Renderer};
use crate::step::StepId;

#[derive(Default)]
pub struct HostState {
    plays: Vec<usize>,
    /// The steps that come after one that failed here.
    stopped: RefCell<HashSet<StepId>>,
    unreachable: Cell<bool>,
    pub debts: RefCell<Debts>,
    pub course: RefCell<Course>,
}

pub fn host_states(job: &Job) -> HashMap<HostId, HostState> {
    let mut states: HashMap<HostId, HostState> = HashMap::new();
    for play in 0..job.playbook.plays.len() {
        for host in job.selection.hosts(play) {
            states.entry(*host).or_default().plays.push(play);
        }
    }
    states
}

impl HostState {
    pub fn is_stopped(&self, step: StepId) -> bool {
        self.unreachable.get() || self.stopped.borrow().contains(&step)
    }

    pub fn is_unreachable(&self) -> bool {
        self.unreachable.get()
    }

    pub fn stop(&self, steps: impl IntoIterator<Item = StepId>) {
        self.stopped.borrow_mut().extend(steps);
    }
}

/// A `run_once` task: the host that runs it for all, and whether it succeeded.
pub struct Once {
    leader: HostId,
    succeeded: watch::Sender<Option<bool>>,
}

pub async fn drive(run: &Run<'_>, host: HostId) {
    let (graph, playbook) = (&run.job.graph, &run.job.playbook);
    let starts =
        run.hosts[&host].plays.iter().map(|play| StepId(playbook.plays[*play].steps.start));
    let mut running: FuturesUnordered<_> = starts.map(|start| visit(run, host, start)).collect();
    // For each step that is near: how many of those that it follows are still to end.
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

async fn visit(run: &Run<'_>, host: HostId, step: StepId) -> StepId {
    let (state, stage) = (&run.hosts[&host], run.stage(host, step));
    let was_going = !state.is_stopped(step);
    let succeeded = !run.job.selection.runs(step) || Box::pin(take_step(run, host, step)).await;
    if state.unreachable.get() {
        run.variables.set_stopped(host, step);
    }
    if !succeeded && !state.is_stopped(step) {
        state.stop(run.stopped_by(host, step));
    } else if !succeeded {
        run.tell_of_stop(host, step);
    }
    if !succeeded && was_going {
        run.note_loss(host, stage);
    }
    run.pass(stage, (!succeeded).then_some(host));
    if run.fates.is_checkpoint(step) {
        run.wait_for(stage).await;
    }
    step
}

async fn take_step(run: &Run<'_>, host: HostId, step: StepId) -> bool {
    let (state, kind) = (&run.hosts[&host], &run.job.playbook.step(step).kind);
    if run.is_shut(host, step) {
        return !state.is_stopped(step) && !run.is_interrupted();
    }
    if let StepKind::Task(task) = kind
        && task.settings.run_once
    {
        return run_once(run, host, step, task).await;
    }
    if !state.is_stopped(step) {
        let stage = run.stage(host, step);
        run.wait_for_edges(stage, |kind| *kind != EdgeKind::Follows).await;
        run.wait_for_batch(host, stage).await;
    }
    if !may_start(run, host, step) {
        return false;
    }
    match kind {
        StepKind::Start => run.start_play(host, step),
        StepKind::Handler { .. } => true,
        StepKind::Flush { ends_play, settings } => {
            if *ends_play && matches!(run.mode, Mode::Offline) {
                check_settings(run, host, step);
            }
            match settings.first_false(&Renderer::new(&run.variables, host, &settings.scope)) {
                Ok(Some(_)) => true,
                // A plan that cannot tell shows the handlers at the earliest place.
                Ok(None) | Err(RenderError::Unknown(_)) => {
                    handlers::flush(run, host, step, *ends_play).await
                }
                Err(mistake) => run.fail_step(host, step, mistake.into()),
            }
        }
        StepKind::Include(include) => run.include(host, step, include).await,
        StepKind::Mark { mark, settings } => run.pass_mark(host, step, mark, settings),
        StepKind::Facts(task) | StepKind::Task(task) => {
            TaskRun::new(run, host, step, task).run().await
        }
    }
}

/// Offline, a task that waits on a fact may never come to read a broken setting. So each template
/// parameter is also rendered on its own, and a mistake that lies in the inventory is reported.
fn check_settings(run: &Run<'_>, host: HostId, step: StepId) {
    let playbook = &run.job.playbook;
    for (scope, name) in &playbook.plays[playbook.step(step).play].parameters {
        let renderer = Renderer::new(&run.variables, host, scope);
        if let Err(RenderError::Invalid(error) | RenderError::Undefined(error)) =
            renderer.variable(name)
            && renderer.is_in_a_setting(&error)
        {
            run.fail_step(host, step, error.into());
        }
    }
}

fn may_start(run: &Run<'_>, host: HostId, step: StepId) -> bool {
    if run.hosts[&host].is_stopped(step) || run.is_interrupted() {
        return false;
    }
    let (playbook, stage) = (&run.job.playbook, run.stage(host, step));
    let needs = playbook.step(step).edges.iter().filter_map(|Edge { from, kind }| {
        let EdgeKind::Needs(name) = kind else { return None };
        // Of a whole block, only its end tells whether it succeeded.
        let counts = |needed| {
            playbook.parts_around(needed).all(|(_, block, _)| !from.contains(&block.begin))
        };
        let failed_on = |needed| run.progress.failed_on(needed, stage).filter(|_| counts(needed));
        Some((name, from.clone().map(StepId).find_map(failed_on)?))
    });
    let Some((name, failed_on)) = needs.last() else { return true };
    let failed_on = run.job.inventory.name(failed_on);
    block(
        run,
        host,
        step,
        format!("it needs `{}`, which did not succeed on {failed_on}", name.text()),
    );
    false
}

fn block(run: &Run<'_>, host: HostId, step: StepId, summary: String) {
    run.hold_back(host, step, Detail { summary, ..Detail::default() });
}

/// All hosts of a batch meet here. The first that is still going runs the task for the rest.
async fn run_once(run: &Run<'_>, host: HostId, step: StepId, task: &Task) -> bool {
    let stage = run.stage(host, step);
    run.wait_for_edges(stage, |_| true).await;
    let hosts = run.job.rollout(step).batches.hosts(stage.batch);
    let once = Rc::clone(run.once.borrow_mut().entry(stage).or_insert_with(|| {
        let takes_it =
            |host: &HostId| !run.hosts[host].is_stopped(step) && !run.is_shut(*host, step);
        let leader = hosts.iter().copied().find(takes_it).unwrap_or(host);
        Rc::new(Once { leader, succeeded: watch::Sender::new(None) })
    }));
    let may_start = may_start(run, host, step);
    if once.leader == host {
        let succeeded =
            may_start && TaskRun::new(run, host, step, task).on_behalf_of(hosts).run().await;
        once.succeeded.send_replace(Some(succeeded));
        return succeeded;
    }
    if !may_start {
        return false;
    }
    let mut result = once.succeeded.subscribe();
    let succeeded =
        result.wait_for(Option::is_some).await.is_ok_and(|succeeded| *succeeded == Some(true));
    if !succeeded && !run.is_interrupted() && !run.is_caught(host, step) {
        block(
            run,
            host,
            step,
            format!("it runs once, and failed on {}", run.job.inventory.name(once.leader)),
        );
    }
    succeeded
}

impl Run<'_> {
    /// Records that a host does not run a step, because of what happened elsewhere.
    pub(crate) fn hold_back(&self, host: HostId, step: StepId, detail: Detail) {
        let (name, status) = (self.job.playbook.step(step).name.clone(), Status::Blocked);
        self.record(Record {
            step,
            position: step,
            host,
            name,
            status,
            certainty: Certainty::Definite,
            timing: None,
            details: vec![Detail { status, ..detail }],
        });
    }

    pub(crate) fn mark_unreachable(&self, host: HostId) {
        self.hosts[&host].unreachable.set(true);
    }
}

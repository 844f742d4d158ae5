//! Runs the probes that a module asks for, until it can decide.
//!
//! Each batch also has the probes that the play's later tasks are known to need, so that they cost
//! no round trip of their own.

use std::collections::BTreeSet;
use std::io::Cursor;
use std::path::Path;
use std::time::Duration;

use super::task_run::{TaskRun, TaskSession};
use super::trace;
use crate::engine::job::prepare::{self, Prepared};
use crate::engine::outcome::stop::Stop;
use crate::engine::schedule::include;
use crate::host::files::{Found, RemotePath};
use crate::host::{Action, Halt, Probe, Request, Round, Site, View, requests};
use crate::modules::{Decision, Resource, Work};
use crate::playbook::StepKind;
use crate::source::privacy;
use crate::step::StepId;

const PROBE_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_LOOK_AHEAD: usize = 500;

/// Returns the module's decision, and the planned step that may outdate what it was based on.
pub async fn decide(
    task: &TaskRun<'_>,
    session: &TaskSession<'_>,
    resource: &dyn Resource,
    round: Round,
) -> Result<(Result<Decision, Halt>, Option<StepId>), Stop> {
    /// Each symbolic link in a path can take one more batch.
    const MAX_BATCHES: usize = 100;
    let host_of = |site| host_name(task, session, site);
    let mut later = None;
    for _ in 0..MAX_BATCHES {
        let (decided, expected_after, mut wanted) = session.access.with_state(|state| {
            let view = View::new(state, round);
            let mut decided = checked_decision(resource, &view);
            decided.iter_mut().for_each(|it| view.add_preconditions(&mut it.actions));
            let opened = view.opened.take();
            if session.ready.is_on_controller {
                let is_private = |file: &&Found| privacy::note_file(Path::new(file.path.as_str()));
                task.renderer.reads().secret |= opened.iter().filter(is_private).count() > 0;
            }
            task.files.borrow_mut().note(
                &opened,
                decided.as_ref().ok(),
                &mut task.context.recorder.secrets.borrow_mut(),
                !task.job.settings.show_private_diffs,
            );
            (decided, view.expected_after(), view.into_wanted())
        });
        if wanted.is_empty() || !matches!(decided, Err(Halt::Unobserved)) {
            let mut reads = task.renderer.reads();
            reads.expected_after = reads.expected_after.max(expected_after);
            return Ok((decided, reads.expected_after));
        }
        trace::probes(task, &wanted, host_of);
        if can_look_ahead(resource) && !round.acted && !session.ready.is_on_controller {
            let later = later.get_or_insert_with(|| LookAhead::new(task, session));
            let more = later.probes(task, session, round.planning);
            if trace::is_on() {
                trace::log_probes(
                    task,
                    "read ahead",
                    &(&more - &wanted),
                    later.has_secret,
                    host_of,
                );
            }
            wanted.extend(more);
        }
        run_probes(session, wanted).await?;
    }
    Ok((Err(Halt::Unobserved), None))
}

/// In a plan, the decision also fails or warns where its actions can be seen to fail.
fn checked_decision(resource: &dyn Resource, view: &View<'_>) -> Result<Decision, Halt> {
    let mut decision = resource.decide(view)?;
    // As in Ansible, a result names a path in a home by its full name.
    for name in ["dest", "path"].into_iter().filter(|_| resource.file_on_controller().is_none()) {
        let written =
            decision.result.get(name).and_then(|it| it.as_str()).filter(|it| it.starts_with('~'));
        if let Some(Ok(path)) = written.map(RemotePath::parse) {
            decision.result.insert(name.into(), view.expand(&path)?.into());
        }
    }
    if view.round.planning {
        decision.warnings.extend(view.check_for_obstacles(&decision.actions)?);
        let survey = view.survey_removals(&decision.actions)?;
        decision.warnings.extend(survey.warnings);
        decision.inputs.extend(survey.stamps);
    }
    Ok(decision)
}

fn can_look_ahead(resource: &dyn Resource) -> bool {
    resource.looks_ahead() && resource.needs_its_host()
}

/// What the rest of the play is known to ask of the same user on the same machine.
struct LookAhead {
    resources: Vec<Box<dyn Resource>>,
    /// Whether the log must hide their probes.
    has_secret: bool,
}

impl LookAhead {
    fn new(task: &TaskRun<'_>, session: &TaskSession<'_>) -> Self {
        let (context, job, here) = (task.context, task.job, &session.ready.target);
        // A loop looks ahead at its own later items too.
        let first = task.position.0 + usize::from(task.definition.repeat.is_none());
        let mut later = Self { resources: Vec::new(), has_secret: false };
        for step in (first..job.playbook.end_of_steps_with(task.position)).map(StepId) {
            let StepKind::Task(next) = &job.playbook.step(step).kind else { continue };
            if !job.runs(step)
                || !include::is_taken(context, task.host, step)
                || next.module.is_local()
                || next.settings.run_once
            {
                continue;
            }
            let renderer = context.renderer_at(task.host, step, &next.settings);
            for item in prepare::items(next, &renderer).unwrap_or_default() {
                if let Ok(Prepared::Ready(ready)) =
                    prepare::prepare(context, task.host, next, &item.renderer)
                    && ready.target.destination == here.destination
                    && ready.target.become_user() == here.become_user()
                    && let Work::Resource(resource) = ready.work
                    && can_look_ahead(resource.as_ref())
                {
                    later.has_secret |= trace::is_on() && trace::must_hide(next, &renderer);
                    later.resources.push(resource);
                    if later.resources.len() == MAX_LOOK_AHEAD {
                        return later;
                    }
                }
            }
        }
        later
    }

    fn probes(
        &self,
        task: &TaskRun<'_>,
        session: &TaskSession<'_>,
        planning: bool,
    ) -> BTreeSet<Probe> {
        session.access.with_state(|state| {
            let round = Round { is_looking_ahead: true, ..task.first_round(planning) };
            let view = View::new(state, round);
            for resource in &self.resources {
                let decision = checked_decision(resource.as_ref(), &view);
                let actions = decision.map(|it| it.actions).unwrap_or_default();
                // An apply discards its observations at that point, so looking further is wasted.
                if !planning && actions.iter().any(|action| !matches!(action, Action::File(_))) {
                    break;
                }
            }
            view.into_wanted()
        })
    }
}

/// Returns the name of the host on which a script for `site` runs.
fn host_name<'a>(task: &'a TaskRun<'_>, session: &'a TaskSession<'_>, site: Site) -> &'a str {
    let (gateway, reference) = (&session.sessions.gateway, &session.sessions.reference);
    match site {
        Site::Gateway => gateway.current_name(),
        Site::Reference => reference.host(gateway).map_or("", |host| task.context.host_name(host)),
        Site::Host | Site::Controller => &session.access.host_name,
    }
}

async fn run_probes(session: &TaskSession<'_>, probes: BTreeSet<Probe>) -> Result<(), Stop> {
    let TaskSession { sessions, access, deadline, .. } = session;
    let (with_input, mut rest): (Vec<Request>, Vec<Request>) =
        requests(probes).into_iter().partition(|request| request.noise_bytes > 0);
    for Request { script, parse, noise_bytes, .. } in with_input {
        let mut noise = vec![0; noise_bytes];
        fastrand::fill(&mut noise);
        let (noise, deadline) = (Box::new(Cursor::new(noise)), deadline.or_sooner(PROBE_TIMEOUT));
        let observations = parse(access.run(&script, Some(noise), deadline).await?);
        access.with_state(|state| {
            observations.into_iter().for_each(|(probe, seen)| state.observe(probe, seen))
        });
    }
    for site in [Site::Host, Site::Gateway, Site::Reference] {
        let requests: Vec<Request> = rest.extract_if(.., |request| request.site == site).collect();
        if requests.is_empty() {
            continue;
        }
        let scripts: Vec<_> = requests.iter().map(|request| &request.script).collect();
        let replies = match site {
            Site::Gateway => sessions.gateway.query(&scripts).await?,
            Site::Reference => sessions.reference.query(&sessions.gateway, &scripts).await,
            _ => access.run_all(&scripts, deadline.or_sooner(PROBE_TIMEOUT)).await?,
        };
        let observations =
            requests.into_iter().zip(replies).flat_map(|(request, reply)| (request.parse)(reply));
        access
            .with_state(|state| observations.for_each(|(probe, seen)| state.observe(probe, seen)));
    }
    Ok(())
}

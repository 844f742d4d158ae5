//! Runs the probes that a module asks for, until it can decide.

use std::collections::BTreeSet;
use std::io::Cursor;
use std::path::Path;
use std::time::Duration;

use super::decide::{Decided, decide_now, note_files};
use super::look_ahead::{self, LookAhead};
use super::task_run::{TaskRun, TaskSession};
use super::trace;
use crate::engine::outcome::stop::Stop;
use crate::host::files::Found;
use crate::host::{Halt, Probe, Request, Round, Site, requests};
use crate::modules::{Decision, Resource};
use crate::source::privacy;
use crate::step::StepId;

const PROBE_TIMEOUT: Duration = Duration::from_secs(120);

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
        let Decided { decision: decided, opened, expected_after, mut wanted } =
            decide_now(session, resource, round);
        if session.ready.is_on_controller {
            let is_private = |file: &&Found| privacy::note_file(Path::new(file.path.as_str()));
            task.renderer.reads().secret |= opened.iter().filter(is_private).count() > 0;
        }
        note_files(task, &opened, decided.as_ref().ok());
        if wanted.is_empty() || !matches!(decided, Err(Halt::Unobserved)) {
            let mut reads = task.renderer.reads();
            reads.expected_after = reads.expected_after.max(expected_after);
            return Ok((decided, reads.expected_after));
        }
        trace::probes(task, &wanted, host_of);
        if look_ahead::is_possible(resource) && !round.acted && !session.ready.is_on_controller {
            let later = later.get_or_insert_with(|| LookAhead::new(task, session));
            let more = later.probes(session, round.planning);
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
        session.access.machine.has_just_acted.set(false);
        Box::pin(run_probes(session, wanted)).await?;
    }
    Ok((Err(Halt::Unobserved), None))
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

async fn run_probes(session: &TaskSession<'_>, mut probes: BTreeSet<Probe>) -> Result<(), Stop> {
    let TaskSession { access, deadline, .. } = session;
    // The gateway's scripts run side by side, and a slow one must not delay the clock's answer.
    let clock = probes.take(&Probe::Clock(Site::Gateway));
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
    let mut of = |site| run_at(session, site, rest.extract_if(.., |it| it.site == site).collect());
    let (host, gateway, reference) = (of(Site::Host), of(Site::Gateway), of(Site::Reference));
    let (host, gateway, reference) = tokio::join!(host, gateway, reference);
    host.and(gateway).and(reference)?;
    run_at(session, Site::Gateway, requests(clock.into_iter().collect())).await
}

async fn run_at(session: &TaskSession<'_>, site: Site, requests: Vec<Request>) -> Result<(), Stop> {
    let TaskSession { sessions, access, deadline, .. } = session;
    if requests.is_empty() {
        return Ok(());
    }
    let scripts: Vec<_> = requests.iter().map(|request| &request.script).collect();
    let replies = match site {
        Site::Gateway => sessions.gateway.query(&scripts).await?,
        Site::Reference => sessions.reference.query(&sessions.gateway, &scripts).await,
        _ => access.read_all(&scripts, deadline.or_sooner(PROBE_TIMEOUT)).await?,
    };
    let observations =
        requests.into_iter().zip(replies).flat_map(|(request, reply)| (request.parse)(reply));
    access.with_state(|state| observations.for_each(|(probe, seen)| state.observe(probe, seen)));
    Ok(())
}

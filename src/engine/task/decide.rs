//! Observes until a module can decide, and then plans or applies what it decided.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::engine::job::prepare::{self, Prepared, Ready};
use crate::engine::outcome::Stop;
use crate::engine::session::access::Access;
use crate::engine::session::deadline::Deadline;
use crate::engine::session::machine::Fleet;
use crate::engine::task::TaskRun;
use crate::engine::task::act::Acted;
use crate::engine::task::attempt::Attempt;
use crate::engine::task::consent::{Approved, Consent};
use crate::engine::task::predict::checked_decision;
use crate::engine::{Review, Status};
use crate::host::{Action, Halt, Probe, Request, Round, Site, View, requests};
use crate::modules::{Decision, Resource, Work};
use crate::playbook::StepKind;
use crate::remote::RunAs;
use crate::render::Renderer;
use crate::step::StepId;

const PROBE_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_LOOK_AHEAD: usize = 500;
/// How often a task is decided again because another program has changed its file.
const MAX_CONFLICTS: usize = 10;

/// What a task's rounds of observing, deciding and acting share.
pub struct Place<'a> {
    pub fleet: &'a Fleet,
    pub access: Access,
    pub ready: &'a Ready,
    pub deadline: Deadline,
}

impl TaskRun<'_> {
    pub(crate) async fn settle(
        &self,
        fleet: &Fleet,
        ready: &Ready,
        resource: &dyn Resource,
    ) -> Result<Attempt, Stop> {
        let access = if resource.needs_its_host() {
            let access =
                self.run.unless_interrupted(self.run.access(fleet, &ready.target)).await??;
            self.run.outwait_orphans(&access, ready.target.host).await?;
            access
        } else {
            self.run.unless_interrupted(self.run.control_plane(fleet)).await??
        };
        let place = Place { fleet, access, ready, deadline: Deadline::after(ready.timeout) };
        let pretends = self.check_mode() == Some(true);
        let permit = self.run.mode.permit().filter(|_| !pretends);
        let mut round = self.first_round(permit.is_none());
        let (mut done, mut waiting_since): (Option<Attempt>, Option<Instant>) = (None, None);
        let (mut consent, mut conflicts, mut is_partly_done) = (Consent::default(), 0, false);
        let failed = |why| Ok(Attempt::stopped(Stop::Failed(why)));
        let mut earlier_rounds: Option<Attempt> = None;
        let is_live = resource.reads_live_state() || !resource.needs_its_host();
        let mut looks_afresh = (self.task.retry.is_some() || is_live) && permit.is_some();
        loop {
            let turn = place.access.machine.turn.lock().await;
            if std::mem::replace(&mut looks_afresh, true) {
                place.access.with_state(|state| state.forget());
            }
            let (decided, expected_after) =
                self.run.unless_interrupted(self.decide(&place, resource, round)).await??;
            let decision = match decided {
                Ok(decision) => decision,
                Err(Halt::NotYet { waiting_for, .. }) if round.planning => {
                    let decision = Decision {
                        is_message: true,
                        ..Decision::unchanged(format!("wait for {waiting_for}"))
                    };
                    let mut attempt = Attempt { result: None, ..Attempt::decided(decision) };
                    attempt.detail.is_pending = true;
                    return Ok(attempt);
                }
                Err(Halt::NotYet { waiting_for, .. })
                    if round.overdue || Instant::now() >= place.deadline.at =>
                {
                    return failed(format!("gave up waiting for {waiting_for}"));
                }
                Err(Halt::NotYet { waiting_for, interval, timeout }) => {
                    drop(turn);
                    if waiting_since.is_none() && !self.is_secret() {
                        self.run.observer.waiting(self.host, &waiting_for);
                    }
                    let since = *waiting_since.get_or_insert_with(Instant::now);
                    let pause = interval.min(timeout.saturating_sub(since.elapsed()));
                    self.run.unless_interrupted(self.idle(sleep(pause))).await?;
                    round.waited = since.elapsed();
                    round.overdue = round.waited >= timeout;
                    continue;
                }
                Err(Halt::Fail(why)) => {
                    let attempt = self.failure_or_doubt(why, expected_after);
                    if let Some(step) = attempt.waits_for {
                        self.assume_anything(step, &self.renderer);
                    }
                    return Ok(attempt);
                }
                Err(Halt::Refuse(why)) => return failed(why),
                Err(Halt::Unobserved) => {
                    return Err(Stop::Failed("the host keeps changing while it is read".into()));
                }
            };
            self.renderer.reads().volatile |= decision.is_volatile;
            if let Some(mut attempt) = done {
                if !decision.actions.is_empty() {
                    return failed(format!(
                        "the change did not hold; still to do: {}",
                        decision.summary
                    ));
                }
                attempt.detail.warnings.extend(decision.warnings);
                attempt.result.iter_mut().for_each(|result| result.extend(decision.result.clone()));
                return Ok(attempt);
            }
            if pretends {
                return Ok(self.pretend(decision));
            }
            if let Some(why) = self.overreach(ready.target.host, &decision.actions) {
                return Err(Stop::Failed(why));
            }
            let Some(permit) = permit else {
                return match self.permit_in_a_plan(&place, &decision.actions) {
                    Some(permit) => match self.act(permit, &place, decision, turn).await? {
                        Acted::Done(attempt) => Ok(*attempt),
                        Acted::Conflict { path, .. } => failed(keeps_changing(&path)),
                    },
                    None => Ok(self.carry_forward(&place, decision)),
                };
            };
            if decision.actions.is_empty() {
                let mut attempt = self.adopt(decision);
                if is_partly_done && attempt.detail.status == Status::Ok {
                    attempt.conclude(true, None);
                }
                return Ok(joined(earlier_rounds, attempt));
            }
            if let Approved::JustNow = self.approve(&decision, &mut consent).await? {
                continue;
            }
            let changes_host = decision.actions.iter().any(|action| action.site() == Site::Host);
            if changes_host && self.run.lock(permit, &place.access, ready.target.host).await? {
                continue;
            }
            let (recheck, is_preparation) = (decision.recheck, decision.is_preparation);
            let has_more_rounds = decision.has_more_rounds;
            let attempt = match self.act(permit, &place, decision, turn).await? {
                Acted::Done(attempt) => *attempt,
                Acted::Conflict { path, .. } if conflicts == MAX_CONFLICTS => {
                    return failed(keeps_changing(&path));
                }
                Acted::Conflict { path, decision, has_changed_something } => {
                    conflicts += 1;
                    is_partly_done |= has_changed_something;
                    consent.note_conflict(path, &decision.actions);
                    continue;
                }
            };
            if is_preparation && !round.prepared && attempt.detail.failure.is_none() {
                round.prepared = true;
                continue;
            }
            if has_more_rounds && attempt.detail.failure.is_none() {
                (earlier_rounds, round.acted) = (Some(joined(earlier_rounds, attempt)), true);
                continue;
            }
            if !recheck || attempt.detail.failure.is_some() {
                return Ok(attempt);
            }
            (done, waiting_since, round.acted, round.overdue) = (Some(attempt), None, true, false);
        }
    }

    pub(crate) fn first_round(&self, planning: bool) -> Round {
        let job = self.run.job;
        Round {
            planning,
            may_reboot: job.settings.allow_reboot,
            shows_private: job.settings.show_private_diffs,
            is_reviewed: !matches!(job.review, Review::None),
            ..Round::default()
        }
    }

    pub(crate) async fn decide(
        &self,
        place: &Place<'_>,
        resource: &dyn Resource,
        round: Round,
    ) -> Result<(Result<Decision, Halt>, Option<StepId>), Stop> {
        /// Each link in a path can take one more.
        const MAX_BATCHES: usize = 100;
        let mut later = None;
        for _ in 0..MAX_BATCHES {
            let (decided, expected_after, mut wanted) = place.access.with_state(|state| {
                let view = View::new(state, round);
                let mut decided = checked_decision(resource, &view);
                decided.iter_mut().for_each(|it| view.add_preconditions(&mut it.actions));
                self.note_files(view.opened.take(), decided.as_ref().ok());
                (decided, view.expected_after(), view.into_wanted())
            });
            if wanted.is_empty() || !matches!(decided, Err(Halt::Unobserved)) {
                let mut reads = self.renderer.reads();
                reads.expected_after = reads.expected_after.max(expected_after);
                return Ok((decided, reads.expected_after));
            }
            if resource.looks_ahead() && resource.needs_its_host() && !round.acted {
                let later = later.get_or_insert_with(|| self.later_resources(place));
                wanted.extend(self.wanted_by(later, &place.access, round.planning));
            }
            self.observe(place, wanted).await?;
        }
        Ok((Err(Halt::Unobserved), None))
    }

    /// What the rest of this play is known to ask of the same user on the same machine.
    fn later_resources(&self, place: &Place<'_>) -> Vec<Box<dyn Resource>> {
        let playbook = &self.run.job.playbook;
        let first = if self.task.repeat.is_some() { self.position.0 } else { self.position.0 + 1 };
        let steps =
            (first..playbook.plays[playbook.step(self.position).play].steps.end).map(StepId);
        let tasks = steps
            .filter(|step| {
                self.run.job.selection.runs(*step) && !self.run.is_shut(self.host, *step)
            })
            .filter_map(|step| match &playbook.step(step).kind {
                StepKind::Task(task) if !task.module.is_local() && !task.settings.run_once => {
                    Some(task)
                }
                _ => None,
            });
        let user = |run_as: &RunAs| match run_as {
            RunAs::Login => None,
            RunAs::User { name, .. } => Some(name.clone()),
        };
        let here = &place.ready.target;
        let resources = tasks.flat_map(|task| {
            let renderer = Renderer::new(&self.run.variables, self.host, &task.settings.scope);
            prepare::items(task, &renderer).unwrap_or_default().into_iter().filter_map(
                move |item| {
                    let Ok(Prepared::Ready(ready)) =
                        self.run.prepare(self.host, task, &item.renderer)
                    else {
                        return None;
                    };
                    let is_here = ready.target.destination == here.destination
                        && user(&ready.target.run_as) == user(&here.run_as);
                    match ready.work {
                        Work::Resource(resource)
                            if is_here && resource.looks_ahead() && resource.needs_its_host() =>
                        {
                            Some(resource)
                        }
                        _ => None,
                    }
                },
            )
        });
        resources.take(MAX_LOOK_AHEAD).collect()
    }

    fn wanted_by(
        &self,
        later: &[Box<dyn Resource>],
        access: &Access,
        planning: bool,
    ) -> BTreeSet<Probe> {
        access.with_state(|state| {
            let view = View::new(state, self.first_round(planning));
            for resource in later {
                let actions = checked_decision(resource.as_ref(), &view)
                    .map(|it| it.actions)
                    .unwrap_or_default();
                // An apply will forget at that point, so looking further is wasted.
                if !planning && actions.iter().any(|action| !matches!(action, Action::File(_))) {
                    break;
                }
            }
            view.into_wanted()
        })
    }

    async fn observe(&self, place: &Place<'_>, probes: BTreeSet<Probe>) -> Result<(), Stop> {
        let (fed, plain): (Vec<Request>, Vec<Request>) =
            requests(probes).into_iter().partition(|request| request.noise_bytes > 0);
        for Request { script, parse, noise_bytes, .. } in fed {
            let mut noise = vec![0; noise_bytes];
            fastrand::fill(&mut noise);
            let (noise, deadline) =
                (Box::new(std::io::Cursor::new(noise)), place.deadline.or_sooner(PROBE_TIMEOUT));
            let observations = parse(place.access.run(&script, Some(noise), deadline).await?);
            place.access.with_state(|state| {
                observations.into_iter().for_each(|(probe, seen)| state.observe(probe, seen))
            });
        }
        let (here, there): (Vec<Request>, Vec<Request>) =
            plain.into_iter().partition(|request| request.site == Site::Host);
        let (aside, there) = there.into_iter().partition(|request| request.site == Site::Reference);
        for (site, requests) in
            [(Site::Host, here), (Site::Gateway, there), (Site::Reference, aside)]
        {
            if requests.is_empty() {
                continue;
            }
            let scripts: Vec<_> = requests.iter().map(|request| &request.script).collect();
            let replies = match site {
                Site::Gateway => self.run.ask_control_plane(place.fleet, &scripts).await?.1,
                Site::Reference => self.run.ask_sibling(place.fleet, &scripts).await,
                _ => {
                    place.access.run_all(&scripts, place.deadline.or_sooner(PROBE_TIMEOUT)).await?
                }
            };
            let observations = requests
                .into_iter()
                .zip(replies)
                .flat_map(|(request, reply)| (request.parse)(reply));
            place.access.with_state(|state| {
                observations.for_each(|(probe, seen)| state.observe(probe, seen))
            });
        }
        Ok(())
    }
}

/// A task of several rounds is reported as its first, with whatever the later ones add.
fn joined(earlier: Option<Attempt>, mut next: Attempt) -> Attempt {
    let Some(mut all) = earlier else { return next };
    next.detail.diffs.retain(|diff| !all.detail.diffs.contains(diff));
    all.detail.diffs.append(&mut next.detail.diffs);
    all.detail.warnings.append(&mut next.detail.warnings);
    all
}

fn keeps_changing(path: &str) -> String {
    format!(
        "another program keeps changing {path}, so it was not written; stop that program, and run this again"
    )
}

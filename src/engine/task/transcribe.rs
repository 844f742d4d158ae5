//! Runs a playbook against a blank machine that is not there, and keeps its steps for a script.

use std::cell::RefCell;

use crate::engine::job::prepare::Ready;
use crate::engine::outcome::Stop;
use crate::engine::session::machine::Fleet;
use crate::engine::task::TaskRun;
use crate::engine::task::attempt::Attempt;
use crate::host::blank::System;
use crate::host::files::sha256;
use crate::host::guard::{Guarded, Step};
use crate::host::{Footprint, Halt, Probe, Round, Site, State, View, requests};
use crate::modules::{Decision, Resource};
use crate::playbook::StepKind;
use crate::remote::RunAs;
use crate::render::Binding;
use crate::sh;
use crate::source::InputError;
use crate::step::StepId;

/// One task of a script.
#[derive(Debug, Clone)]
pub struct Transcribed {
    step: StepId,
    pub play: usize,
    pub name: String,
    /// Its key, if it is a handler.
    pub handler: Option<String>,
    pub notifies: Vec<String>,
    pub work: Vec<Guarded>,
}

impl Transcribed {
    pub fn steps(&self) -> impl DoubleEndedIterator<Item = &Step> {
        self.work
            .iter()
            .filter_map(|it| if let Guarded::Step(step) = it { Some(step) } else { None })
    }
}

#[derive(Default)]
pub struct Transcript {
    state: RefCell<Option<State>>,
    pub tasks: RefCell<Vec<Transcribed>>,
}

impl TaskRun<'_> {
    pub(crate) fn assume_facts(&self, system: System) -> Attempt {
        for (name, value) in system.facts() {
            self.run.variables.set_fact(self.host, name, Binding::plain(value));
        }
        Attempt::decided(Decision::unchanged("assumed"))
    }

    fn refusal(&self, why: impl std::fmt::Display) -> Stop {
        let error: InputError =
            self.task.module_span.error(format!("this task cannot be written as a script: {why}"));
        error
            .hint("leave it out for this host, or write it as a `shell` task with `creates`")
            .into()
    }

    fn with_blank_state<T>(&self, work: impl FnOnce(&mut State) -> T) -> T {
        work(self.run.transcript.state.borrow_mut().get_or_insert_with(|| {
            let mut state = State::new(System::root());
            // A real machine has more than the blank one, so nothing fails for want of a folder.
            state.plan_unseen(Footprint::Anything, self.step);
            state
        }))
    }

    pub(crate) async fn transcribe(
        &self,
        fleet: &Fleet,
        system: System,
        ready: &Ready,
        resource: &dyn Resource,
    ) -> Result<Attempt, Stop> {
        if ready.target.host != self.host {
            return Err(self.refusal("it runs on another host"));
        }
        let mut decision = self.decide_for_blank(fleet, system, resource).await?;
        let mut work = std::mem::take(&mut decision.scripted);
        for action in &decision.actions {
            let guarded = Guarded::of(action).map_err(|why| self.refusal(why))?;
            work.push(guarded.ok_or_else(|| {
                self.refusal(format!("a script cannot both test and undo `{}`", action.describe()))
            })?);
        }
        self.with_blank_state(|state| {
            decision.actions.iter().for_each(|action| state.plan(action, self.step));
            decision.leaves.drain(..).for_each(|(probe, left)| state.predict(probe, left));
        });
        let has_steps = work.iter().any(|it| matches!(it, Guarded::Step(_)));
        if has_steps {
            self.check_keywords(ready)?;
        }
        for guarded in &mut work {
            if let Guarded::Step(step) = guarded {
                step.run = sh!(ready.environment, step.run);
                if self.has_no_log()
                    || self.is_secret() && matches!(self.task.module.name(), "command" | "shell")
                {
                    step.what = "run a task whose details are hidden".into();
                }
            }
        }
        self.keep(work);
        let mut attempt = self.adopt(decision);
        attempt.conclude(has_steps, None);
        // Whether it changes anything, and what it prints, shows only on the machine.
        attempt.result.take_if(|_| has_steps);
        Ok(attempt)
    }

    fn check_keywords(&self, ready: &Ready) -> Result<(), Stop> {
        let task = self.task;
        let is_other_user =
            matches!(&ready.target.run_as, RunAs::User { name, .. } if name != "root");
        let keywords = [
            ("become_user", is_other_user),
            ("changed_when", !task.changed_when.is_empty()),
            ("check_mode", self.check_mode() == Some(true)),
            ("failed_when", !task.failed_when.is_empty()),
            ("ignore_errors", self.ignores_errors()),
            ("until", task.retry.is_some()),
        ];
        match keywords.into_iter().find(|(_, is_used)| *is_used) {
            Some((keyword, _)) => Err(self.refusal(format!("a script has no `{keyword}`"))),
            None => Ok(()),
        }
    }

    fn keep(&self, work: Vec<Guarded>) {
        let playbook = &self.run.job.playbook;
        let key = |step: &StepId| match &playbook.step(*step).kind {
            StepKind::Handler { key, .. } => Some(format!("{:.12}", sha256(key.as_bytes()))),
            _ => None,
        };
        let mut tasks = self.run.transcript.tasks.borrow_mut();
        match tasks.last_mut().filter(|last| last.step == self.step) {
            Some(last) => last.work.extend(work),
            None => tasks.push(Transcribed {
                step: self.step,
                play: playbook.step(self.step).play,
                name: self.run.step_name(self.host, self.step, &self.task.settings),
                handler: key(&self.step),
                notifies: self.task.notifies.iter().filter_map(key).collect(),
                work,
            }),
        }
    }

    /// The cluster is real, and is asked as in a plan.
    async fn decide_for_blank(
        &self,
        fleet: &Fleet,
        system: System,
        resource: &dyn Resource,
    ) -> Result<Decision, Stop> {
        loop {
            let (decided, wanted) = self.with_blank_state(|state| {
                let view = View::new(state, Round { planning: true, ..Round::default() });
                (resource.for_script(&view), view.into_wanted())
            });
            match decided {
                Ok(decision) => return Ok(decision),
                Err(Halt::Unobserved) if !wanted.is_empty() => {}
                Err(Halt::Refuse(why)) => return Err(Stop::Failed(why)),
                Err(Halt::Fail(why)) => return Err(self.refusal(why)),
                Err(_) => return Err(self.refusal("it would have to read the machine")),
            }
            let (there, here) = wanted
                .into_iter()
                .partition(|it| matches!(it, Probe::Query(Site::ControlPlane, _)));
            let (requests, here): (_, std::collections::BTreeSet<Probe>) = (requests(there), here);
            let scripts: Vec<_> = requests.iter().map(|request| &request.script).collect();
            let replies = match scripts.is_empty() {
                true => Vec::new(),
                false => self.run.ask_control_plane(fleet, &scripts).await?.1,
            };
            let asked = requests
                .into_iter()
                .zip(replies)
                .flat_map(|(request, reply)| (request.parse)(reply));
            let assumed = here.into_iter().map(|probe| (probe.clone(), system.answer(&probe)));
            self.with_blank_state(|state| {
                asked.chain(assumed).for_each(|(probe, seen)| state.observe(probe, seen))
            });
        }
    }
}

//! Decides, for one host, which branches of an include it takes.

use crate::engine::job::prepare;
use crate::engine::outcome::Stop;
use crate::engine::{Certainty, Detail, Record, Run, Status};
use crate::inventory::HostId;
use crate::playbook::{Include, Inherited, Iteration};
use crate::render::{Binding, BranchCondition, Owner, RenderError, Renderer, Stored, jinja};
use crate::source::{InputError, Node};
use crate::step::StepId;

/// A branch that a host takes, or with `doubt` may take.
struct Choice {
    number: usize,
    /// `None` if the loop's items are unknown.
    turn: Option<Iteration>,
    doubt: Option<StepId>,
}

impl Run<'_> {
    /// Returns whether the host goes on.
    pub(crate) async fn include(&self, host: HostId, step: StepId, include: &Include) -> bool {
        let renderer = Renderer::new(&self.variables, host, &include.settings.scope);
        let mut chosen = self.choose(step, include, &renderer);
        if std::mem::take(&mut renderer.reads().other_hosts) {
            self.let_others_catch_up(host, step, &renderer).await;
            chosen = self.choose(step, include, &renderer);
        }
        let (choices, skipped) = match chosen {
            Ok(chosen) => chosen,
            Err(mistake) => return self.fail_step(host, step, Stop::from(mistake)),
        };
        if choices.is_empty() {
            let expected_after = renderer.reads().expected_after;
            let certainty = expected_after.map_or(Certainty::Definite, Certainty::Expected);
            self.record_mark(host, step, &include.settings, Status::Skipped, certainty, skipped);
        }
        let secret = include.settings.no_log.is_some();
        let names = include.repeat.as_ref().map(|repeat| repeat.names()).unwrap_or_default();
        for Choice { number, turn, doubt } in choices {
            let gate = BranchCondition { decided_by: step, number };
            let set = |name: &str, value| {
                self.variables.set(host, step, Owner::Iteration(gate), name, Stored::Data(value))
            };
            match turn {
                Some(turn) => turn
                    .into_iter()
                    .for_each(|(name, value)| set(&name, prepare::known(value, &renderer, secret))),
                None => {
                    names.iter().for_each(|name| set(name, Binding::Unknown(doubt.unwrap_or(step))))
                }
            }
            let sureness =
                doubt.map_or(Binding::taken(renderer.reads().expected_after), Binding::Unknown);
            self.variables.take_branch(host, gate, sureness);
        }
        true
    }

    /// The choices, and if there is none, why.
    fn choose(
        &self,
        step: StepId,
        include: &Include,
        renderer: &Renderer,
    ) -> Result<(Vec<Choice>, String), RenderError> {
        let is_false =
            |condition: &Node| format!("`{}` is false", jinja::to_text(&condition.to_value()));
        let sound =
            || include.branches.iter().enumerate().filter(|(_, branch)| branch.error.is_none());
        let turns = match (include.iterations(renderer), include.settings.first_false(renderer)) {
            (Ok(turns), _) => turns,
            (Err(_), Ok(Some(condition))) => return Ok((Vec::new(), is_false(condition))),
            (Err(RenderError::Unknown(doubt)), _) | (Err(_), Err(RenderError::Unknown(doubt))) => {
                let all =
                    sound().map(|(number, _)| Choice { number, turn: None, doubt: Some(doubt) });
                return Ok((all.collect(), "no file fits".into()));
            }
            (Err(mistake), _) => return Err(mistake),
        };
        let (mut choices, mut skipped) = (Vec::new(), "there is nothing to loop over".to_owned());
        for (index, (turn, renderer)) in turns.into_iter().enumerate() {
            let doubt = match include.settings.first_false(&renderer) {
                Ok(None) => None,
                Ok(Some(condition)) => {
                    skipped = is_false(condition);
                    continue;
                }
                Err(RenderError::Unknown(doubt)) => Some(doubt),
                Err(mistake) => return Err(mistake),
            };
            let choice = |number, doubt| Choice { number, turn: Some(turn.clone()), doubt };
            let of_turn =
                include.branches.iter().enumerate().filter(|(_, branch)| branch.iteration == index);
            let found = include.target(&renderer).and_then(|target| {
                let found = of_turn.clone().find(|(_, branch)| branch.target == target);
                let (number, branch) = found.ok_or_else(|| self.unforeseen(step))?;
                branch.error.clone().map_or(Ok(number), |mistake| Err(mistake.into()))
            });
            match (found, doubt) {
                (Ok(number), _) => choices.push(choice(number, doubt)),
                (Err(RenderError::Unknown(doubt)), _) | (Err(_), Some(doubt)) => {
                    let possible = of_turn.filter(|(_, branch)| branch.error.is_none());
                    choices.extend(possible.map(|(number, _)| choice(number, Some(doubt))));
                    skipped = "no file fits".into();
                }
                (Err(mistake), None) => return Err(mistake),
            }
        }
        Ok((choices, skipped))
    }

    fn unforeseen(&self, step: StepId) -> InputError {
        let span = &self.job.playbook.step(step).span;
        span.error("this include came to a file, or a turn of its loop, that could not be told before the run")
            .hint("name each file in an include of its own, with a `when`")
    }

    /// Ansible counts each file that a host includes as one `ok`.
    pub(crate) fn enter(&self, host: HostId, step: StepId, settings: &Inherited, label: &str) {
        let renderer = Renderer::new(&self.variables, host, &settings.scope);
        let doubt = settings.undecided_by(&renderer);
        let expected_after = renderer.reads().expected_after;
        let (status, certainty) = match doubt {
            Some(doubt) => (Status::Unknown, Certainty::Unknown(doubt)),
            None => (Status::Ok, expected_after.map_or(Certainty::Definite, Certainty::Expected)),
        };
        self.record_mark(host, step, settings, status, certainty, format!("include {label}"));
    }

    fn record_mark(
        &self,
        host: HostId,
        step: StepId,
        settings: &Inherited,
        status: Status,
        certainty: Certainty,
        summary: String,
    ) {
        let name = self.step_name(host, step, settings);
        let details = vec![Detail { status, summary, ..Detail::default() }];
        self.record(Record {
            step,
            position: step,
            host,
            name,
            status,
            certainty,
            timing: None,
            details,
        });
    }
}

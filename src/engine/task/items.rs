//! Takes a task through the items of its loop.

use std::time::Duration;

use crate::engine::job::prepare::{self, Item};
use crate::engine::job::target::keyword;
use crate::engine::outcome::Stop;
use crate::engine::task::TaskRun;
use crate::engine::task::attempt::Attempt;
use crate::engine::{Certainty, Status};
use crate::modules::Type;
use crate::render::{Binding, RenderError, jinja};
use crate::step::StepId;

impl TaskRun<'_> {
    /// `certainty` is how sure it is that a handler is due.
    pub(crate) async fn attempt_all(&self, certainty: Option<Certainty>) -> Vec<Attempt> {
        let items = match self.render(|| prepare::items(self.task, &self.renderer)).await {
            Ok(items) => items,
            Err(error) => return vec![self.without_items(error).await],
        };
        let mut waits_for = match certainty {
            Some(Certainty::Unknown(step)) => Some(step),
            _ => None,
        };
        let mut attempts: Vec<Attempt> = Vec::new();
        for mut item in items {
            if let Some(last) = attempts.last() {
                if let Err(stop) = self.pause(&item).await {
                    attempts.push(Attempt::stopped(stop));
                    break;
                }
                if let Some(name) = &self.task.register {
                    let result = last.result.clone().map(|result| Binding::plain(result.into()));
                    let result = result.unwrap_or(Binding::Unknown(self.step));
                    item.renderer = item.renderer.with_local(name, result);
                }
            }
            let mut attempt = match waits_for {
                Some(step) => self.unrendered(RenderError::Unknown(step), &item.renderer),
                None => self.attempt_until_done(&item).await,
            };
            self.record_inputs(&mut attempt, &item.renderer);
            attempt = self.unless_invalid(attempt, &item.renderer, false);
            self.complete(&mut attempt, &item.renderer).await;
            attempt.detail.item = self.label(&item);
            attempt.result.iter_mut().for_each(|result| result.extend(item.turn.clone()));
            let ends = self.ends_loop(&attempt, &item).await;
            attempts.push(attempt);
            match ends {
                Ok(Ok(false)) => {}
                Ok(Ok(true)) => break,
                Ok(Err(step)) => waits_for = waits_for.or(Some(step)),
                Err(mistake) => {
                    attempts.push(Attempt::stopped(mistake.into()));
                    break;
                }
            }
        }
        attempts
    }

    /// A loop whose items cannot be told yet. Its other arguments can still be checked and listed.
    async fn without_items(&self, error: RenderError) -> Attempt {
        let mut attempt = self.unrendered(error, &self.renderer);
        self.record_inputs_of_any_item(&mut attempt);
        let Some(step) = attempt.waits_for else { return attempt };
        let names = self.task.repeat.iter().flat_map(|repeat| repeat.names());
        let renderer = names.fold(self.renderer.clone(), |renderer, name| {
            renderer.with_local(&name, Binding::Unknown(step))
        });
        let mut attempt = self.unless_invalid(attempt, &renderer, true);
        self.complete(&mut attempt, &renderer).await;
        attempt
    }

    async fn ends_loop(
        &self,
        attempt: &Attempt,
        item: &Item,
    ) -> Result<Result<bool, StepId>, RenderError> {
        match &self.task.repeat {
            _ if attempt.detail.status == Status::Unreachable => Ok(Ok(true)),
            Some(repeat) if !repeat.break_when.is_empty() => {
                self.holds(&repeat.break_when, attempt, item).await
            }
            _ => Ok(Ok(false)),
        }
    }

    /// Between two items. Only an apply waits.
    async fn pause(&self, item: &Item) -> Result<(), Stop> {
        if self.run.is_interrupted() {
            return Err(Stop::Interrupted);
        }
        let Some(node) = self.task.repeat.as_ref().and_then(|repeat| repeat.pause.as_ref()) else {
            return Ok(());
        };
        let text = match keyword(Type::Line, "pause", Some(node), &item.renderer) {
            Ok(None) | Err(RenderError::Unknown(_)) => return Ok(()),
            Ok(Some(value)) => jinja::to_text(&value),
            Err(mistake) => return Err(mistake.into()),
        };
        let pause = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let wrong =
            || node.span.error("`pause` must be a number of seconds").hint("write `pause: 2`");
        let pause = pause.ok_or_else(wrong)?;
        if self.run.mode.permit().is_some() {
            self.run.unless_interrupted(self.idle(tokio::time::sleep(pause))).await?;
        }
        Ok(())
    }

    fn label(&self, item: &Item) -> Option<String> {
        let repeat = self.task.repeat.as_ref()?;
        let label = repeat.label.as_ref().and_then(|label| item.renderer.node(label).ok());
        label.as_ref().or(item.turn.get(&repeat.variable)).map(jinja::to_text)
    }
}

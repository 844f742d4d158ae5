//! Turns the engine's outcome into a document. All text passes the mask of secrets here.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Map, Value};

use super::diff::ShownDiff;
use super::{
    CertaintyKind, Document, HostResult, Item, Kind, Outline, Reach, RunInfo, ShownAction,
    ShownError, Task,
};
use crate::engine::{Certainty, Detail, Job, Operator, Outcome, Record};
use crate::modules::Diff;
use crate::playbook::Loading;
use crate::secrets::{KnownSecrets, Mask};
use crate::source::{InputError, Span, privacy};

impl Document {
    pub fn of(job: &Job, outcome: &Outcome, mode: Kind) -> Self {
        let mut builder = Builder::new(job, &outcome.secrets, mode);
        let same_task = |a: &Record, b: &Record| (a.position, a.step) == (b.position, b.step);
        let tasks: Vec<Task> =
            outcome.records.chunk_by(same_task).filter_map(|it| builder.task(it)).collect();
        let stats = outcome.stats().into_iter().map(|(host, mut stats)| {
            stats.unknown = (mode != Kind::Apply).then_some(stats.unknown.unwrap_or(0));
            (job.inventory.name(host).to_owned(), stats)
        });
        Self {
            version: super::VERSION,
            mode,
            playbook: job.playbook.name.clone(),
            run: (mode == Kind::Apply).then(|| RunInfo::of(outcome)),
            interrupted: outcome.interrupted,
            reach: match mode {
                Kind::Plan => Some(Reach::of(job, &tasks).with_logins(job, &builder.mask)),
                Kind::Apply => Some(Reach::of(job, &tasks)),
                Kind::Validate | Kind::Offline => None,
            },
            private_inputs: privacy::inputs_read(),
            tasks,
            diagnosis: Vec::new(),
            warnings: outcome.warnings.iter().map(|it| builder.mask.apply(it)).collect(),
            stats: stats.collect(),
            graph: Outline::of(job, &builder.mask),
        }
    }
}

impl RunInfo {
    pub fn starting(id: &str, started: jiff::Timestamp) -> Self {
        let Operator { user, machine } = Operator::here();
        let enlist = env!("CARGO_PKG_VERSION").to_owned();
        Self { id: id.to_owned(), user, machine, enlist, started, seconds: None, plan: None }
    }

    pub fn of(outcome: &Outcome) -> Self {
        Self {
            seconds: Some(seconds(outcome.took)),
            ..Self::starting(&outcome.id, outcome.started)
        }
    }
}

impl ShownError {
    pub fn of(error: &InputError) -> Self {
        let (span, mask) = (error.span.as_ref(), KnownSecrets::default().mask());
        Self {
            message: mask.apply(&error.message),
            file: span.map(|span| span.source().name().to_owned()),
            line: span.map(Span::line),
            hint: error.hint.as_deref().map(|hint| mask.apply(hint)),
        }
    }
}

/// An include can repeat a task on one host, which is then shown like a loop.
fn merged(records: &[Record]) -> Option<Cow<'_, Record>> {
    let (first, rest) = records.split_first()?;
    let mut all = Cow::Borrowed(first);
    for next in rest {
        let all = all.to_mut();
        (all.status, all.certainty) =
            (all.status.max(next.status), all.certainty.max(next.certainty));
        all.timing =
            all.timing.take().zip(next.timing.clone()).map(|(one, other)| one.start..other.end);
        all.details.extend(next.details.iter().cloned());
    }
    Some(all)
}

fn seconds(duration: Duration) -> f64 {
    duration.as_millis() as f64 / 1000.0
}

type Arguments = Arc<Map<String, Value>>;

pub(super) struct Builder<'a> {
    job: &'a Job,
    secrets: &'a KnownSecrets,
    mask: Mask,
    mode: Kind,
    /// A cache, because most hosts have the same diffs.
    diffs: HashMap<Diff, ShownDiff>,
    /// The current task's arguments, each with its masked form.
    arguments: HashMap<Arguments, Arguments>,
}

impl<'a> Builder<'a> {
    pub(super) fn new(job: &'a Job, secrets: &'a KnownSecrets, mode: Kind) -> Self {
        let (diffs, arguments) = Default::default();
        Self { job, secrets, mask: secrets.mask(), mode, diffs, arguments }
    }

    /// All the records must belong to one task.
    pub(super) fn task(&mut self, records: &[Record]) -> Option<Task> {
        let (first, job) = (records.first()?, self.job);
        self.arguments.clear();
        let step = job.playbook.step(first.step);
        let has_one_name = records.iter().all(|record| record.name == first.name);
        Some(Task {
            number: (step.task().is_some()
                || step.include().is_some_and(|it| it.loading == Loading::Deferred))
            .then(|| job.number(first.step)),
            name: self.mask.apply(if has_one_name { &first.name } else { &step.name }),
            play: self.mask.apply(&job.playbook.plays[step.play].name),
            template: step.template.clone(),
            module: step.task().map(|task| task.module.name().to_owned()),
            handler: first.position != first.step,
            source: step.span.to_string(),
            hosts: (records.chunk_by(|one, other| one.host == other.host))
                .filter_map(merged)
                .map(|record| (job.inventory.name(record.host).to_owned(), self.result(&record)))
                .collect(),
        })
    }

    fn result(&mut self, record: &Record) -> HostResult {
        let (certainty, after) = match record.certainty {
            Certainty::Definite => (CertaintyKind::Definite, None),
            Certainty::Expected(step) => (CertaintyKind::Expected, Some(step)),
            Certainty::Unknown(step) => (CertaintyKind::Unknown, Some(step)),
        };
        let timing = record.timing.clone().filter(|_| self.mode == Kind::Apply);
        HostResult {
            status: record.status,
            certainty,
            after: after.map(|step| self.job.number(step)),
            started: timing.as_ref().map(|timing| seconds(timing.start)),
            seconds: timing.map(|timing| seconds(timing.end.saturating_sub(timing.start))),
            items: record.details.iter().map(|detail| self.item(detail)).collect(),
        }
    }

    fn item(&mut self, detail: &Detail) -> Item {
        let diffs = detail.diffs.iter().map(|diff| self.diff(diff)).collect();
        let arguments = detail.arguments.as_ref().map(|it| self.arguments(it));
        let (failure, reply) = (detail.failure.as_ref(), detail.reply.as_ref());
        let shown = |text: &str| self.mask.apply(text);
        let content = |text: &str| self.mask.apply_to_content(text);
        // Without a program's output, a message has enlist's own words, which the reader knows.
        let error = |text: &str| if reply.is_some() { content(text) } else { shown(text) };
        let action = |action: &crate::engine::ActionRecord| ShownAction {
            what: shown(&action.what),
            on: action.on,
            concern: action.concern,
        };
        let mistake = |error| {
            let ShownError { message, file, line, hint } = ShownError::of(error);
            ShownError { message: shown(&message), file, line, hint: hint.as_deref().map(shown) }
        };
        Item {
            item: detail.item.as_deref().map(shown),
            status: detail.status,
            delegate: detail.delegate.map(|host| self.job.inventory.name(host).to_owned()),
            summary: if detail.is_message {
                content(&detail.summary)
            } else {
                shown(&detail.summary)
            },
            message: detail.is_message,
            pending: detail.is_pending && self.mode == Kind::Plan,
            volatile: detail.is_volatile && self.mode == Kind::Plan,
            arguments,
            actions: detail.actions.iter().map(action).collect(),
            diffs,
            warnings: detail.warnings.iter().map(|warning| shown(warning)).collect(),
            error: failure.map(|failure| error(&failure.message)),
            input_error: failure.and_then(|failure| failure.input.as_ref()).map(mistake),
            command: failure.and_then(|failure| failure.command.as_deref()).map(shown),
            rc: reply.map(|reply| reply.status),
            stdout: reply.map(|reply| content(&reply.text())),
            stderr: reply.map(|reply| content(&reply.error_text())),
        }
    }

    fn arguments(&mut self, given: &Arguments) -> Arguments {
        if let Some(masked) = self.arguments.get(given) {
            return Arc::clone(masked);
        }
        let mut masked = Map::clone(given);
        masked.values_mut().for_each(|value| self.mask_in(value));
        let masked = if masked == **given { Arc::clone(given) } else { Arc::new(masked) };
        self.arguments.insert(Arc::clone(given), Arc::clone(&masked));
        masked
    }

    fn mask_in(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.mask.apply(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.mask_in(item)),
            Value::Object(map) => map.values_mut().for_each(|item| self.mask_in(item)),
            _ => {}
        }
    }

    fn diff(&mut self, diff: &Diff) -> ShownDiff {
        let shown = |text: &str| self.mask.apply(text);
        let masked = || match diff {
            Diff::Text { subject, .. } if self.secrets.has_file(subject) => {
                Diff::Hidden { subject: shown(subject), why: "it has a secret or private content" }
            }
            Diff::Text { subject, before, after, new_lines } => {
                let content = |text: &str| self.mask.apply_to_content(text).into();
                let side = |text: &Option<Arc<str>>| text.as_deref().map(content);
                match (side(before), side(after)) {
                    (was, is) if was == is && before != after => {
                        Diff::Hidden { subject: shown(subject), why: "only a secret changes" }
                    }
                    (before, after) => {
                        Diff::Text { subject: shown(subject), before, after, new_lines: *new_lines }
                    }
                }
            }
            Diff::Value { subject, before, after } => {
                Diff::value(shown(subject), shown(before), shown(after))
            }
            Diff::Hidden { subject, why } => Diff::Hidden { subject: shown(subject), why },
        };
        self.diffs.entry(diff.clone()).or_insert_with(|| ShownDiff::of(&masked())).clone()
    }
}

//! Progress while a run lasts: a line for each busy host on a terminal, plain lines elsewhere.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashSet};
use std::time::{Duration, Instant};

use console::{Term, style, truncate_str};
use indicatif::{ProgressBar, ProgressStyle};

use super::output::{self, inert};
use super::{Kind, counted};
use crate::engine::{Job, Observer, Record, Status};
use crate::inventory::HostId;
use crate::secrets::{KnownSecrets, hide_passwords};
use crate::step::StepId;

const MAX_LINES: usize = 12;
/// Without a terminal, a step that takes long is named this often.
const REMINDER: Duration = Duration::from_secs(15);

pub struct Live<'a> {
    job: &'a Job,
    kind: Kind,
    panel: Option<ProgressBar>,
    running: RefCell<BTreeMap<(HostId, StepId), Instant>>,
    waiting_for_others: RefCell<HashSet<(HostId, StepId)>>,
    done: Cell<usize>,
    changed: Cell<usize>,
    failed: Cell<usize>,
}

impl<'a> Live<'a> {
    pub fn new(job: &'a Job, kind: Kind) -> Self {
        let style = ProgressStyle::with_template("{spinner} {msg}")
            .unwrap_or_else(|_| ProgressStyle::default_spinner());
        // The lines of the log would tear the panel.
        let panel = Some(ProgressBar::new_spinner().with_style(style))
            .filter(|panel| !panel.is_hidden() && !super::trace::is_on());
        Self {
            job,
            kind,
            panel,
            running: RefCell::default(),
            waiting_for_others: RefCell::default(),
            done: Cell::new(0),
            changed: Cell::new(0),
            failed: Cell::new(0),
        }
    }

    /// Keeps the display current until it is dropped.
    pub async fn animate(&self) -> std::convert::Infallible {
        loop {
            tokio::time::sleep(if self.panel.is_some() {
                Duration::from_millis(100)
            } else {
                REMINDER
            })
            .await;
            match &self.panel {
                Some(panel) if panel.is_finished() => {}
                Some(panel) => {
                    panel.set_message(self.panel_text());
                    panel.tick();
                }
                None => self
                    .busy_lines(REMINDER)
                    .iter()
                    .for_each(|line| self.say(&format!("still waiting for {line}"))),
            }
        }
    }

    /// Hides the progress display until a question is answered.
    pub async fn hide_during<T>(&self, question: impl Future<Output = T>) -> T {
        self.panel.iter().for_each(ProgressBar::finish_and_clear);
        let answer = question.await;
        self.panel.iter().for_each(ProgressBar::reset);
        answer
    }

    /// Prints a line above the progress display.
    pub fn say(&self, line: &str) {
        let write = || output::stderr(&format!("{line}\n"));
        self.panel.as_ref().map_or_else(write, |panel| panel.suspend(write));
    }

    /// The longest waits first, so that a stuck host is always in view.
    fn busy_lines(&self, at_least: Duration) -> Vec<String> {
        let mut busy: Vec<_> =
            self.running.borrow().iter().map(|(place, since)| (*since, *place)).collect();
        busy.retain(|(since, _)| since.elapsed() >= at_least);
        busy.sort_unstable();
        busy.truncate(MAX_LINES);
        busy.sort_unstable_by_key(|(_, place)| *place);
        let line = |(since, (host, step)): (Instant, (HostId, StepId))| {
            let mut name = self.job.playbook.step(step).name.replace('\n', " ");
            if self.waiting_for_others.borrow().contains(&(host, step)) {
                name = format!("the other hosts must catch up before `{name}`");
            }
            inert(&format!(
                "{}: {name} ({} s)",
                self.job.inventory.name(host),
                since.elapsed().as_secs()
            ))
        };
        busy.into_iter().map(line).collect()
    }

    fn panel_text(&self) -> String {
        let (verb, changed) = if self.kind == Kind::Apply {
            ("Applying", "changed")
        } else {
            ("Reading", "to change")
        };
        let (done, count, failed) =
            (counted(self.done.get(), "task"), self.changed.get(), self.failed.get());
        let width = usize::from(Term::stderr().size().1).saturating_sub(3);
        let head = format!("{verb}: {done} done, {count} {changed}, {failed} failed");
        let lines = [head].into_iter().chain(self.busy_lines(Duration::ZERO));
        lines
            .map(|line| truncate_str(&line, width, "…").into_owned())
            .collect::<Vec<_>>()
            .join("\n  ")
    }
}

impl Observer for Live<'_> {
    fn started(&self, host: HostId, step: StepId) {
        self.running.borrow_mut().insert((host, step), Instant::now());
    }

    fn waiting(&self, host: HostId, what: &str) {
        let what = hide_passwords(what);
        self.say(&inert(&format!("{}: waiting for {what}", self.job.inventory.name(host))));
    }

    fn waits_for_others(&self, host: HostId, step: StepId, is_waiting: bool) {
        let mut waiting = self.waiting_for_others.borrow_mut();
        if is_waiting {
            waiting.insert((host, step));
        } else {
            waiting.remove(&(host, step));
        }
    }

    fn finished(&self, record: &Record, secrets: &KnownSecrets) {
        self.running.borrow_mut().remove(&(record.host, record.step));
        self.done.update(|done| done + 1);
        self.changed.update(|changed| changed + usize::from(record.status == Status::Changed));
        self.failed.update(|failed| failed + usize::from(record.status >= Status::Failed));
        let word = match record.status {
            _ if self.kind != Kind::Apply => return,
            Status::Failed => style("failed").red(),
            Status::Unreachable => style("unreachable").red(),
            Status::Changed if self.panel.is_none() => style("changed").yellow(),
            _ => return,
        };
        let (host, name) = (
            inert(self.job.inventory.name(record.host)),
            inert(&secrets.mask().apply(&record.name)),
        );
        self.say(&format!("{host}: {}: {name}", word.for_stderr()));
    }
}

impl Drop for Live<'_> {
    fn drop(&mut self) {
        self.panel.iter().for_each(ProgressBar::finish_and_clear);
    }
}

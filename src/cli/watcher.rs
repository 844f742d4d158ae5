//! Passes a run's progress to the display and, in an apply, to its log.

use std::cell::RefCell;
use std::io;
use std::path::Path;

use futures_util::future::LocalBoxFuture;
use tokio::sync::Mutex;

use crate::engine::{Job, Observer, Record};
use crate::inventory::HostId;
use crate::report::{Live, output, prompt, stale};
use crate::review::{Document, Log, RunInfo, Task};
use crate::secrets::KnownSecrets;
use crate::source::InputError;
use crate::step::StepId;

/// A log that fails does not stop a run that is under way.
pub struct Logger {
    log: RefCell<io::Result<Log>>,
    /// The id of the saved plan that is applied.
    plan: Option<String>,
}

impl Logger {
    /// An operator who names a file depends on it, so failing to create that file stops the run.
    pub fn open(file: Option<&Path>, plan: Option<String>) -> Result<Self, InputError> {
        let named = file.map(|file| {
            Log::create(file).map_err(|error| {
                InputError::new(format!("cannot create the log {}: {error}", file.display()))
                    .hint("give --log the name of a new file in a directory that exists")
            })
        });
        Ok(Self {
            log: RefCell::new(named.transpose()?.map_or_else(Log::create_in_folder, Ok)),
            plan,
        })
    }

    /// Notes the saved plan in the report too. Returns a line for the operator.
    pub fn end(&self, report: &mut Document) -> String {
        report.run.iter_mut().for_each(|run| run.plan.clone_from(&self.plan));
        self.write(|log| log.end(report));
        output::inert(&match &*self.log.borrow() {
            Ok(log) => format!("Log: {}\n", log.path.display()),
            Err(error) => format!("warning: this run's log could not be written: {error}\n"),
        })
    }

    fn write(&self, write: impl FnOnce(&Log) -> io::Result<()>) {
        let mut log = self.log.borrow_mut();
        if let Ok(Err(error)) = log.as_ref().map(write) {
            *log = Err(error);
        }
    }
}

pub struct Watcher<'a> {
    pub job: &'a Job,
    pub live: Live<'a>,
    pub logger: Option<&'a Logger>,
    /// Present if the operator can be asked. The mutex allows one question at a time.
    pub terminal: Option<Mutex<()>>,
}

impl Observer for Watcher<'_> {
    fn began(&self, run: &str, at: jiff::Timestamp) {
        if let Some(logger) = self.logger {
            let run = RunInfo { plan: logger.plan.clone(), ..RunInfo::starting(run, at) };
            logger.write(|log| log.begin(self.job, run));
        }
    }

    fn started(&self, host: HostId, step: StepId) {
        self.live.started(host, step);
    }

    fn waiting(&self, host: HostId, what: &str) {
        self.live.waiting(host, what);
    }

    fn waits_for_others(&self, host: HostId, step: StepId, is_waiting: bool) {
        self.live.waits_for_others(host, step, is_waiting);
    }

    fn finished(&self, record: &Record, secrets: &KnownSecrets) {
        self.live.finished(record, secrets);
        self.logger.iter().for_each(|it| it.write(|log| log.note(self.job, record, secrets)));
    }

    fn ask<'a>(
        &'a self,
        record: &'a Record,
        known: &'a KnownSecrets,
    ) -> LocalBoxFuture<'a, Option<bool>> {
        Box::pin(async move {
            let _terminal = self.terminal.as_ref()?.lock().await;
            let task = Task::unplanned(self.job, record, known)?;
            let question = async {
                stale::print_unplanned(&task);
                tokio::task::spawn_blocking(|| prompt::confirm("Apply this too?")).await
            };
            Some(self.live.hide_during(question).await.unwrap_or(false))
        })
    }
}

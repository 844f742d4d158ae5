//! The steps of every command that runs a playbook: check, connect, plan, ask and apply.

use std::collections::HashMap;
use std::mem::ManuallyDrop;
use std::time::Duration;

use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::watch;

use super::exit::Exit;
use super::flags::{ApplyFlags, ChangeFlags, RunFlags};
use super::watcher::{Logger, Watcher};
use super::{CommandResult, Display};
use crate::engine::{self, Fleet, Job, Mode, Outcome, Permit};
use crate::inventory::HostId;
use crate::report::{Format, Kind, Live, Report, diagnostic, output, prompt};
use crate::review::Document;
use crate::source::{InputError, InputErrors};

/// Runs the whole playbook offline, and returns the input errors that this finds.
pub async fn run_offline(job: &Job) -> Result<Outcome, InputErrors> {
    let outcome = engine::run(job, Mode::Offline, &(), watch::channel(false).1).await;
    outcome.masked_errors().or(outcome)
}

/// Like [`run_offline`], for a caller that needs only the errors, warnings and secrets.
pub async fn check(job: &Job) -> Result<Outcome, InputErrors> {
    let outcome = engine::check(job).await;
    outcome.masked_errors().or(outcome)
}

pub fn report(job: &Job, outcome: &Outcome, kind: Kind, display: Display) -> Report {
    Report::new(Document::of(job, outcome, kind), display.verbosity)
}

/// Runs a command that changes hosts, from its plan to its report.
pub async fn change(
    job: Job,
    flags: &RunFlags,
    change: &ApplyFlags,
    display: Display,
) -> CommandResult {
    review_and_apply(&mut Session::start(job, flags, display).await?, change).await
}

pub async fn review_and_apply(session: &mut Session, change: &ApplyFlags) -> CommandResult {
    if change.check {
        return Ok(session.plan(change.detailed_exitcode).await);
    }
    check_can_confirm(change)?;
    if !change.yes
        && let Some(exit) = session.review().await?
    {
        return Ok(exit);
    }
    // With `--yes` there is no plan, unless only a plan can tell whether a task with an error will run.
    if change.yes && session.has_possible_errors {
        let Some(plan) = session.plan_silently().await else { return Ok(Exit::Interrupted) };
        plan.definite_errors().or(())?;
    }
    session.apply(change, None).await
}

pub fn check_can_confirm(change: &ChangeFlags) -> Result<(), InputError> {
    if change.yes || change.check || prompt::is_possible() {
        return Ok(());
    }
    let error =
        InputError::new("there is no terminal to ask for confirmation on, so nothing was changed");
    Err(error.hint("pass --yes to apply, or --check to see the plan"))
}

pub struct Session {
    pub job: Job,
    /// The connections end with the process, which is faster than ending them one by one.
    fleet: ManuallyDrop<Fleet>,
    pub display: Display,
    /// The operator has approved the plan at the prompt, and so can be asked about more.
    pub may_ask: bool,
    /// The report of an apply has its diffs, as a plan does.
    pub shows_diffs: bool,
    /// The Node of each host that a rollout takes out of service.
    pub rollout_nodes: HashMap<HostId, String>,
    /// The command's own warnings, which each plan and apply reports.
    pub warnings: Vec<String>,
    target_flags: String,
    has_possible_errors: bool,
    signals: [Signal; 2],
    hangup: Option<Signal>,
}

impl Session {
    pub async fn start(
        mut job: Job,
        flags: &RunFlags,
        display: Display,
    ) -> Result<Self, InputErrors> {
        let offline = check(&job).await?;
        let has_possible_errors = offline.has_possible_errors();
        job.secrets = offline.secrets.for_next_run();
        let options = flags.ssh_options()?;
        let cannot = |error| InputError::new(format!("cannot start: {error}"));
        if flags.connection.ask_become_pass {
            job.settings.sudo_password = Some(prompt::password("sudo password: ").map_err(cannot)?);
        }
        let signals = [
            signal(SignalKind::interrupt()).map_err(cannot)?,
            signal(SignalKind::terminate()).map_err(cannot)?,
        ];
        // Under `nohup`, which takes the terminal away, a hang-up stays ignored.
        let hangup = prompt::is_possible()
            .then(|| signal(SignalKind::hangup()))
            .transpose()
            .map_err(cannot)?;
        let fleet = ManuallyDrop::new(Fleet::start(options).map_err(cannot)?);
        Ok(Self {
            job,
            fleet,
            display,
            may_ask: false,
            shows_diffs: flags.diff,
            rollout_nodes: HashMap::new(),
            warnings: Vec::new(),
            target_flags: flags.target_flags(),
            has_possible_errors,
            signals,
            hangup,
        })
    }

    /// Switches to another job, with the connections and the password of this one.
    pub async fn switch_to(&mut self, mut job: Job) -> Result<(), InputErrors> {
        let offline = check(&job).await?;
        self.has_possible_errors = offline.has_possible_errors();
        job.secrets = offline.secrets.for_next_run();
        job.settings.sudo_password = self.job.settings.sudo_password.take();
        self.job = job;
        Ok(())
    }

    pub async fn plan(&mut self, detailed_exitcode: bool) -> Exit {
        let Some(outcome) = self.run(Kind::Plan).await else { return Exit::Interrupted };
        let exit = self.conclude(&outcome, &report(&self.job, &outcome, Kind::Plan, self.display));
        exit.or_pending(&outcome, detailed_exitcode)
    }

    /// `plan` is the id of the saved plan that limits the run.
    pub async fn apply(&mut self, flags: &ApplyFlags, plan: Option<String>) -> CommandResult {
        let ended = self.apply_and_log(flags, plan, |_| {}).await?;
        let Some((outcome, report)) = ended else { return Ok(Exit::Interrupted) };
        Ok(self.conclude(&outcome, &report))
    }

    /// Prints no report. `None` if the operator interrupted it twice.
    pub async fn apply_and_log(
        &mut self,
        flags: &ApplyFlags,
        plan: Option<String>,
        amend: impl FnOnce(&mut Outcome),
    ) -> Result<Option<(Outcome, Report)>, InputError> {
        let logger = Logger::open(flags.log.as_deref(), plan)?;
        let Some(mut outcome) = self.watch(Kind::Apply, Some(&logger)).await else {
            return Ok(None);
        };
        amend(&mut outcome);
        let advice = super::rollout::advice(&self.job, &outcome, &self.rollout_nodes);
        outcome.warnings.extend(advice);
        let mut report = report(&self.job, &outcome, Kind::Apply, self.display);
        report.follows_plan = !flags.yes;
        report.shows_diffs = self.shows_diffs;
        report.target_flags.clone_from(&self.target_flags);
        report.document.diagnosis = super::diagnosis::after_failure(self, &outcome).await;
        output::stderr(&logger.end(&mut report.document));
        Ok(Some((outcome, report)))
    }

    /// Waits, and makes the next run log in again. `None` if the operator interrupts it.
    pub async fn reconnect_after(&mut self, pause: Duration) -> Option<()> {
        self.fleet.disconnect();
        tokio::select! {
            () = tokio::time::sleep(pause) => Some(()),
            () = next_signal(&mut self.signals) => None,
        }
    }

    pub async fn unlock(&self) {
        self.fleet.unlock().await;
    }

    /// Shows a plan that a question follows.
    pub fn show(&self, plan: &Report) {
        match self.display.format {
            Format::Text => plan.print(Format::Text),
            _ => plan.print_to_stderr(),
        }
    }

    /// Returns `None` if the operator agrees. Otherwise the plan is the command's output.
    pub async fn confirm_or_print(&mut self, plan: &Report) -> Option<Exit> {
        let exit = confirm(&mut self.signals).await?;
        if self.display.format != Format::Text {
            plan.print(self.display.format);
        }
        Some(exit)
    }

    /// Asks about a plan that the command has shown itself.
    pub async fn confirm(&mut self) -> Option<Exit> {
        confirm(&mut self.signals).await
    }

    /// Asks another question than whether to apply. An interruption counts as a no.
    pub async fn ask(&mut self, question: &'static str) -> bool {
        answer(&mut self.signals, question).await == Some(true)
    }

    /// `None` if the operator interrupted it twice.
    pub async fn run(&mut self, kind: Kind) -> Option<Outcome> {
        self.watch(kind, None).await
    }

    /// Plans without showing progress. `None` if the operator interrupts it.
    pub async fn plan_silently(&mut self) -> Option<Outcome> {
        silently(&self.job, Mode::Plan(&self.fleet), &mut self.signals).await
    }

    pub async fn transcribe(&mut self, system: crate::host::blank::System) -> Option<Outcome> {
        silently(&self.job, Mode::Script(&self.fleet, system), &mut self.signals).await
    }

    async fn watch(&mut self, kind: Kind, logger: Option<&Logger>) -> Option<Outcome> {
        let mode = if kind == Kind::Apply {
            Mode::Apply(&self.fleet, Permit)
        } else {
            Mode::Plan(&self.fleet)
        };
        let terminal = self.may_ask.then(Default::default);
        let watcher =
            Watcher { job: &self.job, live: Live::new(&self.job, kind), logger, terminal };
        let live = &watcher.live;
        let (interrupt, interrupted) = watch::channel(false);
        let signals = async {
            // A closing terminal can send several hang-ups, so one never counts as the second signal.
            tokio::select! {
                () = next_signal(&mut self.signals) => {}
                Some(()) = async { self.hangup.as_mut()?.recv().await } => {}
            }
            live.say(
                "Stopping after the current actions have finished. Interrupt again to stop now.",
            );
            interrupt.send_replace(true);
            next_signal(&mut self.signals).await;
            if kind == Kind::Apply {
                live.say(
                    "Stopped. Actions that had started continue, and the next run waits for them. \
                     A join token, if one was created, expires within 15 minutes.",
                );
            }
        };
        tokio::select! {
            mut outcome = engine::run(&self.job, mode, &watcher, interrupted) => {
                outcome.warnings.extend(self.warnings.iter().cloned());
                Some(outcome)
            }
            () = signals => None,
            never = live.animate() => match never {},
        }
    }

    pub fn conclude(&self, outcome: &Outcome, report: &Report) -> Exit {
        diagnostic::print(outcome.masked_errors().all());
        report.print(self.display.format);
        Exit::of(outcome)
    }
}

/// For a run that changes nothing, and so can be dropped at any point.
async fn silently(job: &Job, mode: Mode<'_>, signals: &mut [Signal; 2]) -> Option<Outcome> {
    tokio::select! {
        outcome = engine::run(job, mode, &(), watch::channel(false).1) => Some(outcome),
        () = next_signal(signals) => None,
    }
}

/// Returns `None` if the operator agrees.
async fn confirm(signals: &mut [Signal; 2]) -> Option<Exit> {
    let exit = match answer(signals, "Apply this plan?").await {
        Some(true) => return None,
        Some(false) => Exit::BadInput,
        None => Exit::Interrupted,
    };
    output::stderr("Nothing was changed.\n");
    Some(exit)
}

/// Returns `None` if the operator interrupts the question.
async fn answer(signals: &mut [Signal; 2], question: &'static str) -> Option<bool> {
    tokio::select! {
        answer = tokio::task::spawn_blocking(|| prompt::confirm(question)) => Some(answer.unwrap_or(false)),
        () = next_signal(signals) => None,
    }
}

async fn next_signal([interrupt, terminate]: &mut [Signal; 2]) {
    tokio::select! {
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
    }
}

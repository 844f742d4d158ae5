//! Runs a playbook: schedules its steps, asks modules for decisions, and in an apply acts on them.
//!
//! Each part imports only from those above it:
//!
//! | Part | Job |
//! |---|---|
//! | `outcome/` | What a run found or did, as data |
//! | `approval/` | What a reviewed plan and a play's `reach` allow |
//! | `job/` | The inputs of a run, and how they are rendered for one host |
//! | `session/` | The session with a host: connections, shells, the lock and the journal |
//! | `schedule/` | Which steps a host takes, whom it waits for, and what a failure stops |
//! | `task/` | Running one task on one host |
//! | `driver.rs` | Takes each host through its steps |

mod approval;
mod driver;
mod job;
mod outcome;
mod schedule;
mod session;
mod task;

use std::collections::HashSet;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::sync::watch;

pub use self::approval::salt::Salt;
pub use self::approval::{Approval, Review};
pub use self::job::Job;
use self::job::context::Context;
pub use self::job::gateway::{Gateway, GatewayTerms};
pub use self::job::settings::Settings;
pub use self::outcome::Outcome;
pub use self::outcome::record::{
    ActionRecord, Certainty, Detail, LOOKUP_ON_CONTROLLER, Location, Record, Status,
    UNKNOWN_INCLUDE,
};
pub use self::outcome::recorder::Observer;
pub use self::outcome::script_task::ScriptTask;
pub use self::outcome::stats::Stats;
use self::session::Sessions;
pub use self::session::fleet::Fleet;
pub use self::session::mode::{Mode, Permit};
pub use self::session::operator::Operator;
use self::task::run::Run;
use crate::render::Classes;

/// Runs the job on all its hosts. Once `interrupted` turns true, the actions that have started
/// finish and no other starts.
pub async fn run(
    job: &Job,
    mode: Mode<'_>,
    observer: &dyn Observer,
    interrupted: watch::Receiver<bool>,
) -> Outcome {
    let context = Context::new(job, Classes::default(), observer, interrupted);
    let sessions = Sessions::new(&context, mode);
    drive_all(&Run::new(&context, mode, sessions.as_ref())).await
}

/// Finds the errors, warnings and secrets that an offline run would, and takes the steps only once
/// for hosts with equal inputs. The outcome has no other records of the hosts that it passes over.
pub async fn check(job: &Job) -> Outcome {
    let mut apart = HashSet::new();
    loop {
        let context =
            Context::new(job, job::classes::of(job, &apart), &(), watch::channel(false).1);
        let run = Run::new(&context, Mode::Offline, None);
        let outcome = drive_all(&run).await;
        let more = run.members.take_apart(&context, apart.is_empty());
        if more.is_empty() {
            return outcome;
        }
        apart.extend(more);
    }
}

async fn drive_all(run: &Run<'_>) -> Outcome {
    let (context, job) = (run.context, run.context.job);
    let started = jiff::Timestamp::now();
    context.recorder.observer.began(&context.id, started);

    let hosts = job.hosts();
    let driven = hosts.iter().filter(|host| !context.variables.classes.is_member(**host));
    let drivers: FuturesUnordered<_> = driven.map(|host| driver::drive(run, *host)).collect();
    let log_in_ahead = async {
        if let Some(sessions) = run.sessions {
            sessions.gateway.log_in_ahead().await;
        }
        std::future::pending().await
    };
    tokio::select! {
        biased;
        _ = drivers.count() => {}
        () = log_in_ahead => {}
    }
    let mut warnings = run.combined.take_warnings(|host| context.host_name(host));
    if let Some(sessions) = run.sessions {
        warnings.extend(sessions.finish().await);
    }

    let recorder = &context.recorder;
    Outcome {
        id: context.id.clone(),
        started,
        took: recorder.elapsed(),
        hosts,
        records: recorder.take_records(&job.playbook),
        warnings,
        acted: recorder.has_acted(),
        interrupted: context.interrupt.is_set(),
        variables: context.variables.clone(),
        secrets: recorder.secrets.take(),
        actors: recorder.take_actors(),
        transcript: run.transcript.take_tasks(),
    }
}

//! `plan --out` and `apply --plan`: saving a plan with its command line, and running that again.

use std::path::Path;

use clap::parser::ValueSource;
use clap::{CommandFactory, Parser};

use super::exit::Exit;
use super::flags::{ApplyFlags, RunFlags};
use super::session::{self, Session};
use super::{Cli, Command, Display, Ending, plan};
use crate::engine::{Approval, Job, Review};
use crate::report::{self, Kind, Report, output};
use crate::review::{ChangedInput, Destination, Document, Flags, SavedPlan, Staleness, Stored};
use crate::source::InputError;
use crate::source::inputs::{self, Snapshot};

/// They steer one command, and are no part of a plan.
const PASSING: [&str; 10] = [
    "allow-inventory-commands",
    "out",
    "plan",
    "log",
    "format",
    "verbose",
    "yes",
    "check",
    "detailed-exitcode",
    "extra-vars",
];
/// Whoever applies a plan may log in, and open its secrets, in their own way.
const PERSONAL: [&str; 8] = [
    "user",
    "private-key",
    "ssh-config",
    "accept-new-host-keys",
    "timeout",
    "ask-become-pass",
    "forks",
    "jump-logins",
];

fn is_personal(flag: &str) -> bool {
    PERSONAL.contains(&flag) || flag.contains("vault")
}

/// Before any input is read.
pub fn begin(path: &Path) -> Result<Destination, InputError> {
    let folder = std::env::current_dir()
        .map_err(|error| InputError::new(format!("cannot find the current folder: {error}")))?;
    inputs::keep_in(Snapshot { folder, ..Snapshot::default() });
    Destination::claim(path)
}

/// Plans, prints and saves. A plan with failures is saved too: its other hosts can go ahead.
pub async fn save(
    mut job: Job,
    destination: Destination,
    flags: &RunFlags,
    detailed_exitcode: bool,
    display: Display,
) -> Ending {
    job.review = Review::Recording;
    let mut session = Session::start(job, flags, display).await?;
    let Some(outcome) = session.run(Kind::Plan).await else { return Ok(Exit::Interrupted) };
    let mut report = session::report(&session.job, &outcome, Kind::Plan, display);
    if Exit::of(&outcome) >= Exit::BadInput {
        return Ok(session.conclude(&outcome, &report));
    }
    let plan = SavedPlan::of(&session.job, &outcome, report.document, typed(), &flags.extra_vars);
    let name = destination.path.display().to_string();
    let cannot = |error| InputError::new(format!("cannot write {name}: {error}"));
    destination.write(&plan).map_err(cannot)?;
    let withheld: Vec<String> = (plan.inputs.withheld().map(|file| file.display().to_string()))
        .chain(plan.variables.withheld.iter().map(|name| format!("-e {name}")))
        .collect();
    report.document = plan.report;
    let exit = session.conclude(&outcome, &report).or_pending(&outcome, detailed_exitcode);
    let mut note = format!("Saved as {name}. Apply it with: enlist apply --plan {name}\n");
    if !withheld.is_empty() {
        note += &format!(
            "It leaves out what may hold secrets, which the apply needs again: {}\n",
            withheld.join(", ")
        );
    }
    output::stderr(&output::inert(&note));
    Ok(exit)
}

pub async fn apply(path: &Path, given: &RunFlags, change: &ApplyFlags, display: Display) -> Ending {
    let Stored::Plan(saved) = Stored::open(path)? else {
        let error = InputError::new(format!("{} is the log of a run, and no plan", path.display()));
        return Err(error.hint("`enlist show` renders it").into());
    };
    session::check_consent_is_possible(change)?;
    let refuse = |stale: Staleness| {
        report::stale::print(&stale, display.format);
        Ok(Exit::BadInput)
    };
    let inputs = |inputs: Vec<ChangedInput>| Staleness { inputs, ..Staleness::default() };
    let salt = &saved.approval.salt;
    let changed = saved.inputs.restore(salt);
    if !changed.is_empty() {
        return refuse(inputs(changed));
    }
    let mut arguments = arguments(&saved, given)?;
    let mut job = arguments.job()?;
    let changed = saved.variables.changes(&job.extra, salt);
    if !changed.is_empty() {
        return refuse(inputs(changed));
    }

    job.review = Review::Held(if change.check {
        saved.approval.without_locks()
    } else {
        saved.approval.clone()
    });
    let mut session = Session::start(job, &arguments.run, display).await?;
    let reviewed = Report::new(saved.report.clone(), display.verbosity);
    // Asked first, so that no host stays locked while someone reads.
    if !change.yes
        && !change.check
        && let Some(exit) = session.ask_about(&reviewed).await
    {
        return Ok(exit);
    }
    let fresh = session.run(Kind::Plan).await.filter(|outcome| !outcome.interrupted);
    let Some(fresh) = fresh else { return Ok(Exit::Interrupted) };
    let approval = Approval::of(&session.job, &fresh, salt.clone());
    let document = Document::of(&session.job, &fresh, Kind::Plan);
    let stale = Staleness::between((&saved.report, &saved.approval), (&document, &approval));
    if !stale.is_empty() {
        session.unlock().await;
        return refuse(stale);
    }
    if change.check {
        output::stderr("The saved plan still holds.\n");
        return Ok(session
            .conclude(&fresh, &reviewed)
            .or_pending(&fresh, change.detailed_exitcode));
    }
    session.apply(change, saved.report.run.map(|run| run.id)).await
}

/// The flags that this command was given, but for those in [`PASSING`].
fn typed() -> Flags {
    let mut cli = Cli::command();
    let matches = cli.try_get_matches_from_mut(std::env::args_os()).unwrap_or_default();
    let Some((name, matches)) = matches.subcommand() else { return Flags::new() };
    let flag = |argument: &clap::Arg| {
        let (id, long) = (argument.get_id().as_str(), argument.get_long().unwrap_or_default());
        let is_given = !PASSING.contains(&long)
            && matches.try_contains_id(id).is_ok()
            && matches.value_source(id) == Some(ValueSource::CommandLine);
        let values =
            matches.try_get_raw(id).ok().flatten().filter(|_| argument.get_action().takes_values());
        let values = values.into_iter().flatten().map(|value| value.to_string_lossy().into_owned());
        is_given.then(|| (long.to_owned(), values.collect()))
    };
    cli.find_subcommand(name)
        .into_iter()
        .flat_map(clap::Command::get_arguments)
        .filter_map(flag)
        .collect()
}

/// The plan's own command line, with the operator's personal flags and secrets.
fn arguments(saved: &SavedPlan, given: &RunFlags) -> Result<plan::Arguments, InputError> {
    let (mut flags, typed) = (saved.flags.clone(), typed());
    for flag in ["private-key", "ssh-config", "vault-password-file"] {
        for file in flags.get_mut(flag).into_iter().flatten().filter(|file| *file != "none") {
            *file = inputs::on_disk(Path::new(file)).to_string_lossy().into_owned();
        }
    }
    if typed.keys().any(|flag| flag.contains("vault")) {
        flags.retain(|flag, _| !flag.contains("vault"));
    }
    for (flag, values) in typed {
        if !is_personal(&flag) && flags.get(&flag) != Some(&values) {
            let error = InputError::new(format!("--{flag} cannot change what a saved plan does"));
            return Err(error.hint("leave it out, or make a new plan with it"));
        }
        flags.insert(flag, values);
    }
    let playbook = flags.shift_remove("").unwrap_or_default();
    let mut words = vec!["enlist".to_owned(), "plan".to_owned()];
    for (flag, values) in &flags {
        words.extend(values.is_empty().then(|| format!("--{flag}")));
        words.extend(values.iter().map(|value| format!("--{flag}={value}")));
    }
    words.push("--".into());
    match Cli::try_parse_from(words.into_iter().chain(playbook)).map(|cli| cli.command) {
        Ok(Command::Plan(mut arguments)) => {
            arguments.run.extra_vars = [&saved.variables.arguments[..], &given.extra_vars].concat();
            arguments.run.hosts.allow_inventory_commands = given.hosts.allow_inventory_commands;
            Ok(arguments)
        }
        _ => Err(InputError::new("the saved plan has a flag that this enlist does not know")
            .hint("use the enlist that made it, or make a new plan")),
    }
}

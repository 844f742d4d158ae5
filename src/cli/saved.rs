//! `--out` and `apply --plan`: saving a plan with its command line, and running that again.

use std::ops::ControlFlow;
use std::path::Path;

use clap::parser::ValueSource;
use clap::{CommandFactory, Parser};

use super::exit::Exit;
use super::flags::{ApplyFlags, RunFlags};
use super::savable::Savable;
use super::session::{self, Session};
use super::{Cli, Command, CommandResult, Display, plan};
use crate::engine::Review;
use crate::inventory::ExtraVars;
use crate::report::{self, Kind, Report, output};
use crate::review::{ChangedInput, Flags, PlanCommand, PlanFile, SavedPlan, Staleness, Stored};
use crate::source::{InputError, InputErrors, inputs};

/// These flags affect one invocation, and are not part of a plan.
const NOT_SAVED: [&str; 11] = [
    "diff",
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
/// Whoever applies a plan may use their own login and their own way to open its secrets.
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

/// Must be called before any input is read.
pub fn begin(path: &Path) -> Result<PlanFile, InputError> {
    inputs::record()?;
    PlanFile::claim(path)
}

/// Plans, prints and saves. A plan with failures is saved too: its other hosts can go ahead.
pub async fn save(
    session: &mut Session,
    (command, destination): (PlanCommand, PlanFile),
    flags: &RunFlags,
    detailed_exitcode: bool,
) -> CommandResult {
    let display = session.display;
    let Some(outcome) = session.plan_for_review().await? else { return Ok(Exit::Interrupted) };
    let mut report = session::report(&session.job, &outcome, Kind::Plan, display);
    if Exit::of(&outcome) >= Exit::BadInput {
        return Ok(session.conclude(&outcome, &report));
    }
    let typed = (command, typed());
    let plan = SavedPlan::of(&session.job, &outcome, report.document, typed, &flags.extra_vars)?;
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
            "These inputs are large or may contain secrets, so they are not saved and the apply needs them again: {}\n",
            withheld.join(", ")
        );
    }
    output::stderr(&output::inert(&note));
    Ok(exit)
}

pub async fn apply(
    path: &Path,
    given: &RunFlags,
    change: &ApplyFlags,
    display: Display,
) -> CommandResult {
    let Stored::Plan(saved) = Stored::open(path)? else {
        let error =
            InputError::new(format!("{} is the log of a run, not a saved plan", path.display()));
        return Err(error.hint("use `enlist show` to read it").into());
    };
    session::check_can_confirm(change)?;
    let refuse = |stale: Staleness| {
        report::stale::print(&stale, display.format);
        Ok(Exit::BadInput)
    };
    let inputs = |inputs: Vec<ChangedInput>| Staleness { inputs, ..Staleness::default() };
    let salt = saved.salt();
    let changed = saved.inputs.restore(salt);
    if !changed.is_empty() {
        return refuse(inputs(changed));
    }
    let mut command = Planned::of(&saved, given)?;
    // A file of variables may be vaulted.
    command.flags().hosts.sources()?;
    let variables = ExtraVars::parse(&command.flags().extra_vars)?;
    let changed = saved.variables.changes(&variables, salt);
    if !changed.is_empty() {
        return refuse(inputs(changed));
    }
    let started = command.start(display).await;
    let unrecorded = |input| ChangedInput::new(input, "the plan did not record it");
    let changed: Vec<ChangedInput> = inputs::take_refused().into_iter().map(unrecorded).collect();
    if !changed.is_empty() {
        return refuse(inputs(changed));
    }
    let mut session = match started? {
        ControlFlow::Continue(session) => session,
        ControlFlow::Break(exit) => return Ok(exit),
    };
    session.shows_diffs = given.diff;

    let approval = match saved.approval(&variables) {
        Ok(approval) => approval,
        Err(changed) => return refuse(inputs(vec![*changed])),
    };
    session.job.review =
        Review::Approved(if change.check { approval.without_locks() } else { approval.clone() });
    let reviewed = Report::new(saved.report.clone(), display.verbosity);
    if matches!(saved.command, PlanCommand::Replace) && saved.report.has_failures() {
        let error = InputError::new("this plan of a replacement fails, so none of it is applied");
        return Err(error.hint("fix what `enlist show` lists, and make a new plan").into());
    }
    // Asked first, so that no host stays locked while someone reads.
    if !change.yes && !change.check {
        session.show(&reviewed);
        if let Some(exit) = session.confirm_or_print(&reviewed).await {
            return Ok(exit);
        }
    }
    let Some((fresh, stale)) = session.compare(&saved.report, &approval).await else {
        return Ok(Exit::Interrupted);
    };
    if !stale.is_empty() {
        session.unlock().await;
        return refuse(stale);
    }
    if change.check {
        output::stderr("The saved plan is still up to date.\n");
        return Ok(session
            .conclude(&fresh, &reviewed)
            .or_pending(&fresh, change.detailed_exitcode));
    }
    session.apply(change, saved.report.run.map(|run| run.id)).await
}

/// The flags that this command was given, except those in [`NOT_SAVED`].
fn typed() -> Flags {
    let mut cli = Cli::command();
    let matches = cli.try_get_matches_from_mut(std::env::args_os()).unwrap_or_default();
    let Some((name, matches)) = matches.subcommand() else { return Flags::new() };
    let flag = |argument: &clap::Arg| {
        let (id, long) = (argument.get_id().as_str(), argument.get_long().unwrap_or_default());
        let is_given = !NOT_SAVED.contains(&long)
            && matches.try_contains_id(id).is_ok()
            && matches.value_source(id) == Some(ValueSource::CommandLine);
        let values =
            matches.try_get_raw(id).ok().flatten().filter(|_| argument.get_action().takes_values());
        let values = values.into_iter().flatten().map(|value| value.to_string_lossy().into_owned());
        is_given.then(|| (long.to_owned(), values.collect()))
    };
    let arguments = cli.find_subcommand(name).into_iter().flat_map(clap::Command::get_arguments);
    // Positional arguments have no flag, so they share the empty name.
    let mut flags = Flags::new();
    for (long, values) in arguments.filter_map(flag) {
        flags.entry(long).or_default().extend::<Vec<String>>(values);
    }
    flags
}

/// The command that made a saved plan.
enum Planned {
    Plan(plan::Arguments),
    Other(Savable),
}

impl Planned {
    fn of(saved: &SavedPlan, given: &RunFlags) -> Result<Self, InputError> {
        let planned = match Cli::try_parse_from(command_line(saved)?).map(|cli| cli.command) {
            Ok(Command::Plan(arguments)) => Some(Self::Plan(arguments)),
            other => other.ok().and_then(Savable::of).map(Self::Other),
        };
        let mut planned = planned.ok_or_else(|| {
            InputError::new("the saved plan has a flag that this version of enlist does not know")
                .hint("use the version that made it, or make a new plan")
        })?;
        let flags = planned.flags();
        flags.extra_vars = [&saved.variables.arguments[..], &given.extra_vars].concat();
        flags.hosts.allow_inventory_commands = given.hosts.allow_inventory_commands;
        Ok(planned)
    }

    fn flags(&mut self) -> &mut RunFlags {
        match self {
            Self::Plan(arguments) => &mut arguments.run,
            Self::Other(command) => command.parts().2,
        }
    }

    async fn start(self, display: Display) -> Result<ControlFlow<Exit, Session>, InputErrors> {
        match self {
            Self::Plan(mut arguments) => Session::start(arguments.job()?, &arguments.run, display)
                .await
                .map(ControlFlow::Continue),
            Self::Other(mut command) => {
                // The saved plan has been reviewed, so the command must not plan by itself first.
                command.parts().1.apply.check = true;
                Ok(command.start(display).await?.map_continue(|(session, _)| session))
            }
        }
    }
}

/// The plan's own command line, with the operator's personal flags.
fn command_line(saved: &SavedPlan) -> Result<Vec<String>, InputError> {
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
    let arguments = flags.shift_remove("").unwrap_or_default();
    let command = match saved.command {
        PlanCommand::Plan => "plan",
        PlanCommand::Remove => "remove",
        PlanCommand::Replace => "replace",
        PlanCommand::Clear => "clear",
        PlanCommand::Maintain => "maintain",
        PlanCommand::Sync => "sync",
        PlanCommand::Upgrade => "upgrade",
    };
    let mut words = vec!["enlist".to_owned(), command.to_owned()];
    for (flag, values) in &flags {
        words.extend(values.is_empty().then(|| format!("--{flag}")));
        words.extend(values.iter().map(|value| format!("--{flag}={value}")));
    }
    words.push("--".into());
    words.extend(arguments);
    Ok(words)
}

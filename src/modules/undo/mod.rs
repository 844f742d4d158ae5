//! `undo`: takes back one kind of change that the host's journal records.
//!
//! Each part compares the host with what it was, so it can be repeated and can resume.

mod files;
mod firewall;
mod packages;
mod settings;
mod units;
mod wipe;

pub use wipe::WIPE;

use super::{Args, Built, Decision, Module, Param, Resource, Type, Work};
use crate::host::files::{FileOp, RemotePath};
use crate::host::journal::{self, Ledger, Stage};
use crate::host::undo::UndoAction;
use crate::host::units::{UnitAction, UnitName, Verb};
use crate::host::{Action, Halt, View};
use crate::sh;

const PARTS: &[&str] =
    &["started", "firewall", "files", "packages", "directories", "settings", "services", "journal"];

pub const UNDO: Module = Module {
    names: &["undo"],
    about: "Take back one kind of change that this host's journal records",
    params: &[
        Param::required(&["part"], Type::Choice(PARTS)).about("Which kind of change."),
        Param::optional(&["keep"], Type::List).about("Units, files or packages to leave."),
        Param::optional(&["also"], Type::List).about("More units, folders or packages to take."),
    ],
    build,
};

/// Each holds what it takes back beyond the journal.
enum Part {
    Started(Vec<UnitName>),
    Firewall,
    Files(Vec<RemotePath>),
    Packages(Vec<String>),
    Directories,
    Settings,
    Services,
    Journal,
}

struct Undo {
    part: Part,
    keep: Vec<String>,
}

fn build(args: &Args<'_>) -> Built {
    let also = args.list("also").unwrap_or_default();
    let bad = |why| args.error("also", why);
    let part = match args.need("part", Args::text)? {
        "started" => Part::Started(
            also.iter().map(|it| UnitName::parse(it).map_err(bad)).collect::<Result<_, _>>()?,
        ),
        "files" => Part::Files(
            also.iter().map(|it| RemotePath::parse(it).map_err(bad)).collect::<Result<_, _>>()?,
        ),
        "packages" => Part::Packages(also),
        "firewall" => Part::Firewall,
        "directories" => Part::Directories,
        "settings" => Part::Settings,
        "services" => Part::Services,
        _ => Part::Journal,
    };
    Work::on_host(Undo { part, keep: args.list("keep").unwrap_or_default() })
}

impl Resource for Undo {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let ledger = host.ledger()?;
        let has_journal = ledger.is_some();
        let ledger = ledger.unwrap_or_default();
        let decision = match &self.part {
            Part::Started(also) => units::stop(host, &ledger, &self.keep, also)?,
            Part::Firewall => struck(
                host,
                firewall::decide(host, &ledger)?,
                Stage::Firewall,
                !ledger.firewall.is_empty(),
            ),
            Part::Files(also) => struck(
                host,
                files::restore(host, &ledger, &self.keep, also)?,
                Stage::Files,
                !ledger.files.is_empty(),
            ),
            Part::Packages(also) => packages::decide(host, &ledger.packages, &self.keep, also)?,
            Part::Directories => files::prune(host, &ledger)?,
            Part::Settings => settings::decide(host, &ledger)?,
            Part::Services => units::restore(host, &ledger)?,
            Part::Journal if has_journal => forget(host, ledger),
            Part::Journal => Decision {
                is_message: true,
                ..Decision::unchanged(
                    "there is no journal, so this is a plain reset, which puts no file or setting back",
                )
            },
        };
        Ok(decision.undoing())
    }

    fn looks_ahead(&self) -> bool {
        false
    }
}

fn struck(host: &View<'_>, mut decision: Decision, stage: Stage, is_recorded: bool) -> Decision {
    if is_recorded {
        decision.is_quiet = decision.actions.is_empty();
        decision.actions.push(Action::Undo(UndoAction::Strike {
            folder: journal::folder(host.identity()),
            stage,
        }));
    }
    decision
}

fn forget(host: &View<'_>, ledger: Ledger) -> Decision {
    let action = Action::Undo(UndoAction::Forget { folder: journal::folder(host.identity()) });
    Decision { warnings: ledger.lasting.into_iter().collect(), ..listed(vec![action], "") }
}

/// A decision whose summary names each action, or is `reason` if there is none.
pub(super) fn listed(actions: Vec<Action>, reason: &str) -> Decision {
    let steps: Vec<String> = actions.iter().map(describe).collect();
    Decision::change(if steps.is_empty() { reason.to_owned() } else { steps.join("\n") }, actions)
}

fn describe(action: &Action) -> String {
    match action {
        // Its source is the journal's copy, whose name says nothing.
        Action::File(file) if matches!(file.op, FileOp::Copy { .. }) => {
            format!("put {} back", file.path)
        }
        other => other.describe(),
    }
}

fn unit_change(unit: &UnitName, verb: Verb) -> Action {
    let was_running = matches!(verb, Verb::Stop | Verb::Restart);
    Action::Unit(UnitAction::Change {
        unit: unit.clone(),
        verb,
        was_running,
        no_block: false,
        settle: 0,
    })
}

/// Stops and disables those of these units that run or are enabled. A host may have no systemd.
pub(super) fn switch_off<'a>(
    host: &View<'_>,
    names: impl IntoIterator<Item = &'a UnitName>,
) -> Result<Vec<Action>, Halt> {
    if !host.query(sh!("[ -d /run/systemd/system ]"))?.succeeded() {
        return Ok(Vec::new());
    }
    let mut actions = Vec::new();
    for (name, unit) in Halt::all(names.into_iter().map(|name| Ok((name, host.unit(name)?))))? {
        actions.extend(unit.is_running().then(|| unit_change(name, Verb::Stop)));
        actions.extend(unit.is_enabled().then(|| unit_change(name, Verb::Disable)));
    }
    Ok(actions)
}

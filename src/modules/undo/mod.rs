//! `undo` reverts one kind of change that the host's journal records.
//!
//! Each part compares the host with its earlier state, so it can be repeated or resumed.

mod aliases;
mod directories;
mod files;
mod firewall;
mod history;
mod packages;
mod programs;
mod settings;
mod sorting;
mod units;
mod wipe;

pub use wipe::WIPE;
pub(crate) use wipe::Wiping;

use super::{Args, Built, Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work};
use crate::host::files::{FileOp, RemotePath};
use crate::host::journal::{self, Journal, Origin, Scope, Stage};
use crate::host::undo::{StageDone, UndoAction};
use crate::host::units::{UnitAction, UnitName, Verb};
use crate::host::{Action, Halt, View};
use crate::sh;

const PARTS: &[&str] =
    &["started", "firewall", "files", "packages", "directories", "settings", "services", "journal"];

pub const UNDO: Module = Module {
    names: &["undo"],
    about: "Undo one kind of change that this host's journal records",
    params: &[
        Param::required(&["part"], Type::Choice(PARTS)).about("Which kind of change."),
        Param::optional(&["keep"], Type::List)
            .about("Units, files, packages or kernel parameters to leave as they are."),
        Param::optional(&["keep_paths"], Type::List).about(
            "For `packages`: a package stays if removing it would delete a path that \
                 contains one of these.",
        ),
        Param::optional(&["also"], Type::List)
            .about("More units to stop, or files or packages to remove."),
        Param::optional(&["all"], Type::Bool)
            .by_default("`false`")
            .about("Also undo the changes of playbooks other than the scale-up."),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::EVERYTHING,
    build,
};

/// The data in a variant lists what to remove in addition to what the journal records.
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
    scope: Scope,
    keep: Vec<String>,
    keep_paths: Vec<String>,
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
    let list = |name| args.list(name).unwrap_or_default();
    let scope = if args.flag("all") == Some(true) { Scope::All } else { Scope::ScaleUp };
    Work::on_host(Undo { part, scope, keep: list("keep"), keep_paths: list("keep_paths") })
}

impl Resource for Undo {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let journal = host.journal()?;
        let has_journal = journal.is_some();
        let (journal, keep) = (journal.unwrap_or_default(), &self.keep[..]);
        let (changes, others) = (&journal.undoable(self.scope), &journal.kept(self.scope));
        let mut handed_over = None;
        let (stage, mut decision) = match &self.part {
            // The journal marks the units as undone only after `services` has handled them too.
            Part::Started(also) => return Ok(units::stop(host, changes, keep, also)?.undoing()),
            Part::Firewall => (Stage::Firewall, firewall::decide(host, changes)?),
            Part::Files(also) => {
                (Stage::Files, files::restore(host, (changes, others), keep, also)?)
            }
            Part::Packages(also) => {
                let request = packages::Request { keep, keep_paths: &self.keep_paths, also };
                let (decision, kept) = packages::decide(host, (changes, others), &request)?;
                handed_over = kept;
                (Stage::Packages, decision)
            }
            Part::Directories => (Stage::Directories, directories::prune(host, changes, keep)?),
            Part::Settings => (Stage::Settings, settings::decide(host, changes, keep)?),
            Part::Services => (Stage::Services, units::restore(host, changes, keep)?),
            Part::Journal if has_journal => (Stage::Journal, self.close(host, &journal)),
            Part::Journal => {
                let plain = "there is no journal, so this is a plain reset, which puts no file or setting back";
                return Ok(Decision { is_message: true, ..Decision::unchanged(plain) });
            }
        };
        for (subject, origin) in journal.overlaid(stage, self.scope) {
            let author = origin.author();
            decision.warnings.push(format!(
                "{subject} is left as it is, since {author} changed it after the scale-up"
            ));
        }
        let forgets = matches!(decision.actions[..], [Action::Undo(UndoAction::Forget { .. })]);
        if journal.has_work(stage, self.scope) && !forgets {
            let files = changes.files.keys().filter(|path| !others.files.contains_key(path));
            let settled = files.filter(|_| stage == Stage::Files).cloned().collect();
            let (folder, scope) = (journal::folder(host.identity()), self.scope);
            let done = StageDone { folder, stage, scope, settled, handed_over };
            let text = host.query(host.journal_query())?.text();
            decision.leave_output(host.journal_query(), format!("{text}{}", done.line()));
            decision.is_quiet = decision.actions.is_empty();
            decision.actions.push(Action::Undo(UndoAction::StageDone(done)));
        }
        Ok(decision.undoing())
    }

    fn looks_ahead(&self) -> bool {
        false
    }
}

impl Undo {
    /// Removes the journal, but only once it has nothing that a later `clear` could undo.
    fn close(&self, host: &View<'_>, journal: &Journal) -> Decision {
        let mut rest = journal.clone();
        rest.forget_stage(Stage::Journal, self.scope);
        let folder = journal::folder(host.identity());
        let forget = rest.is_empty().then_some(Action::Undo(UndoAction::Forget { folder }));
        let mut decision = listed(
            Vec::from_iter(forget),
            "the journal stays, with the changes that are not undone",
        );
        decision.warnings.extend(journal.undoable(self.scope).lasting);
        for origin in
            [Origin::User, Origin::Unknown].into_iter().filter(|it| !self.scope.covers(*it))
        {
            let subjects = Vec::from_iter(rest.subjects(origin));
            decision.warnings.extend((!subjects.is_empty()).then(|| {
                let (author, subjects) = (origin.author(), subjects.join(", "));
                format!("what {author} changed is kept, and only --all undoes it: {subjects}")
            }));
        }
        decision
    }
}

/// Whether a path contains one of the strings in `keep`.
fn is_kept(path: &str, keep: &[String]) -> bool {
    keep.iter().any(|part| format!("{path}/").contains(part))
}

/// Returns a decision whose summary lists each action, or is `reason` if there are none.
pub(crate) fn listed(actions: Vec<Action>, reason: &str) -> Decision {
    let steps: Vec<String> = actions.iter().map(describe).collect();
    Decision::change(if steps.is_empty() { reason.to_owned() } else { steps.join("\n") }, actions)
}

fn describe(action: &Action) -> String {
    match action {
        // The source is the journal's copy, whose name would mean nothing to the reader.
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

/// Stops and disables those of these units that are running or enabled. A host may have no systemd.
pub(crate) fn switch_off<'a>(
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

//! Reads a journal into the changes that have not been undone, each with its origin.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use serde::Deserialize;

use super::changes::Changes;
use super::item::{FileChange, FileState, Item, KnownContent, Stage};
use super::packages::PackageChange;
use super::record::{FileOp, Left, Line, Named, PackageOp, Record};
use super::{Origin, Scope, check_version};
use crate::host::files::{Entry, Kind, RealPath};
use crate::host::kernel::KernelAction;
use crate::host::packages::KeyAction;
use crate::host::resolver::ResolverAction;
use crate::host::units::UnitAction;

#[derive(Debug, Clone, Default)]
pub struct Journal {
    items: Vec<(Origin, Item)>,
}

impl Journal {
    /// A line that a crash left incomplete is skipped, since its change never began.
    pub fn read(text: &str) -> Result<Self, String> {
        let mut lines: Vec<Line> = Vec::new();
        for line in text.lines().filter_map(|line| serde_json::from_str::<Line>(line).ok()) {
            let changes =
                lines.iter_mut().rev().filter(|it| it.change.is_some() && it.run == line.run);
            changes.take(line.not_begun.unwrap_or(0)).for_each(|it| it.change = None);
            lines.push(line);
        }
        let joins: HashSet<&String> =
            lines.iter().filter(|line| line.is_a_join()).flat_map(|line| &line.run).collect();
        let mut reader = Reader::default();
        for line in &lines {
            check_version(line.version)?;
            // In version 1, only a run that joined the host is known to have been a scale-up.
            let has_joined = line.run.as_ref().is_some_and(|run| joins.contains(run));
            let guess = if has_joined { Origin::ScaleUp } else { Origin::Unknown };
            reader.read(line, line.origin.unwrap_or(guess));
        }
        Ok(reader.journal)
    }

    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    /// Returns the changes that a `clear` of this scope undoes.
    pub fn undoable(&self, scope: Scope) -> Changes {
        self.with_reason_to_keep(scope)
            .filter(|(_, kept_for)| kept_for.is_none())
            .map(|(it, _)| &it.1)
            .collect()
    }

    /// Returns the changes that a `clear` of this scope keeps.
    pub fn kept(&self, scope: Scope) -> Changes {
        self.with_reason_to_keep(scope)
            .filter(|(_, kept_for)| kept_for.is_some())
            .map(|(it, _)| &it.1)
            .collect()
    }

    pub fn has_work(&self, stage: Stage, scope: Scope) -> bool {
        self.with_reason_to_keep(scope)
            .any(|((_, item), kept_for)| kept_for.is_none() && item.stage() == stage)
    }

    /// Returns each subject whose change by the scale-up is kept, with the origin that changed it
    /// afterwards.
    pub fn overlaid(&self, stage: Stage, scope: Scope) -> BTreeMap<String, Origin> {
        self.with_reason_to_keep(scope)
            .filter(|((origin, item), _)| scope.covers(*origin) && item.stage() == stage)
            .filter_map(|((_, item), kept_for)| item.subject().zip(kept_for))
            .collect()
    }

    /// Returns the names of everything that an origin changed.
    pub fn subjects(&self, origin: Origin) -> BTreeSet<String> {
        let items = || self.items.iter().filter(|it| it.0 == origin).map(|(_, item)| item);
        let packages = items().collect::<Changes>().packages;
        let packages = packages.new.iter().chain(packages.holds.keys());
        let packages = packages.map(|name| format!("the package {name}"));
        items().filter_map(Item::subject).chain(packages).collect()
    }

    /// Forgets what a stage has undone.
    pub fn forget_stage(&mut self, stage: Stage, scope: Scope) {
        let stays = |((_, item), kept_for): &(&(Origin, Item), Option<Origin>)| {
            kept_for.is_some() || item.stage() != stage
        };
        self.items =
            self.with_reason_to_keep(scope).filter(stays).map(|(it, _)| it.clone()).collect();
    }

    /// Returns each item, with the origin that it is kept for, if any. That is its own origin if it
    /// is out of scope, or else the origin of a later change of the same thing, which undoing this
    /// one would destroy.
    fn with_reason_to_keep(
        &self,
        scope: Scope,
    ) -> impl Iterator<Item = (&(Origin, Item), Option<Origin>)> {
        let mut later: HashMap<String, Origin> = HashMap::new();
        let kept_for = |(origin, item): &(Origin, Item)| {
            if scope.covers(*origin) {
                return later.get(&item.subject()?).copied();
            }
            later.extend(item.subject().map(|subject| (subject, *origin)));
            Some(*origin)
        };
        let reasons: Vec<_> = self.items.iter().rev().map(kept_for).collect();
        self.items.iter().zip(reasons.into_iter().rev())
    }
}

#[derive(Default)]
struct Reader<'a> {
    journal: Journal,
    /// The origin of the last change of packages, which the next `packages` line belongs to.
    installer: Option<Origin>,
    has_begun: bool,
    /// For version 1, the run that last replaced each file's content, and what it wrote.
    written: HashMap<RealPath, (Option<&'a String>, KnownContent)>,
}

impl<'a> Reader<'a> {
    fn read(&mut self, line: &'a Line, origin: Origin) {
        let time = line.time.as_ref().and_then(|time| time.parse::<jiff::Timestamp>().ok());
        if let Some(time) = time
            && (origin == Origin::ScaleUp && !self.has_begun || line.is_a_join())
        {
            self.has_begun |= origin == Origin::ScaleUp;
            self.add(origin, Item::Began(time.as_second()));
        }
        if let Some((turnover, origin)) = line.packages.clone().zip(self.installer) {
            self.add(origin, Item::Package(PackageChange::Turnover(turnover)));
        }
        if let Some(left) = &line.left {
            self.note_left(left);
        }
        if let Some(key) = line.owe.as_ref().or(line.paid.as_ref()) {
            self.journal.items.retain(|(_, item)| !matches!(item, Item::Pending(it) if it == key));
            self.journal.items.extend(line.owe.clone().map(|key| (origin, Item::Pending(key))));
        }
        if let Some(stage) = line.undone {
            self.forget_stage(stage, line);
        }
        let Some(change) = &line.change else { return };
        match Record::deserialize(change) {
            Ok(record) => self.note(record, line, origin),
            Err(_) => {
                for kind in change.as_object().into_iter().flat_map(|change| change.keys()) {
                    let sentence = format!("a change of the kind `{kind}` is not undone");
                    self.add(origin, Item::Lasting(sentence));
                }
            }
        }
    }

    fn add(&mut self, origin: Origin, item: Item) {
        self.journal.items.push((origin, item));
    }

    fn forget_stage(&mut self, stage: Stage, line: &Line) {
        self.journal.forget_stage(stage, line.scope.unwrap_or(Scope::All));
        self.has_begun &= stage != Stage::Journal;
        if stage == Stage::Files {
            self.written.clear();
        }
        if let Some((format, names)) = &line.handed_over {
            let op = PackageOp::Install(
                names.iter().map(|name| Named { text: name.clone(), name: name.clone() }).collect(),
            );
            let (format, before, held) = (*format, Vec::new(), Vec::new());
            let install = PackageChange::Action { format, op, before, held };
            self.add(Origin::User, Item::Package(install));
        }
    }

    fn note_left(&mut self, Left { path, sha256 }: &Left) {
        let last = self.journal.items.iter_mut().rev().find_map(|(_, item)| match item {
            Item::File(changed, change) if changed == path => {
                change.after.as_mut().filter(|after| after.content == KnownContent::Unknown)
            }
            _ => None,
        });
        if let Some(after) = last {
            after.content = KnownContent::Digest(sha256.clone());
        }
    }

    fn note(&mut self, record: Record, line: &'a Line, origin: Origin) {
        let lasting = |sentence| vec![Item::Lasting(sentence)];
        let items = match record {
            Record::File { path, before: None, op: FileOp::MakeDirectory(_) } => {
                vec![Item::Directory(path)]
            }
            Record::File { path, before, op } => {
                Vec::from_iter(self.file(path, before.as_deref(), op, line))
            }
            Record::Key(KeyAction::Download { path, replaces, .. }) => {
                let file =
                    |content| FileState { kind: Kind::File, attributes: None, size: None, content };
                let found = self.replaced(&path, line, KnownContent::Unknown);
                let (before, after) =
                    (replaces.then(|| file(found)), Some(file(KnownContent::Unknown)));
                vec![Item::File(path, Box::new(FileChange { before, after }))]
            }
            Record::Key(KeyAction::Import { fingerprint, .. }) => {
                vec![Item::Package(PackageChange::Key(fingerprint))]
            }
            Record::Key(KeyAction::Renew { fingerprint, .. }) => {
                lasting(format!("the key {fingerprint} stays renewed"))
            }
            Record::Key(KeyAction::Erase { package }) => {
                lasting(format!("the key {package} stays removed"))
            }
            Record::Package { op: PackageOp::Refresh | PackageOp::Repair, .. } => Vec::new(),
            Record::Package { format, op, before, held_before: held } => {
                self.installer = Some(origin);
                vec![Item::Package(PackageChange::Action { format, op, before, held })]
            }
            Record::Unit(UnitAction::Change { unit, verb, was_running, .. }) => {
                vec![Item::Unit { unit, verb, was_running }]
            }
            Record::Firewall { changes } => changes.into_iter().map(Item::Firewall).collect(),
            Record::Kernel(KernelAction::Set { path, before: Some(before), value: after }) => {
                vec![Item::Sysctl { path, before, after }]
            }
            Record::Setting(setting) => vec![Item::Setting(setting)],
            Record::Resolver(ResolverAction::Activate { reloads, .. }) => {
                reloads.into_iter().map(Item::Reload).collect()
            }
            Record::Program(change) => match change.reversal {
                Some(reversal) => vec![Item::Program(change.subject, reversal)],
                None => lasting(format!("{} stays as it is now", change.subject)),
            },
            Record::Extract { into, .. } => lasting(format!("what was unpacked into {into} stays")),
            Record::Account { name, .. } => {
                lasting(format!("the user or group {name} stays as it is now"))
            }
            Record::Unit(_)
            | Record::Kernel(_)
            | Record::Resolver(_)
            | Record::KubeadmJoin(_)
            | Record::Credential(_)
            | Record::Trust(_)
            | Record::Image(_)
            | Record::Reboot {} => Vec::new(),
        };
        self.journal.items.extend(items.into_iter().map(|item| (origin, item)));
    }

    fn file(
        &mut self,
        path: RealPath,
        before: Option<&Entry>,
        op: FileOp,
        line: &'a Line,
    ) -> Option<Item> {
        let made = |kind, attributes, content| {
            Some(FileState { kind, attributes: Some(attributes), size: None, content })
        };
        let after = match op {
            FileOp::Touch => return None,
            FileOp::Write { sha256, attributes } => {
                made(Kind::File, attributes, KnownContent::Digest(sha256))
            }
            FileOp::Copy { attributes, .. } | FileOp::Download { attributes, .. } => {
                made(Kind::File, attributes, KnownContent::Unknown)
            }
            FileOp::HardLink { entry, .. } => {
                made(entry.kind, entry.attributes, KnownContent::Unknown)
            }
            FileOp::MakeDirectory(attributes) => {
                made(Kind::Directory, attributes, KnownContent::Unknown)
            }
            FileOp::Link { target, attributes } => {
                made(Kind::Link(target), attributes, KnownContent::Unknown)
            }
            FileOp::SetAttributes(attributes) => Some(FileState {
                attributes: Some(attributes),
                ..FileState::of(before?, KnownContent::Untouched)
            }),
            FileOp::Remove => None,
        };
        let found =
            match after.as_ref().map_or(KnownContent::Unknown, |after| after.content.clone()) {
                KnownContent::Untouched => KnownContent::Untouched,
                written => self.replaced(&path, line, written),
            };
        let before = before.map(|entry| FileState::of(entry, found));
        Some(Item::File(path, Box::new(FileChange { before, after })))
    }

    /// Returns the content that a line's change replaced with `written`. Version 1 did not record
    /// it, so an edit between two of its runs cannot be ruled out.
    fn replaced(&mut self, path: &RealPath, line: &'a Line, written: KnownContent) -> KnownContent {
        if line.version > 1 {
            let digest = line.found.clone().filter(|digest| !digest.is_empty());
            return digest.map_or(KnownContent::Unknown, KnownContent::Digest);
        }
        match self.written.insert(path.clone(), (line.run.as_ref(), written)) {
            None => KnownContent::FirstCopy,
            Some((run, earlier)) if run == line.run.as_ref() => earlier,
            Some(_) => KnownContent::Unknown,
        }
    }
}

//! Combines the journal's lines about packages into what was installed, and what was there before.

use std::collections::{BTreeMap, BTreeSet};

use super::record::{PackageOp, Turnover};
use crate::host::packages::Format;

#[derive(Debug, Clone)]
pub enum PackageChange {
    Action {
        format: Format,
        op: PackageOp,
        before: Vec<(String, String)>,
        held: Vec<String>,
    },
    Turnover(Turnover),
    /// The fingerprint of an imported RPM key.
    Key(String),
}

#[derive(Debug, Default)]
pub struct Packages {
    pub format: Option<Format>,
    pub new: BTreeSet<String>,
    /// The packages that a task asked for. The rest of `new` were installed as dependencies.
    pub named: BTreeSet<String>,
    /// The packages in `new` whose settings were left over from an earlier removal.
    pub had_settings: BTreeSet<String>,
    /// Whether each package was originally held.
    pub holds: BTreeMap<String, bool>,
    /// The original version of each named package that was already installed.
    pub versions: BTreeMap<String, String>,
    pub removed: BTreeSet<String>,
    /// The fingerprints of imported RPM keys.
    pub keys: BTreeSet<String>,
    /// The packages that the last install asked for, until the host's `packages` line says what it
    /// installed.
    unconfirmed: Vec<String>,
}

impl Packages {
    /// Returns every package that these changes installed, asked for, held or removed.
    pub fn touched(&self) -> BTreeSet<&String> {
        let marked = self.holds.keys().chain(self.versions.keys());
        self.new.iter().chain(&self.named).chain(&self.removed).chain(marked).collect()
    }

    pub(super) fn note(&mut self, change: &PackageChange) {
        match change {
            PackageChange::Action { format, op, before, held } => {
                self.format = Some(*format);
                self.note_action(op, before, held);
            }
            PackageChange::Turnover(turnover) => self.note_turnover(turnover),
            PackageChange::Key(fingerprint) => {
                self.format = Some(Format::Rpm);
                self.keys.insert(fingerprint.clone());
            }
        }
    }

    /// The named packages count even if the install was killed before the host recorded its result.
    fn note_action(&mut self, op: &PackageOp, before: &[(String, String)], held_before: &[String]) {
        match op {
            PackageOp::Install(named) | PackageOp::Upgrade(named) | PackageOp::Downgrade(named) => {
                let names = || named.iter().map(|one| one.name.clone());
                let is_new = |name: &String| {
                    before.iter().all(|(had, _)| had != name)
                        && !self.removed.contains(name)
                        && !self.new.contains(name)
                };
                self.unconfirmed = names().filter(is_new).collect();
                self.new.extend(self.unconfirmed.iter().cloned());
                self.named.extend(names());
            }
            PackageOp::Remove(names) => self.note_removed(names.iter().cloned()),
            PackageOp::Hold { names, held } => {
                for name in names {
                    self.holds.entry(name.clone()).or_insert(!held || held_before.contains(name));
                }
            }
            PackageOp::Refresh | PackageOp::Repair => {}
        }
        for (name, version) in before.iter().filter(|(name, _)| !self.new.contains(name)) {
            self.versions.entry(name.clone()).or_insert_with(|| version.clone());
        }
    }

    fn note_turnover(&mut self, Turnover { came, went }: &Turnover) {
        // If a failed install did not install a package but it exists later, someone else installed
        // it.
        for name in std::mem::take(&mut self.unconfirmed) {
            self.new.remove(&name);
        }
        let came = came
            .split_whitespace()
            .filter(|name| !name.starts_with('~') && !self.removed.contains(*name));
        self.new.extend(came.map(str::to_owned));
        for name in went.split_whitespace() {
            match name.strip_prefix('~') {
                Some(name) => self.had_settings.extend([name.to_owned()]),
                None => self.note_removed([name.to_owned()]),
            }
        }
    }

    /// A package that enlist installed and then removed no longer counts as enlist's if it is
    /// installed again.
    fn note_removed(&mut self, names: impl IntoIterator<Item = String>) {
        for name in names {
            if !self.new.remove(&name) {
                self.removed.insert(name);
            }
        }
    }
}

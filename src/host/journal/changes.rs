//! A journal's changes, grouped by kind for the steps of a `clear`.
//!
//! A line is written before its change, which may then have failed. So these say only what to
//! compare the host with, and never that something exists.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexMap;

use super::item::{FileChange, Item};
use super::packages::Packages;
use crate::host::files::RealPath;
use crate::host::firewall::Change;
use crate::host::program::Reversal;
use crate::host::resolver::Reload;
use crate::host::settings::SettingAction;
use crate::host::units::{UnitName, Verb};

/// Each list has the oldest change first.
#[derive(Debug, Default)]
pub struct Changes {
    /// When the host began to become a node, in seconds since the epoch.
    pub since: Option<i64>,
    pub files: BTreeMap<RealPath, Vec<FileChange>>,
    /// The path of each change in `files`.
    pub file_order: Vec<RealPath>,
    pub new_directories: BTreeSet<RealPath>,
    pub packages: Packages,
    pub units: BTreeMap<UnitName, UnitHistory>,
    /// The first change of each rule, which shows its original state.
    pub firewall: IndexMap<String, Change>,
    /// The value before and after each change, by the file under /proc/sys.
    pub sysctls: BTreeMap<String, Vec<(String, String)>>,
    pub settings: IndexMap<String, Vec<SettingAction>>,
    pub programs: IndexMap<String, Vec<Reversal>>,
    pub resolver_reloads: Vec<Reload>,
    /// A sentence about each change that cannot be undone.
    pub lasting: BTreeSet<String>,
}

/// A field is `None` if that property was never changed.
#[derive(Debug, Default)]
pub struct UnitHistory {
    pub was_running: Option<bool>,
    pub was_enabled: Option<bool>,
    pub was_masked: Option<bool>,
    /// Whether enlist's last action was to stop the unit.
    pub is_stopped: bool,
}

impl<'a> FromIterator<&'a Item> for Changes {
    fn from_iter<T: IntoIterator<Item = &'a Item>>(items: T) -> Self {
        let mut changes = Self::default();
        items.into_iter().for_each(|item| changes.note(item));
        changes
    }
}

impl Changes {
    fn note(&mut self, item: &Item) {
        let subject = || item.subject().unwrap_or_default();
        match item {
            Item::File(path, change) => {
                self.files.entry(path.clone()).or_default().push((**change).clone());
                self.file_order.push(path.clone());
            }
            Item::Directory(path) => self.new_directories.extend([path.clone()]),
            Item::Package(change) => self.packages.note(change),
            Item::Unit { unit, verb, was_running } => {
                self.units.entry(unit.clone()).or_default().note(*verb, *was_running);
            }
            Item::Reload(reload) => {
                self.resolver_reloads.retain(|known| known != reload);
                self.resolver_reloads.push(*reload);
            }
            Item::Firewall(change) => {
                self.firewall.entry(subject()).or_insert_with(|| change.clone());
            }
            Item::Sysctl { path, before, after } => {
                self.sysctls.entry(path.clone()).or_default().push((before.clone(), after.clone()));
            }
            Item::Setting(setting) => {
                self.settings.entry(subject()).or_default().push(setting.clone());
            }
            Item::Program(subject, reversal) => {
                self.programs.entry(subject.clone()).or_default().push(reversal.clone());
            }
            Item::Lasting(sentence) => self.lasting.extend([sentence.clone()]),
            Item::Began(second) => self.since = self.since.or(Some(*second)),
            Item::Pending(_) => {}
        }
    }
}

impl UnitHistory {
    fn note(&mut self, verb: Verb, was_running: bool) {
        match verb {
            Verb::Enable | Verb::Disable => self.was_enabled.get_or_insert(verb == Verb::Disable),
            Verb::Mask | Verb::Unmask => self.was_masked.get_or_insert(verb == Verb::Unmask),
            Verb::Start | Verb::Stop | Verb::Restart | Verb::Reload => {
                self.is_stopped = verb == Verb::Stop;
                self.was_running.get_or_insert(was_running)
            }
        };
    }
}

//! A journal's changes by kind, as the steps of a `clear` want them.
//!
//! A line is written before its change, which may then have failed. So this says only what to
//! compare the host with, and never that something is there.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexMap;

use super::item::{FileChange, Item};
use super::packages::Packages;
use crate::host::files::RealPath;
use crate::host::firewall::Change;
use crate::host::resolver::Reload;
use crate::host::settings::SettingAction;
use crate::host::units::{UnitName, Verb};

/// Each list has the oldest change first.
#[derive(Debug, Default)]
pub struct Changes {
    /// The second at which the host began to become a node.
    pub since: Option<i64>,
    pub files: BTreeMap<RealPath, Vec<FileChange>>,
    pub new_directories: BTreeSet<RealPath>,
    pub packages: Packages,
    pub units: BTreeMap<UnitName, UnitHistory>,
    /// The first change of each rule, which tells what it was.
    pub firewall: IndexMap<String, Change>,
    /// By the file under /proc/sys: the value before and after each change.
    pub sysctls: BTreeMap<String, Vec<(String, String)>>,
    pub settings: IndexMap<String, Vec<SettingAction>>,
    pub resolver_reloads: Vec<Reload>,
    /// What cannot be taken back, as sentences.
    pub lasting: BTreeSet<String>,
}

/// `None` for what was never changed.
#[derive(Debug, Default)]
pub struct UnitHistory {
    pub was_running: Option<bool>,
    pub was_enabled: Option<bool>,
    pub was_masked: Option<bool>,
    /// The last that enlist did was to stop it.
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

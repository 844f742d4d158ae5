//! Folds a journal into what each thing was before its first change.
//!
//! A line is written before its change, which may then have failed. So this says only what to
//! compare the host with, and never that something is there.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::check_version;
use super::recorded::{FileOp, Line, PackageOp, Recorded, Turnover};
use crate::host::files::{Entry, RealPath};
use crate::host::firewall::Change;
use crate::host::kernel::KernelAction;
use crate::host::packages::{Format, KeyAction};
use crate::host::resolver::{Reload, ResolverAction};
use crate::host::settings::SettingAction;
use crate::host::units::{UnitAction, UnitName, Verb};

/// A part of the undoing that would do harm if it were repeated after the later parts.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    Firewall,
    Files,
}

#[derive(Debug, Default)]
pub struct Ledger {
    /// The second of the first line.
    pub since: Option<i64>,
    pub files: BTreeMap<RealPath, FileHistory>,
    pub new_directories: BTreeSet<RealPath>,
    pub packages: Packages,
    pub units: BTreeMap<UnitName, UnitHistory>,
    pub firewall: Vec<Change>,
    /// By the file under /proc/sys.
    pub sysctls: BTreeMap<String, String>,
    pub settings: Vec<SettingAction>,
    pub resolver_reloads: Vec<Reload>,
    /// What cannot be taken back, as sentences.
    pub lasting: BTreeSet<String>,
}

#[derive(Debug, PartialEq)]
pub enum Original {
    Absent,
    Was(Entry),
    /// A file whose owner and mode were not noted.
    Content,
}

#[derive(Debug)]
pub struct FileHistory {
    pub original: Original,
    /// The digest of each content that was written. `None` if one of them is not known.
    pub written: Option<BTreeSet<String>>,
}

#[derive(Debug, Default)]
pub struct Packages {
    pub format: Option<Format>,
    pub new: BTreeSet<String>,
    /// Those of `new` whose settings an earlier removal had left.
    pub had_settings: BTreeSet<String>,
    /// Whether each was held.
    pub holds: BTreeMap<String, bool>,
    /// The version of each that was named and there already.
    pub versions: BTreeMap<String, String>,
    pub removed: BTreeSet<String>,
    /// The fingerprints of imported RPM keys.
    pub keys: BTreeSet<String>,
}

/// `None` for what was never changed.
#[derive(Debug, Default)]
pub struct UnitHistory {
    pub was_running: Option<bool>,
    pub was_enabled: Option<bool>,
    pub was_masked: Option<bool>,
}

impl Ledger {
    /// A line that a crash tore is passed over: its change never began.
    pub fn read(journal: &str) -> Result<Self, String> {
        let mut ledger = Self::default();
        for line in journal.lines().filter_map(|line| serde_json::from_str::<Line>(line).ok()) {
            check_version(line.version)?;
            let time = line.time.and_then(|time| time.parse::<jiff::Timestamp>().ok());
            ledger.since = ledger.since.or(time.map(jiff::Timestamp::as_second));
            if let Some(turnover) = line.packages {
                ledger.packages.note_turnover(&turnover);
            }
            match line.undone {
                Some(Stage::Firewall) => ledger.firewall.clear(),
                Some(Stage::Files) => ledger.files.clear(),
                None => {}
            }
            let Some(change) = line.change else { continue };
            match Recorded::deserialize(&change) {
                Ok(recorded) => ledger.note(recorded),
                Err(_) => {
                    let kinds = change.as_object().into_iter().flat_map(|change| change.keys());
                    ledger.lasting.extend(
                        kinds.map(|kind| format!("a change of the kind `{kind}` is not undone")),
                    );
                }
            }
        }
        Ok(ledger)
    }

    fn note(&mut self, recorded: Recorded) {
        match recorded {
            Recorded::File { path, before: None, op: FileOp::MakeDirectory(_) }
                if !self.files.contains_key(&path) =>
            {
                self.new_directories.insert(path);
            }
            Recorded::File { path, .. } if self.new_directories.contains(&path) => {}
            Recorded::File { path, before, op } => {
                let written =
                    &mut self.file(path, before.map_or(Original::Absent, Original::Was)).written;
                match op {
                    FileOp::Write { sha256 } => {
                        written.iter_mut().for_each(|all| all.extend([sha256.clone()]))
                    }
                    FileOp::Copy(_) | FileOp::Download(_) | FileOp::HardLink(_) | FileOp::Touch => {
                        *written = None
                    }
                    FileOp::MakeDirectory(_)
                    | FileOp::Link(_)
                    | FileOp::SetAttributes(_)
                    | FileOp::Remove => {}
                }
            }
            Recorded::Key(KeyAction::Download { path, replaces, .. }) => {
                self.file(path, if replaces { Original::Content } else { Original::Absent })
                    .written = None;
            }
            Recorded::Key(KeyAction::Import { fingerprint, .. }) => {
                self.packages.format = Some(Format::Rpm);
                self.packages.keys.insert(fingerprint);
            }
            Recorded::Key(KeyAction::Erase { package }) => {
                self.lasting.insert(format!("the key {package} stays removed"));
            }
            Recorded::Package { format, op, before, held_before } => {
                self.packages.format = Some(format);
                self.packages.note(op, before, &held_before);
            }
            Recorded::Unit(UnitAction::Change { unit, verb, was_running, .. }) => {
                let history = self.units.entry(unit).or_default();
                match verb {
                    Verb::Enable | Verb::Disable => {
                        history.was_enabled.get_or_insert(verb == Verb::Disable)
                    }
                    Verb::Mask | Verb::Unmask => {
                        history.was_masked.get_or_insert(verb == Verb::Unmask)
                    }
                    _ => history.was_running.get_or_insert(was_running),
                };
            }
            Recorded::Firewall { changes } => self.firewall.extend(changes),
            Recorded::Kernel(KernelAction::Set { path, before: Some(before), .. }) => {
                self.sysctls.entry(path).or_insert(before);
            }
            Recorded::Setting(setting) => self.settings.push(setting),
            Recorded::Resolver(ResolverAction::Activate { reloads, .. }) => {
                self.resolver_reloads.retain(|known| !reloads.contains(known));
                self.resolver_reloads.extend(reloads);
            }
            Recorded::Extract { into } => {
                self.lasting.insert(format!("what was unpacked into {into} stays"));
            }
            Recorded::Account { name } => {
                self.lasting.insert(format!("the user or group {name} stays as it is now"));
            }
            Recorded::Unit(_)
            | Recorded::Kernel(_)
            | Recorded::Resolver(_)
            | Recorded::KubeadmJoin(_)
            | Recorded::Credential(_)
            | Recorded::Trust(_)
            | Recorded::Image(_)
            | Recorded::Reboot(_) => {}
        }
    }

    fn file(&mut self, path: RealPath, original: Original) -> &mut FileHistory {
        self.files.entry(path).or_insert(FileHistory { original, written: Some(BTreeSet::new()) })
    }
}

impl Packages {
    /// The named packages count even where the install was killed before its turnover was noted.
    fn note(&mut self, op: PackageOp, before: Vec<(String, String)>, held_before: &[String]) {
        match op {
            PackageOp::Install(named) => {
                let is_new = |name: &String| {
                    before.iter().all(|(had, _)| had != name) && !self.removed.contains(name)
                };
                self.new.extend(named.into_iter().map(|one| one.name).filter(is_new));
            }
            PackageOp::Remove(names) => self.note_removed(names),
            PackageOp::Hold { names, held } => {
                for name in names {
                    let was_held = !held || held_before.contains(&name);
                    self.holds.entry(name).or_insert(was_held);
                }
            }
            PackageOp::Refresh | PackageOp::Repair => {}
        }
        for (name, version) in before.into_iter().filter(|(name, _)| !self.new.contains(name)) {
            self.versions.entry(name).or_insert(version);
        }
    }

    fn note_turnover(&mut self, Turnover { came, went }: &Turnover) {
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

    fn note_removed(&mut self, names: impl IntoIterator<Item = String>) {
        self.removed.extend(names.into_iter().filter(|name| !self.new.contains(name)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// From a real scale-up. Hosts keep their journals for years, so this file never changes.
    const FORMAT_1: &str = include_str!("../../../tests/formats/journal-1.jsonl");

    fn joined<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
        items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn a_journal_of_format_1_opens_in_full() {
        let ledger = Ledger::read(FORMAT_1).unwrap();
        assert_eq!(joined(&ledger.lasting), "");
        assert_eq!(joined(&ledger.new_directories), "/etc/dnsmasq.d");
        let existed = ledger.files.iter().filter(|(_, file)| file.original != Original::Absent);
        assert_eq!(
            joined(existed.map(|(path, _)| path)),
            "/etc/containerd/config.toml /etc/iptables/rules.v4 /etc/resolv.conf"
        );
        assert!(ledger.packages.new.contains("runc") && !ledger.packages.new.contains("iptables"));
        assert_eq!(ledger.packages.holds.get("kubelet"), Some(&false));
        assert_eq!(ledger.sysctls["/proc/sys/net/ipv4/ip_forward"], "0");
        assert_eq!((ledger.files.len(), ledger.units.len(), ledger.firewall.len()), (10, 2, 2));
    }

    #[test]
    fn later_lines_may_be_torn_unknown_or_strike_a_stage_out() {
        let rest = r#"{"version":1,"change":{"file":{"pa
{"version":1,"change":{"novel":{}}}
{"version":1,"packages":{"came":"new ~old","went":"~new old runc"}}
{"version":1,"undone":"files"}"#;
        let ledger = Ledger::read(&format!("{FORMAT_1}{rest}")).unwrap();
        assert_eq!(joined(&ledger.lasting), "a change of the kind `novel` is not undone");
        assert_eq!(
            [&ledger.packages.had_settings, &ledger.packages.removed].map(joined),
            ["new", "old"]
        );
        assert!(ledger.files.is_empty() && !ledger.firewall.is_empty());
        assert!(Ledger::read(r#"{"version":2}"#).unwrap_err().contains("upgrade enlist"));
    }
}

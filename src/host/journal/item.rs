//! One change that a journal records, reduced to what undoing it needs.

use serde::{Deserialize, Serialize};

use super::packages::PackageChange;
use crate::host::files::{Attributes, Entry, Kind, RealPath};
use crate::host::firewall::{Change, IptablesOp, RuleOp};
use crate::host::program::Reversal;
use crate::host::resolver::Reload;
use crate::host::settings::SettingAction;
use crate::host::units::{UnitName, Verb};

/// One part of undoing a journal. The journal records each finished stage, so that it is not done
/// twice.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    Firewall,
    Files,
    Settings,
    Packages,
    Directories,
    Services,
    /// The items that no other stage undoes, which are only forgotten.
    Journal,
}

#[derive(Debug, Clone)]
pub enum Item {
    File(RealPath, Box<FileChange>),
    Directory(RealPath),
    Package(PackageChange),
    Unit {
        unit: UnitName,
        verb: Verb,
        was_running: bool,
    },
    Reload(Reload),
    Firewall(Change),
    Sysctl {
        path: String,
        before: String,
        after: String,
    },
    Setting(SettingAction),
    /// What a program changed, and how to undo that.
    Program(String, Reversal),
    /// A sentence about something that cannot be undone.
    Lasting(String),
    /// The key of a handler that has yet to run.
    Pending(String),
    /// When the host began to become a node, in seconds since the epoch.
    Began(i64),
}

/// `None` means that the path does not exist.
#[derive(Debug, Clone)]
pub struct FileChange {
    pub before: Option<FileState>,
    pub after: Option<FileState>,
}

#[derive(Debug, Clone)]
pub struct FileState {
    pub kind: Kind,
    /// This is `None` if the journal does not record them.
    pub attributes: Option<Attributes>,
    pub size: Option<u64>,
    pub content: KnownContent,
}

/// What is known about the content of a regular file.
#[derive(Debug, Clone, PartialEq)]
pub enum KnownContent {
    Digest(String),
    /// The content of the one copy that version 1 kept of a path.
    FirstCopy,
    /// The change is only to the owner or the mode.
    Untouched,
    Unknown,
}

impl FileState {
    pub fn of(entry: &Entry, content: KnownContent) -> Self {
        let (kind, attributes) = (entry.kind.clone(), Some(entry.attributes.clone()));
        Self { kind, attributes, size: Some(entry.size), content }
    }
}

impl Item {
    pub fn stage(&self) -> Stage {
        match self {
            Self::File(..) => Stage::Files,
            Self::Directory(_) => Stage::Directories,
            Self::Package(_) => Stage::Packages,
            Self::Unit { .. } | Self::Reload(_) => Stage::Services,
            Self::Firewall(_) => Stage::Firewall,
            Self::Sysctl { .. } | Self::Setting(_) | Self::Program(..) => Stage::Settings,
            Self::Lasting(_) | Self::Pending(_) | Self::Began(_) => Stage::Journal,
        }
    }

    /// Names what the item changes, in the same words for every change of one thing. Packages have
    /// no subject, since one install changes many.
    pub fn subject(&self) -> Option<String> {
        Some(match self {
            Self::File(path, _) | Self::Directory(path) => path.to_string(),
            Self::Unit { verb: Verb::Restart | Verb::Reload, was_running: true, .. } => {
                return None;
            }
            Self::Unit { unit, .. } => format!("the unit {unit}"),
            Self::Firewall(change) => format!("`{}`", as_addition(change).words().join(" ").trim()),
            Self::Sysctl { path: subject, .. } | Self::Program(subject, _) => subject.clone(),
            Self::Setting(setting) => match setting {
                SettingAction::Hostname { .. } => "the host name".into(),
                SettingAction::Enforce(_) => "SELinux's mode".into(),
                SettingAction::Boolean { name, .. } => format!("the SELinux boolean {name}"),
                SettingAction::SwapOff(areas) => format!("swap on {}", areas.join(" and ")),
                SettingAction::Mount(it)
                | SettingAction::Remount(it)
                | SettingAction::Unmount(it) => format!("the mount {}", it.point),
            },
            Self::Package(_)
            | Self::Reload(_)
            | Self::Lasting(_)
            | Self::Pending(_)
            | Self::Began(_) => return None,
        })
    }
}

/// Normalises a change, so that every change of one rule, chain or policy gives the same value.
fn as_addition(change: &Change) -> Change {
    let mut addition = change.clone();
    match &mut addition {
        Change::Nftables { step, .. }
        | Change::Firewalld { step, .. }
        | Change::FirewalldPolicy { step, .. } => *step = RuleOp::Add,
        Change::FirewalldReload => {}
        Change::Iptables { op, .. } => {
            *op = match op.clone() {
                IptablesOp::Insert { rule, .. } | IptablesOp::Delete { rule } => {
                    IptablesOp::Append { rule }
                }
                IptablesOp::Policy { .. } => {
                    IptablesOp::Policy { before: String::new(), after: String::new() }
                }
                IptablesOp::DeleteChain => IptablesOp::CreateChain,
                other => other,
            };
        }
    }
    addition
}

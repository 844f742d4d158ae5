//! A journal's lines as they are read back. An action that leaves its content out of the journal
//! cannot be made again from it, and has a smaller type here.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::Stage;
use crate::host::files::{Entry, RealPath};
use crate::host::firewall::Change;
use crate::host::kernel::KernelAction;
use crate::host::packages::{Format, KeyAction};
use crate::host::resolver::ResolverAction;
use crate::host::settings::SettingAction;
use crate::host::units::UnitAction;

#[derive(Deserialize)]
pub struct Line {
    pub version: u32,
    pub time: Option<String>,
    /// Parsed apart, so that a kind which this version does not know can be named.
    pub change: Option<Value>,
    pub packages: Option<Turnover>,
    pub undone: Option<Stage>,
}

/// What an install did to the list of packages: names with spaces between them.
#[derive(Deserialize)]
pub struct Turnover {
    pub came: String,
    pub went: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Recorded {
    File {
        path: RealPath,
        before: Option<Entry>,
        op: FileOp,
    },
    Package {
        format: Format,
        op: PackageOp,
        before: Vec<(String, String)>,
        held_before: Vec<String>,
    },
    Firewall {
        changes: Vec<Change>,
    },
    Extract {
        into: RealPath,
    },
    Account {
        name: String,
    },
    Resolver(ResolverAction),
    Setting(SettingAction),
    Key(KeyAction),
    Unit(UnitAction),
    Kernel(KernelAction),
    KubeadmJoin(IgnoredAny),
    /// A reset deletes all that these leave.
    Credential(IgnoredAny),
    Reboot(IgnoredAny),
    /// Its files are recorded by themselves.
    Trust(IgnoredAny),
    /// Images go with the runtime's data.
    Image(IgnoredAny),
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FileOp {
    Write { sha256: String },
    Copy(IgnoredAny),
    Download(IgnoredAny),
    HardLink(IgnoredAny),
    MakeDirectory(IgnoredAny),
    Link(IgnoredAny),
    SetAttributes(IgnoredAny),
    Touch,
    Remove,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PackageOp {
    Refresh,
    Repair,
    #[serde(alias = "upgrade", alias = "downgrade")]
    Install(Vec<Named>),
    Remove(Vec<String>),
    Hold {
        names: Vec<String>,
        held: bool,
    },
}

#[derive(Deserialize)]
pub struct Named {
    pub name: String,
}

//! A journal's lines as they are read back. An action that leaves its content out of the journal
//! cannot be made again from it, and has a smaller type here.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::{Origin, Scope, Stage};
use crate::host::files::{Attributes, Entry, RealPath};
use crate::host::firewall::Change;
use crate::host::kernel::KernelAction;
use crate::host::packages::{Format, KeyAction};
use crate::host::resolver::ResolverAction;
use crate::host::settings::SettingAction;
use crate::host::units::UnitAction;

#[derive(Deserialize)]
pub struct Line {
    pub version: u32,
    pub run: Option<String>,
    pub time: Option<String>,
    pub origin: Option<Origin>,
    /// Parsed apart, so that a kind which this version does not know can be named.
    pub change: Option<Value>,
    /// The SHA-256 of the content that the change replaces.
    pub found: Option<String>,
    pub left: Option<Left>,
    pub packages: Option<Turnover>,
    pub owe: Option<String>,
    pub paid: Option<String>,
    pub undone: Option<Stage>,
    pub scope: Option<Scope>,
    pub handed_over: Option<(Format, Vec<String>)>,
}

impl Line {
    /// On OKD, a join is the making of the node's credentials.
    pub fn is_a_join(&self) -> bool {
        let has = |kind| self.change.as_ref().is_some_and(|change| change.get(kind).is_some());
        has("kubeadm_join") || has("credential")
    }
}

/// What a file held after a change whose content only the host could see.
#[derive(Deserialize)]
pub struct Left {
    pub path: RealPath,
    pub sha256: String,
}

/// What an install did to the list of packages: names with spaces between them.
#[derive(Debug, Clone, Deserialize)]
pub struct Turnover {
    pub came: String,
    pub went: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Recorded {
    File {
        path: RealPath,
        before: Option<Box<Entry>>,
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
    Write { sha256: String, attributes: Attributes },
    Copy { attributes: Attributes },
    Download { attributes: Attributes },
    HardLink { entry: Entry },
    MakeDirectory(Attributes),
    Link { target: String, attributes: Attributes },
    SetAttributes(Attributes),
    Touch,
    Remove,
}

#[derive(Debug, Clone, Deserialize)]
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

#[derive(Debug, Clone, Deserialize)]
pub struct Named {
    pub name: String,
}

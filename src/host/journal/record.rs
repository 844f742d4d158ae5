//! The lines of a journal. Hosts keep their journals for years, so no name here may change.
//!
//! A change is written and read back as the same [`Record`]. Each action must say what its record
//! is, and the journal must match every record, so the compiler checks both ends.

use serde::{Deserialize, Serialize};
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
    /// A [`Record`]. It is parsed separately, so that a kind this version does not know can be named.
    pub change: Option<Value>,
    /// The SHA-256 of the content that the change replaces.
    pub found: Option<String>,
    pub left: Option<Left>,
    pub packages: Option<Turnover>,
    pub owe: Option<String>,
    pub paid: Option<String>,
    /// How many of the changes just before this line were never begun.
    pub not_begun: Option<usize>,
    pub undone: Option<Stage>,
    pub scope: Option<Scope>,
    pub handed_over: Option<(Format, Vec<String>)>,
}

impl Line {
    /// On OKD, a join is recorded as the creation of the node's credentials.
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

/// Details that are kept for whoever reads the journal. Undoing a change does not use them.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Details(Value);

impl Details {
    pub fn of(details: &impl Serialize) -> Self {
        Self(serde_json::to_value(details).unwrap_or_default())
    }
}

/// What the journal keeps of a change: what was there before, and nothing that may be secret.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Record {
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
        #[serde(default)]
        options: Details,
    },
    Account {
        name: String,
        #[serde(default)]
        op: Details,
        #[serde(default)]
        options: Details,
    },
    Resolver(ResolverAction),
    Setting(SettingAction),
    Key(KeyAction),
    Unit(UnitAction),
    Kernel(KernelAction),
    Program(crate::host::program::ProgramChange),
    /// Resetting the node deletes what a join leaves.
    KubeadmJoin(Details),
    /// Resetting the node deletes its credentials too.
    Credential(Details),
    Reboot {},
    /// The certificate files have records of their own.
    Trust(Details),
    /// Images are deleted with the runtime's data.
    Image(Details),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FileOp {
    /// The digest shows later whether someone else has edited the file.
    Write {
        sha256: String,
        attributes: Attributes,
    },
    Copy {
        #[serde(default)]
        from: Details,
        #[serde(default)]
        size: Details,
        attributes: Attributes,
    },
    Download {
        #[serde(default)]
        download: Details,
        attributes: Attributes,
    },
    HardLink {
        #[serde(default)]
        from: Details,
        entry: Entry,
    },
    MakeDirectory(Attributes),
    Link {
        target: String,
        attributes: Attributes,
    },
    SetAttributes(Attributes),
    Touch,
    Remove,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PackageOp {
    Refresh,
    Repair,
    Install(Vec<Named>),
    Upgrade(Vec<Named>),
    Downgrade(Vec<Named>),
    Remove(Vec<String>),
    Hold { names: Vec<String>, held: bool },
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Named {
    /// The package as the task wrote it, with any version.
    #[serde(default)]
    pub text: String,
    pub name: String,
}

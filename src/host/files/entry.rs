//! What `lstat` reports about a path.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub kind: Kind,
    pub attributes: Attributes,
    pub size: u64,
    /// This is `None` for an entry that this run creates or rewrites.
    #[serde(skip)]
    pub measured: Option<Measured>,
}

impl Entry {
    /// Whether it is a file with several hard links.
    pub fn has_other_names(&self) -> bool {
        self.kind == Kind::File && self.measured.is_some_and(|it| it.links > 1)
    }
}

pub(super) const SETGID: u32 = 0o2000;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    File,
    Directory,
    /// A symbolic link, with its target as written.
    Link(String),
    Socket,
    Fifo,
    BlockDevice,
    CharacterDevice,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Attributes {
    /// The permission bits, with setuid, setgid and sticky.
    pub mode: u32,
    pub owner: Account,
    pub group: Account,
}

/// Whether other users may not read a file with this mode.
pub fn is_private(mode: u32) -> bool {
    mode & 0o004 == 0
}

impl fmt::Display for Kind {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Link(target) => return write!(out, "a link to {target}"),
            Self::File => "a file",
            Self::Directory => "a directory",
            Self::Socket => "a socket",
            Self::Fifo => "a FIFO",
            Self::BlockDevice | Self::CharacterDevice => "a device",
        })
    }
}

impl fmt::Display for Attributes {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:04o} {}:{}", self.mode, self.owner.name, self.group.name)
    }
}

/// A user or a group. If it has no name, its number is used as the name.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Account {
    pub name: String,
    /// This is `None` for an account that an earlier step of the plan will create.
    pub id: Option<u32>,
}

impl Account {
    pub fn is(&self, name_or_number: &str) -> bool {
        self.name == name_or_number || self.id.is_some_and(|id| id.to_string() == name_or_number)
    }
}

/// The properties that cannot be predicted, and that only the host can report.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Measured {
    pub device: u64,
    pub inode: u64,
    pub links: u64,
    pub accessed: i64,
    pub modified: i64,
    pub changed: i64,
}

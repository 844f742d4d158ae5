//! Who made a change, and whose changes a `clear` undoes.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    /// Anything that `enlist scaleup` or a saved plan of the default playbook ran, with its hooks.
    ScaleUp,
    /// Any other playbook, or `exec`.
    User,
    /// Version 1 of the journal did not record the origin.
    Unknown,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    ScaleUp,
    All,
}

impl Origin {
    /// Returns the name that the journal uses.
    pub fn word(self) -> &'static str {
        match self {
            Self::ScaleUp => "scale_up",
            Self::User => "user",
            Self::Unknown => "unknown",
        }
    }

    /// Returns the name that messages use.
    pub fn author(self) -> &'static str {
        match self {
            Self::ScaleUp => "the scale-up",
            Self::User => "another playbook",
            Self::Unknown => "a run of an older enlist whose playbook is not recorded",
        }
    }
}

impl Scope {
    pub fn covers(self, origin: Origin) -> bool {
        self == Self::All || origin == Origin::ScaleUp
    }
}

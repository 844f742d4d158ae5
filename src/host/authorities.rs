//! The system's store of trusted certificate authorities.

use serde::Serialize;

use super::{Effect, Footprint};
use crate::host::journal::record::{Details, Record};
use crate::remote::Script;
use crate::sh;

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum TrustStore {
    Debian,
    RedHat,
}

impl TrustStore {
    /// Returns the folder that the store reads a site's own authorities from.
    pub fn folder(self) -> &'static str {
        match self {
            Self::Debian => "/usr/local/share/ca-certificates",
            Self::RedHat => "/etc/pki/ca-trust/source/anchors",
        }
    }
}

/// Rebuilds the bundle that programs read from the store's folder.
#[derive(Debug, Clone, Serialize)]
pub struct RebuildTrust {
    pub store: TrustStore,
    pub after_removal: bool,
}

impl Effect for RebuildTrust {
    fn describe(&self) -> String {
        "rebuild the trusted certificates".into()
    }

    /// A Debian host that lacks the program builds the bundle when `ca-certificates` is installed.
    /// `--fresh` is slow, but without it the links to a removed file stay.
    fn script(&self) -> Script {
        match self.store {
            TrustStore::RedHat => sh!("exec update-ca-trust extract"),
            TrustStore::Debian => sh! {
                "! command -v update-ca-certificates >/dev/null || exec update-ca-certificates ",
                Script::words(self.after_removal.then_some("--fresh")),
            },
        }
    }

    fn record(&self) -> Option<Record> {
        Some(Record::Trust(Details::of(self)))
    }

    fn footprint(&self) -> Footprint {
        Footprint::Service
    }
}

//! Packages on a host: what is installed, and the transactions that change that.

mod action;
mod apt;
mod contents;
mod dependents;
mod fresh;
mod installed;
mod key;
mod lock;
mod openpgp;
mod queries;
mod rejection;
mod repository;
pub mod sources;
mod spec;
mod version;
mod yum;

use serde::{Deserialize, Serialize};

pub use action::{Options, PackageAction, PackageOp};
pub use contents::{CONTENT_FUNCTIONS, Contents};
pub use fresh::{Repository, Update, in_private, with_fresh_lists};
pub(super) use installed::request;
pub use installed::{Installed, Package};
pub use key::KeyAction;
pub use openpgp::{Keyring, has_only_v3_signatures};
pub use queries::format_query;
pub use rejection::Rejection;
pub use repository::Downloader;
pub use spec::Spec;

/// Where a package that is named by URL is kept until it is installed.
pub const DOWNLOADS: &str = "/var/cache/enlist";

/// A package database, with the managers that work on it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    Deb,
    Rpm,
}

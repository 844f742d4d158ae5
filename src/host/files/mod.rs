//! Files on a host: their paths, their state, and the actions that change them.

mod action;
mod aliases;
mod checksum;
mod content;
mod download;
mod entry;
mod extract;
mod listing;
mod lookup;
mod path;
mod precondition;
pub(super) mod probe;
mod replace;
mod save;
mod survey;
pub mod tar;
pub mod text;
mod tree;

pub use action::{FileAction, FileOp};
pub(super) use aliases::ObservedInodes;
pub use checksum::{Algorithm, Checksum};
pub use content::{Content, sha256, sha256_of};
pub use download::{Download, curl_header, curl_setting};
pub use entry::{Account, Attributes, Entry, Kind, Measured, is_private};
pub use extract::{Archive, Compression, Differences, Extract};
pub use lookup::{Follow, Found};
pub use path::{RealPath, RemotePath};
pub use precondition::changed_path;
pub use replace::WriteOptions;
pub use save::Save;
pub(super) use tree::FileTree;

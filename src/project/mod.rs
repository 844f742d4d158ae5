//! The user's project, which has `enlist.toml`, the template sources that it names, and their lock
//! file.

mod cache;
mod git;
mod lock;
mod manifest;
mod remote;
mod tree;
mod update;
mod write;

use std::path::Path;

pub use lock::Pin;
pub use manifest::{Location, Manifest, SOURCE_KEYS, TemplateSource};
pub use tree::{File, Tree};
pub use update::{Fetched, PinChange, Update, fetch};
pub use write::create_all;

use crate::source::{InputError, inputs};

pub const TEMPLATE_FILE: &str = "template.yml";

/// Formats a path for a message. It is relative if it is below the current folder.
pub fn shown(path: &Path) -> String {
    path.strip_prefix(inputs::full_path(Path::new("."))).unwrap_or(path).display().to_string()
}

/// Whether this is a valid name for a template or a source, both of which also name a folder.
pub fn is_plain_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "-_".contains(c))
}

fn cannot(verb: &str, path: &Path, error: impl std::fmt::Display) -> InputError {
    InputError::new(format!("cannot {verb} {}: {error}", shown(path)))
}

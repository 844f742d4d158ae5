//! The operator's project: `enlist.toml`, the template sources that it names, and their lock.

mod cache;
mod git;
mod lock;
mod manifest;
mod remote;
pub mod scaffold;
mod tree;
mod update;
mod write;

use std::path::{Component, Path, PathBuf};

pub use lock::Pin;
pub use manifest::{Location, Manifest, SOURCE_KEYS, TemplateSource};
pub use tree::{File, Tree};
pub use update::{Fetched, Move, Update, fetch};
pub use write::create_all;

use crate::source::{InputError, inputs};

/// The absolute path with no `..` in it, so that its ancestors are the folders above it.
pub fn normal(path: &Path) -> PathBuf {
    let path = if path.as_os_str().is_empty() { Path::new(".") } else { path };
    let absolute = inputs::absolute(path).unwrap_or_else(|_| path.to_owned());
    absolute.components().fold(PathBuf::new(), |mut normal, part| {
        match part {
            Component::ParentDir => drop(normal.pop()),
            part => normal.push(part),
        }
        normal
    })
}

/// A path for a message: relative if it lies below the working folder.
pub fn shown(path: &Path) -> String {
    path.strip_prefix(normal(Path::new("."))).unwrap_or(path).display().to_string()
}

/// Whether it is fit to name a template or a source, and so a folder.
pub fn is_plain_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "-_".contains(c))
}

fn cannot(verb: &str, path: &Path, error: impl std::fmt::Display) -> InputError {
    InputError::new(format!("cannot {verb} {}: {error}", shown(path)))
}

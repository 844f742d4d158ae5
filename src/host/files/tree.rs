//! The files that earlier actions leave, laid over those that were observed.

use std::collections::HashMap;

use super::{Content, Entry, RealPath};

#[derive(Debug, Clone, Default)]
pub struct FileTree(HashMap<RealPath, Predicted>);

#[derive(Debug, Clone)]
pub(super) struct Predicted {
    pub entry: Option<Entry>,
    pub origin: Origin,
}

/// Where what is inside an entry comes from.
#[derive(Debug, Clone)]
pub(super) enum Origin {
    /// It is what the host has at this path.
    Host(RealPath),
    Written(Content),
    /// A new directory holds only what is predicted in it.
    Empty,
    /// It is yet to be downloaded.
    Unknown,
}

impl FileTree {
    pub(super) fn get(&self, path: &RealPath) -> Option<&Predicted> {
        self.0.get(path)
    }

    pub(super) fn origin(&self, path: &RealPath) -> Origin {
        self.get(path).map_or_else(|| Origin::Host(path.clone()), |known| known.origin.clone())
    }

    pub(super) fn names_in(&self, directory: &RealPath) -> impl Iterator<Item = &str> {
        let is_inside = move |path: &&RealPath| *path != directory && path.parent() == *directory;
        self.0.keys().filter(is_inside).map(RealPath::name)
    }

    pub(super) fn set(&mut self, path: &RealPath, entry: Entry, origin: Origin) {
        self.0.insert(path.clone(), Predicted { entry: Some(entry), origin });
    }

    pub(super) fn remove(&mut self, path: &RealPath) {
        self.0.retain(|known, _| !known.is_below(path));
        self.0.insert(path.clone(), Predicted { entry: None, origin: Origin::Empty });
    }
}

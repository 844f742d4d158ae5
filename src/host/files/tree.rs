//! The files that earlier actions produce, which override those that were observed.

use std::collections::HashMap;

use super::aliases::ChangedInodes;
use super::{Content, Entry, RealPath};
use crate::step::StepId;

#[derive(Debug, Clone, Default)]
pub struct FileTree {
    known: HashMap<RealPath, Predicted>,
    /// The directories in which a planned step creates a backup whose name is not known yet.
    pub(super) gains_backup: HashMap<RealPath, StepId>,
    /// The last planned step that may remove one of a file's hard links.
    pub(super) last_unlinking: Option<StepId>,
    pub(super) changed_inodes: ChangedInodes,
}

#[derive(Debug, Clone)]
pub(super) struct Predicted {
    pub entry: Option<Entry>,
    pub origin: Origin,
}

/// Where the content of an entry comes from.
#[derive(Debug, Clone)]
pub(super) enum Origin {
    /// The content that the host has at this path.
    Host(RealPath),
    Written(Content),
    /// A new directory, which contains only the entries that are predicted in it.
    Empty,
    /// A file that has not been downloaded yet.
    Unknown,
}

impl FileTree {
    pub(super) fn is_empty(&self) -> bool {
        self.known.is_empty()
    }

    pub(super) fn get(&self, path: &RealPath) -> Option<&Predicted> {
        self.known.get(path)
    }

    pub(in crate::host) fn is_predicted(&self, path: &RealPath) -> bool {
        self.known.contains_key(path)
    }

    pub(super) fn origin(&self, path: &RealPath) -> Origin {
        self.get(path).map_or_else(|| Origin::Host(path.clone()), |known| known.origin.clone())
    }

    pub(super) fn names_in(&self, directory: &RealPath) -> impl Iterator<Item = &str> {
        let is_inside = move |path: &&RealPath| *path != directory && path.parent() == *directory;
        self.known.keys().filter(is_inside).map(RealPath::name)
    }

    pub(super) fn set(&mut self, path: &RealPath, entry: Entry, origin: Origin) {
        self.known.insert(path.clone(), Predicted { entry: Some(entry), origin });
    }

    pub(in crate::host) fn remove(&mut self, path: &RealPath) {
        self.known.retain(|known, _| !known.is_below(path));
        self.known.insert(path.clone(), Predicted { entry: None, origin: Origin::Empty });
    }
}

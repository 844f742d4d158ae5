//! The files that earlier actions produce, which override those that were observed.

use std::collections::{BTreeMap, HashMap};

use super::aliases::ChangedInodes;
use super::{Attributes, Content, Entry, Found, Kind, RealPath};
use crate::step::StepId;

#[derive(Debug, Clone, Default)]
pub struct FileTree {
    known: BTreeMap<RealPath, Predicted>,
    /// The directories in which a planned step creates a backup whose name is not known yet.
    pub(super) gains_backup: HashMap<RealPath, StepId>,
    /// The last planned step that may remove one of a file's hard links.
    pub(super) last_unlinking: Option<StepId>,
    pub(super) changed_inodes: ChangedInodes,
    /// What was last set on each file that has several hard links, by its device and inode.
    shared_attributes: HashMap<(u64, u64), Attributes>,
}

#[derive(Debug, Clone)]
pub(super) struct Predicted {
    pub entry: Option<Entry>,
    pub source: ContentSource,
}

/// Where the content of an entry comes from.
#[derive(Debug, Clone)]
pub(super) enum ContentSource {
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

    pub(super) fn source(&self, path: &RealPath) -> ContentSource {
        self.get(path)
            .map_or_else(|| ContentSource::Host(path.clone()), |known| known.source.clone())
    }

    pub(super) fn names_in(&self, directory: &RealPath) -> impl Iterator<Item = &str> {
        self.below(directory).filter(move |path| path.parent() == *directory).map(RealPath::name)
    }

    fn below(&self, directory: &RealPath) -> impl Iterator<Item = &RealPath> {
        // These sort together, right after the shortest name.
        let start = directory.child("\0");
        let paths = self.known.range(start..).map(|(path, _)| path);
        paths.take_while(move |path| path.is_below(directory))
    }

    pub(super) fn set(&mut self, path: &RealPath, entry: Entry, source: ContentSource) {
        self.known.insert(path.clone(), Predicted { entry: Some(entry), source });
    }

    /// Makes the other hard links of this file have its attributes.
    pub(super) fn share_attributes(&mut self, entry: &Entry) {
        if let Some(it) = entry.measured.filter(|_| entry.has_other_names()) {
            self.shared_attributes.insert((it.device, it.inode), entry.attributes.clone());
        }
    }

    pub(super) fn with_shared_attributes(&self, entry: &Entry) -> Entry {
        let shared =
            entry.measured.and_then(|it| self.shared_attributes.get(&(it.device, it.inode)));
        Entry { attributes: shared.unwrap_or(&entry.attributes).clone(), ..entry.clone() }
    }

    /// Moves a file, and creates the directories that its new place lacks.
    pub(in crate::host) fn rename(&mut self, from: &Found, to: &Found) {
        let Some(entry) = from.entry.clone() else { return };
        for parent in &to.missing_parents {
            let attributes = to.defaults.clone();
            let directory = Entry { kind: Kind::Directory, attributes, size: 0, measured: None };
            self.set(parent, directory, ContentSource::Empty);
        }
        self.set(&to.path, Entry { measured: None, ..entry }, self.source(&from.path));
        self.remove(&from.path);
    }

    pub(in crate::host) fn remove(&mut self, path: &RealPath) {
        for below in Vec::from_iter(self.below(path).cloned()) {
            self.known.remove(&below);
        }
        self.known.insert(path.clone(), Predicted { entry: None, source: ContentSource::Empty });
    }
}

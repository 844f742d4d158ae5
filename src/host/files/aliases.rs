//! Detects a file or directory that has two paths, as with a bind mount.
//!
//! A host's state is stored by path, so a change through one path makes the state of the other out
//! of date.

use std::collections::{HashMap, HashSet};

use super::{Entry, Kind, RealPath};
use crate::host::{Observation, Probe, State};
use crate::step::StepId;

/// The device and the inode.
type Inode = (u64, u64);

/// The paths that planned changes go through, each with the last such step.
#[derive(Debug, Clone, Default)]
pub struct ChangedInodes(HashMap<Inode, HashMap<RealPath, StepId>>);

impl ChangedInodes {
    /// Returns the last planned step that changes this entry, or something in it, through another
    /// path.
    pub(super) fn through_another_path(&self, path: &RealPath, entry: &Entry) -> Option<StepId> {
        let paths = self.0.get(&inode(entry)?)?;
        paths.iter().filter(|(other, _)| *other != path).map(|(_, step)| *step).max()
    }
}

/// The paths at which each inode has been seen.
#[derive(Debug, Clone, Default)]
pub struct ObservedInodes(HashMap<Inode, HashSet<RealPath>>);

impl ObservedInodes {
    pub(in crate::host) fn note(&mut self, path: &RealPath, entry: &Entry) {
        if let Some(inode) = inode(entry) {
            self.0.entry(inode).or_default().insert(path.clone());
        }
    }
}

/// A hard link is not an alias, since a write replaces the file at its path.
fn inode(entry: &Entry) -> Option<Inode> {
    let measured = entry.measured.filter(|it| entry.kind == Kind::Directory || it.links == 1)?;
    Some((measured.device, measured.inode))
}

impl State {
    pub(in crate::host) fn plan_through(&mut self, path: &RealPath, step: StepId) {
        for (inode, path) in self.inodes_on_the_way_to(path) {
            self.predicted_files.changed_inodes.0.entry(inode).or_default().insert(path, step);
        }
    }

    /// Whether this path, or a directory above it, has also been observed under another name.
    pub(in crate::host) fn has_alias(&self, path: &RealPath) -> bool {
        self.inodes_on_the_way_to(path).iter().any(|(inode, path)| {
            self.observed_inodes.0.get(inode).is_some_and(|all| all.iter().any(|it| it != path))
        })
    }

    fn inodes_on_the_way_to(&self, path: &RealPath) -> Vec<(Inode, RealPath)> {
        let parent = |path: &RealPath| Some(path.parent()).filter(|parent| parent != path);
        let observed = |path: RealPath| match self.get(&Probe::Entry(path.clone()))? {
            Observation::Entry(entry) => Some((inode(entry.as_ref()?)?, path)),
            _ => None,
        };
        std::iter::successors(Some(path.clone()), parent).filter_map(observed).collect()
    }
}

//! Lists directories, including both observed and predicted entries.

use std::collections::BTreeSet;

use super::tree::ContentSource;
use super::{Follow, Found, Kind, RealPath};
use crate::host::{Halt, Observation, Probe, View};
use crate::limits::TREE_ENTRIES;

impl View<'_> {
    /// Returns the entries of a directory, sorted by name and without following links. Anything
    /// other than a directory has none.
    pub fn list(&self, directory: &Found) -> Result<Vec<Found>, Halt> {
        if directory.kind() != Some(&Kind::Directory) {
            return Ok(Vec::new());
        }
        let (files, path) = (&self.state.predicted_files, &directory.path);
        self.doubt(files.gains_backup.get(path).copied());
        let mut names: BTreeSet<&str> = files.names_in(path).collect();
        if let ContentSource::Host(path) = files.source(path) {
            let Observation::Names(seen) = self.observation(Probe::Names(path))? else {
                return Err(Halt::Unobserved);
            };
            names.extend(seen.iter().map(String::as_str));
        }
        within_limit(names.len(), path)?;
        let found = names.iter().map(|name| self.find(&(&path.child(name)).into(), Follow::No));
        Ok(Halt::all(found)?.into_iter().filter(|found| found.entry.is_some()).collect())
    }

    /// Returns the file that currently has the content which `file` will have after the planned
    /// steps.
    pub fn content_source(&self, file: &Found) -> Option<RealPath> {
        match self.state.predicted_files.source(&file.path) {
            ContentSource::Host(path) => Some(path),
            _ => None,
        }
    }

    /// Returns everything below a directory, with each parent before its content.
    pub fn descendants(&self, directory: &Found) -> Result<Vec<Found>, Halt> {
        let (mut all, mut level) = (Vec::new(), self.list(directory)?);
        while !level.is_empty() {
            within_limit(all.len() + level.len(), &directory.path)?;
            let next = Halt::all(level.iter().map(|found| self.list(found)))?.concat();
            all.extend(std::mem::replace(&mut level, next));
        }
        Ok(all)
    }
}

fn within_limit(count: usize, directory: &RealPath) -> Result<(), Halt> {
    if count > TREE_ENTRIES {
        return Err(Halt::Refuse(format!(
            "{directory} contains more than the limit of {TREE_ENTRIES} entries; use a \
             `command` for it"
        )));
    }
    Ok(())
}

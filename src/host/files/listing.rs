//! What a directory holds, over observed and predicted entries alike.

use std::collections::BTreeSet;

use super::tree::Origin;
use super::{Follow, Found, Kind, RealPath};
use crate::host::{Halt, Observation, Probe, View};
use crate::limits::TREE_ENTRIES;

impl View<'_> {
    /// The entries of a directory, by name. Links are not followed. Empty for anything else.
    pub fn list(&self, directory: &Found) -> Result<Vec<Found>, Halt> {
        if directory.kind() != Some(&Kind::Directory) {
            return Ok(Vec::new());
        }
        let (files, path) = (&self.state.predicted_files, &directory.path);
        self.doubt(files.gains_backup.get(path).copied());
        let mut names: BTreeSet<&str> = files.names_in(path).collect();
        if let Origin::Host(path) = files.origin(path) {
            let Observation::Names(seen) = self.observation(Probe::Names(path))? else {
                return Err(Halt::Unobserved);
            };
            names.extend(seen.iter().map(String::as_str));
        }
        within_limit(names.len(), path)?;
        let found = names.iter().map(|name| self.find(&(&path.child(name)).into(), Follow::No));
        Ok(Halt::all(found)?.into_iter().filter(|found| found.entry.is_some()).collect())
    }

    /// The file that now has the content which this one will have after the planned steps.
    pub fn content_source(&self, file: &Found) -> Option<RealPath> {
        match self.state.predicted_files.origin(&file.path) {
            Origin::Host(path) => Some(path),
            _ => None,
        }
    }

    /// Everything below a directory, each parent ahead of what it holds.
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
            "{directory} holds more than the limit of {TREE_ENTRIES} entries; use a `command` for it"
        )));
    }
    Ok(())
}

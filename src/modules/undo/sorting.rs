//! Sorts what a folder holds into the state that is to go, and the rest, which stays.

use super::is_kept;
use crate::host::files::{Follow, Found, Kind, RealPath};
use crate::host::journal::Changes;
use crate::host::{Halt, View};
use crate::source::NamePattern;

/// They belong to the file system or to a package, and are not worth a word.
const FIXTURES: [&str; 2] = ["lost+found", ".kubelet-keep"];

/// The parts of a relative path. A final `/` leaves a last part that matches nothing, so such a
/// folder goes only once it is empty.
pub struct StatePath {
    pub text: String,
    parts: Vec<NamePattern>,
}

impl StatePath {
    pub fn parse(text: &str) -> Option<Self> {
        let is_plain = !text.starts_with('/') && !text.is_empty() && !text.contains("//");
        let part = |part| NamePattern::new(part).filter(|_| !matches!(part, "." | ".."));
        let parts = text.split('/').map(part).collect::<Option<_>>().filter(|_| is_plain)?;
        Some(Self { text: text.to_owned(), parts })
    }
}

#[derive(Default)]
pub struct Sorted {
    pub going: Vec<Found>,
    /// With the reason.
    pub kept: Vec<String>,
    /// Those that may end up empty, the deepest first.
    pub folders: Vec<RealPath>,
    /// Those of them that will.
    pub emptied: Vec<RealPath>,
    /// Folders that hold only state. A running program adds to them until it is stopped, so a plan
    /// claims each as a whole. The apply still takes only what the patterns match.
    pub whole: Vec<RealPath>,
    /// It holds more than state, whether or not that is reported.
    pub has_rest: bool,
}

pub struct Sorter<'a> {
    pub host: &'a View<'a>,
    pub keep: &'a [String],
    /// A later step decides about the files that the journal records.
    pub recorded: &'a Changes,
    pub mount_points: &'a [&'a str],
}

impl Sorter<'_> {
    /// `folder` may be a link, which is followed and stays.
    pub fn sort(&self, folder: &Found, state: &[&StatePath], depth: usize) -> Result<Sorted, Halt> {
        let mut all = Sorted::default();
        let real = self.host.find(&(&folder.path).into(), Follow::Yes)?;
        let entries = self.host.list(&real)?;
        let parts = entries.iter().map(|entry| self.sort_entry(entry, state, depth));
        for part in Halt::all(parts)? {
            all.going.extend(part.going);
            all.kept.extend(part.kept);
            all.folders.extend(part.folders);
            all.emptied.extend(part.emptied);
            all.whole.extend(part.whole);
            all.has_rest |= part.has_rest;
        }
        if !all.has_rest && all.going.iter().any(|it| it.kind() == Some(&Kind::Directory)) {
            all.whole = vec![real.path];
        }
        if self.is_mount_point(&folder.path) {
            // An earlier step may unmount a pod's volume, and leave an empty folder.
            all.folders.extend((depth > 1).then(|| folder.path.clone()));
        } else if folder.kind() == Some(&Kind::Directory) {
            let is_gone = |entry: &Found| {
                let goes = all.going.iter().any(|it| it.path == entry.path);
                goes && !self.is_mount_point(&entry.path) || all.emptied.contains(&entry.path)
            };
            if entries.iter().all(is_gone) {
                all.emptied.push(folder.path.clone());
            }
            all.folders.push(folder.path.clone());
        }
        Ok(all)
    }

    fn sort_entry(
        &self,
        entry: &Found,
        state: &[&StatePath],
        depth: usize,
    ) -> Result<Sorted, Halt> {
        let (path, name) = (&entry.path, entry.path.name());
        let (whole, deeper): (Vec<&StatePath>, Vec<&StatePath>) = (state.iter())
            .filter(|it| it.parts.get(depth).is_some_and(|part| part.matches(name)))
            .partition(|it| it.parts.len() == depth + 1);
        if !whole.is_empty() {
            // A bare `*` takes anyone's files, so a plan must name each.
            let is_unproven = whole.iter().all(|it| it.text.rsplit('/').next() == Some("*"));
            let taken = self.take(entry)?;
            return Ok(Sorted { has_rest: taken.has_rest || is_unproven, ..taken });
        }
        if !deeper.is_empty() && matches!(entry.kind(), Some(Kind::Directory | Kind::Link(_))) {
            return self.sort(entry, &deeper, depth + 1);
        }
        let is_recorded =
            self.recorded.files.contains_key(path) || self.recorded.new_directories.contains(path);
        // What is named after a container comes and goes with it, and would make every plan stale.
        let is_passing = name.split(|c: char| !c.is_ascii_hexdigit()).any(|word| word.len() == 64);
        let is_foreign = !FIXTURES.contains(&name);
        let kept = (is_foreign && !is_recorded && !is_passing).then(|| {
            format!("{path} is kept, since it is not known to be part of the node's state")
        });
        Ok(Sorted { kept: Vec::from_iter(kept), has_rest: is_foreign, ..Sorted::default() })
    }

    /// For a path that is to go with all that it holds.
    pub fn take(&self, entry: &Found) -> Result<Sorted, Halt> {
        let path = entry.path.as_str();
        if is_kept(path, self.keep)
            || self.keep.iter().any(|it| it.starts_with(&format!("{path}/")))
        {
            let kept = vec![format!("{path} is kept, as a path to keep")];
            return Ok(Sorted { kept, has_rest: true, ..Sorted::default() });
        }
        let is_done = entry.entry.is_none()
            || self.is_mount_point(&entry.path)
                && entry.kind() == Some(&Kind::Directory)
                && self.host.list(entry)?.iter().all(|it| it.path.name() == FIXTURES[0]);
        Ok(Sorted { going: Vec::from_iter((!is_done).then(|| entry.clone())), ..Sorted::default() })
    }

    pub fn is_mount_point(&self, path: &RealPath) -> bool {
        self.mount_points.contains(&path.as_str())
    }
}

//! Sorts the content of a folder into state to delete and files to keep.

use super::is_kept;
use crate::host::files::{Follow, Found, Kind, RealPath};
use crate::host::journal::Changes;
use crate::host::{Halt, View};
use crate::source::NamePattern;

/// These belong to the file system or to a package, so keeping them needs no warning.
const SILENTLY_KEPT: [&str; 2] = ["lost+found", ".kubelet-keep"];

/// A pattern for a relative path. A final `/` leaves a last part that matches nothing, so such a
/// folder is deleted only once it is empty.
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
    pub to_delete: Vec<Found>,
    /// A warning for each path that is kept, with the reason.
    pub kept: Vec<String>,
    /// The folders that may end up empty, deepest first.
    pub folders: Vec<RealPath>,
    /// The folders that will end up empty.
    pub emptied: Vec<RealPath>,
    /// The folders that contain only state. A running program adds to them until it is stopped, so
    /// a plan lists each as a whole. The apply still deletes only what the patterns match.
    pub whole: Vec<RealPath>,
    /// Whether the folder contains anything other than state, even if that is not reported.
    has_other_files: bool,
}

pub struct Sorter<'a> {
    pub host: &'a View<'a>,
    pub keep: &'a [String],
    /// A later step decides about the files that the journal records.
    pub recorded: &'a Changes,
    pub mount_points: &'a [&'a str],
}

impl Sorter<'_> {
    /// `folder` may be a link, which is followed and kept.
    pub fn sort(&self, folder: &Found, state: &[&StatePath], depth: usize) -> Result<Sorted, Halt> {
        let mut all = Sorted::default();
        let real = self.host.find(&(&folder.path).into(), Follow::Yes)?;
        let entries = self.host.list(&real)?;
        let parts = entries.iter().map(|entry| self.sort_entry(entry, state, depth));
        for part in Halt::all(parts)? {
            all.to_delete.extend(part.to_delete);
            all.kept.extend(part.kept);
            all.folders.extend(part.folders);
            all.emptied.extend(part.emptied);
            all.whole.extend(part.whole);
            all.has_other_files |= part.has_other_files;
        }
        if !all.has_other_files
            && all.to_delete.iter().any(|it| it.kind() == Some(&Kind::Directory))
        {
            all.whole = vec![real.path];
        }
        if self.is_mount_point(&folder.path) {
            // An earlier step may unmount a pod's volume, and leave an empty folder.
            all.folders.extend((depth > 1).then(|| folder.path.clone()));
        } else if folder.kind() == Some(&Kind::Directory) {
            let is_gone = |entry: &Found| {
                let goes = all.to_delete.iter().any(|it| it.path == entry.path);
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
            // A bare `*` can match anyone's files, so a plan must name each one.
            let is_unproven = whole.iter().all(|it| it.text.rsplit('/').next() == Some("*"));
            let taken = self.take(entry)?;
            return Ok(Sorted { has_other_files: taken.has_other_files || is_unproven, ..taken });
        }
        if !deeper.is_empty() && matches!(entry.kind(), Some(Kind::Directory | Kind::Link(_))) {
            return self.sort(entry, &deeper, depth + 1);
        }
        let is_recorded =
            self.recorded.files.contains_key(path) || self.recorded.new_directories.contains(path);
        // Files that are named after a container come and go with it, and would make every plan
        // stale.
        let is_transient =
            name.split(|c: char| !c.is_ascii_hexdigit()).any(|word| word.len() == 64);
        let is_foreign = !SILENTLY_KEPT.contains(&name);
        let kept = (is_foreign && !is_recorded && !is_transient).then(|| {
            format!("{path} is kept, since it is not known to be part of the node's state")
        });
        Ok(Sorted { kept: Vec::from_iter(kept), has_other_files: is_foreign, ..Sorted::default() })
    }

    /// Handles a path that should be deleted with all its content.
    pub fn take(&self, entry: &Found) -> Result<Sorted, Halt> {
        let path = entry.path.as_str();
        if is_kept(path, self.keep)
            || self.keep.iter().any(|it| it.starts_with(&format!("{path}/")))
        {
            let kept = vec![format!("{path} is kept, as a path to keep")];
            return Ok(Sorted { kept, has_other_files: true, ..Sorted::default() });
        }
        let is_done = entry.entry.is_none()
            || self.is_mount_point(&entry.path)
                && entry.kind() == Some(&Kind::Directory)
                && self.host.list(entry)?.iter().all(|it| it.path.name() == SILENTLY_KEPT[0]);
        Ok(Sorted {
            to_delete: Vec::from_iter((!is_done).then(|| entry.clone())),
            ..Sorted::default()
        })
    }

    pub fn is_mount_point(&self, path: &RealPath) -> bool {
        self.mount_points.contains(&path.as_str())
    }
}

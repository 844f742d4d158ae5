//! Joins the histories of a file that was changed through several paths, as hard links and bind
//! mounts allow.
//!
//! Taken alone, the first path would seem to be edited by someone else, and the second would go
//! back only to what enlist had left through the first.

use std::collections::HashMap;

use crate::host::files::{Found, RealPath};
use crate::host::journal::{Changes, FileChange, KnownContent};

/// Returns the history of each file, oldest change first, under the path of that change.
pub fn histories<'a>(
    changes: &'a Changes,
    found: impl IntoIterator<Item = &'a Found>,
) -> HashMap<&'a RealPath, Vec<FileChange>> {
    let found: HashMap<&RealPath, &Found> = found.into_iter().map(|it| (&it.path, it)).collect();
    let mut first_paths = HashMap::new();
    let mut histories: HashMap<&RealPath, Vec<FileChange>> = HashMap::new();
    let mut unread: HashMap<_, _> = (changes.files.iter())
        .filter_map(|(path, history)| {
            Some((path, (shared_inode(found.get(path)?, history), history.iter())))
        })
        .collect();
    for path in &changes.file_order {
        let Some((inode, history)) = unread.get_mut(path) else { continue };
        let first = inode.map_or(path, |inode| *first_paths.entry(inode).or_insert(path));
        histories.entry(first).or_default().extend(history.next().cloned());
    }
    histories
}

/// Returns the device and the inode, if each change of this path has reached the file's other paths.
/// Only a change of attributes reaches another hard link.
fn shared_inode(found: &Found, history: &[FileChange]) -> Option<(u64, u64)> {
    let entry = found.entry.as_ref()?;
    let is_of_attributes = |change: &FileChange| {
        change.after.as_ref().is_some_and(|it| it.content == KnownContent::Untouched)
    };
    let is_shared = !entry.has_other_names() || history.iter().all(is_of_attributes);
    entry.measured.filter(|_| is_shared).map(|it| (it.device, it.inode))
}

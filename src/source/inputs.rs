//! The controller's disk, as a run's inputs see it.
//!
//! Every loader reads through here, so that a saved plan can carry all that its run has read, and
//! a later run can read the same on another machine. The disk is global, and so is this view of it.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use rustix::fs::FileType;

const MAX_BYTES: u64 = 32 << 20;

static VIEW: Mutex<Option<Snapshot>> = Mutex::new(None);

/// What was read, by absolute path.
#[derive(Debug, Clone, Default)]
pub struct Snapshot {
    /// What relative paths start from.
    pub folder: PathBuf,
    pub files: BTreeMap<PathBuf, Arc<[u8]>>,
    /// `st_mode`, or `None` for a path that was not there.
    pub modes: BTreeMap<PathBuf, Option<u32>>,
    pub listings: BTreeMap<PathBuf, Vec<PathBuf>>,
    /// What has been asked for since `watch` began.
    pub watched: Vec<PathBuf>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum PathKind {
    File,
    Executable,
    Folder,
    /// A pipe or a device.
    Other,
}

/// From now on, what `snapshot` holds is read from it, and what is read from the disk joins it.
pub fn keep_in(snapshot: Snapshot) {
    *VIEW.lock().unwrap_or_else(PoisonError::into_inner) = Some(snapshot);
}

pub fn snapshot() -> Snapshot {
    with_view(|view| view.clone()).unwrap_or_default()
}

pub fn absolute(path: &Path) -> io::Result<PathBuf> {
    let path = with_view(|view| view.folder.join(path)).unwrap_or_else(|| path.to_owned());
    std::path::absolute(path)
}

/// A path that a search has made absolute, as the user would write it: from the current folder if
/// it lies below that.
pub fn short(path: &Path) -> &Path {
    let below = absolute(Path::new(".")).ok().and_then(|here| path.strip_prefix(here).ok());
    below.filter(|below| !below.as_os_str().is_empty()).unwrap_or(path)
}

/// Where a path of the snapshot lies on this disk: below the current folder if it is there, as in
/// another checkout, or else where it was.
pub fn on_disk(path: &Path) -> PathBuf {
    let Some(folder) = with_view(|view| view.folder.clone()) else { return path.to_owned() };
    let here = path.strip_prefix(&folder).unwrap_or(path);
    if here.exists() { here.to_owned() } else { folder.join(path) }
}

pub fn read(path: &Path) -> io::Result<Vec<u8>> {
    let from_disk = || read_to_limit(std::fs::File::open(on_disk(path))?).map(Arc::from);
    Ok(kept(path, |view| &mut view.files, from_disk)?.to_vec())
}

pub fn read_to_limit(input: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    input.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_BYTES {
        let limit = MAX_BYTES >> 20;
        return Err(io::Error::other(format!("it is larger than the limit of {limit} MiB")));
    }
    Ok(bytes)
}

/// The type and permissions of what a path leads to.
pub fn mode(path: &Path) -> Option<u32> {
    let from_disk = || Ok(on_disk(path).metadata().ok().map(|metadata| metadata.mode()));
    kept(path, |view| &mut view.modes, from_disk).ok()?
}

pub fn kind(path: &Path) -> Option<PathKind> {
    mode(path).map(|mode| match FileType::from_raw_mode(mode as _) {
        FileType::Directory => PathKind::Folder,
        FileType::RegularFile if mode & 0o111 != 0 => PathKind::Executable,
        FileType::RegularFile => PathKind::File,
        _ => PathKind::Other,
    })
}

/// The paths in a folder, sorted.
pub fn list(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let from_disk = || {
        let entries =
            on_disk(folder).read_dir()?.map(|entry| Ok(PathBuf::from(entry?.file_name())));
        let mut names = entries.collect::<io::Result<Vec<_>>>()?;
        names.sort_unstable();
        Ok(names)
    };
    let names = kept(folder, |view| &mut view.listings, from_disk)?;
    Ok(names.into_iter().map(|name| folder.join(name)).collect())
}

/// Does some work, and tells which paths it asked for. Without a snapshot, that is none.
pub fn watch<T>(work: impl FnOnce() -> T) -> (T, Vec<PathBuf>) {
    with_view(|view| view.watched.clear());
    (work(), with_view(|view| std::mem::take(&mut view.watched)).unwrap_or_default())
}

/// Whether `read` would take this file from a snapshot.
pub fn is_kept(path: &Path) -> bool {
    absolute(path).is_ok_and(|key| with_view(|view| view.files.contains_key(&key)) == Some(true))
}

fn with_view<T>(look: impl FnOnce(&mut Snapshot) -> T) -> Option<T> {
    VIEW.lock().unwrap_or_else(PoisonError::into_inner).as_mut().map(look)
}

fn kept<T: Clone>(
    path: &Path,
    table: impl Fn(&mut Snapshot) -> &mut BTreeMap<PathBuf, T>,
    from_disk: impl FnOnce() -> io::Result<T>,
) -> io::Result<T> {
    let Some(key) = with_view(|view| std::path::absolute(view.folder.join(path))).transpose()?
    else {
        return from_disk();
    };
    with_view(|view| view.watched.push(key.clone()));
    if let Some(known) = with_view(|view| table(view).get(&key).cloned()).flatten() {
        return Ok(known);
    }
    let found = from_disk()?;
    with_view(|view| table(view).insert(key, found.clone()));
    Ok(found)
}

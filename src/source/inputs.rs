//! The controller's disk and environment, as a run sees them.
//!
//! Every loader reads through this module, so that a saved plan can include everything that its run
//! read, and a later run can read the same data on another machine. The disk is global, so this
//! view of it is global too.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex, PoisonError};
use std::time::{Duration, Instant};

use rustix::fs::{FileType, Mode, OFlags};
use serde::{Deserialize, Serialize};

use super::{InputError, LargeFile, sha256, sha256_of};
use crate::limits::{self, FILE_BYTES, FOLDER_ENTRIES, FOLDER_NESTING, PIPE_SECONDS};

static VIEW: Mutex<Option<Snapshot>> = Mutex::new(None);

thread_local! {
    /// The paths that have been asked for since `watch` began.
    static WATCHED: RefCell<Vec<PathBuf>> = const { RefCell::new(Vec::new()) };
    /// Whether a task has run on this machine, so that any file may have changed.
    static ANY_WRITTEN: Cell<bool> = const { Cell::new(false) };
    /// The files that the run itself has written, and the folders above them.
    static WRITTEN: RefCell<BTreeSet<PathBuf>> = const { RefCell::new(BTreeSet::new()) };
}

/// What was read, by absolute path.
#[derive(Debug, Clone, Default)]
pub struct Snapshot {
    /// The folder that relative paths start from.
    pub folder: PathBuf,
    pub files: BTreeMap<PathBuf, Arc<[u8]>>,
    /// Each path's `st_mode`, or `None` if the path did not exist.
    pub modes: BTreeMap<PathBuf, Option<u32>>,
    pub listings: BTreeMap<PathBuf, Vec<PathBuf>>,
    /// The SHA-256 of each file that is too large to hold in memory, or that a task only might
    /// read.
    pub digests: BTreeMap<PathBuf, (String, Need)>,
    /// The environment variables, with `None` for one that was not set.
    pub variables: BTreeMap<String, Option<String>>,
    pub limit: Limit,
    /// The inputs that the limit has refused since `take_refused` was last called.
    pub refused: BTreeSet<Input>,
    /// The inputs that the user has allowed in spite of the limit.
    pub admitted: BTreeSet<Input>,
    /// Whether `unrecorded` is running.
    pub is_unrecorded: bool,
}

/// Whether an apply needs a file for which its plan has only the digest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Need {
    /// The file only matches a name that is partly unknown.
    IfRead,
    Always,
}

/// What may be read beyond what the snapshot has recorded.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Limit {
    #[default]
    Anything,
    /// A saved plan of version 1 does not record these.
    LargeFilesAndVariables,
    Nothing,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Input {
    Path(PathBuf),
    Variable(String),
}

impl std::fmt::Display for Input {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Path(path) => short(path).display().fmt(out),
            Self::Variable(name) => write!(out, "the environment variable {name}"),
        }
    }
}

impl Snapshot {
    /// Also records a refusal, since a caller may mistake any error for a missing file.
    fn allow(&mut self, input: Input, is_within_limit: bool) -> io::Result<()> {
        let covers = |admitted: &Input| match (admitted, &input) {
            (Input::Path(folder), Input::Path(path)) => path.starts_with(folder),
            _ => *admitted == input,
        };
        // The plan has approved what a `fetch` writes.
        let is_written = matches!(&input, Input::Path(path) if is_written(path));
        if is_within_limit || is_written || self.is_unrecorded || self.admitted.iter().any(covers) {
            return Ok(());
        }
        self.refused.insert(input);
        Err(io::Error::other("the plan did not record it"))
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum PathKind {
    File,
    Executable,
    Folder,
    /// A pipe or a device.
    Other,
}

/// From now on, serves reads from `snapshot`, and adds to it whatever is read from the disk.
pub fn use_snapshot(snapshot: Snapshot) {
    *VIEW.lock().unwrap_or_else(PoisonError::into_inner) = Some(snapshot);
}

/// Starts recording what is read, unless recording has already started.
pub fn record() -> Result<(), InputError> {
    let folder = std::env::current_dir()
        .map_err(|error| InputError::new(format!("cannot find the current folder: {error}")))?;
    let mut view = VIEW.lock().unwrap_or_else(PoisonError::into_inner);
    view.get_or_insert_with(|| Snapshot { folder, ..Snapshot::default() });
    Ok(())
}

pub fn set_limit(limit: Limit) {
    with_view(|view| view.limit = limit);
}

pub fn take_refused() -> BTreeSet<Input> {
    with_view(|view| std::mem::take(&mut view.refused)).unwrap_or_default()
}

pub fn admit(inputs: BTreeSet<Input>) {
    with_view(|view| view.admitted.extend(inputs));
}

pub fn snapshot() -> Snapshot {
    with_view(|view| view.clone()).unwrap_or_default()
}

pub fn absolute(path: &Path) -> io::Result<PathBuf> {
    // Each task asks for several paths on each host, and the process never changes its folder.
    static CURRENT: LazyLock<PathBuf> =
        LazyLock::new(|| std::env::current_dir().unwrap_or_default());
    let path = with_view(|view| view.folder.join(path)).unwrap_or_else(|| path.to_owned());
    std::path::absolute(if path.as_os_str().is_empty() { path } else { CURRENT.join(path) })
}

/// Returns an absolute path without `.` or `..`. As in Ansible, links are not followed.
pub fn full_path(path: &Path) -> PathBuf {
    let absolute = absolute(&Path::new(".").join(path)).unwrap_or_else(|_| path.to_owned());
    without_dots(&absolute)
}

fn without_dots(absolute: &Path) -> PathBuf {
    let mut full = PathBuf::new();
    for part in absolute.components() {
        match part {
            Component::ParentDir => _ = full.pop(),
            _ => full.push(part),
        }
    }
    full
}

/// Shortens an absolute path to how the user would write it, which is relative to the current
/// folder if it is below that.
pub fn short(path: &Path) -> &Path {
    let below = absolute(Path::new(".")).ok().and_then(|here| path.strip_prefix(here).ok());
    below.filter(|below| !below.as_os_str().is_empty()).unwrap_or(path)
}

/// Returns where a path in the snapshot is on this disk. That is below the current folder if it
/// exists there, as in another checkout, or else its original location.
pub fn on_disk(path: &Path) -> PathBuf {
    let Some(folder) = with_view(|view| view.folder.clone()) else { return path.to_owned() };
    let here = path.strip_prefix(&folder).unwrap_or(path);
    if here.exists() { here.to_owned() } else { folder.join(path) }
}

pub fn read(path: &Path) -> io::Result<Vec<u8>> {
    let from_disk = || read_to_limit(open(&on_disk(path))?).map(Arc::from);
    let is_recorded = |view: &Snapshot, key: &Path, bytes: &Arc<[u8]>| {
        view.digests.get(key).is_some_and(|(digest, _)| *digest == sha256(bytes))
    };
    Ok(cached(path, |view| &mut view.files, from_disk, is_recorded)?.to_vec())
}

/// Whether a file should be streamed instead of held in memory.
pub fn is_large(path: &Path) -> bool {
    const HELD_BYTES: u64 = 1 << 20;
    let is_held = |key| with_view(|view| view.files.contains_key(&key)) == Some(true);
    (was_written(path) || !absolute(path).is_ok_and(is_held))
        && on_disk(path).metadata().is_ok_and(|metadata| metadata.len() > HELD_BYTES)
}

pub fn read_large(path: &Path) -> io::Result<LargeFile> {
    let (key, file) = (absolute(path)?, LargeFile::read(on_disk(path))?);
    note_watched(&key);
    let note = |view: &mut Snapshot| {
        let is_recorded = view.digests.get(&key).is_some_and(|(digest, _)| *digest == file.digest);
        view.allow(Input::Path(key.clone()), is_recorded || view.limit != Limit::Nothing)?;
        view.digests.insert(key, (file.digest.clone(), Need::Always));
        Ok(())
    };
    with_view(note).unwrap_or(Ok(())).map(|()| file)
}

/// Records a file that a task might read. It is not yet known whether the file contains a secret,
/// so a saved plan gets only its digest.
pub fn record_digest(path: &Path, need: Need) -> io::Result<()> {
    let key = absolute(path)?;
    note_watched(&key);
    let is_recorded = |view: &mut Snapshot| {
        let known = view.digests.get_mut(&key).map(|(_, known)| *known = need.max(*known));
        known.is_some() || view.files.contains_key(&key)
    };
    if with_view(is_recorded) != Some(false) {
        return Ok(());
    }
    let (digest, is_large) = (digest_of(path)?, is_large(path));
    let note = |view: &mut Snapshot| {
        let is_allowed = view.limit == Limit::Anything || is_large && view.limit != Limit::Nothing;
        view.allow(Input::Path(key.clone()), is_allowed)?;
        view.digests.insert(key, (digest, need));
        Ok(())
    };
    with_view(note).unwrap_or(Ok(()))
}

/// Returns the SHA-256 of what is on the disk now.
pub fn digest_of(path: &Path) -> io::Result<String> {
    sha256_of(open(&on_disk(path))?)
}

/// Reads and records an environment variable.
pub fn variable(name: &str) -> io::Result<Option<String>> {
    let value = std::env::var(name).ok();
    let note = |view: &mut Snapshot| {
        if view.is_unrecorded || view.variables.contains_key(name) {
            return Ok(());
        }
        view.allow(Input::Variable(name.to_owned()), view.limit != Limit::Nothing)?;
        view.variables.insert(name.to_owned(), value.clone());
        Ok(())
    };
    with_view(note).unwrap_or(Ok(())).map(|()| value)
}

/// Runs `work` without recording its inputs in the plan. Whoever applies a plan has their own
/// `ansible.cfg`, and logs in with their own user, key and password.
pub fn unrecorded<T>(work: impl FnOnce() -> T) -> T {
    let was = with_view(|view| std::mem::replace(&mut view.is_unrecorded, true));
    let result = work();
    with_view(|view| view.is_unrecorded = was.unwrap_or(false));
    result
}

/// Runs `work`, and records only the digest of each file that it is the first to read.
pub fn keeping_digests<T>(work: impl FnOnce() -> T) -> T {
    let before = with_view(|view| BTreeSet::from_iter(view.files.keys().cloned()));
    let result = work();
    with_view(|view| {
        let is_old = |path: &PathBuf| before.as_ref().is_some_and(|it| it.contains(path));
        let (old, new) = std::mem::take(&mut view.files).into_iter().partition(|it| is_old(&it.0));
        view.files = old;
        for (path, bytes) in new {
            view.digests.entry(path).or_insert_with(|| (sha256(&bytes), Need::IfRead));
        }
    });
    result
}

/// Reads what is on the disk now, for a file that is about to be replaced.
pub fn read_uncached(path: &Path) -> io::Result<String> {
    String::from_utf8(read_to_limit(open(path)?)?).map_err(io::Error::other)
}

/// Opens a file without using the snapshot. It does not block on opening, since a named pipe would
/// wait for a writer for ever.
pub fn open(path: &Path) -> io::Result<impl Read + use<>> {
    let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK;
    let mut file = File::from(rustix::fs::open(path, flags, Mode::empty())?);
    let mut first = Vec::new();
    if file.metadata()?.file_type().is_fifo() {
        let deadline = Instant::now() + Duration::from_secs(PIPE_SECONDS);
        loop {
            match file.by_ref().take(1).read_to_end(&mut first) {
                Ok(0) if Instant::now() < deadline => std::thread::sleep(Duration::from_millis(10)),
                Ok(0) => {
                    let why = format!("it is a pipe, and nothing wrote to it for {PIPE_SECONDS} s");
                    return Err(io::Error::new(io::ErrorKind::TimedOut, why));
                }
                Err(error) if error.kind() != io::ErrorKind::WouldBlock => return Err(error),
                _ => break,
            }
        }
    }
    rustix::fs::fcntl_setfl(&file, rustix::fs::fcntl_getfl(&file)? - OFlags::NONBLOCK)?;
    Ok(io::Cursor::new(first).chain(file))
}

pub fn read_to_limit(input: impl Read) -> io::Result<Vec<u8>> {
    read_at_most(input, FILE_BYTES)
}

pub fn read_at_most(input: impl Read, max_bytes: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    input.take(max_bytes + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > max_bytes { Err(too_large(max_bytes)) } else { Ok(bytes) }
}

pub fn too_large(max_bytes: u64) -> io::Error {
    let why = format!("it is larger than the limit of {}", limits::size(max_bytes));
    io::Error::new(io::ErrorKind::FileTooLarge, why)
}

/// Creates the error for a file that cannot be read, with a hint if the cause is known.
pub fn unreadable(what: impl std::fmt::Display, error: &io::Error) -> InputError {
    let refusal = InputError::new(format!("cannot read {what}: {error}"));
    match error.kind() {
        io::ErrorKind::FileTooLarge => refusal.hint("check that it is the right file, or split it"),
        io::ErrorKind::TimedOut => {
            refusal.hint("start the program that writes to the pipe first, or pass a regular file")
        }
        io::ErrorKind::NotFound => {
            refusal.hint("check the path's spelling, and the current folder")
        }
        io::ErrorKind::PermissionDenied => {
            refusal.hint("run enlist as a user who has permission to read it")
        }
        io::ErrorKind::IsADirectory => refusal.hint("name a file in that folder"),
        _ => refusal,
    }
}

/// Creates the error for a file that the user named. The I/O error's own text is not used, since it
/// may name a temporary file.
pub fn unwritable(path: &Path, error: &io::Error) -> InputError {
    let (cause, hint) = match error.kind() {
        io::ErrorKind::NotFound => ("its folder does not exist".into(), "create the folder first"),
        kind => (kind.to_string(), "choose another path"),
    };
    InputError::new(format!("cannot write {}: {cause}", path.display())).hint(hint)
}

/// Returns the type and permissions of a path, following links.
pub fn mode(path: &Path) -> Option<u32> {
    let from_disk = || Ok(on_disk(path).metadata().ok().map(|metadata| metadata.mode()));
    // A search passes through folders and missing paths, and neither gives a task any content.
    let is_harmless = |_: &Snapshot, _: &Path, mode: &Option<u32>| {
        mode.is_none_or(|mode| FileType::from_raw_mode(mode as _) == FileType::Directory)
    };
    cached(path, |view| &mut view.modes, from_disk, is_harmless).ok()?
}

pub fn kind(path: &Path) -> Option<PathKind> {
    mode(path).map(|mode| match FileType::from_raw_mode(mode as _) {
        FileType::Directory => PathKind::Folder,
        FileType::RegularFile if mode & 0o111 != 0 => PathKind::Executable,
        FileType::RegularFile => PathKind::File,
        _ => PathKind::Other,
    })
}

/// Returns the paths in a folder, sorted.
pub fn list(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let from_disk = || {
        let entries =
            on_disk(folder).read_dir()?.map(|entry| Ok(PathBuf::from(entry?.file_name())));
        let mut names = entries.collect::<io::Result<Vec<_>>>()?;
        names.sort_unstable();
        Ok(names)
    };
    let names = cached(folder, |view| &mut view.listings, from_disk, |_, _, _| false)?;
    Ok(names.into_iter().map(|name| folder.join(name)).collect())
}

/// Counts the entries that one walk over folders has listed. With links, even a few folders can
/// have endless paths.
#[derive(Default)]
pub struct Walk {
    listed: usize,
}

impl Walk {
    pub fn count(&mut self, folder: &Path, entries: usize) -> Result<(), InputError> {
        self.listed += entries;
        if self.listed <= FOLDER_ENTRIES {
            return Ok(());
        }
        let (folder, limit) = (folder.display(), limits::count(FOLDER_ENTRIES));
        let error =
            format!("at {folder}, the search exceeds the limit of {limit} files and folders");
        Err(InputError::new(error).hint("name a smaller folder, and look for links to folders"))
    }

    pub fn check_depth(folder: &Path, depth: usize) -> Result<(), InputError> {
        if depth <= FOLDER_NESTING {
            return Ok(());
        }
        let message = format!("{} is more than {FOLDER_NESTING} folders deep", folder.display());
        Err(InputError::new(message).hint("look for a symbolic link to a parent folder"))
    }
}

/// Runs `work`, and also returns the paths that it requested.
pub fn watch<T>(work: impl FnOnce() -> T) -> (T, Vec<PathBuf>) {
    WATCHED.take();
    (work(), WATCHED.take())
}

fn note_watched(path: &Path) {
    WATCHED.with_borrow_mut(|watched| watched.push(path.to_owned()));
}

/// Makes later reads of a file that the run has just written, and of its folders, go to the disk.
pub fn note_written(path: &Path) {
    WRITTEN.with_borrow_mut(|it| it.extend(full_path(path).ancestors().map(Path::to_owned)));
}

/// Makes all later reads go to the disk, because a task of the run has changed this machine.
pub fn note_any_written() {
    ANY_WRITTEN.set(true);
}

/// Whether what was read earlier from this path is out of date.
pub fn was_written(path: &Path) -> bool {
    is_written(&full_path(path))
}

fn is_written(absolute: &Path) -> bool {
    ANY_WRITTEN.get()
        || WRITTEN.with_borrow(|it| !it.is_empty() && it.contains(&without_dots(absolute)))
}

fn with_view<T>(look: impl FnOnce(&mut Snapshot) -> T) -> Option<T> {
    VIEW.lock().unwrap_or_else(PoisonError::into_inner).as_mut().map(look)
}

/// Reads through one of the snapshot's tables. `is_allowed` says whether a snapshot with a limit
/// accepts a value that is not in the table.
fn cached<T: Clone>(
    path: &Path,
    table: impl Fn(&mut Snapshot) -> &mut BTreeMap<PathBuf, T>,
    from_disk: impl FnOnce() -> io::Result<T>,
    is_allowed: impl FnOnce(&Snapshot, &Path, &T) -> bool,
) -> io::Result<T> {
    // An empty path names nothing, which the disk reports.
    let Ok(key) = absolute(path) else { return from_disk() };
    note_watched(&key);
    let known = with_view(|view| table(view).get(&key).cloned()).flatten();
    if let Some(known) = known.filter(|_| !is_written(&key)) {
        return Ok(known);
    }
    let found = from_disk()?;
    let note = |view: &mut Snapshot| {
        let is_allowed = view.limit == Limit::Anything || is_allowed(view, &key, &found);
        view.allow(Input::Path(key.clone()), is_allowed)?;
        table(view).insert(key, found.clone());
        Ok(())
    };
    with_view(note).unwrap_or(Ok(())).map(|()| found)
}

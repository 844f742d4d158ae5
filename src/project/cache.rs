//! The fetched files of git sources, in `.enlist/templates/` beside `enlist.toml`.
//!
//! The cache is inside the project so that a saved plan finds it at the same path on any machine.
//! Nothing in it is trusted, so each use checks the files against the lock file.

use std::io;
use std::path::{Path, PathBuf};

use super::{Pin, Tree, cannot, create_all, shown};
use crate::source::{InputError, inputs};

pub struct Cache(PathBuf);

/// An exclusive lock on the cache and the lock file, which is released when it is dropped.
pub struct Guard<'a> {
    cache: &'a Cache,
    _lock: std::fs::File,
}

impl Cache {
    pub fn of(project: &Path) -> Self {
        Self(project.join(".enlist/templates"))
    }

    /// The folder is named after its content, so an update never changes files that a run is
    /// reading.
    pub fn path(&self, name: &str, pin: &Pin) -> PathBuf {
        let digits: String =
            pin.content.chars().skip_while(|c| *c != ':').skip(1).take(16).collect();
        self.0.join(format!("{name}-{digits}"))
    }

    pub fn read(&self, name: &str, pin: &Pin) -> Result<Tree, InputError> {
        let path = self.path(name, pin);
        if inputs::kind(&path).is_none() {
            return Err(InputError::new(format!("the source `{name}` has not been fetched"))
                .hint("run `enlist templates fetch`"));
        }
        let why = match Tree::read(&path) {
            Ok(tree) if tree.digest() == pin.content => return Ok(tree),
            Ok(_) => String::new(),
            Err(why) => format!(": {why}"),
        };
        let message = format!("the files in {} do not match enlist.lock{why}", shown(&path));
        Err(InputError::new(message).hint(
            "run `enlist templates fetch` to restore them; to change a template, copy it to \
             templates/",
        ))
    }

    pub fn guard(&self) -> Result<Guard<'_>, InputError> {
        let lock = || {
            // A checkout of someone else's branch may contain links that would redirect the writes.
            if self.0.ancestors().take(2).any(Path::is_symlink) {
                return Err(io::Error::other("it is reached through a symbolic link"));
            }
            std::fs::create_dir_all(&self.0)?;
            let file = std::fs::File::open(&self.0)?;
            file.lock()?;
            match std::fs::File::create_new(self.0.join(".gitignore")) {
                Ok(mut ignore) => io::Write::write_all(&mut ignore, b"*\n")?,
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                Err(error) => return Err(error),
            }
            Ok(Guard { cache: self, _lock: file })
        };
        lock().map_err(|error| cannot("write", &self.0, error))
    }
}

impl Guard<'_> {
    /// The folder is created by a rename, so it is never seen half written.
    pub fn store(&self, name: &str, pin: &Pin, tree: &Tree) -> Result<(), InputError> {
        if self.cache.read(name, pin).is_ok() {
            return Ok(());
        }
        let path = self.cache.path(name, pin);
        let failure = |error| cannot("write", &path, error);
        let stage = tempfile::tempdir_in(&self.cache.0).map_err(failure)?;
        let new = stage.path().join("new");
        create_all(&new, tree)?;
        if path.symlink_metadata().is_ok() {
            std::fs::rename(&path, stage.path().join("old")).map_err(failure)?;
        }
        std::fs::rename(new, &path).map_err(failure)
    }
}

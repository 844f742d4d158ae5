//! A vault password, which is typed, read from a file, or printed by a program.
//!
//! These files are read directly from the disk, so that no saved plan includes them.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

use secrecy::{ExposeSecret, SecretSlice, SecretString};

use crate::limits::PASSWORD_BYTES;
use crate::source::program::{self, Bounds};
use crate::source::{InputError, inputs, privacy};

type Fetched = Result<SecretSlice<u8>, InputError>;

pub struct Password {
    label: Option<String>,
    bytes: LazyLock<Fetched, Box<dyn FnOnce() -> Fetched + Send>>,
    is_used: AtomicBool,
}

impl Password {
    pub fn typed(label: Option<String>, text: SecretString) -> Self {
        let fetch = move || non_empty(text.expose_secret().trim().as_bytes(), "the prompt");
        Self { label, bytes: LazyLock::new(Box::new(fetch)), is_used: false.into() }
    }

    /// The file is read when the password is first needed. If it is a program, `may_run` must allow
    /// it.
    pub fn in_file(
        label: Option<String>,
        path: PathBuf,
        may_run: impl FnOnce(&Path) -> Result<(), InputError> + Send + 'static,
    ) -> Self {
        privacy::add_credential(&path);
        let id = label.clone();
        let fetch = move || {
            let name = path.display().to_string();
            let unreadable =
                |error| inputs::unreadable(format!("the vault password file {name}"), &error);
            let metadata = path.metadata().map_err(unreadable)?;
            if metadata.is_file() && metadata.permissions().mode() & 0o111 != 0 {
                may_run(&path)?;
                return from_program(&path, id.as_deref());
            }
            let read = inputs::open(&path).and_then(|it| inputs::read_at_most(it, PASSWORD_BYTES));
            non_empty(read.map_err(unreadable)?.trim_ascii(), &name)
        };
        Self { label, bytes: LazyLock::new(Box::new(fetch)), is_used: false.into() }
    }

    pub fn label(&self) -> Option<&str> {
        self.label.as_deref()
    }

    /// Fetches the password now, so that an error is reported even if nothing is vaulted.
    pub fn checked(self) -> Result<Self, InputError> {
        self.bytes()?;
        Ok(self)
    }

    pub(super) fn note_use(&self) {
        self.is_used.store(true, Ordering::Relaxed);
    }

    pub(super) fn is_used(&self) -> bool {
        self.is_used.load(Ordering::Relaxed)
    }

    pub(super) fn bytes(&self) -> Result<&[u8], InputError> {
        self.bytes.as_ref().map(ExposeSecret::expose_secret).map_err(Clone::clone)
    }
}

/// A program whose name ends in `-client` is told which password is wanted.
fn from_program(path: &Path, id: Option<&str>) -> Fetched {
    let name = path.display().to_string();
    let mut command = Command::new(Path::new(".").join(path));
    if path.file_stem().is_some_and(|stem| stem.to_string_lossy().ends_with("-client")) {
        command.args(["--vault-id", id.unwrap_or("default")]);
    }
    // The program keeps the terminal, because it may prompt the user, as gpg does.
    let child = command.stdout(Stdio::piped()).spawn().map_err(|error| {
        InputError::new(format!("cannot run the vault password program {name}: {error}"))
            .hint(format!("if the file contains the password itself, run `chmod -x {name}`"))
    })?;
    let bounds = Bounds { bytes: PASSWORD_BYTES, time: None, stderr_file: None };
    let (status, printed) = program::finish(child, &bounds).map_err(|error| {
        InputError::new(format!("cannot read the output of {name}: {error}"))
            .hint("a vault password program must print the password and nothing else")
    })?;
    if !status.success() {
        return Err(InputError::new(format!(
            "the vault password program {name} failed ({status})"
        )));
    }
    let is_text = |byte: &u8| !matches!(byte, b'\r' | b'\n');
    let start = printed.iter().position(is_text).unwrap_or(0);
    let end = printed.iter().rposition(is_text).map_or(0, |last| last + 1);
    non_empty(&printed[start..end], &name)
}

fn non_empty(password: &[u8], origin: &str) -> Fetched {
    if password.is_empty() {
        return Err(InputError::new(format!("the vault password from {origin} is empty")));
    }
    Ok(password.to_vec().into())
}

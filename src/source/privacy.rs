//! Decides which of the controller's files and environment variables are secrets.
//!
//! A plan is often made from a branch that nobody has reviewed, by a user who can read much more
//! than that branch. So a playbook may use private files outside its project, but may not show
//! them. Only the command line and the disk decide what belongs to the project, since a branch can
//! change neither.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde::{Deserialize, Serialize};

use super::inputs;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Privacy {
    /// Other users may read the file, or it contains only public keys and certificates.
    Public,
    /// Other users may not read the file, but it is part of the project and is reviewed with the
    /// rest.
    InProject,
    /// A private playbook or inventory outside the project that the command line names. It is the
    /// subject of the plan, so it is shown, but a saved plan does not include it.
    Named,
    /// The file is neither shown nor included in a saved plan.
    Secret,
}

/// A secret that a run has read on the controller.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum PrivateInput {
    File {
        name: String,
        /// The real path, if the name goes through a symbolic link.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        target: Option<String>,
    },
    Environment {
        name: String,
    },
}

struct Record {
    /// The folders of the playbooks that the command line names.
    folders: Vec<PathBuf>,
    named: Vec<PathBuf>,
    /// Credentials are identified by device and inode, so that every path to one is recognised.
    credentials: BTreeSet<(u64, u64)>,
    classified: BTreeMap<PathBuf, Privacy>,
    read: BTreeSet<PrivateInput>,
    values_in_paths: BTreeSet<String>,
}

fn record() -> MutexGuard<'static, Record> {
    static RECORD: Mutex<Record> = Mutex::new(Record {
        folders: Vec::new(),
        named: Vec::new(),
        credentials: BTreeSet::new(),
        classified: BTreeMap::new(),
        read: BTreeSet::new(),
        values_in_paths: BTreeSet::new(),
    });
    RECORD.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Records a file that this run uses to log in or to decrypt a vault. It is a secret wherever it
/// is.
pub fn add_credential(path: &Path) {
    let below_home = path.strip_prefix("~").ok().zip(std::env::home_dir());
    let path = below_home.map_or_else(|| path.to_owned(), |(below, home)| home.join(below));
    // ssh also takes a public key, to choose among those of the agent.
    if let Some(file) = path.metadata().ok().filter(|_| !contains_only_public_keys(&path)) {
        let mut record = record();
        if record.credentials.insert((file.dev(), file.ino())) {
            record.classified.clear();
        }
    }
}

/// Records a playbook from the command line. Its folder counts as a project.
pub fn add_playbook(path: &Path) {
    let Some(path) = named_elsewhere(path) else { return };
    let mut record = record();
    record.folders.extend(path.parent().map(Path::to_owned));
    record.named.push(path);
    record.classified.clear();
}

/// Records an inventory from the command line, and the files that are read from beside it.
pub fn add_inventory(path: &Path) {
    let Some(path) = named_elsewhere(path) else { return };
    let beside = ["group_vars", "host_vars", "templates", "enlist.toml", "enlist.lock", ".enlist"];
    let mut record = record();
    if !record.named.contains(&path) {
        record.named.extend(beside.map(|name| path.with_file_name(name)));
        record.named.push(path);
        record.classified.clear();
    }
}

/// Naming a path below the current folder grants nothing, because a branch could make it a link.
fn named_elsewhere(path: &Path) -> Option<PathBuf> {
    let is_here = inputs::full_path(path).starts_with(inputs::full_path(Path::new(".")));
    let path = inputs::on_disk(path);
    // The shell's `<(…)` gives a pipe, which has no real path.
    (!is_here).then(|| path.canonicalize().unwrap_or(path))
}

impl Privacy {
    /// Classifies any path, whether or not a task has read it. A missing file is public.
    pub fn of(path: &Path) -> Self {
        let path = inputs::on_disk(path);
        let mut record = record();
        if let Some(known) = record.classified.get(&path) {
            return *known;
        }
        let privacy = record.classify(&path);
        record.classified.insert(path, privacy);
        privacy
    }

    /// Returns the mode of a file that other users may not read.
    pub fn private_mode(path: &Path) -> Option<u32> {
        (Self::of(path) != Self::Public).then(|| inputs::mode(path))?
    }

    pub fn may_be_saved(self) -> bool {
        matches!(self, Self::Public | Self::InProject)
    }
}

/// Whether a file that the run is about to use is a secret. If so, the plan will list it.
pub fn note_file(path: &Path) -> bool {
    if Privacy::of(path) != Privacy::Secret {
        return false;
    }
    let full = inputs::full_path(path);
    let real = inputs::on_disk(path).canonicalize().ok().filter(|real| *real != full);
    let name = |path: &Path| inputs::short(path).display().to_string();
    record()
        .read
        .insert(PrivateInput::File { name: name(&full), target: real.as_deref().map(name) });
    true
}

/// Like `note_file`, for an environment variable that is set. Any variable may contain a secret,
/// except those that only describe the login session.
pub fn note_variable(name: &str) -> bool {
    const PUBLIC: &str = "HOME USER LOGNAME SUDO_USER HOSTNAME PATH PWD SHELL TERM TZ TMPDIR LANG \
        LC_ALL LC_CTYPE EDITOR XDG_CONFIG_HOME XDG_CACHE_HOME XDG_DATA_HOME XDG_STATE_HOME";
    let is_secret = !PUBLIC.split(' ').any(|public| public == name);
    record().read.extend(is_secret.then(|| PrivateInput::Environment { name: name.to_owned() }));
    is_secret
}

/// Records the variables in a path from `ansible.cfg`, since a message may quote the expanded path.
pub fn note_variables_in(path: &str) {
    for piece in path.split('$').skip(1) {
        let mut words =
            piece.trim_start_matches('{').split(|it: char| !it.is_alphanumeric() && it != '_');
        let name = words.next().unwrap_or_default();
        if let Some(value) = std::env::var(name).ok().filter(|_| note_variable(name)) {
            record().values_in_paths.insert(value);
        }
    }
}

pub fn values_in_paths() -> BTreeSet<String> {
    record().values_in_paths.clone()
}

pub fn inputs_read() -> Vec<PrivateInput> {
    record().read.iter().cloned().collect()
}

impl Record {
    fn classify(&self, path: &Path) -> Privacy {
        let Ok(file) = path.metadata() else { return Privacy::Public };
        let real = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        // A checkout in CI keeps the job's token in `.git/config`.
        if self.credentials.contains(&(file.dev(), file.ino()))
            || real.ends_with(".git/config")
            || file.is_file() && is_a_private_key(&real)
        {
            return Privacy::Secret;
        }
        let project = self.project_of(&real);
        // The permissions of the folders above a project or a role depend only on where it was
        // checked out.
        let is_inside =
            |folder: &&Path| Some(*folder) != project.as_deref() && !contains_tasks(folder);
        let is_closed = |folder: &Path| folder.metadata().is_ok_and(|it| it.mode() & 0o001 == 0);
        let is_private = file.mode() & 0o004 == 0
            || real.ancestors().skip(1).take_while(is_inside).any(is_closed)
            // A process's command line is readable there, and contains the values of `-e`.
            || is_of_a_process(&real);
        if !is_private || contains_only_public_keys(&real) {
            Privacy::Public
        } else if project.is_some() {
            Privacy::InProject
        } else if self.named.iter().any(|named| real.starts_with(named)) {
            Privacy::Named
        } else {
            Privacy::Secret
        }
    }

    /// Returns the project that contains a file, which is the current folder, a playbook's folder,
    /// or the repository around one of them.
    fn project_of(&self, file: &Path) -> Option<PathBuf> {
        let here = [inputs::full_path(Path::new(".")), PathBuf::from(".")];
        let starts = here.iter().chain(&self.folders).filter_map(|it| it.canonicalize().ok());
        let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
        let is_top = |it: &&Path| [".git", "enlist.toml"].iter().any(|name| it.join(name).exists());
        let with_top = |start: PathBuf| {
            // Many users keep their dotfiles in git, which does not make their whole home folder a
            // project.
            let top = start.ancestors().find(is_top).filter(|top| Some(*top) != home.as_deref());
            [Some(start.clone()), top.map(Path::to_owned)]
        };
        starts.flat_map(with_top).flatten().find(|folder| covers(folder, file, home.as_deref()))
    }
}

/// Running enlist in `/`, `/tmp` or the home folder does not make everything there part of a
/// project.
fn covers(folder: &Path, file: &Path, home: Option<&Path>) -> bool {
    let Ok(below) = file.strip_prefix(folder) else { return false };
    let is_shared =
        folder.parent().is_none() || folder.metadata().is_ok_and(|it| it.mode() & 0o1000 != 0);
    let is_personal = home.is_some_and(|home| match home == folder {
        true => below.to_string_lossy().starts_with('.') && !below.starts_with(".enlist"),
        false => home.starts_with(folder) && file.starts_with(home),
    });
    !is_shared && !is_personal
}

fn contains_tasks(folder: &Path) -> bool {
    ["tasks/main.yml", "tasks/main.yaml", "template.yml"].iter().any(|it| folder.join(it).is_file())
}

fn is_of_a_process(real: &Path) -> bool {
    let below = real.strip_prefix("/proc").ok().and_then(Path::to_str);
    below.is_some_and(|below| below.starts_with(|first: char| first.is_ascii_digit()))
}

/// ssh may find its key through its own configuration, which enlist does not read, so keys are also
/// recognised by their content.
fn is_a_private_key(path: &Path) -> bool {
    let mut start = Vec::new();
    let read = inputs::open(path).and_then(|file| file.take(48).read_to_end(&mut start));
    let start = String::from_utf8_lossy(&start);
    read.is_ok() && start.starts_with("-----BEGIN ") && start.contains("PRIVATE KEY")
}

/// The content decides, since any file can have a name that ends in `.pub`.
fn contains_only_public_keys(path: &Path) -> bool {
    const MAX_BYTES: u64 = 1 << 20;
    const KINDS: [&str; 3] = ["ssh-", "ecdsa-sha2-", "sk-"];
    const BLOCKS: [&str; 4] =
        ["CERTIFICATE", "PUBLIC KEY", "RSA PUBLIC KEY", "PGP PUBLIC KEY BLOCK"];
    if !path.metadata().is_ok_and(|it| it.is_file() && it.len() <= MAX_BYTES) {
        return false;
    }
    let Ok(text) = std::fs::read_to_string(path) else { return false };
    let mut is_in_block = false;
    let is_public = |line: &str| {
        let block = line.strip_prefix("-----BEGIN ").and_then(|it| it.strip_suffix("-----"));
        let is_key = line.split_once(' ').is_some_and(|(kind, key)| {
            KINDS.iter().any(|start| kind.starts_with(start)) && key.starts_with("AAAA")
        });
        is_in_block = block.map_or(is_in_block, |block| BLOCKS.contains(&block));
        let is_public = is_in_block || is_key;
        is_in_block &= !line.starts_with("-----END ");
        is_public
    };
    let mut lines = text.lines().map(str::trim).filter(|line| !line.is_empty()).peekable();
    lines.peek().is_some() && lines.all(is_public)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_project_at_or_above_home_leaves_out_what_is_personal() {
        let covers = |folder: &str, file: &str| {
            covers(Path::new(folder), Path::new(file), Some(Path::new("/people/me")))
        };
        assert!(covers("/people/me/site", "/people/me/site/.hidden"));
        assert!(covers("/people/me", "/people/me/files/a"));
        assert!(!covers("/people/me", "/people/me/.aws/credentials"));
        assert!(!covers("/people", "/people/me/token"));
        assert!(!covers("/", "/etc/shadow"));
        assert!(!covers("/people/me/site", "/people/me/site-old/a"));
    }
}

//! Reads a repository with the system's git.
//!
//! The clone is bare and temporary, and files are read from its objects. With no checkout, no
//! hook, filter, attribute or submodule of the repository's takes effect.

use std::ffi::OsStr;
use std::io::Write;
use std::process::Stdio;

use tempfile::TempDir;
use tokio::process::Command;

use super::remote::{Revision, Subfolder, Url, is_commit};
use super::{File, Tree};
use crate::secrets::hide_passwords;
use crate::source::InputError;

const SETTINGS: [&str; 5] = [
    "core.hooksPath=/dev/null",
    "protocol.ext.allow=never",
    "log.showSignature=false",
    "http.lowSpeedLimit=1",
    "http.lowSpeedTime=60",
];
/// These are set inside a git hook, and would point git at the user's own repository.
const REPOSITORY_VARIABLES: [&str; 8] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_COMMON_DIR",
    "GIT_INDEX_FILE",
    "GIT_NAMESPACE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_QUARANTINE_PATH",
];

pub struct Repository(TempDir);

/// What a revision names in a repository.
pub struct Resolved {
    pub commit: String,
    /// A branch is expected to move, but a tag is not.
    pub is_branch: bool,
}

impl Repository {
    pub async fn clone(url: &Url) -> Result<Self, InputError> {
        let clone = Self(tempfile::tempdir().map_err(cannot_run)?);
        let options = ["clone", "--quiet", "--bare", "--template=", "--", url.as_str()];
        let arguments = options.map(OsStr::new).into_iter().chain([clone.0.path().as_os_str()]);
        run(git().args(arguments), "").await.map_err(|error| InputError {
            message: format!("cannot fetch {url}: {}", error.message),
            ..error.hint(format!("enlist runs the system's git, so try `git ls-remote {url}`"))
        })?;
        Ok(clone)
    }

    pub async fn resolve(&self, rev: &Revision) -> Result<Resolved, InputError> {
        let names = match rev.as_str() {
            whole if is_commit(whole) || whole.starts_with("refs/") => vec![whole.to_owned()],
            short => vec![format!("refs/tags/{short}"), format!("refs/heads/{short}")],
        };
        let mut found = Vec::new();
        for name in names {
            let is_branch = name.starts_with("refs/heads/");
            found.extend(self.commit(&name).await?.map(|commit| Resolved { commit, is_branch }));
        }
        match (found.pop(), found.is_empty()) {
            (Some(only), true) => Ok(only),
            (Some(_), false) => Err(InputError::new(format!("`{rev}` is both a tag and a branch"))
                .hint(format!("write `refs/tags/{rev}` or `refs/heads/{rev}`"))),
            (None, _) => {
                let known =
                    self.text(&["for-each-ref", "--format=%(refname:lstrip=2)"], "").await?;
                Err(InputError::new(format!("the repository has no tag, branch or commit `{rev}`"))
                    .hint("to name a commit, use its full hash")
                    .suggest(rev.as_str(), known.lines()))
            }
        }
    }

    /// Resolves a full commit hash or a full ref name to a commit.
    pub async fn commit(&self, name: &str) -> Result<Option<String>, InputError> {
        let query = format!("{name}^{{commit}}\n");
        let answer = self.text(&["cat-file", "--batch-check=%(objectname)"], &query).await?;
        Ok(Some(answer.trim().to_owned()).filter(|id| is_commit(id)))
    }

    /// Returns the hash and subject of each commit that `to` has and `from` lacks, newest first.
    pub async fn log(&self, from: &str, to: &str) -> Result<Vec<(String, String)>, InputError> {
        let log = self.text(&["log", "--format=%H %s", &format!("{from}..{to}"), "--"], "").await?;
        let commits = log.lines().filter_map(|line| line.split_once(' '));
        Ok(commits.map(|(id, subject)| (id.to_owned(), subject.to_owned())).collect())
    }

    /// A symbolic link to a file in the repository is read as that file. Any other link is refused.
    pub async fn tree(&self, commit: &str, folder: &Subfolder) -> Result<Tree, InputError> {
        let entries = self.entries(commit, folder).await?;
        let inside = if folder.as_str().is_empty() { String::new() } else { format!("{folder}/") };
        let query: String =
            entries.iter().map(|(name, _)| format!("{commit}:{inside}{name}\n")).collect();
        let answers =
            self.text(&["cat-file", "--batch-check", "--follow-symlinks"], &query).await?;
        let (mut answers, mut sizes, mut total) = (answers.lines(), Vec::new(), 0u64);
        for (name, _) in &entries {
            let answer = answers.next().and_then(|line| line.split_once(" blob "));
            let size = answer.and_then(|(_, size)| size.parse::<u32>().ok()).ok_or_else(|| {
                unusable(&format!(
                    "{inside}{name} is a symbolic link that does not point to a file in the \
                     repository"
                ))
            })?;
            total += u64::from(size);
            sizes.push(size as usize);
        }
        Tree::check_size(entries.len(), total).map_err(|why| unusable(&why))?;

        // With an empty format, each file comes between two line breaks.
        let all = self.bytes(&["cat-file", "--batch=", "--follow-symlinks"], &query).await?;
        let (mut tree, mut start) = (Tree::default(), 1);
        for ((name, is_executable), size) in entries.into_iter().zip(sizes) {
            let bytes = all
                .get(start..start + size)
                .ok_or_else(|| unusable("git's output is truncated"))?;
            tree.0.insert(name, File { bytes: bytes.to_vec(), is_executable });
            start += size + 2;
        }
        Ok(tree)
    }

    /// Returns each file's name, and whether it is executable.
    async fn entries(
        &self,
        commit: &str,
        folder: &Subfolder,
    ) -> Result<Vec<(String, bool)>, InputError> {
        let listing = self.bytes(&["ls-tree", "-r", "-z", &format!("{commit}:{folder}")], "").await;
        let listing =
            listing.map_err(|_| unusable(&format!("there is no folder `{folder}` at {commit}")))?;
        let listing =
            String::from_utf8(listing).map_err(|_| unusable("a file name is not valid UTF-8"))?;
        let entries = listing.split_terminator('\0').filter_map(|entry| entry.split_once('\t'));
        let entries = entries.map(|(about, name)| match about.split(' ').next() {
            Some("160000") => Err(unusable(&format!("{name} is a submodule"))),
            _ if !Tree::is_safe_name(name) => {
                Err(unusable(&format!("{name:?} is not a safe file name")))
            }
            mode => Ok((name.to_owned(), mode == Some("100755"))),
        });
        let entries: Vec<_> = entries.collect::<Result<_, _>>()?;
        Tree::check_size(entries.len(), 0).map_err(|why| unusable(&why))?;
        Ok(entries)
    }

    async fn bytes(&self, arguments: &[&str], input: &str) -> Result<Vec<u8>, InputError> {
        run(git().arg("--git-dir").arg(self.0.path()).args(arguments), input).await
    }

    async fn text(&self, arguments: &[&str], input: &str) -> Result<String, InputError> {
        Ok(String::from_utf8_lossy(&self.bytes(arguments, input).await?).into_owned())
    }
}

fn git() -> Command {
    let mut git = Command::new("git");
    git.args(SETTINGS.iter().flat_map(|setting| ["-c", setting])).kill_on_drop(true);
    for name in REPOSITORY_VARIABLES {
        git.env_remove(name);
    }
    git
}

async fn run(git: &mut Command, input: &str) -> Result<Vec<u8>, InputError> {
    // The input comes from a file, so that neither side can block on a full pipe.
    let stdin = || {
        let mut file = tempfile::tempfile()?;
        file.write_all(input.as_bytes())?;
        std::io::Seek::rewind(&mut file)?;
        Ok(Stdio::from(file))
    };
    let output = git.stdin(stdin().map_err(cannot_run)?).output().await.map_err(cannot_run)?;
    if output.status.success() {
        return Ok(output.stdout);
    }
    // The user's own `insteadOf` may have added a login to the URL that git prints.
    Err(InputError::new(hide_passwords(String::from_utf8_lossy(&output.stderr).trim())))
}

fn cannot_run(error: std::io::Error) -> InputError {
    InputError::new(format!("cannot run git: {error}"))
}

fn unusable(why: &str) -> InputError {
    InputError::new(format!("cannot use this source: {why}"))
        .hint("set `folder` to a folder that contains only templates and regular files")
}

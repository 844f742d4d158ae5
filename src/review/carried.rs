//! The files that a saved plan was made from. It holds each, or only the digest of one that may
//! have a secret in it.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};

use super::diff::ShownDiff;
use crate::engine::{Job, Salt};
use crate::modules::Diff;
use crate::secrets::{Known, hide_passwords, may_hold_a_secret};
use crate::source::inputs::{self, Snapshot};

#[derive(Serialize, Deserialize)]
pub struct Carried {
    folder: PathBuf,
    files: BTreeMap<PathBuf, File>,
    modes: BTreeMap<PathBuf, Option<u32>>,
    listings: BTreeMap<PathBuf, Vec<PathBuf>>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum File {
    Text(String),
    Base64(String),
    Digest(String),
}

/// An input that is not as it was when the plan was made.
#[derive(Serialize)]
pub struct ChangedInput {
    pub input: String,
    pub problem: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diff: Option<ShownDiff>,
}

impl ChangedInput {
    pub(super) fn new(input: impl ToString, problem: impl ToString) -> Self {
        Self { input: input.to_string(), problem: problem.to_string(), diff: None }
    }
}

impl Carried {
    pub(super) fn of(job: &Job, secrets: &Known, salt: &Salt) -> Self {
        let Snapshot { folder, files, modes, listings, .. } = inputs::snapshot();
        // A task that no host runs is in its file all the same.
        let quiet = job
            .playbook
            .steps
            .iter()
            .filter(|step| step.settings().is_some_and(|it| it.no_log.is_some()));
        let sources = quiet.map(|step| Path::new(step.span.source().name()));
        let sources = sources.chain(secrets.sources.iter().map(PathBuf::as_path));
        let sources = sources.filter_map(|path| inputs::absolute(path).ok());
        let (sources, mask): (HashSet<PathBuf>, _) = (sources.collect(), secrets.mask());
        let file = |(path, bytes): (PathBuf, Arc<[u8]>)| {
            let is_withheld = sources.contains(&path)
                || mask.finds_a_value_in(&bytes)
                || may_hold_a_secret(&String::from_utf8_lossy(&bytes));
            let file = match std::str::from_utf8(&bytes) {
                _ if is_withheld => File::Digest(salt.digest([&bytes])),
                Ok(text) => File::Text(text.to_owned()),
                Err(_) => File::Base64(BASE64_STANDARD.encode(&bytes)),
            };
            (path, file)
        };
        Self { folder, files: files.into_iter().map(file).collect(), modes, listings }
    }

    /// The files that must be at hand when the plan is applied.
    pub fn withheld(&self) -> impl Iterator<Item = &Path> {
        let files = self.files.iter().filter(|(_, file)| matches!(file, File::Digest(_)));
        files.map(|(path, _)| self.short(path))
    }

    /// Makes the loaders read what the plan was made from. A file that is also on this disk must
    /// still be the same, or the operator would apply something other than what they see there.
    pub fn restore(&self, salt: &Salt) -> Vec<ChangedInput> {
        let Self { folder, modes, listings, .. } = self;
        let (folder, modes, listings) = (folder.clone(), modes.clone(), listings.clone());
        let mut snapshot = Snapshot { folder, modes, listings, ..Snapshot::default() };
        inputs::keep_in(snapshot.clone());
        let mut changed = Vec::new();
        for (path, file) in &self.files {
            match self.check(path, file, salt) {
                Ok(bytes) => snapshot.files.extend([(path.clone(), bytes.into())]),
                Err(change) => changed.push(*change),
            }
        }
        inputs::keep_in(snapshot);
        changed
    }

    fn check(&self, path: &Path, file: &File, salt: &Salt) -> Result<Vec<u8>, Box<ChangedInput>> {
        let name = self.short(path).display().to_string();
        let problem = |problem: &str| Box::new(ChangedInput::new(&name, problem));
        let differs = || problem("it has changed since the plan was made");
        let now = inputs::read(path);
        let was = match (file, &now) {
            (File::Text(text), _) => text.clone().into_bytes(),
            (File::Base64(text), _) => {
                BASE64_STANDARD.decode(text).map_err(|_| problem("the plan's copy is damaged"))?
            }
            (File::Digest(digest), Ok(now)) if *digest == salt.digest([now]) => now.clone(),
            (File::Digest(_), Ok(_)) => return Err(differs()),
            (File::Digest(_), Err(error)) => {
                return Err(problem(&format!(
                    "it may hold a secret, so the plan does not carry it, and it cannot be read: {error}"
                )));
            }
        };
        let Some(now) = now.ok().filter(|now| *now != was) else { return Ok(was) };
        let is_open = |text: &&str| !may_hold_a_secret(text) && !text.contains("no_log");
        let text = |bytes| std::str::from_utf8(bytes).ok().filter(is_open);
        let diff = text(&was).zip(text(&now)).map(|(was, now)| {
            let side = |text| Some(hide_passwords(text).into());
            ShownDiff::of(&Diff::Text {
                subject: name.clone(),
                before: side(was),
                after: side(now),
            })
        });
        Err(Box::new(ChangedInput { diff, ..*differs() }))
    }

    fn short<'a>(&self, path: &'a Path) -> &'a Path {
        path.strip_prefix(&self.folder).unwrap_or(path)
    }
}

//! The files that a saved plan was made from. The plan contains each file, or only its digest
//! if it may contain a secret.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};

use super::diff::ShownDiff;
use crate::engine::{Job, Salt};
use crate::modules::{Diff, NewLines};
use crate::render::Chance;
use crate::secrets::{KnownSecrets, hide_passwords, may_contain_secret};
use crate::source::inputs::{self, Input, Limit, Need, Snapshot};
use crate::source::privacy::Privacy;

const CHANGED: &str = "it has changed since the plan was made";

#[derive(Serialize, Deserialize)]
pub struct PlanInputs {
    folder: PathBuf,
    files: BTreeMap<PathBuf, File>,
    modes: BTreeMap<PathBuf, Option<u32>>,
    listings: BTreeMap<PathBuf, Vec<PathBuf>>,
    /// A plan of version 1 has none.
    #[serde(default)]
    digests: Option<Digests>,
    /// The seed and the time, if a template has used either.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    chance: Option<Chance>,
}

/// The inputs that a plan never includes, each with a salted digest.
#[derive(Serialize, Deserialize)]
struct Digests {
    /// Large files, and those that a task only may read.
    files: BTreeMap<PathBuf, (String, Need)>,
    /// `None` for one that was not set.
    environment: BTreeMap<String, Option<String>>,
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
    pub fn new(input: impl ToString, problem: impl ToString) -> Self {
        Self { input: input.to_string(), problem: problem.to_string(), diff: None }
    }
}

impl PlanInputs {
    pub(super) fn of(job: &Job, secrets: &KnownSecrets, salt: &Salt) -> Self {
        let Snapshot { folder, files, modes, listings, digests, variables, .. } =
            inputs::snapshot();
        let others = digests.into_iter().filter(|(path, _)| !files.contains_key(path));
        let digest = |(path, (sha256, need)): (PathBuf, (String, Need))| {
            const PASSWORD_SIZED: u64 = 256;
            let is_guessable = Privacy::of(&path) != Privacy::Public
                || inputs::on_disk(&path).metadata().is_ok_and(|it| it.len() <= PASSWORD_SIZED);
            let digest =
                if is_guessable { salt.slow_digest([sha256]) } else { salt.digest([sha256]) };
            (path, (digest, need))
        };
        let digests = Some(Digests {
            files: others.map(digest).collect(),
            environment: (variables.into_iter())
                .map(|(name, value)| (name, value.map(|value| salt.slow_digest([value]))))
                .collect(),
        });
        // The text of a task is in its file even if no host runs it.
        let quiet = job
            .playbook
            .all_steps()
            .filter(|step| step.settings().is_some_and(|it| it.no_log.is_some()));
        let sources = quiet.map(|step| Path::new(step.span.source().name()));
        let sources = sources.chain(secrets.sources.iter().map(PathBuf::as_path));
        let sources = sources.filter_map(|path| inputs::absolute(path).ok());
        let (sources, mask): (HashSet<PathBuf>, _) = (sources.collect(), secrets.mask());
        let file = |(path, bytes): (PathBuf, Arc<[u8]>)| {
            let is_withheld = sources.contains(&path)
                || !Privacy::of(&path).may_be_saved()
                || mask.finds_a_value_in(&bytes)
                || may_contain_secret(&String::from_utf8_lossy(&bytes));
            let file = match std::str::from_utf8(&bytes) {
                _ if is_withheld => File::Digest(salt.slow_digest([&bytes])),
                Ok(text) => File::Text(text.to_owned()),
                Err(_) => File::Base64(BASE64_STANDARD.encode(&bytes)),
            };
            (path, file)
        };
        Self {
            folder,
            files: files.into_iter().map(file).collect(),
            modes,
            listings,
            digests,
            chance: Chance::in_use(),
        }
    }

    /// The files that must be available when the plan is applied.
    pub fn withheld(&self) -> impl Iterator<Item = &Path> {
        let files = self.files.iter().filter(|(_, file)| matches!(file, File::Digest(_)));
        let others = self.digests.iter().flat_map(|digests| &digests.files);
        let others = others.filter(|(_, (_, need))| *need == Need::Always).map(|(path, _)| path);
        files.map(|(path, _)| path).chain(others).map(|path| self.short(path))
    }

    /// What the plan leaves out of the files that it has read, and the environment's values.
    pub(super) fn secrets(&self) -> Vec<Vec<u8>> {
        let files = self.files.iter().filter(|(_, file)| matches!(file, File::Digest(_)));
        let names = self.digests.iter().flat_map(|digests| digests.environment.keys());
        let values = names.filter_map(|name| std::env::var(name).ok()).map(String::into_bytes);
        files.filter_map(|(path, _)| inputs::read(path).ok()).chain(values).collect()
    }

    /// Makes the loaders read what the plan was made from. A file that is also on this disk must
    /// still be the same, or the operator would apply something other than what they see there.
    pub fn restore(&self, salt: &Salt) -> Vec<ChangedInput> {
        self.chance.iter().for_each(Chance::restore);
        let Self { folder, modes, listings, .. } = self;
        let (folder, modes, listings) = (folder.clone(), modes.clone(), listings.clone());
        let mut snapshot = Snapshot { folder, modes, listings, ..Snapshot::default() };
        inputs::use_snapshot(snapshot.clone());
        let mut changed = Vec::new();
        for (path, file) in &self.files {
            match self.check(path, file, salt) {
                Ok(bytes) => snapshot.files.extend([(path.clone(), bytes.into())]),
                Err(change) => changed.push(*change),
            }
        }
        snapshot.limit = Limit::LargeFilesAndVariables;
        if let Some(digests) = &self.digests {
            changed.extend(self.restore_digests(digests, salt, &mut snapshot));
            snapshot.limit = Limit::Nothing;
        }
        inputs::use_snapshot(snapshot);
        changed
    }

    fn restore_digests(
        &self,
        digests: &Digests,
        salt: &Salt,
        snapshot: &mut Snapshot,
    ) -> Vec<ChangedInput> {
        let mut changed = Vec::new();
        for (path, (digest, need)) in &digests.files {
            let problem = match (inputs::digest_of(path), need) {
                (Ok(now), _) if salt.matches(digest, [&now]) => {
                    snapshot.digests.insert(path.clone(), (now, *need));
                    continue;
                }
                (Ok(_), _) => CHANGED.to_owned(),
                (Err(_), Need::IfRead) => continue,
                (Err(error), Need::Always) => {
                    format!("the plan does not include it, and it cannot be read: {error}")
                }
            };
            changed.push(ChangedInput::new(self.short(path).display(), problem));
        }
        for (name, digest) in &digests.environment {
            let now = std::env::var(name).ok();
            let is_same = match (digest, &now) {
                (Some(digest), Some(now)) => salt.matches(digest, [now]),
                (digest, now) => digest.is_none() && now.is_none(),
            };
            if !is_same {
                let problem = if now.is_some() { CHANGED } else { "it is no longer set" };
                changed.push(ChangedInput::new(Input::Variable(name.clone()), problem));
            }
            snapshot.variables.insert(name.clone(), now);
        }
        changed
    }

    fn check(&self, path: &Path, file: &File, salt: &Salt) -> Result<Vec<u8>, Box<ChangedInput>> {
        let name = self.short(path).display().to_string();
        let problem = |problem: &str| Box::new(ChangedInput::new(&name, problem));
        let differs = || problem(CHANGED);
        let now = inputs::read(path);
        let was = match (file, &now) {
            (File::Text(text), _) => text.clone().into_bytes(),
            (File::Base64(text), _) => {
                BASE64_STANDARD.decode(text).map_err(|_| problem("the plan's copy is damaged"))?
            }
            (File::Digest(digest), Ok(now)) if salt.matches(digest, [now]) => now.clone(),
            (File::Digest(_), Ok(_)) => return Err(differs()),
            (File::Digest(_), Err(error)) => {
                return Err(problem(&format!(
                    "it may contain a secret, so the plan does not include it, and it cannot be read: {error}"
                )));
            }
        };
        let Some(now) = now.ok().filter(|now| *now != was) else { return Ok(was) };
        let is_showable = |text: &&str| {
            Privacy::of(path).may_be_saved()
                && !may_contain_secret(text)
                && !text.contains("no_log")
        };
        let text = |bytes| std::str::from_utf8(bytes).ok().filter(is_showable);
        let diff = text(&was).zip(text(&now)).map(|(was, now)| {
            let side = |text| Some(hide_passwords(text).into());
            ShownDiff::of(&Diff::Text {
                new_lines: NewLines::Project,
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

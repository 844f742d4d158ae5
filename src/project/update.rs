//! Fetches what the lock file pins, and updates the pins. Nothing else runs git or writes the lock
//! file.

use std::collections::BTreeSet;

use super::cache::Cache;
use super::git::Repository;
use super::lock::{Lock, Pin, Pins};
use super::remote::Remote;
use super::{Manifest, TEMPLATE_FILE, Tree};
use crate::source::InputError;

pub struct Fetched {
    pub name: String,
    pub pin: Pin,
    /// This is false if the cache already had the files, so that no connection was made.
    pub is_new: bool,
}

/// Fills the cache with what the lock file pins. The lock file is not changed.
pub async fn fetch(manifest: &Manifest) -> Result<Vec<Fetched>, InputError> {
    let (lock, cache) = (Lock::read(&manifest.folder)?, Cache::of(&manifest.folder));
    let (mut fetched, mut trees) = (Vec::new(), Vec::new());
    for (source, remote) in manifest.remotes() {
        let (name, pin) = (&source.name, lock.pin_of(source, remote)?);
        let is_new = cache.read(name, pin).is_err();
        if is_new {
            trees.push((name, pin, pinned_tree(pin).await.map_err(|error| source.blame(error))?));
        }
        fetched.push(Fetched { name: name.clone(), pin: pin.clone(), is_new });
    }
    for (name, pin, tree) in trees {
        cache.guard()?.store(name, pin, &tree)?;
    }
    Ok(fetched)
}

async fn pinned_tree(Pin { remote, commit, content }: &Pin) -> Result<Tree, InputError> {
    let refusal = |message: String| {
        InputError::new(message).hint(
            "find out why before you update; `enlist templates update --check` shows what \
                 has changed",
        )
    };
    let repository = Repository::clone(&remote.git).await?;
    let now = repository.resolve(&remote.rev).await?;
    if now.commit != *commit && !now.is_branch {
        let (rev, now) = (&remote.rev, now.commit);
        return Err(refusal(format!("`{rev}` has moved to {now}, but enlist.lock pins {commit}")));
    }
    if repository.commit(commit).await?.is_none() {
        return Err(refusal(format!("the repository no longer has the pinned commit {commit}")));
    }
    let tree = repository.tree(commit, &remote.folder).await?;
    if tree.digest() != *content {
        return Err(refusal(format!("the files at {commit} do not match enlist.lock")));
    }
    Ok(tree)
}

/// A new lock file that has not been written yet.
pub struct Update {
    /// The sources whose pins change.
    pub moves: Vec<PinChange>,
    lock: Lock,
    cache: Cache,
    pins: Pins,
    /// The files of the sources whose pins do not change, in case the cache lacks them.
    unchanged: Vec<(String, Pin, Tree)>,
}

pub struct PinChange {
    pub name: String,
    pub from: Option<Pin>,
    /// This is `None` for a source that `enlist.toml` no longer names.
    pub to: Option<Pin>,
    /// The commits that the change adds, and those that it drops by going back or through a
    /// rewritten history.
    pub gained: Vec<(String, String)>,
    pub lost: Vec<(String, String)>,
    pub warnings: Vec<String>,
    before: Tree,
    after: Tree,
}

impl Update {
    /// Plans an update of the named sources, or of all if `names` is empty. This writes nothing in
    /// the project.
    pub async fn plan(manifest: &Manifest, names: &[String]) -> Result<Self, InputError> {
        let (lock, cache) = (Lock::read(&manifest.folder)?, Cache::of(&manifest.folder));
        let named: BTreeSet<&String> = manifest.remotes().map(|(source, _)| &source.name).collect();
        let known: BTreeSet<&String> = lock.pins.keys().chain(named.iter().copied()).collect();
        if let Some(unknown) = names.iter().find(|name| !known.contains(name)) {
            return Err(InputError::new(format!("enlist.toml has no git source `{unknown}`"))
                .suggest(unknown, known.iter().map(|name| name.as_str())));
        }
        let is_chosen = |name: &String| names.is_empty() || names.contains(name);
        let (mut pins, mut moves, mut unchanged) = (lock.pins.clone(), Vec::new(), Vec::new());
        for (source, remote) in manifest.remotes().filter(|(source, _)| is_chosen(&source.name)) {
            let mut step = PinChange::from_pin(&source.name, pins.get(&source.name), &cache);
            let pin = step.resolve(remote).await.map_err(|error| source.blame(error))?;
            pins.insert(source.name.clone(), pin.clone());
            if step.from == step.to {
                unchanged.push((step.name, pin, step.after));
            } else {
                moves.push(step);
            }
        }
        for name in lock.pins.keys().filter(|name| !named.contains(name) && is_chosen(name)) {
            moves.push(PinChange::from_pin(name, pins.remove(name).as_ref(), &cache));
        }
        Ok(Self { moves, lock, cache, pins, unchanged })
    }

    /// The lock file is written last, so that it never pins files that the cache lacks.
    pub fn write(&self) -> Result<(), InputError> {
        let moved = self.moves.iter().filter_map(|it| Some((&it.name, it.to.as_ref()?, &it.after)));
        let unchanged = self.unchanged.iter().map(|(name, pin, tree)| (name, pin, tree));
        if self.moves.is_empty() && self.unchanged.is_empty() {
            return Ok(());
        }
        let guard = self.cache.guard()?;
        moved.chain(unchanged).try_for_each(|(name, pin, tree)| guard.store(name, pin, tree))?;
        if self.moves.is_empty() { Ok(()) } else { self.lock.replace(&self.pins) }
    }
}

impl PinChange {
    fn from_pin(name: &str, from: Option<&Pin>, cache: &Cache) -> Self {
        let cached =
            from.filter(|_| super::is_plain_name(name)).and_then(|pin| cache.read(name, pin).ok());
        Self {
            name: name.to_owned(),
            from: from.cloned(),
            to: None,
            gained: Vec::new(),
            lost: Vec::new(),
            warnings: Vec::new(),
            before: cached.unwrap_or_default(),
            after: Tree::default(),
        }
    }

    async fn resolve(&mut self, remote: &Remote) -> Result<Pin, InputError> {
        let repository = Repository::clone(&remote.git).await?;
        let now = repository.resolve(&remote.rev).await?;
        self.after = repository.tree(&now.commit, &remote.folder).await?;
        let is_template =
            |name: &String| name.split_once('/').is_some_and(|(_, rest)| rest == TEMPLATE_FILE);
        if !self.after.0.keys().any(is_template) {
            return Err(InputError::new(format!(
                "the source `{}` has no task templates",
                self.name
            ))
            .hint("set `folder` to the folder that contains NAME/template.yml"));
        }
        let to = Pin { remote: remote.clone(), commit: now.commit, content: self.after.digest() };
        if let Some(from) = self.from.clone().filter(|from| *from != to) {
            if from.remote == to.remote && from.commit != to.commit && !now.is_branch {
                self.warnings.push(format!("the tag `{}` has moved", remote.rev));
            }
            self.compare(&repository, &from, &to).await?;
        }
        Ok(self.to.insert(to).clone())
    }

    async fn compare(
        &mut self,
        repository: &Repository,
        from: &Pin,
        to: &Pin,
    ) -> Result<(), InputError> {
        if repository.commit(&from.commit).await?.is_some() {
            self.gained = repository.log(&from.commit, &to.commit).await?;
            self.lost = repository.log(&to.commit, &from.commit).await?;
        } else {
            self.warnings.push(
                "the repository no longer has the old commit, so no commits are listed".into(),
            );
        }
        if self.before.0.is_empty() {
            match repository.tree(&from.commit, &from.remote.folder).await {
                Ok(tree) if tree.digest() == from.content => self.before = tree,
                _ => self.warnings.push(
                    "the pinned files are not available, so all files are shown as new".into(),
                ),
            }
        }
        Ok(())
    }

    /// Returns each file that differs, with its old and new content.
    pub fn changes(&self) -> impl Iterator<Item = (&str, [Option<&[u8]>; 2])> {
        let names: BTreeSet<&String> = self.before.0.keys().chain(self.after.0.keys()).collect();
        let sides = names.into_iter().map(|name| {
            (
                name.as_str(),
                [&self.before, &self.after].map(|tree| Some(&tree.0.get(name)?.bytes[..])),
            )
        });
        sides.filter(|(_, [before, after])| before != after)
    }
}

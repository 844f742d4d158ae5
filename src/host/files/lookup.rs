//! Resolves a path as the kernel would, through both observed and predicted entries.

use std::collections::VecDeque;
use std::sync::Arc;

use super::entry::SETGID;
use super::tree::ContentSource;
use super::{
    Account, Attributes, Content, Entry, Kind, Measured, RealPath, RemotePath, is_private,
};
use crate::host::{Footprint, Halt, Observation, Probe, View};
use crate::limits::CONTENT_BYTES;
use crate::source::inputs;

type Bytes = Arc<[u8]>;

/// Whether a link in the last part of a path is followed. Links before it always are.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Follow {
    Yes,
    No,
}

/// A resolved path, and what is there.
#[derive(Debug, Clone)]
pub struct Found {
    pub path: RealPath,
    pub entry: Option<Entry>,
    /// The directories above `path` that do not exist, outermost first.
    pub missing_parents: Vec<RealPath>,
    /// The attributes that a new directory gets here by default.
    pub(super) defaults: Attributes,
    /// Whether a directory above the path keeps other users out.
    pub is_enclosed: bool,
    /// Whether the user asked to see the diff even if other users may not read the file.
    pub shows_private: bool,
}

impl Found {
    pub fn kind(&self) -> Option<&Kind> {
        self.entry.as_ref().map(|entry| &entry.kind)
    }

    /// Whether other users may not read the entry.
    pub fn is_private(&self) -> bool {
        self.is_enclosed || self.entry.as_ref().is_some_and(|it| is_private(it.attributes.mode))
    }

    /// Returns the group that a new entry gets here.
    pub fn default_group(&self) -> &Account {
        &self.defaults.group
    }

    /// Returns the attributes of the existing entry, or else those that a new entry of this kind
    /// would get.
    pub fn attributes_for(&self, kind: &Kind) -> Attributes {
        let same_kind =
            |entry: &&Entry| std::mem::discriminant(&entry.kind) == std::mem::discriminant(kind);
        let mode = match kind {
            Kind::Directory => self.defaults.mode,
            Kind::Link(_) => 0o777,
            _ => self.defaults.mode & 0o666,
        };
        let existing = self.entry.as_ref().filter(same_kind).map(|entry| entry.attributes.clone());
        existing.unwrap_or_else(|| Attributes { mode, ..self.defaults.clone() })
    }

    /// Returns each missing parent as a path at which a directory can be created.
    pub fn parents_to_make(&self) -> impl Iterator<Item = Found> + '_ {
        self.missing_parents.iter().enumerate().map(|(depth, path)| Found {
            path: path.clone(),
            entry: None,
            missing_parents: self.missing_parents[..depth].to_vec(),
            ..self.clone()
        })
    }
}

impl View<'_> {
    pub fn find(&self, path: &RemotePath, follow: Follow) -> Result<Found, Halt> {
        self.walk(path, follow, None)
    }

    /// Reads a file, following links. The content is `None` unless it is a regular file.
    pub fn read(&self, path: &RemotePath) -> Result<(Found, Option<Bytes>), Halt> {
        let found = self.walk(path, Follow::Yes, Some(Probe::Content))?;
        if found.kind() != Some(&Kind::File) {
            return Ok((found, None));
        }
        let content = match self.state.predicted_files.source(&found.path) {
            ContentSource::Empty => Arc::default(),
            ContentSource::Unknown => return Err(not_downloaded(path)),
            ContentSource::Written(Content::Bytes(bytes)) => bytes,
            ContentSource::Written(Content::Large(file)) if file.size() > CONTENT_BYTES => {
                return Err(Halt::Fail(super::probe::too_large(&found.path)));
            }
            ContentSource::Written(Content::Large(file)) => (file
                .open()
                .and_then(inputs::read_to_limit))
            .map_err(|error| Halt::Fail(format!("cannot read {}: {error}", file.path.display())))?
            .into(),
            ContentSource::Host(path) => match self.observation(Probe::Content(path))? {
                Observation::Content(bytes) => Arc::clone(bytes),
                _ => return Err(Halt::Unobserved),
            },
        };
        Ok((found, Some(content)))
    }

    /// Reads the text of a file, which is `None` if there is no file.
    pub fn read_text(&self, path: &RemotePath) -> Result<(Found, Option<String>), Halt> {
        let (found, bytes) = self.read(path)?;
        let text = bytes.map(|bytes| String::from_utf8(bytes.to_vec())).transpose();
        let text = text.map_err(|_| Halt::Fail(format!("{path} is not UTF-8 text")))?;
        Ok((found, text))
    }

    /// Returns a file's text, which is empty if it is missing. Write it back with [`super::text::encode`].
    pub fn read_any_text(&self, path: &RemotePath) -> Result<String, Halt> {
        Ok(super::text::decode(&self.read(path)?.1.unwrap_or_default()))
    }

    /// Returns a file's SHA-256, following links. It is `None` unless it is a regular file.
    pub fn digest(&self, path: &RemotePath) -> Result<(Found, Option<String>), Halt> {
        let found = self.walk(path, Follow::Yes, Some(Probe::Digest))?;
        if found.kind() != Some(&Kind::File) {
            return Ok((found, None));
        }
        let digest = match self.state.predicted_files.source(&found.path) {
            ContentSource::Empty => super::sha256(&[]),
            ContentSource::Unknown => return Err(not_downloaded(path)),
            ContentSource::Written(content) => content.digest(),
            ContentSource::Host(path) => match self.observation(Probe::Digest(path))? {
                Observation::Digest(digest) => digest.clone(),
                _ => return Err(Halt::Unobserved),
            },
        };
        Ok((found, Some(digest)))
    }

    /// Returns the times and the inode, even for a file that this run has written. In a plan, a
    /// file that has not been written yet has the current time and inode 0.
    pub fn measure(&self, found: &Found) -> Result<Option<Measured>, Halt> {
        let Some(entry) = &found.entry else { return Ok(None) };
        let files = &self.state.predicted_files;
        if entry.has_other_names() {
            self.doubt(files.last_unlinking);
        }
        // An action on one path changes the times and the link counts of others.
        if entry.measured.is_some() && (self.round.planning || files.is_empty()) {
            return Ok(entry.measured);
        }
        if self.round.planning {
            let now = jiff::Timestamp::now().as_second();
            let (accessed, modified, changed) = (now, now, now);
            return Ok(Some(Measured {
                device: 0,
                inode: 0,
                links: 1,
                accessed,
                modified,
                changed,
            }));
        }
        let reply = self.query(super::probe::entries(vec![found.path.clone()]).script)?;
        let fresh = super::probe::parse_entry(&reply.text(), &found.path).map_err(Halt::Fail)?;
        Ok(fresh.and_then(|entry| entry.measured))
    }

    fn walk(
        &self,
        path: &RemotePath,
        follow: Follow,
        next_probe: Option<fn(RealPath) -> Probe>,
    ) -> Result<Found, Halt> {
        const MAX_LINKS: usize = 40;
        self.depend_on(Footprint::Service);
        let mut parts = split(&self.expand(path)?);
        let (mut here, mut links) = (RealPath::root(), 0);
        let mut missing: Vec<RealPath> = Vec::new();
        while let Some(part) = parts.pop_front() {
            if part == ".." {
                missing.pop();
                here = here.parent();
                continue;
            }
            let next = here.child(&part);
            let entry = if missing.is_empty() { self.entry(&next) } else { Ok(None) };
            if entry == Err(Halt::Unobserved) {
                self.prefetch_rest_of_path(&next, &parts, next_probe);
            }
            match entry?.map(|entry| entry.kind) {
                Some(Kind::Link(target)) if follow == Follow::Yes || !parts.is_empty() => {
                    links += 1;
                    if links > MAX_LINKS {
                        return Err(Halt::Fail(format!(
                            "{path} goes through a cycle of symbolic links"
                        )));
                    }
                    if target.starts_with('/') {
                        here = RealPath::root();
                    }
                    parts = split(&target).into_iter().chain(parts).collect();
                    continue;
                }
                Some(Kind::Directory) => {}
                Some(_) if parts.is_empty() => {}
                // Nothing exists below a file. Creating a directory there fails with a clear error.
                Some(_) | None => missing.push(next.clone()),
            }
            here = next;
        }
        let entry = if missing.pop().is_some() { None } else { self.entry(&here)? };
        let defaults = self.default_attributes(&missing.first().unwrap_or(&here).parent())?;
        let shows_private = self.round.shows_private;
        let is_enclosed = self.is_enclosed(missing.first().unwrap_or(&here));
        let missing_parents = missing;
        let found =
            Found { path: here, entry, missing_parents, defaults, is_enclosed, shows_private };
        self.opened.borrow_mut().extend(next_probe.map(|_| found.clone()));
        Ok(found)
    }

    /// The walk has already seen each of these directories, so this sends no probe.
    fn is_enclosed(&self, path: &RealPath) -> bool {
        let above = |path: &RealPath| Some(path.parent()).filter(|it| *it != RealPath::root());
        std::iter::successors(above(path), above).any(|directory| {
            matches!(self.entry(&directory), Ok(Some(it)) if it.attributes.mode & 0o001 == 0)
        })
    }

    /// Requests the rest of the path in advance. Most paths contain no links, and then this saves a
    /// round trip for each component.
    fn prefetch_rest_of_path(
        &self,
        start: &RealPath,
        parts: &VecDeque<String>,
        next_probe: Option<fn(RealPath) -> Probe>,
    ) {
        self.want(Probe::Entry(RealPath::root()));
        let mut path = start.clone();
        for part in parts {
            path = if part == ".." { path.parent() } else { path.child(part) };
            self.want(Probe::Entry(path.clone()));
        }
        if let Some(probe) = next_probe {
            self.want(probe(path));
        }
    }

    fn entry(&self, path: &RealPath) -> Result<Option<Entry>, Halt> {
        let files = &self.state.predicted_files;
        if let Some(Observation::Entry(Some(entry))) = self.state.get(&Probe::Entry(path.clone())) {
            self.doubt(files.changed_inodes.through_another_path(path, entry));
        }
        if let Some(predicted) = files.get(path) {
            return Ok(predicted.entry.as_ref().map(|it| files.with_shared_attributes(it)));
        }
        if !matches!(files.source(&path.parent()), ContentSource::Host(_)) {
            return Ok(None);
        }
        match self.observation(Probe::Entry(path.clone()))? {
            Observation::Entry(entry) => {
                Ok(entry.as_ref().map(|it| files.with_shared_attributes(it)))
            }
            _ => Err(Halt::Unobserved),
        }
    }

    fn default_attributes(&self, directory: &RealPath) -> Result<Attributes, Halt> {
        let me = self.identity();
        let owner = Account { name: me.user.clone(), id: Some(me.uid) };
        let mode = 0o777 & !me.umask;
        Ok(match self.entry(directory)?.map(|entry| entry.attributes) {
            Some(parent) if parent.mode & SETGID != 0 => {
                Attributes { mode: mode | SETGID, owner, group: parent.group }
            }
            _ => Attributes {
                mode,
                owner,
                group: Account { name: me.group.clone(), id: Some(me.gid) },
            },
        })
    }
}

fn not_downloaded(path: &RemotePath) -> Halt {
    Halt::Fail(format!("the content of {path} is not known until it is downloaded"))
}

fn split(path: &str) -> VecDeque<String> {
    path.split('/').filter(|part| !matches!(*part, "" | ".")).map(str::to_owned).collect()
}

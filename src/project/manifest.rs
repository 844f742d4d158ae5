//! `enlist.toml`, which names a project's template sources.

use std::path::{Path, PathBuf};

use super::cache::Cache;
use super::lock::{Lock, Pin};
use super::remote::{self, Refusal, Remote};
use super::{is_plain_name, shown};
use crate::source::inputs::{self, PathKind};
use crate::source::{Entry, InputError, Node, Source, Span, toml};

/// The keys of a source, and what each means.
pub const SOURCE_KEYS: [(&str, &str); 3] = [
    ("git", "The URL of a git repository, with no password in it."),
    ("rev", "With `git`: a tag, a branch or a full commit hash."),
    (
        "folder",
        "The folder that contains the templates, relative to enlist.toml or to the root of `git`.",
    ),
];

pub struct Manifest {
    pub folder: PathBuf,
    /// The sources in search order. The first that has a template provides it.
    pub sources: Vec<TemplateSource>,
}

pub struct TemplateSource {
    pub name: String,
    pub location: Location,
    span: Span,
}

pub enum Location {
    Folder(PathBuf),
    Git(Remote),
}

impl Manifest {
    pub const FILE: &str = "enlist.toml";
    /// The source names of the project's own `templates/` and of the shipped templates.
    pub const OWN: &str = "project";
    pub const SHIPPED: &str = "shipped";

    /// Finds the nearest folder with the file, from this one upwards. The search stops below a
    /// folder such as `/tmp`, where anyone could have put one.
    pub fn locate(folder: &Path) -> Option<PathBuf> {
        const STICKY: u32 = 0o1000;
        let folder = inputs::full_path(folder);
        let is_private = |above: &&Path| inputs::mode(above).is_none_or(|mode| mode & STICKY == 0);
        let above = folder.ancestors().skip(1).take_while(is_private);
        let mut folders = std::iter::once(folder.as_path()).chain(above);
        folders.find(|folder| inputs::kind(&folder.join(Self::FILE)).is_some()).map(Path::to_owned)
    }

    pub fn read(folder: &Path) -> Result<Self, InputError> {
        let source = Source::read_found(&folder.join(Self::FILE))?;
        // This is checked first, since any other error would show the line.
        let is_secret =
            |line: &str| !line.trim_start().starts_with('#') && remote::contains_secret(line);
        if let Some(index) = source.text().lines().position(is_secret) {
            return Err(unquoted(
                format!("{}:{}", source.name(), index + 1),
                &remote::CONTAINS_SECRET,
            ));
        }
        let document = toml::parse(&source)?;
        allow_only(&document, Self::FILE, &["templates"])?;
        let sources = document.get("templates").map_or(Ok(&[][..]), |all| {
            all.map("`templates`").map_err(|error| error.hint("start each with [templates.NAME]"))
        })?;
        let sources = sources.iter().map(|entry| TemplateSource::read(entry, folder));
        Ok(Self { folder: folder.to_owned(), sources: sources.collect::<Result<_, _>>()? })
    }

    /// Returns the folder with a source's templates and, for a git source, its pin. This makes no
    /// connection and writes nothing.
    pub fn open(&self, source: &TemplateSource) -> Result<(PathBuf, Option<Pin>), InputError> {
        match &source.location {
            Location::Folder(path) if inputs::kind(path) == Some(PathKind::Folder) => {
                Ok((path.clone(), None))
            }
            Location::Folder(path) => Err(source
                .error(format!("there is no folder {}", shown(path)))
                .hint("`folder` is relative to the folder of enlist.toml")),
            Location::Git(remote) => {
                let pin = Lock::read(&self.folder)?.pin_of(source, remote)?.clone();
                let cache = Cache::of(&self.folder);
                cache.read(&source.name, &pin).map_err(|error| error.at(&source.span))?;
                Ok((cache.path(&source.name, &pin), Some(pin)))
            }
        }
    }

    pub(super) fn remotes(&self) -> impl Iterator<Item = (&TemplateSource, &Remote)> {
        self.sources.iter().filter_map(|source| match &source.location {
            Location::Git(remote) => Some((source, remote)),
            Location::Folder(_) => None,
        })
    }
}

impl TemplateSource {
    fn read(Entry { key, key_span, value }: &Entry, project: &Path) -> Result<Self, InputError> {
        if !is_plain_name(key) || [Manifest::OWN, Manifest::SHIPPED].contains(&key.as_str()) {
            return Err(key_span
                .error(format!("`{key}` is not a valid source name"))
                .hint("use letters, digits, `-` and `_`; `project` and `shipped` are reserved"));
        }
        let lacks = |what: &str, hint: &str| {
            key_span.error(format!("the source `{key}` requires {what}")).hint(hint)
        };
        value.map("").map_err(|_| {
            lacks("a table", "write [templates.NAME], and below it `git` and `rev`, or `folder`")
        })?;
        allow_only(value, "a source", &SOURCE_KEYS.map(|(key, _)| key))?;
        let location = match SOURCE_KEYS.map(|(key, _)| value.get(key)) {
            [Some(git), Some(rev), folder] => Location::Git(Remote {
                git: checked(git, "`git`")?,
                rev: checked(rev, "`rev`")?,
                folder: checked(
                    folder.unwrap_or(&Node::from_text("", key_span.clone())),
                    "`folder`",
                )?,
            }),
            [Some(_), None, _] => return Err(lacks("a `rev`", "add a tag, a branch or a commit")),
            [None, None, Some(folder)] => {
                Location::Folder(inputs::full_path(&project.join(folder.text("`folder`")?)))
            }
            [None, ..] => {
                return Err(lacks(
                    "`git` and `rev`, or `folder` alone",
                    "docs/reference/templates.md has examples",
                ));
            }
        };
        Ok(Self { name: key.clone(), location, span: key_span.clone() })
    }

    pub(super) fn error(&self, message: impl Into<String>) -> InputError {
        self.span.error(message)
    }

    pub(super) fn blame(&self, error: InputError) -> InputError {
        error.at(&self.span)
    }
}

fn checked<T: TryFrom<String, Error = Refusal>>(node: &Node, what: &str) -> Result<T, InputError> {
    T::try_from(node.text(what)?.to_owned()).map_err(|refusal| unquoted(&node.span, &refusal))
}

/// Creates an error that gives the line number but does not show the line.
fn unquoted(place: impl std::fmt::Display, refusal: &Refusal) -> InputError {
    InputError::new(format!("{place}: {refusal}")).hint(refusal.hint)
}

fn allow_only(table: &Node, what: &str, known: &[&str]) -> Result<(), InputError> {
    match table.map(what)?.iter().find(|entry| !known.contains(&entry.key.as_str())) {
        None => Ok(()),
        Some(Entry { key, key_span, .. }) => {
            let error = key_span.error(format!("`{key}` is not a valid key for {what}"));
            Err(error.suggest(key, known.iter().copied()))
        }
    }
}

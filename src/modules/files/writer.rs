//! Gives a file new content and attributes, and computes the diff.
//!
//! `Writer::creating(0o644).put(host, &path, text.into())` is a complete decision. For several
//! files in one decision, call [`Writer::put_into`] with one [`Changes`].

mod sensitivity;

use std::sync::Arc;

pub use self::sensitivity::Sensitivity;
use super::changes::{attribute_diffs, becomes, with_file_fields, wrong_kind};
use super::{Changes, Parents, Wanted};
use crate::host::files::{
    Attributes, Content, FileOp, Follow, Found, Kind, RemotePath, WriteOptions, text,
};
use crate::host::{Halt, View};
use crate::modules::{Args, Decision, Diff};
use crate::source::InputError;

#[derive(Debug, Clone, Default)]
pub struct Writer {
    pub wanted: Wanted,
    pub options: WriteOptions,
    pub parents: Parents,
    /// Whether a link at the path is replaced by a file. Otherwise the link's target is written.
    pub replaces_link: bool,
    pub sensitivity: Sensitivity,
}

impl Writer {
    /// Returns a writer that sets this mode, and creates missing directories.
    pub fn creating(mode: u32) -> Self {
        Self { wanted: Wanted::default().with_mode(mode), ..Self::default() }.with_parents()
    }

    /// Reads `mode`, `owner`, `group`, `backup` and `validate`, where the module has them.
    pub fn from_args(args: &Args<'_>) -> Result<Self, InputError> {
        let (wanted, sensitivity) = (Wanted::from_args(args)?, Sensitivity::of(args.renderer));
        Ok(Self { wanted, options: options(args)?, sensitivity, ..Self::default() })
    }

    pub fn with_parents(self) -> Self {
        Self { parents: Parents::Create(Wanted::default()), ..self }
    }

    /// Compares digests, and fetches the old content only for a diff that can be shown.
    pub fn put(
        &self,
        host: &View<'_>,
        path: &RemotePath,
        content: Content,
    ) -> Result<Decision, Halt> {
        let mut changes = Changes::default();
        let size = content.size();
        let attributes = self.put_into(&mut changes, host, path, content)?;
        Ok(finish(changes, path, &attributes).result("size", size))
    }

    pub fn put_into(
        &self,
        changes: &mut Changes,
        host: &View<'_>,
        path: &RemotePath,
        content: Content,
    ) -> Result<Attributes, Halt> {
        let (found, digest) = self.find_destination(host, path)?;
        if digest == Some(content.digest()) {
            return self.keep(changes, host, &found);
        }
        self.write(changes, host, &found, content)
    }

    /// Calls `edit` with the file's bytes, or with `None` if there is no file. It returns the new
    /// bytes, or `None` to leave the content unchanged or the file missing.
    pub fn edit_bytes(
        &self,
        host: &View<'_>,
        path: &RemotePath,
        edit: impl FnOnce(Option<&[u8]>) -> Result<Option<Vec<u8>>, Halt>,
    ) -> Result<Decision, Halt> {
        let (found, before) = host.read(path)?;
        if found.entry.is_some() && before.is_none() {
            return Err(wrong_kind(&found, "a file"));
        }
        let mut changes = Changes::default();
        let attributes = match edit(before.as_deref())? {
            Some(after) if before.as_deref() != Some(&after) => {
                self.write(&mut changes, host, &found, Content::Bytes(after.into()))?
            }
            _ if before.is_none() => return Ok(Decision::unchanged(format!("{path} is absent"))),
            _ => self.keep(&mut changes, host, &found)?,
        };
        Ok(finish(changes, path, &attributes))
    }

    /// Like [`Self::edit_bytes`], for text. Bytes that are not UTF-8 stay as they are.
    pub fn edit(
        &self,
        host: &View<'_>,
        path: &RemotePath,
        edit: impl FnOnce(Option<&str>) -> Result<Option<String>, Halt>,
    ) -> Result<Decision, Halt> {
        self.edit_bytes(host, path, |bytes| {
            Ok(edit(bytes.map(text::decode).as_deref())?.as_deref().map(text::encode))
        })
    }

    /// Like [`Self::put_into`], with the content of `source`, which is a regular file on the host.
    pub(super) fn copy_into(
        &self,
        changes: &mut Changes,
        host: &View<'_>,
        path: &RemotePath,
        source: &Found,
    ) -> Result<Attributes, Halt> {
        let from = RemotePath::from(&source.path);
        let (ours, theirs) = (self.find_destination(host, path), host.digest(&from));
        let (found, digest) = ours?;
        let (Some(entry), Some(wanted)) = (&source.entry, theirs?.1) else {
            return Err(wrong_kind(source, "a file"));
        };
        if digest == Some(wanted) {
            return self.keep(changes, host, &found);
        }
        let mut attributes = self.prepare(changes, host, &found)?;
        let diff = match self.hidden(&found, entry.size, &attributes) {
            Some(hidden) => hidden,
            None => shown(host, &found, &host.read(&from)?.1.unwrap_or_default(), &attributes)?
                .copied_on_the_host(),
        };
        self.protect(changes, host, &found, None, &mut attributes)?;
        let op = FileOp::Copy {
            from: source.path.clone(),
            size: entry.size,
            attributes: attributes.clone(),
            options: self.options.clone(),
        };
        self.push(changes, &found, op, diff, &attributes);
        Ok(attributes)
    }

    /// Returns the path to write, and the digest of the regular file that is there.
    fn find_destination(
        &self,
        host: &View<'_>,
        path: &RemotePath,
    ) -> Result<(Found, Option<String>), Halt> {
        let followed = host.digest(path);
        if self.replaces_link {
            let found = host.find(path, Follow::No)?;
            if matches!(found.kind(), Some(Kind::Link(_))) {
                return Ok((found, None));
            }
        }
        followed
    }

    pub(super) fn keep(
        &self,
        changes: &mut Changes,
        host: &View<'_>,
        found: &Found,
    ) -> Result<Attributes, Halt> {
        changes.attributes(host, found, &self.wanted)?;
        self.wanted.resolve(host, found, &Kind::File)
    }

    /// Checks that a file can be written at this path, and returns the attributes that it will
    /// have.
    pub(super) fn prepare(
        &self,
        changes: &mut Changes,
        host: &View<'_>,
        found: &Found,
    ) -> Result<Attributes, Halt> {
        if !matches!(found.kind(), None | Some(Kind::File | Kind::Link(_))) {
            return Err(wrong_kind(found, "a file"));
        }
        changes.parents(host, found, &self.parents)?;
        self.wanted.resolve(host, found, &Kind::File)
    }

    fn write(
        &self,
        changes: &mut Changes,
        host: &View<'_>,
        found: &Found,
        content: Content,
    ) -> Result<Attributes, Halt> {
        let mut attributes = self.prepare(changes, host, found)?;
        let diff = match (self.hidden(found, content.size(), &attributes), &content) {
            (Some(hidden), _) => hidden,
            (None, Content::Bytes(after)) => shown(host, found, after, &attributes)?,
            (None, Content::Large(file)) => becomes(found, format!("{} bytes", file.size())),
        };
        let bytes = if let Content::Bytes(bytes) = &content { Some(&**bytes) } else { None };
        self.protect(changes, host, found, bytes, &mut attributes)?;
        let options = self.options.clone();
        let op = FileOp::Write { content, attributes: attributes.clone(), options };
        self.push(changes, found, op, diff, &attributes);
        Ok(attributes)
    }

    /// If other users may not read the source, the diff of the copy is hidden too.
    fn hidden(&self, found: &Found, size: u64, attributes: &Attributes) -> Option<Diff> {
        let mode = if self.sensitivity.has_private_source() { 0 } else { attributes.mode };
        Diff::hidden(found, size, mode)
    }

    /// Removes other users' access if the new content is private and the task sets no mode.
    fn protect(
        &self,
        changes: &mut Changes,
        host: &View<'_>,
        found: &Found,
        after: Option<&[u8]>,
        attributes: &mut Attributes,
    ) -> Result<(), Halt> {
        let private = self.sensitivity.private_mode(found, attributes);
        if self.wanted.mode.is_some() || private == Some(attributes.mode) {
            return Ok(());
        }
        // The old content is available only if the diff has already requested it.
        let has_diff =
            after.is_some_and(|it| self.hidden(found, it.len() as u64, attributes).is_none());
        let before = if has_diff { old_content(host, found)? } else { None };
        if self.sensitivity.adds_private_content(found.path.as_str(), before.as_deref(), after) {
            match private {
                Some(mode) => attributes.mode = mode,
                None => changes.warn(format!(
                    "{} gets private content, but keeps its mode because every user must be able to read it",
                    found.path
                )),
            }
        }
        Ok(())
    }

    pub(super) fn push(
        &self,
        changes: &mut Changes,
        found: &Found,
        op: FileOp,
        content: Diff,
        attributes: &Attributes,
    ) {
        let mut diffs = match found.kind() {
            Some(Kind::File) => attribute_diffs(found, attributes),
            _ => vec![becomes(found, format!("a file, {attributes}"))],
        };
        diffs.push(content);
        if let (Some(Kind::File), Some(suffix)) = (found.kind(), &self.options.backup_suffix) {
            changes.result("backup_file", format!("{}{suffix}", found.path));
        }
        changes.push(found.action(op), diffs);
    }
}

fn shown(host: &View<'_>, found: &Found, after: &[u8], with: &Attributes) -> Result<Diff, Halt> {
    Ok(Diff::content(found, old_content(host, found)?.as_deref(), after, with.mode))
}

fn old_content(host: &View<'_>, found: &Found) -> Result<Option<Arc<[u8]>>, Halt> {
    match found.kind() {
        Some(Kind::File) => Ok(host.read(&(&found.path).into())?.1),
        _ => Ok(None),
    }
}

pub(super) fn finish(changes: Changes, path: &RemotePath, attributes: &Attributes) -> Decision {
    with_file_fields(changes.decide(format!("{path} is up to date")), attributes)
        .result("dest", path.as_str())
        .result("state", "file")
}

pub(super) fn options(args: &Args<'_>) -> Result<WriteOptions, InputError> {
    let split = |command: &str| {
        shlex::split(command)
            .filter(|words| words.iter().any(|word| word.contains("%s")))
            .ok_or_else(|| {
                args.error("validate", "`validate` must be a command that contains `%s`")
                    .hint("`%s` is replaced by the path of the new file, as in `visudo -cf %s`")
            })
    };
    // The name has Ansible's format, but the microsecond replaces the process id so that each is
    // unique.
    let suffix = || jiff::Timestamp::now().strftime(".%6f.%Y-%m-%d@%H:%M:%S~").to_string();
    Ok(WriteOptions {
        validate: args
            .text("validate")
            .map(str::trim)
            .filter(|it| !it.is_empty())
            .map(split)
            .transpose()?,
        backup_suffix: args.flag("backup").unwrap_or(false).then(suffix),
        times_of: None,
    })
}

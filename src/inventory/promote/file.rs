//! Computes the new text of an inventory file, and replaces the file with it.

use std::collections::HashSet;
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};

use similar::{ChangeTag, TextDiff};
use tempfile::NamedTempFile;

use crate::source::{InputError, inputs};

pub struct FileEdit {
    pub path: PathBuf,
    pub before: String,
    pub after: String,
}

impl FileEdit {
    /// Returns `None` if nothing changes. `rewrite` is given whole lines that end in a line feed.
    pub(super) fn of(
        path: &Path,
        rewrite: impl Fn(&str) -> Result<String, String>,
    ) -> Result<Option<Self>, InputError> {
        let refusal = |why: String| {
            InputError::new(format!("cannot edit {}: {why}", path.display()))
                .hint("nothing was changed; move the hosts by hand")
        };
        let before = inputs::read_uncached(path).map_err(|error| refusal(error.to_string()))?;
        let body = before.strip_prefix('\u{feff}').unwrap_or(&before);
        let plain: String = body.lines().map(|line| format!("{line}\n")).collect();
        let edited = rewrite(&plain).map_err(refusal)?;
        if edited == plain {
            return Ok(None);
        }
        let kept = comments(&edited);
        if let Some(lost) = comments(&plain).into_iter().find(|comment| !kept.contains(comment)) {
            return Err(refusal(format!("the comment `{lost}` would be lost")));
        }
        let mark = if body.len() < before.len() { "\u{feff}" } else { "" };
        let after = format!("{mark}{}", with_endings_of(body, &plain, &edited));
        Ok(Some(Self { path: path.to_owned(), before, after }))
    }

    /// Writes the new text to a temporary file beside the real file, following any symbolic link.
    fn stage(&self) -> io::Result<(NamedTempFile, PathBuf)> {
        let real = self.path.canonicalize()?;
        if inputs::read_uncached(&real)? != self.before {
            return Err(io::Error::other("it has changed since the plan was made"));
        }
        let (old, mut new) =
            (real.metadata()?, NamedTempFile::new_in(real.parent().unwrap_or(&real))?);
        new.write_all(self.after.as_bytes())?;
        // Only root may change a file's owner. Other users may only change to one of their own
        // groups.
        let _ = fchown(&new, Some(old.uid()), Some(old.gid()))
            .or_else(|_| fchown(&new, None, Some(old.gid())));
        new.as_file().set_permissions(old.permissions())?;
        new.as_file().sync_all()?;
        Ok((new, real))
    }
}

/// Writes all the new files to disk before it replaces any of the old ones.
pub fn write(edits: &[FileEdit]) -> Result<(), String> {
    let failure = |edit: &FileEdit, error: io::Error| {
        format!("cannot write {}: {error}", edit.path.display())
    };
    let staged: Result<Vec<_>, _> =
        edits.iter().map(|edit| edit.stage().map_err(|error| failure(edit, error))).collect();
    for (edit, (new, real)) in edits.iter().zip(staged?) {
        new.persist(real).map_err(|error| failure(edit, error.error))?;
    }
    Ok(())
}

/// Returns the comments, each from the first `#` in its line that is outside quotes.
pub(super) fn comments(text: &str) -> HashSet<&str> {
    let comment = |line| {
        let mut quote = None;
        let start = str::find(line, |letter| {
            match (quote, letter) {
                (None, '"' | '\'') => quote = Some(letter),
                (Some(open), _) if open == letter => quote = None,
                _ => {}
            }
            quote.is_none() && letter == '#'
        });
        str::get(line, start?..).map(str::trim_end)
    };
    text.lines().filter_map(comment).collect()
}

/// An unchanged line keeps its line ending, and a new line gets the ending of the first line.
fn with_endings_of(original: &str, plain: &str, edited: &str) -> String {
    let old: Vec<&str> = original.split_inclusive('\n').collect();
    let ending = |line: Option<&&str>| {
        Some(if line.filter(|line| line.ends_with('\n'))?.ends_with("\r\n") {
            "\r\n"
        } else {
            "\n"
        })
    };
    let usual = ending(old.first()).unwrap_or("\n");
    let (mut text, mut last) = (String::new(), "");
    for change in TextDiff::from_lines(plain, edited)
        .iter_all_changes()
        .filter(|it| it.tag() != ChangeTag::Delete)
    {
        text.extend([last, change.value().trim_end_matches('\n')]);
        last = ending(change.old_index().and_then(|at| old.get(at))).unwrap_or(usual);
    }
    text + if original.ends_with('\n') { last } else { "" }
}

//! A loaded input text, and a range of it.

use std::fmt;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use super::{InputError, inputs, privacy, vault};
use crate::limits::{self, FILE_VALUES};

/// The text of an inventory, playbook, template or command-line value.
pub struct Source {
    name: String,
    text: String,
    is_secret: bool,
}

impl Source {
    pub fn new(name: impl Into<String>, text: &str) -> Arc<Self> {
        Self::with_secrecy(name.into(), text, false)
    }

    /// Reads a file, and decrypts it if it is vaulted. A vaulted file is secret, and so is a
    /// private file outside the project.
    pub fn read(path: &Path) -> Result<Arc<Self>, InputError> {
        let name = path.display().to_string();
        let bytes = inputs::read(path).map_err(|error| inputs::unreadable(&name, &error))?;
        let source = Self::decode(name, &bytes, privacy::note_file(path))?;
        if !vault::is_vaulted(&source.text) {
            return Ok(source);
        }
        let header = source.span(0..vault::MARK.len());
        let opened = vault::open(&source.text).map_err(|error| error.at(&header))?;
        Self::decode(source.name.clone(), &opened, true)
    }

    /// Like `read`, for a path that a search has made absolute. Messages show its short form.
    pub fn read_found(path: &Path) -> Result<Arc<Self>, InputError> {
        Self::read(inputs::short(path))
    }

    pub fn decode(name: String, bytes: &[u8], is_secret: bool) -> Result<Arc<Self>, InputError> {
        match std::str::from_utf8(bytes) {
            Ok(text) => Ok(Self::with_secrecy(name, text, is_secret)),
            Err(error) => {
                let line = bytes[..error.valid_up_to()].split(|byte| *byte == b'\n').count();
                Err(InputError::new(format!("{name}:{line}: the file is not UTF-8 text"))
                    .hint("save it as UTF-8; UTF-16 and Windows code pages are not supported"))
            }
        }
    }

    fn with_secrecy(name: String, text: &str, is_secret: bool) -> Arc<Self> {
        let text = text.strip_prefix('\u{feff}').unwrap_or(text).to_owned();
        Arc::new(Self { name, text, is_secret })
    }

    /// Returns a source with this one's name and secrecy.
    pub fn with_text(&self, text: &str) -> Arc<Self> {
        Self::with_secrecy(self.name.clone(), text, self.is_secret)
    }

    /// Whether the source is built into the program.
    pub fn is_shipped(&self) -> bool {
        self.name.starts_with("(shipped)")
    }

    /// Whether the source is vaulted or private, so that none of its values may be shown.
    pub fn is_secret(&self) -> bool {
        self.is_secret
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// Limits the memory that parsing needs, for a format in which each value comes with one of
    /// `marks`.
    pub fn check_values(self: &Arc<Self>, marks: &[u8]) -> Result<(), InputError> {
        if self.text.len() <= FILE_VALUES {
            return Ok(());
        }
        let mut found = self.text.bytes().enumerate().filter(|(_, byte)| marks.contains(byte));
        found
            .nth(FILE_VALUES)
            .map_or(Ok(()), |(at, _)| Err(self.span(at..at + 1).too_many_values()))
    }

    /// The range is clamped to whole characters of the text, so a span can always be shown.
    pub fn span(self: &Arc<Self>, range: Range<usize>) -> Span {
        let floor = |at: usize| {
            (0..=at.min(self.text.len())).rfind(|at| self.text.is_char_boundary(*at)).unwrap_or(0)
        };
        let start = floor(range.start);
        Span { source: Arc::clone(self), range: start..floor(range.end).max(start) }
    }

    pub fn whole(self: &Arc<Self>) -> Span {
        self.span(0..self.text.len())
    }
}

/// A location in a source. It displays as `file:line`.
#[derive(Clone)]
pub struct Span {
    source: Arc<Source>,
    range: Range<usize>,
}

impl Span {
    pub fn source(&self) -> &Arc<Source> {
        &self.source
    }

    pub fn range(&self) -> Range<usize> {
        self.range.clone()
    }

    pub fn text(&self) -> &str {
        &self.source.text[self.range()]
    }

    pub fn line(&self) -> usize {
        self.source.text[..self.range.start].matches('\n').count() + 1
    }

    /// Narrows the span to the first occurrence of `part`. If there is none, for example because of
    /// quoting, the span is unchanged.
    pub fn narrow_to(&self, part: &str) -> Self {
        match self.text().find(part) {
            Some(at) if !part.is_empty() => {
                let start = self.range.start + at;
                self.source.span(start..start + part.len())
            }
            _ => self.clone(),
        }
    }

    /// Returns a span with the same file name and line number, but none of the text.
    pub fn concealed(&self) -> Self {
        let lines = "\n".repeat(self.line() - 1);
        Source::with_secrecy(self.source().name.clone(), &lines, true)
            .span(lines.len()..lines.len())
    }

    pub(super) fn too_many_values(&self) -> InputError {
        let limit = limits::count(FILE_VALUES);
        self.error(format!("at this point the file exceeds the limit of {limit} values"))
            .hint("split it into smaller files")
    }

    pub fn error(&self, message: impl Into<String>) -> InputError {
        InputError::new(message).at(self)
    }
}

impl PartialEq for Span {
    fn eq(&self, other: &Self) -> bool {
        self.range == other.range && Arc::ptr_eq(&self.source, &other.source)
    }
}

impl fmt::Display for Span {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}:{}", self.source.name, self.line())
    }
}

impl fmt::Debug for Span {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}

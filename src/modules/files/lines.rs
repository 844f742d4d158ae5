//! A file as lines of bytes, so that an edit leaves all other lines exactly as they are.

use fancy_regex::Regex;

use crate::host::Halt;
use crate::host::files::RemotePath;
use crate::modules::Args;
use crate::render::jinja::python_regex;
use crate::source::InputError;

/// Each line keeps its ending.
pub fn split(bytes: &[u8]) -> Vec<&[u8]> {
    bytes.split_inclusive(|byte| *byte == b'\n').collect()
}

/// Joins lines, and adds a line ending to any that lacks one, except the last.
pub fn join(lines: &[&[u8]]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for line in lines {
        if bytes.last().is_some_and(|last| *last != b'\n') {
            bytes.push(b'\n');
        }
        bytes.extend_from_slice(line);
    }
    bytes
}

/// Whether a line is this text, whatever its ending.
pub fn is(line: &[u8], text: &str) -> bool {
    let ending = line.strip_prefix(text.as_bytes());
    ending.is_some_and(|ending| ending.iter().all(|byte| b"\r\n".contains(byte)))
}

pub fn matches(regex: &Regex, line: &[u8]) -> Result<bool, Halt> {
    regex.is_match(&*String::from_utf8_lossy(line)).map_err(backtrack_limit_error)
}

pub fn backtrack_limit_error(_: fancy_regex::Error) -> Halt {
    Halt::Refuse("the regular expression exceeds the backtracking limit on this file".into())
}

/// Returns the index of the last line that passes a test, or of the first if `first` is set.
pub fn position(
    lines: &[&[u8]],
    first: bool,
    test: impl Fn(&[u8]) -> Result<bool, Halt>,
) -> Result<Option<usize>, Halt> {
    let mut passing = (lines.iter().enumerate())
        .filter_map(|(at, line)| test(line).map(|passes| passes.then_some(at)).transpose());
    if first { passing.next() } else { passing.next_back() }.transpose()
}

pub fn regex_argument(args: &Args<'_>, name: &str) -> Result<Option<Regex>, InputError> {
    args.text(name).map(python_regex).transpose().map_err(|why| args.error(name, why))
}

pub fn missing(path: &RemotePath) -> Halt {
    Halt::Fail(format!("{path} does not exist; set `create: true` to create it"))
}

/// Where new lines go.
pub enum Anchor {
    Start,
    End,
    After(Regex),
    Before(Regex),
}

impl Anchor {
    pub fn from_args(args: &Args<'_>) -> Result<Self, InputError> {
        args.at_most_one(&["insertafter", "insertbefore"])?;
        Ok(match (args.text("insertafter"), args.text("insertbefore")) {
            (Some("BOF"), _) | (_, Some("BOF")) => Self::Start,
            (Some("EOF" | ""), _) | (_, Some("")) => Self::End,
            _ => (regex_argument(args, "insertafter")?.map(Self::After))
                .or(regex_argument(args, "insertbefore")?.map(Self::Before))
                .unwrap_or(Self::End),
        })
    }

    /// Returns the index at which to insert. If the pattern matches nothing, that is the end.
    pub fn index(&self, lines: &[&[u8]], first: bool) -> Result<usize, Halt> {
        let (regex, is_after) = match self {
            Self::Start => return Ok(0),
            Self::End => return Ok(lines.len()),
            Self::After(regex) => (regex, true),
            Self::Before(regex) => (regex, false),
        };
        let at = position(lines, first, |line| matches(regex, line))?;
        Ok(at.map_or(lines.len(), |at| at + usize::from(is_after)))
    }
}

//! A line of `/etc/fstab`, or of the kernel's mount table, which has the same form.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The characters that would end a field, with their escapes. The backslash is first, so it is
/// escaped first.
const ESCAPES: [(&str, &str); 4] =
    [("\\", "\\134"), (" ", "\\040"), ("\t", "\\011"), ("\n", "\\012")];

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub source: String,
    pub point: String,
    pub kind: String,
    /// The options may contain a password.
    #[serde(skip)]
    pub options: String,
    pub dump: u32,
    pub pass: u32,
}

impl Entry {
    /// Returns the password of an SMB share, which `mount.cifs` also takes from `PASSWD`, and the
    /// other options.
    pub fn split_password(&self) -> Option<(&str, String)> {
        // Inside a password, two commas mean one literal comma.
        if !matches!(&*self.kind, "cifs" | "smb3") || self.options.contains(",,") {
            return None;
        }
        fn password(option: &str) -> Option<&str> {
            option.strip_prefix("password=").or(option.strip_prefix("pass="))
        }
        let others = self.options.split(',').filter(|option| password(option).is_none());
        let others: Vec<&str> = others.collect();
        let given = self.options.split(',').find_map(password).filter(|it| !it.is_empty())?;
        Some((given, if others.is_empty() { "defaults".into() } else { others.join(",") }))
    }

    /// Returns `None` for a comment, or for a line with too few fields.
    pub fn parse(line: &str) -> Option<Self> {
        let words = line.split_ascii_whitespace().take_while(|word| !word.starts_with('#'));
        let mut fields = words.map(unescape);
        let (source, point, kind) = (fields.next()?, fields.next()?, fields.next()?);
        let options = fields.next().unwrap_or_else(|| "defaults".into());
        let mut number = || fields.next().and_then(|field| field.parse().ok()).unwrap_or(0);
        Some(Self { source, point, kind, options, dump: number(), pass: number() })
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for field in [&self.source, &self.point, &self.kind, &self.options] {
            write!(out, "{} ", escape(field))?;
        }
        write!(out, "{} {}", self.dump, self.pass)
    }
}

pub fn escape(text: &str) -> String {
    ESCAPES.iter().fold(text.to_owned(), |text, (plain, escaped)| text.replace(plain, escaped))
}

pub fn unescape(field: &str) -> String {
    ESCAPES
        .iter()
        .rev()
        .fold(field.to_owned(), |text, (plain, escaped)| text.replace(escaped, plain))
}

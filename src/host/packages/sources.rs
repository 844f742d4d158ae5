//! apt's sources, in both the one-line and the deb822 format.
//!
//! If two entries name one repository with different keyrings or options of trust, apt reads no
//! source at all. So whatever adds an entry must look at the others first.

use std::collections::BTreeMap;
use std::ops::Range;

use percent_encoding::percent_decode_str;

use crate::host::files::{Follow, RemotePath};
use crate::host::{Halt, View};

pub const FOLDER: &str = "/etc/apt/sources.list.d";
pub const MAIN_FILE: &str = "/etc/apt/sources.list";

/// The options that hold for a whole repository, on which all of its entries must agree.
const SHARED_OPTIONS: [&str; 11] = [
    "signed-by",
    "trusted",
    "allow-insecure",
    "allow-weak",
    "allow-downgrade-to-insecure",
    "check-valid-until",
    "valid-until-min",
    "valid-until-max",
    "check-date",
    "date-max-future",
    "inrelease-path",
];

/// One suite at one URI. A deb822 stanza may stand for several.
#[derive(Debug, Clone, PartialEq)]
pub struct Entry {
    /// `deb` or `deb-src`.
    pub kind: String,
    pub uri: String,
    pub suite: String,
    pub components: Vec<String>,
    /// By their names in the one-line format. A list has commas between its items.
    options: BTreeMap<String, String>,
    /// Its line or stanza in the file's text.
    span: Range<usize>,
}

impl Entry {
    /// Reads the one-line format. Returns `None` for a comment, or a line that apt could not read.
    pub fn parse(line: &str) -> Option<Self> {
        let (kind, rest) = line.split('#').next()?.trim().split_once(char::is_whitespace)?;
        let (options, rest) = match rest.trim_start().strip_prefix('[') {
            Some(rest) => rest.split_once(']')?,
            None => ("", rest),
        };
        let options = options.split_whitespace().filter_map(|option| option.split_once('='));
        let mut words = rest.split_whitespace().map(|word| word.replace('"', ""));
        let entry = Self {
            kind: ["deb", "deb-src"].contains(&kind).then(|| kind.to_owned())?,
            uri: words.next().filter(|uri| uri.contains(':'))?,
            suite: words.next()?,
            components: words.collect(),
            options: options.map(|(name, value)| (name.into(), value.replace('"', ""))).collect(),
            span: 0..0,
        };
        // A flat repository has no components, and any other has some.
        (entry.suite.ends_with('/') == entry.components.is_empty()).then_some(entry)
    }

    /// Returns the user and password in its URI, and the rest of the URI after the scheme.
    fn login_and_address(&self) -> (Option<&str>, &str) {
        let rest = self.uri.split_once(':').map_or("", |(_, rest)| rest.trim_start_matches('/'));
        let authority = rest.split('/').next().unwrap_or_default();
        match authority.rsplit_once('@') {
            Some((login, _)) => (Some(login), &rest[login.len() + 1..]),
            None => (None, rest),
        }
    }

    /// Returns its URI with no scheme, login or final slash.
    pub fn address(&self) -> &str {
        self.login_and_address().1.trim_end_matches('/')
    }

    /// Returns the folder of its `Release` file. apt tells repositories apart by that, whatever the
    /// scheme and the login.
    pub fn repository(&self) -> String {
        let dists = if self.components.is_empty() { "" } else { "dists" };
        let path = format!("{}/{dists}/{}", self.address(), self.suite);
        let path = percent_decode_str(&path).decode_utf8_lossy();
        path.split('/').filter(|part| !matches!(*part, "" | ".")).collect::<Vec<_>>().join("/")
    }

    fn shared_options(&self) -> [Option<&str>; SHARED_OPTIONS.len()] {
        SHARED_OPTIONS.map(|name| self.options.get(name).map(|it| it.trim_end_matches(',')))
    }

    pub fn conflicts_with(&self, other: &Self) -> bool {
        self.repository() == other.repository() && self.shared_options() != other.shared_options()
    }

    /// Whether apt stops at this entry once it has read `earlier`. It lets a later entry name a
    /// keyring where the earlier one named none.
    pub fn fails_after(&self, earlier: &Self) -> bool {
        let ([_, ours @ ..], [key, theirs @ ..]) =
            (self.shared_options(), earlier.shared_options());
        self.conflicts_with(earlier) && (key.is_some() || ours != theirs)
    }

    /// Whether it gives apt all the packages that `other` would.
    pub fn covers(&self, other: &Self) -> bool {
        (&self.kind, self.repository()) == (&other.kind, other.repository())
            && other.components.iter().all(|component| self.components.contains(component))
            && other.login_and_address().0.is_none_or(|it| self.login_and_address().0 == Some(it))
    }

    pub fn requires_a_signature(&self) -> bool {
        let is_on = |name| self.options.get(name).is_some_and(|value| !is_no(value));
        !["trusted", "allow-insecure", "allow-downgrade-to-insecure"].into_iter().any(is_on)
    }

    /// Returns the file that its `signed-by` names, if that names nothing else.
    pub fn keyring(&self) -> Option<RemotePath> {
        let value = self.options.get("signed-by")?.trim_end_matches(',');
        RemotePath::parse(value).ok().filter(|_| value.starts_with('/') && !value.contains(','))
    }

    /// Returns its options in the one-line format, without `signed-by` if another key is to be used.
    pub(super) fn options_text(&self, keeps_key: bool) -> String {
        let kept = self.options.iter().filter(|(name, _)| keeps_key || *name != "signed-by");
        kept.map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(" ")
    }
}

fn is_no(value: &str) -> bool {
    ["no", "false", "without", "off", "disable", "0"].contains(&value.to_lowercase().as_str())
}

pub struct SourceFile {
    pub path: RemotePath,
    /// Those that are enabled.
    pub entries: Vec<Entry>,
    pub text: String,
}

impl SourceFile {
    pub fn parse(path: RemotePath, text: String) -> Self {
        let entries = match path.as_str().ends_with(".sources") {
            true => stanzas(&text).into_iter().flat_map(|span| stanza(&text, span)).collect(),
            false => {
                let entry = |(span, line)| Some(Entry { span, ..Entry::parse(line)? });
                lines(&text).filter_map(entry).collect()
            }
        };
        Self { path, entries, text }
    }

    /// Whether apt would stop working if `entry` were added to another file, which is at `path`.
    pub fn clashes_with(&self, entry: &Entry, path: &RemotePath) -> bool {
        let is_earlier = self.path.as_str() == MAIN_FILE || self.path.as_str() < path.as_str();
        let clashes =
            |it: &Entry| if is_earlier { entry.fails_after(it) } else { it.fails_after(entry) };
        self.path != *path && self.entries.iter().any(clashes)
    }

    /// Returns its text with these entries turned off, or `None` if one of them shares its stanza
    /// with an entry that has to stay.
    pub fn without(&self, is_unwanted: impl Fn(&Entry) -> bool) -> Option<String> {
        let mut text = self.text.clone();
        for together in self.entries.chunk_by(|a, b| a.span == b.span).rev() {
            let Some(Entry { span, .. }) = together.iter().find(|it| is_unwanted(it)) else {
                continue;
            };
            if !together.iter().all(&is_unwanted) {
                return None;
            }
            let old = self.text[span.clone()].split_inclusive('\n');
            text.replace_range(span.clone(), &String::from_iter(old.flat_map(|line| ["# ", line])));
        }
        Some(text)
    }
}

fn lines(text: &str) -> impl Iterator<Item = (Range<usize>, &str)> {
    text.split_inclusive('\n').scan(0, |at, line| {
        let start = std::mem::replace(at, *at + line.len());
        Some((start..*at, line))
    })
}

fn stanzas(text: &str) -> Vec<Range<usize>> {
    let lines: Vec<_> = lines(text).collect();
    let stanzas = lines.split(|(_, line)| line.trim_matches(['\r', '\n']).is_empty());
    stanzas.filter_map(|lines| Some(lines.first()?.0.start..lines.last()?.0.end)).collect()
}

fn stanza(text: &str, span: Range<usize>) -> Vec<Entry> {
    let (mut fields, mut name) = (BTreeMap::<String, Vec<String>>::new(), String::new());
    for line in text[span.clone()].lines().filter(|line| !line.starts_with('#')) {
        let value = match line.split_once(':') {
            Some((field, value)) if !line.starts_with([' ', '\t']) => {
                name = field.trim().to_lowercase();
                value
            }
            _ => line,
        };
        fields.entry(name.clone()).or_default().extend(value.split_whitespace().map(Into::into));
    }
    let mut take = |name| fields.remove(name).unwrap_or_default();
    let [enabled, kinds, uris, suites, components] =
        ["enabled", "types", "uris", "suites", "components"].map(&mut take);
    if enabled.iter().any(|value| is_no(value)) {
        return Vec::new();
    }
    let shared = fields.into_iter().filter(|(name, _)| SHARED_OPTIONS.contains(&name.as_str()));
    let options: BTreeMap<_, _> = shared.map(|(name, words)| (name, words.join(","))).collect();
    let mut entries = Vec::new();
    for kind in &kinds {
        for uri in &uris {
            entries.extend(suites.iter().map(|suite| Entry {
                kind: kind.clone(),
                uri: uri.clone(),
                suite: suite.clone(),
                components: components.clone(),
                options: options.clone(),
                span: span.clone(),
            }));
        }
    }
    entries
}

impl View<'_> {
    /// Reads the files in `folder` that have one of these endings. A package manager ignores a name
    /// with unusual characters.
    pub fn repository_files(
        &self,
        folder: &RemotePath,
        endings: &[&str],
    ) -> Result<Vec<(RemotePath, String)>, Halt> {
        let is_read = |name: &&str| {
            endings.iter().any(|ending| name.ends_with(ending))
                && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:".contains(c))
        };
        let listed = self.list(&self.find(folder, Follow::Yes)?)?;
        let names = listed.iter().map(|found| found.path.name()).filter(is_read);
        Halt::all(names.filter_map(|name| folder.join(name).ok()).map(|it| self.with_text(it)))
    }

    fn with_text(&self, path: RemotePath) -> Result<(RemotePath, String), Halt> {
        let bytes = self.read(&path)?.1.unwrap_or_default();
        Ok((path, String::from_utf8_lossy(&bytes).into_owned()))
    }

    pub fn apt_sources(&self) -> Result<Vec<SourceFile>, Halt> {
        let main = self.with_text(RemotePath::fixed(MAIN_FILE));
        let parts = self.repository_files(&RemotePath::fixed(FOLDER), &[".list", ".sources"]);
        let files = [main?].into_iter().chain(parts?);
        Ok(files.map(|(path, text)| SourceFile::parse(path, text)).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const OURS: &str = "deb [signed-by=/k.asc] https://a.test/core:/v1/deb/ /";

    fn file(name: &'static str, text: &str) -> SourceFile {
        SourceFile::parse(RemotePath::fixed(name), text.into())
    }

    #[test]
    fn a_repository_is_recognised_however_it_is_written() {
        let ours = Entry::parse(OURS).unwrap();
        let stanza = "# A note\ntypes: deb-src\nURIs:\n https://a.test/core:/v1/deb\nSuites: /\n";
        for (name, text, conflicts) in [
            ("/a.list", "deb\t[ arch=amd64 signed-by=/k.asc ] http://a.test/core:/v1/deb /", false),
            ("/a.list", "deb [signed-by=/other.gpg] http://me:pw@a.test/core%3a/v1/deb /", true),
            ("/a.list", "deb https://a.test/core: v1/deb/ # A note", true),
            ("/a.list", "deb [signed-by=/k.asc trusted=yes] https://a.test/core:/v1/deb ./", true),
            ("/a.list", "#deb https://a.test/core:/v1/deb/ /", false),
            ("/a.list", "deb https://a.test/core:/v2/deb/ /", false),
            ("/a.sources", stanza, true),
            ("/a.sources", &format!("{stanza}Signed-By: /k.asc\r\n"), false),
            ("/a.sources", &format!("{stanza}Enabled: no\n"), false),
        ] {
            let found = file(name, text).entries.iter().any(|it| it.conflicts_with(&ours));
            assert_eq!(found, conflicts, "{text}");
        }
    }

    #[test]
    fn only_a_whole_line_or_stanza_is_turned_off() {
        let is_a = |entry: &Entry| entry.uri == "http://a";
        let list = file("/a.list", "deb http://a /\ndeb http://b /\ndeb-src http://a /");
        assert_eq!(
            list.without(is_a).unwrap(),
            "# deb http://a /\ndeb http://b /\n# deb-src http://a /"
        );
        let stanza = |uris| format!("Types: deb deb-src\nURIs: {uris}\nSuites: /\n");
        let two = file("/a.sources", &[stanza("http://a"), stanza("http://b")].join("\n"));
        assert_eq!(
            two.without(is_a).unwrap(),
            format!(
                "# Types: deb deb-src\n# URIs: http://a\n# Suites: /\n\n{}",
                stanza("http://b")
            )
        );
        assert_eq!(file("/a.sources", &stanza("http://a http://b")).without(is_a), None);
    }
}

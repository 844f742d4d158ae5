//! The secrets that a run has read, so that they are hidden wherever else they appear.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::PathBuf;

use aho_corasick::{AhoCorasick, AhoCorasickBuilder, AhoCorasickKind, MatchKind};
use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;

use super::{HIDDEN, MIN_LENGTH, hide_passwords};
use crate::source::{Node, NodeKind, privacy};

#[derive(Clone, Default)]
pub struct KnownSecrets {
    values: BTreeSet<String>,
    /// These are hidden only where they appear as whole words.
    short_values: BTreeSet<String>,
    /// The definitions that secret tasks have read, by variable name.
    read_by_secret_tasks: HashMap<String, Vec<Node>>,
    read_by_other_tasks: HashSet<String>,
    /// Files on hosts that secret tasks read or write, or that have a private file's content.
    pub files: HashSet<String>,
    /// Files on hosts that were private, or are copies of private files. Their lines are hidden,
    /// but their digests are not.
    pub private_files: HashSet<String>,
    /// Directories on hosts that other users could not enter until this run changed their mode.
    pub directories: HashSet<String>,
    /// The input files that define, or are read by, a task that has `no_log` or a private file.
    pub sources: HashSet<PathBuf>,
    /// The variables that such a task reads.
    pub private_names: HashSet<String>,
}

impl KnownSecrets {
    /// Adds a secret. Each line of it that is one long word is also added, since the lines may be
    /// indented later.
    pub fn add(&mut self, value: &str) {
        const MIN_LINE: usize = 16;
        const MIN_WORD: usize = 3;
        let value = value.trim();
        if (MIN_WORD..MIN_LENGTH).contains(&value.len()) {
            self.short_values.insert(value.to_owned());
        }
        if value.len() < MIN_LENGTH || self.values.contains(value) {
            return;
        }
        let lines = value.lines().map(str::trim);
        let words = lines.filter(|it| it.len() >= MIN_LINE && !it.contains(char::is_whitespace));
        self.values.extend(words.chain([value]).map(str::to_owned));
    }

    /// Whether the content of this file on a host is to be hidden.
    pub fn has_file(&self, path: &str) -> bool {
        let mut above = path.match_indices('/').map(|(end, _)| &path[..end]);
        self.files.contains(path)
            || self.private_files.contains(path)
            || above.any(|directory| self.directories.contains(directory))
    }

    /// Returns the secrets that a later run starts with. That run may stop before the tasks that
    /// this one has seen.
    pub fn for_next_run(self) -> Self {
        Self { read_by_other_tasks: HashSet::new(), ..self }
    }

    /// Records that a task has read this variable.
    pub fn note(&mut self, name: &str, definition: &Node, task_is_secret: bool) {
        if !task_is_secret {
            if !self.read_by_other_tasks.contains(name) {
                self.read_by_other_tasks.insert(name.to_owned());
            }
            return;
        }
        let definitions = self.read_by_secret_tasks.entry(name.to_owned()).or_default();
        if definitions.last().is_none_or(|last| last.span != definition.span) {
            definitions.push(definition.clone());
        }
    }

    /// A value that only secret tasks read is treated as a secret, unless it is a path.
    pub fn mask(&self) -> Mask {
        let in_paths = privacy::values_in_paths();
        let mut values: BTreeSet<&str> =
            self.values.iter().chain(&in_paths).map(String::as_str).collect();
        let private = self
            .read_by_secret_tasks
            .iter()
            .filter(|(name, _)| !self.read_by_other_tasks.contains(*name));
        let mut nodes: Vec<&Node> = private.flat_map(|(_, definitions)| definitions).collect();
        while let Some(node) = nodes.pop() {
            match &node.kind {
                NodeKind::Text(text) if text.contains("{{") || text.starts_with('/') => {}
                NodeKind::Text(text) if text.len() > MIN_LENGTH + 1 => {
                    values.insert(text.trim());
                }
                NodeKind::List(items) => nodes.extend(items.iter()),
                NodeKind::Map(entries) => nodes.extend(entries.iter().map(|entry| &entry.value)),
                _ => {}
            }
        }
        let spellings = values.into_iter().filter(|it| it.len() >= MIN_LENGTH).flat_map(spellings);
        let (mut search, words) = (searcher(), searcher().build(&self.short_values));
        search.ascii_case_insensitive(true);
        Mask { values: search.build(spellings).ok(), words: words.ok() }
    }
}

/// Returns a builder for a search that prefers the longest secret. The default automaton would take
/// the square of a repetitive secret's length to build.
pub fn searcher() -> AhoCorasickBuilder {
    let mut builder = AhoCorasick::builder();
    builder.match_kind(MatchKind::LeftmostLongest).kind(Some(AhoCorasickKind::ContiguousNFA));
    builder
}

/// Returns the forms that a value can take: unchanged, quoted for JSON, a shell or a URL, and in
/// Base64 at each of the three possible offsets.
fn spellings(value: &str) -> Vec<String> {
    let quoted = serde_json::Value::from(value).to_string();
    let in_base64 = |offset: usize| {
        let padded = [&[0; 2][..offset], value.as_bytes()].concat();
        let encoded = BASE64_STANDARD_NO_PAD.encode(&padded);
        encoded.get((offset * 4).div_ceil(3)..padded.len() * 4 / 3).map(str::to_owned)
    };
    let plain = [value, quoted.get(1..quoted.len() - 1).unwrap_or(value)].map(str::to_owned);
    let in_url = |kept: &[u8]| {
        let spelt = |byte: u8| match byte.is_ascii_alphanumeric() || kept.contains(&byte) {
            true => char::from(byte).to_string(),
            false => format!("%{byte:02X}"),
        };
        value.bytes().map(spelt).collect()
    };
    let in_shell = [r"'\''", r#"'"'"'"#].map(|quote| value.replace('\'', quote));
    let others = [in_url(b"-._~"), in_url(b"-._~/")].into_iter().chain(in_shell);
    let others = others.filter(|spelling| spelling != value);
    plain.into_iter().chain(others).chain((0..3).filter_map(in_base64)).collect()
}

/// Removes known secrets, and anything with the shape of a secret, from text. If a searcher could
/// not be built, all text is hidden.
pub struct Mask {
    values: Option<AhoCorasick>,
    words: Option<AhoCorasick>,
}

impl Mask {
    pub fn of<'a>(values: impl IntoIterator<Item = &'a String>) -> Self {
        let mut known = KnownSecrets::default();
        values.into_iter().for_each(|value| known.add(value));
        known.mask()
    }

    /// Like `apply`, but also hides short secrets. Use it only for file content and program output:
    /// in a name or a path that the reader knows, the gap would reveal the secret.
    pub fn apply_to_content(&self, text: &str) -> String {
        let (text, mut shown) = (self.apply(text), String::new());
        let Some(words) = &self.words else { return HIDDEN.into() };
        words.replace_all_with(&text, &mut shown, |found, word, shown| {
            let is_inside = text[..found.start()].ends_with(char::is_alphanumeric)
                || text[found.end()..].starts_with(char::is_alphanumeric);
            shown.push_str(if is_inside { word } else { HIDDEN });
            true
        });
        shown
    }

    pub fn apply(&self, text: &str) -> String {
        hide_passwords(&self.without_values(text)).into_owned()
    }

    /// Hides only the known secrets.
    pub fn without_values(&self, text: &str) -> String {
        let Some(secrets) = &self.values else { return HIDDEN.into() };
        let mut shown = String::new();
        secrets.replace_all_with(text, &mut shown, |found, value, shown| {
            // A gap in `postgresql` would reveal that the password is `postgres`.
            let is_letter = |letter: char| letter.is_ascii_lowercase();
            let is_part_of_a_word = value.len() <= 10
                && value.chars().all(is_letter)
                && (text[..found.start()].ends_with(is_letter)
                    && !text[..found.start() - 1].ends_with(['\\', '-'])
                    || text[found.end()..].starts_with(is_letter));
            shown.push_str(if is_part_of_a_word { value } else { HIDDEN });
            true
        });
        shown
    }

    pub fn finds_a_value_in(&self, bytes: &[u8]) -> bool {
        self.values.as_ref().is_none_or(|secrets| secrets.is_match(bytes))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::secrets::secrets_in;
    use crate::source::{Source, yaml};

    fn node(text: &str) -> Node {
        yaml::parse(&Source::new("vars", text)).unwrap()
    }

    #[test]
    fn a_secret_is_found_by_its_key_its_url_or_its_readers() {
        let definitions = [
            ("registries", node("[{user: robot-one, password: 'in\"ner-1'}]"), false),
            ("proxy", node("http://me:from-url@proxy.test"), false),
            ("licence", node("only-in-secret"), true),
            ("service", node("postgresql"), true),
            ("service", node("postgresql"), false),
        ];
        let mut known = KnownSecrets::default();
        for (name, node, secret) in &definitions {
            known.note(name, node, *secret);
            secrets_in(&node.to_value(), false).iter().for_each(|it| known.add(it));
        }
        let text = r#"robot-one in"ner-1 in\"ner-1 from-url only-in-secret postgresql"#;
        let shown = "robot-one (secret) (secret) (secret) (secret) postgresql";
        assert_eq!(known.mask().apply(text), shown);
    }

    #[test]
    fn a_secret_is_found_quoted_in_capitals_and_line_by_line() {
        let mut known = KnownSecrets::default();
        known.add("it's a/b");
        known.add("first-long-line-of-it\nsecond-long-line-of-it");
        for text in ["IT'S A/B", "it%27s%20a/b", r"it'\''s a/b", "second-long-line-of-it"] {
            assert_eq!(known.mask().apply(text), HIDDEN);
        }
    }

    #[test]
    fn a_short_secret_is_hidden_as_a_whole_word() {
        let shown = Mask::of([&"x7q".to_owned()]).apply_to_content("pin x7q, and ax7q");
        assert_eq!(shown, "pin (secret), and ax7q");
    }

    #[test]
    fn a_secret_is_found_anywhere_in_base64() {
        let mut known = KnownSecrets::default();
        known.add("open sesame");
        for text in ["open sesame", "a:open sesame!", "ab:open sesame", "abc:open sesame\n"] {
            let shown = known.mask().apply(&BASE64_STANDARD_NO_PAD.encode(text));
            assert!(shown.replace(HIDDEN, "").len() <= 8, "{text}: {shown}");
        }
    }
}

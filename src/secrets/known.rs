//! The secrets that a run has met, so that they are hidden wherever else they turn up.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::PathBuf;

use aho_corasick::{AhoCorasick, MatchKind};
use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;

use super::patterns::url_passwords;
use super::{HIDDEN, hide_passwords, is_secret_name};
use crate::source::{Node, NodeKind, vault};

/// Hiding a shorter text everywhere would garble a report, and so give the text away.
const MIN_LENGTH: usize = 6;

#[derive(Default)]
pub struct Known {
    values: BTreeSet<String>,
    /// By name: the definitions that secret tasks have read.
    read_in_secret: HashMap<String, Vec<Node>>,
    read_in_the_open: HashSet<String>,
    /// Each definition that has been searched, as its text's address and its place in that.
    searched: HashSet<(usize, usize)>,
    /// Files on hosts that secret tasks read or write.
    pub files: HashSet<String>,
    /// The inputs that define, or are read by, a task with `no_log` or with a private file.
    pub sources: HashSet<PathBuf>,
    /// The variables that such a task reads.
    pub private_names: HashSet<String>,
}

impl Known {
    pub fn add(&mut self, value: &str) {
        if value.trim().len() >= MIN_LENGTH {
            self.values.insert(value.trim().to_owned());
        }
    }

    /// A task has read this variable.
    pub fn note(&mut self, name: &str, definition: &Node, task_is_secret: bool) {
        let span = &definition.span;
        if self.searched.insert((span.source().text().as_ptr().addr(), span.range().start)) {
            self.search(definition, is_secret_name(name));
        }
        if !task_is_secret {
            if !self.read_in_the_open.contains(name) {
                self.read_in_the_open.insert(name.to_owned());
            }
            return;
        }
        let definitions = self.read_in_secret.entry(name.to_owned()).or_default();
        if definitions.last().is_none_or(|last| last.span != *span) {
            definitions.push(definition.clone());
        }
    }

    fn search(&mut self, node: &Node, is_secret: bool) {
        match &node.kind {
            NodeKind::Text(text) if is_secret => self.add(text),
            NodeKind::Vaulted(sealed) => {
                vault::open_text(sealed).iter().for_each(|it| self.add(it))
            }
            NodeKind::Text(text) => url_passwords(text).for_each(|password| self.add(password)),
            NodeKind::List(items) => items.iter().for_each(|item| self.search(item, is_secret)),
            NodeKind::Map(entries) => {
                entries.iter().for_each(|it| self.search(&it.value, is_secret_name(&it.key)))
            }
            _ => {}
        }
    }

    /// A value that only secret tasks read is taken for a secret, unless it is a path.
    pub fn mask(&self) -> Mask {
        let mut values: BTreeSet<&str> = self.values.iter().map(String::as_str).collect();
        let private =
            self.read_in_secret.iter().filter(|(name, _)| !self.read_in_the_open.contains(*name));
        let mut nodes: Vec<&Node> = private.flat_map(|(_, definitions)| definitions).collect();
        while let Some(node) = nodes.pop() {
            match &node.kind {
                NodeKind::Text(text) if text.len() > MIN_LENGTH + 1 && !text.starts_with('/') => {
                    values.insert(text.trim());
                }
                NodeKind::List(items) => nodes.extend(items.iter()),
                NodeKind::Map(entries) => nodes.extend(entries.iter().map(|entry| &entry.value)),
                _ => {}
            }
        }
        let literal = values.into_iter().filter(|it| it.len() >= MIN_LENGTH && !it.contains("{{"));
        let spellings = literal.flat_map(spellings);
        Mask(AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(spellings).ok())
    }
}

/// A value as it is, quoted, and at each of the three offsets that it can have within Base64.
fn spellings(value: &str) -> Vec<String> {
    let quoted = serde_json::Value::from(value).to_string();
    let in_base64 = |offset: usize| {
        let padded = [&[0; 2][..offset], value.as_bytes()].concat();
        let encoded = BASE64_STANDARD_NO_PAD.encode(&padded);
        encoded.get((offset * 4).div_ceil(3)..padded.len() * 4 / 3).map(str::to_owned)
    };
    let plain = [value, quoted.get(1..quoted.len() - 1).unwrap_or(value)].map(str::to_owned);
    plain.into_iter().chain((0..3).filter_map(in_base64)).collect()
}

/// Takes the known secrets, and those of a known shape, out of text. `None` hides all.
pub struct Mask(Option<AhoCorasick>);

impl Mask {
    pub fn apply(&self, text: &str) -> String {
        let Some(secrets) = &self.0 else { return HIDDEN.into() };
        let mut shown = String::new();
        secrets.replace_all_with(text, &mut shown, |_, _, shown| {
            shown.push_str(HIDDEN);
            true
        });
        hide_passwords(&shown).into_owned()
    }

    pub fn finds_a_value_in(&self, bytes: &[u8]) -> bool {
        self.0.as_ref().is_none_or(|secrets| secrets.is_match(bytes))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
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
        let mut known = Known::default();
        definitions.iter().for_each(|(name, node, secret)| known.note(name, node, *secret));
        let text = r#"robot-one in"ner-1 in\"ner-1 from-url only-in-secret postgresql"#;
        let shown = "robot-one (secret) (secret) (secret) (secret) postgresql";
        assert_eq!(known.mask().apply(text), shown);
    }

    #[test]
    fn a_secret_is_found_anywhere_in_base64() {
        let mut known = Known::default();
        known.add("open sesame");
        for text in ["open sesame", "a:open sesame!", "ab:open sesame", "abc:open sesame\n"] {
            let shown = known.mask().apply(&BASE64_STANDARD_NO_PAD.encode(text));
            assert!(shown.replace(HIDDEN, "").len() <= 8, "{text}: {shown}");
        }
    }
}

//! Records the secrets that a render reads, and decides whether its result is a secret.

use aho_corasick::AhoCorasick;
use serde_json::Value;

use super::Renderer;
use super::context::Context;
use super::jinja::{self, Syntax};
use crate::secrets::{
    MIN_LENGTH, Mask, contains_private_key, is_secret_name, searcher, secrets_in,
};

impl Renderer {
    /// Runs a render, and also returns whether that render alone read a secret.
    pub fn watching_for_secrets<T>(&self, render: impl FnOnce() -> T) -> (T, bool) {
        let was_secret = std::mem::take(&mut self.reads().secret);
        let rendered = render();
        let mut reads = self.reads();
        let is_secret = reads.secret;
        reads.secret |= was_secret;
        (rendered, is_secret)
    }

    /// Records the secrets in a variable that was read. `is_secret` is true if its name or its file
    /// makes the whole value a secret.
    pub(super) fn note_secrets_in(&self, value: &Value, is_secret: bool) {
        let found = secrets_in(value, is_secret);
        if found.is_empty() {
            return;
        }
        self.variables.secrets_met().extend(found.iter().cloned());
        let mut reads = self.reads();
        // Masking is unreliable for a short secret or a private key, so the whole task is hidden
        // instead.
        reads.secret |=
            is_secret || found.iter().any(|it| it.len() < MIN_LENGTH || contains_private_key(it));
        reads.secrets.extend(found);
    }

    /// Records that a task sends a secret file unchanged. A small file is also masked in other
    /// tasks.
    pub fn note_secret_file(&self, text: Option<&str>) {
        const MASKED_BYTES: usize = 4096;
        self.reads().secret = true;
        self.note_secrets_in(&text.filter(|text| text.len() <= MASKED_BYTES).into(), true);
    }

    /// Hides the task if it extracts a secret from a larger value, or hashes such a value.
    pub(super) fn note_use_of_secrets(&self, source: &str, syntax: Syntax) {
        let mut reads = self.reads();
        let is_key = |word: &str| !word.contains([' ', '/', '=', '\\']) && is_secret_name(word);
        if !reads.secret && !reads.secrets.is_empty() {
            reads.secret = jinja::mentions(source, syntax, |it| {
                ["hash", "md5", "sha1", "checksum"].contains(&it) || is_key(it)
            });
        }
    }

    /// Hides the task if the template transforms a secret. A secret that is passed on unchanged is
    /// masked, but a template can give it any other form. So the template is rendered again with
    /// decoys. If the two results still differ after masking, part of the secret is visible.
    pub(super) fn note_transformed_secrets<T: Clone + Into<Value>>(
        &self,
        context: &Context,
        result: &T,
        render: impl FnOnce(minijinja::Value) -> Option<T>,
    ) {
        let lookups = match &*self.reads() {
            reads if reads.secret || reads.secrets.is_empty() => return,
            reads => reads.lookups,
        };
        let is_masked_whole = self.decoys().is_some_and(|decoys| {
            let other = render(context.with_decoys(&decoys).as_value());
            other.is_some_and(|other| decoys.look_alike(result.clone().into(), other.into()))
        });
        let mut reads = self.reads();
        reads.secret |= !is_masked_whole;
        reads.lookups = lookups;
    }
}

/// A replacement of the same shape for each secret.
pub(super) struct Decoys {
    secrets: Vec<String>,
    decoys: Vec<String>,
    search: AhoCorasick,
}

impl Decoys {
    pub(super) fn of(secrets: Vec<String>) -> Option<Self> {
        let search = searcher().build(&secrets);
        Some(Self {
            decoys: secrets.iter().map(|it| decoy(it)).collect(),
            secrets,
            search: search.ok()?,
        })
    }

    pub(super) fn substitute(&self, value: Value) -> Value {
        let swapped = |text: &str| self.search.replace_all(text, &self.decoys);
        match value {
            Value::String(text) => swapped(&text).into(),
            Value::Number(number) if self.secrets.contains(&number.to_string()) => {
                swapped(&number.to_string()).parse().unwrap_or_default()
            }
            Value::Array(items) => items.into_iter().map(|it| self.substitute(it)).collect(),
            Value::Object(map) => {
                map.into_iter().map(|(key, it)| (swapped(&key), self.substitute(it))).collect()
            }
            other => other,
        }
    }

    fn look_alike(&self, real: Value, other: Value) -> bool {
        // Most templates leave a secret unchanged, and that is cheap to check.
        if real == other || self.substitute(real.clone()) == other {
            return true;
        }
        let mask = Mask::of(self.secrets.iter().chain(&self.decoys));
        mask.without_values(&jinja::to_text(&real)) == mask.without_values(&jinja::to_text(&other))
    }
}

/// The first and last characters are kept, because Base64 mixes them with their neighbours.
fn decoy(secret: &str) -> String {
    let next = |(at, letter): (usize, char)| match letter {
        _ if at == 0 || at + letter.len_utf8() == secret.len() => letter,
        '9' => '0',
        'z' => 'a',
        'Z' => 'A',
        _ if letter.is_alphanumeric() => char::from_u32(u32::from(letter) + 1).unwrap_or('a'),
        _ => letter,
    };
    secret.char_indices().map(next).collect()
}

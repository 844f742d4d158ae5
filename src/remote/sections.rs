//! A reply that contains several files, each printed using only shell builtins.

use std::collections::HashMap;

use super::Script;
use crate::sh;

/// Defines `section NAME`, and `show FILE...`, which prints each readable file as a section.
pub fn prelude() -> Script {
    sh!(r#"section() { printf '\036%s\n' "$1"; }
show() { for file; do [ -r "$file" ] || continue; section "$file"
while IFS= read -r line || [ -n "$line" ]; do printf '%s\n' "$line"; done <"$file"; done; }
"#)
}

pub struct Sections<'a>(HashMap<&'a str, &'a str>);

impl<'a> Sections<'a> {
    pub fn new(text: &'a str) -> Self {
        Self(text.split('\u{1e}').filter_map(|section| section.split_once('\n')).collect())
    }

    pub fn get(&self, name: &str) -> Option<&'a str> {
        self.0.get(name).map(|text| text.trim())
    }

    /// Returns each section's name and text, in no order.
    pub fn all(&self) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.0.iter().map(|(name, text)| (*name, text.trim()))
    }

    /// Returns an empty string if the section is missing.
    pub fn text(&self, name: &str) -> &'a str {
        self.get(name).unwrap_or_default()
    }
}

/// Returns a value, without its quotes, from a file of `KEY=value` lines.
pub fn setting<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    let value = text.lines().find_map(|line| line.trim().strip_prefix(key)?.strip_prefix('='))?;
    Some(value.trim().trim_matches(['"', '\'']))
}

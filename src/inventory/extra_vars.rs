//! The variables from `-e`, which override all others.

use std::path::Path;
use std::sync::Arc;

use super::{Variables, is_variable_name, split_key_values};
use crate::source::{Entry, InputError, InputErrors, Node, Source, toml, yaml};

const FORMS: &str = "write -e name=value, -e '{\"name\": 1}' or -e @file";

#[derive(Debug, Clone, Default)]
pub struct ExtraVars(pub(super) Variables);

impl ExtraVars {
    /// Returns these variables, overridden by those in a JSON map.
    pub fn with(&self, json: &str) -> Result<Self, InputError> {
        let mut variables = self.clone();
        variables.add_map(&yaml::parse(&Source::new("-e", json))?)?;
        Ok(variables)
    }

    /// A later argument overrides an earlier one.
    pub fn parse(arguments: &[String]) -> Result<Self, InputErrors> {
        let mut variables = Self::default();
        let mut errors = InputErrors::default();
        for argument in arguments {
            let source = Source::new("-e", argument);
            let added = if let Some(path) = argument.strip_prefix('@') {
                read_file(Path::new(path), &source).and_then(|file| variables.add_map(&file))
            } else if argument.trim_start().starts_with(['{', '[']) {
                yaml::parse(&source).and_then(|document| variables.add_map(&document))
            } else {
                variables.add_pairs(&source)
            };
            errors.keep(added);
        }
        errors.or(variables)
    }

    pub fn get(&self, name: &str) -> Option<&Node> {
        self.entry(name).map(|entry| &entry.value)
    }

    pub(super) fn entry(&self, name: &str) -> Option<&Entry> {
        self.0.get(name)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    fn add_map(&mut self, document: &Node) -> Result<(), InputError> {
        let entries = document.map("extra variables").map_err(|error| error.hint(FORMS))?;
        for entry in entries {
            // YAML reads `{a:1}` and `{a=1}` as a key with no value.
            if entry.value.is_null() && entry.key.contains([':', '=']) {
                let error = entry.key_span.error("this is a name without a value");
                return Err(error.hint("put a colon and a space after the name: {name: value}"));
            }
            self.0.insert(entry.key.clone(), entry.clone());
        }
        Ok(())
    }

    fn add_pairs(&mut self, source: &Arc<Source>) -> Result<(), InputError> {
        let words = split_key_values(source.text())
            .map_err(|problem| source.whole().error(problem).hint(FORMS))?;
        let alone = words.len() == 1;
        for word in words {
            let span = source.span(word.range);
            let (problem, hint) = match word.pair {
                Some((name, value)) if is_variable_name(&name) => {
                    let (key_span, value) = (span.narrow_to(&name), Node::from_text(&value, span));
                    self.0.insert(name.clone(), Entry { key: name, key_span, value });
                    continue;
                }
                Some(_) => (
                    "this does not start with a valid variable name",
                    "a name consists of letters, digits and `_`, and cannot start with a digit",
                ),
                None if alone => ("this is not a `name=value` pair", FORMS),
                None => (
                    "this is not a `name=value` pair",
                    "remove any spaces around `=`, and quote a value with spaces: -e \
                     'name=\"a b\"'",
                ),
            };
            return Err(span.error(problem).hint(hint));
        }
        Ok(())
    }
}

fn read_file(path: &Path, argument: &Arc<Source>) -> Result<Node, InputError> {
    let file = Source::read(path).map_err(|error| error.at(&argument.whole()))?;
    if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml")) {
        toml::parse(&file)
    } else {
        // JSON is YAML too.
        yaml::parse(&file)
    }
}

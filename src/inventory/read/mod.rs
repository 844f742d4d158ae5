//! A reader for each format of inventory, and the choice between them.

mod dotted;
mod ini;
pub mod program;
mod toml;
mod yaml;

use std::path::Path;
use std::sync::Arc;

use super::GroupId;
use super::builder::Builder;
use crate::source::privacy::Privacy;
use crate::source::{InputError, Source};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Format {
    Toml,
    Yaml,
    Ini,
}

impl Format {
    /// Ansible tries one reader after another. Choosing by the first line gives the same result,
    /// and reports the error from the right reader.
    pub fn of(source: &Source) -> Self {
        let extension = Path::new(source.name()).extension().unwrap_or_default();
        let first = content(source).next().unwrap_or_default();
        let mut words = first.split_whitespace();
        let is_key = words.next().is_some_and(|word| word.ends_with(':') && !word.ends_with("::"));
        let looks_like_yaml = is_key
            || words.next() == Some(":") && !first.starts_with('[')
            || ["---", "{", "%YAML", "- "].iter().any(|start| first.starts_with(start));
        match extension.to_ascii_lowercase().to_str() {
            Some("toml") => Self::Toml,
            _ if looks_like_yaml => Self::Yaml,
            Some("yml" | "yaml" | "json") if !content(source).any(|it| it.starts_with('[')) => {
                Self::Yaml
            }
            _ => Self::Ini,
        }
    }
}

/// Whether a file has nothing but comments.
pub fn is_blank(source: &Source) -> bool {
    content(source).all(|line| matches!(line, "---" | "{}"))
}

fn content(source: &Source) -> impl Iterator<Item = &str> {
    let lines = source.text().split(['\n', '\r']).map(str::trim);
    lines.filter(|line| !line.is_empty() && !line.starts_with(['#', ';']))
}

pub fn file(builder: &mut Builder, source: &Arc<Source>) {
    if is_blank(source) {
        let error = source.span(0..0).error(format!("the inventory {} is empty", source.name()));
        return builder.report(error.hint("list a host under `new_nodes`"));
    }
    match Format::of(source) {
        Format::Toml => toml::read(builder, source),
        Format::Yaml => yaml::read(builder, source),
        // In this format any word is a host name, and host names are always shown.
        Format::Ini if Privacy::of(Path::new(source.name())) == Privacy::Secret => {
            let error = source.span(0..0).error(format!(
                "{} is a private file outside the project, and its lines would be shown as \
                 host names",
                source.name()
            ));
            builder.report(error.hint("if it is an inventory, pass its real path with -i"));
        }
        Format::Ini => ini::read(builder, source),
    }
}

pub fn host_list(builder: &mut Builder, list: &str) {
    let source = Source::new("-i", list);
    let mut start = 0;
    for piece in source.text().split(',') {
        let entry = piece.trim();
        if !entry.is_empty() {
            let span = source.span(start..start + piece.len()).narrow_to(entry);
            let added = builder.add_hosts(GroupId::UNGROUPED, entry, &span, &[]);
            builder.keep(added);
        }
        start += piece.len() + 1;
    }
}

/// Reads each item, and continues after an error so that one pass finds them all.
fn each<T>(
    builder: &mut Builder,
    items: &[T],
    read: impl Fn(&mut Builder, &T) -> Result<(), InputError>,
) {
    for item in items {
        let outcome = read(builder, item);
        builder.keep(outcome);
    }
}

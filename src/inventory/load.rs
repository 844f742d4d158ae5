//! Picks the reader for each `-i` argument.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::builder::Builder;
use super::{GroupId, Inventory, toml};
use crate::source::{InputError, InputErrors, Source};

impl Inventory {
    /// Merges files and comma-separated host lists. Where they set the same variable on the same
    /// host or group, the later one wins.
    pub fn load(paths: &[PathBuf]) -> Result<Self, InputErrors> {
        Self::load_over(paths, |_| None)
    }

    /// `edited` gives the text that stands in for a file's.
    pub(super) fn load_over(
        paths: &[PathBuf],
        edited: impl Fn(&Path) -> Option<Arc<Source>>,
    ) -> Result<Self, InputErrors> {
        let mut builder = Builder::new();
        let mut directory = None;
        for path in paths {
            match path.to_str() {
                Some(list) if list.contains(',') && !path.exists() => {
                    read_host_list(&mut builder, list);
                }
                _ => {
                    if let Some(source) = edited(path).or_else(|| builder.keep(open_toml(path))) {
                        toml::read(&mut builder, &source);
                    }
                    directory = directory.or_else(|| folder_of(path));
                }
            }
        }
        builder.finish(directory)
    }

    pub fn from_toml(source: &Arc<Source>) -> Result<Self, InputErrors> {
        let mut builder = Builder::new();
        toml::read(&mut builder, source);
        builder.finish(None)
    }
}

fn open_toml(path: &Path) -> Result<Arc<Source>, InputError> {
    if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml")) {
        return Source::read(path);
    }
    let name = path.display();
    Err(if path.exists() {
        InputError::new(format!("{name} is not a TOML file, and inventories are read as TOML"))
            .hint("give a file whose name ends in .toml; INI, YAML and folders are not read")
    } else {
        InputError::new(format!("there is no inventory file {name}"))
            .hint(format!("give a TOML file or, for a host of this name, add a comma: -i {name},"))
    })
}

fn folder_of(file: &Path) -> Option<PathBuf> {
    Some(std::path::absolute(file).ok()?.parent()?.to_owned())
}

fn read_host_list(builder: &mut Builder, list: &str) {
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

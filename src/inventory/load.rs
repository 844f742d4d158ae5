//! Finds the files that the `-i` arguments refer to, and passes each to its reader.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use fancy_regex::Regex;

use super::builder::Builder;
use super::read::{self, program};
use super::{Inventory, Trust};
use crate::source::inputs::{self, PathKind, Walk};
use crate::source::{InputError, InputErrors, Source};

const NOT_INVENTORIES: [&str; 3] = ["group_vars", "host_vars", "vars_plugins"];
const IGNORED_ENDINGS: [&str; 12] =
    [".pyc", ".pyo", ".swp", ".bak", "~", ".rpm", ".md", ".txt", ".rst", ".orig", ".cfg", ".retry"];

/// The inventories to read, and the options for reading them.
#[derive(Clone)]
pub struct Sources {
    /// Files, folders, programs and comma-separated host lists. If several set the same variable on
    /// the same host or group, the last one wins.
    pub paths: Vec<PathBuf>,
    pub trust: Trust,
    /// The endings of the file names in a folder that are not inventories.
    pub ignored_endings: Vec<String>,
    pub ignored_patterns: Vec<Regex>,
    /// Whether to add the groups that kubespray adds when it runs. A listing leaves them out.
    pub completes_groups: bool,
}

impl Sources {
    pub fn new(paths: Vec<PathBuf>) -> Self {
        Self {
            paths,
            trust: Trust::ReadOnly,
            ignored_endings: IGNORED_ENDINGS.map(String::from).into(),
            ignored_patterns: Vec::new(),
            completes_groups: false,
        }
    }

    pub fn load(&self) -> Result<Inventory, InputErrors> {
        self.load_over(|_| None)
    }

    /// Loads the inventory, using the text that `edited` returns for a file instead of its content.
    pub(super) fn load_over(
        &self,
        edited: impl Fn(&Path) -> Option<Arc<Source>>,
    ) -> Result<Inventory, InputErrors> {
        let mut builder = Builder::new();
        let mut folders = Vec::new();
        for path in &self.paths {
            match (inputs::kind(path), path.to_str()) {
                (None, Some(list)) if list.contains(',') => {
                    builder.start_file(None);
                    read::host_list(&mut builder, list);
                }
                (None, _) => builder.report(missing(path)),
                (Some(PathKind::Folder), _) => {
                    let files = builder.keep(self.files_in(path)).unwrap_or_default();
                    for file in &files {
                        self.read_file(&mut builder, file, edited(file), true);
                    }
                    folders.push(path.as_path());
                }
                (Some(_), _) => {
                    self.read_file(&mut builder, path, edited(path), false);
                    folders.extend(path.parent());
                }
            }
        }
        if self.completes_groups {
            builder.complete_groups();
        }
        let mut inventory = builder.finish()?;
        for folder in folders {
            inventory.read_variables_in(folder)?;
        }
        Ok(inventory)
    }

    fn read_file(
        &self,
        builder: &mut Builder,
        path: &Path,
        text: Option<Arc<Source>>,
        is_one_of_many: bool,
    ) {
        builder.start_file(Some(path));
        let outcome = if text.is_none() && program::is_program(path) {
            program::read(builder, path, self.trust)
        } else {
            text.map_or_else(|| open(path), Ok).map(|source| {
                if !(is_one_of_many && read::is_blank(&source)) {
                    builder.note_format(path, &source);
                    read::file(builder, &source);
                }
            })
        };
        builder.keep(outcome);
    }

    fn files_in(&self, folder: &Path) -> Result<Vec<PathBuf>, InputError> {
        let files = files_under(folder, &|name, _| {
            !NOT_INVENTORIES.contains(&name)
                && !self.ignored_endings.iter().any(|ending| name.ends_with(ending))
                && !self.ignored_patterns.iter().any(|it| it.is_match(name).unwrap_or(false))
        })?;
        if files.is_empty() {
            let error = InputError::new(format!("there is no inventory in {}", folder.display()));
            let endings = self.ignored_endings.join(" ");
            return Err(error.hint(format!("files with these endings are skipped: {endings}")));
        }
        Ok(files)
    }
}

impl Inventory {
    /// Loads an inventory from the text of one file, without any `group_vars`.
    pub fn from_text(source: &Arc<Source>) -> Result<Self, InputErrors> {
        let mut builder = Builder::new();
        read::file(&mut builder, source);
        builder.finish()
    }
}

/// Lists the files in order of name, without hidden ones. `is_wanted` is given a name, and whether
/// it is a folder.
pub(super) fn files_under(
    folder: &Path,
    is_wanted: &dyn Fn(&str, bool) -> bool,
) -> Result<Vec<PathBuf>, InputError> {
    let (mut files, mut walk) = (Vec::new(), Walk::default());
    let mut left = vec![(folder.to_owned(), true, 0)];
    while let Some((path, is_folder, depth)) = left.pop() {
        if !is_folder {
            files.push(path);
            continue;
        }
        Walk::check_depth(&path, depth)?;
        let inside = list(&path)?;
        walk.count(&path, inside.len())?;
        for path in inside.into_iter().rev() {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let is_folder = inputs::kind(&path) == Some(PathKind::Folder);
            if !name.starts_with('.') && is_wanted(&name, is_folder) {
                left.push((path, is_folder, depth + 1));
            }
        }
    }
    Ok(files)
}

pub(super) fn list(folder: &Path) -> Result<Vec<PathBuf>, InputError> {
    inputs::list(folder).map_err(|error| inputs::unreadable(folder.display(), &error))
}

fn open(path: &Path) -> Result<Arc<Source>, InputError> {
    let source = Source::read(path)?;
    let first = source.text().lines().next().unwrap_or_default();
    if first.starts_with("#!/") && !first.contains("ansible") {
        let error = source
            .span(0..first.len())
            .error("this inventory is a program, but it is not executable");
        return Err(error.hint(format!("run `chmod +x {}`", path.display())));
    }
    Ok(source)
}

fn missing(path: &Path) -> InputError {
    let name = path.display();
    InputError::new(format!("there is no inventory file {name}")).hint(format!(
        "pass a file or a folder; for a host with this name, add a comma: -i {name},"
    ))
}

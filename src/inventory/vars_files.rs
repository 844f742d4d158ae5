//! The `group_vars` and `host_vars` beside an inventory or a playbook.

use std::borrow::Cow;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;

use super::builder::{parse_yaml, variables_of};
use super::load::{files_under, list};
use super::{GroupId, HostId, Inventory, Variables};
use crate::source::inputs::{self, PathKind};
use crate::source::{InputError, InputErrors, Source, did_you_mean};

/// If several files have the same name, only the first in this order is read.
const ENDINGS: [&str; 4] = ["", ".yml", ".yaml", ".json"];

/// The variables that one folder defines for each group and host, with one set for each file.
#[derive(Debug)]
pub struct VarsFolder {
    path: PathBuf,
    pub groups: HashMap<GroupId, Vec<Variables>>,
    pub hosts: HashMap<HostId, Vec<Variables>>,
    /// The files and folders whose names match no group or host.
    pub unread: Vec<PathBuf>,
}

impl VarsFolder {
    fn unread_of_groups(&self) -> impl Iterator<Item = (&str, &PathBuf)> {
        let paths = self
            .unread
            .iter()
            .filter(|it| it.parent().is_some_and(|it| it.ends_with("group_vars")));
        paths.filter_map(|path| {
            let name = path.file_name()?.to_str()?;
            Some((ENDINGS.iter().rev().find_map(|ending| name.strip_suffix(ending))?, path))
        })
    }

    /// Returns the groups that have variables here, though the inventory lacks them.
    pub(super) fn unread_groups(&self) -> impl Iterator<Item = String> {
        self.unread_of_groups().map(|(name, _)| name.to_owned())
    }

    /// The files of a group that the inventory lacks are read only now.
    pub(super) fn of_group(
        &self,
        id: Option<GroupId>,
        name: &str,
    ) -> Result<Vec<Cow<'_, Variables>>, InputError> {
        if let Some(id) = id {
            return Ok(self.groups.get(&id).into_iter().flatten().map(Cow::Borrowed).collect());
        }
        let path =
            self.unread_of_groups().filter(|(group, _)| *group == name).map(|(_, it)| it).min();
        let files = path.cloned().map(files_of).transpose()?.unwrap_or_default();
        let mut reader = Reader::default();
        let layers = files.iter().filter_map(|file| reader.file(file)).map(Cow::Owned).collect();
        reader.errors.all().first().cloned().map_or(Ok(layers), Err)
    }
}

impl Inventory {
    /// Reads a folder's variables, which override those of the folders that were read before it.
    pub fn read_variables_in(&mut self, folder: &Path) -> Result<(), InputErrors> {
        let mut reader = Reader::default();
        let groups = reader.read(&folder.join("group_vars"), self.groups(), GroupId);
        for path in &reader.unread {
            let name = path.file_stem().unwrap_or_default().to_string_lossy();
            let bare = self.groups().filter(|group| {
                *group != name && self.group_id(group).is_some_and(|id| !groups.contains_key(&id))
            });
            // `rack2` is not a misspelling of `rack1`.
            let is_numbered = name.contains(|letter: char| letter.is_ascii_digit());
            if let Some(close) = did_you_mean(&name, bare).filter(|_| !is_numbered) {
                let warning =
                    format!("{} is ignored, because there is no group `{name}`", path.display());
                reader
                    .warnings
                    .push(InputError::new(warning).hint(format!("did you mean `{close}`?")));
            }
        }
        let names = self.hosts.keys().map(String::as_str);
        let hosts = reader.read(&folder.join("host_vars"), names, HostId);
        let path = inputs::absolute(&folder.join(".")).unwrap_or_default();
        self.folders.retain(|earlier| earlier.path != path);
        if !(groups.is_empty() && hosts.is_empty() && reader.unread.is_empty()) {
            self.folders.push(VarsFolder { path, groups, hosts, unread: reader.unread });
        }
        reader.warnings.all().iter().for_each(|warning| self.warnings.push(warning.clone()));
        reader.errors.or(())
    }
}

#[derive(Default)]
struct Reader {
    errors: InputErrors,
    warnings: InputErrors,
    unread: Vec<PathBuf>,
}

impl Reader {
    fn read<'a, Id: std::hash::Hash + Eq>(
        &mut self,
        folder: &Path,
        names: impl Iterator<Item = &'a str>,
        id: impl Fn(usize) -> Id,
    ) -> HashMap<Id, Vec<Variables>> {
        let mut found = HashMap::new();
        if inputs::kind(folder) != Some(PathKind::Folder) {
            return found;
        }
        let named = |path: PathBuf| Some((path.file_name()?.to_str()?.to_owned(), path));
        let listed = self.errors.keep(list(folder)).into_iter().flatten();
        let mut left: IndexMap<String, PathBuf> = listed.filter_map(named).collect();
        for (index, name) in names.enumerate() {
            if let Some(path) = left.get(&format!("{name}.toml")) {
                let warning = format!("{} is ignored, because it is not YAML", path.display());
                let hint = format!("put its variables in the inventory, or in {name}.yml");
                self.warnings.push(InputError::new(warning).hint(hint));
            }
            let mut paths =
                ENDINGS.iter().filter_map(|it| left.swap_remove(&format!("{name}{it}")));
            let Some(path) = paths.next() else { continue };
            for other in paths {
                let (other, path) = (other.display(), path.display());
                let warning =
                    InputError::new(format!("{other} is ignored, because {path} takes precedence"));
                self.warnings
                    .push(warning.hint("to use both, move them into a folder with that name"));
            }
            let files = self.errors.keep(files_of(path)).unwrap_or_default();
            found.insert(id(index), files.iter().filter_map(|file| self.file(file)).collect());
        }
        left.retain(|name, _| !name.starts_with('.') && !name.ends_with('~'));
        self.unread.extend(left.into_values());
        found
    }

    fn file(&mut self, path: &Path) -> Option<Variables> {
        let read = Source::read(path).and_then(|source| {
            let hint = |error: InputError| error.hint("this file is YAML, so write `name: value`");
            let document = parse_yaml(&source, &mut self.warnings)?;
            variables_of(document.map("a file of variables").map_err(hint)?)
        });
        self.errors.keep(read)
    }
}

fn files_of(path: PathBuf) -> Result<Vec<PathBuf>, InputError> {
    if inputs::kind(&path) != Some(PathKind::Folder) {
        return Ok(vec![path]);
    }
    files_under(&path, &|name, is_folder| {
        let ending = name.rfind('.').map_or("", |dot| &name[dot..]);
        !name.ends_with('~') && (ending.is_empty() || !is_folder && ENDINGS.contains(&ending))
    })
}

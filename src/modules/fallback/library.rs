//! Finds the modules that come with a role or a playbook, and reads their files.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use indexmap::IndexSet;

use crate::host::ansible::OwnFiles;
use crate::source::InputError;
use crate::source::inputs::{self, PathKind, Walk};

/// A module's documentation may lie beside it, under the same name.
const NOT_CODE: [&str; 9] = ["yml", "yaml", "md", "rst", "txt", "pyc", "bak", "swp", "ps1"];

/// As in Ansible, a role's modules are there for all tasks once the role has been loaded.
#[derive(Clone, Default)]
pub struct Libraries {
    /// The folders of the roles and playbooks.
    owners: IndexSet<PathBuf>,
    modules: HashMap<String, PathBuf>,
    actions: HashMap<String, PathBuf>,
}

impl Libraries {
    /// Adds the modules of a role or a playbook.
    pub fn add_owner(&mut self, folder: &Path) -> Result<(), InputError> {
        if self.owners.insert(inputs::full_path(folder)) {
            self.add_library(&folder.join("library"))?;
            add_by_name(&mut self.actions, &folder.join("action_plugins"))?;
        }
        Ok(())
    }

    pub fn add_library(&mut self, folder: &Path) -> Result<(), InputError> {
        add_by_name(&mut self.modules, folder)
    }

    pub fn has(&self, name: &str) -> bool {
        self.code_of(name).next().is_some()
    }

    fn code_of(&self, name: &str) -> impl Iterator<Item = (&'static str, &PathBuf)> {
        let name = name.strip_prefix("ansible.legacy.").unwrap_or(name);
        let found =
            [("library", self.modules.get(name)), ("action_plugins", self.actions.get(name))];
        found.into_iter().filter_map(|(kind, path)| Some((kind, path?)))
    }

    /// Returns no file for a module that is not among these.
    pub fn files_of(&self, name: &str) -> Result<OwnFiles, InputError> {
        let mut paths: Vec<(PathBuf, PathBuf)> = (self.code_of(name))
            .map(|(kind, path)| {
                (Path::new(kind).join(path.file_name().unwrap_or_default()), path.clone())
            })
            .collect();
        for owner in self.owners.iter().rev().filter(|_| self.has(name)) {
            for path in files_below(&owner.join("module_utils"))? {
                paths.push((path.strip_prefix(owner).unwrap_or(&path).to_owned(), path));
            }
        }
        let read = |(name, path): (PathBuf, PathBuf)| {
            let bytes =
                inputs::read(&path).map_err(|it| inputs::unreadable(path.display(), &it))?;
            Ok((name, bytes))
        };
        paths.into_iter().map(read).collect()
    }
}

fn add_by_name(found: &mut HashMap<String, PathBuf>, folder: &Path) -> Result<(), InputError> {
    for path in files_below(folder)? {
        let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        found.entry(name).or_insert(path);
    }
    Ok(())
}

fn files_below(top: &Path) -> Result<Vec<PathBuf>, InputError> {
    let (mut files, mut walk) = (Vec::new(), Walk::default());
    let mut folders =
        Vec::from_iter((inputs::kind(top) == Some(PathKind::Folder)).then(|| (top.to_owned(), 0)));
    while let Some((folder, depth)) = folders.pop() {
        Walk::check_depth(&folder, depth)?;
        let paths = inputs::list(&folder).unwrap_or_default();
        walk.count(&folder, paths.len())?;
        for path in paths {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let ending = name.rsplit_once('.').map_or("", |(_, ending)| ending);
            if name.starts_with('.') || name.ends_with('~') || NOT_CODE.contains(&ending) {
                continue;
            }
            match inputs::kind(&path) {
                Some(PathKind::Folder) => folders.push((path, depth + 1)),
                Some(PathKind::File | PathKind::Executable) => files.push(path),
                Some(PathKind::Other) | None => {}
            }
        }
    }
    Ok(files)
}

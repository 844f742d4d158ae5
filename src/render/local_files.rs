//! Finds the files on the controller that a task names, such as a template's `src`.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use indexmap::IndexSet;

use crate::host::files::Content;
use crate::source::inputs::{PathKind, Walk, full_path};
use crate::source::{InputError, NamePattern, Source, inputs};

/// The folder of a playbook, role or task template. Each file is read once for all hosts, so an
/// apply writes exactly the bytes that its plan showed.
pub struct LocalFiles {
    folder: Folder,
    /// Where to look next. For a role, this is the folder of its playbook.
    outer: Option<Arc<LocalFiles>>,
    sources: Mutex<HashMap<PathBuf, Arc<Source>>>,
    contents: Mutex<HashMap<PathBuf, Content>>,
}

enum Folder {
    Disk(PathBuf),
    Shipped(&'static include_dir::Dir<'static>),
}

impl LocalFiles {
    /// How the error about a file that does not exist starts.
    pub const MISSING: &str = "cannot find the file";

    pub fn on_disk(folder: &Path) -> Self {
        Self::new(Folder::Disk(folder.to_owned()))
    }

    pub fn shipped(folder: &'static include_dir::Dir<'static>) -> Self {
        Self::new(Folder::Shipped(folder))
    }

    /// Returns a search path that starts with `folder` and continues with this one.
    pub fn inside(self: &Arc<Self>, folder: &Path) -> Arc<Self> {
        Arc::new(Self { outer: Some(Arc::clone(self)), ..Self::on_disk(folder) })
    }

    fn new(folder: Folder) -> Self {
        Self { folder, outer: None, sources: Mutex::default(), contents: Mutex::default() }
    }

    /// Reads a text file from `templates/`, or else from the folder itself.
    pub fn template(&self, name: &str) -> Result<Arc<Source>, InputError> {
        self.text("templates", name)
    }

    pub fn text(&self, subfolder: &str, name: &str) -> Result<Arc<Source>, InputError> {
        let shipped = self.shipped_file(name);
        let path =
            shipped.map_or_else(|| self.locate(subfolder, name), |it| Ok(it.path().into()))?;
        let mut sources = self.sources.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(source) = sources.get(&path).filter(|_| !inputs::was_written(&path)) {
            return Ok(Arc::clone(source));
        }
        let source = match shipped {
            Some(file) => {
                let name = format!("(shipped) {}", path.display());
                Source::new(name, &String::from_utf8_lossy(file.contents()))
            }
            None => Source::read_found(&path)?,
        };
        sources.insert(path, Arc::clone(&source));
        Ok(source)
    }

    /// Reads any file from `files/`, or else from the folder itself.
    pub fn content(&self, name: &str) -> Result<Content, InputError> {
        if let Some(file) = self.shipped_file(name) {
            return Ok(Content::Bytes(file.contents().into()));
        }
        let path = self.locate("files", name)?;
        let mut contents = self.contents.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(content) = contents.get(&path).filter(|_| !inputs::was_written(&path)) {
            return Ok(content.clone());
        }
        let content =
            Content::of_file(&path).map_err(|error| inputs::unreadable(path.display(), &error))?;
        contents.insert(path, content.clone());
        Ok(content)
    }

    /// Finds a file or folder on disk in `subfolder`, or else in the folder itself.
    pub fn locate(&self, subfolder: &str, name: &str) -> Result<PathBuf, InputError> {
        let exists = |path: &PathBuf| inputs::kind(path).is_some();
        self.search_paths(subfolder, name).find(exists).ok_or_else(|| {
            let search_paths: IndexSet<_> = self
                .search_paths(subfolder, name)
                .map(|it| inputs::short(&it).display().to_string())
                .collect();
            InputError::new(format!("{} `{name}`", Self::MISSING))
                .hint(format!("looked for {}", Vec::from_iter(search_paths).join(" and ")))
        })
    }

    /// Like `locate`, but returns `None` for the name of a shipped file.
    pub fn on_disk_at(&self, subfolder: &str, name: &str) -> Option<PathBuf> {
        self.shipped_file(name).is_none().then(|| self.locate(subfolder, name).ok())?
    }

    /// Like `locate`, but returns a normalised absolute path.
    pub fn find(&self, subfolder: &str, name: &str) -> Option<PathBuf> {
        self.locate(subfolder, name).ok().map(|path| full_path(&path))
    }

    /// Returns the files that match a pattern, from the first folder that has any.
    pub fn matching(&self, subfolder: &str, pattern: &str) -> Result<Vec<PathBuf>, InputError> {
        let mut found = self.folders(subfolder).map(|folder| expand(&folder, pattern));
        found.find(|files| !files.as_ref().is_ok_and(Vec::is_empty)).unwrap_or(Ok(Vec::new()))
    }

    /// Returns the files and folders that a partly unknown name may refer to. A bare wildcard would
    /// match a whole project or disk, so it matches only in subfolders of the search path.
    pub(super) fn possible(&self, subfolder: &str, pattern: &str) -> Vec<PathBuf> {
        let own: Vec<PathBuf> = self.chain().map(|files| full_path(files.own_folder())).collect();
        let is_in_subfolder = |path: &PathBuf| {
            path.parent().is_some_and(|parent| {
                own.iter().any(|own| parent.starts_with(own)) && own.iter().all(|own| own != parent)
            })
        };
        let has_name = pattern.rsplit('/').next().is_some_and(|name| name.contains(|c| c != '*'));
        let is_file = |path: &PathBuf| inputs::kind(path) != Some(PathKind::Folder);
        let found = self.folders(subfolder).flat_map(|folder| paths_matching(&folder, pattern));
        let found = found.flatten().map(|path| full_path(&path));
        found.filter(|path| is_in_subfolder(path) || has_name && is_file(path)).collect()
    }

    /// Returns the YAML files that a partly unknown name may refer to. If a role has matches, those
    /// beside the playbook are not read, because a saved plan includes every file that was read.
    pub fn candidates(&self, subfolder: &str, pattern: &str) -> Vec<PathBuf> {
        let is_yaml = |path: &PathBuf| {
            path.extension()
                .is_some_and(|end| ["yml", "yaml", "json"].iter().any(|known| end == *known))
        };
        let mut found = Vec::new();
        for folder in self.folders(subfolder) {
            if found.is_empty()
                || folder != self.folder() && folder != self.folder().join(subfolder)
            {
                // A guess that exceeds the limits finds nothing, and the include then reports that.
                found.extend(expand(&folder, pattern).into_iter().flatten().filter(is_yaml));
            }
        }
        found
    }

    /// Returns the folders that are searched, without their subfolders.
    pub(super) fn search_path(&self) -> Vec<PathBuf> {
        let folders: IndexSet<PathBuf> =
            self.chain().map(|files| full_path(files.own_folder())).collect();
        folders.into_iter().collect()
    }

    fn chain(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |files| files.outer.as_deref())
    }

    fn folders(&self, subfolder: &str) -> impl Iterator<Item = PathBuf> {
        self.chain().map(Self::own_folder).flat_map(move |folder| {
            let below = (!subfolder.is_empty()).then(|| folder.join(subfolder));
            below.into_iter().chain([folder.to_owned()])
        })
    }

    fn search_paths(&self, subfolder: &str, name: &str) -> impl Iterator<Item = PathBuf> {
        self.folders(subfolder).map(move |folder| folder.join(name))
    }

    /// Returns the folder that relative paths on the controller start from.
    pub fn folder(&self) -> &Path {
        self.chain().last().unwrap_or(self).own_folder()
    }

    fn own_folder(&self) -> &Path {
        match &self.folder {
            Folder::Disk(folder) => folder,
            // A shipped template may be given the path of one of the user's files.
            Folder::Shipped(_) => Path::new(""),
        }
    }

    fn shipped_file(&self, name: &str) -> Option<&'static include_dir::File<'static>> {
        let Folder::Shipped(folder) = self.folder else { return None };
        folder.get_file(folder.path().join(name))
    }
}

fn expand(folder: &Path, pattern: &str) -> Result<Vec<PathBuf>, InputError> {
    let is_file =
        |path: &&PathBuf| matches!(inputs::kind(path), Some(PathKind::File | PathKind::Executable));
    Ok(paths_matching(folder, pattern)?
        .iter()
        .filter(is_file)
        .map(|path| full_path(path))
        .collect())
}

fn paths_matching(folder: &Path, pattern: &str) -> Result<Vec<PathBuf>, InputError> {
    let (mut paths, mut walk) = (vec![full_path(folder)], Walk::default());
    for part in Path::new(pattern).components() {
        let text = part.as_os_str().to_string_lossy();
        let Some(name) = NamePattern::new(&text).filter(|_| text.contains(['*', '?', '['])) else {
            paths.iter_mut().for_each(|path| path.push(part));
            continue;
        };
        let matches =
            |path: &PathBuf| name.matches(&path.file_name().unwrap_or_default().to_string_lossy());
        for path in std::mem::take(&mut paths) {
            let inside = inputs::list(&path).unwrap_or_default();
            walk.count(&path, inside.len())?;
            paths.extend(inside.into_iter().filter(matches));
        }
    }
    Ok(paths)
}

//! Finds the files on the controller that a task names, such as a template's `src`.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use crate::host::files::Content;
use crate::source::{InputError, Source, inputs};

/// The folder of a playbook or task template. A file is read once, whatever the number of hosts,
/// so an apply also writes the very bytes that its plan showed.
pub struct LocalFiles {
    folder: Folder,
    sources: Mutex<HashMap<PathBuf, Arc<Source>>>,
    contents: Mutex<HashMap<PathBuf, Content>>,
}

enum Folder {
    Disk(PathBuf),
    Shipped(&'static include_dir::Dir<'static>),
}

impl LocalFiles {
    pub fn on_disk(folder: &Path) -> Self {
        Self::new(Folder::Disk(folder.to_owned()))
    }

    pub fn shipped(folder: &'static include_dir::Dir<'static>) -> Self {
        Self::new(Folder::Shipped(folder))
    }

    fn new(folder: Folder) -> Self {
        Self { folder, sources: Mutex::default(), contents: Mutex::default() }
    }

    /// A text file, looked for in `templates/` and then in the folder itself.
    pub fn template(&self, name: &str) -> Result<Arc<Source>, InputError> {
        let shipped = self.shipped_file(name);
        let path =
            shipped.map_or_else(|| self.locate("templates", name), |it| Ok(it.path().into()))?;
        let mut sources = self.sources.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(source) = sources.get(&path) {
            return Ok(Arc::clone(source));
        }
        let source = match shipped {
            Some(file) => {
                let name = format!("(shipped) {}", path.display());
                Source::new(name, &String::from_utf8_lossy(file.contents()))
            }
            None => Source::read(&path)?,
        };
        sources.insert(path, Arc::clone(&source));
        Ok(source)
    }

    /// Any file, looked for in `files/` and then in the folder itself.
    pub fn content(&self, name: &str) -> Result<Content, InputError> {
        if let Some(file) = self.shipped_file(name) {
            return Ok(Content::Bytes(file.contents().into()));
        }
        let path = self.locate("files", name)?;
        let mut contents = self.contents.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(content) = contents.get(&path) {
            return Ok(content.clone());
        }
        let content = Content::of_file(&path)
            .map_err(|error| InputError::new(format!("cannot read {}: {error}", path.display())))?;
        contents.insert(path, content.clone());
        Ok(content)
    }

    /// A file or folder on disk, looked for in `subfolder` and then in the folder itself.
    pub fn locate(&self, subfolder: &str, name: &str) -> Result<PathBuf, InputError> {
        let folder = self.folder();
        let places = [folder.join(subfolder).join(name), folder.join(name)];
        places.iter().find(|place| inputs::kind(place).is_some()).cloned().ok_or_else(|| {
            let [first, second] = places.each_ref().map(|place| place.display());
            InputError::new(format!("cannot find the file `{name}`"))
                .hint(format!("looked for {first} and {second}"))
        })
    }

    /// What a relative path on the controller starts from.
    pub fn folder(&self) -> &Path {
        match &self.folder {
            Folder::Disk(folder) => folder,
            // A shipped template may be handed a file of the operator's.
            Folder::Shipped(_) => Path::new(""),
        }
    }

    fn shipped_file(&self, name: &str) -> Option<&'static include_dir::File<'static>> {
        let Folder::Shipped(folder) = self.folder else { return None };
        folder.get_file(folder.path().join(name))
    }
}

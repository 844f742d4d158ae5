//! Where playbooks and task templates come from: the operator's project first, then the binary.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use include_dir::{Dir, include_dir};

use crate::modules::LocalFiles;
use crate::source::{InputError, Node, Source};

static SHIPPED_TEMPLATES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/templates");
const TEMPLATE_FILE: &str = "template.yml";

/// A playbook or a task template, and the folder of the files that it names.
pub struct PlaybookFile {
    pub source: Arc<Source>,
    pub files: Arc<LocalFiles>,
}

impl PlaybookFile {
    pub fn read(path: &Path) -> Result<Self, InputError> {
        let files = LocalFiles::on_disk(path.parent().unwrap_or(Path::new("")));
        Ok(Self { source: Source::read(path)?, files: Arc::new(files) })
    }

    pub fn scaleup() -> Self {
        Self::built_in("scaleup.yml", include_str!("../../playbooks/scaleup.yml"))
    }

    pub fn built_in(name: &str, text: &str) -> Self {
        let source = Source::new(format!("(shipped) {name}"), text);
        Self { source, files: Arc::new(LocalFiles::on_disk(Path::new(""))) }
    }
}

#[derive(Default)]
pub struct Library {
    folders: Vec<PathBuf>,
}

impl Library {
    /// Looks for `templates/` beside each of these files, or beside the `playbooks/` or
    /// `inventories/` folder that holds it.
    pub fn beside<'a>(files: impl IntoIterator<Item = &'a Path>) -> Self {
        let mut folders = Vec::new();
        for file in files.into_iter().filter_map(|file| std::path::absolute(file).ok()) {
            let Some(folder) = file.parent() else { continue };
            let is_subfolder = folder.ends_with("playbooks") || folder.ends_with("inventories");
            let project = folder.parent().filter(|_| is_subfolder);
            folders.extend(
                [Some(folder), project]
                    .into_iter()
                    .flatten()
                    .map(|folder| folder.join("templates")),
            );
        }
        Self { folders }
    }

    pub(super) fn find(&self, name: &Node) -> Result<PlaybookFile, InputError> {
        let text = name.text("`use`")?;
        let is_plain =
            !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || "-_".contains(c));
        let own = self
            .folders
            .iter()
            .map(|folder| folder.join(text).join(TEMPLATE_FILE))
            .find(|path| path.exists());
        match (own, SHIPPED_TEMPLATES.get_dir(text)) {
            (Some(path), _) if is_plain => {
                PlaybookFile::read(&path).map_err(|error| error.at(&name.span))
            }
            (_, Some(folder)) if is_plain => {
                let files = Arc::new(LocalFiles::shipped(folder));
                Ok(PlaybookFile { source: files.template(TEMPLATE_FILE)?, files })
            }
            _ => {
                let error = name.span.error(format!("there is no task template `{text}`"));
                Err(error.suggest(text, self.names().iter().map(String::as_str)))
            }
        }
    }

    fn names(&self) -> Vec<String> {
        let entries =
            self.folders.iter().filter_map(|folder| folder.read_dir().ok()).flatten().flatten();
        let own =
            entries.map(|entry| entry.path()).filter(|path| path.join(TEMPLATE_FILE).exists());
        let all = own.chain(SHIPPED_TEMPLATES.dirs().map(|folder| folder.path().to_owned()));
        let mut names: Vec<_> =
            all.filter_map(|path| Some(path.file_name()?.to_str()?.to_owned())).collect();
        names.sort_unstable();
        names.dedup();
        names
    }
}

//! Finds playbooks and task templates. It searches the user's project, then the sources in its
//! `enlist.toml`, and then those built into the binary.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use include_dir::{Dir, include_dir};

use crate::project::{self, File, Manifest, Pin, TEMPLATE_FILE, Tree};
use crate::render::LocalFiles;
use crate::source::inputs::{self, PathKind};
use crate::source::{InputError, Node, Source};

static SHIPPED_TEMPLATES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/templates");
static SHIPPED_PLAYBOOKS: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/playbooks");
const SHIPPED: &str = "(shipped) ";

/// A playbook or a task template, and the folder in which its files are looked up.
pub struct PlaybookFile {
    pub source: Arc<Source>,
    pub files: Arc<LocalFiles>,
}

impl PlaybookFile {
    pub fn read(path: &Path) -> Result<Self, InputError> {
        if path.extension().is_some_and(|end| end == "toml" || end == "ini") {
            let error = InputError::new(format!(
                "{} is not a playbook, because playbooks are written in YAML",
                path.display()
            ));
            return Err(error.hint("if it is an inventory, pass it with -i"));
        }
        let files = LocalFiles::on_disk(path.parent().unwrap_or(Path::new("")));
        Ok(Self { source: Source::read_found(path)?, files: Arc::new(files) })
    }

    /// Returns one of the playbooks that are built into the binary, by its file's name.
    pub fn shipped(name: &str) -> Result<Self, InputError> {
        let text = SHIPPED_PLAYBOOKS.get_file(name).and_then(|file| file.contents_utf8());
        let text =
            text.ok_or_else(|| InputError::new(format!("no playbook `{name}` is shipped")))?;
        Ok(Self::built_in(name, text))
    }

    pub fn is_shipped(source: &Source) -> bool {
        source.name().starts_with(SHIPPED)
    }

    pub fn built_in(name: &str, text: &str) -> Self {
        let source = Source::new(format!("{SHIPPED}{name}"), text);
        Self { source, files: Arc::new(LocalFiles::on_disk(Path::new(""))) }
    }
}

/// A hook is a shipped template without tasks, which a project can override.
fn is_hook(name: &str) -> bool {
    Library::shipped_files(name).iter().any(|(_, text)| text.ends_with("\ntasks: []\n"))
}

/// The task templates that a run can call. Without a project, these are the shipped ones.
#[derive(Clone, Default)]
pub struct Library {
    /// The folders of the playbook and of the inventories.
    folders: Vec<PathBuf>,
    /// These are found at the first `use`, so that a run that calls no template needs no source.
    template_folders: OnceLock<Result<Vec<TemplateFolder>, InputError>>,
}

/// One folder on the search path for task templates.
#[derive(Clone)]
pub struct TemplateFolder {
    /// The name that selects it in `use: SOURCE/NAME`.
    pub source: String,
    /// This is `None` for the shipped templates.
    pub folder: Option<PathBuf>,
    pub pin: Option<Pin>,
}

impl Library {
    /// Creates the library for a run with these playbooks and inventories. Each path is a file or a
    /// folder.
    pub fn beside<'a>(paths: impl IntoIterator<Item = &'a Path>) -> Self {
        let mut folders = Vec::new();
        for path in paths.into_iter().map(inputs::full_path) {
            let own =
                Some(path.as_path()).filter(|path| inputs::kind(path) == Some(PathKind::Folder));
            folders.extend(own.or(path.parent()).map(Path::to_owned));
        }
        Self { folders, template_folders: OnceLock::new() }
    }

    /// Returns the name and the text of each file in a shipped template's folder.
    pub fn shipped_files(template: &str) -> Vec<(&'static str, &'static str)> {
        let files = SHIPPED_TEMPLATES.get_dir(template).into_iter().flat_map(Dir::files);
        files.filter_map(|file| Some((file.path().to_str()?, file.contents_utf8()?))).collect()
    }

    /// Returns the `templates/` folder that every run in this folder's project searches.
    pub fn home(folder: &Path) -> PathBuf {
        let project = Manifest::locate(folder);
        project.as_deref().or(above(folder)).unwrap_or(folder).join("templates")
    }

    /// Returns the folders in the order in which they are searched.
    fn template_folders(&self) -> Result<&[TemplateFolder], InputError> {
        self.template_folders
            .get_or_init(|| self.find_template_folders())
            .as_deref()
            .map_err(Clone::clone)
    }

    fn find_template_folders(&self) -> Result<Vec<TemplateFolder>, InputError> {
        let projects = unique(self.folders.iter().filter_map(|folder| Manifest::locate(folder)));
        let near = self.folders.iter().flat_map(|folder| [Some(folder.as_path()), above(folder)]);
        let own = near.flatten().chain(projects.iter().map(PathBuf::as_path));
        let mut template_folders: Vec<_> = unique(own.map(|folder| folder.join("templates")))
            .into_iter()
            .map(|folder| TemplateFolder {
                source: Manifest::OWN.into(),
                folder: Some(folder),
                pin: None,
            })
            .collect();
        for project in projects {
            let manifest = Manifest::read(&project)?;
            for source in &manifest.sources {
                let (folder, pin) = manifest.open(source)?;
                template_folders.push(TemplateFolder {
                    source: source.name.clone(),
                    folder: Some(folder),
                    pin,
                });
            }
        }
        template_folders.push(TemplateFolder {
            source: Manifest::SHIPPED.into(),
            folder: None,
            pin: None,
        });
        Ok(template_folders)
    }

    pub fn names(&self) -> Result<BTreeSet<String>, InputError> {
        Ok(self.template_folders()?.iter().flat_map(TemplateFolder::names).collect())
    }

    /// Resolves `NAME` or `SOURCE/NAME`. Returns the name without its source, the folder that
    /// provides the template, and the folders that it shadows.
    pub fn look_up<'a>(
        &self,
        text: &'a str,
    ) -> Result<(&'a str, &TemplateFolder, Vec<&TemplateFolder>), InputError> {
        let template_folders = self.template_folders()?;
        let (source, name) =
            text.split_once('/').map_or((None, text), |(source, name)| (Some(source), name));
        if let Some(unknown) =
            source.filter(|source| template_folders.iter().all(|it| it.source != *source))
        {
            let error = InputError::new(format!("there is no template source `{unknown}`"));
            return Err(error
                .suggest(unknown, unique(template_folders.iter().map(|it| it.source.as_str()))));
        }
        let searched = template_folders
            .iter()
            .filter(|location| source.is_none_or(|it| location.source == it));
        let mut matches = searched.clone().filter(|location| location.has(name));
        let Some(winner) = matches.next() else {
            let names: BTreeSet<_> = searched.flat_map(TemplateFolder::names).collect();
            return Err(InputError::new(format!("there is no task template `{text}`"))
                .hint("run `enlist templates list` to see the templates")
                .suggest(name, names.iter().map(String::as_str)));
        };
        Ok((name, winner, matches.collect()))
    }

    pub(super) fn find(&self, name: &Node) -> Result<PlaybookFile, InputError> {
        self.template_folders()?;
        let text = name.text("`use`")?;
        let found = self.look_up(text).and_then(|(bare, location, _)| {
            if location.folder.is_none() && is_hook(text) {
                self.refuse_misspelt(text)?;
            }
            location.open(bare)
        });
        found.map_err(|error| error.at(&name.span))
    }

    /// A project's hook is found by its name alone, so a misspelt one would silently never run.
    fn refuse_misspelt(&self, hook: &str) -> Result<(), InputError> {
        let names = self.names()?;
        let is_misspelling = |name: &&String| {
            let letters = |text: &str| text.to_lowercase().replace(['-', '_'], "");
            *name != hook && strsim::osa_distance(&letters(name), &letters(hook)) <= 1
        };
        names.iter().find(is_misspelling).map_or(Ok(()), |name| {
            Err(InputError::new(format!(
                "the template `{name}` looks like a misspelling of the hook `{hook}`, and \
                 would never run"
            ))
            .hint(format!("rename its folder to `{hook}`, or to a less similar name")))
        })
    }
}

/// Returns the project folder above `playbooks/`, `inventories/` or `inventories/NAME/`.
fn above(folder: &Path) -> Option<&Path> {
    let is_subfolder = |it: &&Path| {
        ["playbooks", "inventories", "inventory"].iter().any(|name| it.ends_with(name))
    };
    folder.ancestors().take(2).find(is_subfolder)?.parent()
}

fn unique<T: std::hash::Hash + Eq>(items: impl Iterator<Item = T>) -> Vec<T> {
    items.collect::<indexmap::IndexSet<_>>().into_iter().collect()
}

impl TemplateFolder {
    fn has(&self, name: &str) -> bool {
        project::is_plain_name(name)
            && match &self.folder {
                Some(folder) => inputs::kind(&folder.join(name).join(TEMPLATE_FILE)).is_some(),
                None => SHIPPED_TEMPLATES.get_dir(name).is_some(),
            }
    }

    fn names(&self) -> Vec<String> {
        let paths = match &self.folder {
            Some(folder) => inputs::list(folder).unwrap_or_default(),
            None => SHIPPED_TEMPLATES.dirs().map(|folder| folder.path().to_owned()).collect(),
        };
        let names = paths.iter().filter_map(|path| path.file_name()?.to_str());
        names.filter(|name| self.has(name)).map(str::to_owned).collect()
    }

    pub fn open(&self, name: &str) -> Result<PlaybookFile, InputError> {
        match &self.folder {
            Some(folder) => PlaybookFile::read(&folder.join(name).join(TEMPLATE_FILE)),
            None => {
                let files = Arc::new(LocalFiles::shipped(shipped(name)?));
                Ok(PlaybookFile { source: files.template(TEMPLATE_FILE)?, files })
            }
        }
    }

    /// Returns every file in a template's folder.
    pub fn files(&self, name: &str) -> Result<Tree, InputError> {
        if let Some(folder) = &self.folder {
            let unreadable = |why| InputError::new(format!("cannot read `{name}`: {why}"));
            return Tree::read(&folder.join(name)).map_err(unreadable);
        }
        let (mut tree, mut folders) = (Tree::default(), vec![shipped(name)?]);
        while let Some(folder) = folders.pop() {
            folders.extend(folder.dirs());
            for file in folder.files() {
                let path = file.path().strip_prefix(name).unwrap_or(file.path());
                tree.0.insert(path.display().to_string(), File::plain(file.contents()));
            }
        }
        Ok(tree)
    }
}

fn shipped(name: &str) -> Result<&'static Dir<'static>, InputError> {
    let missing = || InputError::new(format!("there is no shipped task template `{name}`"));
    SHIPPED_TEMPLATES.get_dir(name).ok_or_else(missing)
}

//! An `include_tasks` or `include_role`, and the branches that were loaded for it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::loops::Iteration;
use super::role::{self, RolePaths};
use super::{Inherited, Loop};
use crate::render::{ALTERNATIVE, LocalFiles, RenderError, Renderer, jinja};
use crate::source::inputs::full_path;
use crate::source::{InputError, Node};

pub struct Include {
    pub(super) named: Named,
    pub settings: Inherited,
    pub repeat: Option<Loop>,
    /// The branches, in the order of their steps. A branch's index is the number of its
    /// [`BranchCondition`](crate::render::BranchCondition).
    pub branches: Vec<Branch>,
    /// Whether the length of its loop depends on the run. It then has one branch for each file, whose
    /// steps it repeats for each item.
    pub repeats: bool,
}

pub enum Named {
    Tasks { name: Node, files: Arc<LocalFiles> },
    Role { name: Node, tasks_from: Option<Node>, paths: RolePaths },
}

/// The steps that an include runs for one file in one iteration of its loop.
#[derive(Clone)]
pub struct Branch {
    pub iteration: usize,
    pub target: Target,
    /// Whether the file only matches a name that depends on a fact or a task's result, so that no
    /// host is known to include it.
    pub(super) is_guess: bool,
    /// The error in a guessed file. It is reported only if a host includes that file.
    pub error: Option<InputError>,
    pub steps: std::ops::Range<usize>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Target {
    pub(super) role: Option<PathBuf>,
    /// The file of tasks, or the role's folder if the role has no tasks.
    pub(super) file: PathBuf,
}

impl Include {
    /// Returns the variables of each iteration, and a renderer that sees them.
    pub fn iterations(
        &self,
        renderer: &Renderer,
    ) -> Result<Vec<(Iteration, Renderer)>, RenderError> {
        let iterations = self
            .repeat
            .as_ref()
            .map_or(Ok(vec![Iteration::new()]), |repeat| repeat.iterations(renderer))?;
        Ok(iterations
            .into_iter()
            .map(|iteration| (iteration.clone(), renderer.with_locals(&iteration)))
            .collect())
    }

    pub fn target(&self, renderer: &Renderer) -> Result<Target, RenderError> {
        self.named.target(|name| text(name, renderer))
    }
}

pub(super) fn text(name: &Node, renderer: &Renderer) -> Result<String, RenderError> {
    Ok(jinja::to_text(&renderer.node(name)?).trim().to_owned())
}

/// Returns the files that a guessed name may refer to.
pub(super) fn candidates(files: &LocalFiles, subfolder: &str, guess: &str) -> Vec<PathBuf> {
    guess.split(ALTERNATIVE).flat_map(|pattern| files.candidates(subfolder, pattern)).collect()
}

impl Named {
    pub(super) fn name(&self) -> &Node {
        let (Self::Tasks { name, .. } | Self::Role { name, .. }) = self;
        name
    }

    pub(super) fn target(
        &self,
        mut text: impl FnMut(&Node) -> Result<String, RenderError>,
    ) -> Result<Target, RenderError> {
        let (name, at) = (text(self.name())?, &self.name().span);
        match self {
            Self::Tasks { files, .. } => {
                let file = files.locate("", &name).map_err(|error| error.at(at))?;
                Ok(Target { role: None, file: full_path(&file) })
            }
            Self::Role { tasks_from, paths, .. } => {
                let folder = paths.find(&name, at)?;
                let file = match tasks_from {
                    None => role::part(&folder, "tasks", "main").unwrap_or_else(|| folder.clone()),
                    Some(node) => {
                        let name = text(node)?;
                        let missing = || role::missing_part(&folder, "tasks", &name, &node.span);
                        role::part(&folder, "tasks", &name).ok_or_else(missing)?
                    }
                };
                Ok(Target { role: Some(folder), file })
            }
        }
    }

    /// Returns every target that the name may refer to on a host whose facts and results are not
    /// known yet.
    pub(super) fn guesses(&self, renderer: &Renderer) -> Result<Vec<Target>, InputError> {
        let guess = |node| text(node, &renderer.guessing()).unwrap_or_else(|_| "*".into());
        let name = guess(self.name());
        match self {
            Self::Tasks { files, .. } => Ok(candidates(files, "", &name)
                .into_iter()
                .map(|file| Target { role: None, file })
                .collect()),
            Self::Role { .. } if name.contains('*') => {
                let error = self
                    .name()
                    .span
                    .error("the name of a role cannot depend on a fact or on the result of a task");
                Err(error.hint(
                    "roles are loaded before the run starts, so include each one by name, \
                     with a `when`",
                ))
            }
            Self::Role { tasks_from, paths, name: node } => {
                let folder = paths.find(&name, &node.span)?;
                let name = tasks_from.as_ref().map_or_else(|| "main".into(), guess);
                let files = LocalFiles::on_disk(&folder.join("tasks"));
                let found = ["", ".yml", ".yaml"]
                    .map(|ending| candidates(&files, "", &format!("{name}{ending}")));
                Ok(found
                    .concat()
                    .into_iter()
                    .map(|file| Target { role: Some(folder.clone()), file })
                    .collect())
            }
        }
    }
}

impl Target {
    /// Returns a short name such as `Debian.yml`, or `web/tasks/main.yml` for a role.
    pub fn label(&self) -> String {
        let start = self.role.as_deref().unwrap_or(&self.file).parent().unwrap_or(Path::new(""));
        self.file.strip_prefix(start).unwrap_or(&self.file).display().to_string()
    }
}

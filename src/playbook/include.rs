//! An `include_tasks` or `include_role`: what it names, and the branches that were loaded for it.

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
    /// In the order of the steps. Each lies behind the gate with its number.
    pub branches: Vec<Branch>,
}

pub enum Named {
    Tasks { name: Node, files: Arc<LocalFiles> },
    Role { name: Node, tasks_from: Option<Node>, paths: RolePaths },
}

#[derive(Clone)]
pub struct Branch {
    pub iteration: usize,
    pub target: Target,
    /// No host is known to name it. It only fits a name that hangs on a fact or a result.
    pub(super) is_guess: bool,
    /// What is wrong in a file that was guessed at.
    pub error: Option<InputError>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Target {
    pub(super) role: Option<PathBuf>,
    /// For a role that has no tasks, its folder.
    pub(super) file: PathBuf,
}

impl Include {
    /// Each turn's variables, and a renderer that has them.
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

/// The files that a guessed name may mean.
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

    /// All that it may mean on a host whose facts and results are yet to come.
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
                    .error("this role's name hangs on a fact or on a task's result");
                Err(error.hint(
                    "roles are loaded before the run: include each by its name, with a `when`",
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
    /// `Debian.yml`, or `web/tasks/main.yml` for a role.
    pub fn label(&self) -> String {
        let start = self.role.as_deref().unwrap_or(&self.file).parent().unwrap_or(Path::new(""));
        self.file.strip_prefix(start).unwrap_or(&self.file).display().to_string()
    }
}

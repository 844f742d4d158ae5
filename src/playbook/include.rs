//! An `include_tasks` or `include_role`, and the branches that were loaded for it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::loader::Site;
use super::loops::Iteration;
use super::role::{self, RolePaths};
use super::{Inherited, Loop};
use crate::render::{ALTERNATIVE, Binding, LocalFiles, RenderError, Renderer, is_literal, jinja};
use crate::source::inputs::full_path;
use crate::source::{InputError, Node};
use crate::step::StepId;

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
    pub loading: Loading,
    /// Whether it has its own `run_once`, so that only one host of a batch takes it.
    pub runs_once: bool,
    pub(super) site: Site,
    /// The start and the end of the steps of the role that it lies in, if that was loaded with it.
    pub role_steps: Option<(usize, usize)>,
}

/// How an include got its branches. In each case, a host that needs another one loads it itself.
#[derive(Clone, Copy, PartialEq)]
pub enum Loading {
    /// The variables that are known before the run name its files.
    Exact,
    /// Its name has a fact in it, so it has every file that fits.
    Guessed,
    /// It has none, because it depends on a task's result, includes itself, or was itself loaded
    /// during the run.
    Deferred,
}

pub enum Named {
    Tasks { name: Node, files: Arc<LocalFiles> },
    Role { name: Node, tasks_from: Option<Node>, parts: Box<[Option<Node>; 3]>, paths: RolePaths },
}

/// The steps that an include runs for one file in one iteration of its loop.
#[derive(Clone)]
pub struct Branch {
    pub iteration: usize,
    pub target: Target,
    /// Whether the file only matches a name that depends on a fact, so that no
    /// host is known to include it.
    pub(super) is_guess: bool,
    /// The error in a guessed file. It is reported only if a host includes that file.
    pub error: Option<InputError>,
    pub steps: std::ops::Range<usize>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Target {
    pub(super) role: Option<PathBuf>,
    /// The file of tasks, or the role's folder if the role has no tasks.
    pub(super) file: PathBuf,
    /// The names of a role's files of defaults, variables and handlers, unless they are `main`.
    pub(super) parts: [Option<String>; 3],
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

    /// Returns a renderer for an iteration whose item is unknown until `step`.
    pub fn with_unknown_item(&self, renderer: &Renderer, step: StepId) -> Renderer {
        let names = self.repeat.iter().flat_map(Loop::names);
        names.fold(renderer.clone(), |it, name| it.with_local(&name, Binding::Unknown(step)))
    }

    /// Whether including the target would be a recursion.
    pub fn is_inside(&self, target: &Target) -> bool {
        self.site.is_inside(&target.file)
    }

    /// Whether the target is the include's own file, and nothing could keep a host from it.
    pub(super) fn never_ends(&self, target: &Target) -> bool {
        let name = self.named.name();
        self.site.is_at_top_of(&target.file)
            && is_literal(name)
            && self.repeat.is_none()
            && self.settings.when.iter().all(|(_, when)| when.is_empty())
            && !name.span.source().text().contains("end_")
    }

    /// Returns every target that the name may refer to, if the unknown parts may be anything.
    pub fn guesses(&self, renderer: &Renderer) -> Vec<Target> {
        let guess = |node| text(node, &renderer.guessing()).unwrap_or_else(|_| "*".into());
        let name = guess(self.named.name());
        let (tasks_from, parts, paths) = match &self.named {
            Named::Tasks { files, .. } => {
                return candidates(files, "", &name).into_iter().map(Target::file).collect();
            }
            Named::Role { tasks_from, parts, paths, .. } => (tasks_from, parts, paths),
        };
        let parts = parts.each_ref().map(|part| text(part.as_ref()?, renderer).ok());
        let file = tasks_from.as_ref().map_or_else(|| "main".into(), guess);
        let of_role = |folder: PathBuf| {
            let files = LocalFiles::on_disk(&folder.join("tasks"));
            let found =
                ["", ".yml", ".yaml"].map(|end| candidates(&files, "", &format!("{file}{end}")));
            let target = |file| Target { role: Some(folder.clone()), file, parts: parts.clone() };
            Vec::from_iter(found.concat().into_iter().map(target))
        };
        paths.matching(&name, &self.named.name().span).into_iter().flat_map(of_role).collect()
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
                Ok(Target::file(full_path(&file)))
            }
            Self::Role { tasks_from, parts, paths, .. } => {
                let folder = paths.find(&name, at)?;
                let file = match tasks_from {
                    None => role::part(&folder, "tasks", "main").unwrap_or_else(|| folder.clone()),
                    Some(node) => {
                        let name = text(node)?;
                        let missing = || role::missing_part(&folder, "tasks", &name, &node.span);
                        role::part(&folder, "tasks", &name).ok_or_else(missing)?
                    }
                };
                let [defaults, variables, handlers] =
                    parts.each_ref().map(|it| it.as_ref().map(&mut text).transpose());
                Ok(Target { role: Some(folder), file, parts: [defaults?, variables?, handlers?] })
            }
        }
    }

    /// Whether it names a role of which only the file of tasks may be unknown.
    pub(super) fn has_known_role(&self, renderer: &Renderer) -> bool {
        let Self::Role { name, parts, .. } = self else { return false };
        parts.iter().flatten().chain([name]).all(|it| text(it, renderer).is_ok())
    }
}

impl Target {
    fn file(file: PathBuf) -> Self {
        Self { role: None, file, parts: Default::default() }
    }

    /// Returns a short name such as `Debian.yml`, or `web/tasks/main.yml` for a role.
    pub fn label(&self) -> String {
        let start = self.role.as_deref().unwrap_or(&self.file).parent().unwrap_or(Path::new(""));
        self.file.strip_prefix(start).unwrap_or(&self.file).display().to_string()
    }
}

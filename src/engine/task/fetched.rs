//! Lets a task read a file on the controller that an earlier task of the same run writes.
//!
//! A plan writes nothing, so there such a task is unknown. In an apply it reads the new content.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::modules::ModuleKind;
use crate::playbook::Playbook;
use crate::source::inputs::full_path;
use crate::step::StepId;

pub struct FetchedFiles<'a> {
    playbook: &'a Playbook,
    /// The playbook's `fetch` tasks and those that name the controller, in order.
    tasks: Vec<StepId>,
    /// The files that an apply may write, each with the first step that does.
    planned: RefCell<BTreeMap<PathBuf, StepId>>,
    /// The first step of a plan that may write any file on the controller.
    any_change: Cell<Option<StepId>>,
}

impl<'a> FetchedFiles<'a> {
    pub fn new(playbook: &'a Playbook) -> Self {
        let is_fetch = |step: &StepId| {
            playbook.step(*step).task().is_some_and(|task| {
                task.module.kind == ModuleKind::Fetch
                    || task.settings.names_controller && !task.module.is_local()
            })
        };
        let tasks = (0..playbook.steps.len()).map(StepId).filter(is_fetch).collect();
        Self { playbook, tasks, planned: RefCell::default(), any_change: Cell::default() }
    }

    fn is_before(&self, step: StepId, other: StepId) -> bool {
        self.playbook.order_of(step) < self.playbook.order_of(other)
    }

    /// Hosts share the controller's disk, so they keep in step at a `fetch` and at each later read.
    pub fn must_wait_for_other_hosts(&self, step: StepId, reads_files: bool) -> bool {
        self.tasks.binary_search(&step).is_ok()
            || reads_files && self.tasks.first().is_some_and(|first| self.is_before(*first, step))
    }

    pub fn plan(&self, path: &str, step: StepId) {
        self.planned.borrow_mut().entry(full_path(Path::new(path))).or_insert(step);
    }

    pub fn plan_any_change(&self, step: StepId) {
        self.any_change.update(|first| first.filter(|it| self.is_before(*it, step)).or(Some(step)));
    }

    pub fn any_change_before(&self, reader: StepId) -> Option<StepId> {
        self.any_change.get().filter(|step| self.is_before(*step, reader))
    }

    /// The step before `reader` that writes one of these files, or a file in one of these folders.
    pub fn writer_of(&self, paths: &[PathBuf], reader: StepId) -> Option<StepId> {
        let planned = self.planned.borrow();
        if planned.is_empty() {
            return None;
        }
        paths.iter().map(|path| full_path(path)).find_map(|path| {
            let below = planned.range(path.clone()..).take_while(|(it, _)| it.starts_with(&path));
            below.map(|(_, step)| *step).find(|step| self.is_before(*step, reader))
        })
    }
}

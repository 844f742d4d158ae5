//! Loads the file or role of an include when a host reaches it.
//!
//! The steps get a range of numbers that comes from a digest of the include and the file. So they are
//! the same in a plan and in its apply, whichever host gets there first.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use elsa::FrozenMap;

use super::handlers::{self, HandlerName};
use super::load_time::LoadTimeVariables;
use super::needs::Waits;
use super::numbered::Numbered;
use super::{CurrentPlay, Frame, Loader, roles};
use crate::inventory::HostId;
use crate::limits::{DEFERRED_NESTING, TASKS};
use crate::modules::fallback::Libraries;
use crate::playbook::{Block, Library, Playbook, Step, StepKind, Target};
use crate::render::{BranchCondition, Variables, jinja};
use crate::source::{InputError, Node, inputs, sha256};
use crate::step::StepId;

/// The size of each expansion's range of numbers.
const SPAN: usize = (2 * TASKS).next_power_of_two();

/// What the loader knew at an include, and needs to go on from there.
#[derive(Clone)]
pub struct Site {
    /// The frame of the included tasks, without the variables of their iteration.
    pub(super) frame: Frame,
    pub(super) arguments: Node,
    pub(super) iteration_names: Vec<String>,
}

impl Site {
    /// Whether the include lies in this file, at any depth.
    pub(in crate::playbook) fn is_inside(&self, file: &PathBuf) -> bool {
        self.frame.inside.contains(file) || self.frame.inside_earlier.contains(file)
    }

    /// Whether the include lies directly in this file, and in no `rescue` of it.
    pub(in crate::playbook) fn is_at_top_of(&self, file: &PathBuf) -> bool {
        let Frame { inside, around, include, .. } = &self.frame;
        inside.last() == Some(file) && around.branch_conditions.last() == include.as_ref()
    }
}

/// The steps of one file or role that an include has loaded during the run.
pub struct Expansion {
    pub branch: BranchCondition,
    /// The steps of the file. Those of new handlers follow them.
    pub tasks: Range<usize>,
    /// What the handlers of its roles and templates answer to.
    pub handler_names: Vec<HandlerName>,
    steps: Numbered<Step>,
    blocks: Numbered<Block>,
    handler_lists: Vec<handlers::Loaded>,
    /// The first iteration of the include's loop in which any host has taken it.
    first_iteration: Cell<usize>,
}

impl Expansion {
    pub fn steps(&self) -> impl Iterator<Item = (StepId, &Step)> {
        self.steps.iter().map(|(number, step)| (StepId(number), step))
    }

    pub fn handlers(&self) -> Range<usize> {
        self.tasks.end..self.steps.end()
    }

    pub fn note_iteration(&self, number: usize) {
        self.first_iteration.update(|first| first.min(number));
    }

    pub(in crate::playbook) fn step(&self, id: StepId) -> &Step {
        &self.steps[id.0]
    }

    pub(in crate::playbook) fn block(&self, number: usize) -> &Block {
        &self.blocks[number]
    }

    pub(in crate::playbook) fn blocks(&self) -> impl DoubleEndedIterator<Item = (usize, &Block)> {
        self.blocks.iter()
    }

    pub(in crate::playbook) fn first_iteration(&self) -> usize {
        self.first_iteration.get()
    }
}

/// What a play has loaded so far.
#[derive(Default)]
pub(super) struct PlaySoFar {
    /// The handlers that were loaded before the run.
    pub handler_lists: Vec<handlers::Loaded>,
    pub deferred_handler_lists: Vec<handlers::Loaded>,
    pub roles: Vec<roles::Instance>,
}

/// The expansions, and what is left of the loader to make more. Each run of a job shares them.
pub struct Deferred {
    library: Library,
    libraries: RefCell<Libraries>,
    uses_of_key: RefCell<HashMap<String, usize>>,
    plays: RefCell<Vec<PlaySoFar>>,
    expansions: FrozenMap<usize, Box<Expansion>>,
    /// The keys of `expansions`, in the order in which they were loaded.
    numbers: RefCell<Vec<usize>>,
}

impl Deferred {
    pub(super) fn after(loader: &mut Loader<'_>) -> Self {
        Self {
            library: loader.library.clone(),
            libraries: std::mem::take(&mut loader.libraries).into(),
            uses_of_key: std::mem::take(&mut loader.uses_of_key).into(),
            plays: std::mem::take(&mut loader.earlier_plays).into(),
            expansions: FrozenMap::new(),
            numbers: RefCell::default(),
        }
    }

    /// Returns the expansion that has the step or block with this number.
    pub fn containing(&self, number: usize) -> Option<&Expansion> {
        let is_deferred = StepId(number).is_deferred();
        is_deferred.then(|| self.expansions.get(&(number - number % SPAN)))?
    }

    pub fn all(&self) -> Vec<&Expansion> {
        self.numbers.borrow().iter().filter_map(|number| self.expansions.get(number)).collect()
    }
}

impl Target {
    /// Returns the branch by which the include at `step` would run this target.
    pub fn deferred_branch(&self, step: StepId) -> BranchCondition {
        // A task on the controller may have written the file since it was last loaded.
        let content = inputs::was_written(&self.file).then(|| inputs::digest_of(&self.file).ok());
        let digest = sha256(format!("{} {self:?} {content:?}", step.0).as_bytes());
        let number = usize::from_str_radix(&digest[..2 * size_of::<usize>()], 16).unwrap_or(0);
        BranchCondition {
            decided_by: step,
            number: (number - number % SPAN) | StepId::FIRST_DEFERRED,
        }
    }
}

impl Playbook {
    /// Loads a branch of an include, unless that is done. Imports in it read this host's variables.
    pub fn expand(
        &self,
        branch: BranchCondition,
        target: &Target,
        variables: &Arc<Variables>,
        host: HostId,
    ) -> Result<&Expansion, InputError> {
        let (deferred, number) = (&self.deferred, branch.number);
        if let Some(expansion) = deferred.expansions.get(&number) {
            return Ok(expansion);
        }
        let step = self.step(branch.decided_by);
        let StepKind::Include(include) = &step.kind else {
            return Err(step.span.error("this step is not an include"));
        };
        self.check_limits(branch.decided_by)?;
        let mut site = include.site.clone();
        site.frame.inside_earlier.extend(std::mem::take(&mut site.frame.inside));
        site.frame.guess = None;
        let mut plays = deferred.plays.borrow_mut();
        let play = &mut plays[step.play];
        let outer = deferred.containing(branch.decided_by.0);
        let variables = LoadTimeVariables::of_a_run(variables, host);
        let mut loader = Loader {
            deferred_play: Some(step.play),
            current: CurrentPlay {
                loaded_handlers: outer.map_or(&play.handler_lists, |it| &it.handler_lists).clone(),
                deferred_handlers: play.deferred_handler_lists.clone(),
                roles: play.roles.clone(),
                has_deferred_include: true,
                ..CurrentPlay::default()
            },
            uses_of_key: deferred.uses_of_key.borrow().clone(),
            libraries: deferred.libraries.borrow().clone(),
            ..Loader::new(&deferred.library, &self.invocation, variables, number)
        };
        loader.load_branch(
            &site,
            (branch, target, false),
            (&step.name, &step.span),
            &Waits::default(),
        );
        let tasks = number..loader.steps.end();
        loader.check_repeatable(&tasks)?;
        loader.load_handlers();
        if let Some(error) = loader.errors.all().first() {
            return Err(error.clone());
        }
        loader.steps.items.iter().try_for_each(|step| self.check_groups(step))?;

        let Loader { steps, blocks, current, uses_of_key, libraries, .. } = loader;
        deferred.uses_of_key.replace(uses_of_key);
        deferred.libraries.replace(libraries);
        (play.roles, play.deferred_handler_lists) = (current.roles, current.deferred_handlers);
        let handler_lists = current.loaded_handlers;
        let new_lists = handler_lists.iter().skip(play.handler_lists.len());
        let expansion = Expansion {
            branch,
            tasks,
            handler_names: new_lists.flat_map(handlers::Loaded::names).collect(),
            steps,
            blocks,
            handler_lists,
            first_iteration: usize::MAX.into(),
        };
        deferred.numbers.borrow_mut().push(number);
        Ok(deferred.expansions.insert(number, Box::new(expansion)))
    }

    fn check_limits(&self, include: StepId) -> Result<(), InputError> {
        let span = &self.step(include).span;
        if self.outwards(include).count() > DEFERRED_NESTING {
            let message = format!("this exceeds the limit of {DEFERRED_NESTING} nested includes");
            return Err(span.error(message).hint("check the `when` that is to end the recursion"));
        }
        if self.deferred.all().iter().map(|it| it.steps.items.len()).sum::<usize>() > TASKS {
            let message = format!("the includes expand to more than the limit of {TASKS} tasks");
            return Err(span.error(message).hint("look for a file that includes itself twice"));
        }
        Ok(())
    }

    /// The hosts that a play may have are fixed before the run, so no deferred task can add any.
    fn check_groups(&self, step: &Step) -> Result<(), InputError> {
        let text = |node: &Node| jinja::to_text(&node.to_value());
        let is_selected = |key: &&Node| {
            let later = self.plays.iter().skip(step.play + 1);
            later.flat_map(|play| play.hosts.one_or_many()).map(text).any(|hosts| {
                let mut names = hosts.split([',', ':', '&', '!', ' ']);
                hosts.contains(['{', '*', '~', '['])
                    || names.any(|it| it != "all" && jinja::may_render_to(&text(key), it))
            })
        };
        step.task().and_then(|task| task.groups().find(is_selected)).map_or(Ok(()), |key| {
            let error = key.span.error(
                "a later play may select this group, but this file is loaded only during the run",
            );
            Err(error.hint("move the `group_by` out of the included file"))
        })
    }
}

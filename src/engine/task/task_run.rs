//! The state of one task on one host, which the other files of this folder work on.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use serde_json::{Map, Value};

use super::attempt::Attempt;
use super::files_used::FilesUsed;
use super::run::Run;
use crate::engine::job::context::Context;
use crate::engine::job::prepare::{self, Ready};
use crate::engine::job::target::Target;
use crate::engine::job::{Job, keywords};
use crate::engine::outcome::record::ActionRecord;
use crate::engine::outcome::signature::Signature;
use crate::engine::outcome::stop::Stop;
use crate::engine::schedule::handlers::Due;
use crate::engine::schedule::slots::TaskSlots;
use crate::engine::session::Sessions;
use crate::engine::session::access::Access;
use crate::engine::session::deadline::Deadline;
use crate::host::{Action, CleanUp, Round, Site};
use crate::inventory::{HostId, connection};
use crate::modules::Decision;
use crate::playbook::{Iteration, Task};
use crate::render::{Binding, OtherHosts, RenderError, Renderer, Stored, jinja};
use crate::source::{Node, inputs};
use crate::step::StepId;

pub struct TaskRun<'a> {
    pub(super) run: &'a Run<'a>,
    pub(super) context: &'a Context<'a>,
    pub(super) job: &'a Job,
    pub(super) host: HostId,
    pub(super) step: StepId,
    /// The step itself, or for a handler the flush that runs it.
    pub(super) position: StepId,
    pub(super) definition: &'a Task,
    /// It records all that the task reads.
    pub(super) renderer: Renderer,
    /// Why the task runs, if it is a handler.
    pub(super) due: Option<Due>,
    /// Under `run_once`, the hosts of the batch, which all get the task's result.
    batch: &'a [HostId],
    pub(super) slots: TaskSlots<'a>,
    /// The variables of each of the task's items, and the number of the current one.
    pub(super) iterations: RefCell<Rc<[Iteration]>>,
    pub(super) item: Cell<usize>,
    /// A loop goes on after an item has failed, though the tasks after it will not run.
    pub(super) has_failed_item: Cell<bool>,
    /// The actions that the current item has planned or started.
    pub(super) actions: RefCell<Vec<ActionRecord>>,
    /// What must be removed when the current item ends, however it ends.
    pub(super) clean_ups: RefCell<Vec<CleanUp>>,
    pub(super) files: RefCell<FilesUsed>,
    /// The handlers that the task's items so far notify.
    notifies: RefCell<Vec<StepId>>,
    /// Under `delegate_facts`, the host that gets the facts of the current item.
    pub(super) delegate_of_facts: Cell<Option<HostId>>,
    /// Whether the current item runs on the controller.
    pub(super) is_on_controller: Cell<bool>,
}

/// What one item of a task needs in order to observe and change its host.
pub struct TaskSession<'a> {
    pub sessions: &'a Sessions<'a>,
    pub access: Access,
    pub ready: &'a Ready,
    pub deadline: Deadline,
}

impl<'a> TaskSession<'a> {
    /// This starts the task's `timeout`.
    pub fn new(sessions: &'a Sessions<'a>, access: Access, ready: &'a Ready) -> Self {
        Self { sessions, access, ready, deadline: Deadline::after(ready.timeout) }
    }
}

/// A task that is retried must see what has changed since its last try.
fn with_cache(renderer: Renderer, task: &Task) -> Renderer {
    if task.repeat.is_some() && task.retry.is_none() { renderer.for_a_loop() } else { renderer }
}

impl<'a> TaskRun<'a> {
    pub fn new(run: &'a Run<'a>, host: HostId, step: StepId, definition: &'a Task) -> Self {
        Self {
            run,
            context: run.context,
            job: run.context.job,
            host,
            step,
            position: step,
            definition,
            renderer: with_cache(run.renderer(host, step, &definition.settings), definition),
            due: None,
            batch: &[],
            slots: TaskSlots::new(&run.schedule.slots),
            iterations: RefCell::default(),
            item: Cell::default(),
            has_failed_item: Cell::default(),
            actions: RefCell::default(),
            clean_ups: RefCell::default(),
            files: RefCell::default(),
            notifies: definition.notifies.clone().into(),
            delegate_of_facts: Cell::default(),
            is_on_controller: Cell::default(),
        }
    }

    pub fn in_flush(self, flush: StepId, due: Due) -> Self {
        let renderer = self.run.renderer(self.host, flush, &self.definition.settings);
        Self {
            position: flush,
            due: Some(due),
            renderer: with_cache(renderer, self.definition),
            ..self
        }
    }

    /// Returns a task of this host whose turn has not come, so that its lookups have no effects.
    pub(super) fn ahead(&self, step: StepId, definition: &'a Task) -> Self {
        let position = if step == self.step { self.position } else { step };
        let renderer = self.context.renderer_at(self.host, position, &definition.settings);
        let task = Self::new(self.run, self.host, step, definition);
        Self { position, renderer: with_cache(renderer, definition), ..task }
    }

    /// Returns the same task for a member of the class that this host represents.
    pub(super) fn for_member(&self, host: HostId) -> Self {
        let task = Self::new(self.run, host, self.step, self.definition);
        match self.due {
            Some(due) => task.in_flush(self.position, due),
            None => task,
        }
    }

    pub fn on_behalf_of(self, batch: &'a [HostId]) -> Self {
        Self { batch, ..self }
    }

    /// Whether the task runs once for all hosts of its batch.
    pub(super) fn is_for_all(&self) -> bool {
        !self.batch.is_empty()
    }

    /// Returns the hosts that get the task's result.
    pub(super) fn hosts(&self) -> impl Iterator<Item = HostId> {
        let classes = &self.context.variables.classes;
        self.batch.iter().copied().filter(|host| !classes.is_member(*host)).chain([self.host])
    }

    /// Returns the hosts that get the facts and the variables which the task's module sets.
    pub(super) fn hosts_of_facts(&self) -> Vec<HostId> {
        self.delegate_of_facts.get().map_or_else(|| self.hosts().collect(), |host| vec![host])
    }

    /// Notes where the current item runs.
    pub(super) fn note_target(&self, target: &Target, is_on_controller: bool, renderer: &Renderer) {
        let settings = &self.definition.settings;
        let delegates = settings.delegate_to.is_some()
            && keywords::flag("delegate_facts", settings.delegate_facts.as_ref(), renderer)
                == Some(true);
        self.delegate_of_facts.set(delegates.then_some(target.host));
        self.is_on_controller.set(is_on_controller);
    }

    /// Returns the host that the current item runs on, unless that is the task's own.
    pub(super) fn delegate(&self, target: &Target) -> Option<HostId> {
        let controller = self.job.inventory.controller().filter(|_| self.is_on_controller.get());
        controller.or(Some(target.host)).filter(|host| *host != self.host)
    }

    pub(super) fn notifies(&self) -> Vec<StepId> {
        self.notifies.borrow().clone()
    }

    pub(super) fn add_notified(&self, handlers: Vec<StepId>) {
        let mut notifies = self.notifies.borrow_mut();
        for handler in handlers {
            if !notifies.contains(&handler) {
                notifies.push(handler);
            }
        }
    }

    pub(super) fn name(&self) -> String {
        self.context.step_name(self.host, self.step, &self.definition.settings)
    }

    /// Returns a renderer whose reads do not count as the task's.
    pub(super) fn fresh_renderer(&self) -> Renderer {
        self.context.renderer_at(self.host, self.position, &self.definition.settings)
    }

    pub(super) fn target(&self, renderer: &Renderer) -> Result<Target, RenderError> {
        self.context.targets().of_task(self.host, &self.definition.settings, renderer)
    }

    /// Prepares the task as if its conditions were true.
    pub(super) fn ready(&self, renderer: &Renderer) -> Result<Ready, RenderError> {
        self.noting_files(|| prepare::ready(self.context, self.host, self.definition, renderer))
    }

    pub(super) fn flag(&self, name: &str, node: Option<&Node>) -> Option<bool> {
        keywords::flag(name, node, &self.renderer)
    }

    pub(super) fn check_mode(&self) -> Option<bool> {
        self.flag("check_mode", self.definition.settings.check_mode.as_ref())
    }

    /// Whether the task asks to be run in a plan, and the operator allows that.
    pub(super) fn may_run_in_a_plan(&self) -> bool {
        self.job.settings.allow_commands
            && self.check_mode() == Some(false)
            && !self.is_on_controller.get()
    }

    pub(super) fn ignores_errors(&self) -> bool {
        self.flag("ignore_errors", self.definition.settings.ignore_errors.as_ref()) == Some(true)
    }

    /// A `no_log` that cannot be rendered counts as true.
    pub(super) fn has_no_log(&self) -> bool {
        let no_log = self.definition.settings.no_log.as_ref();
        no_log.is_some() && self.flag("no_log", no_log) != Some(false)
    }

    pub(super) fn is_secret(&self) -> bool {
        self.has_no_log() || self.renderer.reads().secret
    }

    /// Unlike [`Self::is_secret`], this also counts a secret inside a larger value.
    pub(super) fn has_read_a_secret(&self) -> bool {
        self.is_secret() || !self.renderer.reads().secrets.is_empty()
    }

    pub(super) fn has_used_a_private_file(&self) -> bool {
        self.files.borrow().has_private_file
    }

    /// In a plan, returns the `fetch` that would change a file which this task has read on the
    /// controller.
    pub(super) fn awaited_fetch(&self) -> Option<StepId> {
        self.files.borrow().awaited_fetch
    }

    pub(super) fn is_reviewed_plan(&self) -> bool {
        self.run.mode.is_plan() && !self.job.review.is_none()
    }

    pub(super) fn first_round(&self, planning: bool) -> Round {
        Round {
            planning,
            may_reboot: self.job.settings.allow_reboot,
            shows_private: self.job.settings.show_private_diffs,
            is_reviewed: !self.job.review.is_none(),
            ..Round::default()
        }
    }

    /// Runs `work`, and drops it if the operator interrupts the run.
    pub(super) fn unless_interrupted<T>(
        &self,
        work: impl Future<Output = T>,
    ) -> impl Future<Output = Result<T, Stop>> {
        self.context.interrupt.cancels(work)
    }

    /// Sleeps without a `--forks` slot.
    pub(super) async fn sleep(&self, pause: std::time::Duration) -> Result<(), Stop> {
        self.unless_interrupted(self.slots.idle(tokio::time::sleep(pause))).await
    }

    /// Renders something, and notes which of the controller's files that reads.
    pub(super) fn noting_files<T>(&self, render: impl FnOnce() -> T) -> T {
        let (rendered, paths) = inputs::watch(render);
        let (fetched, mut files) = (&self.run.fetched, self.files.borrow_mut());
        files.awaited_fetch = files.awaited_fetch.max(fetched.writer_of(&paths, self.position));
        if fetched.must_wait_for_other_hosts(self.position, !paths.is_empty()) {
            self.renderer.reads().depend_on(OtherHosts::OfThisPlay);
        }
        if let Some(step) = fetched.any_change_before(self.position).filter(|_| !paths.is_empty()) {
            let mut reads = self.renderer.reads();
            reads.expected_after = reads.expected_after.max(Some(step));
        }
        files.on_controller.extend(paths);
        rendered
    }

    pub(super) fn set(&self, name: &str, binding: &Binding) {
        self.store(self.hosts(), name, &Stored::Data(binding.clone()));
    }

    /// Makes the variables that the task's module would set unknown.
    pub(super) fn set_unknown(&self, waits_for: StepId, renderer: &Renderer) {
        for name in self.definition.sets() {
            let rendered =
                renderer.node(&Node::from_text(name, self.definition.module_span.clone()));
            let name = rendered.map_or(name.into(), |it| jinja::to_text(&it));
            self.store(self.hosts_of_facts(), &name, &Stored::Data(Binding::Unknown(waits_for)));
        }
    }

    fn store(&self, hosts: impl IntoIterator<Item = HostId>, name: &str, value: &Stored) {
        let owner = self.definition.settings.scope.owner(name);
        for host in hosts {
            self.context.variables.set(host, self.position, owner, name, value.clone());
        }
    }

    fn set_fact(&self, name: &str, binding: &Binding) {
        for host in self.hosts_of_facts() {
            self.context.variables.set_plain_fact(host, name, binding);
        }
    }

    /// Sets the facts that one of Ansible's modules returns. The host has named them, so none may
    /// change how enlist connects, or stand for one of its settings.
    pub(super) fn set_reported_facts(&self, facts: Map<String, Value>) {
        for (name, value) in facts {
            let short = name.strip_prefix("ansible_");
            let own = short.unwrap_or(&name);
            if connection::is_setting(&format!("ansible_{own}"))
                || own.ends_with("_interpreter")
                || own.starts_with("enlist_")
            {
                continue;
            }
            let fact = prepare::derived(value, &self.renderer, self.is_secret());
            match short {
                Some(short) => self
                    .hosts_of_facts()
                    .into_iter()
                    .for_each(|host| self.context.variables.set_fact(host, short, fact.clone())),
                None => self.set_fact(&name, &fact),
            }
        }
    }

    /// Makes the fact that the task's module sets, if it sets one, unknown until `step`.
    pub(super) fn leave_fact_unknown(&self, step: StepId, renderer: &Renderer) {
        let Task { module, arguments, .. } = self.definition;
        if let Some(name) = crate::modules::fact_set_by(module, arguments, renderer) {
            self.set_fact(&name, &Binding::Unknown(step));
        }
    }

    /// Takes a decision as the task's result, and sets the variables that it gives.
    pub(super) fn adopt(&self, mut decision: Decision) -> Attempt {
        for (name, value) in std::mem::take(&mut decision.variables) {
            let value = Stored::Data(prepare::derived(value, &self.renderer, self.is_secret()));
            self.store(self.hosts_of_facts(), &name, &value);
        }
        self.files.borrow_mut().has_secret_result |= decision.has_secret_result;
        for (name, value) in std::mem::take(&mut decision.facts) {
            let is_secret = self.is_secret() || decision.has_secret_result;
            self.set_fact(&name, &prepare::derived(value, &self.renderer, is_secret));
        }
        for entry in std::mem::take(&mut decision.definitions) {
            let secret = self.has_no_log();
            self.store(
                self.hosts_of_facts(),
                &entry.key,
                &Stored::Written { node: entry.value, secret },
            );
        }
        Attempt::decided(decision)
    }

    /// Adds an action to the item's record, after the credentials that are made for it.
    pub(super) fn record_action(&self, action: &Action) {
        let mut actions = self.actions.borrow_mut();
        actions.extend(action.credentials().iter().map(|kind| ActionRecord {
            what: kind.describe().to_owned(),
            on: Site::Gateway.into(),
            concern: None,
            signature: None,
        }));
        let is_reviewed = !self.job.review.is_none() && self.run.mode.permit().is_none();
        actions.push(ActionRecord {
            what: action.describe(),
            on: match action.site() {
                Site::Host if self.is_on_controller.get() => Site::Controller,
                site => site,
            }
            .into(),
            concern: action.concern(),
            signature: is_reviewed.then(|| Signature::of(action)),
        });
    }
}

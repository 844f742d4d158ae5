//! Keeps track of the handlers that are pending on each host.
//!
//! A handler is written to the host's journal before the change that notifies it, and marked as run
//! afterwards. So no failure or kill in between can lose a restart.

use std::cell::{RefCell, RefMut};
use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde_json::Value;

use crate::engine::job::context::Context;
use crate::engine::job::target::Target;
use crate::engine::outcome::record::Certainty;
use crate::engine::outcome::stop::Stop;
use crate::engine::session::Sessions;
use crate::engine::session::access::Access;
use crate::engine::session::journal::Event;
use crate::engine::session::mode::{Mode, Permit};
use crate::host::journal::pending::Pending;
use crate::inventory::HostId;
use crate::playbook::{StepKind, Task};
use crate::render::Renderer;
use crate::secrets::contains_secret;
use crate::source::{Node, sha256};
use crate::step::StepId;

pub struct Handlers<'a> {
    context: &'a Context<'a>,
    /// It is `None` if there are no journals to read, as offline and for a script.
    sessions: Option<&'a Sessions<'a>>,
    permit: Option<Permit>,
    hosts: RefCell<HashMap<HostId, HostHandlers>>,
}

#[derive(Default)]
struct HostHandlers {
    /// The handlers that the next flush runs.
    due: BTreeMap<StepId, Due>,
    /// What each user's journal lists as pending.
    journals: HashMap<String, Pending>,
    /// The handlers of a task that has not ended. The task's next loop item must not take them for
    /// an earlier run's.
    of_running_task: BTreeSet<StepId>,
    /// The handlers that this run has written. An entry that was read before the lock was taken may
    /// have been marked as run since, so it cannot stand in for our own.
    written: BTreeSet<StepId>,
}

/// Why a handler runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Due {
    Notified(Certainty),
    FromEarlierRun,
}

/// How a host's journal knows a handler.
struct Entry<'a> {
    sessions: &'a Sessions<'a>,
    target: Target,
    access: Access,
    key: String,
    does: Option<String>,
}

impl<'a> Handlers<'a> {
    pub(super) fn new(
        context: &'a Context<'a>,
        mode: Mode<'_>,
        sessions: Option<&'a Sessions<'a>>,
    ) -> Self {
        let sessions = sessions.filter(|_| !matches!(mode, Mode::Script(..)));
        Self { context, sessions, permit: mode.permit(), hosts: RefCell::default() }
    }

    fn of(&self, host: HostId) -> RefMut<'_, HostHandlers> {
        RefMut::map(self.hosts.borrow_mut(), |hosts| hosts.entry(host).or_default())
    }

    /// Returns the handler's task and its key.
    fn handler(&self, step: StepId) -> Option<(&'a Task, &'a str)> {
        match &self.context.job.playbook.step(step).kind {
            StepKind::Handler { task, key } => Some((task, key)),
            _ => None,
        }
    }

    fn has_handler(&self, key: &str) -> bool {
        let playbook = &self.context.job.playbook;
        let steps = (0..playbook.plays.len()).flat_map(|play| playbook.handlers_of(play));
        steps.filter_map(|step| self.handler(step)).any(|(_, other)| other == key)
    }

    pub fn has_due(&self, host: HostId) -> bool {
        !self.of(host).due.is_empty()
    }

    /// Removes and returns the first of these handlers that is due.
    pub fn next_due(&self, host: HostId, handlers: &[StepId]) -> Option<(StepId, &'a Task, Due)> {
        handlers.iter().find_map(|handler| {
            let due = self.of(host).due.remove(handler)?;
            Some((*handler, self.handler(*handler)?.0, due))
        })
    }

    /// Makes due those of the handlers that an earlier run left pending.
    ///
    /// This is called where a handler would have been notified, and not at the first flush, by which
    /// its service may not be installed yet.
    pub async fn resume(&self, host: HostId, handlers: &[StepId]) -> Result<(), Stop> {
        for handler in handlers {
            let Some(Entry { access, key, .. }) = self.entry(host, *handler).await? else {
                continue;
            };
            let mut state = self.of(host);
            if state.is_pending(&access.user, &key) && !state.of_running_task.contains(handler) {
                state.due.entry(*handler).or_insert(Due::FromEarlierRun);
            }
        }
        Ok(())
    }

    /// Writes the handlers to the journal as pending, ahead of a task's first action.
    pub async fn announce(&self, host: HostId, handlers: &[StepId]) -> Result<(), Stop> {
        for handler in handlers {
            self.of(host).of_running_task.insert(*handler);
            self.update_journal(host, *handler, true).await?;
        }
        Ok(())
    }

    /// Ends a task's part in these handlers. `notified` is `None` if the task changed nothing.
    pub async fn notify(
        &self,
        host: HostId,
        handlers: &[StepId],
        notified: Option<Certainty>,
    ) -> Result<(), Stop> {
        for handler in handlers {
            let is_due = {
                let mut state = self.of(host);
                state.of_running_task.remove(handler);
                // The most certain reason wins, and an earlier run's is as certain as any.
                let reasons = [state.due.get(handler).copied(), notified.map(Due::Notified)];
                let best = reasons.into_iter().flatten().min_by_key(|reason| reason.certainty());
                state.due.extend(best.map(|reason| (*handler, reason)));
                best.is_some()
            };
            self.update_journal(host, *handler, is_due).await?;
        }
        Ok(())
    }

    /// Reads the journal if need be. Returns `None` if no journal has a line for this handler, as
    /// when it never reaches a host.
    async fn entry(&self, host: HostId, handler: StepId) -> Result<Option<Entry<'a>>, Stop> {
        let (Some(sessions), Some((task, key))) = (self.sessions, self.handler(handler)) else {
            return Ok(None);
        };
        if task.module.is_local() {
            return Ok(None);
        }
        let renderer = self.context.renderer(host, &task.settings);
        let target = self.context.targets().on_host(host, &task.settings, &renderer)?;
        let access = sessions.access(&target).await?;
        if !self.of(host).journals.contains_key(&access.user) {
            let pending = sessions.read_pending(&access, &target).await?;
            self.of(host).journals.entry(access.user.clone()).or_insert(pending);
        }
        // A handler that was renamed since an earlier run is known by what it does.
        let does = digest_of_work(task, &renderer);
        let state = self.of(host);
        let pending = state.journals.get(&access.user).filter(|it| !it.contains_key(key));
        let old_name = pending
            .into_iter()
            .flatten()
            .find(|(other, did)| does.is_some() && **did == does && !self.has_handler(other));
        let key = old_name.map_or(key, |(other, _)| other).to_owned();
        Ok(Some(Entry { sessions, target, access, key, does }))
    }

    /// Makes the journal say whether the handler is pending.
    async fn update_journal(
        &self,
        host: HostId,
        handler: StepId,
        is_pending: bool,
    ) -> Result<(), Stop> {
        let Some(Entry { sessions, target, access, key, does }) = self.entry(host, handler).await?
        else {
            return Ok(());
        };
        let is_up_to_date = {
            let mut state = self.of(host);
            let is_first =
                state.of_running_task.contains(&handler) && state.written.insert(handler);
            state.is_pending(&access.user, &key) == is_pending && !is_first
        };
        if is_up_to_date {
            return Ok(());
        }
        if let Some(permit) = self.permit {
            let event = match is_pending {
                true => Event::HandlerPending { key: &key, does: does.as_deref() },
                false => Event::HandlerRan(&key),
            };
            let write = async {
                sessions.locks.take(permit, &access, host).await?;
                sessions.write_journal(permit, &access, host, &[event]).await
            };
            if let Err(stop) = write.await {
                self.of(host).written.remove(&handler);
                return Err(sessions.explain(&target, stop).await);
            }
        }
        let mut state = self.of(host);
        let journal = state.journals.entry(access.user.clone()).or_default();
        let _ = if is_pending { journal.insert(key, does) } else { journal.remove(&key) };
        Ok(())
    }
}

impl HostHandlers {
    fn is_pending(&self, user: &str, key: &str) -> bool {
        self.journals.get(user).is_some_and(|keys| keys.contains_key(key))
    }
}

impl Due {
    pub fn certainty(self) -> Certainty {
        match self {
            Self::Notified(certainty) => certainty,
            Self::FromEarlierRun => Certainty::Definite,
        }
    }
}

/// Returns a digest that is equal for two handlers which do the same on this host. It is `None` if
/// that cannot be told yet, or if it would be the digest of a secret.
fn digest_of_work(task: &Task, renderer: &Renderer) -> Option<String> {
    let conditions = task.settings.when.iter().flat_map(|(_, conditions)| conditions);
    let items = task.repeat.as_ref().map(|repeat| &repeat.items);
    let mut work = vec![Value::from(task.module.name())];
    work.extend(conditions.map(Node::to_value));
    work.extend(items.map(|items| renderer.node(items)).transpose().ok()?);
    for argument in &task.arguments {
        // The arguments of a loop can be rendered only for one of its items.
        let value = match items {
            Some(_) => argument.node.to_value(),
            None => renderer.node(&argument.node).ok()?,
        };
        work.extend([argument.name.as_str().into(), value]);
    }
    let is_secret = task.settings.no_log.is_some() || renderer.reads().secret;
    let work = Value::from(work).to_string();
    (!is_secret && !contains_secret(&work)).then(|| sha256(work.as_bytes()))
}

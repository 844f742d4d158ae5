//! Handlers as debts. One is written to the host's journal before the change that incurs it and
//! struck out after the handler has run, so that no failure or kill in between can lose a restart.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use serde_json::Value;

use crate::engine::job::target::Target;
use crate::engine::outcome::Stop;
use crate::engine::session::access::Access;
use crate::engine::session::deadline::Deadline;
use crate::engine::session::journal::{self, Event};
use crate::engine::session::orphans::unless_ousted;
use crate::engine::task::TaskRun;
use crate::engine::{Certainty, Run};
use crate::host::journal::pending;
use crate::inventory::HostId;
use crate::playbook::{StepKind, Task};
use crate::render::Renderer;
use crate::secrets::holds_a_secret;
use crate::sh;
use crate::source::{Node, sha256};
use crate::step::StepId;

const JOURNAL_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Default)]
pub struct Debts {
    /// The handlers that the next flush runs.
    due: BTreeMap<StepId, Due>,
    /// By user: the keys that the journal holds as owed.
    written: HashMap<String, pending::Pending>,
    /// Owed by a task that has not ended, whose next loop item must not take that for an old debt.
    fresh: BTreeSet<StepId>,
    /// Written by this run. A debt that was read before the lock may since have been paid.
    own: BTreeSet<StepId>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Due {
    Notified(Certainty),
    FromEarlierRun,
}

/// A handler's line in a host's journal.
struct Account {
    target: Target,
    access: Access,
    key: String,
    does: Option<String>,
}

impl Run<'_> {
    fn handler(&self, step: StepId) -> Option<(&Task, &str)> {
        match &self.job.playbook.step(step).kind {
            StepKind::Handler { task, key } => Some((task, key)),
            _ => None,
        }
    }

    /// `None` where nothing is written: offline, and for a handler that never reaches a host.
    async fn account(&self, host: HostId, handler: StepId) -> Result<Option<Account>, Stop> {
        let (Some(fleet), Some((task, key))) = (self.mode.fleet(), self.handler(handler)) else {
            return Ok(None);
        };
        if task.module.is_local() || matches!(self.mode, crate::engine::Mode::Script(..)) {
            return Ok(None);
        }
        let renderer = Renderer::new(&self.variables, host, &task.settings.scope);
        let target = self.target_at(host, &task.settings, &renderer)?;
        let access = self.access(fleet, &target).await?;
        let debts = &self.hosts[&host].debts;
        if !debts.borrow().written.contains_key(&access.user) {
            let script = access.with_state(|state| pending::query(&state.identity));
            let reply = match access.run(&script, None, Deadline::after(JOURNAL_TIMEOUT)).await {
                Ok(reply) => reply,
                Err(stop) => return Err(self.explain_loss(&target, stop).await),
            };
            if !reply.succeeded() {
                return Err(Stop::Failed(format!(
                    "cannot read the journal: {}",
                    reply.error_text().trim()
                )));
            }
            let owed = pending::parse(&reply.text()).map_err(Stop::Failed)?;
            debts.borrow_mut().written.entry(access.user.clone()).or_insert(owed);
        }
        let does = digest_of_work(task, &renderer);
        let debts = debts.borrow();
        let pending = debts.written.get(&access.user).filter(|it| !it.contains_key(key));
        let old_name = pending
            .into_iter()
            .flatten()
            .find(|(other, did)| does.is_some() && **did == does && !self.has_handler(other));
        let key = old_name.map_or(key, |(other, _)| other).to_owned();
        Ok(Some(Account { target, access, key, does }))
    }

    fn has_handler(&self, key: &str) -> bool {
        let steps = self.job.playbook.plays.iter().flat_map(|play| play.handlers.clone());
        steps.filter_map(|step| self.handler(StepId(step))).any(|(_, other)| other == key)
    }

    /// Brings the journal in line with whether the handler is owed.
    async fn write_debt(&self, host: HostId, handler: StepId, owed: bool) -> Result<(), Stop> {
        let Some(Account { target, access, key, does }) = self.account(host, handler).await? else {
            return Ok(());
        };
        let debts = &self.hosts[&host].debts;
        let is_about_to_change = debts.borrow().fresh.contains(&handler);
        let renews = is_about_to_change && debts.borrow_mut().own.insert(handler);
        if debts.borrow().holds(&access.user, &key) == owed && !renews {
            return Ok(());
        }
        if let Some(permit) = self.mode.permit() {
            let event = if owed {
                Event::Owe { key: &key, does: does.as_deref() }
            } else {
                Event::Paid(&key)
            };
            let write = async {
                self.lock(permit, &access, host).await?;
                self.write_journal(permit, &access, host, &[event]).await
            };
            if let Err(stop) = write.await {
                debts.borrow_mut().own.remove(&handler);
                return Err(self.explain_loss(&target, stop).await);
            }
        }
        let mut debts = debts.borrow_mut();
        let written = debts.written.entry(access.user.clone()).or_default();
        let _ = if owed { written.insert(key, does) } else { written.remove(&key) };
        Ok(())
    }

    pub(crate) async fn write_journal(
        &self,
        _: crate::engine::Permit,
        access: &Access,
        host: HostId,
        events: &[Event<'_>],
    ) -> Result<(), Stop> {
        let script = access.with_state(|state| {
            journal::append(&state.identity, &self.id, self.job.origin, events)
        });
        let script = sh!(self.prelude(access, host, "write the journal").await, script);
        let reply =
            unless_ousted(access.run(&script, None, Deadline::after(JOURNAL_TIMEOUT)).await?)?;
        if reply.succeeded() {
            return Ok(());
        }
        let result = match events {
            [Event::Paid(_)] => "the next run repeats a handler",
            _ => "nothing was changed",
        };
        Err(journal::unwritten(&reply, result))
    }

    /// Makes due what an earlier run left owed. That happens where the handler would have been
    /// notified, and not at the first flush, by which its service may not be installed yet.
    pub(crate) async fn inherit_debts(
        &self,
        host: HostId,
        handlers: &[StepId],
    ) -> Result<(), Stop> {
        for handler in handlers {
            let Some(Account { access, key, .. }) = self.account(host, *handler).await? else {
                continue;
            };
            let mut debts = self.hosts[&host].debts.borrow_mut();
            if debts.holds(&access.user, &key) && !debts.fresh.contains(handler) {
                debts.due.entry(*handler).or_insert(Due::FromEarlierRun);
            }
        }
        Ok(())
    }

    /// Before a task's first action.
    pub(crate) async fn owe(&self, host: HostId, handlers: &[StepId]) -> Result<(), Stop> {
        for handler in handlers {
            self.hosts[&host].debts.borrow_mut().fresh.insert(*handler);
            self.write_debt(host, *handler, true).await?;
        }
        Ok(())
    }

    /// After a task. `notified` is `None` if it changed nothing after all.
    pub(crate) async fn notify(
        &self,
        host: HostId,
        handlers: &[StepId],
        notified: Option<Certainty>,
    ) -> Result<(), Stop> {
        for handler in handlers {
            self.hosts[&host].debts.borrow_mut().fresh.remove(handler);
            let is_due = {
                let due = &mut self.hosts[&host].debts.borrow_mut().due;
                // The surest reason wins, and an old debt is as sure as any.
                let reasons = [due.get(handler).copied(), notified.map(Due::Notified)];
                let surest = reasons.into_iter().flatten().min_by_key(|reason| reason.certainty());
                due.extend(surest.map(|reason| (*handler, reason)));
                surest.is_some()
            };
            self.write_debt(host, *handler, is_due).await?;
        }
        Ok(())
    }
}

/// Equal for two handlers that do the same on this host. It is `None` if that cannot be told yet,
/// or if the digest would be one of a secret.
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
    (!is_secret && !holds_a_secret(&work)).then(|| sha256(work.as_bytes()))
}

impl Debts {
    pub fn has_due(&self) -> bool {
        !self.due.is_empty()
    }

    fn holds(&self, user: &str, key: &str) -> bool {
        self.written.get(user).is_some_and(|keys| keys.contains_key(key))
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

/// Runs the handlers that are due, in the order of the file. Returns whether the host goes on.
pub async fn flush(run: &Run<'_>, host: HostId, position: StepId, ends_play: bool) -> bool {
    let play = &run.job.playbook.plays[run.job.playbook.step(position).play];
    let handlers: Vec<StepId> = play.handlers.clone().map(StepId).collect();
    let debts = &run.hosts[&host].debts;
    if ends_play && let Err(stop) = run.inherit_debts(host, &handlers).await {
        return run.fail_step(host, position, stop);
    }
    loop {
        let next = handlers.iter().find_map(|handler| debts.borrow_mut().due.remove_entry(handler));
        let Some((step, due)) = next else { return true };
        let Some((task, _)) = run.handler(step) else { continue };
        if !TaskRun::new(run, host, step, task).in_flush(position, due).run().await {
            return false;
        }
        if let Err(stop) = run.notify(host, &[step], None).await {
            return run.fail_step(host, position, stop);
        }
    }
}

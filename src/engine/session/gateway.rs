//! Chooses the gateway among its candidates, moves on to the next if it fails, and waits for the
//! last one to come back.

use std::cell::RefCell;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};

use super::access::{Access, Stream};
use super::deadline::Deadline;
use super::fleet::Fleet;
use crate::engine::job::context::Context;
use crate::engine::job::gateway::{Gateway, GatewayTerms};
use crate::engine::job::target::Target;
use crate::engine::outcome::stop::Stop;
use crate::host::CleanUp;
use crate::inventory::HostId;
use crate::remote::{Reply, Script};
use crate::source::InputError;
use crate::step::StepId;

/// This is longer than ssh takes to notice a dead peer.
const QUERY_TIMEOUT: Duration = Duration::from_secs(120);

pub struct GatewayHosts<'a> {
    context: &'a Context<'a>,
    fleet: &'a Fleet,
    gateway: &'a dyn Gateway,
    candidates: Vec<HostId>,
    /// The candidates that have failed, and why. The last candidate is never given up.
    failed: RefCell<Vec<(HostId, String)>>,
    /// Since when the last candidate's service has been down. One task at a time waits for it.
    down_since: Mutex<Option<Instant>>,
}

impl<'a> GatewayHosts<'a> {
    pub(super) fn new(context: &'a Context<'a>, fleet: &'a Fleet) -> Self {
        let gateway = &*context.job.settings.gateway;
        let candidates = gateway.candidates(&context.job.inventory);
        Self {
            context,
            fleet,
            gateway,
            candidates,
            failed: RefCell::default(),
            down_since: Mutex::default(),
        }
    }

    /// Returns the host that is in use, and whether it is the last candidate.
    pub fn current(&self) -> Result<(HostId, bool), InputError> {
        let hosts = &self.candidates;
        let at = self.failed.borrow().len();
        let host = hosts.get(at).ok_or_else(|| self.gateway.no_candidate())?;
        Ok((*host, at + 1 == hosts.len()))
    }

    /// Returns the name of the host that is in use, for a log.
    pub fn current_name(&self) -> &'a str {
        self.current().map_or("", |(host, _)| self.context.host_name(host))
    }

    /// Logs in while the tasks' own hosts do, if a task is sure to need the gateway. If the login
    /// fails, that task reports it.
    pub async fn log_in_ahead(&self) {
        let job = self.context.job;
        let needs_it = |step: StepId| {
            let Some(task) = job.playbook.step(step).task() else { return false };
            self.gateway.is_needed_by(task.module.name())
                && task.settings.when.iter().all(|(_, conditions)| conditions.is_empty())
                && task.settings.branch_conditions.is_empty()
                && job.runs(step)
                && !job.selection.hosts(job.playbook.step(step).play).is_empty()
        };
        if (0..job.playbook.steps.len()).map(StepId).any(needs_it)
            && let Ok((host, _)) = self.current()
            && let Ok(target) = self.target(host)
        {
            self.fleet.connect(&self.fleet.machine(&target.destination), &target).await;
        }
    }

    /// Runs scripts that are safe to repeat, on the first host that answers them.
    pub async fn query(&self, scripts: &[&Script]) -> Result<Vec<Reply>, Stop> {
        Ok(self.query_with_failover(scripts).await?.1)
    }

    /// Returns the access for an action. An action is never sent twice, so where there is a choice
    /// of hosts, this is one that has just passed the health query.
    pub async fn access(&self) -> Result<Access, Stop> {
        let health = self.gateway.health_query();
        let (_, is_last) = self.current()?;
        let scripts = if is_last { Vec::new() } else { vec![&health] };
        Ok(self.query_with_failover(&scripts).await?.0)
    }

    /// Runs a script that is not safe to repeat, on a host that [`Self::access`] gave.
    pub async fn run_once(
        &self,
        access: &Access,
        script: &Script,
        input: Option<Stream>,
        deadline: Deadline,
    ) -> Result<Reply, Stop> {
        access.run(script, input, deadline).await.map_err(|stop| {
            if !stop.is_disconnect() {
                return stop;
            }
            // The failure is reported on the task's host, whose own connection is fine.
            let GatewayTerms { host, system, .. } = self.gateway.terms();
            Stop::Unreachable(format!(
                "the connection to the {host} was lost. The request may have reached the {system}, so it was not sent again"
            ))
        })
    }

    /// Runs a clean-up, and returns its warning if it fails.
    pub async fn clean_up(&self, CleanUp { script, warning }: CleanUp) -> Option<String> {
        tracing::debug!(host = self.current_name(), "> clean up");
        let replies = self.query(&[&script]).await;
        (!replies.is_ok_and(|replies| replies.iter().all(Reply::succeeded))).then_some(warning)
    }

    pub(super) fn warnings(&self) -> Vec<String> {
        let host = self.gateway.terms().host;
        let warning = |(_, why): &(_, String)| format!("the next {host} was used, since {why}");
        self.failed.borrow().iter().map(warning).collect()
    }

    async fn query_with_failover(&self, scripts: &[&Script]) -> Result<(Access, Vec<Reply>), Stop> {
        let mut may_repeat = self.context.recorder.has_acted();
        loop {
            let (host, is_last) = self.current()?;
            let answer = self.query_on(host, scripts).await;
            if is_last {
                let may_be_down = match &answer {
                    Ok((_, replies)) => replies.iter().any(|it| self.gateway.may_be_down(it)),
                    Err(stop) => matches!(stop, Stop::Unreachable(_)),
                };
                // A run that has changed nothing yet loses nothing by failing at once.
                if may_be_down
                    && self.context.recorder.has_acted()
                    && self.wait_until_healthy(host).await?
                {
                    return self.query_on(host, scripts).await;
                }
                return answer;
            }
            // The run's own changes can disturb the service for a moment.
            if let Ok((_, replies)) = &answer
                && replies.iter().any(|reply| self.gateway.may_be_down(reply))
                && std::mem::take(&mut may_repeat)
            {
                sleep(Duration::from_secs(1)).await;
                continue;
            }
            let why = match &answer {
                Ok((_, replies)) if replies.iter().any(|reply| self.gateway.is_down(reply)) => {
                    let service = self.gateway.terms().service;
                    format!("{} cannot reach its {service}", self.context.host_name(host))
                }
                Err(Stop::Unreachable(why) | Stop::Failed(why)) => why.clone(),
                Ok(_) | Err(_) => return answer,
            };
            let mut failed = self.failed.borrow_mut();
            if failed.iter().all(|(earlier, _)| *earlier != host) {
                failed.push((host, why));
            }
        }
    }

    /// Returns whether the service is healthy, at once or in time.
    async fn wait_until_healthy(&self, host: HostId) -> Result<bool, Stop> {
        const TIMEOUT: Duration = Duration::from_secs(300);
        const TIMEOUT_AFTER_AN_INTERRUPT: Duration = Duration::from_secs(10);
        let Context { job, interrupt, recorder, .. } = self.context;
        let (target, health) = (self.target(host)?, self.gateway.health_query());
        if self.fleet.machine(&target.destination).boot_id.borrow().is_none() {
            return Ok(false);
        }
        let mut since = self.down_since.lock().await;
        loop {
            tracing::debug!(host = target.name, "> check the service's health");
            let mut answer = self.query_on(host, &[&health]).await;
            if let Err(Stop::Unreachable(_)) = answer {
                self.fleet.reconnect(&target).await;
                answer = self.query_on(host, &[&health]).await;
            }
            if answer.is_ok_and(|(_, replies)| replies.iter().all(Reply::succeeded)) {
                *since = None;
                return Ok(true);
            }
            if since.is_none() {
                let service = self.gateway.terms().service;
                recorder.observer.waiting(host, &format!("the {service}, which is down"));
            }
            let timeout = if interrupt.is_set() { TIMEOUT_AFTER_AN_INTERRUPT } else { TIMEOUT };
            let waited = since.get_or_insert_with(Instant::now).elapsed();
            if waited >= timeout.min(job.settings.task_timeout) {
                return Ok(false);
            }
            sleep(Duration::from_secs(1)).await;
        }
    }

    /// The client's credentials are usually root's, so this elevates unless the inventory says not to.
    fn target(&self, host: HostId) -> Result<Target, Stop> {
        Ok(self.context.targets().outside_a_task(host, true)?)
    }

    async fn query_on(
        &self,
        host: HostId,
        scripts: &[&Script],
    ) -> Result<(Access, Vec<Reply>), Stop> {
        let target = self.target(host)?;
        let answer = async {
            let access = self.fleet.access(&target).await?;
            let replies = access.read_side_by_side(scripts, Deadline::after(QUERY_TIMEOUT)).await?;
            Ok((access, replies))
        };
        let named = |why| format!("the {} {} fails: {why}", self.gateway.terms().host, target.name);
        answer.await.map_err(|stop| match stop {
            Stop::Unreachable(why) => Stop::Unreachable(named(why)),
            Stop::Failed(why) => Stop::Failed(named(why)),
            other => other,
        })
    }
}

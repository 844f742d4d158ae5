//! Chooses the control-plane host through which the cluster is asked, moves on if it fails, and
//! waits for the last one to come back.

use std::cell::RefCell;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};

use crate::engine::Run;
use crate::engine::job::target::Target;
use crate::engine::outcome::Stop;
use crate::engine::session::access::Access;
use crate::engine::session::deadline::Deadline;
use crate::engine::session::machine::Fleet;
use crate::inventory::HostId;
use crate::kube::actions::{api_is_down, kubectl};
use crate::remote::{Reply, Script};
use crate::render::Renderer;
use crate::source::{InputError, inputs};

/// Longer than ssh takes to notice a dead peer.
const TIMEOUT: Duration = Duration::from_secs(120);

/// The hosts that have been given up, and why. The last one never is.
#[derive(Default)]
pub struct PassedOver(RefCell<Vec<(HostId, String)>>);

/// Since when the last host has had no healthy API server. One asker at a time waits for it.
#[derive(Default)]
pub struct Outage(Mutex<Option<Instant>>);

impl Stop {
    /// For an action that was sent there, whose failure is reported on another host.
    pub(crate) fn of_control_plane(self) -> Self {
        if !self.is_loss() {
            return self;
        }
        Self::Unreachable(
            "the connection to the control-plane host was lost. The request may have reached the cluster, so it was not sent again".into(),
        )
    }
}

fn health_query() -> Script {
    kubectl(["get", "--raw", "/healthz"])
}

/// An API server that is stopping or starting fails in many ways, even with `Forbidden`.
fn may_show_an_outage(reply: &Reply) -> bool {
    !reply.succeeded() && !reply.stderr.is_empty() && !reply.error_text().contains("(NotFound)")
}

impl Run<'_> {
    /// Runs scripts that are safe to repeat, on the first host that answers them.
    pub(crate) async fn ask_control_plane(
        &self,
        fleet: &Fleet,
        scripts: &[&Script],
    ) -> Result<(Access, Vec<Reply>), Stop> {
        loop {
            let (host, is_last) = self.control_plane_host()?;
            let answer = self.ask(fleet, host, scripts).await;
            let why = match &answer {
                _ if is_last => {
                    let is_doubtful = match &answer {
                        Ok((_, replies)) => replies.iter().any(may_show_an_outage),
                        Err(stop) => matches!(stop, Stop::Unreachable(_)),
                    };
                    // A run that has changed nothing yet loses nothing by failing at once.
                    if is_doubtful && self.acted.get() && self.outwait_outage(fleet, host).await? {
                        return self.ask(fleet, host, scripts).await;
                    }
                    return answer;
                }
                Ok((_, replies)) => match replies.iter().find(|reply| api_is_down(reply)) {
                    Some(_) => {
                        format!("{} cannot reach its API server", self.job.inventory.name(host))
                    }
                    None => return answer,
                },
                Err(Stop::Unreachable(why) | Stop::Failed(why)) => why.clone(),
                Err(_) => return answer,
            };
            let mut passed_over = self.passed_over.0.borrow_mut();
            if passed_over.iter().all(|(earlier, _)| *earlier != host) {
                passed_over.push((host, why));
            }
        }
    }

    /// Returns whether the API server is healthy, at once or in time.
    async fn outwait_outage(&self, fleet: &Fleet, host: HostId) -> Result<bool, Stop> {
        const PATIENCE: Duration = Duration::from_secs(300);
        const PATIENCE_AFTER_AN_INTERRUPT: Duration = Duration::from_secs(10);
        let (target, health) = (self.control_plane_target(host)?, health_query());
        if fleet.machine(&target.destination).boot.borrow().is_none() {
            return Ok(false);
        }
        let mut since = self.outage.0.lock().await;
        loop {
            let mut answer = self.ask(fleet, host, &[&health]).await;
            if let Err(Stop::Unreachable(_)) = answer {
                fleet.reconnect(&target).await;
                answer = self.ask(fleet, host, &[&health]).await;
            }
            if answer.is_ok_and(|(_, replies)| replies.iter().all(Reply::succeeded)) {
                *since = None;
                return Ok(true);
            }
            if since.is_none() {
                self.observer.waiting(host, "the API server, which is down");
            }
            let patience =
                if self.is_interrupted() { PATIENCE_AFTER_AN_INTERRUPT } else { PATIENCE };
            let waited = since.get_or_insert_with(Instant::now).elapsed();
            if waited >= patience.min(self.job.settings.task_timeout) {
                return Ok(false);
            }
            sleep(Duration::from_secs(1)).await;
        }
    }

    /// For an action, which is never sent twice: where there is a choice, a host that has just answered.
    pub(crate) async fn control_plane(&self, fleet: &Fleet) -> Result<Access, Stop> {
        let health = health_query();
        let (_, is_last) = self.control_plane_host()?;
        let scripts = if is_last { Vec::new() } else { vec![&health] };
        Ok(self.ask_control_plane(fleet, &scripts).await?.0)
    }

    pub(crate) fn control_plane_warnings(&self) -> Vec<String> {
        let warning =
            |(_, why): &(_, String)| format!("the next control-plane host was used, since {why}");
        self.passed_over.0.borrow().iter().map(warning).collect()
    }

    pub(crate) fn control_plane_host(&self) -> Result<(HostId, bool), InputError> {
        let hosts = self.job.inventory.members("control_plane").unwrap_or_default();
        let at = self.passed_over.0.borrow().len();
        let host = hosts.get(at).ok_or_else(|| {
            InputError::new(
                "this task asks the cluster, and the inventory has no control-plane host",
            )
            .hint("list one under `[control_plane.hosts]`")
        })?;
        Ok((*host, at + 1 == hosts.len()))
    }

    /// The cluster's admin credentials are root's, so this elevates unless the inventory says not to.
    fn control_plane_target(&self, host: HostId) -> Result<Target, Stop> {
        let own = Renderer::new(&self.variables, host, &Default::default());
        Ok(inputs::unrecorded(|| self.job.resolve(host, &own, true, None))?)
    }

    async fn ask(
        &self,
        fleet: &Fleet,
        host: HostId,
        scripts: &[&Script],
    ) -> Result<(Access, Vec<Reply>), Stop> {
        let target = self.control_plane_target(host)?;
        let answer = async {
            let access = fleet.access(&target).await?;
            let replies = access.run_all(scripts, Deadline::after(TIMEOUT)).await?;
            Ok((access, replies))
        };
        let named =
            |why| format!("the control-plane host {} fails: {why}", self.job.inventory.name(host));
        answer.await.map_err(|stop| match stop {
            Stop::Unreachable(why) => Stop::Unreachable(named(why)),
            Stop::Failed(why) => Stop::Failed(named(why)),
            other => other,
        })
    }
}

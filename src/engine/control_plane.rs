//! Chooses the control-plane host through which the cluster is asked, and moves on if it fails.

use std::cell::RefCell;
use std::time::Duration;

use super::Run;
use super::machine::{Access, Deadline, Fleet};
use super::outcome::Stop;
use crate::host::kube::{api_is_down, kubectl};
use crate::inventory::HostId;
use crate::remote::{Reply, Script};
use crate::render::Renderer;
use crate::source::InputError;

/// Longer than ssh takes to notice a dead peer.
const TIMEOUT: Duration = Duration::from_secs(120);

/// The hosts that have been given up, and why. The last one never is.
#[derive(Default)]
pub struct PassedOver(RefCell<Vec<(HostId, String)>>);

impl Run<'_> {
    /// Runs scripts that are safe to repeat, on the first host that answers them.
    pub(super) async fn ask_control_plane(
        &self,
        fleet: &Fleet,
        scripts: &[&Script],
    ) -> Result<(Access, Vec<Reply>), Stop> {
        loop {
            let (host, is_last) = self.control_plane_host()?;
            let answer = self.ask(fleet, host, scripts).await;
            let why = match &answer {
                _ if is_last => return answer,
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

    /// For an action, which is never sent twice: where there is a choice, a host that has just answered.
    pub(super) async fn control_plane(&self, fleet: &Fleet) -> Result<Access, Stop> {
        let health = kubectl(["get", "--raw", "/healthz"]);
        let (_, is_last) = self.control_plane_host()?;
        let scripts = if is_last { Vec::new() } else { vec![&health] };
        Ok(self.ask_control_plane(fleet, &scripts).await?.0)
    }

    pub(super) fn control_plane_warnings(&self) -> Vec<String> {
        let warning =
            |(_, why): &(_, String)| format!("the next control-plane host was used, since {why}");
        self.passed_over.0.borrow().iter().map(warning).collect()
    }

    pub(super) fn control_plane_host(&self) -> Result<(HostId, bool), InputError> {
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

    async fn ask(
        &self,
        fleet: &Fleet,
        host: HostId,
        scripts: &[&Script],
    ) -> Result<(Access, Vec<Reply>), Stop> {
        // The cluster's admin credentials are root's, so this elevates unless the inventory says not to.
        let target = self.job.resolve(
            host,
            &Renderer::new(&self.variables, host, &Default::default()),
            true,
            None,
        )?;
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

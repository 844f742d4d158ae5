//! Queries the reference host: the one working host that a run compares new hosts with.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::timeout;

use super::deadline::Deadline;
use super::fleet::Fleet;
use super::gateway::GatewayHosts;
use crate::engine::job::context::Context;
use crate::engine::job::target::Target;
use crate::engine::outcome::stop::Stop;
use crate::inventory::HostId;
use crate::remote::{Reply, RunAs, Script};

/// A run can do without the reference host, so it is not worth a longer wait.
const TIMEOUT: Duration = Duration::from_secs(8);

pub struct ReferenceHost<'a> {
    context: &'a Context<'a>,
    fleet: &'a Fleet,
    /// Each script runs once, however many hosts ask.
    replies: Mutex<HashMap<Script, Reply>>,
    /// Why a script got no answer. Later ones do not wait for the same failure again.
    failure: OnceCell<String>,
}

impl<'a> ReferenceHost<'a> {
    pub(super) fn new(context: &'a Context<'a>, fleet: &'a Fleet) -> Self {
        Self { context, fleet, replies: Mutex::default(), failure: OnceCell::new() }
    }

    pub fn host(&self, gateway: &GatewayHosts<'_>) -> Option<HostId> {
        let job = self.context.job;
        let chosen = job.settings.gateway.reference_host(&job.inventory);
        chosen.or_else(|| Some(gateway.current().ok()?.0))
    }

    /// This never fails. A reply without success says on stderr why there is no answer.
    pub async fn query(&self, gateway: &GatewayHosts<'_>, scripts: &[&Script]) -> Vec<Reply> {
        let mut known = self.replies.lock().await;
        let mut replies = Vec::new();
        for &script in scripts {
            let reply = match known.get(script) {
                Some(reply) => reply.clone(),
                None => self.run(gateway, script).await.unwrap_or_else(|why| Reply {
                    status: 1,
                    stderr: why.into_bytes(),
                    ..Reply::default()
                }),
            };
            known.insert(script.clone(), reply.clone());
            replies.push(reply);
        }
        replies
    }

    async fn run(&self, gateway: &GatewayHosts<'_>, script: &Script) -> Result<Reply, String> {
        if let Some(why) = self.failure.get() {
            return Err(why.clone());
        }
        let host = self.host(gateway).ok_or_else(|| {
            let reference = self.context.job.settings.gateway.terms().reference;
            format!("the inventory lists no {reference}")
        })?;
        let answer = async {
            // Most of a host's configuration takes root to read, but the rest is worth having too.
            let target = self.context.targets().outside_a_task(host, true)?;
            let access = match self.fleet.access(&target).await {
                Ok(access) => access,
                Err(_) => self.fleet.access(&Target { run_as: RunAs::Login, ..target }).await?,
            };
            access.run(script, None, Deadline::after(TIMEOUT)).await
        };
        let why = match timeout(TIMEOUT, answer).await {
            Ok(Ok(reply)) => return Ok(reply),
            Ok(Err(Stop::Unreachable(why) | Stop::Failed(why))) => why,
            Ok(Err(Stop::Input(error))) => error.message,
            Ok(Err(_)) => "its address is not known yet".into(),
            Err(_) => format!("no answer within {} s", TIMEOUT.as_secs()),
        };
        Err(self.failure.get_or_init(|| format!("{}: {why}", self.context.host_name(host))).clone())
    }
}

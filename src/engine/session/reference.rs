//! The one existing node that a run looks at, to compare new hosts with it.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::timeout;

use crate::engine::Run;
use crate::engine::job::target::Target;
use crate::engine::outcome::Stop;
use crate::engine::session::deadline::Deadline;
use crate::engine::session::machine::Fleet;
use crate::inventory::HostId;
use crate::remote::{Reply, RunAs, Script};
use crate::render::Renderer;
use crate::source::inputs;

/// The look only serves warnings, so it is not worth more.
const PATIENCE: Duration = Duration::from_secs(8);

/// Each script runs once, however many hosts ask.
#[derive(Default)]
pub struct Answers(Mutex<HashMap<Script, Reply>>);

impl Run<'_> {
    /// It never fails: a reply without success says on stderr why there is no answer.
    pub(crate) async fn ask_sibling(&self, fleet: &Fleet, scripts: &[&Script]) -> Vec<Reply> {
        let mut answers = self.sibling.0.lock().await;
        let mut replies = Vec::new();
        for &script in scripts {
            let reply = match answers.get(script) {
                Some(reply) => reply.clone(),
                None => self.look(fleet, script).await.unwrap_or_else(|why| Reply {
                    status: 1,
                    stderr: why.into_bytes(),
                    ..Reply::default()
                }),
            };
            answers.insert(script.clone(), reply.clone());
            replies.push(reply);
        }
        replies
    }

    async fn look(&self, fleet: &Fleet, script: &Script) -> Result<Reply, String> {
        let host = self.sibling_host().ok_or("the inventory lists no existing node")?;
        let answer = async {
            let own = Renderer::new(&self.variables, host, &Default::default());
            let target = inputs::unrecorded(|| self.job.resolve(host, &own, false, None))?;
            let access = fleet.access(&Target { run_as: RunAs::Login, ..target }).await?;
            access.run(script, None, Deadline::after(PATIENCE)).await
        };
        let why = match timeout(PATIENCE, answer).await {
            Ok(Ok(reply)) => return Ok(reply),
            Ok(Err(Stop::Unreachable(why) | Stop::Failed(why))) => why,
            Ok(Err(Stop::Input(error))) => error.message,
            Ok(Err(_)) => "its address is not known yet".into(),
            Err(_) => format!("no answer within {} s", PATIENCE.as_secs()),
        };
        Err(format!("{}: {why}", self.job.inventory.name(host)))
    }

    /// The first worker of `nodes`, or else the control-plane host that is in use.
    fn sibling_host(&self) -> Option<HostId> {
        let members = |group| self.job.inventory.members(group).unwrap_or_default();
        let others: HashSet<_> =
            members("new_nodes").iter().chain(members("control_plane")).collect();
        let worker = members("nodes").iter().find(|host| !others.contains(host));
        worker.copied().or_else(|| Some(self.control_plane_host().ok()?.0))
    }
}

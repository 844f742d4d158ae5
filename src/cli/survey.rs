//! Asks the cluster for its Nodes and hosts for their membership, before a command's own work.

use std::ops::ControlFlow;
use std::rc::Rc;
use std::sync::Arc;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::Display;
use super::exit::Exit;
use super::flags::RunFlags;
use super::session::{self, Session};
use crate::engine::{Job, Outcome};
use crate::inventory::{HostId, Inventory};
use crate::kube::gateway::ControlPlane;
use crate::kube::hosts::{Expected, Role, control_plane};
use crate::kube::matching::NodeMatcher;
use crate::kube::survey::{HostReport, NodeList, variable};
use crate::playbook::PlaybookFile;
use crate::report::Kind;
use crate::source::InputErrors;

/// Starts a session for one task that only asks the cluster. [`answer`] returns what it has registered.
pub async fn start_asking(
    inventory: &Arc<Inventory>,
    flags: &RunFlags,
    display: Display,
    task: serde_json::Value,
) -> Result<Session, InputErrors> {
    Session::start(question(inventory, flags, task)?, flags, display).await
}

fn question(
    inventory: &Arc<Inventory>,
    flags: &RunFlags,
    mut task: serde_json::Value,
) -> Result<Job, InputErrors> {
    task["register"] = "cluster_answer".into();
    let play = json!([{ "hosts": "control_plane[0]", "gather_facts": false, "tasks": [task] }]);
    let playbook = PlaybookFile::built_in("question", &play.to_string());
    flags.job_on(Arc::clone(inventory), &playbook, control_plane(inventory)?, &json!({}))
}

pub fn answer<T: DeserializeOwned>(outcome: &Outcome) -> Option<T> {
    variable(outcome, *outcome.hosts.first()?, "cluster_answer")
}

/// Starts a session that asks these hosts, and the cluster. `role` says whether etcd is asked too.
pub async fn start(
    inventory: &Arc<Inventory>,
    hosts: &[HostId],
    (role, gateway): (Role, ControlPlane),
    flags: &RunFlags,
    display: Display,
) -> Result<Session, InputErrors> {
    let names: Vec<&str> = hosts.iter().map(|host| inventory.name(*host)).collect();
    let variables = json!({ "surveyed_hosts": names, "surveys_etcd": role == Role::ControlPlane });
    let all = [hosts, control_plane(inventory)?].concat();
    let mut job = flags.job_on(
        Arc::clone(inventory),
        &PlaybookFile::shipped("survey.yml")?,
        &all,
        &variables,
    )?;
    job.settings.gateway = Rc::new(gateway);
    Session::start(job, flags, display).await
}

/// The survey before a removal.
pub struct Survey {
    pub asked: Vec<HostId>,
    /// These must answer, and so must `joining`.
    pub leaving: Vec<HostId>,
    pub joining: Option<HostId>,
    pub expected: Expected,
    pub gateway: ControlPlane,
}

pub struct Answers {
    pub session: Session,
    pub outcome: Outcome,
    pub nodes: NodeList,
}

impl Survey {
    /// Reports, and breaks, if the cluster or a host that must answer does not.
    pub async fn run(
        self,
        inventory: &Arc<Inventory>,
        flags: &RunFlags,
        display: Display,
    ) -> Result<ControlFlow<Exit, Answers>, InputErrors> {
        let Self { asked, mut leaving, joining, expected, gateway } = self;
        let mut session =
            start(inventory, &asked, (expected.role, gateway), flags, display).await?;
        let Some(outcome) = session.run(Kind::Plan).await else {
            return Ok(ControlFlow::Break(Exit::Interrupted));
        };
        let is_silent = |host: &HostId| HostReport::of(&outcome, *host).is_none();
        leaving.retain(is_silent);
        let nodes = match NodeList::of(&outcome).filter(|_| !outcome.interrupted) {
            Some(nodes) if leaving.is_empty() && !joining.iter().any(is_silent) => {
                return Ok(ControlFlow::Continue(Answers { session, outcome, nodes }));
            }
            nodes => nodes.filter(|_| !leaving.is_empty()),
        };
        let mut report = session::report(&session.job, &outcome, Kind::Plan, display);
        if let Some(nodes) = nodes {
            let matcher = NodeMatcher::new(inventory, &outcome, nodes, expected);
            let nodes = leaving.iter().filter_map(|host| matcher.presumed_node(*host));
            let alive = alive(&mut session, flags, &Vec::from_iter(nodes)).await;
            report.document.warnings.push(advice_on_silent_hosts(alive.as_deref()));
        }
        report.print(display.format);
        Ok(ControlFlow::Break(Exit::of(&outcome).max(Exit::Unreachable)))
    }
}

/// A host that is gone may have left its name to a successor, so `--dead` is suggested only if no
/// kubelet answers under that name. `alive` has the Nodes whose kubelet does, if that is known.
fn advice_on_silent_hosts(alive: Option<&[String]>) -> String {
    match alive {
        None => "nothing was changed".into(),
        Some([]) => "nothing was changed; for a machine that is gone, pass --dead".into(),
        Some(alive) => format!(
            "nothing was changed. The kubelet of {} is running. If another machine has taken over that name, \
             there is nothing to remove; otherwise fix the login to the host",
            alive.join(", ")
        ),
    }
}

/// Returns the Nodes among these whose kubelet answers, or `None` if the cluster could not be
/// asked. This replaces the session's job.
async fn alive(session: &mut Session, flags: &RunFlags, nodes: &[String]) -> Option<Vec<String>> {
    #[derive(Deserialize)]
    struct Registered {
        alive: Vec<String>,
    }
    let task = json!({ "kube_member": { "list": true, "ask_kubelets": nodes } });
    let mut job = question(&Arc::clone(&session.job.inventory), flags, task).ok()?;
    job.settings.gateway = Rc::clone(&session.job.settings.gateway);
    session.switch_to(job).await.ok()?;
    answer(&session.plan_silently().await?).map(|Registered { alive }| alive)
}

//! Asks the cluster for its Nodes and hosts for their standing, ahead of a command's own work.

use std::sync::Arc;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::Display;
use super::flags::RunFlags;
use super::session::Session;
use crate::engine::{Job, Outcome};
use crate::inventory::{HostId, Inventory};
use crate::kube::api::node::Identity;
use crate::kube::standing::Standing;
use crate::playbook::PlaybookFile;
use crate::render::Renderer;
use crate::source::{InputError, InputErrors};

#[derive(Deserialize)]
pub struct Cluster {
    pub nodes: Vec<Identity>,
    /// The names of the Nodes with that role.
    pub control_plane: Vec<String>,
    /// The names of those that it lists as Ready.
    pub ready: Vec<String>,
}

pub fn control_plane(inventory: &Inventory) -> Result<&[HostId], InputError> {
    inventory.members("control_plane").filter(|hosts| !hosts.is_empty()).ok_or_else(|| {
        InputError::new("the inventory has no control-plane host")
            .hint("list one in the group `control_plane`")
    })
}

/// For one task that only asks the cluster. [`answer`] gives what it has registered.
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

pub async fn start(
    inventory: &Arc<Inventory>,
    hosts: &[HostId],
    flags: &RunFlags,
    display: Display,
) -> Result<Session, InputErrors> {
    let control_plane = control_plane(inventory)?;
    let names: Vec<&str> = hosts.iter().map(|host| inventory.name(*host)).collect();
    let playbook = PlaybookFile::built_in("survey.yml", include_str!("../../playbooks/survey.yml"));
    let all = [hosts, control_plane].concat();
    let job = flags.job_on(
        Arc::clone(inventory),
        &playbook,
        &all,
        &json!({ "surveyed_hosts": names }),
    )?;
    Session::start(job, flags, display).await
}

/// Those of these Nodes whose kubelet answers, or `None` if the cluster could not be asked. The
/// session's job is this question afterwards.
pub async fn alive(
    session: &mut Session,
    flags: &RunFlags,
    nodes: &[String],
) -> Option<Vec<String>> {
    #[derive(Deserialize)]
    struct Registered {
        alive: Vec<String>,
    }
    let task = json!({ "kube_member": { "list": true, "ask_kubelets": nodes } });
    let job = question(&Arc::clone(&session.job.inventory), flags, task).ok()?;
    session.turn_to(job).await.ok()?;
    answer(&session.run_in_silence().await?).map(|Registered { alive }| alive)
}

/// The first control-plane host that answered, and its answer.
pub fn cluster(outcome: &Outcome) -> Option<(HostId, Cluster)> {
    let mut hosts = outcome.variables.inventory.members("control_plane")?.iter();
    hosts.find_map(|host| Some((*host, variable(outcome, *host, "cluster_nodes")?)))
}

/// `None` if the host was not asked, or did not answer.
pub fn standing(outcome: &Outcome, host: HostId) -> Option<Standing> {
    #[derive(Deserialize)]
    struct Registered {
        standing: Standing,
    }
    variable(outcome, host, "membership").map(|Registered { standing }| standing)
}

pub fn variable<T: DeserializeOwned>(outcome: &Outcome, host: HostId, name: &str) -> Option<T> {
    let (value, _) =
        Renderer::new(&outcome.variables, host, &Arc::default()).variable(name).ok()??;
    serde_json::from_value(value).ok()
}

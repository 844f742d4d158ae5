//! Asks the cluster for its Nodes and hosts for their membership, before a command's own work.

use std::sync::Arc;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::Display;
use super::flags::RunFlags;
use super::session::Session;
use crate::engine::{Job, Outcome};
use crate::inventory::{HostId, Inventory};
use crate::kube::hosts::control_plane;
use crate::kube::survey::variable;
use crate::playbook::PlaybookFile;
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

/// Returns the Nodes among these whose kubelet answers, or `None` if the cluster could not be
/// asked. This replaces the session's job.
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
    session.switch_to(job).await.ok()?;
    answer(&session.plan_silently().await?).map(|Registered { alive }| alive)
}

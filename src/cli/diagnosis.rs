//! The diagnosis that follows a failed scale-up or rollout.

use std::sync::Arc;

use super::doctor::{examination, findings, playbook};
use super::project;
use super::session::Session;
use crate::engine::{Outcome, Status};
use crate::inventory::HostId;
use crate::kube;
use crate::kube::doctor::{Finding, Rules, Source};
use crate::source::inputs::{self, Limit};

/// Examines the nodes on which a scale-up or a rollout has failed, over the connections that it has.
pub async fn after_failure(session: &mut Session, failed: &Outcome) -> Vec<Finding> {
    let inventory = Arc::clone(&session.job.inventory);
    let is_scale_up = session.job.playbook.set_by_tasks.contains("node_info");
    // A rollout whose checks have failed has not touched a node.
    let has_begun = |host: &&HostId| {
        kube::survey::variable::<serde_json::Value>(failed, **host, "rollout_record").is_some()
    };
    let suspects = match is_scale_up {
        true => inventory.new_hosts(),
        false => session.rollout_nodes.keys().filter(has_begun).copied().collect(),
    };
    let failures = failed
        .records
        .iter()
        .filter(|it| it.status == Status::Failed && suspects.contains(&it.host));
    if failed.interrupted || !failed.acted || failures.clone().next().is_none() {
        return Vec::new();
    }
    // The diagnosis changes nothing, and no plan has recorded what it reads.
    inputs::set_limit(Limit::Anything);
    let messages = failures.clone().flat_map(|record| {
        let subject = format!("node {}", inventory.name(record.host));
        let messages = record.details.iter().filter_map(|it| it.failure.as_ref());
        messages.map(move |it| {
            Source::Failure.symptom(&subject, failed.secrets.mask().apply(&it.message))
        })
    });
    let mut found = Rules::new(None).diagnose(messages);
    let hosts: Vec<HostId> = failures.map(|record| record.host).collect();
    let name = |host: &HostId| {
        session
            .rollout_nodes
            .get(host)
            .cloned()
            .or_else(|| kube::survey::checked_name(failed, *host))
    };
    let nodes: Vec<String> = hosts
        .iter()
        .flat_map(|host| {
            name(host)
                .map_or_else(|| kube::survey::node_name(failed, *host).spellings(), |it| vec![it])
        })
        .collect();
    let (hosts, variables) = examination(&inventory, &hosts, &nodes, None);
    let job = playbook()
        .map_err(Into::into)
        .and_then(|playbook| project::follow_up_job(&session.job, &playbook, &hosts, &variables));
    if let Ok(job) = job
        && session.switch_to(job).await.is_ok()
        && let Some(outcome) = session.plan_silently().await
    {
        let mask = failed.secrets.mask();
        let more = findings(&outcome)
            .into_iter()
            .map(|it| Finding { evidence: mask.apply(&it.evidence), ..it });
        let more: Vec<_> = more
            .filter(|it| {
                // The run's own report says which nodes stay unproven.
                it.rule != "node-unproven"
                    && !found.iter().any(|had| (&had.rule, &had.subject) == (&it.rule, &it.subject))
            })
            .collect();
        found.extend(more);
    }
    found
}

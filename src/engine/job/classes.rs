//! Sorts the hosts of an offline run into classes with equal inputs.

use std::collections::HashSet;

use indexmap::IndexMap;

use super::Job;
use crate::inventory::HostId;
use crate::render::Classes;

/// The hosts of a class are in the same groups and batches, and define the same names for
/// themselves. Those in `apart` are in no class.
pub fn of(job: &Job, apart: &HashSet<HostId>) -> Classes {
    let mut classes = Classes::default();
    let mut tasks = job.playbook.steps.iter().filter_map(|step| step.task());
    // Such a task gives one host variables that the rest of its class lacks, and a deferred
    // file may have one.
    if tasks.any(|task| task.settings.delegate_facts.is_some())
        || job.playbook.has_deferred_includes()
    {
        return classes;
    }
    // A `run_once` task runs on the first host of each batch.
    let batches = job.rollouts.iter().map(|rollout| &rollout.batches);
    let first: HashSet<HostId> = (batches.clone())
        .flat_map(|all| (0..all.count()).filter_map(|batch| all.hosts(batch).first().copied()))
        .collect();
    let mut sorted: IndexMap<_, Vec<HostId>> = IndexMap::new();
    for host in job.hosts().into_iter().filter(|host| !apart.contains(host)) {
        let numbers = Vec::from_iter(batches.clone().map(|all| all.number_of(host)));
        let (groups, names) = (job.inventory.group_names(host), job.inventory.own_names(host));
        sorted.entry((numbers, groups, names)).or_default().push(host);
    }
    for ((.., own_names), mut hosts) in sorted {
        let Some(&representative) = hosts.first() else { continue };
        hosts.retain(|host| *host != representative && !first.contains(host));
        classes.add(representative, hosts, &own_names);
    }
    classes
}

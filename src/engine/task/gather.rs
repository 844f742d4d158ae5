//! Runs a task that gathers facts, and leaves the costly ones for when something reads them.

use std::rc::Rc;

use super::attempt::Attempt;
use super::collect::collect;
use super::fact_requests::FactRequest;
use super::task_run::TaskRun;
use super::trace;
use crate::engine::job::prepare::Ready;
use crate::engine::outcome::stop::Stop;
use crate::engine::session::Sessions;
use crate::facts::on_demand::{ON_DEMAND, OnDemand, unavailable};
use crate::facts::{self, Collector, Gather, local};
use crate::modules::Decision;
use crate::render::{Binding, LaterFacts};

fn usual<'a>(task: &'a TaskRun<'_>, gather: &'a Gather) -> &'a [&'static Collector] {
    task.job
        .settings
        .collectors
        .as_ref()
        .filter(|_| !gather.names_a_subset)
        .unwrap_or(&gather.collectors)
}

fn unavailable_facts(task: &TaskRun<'_>, gather: &Gather) -> LaterFacts {
    let names = unavailable(usual(task, gather)).into_iter().filter(|name| gather.keeps(name));
    LaterFacts { unavailable: names.collect(), ..LaterFacts::default() }
}

/// Without a connection, every fact is unknown.
pub fn offline(task: &TaskRun<'_>, gather: &Gather) -> Attempt {
    for host in task.hosts_of_facts() {
        task.context.variables.set_facts_pending(host, task.step, facts::all_names());
        task.context.variables.note_gathering(
            host,
            &subset(gather),
            &unavailable_facts(task, gather),
        );
    }
    Attempt::unknown(task.step, String::new())
}

fn subset(gather: &Gather) -> Vec<String> {
    if gather.names_a_subset { gather.subset.clone() } else { vec!["all".into()] }
}

pub async fn gather(
    task: &TaskRun<'_>,
    sessions: &Sessions<'_>,
    ready: &Ready,
    gather: &Gather,
) -> Result<Attempt, Stop> {
    let (usual, variables) = (usual(task, gather), &task.context.variables);
    let (mut now, mut later) = (usual.to_vec(), unavailable_facts(task, gather));
    let wants_all = task.definition.register.is_some() || !gather.filter.is_empty();
    let mut is_local_unknown = false;
    for on_demand @ OnDemand { collector, .. } in
        ON_DEMAND.iter().filter(|it| it.is_requested(&gather.subset, usual))
    {
        let has_own_folder = collector.name == local::LOCAL.name && gather.fact_path.is_some();
        let is_named = gather.subset.iter().any(|word| on_demand.is_named(word));
        if has_own_folder && task.run.mode.permit().is_none() {
            // The playbook would choose the programs that the plan runs.
            is_local_unknown = gather.keeps(collector.name);
        } else if wants_all
            || has_own_folder
            || is_named
            || task.run.fact_requests.is_foreseen(collector)
        {
            now.push(collector);
        } else {
            later.on_demand.extend(collector.facts.iter().map(|name| (*name, task.step)));
        }
    }
    now.retain(|collector| gather.keeps_any_of(collector));
    let request = Rc::new(FactRequest {
        step: task.step,
        target: ready.target.clone(),
        gather: gather.clone(),
        timeout: gather.timeout.unwrap_or(task.job.settings.gather_timeout),
        in_progress: Default::default(),
    });
    trace::log(task, &ready.target.name, "gather facts");
    let mut collected = collect(task.job, sessions, task.host, &request, &now).await?;
    collected.facts.retain(|(name, _)| gather.keeps(name));
    collected.facts.extend(is_local_unknown.then(|| ("local".into(), Binding::Unknown(task.step))));
    let fresh: Vec<&str> =
        now.iter().flat_map(|it| it.facts).copied().filter(|it| gather.keeps(it)).collect();
    for host in task.hosts_of_facts() {
        variables.note_gathering(host, &subset(gather), &later);
        variables.take_on_demand(host, &fresh);
        collected
            .facts
            .iter()
            .for_each(|(name, fact)| variables.set_fact(host, name, fact.clone()));
        if !later.on_demand.is_empty() {
            task.run.fact_requests.note(host, &request);
        }
    }
    let registered = collected.facts.iter().filter(|_| task.definition.register.is_some());
    let registered = registered.filter_map(|(name, fact)| match fact {
        Binding::Known { value, secret, .. } => {
            task.renderer.reads().secret |= secret;
            Some((format!("ansible_{name}"), (**value).clone()))
        }
        _ => None,
    });
    let decision = Decision::unchanged("gathered")
        .result("ansible_facts", serde_json::Map::from_iter(registered));
    let mut attempt = Attempt::decided(Decision { warnings: collected.warnings, ..decision });
    attempt.result.take_if(|_| is_local_unknown);
    Ok(attempt)
}

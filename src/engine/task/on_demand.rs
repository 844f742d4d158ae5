//! Gathers the facts that a render has read before they were gathered.

use futures_util::future::try_join_all;

use super::collect::collect;
use super::run::Run;
use crate::engine::outcome::stop::Stop;
use crate::engine::session::Sessions;
use crate::facts::Collector;
use crate::facts::on_demand::ON_DEMAND;
use crate::inventory::HostId;
use crate::render::Renderer;
use crate::source::InputError;

/// Returns whether there were any, so that the render must be repeated.
pub async fn gather_wanted(
    run: &Run<'_>,
    reader: HostId,
    renderer: &Renderer,
) -> Result<bool, InputError> {
    let wanted = std::mem::take(&mut renderer.reads().wanted_facts);
    let Some(sessions) = run.sessions.filter(|_| !wanted.is_empty()) else { return Ok(false) };
    renderer.reads().unknown = None;
    let is_wanted =
        |collector: &&Collector| wanted.iter().any(|(_, name)| collector.facts.contains(name));
    let collectors: Vec<&Collector> =
        ON_DEMAND.iter().map(|it| it.collector).filter(is_wanted).collect();
    let gather = |host| gather(run, sessions, host, &collectors);
    // A render stops at the first unknown fact, and one that reads another host's mostly reads them all.
    if wanted.iter().any(|(host, _)| *host != reader) {
        let hosts = run.context.job.hosts().into_iter();
        futures_util::future::join_all(hosts.map(gather)).await;
    }
    try_join_all(wanted.iter().map(|(host, _)| gather(*host))).await?;
    Ok(true)
}

async fn gather(
    run: &Run<'_>,
    sessions: &Sessions<'_>,
    host: HostId,
    collectors: &[&Collector],
) -> Result<(), InputError> {
    let (context, variables) = (run.context, &run.context.variables);
    let names: Vec<&str> = collectors.iter().flat_map(|it| it.facts).copied().collect();
    let Some(request) = run.fact_requests.of(host) else {
        variables.take_on_demand(host, &names);
        return Ok(());
    };
    let _in_progress = request.in_progress.lock().await;
    let is_left = |it: &&Collector| it.facts.iter().any(|name| variables.is_on_demand(host, name));
    let left: Vec<&Collector> = collectors.iter().copied().filter(is_left).collect();
    if left.is_empty() {
        return Ok(());
    }
    tracing::debug!(host = request.target.name, "> gather the facts {left:?}, which a task reads");
    let collected =
        context.interrupt.cancels(collect(context.job, sessions, host, &request, &left));
    let collected = collected.await.flatten().map_err(|stop| {
        let why = match stop {
            Stop::Failed(why) | Stop::Unreachable(why) => why,
            _ => "the run was interrupted".into(),
        };
        InputError::new(format!(
            "cannot gather the facts {left:?} of {}: {why}",
            context.host_name(host)
        ))
    })?;
    let names = variables.take_on_demand(host, &names);
    let facts = collected.facts.into_iter().filter(|(name, _)| names.contains(&name.as_str()));
    facts.for_each(|(name, fact)| variables.set_fact(host, &name, fact));
    Ok(())
}

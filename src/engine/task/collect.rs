//! Runs fact collectors, each against a deadline that the controller keeps.

use std::sync::Arc;
use std::time::Instant;

use tokio::time::timeout;

use super::fact_requests::FactRequest;
use crate::engine::job::Job;
use crate::engine::outcome::stop::Stop;
use crate::engine::session::Sessions;
use crate::facts::{Collector, local};
use crate::inventory::HostId;
use crate::render::Binding;
use crate::sh;

#[derive(Default)]
pub struct Collected {
    /// The names have no `ansible_` prefix.
    pub facts: Vec<(String, Binding)>,
    pub warnings: Vec<String>,
}

/// The collectors queue on one shell. One that is late takes that shell with it, and the rest
/// queue on a new one.
pub async fn collect(
    job: &Job,
    sessions: &Sessions<'_>,
    host: HostId,
    request: &FactRequest,
    mut left: &[&Collector],
) -> Result<Collected, Stop> {
    let FactRequest { step, target, gather, timeout: allowed, .. } = request;
    let mut collected = Collected::default();
    let folder = gather.fact_path.as_deref().map(local::reading).unwrap_or_default();
    if left.is_empty() {
        sessions.access(target).await?;
    }
    'shells: while !left.is_empty() {
        let scripts = Vec::from_iter(left.iter().map(|it| sh!(folder, (it.script)())));
        let (access, mut busy) = sessions.start_reading(target, &Vec::from_iter(&scripts)).await?;
        // Facts that a plan gathers after its own changes are those from before them.
        let expected_after = access.machine.last_planned.get();
        while let [collector, rest @ ..] = left {
            left = rest;
            let (name, start) = (collector.name, Instant::now());
            let Ok(reply) = timeout(*allowed, busy.shell.receive()).await else {
                let late =
                    format!("the `{name}` facts took longer than {} s", allowed.as_secs_f64());
                for fact in collector.facts {
                    let why = format!("`ansible_{fact}` is unknown: {late}");
                    collected.facts.push(((*fact).into(), Binding::Missing(why.into())));
                }
                let facts = collector.facts.join(", ");
                collected.warnings.push(format!("{late}, so these are unknown: {facts}"));
                let kill = busy.shell.kill_script();
                drop(busy);
                access.kill(&kill).await;
                continue 'shells;
            };
            let reply = reply?;
            tracing::debug!(
                host = target.name,
                "< the `{name}` facts after {:.1?}",
                start.elapsed()
            );
            for (name, value) in (collector.parse)(&reply, &busy.shell.identity) {
                let value = sessions.fleet.volatile_facts.as_reviewed(
                    &job.review,
                    (host, *step, &name),
                    value,
                    expected_after.is_some(),
                );
                // Any variable of the controller's own environment may be a credential.
                let secret = name == "env" && target.destination.is_local;
                collected.facts.push((
                    name,
                    Binding::Known { value: Arc::new(value), secret, expected_after },
                ));
            }
        }
        access.give_back(busy.into_inner());
    }
    Ok(collected)
}

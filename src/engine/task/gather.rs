//! Runs the fact collectors, each against a deadline that the controller keeps.

use std::sync::Arc;
use std::time::Instant;

use tokio::time::timeout;

use super::attempt::Attempt;
use super::task_run::TaskRun;
use super::trace;
use crate::engine::job::target::Target;
use crate::engine::outcome::stop::Stop;
use crate::engine::session::Sessions;
use crate::facts::Gather;
use crate::modules::Decision;
use crate::render::Binding;

/// The collectors queue on one shell. One that is late takes that shell with it, and the rest
/// queue on a new one.
pub async fn gather(
    task: &TaskRun<'_>,
    sessions: &Sessions<'_>,
    target: &Target,
    gather: &Gather,
) -> Result<Attempt, Stop> {
    let (access, settings) = (sessions.access(target).await?, &task.job.settings);
    let allowed = gather.timeout.unwrap_or(settings.gather_timeout);
    let set = |name: &str, binding: Binding| {
        task.hosts().for_each(|host| task.context.variables.set_fact(host, name, binding.clone()));
    };
    // Facts that a plan gathers after its own changes are those from before them.
    let expected_after = access.machine.last_planned.get();
    let mut decision = Decision::unchanged("gathered");
    let mut gathered = serde_json::Map::new();
    let usual = settings.collectors.as_ref().filter(|_| !gather.names_a_subset);
    let mut left = &usual.unwrap_or(&gather.collectors)[..];
    'shells: while !left.is_empty() {
        let mut busy = access.shell().await?;
        trace::log(task, &target.name, "gather facts");
        for collector in left {
            busy.shell.send(&(collector.script)()).await?;
        }
        while let [collector, rest @ ..] = left {
            left = rest;
            let (name, start) = (collector.name, Instant::now());
            let Ok(reply) = timeout(allowed, busy.shell.receive()).await else {
                let late =
                    format!("the `{name}` facts took longer than {} s", allowed.as_secs_f64());
                for fact in collector.facts {
                    let why = format!("`ansible_{fact}` is unknown: {late}");
                    set(fact, Binding::Missing(why.into()));
                }
                let facts = collector.facts.join(", ");
                decision = decision.warn(format!("{late}, so these are unknown: {facts}"));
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
                    &task.job.review,
                    (task.host, task.step, &name),
                    value,
                    expected_after.is_some(),
                );
                if task.definition.register.is_some() {
                    gathered.insert(format!("ansible_{name}"), value.clone());
                }
                set(
                    &name,
                    Binding::Known { value: Arc::new(value), secret: false, expected_after },
                );
            }
        }
        access.give_back(busy.into_inner());
    }
    Ok(Attempt::decided(decision.result("ansible_facts", gathered)))
}

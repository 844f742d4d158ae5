//! Runs the fact collectors, each against a deadline that the controller keeps.

use std::sync::Arc;

use tokio::time::timeout;

use crate::engine::job::target::Target;
use crate::engine::outcome::Stop;
use crate::engine::session::machine::Fleet;
use crate::engine::task::TaskRun;
use crate::engine::task::attempt::Attempt;
use crate::facts::Gather;
use crate::modules::Decision;
use crate::render::Binding;

impl TaskRun<'_> {
    /// The collectors queue on one shell. One that is late takes that shell with it, and the rest
    /// queue on a new one.
    pub(crate) async fn gather(
        &self,
        fleet: &Fleet,
        target: &Target,
        gather: &Gather,
    ) -> Result<Attempt, Stop> {
        let access = self.run.access(fleet, target).await?;
        let allowed = gather.timeout.unwrap_or(self.run.job.settings.gather_timeout);
        let set = |name: &str, binding: Binding| {
            for host in self.sharers.iter().chain([&self.host]) {
                self.run.variables.set_fact(*host, name, binding.clone());
            }
        };
        // Facts that a plan gathers after its own changes are those from before them.
        let expected_after = access.machine.last_planned.get();
        let mut decision = Decision::unchanged("gathered");
        let mut gathered = serde_json::Map::new();
        let usual = self.run.job.settings.collectors.as_ref().filter(|_| !gather.names_a_subset);
        let mut left = &usual.unwrap_or(&gather.collectors)[..];
        'shells: while !left.is_empty() {
            let mut busy = access.shell().await?;
            for collector in left {
                busy.shell.send(&(collector.script)()).await?;
            }
            while let [collector, rest @ ..] = left {
                left = rest;
                let Ok(reply) = timeout(allowed, busy.shell.receive()).await else {
                    let (name, seconds) = (collector.name, allowed.as_secs_f64());
                    let late = format!("the `{name}` facts took longer than {seconds} s");
                    for fact in collector.facts {
                        set(
                            fact,
                            Binding::Missing(format!("`ansible_{fact}` is unknown: {late}").into()),
                        );
                    }
                    decision = decision.warn(format!(
                        "{late}, so these are unknown: {}",
                        collector.facts.join(", ")
                    ));
                    let kill = busy.shell.kill_script();
                    drop(busy);
                    access.kill(&kill).await;
                    continue 'shells;
                };
                for (name, value) in (collector.parse)(&reply?, &busy.shell.identity) {
                    let value = self.as_shown(fleet, &name, value, expected_after.is_some());
                    if self.task.register.is_some() {
                        gathered.insert(format!("ansible_{name}"), value.clone());
                    }
                    set(
                        &name,
                        Binding::Known { value: Arc::new(value), secret: false, expected_after },
                    );
                }
            }
            access.keep(busy.into_inner());
        }
        Ok(Attempt::decided(decision.result("ansible_facts", gathered)))
    }
}

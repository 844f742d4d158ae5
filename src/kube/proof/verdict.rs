//! What the probe pod's status proves.

use super::manifest::SANDBOX_CONTAINER;
use super::{Check, Verdict};
use crate::host::tcp::CANNOT_TRY;
use crate::host::{Halt, Site, View};
use crate::kube::actions::kubectl;
use crate::kube::api::metadata::Metadata;
use crate::kube::api::pod::{ContainerState, Phase, Pod};
use crate::sh;

enum State {
    Creating,
    Running,
    /// This has the container's report, if it wrote one.
    Ended(Option<String>),
    NoShell,
    NoImage(String),
    Broken(String),
}

impl State {
    fn of(state: &ContainerState) -> Self {
        if state.running.is_some() {
            return Self::Running;
        }
        let stopped = state.waiting.as_ref().or(state.terminated.as_ref());
        let Some((stopped, reason)) = stopped.and_then(|it| Some((it, it.reason.as_deref()?)))
        else {
            return Self::Creating;
        };
        let why = stopped.explanation().unwrap_or_else(|| reason.into());
        match reason {
            "ContainerCreating" | "PodInitializing" => Self::Creating,
            _ if reason.contains("Image") || reason == "RegistryUnavailable" => Self::NoImage(why),
            _ if why.contains("executable file") && why.contains("not found") => Self::NoShell,
            "Completed" | "Error" | "OOMKilled" => Self::Ended(stopped.message.clone()),
            _ => Self::Broken(why),
        }
    }
}

struct Container<'a> {
    name: &'a str,
    image: &'a str,
    state: State,
}

impl Container<'_> {
    fn has_run(&self) -> bool {
        matches!(self.state, State::Running | State::Ended(_))
    }

    fn started(&self) -> Verdict {
        let image = &self.image;
        match &self.state {
            State::Creating => Verdict::Pending,
            State::Running | State::Ended(_) => Verdict::Passed,
            State::NoShell => Verdict::NotMade(format!("{image} has no shell")),
            State::NoImage(why) => Verdict::NotMade(format!("{image} cannot be pulled: {why}")),
            State::Broken(why) => Verdict::Failed(format!("{image} does not start: {why}")),
        }
    }

    fn reported(&self, check: Check) -> Verdict {
        let report = match (&self.state, self.started()) {
            (State::Ended(report), _) => report,
            (_, Verdict::NotMade(why) | Verdict::Failed(why)) => return Verdict::NotMade(why),
            _ => return Verdict::Pending,
        };
        let line = report
            .iter()
            .flat_map(|it| it.lines())
            .find_map(|line| line.strip_prefix(check.key())?.strip_prefix(' '));
        match line.map(|line| line.split_once(' ').unwrap_or((line, ""))) {
            Some(("0", _)) => Verdict::Passed,
            Some((status, why)) if status.parse() == Ok(CANNOT_TRY) => {
                Verdict::NotMade(format!("{why} ({})", self.image))
            }
            Some((_, why)) => Verdict::Failed(why.into()),
            None => Verdict::NotMade(format!("the shell of {} gave no report", self.image)),
        }
    }
}

pub struct Probe<'a> {
    pod: &'a Pod,
    containers: Vec<Container<'a>>,
}

impl<'a> Probe<'a> {
    pub fn new(pod: &'a Pod) -> Self {
        let containers = pod.spec.containers.iter().map(|spec| {
            let status = pod.status.container_statuses.iter().find(|it| it.name == spec.name);
            Container {
                name: &spec.name,
                image: spec.image.as_ref().unwrap_or(&spec.name),
                state: status.map_or(State::Creating, |status| State::of(&status.state)),
            }
        });
        Self { pod, containers: containers.collect() }
    }

    /// An image that the operator has named must start, since skipping it would hide a typo or a
    /// broken registry.
    pub fn started(&self, own_image: bool) -> Verdict {
        let status = &self.pod.status;
        if status.phase == Phase::Failed
            && status.reason.is_some()
            && let Some(why) = status.explanation()
        {
            return Verdict::Failed(format!("the kubelet has failed the pod: {why}"));
        }
        match self.containers.first().filter(|_| own_image).map(|it| (&it.state, it.started())) {
            Some((State::NoImage(_), Verdict::NotMade(why))) => Verdict::Failed(why),
            Some((_, verdict @ (Verdict::Pending | Verdict::Failed(_)))) => verdict,
            _ => best(self.containers.iter().map(Container::started)),
        }
    }

    /// Returns the verdict on a check that the script makes.
    pub fn reported(&self, check: Check) -> Verdict {
        best(self.shells().map(|container| container.reported(check)))
    }

    /// Returns that verdict without the containers that still wait for their image.
    pub fn settled(&self, check: Check) -> Verdict {
        let verdicts = self.shells().map(|container| container.reported(check));
        best(verdicts.filter(|verdict| *verdict != Verdict::Pending))
    }

    /// Whether a script has started and not ended, as opposed to waiting for its image.
    pub fn is_checking(&self) -> bool {
        self.shells().any(|container| matches!(container.state, State::Running))
    }

    fn shells(&self) -> impl Iterator<Item = &Container<'a>> {
        let is_ours = |container: &&Container<'_>| container.name.starts_with("checks-");
        self.containers.iter().filter(is_ours)
    }

    pub fn logs(&self, host: &View<'_>) -> Result<Verdict, Halt> {
        let mut candidates = self.containers.iter().filter(|container| container.has_run());
        let sandbox = candidates.clone().find(|container| container.name == SANDBOX_CONTAINER);
        let Some(container) = sandbox.or_else(|| candidates.next()) else {
            return Ok(Verdict::NotMade("no container ran".into()));
        };
        let Metadata { namespace, name, .. } = &self.pod.metadata;
        let path =
            format!("/api/v1/namespaces/{namespace}/pods/{name}/log?container={}", container.name);
        // On stderr, a kubelet that refuses the connection would pass for an API server that is down.
        let reply = host.query_at(Site::Gateway, sh!(kubectl(["get", "--raw", &path]), " 2>&1"))?;
        Ok(match reply.succeeded() {
            true => Verdict::Passed,
            false => Verdict::Failed(format!(
                "the API server cannot fetch a pod's log from the kubelet: {}",
                reply.text().trim()
            )),
        })
    }
}

fn best(verdicts: impl Iterator<Item = Verdict>) -> Verdict {
    verdicts.max().unwrap_or_else(|| Verdict::NotMade("no image with a shell is available".into()))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::kube::api::decode;

    fn pod(states: &[Value]) -> Pod {
        let name = |at: usize| format!("checks-{at}");
        let each = states.iter().enumerate();
        let specs: Vec<_> =
            each.clone().map(|(at, _)| json!({ "name": name(at), "image": "i" })).collect();
        let statuses: Vec<_> =
            each.map(|(at, state)| json!({ "name": name(at), "state": state })).collect();
        let pod = json!({
            "metadata": { "namespace": "a", "name": "probe", "uid": "u" },
            "spec": { "containers": specs },
            "status": { "containerStatuses": statuses },
        });
        decode(pod, "the pod").unwrap()
    }

    #[test]
    fn one_container_that_can_make_a_check_decides_it() {
        let ended = |reason: &str, message: &str| json!({ "terminated": { "reason": reason, "message": message } });
        let no_shell =
            ended("ContainerCannotRun", "exec: \"sh\": executable file not found in $PATH");
        let (good, bad) = (ended("Completed", "dns 0\n"), ended("Completed", "dns 1 no answer\n"));
        let (no_tool, running) = (ended("Completed", "dns 3 no tool\n"), json!({ "running": {} }));
        for (states, verdict) in [
            (vec![no_shell.clone()], Verdict::NotMade("i has no shell".into())),
            (vec![no_tool.clone()], Verdict::NotMade("no tool (i)".into())),
            (vec![no_shell, no_tool, bad.clone()], Verdict::Failed("no answer".into())),
            (vec![bad.clone(), running.clone()], Verdict::Pending),
            (vec![bad, running, good], Verdict::Passed),
        ] {
            assert_eq!(Probe::new(&pod(&states)).reported(Check::Dns), verdict);
        }
    }

    #[test]
    fn a_missing_image_fails_only_if_the_operator_named_it_and_a_broken_runtime_always() {
        let missing = json!({ "waiting": { "reason": "ErrImagePull" } });
        let pulled = pod(&[missing.clone(), json!({ "running": {} })]);
        assert_eq!(Probe::new(&pulled).started(false), Verdict::Passed);
        assert!(matches!(Probe::new(&pulled).started(true), Verdict::Failed(_)));
        let broken = pod(&[missing, json!({ "terminated": { "reason": "StartError" } })]);
        assert!(matches!(Probe::new(&broken).started(false), Verdict::Failed(_)));
    }
}

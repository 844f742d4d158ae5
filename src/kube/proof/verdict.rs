//! What the probe pod's status and its log prove.

use super::Verdict;
use super::manifest::SANDBOX_CONTAINER;
use crate::host::{Halt, Site, View};
use crate::kube::actions::kubectl;
use crate::kube::api::metadata::Metadata;
use crate::kube::api::pod::{ContainerState, Phase, Pod};
use crate::sh;

enum State {
    Creating,
    Started,
    NoShell,
    NoImage(String),
    Broken(String),
}

impl State {
    fn of(state: &ContainerState) -> Self {
        if state.running.is_some() {
            return Self::Started;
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
            "Completed" | "Error" | "OOMKilled" => Self::Started,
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
        matches!(self.state, State::Started)
    }

    fn started(&self) -> Verdict {
        let image = &self.image;
        match &self.state {
            State::Creating => Verdict::Pending,
            State::Started => Verdict::Passed,
            State::NoShell => Verdict::NotMade(format!("{image} has no shell")),
            State::NoImage(why) => Verdict::NotMade(format!("{image} cannot be pulled: {why}")),
            State::Broken(why) => Verdict::Failed(format!("{image} does not start: {why}")),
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
            _ => self.containers.iter().map(Container::started).max().unwrap_or(Verdict::Pending),
        }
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

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::kube::api::decode;

    fn pod(states: &[Value]) -> Pod {
        let name = |at: usize| format!("container-{at}");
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
    fn a_missing_image_fails_only_if_the_operator_named_it_and_a_broken_runtime_always() {
        let missing = json!({ "waiting": { "reason": "ErrImagePull" } });
        let pulled = pod(&[missing.clone(), json!({ "running": {} })]);
        assert_eq!(Probe::new(&pulled).started(false), Verdict::Passed);
        assert!(matches!(Probe::new(&pulled).started(true), Verdict::Failed(_)));
        let broken = pod(&[missing, json!({ "terminated": { "reason": "StartError" } })]);
        assert!(matches!(Probe::new(&broken).started(false), Verdict::Failed(_)));
    }
}

//! What the probe pod's status proves.

use serde_json::Value;

use super::manifest::SANDBOX_CONTAINER;
use super::{Check, Verdict};
use crate::host::tcp::CANNOT_TRY;
use crate::host::{Halt, Site, View};
use crate::kube::actions::kubectl;
use crate::kube::api::{items, pod, text};
use crate::sh;

enum State {
    Creating,
    Running,
    /// With its report.
    Ended(String),
    NoShell,
    NoImage(String),
    Broken(String),
}

struct Container {
    name: String,
    image: String,
    state: State,
}

impl Container {
    fn parse(spec: &Value, status: &Value) -> Self {
        let (waiting, ended) = (&status["state"]["waiting"], &status["state"]["terminated"]);
        let stopped = if waiting.is_null() { ended } else { waiting };
        let (reason, why) = (text(&stopped["reason"]), pod::explain(stopped));
        let state = match reason.as_str() {
            _ if status["state"].get("running").is_some() => State::Running,
            "" | "ContainerCreating" | "PodInitializing" => State::Creating,
            _ if reason.contains("Image") || reason == "RegistryUnavailable" => State::NoImage(why),
            _ if why.contains("executable file") && why.contains("not found") => State::NoShell,
            "Completed" | "Error" | "OOMKilled" => State::Ended(text(&ended["message"])),
            _ => State::Broken(why),
        };
        Self { name: text(&spec["name"]), image: text(&spec["image"]), state }
    }

    fn has_run(&self) -> bool {
        matches!(self.state, State::Running | State::Ended(_))
    }

    fn started(&self) -> Verdict {
        let image = &self.image;
        match &self.state {
            State::Creating => Verdict::Pending,
            State::Running | State::Ended(_) => Verdict::Passed,
            State::NoShell => Verdict::NotMade(format!("{image} has no shell")),
            State::NoImage(why) => Verdict::NotMade(format!("{image} cannot be had: {why}")),
            State::Broken(why) => Verdict::Failed(format!("{image} does not start: {why}")),
        }
    }

    fn reported(&self, check: Check) -> Verdict {
        let report = match (&self.state, self.started()) {
            (State::Ended(report), _) => report,
            (_, Verdict::NotMade(why) | Verdict::Failed(why)) => return Verdict::NotMade(why),
            _ => return Verdict::Pending,
        };
        let line =
            report.lines().find_map(|line| line.strip_prefix(check.key())?.strip_prefix(' '));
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
    pod: &'a Value,
    containers: Vec<Container>,
}

impl<'a> Probe<'a> {
    pub fn new(pod: &'a Value) -> Self {
        let container = |spec: &Value| {
            let status =
                items(&pod["status"]["containerStatuses"]).find(|it| it["name"] == spec["name"]);
            Container::parse(spec, status.unwrap_or(&Value::Null))
        };
        Self { pod, containers: items(&pod["spec"]["containers"]).map(container).collect() }
    }

    /// The operator's own image must be there: to pass over it would hide a typo or a bad registry.
    pub fn started(&self, own_image: bool) -> Verdict {
        let status = &self.pod["status"];
        if status["phase"] == "Failed" && status.get("reason").is_some() {
            return Verdict::Failed(format!(
                "the kubelet gave the pod up: {}",
                pod::explain(status)
            ));
        }
        match self.containers.first().filter(|_| own_image).map(|it| (&it.state, it.started())) {
            Some((State::NoImage(_), Verdict::NotMade(why))) => Verdict::Failed(why),
            Some((_, verdict @ (Verdict::Pending | Verdict::Failed(_)))) => verdict,
            _ => best(self.containers.iter().map(Container::started)),
        }
    }

    /// Of a check that the script makes.
    pub fn reported(&self, check: Check) -> Verdict {
        best(self.shells().map(|container| container.reported(check)))
    }

    /// The same, without the containers whose image has not come.
    pub fn settled(&self, check: Check) -> Verdict {
        let verdicts = self.shells().map(|container| container.reported(check));
        best(verdicts.filter(|verdict| *verdict != Verdict::Pending))
    }

    /// Whether a script has started and not ended, as opposed to an image that is still to come.
    pub fn is_checking(&self) -> bool {
        self.shells().any(|container| matches!(container.state, State::Running))
    }

    fn shells(&self) -> impl Iterator<Item = &Container> {
        let is_ours = |container: &&Container| container.name.starts_with("checks-");
        self.containers.iter().filter(is_ours)
    }

    pub fn logs(&self, host: &View<'_>) -> Result<Verdict, Halt> {
        let mut candidates = self.containers.iter().filter(|container| container.has_run());
        let sandbox = candidates.clone().find(|container| container.name == SANDBOX_CONTAINER);
        let Some(container) = sandbox.or_else(|| candidates.next()) else {
            return Ok(Verdict::NotMade("no container ran".into()));
        };
        let [namespace, name] = ["namespace", "name"].map(|key| text(&self.pod["metadata"][key]));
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
    verdicts.max().unwrap_or_else(|| Verdict::NotMade("no image with a shell is at hand".into()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pod(states: &[Value]) -> Value {
        let name = |at: usize| format!("checks-{at}");
        let each = states.iter().enumerate();
        let specs: Vec<_> =
            each.clone().map(|(at, _)| json!({ "name": name(at), "image": "i" })).collect();
        let statuses: Vec<_> =
            each.map(|(at, state)| json!({ "name": name(at), "state": state })).collect();
        json!({ "spec": { "containers": specs }, "status": { "containerStatuses": statuses } })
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

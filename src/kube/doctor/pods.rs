//! Symptoms in pods that do not run.

use std::collections::HashSet;

use super::{Source, Symptom, Symptoms};
use crate::host::{Halt, Site, View};
use crate::kube::actions::kubectl;
use crate::kube::api::event;
use crate::kube::api::pod::{ContainerStatus, NotRunning, Pod};
use crate::sh;

/// Each pod takes a request or two, and if more than these fail, they share their causes.
const MAX_EXAMINED: usize = 100;

pub(super) fn symptoms(host: &View<'_>, pods: &[Pod]) -> Symptoms {
    // One pod stands for the others of its workload on its node.
    let mut seen = HashSet::new();
    let unready = pods.iter().filter(|pod| !pod.is_ready()).filter(|&pod| {
        let workload = pod.workload().map_or(pod.metadata.name.as_str(), |(_, name)| name);
        seen.insert((&pod.metadata.namespace, workload, &pod.spec.node_name))
    });
    let symptoms = Halt::all(unready.take(MAX_EXAMINED).map(|pod| symptom(host, pod)))?;
    Ok(symptoms.into_iter().flatten().collect())
}

fn symptom(host: &View<'_>, pod: &Pod) -> Result<Option<Symptom>, Halt> {
    let subject = match &pod.spec.node_name {
        Some(node) => format!("pod {} on {node}", pod.name()),
        None => format!("pod {}", pod.name()),
    };
    let conditions = &pod.status.conditions;
    if let Some(scheduled) = conditions.find("PodScheduled")
        && scheduled.reason.as_deref() == Some("Unschedulable")
    {
        let message = scheduled.message.as_deref().unwrap_or("the scheduler gives no reason");
        let reasons = message.split_once(" preemption:").map_or(message, |(reasons, _)| reasons);
        return Ok(Some(Source::Scheduling.symptom(subject, reasons)));
    }
    for container in pod.status.all_containers() {
        let waiting = container.state.waiting.as_ref();
        let has_just_crashed = container.restart_count > 0
            && container.state.terminated.as_ref().is_some_and(|it| it.exit_code != Some(0));
        let (source, text) = match waiting.and_then(|it| it.reason.as_deref()) {
            Some("CrashLoopBackOff") => (Source::Crash, last_exit(host, pod, container)?),
            _ if has_just_crashed => (Source::Crash, last_exit(host, pod, container)?),
            Some(
                "ErrImagePull" | "ImagePullBackOff" | "ErrImageNeverPull" | "InvalidImageName",
            ) => {
                let mut lines = event::warnings(host, &pod.metadata)?;
                lines.extend(waiting.and_then(NotRunning::explanation));
                (Source::Pull, lines.join("\n"))
            }
            Some("ContainerCreating" | "PodInitializing")
                if !conditions.is_true("PodReadyToStartContainers") =>
            {
                let last_warning = event::warnings(host, &pod.metadata)?.pop();
                return Ok(last_warning.map(|text| Source::Creation.symptom(subject, text)));
            }
            _ => continue,
        };
        return Ok(Some(source.symptom(subject, text)));
    }
    Ok(None)
}

/// Returns how a container last exited, and its log. Until it restarts, the log is that run's.
fn last_exit(host: &View<'_>, pod: &Pod, container: &ContainerStatus) -> Result<String, Halt> {
    let path = format!(
        "/api/v1/namespaces/{}/pods/{}/log?tailLines=40&limitBytes=65536&container={}",
        pod.metadata.namespace, pod.metadata.name, container.name
    );
    let log =
        host.query_at(Site::Gateway, sh!(kubectl(["get", "--raw", &path]), " 2>/dev/null"))?;
    let exit = container.state.terminated.as_ref().or(container.last_state.terminated.as_ref());
    let status = exit.and_then(|it| it.exit_code).map(|code| format!(" with status {code}"));
    let why = exit.and_then(NotRunning::explanation).map(|why| format!(": {why}"));
    Ok(format!(
        "it exited{}{}\n{}",
        status.unwrap_or_default(),
        why.unwrap_or_default(),
        log.text()
    ))
}

//! Reading pods: which are on a node, whether one is ready, and why not.

use serde_json::Value;

use super::{get, items, text};
use crate::host::{Halt, View};

pub fn on_node(host: &View<'_>, node: &str) -> Result<Vec<Value>, Halt> {
    let list = get(host, &format!("/api/v1/pods?fieldSelector=spec.nodeName%3D{node}"))?;
    Ok(items(&list.unwrap_or_default()["items"]).cloned().collect())
}

/// Of one namespace, or of all.
pub fn in_namespace(host: &View<'_>, namespace: Option<&str>) -> Result<Vec<Value>, Halt> {
    let within = namespace.map(|name| format!("/namespaces/{name}")).unwrap_or_default();
    let list = get(host, &format!("/api/v1{within}/pods?fieldSelector=status.phase!%3DSucceeded"))?;
    Ok(items(&list.unwrap_or_default()["items"]).cloned().collect())
}

pub fn has_succeeded(pod: &Value) -> bool {
    pod["status"]["phase"] == "Succeeded"
}

/// It has not ended, and is not being deleted.
pub fn is_live(pod: &Value) -> bool {
    !has_succeeded(pod)
        && pod["status"]["phase"] != "Failed"
        && pod["metadata"].get("deletionTimestamp").is_none()
}

pub fn is_ready(pod: &Value) -> bool {
    items(&pod["status"]["conditions"]).any(|it| it["type"] == "Ready" && it["status"] == "True")
}

/// When the oldest of its running containers started, in seconds on its node's clock.
pub fn started(pod: &Value) -> Option<i64> {
    let start = |container: &Value| {
        container["state"]["running"]["startedAt"].as_str()?.parse::<jiff::Timestamp>().ok()
    };
    items(&pod["status"]["containerStatuses"]).filter_map(start).min().map(|it| it.as_second())
}

/// A reason such as `ErrImagePull`, with its message if it has one.
pub fn explain(state: &Value) -> String {
    let parts = [&state["reason"], &state["message"]].map(|part| text(part).trim().to_owned());
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(": ")
}

/// Its warning events, the latest last.
pub fn warnings(host: &View<'_>, pod: &Value) -> Result<Vec<String>, Halt> {
    let path = format!(
        "/api/v1/namespaces/{}/events?fieldSelector=type%3DWarning,involvedObject.uid%3D{}",
        text(&pod["metadata"]["namespace"]),
        text(&pod["metadata"]["uid"])
    );
    let list = get(host, &path)?.unwrap_or_default();
    let mut events: Vec<_> = items(&list["items"]).collect();
    events.sort_by_key(|event| event["lastTimestamp"].as_str());
    Ok(events.into_iter().map(explain).collect())
}

/// Why a pod is not ready. A sandbox that cannot be made shows only in its events.
pub fn trouble(host: &View<'_>, pod: &Value) -> Result<String, Halt> {
    let (status, event) = (&pod["status"], warnings(host, pod)?.pop());
    let containers = items(&status["initContainerStatuses"])
        .chain(items(&status["containerStatuses"]))
        .filter(|container| container["ready"] != true)
        .map(|container| &container["state"]["waiting"])
        .filter(|waiting| waiting.get("message").is_some());
    let mut causes = [status].into_iter().chain(containers).map(explain).chain(event);
    Ok(causes
        .find(|cause| !cause.is_empty())
        .unwrap_or_else(|| format!("it is {}, and not ready", text(&status["phase"]))))
}

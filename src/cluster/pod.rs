//! Reading pods: which are on a node, whether one is ready, and why not.

use serde_json::Value;

use super::{get, items, text};
use crate::host::{Halt, View};

pub fn on_node(host: &View<'_>, node: &str) -> Result<Vec<Value>, Halt> {
    let list = get(host, &format!("/api/v1/pods?fieldSelector=spec.nodeName%3D{node}"))?;
    Ok(items(&list.unwrap_or_default()["items"]).cloned().collect())
}

pub fn is_ready(pod: &Value) -> bool {
    items(&pod["status"]["conditions"]).any(|it| it["type"] == "Ready" && it["status"] == "True")
}

/// A reason such as `ErrImagePull`, with its message if it has one.
pub fn explain(state: &Value) -> String {
    let parts = [&state["reason"], &state["message"]].map(|part| text(part).trim().to_owned());
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(": ")
}

/// Why a pod is not ready. A sandbox that cannot be made shows only in its events.
pub fn trouble(host: &View<'_>, pod: &Value) -> Result<String, Halt> {
    let (metadata, status) = (&pod["metadata"], &pod["status"]);
    let path = format!(
        "/api/v1/namespaces/{}/events?fieldSelector=type%3DWarning,involvedObject.uid%3D{}",
        text(&metadata["namespace"]),
        text(&metadata["uid"])
    );
    let events = get(host, &path)?.unwrap_or_default();
    let event = items(&events["items"]).max_by_key(|event| event["lastTimestamp"].as_str());
    let containers = items(&status["initContainerStatuses"])
        .chain(items(&status["containerStatuses"]))
        .filter(|container| container["ready"] != true)
        .map(|container| &container["state"]["waiting"])
        .filter(|waiting| waiting.get("message").is_some());
    let mut causes = [status].into_iter().chain(containers).chain(event).map(explain);
    Ok(causes
        .find(|cause| !cause.is_empty())
        .unwrap_or_else(|| format!("it is {}, and not ready", text(&status["phase"]))))
}

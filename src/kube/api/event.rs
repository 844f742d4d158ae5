//! Events, which say what a kubelet or a controller has tried with an object.

use jiff::Timestamp;
use serde::Deserialize;

use super::list;
use super::metadata::{Metadata, explanation};
use crate::host::{Halt, View};

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Event {
    reason: Option<String>,
    message: Option<String>,
    /// This is null in an event that was written through `events.k8s.io`, as the scheduler's are.
    last_timestamp: Option<Timestamp>,
    event_time: Option<Timestamp>,
}

/// Returns the texts of an object's warning events, from the oldest to the latest.
pub fn warnings(host: &View<'_>, object: &Metadata) -> Result<Vec<String>, Halt> {
    let Metadata { namespace, uid, .. } = object;
    let path = format!(
        "/api/v1/namespaces/{namespace}/events?fieldSelector=type%3DWarning,involvedObject.uid%3D{uid}"
    );
    let mut events = list::<Event>(host, &path)?.readable();
    // The scheduler's events come first, since a kubelet sees a pod only after them. Their times
    // cannot be compared with the kubelet's, which are in whole seconds and on another clock.
    events.sort_by_key(|event| (event.last_timestamp, event.event_time));
    let text = |event: &Event| explanation(event.reason.as_deref(), event.message.as_deref());
    Ok(events.iter().filter_map(text).collect())
}

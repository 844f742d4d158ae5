//! Signs from pods that do not run.

use std::collections::HashSet;

use serde_json::Value;

use super::{Sign, Signs, Source, condition, full_name_of, name_of};
use crate::host::{Halt, Site, View};
use crate::kube::actions::kubectl;
use crate::kube::api::rollout::owner_of;
use crate::kube::api::{items, pod, text};
use crate::sh;

/// Each takes a request or two, and a cluster with more has one cause behind many.
const MOST_EXAMINED: usize = 100;

pub fn signs(host: &View<'_>, pods: &[Value]) -> Signs {
    let mut seen = HashSet::new();
    // One pod speaks for the others of its workload on its node.
    let is_first = |pod: &&Value| {
        let owner = owner_of(pod).map_or_else(|| name_of(pod), |(_, name)| name);
        seen.insert((text(&pod["metadata"]["namespace"]), owner, text(&pod["spec"]["nodeName"])))
    };
    let unready = pods.iter().filter(|it| !pod::is_ready(it)).filter(is_first);
    let signs = Halt::all(unready.take(MOST_EXAMINED).map(|pod| sign(host, pod)))?;
    Ok(signs.into_iter().flatten().collect())
}

fn sign(host: &View<'_>, pod: &Value) -> Result<Option<Sign>, Halt> {
    let node = pod["spec"]["nodeName"].as_str().map(|name| format!(" on {name}"));
    let subject = format!("pod {}{}", full_name_of(pod), node.unwrap_or_default());
    let scheduled = condition(pod, "PodScheduled");
    if scheduled["reason"] == "Unschedulable" {
        let message = text(&scheduled["message"]);
        let reasons = message.split(" preemption:").next().unwrap_or_default();
        return Ok(Some(Source::Scheduling.sign(subject, reasons)));
    }
    let status = &pod["status"];
    for container in
        items(&status["initContainerStatuses"]).chain(items(&status["containerStatuses"]))
    {
        let (waiting, ended) = (&container["state"]["waiting"], &container["state"]["terminated"]);
        let has_just_crashed =
            ended.is_object() && ended["exitCode"] != 0 && container["restartCount"] != 0;
        let (source, said) = match waiting["reason"].as_str() {
            Some("CrashLoopBackOff") => (Source::Crash, last_words(host, pod, container)?),
            _ if has_just_crashed => (Source::Crash, last_words(host, pod, container)?),
            Some(
                "ErrImagePull" | "ImagePullBackOff" | "ErrImageNeverPull" | "InvalidImageName",
            ) => (
                Source::Pull,
                format!("{}\n{}", pod::warnings(host, pod)?.join("\n"), pod::explain(waiting)),
            ),
            Some("ContainerCreating" | "PodInitializing")
                if condition(pod, "PodReadyToStartContainers")["status"] != "True" =>
            {
                (Source::Creation, pod::warnings(host, pod)?.pop().unwrap_or_default())
            }
            _ => continue,
        };
        return Ok(Some(source.sign(subject, said)));
    }
    Ok(None)
}

/// Between two tries, the log is that of the last.
fn last_words(host: &View<'_>, pod: &Value, container: &Value) -> Result<String, Halt> {
    let path = format!(
        "/api/v1/namespaces/{}/pods/{}/log?tailLines=40&limitBytes=65536&container={}",
        text(&pod["metadata"]["namespace"]),
        name_of(pod),
        text(&container["name"])
    );
    let log =
        host.query_at(Site::Gateway, sh!(kubectl(["get", "--raw", &path]), " 2>/dev/null"))?;
    let states = [&container["state"]["terminated"], &container["lastState"]["terminated"]];
    let ended = states.into_iter().find(|it| it.is_object()).unwrap_or(&Value::Null);
    Ok(format!(
        "it exited with status {}: {}\n{}",
        ended["exitCode"],
        pod::explain(ended),
        log.text()
    ))
}

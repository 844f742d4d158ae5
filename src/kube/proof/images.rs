//! Chooses the probe's images from those that the cluster has.

use serde_json::Value;

use crate::host::{Halt, View};
use crate::kube::api::{get, items, pod};

/// Images that are known by these names have a shell, a resolver and a way to open a port.
const TOOLBOXES: [&str; 8] =
    ["busybox", "alpine", "netshoot", "debian", "ubuntu", "ubi", "ubi-minimal", "centos"];
const MOST_TRIED: usize = 4;

#[derive(Debug, Default, PartialEq)]
pub struct Images {
    /// It runs with its own entrypoint.
    pub sandbox: Option<String>,
    /// Each is tried for a shell.
    pub shells: Vec<String>,
}

impl Images {
    pub fn choose(
        host: &View<'_>,
        node: &str,
        given: Option<&str>,
        sandbox: Option<&str>,
    ) -> Result<Self, Halt> {
        // The whole objects of a large cluster would be tens of megabytes.
        let (own, others) =
            (get(host, &format!("/api/v1/nodes/{node}")), get(host, "/api/v1/nodes?limit=20"));
        let pods = pod::on_node(host, node);
        let (own, others) = (own?.unwrap_or_default(), others?.unwrap_or_default());
        let found = Self::among(&own, &others["items"], &pods?, sandbox);
        Ok(Self { shells: given.map_or(found.shells, |given| vec![given.into()]), ..found })
    }

    /// What the node has comes first, since it needs no registry.
    fn among(own: &Value, others: &Value, pods: &[Value], sandbox: Option<&str>) -> Self {
        let architecture = |node: &Value| node["status"]["nodeInfo"]["architecture"].clone();
        let alike = || items(others).filter(|other| architecture(other) == architecture(own));
        let is_toolbox = |image: &&str| TOOLBOXES.contains(&short_name(image));
        let is_sandbox = |image: &&str| matches!(short_name(image), "pause" | "origin-pod");
        let mut shells: Vec<&str> = tags(own).find(is_toolbox).into_iter().collect();
        if shells.is_empty() {
            let ready = pods.iter().filter(|pod| pod::is_ready(pod));
            let running = ready.flat_map(|pod| items(&pod["spec"]["containers"]));
            shells.extend(running.filter_map(|container| container["image"].as_str()));
            shells.sort_unstable();
            shells.dedup();
            shells.truncate(MOST_TRIED - 1);
            let pulled = alike().flat_map(tags).find(is_toolbox);
            shells.extend(pulled.filter(|image| !shells.contains(image)));
        }
        let sandbox = tags(own)
            .find(is_sandbox)
            .or(sandbox)
            .or_else(|| alike().flat_map(tags).find(is_sandbox));
        Self {
            sandbox: sandbox.map(str::to_owned),
            shells: shells.into_iter().map(str::to_owned).collect(),
        }
    }
}

fn tags(node: &Value) -> impl Iterator<Item = &str> {
    let names = items(&node["status"]["images"]).flat_map(|image| items(&image["names"]));
    names.filter_map(Value::as_str).filter(|name| !name.contains('@'))
}

fn short_name(image: &str) -> &str {
    let last = image.rsplit('/').next().unwrap_or(image);
    last.split(':').next().unwrap_or(last)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_nodes_own_images_come_before_one_that_must_be_pulled() {
        let node = |architecture: &str, names: &[&str]| json!({ "status": { "nodeInfo": { "architecture": architecture }, "images": [{ "names": names }] } });
        let others = json!([
            node("arm64", &["alpine:arm"]),
            node("amd64", &["r.test:5000/busybox@sha256:1", "r.test:5000/busybox:1", "k/pause:3"]),
        ]);
        let daemon = json!({
            "spec": { "containers": [{ "image": "flannel:1" }] },
            "status": { "conditions": [{ "type": "Ready", "status": "True" }] },
        });
        let choose = |own: &[&str]| {
            Images::among(&node("amd64", own), &others, std::slice::from_ref(&daemon), None)
        };
        assert_eq!(choose(&["debian:12"]).shells, ["debian:12"]);
        assert_eq!(choose(&[]).shells, ["flannel:1", "r.test:5000/busybox:1"]);
        assert_eq!(choose(&[]).sandbox.unwrap(), "k/pause:3");
    }
}

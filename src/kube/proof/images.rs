//! Chooses the probe's images from those that the cluster has.

use crate::host::{Halt, View};
use crate::kube::api::node::Node;
use crate::kube::api::pod::Pod;

/// Images with these names have a shell, a resolver and a way to connect to a port.
const TOOLBOXES: [&str; 8] =
    ["busybox", "alpine", "netshoot", "debian", "ubuntu", "ubi", "ubi-minimal", "centos"];
const MAX_SHELLS: usize = 4;

#[derive(Debug, Default, PartialEq)]
pub struct Images {
    /// This image runs with its own entrypoint.
    pub sandbox: Option<String>,
    /// The checks are tried in each of these images, in case it has a shell.
    pub shells: Vec<String>,
}

impl Images {
    pub fn choose(
        host: &View<'_>,
        (name, node): (&str, &Node),
        given: Option<&str>,
        sandbox: Option<&str>,
    ) -> Result<Self, Halt> {
        let (others, pods) = (Node::sample(host), Pod::on_node(host, name));
        let found = Self::among(node, &others?.readable(), &pods?.readable(), sandbox);
        Ok(Self { shells: given.map_or(found.shells, |given| vec![given.into()]), ..found })
    }

    /// The node's own images come first, since they need no registry.
    fn among(own: &Node, others: &[Node], pods: &[Pod], sandbox: Option<&str>) -> Self {
        let alike =
            || others.iter().filter(|it| it.machine.architecture == own.machine.architecture);
        let is_toolbox = |image: &&str| TOOLBOXES.contains(&short_name(image));
        let is_sandbox = |image: &&str| matches!(short_name(image), "pause" | "origin-pod");
        let mut shells: Vec<&str> = tags(own).find(is_toolbox).into_iter().collect();
        if shells.is_empty() {
            let ready = pods.iter().filter(|pod| pod.is_ready());
            let running = ready.flat_map(|pod| &pod.spec.containers);
            shells.extend(running.filter_map(|container| container.image.as_deref()));
            shells.sort_unstable();
            shells.dedup();
            shells.truncate(MAX_SHELLS - 1);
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

fn tags(node: &Node) -> impl Iterator<Item = &str> {
    node.images.iter().map(String::as_str).filter(|name| !name.contains('@'))
}

fn short_name(image: &str) -> &str {
    let last = image.rsplit('/').next().unwrap_or(image);
    last.split(':').next().unwrap_or(last)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::kube::api::decode;
    use crate::kube::api::node::Machine;

    #[test]
    fn the_nodes_own_images_come_before_one_that_must_be_pulled() {
        let node = |architecture: &str, names: &[&str]| Node {
            machine: Machine { architecture: Some(architecture.into()), ..Machine::default() },
            images: names.iter().map(ToString::to_string).collect(),
            ..Node::default()
        };
        let others = [
            node("arm64", &["alpine:arm"]),
            node("amd64", &["r.test:5000/busybox@sha256:1", "r.test:5000/busybox:1", "k/pause:3"]),
        ];
        let daemon = json!({
            "metadata": { "namespace": "a", "name": "flannel", "uid": "u" },
            "spec": { "containers": [{ "name": "a", "image": "flannel:1" }] },
            "status": { "conditions": [{ "type": "Ready", "status": "True" }] },
        });
        let pods = [decode(daemon, "the pod").unwrap()];
        let choose = |own: &[&str]| Images::among(&node("amd64", own), &others, &pods, None);
        assert_eq!(choose(&["debian:12"]).shells, ["debian:12"]);
        assert_eq!(choose(&[]).shells, ["flannel:1", "r.test:5000/busybox:1"]);
        assert_eq!(choose(&[]).sandbox.unwrap(), "k/pause:3");
    }
}

//! Whether the pods of a drained node would find another, as far as that can be told without the
//! scheduler.

use std::collections::HashMap;

use crate::host::{Halt, View};
use crate::kube::api::node::Node;
use crate::kube::api::pod::Pod;
use crate::kube::api::resources::{self, Resources};
use crate::kube::api::volume::LocalVolume;

/// Why no other node would take a pod.
#[derive(PartialEq, Eq, Hash)]
pub struct Misfit {
    pub why: String,
    /// A rule keeps it off them. A lack of room is only an estimate, since the scheduler may make some.
    pub is_certain: bool,
}

impl Misfit {
    fn by_rule(why: impl Into<String>) -> Self {
        Self { why: why.into(), is_certain: true }
    }
}

pub struct Room<'a> {
    nodes: &'a [(String, Node)],
    free: HashMap<&'a str, Resources>,
    /// The pods of each namespace in which some pod must keep away from others.
    neighbours: HashMap<&'a str, Vec<Pod>>,
    local_volumes: Vec<LocalVolume>,
}

impl<'a> Room<'a> {
    /// `pods` are all that will be evicted.
    pub fn read(
        host: &View<'_>,
        nodes: &'a [(String, Node)],
        pods: &[&'a Pod],
    ) -> Result<Self, Halt> {
        let namespaces = pods
            .iter()
            .filter(|pod| pod.spec.avoids_pods())
            .map(|pod| pod.metadata.namespace.as_str());
        let neighbours = std::collections::BTreeSet::from_iter(namespaces)
            .into_iter()
            .map(|namespace| Ok((namespace, Pod::in_namespace(host, Some(namespace))?.readable())));
        let (neighbours, requested) = (Halt::all(neighbours), resources::requested_by_node(host));
        let host_names =
            nodes.iter().filter_map(|(_, node)| node.labels.get("kubernetes.io/hostname"));
        let names =
            nodes.iter().map(|(name, _)| name).chain(host_names).map(String::as_str).collect();
        let (local_volumes, requested) = (LocalVolume::of_one_node(host, &names)?, requested?);
        let free = |(name, node): &'a (String, Node)| {
            (
                name.as_str(),
                node.allocatable.minus(requested.get(name).copied().unwrap_or_default()),
            )
        };
        Ok(Self {
            nodes,
            free: nodes.iter().map(free).collect(),
            neighbours: neighbours?.into_iter().collect(),
            local_volumes,
        })
    }

    /// Returns the pods that no node outside the batch would take, each with the reason.
    pub fn misfits<'p>(&self, batch: &[String], pods: &[&'p Pod]) -> Vec<(&'p Pod, Misfit)> {
        let mut pods = pods.to_vec();
        pods.sort_by(|left, right| {
            right.spec.requests().memory.total_cmp(&left.spec.requests().memory)
        });
        let (mut used, mut misfits) = (HashMap::<&str, Resources>::new(), Vec::new());
        for pod in pods {
            let requests = pod.spec.requests();
            let has_room = |name: &str| {
                let free = self.free.get(name).copied().unwrap_or_default();
                free.minus(used.get(name).copied().unwrap_or_default()).covers(requests)
            };
            match self.find_node(batch, pod, has_room) {
                Ok(name) => *used.entry(name).or_default() += requests,
                Err(why) => misfits.push((pod, why)),
            }
        }
        misfits
    }

    fn find_node(
        &self,
        batch: &[String],
        pod: &Pod,
        has_room: impl Fn(&str) -> bool,
    ) -> Result<&'a str, Misfit> {
        if let Some(volume) = self.local_volumes.iter().find(|volume| volume.is_used_by(pod)) {
            return Err(Misfit::by_rule(format!("it uses the local volume {volume}")));
        }
        let others = self.nodes.iter().filter(|(name, _)| !batch.contains(name));
        let mut allowed = others.filter(|(name, node)| pod.spec.can_run_on(name, node)).peekable();
        allowed.peek().ok_or_else(|| Misfit::by_rule("no other node is open to it"))?;
        let mut apart = allowed.filter(|(_, node)| !self.is_repelled(batch, pod, node)).peekable();
        apart
            .peek()
            .ok_or_else(|| Misfit::by_rule("its anti-affinity rules out each other node"))?;
        let found = apart.map(|(name, _)| name.as_str()).find(|name| has_room(name));
        found.ok_or_else(|| Misfit {
            why: format!("no other node has room for its requests of {}", pod.spec.requests()),
            is_certain: false,
        })
    }

    fn is_repelled(&self, batch: &[String], pod: &Pod, node: &Node) -> bool {
        let neighbours = self.neighbours.get(pod.metadata.namespace.as_str()).into_iter().flatten();
        neighbours.filter(|other| other.is_live()).any(|other| {
            pod.spec.topologies_to_avoid(&other.metadata.labels).any(|key| {
                let host =
                    self.nodes.iter().find(|(name, _)| other.is_on(name) && !batch.contains(name));
                host.is_some_and(|(_, host)| {
                    node.labels.get(key).is_some_and(|it| host.labels.get(key) == Some(it))
                })
            })
        })
    }
}

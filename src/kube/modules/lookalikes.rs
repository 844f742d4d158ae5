//! `kube_lookalikes`: finds the new hosts that could be mistaken for each other.

use std::collections::{BTreeSet, HashMap};

use serde_json::{Map, Value, json};

use crate::kube::api::node::Identity;
use crate::kube::node_name;
use crate::modules::{Args, Built, Decision, Module, ModuleKind, Param, Shown, Type, Work};
use crate::source::InputError;

pub const KUBE_LOOKALIKES: Module = Module {
    names: &["kube_lookalikes"],
    about: "Find the hosts that share a node name, a machine id or an address",
    params: &[Param::required(&["hosts"], Type::Map)
        .about("`name`, `machine_id` and `addresses` of each host, by inventory name.")],
    kind: ModuleKind::Local,
    shown: Shown::NOTHING,
    build,
};

/// Reads the hosts in a parameter, with their names as the kubelet would have them.
pub(super) fn identities(
    args: &Args<'_>,
    param: &str,
) -> Result<Vec<(String, Identity)>, InputError> {
    let read = |(host, given): (&String, &Value)| {
        let given: Identity = serde_json::from_value(given.clone())
            .map_err(|error| args.error(param, format!("`{host}` is malformed: {error}")))?;
        let name = node_name::normalise(&given.name).unwrap_or_default();
        Ok((host.clone(), Identity { name, ..given }))
    };
    args.map(param).into_iter().flatten().map(read).collect()
}

fn identifiers(host: &Identity) -> impl Iterator<Item = (&'static str, &String)> {
    let addresses = host.addresses.iter().map(|address| ("address", address));
    let own = [("name", &host.name), ("machine id", &host.machine_id)];
    own.into_iter().chain(addresses).filter(|(_, value)| !value.is_empty())
}

fn build(args: &Args<'_>) -> Built {
    let hosts = identities(args, "hosts")?;
    let mut hosts_with: HashMap<_, Vec<usize>> = HashMap::new();
    for (at, (_, identity)) in hosts.iter().enumerate() {
        identifiers(identity).for_each(|id| hosts_with.entry(id).or_default().push(at));
    }
    let mut peers = Map::new();
    for (at, (host, identity)) in hosts.iter().enumerate() {
        let sharers = identifiers(identity).filter_map(|id| hosts_with.get(&id)).flatten();
        let others: BTreeSet<_> = sharers.filter(|other| **other != at).collect();
        let others = others.into_iter().filter_map(|other| hosts.get(*other));
        let others: Map<_, _> = others.map(|(name, it)| (name.clone(), json!(it))).collect();
        if !others.is_empty() {
            peers.insert(host.clone(), others.into());
        }
    }
    let summary = match peers.len() {
        0 => "no two hosts share a name, a machine id or an address".to_owned(),
        count => format!("{count} hosts share a name, a machine id or an address with another"),
    };
    Ok(Work::Local(Ok(Box::new(Decision::unchanged(summary).result("peers", peers)))))
}

#[cfg(test)]
mod tests {
    use crate::modules::testing::TestHost;

    #[test]
    fn each_host_learns_only_of_those_that_share_something_with_it() {
        let task = "kube_lookalikes: {hosts: {
            a: {name: Web, machine_id: a1, addresses: [192.0.2.1]},
            b: {name: web, machine_id: b1, addresses: [192.0.2.2]},
            c: {name: c, machine_id: c1, addresses: [192.0.2.2]},
            d: {name: d, machine_id: c1},
            apart: {name: a1, machine_id: ''}, unreached: {}, lost: {}}}";
        let result = TestHost::new().plan(task).unwrap().result;
        let found: Vec<String> = (result["peers"].as_object().unwrap().iter())
            .map(|(host, peers)| {
                let peers: Vec<_> = peers.as_object().unwrap().keys().cloned().collect();
                format!("{host}: {}", peers.join(" "))
            })
            .collect();
        assert_eq!(found, ["a: b", "b: a c", "c: b d", "d: c"]);
    }
}

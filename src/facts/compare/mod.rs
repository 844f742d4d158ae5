//! Finds where a host's facts differ from those of its peers, which are the hosts in the same
//! groups.

mod comparable;

use std::cmp::Reverse;
use std::collections::BTreeSet;

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::inventory::{HostId, Inventory};

/// Identical machines report slightly different sizes, because the firmware and the kernel reserve
/// some space.
const APPROXIMATE_SIZES: &[&str] = &["ansible_memtotal_mb", "ansible_swaptotal_mb", "size_total"];
const TOLERANCE: f64 = 0.02;

/// Returns the sets of hosts that are in the same groups. A new node counts as a node.
pub fn peers(inventory: &Inventory) -> Vec<Vec<HostId>> {
    let mut sets: IndexMap<BTreeSet<&str>, Vec<HostId>> = IndexMap::new();
    for host in inventory.hosts() {
        let groups = inventory.group_names(host).into_iter();
        let groups = groups.map(|group| match group {
            "new_nodes" => "nodes",
            "new_control_plane" => "control_plane",
            other => other,
        });
        sets.entry(groups.collect()).or_default().push(host);
    }
    sets.into_values().collect()
}

pub struct Peer {
    pub name: String,
    pub facts: Map<String, Value>,
    /// Whether the user asked for this host's differences. The other hosts are the baseline.
    pub is_chosen: bool,
    /// Whether a collector failed, so that a missing fact does not count as a difference.
    pub has_gaps: bool,
}

#[derive(Debug, Serialize)]
pub struct Comparison {
    pub hosts: Vec<String>,
    pub differences: Vec<Difference>,
}

#[derive(Debug, Serialize)]
pub struct Difference {
    pub fact: String,
    /// The most common value. If there is none, `odd` has all the values.
    pub usual: Option<Variant>,
    pub odd: Vec<Variant>,
}

#[derive(Debug, Serialize)]
pub struct Variant {
    /// The value is null if the hosts lack the fact.
    pub value: Value,
    pub hosts: Vec<String>,
}

type HostValue<'a> = (&'a Peer, &'a Value);

impl Comparison {
    /// Mounts below `pod_folders`, which end in `/`, are ignored.
    pub fn of(peers: &[Peer], pod_folders: &[String]) -> Self {
        let facts: Vec<Value> =
            peers.iter().map(|it| comparable::comparable(&it.facts, pod_folders)).collect();
        let hosts = peers.iter().map(|it| it.name.clone()).collect();
        let mut comparison = Self { hosts, differences: Vec::new() };
        comparison.descend(&[], &peers.iter().zip(&facts).collect::<Vec<_>>());
        comparison
    }

    /// Compares the fields of `values`, each of which is a map.
    fn descend(&mut self, path: &[&str], values: &[HostValue<'_>]) {
        let maps = values.iter().filter_map(|(_, value)| value.as_object());
        for name in maps.flat_map(Map::keys).collect::<BTreeSet<_>>() {
            let path = [path, &[name]].concat();
            let inner = values.iter().map(|(host, value)| (*host, &value[name]));
            let mut inner: Vec<HostValue<'_>> =
                inner.filter(|(host, value)| !(host.has_gaps && value.is_null())).collect();
            self.differences.extend(Difference::among(&path, &inner));
            inner.retain(|(_, value)| value.is_object());
            self.descend(&path, &inner);
        }
    }
}

impl Difference {
    fn among(path: &[&str], values: &[HostValue<'_>]) -> Option<Self> {
        let is_approximate = path.last().is_some_and(|name| APPROXIMATE_SIZES.contains(name));
        let is_alike = |one: &Value, other: &Value| match (one.as_f64(), other.as_f64()) {
            (Some(one), Some(other)) if is_approximate => (one - other).abs() <= one * TOLERANCE,
            _ => one == other,
        };
        let mut kinds: Vec<(Value, Vec<&Peer>)> = Vec::new();
        for (host, value) in values {
            // The content of a map is compared field by field.
            let value = if value.is_object() { "(present)".into() } else { (*value).clone() };
            match kinds.iter_mut().find(|(known, _)| is_alike(known, &value)) {
                Some((_, hosts)) => hosts.push(host),
                None => kinds.push((value, vec![host])),
            }
        }
        let all_are_chosen = values.iter().all(|(host, _)| host.is_chosen);
        let votes =
            |hosts: &[&Peer]| hosts.iter().filter(|it| all_are_chosen || !it.is_chosen).count();
        kinds.sort_by_key(|(_, hosts)| Reverse(votes(hosts)));
        let [(_, first), (_, second), ..] = &kinds[..] else { return None };
        let has_usual = votes(first) > votes(second);
        let variant = |(value, hosts): (Value, Vec<&Peer>)| Variant {
            value,
            hosts: hosts.iter().map(|host| host.name.clone()).collect(),
        };
        let usual = has_usual.then(|| variant(kinds.remove(0)));
        if !kinds.iter().flat_map(|(_, hosts)| hosts).any(|host| host.is_chosen) {
            return None;
        }
        if has_usual {
            kinds.retain(|(_, hosts)| hosts.iter().any(|host| host.is_chosen));
        }
        Some(Self { fact: path.join("."), usual, odd: kinds.into_iter().map(variant).collect() })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// The hosts are named a, b, c and so on, and `chosen` lists the chosen ones.
    fn differences(chosen: &str, facts: &[Value]) -> Value {
        let peer = |(name, facts): (char, &Value)| Peer {
            name: name.into(),
            facts: facts.as_object().unwrap().clone(),
            is_chosen: chosen.contains(name),
            has_gaps: facts.as_object().unwrap().is_empty(),
        };
        let peers: Vec<_> = ('a'..).zip(facts).map(peer).collect();
        json!(Comparison::of(&peers, &["/var/lib/kubelet/".into()]).differences)
    }

    #[test]
    fn the_hosts_that_are_not_chosen_are_the_baseline() {
        let facts = [1, 1, 2].map(|kernel| json!({ "kernel": kernel }));
        let (old, new) =
            (json!({ "value": 1, "hosts": ["a", "b"] }), json!({ "value": 2, "hosts": ["c"] }));
        let found = |usual: &Value, odd| json!([{ "fact": "kernel", "usual": usual, "odd": odd }]);
        assert_eq!(differences("abc", &facts), found(&old, json!([new])));
        assert_eq!(differences("ab", &facts), found(&new, json!([old])));
        assert_eq!(differences("a", &facts), found(&Value::Null, json!([old, new])));
        let four = [1, 1, 2, 1].map(|kernel| json!({ "kernel": kernel }));
        assert_eq!(differences("a", &four), json!([]));
    }

    #[test]
    fn facts_that_differ_between_identical_nodes_are_ignored() {
        let node = |n: u32| {
            let address = format!("10.0.0.{n}");
            json!({
                "ansible_all_ipv4_addresses": [address],
                "ansible_dns": { "nameservers": [address] },
                "ansible_memtotal_mb": 7820 + n,
                format!("ansible_veth{n}"): { "device": format!("veth{n}") },
                "ansible_cni0": { "device": "cni0", "ipv4": { "network": format!("10.244.{n}.0") } },
                "ansible_mounts": [
                    { "mount": "/", "size_available": n },
                    { "mount": format!("/var/lib/kubelet/pods/{n}") },
                ],
            })
        };
        assert_eq!(differences("abc", &[node(1), node(2), json!({})]), json!([]));
        let mut small = node(3);
        small["ansible_memtotal_mb"] = 3900.into();
        assert_eq!(differences("abc", &[node(1), node(2), small])[0]["odd"][0]["value"], 3900);
    }
}

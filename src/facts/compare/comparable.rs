//! Removes the facts that differ even between identical hosts: names, addresses, ids, times, free
//! space, and whatever pods create.

use serde_json::{Map, Value};

use crate::secrets::hide_passwords;

const PER_HOST_FACTS: &[&str] = &[
    "hostname",
    "nodename",
    "fqdn",
    "machine_id",
    "date_time",
    "uptime_seconds",
    "memfree_mb",
    "swapfree_mb",
    "loadavg",
    "memory_mb",
    "all_ipv4_addresses",
    "all_ipv6_addresses",
    // Each interface also has its own fact.
    "interfaces",
];
/// The prefixes of the per-host fields of interfaces, routes and mounts.
const PER_HOST_FIELDS: &[&str] = &[
    "address",
    "macaddress",
    "broadcast",
    "ipv6",
    "ipv4_secondaries",
    "size_available",
    "block_",
    "inode_",
];
const PER_HOST_VARIABLES: &[&str] = &["SSH_", "SUDO_COMMAND", "XDG_SESSION_", "HOSTNAME"];
const POD_INTERFACES: &[&str] = &["veth", "cali", "lxc", "br_"];
const POD_MOUNTS: &[&str] =
    &["/run/", "/var/lib/docker/", "/var/lib/containerd/", "/var/lib/containers/"];

fn starts_with_any(text: &str, starts: &[&str]) -> bool {
    starts.iter().any(|start| text.starts_with(start))
}

pub(super) fn comparable(facts: &Map<String, Value>, pod_folders: &[String]) -> Value {
    let own = facts.get("ansible_all_ipv4_addresses").and_then(Value::as_array);
    let own = own.map_or(&[][..], Vec::as_slice);
    let fact = |(full_name, value): (&String, &Value)| {
        let name = full_name.trim_start_matches("ansible_");
        let is_interface = value.get("device").is_some();
        if PER_HOST_FACTS.contains(&name) || is_interface && starts_with_any(name, POD_INTERFACES) {
            return None;
        }
        let value = match (name, value) {
            ("env", _) => without(value, PER_HOST_VARIABLES, own),
            ("mounts", Value::Array(mounts)) => {
                mounts.iter().filter_map(|it| mount(it, own, pod_folders)).collect()
            }
            // Each node has its own subnet for pods. The subnet of the default route is still
            // compared.
            _ if is_interface => without(value, &[PER_HOST_FIELDS, &["network"]].concat(), own),
            _ => without(value, PER_HOST_FIELDS, own),
        };
        Some((full_name.clone(), value))
    };
    facts.iter().filter_map(fact).collect()
}

fn mount<'a>(mount: &'a Value, own: &[Value], pod_folders: &[String]) -> Option<(&'a str, Value)> {
    let point = mount["mount"].as_str().filter(|point| !starts_with_any(point, POD_MOUNTS))?;
    let is_a_volume = pod_folders.iter().any(|folder| point.starts_with(folder));
    (!is_a_volume).then(|| (point, without(mount, PER_HOST_FIELDS, own)))
}

fn without(value: &Value, fields: &[&str], own_addresses: &[Value]) -> Value {
    let inner = |value| without(value, fields, own_addresses);
    match value {
        Value::Object(map) => (map.iter().filter(|(name, _)| !starts_with_any(name, fields)))
            .map(|(name, value)| (name, inner(value)))
            .collect(),
        Value::Array(items) => items.iter().map(inner).collect(),
        // This happens, for example, when each node is its own name server.
        _ if own_addresses.contains(value) => "(its own address)".into(),
        Value::String(text) => hide_passwords(text).into(),
        _ => value.clone(),
    }
}

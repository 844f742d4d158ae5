//! Makes the kubeadm patches that give a new host the static pods of an existing one.
//!
//! kubeadm builds those pods from `kubeadm-config` alone. It knows neither of the patches that other
//! hosts were given nor of edits by hand, which is how most clusters turn on encryption.

use std::net::{IpAddr, SocketAddr};

use serde_json::{Value, json};

use super::existing::ExistingHost;
use crate::kube::endpoint::host_and_port;
use crate::kube::etcd::{CLIENT_PORT, PEER_PORT};
use crate::kube::static_pods::{ETCD, StaticPod, split_flag};

/// A file's name, which tells kubeadm its target and type, and its content.
pub type Patch = (String, String);

/// etcd's flags that depend on the member, which kubeadm works out for a new one. On another
/// member, `force-new-cluster` would split the cluster.
const MEMBERS_OWN: [&str; 10] = [
    "name",
    "initial-cluster",
    "initial-cluster-state",
    "force-new-cluster",
    "cert-file",
    "key-file",
    "trusted-ca-file",
    "peer-cert-file",
    "peer-key-file",
    "peer-trusted-ca-file",
];

/// The error says why the existing host's pods would not work at this address.
pub fn for_host(existing: &ExistingHost, address: IpAddr) -> Result<Vec<Patch>, String> {
    let mut patches = Vec::new();
    for (name, pod) in existing.components() {
        let in_file = |why| format!("{} on {} {why}", pod.path, existing.name);
        let command = command(name, pod, existing, address).map_err(in_file)?;
        let mut patch = settings(pod, existing.address, address).map_err(in_file)?;
        if name == ETCD {
            // Only kubeadm knows the list of members when it starts etcd, so its command has to stay.
            // The last of two flags counts.
            let usual = usual_etcd_flags(address);
            let is_new = |word: &&String| {
                let flag = word.trim_start_matches('-').split('=').next().unwrap_or_default();
                !MEMBERS_OWN.contains(&flag) && !usual.contains(word)
            };
            let append = |word| json!({ "op": "add", "path": "/spec/containers/0/command/-", "value": word });
            let additions: Vec<Value> = command.iter().skip(1).filter(is_new).map(append).collect();
            patches.push(("etcd0+json.json".into(), json!(additions).to_string()));
        } else {
            patch["spec"]["containers"][0]["command"] = json!(command);
        }
        patches.push((format!("{name}1+strategic.json"), patch.to_string()));
    }
    Ok(patches)
}

fn usual_etcd_flags(address: IpAddr) -> Vec<String> {
    let url = |port| format!("https://{}", SocketAddr::new(address, port));
    let local = if address.is_ipv6() { "[::1]" } else { "127.0.0.1" };
    let fixed = [
        "client-cert-auth=true",
        "peer-client-cert-auth=true",
        "snapshot-count=10000",
        "experimental-initial-corrupt-check=true",
        "feature-gates=InitialCorruptCheck=true",
        "experimental-watch-progress-notify-interval=5s",
        "watch-progress-notify-interval=5s",
    ];
    let of_host = [
        format!("advertise-client-urls={}", url(CLIENT_PORT)),
        format!("initial-advertise-peer-urls={}", url(PEER_PORT)),
        format!("listen-client-urls=https://{local}:{CLIENT_PORT},{}", url(CLIENT_PORT)),
        format!("listen-peer-urls={}", url(PEER_PORT)),
        format!("listen-metrics-urls=http://{local}:2381"),
    ];
    fixed.map(String::from).into_iter().chain(of_host).map(|flag| format!("--{flag}")).collect()
}

/// Returns a pod's command line, with the new host's address where a flag means the host itself.
fn command(
    name: &str,
    pod: &StaticPod,
    existing: &ExistingHost,
    address: IpAddr,
) -> Result<Vec<String>, String> {
    let command = pod.command();
    if command.first().and_then(|program| program.rsplit('/').next()) != Some(name) {
        return Err(format!("does not start {name} directly, so its flags cannot be copied"));
    }
    let moved = |word: String| {
        let Some((flag, value)) = split_flag(&word) else { return Ok(word) };
        // With an external etcd, the existing host's address is that of a member.
        let is_own_etcd = flag == "etcd-servers"
            && existing.has_stacked_etcd()
            && !value.contains(',')
            && host_and_port(value).is_some_and(|(host, _)| host == existing.address.to_string());
        let means_this_host = is_own_etcd
            || matches!(flag, "address" | "bind-address")
            || flag.starts_with("listen-")
            || flag.contains("advertise-");
        if !means_this_host {
            return Ok(word);
        }
        let items = value.split(',').map(|item| {
            with_address(item, existing.address, address).ok_or_else(|| {
                format!("has {item} in --{flag}, and the new host's address for that is not known")
            })
        });
        Ok(format!("--{flag}={}", items.collect::<Result<Vec<_>, String>>()?.join(",")))
    };
    command.into_iter().map(moved).collect()
}

/// `item` is an address or a URL. Returns `None` if it has a second address of the existing host.
fn with_address(item: &str, old: IpAddr, new: IpAddr) -> Option<String> {
    let url =
        item.split_once("://").and_then(|(scheme, rest)| Some((scheme, host_and_port(rest)?)));
    let host = url.map_or(item, |(_, (host, _))| host);
    match (host.parse::<IpAddr>(), url) {
        (Ok(ip), Some((scheme, (_, port)))) if ip == old => {
            Some(format!("{scheme}://{}", SocketAddr::new(new, port)))
        }
        (Ok(ip), None) if ip == old => Some(new.to_string()),
        (Ok(ip), _) => (ip.is_loopback() || ip.is_unspecified()).then(|| item.to_owned()),
        (Err(_), _) => matches!(host, "" | "localhost").then(|| item.to_owned()),
    }
}

/// Returns all of a pod but its command line. It is merged into kubeadm's own pod, which keeps the
/// mounts of the CAs that the new host's OS has.
fn settings(pod: &StaticPod, old: IpAddr, new: IpAddr) -> Result<Value, String> {
    let (mut spec, metadata) = (pod.manifest["spec"].clone(), &pod.manifest["metadata"]);
    if spec["securityContext"]["runAsUser"].as_u64().is_some_and(|user| user != 0) {
        return Err("runs as a user other than root, which enlist cannot set up".into());
    }
    let container = spec.pointer_mut("/containers/0").and_then(Value::as_object_mut);
    let container = container.ok_or("has no container")?;
    container.retain(|key, _| !matches!(key.as_str(), "command" | "args"));
    let probes = container.iter_mut().filter(|(key, _)| key.ends_with("Probe"));
    for (_, probe) in probes.filter(|(_, probe)| probe.is_object()) {
        for pointer in ["/httpGet/host", "/tcpSocket/host"] {
            if let Some(host) = probe.pointer_mut(pointer).filter(|it| **it == old.to_string()) {
                *host = new.to_string().into();
            }
        }
        probe["$patch"] = "replace".into();
    }
    let own = |field: &str| -> serde_json::Map<_, _> {
        let entries = metadata[field].as_object().into_iter().flatten();
        let entries = entries.filter(|(key, _)| !key.starts_with("kubeadm.kubernetes.io/"));
        entries.map(|(key, value)| (key.clone(), value.clone())).collect()
    };
    Ok(json!({
        "metadata": { "labels": own("labels"), "annotations": own("annotations") },
        "spec": spec,
    }))
}

/// Returns kube-vip's manifest for a new host. Only the host that made the cluster has
/// `super-admin.conf`, and with BGP the manifest has the host's own address.
pub fn kube_vip(pod: &StaticPod, existing: &ExistingHost, name: &str, address: IpAddr) -> String {
    let own =
        [(existing.address.to_string(), address.to_string()), (existing.name.clone(), name.into())];
    let line = |line: &str| {
        let value =
            line.trim().strip_prefix("value:").map(|it| it.trim().trim_matches(['"', '\'']));
        match own.iter().find(|(old, _)| value == Some(old)) {
            Some((old, new)) => format!("{}\n", line.replacen(old, new, 1)),
            None => format!("{}\n", line.replace("/super-admin.conf", "/admin.conf")),
        }
    };
    pod.text.lines().map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn patches(api_server: &[&str], etcd: Option<&[&str]>) -> Result<Vec<Value>, String> {
        let mut pods = vec![("kube-apiserver", api_server, &["/etc/kubernetes/enc"][..])];
        pods.extend(etcd.map(|flags| ("etcd", flags, &[][..])));
        let patches = for_host(&ExistingHost::example(&pods), [10, 0, 0, 2].into())?;
        Ok(patches.iter().map(|(_, text)| serde_json::from_str(text).unwrap()).collect())
    }

    #[test]
    fn only_what_means_the_host_itself_gets_the_new_address() {
        let flags = [
            "--bind-address",
            "0.0.0.0",
            "--etcd-servers=https://10.0.0.1:2379",
            "--oidc-issuer-url=https://10.0.0.1:5556",
        ];
        for (etcd, server) in [(Some(&[][..]), "10.0.0.2"), (None, "10.0.0.1")] {
            let patch = &patches(&flags, etcd).unwrap()[0];
            let container = &patch["spec"]["containers"][0];
            let command = [
                "kube-apiserver",
                "--advertise-address=10.0.0.2",
                "--bind-address=0.0.0.0",
                &format!("--etcd-servers=https://{server}:2379"),
                "--oidc-issuer-url=https://10.0.0.1:5556",
            ];
            assert_eq!(container["command"], json!(command));
            assert_eq!(container["readinessProbe"]["httpGet"]["host"], "10.0.0.2");
            assert_eq!(patch["spec"]["volumes"][0]["hostPath"]["path"], "/etc/kubernetes/enc");
            assert_eq!(patch["metadata"]["annotations"], json!({ "site": "a" }));
        }
        let error = patches(&["--bind-address=10.9.0.1"], None).unwrap_err();
        assert!(
            error.contains("kube-apiserver.yaml on cp1 has 10.9.0.1 in --bind-address"),
            "{error}"
        );
    }

    #[test]
    fn etcd_gets_the_sites_flags_and_none_that_belong_to_a_member() {
        let flags = [
            "--name=cp1",
            "--force-new-cluster",
            "--initial-cluster=cp1=https://10.0.0.1:2380",
            "--listen-peer-urls=https://10.0.0.1:2380",
            "--listen-metrics-urls=http://127.0.0.1:2381,http://10.0.0.1:2381",
            "--quota-backend-bytes=8000000000",
        ];
        let patches = patches(&[], Some(&flags)).unwrap();
        let added = Vec::from_iter(patches[1].as_array().unwrap().iter().map(|it| &it["value"]));
        let metrics = "--listen-metrics-urls=http://127.0.0.1:2381,http://10.0.0.2:2381";
        assert_eq!(added, [metrics, "--quota-backend-bytes=8000000000"]);
        assert_eq!(patches[2]["spec"]["containers"][0].get("command"), None);
    }

    #[test]
    fn kube_vip_keeps_its_virtual_address() {
        let text = |id, conf| {
            format!(
                "env:\n- name: address\n  value: 10.0.0.100\n- name: bgp_routerid\n  value: \"{id}\"\npath: /etc/kubernetes/{conf}"
            )
        };
        let pod = StaticPod::parse("/m/kube-vip.yaml", &text("10.0.0.1", "super-admin.conf"));
        let existing = ExistingHost::example(&[("kube-apiserver", &[], &[])]);
        let copy = kube_vip(&pod, &existing, "cp2", [10, 0, 0, 2].into());
        assert_eq!(copy, text("10.0.0.2", "admin.conf") + "\n");
    }
}

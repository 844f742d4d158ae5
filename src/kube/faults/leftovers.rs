//! Network interfaces, CNI configurations and state that another cluster has left on a host.
//!
//! None of it is provably enlist's, so it is named and never deleted.

use std::net::IpAddr;

use ipnet::IpNet;

use super::{Fault, Kind, Stage, Wanted};
use crate::host::config_files::ConfigFile;
use crate::host::{Halt, View};
use crate::kube::api::daemon_set::DaemonSet;
use crate::kube::distribution::Distribution;
use crate::remote::Script;
use crate::sh;

const LINK: Kind = Kind {
    id: "leftover-link",
    cause: "A network interface is left from another cluster's pod network.",
};
const CNI_FILE: Kind = Kind {
    id: "leftover-cni",
    cause: "A CNI configuration that is not the cluster's would connect the node's pods.",
};
const STATE: Kind =
    Kind { id: "leftover-state", cause: "The host has state from another cluster." };

/// A network plugin, by what it puts on a node.
struct Plugin {
    /// A part of the name of its DaemonSet.
    daemon_sets: &'static [&'static str],
    /// The `type` in its CNI configuration.
    kind: &'static str,
    file: &'static str,
    links: &'static [&'static str],
}

const fn plugin(
    daemon_sets: &'static [&'static str],
    kind: &'static str,
    file: &'static str,
    links: &'static [&'static str],
) -> Plugin {
    Plugin { daemon_sets, kind, file, links }
}

/// Multus comes first, because its configuration contains that of another plugin.
const PLUGINS: [Plugin; 10] = [
    plugin(&["multus"], "multus", "00-multus.conf", &[]),
    plugin(
        &["cilium"],
        "cilium-cni",
        "05-cilium.conflist",
        &["cilium_host", "cilium_vxlan", "cilium_geneve"],
    ),
    plugin(
        &["calico", "canal"],
        "calico",
        "10-calico.conflist",
        &["vxlan.calico", "vxlan-v6.calico"],
    ),
    plugin(
        &["flannel", "canal"],
        "flannel",
        "10-flannel.conflist",
        &["flannel.1", "flannel-v6.1", "flannel-wg"],
    ),
    plugin(&["weave"], "weave-net", "10-weave.conflist", &["weave"]),
    plugin(&["antrea"], "antrea", "10-antrea.conflist", &["antrea-gw0"]),
    plugin(&["ovnkube"], "ovn-k8s-cni-overlay", "10-ovn-kubernetes.conf", &["ovn-k8s-mp0"]),
    plugin(&["kube-ovn"], "kube-ovn", "01-kube-ovn.conflist", &["ovn0"]),
    plugin(&["aws-node"], "aws-cni", "10-aws.conflist", &[]),
    plugin(&["sdn"], "openshift-sdn", "80-openshift-network.conf", &[]),
];

/// The bridge plugin refuses a bridge that has another address than the node's range gives it.
const BRIDGES: [&str; 2] = ["cni0", "kube-bridge"];
const FLANNEL_LEASE: &str = "/run/flannel/subnet.env";
const CNI_FILES: &str = "/etc/cni/net.d/*.conf /etc/cni/net.d/*.conflist /etc/cni/net.d/*.json";
const CLIENT_CERTIFICATE: &str = "pki/kubelet-client-current.pem";
const CHECKPOINTS: [&str; 2] = ["cpu_manager_state", "memory_manager_state"];
const CALICO_NAME: &str = "/var/lib/calico/nodename";

/// A network interface that a pod network may have made, with its addresses.
struct Link {
    name: String,
    addresses: Vec<IpAddr>,
}

pub(super) fn find(host: &View<'_>, wanted: &Wanted) -> Result<Vec<Fault>, Halt> {
    let checkpoints = Distribution::layouts()
        .flat_map(|it| CHECKPOINTS.map(|name| format!("{}/{name}", it.kubelet_root)));
    let (cni_files, checkpoints) = (Script::from_code(CNI_FILES), Script::words(checkpoints));
    let files =
        host.config_files(sh!(cni_files, " ", checkpoints, " ", FLANNEL_LEASE, " ", CALICO_NAME));
    let output = host.query(survey());
    let (files, output) = (files?, output?.text());
    let (links, state) = parse(&output);
    // The reset that comes before its next join deletes the interfaces and the kubelet's state.
    let is_reset_first = wanted.is_node && wanted.stage == Stage::Preflight;
    let links = if is_reset_first { Vec::new() } else { links };
    let has_plugin = files.iter().any(|file| plugin_of(file).is_some())
        || links.iter().any(|link| !BRIDGES.contains(&link.name.as_str()));
    let daemon_sets = match &wanted.cluster {
        Some(_) if has_plugin => {
            DaemonSet::list(host)?.readable().iter().map(DaemonSet::name).collect()
        }
        Some(cluster) => cluster.network_plugins.clone(),
        None => return Ok(Vec::new()),
    };
    let mut faults =
        Vec::from_iter(links.iter().filter_map(|it| link(it, &files, &daemon_sets, wanted)));
    faults.extend(configurations(&files, &daemon_sets, wanted));
    if !wanted.is_node {
        let fix = "Move it away, if the host no longer belongs to that cluster.";
        faults.extend(state.into_iter().map(|path| match path.ends_with(CLIENT_CERTIFICATE) {
            true => STATE.refusal(
                path,
                "the kubelet would log in with this certificate from an earlier join",
                fix,
            ),
            false => STATE.refusal(path, "it is a part of an earlier control plane", fix),
        }));
        faults.extend(files.iter().filter_map(|file| old_state(file, wanted)));
    }
    Ok(faults)
}

/// Prints the leftover files, the interfaces that exist, and their addresses.
fn survey() -> Script {
    let layouts = Distribution::layouts();
    let certificates =
        layouts.clone().map(|it| format!("{}/{CLIENT_CERTIFICATE}", it.kubelet_root));
    let control_plane = layouts.flat_map(|it| it.control_plane_files).map(|it| (*it).to_owned());
    let links = PLUGINS.iter().flat_map(|plugin| plugin.links).chain(&BRIDGES);
    sh! {
        "for file in ", Script::words(certificates.chain(control_plane)),
        "; do [ ! -e \"$file\" ] || echo \"$file\"; done\n",
        "for link in ", Script::words(links), "; do [ -e \"/sys/class/net/$link\" ] || continue\n",
        "echo \"link $link\"; ip -o address show dev \"$link\" scope global; done",
    }
}

fn parse(output: &str) -> (Vec<Link>, Vec<&str>) {
    let (mut links, mut files) = (Vec::<Link>::new(), Vec::new());
    for line in output.lines() {
        match (&Vec::from_iter(line.split_whitespace())[..], links.last_mut()) {
            (["link", name], _) => links.push(Link { name: (*name).into(), addresses: Vec::new() }),
            ([_, _, "inet" | "inet6", address, ..], Some(link)) => {
                link.addresses.extend(address.parse::<IpNet>().map(|net| net.addr()));
            }
            _ if line.starts_with('/') => files.push(line),
            _ => {}
        }
    }
    (links, files)
}

impl Plugin {
    fn runs_in(&self, daemon_sets: &[String]) -> bool {
        daemon_sets.iter().any(|name| self.daemon_sets.iter().any(|part| name.contains(part)))
    }
}

fn is_cni(file: &&ConfigFile) -> bool {
    file.path.starts_with("/etc/cni/")
}

/// Returns the values that a key has anywhere in a file of JSON or of variables.
fn values<'a>(file: &'a ConfigFile, key: &'a str) -> impl Iterator<Item = &'a str> {
    let words = || {
        file.text
            .split(|c: char| c.is_whitespace() || "\",={}[]".contains(c))
            .filter(|it| !["", ":"].contains(it))
    };
    words().zip(words().skip(1)).filter(move |(name, _)| *name == key).map(|(_, value)| value)
}

fn plugin_of(file: &ConfigFile) -> Option<&'static Plugin> {
    let all: &'static [Plugin] = &PLUGINS;
    all.iter().find(|plugin| values(file, "type").any(|kind| kind.starts_with(plugin.kind)))
}

/// Whether there are ranges of the address's family, and none of them contains it.
fn is_outside(address: IpAddr, ranges: &[IpNet]) -> bool {
    let mut alike =
        ranges.iter().filter(|range| range.addr().is_ipv4() == address.is_ipv4()).peekable();
    alike.peek().is_some() && !alike.any(|range| range.contains(&address))
}

fn pod_ranges(wanted: &Wanted) -> Vec<IpNet> {
    wanted.cluster.iter().flat_map(|it| &it.pod_subnets).filter_map(|it| it.parse().ok()).collect()
}

fn link(
    link: &Link,
    files: &[ConfigFile],
    daemon_sets: &[String],
    wanted: &Wanted,
) -> Option<Fault> {
    let Link { name, addresses } = link;
    let ranges = |file| values(file, "subnet").filter_map(|it| it.parse().ok());
    let mut own_ranges: Vec<IpNet> = files.iter().filter(is_cni).flat_map(ranges).collect();
    if wanted.is_node {
        let leases = files.iter().flat_map(|file| values(file, "FLANNEL_SUBNET"));
        own_ranges.extend(leases.filter_map(|it| it.parse::<IpNet>().ok()));
    }
    let outside = |ranges: &[IpNet]| addresses.iter().find(|it| is_outside(**it, ranges));
    let evidence = match PLUGINS.iter().find(|plugin| plugin.links.contains(&name.as_str())) {
        // A plugin takes over its own links.
        Some(plugin) if plugin.runs_in(daemon_sets) => return None,
        Some(plugin) => {
            format!("it belongs to {}, which this cluster does not run", plugin.daemon_sets[0])
        }
        None if own_ranges.is_empty() && !wanted.is_node => {
            format!("it still has the address {} from an earlier pod network", addresses.first()?)
        }
        None => format!("its address, {}, is not in the node's pod range", outside(&own_ranges)?),
    };
    Some(LINK.refusal(name, evidence, format!("Run `ip link delete {name}`, or reboot the host.")))
}

/// A runtime uses the first configuration by name, whichever plugin the cluster runs.
fn configurations(files: &[ConfigFile], daemon_sets: &[String], wanted: &Wanted) -> Vec<Fault> {
    let own_file = PLUGINS.iter().filter(|it| it.runs_in(daemon_sets)).map(|it| it.file).min();
    let (mut faults, fix) = (Vec::new(), "Move the file out of /etc/cni/net.d.");
    for file in ConfigFile::as_drop_ins(files.iter().filter(is_cni)) {
        let mut addresses = values(file, "subnet").filter_map(|it| it.parse::<IpNet>().ok());
        let stray = addresses.find(|it| is_outside(it.addr(), &pod_ranges(wanted)));
        let fault = match (plugin_of(file), own_file) {
            (Some(plugin), _) if plugin.runs_in(daemon_sets) => break,
            // flannel may also run as a service of the host.
            (Some(plugin), None) if wanted.is_node && plugin.kind == "flannel" => break,
            (Some(plugin), _) => {
                let evidence = format!(
                    "it configures {}, which this cluster does not run",
                    plugin.daemon_sets[0]
                );
                CNI_FILE.refusal(&file.path, evidence, fix)
            }
            (None, Some(own)) if file.name() < own && (!wanted.is_node || stray.is_some()) => {
                CNI_FILE.refusal(&file.path, format!("it comes before the cluster's {own}"), fix)
            }
            (None, _) => {
                let Some(range) = stray else { break };
                let evidence =
                    format!("it gives pods addresses in {range}, outside the cluster's pod range");
                CNI_FILE.warning(&file.path, evidence, fix)
            }
        };
        faults.push(fault);
    }
    faults
}

fn old_state(file: &ConfigFile, wanted: &Wanted) -> Option<Fault> {
    let evidence = match values(file, "policyName").next() {
        Some(policy) if !policy.eq_ignore_ascii_case("none") => {
            format!("the kubelet does not start unless its policy is {policy} again")
        }
        _ if file.path == CALICO_NAME && !file.text.trim().eq_ignore_ascii_case(&wanted.name) => {
            format!("Calico would take this node for {}", file.text.trim())
        }
        _ => return None,
    };
    Some(STATE.warning(&file.path, evidence, "Delete the file."))
}

#[cfg(test)]
mod tests {
    use super::super::Handling::{Refusal, Warning};
    use super::*;

    fn conflist(name: &str, kind: &str, subnet: &str) -> ConfigFile {
        let text =
            format!(r#"{{"plugins": [{{"type" : "{kind}", "ipam": {{"subnet":"{subnet}"}}}}]}}"#);
        ConfigFile::new(format!("/etc/cni/net.d/{name}"), text)
    }

    #[test]
    fn a_bridge_must_have_an_address_of_the_nodes_own_range() {
        let (links, _) = parse("link cni0\n4: cni0    inet 10.244.7.1/24 scope global cni0\n");
        let is_fault = |files: &[ConfigFile], is_node| {
            link(&links[0], files, &[], &Wanted { is_node, ..Wanted::example("1.34.0") }).is_some()
        };
        let lease = |subnet| [ConfigFile::new(FLANNEL_LEASE, format!("FLANNEL_SUBNET={subnet}\n"))];
        assert!(is_fault(&[], false) && is_fault(&lease("10.244.7.1/24"), false));
        assert!(is_fault(&[conflist("a.conf", "bridge", "10.244.1.0/24")], false));
        assert!(!is_fault(&[conflist("a.conf", "bridge", "10.244.7.0/24")], false));
        assert!(is_fault(&lease("10.244.1.1/24"), true));
        assert!(!is_fault(&lease("10.244.7.1/24"), true) && !is_fault(&[], true));
    }

    #[test]
    fn a_plugins_link_is_a_fault_only_in_a_cluster_without_that_plugin() {
        let (links, _) = parse("link flannel.1\nlink cilium_host\n");
        let (canal, wanted) = (["canal".to_owned()], Wanted::example("1.34.0"));
        let found = links.iter().filter_map(|it| link(it, &[], &canal, &wanted));
        assert_eq!(Vec::from_iter(found.map(|it| it.file)), ["cilium_host"]);
    }

    #[test]
    fn a_configuration_that_pods_would_get_in_place_of_the_clusters_is_named() {
        for (name, kind, subnet, expected) in [
            ("10-flannel.conflist", "flannel", "", None),
            ("10-calico.conflist", "calico", "", Some(Refusal)),
            ("00-multus.conf", "multus-shim", "", Some(Refusal)),
            ("10-containerd-net.conflist", "bridge", "10.88.0.0/16", Some(Refusal)),
            ("87-podman.conflist", "bridge", "10.88.0.0/16", Some(Warning)),
            ("99-loopback.conf", "loopback", "", None),
        ] {
            let (files, daemon_sets) = ([conflist(name, kind, subnet)], ["kube-flannel-ds".into()]);
            let found = configurations(&files, &daemon_sets, &Wanted::example("1.34.0"));
            assert_eq!(found.first().map(|it| it.handling), expected, "{name}");
        }
    }
}

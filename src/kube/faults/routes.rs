//! Routes of the host that would take the traffic for a part of the cluster's pods.

use ipnet::IpNet;

use super::{Fault, Kind, Wanted};
use crate::host::{Halt, View};
use crate::sh;

const CLASH: Kind = Kind {
    id: "route-in-pod-range",
    cause: "A route of the host keeps it from the pods of some other node.",
};

/// A network plugin names its interfaces like this. Those that are left over have a rule of their own.
const OF_PLUGINS: [&str; 13] = [
    "cni",
    "cali",
    "cilium",
    "flannel",
    "kube-",
    "lxc",
    "ovn",
    "antrea",
    "tun",
    "veth",
    "vxlan",
    "weave",
    "wireguard",
];

pub(super) fn find(host: &View<'_>, wanted: &Wanted) -> Result<Vec<Fault>, Halt> {
    let table = host.query(sh!("ip -4 route show; ip -6 route show 2>/dev/null"))?.text();
    Ok(clashes(&table, wanted))
}

fn clashes(table: &str, wanted: &Wanted) -> Vec<Fault> {
    let Some(cluster) = &wanted.cluster else { return Vec::new() };
    let ranges: Vec<IpNet> = cluster.pod_subnets.iter().filter_map(|it| it.parse().ok()).collect();
    let after = |line: &'_ str, word: &str| {
        line.split_whitespace().skip_while(|it| *it != word).nth(1).map(str::to_owned)
    };
    let defaults = table.lines().filter(|line| line.starts_with("default "));
    let uplinks = Vec::from_iter(defaults.filter_map(|line| after(line, "dev")));
    let clash = |line: &str| {
        let (first, rest) = line.split_once(' ')?;
        let discards = matches!(first, "blackhole" | "unreachable" | "prohibit");
        let target: IpNet = if discards { rest.split(' ').next()? } else { first }.parse().ok()?;
        let range = ranges.iter().find(|range| range.contains(&target))?;
        let overlap = format!("which lies in the pod range {range}");
        if discards {
            // On a node, Calico discards the unused rest of its own block, under a protocol of its own.
            let is_by_hand =
                after(line, "proto").is_none_or(|it| matches!(&*it, "static" | "boot"));
            let evidence = format!("it discards the traffic for {target}, {overlap}");
            let fix = format!(
                "Run `ip route delete {first} {target}`, and remove it from the host's network settings."
            );
            // A plugin's routes to each node win over one for the whole range.
            let fault = match target == *range {
                true => CLASH.warning("ip route", evidence, fix),
                false => CLASH.refusal("ip route", evidence, fix),
            };
            return (is_by_hand || !wanted.is_node).then_some(fault);
        }
        // On a node, any bridge may be the network plugin's.
        let link = after(line, "dev").filter(|_| !line.contains(" via ") && !wanted.is_node)?;
        if uplinks.contains(&link) || OF_PLUGINS.iter().any(|start| link.starts_with(start)) {
            return None;
        }
        let (evidence, fix) = (
            format!("it has the network {target}, {overlap}"),
            "Give that interface another network, or delete it.",
        );
        // Calico's usual range is all of 192.168.0.0/16, of which it uses a few blocks.
        let is_sparse = cluster.network_plugins.iter().any(|plugin| plugin == "calico");
        Some(if is_sparse {
            CLASH.warning(link, evidence, fix)
        } else {
            CLASH.refusal(link, evidence, fix)
        })
    };
    table.lines().filter_map(clash).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_route_that_ends_on_the_host_and_is_not_the_plugins_clashes() {
        let table = "default via 10.0.0.1 dev eth0\n10.0.0.0/8 dev eth1 proto kernel\n\
            10.244.0.0/24 dev br-old proto kernel scope link\nblackhole 10.244.1.0/24 \n\
            10.244.2.0/24 via 10.0.0.2 dev eth1\n10.244.3.0/24 dev cni0 proto kernel\n\
            blackhole 10.244.4.0/26 proto bird\n10.244.5.0/24 dev eth0 proto kernel\n";
        let files = |is_node| {
            let found = clashes(table, &Wanted { is_node, ..Wanted::example("1.34.0") });
            Vec::from_iter(found.into_iter().map(|fault| fault.file))
        };
        assert_eq!(files(false), ["br-old", "ip route", "ip route"]);
        assert_eq!(files(true), ["ip route"]);
    }
}

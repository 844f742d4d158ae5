//! A firewall that does not forward the pods' traffic.

use ipnet::IpNet;

use super::{Fault, Kind, Stage, Wanted};
use crate::host::{Halt, View};
use crate::kube::pod_network::PodNetwork;
use crate::modules::firewall::dropping_firewalls;
use crate::sh;

const DROPS_PODS: Kind = Kind {
    id: "firewall-drops-pods",
    cause: "The host's firewall does not forward the pods' traffic.",
};

pub(super) fn find(host: &View<'_>, wanted: &Wanted) -> Result<Vec<Fault>, Halt> {
    Ok(Halt::all([in_use(host, wanted), legacy_rules(host, wanted)])?.concat())
}

/// The kernel applies the legacy rules too, while `iptables` and enlist see only those of nftables.
/// Listing them is safe only if their table is loaded already.
fn legacy_rules(host: &View<'_>, wanted: &Wanted) -> Result<Vec<Fault>, Halt> {
    const OF_PLUGINS: [&str; 5] = ["cali-", "CILIUM_", "FLANNEL-", "KUBE-FORWARD", "OPENSHIFT-"];
    let rules = host.query(sh! {
        "grep -qsx filter /proc/net/ip_tables_names && iptables --version | grep -q nf_tables && ",
        "iptables-legacy -w 5 -S FORWARD",
    });
    let rules = rules?.text();
    let drops_all = |line: &str| {
        line == "-P FORWARD DROP"
            || line.starts_with("-A FORWARD -j DROP")
            || line.starts_with("-A FORWARD -j REJECT")
    };
    let ranges = wanted.cluster.iter().flat_map(|it| &it.pod_subnets).map(String::as_str);
    let lets_pods_through =
        ranges.chain(OF_PLUGINS).chain(["-A FORWARD -j ACCEPT"]).any(|it| rules.contains(it));
    let fault = |line: &str| {
        let evidence = format!(
            "`{line}` drops the pods' traffic, in rules that the host's `iptables` does not show"
        );
        DROPS_PODS.refusal(
            "iptables-legacy",
            evidence,
            "Accept the pod ranges there, or remove those rules and whatever loads them.",
        )
    };
    Ok(Vec::from_iter(rules.lines().find(|line| drops_all(line) && !lets_pods_through).map(fault)))
}

/// The scale-up's own step checks the rules that it adds, so only `doctor` needs this.
fn in_use(host: &View<'_>, wanted: &Wanted) -> Result<Vec<Fault>, Halt> {
    let Some(cluster) = wanted.cluster.as_ref().filter(|_| wanted.stage == Stage::Doctor) else {
        return Ok(Vec::new());
    };
    // OKD's SDN adds its own rules when it starts.
    if cluster.network_plugins.iter().any(|plugin| plugin == "openshift-sdn") {
        return Ok(Vec::new());
    }
    let subnets: Vec<IpNet> = match wanted.pod_subnets.as_slice() {
        [] => PodNetwork::read(host, &cluster.network_plugins, &cluster.pod_subnets)?.subnets,
        given => given.iter().filter_map(|text| text.parse().ok()).collect(),
    };
    let faults = Halt::all(subnets.into_iter().map(|subnet| {
        let fault = |firewall: String| {
            let fix = fix(&firewall, subnet);
            DROPS_PODS.planned(
                firewall,
                format!("it does not forward the traffic of {subnet}"),
                fix,
            )
        };
        Ok(Vec::from_iter(dropping_firewalls(host, subnet, subnet)?.into_iter().map(fault)))
    }))?;
    Ok(faults.into_iter().flatten().collect())
}

fn fix(firewall: &str, subnet: IpNet) -> String {
    let by_hand = match firewall {
        "firewalld" => format!(
            "run `firewall-cmd --zone trusted --add-source {subnet}`, and again with `--permanent`"
        ),
        "ufw" => format!("run `ufw route allow from {subnet}` and `ufw route allow to {subnet}`"),
        _ => format!("accept {subnet} as a source and as a destination in its forward chain"),
    };
    format!(
        "`enlist scaleup` allows it on a new host. On a node, {by_hand}; `enlist plan --existing` shows every missing rule."
    )
}

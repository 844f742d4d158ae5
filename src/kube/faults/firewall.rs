//! A firewall that does not forward the pods' traffic.

use ipnet::IpNet;

use super::{Fault, Kind, Stage, Wanted};
use crate::host::{Halt, View};
use crate::kube::pod_network::PodNetwork;
use crate::modules::firewall::dropping_firewalls;

const DROPS_PODS: Kind = Kind {
    id: "firewall-drops-pods",
    cause: "The host's firewall does not forward the pods' traffic.",
};

/// The scale-up's own step checks the rules that it adds, so only `doctor` needs this.
pub(super) fn find(host: &View<'_>, wanted: &Wanted) -> Result<Vec<Fault>, Halt> {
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

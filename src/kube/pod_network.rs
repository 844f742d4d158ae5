//! The addresses and the tunnels of the pod network, as its plugin is set up.

use ipnet::IpNet;
use serde::Deserialize;

use super::api::config_map::ConfigMap;
use super::api::list;
use crate::host::{Halt, View};

pub struct PodNetwork {
    pub subnets: Vec<IpNet>,
    pub uses_ip_in_ip: bool,
}

#[derive(Deserialize)]
struct CalicoPool {
    spec: CalicoPoolSpec,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CalicoPoolSpec {
    cidr: String,
    ipip_mode: Option<String>,
}

impl PodNetwork {
    /// `configured` has the cluster's own pod ranges. Calico and Cilium may hand out others.
    pub fn read(
        host: &View<'_>,
        plugins: &[impl AsRef<str>],
        configured: &[String],
    ) -> Result<Self, Halt> {
        let runs = |name| plugins.iter().any(|plugin| plugin.as_ref() == name);
        let pools = runs("calico")
            .then(|| list::<CalicoPool>(host, "/apis/crd.projectcalico.org/v1/ippools"));
        let cilium = runs("cilium").then(|| ConfigMap::find(host, "kube-system", "cilium-config"));
        let pools = pools.transpose()?.map(|pools| pools.readable()).unwrap_or_default();
        let cilium = cilium.transpose()?.flatten().map(|it| it.data).unwrap_or_default();
        let has_own_pool = cilium.get("ipam").is_some_and(|mode| mode == "cluster-pool");
        let of_cilium = ["cluster-pool-ipv4-cidr", "cluster-pool-ipv6-cidr"]
            .into_iter()
            .filter_map(|key| cilium.get(key).filter(|_| has_own_pool));
        let texts = configured.iter().chain(pools.iter().map(|it| &it.spec.cidr)).chain(of_cilium);
        let subnets: Vec<IpNet> = texts
            .flat_map(|text| text.split_whitespace())
            .filter_map(|it| it.parse().ok())
            .collect();
        let tunnels = |pool: &CalicoPool| {
            matches!(pool.spec.ipip_mode.as_deref(), Some("Always" | "CrossSubnet"))
        };
        Ok(Self {
            subnets: IpNet::aggregate(&subnets),
            // Calico may keep its pools in etcd, out of sight. IP in IP is its default.
            uses_ip_in_ip: runs("calico") && (pools.is_empty() || pools.iter().any(tunnels)),
        })
    }
}

//! `kube_pod_network`: reads the pod ranges and tunnels that the network plugin uses. It changes
//! nothing.

use crate::host::{Halt, View};
use crate::kube::pod_network::PodNetwork;
use crate::modules::{Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work};

pub const KUBE_POD_NETWORK: Module = Module {
    names: &["kube_pod_network"],
    about: "Read the pod ranges that Calico or Cilium hands out, and whether Calico uses IP in IP",
    params: &[
        Param::required(&["plugins"], Type::List).about("`network_plugins` of `kube_cluster`."),
        Param::optional(&["subnets"], Type::List).about("`pod_subnets` of `kube_cluster`."),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::NOTHING,
    build: |args| {
        let list = |name| args.list(name).unwrap_or_default();
        Work::on_host(Reading { plugins: list("plugins"), subnets: list("subnets") })
    },
};

struct Reading {
    plugins: Vec<String>,
    subnets: Vec<String>,
}

impl Resource for Reading {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let network = PodNetwork::read(host, &self.plugins, &self.subnets)?;
        let subnets: Vec<String> = network.subnets.iter().map(ToString::to_string).collect();
        let summary = match subnets.is_empty() {
            true => "the cluster names no pod range".into(),
            false => format!("pods have addresses in {}", subnets.join(", ")),
        };
        Ok(Decision::unchanged(summary)
            .result("subnets", subnets)
            .result("ip_in_ip", network.uses_ip_in_ip))
    }

    fn looks_ahead(&self) -> bool {
        false
    }

    fn for_script(&self, host: &View<'_>) -> Result<Decision, Halt> {
        self.decide(host)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::modules::testing::TestHost;
    use crate::remote::Reply;

    fn read(plugin: &str, reply: &Value) -> Value {
        let mut host = TestHost::new();
        host.answer("--raw", Reply::success(reply.to_string()));
        let task = format!("kube_pod_network: {{plugins: [{plugin}], subnets: [10.244.0.0/16]}}");
        host.plan(&task).unwrap().result.into()
    }

    #[test]
    fn the_plugins_own_pools_are_added_and_ip_in_ip_is_only_where_calico_uses_it() {
        let pool = |cidr: &str, mode: &str| json!({ "items": [{ "spec": { "cidr": cidr, "ipipMode": mode } }] });
        let cilium = |ipam: &str| {
            let data = json!({ "ipam": ipam, "cluster-pool-ipv4-cidr": "10.1.0.0/16 10.9.0.0/16" });
            json!({ "metadata": { "name": "cilium-config" }, "data": data })
        };
        let own = "10.244.0.0/16";
        for (plugin, reply, subnets, ip_in_ip) in [
            ("flannel", Value::Null, vec![own], false),
            ("calico", pool("10.244.1.0/24", "CrossSubnet"), vec![own], true),
            ("calico", pool("192.168.0.0/16", "Never"), vec![own, "192.168.0.0/16"], false),
            ("calico", json!({ "items": [] }), vec![own], true),
            ("cilium", cilium("kubernetes"), vec![own], false),
            ("cilium", cilium("cluster-pool"), vec!["10.1.0.0/16", "10.9.0.0/16", own], false),
        ] {
            assert_eq!(read(plugin, &reply), json!({ "subnets": subnets, "ip_in_ip": ip_in_ip }));
        }
    }
}

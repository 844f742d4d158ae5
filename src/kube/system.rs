//! What a host's facts say about whether it can be a node of any distribution.

use serde::Deserialize;

use crate::modules::{Args, Param, Type};
use crate::source::InputError;

/// The facts that preflight judges, and the two settings that it compares them with.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct System {
    pub os_family: String,
    distribution: String,
    service_manager: String,
    /// The name that the host will have when it joins.
    pub host_name: String,
    has_default_route: bool,
    addresses: Vec<String>,
    supported_os_families: Vec<String>,
    /// It is empty if the kubelet chooses the address.
    pub node_ip: String,
}

impl System {
    pub const PARAM: Param = Param::optional(&["system"], Type::Map).about(
        "Facts and settings to check: `os_family`, `distribution`, `service_manager`, `host_name`, \
         `has_default_route`, `addresses`, `supported_os_families` and `node_ip`.",
    );

    pub fn of_task(args: &Args<'_>) -> Result<Option<Self>, InputError> {
        let system = args.value("system").map(Self::deserialize).transpose();
        system.map_err(|why| args.error("system", format!("`system` is not valid: {why}")))
    }

    /// The reasons why this host cannot join.
    pub fn findings(&self) -> Vec<String> {
        let Self { distribution, supported_os_families: families, node_ip, .. } = self;
        let mut findings = Vec::new();
        if !families.contains(&self.os_family) {
            let families = families.join(", ");
            findings.push(format!("{distribution} is not in a supported OS family: {families}"));
        }
        if self.service_manager != "systemd" {
            findings.push("it does not run systemd".into());
        }
        if !self.has_default_route {
            findings
                .push("it has no default route, from which the kubelet takes its address".into());
        }
        if !node_ip.is_empty() && !self.addresses.contains(node_ip) {
            findings
                .push(format!("its `node_ip`, {node_ip}, is on none of its network interfaces"));
        }
        findings
    }
}

#[cfg(test)]
impl System {
    /// A host that can join, but for these fields.
    pub fn example(changes: &serde_json::Value) -> Self {
        let mut fields = serde_json::json!({
            "os_family": "RedHat",
            "distribution": "CentOS",
            "service_manager": "systemd",
            "host_name": "Node6",
            "has_default_route": true,
            "addresses": ["10.0.0.6"],
            "supported_os_families": ["Debian", "RedHat"],
            "node_ip": "",
        });
        fields.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        serde_json::from_value(fields).unwrap()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::System;

    #[test]
    fn each_unmet_requirement_is_one_finding() {
        assert_eq!(System::example(&json!({ "node_ip": "10.0.0.6" })).findings(), [""; 0]);
        for (changes, finding) in [
            (
                json!({ "os_family": "Suse", "distribution": "SLES" }),
                "SLES is not in a supported OS family: Debian, RedHat",
            ),
            (json!({ "service_manager": "openrc" }), "it does not run systemd"),
            (
                json!({ "has_default_route": false }),
                "it has no default route, from which the kubelet takes its address",
            ),
            (
                json!({ "node_ip": "10.0.0.7" }),
                "its `node_ip`, 10.0.0.7, is on none of its network interfaces",
            ),
        ] {
            assert_eq!(System::example(&changes).findings(), [finding]);
        }
    }
}

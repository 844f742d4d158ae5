//! Whether a cluster may be upgraded to a version, by Kubernetes's version skew policy.

use crate::kube::overview::Overview;
use crate::kube::version::Version;

/// Returns a sentence for each reason against the upgrade. `is_chosen` says whether the run reaches
/// the Node of a name.
pub fn obstacles(
    cluster: &Overview,
    target: Version,
    is_chosen: impl Fn(&str) -> bool,
) -> Vec<String> {
    let (oldest, newest) =
        (cluster.versions.first().copied().unwrap_or_default(), cluster.version());
    if target < newest {
        return vec![format!("the cluster runs {newest}, and cannot go back to {target}")];
    }
    if target.0 != oldest.0 || target.1 > oldest.1.saturating_add(1) {
        return vec![format!(
            "the cluster has an API server of {oldest}, and can go up only one minor version at a time; upgrade it to {}.{} first",
            oldest.0,
            oldest.1.saturating_add(1)
        )];
    }
    let mut found = Vec::new();
    for node in &cluster.nodes {
        let name = &node.name;
        if oldest != target && node.is_control_plane && !is_chosen(name) {
            found.push(format!("the control plane is upgraded as a whole, and the inventory or --limit leaves out {name}"));
        }
        match node.kubelet {
            Some(kubelet) if kubelet > target && is_chosen(name) => {
                found
                    .push(format!("{name} runs kubelet {kubelet}, and cannot go back to {target}"));
            }
            Some(kubelet)
                if oldest.1 != target.1
                    && kubelet < target
                    && kubelet.skew_fault(target).is_some() =>
            {
                found.push(format!(
                    "{name} runs kubelet {kubelet}, which is too old for an API server of {target}; run `enlist upgrade` without --to first"
                ));
            }
            _ => {}
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kube::overview::NodeState;

    fn obstacle(servers: &str, worker: &str, target: &str, chosen: &str) -> String {
        let version = |text: &str| Version::parse(&format!("1.{text}")).unwrap();
        let versions: std::collections::BTreeSet<_> = servers.split(' ').map(version).collect();
        let node = |name: &str, kubelet| NodeState {
            name: name.into(),
            is_control_plane: name == "cp",
            kubelet,
            ..NodeState::default()
        };
        let nodes = vec![node("cp", versions.first().copied()), node("w", Some(version(worker)))];
        let cluster = Overview { versions, nodes, ..Overview::default() };
        obstacles(&cluster, version(target), |name| chosen.contains(name)).join("\n")
    }

    #[test]
    fn an_upgrade_keeps_to_the_skew_policy() {
        for (servers, worker, target, chosen, expected) in [
            ("33.4", "31.0", "34.3", "cp w", ""),
            ("33.4 34.3", "33.4", "34.3", "cp", ""),
            ("34.3", "30.1", "34.3", "w", ""),
            ("33.4", "33.4", "33.2", "cp w", "cannot go back to 1.33.2"),
            ("32.3", "32.3", "34.3", "cp w", "upgrade it to 1.33 first"),
            ("32.3 33.4", "32.3", "34.3", "cp w", "upgrade it to 1.33 first"),
            ("33.4", "30.3", "34.3", "cp w", "w runs kubelet 1.30.3, which is too old"),
            ("33.4", "33.4", "34.3", "w", "leaves out cp"),
            ("33.4", "34.3", "33.4", "cp w", "w runs kubelet 1.34.3, and cannot go back"),
        ] {
            let found = obstacle(servers, worker, target, chosen);
            assert!(
                found.contains(expected) && found.is_empty() == expected.is_empty(),
                "{servers} to {target}: {found}"
            );
        }
    }
}

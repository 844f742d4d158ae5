//! Edge partitions.

fn partition(name: &str, category: &str, subnet: &str) -> String {
    format!(
        "[all.vars.edge_partitions.{name}]\ncategory = '{category}'\nborder_group = 'g-{name}'\nnode_subnets = ['{subnet}']\n"
    )
}

mod offline {
    use super::partition;
    use crate::support::Project;

    #[test]
    fn overlapping_subnets_and_a_node_outside_its_own_are_refused() {
        let project = Project::new();
        let north = partition("north", "IES", "10.1.0.0/16");
        let validate = |more: &str, node: &str| {
            project.write(
                "inventory.toml",
                format!("{north}{more}[control_plane.hosts.cp]\n[new_nodes.hosts.n1]\n{node}"),
            );
            project.offline("validate -i inventory.toml")
        };
        let at = |address: &str| format!("edge_partition = 'north'\nansible_host = '{address}'");
        validate(&partition("south", "HomeZone", "10.2.0.0/16"), &at("10.1.0.5"))
            .succeeds()
            .never_says("warning");
        validate("", &(at("192.0.2.1") + "\nnode_ip = '10.1.0.5'")).succeeds();
        for (more, node, cause) in [
            (
                partition("south", "IES", "10.1.5.0/24"),
                at("n1"),
                "10.1.0.0/16 of the partition `north` overlaps 10.1.5.0/24 of `south`",
            ),
            ("pod_subnets = ['10.0.0.0/8']\n".into(), at("n1"), "overlaps 10.1.0.0/16"),
            (partition("south", "ies", "10.2.0.0/16"), at("n1"), "must be HomeZone or IES"),
            (partition("south", "IES", "10.2.0.1/16"), at("n1"), "its subnet is 10.2.0.0/16"),
            (String::new(), at("10.2.0.5"), "10.2.0.5, is outside its partition `north`"),
            (
                String::new(),
                "ansible_host = '10.1.0.5'".into(),
                "is in a subnet of the partition `north`",
            ),
            (String::new(), "edge_partition = 'norht'".into(), "there is no partition `norht`"),
        ] {
            validate(&more, &node).exits(2).says(cause).says("inventory.toml:");
        }
    }
}

mod slow {
    use serde_json::json;

    use super::partition;
    use crate::support::Lab;

    #[test]
    fn an_edge_node_joins_over_a_slow_link_and_gets_only_the_pods_that_ask_for_it() {
        let lab = Lab::cluster(&["near", "far"]);
        let [near, far] = ["near", "far"].map(|host| lab.address(host));
        let declare = |far_subnet: &str| {
            lab.cluster_inventory(&format!(
                "edge_min_mbit = 1\n{}{}[new_nodes.hosts.near]\nedge_partition = 'north'\n[new_nodes.hosts.far]\nedge_partition = 'south'",
                partition("north", "HomeZone", &format!("{near}/32")),
                partition("south", "IES", far_subnet),
            ))
        };
        lab.control("delay", &["far", "60"]);
        lab.on("far", &format!("iptables -A OUTPUT -d {near} -j REJECT; iptables -A FORWARD -d 10.244.2.0/24 -j REJECT"));
        lab.workload("Deployment", "plain", "sleep 3600", json!({}));
        let before = lab.changes("far");
        declare("10.9.0.0/24");
        lab.enlist("scaleup --yes -l far").exits(2).says("is outside its partition `south`");
        declare(&format!("{far}/32"));
        lab.enlist("scaleup --yes -l far -e edge_min_mbit=100000")
            .exits(1)
            .says("Mbit/s, and joining needs 100000");
        lab.enlist("scaleup --yes -l far -e edge_architectures=aarch64")
            .exits(1)
            .says("the edge takes only aarch64");
        assert_eq!(lab.changes("far"), before);

        // The only pod that a probe could try is in the other partition, which it cannot reach.
        lab.enlist("scaleup --yes -l near").succeeds();
        lab.workload("Deployment", "peer", "httpd -f -p 8080", json!({ "nodeName": "near" }));
        lab.kubectl("wait deployment/peer --for condition=Available --timeout 120s");
        lab.on("cp1", "systemd-run -p StandardOutput=file:/run/seen kubectl --kubeconfig /etc/kubernetes/admin.conf get nodes -w \
            --field-selector metadata.name=far -o 'jsonpath={.metadata.labels.distribution\\.io/partition} {.spec.taints[*].key}{\"\\n\"}'");
        lab.enlist("scaleup --yes -l far").succeeds();
        assert!(lab.on("cp1", "head -n 1 /run/seen").starts_with("south distribution.io/category"));
        lab.wait_for_taints();
        let node = lab.object("node far");
        assert_eq!(
            node["spec"]["taints"],
            json!([{ "key": "distribution.io/category", "value": "IES", "effect": "NoSchedule" }])
        );
        assert_eq!(node["metadata"]["labels"]["distribution.io/publicbordergroup"], "g-south");
        lab.enlist("scaleup --yes --format json").succeeds().counts("far", "changed=0");

        lab.workload("Deployment", "app", "sleep 3600", json!({}));
        let term =
            json!({ "matchExpressions": [{ "key": "kubernetes.io/os", "operator": "Exists" }] });
        let affinity = json!({ "nodeAffinity": { "requiredDuringSchedulingIgnoredDuringExecution": { "nodeSelectorTerms": [term] } } });
        lab.workload(
            "Deployment",
            "addon",
            "sleep 3600",
            json!({ "tolerations": [{ "operator": "Exists" }], "affinity": affinity }),
        );
        lab.kubectl("scale deployment addon --replicas 3");
        let place = "- { hosts: cp1, gather_facts: false, tasks: [{ use: edge-workload, with: { name: app, partition: south, addons: [default/addon] } }] }";
        lab.apply(place).succeeds().counts("cp1", "changed=2");
        lab.apply(place).succeeds().counts("cp1", "changed=0");
        let runs_on = |app: &str| {
            format!("kubectl get pods -l app={app} -o 'jsonpath={{.items[*].spec.nodeName}}'")
        };
        lab.kubectl("rollout status deployment app addon --timeout 180s");
        lab.wait_for(
            "cp1",
            &format!("[ \"$({}) $({})\" = 'far cp1 cp1 cp1' ]", runs_on("app"), runs_on("addon")),
        );
        assert_eq!(lab.on("cp1", &runs_on("plain")), "");
    }
}

//! A node's whole life on a real cluster, with each version of Kubernetes, containerd and Debian
//! that the lab has. The demo covers the default versions.

mod slow {
    use crate::support::Lab;

    /// `host` has the options of `lab full`, and `runtime` is how its containerd's version starts.
    fn joins_and_leaves(minor: &str, host: &[&str], runtime: &str) {
        // The host is older than the cluster, as a machine in stock would be.
        let lab = Lab::new();
        lab.control("full", &[host, &["node1"]].concat());
        lab.control("real-cluster", &["--version", minor, "cp1"]);
        lab.cluster_inventory("ansible_user = 'ops'\n[new_nodes.hosts.node1]");

        lab.enlist("scaleup --yes").succeeds().says("proven: ").never_says("not checked");
        let node = &lab.object("node node1")["status"]["nodeInfo"];
        for (field, start) in [
            ("kubeletVersion", format!("v{minor}.")),
            ("containerRuntimeVersion", format!("containerd://{runtime}.")),
        ] {
            assert!(node[field].as_str().unwrap().starts_with(&start), "{node}");
        }
        lab.enlist("scaleup --yes --format json").succeeds().counts("node1", "changed=0");
        lab.enlist("doctor").succeeds();

        lab.enlist("remove node1 --yes").succeeds();
        assert_eq!(lab.ready_nodes(), "cp1");
        lab.on("node1", "test ! -e /usr/bin/kubelet; test ! -e /etc/kubernetes/kubelet.conf");
    }

    #[test]
    fn kubernetes_1_30_with_containerd_1_6_on_debian_12() {
        joins_and_leaves("1.30", &[], "1.6");
    }

    #[test]
    fn kubernetes_1_31_with_containerd_1_7_on_debian_13() {
        joins_and_leaves("1.31", &["--debian-13"], "1.7");
    }

    #[test]
    fn kubernetes_1_32_with_containerd_2_on_debian_12() {
        joins_and_leaves("1.32", &["--containerd-2"], "2");
    }

    #[test]
    fn kubernetes_1_33_with_containerd_2_on_debian_13() {
        joins_and_leaves("1.33", &["--debian-13", "--containerd-2"], "2");
    }

    #[test]
    fn a_node_joins_through_the_balancer_while_the_first_control_plane_host_is_down() {
        let lab = Lab::real_cluster(&[], &[]);
        lab.join_by_hand(&["--control-plane", "cp2", "cp3"]);
        lab.control("full", &["--debian-13", "node1"]);
        // The cluster's DNS is still to be had afterwards only if it has moved.
        lab.kubectl("drain cp1 --ignore-daemonsets");
        lab.kubectl("-n kube-system rollout status deployment/coredns");
        lab.control("stop", &["cp1"]);
        lab.wait_for("cp2", "kubectl get node cp1 | grep NotReady");

        lab.cluster_inventory(
            "[new_nodes.hosts.node1]\n[control_plane.hosts.cp2]\n[control_plane.hosts.cp3]",
        );
        lab.enlist("scaleup --yes").succeeds().says("198.18.0.2:6443").never_says("not checked");
        lab.on("cp3", "kubectl wait --for condition=Ready --timeout 0 node/node1");
    }
}

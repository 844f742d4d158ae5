//! What a new node learns from the cluster and from the reference node.

mod slow {
    use crate::support::{Lab, Ran};

    const SCALE_UP: &str = "scaleup --yes";

    /// Requires that the run has proven a node with every check. A check that is not made gives a
    /// warning, so the only ones allowed are about what was adopted or named.
    #[track_caller]
    fn fully_proven(ran: Ran) -> Ran {
        let is_about_adoption =
            |line: &&str| line.contains("also has") || line.contains("forwarder");
        let warnings = ran.stdout.lines().filter(|line| line.contains("warning:"));
        assert_eq!(warnings.filter(|line| !is_about_adoption(line)).count(), 0, "{ran}");
        ran.succeeds()
    }

    fn kubelet_flags(lab: &Lab, host: &str) -> String {
        lab.on(host, "tr '\\0' ' ' </proc/$(systemctl show -p MainPID --value kubelet)/cmdline")
    }

    fn edit_config_map(lab: &Lab, namespace: &str, name: &str, expression: &str) {
        lab.kubectl(&format!(
            "-n {namespace} get configmap {name} -o yaml | sed '{expression}' | kubectl replace -f -"
        ));
    }

    #[test]
    fn a_node_joins_despite_a_dead_cluster_info_and_gets_what_the_other_kubelets_need() {
        let lab = Lab::cluster(&["node1"]);
        let (cp1, node1) = (lab.address("cp1"), lab.address("node1"));
        lab.put(
            "cp1",
            "/etc/default/kubelet",
            format!("KUBELET_EXTRA_ARGS=--cloud-provider=external --node-ip={cp1} --provider-id=lab://cp1 --max-pods=77\n"),
        );
        lab.put(
            "cp1",
            "/etc/containerd/certs.d/quay.io/hosts.toml",
            "[host.'http://mirror.lab.test:5000']\nheader.authorization = 'Basic hunter2'\n",
        );
        lab.on(
            "cp1",
            "printf '[plugins.\"io.containerd.grpc.v1.cri\".registry]\\nconfig_path = \"/etc/containerd/certs.d\"\\n' >>/etc/containerd/config.toml
             echo '198.18.0.1 mirror.lab.test' >>/etc/hosts; systemctl restart kubelet",
        );
        edit_config_map(
            &lab,
            "kube-system",
            "kubelet-config",
            "s/^    cgroupDriver.*/&\\n    serverTLSBootstrap: true/",
        );
        edit_config_map(&lab, "kube-public", "cluster-info", "s/:6443/:6444/");

        // Another distribution's agent makes the host a node of its cluster, even while it is stopped.
        lab.put("node1", "/var/lib/rancher/k3s/agent/kubelet.kubeconfig", "");
        lab.enlist("plan").exits(1).says("another cluster, which runs k3s");
        lab.on("node1", "rm -r /var/lib/rancher");

        // As with Calico's default pool, first only the new host lies in the pods' range.
        let pod_range = |range: &str| {
            let expression = format!("s|podSubnet: .*|podSubnet: {range}|");
            edit_config_map(&lab, "kube-system", "kubeadm-config", &expression)
        };
        pod_range(&format!("{node1}/32"));
        lab.enlist("plan").exits(1).says("which the cluster keeps for pods or services");
        pod_range("198.18.0.0/16");

        // Another address for the kubelet would not help a kube-proxy that has the dead one.
        let kubeconfig = format!("clusters: [cluster: {{server: \"https://{cp1}:6444\"}}]");
        lab.kubectl(&format!(
            "-n kube-system create configmap kube-proxy --from-literal='kubeconfig.conf={kubeconfig}'"
        ));
        lab.enlist("plan").exits(1).says("kube-public/cluster-info").says("kube-system/kube-proxy");
        lab.kubectl("-n kube-system delete configmap kube-proxy");

        lab.enlist(
            "plan -e '{adopt_skip: [kubelet, mirrors], kubelet_serving_names: [other.test]}'",
        )
        .succeeds()
        .says("cp1 also has --cloud-provider=external")
        .says("mirrors or CAs for quay.io, which are not adopted")
        .says("other.test");
        lab.enlist("plan -e '{registries: [{name: quay.io, username: me, password: hunter2}]}'")
            .succeeds()
            .says("give the kubelet --cloud-provider=external")
            .never_says("pull from quay.io")
            .never_says("hunter2");
        lab.enlist("plan -vvv --format json").succeeds().never_says("hunter2");
        lab.enlist("plan --out saved.plan")
            .succeeds()
            .says("So do those of existing nodes")
            .says(&format!("kube-public/cluster-info names {cp1}:6444"))
            .says("give the kubelet --cloud-provider=external, as on cp1")
            .says("pull from quay.io through http://mirror.lab.test:5000")
            .says("cp1 has a login for mirror.lab.test:5000")
            .says("the kubelet of cp1 also has --max-pods=77;")
            .says("approve the kubelet's serving CSR")
            .never_says("lab://cp1");
        lab.bare(".", "apply --plan saved.plan --yes").succeeds();

        let flags = kubelet_flags(&lab, "node1");
        assert!(
            flags.contains("--cloud-provider=external")
                && flags.contains(&format!("--node-ip={node1}"))
        );
        assert!(!flags.contains("provider-id") && !flags.contains("max-pods"), "{flags}");
        lab.wait_for_taints();
        // A cloud controller looks only at the nodes that have this taint.
        let taints = lab.kubectl("get node node1 -o jsonpath='{.spec.taints[*].key}'");
        assert_eq!(taints, "node.cloudprovider.kubernetes.io/uninitialized");
        lab.run_pod_on("node1");
        assert_eq!(lab.kubectl("logs probe-node1"), "hello");
        lab.on("node1", "grep mirror.lab.test /etc/hosts /etc/containerd/certs.d/quay.io/hosts.toml -c | grep -c :1 | grep -x 2");
        lab.on("node1", "! grep -rs hunter2 /etc");
        lab.enlist(SCALE_UP).succeeds().never_says("serving CSR");

        lab.enlist("remove node1 --yes --force").succeeds();
        lab.on("node1", "! grep -rs mirror.lab.test /etc");
    }

    #[test]
    fn one_command_joins_and_proves_a_node_of_a_real_cluster() {
        let lab = Lab::real_cluster(&[], &["node1"]);
        fully_proven(lab.enlist(SCALE_UP)).never_says("also has").never_says("node-adopt");
        assert_eq!(lab.ready_nodes(), "cp1 node1");
    }

    #[test]
    fn one_command_joins_and_proves_a_node_of_a_kubespray_cluster_and_remove_undoes_it() {
        let options = ["--kubespray", "--local-balancer", "--endpoint-name", "lb.lab.test"];
        let lab = Lab::real_cluster(&options, &["node1", "node2"]);
        lab.join_by_hand(&["old1"]);
        let hosts_file = lab.on("node1", "cat /etc/hosts");

        lab.cluster_inventory("[nodes.hosts.old1]\n[new_nodes.hosts.node1]\n");
        lab.enlist("plan")
            .succeeds()
            .says("add `198.18.0.2 lb.lab.test` to /etc/hosts, as on old1")
            .says("write the CA to /etc/kubernetes/ssl/ca.crt")
            .says("copy the API load balancer at 127.0.0.1:6443 from old1");
        fully_proven(lab.enlist(SCALE_UP));
        lab.on("node1", "grep 'server: https://localhost:6443' /etc/kubernetes/kubelet.conf");
        lab.kubectl("-n kube-system wait --for=condition=Ready pod/nginx-proxy-node1");

        // With no worker in the inventory, there is no balancer to copy.
        lab.cluster_inventory("[new_nodes.hosts.node2]\n");
        fully_proven(lab.enlist(SCALE_UP)).says("gets a forwarder to lb.lab.test:6443");
        assert_eq!(lab.ready_nodes(), "cp1 node1 node2 old1");

        lab.cluster_inventory("[nodes]\nhosts = ['old1', 'node1', 'node2']\n");
        lab.enlist("plan --existing --limit node1 --detailed-exitcode").succeeds();
        lab.enlist("remove node1 node2 --yes").succeeds();
        assert_eq!(lab.on("node1", "cat /etc/hosts"), hosts_file);
        for host in ["node1", "node2"] {
            let adopted =
                "/etc/nginx /etc/kubernetes /etc/systemd/system/kube-api-forwarder.service";
            assert_eq!(lab.on(host, &format!("find {adopted} 2>/dev/null || :")), "", "{host}");
            lab.on(host, "! grep ':192B 00000000:0000 0A' /proc/net/tcp");
        }
    }

    #[test]
    fn a_script_adopts_the_balancer_too_and_a_reference_node_that_fails_only_warns() {
        let lab = Lab::real_cluster(&["--kubespray"], &["node1"]);
        lab.join_by_hand(&["old1"]);
        let with_reference = |settings: &str| {
            lab.cluster_inventory(&format!(
                "[nodes.hosts.old1]\n{settings}\n[new_nodes.hosts.node1]\n"
            ))
        };
        let is_blank = || lab.on("node1", "test ! -e /etc/nginx && test ! -e /etc/kubernetes/ssl");

        with_reference("ansible_user = 'asker'");
        lab.enlist("plan").succeeds().says("old1 was read without root").says("gets a forwarder");
        with_reference("ansible_port = 23");
        lab.enlist("plan").succeeds().says("cp1 was read instead").says("gets a forwarder");

        with_reference("");
        let before = lab.on("old1", "ls -lR --full-time /etc");
        lab.enlist("scaleup --prepare-only --yes").succeeds().says("copy the API load balancer");
        assert_eq!(lab.on("old1", "ls -lR --full-time /etc"), before);
        lab.enlist("clear node1 --yes").succeeds();
        is_blank();

        lab.cluster_inventory("[new_nodes.hosts.node1]\n");
        lab.enlist("script node1 --out join.sh --check").succeeds().says("gets a forwarder");
        with_reference("");
        lab.enlist("script node1 --out join.sh --yes").succeeds();
        lab.put("node1", "/run/join.sh", std::fs::read(lab.path("join.sh")).unwrap());
        lab.on("node1", "sh /run/join.sh install");
        lab.kubectl("wait node/node1 --for condition=Ready --timeout 120s");
        lab.on("node1", "grep 'server: https://localhost:6443' /etc/kubernetes/kubelet.conf");
        lab.on("node1", "sh /run/join.sh clear");
        is_blank();
    }

    #[test]
    fn one_command_joins_and_proves_a_node_of_a_dual_stack_cluster_and_remove_undoes_it() {
        const FORWARDING: &str = "cat /proc/sys/net/ipv6/conf/all/forwarding";
        let lab = Lab::real_cluster(&["--dual-stack"], &["node1"]);
        assert_eq!(lab.on("node1", FORWARDING), "0");
        lab.on("node1", "ip address add fd00:198:18::99/64 dev eth0 nodad");
        lab.enlist("plan -e node_ip6=fd00:198:18::99").succeeds().says(",fd00:198:18::99,");
        lab.on("node1", "ip address del fd00:198:18::99/64 dev eth0");

        fully_proven(lab.enlist(SCALE_UP));
        let addresses = r#"{.status.addresses[?(@.type=="InternalIP")].address}"#;
        let addresses = lab.kubectl(&format!("get node node1 -o jsonpath='{addresses}'"));
        assert!(
            addresses.starts_with(&format!("{} fd00:198:18::", lab.address("node1"))),
            "{addresses}"
        );
        assert_eq!(lab.on("node1", FORWARDING), "1");

        lab.enlist("remove node1 --yes").succeeds();
        assert_eq!(lab.on("node1", FORWARDING), "0");
    }
}

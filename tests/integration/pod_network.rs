//! The proof and the firewall's rules for pods, on clusters with kube-proxy and CoreDNS.

mod slow {
    use crate::doctor::finds;
    use crate::firewall::install;
    use crate::proof::{proof, taints};
    use crate::support::Lab;

    const SCALE_UP: &str = "scaleup --yes --format json";
    const EVERY_CHECK: &str = "passed: pod start, DNS, pod to pod, logs, inbound, Service";

    /// Makes the cluster look as if it ran Calico with IP in IP, without a pod of it.
    fn pretend_calico(lab: &Lab) {
        lab.define("crd.projectcalico.org/v1", "IPPool", "Cluster");
        lab.create(&serde_json::json!({
            "apiVersion": "crd.projectcalico.org/v1",
            "kind": "IPPool",
            "metadata": { "name": "default" },
            "spec": { "cidr": "10.244.0.0/16", "ipipMode": "Always" },
        }));
        let nowhere = serde_json::json!({ "nodeSelector": { "none": "none" } });
        lab.workload("DaemonSet", "calico-node", "sleep 3600", nowhere);
    }

    /// `rules` lists the firewall's live and saved rules, and `wanted` has parts of that listing.
    fn pods_get_through(package: &str, start: &str, reload: &str, rules: &str, wanted: &[&str]) {
        let lab = Lab::real_cluster(&[], &["node1"]);
        pretend_calico(&lab);
        install(&lab, "node1", package);
        lab.on("node1", start);
        let before = lab.on("node1", rules);

        let closed =
            lab.enlist(&format!("{SCALE_UP} -e '{{node_pod_subnets: []}}' -e probe_patience=5"));
        let error = proof(&closed.exits(1), "node1", "error");
        assert!(error.contains("inbound: kube-system/coredns-"), "{error}");
        assert!(error.contains(&format!("{package} does not forward")), "{error}");
        assert_eq!(taints(&lab, "node1"), "enlist/unproven");
        finds(&lab, "node1", &["firewall-drops-pods", "node-unproven"])
            .says(package)
            .says("10.244.0.0/16");
        lab.enlist("remove node1 --yes").succeeds();

        lab.enlist(&format!("{SCALE_UP} --prepare-only")).succeeds();
        assert_ne!(lab.on("node1", rules), before);
        lab.enlist("clear node1 --yes").succeeds();
        lab.enlist("plan").succeeds().says("the traffic of 10.244.0.0/16 and IP in IP");
        assert_eq!(lab.on("node1", rules), before);
        lab.enlist(SCALE_UP).succeeds().says(EVERY_CHECK);
        lab.on("node1", reload);
        let listed = lab.on("node1", rules);
        assert!(wanted.iter().all(|part| listed.contains(part)), "{listed}");
        finds(&lab, "node1", &[]);

        // With no pod on the control plane, the connection comes from its own address.
        lab.kubectl("cordon cp1; kubectl -n kube-system delete pod -l k8s-app=kube-dns");
        lab.kubectl("-n kube-system rollout status deployment/coredns --timeout 120s");
        lab.kubectl("taint node node1 enlist/unproven:NoSchedule");
        lab.enlist(SCALE_UP).succeeds().says("passed: pod start, DNS, logs, inbound, Service");

        lab.kubectl("uncordon cp1");
        lab.enlist("remove node1 --yes").succeeds();
        assert_eq!(lab.on("node1", rules), before);
    }

    #[test]
    fn firewalld_fails_the_proof_until_it_lets_the_pods_through() {
        pods_get_through(
            "firewalld",
            "systemctl restart firewalld; firewall-cmd --state",
            "firewall-cmd --reload",
            "{ firewall-cmd --list-all-zones; firewall-cmd --permanent --list-all-zones
            firewall-cmd --permanent --list-all-policies; firewall-cmd --list-all-policies | grep 10.244 || :; } | sed 's/ (active)//'",
            &["sources: 10.244.0.0/16", "10256/tcp", "protocols: 4", "enlist-forward"],
        );
    }

    #[test]
    fn ufw_fails_the_proof_until_it_lets_the_pods_through() {
        pods_get_through(
            "ufw",
            "ufw allow 22/tcp; ufw --force enable",
            // ufw writes its file afresh for any change, from the rules that it understands.
            "ufw allow 7/tcp; ufw delete allow 7/tcp; ufw reload",
            "ufw status; iptables -S | grep -e '-A ufw-before-input' -e '-A ufw-user'; cat /etc/ufw/before.rules",
            &["ALLOW FWD   10.244.0.0/16", "10256/tcp", "-p 4 -j ACCEPT"],
        );
    }

    #[test]
    fn both_families_are_proven_and_each_fault_has_its_cause() {
        let lab = Lab::real_cluster(&["--dual-stack"], &["node1"]);
        lab.enlist("plan").succeeds().says("with an IPv6 Service");
        let joined = lab.enlist(SCALE_UP).succeeds().never_says("was not made");
        joined.says(&format!("{EVERY_CHECK}, over IPv4 and IPv6"));

        let with_rule = |program: &str, rule: &str| {
            lab.kubectl("taint node node1 enlist/unproven:NoSchedule --overwrite");
            lab.on("node1", &format!("{program} -I {rule}"));
            let ran = lab.enlist(&format!("{SCALE_UP} -e probe_patience=8")).exits(1);
            lab.on("node1", &format!("{program} -D {rule}"));
            proof(&ran, "node1", "error")
        };
        let error = with_rule("ip6tables", "FORWARD -i eth0 -m conntrack --ctstate NEW -j REJECT");
        assert!(
            error.contains("IPv6 inbound: ") && error.contains("ip6tables does not forward"),
            "{error}"
        );
        assert!(!error.contains("pod to pod") && !error.contains("Service"), "{error}");
        let error = with_rule("ip6tables -t raw", "PREROUTING -d fd00:10:96::/112 -j DROP");
        assert!(
            error.contains("IPv6 Service: a pod cannot reach the Service kube-system/"),
            "{error}"
        );
        let error = with_rule("iptables -t raw", "PREROUTING -d 10.96.0.1 -j DROP");
        assert!(error.contains("IPv4 Service: ") && !error.contains("DNS"), "{error}");

        let probes =
            "get pods,services,endpointslices -A -l app.kubernetes.io/name=enlist-probe -o name";
        assert_eq!(lab.kubectl(probes), "");
    }
}

//! Prove, then release; the endpoint's test; and the warnings of what differs.

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::support::{Lab, Ran};

const SCALE_UP: &str = "scaleup --yes --format json";
const PROVE: &str = "Prove the node and release it";
const DNS_ADDRESS: &str = "10.96.0.10";
const API_NAME: &str = "kubernetes.default.svc.cluster.local";

/// The cluster's DNS Service, with the tower's dnsmasq behind it.
fn serve_dns(lab: &Lab) {
    lab.control("tower", &["tower"]);
    lab.on("tower", &format!(
        "iptables -F; ip address add {DNS_ADDRESS}/32 dev eth0; sed -i /^local-service/d /etc/dnsmasq.d/*
        printf '%s\\n' host-record={API_NAME},10.96.0.1 local=/cluster.local/ interface=eth0 >>/etc/dnsmasq.d/lab.conf
        systemctl restart dnsmasq"
    ));
    let metadata = json!({ "namespace": "kube-system", "name": "kube-dns" });
    let ports = json!([{ "name": "dns", "port": 53, "protocol": "UDP" }]);
    let spec = json!({ "clusterIP": DNS_ADDRESS, "ports": ports });
    lab.create(
        &json!({ "apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec }),
    );
    let subsets = json!([{ "addresses": [{ "ip": lab.address("tower") }], "ports": ports }]);
    lab.create(&json!({ "apiVersion": "v1", "kind": "Endpoints", "metadata": metadata, "subsets": subsets }),
    );
}

pub fn taints(lab: &Lab, node: &str) -> String {
    lab.wait_for_taints();
    lab.kubectl(&format!("get node {node} -o jsonpath='{{.spec.taints[*].key}}'"))
}

fn probe_pods(lab: &Lab) -> String {
    lab.kubectl("get pods -A -l app.kubernetes.io/name=enlist-probe -o name")
}

pub fn proof(ran: &Ran, host: &str, field: &str) -> String {
    ran.task(PROVE, host)["items"][0][field].to_string()
}

#[test]
fn a_ready_node_gets_no_work_until_each_check_passes() {
    let lab = Lab::cluster(&["node1"]);
    serve_dns(&lab);
    lab.cluster_inventory("probe_patience = 1\n[new_nodes.hosts.node1]");
    lab.kubectl("label namespace kube-system pod-security.kubernetes.io/enforce=restricted");
    let anywhere = json!([{ "operator": "Exists" }]);
    lab.workload("Deployment", "peer", "httpd -f -p 8080", json!({ "nodeName": "cp1" }));
    lab.workload("Deployment", "work", "sleep 3600", json!({}));
    lab.workload("DaemonSet", "early", "sleep 3600", json!({ "tolerations": anywhere }));
    lab.workload("DaemonSet", "late", "sleep 3600", json!({}));
    let on_node = || {
        lab.kubectl("get pods --field-selector spec.nodeName=node1 -o jsonpath='{.items[*].metadata.labels.app}'")
    };
    // With no kube-proxy, a route leads to the Service's address.
    lab.on(
        "node1",
        &format!(
            "ip route add {DNS_ADDRESS} via {}; iptables -A FORWARD -p udp --dport 53 -j REJECT",
            lab.address("tower")
        ),
    );

    let plan = lab.enlist("plan --format json").succeeds();
    assert!(proof(&plan, "node1", "diffs").contains("probe pod in kube-system"));
    assert_eq!(probe_pods(&lab), "");

    let error = proof(&lab.enlist(SCALE_UP).exits(1), "node1", "error");
    assert!(
        error.contains(&format!("DNS: a pod cannot resolve {API_NAME} through {DNS_ADDRESS}")),
        "{error}"
    );
    assert!(!error.contains("pod to pod") && !error.contains("logs"), "{error}");
    assert_eq!(
        (lab.ready_nodes(), taints(&lab, "node1")),
        ("cp1 node1".into(), "enlist/unproven".into())
    );
    assert_eq!((on_node(), probe_pods(&lab)), ("early".into(), String::new()));
    lab.enlist("promote --yes")
        .succeeds()
        .says("node1 is not proven yet")
        .says("no host to promote");

    let run = lab.start(&format!("{SCALE_UP} -e probe_patience=600"));
    lab.wait_for("cp1", "kubectl -n kube-system get pod enlist-probe-node1");
    kill_process(Pid::from_child(&run), Signal::INT).unwrap();
    Ran::after(run).exits(130);
    assert_eq!(probe_pods(&lab), "");

    lab.on("node1", "iptables -F FORWARD; iptables -A FORWARD -p tcp -j REJECT");
    lab.on("cp1", "iptables -A OUTPUT -p tcp --dport 10250 -j REJECT");
    let error = proof(&lab.enlist(SCALE_UP).exits(1), "node1", "error");
    assert!(error.contains("pod to pod: a pod cannot reach default/peer-"), "{error}");
    assert!(error.contains("inbound: default/") && error.contains("on the way refuses"), "{error}");
    assert!(
        error.contains("logs: the API server cannot fetch") && !error.contains("DNS"),
        "{error}"
    );

    // A killed run leaves its pod, whose failure must not count against the next.
    let mut run = lab.start(SCALE_UP);
    lab.wait_for("cp1", "kubectl -n kube-system get pod enlist-probe-node1");
    run.kill().unwrap();
    run.wait().unwrap();
    lab.on("node1", "iptables -F FORWARD");
    lab.on("cp1", "iptables -F OUTPUT");
    lab.enlist("plan --out release.plan").succeeds();
    let mended = lab
        .bare(".", "apply --plan release.plan --yes --format json")
        .succeeds()
        .counts("node1", "changed=1");
    assert!(
        proof(&mended, "node1", "summary").contains("pod start, DNS, pod to pod, logs, inbound"),
        "{mended}"
    );
    assert_eq!((taints(&lab, "node1"), probe_pods(&lab)), (String::new(), String::new()));
    assert!(on_node().contains("late"));
    lab.kubectl("wait deployment/work --for condition=Available --timeout 120s");

    lab.on("node1", "iptables -A FORWARD -j REJECT");
    lab.enlist(SCALE_UP).succeeds().counts("node1", "changed=0");
    assert_eq!(taints(&lab, "node1"), "");
}

mod slow {
    use super::*;

    #[test]
    fn the_endpoint_is_tested_by_tls_and_a_node_that_is_down_is_only_a_note() {
        let lab = Lab::cluster(&["node1"]);
        lab.control("light", &["down"]);
        lab.control("stop", &["down"]);
        lab.cluster_inventory("[nodes.hosts.down]\n[new_nodes.hosts.node1]");
        lab.enlist(&format!("{SCALE_UP} --prepare-only"))
            .succeeds()
            .says("its MTU was not compared")
            .says("down: ");

        let control_plane = lab.address("cp1");
        let divert = |port: u16| {
            lab.on("node1", &format!(
            "iptables -t nat -F OUTPUT; iptables -t nat -A OUTPUT -p tcp --dport 6443 -j DNAT --to {control_plane}:{port}"
        ))
        };
        let rename = |from: &str, to: &str| {
            lab.kubectl(&format!("-n kube-public get configmap cluster-info -o yaml | sed s,//{from}:,//{to}:, | kubectl replace -f -"))
        };
        let test =
            || lab.apply("- { hosts: node1, gather_facts: false, tasks: [kube_endpoint: ] }");
        lab.on("node1", &format!("echo {control_plane} api.test >>/etc/hosts"));
        for program in ["kubeadm", "openssl"] {
            test().succeeds().says("has the cluster's certificate");
            // The kubelet's certificate is signed by itself, and sshd speaks no TLS.
            for (port, finding) in [
                (10250, "not signed by the cluster's CA"),
                (22, "does not complete a TLS handshake"),
                (9, "cannot reach the API server"),
            ] {
                divert(port);
                test().exits(1).says(finding);
            }
            divert(6443);
            rename(&control_plane, "api.test");
            test().exits(1).says("certificate lacks the name api.test");
            rename("api.test", &control_plane);
            if program == "kubeadm" {
                lab.on("node1", "mv /usr/bin/kubeadm /usr/bin/kubeadm.off; command -v openssl");
            }
        }
        lab.on("node1", "mv /usr/bin/kubeadm.off /usr/bin/kubeadm");
        divert(10250);
        lab.enlist(SCALE_UP).exits(1).says("this host cannot join").says("A proxy intercepts");

        divert(6443);
        lab.enlist(&format!("{SCALE_UP} --skip-proof"))
            .succeeds()
            .counts("node1", "changed=1")
            .never_says("enlist/unproven");
        lab.kubectl("taint node node1 enlist/unproven:NoSchedule");
        lab.enlist(&format!("{SCALE_UP} -e probe_image=localhost/typo:1"))
            .exits(1)
            .says("localhost/typo:1 cannot be pulled");
        lab.enlist(&format!("{SCALE_UP} --skip-proof"))
            .succeeds()
            .says("release the node unproven");
        assert!(!taints(&lab, "node1").contains("enlist"));
    }

    /// Puts an image into a host's containerd that has `/bin/sleep` and no shell.
    fn import_image_without_a_shell(lab: &Lab, host: &str) {
        lab.on(host, r#"cd "$(mktemp -d)"; mkdir bin; cp /bin/busybox bin/sleep; tar -cf layer.tar bin
        printf '{"os":"linux","architecture":"%s","config":{"Env":["PATH=/bin"]},"rootfs":{"type":"layers","diff_ids":["sha256:%s"]}}' \
            $(dpkg --print-architecture) $(sha256sum layer.tar | cut -c-64) >config.json
        echo '[{"Config":"config.json","Layers":["layer.tar"],"RepoTags":["localhost/bare:lab"]}]' >manifest.json
        tar -c layer.tar config.json manifest.json | ctr -n k8s.io images import -"#);
    }

    #[test]
    fn a_network_plugin_gets_past_the_taint_and_a_third_node_writes_nothing_on_the_others() {
        let lab = Lab::cluster(&["node1", "node2"]);
        // The plugin tolerates only a node that is not Ready, and node1 has no network until it has run.
        lab.on("node1", "mv /etc/cni/net.d/10-lab.conflist /etc/cni/net.d/off");
        let tolerations = json!([{ "key": "node.kubernetes.io/not-ready", "operator": "Exists" }]);
        lab.workload(
            "DaemonSet",
            "net",
            "sleep 3600",
            json!({ "hostNetwork": true, "tolerations": tolerations }),
        );
        lab.workload("DaemonSet",
            "broken",
            "exit 1",
            json!({ "nodeSelector": { "broken": "yes" }, "readinessGates": [{ "conditionType": "never" }] }),
        );
        lab.workload("Deployment", "work", "httpd -f -p 8080", json!({}));
        lab.cluster_inventory("[new_nodes.hosts.node1]\nprobe_image = 'localhost/bare:lab'\nnode_labels = { broken = 'yes' }");

        lab.enlist("plan").succeeds().says("cordon the node until it is proven, since default/net");
        let run = lab.start(SCALE_UP);
        lab.wait_for("cp1", "kubectl get pods -l app=net | grep Running");
        import_image_without_a_shell(&lab, "node1");
        lab.on("node1", "mv /etc/cni/net.d/off /etc/cni/net.d/10-lab.conflist");
        lab.wait_for("cp1", "kubectl get node node1 | grep -w Ready,SchedulingDisabled");
        kill_process(Pid::from_child(&run), Signal::INT).unwrap();
        Ran::after(run).exits(130);
        lab.enlist(&format!("{SCALE_UP} -e node_ready_timeout=3"))
            .exits(1)
            .says("the DaemonSet default/broken does not run here")
            .says("stays tainted");
        assert_eq!(lab.kubectl("get pods -l app=work -o jsonpath={.items[*].spec.nodeName}"), "");

        lab.kubectl("delete daemonset broken");
        lab.workload("Deployment", "peer", "httpd -f -p 8080", json!({ "nodeName": "cp1" }));
        lab.kubectl("wait deployment/peer --for condition=Available --timeout 120s");
        let warnings = proof(&lab.enlist(SCALE_UP).succeeds(), "node1", "warnings");
        assert!(
            warnings.contains("DNS check was not made: the cluster has no DNS Service"),
            "{warnings}"
        );
        assert!(warnings.contains("Service check was not made: an existing node"), "{warnings}");
        assert!(!warnings.contains("pod to pod"), "{warnings}");
        lab.kubectl("wait deployment/work --for condition=Available --timeout 120s");
        assert_eq!(lab.ready_nodes(), "cp1 node1");

        lab.cluster_inventory(
            "[nodes]\nhosts = ['node1', 'never0[001:999].test']\n[new_nodes.hosts.node2]",
        );
        lab.on("node2", "ip link set eth0 mtu 1400; sed -i 's/^PRETTY_NAME=.*/PRETTY_NAME=Other/' /usr/lib/os-release");
        let written = || {
            let listings = ["cp1", "node1"].map(|host| lab.changes(host)).concat();
            listings.lines().filter(|line| !line.contains("etcd")).collect::<Vec<_>>().join("\n")
        };
        lab.wait_for_probe_to_go("node1");
        let before = written();
        let third = lab.enlist(SCALE_UP).succeeds().never_says("never0");
        assert!(proof(&third, "node2", "summary").contains("pod to pod"), "{third}");
        third
            .says("its MTU is 1400 on eth0, and that of node1 is 1500")
            .says("its OS is Other, and the nodes have Debian")
            .never_says("its kernel is")
            .never_says("its containerd is");
        assert_eq!(written(), before);
    }

    #[test]
    fn with_kube_proxy_the_probe_reaches_dns_through_its_service() {
        let lab = Lab::new();
        lab.control("cluster", &["--stock-kubelet", "cp1"]);
        serve_dns(&lab);
        lab.on("tower", &format!("ip address del {DNS_ADDRESS}/32 dev eth0"));
        lab.control("vm", &["vm1"]);
        // Without ca-certificates, whose set-up takes minutes under emulation.
        lab.cluster_inventory(
            "[new_nodes.hosts.vm1]\ncontainerd_settings = {}\nrequired_packages = ['conntrack']\nnode_ready_timeout = 900",
        );
        let scale_up = |patience: u32| {
            lab.enlist(&format!("{SCALE_UP} --gather-timeout 300 -e probe_patience={patience}"))
        };
        scale_up(1).exits(1).says(&format!("cannot resolve {API_NAME} through {DNS_ADDRESS}"));

        let copy = "ssh -F lab/ssh_config vm1 'cat >/usr/local/bin/kube-proxy' <lab/parts/binaries/kube-proxy
            ssh -F lab/ssh_config cp1 cat /etc/kubernetes/admin.conf | ssh -F lab/ssh_config vm1 'cat >/run/proxy.conf'";
        Ran::of(lab.controller("sh").args(["-ec", copy])).succeeds();
        lab.on("vm1", "chmod +x /usr/local/bin/kube-proxy; systemd-run kube-proxy --kubeconfig /run/proxy.conf");
        let released = scale_up(300).succeeds();
        assert!(proof(&released, "vm1", "summary").contains("pod start, DNS, logs"), "{released}");
        assert_eq!(taints(&lab, "vm1"), "");
    }
}

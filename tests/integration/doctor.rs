//! `enlist doctor`: each rule with its fault, and silence without it.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::{Lab, Ran};

/// Waits until the doctor finds these rules and no other, since a fault takes a moment to show.
#[track_caller]
pub fn finds(lab: &Lab, arguments: &str, rules: &[&str]) -> Ran {
    let (start, wanted) = (Instant::now(), BTreeSet::from_iter(rules.iter().copied()));
    loop {
        let ran = lab.enlist(&format!("doctor {arguments} --format json"));
        let document = ran.json();
        let findings = document["findings"].as_array().unwrap_or_else(|| panic!("{ran}"));
        if findings.iter().map(|it| it["rule"].as_str().unwrap()).collect::<BTreeSet<_>>() == wanted
        {
            assert!(findings.iter().all(|it| it["evidence"] != "" && it["cure"] != ""), "{ran}");
            return ran.exits(i32::from(!rules.is_empty()));
        }
        assert!(start.elapsed() < Duration::from_secs(180), "not {rules:?}: {ran}");
        std::thread::sleep(Duration::from_secs(1));
    }
}

fn pod(lab: &Lab, name: &str, container: Value, mut spec: Value) {
    let (namespace, name) = name.split_once('/').unwrap_or(("default", name));
    let mut main =
        json!({ "name": "main", "image": "localhost/busybox:lab", "command": ["sleep", "3600"] });
    main.as_object_mut().unwrap().extend(container.as_object().unwrap().clone());
    (spec["containers"], spec["terminationGracePeriodSeconds"]) = (json!([main]), 0.into());
    let metadata = json!({ "namespace": namespace, "name": name, "labels": { "app": name } });
    lab.create(&json!({ "apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec }));
}

fn running(command: &str) -> Value {
    json!({ "command": ["sh", "-c", command] })
}

#[test]
fn pods_that_do_not_run_get_their_causes() {
    let lab = Lab::single_node();
    pod(
        &lab,
        "fine",
        running("echo missing credentials are no fault while it runs; sleep 3600"),
        json!({}),
    );
    lab.kubectl("wait pod/fine --for condition=Ready --timeout 120s");
    lab.enlist("doctor").succeeds().says("Found no fault.");

    let term = json!({ "topologyKey": "kubernetes.io/hostname", "labelSelector": { "matchLabels": { "app": "fine" } } });
    let apart =
        json!({ "podAntiAffinity": { "requiredDuringSchedulingIgnoredDuringExecution": [term] } });
    pod(&lab, "apart", json!({}), json!({ "affinity": apart }));
    pod(&lab, "greedy", json!({ "resources": { "requests": { "cpu": "999" } } }), json!({}));
    pod(&lab, "picky", json!({}), json!({ "nodeSelector": { "disk": "fast" } }));
    pod(
        &lab,
        "claims",
        json!({}),
        json!({ "volumes": [{ "name": "v", "persistentVolumeClaim": { "claimName": "none" } }] }),
    );
    pod(
        &lab,
        "cloud",
        running("echo 'NoCredentialProviders: no valid providers in chain'; exit 1"),
        json!({}),
    );
    lab.on("cp1", "iptables -A FORWARD -d 10.96.0.1 -j REJECT");
    pod(&lab, "client", running("nc -w 5 $KUBERNETES_SERVICE_HOST 443"), json!({}));
    pod(&lab, "crash", running("printf 'panic: \\033[2J boom\\n'; exit 2"), json!({}));
    pod(&lab, "remote", json!({ "image": "registry.lab.test/app:1" }), json!({}));
    pod(
        &lab,
        "absent",
        json!({ "image": "localhost/none:1", "imagePullPolicy": "Never" }),
        json!({}),
    );
    let waiting = ["anti-affinity", "nodes-full", "no-node-selected", "not-scheduled"];
    let placed = ["cloud-credentials", "api-unreachable", "crash-loop", "pull-dns", "pull-failed"];
    finds(&lab, "", &[&waiting[..], &placed].concat());
    finds(&lab, "cp1", &placed);
    finds(&lab, "--namespace kube-system", &[]);
    lab.enlist("doctor")
        .exits(1)
        .says("pod default/remote on cp1: ")
        .says("Fix: Open port 53")
        .never_says("\x1b[2J");
    lab.enlist("doctor cp2").exits(2).says("neither the inventory nor the cluster").says("cp1");
    lab.kubectl("delete pods -l app!=fine");

    lab.kubectl("taint node cp1 own=yes:NoSchedule");
    pod(&lab, "plain", json!({}), json!({}));
    finds(&lab, "", &["nodes-tainted"]);
    lab.kubectl("delete pod plain; kubectl cordon cp1; kubectl taint node cp1 own-");
    pod(&lab, "plain", json!({}), json!({}));
    finds(&lab, "", &["nodes-cordoned"]);
    lab.on("cp1", "mv /opt/cni/bin/bridge /opt/cni/; kubectl uncordon cp1");
    finds(&lab, "", &["cni-down", "cni-program-missing"]);
    lab.on("cp1", "mv /opt/cni/bridge /opt/cni/bin/; kubectl delete pod plain");
    finds(&lab, "", &[]);
}

mod slow {
    use super::*;
    use crate::addons::{package_chart, release};

    fn webhook(lab: &Lab, name: &str, service: &str, selector: Value) {
        let service = json!({ "namespace": "default", "name": service, "port": 8080 });
        let hook = json!({
            "name": format!("{name}.example.test"), "clientConfig": { "service": service }, "namespaceSelector": selector,
            "sideEffects": "None", "failurePolicy": "Ignore", "admissionReviewVersions": ["v1"],
        });
        let kind = "MutatingWebhookConfiguration";
        lab.create(&json!({ "apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": { "name": name }, "webhooks": [hook] }));
    }

    fn api_service(lab: &Lab, group: &str) {
        let service = json!({ "namespace": "kube-system", "name": "none" });
        let spec = json!({ "group": group, "version": "v1beta1", "groupPriorityMinimum": 1, "versionPriority": 1, "service": service });
        let metadata = json!({ "name": format!("v1beta1.{group}") });
        lab.create(&json!({ "apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": metadata, "spec": spec }));
    }

    #[test]
    fn add_ons_and_the_api_s_extensions_get_their_causes() {
        let lab = Lab::single_node();
        lab.control("tool", &["cp1", "helm3"]);
        package_chart(&lab, "1.0.0");
        lab.define("example.test/v1", "Widget", "Namespaced");
        let object = |api: &str, kind: &str| json!({ "apiVersion": api, "kind": kind, "metadata": { "name": "own" } });
        let install = |name: &str, more: Value| {
            lab.apply(&release(
                &json!({ "name": name, "src": "app-1.0.0.tgz", "values": { "more": more } }),
            ))
        };
        install("one", json!([object("example.test/v1", "Widget"), object("v1", "ConfigMap")]))
            .succeeds();
        pod(&lab, "hook", running("httpd -f -p 8080"), json!({}));
        lab.kubectl("expose pod hook --port 8080; kubectl wait pod/hook --for condition=Ready --timeout 120s");
        webhook(&lab, "fine", "hook", json!({}));
        finds(&lab, "", &[]);

        lab.kubectl("delete crd widgets.example.test; kubectl delete configmap own; kubectl create configmap own");
        install("two", json!([object("v1", "Service")])).exits(1);
        finds(&lab, "", &["removed-api", "other-owner", "release-failed"]);
        lab.kubectl("delete secrets -l owner=helm");

        webhook(&lab, "gone", "none", json!({}));
        lab.on("cp1", "iptables -A OUTPUT -p tcp --dport 8080 -j DROP");
        api_service(&lab, "metrics.k8s.io");
        api_service(&lab, "other.test");
        finds(
            &lab,
            "",
            &["webhook-no-pods", "webhook-unreachable", "metrics-down", "api-service-down"],
        );
        lab.on("cp1", "iptables -F OUTPUT; kubectl delete mutatingwebhookconfiguration gone");
        lab.kubectl("delete apiservice v1beta1.metrics.k8s.io v1beta1.other.test");

        webhook(
            &lab,
            "dns",
            "hook",
            json!({ "matchLabels": { "node-local-dns-injection": "enabled" } }),
        );
        finds(&lab, "", &["local-dns-label"]);
        lab.kubectl("label namespace default node-local-dns-injection=enabled; kubectl create namespace plain");
        finds(&lab, "", &[]);
        finds(&lab, "-n plain", &["local-dns-label"]);
        lab.kubectl("label namespace kube-system node-local-dns-injection=enabled");
        pod(&lab, "on-host", json!({}), json!({ "hostNetwork": true }));
        finds(&lab, "", &["local-dns-system", "local-dns-policy"]);
    }

    #[test]
    fn a_stopped_runtime_a_full_disk_a_stranger_and_a_host_with_no_route_are_named() {
        let lab = Lab::single_node();
        lab.control("full", &["other"]);
        lab.cluster_inventory("[new_nodes.hosts.other]");
        finds(&lab, "", &[]);

        lab.on("other", "iptables -A OUTPUT -p tcp --dport 6443 -j REJECT");
        finds(&lab, "", &["api-no-route"]).says("cannot reach the API server at");
        lab.cluster_inventory("[nodes]\nhosts = ['cp1', 'other']");
        finds(&lab, "", &["not-a-member"]).says("node other").never_says("node cp1");

        lab.cluster_inventory("[nodes.hosts.cp1]");
        lab.on("cp1", "systemctl stop containerd");
        // The Node stays Ready for most of a minute, so this must not wait for it.
        lab.enlist("doctor").exits(1).says("containerd.service is not running");
        assert!(
            lab.enlist("doctor --format json").stdout.contains(&json!("runtime-down").to_string())
        );
        lab.on("cp1", "systemctl start containerd");
        finds(&lab, "", &[]);

        lab.on(
            "cp1",
            "iptables -I INPUT -p tcp --dport 10250 -j REJECT; systemctl disable kubelet
            kubectl taint node cp1 enlist/unproven:NoSchedule",
        );
        finds(&lab, "", &["kubelet-unreachable", "unit-disabled", "node-unproven"]);
        lab.on("cp1", "iptables -D INPUT 1; systemctl enable kubelet; kubectl taint node cp1 enlist/unproven-");

        lab.cluster_inventory("[new_nodes.hosts.other]");
        lab.on("other", "iptables -F OUTPUT; mount -t tmpfs -o size=4m tmpfs /var/lib/containerd");
        finds(&lab, "", &[]);
        lab.on("other", "! cat /dev/zero >/var/lib/containerd/blob");
        finds(&lab, "", &["disk-full"]).says("/var/lib/containerd has 0 MiB of 4 MiB free");
    }

    #[test]
    fn nodes_get_their_causes_and_a_failed_scale_up_prints_its_own() {
        let lab = Lab::cluster(&["node1"]);
        lab.control("tower", &["tower"]);
        lab.control("full", &["--crashing-kubelet", "node2"]);
        lab.control("light", &["crowded"]);
        lab.cluster_inventory("[dns.hosts.tower]\n[new_nodes]\nhosts = ['node1', 'node2']");
        let failed = lab.enlist("scaleup --yes --format json").exits(1).counts("node1", "failed=0");
        let diagnosis = &failed.json()["diagnosis"];
        let is_down = |it: &&serde_json::Value| it["rule"] == "kubelet-down";
        let finding = diagnosis.as_array().unwrap().iter().find(is_down).unwrap();
        assert_eq!(finding["subject"], "node node2");
        for format in ["text", "markdown", "html"] {
            let shown = lab.offline(&format!("show --format {format}"));
            shown.succeeds().says("Diagnosis").says("The kubelet does not run.");
        }
        lab.control("stop", &["node2"]);
        lab.enlist("doctor node2").exits(4).says("in what could be examined");
        lab.cluster_inventory("[dns.hosts.tower]\n[nodes]\nhosts = ['node1', 'crowded']");
        finds(&lab, "", &["not-a-member"]);

        lab.on("crowded", "mount -t tmpfs tmpfs /mnt; mount --make-private /mnt; for n in $(seq 14); do mkdir /mnt/$n; mount --rbind /mnt /mnt/$n; done");
        // A clock of the lab cannot be set.
        lab.put(
            "crowded",
            "/usr/local/bin/date",
            "#!/bin/sh\nexec /bin/date -d '+10 min' \"$@\"\n",
        );
        lab.on("crowded", "chmod +x /usr/local/bin/date");
        finds(&lab, "crowded", &["many-mounts", "clock-drift", "not-a-member"]);
        lab.control("stop", &["crowded"]);
        lab.cluster_inventory("[dns.hosts.tower]\n[nodes.hosts.node1]");

        lab.on("tower", "iptables -I INPUT -p tcp --dport 53 -j REJECT");
        lab.on("node1", "echo server=198.18.255.9 >/etc/dnsmasq.d/origin-upstream-dns.conf; echo enable-dbus >/etc/dnsmasq.d/bus.conf
            mv /usr/share/dbus-1/system.d/dnsmasq.conf /run/ || mv /etc/dbus-1/system.d/dnsmasq.conf /run/
            systemctl reload dbus; ! systemctl restart dnsmasq");
        finds(&lab, "node1", &["port-53-closed", "outside-upstream", "dnsmasq-dbus"]);
        lab.on("tower", "iptables -D INPUT 1");
        lab.on("node1", "rm /etc/dnsmasq.d/origin-upstream-dns.conf /etc/dnsmasq.d/bus.conf; systemctl restart dnsmasq");

        let request = lab.on("node1", "openssl req -new -newkey ed25519 -nodes -keyout /dev/null -subj /O=system:nodes/CN=system:node:node1 | base64 -w0");
        let spec = json!({ "request": request, "signerName": "kubernetes.io/kubelet-serving", "usages": ["server auth"] });
        lab.create(&json!({ "apiVersion": "certificates.k8s.io/v1", "kind": "CertificateSigningRequest", "metadata": { "name": "serving" }, "spec": spec }));
        lab.on("node1", "mv /etc/cni/net.d/10-lab.conflist /run/");
        finds(&lab, "node1", &["pending-csr", "node-not-ready"]);
        finds(&lab, "cp1 --cluster-only", &[]);
        lab.on("node1", "mv /run/10-lab.conflist /etc/cni/net.d/");
        lab.kubectl("certificate deny serving");
        finds(&lab, "", &[]);

        // The lab has no metrics server, so a kind of that name lists the measured nodes.
        lab.define("metrics.k8s.io/v1beta1", "Node", "Cluster");
        lab.create(&json!({ "apiVersion": "metrics.k8s.io/v1beta1", "kind": "Node", "metadata": { "name": "cp1" } }));
        finds(&lab, "", &["metrics-missing"]);
        let renew = |when: &str| {
            lab.kubectl(&format!(r#"-n kube-node-lease patch lease node1 --type merge -p "{{\"spec\": {{\"renewTime\": \"$(date -ud '{when}' +%FT%T.000000Z)\"}}}}""#))
        };
        lab.on("node1", "systemctl stop kubelet");
        renew("+10 min");
        finds(&lab, "", &["metrics-clock", "kubelet-down"]);
        lab.kubectl("delete crd nodes.metrics.k8s.io");
        renew("-10 min");
        finds(&lab, "--cluster-only", &["clock-drift"]);

        lab.kubectl("delete node node1");
        lab.on("node1", "systemctl stop containerd; systemctl start kubelet");
        finds(&lab, "", &["kubelet-runtime"]);
        lab.on("node1", "printf 'Filename Type Size Used Priority\\n/swap file 1024 0 -2\\n' >/run/swaps; mount --bind /run/swaps /proc/swaps
            systemctl start containerd; systemctl restart kubelet");
        finds(&lab, "", &["kubelet-swap"]);
    }
}

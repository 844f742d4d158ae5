//! The shipped scale-up, against a real control plane.

use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::support::{Lab, Ran, Transcript};

pub const SCALE_UP: &str = "scaleup --yes --format json";
pub const DEMO_INVENTORY: &str =
    concat!(include_str!("../lab/inventory-vars.toml"), include_str!("../lab/demo-inventory.toml"));

/// Each task's result on a host, by the task's number.
fn results(ran: &Ran, host: &str) -> Vec<(u64, Value)> {
    let tasks = ran.json()["tasks"].as_array().unwrap().clone();
    let result = |task: Value| Some((task["number"].as_u64()?, task["hosts"].get(host)?.clone()));
    tasks.into_iter().filter_map(result).collect()
}

/// An apply may find an expected change already made, as when a package starts its own service.
/// It makes no change that the plan lacked, and a definite one exactly as it was shown.
fn assert_apply_kept_to_plan(plan: &Ran, apply: &Ran, host: &str) {
    let (planned, applied) = (results(plan, host), results(apply, host));
    let numbers =
        |results: &[(u64, Value)]| results.iter().map(|(number, _)| *number).collect::<Vec<_>>();
    assert_eq!(numbers(&planned), numbers(&applied));
    for ((number, planned), (_, applied)) in planned.iter().zip(&applied) {
        let diffs = |result: &Value| result["items"][0]["diffs"].clone();
        if planned["certainty"] == "definite" {
            assert_eq!(
                (&planned["status"], diffs(planned)),
                (&applied["status"], diffs(applied)),
                "task {number}"
            );
        } else if applied["status"] == "changed" {
            assert_eq!(planned["status"], "changed", "task {number}");
        }
    }
}

/// Stands in front of a program on a host, and records each command line and what it is sent.
fn spy_on(lab: &Lab, host: &str, program: &str) {
    let real = format!("$(PATH=/usr/bin:/usr/local/bin command -v {program})");
    lab.on(host, &format!(
        r#"printf '%s\n' '#!/bin/sh' 'echo "$*" >>/run/argv' 'case "$*" in *create*secrets*) tee -a /run/sent | {real} "$@";; *) exec {real} "$@";; esac' \
           >/usr/local/sbin/{program}; chmod +x /usr/local/sbin/{program}"#
    ));
}

/// Makes `kubeadm join` create `/run/joining`, wait for `/run/go`, do its work, and end with `ending`.
pub fn hold_the_join(lab: &Lab, host: &str, ending: &str) {
    let wait = r#"[ "$1" = join ] || exec /usr/bin/kubeadm "$@"
        touch /run/joining; until [ -e /run/go ]; do sleep 0.1; done"#;
    let script = format!("#!/bin/sh\n{wait}; /usr/bin/kubeadm \"$@\"; {ending}");
    lab.on(host, &format!("cd /usr/local/sbin; echo '{script}' >kubeadm; chmod +x kubeadm"));
}

/// Leaves out the lab's versions, and what depends on the kernel that its hosts share.
pub fn transcript(lab: &Lab) -> Transcript {
    Transcript::new(lab)
        .filter(r"(Kubernetes |kube(?:let|adm)=|pause:|v(?=1\.\d\d))\d+(\.\d+)+", "${1}[VERSION]")
        .filter(r"\b(dnsmasq|chrony|containerd)=\S+", "$1")
        .filter(r"load \w+; |set net\.\S+ to 1; ", "")
        .filter(r"(?m)^ +net\.\S+: \w+ → 1\n", "")
}

fn assert_the_demos_plan_is_short(lab: &Lab) {
    lab.write("inventory.toml", DEMO_INVENTORY.replace("node[1:2]", r#"node1", "Node2"#));
    let plan = lab.enlist("plan").succeeds();
    assert!(plan.stdout.lines().count() <= 100, "{plan}");
    let mut transcript = transcript(lab);
    transcript.add("plan", &plan);
    transcript.assert_matches("the_demos_plan");
}

#[test]
fn blank_hosts_become_ready_nodes_as_the_plan_said() {
    let lab = Lab::cluster(&["node1", "Node2"]);
    lab.control("tower", &["tower"]);
    assert_the_demos_plan_is_short(&lab);
    lab.cluster_inventory(
        r#"ansible_user = "ops"
dns_test_name = "outside.example.test"
[dns.hosts.tower]
[new_nodes.hosts.node1]
node_labels = { "topology.kubernetes.io/zone" = "b", "node-role.kubernetes.io/worker" = "" }
[new_nodes.hosts.second]
ansible_host = "Node2"
node_taints = ["dedicated=gpu:NoSchedule"]
"#,
    );
    spy_on(&lab, "cp1", "kubectl");
    spy_on(&lab, "node1", "kubeadm");
    let written = || ["cp1", "tower", "node1", "Node2"].map(|host| lab.changes(host));
    // The control plane's own database is all that may change there.
    let on_control_plane = || {
        lab.changes("cp1")
            .lines()
            .filter(|line| !line.contains("etcd"))
            .collect::<Vec<_>>()
            .join("\n")
    };

    let (before, control_plane_before) = (written(), on_control_plane());
    let plan = lab
        .enlist("plan --out scaleup.plan --format json --detailed-exitcode")
        .exits(3)
        .counts("node1", "unknown=0 failed=0");
    assert_eq!(plan.task("Join the cluster", "node1")["status"], "changed");
    assert_eq!(written()[1..], before[1..]);
    assert_eq!(lab.join_tokens(), "");

    let reach = &plan.json()["reach"];
    assert_eq!(reach["existing_hosts"], serde_json::json!(["tower"]));
    assert!(reach["alerts"].as_array().unwrap().iter().all(|it| it["concern"] == "firewall"));
    assert!(reach["cluster"].to_string().contains("Join the cluster"));

    // The same cluster with one more CA to trust.
    let saved = "apply --plan scaleup.plan --yes --format json -v";
    let trust = |files: &str| {
        let authority = format!("$(cd /etc/kubernetes/pki; cat {files} | base64 -w0)");
        lab.kubectl(&format!(
            r#"--cache-dir /run/cache -n kube-public get cm cluster-info -o yaml | sed "s|authority-data: .*|authority-data: {authority}|" | kubectl --cache-dir /run/cache replace -f -"#
        ))
    };
    trust("ca.crt front-proxy-ca.crt");
    lab.enlist(saved).exits(2).says("Read the cluster").says("the cluster's CA");
    assert_eq!(written()[1..], before[1..]);
    trust("ca.crt");

    let run = lab.enlist("apply --plan scaleup.plan --yes").succeeds();
    let mut transcript = transcript(&lab);
    transcript.add("apply --plan scaleup.plan --yes", &run);
    transcript.assert_matches("a_scale_up");
    let apply = lab.offline("show --format json").succeeds();
    for host in ["node1", "second", "tower"] {
        assert_apply_kept_to_plan(&plan, &apply, host);
    }
    assert_eq!(on_control_plane(), control_plane_before);
    assert_eq!(lab.ready_nodes(), "cp1 node1 node2");
    assert_eq!(
        lab.kubectl(
            "get nodes -l topology.kubernetes.io/zone=b,node-role.kubernetes.io/worker -o name"
        ),
        "node/node1"
    );
    assert_eq!(
        lab.kubectl("get node node2 -o jsonpath='{.spec.taints[?(@.key==\"dedicated\")].value}'"),
        "gpu"
    );
    assert!(lab.on("node1", "getent hosts outside.example.test").starts_with("198.18.255.1"));
    lab.run_pod_on("node1");

    let sent = lab.on("cp1", "cat /run/sent");
    let token: Value = serde_json::from_str(&sent).expect("one token serves both hosts");
    let secret = token["stringData"]["token-secret"].as_str().unwrap();
    assert_eq!(lab.join_tokens(), "");
    let seconds = |host, command: &str| lab.on(host, command).parse::<i64>().unwrap();
    let made = seconds("cp1", "stat -c %Y /run/sent");
    let prepared = ["node1", "Node2"].map(|host| seconds(host, "stat -c %Z /usr/bin/kubeadm"));
    assert!(
        prepared.iter().any(|prepared| *prepared <= made),
        "the token is made only for the join"
    );
    let expires = seconds("cp1", &format!("date +%s -d {}", token["stringData"]["expiration"]));
    assert!(expires <= made + 15 * 60);
    run.never_says(secret);
    apply.never_says(secret);
    assert!(lab.on("node1", "cat /run/argv").contains("join --config"));
    for host in ["cp1", "node1"] {
        let traces = "/run/argv /run/enlist* /var/lib/enlist /etc/kubernetes /tmp /var/log";
        assert_eq!(lab.on(host, &format!("grep -rls {secret} {traces} || true")), "");
        assert!(!lab.on(host, "journalctl --no-pager").contains(secret));
    }

    ["node1", "Node2"].into_iter().for_each(|host| lab.wait_for_probe_to_go(host));
    let joined = written();
    let again = lab.enlist(SCALE_UP).succeeds();
    ["node1", "second", "tower"]
        .into_iter()
        .fold(again, |again, host| again.counts(host, "changed=0"));
    assert_eq!(written()[1..], joined[1..]);

    lab.enlist("clear tower --yes").succeeds().says("port 53 rule");
    lab.on("node1", "getent hosts outside.example.test");
    lab.on("tower", "grep -e '--dport 53' /etc/iptables/rules.v4");
}

#[test]
fn preflight_reports_every_finding_at_once_and_changes_nothing() {
    let lab = Lab::cluster(&["twin1", "twin2", "clone", "foreign"]);
    lab.control("light", &["bare"]);
    lab.cluster_inventory(
        "[new_nodes]\nhosts = { twin1 = {}, twin2 = { node_name = 'TWIN1' }, foreign = {}, bare = { ansible_user = 'guest' }, \
         clone = { node_name = 'cp1', min_free_mib = 999999999 } }",
    );
    lab.on(
        "clone",
        &format!(
            "echo {} >/run/id; mount --bind /run/id /etc/machine-id",
            lab.on("cp1", "cat /etc/machine-id")
        ),
    );
    lab.on("twin2", "iptables -A OUTPUT -p tcp --dport 6443 -j REJECT");
    // The clock is the machine's own, so a `date` that is an hour ahead stands in for it.
    lab.on("twin2", r#"printf '#!/bin/sh\nexec /bin/date -d "+1 hour" "$@"\n' >/usr/local/bin/date; chmod +x /usr/local/bin/date"#);
    lab.on(
        "twin2",
        "printf 'Filename Type\\n/swap file\\n' >/run/swaps; mount --bind /run/swaps /proc/swaps",
    );
    lab.on(
        "foreign",
        "mkdir -p /etc/kubernetes/pki; cd /etc/kubernetes; touch kubelet.conf
         printf -- '-----BEGIN CERTIFICATE-----\\nAAAA\\n-----END CERTIFICATE-----\\n' >pki/ca.crt",
    );
    let written = || ["twin1", "twin2", "clone", "foreign", "bare"].map(|host| lab.changes(host));

    let before = written();
    let ran = lab
        .enlist(&format!("{SCALE_UP} -e disable_swap=false"))
        .exits(1)
        .says("cannot become root");
    for (host, findings) in [
        ("twin1", &["also that of the new host twin2"][..]),
        (
            "twin2",
            &[
                "also that of the new host twin1",
                "cannot reach the API server",
                "s ahead of the control plane",
                "swap is on",
            ],
        ),
        (
            "clone",
            &[
                "its node name, cp1, is also that of the node cp1",
                "machine id is also that of the node cp1",
                "MiB free",
            ],
        ),
        ("foreign", &["a node of another cluster"]),
    ] {
        let error = ran.task("Check the host", host)["items"][0]["error"].to_string();
        assert!(findings.iter().all(|finding| error.contains(finding)), "{host}: {error}");
    }
    assert_eq!(written(), before);
    assert_eq!(lab.ready_nodes(), "cp1");
}

mod slow {
    use super::*;

    #[test]
    fn a_broken_host_does_not_stop_another_and_existing_nodes_are_not_written_to() {
        let lab = Lab::cluster(&["old", "good"]);
        // Ctrl-C in mid-join, and a kubeadm that fails after it has joined: the rerun finds a member.
        hold_the_join(&lab, "old", "exit 1");
        let mut run = lab.enlist_command(&format!("{SCALE_UP} -l old"));
        let run = run.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        lab.wait_for("old", "test -e /run/joining");
        kill_process(Pid::from_child(&run), Signal::INT).unwrap();
        lab.on("old", "touch /run/go");
        Ran::after(run).exits(130).says("kubeadm join 198.18.1.1:6443");
        assert_eq!(lab.join_tokens(), "");
        lab.wait_for("cp1", "kubectl get node old");
        lab.enlist(&format!("{SCALE_UP} -l old")).succeeds().counts("old", "changed=1");
        lab.on("good", "apt-get -qq update; apt-get -qq install systemd-resolved; grep 127.0.0.53 /etc/resolv.conf");
        lab.control("full", &["--crashing-kubelet", "crashing"]);
        lab.control("light", &["gone"]);
        lab.control("stop", &["gone"]);
        lab.cluster_inventory(
            "[nodes.hosts.old]\n[new_nodes]\nhosts = ['gone', 'crashing', 'good']",
        );
        let old_node = || {
            (lab.changes("old"), lab.on("old", "systemctl show -p InvocationID kubelet containerd"))
        };

        lab.wait_for_probe_to_go("old");
        let before = old_node();
        let ran = lab
            .enlist(SCALE_UP)
            .exits(1)
            .counts("good", "failed=0")
            .counts("gone", "unreachable=1");
        ran.counts("crashing", "failed=1").says("Failed to start ContainerManager");
        assert_eq!(lab.ready_nodes(), "cp1 good old");
        assert_eq!(lab.join_tokens(), "");
        assert_eq!(old_node(), before);
        lab.on(
        "good",
        "grep -e --resolv-conf=/run/systemd/resolve/resolv.conf /var/lib/kubelet/kubeadm-flags.env",
    );

        let half_joined = lab.changes("crashing");
        lab.enlist(SCALE_UP)
            .exits(1)
            .counts("good", "changed=0 failed=0")
            .says("half-joined")
            .says("enlist clear");
        assert_eq!(lab.changes("crashing"), half_joined);

        // What the kubelet wants of these sysctls, and may not write.
        let mend = "for setting in kernel/panic=10 kernel/panic_on_oops=1 vm/overcommit_memory=1; do
        file=$(mktemp /run/XXXXXX); echo ${setting#*=} >$file; mount --bind $file /proc/sys/${setting%=*}; done";
        lab.on("crashing", &format!("systemctl stop kubelet; {mend}"));
        lab.enlist("plan -l crashing --reset-failed")
            .succeeds()
            .says("  node-reset\n")
            .says("join the cluster at");
        lab.enlist(&format!("{SCALE_UP} -l crashing,good --reset-failed"))
            .succeeds()
            .counts("good", "changed=0");
        assert_eq!(lab.ready_nodes(), "cp1 crashing good old");
    }

    #[test]
    fn a_staged_node_with_two_cards_joins_by_the_chosen_one_and_serves_logs_through_its_firewall() {
        let lab = Lab::cluster(&["node1"]);
        // The second card is on a network of its own, which the control plane has a route to.
        lab.on("node1", "ip link add card2 type veth peer name wire2; ip address add 198.19.0.5/24 dev card2
        ip link set card2 up; ip link set wire2 up
        iptables -A INPUT -m conntrack --ctstate ESTABLISHED -j ACCEPT; iptables -A INPUT -i lo -j ACCEPT
        iptables -A INPUT -p tcp --dport 22 -j ACCEPT; iptables -A INPUT -j REJECT");
        lab.on("node1", "mkdir -p /etc/NetworkManager/conf.d
        printf '[keyfile]\\nunmanaged-devices=interface-name:*0;interface-name:*2' >/etc/NetworkManager/conf.d/10-site.conf
        apt-get -qq update; apt-get -qq install network-manager; systemctl start NetworkManager");
        lab.on("cp1", &format!("ip route add 198.19.0.0/24 via {}", lab.address("node1")));
        lab.kubectl(
            r#"create deployment kube-flannel-ds --image=none --dry-run=client -o json |
        sed 's/"Deployment"/"DaemonSet"/; s/"containers"/"nodeSelector": {"none": "none"}, &/' |
        kubectl create --validate=false -f -"#,
        );
        let with_address = |address: &str| {
            lab.cluster_inventory(&format!("[new_nodes.hosts.node1]\nnode_ip = '{address}'"))
        };

        with_address("10.244.9.9");
        lab.enlist(SCALE_UP)
            .exits(1)
            .says("is on none of its network interfaces")
            .says("which the cluster keeps for pods or services");

        with_address("198.19.0.5");
        lab.enlist(&format!("{SCALE_UP} --prepare-only")).succeeds();
        assert_eq!((lab.ready_nodes(), lab.join_tokens()), ("cp1".into(), String::new()));
        let rules = lab.on("node1", "iptables -S INPUT; NetworkManager --print-config");
        for wanted in [
            "tcp --dport 10250",
            "tcp --dport 30000:32767",
            "udp --dport 8472",
            "interface-name:*2",
            "interface-name:flannel*",
        ] {
            assert!(rules.contains(wanted), "{wanted}: {rules}");
        }
        assert!(!rules.contains("--dport 179"), "{rules}");

        let joined = lab.enlist(SCALE_UP).succeeds().counts("node1", "changed=2");
        assert_eq!(joined.task("Join the cluster", "node1")["status"], "changed");
        assert_eq!(
            lab.kubectl("get node node1 -o jsonpath='{.status.addresses[0].address}'"),
            "198.19.0.5"
        );
        lab.run_pod_on("node1");
        assert_eq!(lab.kubectl("logs probe-node1"), "hello");
    }

    #[test]
    fn control_plane_hosts_that_are_down_or_die_in_mid_run_are_passed_over() {
        let lab = Lab::cluster(&["node1"]);
        lab.control("light", &["down", "cut-off", "dying"]);
        lab.control("stop", &["down"]);
        for host in ["cut-off", "dying"] {
            let files = "/usr/bin/kubectl /usr/bin/kubeadm /etc/kubernetes/admin.conf";
            let copy = format!(
                "ssh -F lab/ssh_config cp1 tar -cP {files} | ssh -F lab/ssh_config {host} tar -xP"
            );
            Ran::of(lab.controller("sh").args(["-c", &copy])).succeeds();
        }
        lab.on("cut-off", "iptables -A OUTPUT -p tcp --dport 6443 -j REJECT");
        lab.cluster_inventory("[new_nodes.hosts.node1]\n[control_plane.hosts.down]\n[control_plane.hosts.cut-off]\n[control_plane.hosts.dying]");
        // The join waits, so that the host which made the token is gone before it is revoked.
        hold_the_join(&lab, "node1", "exit");

        let ran = std::thread::scope(|scope| {
            let run = scope.spawn(|| lab.enlist(SCALE_UP));
            lab.wait_for("node1", "test -e /run/joining");
            assert_ne!(lab.join_tokens(), "");
            lab.control("stop", &["dying"]);
            lab.on("node1", "touch /run/go");
            run.join().unwrap()
        });
        ran.succeeds()
            .says("host down fails")
            .says("cut-off cannot reach its API server")
            .says("host dying fails");
        assert_eq!(lab.ready_nodes(), "cp1 node1");
        assert_eq!(lab.join_tokens(), "");
    }

    #[test]
    fn a_host_with_its_own_kernel_joins_with_a_stock_kubelet_and_is_ready_after_a_reboot() {
        let lab = Lab::new();
        lab.control("cluster", &["--stock-kubelet", "cp1"]);
        lab.control("vm", &["vm1"]);
        // Without ca-certificates, whose set-up takes minutes under emulation.
        lab.cluster_inventory(
            "[new_nodes.hosts.vm1]\ncontainerd_settings = {}\nrequired_packages = ['conntrack']",
        );
        let kernel = "stat -fc %T /sys/fs/cgroup; grep -c ^/ /proc/swaps || true; grep -c ^br_netfilter /proc/modules || true";
        assert_eq!(lab.on("vm1", kernel), "cgroup2fs\n1\n0");

        lab.enlist(&format!("{SCALE_UP} --gather-timeout 120"))
            .succeeds()
            .says("systemd cgroup driver");
        lab.run_pod_on("vm1");

        lab.control("reboot", &["vm1"]);
        let boot = lab.on("vm1", "cat /proc/sys/kernel/random/boot_id");
        let state = r#"{.status.nodeInfo.bootID} {.status.conditions[?(@.type=="Ready")].status}"#;
        lab.wait_for(
            "cp1",
            &format!("[ \"$(kubectl get node vm1 -o jsonpath='{state}')\" = '{boot} True' ]"),
        );
        assert_eq!(lab.on("vm1", kernel), "cgroup2fs\n0\n1");
    }
}

//! The way out: `remove`, `clear` and `promote`.

use crate::support::{Lab, Project};

/// Each path under /etc with its kind, mode, owner, target and content.
const ETC: &str = "cd /etc; { find . -printf '%p %y %m %u:%g %l\\n'; find . -type f -exec md5sum {} + | awk '{ print $2, $1 }'; } | sort";

/// The paths whose lines differ between two listings.
fn differing(before: &str, after: &str) -> Vec<String> {
    let only = |one: &str, other: &str| -> Vec<String> {
        let lines = one.lines().filter(|line| other.lines().all(|known| known != *line));
        lines.map(|line| line.split(' ').next().unwrap().replacen('.', "/etc", 1)).collect()
    };
    let mut paths = [only(before, after), only(after, before)].concat();
    paths.sort();
    paths.dedup();
    paths
}

#[test]
fn offline_a_name_that_is_not_one_worker_is_refused() {
    let project = Project::new();
    project.write("hosts.toml", "[masters.hosts.cp1]\n[nodes]\nhosts = ['node[1:2]']\n");
    for command in ["remove", "remove --dead", "clear"] {
        for (names, why) in [
            ("", "required arguments"),
            ("''", "a name is empty"),
            ("node1 ' '", "a name is empty"),
            ("'node*'", "a group or a pattern"),
            ("node1,node2", "a group or a pattern"),
            ("nodes", "a group or a pattern"),
            ("all", "a group or a pattern"),
            ("node1 CP1", "control-plane host"),
            ("node1 -l node2", "takes no --limit"),
        ] {
            project.offline(&format!("{command} {names} -i hosts.toml --yes")).exits(2).says(why);
        }
    }
    project.offline("clear nodd1 -i hosts.toml --yes").exits(2).says("did you mean `node1`");
}

const WORKLOAD: &str = r#"kubectl label pod probe-node6 app=probe
kubectl create pdb probe --selector app=probe --min-available 1
kubectl create -f - <<END
{"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "disk"},
 "spec": {"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "local": {"path": "/srv/data"},
  "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [
   {"key": "kubernetes.io/hostname", "operator": "In", "values": ["node6"]}]}]}}}}
END"#;

#[test]
fn a_node_joins_is_removed_and_joins_again() {
    let lab = Lab::cluster(&["n1"]);
    lab.on("n1", "echo Node6 >/proc/sys/kernel/hostname || hostname Node6");
    lab.enlist("promote --yes").succeeds().says("has not joined");
    lab.enlist("scaleup --yes").succeeds();
    lab.run_pod_on("node6");
    lab.on("cp1", WORKLOAD);
    lab.on("n1", "mkdir -p /srv/data '/var/lib/kubelet/plugins/a 1'; echo kept >/srv/data/file; mount --bind /srv/data '/var/lib/kubelet/plugins/a 1'");

    lab.enlist("clear n1 --yes").exits(1).says("enlist remove node6");
    lab.enlist("remove nod6 --yes").exits(2).says("did you mean `node6`");
    lab.enlist("remove n1 --yes").exits(1).says("these pods: default/probe-node6. Pass --force");
    lab.enlist("remove n1 --force").exits(2).says("no terminal");
    lab.enlist("remove Node6 --force --check --detailed-exitcode")
        .exits(3)
        .says("pod default/probe-node6")
        .says("disk at /srv/data")
        .says("delete the Node node6")
        .says("purge ")
        .never_says("restart containerd");
    assert_eq!(lab.ready_nodes(), "cp1 node6");

    lab.enlist("remove n1 --pod-selector run=other --check")
        .succeeds()
        .says("probe-node6 is not selected");
    lab.enlist("remove n1 --force --pod-selector run --grace-period 1 --drain-timeout 2 --yes")
        .exits(1)
        .says("block the drain: default/probe-node6")
        .says("still cordoned");
    assert!(lab.kubectl("get node node6").contains("Ready,SchedulingDisabled"));
    lab.on("n1", "systemctl is-active kubelet");

    lab.kubectl("delete pdb probe");
    lab.enlist("remove n1 --force --delete-local-data --out remove.plan").succeeds();
    lab.bare("", "apply --plan remove.plan --yes").succeeds();
    assert_eq!(lab.kubectl("get nodes -o name"), "node/cp1");
    assert_eq!(lab.on("n1", "cat /srv/data/file"), "kept");
    lab.on("n1", "! command -v kubelet && ! command -v runc && test ! -e /var/lib/enlist");
    lab.enlist("remove Node6 --yes --format json").succeeds().counts("n1", "changed=0");

    lab.enlist("scaleup --yes").succeeds();
    assert_eq!(lab.ready_nodes(), "cp1 node6");
    lab.enlist("promote --check --detailed-exitcode").exits(3).says("+[nodes]");
    assert_eq!(lab.enlist("promote --yes --format json").succeeds().json()["promoted"][0], "n1");
    assert_eq!(lab.offline("inventory --list -i inventory.toml").json()["nodes"]["hosts"][0], "n1");

    lab.run_pod_on("node6");
    lab.control("stop", &["n1"]);
    lab.enlist("remove n1 --force --yes").exits(4).says("--dead");
    lab.enlist("remove node6 --dead --force --yes").succeeds().says("clean-up is skipped");
    assert_eq!(lab.kubectl("get nodes -o name"), "node/cp1");
}

const CHANGES: &str = r#"
- hosts: lab
  gather_facts: false
  tasks:
    - copy: { dest: /etc/old.conf, content: "new\n", mode: "0644", owner: root }
    - copy: { dest: /etc/edited.conf, content: "new\n" }
    - file: { path: /etc/gone.conf, state: absent }
    - file: { path: /etc/link, src: /etc/hosts, state: link, force: true }
    - file: { path: /etc/made/deep, state: directory }
    - copy: { dest: /etc/made/deep/file, content: "new\n" }
    - package: { name: conntrack, hold: true }
    - sysctl: { name: net.ipv4.ip_forward, value: 1, sysctl_file: /etc/sysctl.d/own.conf }
    - iptables: { chain: INPUT, protocol: tcp, destination_port: 81, jump: ACCEPT }
"#;

#[test]
fn clear_undoes_the_journal_resumes_and_keeps_what_others_made() {
    let lab = Lab::light(&["n1"]);
    lab.on(
        "n1",
        "cd /etc; for name in old edited gone; do echo old >$name.conf; done; ln -s passwd link
         chown ops old.conf; chmod 640 old.conf; echo 0 >/proc/sys/net/ipv4/ip_forward",
    );
    lab.on("n1", "iptables -A INPUT -p tcp --dport 82 -j ACCEPT");
    let state = "dpkg -l; iptables -S; cat /proc/sys/net/ipv4/ip_forward";
    let (etc, before) = (lab.on("n1", ETC), lab.on("n1", state));
    lab.apply(CHANGES).succeeds();
    lab.on("n1", "echo mine >>/etc/edited.conf");

    let written = lab.changes("n1");
    lab.enlist("clear n1 --all --check").succeeds().says("port 81").says("edited.conf was edited");
    assert_eq!(lab.changes("n1"), written);

    lab.on(
        "n1",
        "printf '#!/bin/sh\\nexit 1\\n' >/usr/local/sbin/dpkg; chmod +x /usr/local/sbin/dpkg",
    );
    lab.enlist("clear n1 --all --yes").exits(1).says("purge conntrack");
    lab.on("n1", "rm /usr/local/sbin/dpkg");
    lab.enlist("clear n1 --all --yes").succeeds();
    assert_eq!(lab.on("n1", state), before);
    assert_eq!(differing(&etc, &lab.on("n1", ETC)), ["/etc/edited.conf", "/etc/gone.conf"]);
    lab.enlist("clear n1 --yes --format json")
        .succeeds()
        .counts("n1", "changed=0")
        .says("plain reset");
}

#[test]
fn clear_erases_the_rpms_that_enlist_installed() {
    let lab = Lab::of("light", &["--dnf", "n1"]);
    lab.on("n1", "dnf -qy install lab-provider");
    lab.apply(
        "[{hosts: lab, gather_facts: false, tasks: [dnf: {name: [lab-tool, lab-provider]}]}]",
    )
    .succeeds();
    lab.enlist("clear n1 --all --yes").succeeds();
    assert_eq!(lab.on("n1", "rpm -qa --qf '%{NAME} '"), "lab-provider");
}

mod slow {
    use super::*;

    #[test]
    fn a_node_that_the_inventory_lacks_is_removed_as_dead_unless_its_role_is_control_plane() {
        let lab = Lab::cluster(&[]);
        let node = r#"{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "other"}}"#;
        lab.on("cp1", &format!("echo '{node}' | kubectl create -f -"));
        lab.kubectl("label node other node-role.kubernetes.io/master=true");
        lab.enlist("remove other --dead --yes").exits(2).says("control-plane host");
        lab.kubectl("label node other node-role.kubernetes.io/master-");
        lab.enlist("remove other --yes").exits(2).says("--dead");
        lab.enlist("remove Other --dead --yes").succeeds();
        assert_eq!(lab.kubectl("get nodes -o name"), "node/cp1");
    }

    #[test]
    fn after_a_failed_join_clear_leaves_etc_as_it_was_but_for_the_documented_list() {
        let lab = Lab::cluster(&[]);
        lab.control("full", &["--crashing-kubelet", "n1"]);
        lab.cluster_inventory("[new_nodes.hosts.n1]\n");
        let blank = lab.on("n1", ETC);
        lab.enlist("scaleup --yes").exits(1);
        lab.enlist("scaleup --check").exits(1).says("enlist clear");
        lab.enlist("clear n1 --yes").succeeds();
        let manual = include_str!("../../docs/reference/removal.md");
        let is_listed = |path: &String| {
            let mut listed =
                manual.split("## What stays in /etc").nth(1).unwrap().split('`').skip(1).step_by(2);
            listed
                .any(|it| it.strip_suffix('*').map_or(it == path, |start| path.starts_with(start)))
        };
        let mut left = differing(&blank, &lab.on("n1", ETC));
        left.retain(|path| !is_listed(path));
        assert_eq!(left, [""; 0]);
        lab.enlist("scaleup --check").succeeds();
    }

    #[test]
    fn with_no_journal_a_leftover_runtime_goes_only_on_request() {
        let lab = Lab::of("full", &["n1"]);
        lab.apply("[{hosts: lab, gather_facts: false, tasks: [package: {name: containerd}]}]")
            .succeeds();
        lab.on("n1", "rm -r /var/lib/enlist; mkdir -p /srv/data /var/lib/containerd/tmpmounts/disk; touch /srv/data/file
                      mount --bind /srv/data /var/lib/containerd/tmpmounts/disk");
        lab.enlist("clear n1 --yes").succeeds().says("plain reset");
        lab.on("n1", "systemctl is-active containerd");
        lab.enlist("clear n1 --yes --remove-runtime").succeeds();
        assert_eq!(
            lab.on("n1", "! command -v containerd; ls -A /var/lib/containerd; ls /srv/data"),
            "file"
        );
    }
}

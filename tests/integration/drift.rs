//! `plan --existing` and `facts --compare`.

use serde_json::{Value, json};

use crate::support::{Lab, Project};

#[test]
fn a_plan_of_existing_nodes_cannot_be_saved_run_commands_or_pass_for_no_host() {
    let project = Project::new();
    project.write("hosts.toml", "[control_plane.hosts.cp1]\n[nodes.hosts.cp1]\n");
    let plan = |flags: &str| project.offline(&format!("plan --existing -i hosts.toml {flags}"));
    for flags in ["--out drift.plan", "--allow-commands", "site.yml"] {
        plan(flags).exits(2).says("cannot be used with");
    }
    plan("").exits(2).says("no worker in the group `nodes`");
    project.offline("apply --existing -i hosts.toml --yes").exits(2).says("unexpected argument");
}

#[test]
fn facts_show_where_a_host_differs_from_the_others() {
    let lab = Lab::light(&["n1", "n2", "n3", "other"]);
    let groups = "[nodes]\nhosts = ['n1', 'n2']\n[new_nodes.hosts.n3]\n[dns.hosts.other]\n";
    lab.write("inventory.toml", groups);
    lab.on("other", "echo 'search other.test' >>/etc/resolv.conf");
    let compare = |flags: &str| lab.enlist(&format!("facts --detailed-exitcode --compare {flags}"));
    compare("")
        .succeeds()
        .says("n1, n2, n3: no differences")
        .says("other: no other host to compare with");

    lab.on("n3", "ip link set eth0 mtu 1400; mount -t tmpfs /dev/extra /srv");
    let differences = |flags: &str| -> Value {
        let ran = compare(&format!("{flags} --format json")).exits(3);
        ran.json()["comparisons"][0]["differences"].clone()
    };
    let found = differences("-l n3");
    let facts: Vec<_> = found.as_array().unwrap().iter().map(|it| &it["fact"]).collect();
    assert_eq!(facts, ["ansible_default_ipv4.mtu", "ansible_eth0.mtu", "ansible_mounts./srv"]);
    assert_eq!(found[1]["usual"], json!({ "value": 1500, "hosts": ["n1", "n2"] }));
    assert_eq!(found[1]["odd"], json!([{ "value": 1400, "hosts": ["n3"] }]));
    compare("").exits(3).says("    usual (absent)  on n1, n2\n    odd   (present)  on n3\n");

    compare("nodes -l n1").succeeds().never_says("n3");
    assert_eq!(differences("nodes -l other")[0]["fact"], "ansible_dns.search");
    compare("-l other").exits(2).says("there are no two hosts to compare");
    lab.control("stop", &["n3"]);
    compare("").exits(4).says("n1, n2: no differences");
}

mod slow {
    use super::*;

    #[test]
    fn a_joined_node_has_no_drift_until_it_is_changed_by_hand() {
        let lab = Lab::cluster(&["node1"]);
        lab.control("tower", &["tower"]);
        let list_under = |group: &str| {
            lab.cluster_inventory(&format!("[dns.hosts.tower]\n[{group}.hosts.node1]\n"));
        };
        let plan = || lab.enlist("plan --existing --detailed-exitcode -l node1 --format json");
        list_under("nodes");
        plan().exits(1).says("has not joined the cluster");
        list_under("new_nodes");
        lab.enlist("scaleup --yes").succeeds();
        list_under("nodes");
        plan().succeeds();

        let sysctl = "/etc/sysctl.d/99-zz-kubernetes.conf";
        for (change, task, undo) in [
            (
                format!("cp {sysctl} /root/kept; sed -i '/ip_forward/s/1/0/' {sysctl}"),
                "Set the kernel parameters",
                format!("cp /root/kept {sysctl}"),
            ),
            (
                "apt-mark unhold kubelet".into(),
                "Install the kubelet and kubeadm",
                "apt-mark hold kubelet".into(),
            ),
            (
                "systemctl stop containerd".into(),
                "Start the container runtime",
                "! systemctl is-active containerd".into(),
            ),
        ] {
            lab.on("node1", &change);
            let drift = plan().exits(3);
            let changed = drift.tasks_with("changed", "node1");
            assert!(matches!(&changed[..], [only] if only.ends_with(task)), "{drift}");
            lab.on("node1", &undo);
        }
    }
}

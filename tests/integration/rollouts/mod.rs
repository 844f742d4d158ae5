//! `import`, `status`, `sync`, `maintain` and `upgrade`.

mod poller;
mod slow;
mod updates;

use serde_json::{Value, json};

use crate::support::{Lab, Project};

/// Returns the kinds of the differences that `status` finds, with their subjects.
fn differences(lab: &Lab, flags: &str) -> Vec<String> {
    let ran = lab.enlist(&format!("status --detailed-exitcode --format json {flags}"));
    let found = ran.json()["status"]["differences"].as_array().unwrap().clone();
    ran.exits(if found.is_empty() { 0 } else { 3 });
    let word = |value: &Value| value.as_str().unwrap().to_owned();
    found.iter().map(|it| format!("{} {}", word(&it["subject"]), word(&it["kind"]))).collect()
}

/// Returns the names of the cordoned nodes, with spaces between them.
fn cordoned(lab: &Lab) -> String {
    lab.kubectl("get nodes --no-headers | awk '/SchedulingDisabled/ { print $1 }' | xargs")
}

#[track_caller]
fn assert_no_rollout_is_left(lab: &Lab) {
    let objects = lab.kubectl("-n kube-system get nodes,configmaps -o yaml");
    assert!(!objects.contains("enlist/maintenance") && !objects.contains("enlist-rollout"));
}

#[test]
fn offline_bad_arguments_are_refused_before_any_login() {
    let project = Project::new();
    project.write("hosts.toml", "[control_plane.hosts.cp1]\n[nodes.hosts.n1]\n[dns.hosts.tower]\n");
    project.write("tower.yml", "- {hosts: dns, tasks: []}\n");
    for (command, why) in [
        ("maintain all --playbook tower.yml", "these hosts are no nodes"),
        ("maintain tower --reboot", "none of the chosen hosts is in `nodes` or `control_plane`"),
        ("maintain n2 --reboot", "n2"),
        ("maintain all --playbook missing.yml", "missing.yml"),
        ("sync --max-unavailable 0", "1 or more"),
        ("sync --max-unavailable 120%", "1 or more"),
        ("upgrade --to latest", "1.34"),
    ] {
        project.offline(&format!("{command} -i hosts.toml --yes")).exits(2).says(why);
    }
    project.offline("import -- -oProxyCommand=x").exits(2).says("is not a valid host");
}

#[test]
fn a_patch_finds_updates_that_the_hosts_lists_lack_and_leaves_held_packages() {
    let lab = Lab::light(&["deb"]);
    lab.control("light", &["--dnf", "rpm"]);
    updates::subscribe(&lab, &["deb"]);
    updates::publish(&lab, 2, "");
    lab.on("rpm", "dnf -qy install lab-hello-1.0; dnf -q clean all");
    lab.on("rpm", "rm /etc/os-release; echo ID=centos >/etc/os-release");
    lab.write("inventory.toml", "[nodes.hosts.deb]\n[nodes.hosts.rpm]\n");
    lab.write(
        "patch.yml",
        "- hosts: nodes\n  tasks:\n  - {kube_patch: {}, register: offered}
  - kube_patch: {updates: '{{ offered.updates }}'}\n  - debug: {var: offered.kept_back}\n",
    );
    let changes = || ["deb", "rpm"].map(|host| lab.changes(host));
    let before = changes();
    lab.enlist("plan patch.yml").succeeds().says("site-base").says("lab-hello");
    assert_eq!(changes(), before);

    lab.on("deb", "apt-mark hold site-base");
    lab.enlist("apply patch.yml --yes").succeeds().says("site-base 2");
    assert_eq!(updates::installed(&lab, &["deb"]), "1");
    assert_eq!(lab.on("rpm", "lab-hello"), "lab-hello 2.0");
    lab.on("deb", "apt-mark unhold site-base; apt-mark auto site-base");
    lab.enlist("apply patch.yml --yes").succeeds();
    assert_eq!(updates::installed(&lab, &["deb"]), "2");
    assert_eq!(lab.on("deb", "apt-mark showauto site-base"), "site-base");

    updates::publish_package(&lab, "kubelet", 1, "", "");
    lab.on("deb", "apt-get update -q && apt-get install -qy kubelet");
    updates::publish_package(&lab, "kubelet", 2, "", "");
    updates::publish(&lab, 3, "");
    lab.enlist("apply patch.yml --yes").succeeds().says("hold kubelet; upgrade 1 package");
    lab.on("deb", "apt-mark unhold kubelet");
    updates::publish_package(&lab, "site-base", 4, "Depends: kubelet (>= 2)\n", "");
    lab.enlist("apply patch.yml --yes").succeeds().says("site-base 4");
    assert_eq!(lab.on("deb", "dpkg-query -W -f '${Version}' kubelet site-base"), "13");
}

#[test]
fn sync_changes_only_what_is_its_own_and_drift_shows_the_same() {
    let lab = Lab::cluster(&["node1"]);
    let list =
        |group: &str, own: &str| lab.cluster_inventory(&format!("[{group}.hosts.node1]\n{own}\n"));
    let first =
        "node_labels = { rack = 'r1', tier = 'web' }\nnode_taints = ['slow:PreferNoSchedule']
        kubelet_extra_args = { max-pods = '40', v = '1' }";
    list("new_nodes", first);
    lab.enlist("scaleup --yes").succeeds();
    list("nodes", first);
    lab.kubectl("label node node1 owner=someone");
    lab.kubectl("taint node node1 theirs=1:PreferNoSchedule");
    lab.enlist("sync --check --detailed-exitcode").succeeds();

    let second = "node_labels = { rack = 'r2' }\nkubelet_extra_args = { max-pods = '50' }";
    list("nodes", second);
    assert_eq!(differences(&lab, "").len(), 3);
    for plan in ["plan --existing", "sync --check"] {
        let shown = lab.enlist(&format!("{plan} --detailed-exitcode")).exits(3);
        shown.says("max-pods").says("rack").says("tier").says("slow").never_says("owner");
    }
    lab.workload("Deployment", "pinned", "sleep 1000", json!({ "nodeSelector": { "rack": "r1" } }));
    lab.kubectl("rollout status deployment/pinned");
    lab.kubectl("cordon node1");
    lab.enlist("sync --yes").exits(1).says("would stay down, since node1 was cordoned");
    lab.kubectl("delete deployment pinned --cascade=foreground");
    lab.enlist("sync --out sync.plan").succeeds();
    lab.enlist("apply --plan sync.plan --yes").succeeds();

    lab.wait_for_taints();
    let node = lab.object("node node1");
    let labels = &node["metadata"]["labels"];
    assert_eq!(
        [&labels["rack"], &labels["tier"], &labels["owner"]],
        [&"r2".into(), &Value::Null, &"someone".into()]
    );
    assert_eq!(
        lab.kubectl("get node node1 -o jsonpath={..taints[*].key}"),
        "theirs node.kubernetes.io/unschedulable"
    );
    assert_eq!(node["status"]["capacity"]["pods"], "50");
    lab.on("node1", "! grep -e --v= /var/lib/kubelet/kubeadm-flags.env");
    assert_eq!(cordoned(&lab), "node1");
    assert_no_rollout_is_left(&lab);

    lab.kubectl("uncordon node1");
    lab.enlist("plan --existing --detailed-exitcode").succeeds();
    lab.on("node1", "sed -i s/max-pods=50/max-pods=9/ /var/lib/kubelet/kubeadm-flags.env");
    lab.enlist("plan --existing --detailed-exitcode")
        .exits(3)
        .says("--max-pods was edited on the node");

    let imported =
        lab.bare("", "import cp1 -F lab/ssh_config").succeeds().says("owner").says("theirs=1");
    lab.bare("", "init site --from cp1 -F lab/ssh_config").succeeds();
    assert!(lab.read("site/inventory.toml").ends_with(&imported.stdout));
    lab.write("inventory.toml", imported.stdout);
    assert_eq!(differences(&lab, ""), [""; 0]);

    let newer = "  - {use: kubernetes-packages, with: {version: 1.35.0}}";
    lab.write("newer.yml", format!("- hosts: nodes\n  tasks:\n{newer}\n"));
    lab.enlist("plan newer.yml").exits(1).says("cannot serve an API server");
}

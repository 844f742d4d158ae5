use super::poller::{self, Poller};
use super::{assert_no_rollout_is_left, cordoned, differences, updates};
use crate::support::{Killer, Lab, Point, Ran, wait_until};

const ALL: [&str; 5] = ["cp1", "cp2", "cp3", "w1", "w2"];

const UPGRADE: [Point; 6] = [
    ("changed: Save a snapshot of etcd", 2000),
    ("changed: Install the kubelet and kubeadm", 40_000),
    ("changed: Upgrade the static pods", 3000),
    ("changed: Drain the node", 3000),
    ("changed: Restart the node", 3000),
    ("changed: Put the node back in service", 500),
];
const MAINTAIN: [Point; 6] = [
    ("changed: Record the rollout", 3000),
    ("changed: Drain the node", 2500),
    ("changed: Upgrade the system's packages", 3000),
    ("changed: Restart the node", 3000),
    ("changed: Put the node back in service", 500),
    ("changed: Upgrade the system's packages", 3000),
];

/// Starts from what `import` prints, as an operator would.
fn import(lab: &Lab, variables: &str) {
    let imported = lab.bare("", "import cp1 -F lab/ssh_config").succeeds().stdout;
    lab.write("inventory.toml", imported);
    lab.write("group_vars/all.yml", variables);
    assert_eq!(differences(lab, "--hosts"), [""; 0]);
}

fn five_nodes(options: &[&str]) -> Lab {
    let lab = Lab::real_cluster(options, &[]);
    lab.join_by_hand(&["--control-plane", "cp2", "cp3"]);
    lab.join_by_hand(&["w1", "w2"]);
    poller::start_service(&lab);
    import(&lab, "kubernetes_repo_url: 'http://198.18.0.1/kubernetes/v1.34/deb/'\n");
    lab
}

fn boot_ids(lab: &Lab, hosts: &[&str]) -> Vec<String> {
    hosts.iter().map(|host| lab.on(host, "cat /proc/sys/kernel/random/boot_id")).collect()
}

#[test]
fn an_upgrade_from_1_33_to_1_34_keeps_a_service_answering_through_kills() {
    let lab = five_nodes(&["--version", "1.33"]);
    lab.enlist("upgrade --to 1.35 --yes").exits(2).says("one minor");
    lab.enlist("upgrade --to 1.34 --yes").exits(1).says("kube-apiserver:v1.34");
    assert_no_rollout_is_left(&lab);
    lab.control("publish", &["1.34"]);
    lab.on(
        "w2",
        r#"sed -i 's/ARGS="/&--register-schedulable=true /' /var/lib/kubelet/kubeadm-flags.env"#,
    );
    let manifest = "/etc/kubernetes/manifests/kube-apiserver.yaml";
    let edit =
        format!("sed '/- kube-apiserver$/a\\    - --audit-log-maxage=7' {manifest} >/tmp/edited");
    lab.on("cp3", &format!("{edit}; cat /tmp/edited >{manifest}"));
    wait_until("the edited API server", || {
        let pod = "kubectl -n kube-system get pod kube-apiserver-cp3 -o yaml >/tmp/pod";
        let is_ready = "grep -q maxage=7 /tmp/pod; grep -q 'ready: true' /tmp/pod";
        lab.try_on("cp1", &format!("{pod}; {is_ready}")).status == 0
    });
    lab.on("w1", "echo 'maxPods: 77' >>/var/lib/kubelet/config.yaml");
    let packages = || {
        ALL.map(|host| {
            lab.on(
                host,
                "ls -l --full-time /var/lib/apt/lists /var/lib/dpkg/status /etc/kubernetes",
            )
        })
    };
    let before = packages();
    lab.enlist("upgrade --to 1.34 --yes").exits(1).says("register-schedulable");
    lab.on("w2", "sed -i 's/--register-schedulable=true //' /var/lib/kubelet/kubeadm-flags.env");
    lab.enlist("upgrade --to 1.34 --check --detailed-exitcode").exits(3).says("--audit-log-maxage");
    assert_eq!(packages(), before);

    let (poller, mut killer) = (Poller::start(&lab, &ALL), Killer::new());
    killer.run(&lab, "upgrade --to 1.34 --yes", &UPGRADE);
    poller.saw_no_outage("the upgrade");
    assert!(killer.kills >= 4, "{}", killer.kills);

    let versions = lab.kubectl("get nodes -o jsonpath={..kubeletVersion}");
    assert_eq!(versions.matches("v1.34.").count(), ALL.len(), "{versions}");
    let images = lab.kubectl("-n kube-system get pods -o jsonpath={..spec.containers[*].image}");
    assert_eq!(
        (images.matches(":v1.34.").count(), images.matches(":v1.33.").count()),
        (14, 0),
        "{images}"
    );
    lab.on("cp3", &format!("grep -e --audit-log-maxage=7 {manifest}"));
    assert_eq!(lab.kubectl("get node w1 -o jsonpath={..capacity.pods}"), "77");
    assert_eq!(lab.on("w1", "apt-mark showhold | grep -cx 'kubelet\\|kubeadm'"), "2");
    assert_no_rollout_is_left(&lab);
    assert_eq!(differences(&lab, "--hosts"), [""; 0]);
    lab.enlist("upgrade --check --detailed-exitcode").succeeds();
}

#[test]
fn a_patch_with_reboots_keeps_a_service_answering_and_a_bad_one_harms_one_node() {
    let lab = five_nodes(&[]);
    updates::subscribe(&lab, &ALL);
    updates::publish(&lab, 2, updates::ASKS_FOR_A_REBOOT);
    lab.enlist("maintain all --patch --reboot --check").succeeds().says("site-base");
    assert_eq!(updates::installed(&lab, &ALL), "1 1 1 1 1");

    let (boots, poller, mut killer) =
        (boot_ids(&lab, &ALL), Poller::start(&lab, &ALL), Killer::new());
    killer.run(&lab, "maintain all --patch --reboot --yes", &MAINTAIN);
    poller.saw_no_outage("the patch");
    assert!(killer.kills >= 4, "{}", killer.kills);
    assert_eq!(updates::installed(&lab, &ALL), "2 2 2 2 2");
    assert!(boots.iter().zip(boot_ids(&lab, &ALL)).all(|(old, new)| *old != new));
    assert_no_rollout_is_left(&lab);
    assert_eq!(differences(&lab, "--hosts"), [""; 0]);
    lab.enlist("maintain all --patch --reboot --check --detailed-exitcode").succeeds();

    updates::publish(&lab, 3, updates::BREAKS_CONTAINERD);
    let poller = Poller::start(&lab, &ALL);
    for _ in 0..2 {
        lab.enlist("maintain all --patch --reboot --yes")
            .exits(1)
            .says("config.toml")
            .says("cordoned");
        assert_eq!(
            (updates::installed(&lab, &ALL), cordoned(&lab)),
            ("2 2 2 3 2".into(), "w1".into())
        );
    }
    lab.enlist("maintain w2 --patch --reboot --yes").exits(2).says("has not finished on w1");
    poller.saw_no_outage("the bad patch");
    lab.on("w1", "sed -i '/^not toml/d' /etc/containerd/config.toml");
    lab.enlist("maintain all --limit w1 --patch --reboot --yes").succeeds();
    assert_eq!(differences(&lab, "--hosts"), [""; 0]);
}

#[test]
fn a_sync_and_a_sites_playbook_roll_out_through_kills_and_exclude_each_other() {
    let lab = Lab::real_cluster(&[], &[]);
    lab.join_by_hand(&["w1", "w2"]);
    poller::start_service(&lab);
    import(&lab, "");
    lab.enlist("sync --check --detailed-exitcode").succeeds();

    lab.write("group_vars/nodes.yml", "kubelet_extra_args: { max-pods: '50' }\n");
    lab.kubectl("patch pdb shop -p '{\"spec\": {\"minAvailable\": 2}}'");
    lab.enlist("sync --yes").exits(1).says("default/shop");
    assert_eq!(cordoned(&lab), "");
    lab.kubectl("patch pdb shop -p '{\"spec\": {\"minAvailable\": 1}}'");
    let points =
        [MAINTAIN[0], ("changed: Sync the kubelet's flags", 300), MAINTAIN[3], MAINTAIN[4]];
    let (poller, mut killer) = (Poller::start(&lab, &["cp1", "w1"]), Killer::new());
    killer.run(&lab, "sync --yes", &points);
    poller.saw_no_outage("the sync");
    assert!(killer.kills >= 3, "{}", killer.kills);
    assert_eq!(lab.kubectl("get nodes w1 w2 -o jsonpath={..capacity.pods}"), "50 50");
    assert_no_rollout_is_left(&lab);

    lab.write(
        "work.yml",
        "- hosts: all\n  become: true\n  tasks:
    - shell: 'touch /reached; while test -e /shut; do sleep 0.2; done; test ! -e /fail && echo once >>/work'\n",
    );
    lab.on("w1", "touch /shut");
    lab.on("w2", "touch /fail");
    let maintain = "maintain nodes --playbook work.yml --yes";
    let first = lab.start(maintain);
    wait_until("the work", || lab.try_on("w1", "test -e /reached").status == 0);
    lab.write("group_vars/nodes.yml", "kubelet_extra_args: { max-pods: '60' }\n");
    assert_ne!(lab.enlist("sync --limit w2 --yes").says("maintain nodes").status, 0);
    assert_ne!(lab.enlist("maintain w2 --yes --start-over").status, 0);
    assert_eq!(cordoned(&lab), "w1");
    lab.on("w1", "rm /shut");
    Ran::after(first).exits(1).says("leaves w2 cordoned");

    lab.on("w2", "rm /fail");
    lab.enlist(maintain).succeeds();
    assert_eq!(["w1", "w2"].map(|host| lab.on(host, "cat /work")), ["once"; 2]);
    lab.on("cp1", "test ! -e /reached");
    assert_eq!(cordoned(&lab), "");
    assert_no_rollout_is_left(&lab);
}

#[test]
fn saved_plans_upgrade_the_control_plane_and_then_a_lagging_node() {
    let lab = Lab::real_cluster(&["--version", "1.33"], &[]);
    lab.join_by_hand(&["w1"]);
    lab.control("publish", &["1.34"]);
    import(&lab, "kubernetes_repo_url: 'http://198.18.0.1/kubernetes/v1.34/deb/'\n");
    let minors = || {
        lab.kubectl(
            "get nodes -o jsonpath={..kubeletVersion} | sed 's/[.][0-9]*\\( \\|$\\)/ /g' | xargs",
        )
    };
    lab.enlist("upgrade --to 1.34 --limit cp1 --out first.plan")
        .succeeds()
        .says("keep their version: w1");
    lab.bare("", "apply --plan first.plan --yes").succeeds();
    assert_eq!(minors(), "v1.34 v1.33");
    assert_eq!(differences(&lab, ""), ["w1 version"]);

    let of_cp1 = lab.changes("cp1");
    lab.enlist("upgrade --out second.plan").succeeds().never_says("snapshot");
    lab.bare("", "apply --plan second.plan --yes").succeeds();
    assert_eq!(minors(), "v1.34 v1.34");
    assert_eq!(
        lab.changes("cp1").matches("manifests").count(),
        of_cp1.matches("manifests").count()
    );
    assert_eq!(differences(&lab, "--hosts"), [""; 0]);
    assert_no_rollout_is_left(&lab);
}

#[test]
fn a_saved_plan_keeps_batches_to_one_zone_and_runs_the_hooks() {
    let workers = ["w1", "w2", "w3", "w4"];
    let lab = Lab::cluster(&workers);
    lab.enlist("scaleup --yes").succeeds();
    lab.enlist("promote --yes").succeeds();
    lab.kubectl("label node w1 w2 w4 topology.kubernetes.io/zone=a");
    lab.kubectl("label node w3 topology.kubernetes.io/zone=b");
    for hook in ["before-drain", "before-uncordon", "after-uncordon"] {
        let tasks = format!(
            "tasks:\n- {{kube_info: {{kind: Node, name: '{{{{ rollout_node.name }}}}'}}, register: seen}}
- shell: echo {hook} {{{{ seen.object.spec.unschedulable | default(false) }}}} >>/hooks\n"
        );
        lab.write(&format!("templates/{hook}/template.yml"), tasks);
    }
    lab.write(
        "work.yml",
        "- hosts: all\n  become: true\n  tasks:\n  - shell: 'touch /reached; while test ! -e /open; do sleep 0.2; done'\n",
    );
    lab.enlist("maintain nodes --playbook work.yml --max-unavailable 2 --out work.plan").succeeds();
    let run = lab.start("apply --plan work.plan --yes");
    for batch in [&["w1"][..], &["w2", "w4"], &["w3"]] {
        batch.iter().for_each(|host| lab.wait_for(host, "test -e /reached"));
        assert_eq!(cordoned(&lab), batch.join(" "));
        batch.iter().for_each(|host| drop(lab.on(host, "touch /open")));
    }
    Ran::after(run).succeeds();
    for host in workers {
        assert_eq!(
            lab.on(host, "cat /hooks"),
            "before-drain False\nbefore-uncordon True\nafter-uncordon False"
        );
    }
    assert_eq!(cordoned(&lab), "");
    assert_no_rollout_is_left(&lab);
}

#[test]
fn sync_takes_back_the_settings_that_the_inventory_drops() {
    let lab = Lab::cluster(&["w1"]);
    let list =
        |group: &str, own: &str| lab.cluster_inventory(&format!("[{group}.hosts.w1]\n{own}\n"));
    let settings = |more: &str| {
        format!(
            "containerd_settings.plugins.'io.containerd.grpc.v1.cri' = {{ restrict_oom_score_adj = true, {more} }}"
        )
    };
    let in_force = || {
        lab.on(
            "w1",
            "cat /proc/sys/net/core/somaxconn /etc/sysctl.d/99-zz-kubernetes.conf | grep -v bridge
            containerd config dump | grep -e max_concurrent_downloads -e stats_collect_period",
        )
    };
    let before = lab.on("w1", "cat /proc/sys/net/core/somaxconn");
    list(
        "new_nodes",
        &format!(
            "{}\nkernel_settings = {{ 'net.core.somaxconn' = 777 }}",
            settings("max_concurrent_downloads = 7")
        ),
    );
    lab.enlist("scaleup --yes").succeeds();
    let joined = in_force();
    assert!(joined.starts_with("777") && joined.contains("downloads = 7"), "{joined}");

    list("nodes", &settings("stats_collect_period = 77"));
    lab.enlist("plan --existing --detailed-exitcode")
        .exits(3)
        .says("max_concurrent_downloads")
        .says("somaxconn");
    lab.enlist("sync --yes").succeeds();
    let synced = in_force();
    assert!(synced.starts_with(&before) && synced.contains("period = 77"), "{synced}");
    assert!(!synced.contains("777") && !synced.contains("downloads = 7"), "{synced}");

    list("nodes", "");
    lab.enlist("sync --yes").succeeds();
    assert!(!in_force().contains("77"));
    lab.enlist("sync --check --detailed-exitcode").succeeds();
}

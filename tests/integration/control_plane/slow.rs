use std::collections::BTreeSet;

use super::writer;
use crate::doctor::finds;
use crate::support::{Killer, Lab, Point, Ran};

const VARIABLES: &str = include_str!("../../lab/inventory-vars.toml");
const KEY: &str = "bm8gcGxhbiBvciBsb2cgbWF5IHNob3cgdGhpcyBrZXk=";

const JOIN: [Point; 6] = [
    ("changed: Import and pull the images", 1500),
    ("etcd before the join", 2000),
    ("etcd before the join", 12_000),
    ("changed: Join the cluster", 4000),
    ("waiting for the probe pod", 1000),
    ("changed: Prove the node", 8000),
];
const LEAVE: [Point; 7] = [
    ("etcd before the removal", 500),
    ("etcd before the removal", 3000),
    ("changed: Evict the pods", 500),
    ("changed: Stop the API server", 500),
    ("changed: Remove the etcd member", 200),
    ("changed: Stop the kubelet", 300),
    ("changed: Delete the Node", 1500),
];
const LEAVE_DEAD: [Point; 4] = [
    ("changed: Record its labels", 500),
    ("etcd before the removal", 1000),
    ("changed: Remove the etcd member", 200),
    ("changed: Delete the Node", 1000),
];

fn inventory(lab: &Lab, members: &[&str], new: &[&str]) {
    let groups =
        format!("[control_plane]\nhosts = {members:?}\n[new_control_plane]\nhosts = {new:?}\n");
    lab.write("inventory.toml", format!("{VARIABLES}{groups}"));
}

/// Asks this host's own API server.
fn kubectl(lab: &Lab, host: &str, arguments: &str) -> String {
    let server = format!("--server https://{}:6443", lab.address(host));
    lab.on(host, &format!("kubectl --kubeconfig /etc/kubernetes/admin.conf {server} {arguments}"))
}

fn etcdctl(lab: &Lab, host: &str, arguments: &str) -> String {
    let files = "--cacert $pki/ca.crt --cert $pki/peer.crt --key $pki/peer.key";
    let files = files.replace("$pki", "/etc/kubernetes/pki/etcd");
    kubectl(lab, host, &format!("-n kube-system exec etcd-{host} -- etcdctl {files} {arguments}"))
}

/// Turns on encryption as most sites do, by editing the manifest and not kubeadm's ConfigMap.
fn encrypt_secrets(lab: &Lab) {
    let keys = format!(
        "apiVersion: apiserver.config.k8s.io/v1\nkind: EncryptionConfiguration\nresources:\n- resources: [secrets]
  providers: [{{secretbox: {{keys: [{{name: one, secret: {KEY}}}]}}}}, {{identity: {{}}}}]\n"
    );
    lab.put("cp1", "/etc/kubernetes/enc/keys.yaml", keys);
    lab.on("cp1", r"cd /etc/kubernetes/manifests
        sed -e '/^    - kube-apiserver$/a\    - --encryption-provider-config=/etc/kubernetes/enc/keys.yaml' \
            -e '/^    volumeMounts:/a\    - {name: enc, mountPath: /etc/kubernetes/enc}' \
            -e '/^  volumes:/a\  - {name: enc, hostPath: {path: /etc/kubernetes/enc}}' kube-apiserver.yaml >../edited
        mv ../edited kube-apiserver.yaml");
    lab.wait_for(
        "cp1",
        "pgrep -f 'encryption-provider-confi[g]=' && kubectl create secret generic sealed --from-literal=word=plain",
    );
    lab.wait_for("cp1", "kubectl get nodes");
}

#[track_caller]
fn assert_control_plane_is(lab: &Lab, hosts: &[&str]) {
    let (first, names) = (hosts[0], hosts.join(" "));
    let ready = "get nodes --no-headers | awk '{ print $2 == \"Ready\" ? $1 : $0 }' | xargs";
    assert_eq!(kubectl(lab, first, ready), names);
    // The columns are the ID, the state, the name, two URLs, and whether it is a learner.
    let voters = "member list | awk -F ', ' '{ print $6 == \"false\" ? $3 : $0 }' | sort | xargs";
    assert_eq!(etcdctl(lab, first, voters), names);
    etcdctl(lab, first, "endpoint health --cluster");
    let left = kubectl(lab, first, "-n kube-system get secrets,configmaps -o name");
    assert!(!left.contains("kubeadm-certs") && !left.contains("enlist"), "{left}");
    assert!(!kubectl(lab, first, "get nodes -o yaml").contains("enlist/unproven"));
}

#[test]
fn one_grows_to_three_loses_the_first_and_replaces_a_dead_one_through_20_kills() {
    let lab = Lab::real_cluster(&[], &["cp2", "cp3"]);
    encrypt_secrets(&lab);
    let (all, mut killer) = (["cp1", "cp2", "cp3"], Killer::new());
    let written = writer::during(&lab, || {
        inventory(&lab, &["cp1"], &["cp2", "cp3"]);
        lab.enlist("plan -v")
            .succeeds()
            .says("copy from cp1: /etc/kubernetes/enc/keys.yaml")
            .never_says(KEY);
        killer.run(&lab, "scaleup --yes", &JOIN);
        assert_control_plane_is(&lab, &all);
        lab.enlist("promote --yes").succeeds();

        lab.enlist("remove cp1 --control-plane --check")
            .succeeds()
            .says("cp1 at 198.18.1.1: healthy")
            .says("Before, 3 of 3 voters are healthy, and etcd survives 1 failure")
            .says("Afterwards, 2 of 2 voters are healthy, and etcd survives no failure");
        killer.run(&lab, "remove cp1 --control-plane --yes", &LEAVE);
        assert_control_plane_is(&lab, &all[1..]);
        lab.on("cp1", "test ! -e /var/lib/etcd/member && test ! -e /etc/kubernetes/pki/ca.key");

        inventory(&lab, &["cp2", "cp3"], &["cp1"]);
        killer.run(&lab, "scaleup --yes", &JOIN[2..4]);
        assert_control_plane_is(&lab, &all);
        inventory(&lab, &["cp3", "cp2", "cp1"], &[]);
        kubectl(&lab, "cp2", "label node cp3 rack=r7");

        lab.control("stop", &["cp3"]);
        lab.enlist("remove cp2 --control-plane --yes --force")
            .exits(1)
            .says("would lose its quorum");
        lab.enlist("remove cp2 --control-plane --yes --dead").exits(1).says("is not dead");
        let found = lab.enlist("doctor --cluster-only --format json").exits(1).json();
        assert!(
            found["findings"]
                .as_array()
                .unwrap()
                .iter()
                .any(|it| it["rule"] == "etcd-member-unhealthy")
        );

        lab.control("reinstall", &["cp3"]);
        let points = [&LEAVE_DEAD[..], &JOIN[1..5]].concat();
        killer.run(&lab, "replace cp3 cp3 --dead --yes", &points);
        assert_control_plane_is(&lab, &all);
        assert_eq!(kubectl(&lab, "cp2", "get nodes -l rack=r7 -o name"), "node/cp3");

        // A kill may pass over the next point, so these runs make up the number.
        while killer.kills < 20 {
            inventory(&lab, &all, &[]);
            killer.run(&lab, "remove cp1 --control-plane --yes", &LEAVE);
            inventory(&lab, &all[1..], &all[..1]);
            killer.run(&lab, "scaleup --yes", &JOIN[1..]);
            assert_control_plane_is(&lab, &all);
        }
    });
    for host in all {
        assert_eq!(
            kubectl(&lab, host, "get secret sealed -o jsonpath={.data.word} | base64 -d"),
            "plain"
        );
    }
    let stored = kubectl(&lab, "cp3", "get configmaps -o name");
    let stored = BTreeSet::from_iter(stored.lines().filter_map(|it| it.strip_prefix("configmap/")));
    let lost = Vec::from_iter(written.names.iter().filter(|name| !stored.contains(name.as_str())));
    assert!(lost.is_empty() && !written.names.is_empty(), "{lost:?}");
    eprintln!(
        "{} kills; {} writes, of which the longest waited {:?}",
        killer.kills,
        written.names.len(),
        written.longest_wait
    );
}

#[test]
fn preflight_and_doctor_name_each_obstacle_and_a_failed_join_is_undone() {
    let lab = Lab::real_cluster(&[], &["cp2"]);
    inventory(&lab, &["cp1"], &["cp2"]);
    lab.enlist("remove cp1 --control-plane --yes").exits(1).says("quorum");

    let configure = |script: &str| {
        lab.kubectl(&format!("-n kube-system get configmap kubeadm-config -o yaml | sed '{script}' | kubectl replace -f -"))
    };
    configure("s/controlPlaneEndpoint:/# &/; s/kubernetesVersion: v1.34/kubernetesVersion: v1.33/");
    etcdctl(&lab, "cp1", "member add ghost --learner --peer-urls https://198.18.1.77:2380");
    lab.on("cp1", "iptables -I INPUT -s 198.18.1.2 -p tcp --dport 2380 -j REJECT");
    let before = lab.changes("cp2");
    lab.enlist("scaleup --yes")
        .exits(1)
        .says("no `controlPlaneEndpoint`")
        .says("versions differ")
        .says("etcd has the learner")
        .says("TCP port 2380");
    assert_eq!(lab.changes("cp2"), before);
    configure(
        "s/# controlPlaneEndpoint:/controlPlaneEndpoint:/; s/kubernetesVersion: v1.33/kubernetesVersion: v1.34/",
    );
    lab.on("cp1", "iptables -D INPUT -s 198.18.1.2 -p tcp --dport 2380 -j REJECT");

    let request = "req -x509 -newkey ed25519 -nodes -keyout /dev/null -subj /CN=x -days 5";
    let certificate = Ran::of(lab.command("openssl").args(request.split(' '))).succeeds().stdout;
    lab.put("cp1", "/etc/kubernetes/pki/soon.crt", certificate);
    finds(&lab, "", &["etcd-learner", "certificate-ending"]).says("soon.crt ends on");
    lab.on("cp1", "rm /etc/kubernetes/pki/soon.crt");
    let ghost = etcdctl(&lab, "cp1", "member list | grep unstarted | cut -d , -f 1");
    lab.enlist(&format!("remove {ghost} --control-plane --dead --yes")).succeeds();

    // etcd cannot write its log there, so the new learner never starts.
    lab.on("cp2", "mkdir /var/lib/etcd; mount -t tmpfs -o size=4k tmpfs /var/lib/etcd");
    lab.enlist("scaleup --yes")
        .exits(1)
        .says("etcd will have 2 voters")
        .says("failed to open database")
        .says("The join was undone");
    assert_control_plane_is(&lab, &["cp1"]);
    lab.enlist("doctor cp2").exits(1).says("unfinished-join");
    lab.on("cp2", "umount /var/lib/etcd");
    lab.enlist("scaleup --yes").succeeds();
    assert_control_plane_is(&lab, &["cp1", "cp2"]);
    inventory(&lab, &["cp1", "cp2"], &[]);

    let published = |from: &str, to: &str| {
        lab.kubectl(&format!("-n kube-public get configmap cluster-info -o yaml | sed s/{from}:6443/{to}:6443/ | kubectl replace -f -"))
    };
    published("198.18.0.2", "198.18.1.1");
    lab.enlist("remove cp1 --control-plane --yes")
        .exits(1)
        .says("cluster-info names 198.18.1.1, which is this host");
    published("198.18.1.1", "198.18.0.2");

    lab.on("cp2", "systemctl stop kubelet");
    lab.kubectl("delete node cp2");
    finds(&lab, "--cluster-only", &["etcd-member-without-node"]);
    let alarm = |action: &str, alarm: &str| {
        lab.on("cp2", &format!(r#"cd /etc/kubernetes/pki/etcd
            post() {{ curl -sf --cacert ca.crt --cert peer.crt --key peer.key https://127.0.0.1:2379/v3/maintenance/$1 -d "$2"; }}
            id=$(post status '{{}}' | sed 's/.*member_id":\("[0-9]*"\).*/\1/')
            post alarm '{{"action": "{action}", "alarm": "{alarm}", "memberID": '$id'}}'"#))
    };
    for (name, rule) in [("NOSPACE", "etcd-full"), ("CORRUPT", "etcd-corrupt")] {
        alarm("ACTIVATE", name);
        lab.enlist("doctor --cluster-only").exits(1).says(rule);
        alarm("DEACTIVATE", name);
    }

    lab.on("cp2", "systemctl restart kubelet; echo mine >/var/lib/etcd/backup.db");
    lab.wait_for("cp1", "kubectl get node cp2 | grep -w Ready");
    // An API server cannot renew its entry while etcd has an alarm.
    lab.wait_for("cp1", "kubectl get endpoints kubernetes | grep 198.18.1.1: && kubectl get --raw /readyz --server https://198.18.1.1:6443");
    lab.kubectl("label node cp2 node-role.kubernetes.io/control-plane=");
    lab.enlist("remove cp2 --control-plane --out remove.plan").succeeds();
    lab.bare("", "apply --plan remove.plan --yes").succeeds();
    assert_control_plane_is(&lab, &["cp1"]);
    assert_eq!(
        lab.on("cp2", "test ! -e /etc/kubernetes/pki/ca.key; ls /var/lib/etcd"),
        "backup.db"
    );
}

#[test]
fn a_saved_plan_adds_a_control_plane_host_beside_a_worker_and_the_keys_leave_with_the_host() {
    let lab = Lab::real_cluster(&[], &["cp2", "w1"]);
    encrypt_secrets(&lab);
    lab.cluster_inventory("[new_control_plane.hosts.cp2]\n[new_nodes.hosts.w1]");
    lab.enlist("plan --out scaleup.plan").succeeds().never_says(KEY);
    assert!(!lab.read("scaleup.plan").contains(KEY));
    lab.bare("", "apply --plan scaleup.plan --yes").succeeds();
    assert_eq!(lab.ready_nodes(), "cp1 cp2 w1");
    assert_eq!(etcdctl(&lab, "cp2", "member list | grep -c 'started.*false'"), "2");
    lab.on("w1", "test ! -e /etc/kubernetes/enc");
    lab.enlist("plan --detailed-exitcode").succeeds();
    lab.enlist("promote --yes").succeeds();

    let (keys, removal) = ("/etc/kubernetes/enc/keys.yaml", "remove cp1 --control-plane");
    lab.on("cp1", &format!("cp {keys} /root/keys; echo '# The only copy.' >>{keys}"));
    lab.enlist(&format!("{removal} --check")).succeeds().says("no other host is known to have");
    lab.on("cp1", &format!("mv /root/keys {keys}"));
    lab.enlist(&format!("{removal} --yes")).succeeds().says("before-removing-cp1.db on cp2");
    lab.on("cp1", &format!("test ! -e {keys}"));
    assert_eq!(
        kubectl(&lab, "cp2", "get secret sealed -o jsonpath={.data.word} | base64 -d"),
        "plain"
    );
}

/// A pod of that name stands in for kube-vip.
#[test]
fn with_an_external_etcd_a_host_gets_the_sites_files_and_hooks_and_replaces_the_first() {
    let lab = Lab::real_cluster(&["--external-etcd"], &["cp2"]);
    encrypt_secrets(&lab);
    let kube_vip = "apiVersion: v1\nkind: Pod\nmetadata: {name: kube-vip, namespace: kube-system}\nspec:
  hostNetwork: true\n  containers:\n  - name: kube-vip\n    image: registry.k8s.io/pause:3.10.1\n    env:
    - name: bgp_routerid\n      value: 198.18.1.1\n";
    lab.put("cp1", "/etc/kubernetes/manifests/kube-vip.yaml", kube_vip);
    lab.put("cp1", "/srv/site/hook.conf", "client-key: /etc/kubernetes/pki/hook.key\n");
    lab.on("cp1", "chown 65532:65532 /srv/site/hook.conf; cd /etc/kubernetes/pki; echo used >hook.key; echo private >alice.key");
    lab.put("cp1", "/srv/patches/kubeletconfiguration.yaml", "maxPods: 77\n");
    lab.on("cp2", "ip address add 198.18.9.2/16 dev eth0");
    for hook in ["after-control-plane-ready", "before-control-plane-leave"] {
        let tasks = format!("tasks:\n- copy: {{dest: /srv/{hook}, content: ran}}\n");
        lab.write(&format!("templates/{hook}/template.yml"), tasks);
    }
    let settings = "-e '{control_plane_address: 198.18.9.2, control_plane_files: [/srv/site], \
        kubeadm_patches: /srv/patches, etcd_snapshot_dir: /srv/snapshots}'";
    inventory(&lab, &["cp1"], &["cp2"]);
    lab.enlist(&format!("replace cp1 cp2 --yes --edit-inventory {settings}"))
        .succeeds()
        .says("its API server answers at 198.18.9.2:6443")
        .says("the external etcd's member etcd1 is on this host, and stays")
        .says("write /srv/before-control-plane-leave")
        .says("before-removing-cp1.db on cp2");
    lab.on("cp1", "test ! -e /etc/kubernetes/enc/keys.yaml");
    lab.on(
        "cp2",
        "test -s /srv/snapshots/*before-removing-cp1.db; test -s /etc/kubernetes/enc/keys.yaml",
    );
    assert_eq!(lab.on("cp2", "stat -c %u:%g /srv/site/hook.conf"), "65532:65532");
    assert!(lab.read("inventory.toml").contains("[control_plane]\nhosts = [\"cp2\"]"));
    lab.on("cp1", "systemctl is-active etcd; test -e /etc/ssl/etcd/ca.crt");
    lab.on("cp2", "cd /etc/kubernetes/pki; test -e hook.key; test ! -e alice.key; test -e /srv/after-control-plane-ready; cd /etc/kubernetes/manifests
        test ! -e etcd.yaml; grep 'value: 198.18.9.2' kube-vip.yaml");
    let nodes = "kubectl --kubeconfig /etc/kubernetes/admin.conf get nodes -o 'jsonpath={.items[*].status.capacity.pods}'";
    assert_eq!(lab.on("cp2", nodes), "77");
    let restore = "cp /srv/snapshots/*before-adding-cp2.db /opt/etcd/saved.db
        chroot /opt/etcd /usr/local/bin/etcdutl snapshot restore /saved.db --data-dir /restored";
    lab.on("cp1", restore);
}

#[test]
fn a_worker_is_replaced_only_by_a_proven_one_and_a_dead_one_under_its_own_name() {
    let lab = Lab::cluster(&["n1"]);
    lab.control("full", &["n2"]);
    lab.enlist("scaleup --yes").succeeds();
    lab.kubectl("label node n1 rack=r7; kubectl taint node n1 db=yes:NoSchedule");
    let marked = || {
        lab.wait_for_taints();
        lab.kubectl("get nodes -l rack=r7 -o 'jsonpath={.items[*].metadata.name} {.items[*].spec.taints[*].key}'")
    };
    lab.cluster_inventory("[nodes]\nhosts = ['n1']\n[new_nodes]\nhosts = ['n2']");

    lab.write("templates/after-ready/template.yml", "tasks:\n- command: test -e /run/allowed\n");
    lab.enlist("replace n1 n2 --yes").exits(1).says("n2 has not been proven");
    assert_eq!(lab.ready_nodes(), "cp1 n1 n2");
    std::fs::remove_dir_all(lab.path("templates")).unwrap();
    lab.enlist("replace n1 n2 --edit-inventory --out replace.plan").exits(2);
    lab.enlist("replace n1 n2 --yes --edit-inventory").succeeds();
    assert_eq!((lab.ready_nodes(), marked()), ("cp1 n2".into(), "n2 db".into()));
    assert_eq!(
        lab.offline("inventory --list -i inventory.toml").json()["nodes"]["hosts"],
        serde_json::json!(["n2"])
    );

    lab.control("reinstall", &["n2"]);
    lab.enlist("replace n2 n2 --dead --out replace.plan").succeeds();
    lab.bare("", "apply --plan replace.plan --yes").succeeds();
    assert_eq!((lab.ready_nodes(), marked()), ("cp1 n2".into(), "n2 db".into()));
    lab.enlist("replace n2 n2 --dead --yes --format json").succeeds().counts("n2", "changed=0");
}

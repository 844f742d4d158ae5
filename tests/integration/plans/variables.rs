//! Each declared setting of the scale-up changes the default text plan.

use std::collections::{BTreeMap, BTreeSet};

use enlist::settings::Setting;

use crate::support::{Lab, Ran};

/// The other variables that a case needs, a variable, and a value for it in YAML.
type Case = (&'static str, &'static str, &'static str);

const DNS: &str = "dns_servers: [198.18.1.3]";
const LOCAL_DNS: &str = "dns_servers: [198.18.1.3], dns_node_local: true";
const DOCKER: &str = "container_runtime: docker";
const RUNTIME_REPO: &str = "container_runtime_repo_url: 'http://a.test/runtime/'";
const REPO_FILES: &str = "repo_files: [site.list], repo_files_from: cp1";
const GPU: &str = "gpu_node: true";
const EDGE: &str =
    "edge_partition: north, edge_min_mbit: 0, edge_partitions: { north: { category: IES,
    border_group: n, node_subnets: [198.18.1.2/32], pod_subnets: [10.244.64.0/20] } }";
const PROXY_LOGIN: &str = "http_proxy: 'http://me:hunter2-proxy@proxy.test:3128'";
const REGISTRY_LOGIN: &str =
    "registries: [{ name: r.test, username: me, password: hunter2-registry }]";

const KUBEADM: &[Case] = &[
    ("", "node_name", "other"),
    ("", "kubelet_extra_args", "{ max-pods: 50 }"),
    ("", "kubeadm_ignore_preflight_errors", "[Swap]"),
    ("", "kubernetes_repo_key_url", "http://a.test/other.key"),
    ("", "kubernetes_repo_url", "http://a.test/deb/"),
    ("", "ansible_host", "198.18.1.2"),
    ("", "ansible_port", "22"),
    ("", "ansible_user", "ops"),
    ("", "node_hostname", "other"),
    ("", "node_ip", "198.18.1.2"),
    ("", "node_labels", "{ rack: a }"),
    ("", "join_labels", "{ rack: a }"),
    ("", "node_taints", "['rack=a:NoSchedule']"),
    ("", "cri_socket", "unix:///run/other.sock"),
    ("", "node_tcp_ports", "[10250]"),
    ("", "node_udp_ports", "[8472]"),
    ("", "node_pod_subnets", "[10.9.0.0/16]"),
    ("", "node_port_sources", "[198.18.0.0/16]"),
    ("", "node_ready_timeout", "100"),
    ("", "selinux_state", "enforcing"),
    ("", "prepare_only", "true"),
    ("", "disable_swap", "false"),
    ("", "time_sync", "false"),
    ("", "kernel_modules", "[dummy]"),
    ("", "kernel_settings", "{ net.ipv4.tcp_syncookies: 2 }"),
    ("", "base_packages", "[tree]"),
    ("", "required_packages", "[curl]"),
    ("", "local_packages", "[own.deb]"),
    (
        "",
        "apt_repos",
        "[{ name: own, repo: 'deb http://a.test/ ./', key_url: 'http://a.test/key' }]",
    ),
    ("", "stock_repo_patterns", "['stock*']"),
    ("stock_repo_patterns: ['stock*']", "stock_repo_backup", "/srv/old"),
    ("repo_files_from: cp1", "repo_files", "[site.list]"),
    (REPO_FILES, "repo_files_from", "tower"),
    ("", "container_runtime", "docker"),
    ("", "container_runtime_package", "containerd.io"),
    ("", "hold_runtime", "false"),
    ("", "container_runtime_repo_url", "http://a.test/runtime/"),
    (RUNTIME_REPO, "container_runtime_repo_key_url", "http://a.test/other.key"),
    (RUNTIME_REPO, "container_runtime_repo_suite", "bookworm stable"),
    ("", "cni_bin_dir", "/srv/cni"),
    ("", "containerd_settings", "{ root: /srv/containerd }"),
    (DOCKER, "docker_settings", "{ debug: true }"),
    ("", "http_proxy", "http://proxy.test:3128"),
    ("", "https_proxy", "http://proxy.test:3128"),
    (PROXY_LOGIN, "http_proxy", "http://me:hunter2-proxy@other.test:3128"),
    (PROXY_LOGIN, "no_proxy", "[.corp.test]"),
    ("", "ca_certificates", "[site-ca.pem]"),
    ("", "registries", "[{ name: r.test, mirrors: ['https://m.test'] }]"),
    (REGISTRY_LOGIN, "registries", "[{ name: r.test, username: you, password: hunter2-registry }]"),
    ("", "image_archives", "[images.tar]"),
    ("", "pull_images", "[r.test/own:1]"),
    ("", "pull_cluster_images", "false"),
    ("", "dns_servers", "[198.18.1.3]"),
    (DNS, "dns_search", "[corp.test]"),
    (DNS, "dns_test_name", "outside.example.test"),
    (DNS, "dns_keep_other_servers", "true"),
    (DNS, "dns_upstream_file", "/etc/dnsmasq.d/other.conf"),
    (DNS, "dns_node_local", "true"),
    (LOCAL_DNS, "dns_node_address", "127.0.0.2"),
    (DNS, "dns_allowed_subnets", "[198.18.1.0/24]"),
    ("", "skip_proof", "true"),
    ("", "probe_image", "localhost/busybox:lab"),
    ("", "probe_namespace", "default"),
    ("", "probe_dns_name", "outside.example.test"),
    ("", "probe_skip", "[logs]"),
    ("", "probe_patience", "5"),
    ("", "proof_ignored_daemonsets", "[kube-system/agent]"),
    ("", "gpu_node", "true"),
    (GPU, "gpu_toolkit_repo_url", "http://a.test/gpu/"),
    (GPU, "gpu_toolkit_repo_key_url", "http://a.test/other.key"),
    (GPU, "gpu_capacity_timeout", "5"),
    // A host in a partition's subnet must belong to it, so the two are set together.
    (
        "edge_min_mbit: 0",
        "edge_partition",
        "north, edge_partitions: { north: { category: IES, border_group: n, node_subnets: [198.18.1.2/32], pod_subnets: [10.244.64.0/20] } }",
    ),
    (
        EDGE,
        "edge_partitions",
        "{ north: { category: IES, border_group: other, node_subnets: [198.18.1.2/32], pod_subnets: [10.244.64.0/20] } }",
    ),
];

/// These decide whether a host is admitted, so each case turns a plan that succeeds into a failure.
const LIMITS: &[Case] = &[
    ("", "min_free_mib", "999999999"),
    ("", "supported_os_families", "[RedHat]"),
    ("", "scaleup_reach", "{ new_nodes: [copy] }"),
    ("", "ansible_become_user", "ops"),
    ("ansible_user: ops", "ansible_become", "false"),
    (EDGE, "edge_architectures", "[s390x]"),
    (EDGE, "edge_min_mbit", "99999999"),
];

/// For a host that an earlier join has left half done, which is otherwise refused.
const HALF_JOINED: Case = ("", "reset_failed", "true");

/// It takes two hosts to make batches.
const BATCHES: Case = ("", "scaleup_serial", "1");

const OKD: &[Case] = &[
    ("", "yum_repos", "[{ name: own, baseurl: 'http://a.test/own/' }]"),
    (
        "yum_repos: [{ name: own, baseurl: 'http://me:hunter2-repo@a.test/own/' }]",
        "yum_repos",
        "[{ name: own, baseurl: 'http://me:hunter2-repo@b.test/own/' }]",
    ),
    ("", "okd_repo_url", "http://a.test/okd/"),
    ("", "okd_repo_key_url", "http://a.test/other.key"),
    ("", "centos_use_vault", "false"),
    ("", "centos_vault_url", "http://a.test/vault"),
    ("", "centos_vault_key_url", "http://a.test/other.key"),
    ("", "okd_log_level", "4"),
    ("", "okd_serving_names", "[other.test]"),
    ("", "okd_tcp_ports", "[10250]"),
    ("", "okd_udp_ports", "[4790]"),
    ("", "openshift_node_group_name", "node-config-other"),
    ("", "node_hostname", "other"),
    ("", "node_labels", "{ rack: a }"),
    ("", "node_taints", "['rack=a:NoSchedule']"),
    ("", "node_ready_timeout", "100"),
    ("", "dns_search", "[corp.test]"),
    ("", "skip_proof", "true"),
];

/// A reason, and the settings that have no case for that reason.
const WITHOUT_A_CASE: [(&str, &str); 5] = [
    (
        "It is for a control-plane host, so its case is in control_plane/.",
        "control_plane_address control_plane_files etcd_snapshot_dir kubeadm_patches",
    ),
    (
        "It needs a cluster with something to adopt, so its case is in adoption.rs.",
        "adopt_skip kubelet_serving_names node_ip6",
    ),
    (
        "It only admits a host, and the lab's hosts share one clock, so no value refuses one.",
        "max_clock_skew",
    ),
    (
        "It only tells ssh or sudo how to let the same user in, and some are secrets.",
        "ansible_ssh_private_key_file ansible_become_password ansible_become_method
         ansible_connection ansible_ssh_common_args",
    ),
    (
        "Another command reads it, and the scale-up of a blank host does not.",
        "central_addons clear_keep_packages clear_keep_paths infra_accept_registry_loss
         infra_move_timeout infra_pools reboot_timeout rollout_reach upgrade_ignored_apis workload_timeout",
    ),
];

#[test]
fn offline_each_declared_setting_has_a_case_or_a_reason() {
    let cases = [KUBEADM, LIMITS, &[HALF_JOINED, BATCHES], OKD].concat();
    let excused = WITHOUT_A_CASE.iter().flat_map(|(_, names)| names.split_whitespace());
    let covered: BTreeSet<&str> = cases.iter().map(|case| case.1).chain(excused).collect();
    let declared: BTreeSet<&str> = Setting::all().map(|setting| setting.name).collect();
    assert_eq!(Vec::from_iter(declared.difference(&covered)), [&""; 0], "these need a case");
    assert_eq!(Vec::from_iter(covered.difference(&declared)), [&""; 0], "these are not declared");
}

/// The default text plan for one new node. The host's own variable wins over its group's.
fn plan(lab: &Lab, host: &str, others: &str, own: &str) -> Ran {
    let mut inventory =
        format!("new_nodes: {{ hosts: {{ {host}: {{ {own} }} }}, vars: {{ {others} }} }}\n");
    if others == DNS {
        inventory += &format!("dns: {{ hosts: {{ tower: {{ {own} }} }} }}\n");
    }
    let name = format!("case-{:?}.yml", std::thread::current().id()).replace(['(', ')'], "");
    lab.write(&name, inventory);
    lab.enlist(&format!("plan -i {name}")).never_says("hunter2")
}

/// A plan spends much of its time waiting for the cluster.
fn in_parallel<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    std::thread::scope(|scope| {
        let shares = items.chunks(items.len().div_ceil(4));
        let work = &work;
        let threads =
            shares.map(|share| scope.spawn(move || Vec::from_iter(share.iter().map(work))));
        let threads: Vec<_> = threads.collect();
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    })
}

/// Plans each case, and requires this exit status and another text than without it.
fn each_changes_the_plan(lab: &Lab, host: &str, cases: &[Case], status: i32) {
    let contexts = Vec::from_iter(BTreeSet::from_iter(cases.iter().map(|case| case.0)));
    let without = in_parallel(&contexts, |others| (*others, plan(lab, host, others, "")));
    let without = BTreeMap::from_iter(without);
    // Otherwise any two plans would differ.
    assert_eq!(plan(lab, host, "", "").succeeds().stdout, without[""].stdout);
    let fault = |(others, name, value): &Case| {
        if without[others].status != 0 {
            return Some(format!("the plan without {name} fails: {}", without[others]));
        }
        let ran = plan(lab, host, others, &format!("{name}: {value}"));
        match (ran.status == status, ran.stdout == without[others].stdout) {
            (true, false) => None,
            (true, true) => Some(format!("{name} does not change the plan")),
            (false, _) => {
                let end: Vec<_> = ran.stdout.lines().rev().take(12).collect();
                Some(format!("{name} gives status {}: {end:#?} {}", ran.status, ran.stderr))
            }
        }
    };
    let faults: Vec<String> = in_parallel(cases, fault).into_iter().flatten().collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

/// With no firewall, the ports would change nothing.
const FIREWALL: &str = "iptables -A INPUT -m conntrack --ctstate ESTABLISHED -j ACCEPT
    iptables -A INPUT -p tcp --dport 22 -j ACCEPT; iptables -A INPUT -j REJECT";

/// A blank node1 on which each of the variables has something to change.
fn kubeadm_lab() -> Lab {
    let lab = Lab::cluster(&["node1"]);
    lab.control("tower", &["tower"]);
    lab.cluster_inventory("[others.hosts.tower]\n");
    lab.on("node1", FIREWALL);
    lab.on(
        "node1",
        "echo '/swap none swap sw 0 0' >>/etc/fstab; : >/etc/apt/sources.list.d/stock.list",
    );
    lab.put("node1", "/usr/bin/nvidia-smi", "#!/bin/sh\necho 'GPU 0: Stand-in (UUID: GPU-0)'\n");
    lab.on("node1", "chmod +x /usr/bin/nvidia-smi");
    for host in ["cp1", "tower"] {
        lab.put(host, "/etc/apt/sources.list.d/site.list", format!("deb http://{host}.test/ ./\n"));
    }
    lab.write("own.deb", "!<arch>\n");
    crate::restricted::write_example_files(&lab);
    lab
}

#[test]
fn the_joins_own_variables_change_the_plan_and_a_password_does_not() {
    let lab = kubeadm_lab();
    each_changes_the_plan(&lab, "node1", &KUBEADM[..4], 0);
    let logins = format!("{PROXY_LOGIN}, {REGISTRY_LOGIN}");
    let with = |password| plan(&lab, "node1", &logins.replace("hunter2", password), "").succeeds();
    assert_eq!(with("hunter2").says("r.test").stdout, with("hunter2-other").stdout);
}

mod slow {
    use super::*;

    #[test]
    fn each_variable_changes_the_plan_of_a_kubeadm_node() {
        let lab = kubeadm_lab();
        each_changes_the_plan(&lab, "node1", KUBEADM, 0);
        let ((others, name, value), hosts) = (BATCHES, "tower: {}, node1");
        plan(&lab, hosts, others, "").never_says("runs in");
        plan(&lab, hosts, &format!("{name}: {value}"), "").says("runs in 2 batches");
    }

    #[test]
    fn each_limit_decides_whether_the_plan_admits_a_node() {
        let lab = kubeadm_lab();
        each_changes_the_plan(&lab, "node1", LIMITS, 1);
        lab.put(
            "node1",
            "/etc/kubernetes/pki/ca.crt",
            lab.on("cp1", "cat /etc/kubernetes/pki/ca.crt"),
        );
        let (others, name, value) = HALF_JOINED;
        plan(&lab, "node1", others, "").exits(1).says("half-joined");
        plan(&lab, "node1", others, &format!("{name}: {value}")).says("node-reset");
    }

    #[test]
    fn each_variable_changes_the_plan_of_an_okd_node() {
        let lab = crate::okd::slow::lab_with(crate::okd::slow::TOWER);
        lab.write("inventory.toml", "[masters.hosts.master]\n");
        lab.on("node6", FIREWALL);
        lab.on(
            "master",
            "kubectl -n openshift-node get configmap node-config-compute -o json |
             sed s/node-config-compute/node-config-other/ | kubectl create -f -",
        );
        each_changes_the_plan(&lab, "node6", OKD, 0);
    }
}

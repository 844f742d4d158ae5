//! Tells clusters apart from the files and API replies that each kind has.

use std::path::Path;

use serde_json::{Value, json};

use super::Distribution;
use crate::modules::testing::TestHost;
use crate::remote::Reply;

const KUBEADM: &str = "/etc/kubernetes/admin.conf";
const OKD: &str = "/etc/origin/master/admin.kubeconfig";
const DESCRIBE: &str = "kube_cluster: {}";
const LIST: &str = "kube_member: {list: true, supported_only: true}";

fn failure(message: &str) -> Reply {
    Reply { status: 1, stderr: message.into(), ..Reply::default() }
}

/// A cluster whose control-plane host has `files`. Its API finds nothing but its version and one
/// Node. Every request is answered from data.
fn cluster(files: &str, version: &str, node: &Value) -> TestHost {
    let mut host = TestHost::new();
    host.answer("", failure("Error from server (NotFound)"));
    host.answer("for marker in", Reply::success(files.to_owned()));
    reply(&mut host, "--raw /version\n", &json!({ "gitVersion": version }));
    reply(&mut host, "/api/v1/nodes?limit", &json!({ "items": [node] }));
    reply(&mut host, "/api/v1/nodes/n1", node);
    host
}

fn reply(host: &mut TestHost, request: &str, object: &Value) {
    host.answer(request, Reply::success(object.to_string()));
}

fn node(labels: &Value, annotations: &Value, os_image: &str) -> Value {
    json!({
        "metadata": { "name": "n1", "labels": labels, "annotations": annotations },
        "status": { "nodeInfo": { "osImage": os_image } },
    })
}

fn plain_node() -> Value {
    node(&json!({}), &json!({}), "Ubuntu 24.04 LTS")
}

fn labelled(key: &str) -> Value {
    node(&json!({ key: "a" }), &json!({}), "Ubuntu 24.04 LTS")
}

fn kubeconfig() -> String {
    "clusters: [cluster: {server: 'https://api:443', certificate-authority-data: Y2E=}]".into()
}

fn with_kubeadm_objects(mut host: TestHost, cluster_configuration: &str) -> TestHost {
    for (name, key, text) in [
        ("cluster-info", "kubeconfig", &*kubeconfig()),
        ("kubeadm-config", "ClusterConfiguration", cluster_configuration),
        ("kubelet-config", "kubelet", "{}"),
    ] {
        let map = json!({ "metadata": { "name": name }, "data": { key: text } });
        reply(&mut host, &format!("configmaps/{name}"), &map);
    }
    host
}

fn with_control_plane_node(mut host: TestHost) -> TestHost {
    host.answer("node-role.kubernetes.io/control-plane", Reply::success("n1".to_owned()));
    host
}

fn okd() -> TestHost {
    let mut host = cluster(OKD, "v1.11.0+d4cacc0", &plain_node());
    reply(&mut host, "/version/openshift", &json!({ "gitVersion": "v3.11.0+62803d0-1" }));
    host.answer("cat /etc/origin/master/bootstrap.kubeconfig", Reply::success(kubeconfig()));
    host
}

#[track_caller]
fn assert_refused_as(mut host: TestHost, name: &str, evidence: &str) {
    for task in [DESCRIBE, LIST] {
        let refusal = host.plan(task).unwrap_err();
        let is_named = refusal.starts_with(&format!("this is {name}: "));
        assert!(is_named && refusal.contains(evidence), "{task}: {refusal}");
    }
}

#[test]
fn the_api_names_an_unsupported_cluster_whichever_kubeconfig_leads_to_it() {
    let annotated = |key: &str| node(&json!({}), &json!({ key: "[]" }), "");
    let talos = node(&json!({}), &json!({}), "Talos (v1.9.5)");
    for files in ["", KUBEADM] {
        for (name, version, node, evidence) in [
            ("k3s", "v1.31.4+k3s1", plain_node(), "v1.31.4+k3s1"),
            ("k3s", "v1.31.4", annotated("k3s.io/node-args"), "annotation k3s.io/node-args"),
            ("RKE2", "v1.31.4+rke2r1", plain_node(), "v1.31.4+rke2r1"),
            ("RKE2", "v1.31.4", annotated("rke2.io/node-args"), "annotation rke2.io/node-args"),
            ("k0s", "v1.31.4+k0s", plain_node(), "v1.31.4+k0s"),
            ("Talos", "v1.32.3", talos.clone(), "the Node n1 runs Talos (v1.9.5)"),
            ("Amazon EKS", "v1.30.8-eks-2d5f260", plain_node(), "v1.30.8-eks-2d5f260"),
            ("Amazon EKS", "v1.30.8", labelled("eks.amazonaws.com/nodegroup"), "label eks."),
            ("Google GKE", "v1.31.5-gke.1023000", plain_node(), "v1.31.5-gke.1023000"),
            ("Azure AKS", "v1.31.5", labelled("kubernetes.azure.com/cluster"), "label kubernetes."),
        ] {
            assert_refused_as(cluster(files, version, &node), name, evidence);
        }
    }
}

#[test]
fn files_name_an_unsupported_cluster_whose_api_cannot_be_asked() {
    for (name, file) in [
        ("k3s", "/etc/rancher/k3s/k3s.yaml"),
        ("RKE2", "/etc/rancher/rke2/rke2.yaml"),
        ("k0s", "/var/lib/k0s/pki/admin.conf"),
    ] {
        let mut host = cluster(file, "", &plain_node());
        host.answer("exec $client", failure("root has no login to the cluster on this host"));
        assert_refused_as(host, name, file);
    }
}

#[test]
fn kubeadms_leftover_objects_do_not_hide_another_distribution() {
    let k3s = with_kubeadm_objects(cluster(KUBEADM, "v1.31.4+k3s1", &plain_node()), "{}");
    assert_refused_as(k3s, "k3s", "+k3s1");
    let talos = cluster("", "v1.32.3", &node(&json!({}), &json!({}), "Talos (v1.9.5)"));
    assert_refused_as(with_control_plane_node(with_kubeadm_objects(talos, "{}")), "Talos", "n1");
}

#[test]
fn kubeadm_is_accepted_on_a_cloud_and_with_a_providers_build() {
    let leftovers = format!("{KUBEADM}\n/etc/rancher/k3s/k3s.yaml");
    for (files, version, node) in [
        (KUBEADM, "v1.25.5-eks-c248520", plain_node()),
        (KUBEADM, "v1.29.4-gke.1600", plain_node()),
        (KUBEADM, "v1.31.5", labelled("topology.k8s.aws/zone-id")),
        (KUBEADM, "v1.31.5", labelled("topology.gke.io/zone")),
        (KUBEADM, "v1.31.5", labelled("kubernetes.azure.com/cluster")),
        (KUBEADM, "v1.31.5", node(&json!({}), &json!({}), "Talos (v1.9.5)")),
        (&leftovers, "v1.31.5", plain_node()),
    ] {
        let mut host = with_kubeadm_objects(cluster(files, version, &node), "{}");
        assert_eq!(host.plan(DESCRIBE).unwrap().result["flavour"], "kubeadm", "{version} {node}");
        host.plan(LIST).unwrap();
    }
}

#[test]
fn a_cluster_with_its_own_control_plane_is_not_taken_for_a_managed_one() {
    let eks_distro = || cluster("", "v1.25.5-eks-c248520", &plain_node());
    for mut host in
        [with_kubeadm_objects(eks_distro(), "{}"), with_control_plane_node(eks_distro())]
    {
        host.plan(LIST).unwrap();
        let refusal = host.plan(DESCRIBE).unwrap_err();
        assert!(refusal.starts_with("the control-plane host has neither "), "{refusal}");
    }
}

#[test]
fn the_nodes_of_any_cluster_can_be_listed() {
    let mut host = cluster("/etc/rancher/k3s/k3s.yaml", "v1.31.4+k3s1", &plain_node());
    host.answer("machineID", Reply::success("n1|id|10.0.0.1|True|||||||\n".to_owned()));
    assert_eq!(host.plan("kube_member: {list: true}").unwrap().result["nodes"][0]["name"], "n1");
}

#[test]
fn every_distribution_registers_the_same_fields() {
    let kubeadm = with_kubeadm_objects(cluster(KUBEADM, "v1.34.3", &plain_node()), "{}");
    let clusters: [TestHost; Distribution::ALL.len()] = [kubeadm, okd()];
    let results = clusters.map(|mut host| host.plan(DESCRIBE).unwrap().result);
    let fields = "flavour version endpoint cgroup_driver image_repository sandbox_image \
        kube_proxy_server kube_proxy_images daemon_images allows_swap network_plugins \
        node_port_range pod_subnets service_subnets dns_domain hold_taint probe_namespace";
    for (result, distribution) in results.iter().zip(Distribution::ALL) {
        assert_eq!(result["flavour"], json!(distribution));
        assert_eq!(Vec::from_iter(result.keys()), Vec::from_iter(fields.split(' ')));
    }
}

#[test]
fn the_oldest_api_server_that_answers_sets_the_version() {
    let mut host = with_kubeadm_objects(cluster(KUBEADM, "v1.34.3", &plain_node()), "{}");
    let servers = ["10.0.0.1", "10.0.0.2", "fd00::3"].map(|ip| json!({ "ip": ip }));
    let endpoints = json!({ "subsets": [{ "addresses": servers, "ports": [{ "port": 6443 }] }] });
    reply(&mut host, "endpoints/kubernetes", &endpoints);
    reply(&mut host, "https://10.0.0.2:6443", &json!({ "gitVersion": "v1.33.10" }));
    host.answer("--output=name", Reply::success("daemonset.apps/canal\n".to_owned()));
    let result = host.plan(DESCRIBE).unwrap().result;
    assert_eq!(
        json!([result["version"], result["network_plugins"]]),
        json!(["1.33.10", ["flannel"]])
    );
}

#[test]
fn kubeadms_flags_are_read_from_a_map_or_a_list() {
    for flags in [
        "{service-node-port-range: 80-90, audit-log-maxage: 30}",
        "[{name: service-node-port-range, value: 1-2}, {name: service-node-port-range, value: 80-90}]",
    ] {
        let config = format!(
            "apiServer: {{extraArgs: {flags}}}\nnetworking: {{podSubnet: '10.0.0.0/16, fd00::/56'}}"
        );
        let mut host = with_kubeadm_objects(cluster(KUBEADM, "v1.34.3", &plain_node()), &config);
        let result = host.plan(DESCRIBE).unwrap().result;
        assert_eq!(result["node_port_range"], "80-90");
        assert_eq!(result["pod_subnets"], json!(["10.0.0.0/16", "fd00::/56"]));
    }
}

/// The code of each source file outside this folder, without its comments and its tests.
fn code_elsewhere() -> Vec<(String, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let paths = ["rs", "sh"].into_iter().flat_map(|extension| {
        let root = glob::Pattern::escape(&root.to_string_lossy());
        glob::glob(&format!("{root}/src/**/*.{extension}")).unwrap()
    });
    let files = paths.map(Result::unwrap).filter_map(|path| {
        let name = path.strip_prefix(root).unwrap().to_string_lossy().into_owned();
        let is_exempt = ["kube/distribution/", "tests", "fuzz"].iter().any(|it| name.contains(it));
        let text = std::fs::read_to_string(&path).unwrap();
        let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
        let code: Vec<&str> = code.filter(|line| !line.trim_start().starts_with("//")).collect();
        (!is_exempt).then(|| (name, code.join("\n")))
    });
    files.collect()
}

#[test]
fn nothing_else_names_a_distribution_or_its_paths_and_units() {
    /// It belongs to OKD's hook for NetworkManager, which `resolver` finds on a host that need not
    /// be a node.
    const ALLOWED: &str = "/etc/origin/node/resolv.conf";
    const SETTINGS_DEFAULT: &str = "Value(\"/etc/kubernetes/patches\")";
    const HELP_EXAMPLE: &str = "-- 'journalctl -u kubelet";
    let mut words = vec!["kubelet.service".to_owned(), "-u kubelet".to_owned()];
    for distribution in Distribution::ALL {
        let layout = distribution.layout();
        words.push(format!("Distribution::{distribution:?}"));
        words.extend(layout.node_state.iter().map(|(folder, _)| (*folder).to_owned()));
        words.extend(layout.control_plane_files.iter().map(|file| (*file).to_owned()));
        words.push(layout.admin_kubeconfig.to_owned());
        // The bare word is also the program's name.
        words.extend(layout.kubelet_units().filter(|unit| *unit != "kubelet").map(str::to_owned));
    }
    let files = code_elsewhere();
    assert!(files.len() > 100, "the sources were not found");
    let mut found = Vec::new();
    for (name, code) in files {
        let code =
            code.replace(ALLOWED, "").replace(SETTINGS_DEFAULT, "").replace(HELP_EXAMPLE, "");
        let named = words.iter().filter(|word| code.contains(*word));
        found.extend(named.map(|word| format!("{name}: {word}")));
    }
    assert!(found.is_empty(), "ask the distribution's layout for these:\n{}", found.join("\n"));
}

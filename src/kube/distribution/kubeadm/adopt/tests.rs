//! Decides `kube_adopt` for clusters and reference nodes that are given as data.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use crate::modules::Decision;
use crate::modules::testing::TestHost;
use crate::remote::Reply;

const CA: &str = "-----BEGIN CERTIFICATE-----\nb3Vycw==\n-----END CERTIFICATE-----\n";
const INTERFACES: &str = "2: eth0 inet 10.0.2.15/24 scope global eth0
3: eth1 inet 10.1.0.9/24 scope global eth1
2: eth0 inet6 fd00::dead/64 scope global temporary dynamic
2: eth0 inet6 fd00::9/64 scope global dynamic
route4 default via 10.0.2.2 dev eth0
route6 default via fe80::1 dev eth0 proto ra metric 1024
/proc/sys/net/ipv6/conf/eth0/accept_ra";
const MANIFEST: &str = "spec: {hostNetwork: true, containers: [image: 'r.test/nginx:1'],
  volumes: [hostPath: {path: /etc/enlist-test-balancer}, hostPath: {path: /var/log}]}";
const LOCAL: &str = "kube_proxy_server: 'https://127.0.0.1:6443'";

/// A cluster whose kubelets get `config`, with a reference node `w1` whose kubelet has `flags`, and
/// which prints these other sections.
fn cluster(config: &str, flags: &str, sections: &[(&str, &str)]) -> TestHost {
    let mut host = TestHost::new();
    let kubeconfig = format!(
        "clusters: [cluster: {{server: 'https://api.test:6443', certificate-authority-data: {}}}]",
        BASE64_STANDARD.encode(CA)
    );
    for (name, key, text) in
        [("cluster-info", "kubeconfig", &*kubeconfig), ("kubelet-config", "kubelet", config)]
    {
        let map = json!({ "metadata": { "name": name }, "data": { key: text } });
        host.answer(&format!("configmaps/{name}"), Reply::success(map.to_string()));
    }
    let command = format!("kubelet {flags}").replace(' ', "\n");
    let interfaces = "3: eth1 inet 10.1.0.5/24 scope global eth1";
    let own = [("name", "w1"), ("command", &command), ("root", ""), ("interfaces", interfaces)];
    let all = own.iter().chain(sections).map(|(name, text)| format!("\u{1e}{name}\n{text}\n"));
    host.answer("MainPID", Reply::success(all.collect::<String>()));
    host.answer("route4", Reply::success(INTERFACES));
    host.answer("Written by enlist", Reply::success(""));
    host.answer("/proc/net/tcp", Reply { status: 1, ..Reply::default() });
    host
}

fn adopt(host: &mut TestHost, arguments: &str) -> Decision {
    host.plan(&format!("kube_adopt: {{{arguments}}}")).unwrap()
}

/// Everything of a decision that a plan or a variable could show.
fn shown(decision: &Decision) -> String {
    let Decision { summary, warnings, diffs, result, .. } = decision;
    format!("{summary} {warnings:?} {diffs:?} {result:?}")
}

fn with_balancer(config: &str) -> TestHost {
    let manifest = "/etc/kubernetes/manifests/enlist-test.yml";
    let mut host =
        cluster("{}", "", &[("manifests", manifest), ("server", "https://localhost:6443")]);
    let file =
        |path: &str, text: &str| format!("file:644:{}:{path}\n", BASE64_STANDARD.encode(text));
    host.answer(&format!("find -L {manifest}"), Reply::success(file(manifest, MANIFEST)));
    let folder = "/etc/enlist-test-balancer";
    let files = match config {
        "a key" => format!("credential:600::{folder}/tls.key\n"),
        _ => format!("directory:700::{folder}\n{}", file(&format!("{folder}/nginx.conf"), config)),
    };
    host.answer(&format!("find -L {folder} "), Reply::success(files));
    host
}

#[test]
fn a_node_that_kubeadm_set_up_has_nothing_to_adopt_or_to_name() {
    let config =
        "{cgroupDriver: systemd, syncFrequency: 0s, failSwapOn: false, clusterDNS: [10.96.0.10]}";
    let flags = "--config=/var/lib/kubelet/config.yaml --hostname-override=w1 --provider-id=x://1";
    let decision = adopt(&mut cluster(config, flags, &[("config", config)]), "");
    assert!(decision.actions.is_empty() && !decision.is_message, "{}", shown(&decision));
    assert_eq!(decision.warnings, [""; 0]);
}

#[test]
fn needed_kubelet_settings_are_adopted_and_the_others_are_named() {
    let flags = "--config=/etc/kubernetes/kubelet-config.yaml --cloud-provider=external \
        --provider-id=x://1 --max-pods=250 --manifest-url-header=Authorization:hunter2";
    let config = "{serverTLSBootstrap: true, clusterDNS: [169.254.25.10], maxPods: 110,
        kubeReserved: {cpu: 100m}, staticPodURLHeader: {Cookie: [hunter2]}}";
    let mut host = cluster("{clusterDNS: [10.233.0.3]}", flags, &[("config", config)]);
    let decision = adopt(&mut host, "");
    assert_eq!(
        decision.result["kubelet_arguments"],
        json!({ "cloud-provider": "external", "rotate-server-certificates": "true", "cluster-dns": "169.254.25.10" })
    );
    assert_eq!(decision.result["requests_serving_certificate"], true);
    let named = "--manifest-url-header, --max-pods=250, kubeReserved.cpu=100m, staticPodURLHeader;";
    assert!(decision.warnings[0].contains(named), "{:?}", decision.warnings);
    assert!(!shown(&decision).contains("hunter2") && !shown(&decision).contains("x://1"));

    let own = "kubelet_arguments: {cloud-provider: '', --max-pods: 50, rotate-server-certificates: false}";
    let decision = adopt(&mut host, own);
    assert_eq!(decision.result["kubelet_arguments"], json!({ "cluster-dns": "169.254.25.10" }));
    assert_eq!(decision.result["requests_serving_certificate"], false);
    assert!(!shown(&decision).contains("max-pods"));
    assert_eq!(adopt(&mut host, "skip: [kubelet]").result["kubelet_arguments"], json!({}));
}

#[test]
fn nothing_is_adopted_that_belongs_to_one_node_or_to_another_cluster() {
    for flags in ["--cluster-dns=10.1.0.5", "--cloud-provider=aws"] {
        let decision = adopt(&mut cluster("{}", flags, &[]), "");
        assert_eq!(decision.result["kubelet_arguments"], json!({}));
        assert!(decision.warnings[0].contains(flags));
    }
    let theirs = CA.replace("b3Vycw==", "dGhlaXJz");
    let sections = [("/etc/kubernetes/pki/ca.crt", &*theirs)];
    let decision = adopt(&mut cluster("{}", "--cloud-provider=external", &sections), "");
    assert_eq!(decision.result["kubelet_arguments"], json!({}));
    assert!(decision.warnings[0].contains("w1 is a node of another cluster"));
}

#[test]
fn the_node_gets_an_address_of_each_family_and_the_inventory_wins() {
    const DUAL: &str = "subnets: [10.96.0.0/12, 'fd01::/112']";
    for (flags, arguments, expected) in [
        ("", "subnets: [10.96.0.0/12]".into(), Value::Null),
        ("", DUAL.into(), json!("10.0.2.15,fd00::9")),
        ("", "subnets: ['fd01::/112', 10.96.0.0/12]".into(), json!("fd00::9,10.0.2.15")),
        ("", "subnets: ['fd01::/112']".into(), json!("fd00::9")),
        ("", format!("{DUAL}, node_ip: 10.1.0.9"), json!("10.1.0.9,fd00::9")),
        ("", format!("{DUAL}, kubelet_arguments: {{node-ip: '::'}}"), Value::Null),
        ("", format!("{DUAL}, skip: [addresses]"), Value::Null),
        ("--cloud-provider=external", DUAL.into(), Value::Null),
        ("--node-ip=10.1.0.5", String::new(), json!("10.1.0.9")),
        ("--node-ip=10.1.0.5", "node_ip: 10.0.2.15".into(), Value::Null),
        ("--node-ip=10.7.0.5", String::new(), Value::Null),
    ] {
        let decision = adopt(&mut cluster("{}", flags, &[]), &arguments);
        assert_eq!(decision.result["node_ip"], expected, "{flags} {arguments}");
    }
    let mut host = cluster("{}", "", &[]);
    assert_eq!(
        adopt(&mut host, DUAL).result["kernel_settings"].to_string(),
        r#"{"net.ipv6.conf.eth0.accept_ra":2,"net.ipv6.conf.all.forwarding":1}"#
    );
    let wrong = host.plan(&format!("kube_adopt: {{{DUAL}, node_ip6: 'fd00::8'}}"));
    assert!(wrong.unwrap_err().contains("`node_ip6`, fd00::8, is not"));
    host.answer("route4", Reply::success("2: eth0 inet 10.0.2.15/24\nroute4 default dev eth0"));
    assert!(adopt(&mut host, DUAL).warnings[0].contains("no lasting IPv6 address"));
}

#[test]
fn a_workers_balancer_is_copied_without_showing_its_files() {
    let mut host = with_balancer("listen 127.0.0.1:6443; stats auth admin:hunter2");
    host.plan_as_root();
    let decision = adopt(&mut host, LOCAL);
    assert!(decision.summary.contains("from w1: /etc/enlist-test-balancer/nginx.conf, /etc/kub"));
    assert_eq!(decision.result["kubelet_server"], "https://localhost:6443");
    assert_eq!(decision.result["images"], json!(["r.test/nginx:1"]));
    assert!(decision.warnings.is_empty() && !shown(&decision).contains("hunter2"));
    assert!(adopt(&mut host, LOCAL).actions.is_empty());
}

#[test]
fn a_forwarder_stands_in_for_a_balancer_that_cannot_be_copied() {
    for (mut host, why) in [
        (cluster("{}", "", &[("control plane", "")]), "no worker"),
        (cluster("{}", "", &[]), "w1 has no static pod"),
        (with_balancer("listen 8080"), "w1 has no static pod"),
        (with_balancer("listen 127.0.0.1:6443; listen 10.1.0.5:80"), "names that host itself"),
        (with_balancer("a key"), "tls.key holds a private key"),
    ] {
        let decision = adopt(&mut host, LOCAL);
        let expected = json!(["TCP4-LISTEN:6443,bind=127.0.0.1", "TCP:api.test:6443"]);
        assert_eq!(decision.result["forwarder"], expected);
        assert!(decision.warnings[0].contains(why), "{:?}", decision.warnings);
        assert!(decision.actions.is_empty() && decision.result["kubelet_server"].is_null());
    }
    let mut host = with_balancer("listen 127.0.0.1:6443");
    let declined = adopt(&mut host, &format!("{LOCAL}, skip: [balancer]"));
    assert!(declined.actions.is_empty() && declined.result["forwarder"].is_null());
    assert!(
        declined.warnings[0].contains("also runs the static pods in /etc/kubernetes/manifests/")
    );
    host.answer("/proc/net/tcp", Reply::success(""));
    let served = adopt(&mut host, LOCAL);
    assert!(served.actions.is_empty() && served.result["forwarder"].is_null());
}

#[test]
fn mirrors_of_each_runtime_become_registries_and_no_login_comes_along() {
    let hosts_file = "server = 'https://registry-1.docker.io'
        [host.'https://m.test/v2/hub']\noverride_path = true\nskip_verify = true
        header.authorization = 'Basic hunter2'\n[host.'http://me:hunter2@n.test:5000']";
    let old_form = "[plugins.'io.containerd.grpc.v1.cri'.registry]
        mirrors.'*'.endpoint = ['https://m.test']\nconfigs.'m.test'.auth.password = 'hunter2'";
    let crio = "[[registry]]\nlocation = 'quay.io'\nmirror = [{ location = 'm.test/quay' }]";
    type Files<'a> = &'a [(&'a str, &'a str)];
    let cases: [(Files<'_>, Value, &str); 5] = [
        (
            &[("containerd", ""), ("/etc/containerd/certs.d/docker.io/hosts.toml", hosts_file)],
            json!([
                {
                    "name": "docker.io",
                    "mirrors": ["https://m.test/hub", "http://n.test:5000"],
                    "hosts_toml": "server = \"https://registry-1.docker.io\"\n\n[host.\"https://m.test/v2/hub\"]\n\
                        override_path = true\nskip_verify = true\n\n[host.\"http://n.test:5000\"]\n",
                },
            ]),
            "has a login for m.test, n.test:5000",
        ),
        (
            &[("containerd", old_form)],
            json!([{ "name": "_default", "mirrors": ["https://m.test"] }]),
            "has a login for m.test",
        ),
        (
            &[("containerd", ""), ("/c/r.test/hosts.toml", "server = 'https://m.test/before'")],
            json!([{ "name": "r.test", "hosts_toml": "server = \"https://m.test/before\"\n\n[host]\n" }]),
            "",
        ),
        (
            &[("crio", ""), ("/etc/containers/registries.conf", crio)],
            json!([{ "name": "quay.io", "mirrors": ["https://m.test/quay"] }]),
            "",
        ),
        (
            &[("docker", r#"{"registry-mirrors": ["https://m.test/"]}"#)],
            json!([{ "name": "docker.io", "mirrors": ["https://m.test"] }]),
            "",
        ),
    ];
    for (sections, expected, warning) in cases {
        let decision = adopt(&mut cluster("{}", "", sections), "");
        assert_eq!(decision.result["registries"], expected);
        assert!(decision.warnings.concat().contains(warning), "{:?}", decision.warnings);
        assert!(!shown(&decision).contains("hunter2"));
    }
    let mut host = cluster("{}", "", &[("containerd", old_form)]);
    let own = adopt(&mut host, "registries: [_default, m.test]");
    assert!(own.result["registries"] == json!([]) && own.warnings.is_empty());
    host.answer("Written by enlist", Reply::success("/etc/containerd/conf.d/site.toml\n"));
    let decision = adopt(&mut host, "");
    assert!(
        decision.result["registries"] == json!([]) && decision.warnings[0].contains("_default")
    );
}

#[test]
fn a_sites_sandbox_image_is_adopted_and_other_containerd_settings_are_named() {
    let config = "root = '/data/containerd'
        plugins.'io.containerd.cri.v1.images' = { snapshotter = 'zfs', pinned_images.sandbox = 'r.test/pause:3.9' }
        plugins.'io.containerd.cri.v1.runtime'.containerd.runtimes = { runc = {}, kata = {} }";
    let mut host = cluster("{}", "", &[("containerd", config)]);
    let decision = adopt(&mut host, "containerd_settings: {root: /srv}");
    assert_eq!(decision.result["sandbox_image"], "r.test/pause:3.9");
    assert!(decision.warnings[0].contains("also has snapshotter=zfs, runtimes=kata;"));
    let public = config.replace("r.test", "registry.k8s.io");
    assert!(
        adopt(&mut cluster("{}", "", &[("containerd", &public)]), "").result["sandbox_image"]
            .is_null()
    );
}

#[test]
fn the_ca_goes_where_the_kubelets_look_for_it_unless_a_link_leads_there() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("ssl/ca.crt");
    let config = json!({ "authentication": { "x509": { "clientCAFile": path } } });
    let mut host = cluster(&config.to_string(), "", &[]);
    assert!(host.apply("kube_adopt: {}").unwrap().summary.contains("the kubelets' clientCAFile"));
    assert_eq!(std::fs::read_to_string(&path).unwrap(), CA);
    assert!(adopt(&mut host, "").actions.is_empty());

    std::fs::remove_dir_all(folder.path().join("ssl")).unwrap();
    std::os::unix::fs::symlink("/etc/kubernetes/pki", folder.path().join("ssl")).unwrap();
    assert!(adopt(&mut cluster(&config.to_string(), "", &[]), "").actions.is_empty());
}

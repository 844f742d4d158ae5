//! Sites with a proxy and a private registry, or with no route out. tinyproxy and the registry are real.

use crate::support::{Lab, Project, Ran};

const SCALE_UP: &str = "scaleup --yes -v --format json";
const STAGE: &str = "scaleup --yes -v --format json --prepare-only";
const REGISTRY: &str = "registry.example.test";
/// Both passwords hold it.
pub const SECRET: &str = "Sesame";
pub const TRUST: &str = "ca_certificates = ['ca.pem']\n";

/// Adds the host `site`, which alone knows the names of the package mirror and of the registry.
/// The registry has the lab's images as `k8s/pause`, `k8s/kube-proxy:1`, `app:1` and `hub/library/tool:1`.
pub fn add_site(lab: &Lab) {
    lab.control("full", &["site"]);
    lab.on("site", r#"apt-get -qq update; apt-get -qq install --no-install-recommends tinyproxy docker-registry containerd openssl
        printf '127.0.0.1 registry.example.test\n198.18.0.1 mirror.example.test\n' >>/etc/hosts
        cd /etc/docker/registry; new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'
        $new -subj /CN=Site -keyout ca.key -out ca.pem
        $new -subj /CN=registry -keyout tls.key -out tls.pem -CA ca.pem -CAkey ca.key \
            -addext subjectAltName=DNS:registry.example.test -addext basicConstraints=CA:false
        perl -e 'print "puller:", crypt(q(open "Sesame"), q($2b$04$) . "." x 22), "\n"' >users
        chmod 644 tls.key; cat >config.yml <<END
version: 0.1
storage: { filesystem: { rootdirectory: /var/lib/docker-registry } }
http: { addr: ":443", tls: { certificate: $PWD/tls.pem, key: $PWD/tls.key } }
auth: { htpasswd: { realm: site, path: $PWD/users } }
END
        echo 0 >/proc/sys/net/ipv4/ip_unprivileged_port_start
        printf 'Port 3128\nSyslog On\nLogLevel Connect\nBasicAuth node open-Sesame\nPidFile "/run/tinyproxy/tinyproxy.pid"\n' >/etc/tinyproxy/tinyproxy.conf
        systemctl restart docker-registry tinyproxy; systemctl start lab-images"#);
    lab.wait_for("site", "busybox nc 127.0.0.1 443 </dev/null");
    lab.on("site", r#"ctr='ctr -n k8s.io images'
        push() { $ctr push --skip-verify --user 'puller:open "Sesame"' registry.example.test/$2 $1; }
        for pause in $($ctr ls -q | grep /pause:); do push $pause k8s/${pause##*/}; done
        for name in app:1 k8s/kube-proxy:1 hub/library/tool:1; do push localhost/busybox:lab $name; done"#);
    lab.write("ca.pem", lab.on("site", "cat /etc/docker/registry/ca.pem"));
}

/// Leaves the host no way to packages or images but the proxy.
pub fn wall_in(lab: &Lab, host: &str) {
    lab.on(
        host,
        "iptables -A OUTPUT -p tcp -m multiport --dports 80,443 -j REJECT
        sed -i s/198.18.0.1/mirror.example.test/ /etc/apt/sources.list; systemctl mask lab-images",
    );
}

/// The proxy's password has a character written as `%XX`, as one with `@` in it must.
pub fn proxy(lab: &Lab) -> String {
    let url = format!("http://node:open%2D{SECRET}@{}:3128", lab.address("site"));
    format!("http_proxy = '{url}'\nhttps_proxy = '{url}'\n")
}

pub fn registries(more: &str) -> String {
    format!(
        r#"registries = [
            {{ name = "{REGISTRY}", username = "puller", password = 'open "{SECRET}"'{more} }},
            {{ name = "docker.io", mirrors = ["https://{REGISTRY}/hub"] }},
        ]
"#
    )
}

fn images(lab: &Lab, host: &str) -> String {
    lab.on(host, "ctr -n k8s.io images ls -q")
}

/// The files that hold a password, or the registry's in Base64. `find_options` narrow them down.
fn files_with_secrets(lab: &Lab, host: &str, find_options: &str) -> String {
    let find = format!(
        "find /etc /run /tmp /var/lib/enlist /var/log /var/lib/kubelet -xdev -type f {find_options}"
    );
    lab.on(host, &format!("{find} -exec grep -ls -e {SECRET} -e cHVsbGVyOm9wZW4g {{}} + || true"))
}

#[test]
fn a_node_joins_through_a_proxy_and_a_private_registry_and_each_mistake_is_named_first() {
    let lab = Lab::cluster(&["node1"]);
    add_site(&lab);
    wall_in(&lab, "node1");
    lab.kubectl(&format!(
        "-n kube-system get configmap kubeadm-config -o yaml |
        sed 's|imageRepository: .*|imageRepository: {REGISTRY}/k8s|' | kubectl replace -f -"
    ));
    let settings = format!(
        "{}{TRUST}{}pull_images = ['tool:1']\n\
         kubernetes_repo_url = 'http://mirror.example.test/kubernetes/v1.34/deb/'\n",
        proxy(&lab),
        registries("")
    );
    let with = |settings: &str, command: &str| {
        lab.cluster_inventory(&format!("[new_nodes.hosts.node1]\n{settings}"));
        lab.enlist(command).never_says(SECRET)
    };

    let blank = lab.changes("node1");
    with(&settings, "plan -v").succeeds().says(&format!("pull {REGISTRY}/k8s/pause:"));
    assert_eq!(lab.changes("node1"), blank);
    for (wrong, cause) in [
        (settings.replace(TRUST, ""), "the CA of registry.example.test is unknown"),
        (settings.replace("'open ", "'shut "), "registry.example.test wants a password"),
    ] {
        with(&wrong, SCALE_UP).exits(1).says(cause);
        lab.on("node1", "test ! -e /etc/kubernetes/kubelet.conf");
    }

    for (name, image) in [("kube-proxy", "k8s/kube-proxy:1"), ("agent", "gone:1")] {
        lab.kubectl(&format!(
            r#"-n kube-system create deployment {name} --image={REGISTRY}/{image} --dry-run=client -o json |
            sed 's/"Deployment"/"DaemonSet"/' | kubectl create --validate=false -f -"#
        ));
    }
    with(&settings, STAGE).succeeds().says("cannot pull registry.example.test/gone:1");
    lab.kubectl("-n kube-system delete daemonset kube-proxy agent");
    let pulled = images(&lab, "node1");
    assert!(
        pulled.contains("k8s/kube-proxy:1") && pulled.contains("docker.io/library/tool:1"),
        "{pulled}"
    );
    // Another host in the inventory changes nothing on this one.
    let staged = lab.changes("node1");
    with(&format!("{settings}[nodes.hosts.site]"), STAGE).succeeds().counts("node1", "changed=0");
    assert_eq!(lab.changes("node1"), staged);

    with(&settings, SCALE_UP).succeeds();
    // With its sandbox image gone, the runtime must log in by itself.
    lab.on("node1", "ctr -n k8s.io images ls -q | xargs ctr -n k8s.io images rm --sync");
    lab.kubectl(&format!(
        r#"run app --image={REGISTRY}/app:1 --overrides='{{"spec": {{"nodeName": "node1", "terminationGracePeriodSeconds": 1}}}}' -- sleep 3600
        kubectl wait pod/app --for=condition=Ready --timeout=180s; kubectl delete pod app"#
    ));
    with(&settings, SCALE_UP).succeeds().counts("node1", "changed=0");

    let log = lab.on("site", "journalctl -t tinyproxy");
    for request in
        ["/Release.key", "/kubelet_", "/containerd_", "CONNECT registry.example.test:443"]
    {
        assert!(log.contains(request), "no {request} in {log}");
    }
    assert!(!log.contains(":6443"), "{log}");
    let kubelet =
        lab.on("node1", "tr '\\0' '\\n' </proc/$(systemctl show -P MainPID kubelet)/environ");
    let direct = "NO_PROXY=localhost,127.0.0.1,::1,.svc,.cluster.local,198.18.1.1,198.18.0.0/16,10.244.0.0/16,10.96.0.0/12";
    assert!(
        kubelet.lines().any(|line| line == direct) && kubelet.contains("HTTPS_PROXY=http://node:"),
        "{kubelet}"
    );
    assert_eq!(files_with_secrets(&lab, "node1", "-perm /044"), "");
    lab.try_on("node1", "systemctl show containerd kubelet; journalctl").never_says(SECRET);

    lab.enlist("remove node1 --yes").succeeds().never_says(SECRET);
    lab.enlist("clear node1 --yes").succeeds().never_says(SECRET);
    assert_eq!(files_with_secrets(&lab, "node1", ""), "");
    lab.on("node1", "test ! -e /etc/enlist; ! grep -rs enlist /etc/systemd/system /etc/apt");
}

/// A repository with the lab's packages, and a kubelet and a kubeadm that are newer and empty.
fn offer_newer_kubelet(lab: &Lab) {
    let script = r#"mkdir -p lab/www/newer; cd lab/www/newer; ln -s ../kubernetes/v1.34/deb/*.deb .
        for name in kubelet kubeadm; do mkdir -p -m 755 $name/DEBIAN
            printf 'Package: %s\nVersion: 1.34.99-1.1\nArchitecture: all\nMaintainer: Lab\nDescription: -\n' $name >$name/DEBIAN/control
            dpkg-deb --build $name .
        done; apt-ftparchive packages . >Packages"#;
    Ran::of(lab.command("sh").args(["-ec", script])).succeeds();
}

/// The files that the example inventories name.
pub fn write_example_files(project: &Project) {
    project.write("manifest.json", r#"[{"RepoTags": ["app:1"]}]"#);
    let script = "tar -cf images.tar manifest.json
        openssl req -x509 -newkey ed25519 -nodes -subj /CN=Site -keyout /dev/null -out site-ca.pem";
    Ran::of(project.command("sh").args(["-ec", script])).succeeds();
}

#[test]
fn a_wrong_setting_is_refused_offline_without_its_password() {
    let project = Project::new();
    project.write("notes.txt", "no image, no certificate");
    for (setting, why) in [
        ("https_proxy = 'me:Sesame@proxy:3128'", "must start with http://"),
        ("http_proxy = 'http://me:Sesame/1@proxy:3128'", "percent-encode"),
        ("registries = [{ name = 'r', password = 'open Sesame' }]", "needs both"),
        ("pull_images = ['me:Sesame@r/a']", "an image name must have the form"),
        ("ca_certificates = ['notes.txt']", "does not contain a certificate"),
        ("image_archives = ['notes.txt']", "is not a valid image archive"),
        ("image_archives = ['lost.tar']", "cannot find the file"),
    ] {
        project.write(
            "inventory.toml",
            format!("[control_plane.hosts.cp]\n[new_nodes.hosts.a]\n{setting}"),
        );
        project.offline("validate -i inventory.toml").exits(2).says(why).never_says(SECRET);
    }
}

mod slow {
    use super::*;

    #[test]
    fn a_node_with_no_route_out_joins_from_archives_at_the_version_of_the_cluster() {
        let lab = Lab::cluster(&["node1"]);
        lab.on("node1", "systemctl mask lab-images");
        offer_newer_kubelet(&lab);
        let pack = "gzip <lab/parts/images/root/usr/lib/lab/images.tar >images.tar.gz";
        Ran::of(lab.command("sh").args(["-ec", pack])).succeeds();
        lab.cluster_inventory(
            "[new_nodes.hosts.node1]\nimage_archives = ['images.tar.gz']
        kubernetes_repo_url = 'http://198.18.0.1/newer/'\nkubernetes_repo_key_url = ''",
        );

        lab.enlist("plan").succeeds().says("import images.tar.gz").never_says("pull registry");
        lab.enlist(STAGE).succeeds();
        lab.enlist(STAGE).succeeds().counts("node1", "changed=0");
        // The name is there, and stands for another image.
        lab.on("node1", "ctr='ctr -n k8s.io images'; $ctr tag --force $($ctr ls -q | grep -m 1 pause) localhost/busybox:lab");
        let plan =
            lab.enlist("plan --prepare-only --format json").succeeds().counts("node1", "changed=1");
        assert_eq!(plan.task("Import and pull the images", "node1")["certainty"], "definite");

        lab.enlist(SCALE_UP).succeeds();
        lab.run_pod_on("node1");
        lab.on(
            "node1",
            "apt-cache policy kubelet | grep 'Candidate: 1.34.99'; apt-get -qq upgrade",
        );
        let version = lab.on("cp1", "kubelet --version");
        assert_eq!(lab.on("node1", "kubelet --version"), version);
        assert_eq!(lab.on("node1", "apt-mark showhold | xargs"), "containerd kubeadm kubelet");
    }

    const SITE: &str = "- hosts: h
  tasks:
  - use: node-proxy
  - use: base-packages
  - {use: container-runtime, with: {cgroup_driver: cgroupfs, sandbox_image: 'registry.example.test/app:1'}}
  - {use: node-images, with: {store: \"{{ store | default('') }}\"}}
";

    fn behind_proxy(kind: &str) -> Lab {
        let lab = Lab::of(kind, &["h"]);
        add_site(&lab);
        wall_in(&lab, "h");
        lab
    }

    fn apply_twice(lab: &Lab, settings: &str, playbook: &str) -> Ran {
        lab.write("inventory.toml", format!("[all.hosts.h]\n{settings}"));
        let ran = lab.apply(playbook).succeeds().never_says(SECRET);
        lab.plan(playbook).succeeds().counts("h", "changed=0 unknown=0");
        ran
    }

    #[test]
    fn a_pull_that_fails_names_its_cause() {
        let lab = behind_proxy("full");
        let settings =
            format!("{}{TRUST}{}pull_images = ['tool:1']\n", proxy(&lab), registries(""));
        for (wrong, cause) in [
            (settings.replace("tool:1", "registry.example.test/app:2"), "has no such image"),
            (settings.replace("open%2D", "shut%2D"), "the proxy refused the login"),
            (settings.replace(":3128", ":3129"), "the proxy cannot be reached"),
            (
                settings.clone() + "no_proxy = '.example.test'",
                "registry.example.test is not resolved",
            ),
            (
                settings
                    .replace(&registries(""), "")
                    .replace("tool:1", "registry.example.test/app:1"),
                "wants a password",
            ),
        ] {
            lab.write("inventory.toml", format!("[all.hosts.h]\n{wrong}"));
            lab.apply(SITE).exits(1).says(cause).never_says(SECRET);
        }
    }

    /// cri-dockerd is a stand-in that only stays up.
    #[test]
    fn docker_gets_the_settings_and_loses_them_again_and_others_keep_theirs() {
        let lab = behind_proxy("full");
        lab.on("h", r#"printf '#!/bin/sh\nexec sleep infinity\n' >/usr/bin/cri-dockerd; chmod +x /usr/bin/cri-dockerd
            printf '[Service]\nExecStart=/usr/bin/cri-dockerd --pod-infra-container-image old -v\n[Install]\nWantedBy=multi-user.target\n' >/etc/systemd/system/cri-docker.service
            mkdir /etc/docker; echo '{"insecure-registries": ["theirs.test"]}' >/etc/docker/daemon.json
            echo '{"auths": {"theirs.test": {"auth": "YTpi"}}}' >/var/lib/kubelet/config.json"#);
        let listed = registries(", ca = 'ca.pem'")
            .replace("\n        ]", "{ name = 'old.test', insecure = true }]");
        let settings = format!(
            "{}{listed}pull_images = ['{REGISTRY}/app:1']
            image_archives = ['lab/parts/images/root/usr/lib/lab/images.tar']\n",
            proxy(&lab)
        );
        apply_twice(&lab, &settings, SITE)
            .says("docker will not use https://registry.example.test/hub");
        lab.on("h", &format!("docker inspect {REGISTRY}/app:1 localhost/busybox:lab; docker info | grep old.test
            systemctl show -P ExecStart cri-docker | grep -e 'dockerd -v --pod-infra-container-image={REGISTRY}/app:1 '
            grep {REGISTRY} /.docker/config.json"));
        assert_eq!(files_with_secrets(&lab, "h", "-perm /044"), "");

        apply_twice(&lab, "", SITE);
        lab.try_on("h", "docker info; find /etc -type f -path '*enlist*'; cat /.docker/* /var/lib/kubelet/config.json")
            .says("\"theirs.test\"").says("  theirs.test")
            .never_says("old.test").never_says("Proxy").never_says("enlist").never_says(REGISTRY);
    }

    #[test]
    fn containerd_trusts_one_registry_by_its_ca_or_blindly_and_a_dropped_authority_is_distrusted() {
        let lab = behind_proxy("full");
        let base = proxy(&lab) + "pull_images = ['tool:1']\n";
        for trust in [", ca = 'ca.pem'", ", insecure = true"] {
            apply_twice(&lab, &format!("{base}{}", registries(trust)), SITE)
                .says("pull docker.io/library/tool:1");
            lab.on("h", "ctr -n k8s.io images ls -q | xargs ctr -n k8s.io images rm --sync");
        }
        let download = format!(
            "- {{hosts: h, tasks: [get_url: {{url: 'https://{REGISTRY}/', dest: /tmp/page, force: true}}]}}"
        );
        apply_twice(&lab, &(proxy(&lab) + TRUST), SITE);
        lab.on("h", "! grep -r example.test /etc/containerd/certs.d; ! grep -e config_path -e puller /etc/containerd/config.toml");
        lab.apply(&download).succeeds();
        lab.write("inventory.toml", "[all.hosts.h]\n".to_owned() + &proxy(&lab));
        lab.apply(SITE).succeeds();
        lab.apply(&download).exits(1).says("certificate");
    }

    /// CRI-O is a stand-in that reports the cgroup driver with which it was started.
    #[test]
    fn crio_is_found_and_set_up_and_dnf_goes_through_the_proxy() {
        let lab = behind_proxy("centos");
        lab.on("h", r#"cat >/usr/bin/crio <<'END'
#!/bin/sh
[ "$1" != status ] || exec cat /run/crio-info
sed -n 's/^cgroup_manager = "\(.*\)"/cgroup driver: \1/p' /etc/crio/crio.conf.d/* >/run/crio-info; exec sleep infinity
END
            chmod +x /usr/bin/crio
            printf '[Service]\nExecStart=/usr/bin/crio\n[Install]\nWantedBy=multi-user.target\n' >/etc/systemd/system/crio.service
            printf '[all]\nbaseurl=http://me:pw@mirror.example.test/rpm/\ngpgcheck=0\n' >/tmp/all.repo"#);
        lab.on("site", "mkdir /etc/yum.repos.d");
        lab.on(
            "site",
            &format!(
                "echo '{}' >/etc/yum.repos.d/all.repo",
                lab.on("h", "cat /tmp/all.repo; rm /tmp/all.repo")
            ),
        );
        let settings = format!(
            "{}{TRUST}{}required_packages = ['lab-hello']\nstock_repo_patterns = ['*']
            repo_files = ['all.repo']\n[nodes.hosts.site]",
            proxy(&lab),
            registries("")
        );
        apply_twice(&lab, &settings, SITE);
        assert!(lab.on("site", "journalctl -t tinyproxy").contains("/lab-hello-2.0"));
        assert_eq!(files_with_secrets(&lab, "h", "-perm /044"), "");
        assert_eq!(lab.on("h", "stat -c %a /etc/yum.repos.d/all.repo"), "600");
        let ca = std::fs::read_to_string(lab.path("ca.pem")).unwrap();
        lab.try_on("h", "cat /etc/crio/crio.conf.d/* /etc/containers/registries.conf.d/* /etc/pki/ca-trust/extracted.pem
            tr '\\0' ' ' </proc/$(systemctl show -P MainPID crio)/environ")
            .says("pause_image = \"registry.example.test/app:1\"").says("pause_image_auth_file")
            .says("registry.example.test/hub").says("HTTPS_PROXY=").says(&ca);
    }
}

//! The templates that prepare a node's software, with the real containerd and docker.

use crate::support::Lab;

const RUNTIME: &str = "- hosts: all
  tasks:
  - {use: container-runtime, with: {cgroup_driver: systemd, sandbox_image: 'localhost/busybox:lab'}}
";

/// A blank host after all four templates, which a plan got through without writing.
fn prepared(variables: &str) -> Lab {
    let lab = Lab::of("full", &["h"]);
    lab.write(
        "inventory.toml",
        format!(
            r#"[new_nodes.hosts.h]
        kubernetes_repo_url = "http://198.18.0.1/kubernetes/v1.34/deb/"
        containerd_settings.plugins."io.containerd.grpc.v1.cri".restrict_oom_score_adj = true
        {variables}"#
        ),
    );
    let index = "busybox wget -qO- http://198.18.0.1/kubernetes/v1.34/deb/Packages";
    let version =
        lab.on("h", &format!("{index} | sed -n 's/^Filename: .*kubelet_\\([0-9.]*\\)-.*/\\1/p'"));
    let site = RUNTIME
        .replace("tasks:\n", "tasks:\n  - use: base-packages\n  - use: kernel-settings\n")
        + &format!("  - {{use: kubernetes-packages, with: {{version: '{version}'}}}}");
    let blank = lab.changes("h");
    lab.plan(&site).succeeds().counts("h", "failed=0 unknown=0");
    assert_eq!(lab.changes("h"), blank);
    lab.apply(&site).succeeds();
    let done = lab.changes("h");
    lab.plan(&site).succeeds().counts("h", "changed=0 unknown=0");
    assert_eq!(lab.changes("h"), done);
    assert_eq!(
        lab.on(
            "h",
            "echo $(kubeadm version -o short; apt-mark showhold | grep kube; systemctl is-enabled kubelet)"
        ),
        format!("v{version} kubeadm kubelet enabled")
    );
    lab
}

fn check(runtime: &str) -> String {
    format!(
        "- {{hosts: all, tasks: [runtime_check: {{runtime: {runtime}, cgroup_driver: systemd}}]}}"
    )
}

#[test]
fn a_blank_host_gets_a_containerd_that_can_serve_the_kubelet() {
    let lab = prepared("");
    let live = lab.on("h", "containerd config dump");
    for setting in
        ["SystemdCgroup = true", "/opt/cni/bin", "restrict_oom_score_adj = true", "busybox:lab"]
    {
        assert!(live.contains(setting), "no {setting} in {live}");
    }

    assert_eq!(lab.on("h", "apt-mark showhold | xargs"), "containerd kubeadm kubelet");

    // The file is right, but the daemon has not read it.
    lab.on("h", "cd /etc/containerd; mv config.toml right; systemctl restart containerd; mv right config.toml");
    lab.apply(&check("containerd")).exits(1).says("runs with the cgroupfs cgroup driver");

    // As Docker's package of containerd ships it.
    lab.on(
        "h",
        "printf 'disabled_plugins = [\"cri\"]\\noom_score = 7\\n' >/etc/containerd/config.toml
        systemctl restart containerd",
    );
    lab.apply(&check("containerd")).exits(1).says("without its CRI plugin");
    lab.apply(RUNTIME).succeeds().counts("h", "changed=2");
    lab.on("h", "grep 'oom_score = 7' /etc/containerd/config.toml");

    lab.on("h", "journalctl --rotate; journalctl --vacuum-size=1; sleep 1");
    lab.apply(&check("containerd")).succeeds();

    lab.on("h", "echo 'version = 3' >/etc/containerd/config.toml");
    lab.plan(RUNTIME).succeeds().says("io.containerd.cri.v1.runtime").says("pinned_images");
}

mod slow {
    use super::*;

    #[test]
    fn docker_gets_its_driver_once_whether_by_file_or_by_flag() {
        let lab =
            prepared("container_runtime = 'docker'\ndocker_settings.max-concurrent-downloads = 2");
        let driver = "docker info --format '{{.CgroupDriver}}'";
        assert_eq!(lab.on("h", driver), "systemd");
        let held = lab.on("h", "apt-mark showhold | xargs");
        assert_eq!(held, "containerd docker.io kubeadm kubelet");

        // As in EL7's unit.
        lab.on("h", r"echo {} >/etc/docker/daemon.json; mkdir /etc/systemd/system/docker.service.d
            printf '%s\n' [Service] ExecStart= 'ExecStart=/usr/sbin/dockerd -H fd:// \' \
                '    --exec-opt native.cgroupdriver=cgroupfs' >/etc/systemd/system/docker.service.d/el7.conf
            systemctl daemon-reload; systemctl reset-failed docker; systemctl restart docker");
        lab.apply(&check("docker")).exits(1).says("runs with the cgroupfs cgroup driver");
        lab.apply(RUNTIME).succeeds();
        lab.plan(RUNTIME).succeeds().counts("h", "changed=0");
        assert_eq!(lab.on("h", driver), "systemd");
        assert_eq!(
            lab.on("h", "tr -d ' \\n' </etc/docker/daemon.json"),
            r#"{"max-concurrent-downloads":2}"#
        );
    }

    /// The RPMs are empty but for the kubelet's unit. dnf, rpm and systemd are real.
    #[test]
    fn a_red_hat_node_is_held_at_the_version_whatever_the_release() {
        let lab = Lab::of("full", &["h"]);
        lab.on("h", r#"apt-get update; apt-get install -y --no-install-recommends dnf rpm createrepo-c
            mkdir -p /etc/dnf/vars /etc/rpm; echo 9 >/etc/dnf/vars/releasever
            echo '%_dbpath /var/lib/rpm' >/etc/rpm/macros
            rm /etc/os-release; printf 'ID=rocky\nID_LIKE=rhel\nVERSION_ID=9\n' >/etc/os-release
            for name in kubelet kubeadm; do for version in 1.34.3 1.34.30; do
                unit=/etc/systemd/system/$name.service
                printf '%s\n' "Name: $name" "Version: $version" 'Release: 150500.1.1' 'Summary: -' \
                    'License: MIT' %description %install 'mkdir -p %{buildroot}/etc/systemd/system' \
                    "printf '[Service]\nExecStart=/bin/true\n[Install]\nWantedBy=multi-user.target' >%{buildroot}$unit" \
                    %files $unit >/tmp/spec
                rpmbuild -bb --define '_rpmdir /srv/repo' /tmp/spec
            done; done; createrepo_c /srv/repo"#);
        lab.write(
            "inventory.toml",
            "[all.hosts.h]\nkubernetes_repo_url = 'file:///srv/repo'\nkubernetes_repo_key_url = ''",
        );
        lab.plan(RUNTIME)
            .succeeds()
            .counts("h", "unknown=0")
            .says("install containerd.io")
            .says("/$releasever/");
        let site = "- {hosts: all, tasks: [{use: kubernetes-packages, with: {version: 1.34.3}}]}";
        lab.plan(site).succeeds().counts("h", "changed=3 unknown=0");
        lab.apply(site).succeeds().counts("h", "changed=3");
        lab.plan(site).succeeds().counts("h", "changed=0");
        let versions = "dnf -y upgrade >/dev/null; rpm -q --qf '%{VERSION} ' kubelet kubeadm";
        assert_eq!(lab.on("h", versions), "1.34.3 1.34.3");
    }
}

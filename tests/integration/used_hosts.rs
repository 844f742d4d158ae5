//! Hosts with a past: files and state that would override or break what a scale-up sets up.

use std::collections::BTreeSet;

use crate::support::{Lab, Ran};

const KERNEL: &str = "- {hosts: all, tasks: [use: kernel-settings]}";
const RUNTIME: &str = "- hosts: all
  vars:
    containerd_settings: {plugins: {io.containerd.grpc.v1.cri: {max_concurrent_downloads: 7}}}
    registries: [{name: r.test, insecure: true}]
  tasks:
  - {use: container-runtime, with: {cgroup_driver: systemd, sandbox_image: 'localhost/busybox:lab'}}
";
const CRI: &str = r#"plugins."io.containerd.grpc.v1.cri""#;
const MIRROR: &str = "version = 2
[plugins.\"io.containerd.grpc.v1.cri\".registry.mirrors.\"docker.io\"]
endpoint = ['https://mirror.test']
";

/// The host's checks, for a cluster that is only described.
fn check(lab: &Lab, stage: &str) -> Ran {
    lab.plan(&format!(
        "- hosts: all
  tasks:
  - use: host-checks
    with:
      stage: {stage}
      cluster: {{flavour: kubeadm, version: 1.34.3, cgroup_driver: systemd, network_plugins: [], pod_subnets: [10.244.0.0/16]}}
  - debug: {{var: host_faults}}"
    ))
}

#[test]
fn no_file_turns_forwarding_off_again_and_clear_restores_them() {
    let lab = Lab::of("full", &["h"]);
    let forwarding = "cd /proc/sys/net; cat ipv4/ip_forward ipv4/conf/default/forwarding \
        ipv4/conf/eth0/forwarding bridge/bridge-nf-call-iptables | xargs";
    let reloads =
        ["sysctl --system", "/lib/systemd/systemd-sysctl", "sysctl -p /etc/ufw/sysctl.conf"];
    let after = |reload: &str| {
        lab.on(
            "h",
            &format!(
                "echo 1 >/proc/sys/net/ipv4/ip_forward; {reload} >/dev/null 2>&1 || :; {forwarding}"
            ),
        )
    };
    let files = [
        ("/etc/sysctl.conf", "net.ipv4.ip_forward = 0\nnet.ipv4.tcp_syncookies = 1"),
        ("/etc/ufw/sysctl.conf", "net/ipv4/ip_forward=0"),
        ("/usr/lib/sysctl.d/zz-vendor.conf", "-net.ipv4.conf.*.forwarding = 0"),
        ("/run/sysctl.d/zz-bridge.conf", "net/bridge/bridge-nf-call-iptables = 0"),
        (
            "/etc/modprobe.d/cis.conf",
            "blacklist br_netfilter\ninstall overlay /bin/true\nblacklist cramfs",
        ),
    ];
    // The first loses by its name. The second is a glob, which skips the keys that a file names.
    let harmless = [
        ("/etc/sysctl.d/60-cis.conf", "net.ipv4.ip_forward = 0"),
        ("/etc/sysctl.d/zz-glob.conf", "net.bridge.bridge-nf-call-* = 0"),
    ];
    files.iter().chain(&harmless).for_each(|(path, text)| lab.put("h", path, format!("{text}\n")));
    assert!(reloads.iter().all(|reload| after(reload).contains('0')));

    let named =
        files.iter().fold(check(&lab, "doctor").succeeds(), |ran, (path, _)| ran.says(path));
    harmless.iter().fold(named, |ran, (path, _)| ran.never_says(path));
    let before = lab.changes("h");
    lab.plan(KERNEL)
        .succeeds()
        .counts("h", "unknown=0")
        .says("Disabled by enlist: net.ipv4.ip_forward = 0");
    assert_eq!(lab.changes("h"), before);
    lab.apply(KERNEL).succeeds();
    for reload in reloads {
        assert_eq!(after(reload), "1 1 1 1", "{reload}");
    }
    assert_eq!(
        lab.on("h", "cat /etc/modprobe.d/cis.conf /etc/sysctl.conf | grep -v ^#"),
        "blacklist cramfs\nnet.ipv4.tcp_syncookies = 1"
    );
    lab.plan(KERNEL).succeeds().counts("h", "changed=0");
    check(&lab, "prepared").succeeds();
    lab.on("h", "echo 0 >/proc/sys/net/ipv4/ip_forward");
    check(&lab, "prepared").exits(1).says("net.ipv4.ip_forward is 0, and should be 1");

    lab.apply("- {hosts: all, tasks: [undo: {part: files, all: true}]}").succeeds();
    for (path, text) in files {
        assert_eq!(lab.on("h", &format!("cat {path}")), text);
    }
    lab.on("h", "test ! -e /etc/sysctl.d/zz-vendor.conf");
}

/// `h` has containerd. Each case ends with the daemon's own word on its settings.
fn the_runtimes_settings_get_into_force(lab: &Lab) {
    let in_force = |file: &str| {
        lab.plan(RUNTIME).succeeds().counts("h", "failed=0 unknown=0");
        lab.apply(RUNTIME).succeeds().says("containerd runs with the systemd cgroup driver");
        let dump =
            lab.on("h", &format!("containerd --config {file} config dump")).replace('\'', "\"");
        for setting in
            ["SystemdCgroup = true", "busybox:lab", "max_concurrent_downloads = 7", "certs.d"]
        {
            assert!(dump.contains(setting), "no {setting} in {dump}");
        }
        lab.plan(RUNTIME).succeeds().counts("h", "changed=0");
        check(lab, "doctor").succeeds().never_says("runtime-");
    };
    let root = "/etc/containerd/config.toml";
    lab.put("h", root, "version = 2\nimports = ['/etc/containerd/conf.d/*.toml']\n");
    lab.put(
        "h",
        "/etc/containerd/conf.d/10-off.toml",
        "version = 2\ndisabled_plugins = ['io.containerd.grpc.v1.cri']\n",
    );
    let old = format!(
        "version = 2\n[{CRI}]\nsandbox_image = 'old'\n[{CRI}.containerd.runtimes.runc]\n\
        runtime_type = 'io.containerd.runc.v2'\noptions.SystemdCgroup = false\n"
    );
    lab.put("h", "/etc/containerd/conf.d/20-old.toml", &old);
    check(lab, "doctor").says("runtime-override").says("conf.d/20-old.toml");
    in_force(root);

    // The root file stays right, and the daemon runs with the import's image.
    lab.on("h", "sed -i s,localhost/busybox:lab,other, /etc/containerd/conf.d/20-old.toml; systemctl restart containerd");
    check(lab, "prepared")
        .exits(1)
        .says("the sandbox image other in place of localhost/busybox:lab");

    lab.put("h", "/srv/site.conf", "version = 2\n");
    lab.put("h", "/etc/default/containerd", "OPTIONS=\"--config /srv/site.conf\"\n");
    lab.put(
        "h",
        "/etc/systemd/system/containerd.service.d/site.conf",
        "[Service]\nEnvironmentFile=/etc/default/containerd\nExecStart=\nExecStart=/usr/bin/containerd $OPTIONS\n",
    );
    lab.on(
        "h",
        "systemctl daemon-reload; systemctl reset-failed containerd; systemctl restart containerd",
    );
    check(lab, "doctor").says("/etc/default/containerd: it has containerd read /srv/site.conf");
    in_force("/srv/site.conf");

    lab.put(
        "h",
        "/srv/site.conf",
        format!("version = 2\n[{CRI}.containerd]\nsnapshotter = 'zfs'\n"),
    );
    check(lab, "preflight").says("/srv/site.conf").says("it chooses the snapshotter zfs");

    lab.put("h", "/srv/site.conf", "version = 2\nimports = ['gone.toml']\n");
    check(lab, "preflight")
        .says("/srv/gone.toml: /srv/site.conf imports it, and there is no such file");
}

#[test]
fn containerds_imports_and_its_config_flag_do_not_hide_the_settings() {
    let lab = Lab::of("full", &["h"]);
    lab.on("h", "apt-get -qq update; apt-get -qq install --no-install-recommends containerd curl");
    the_runtimes_settings_get_into_force(&lab);
}

#[test]
fn units_routes_and_pods_of_the_past_are_named_with_their_files() {
    let lab = Lab::of("full", &["h"]);
    check(&lab, "preflight").succeeds().never_says("Remove ");
    let units = "/etc/systemd/system";
    let planted = [
        (
            "kubelet.service.d/a.conf",
            "[Unit]\nConditionPathExists=/etc/old/on",
            "`ConditionPathExists=/etc/old/on` does not hold",
        ),
        (
            "kubelet.service.d/b.conf",
            "[Unit]\nRequires=docker.service",
            "it requires docker.service",
        ),
        (
            "kubelet.service.d/c.conf",
            "[Service]\nExecStartPre=/opt/old/check -q",
            "it first runs /opt/old/check",
        ),
        (
            "containerd.service.d/proxy.conf",
            "[Service]\nEnvironment=HTTPS_PROXY=http://me:hunter2@127.0.0.1:3128",
            "the proxy 127.0.0.1:3128, which does not answer",
        ),
        (
            "k3s-agent.service",
            "[Service]\nExecStart=/bin/sleep 999",
            "systemctl disable --now k3s-agent",
        ),
        (
            "/etc/default/kubelet",
            "KUBELET_EXTRA_ARGS='--address=127.0.0.1 --image-credential-provider-config=/etc/eks/x'",
            "names /etc/eks/x",
        ),
        (
            "/etc/tmpfiles.d/harden.conf",
            "w /proc/sys/net/ipv4/ip_forward - - - - 0",
            "changes net.ipv4.ip_forward at each boot",
        ),
        ("/etc/kubernetes/manifests/old.yaml", "kind: Pod", "would run this static pod"),
        (
            "/var/lib/kubelet/pods/1/volumes/kubernetes.io~empty-dir/db/rows",
            "1",
            "earlier pods' data",
        ),
    ];
    let path = |name: &str| std::path::Path::new(units).join(name).display().to_string();
    planted.iter().for_each(|(name, text, _)| lab.put("h", &path(name), format!("{text}\n")));
    lab.on(
        "h",
        "systemctl daemon-reload; systemctl start k3s-agent; iptables-legacy -P FORWARD DROP
        ip route add blackhole 10.244.7.0/26 proto bird
        echo 1 >/proc/sys/net/ipv4/ip_forward; echo 0 >/proc/sys/net/ipv4/conf/eth0/forwarding",
    );
    let ran = planted.iter().fold(check(&lab, "preflight"), |ran, (_, _, why)| ran.says(why));
    ran.says("kubelet.service.d/a.conf")
        .says("keeps the API server from reaching the kubelet")
        .says("`-P FORWARD DROP` drops the pods' traffic")
        .says("ip route delete blackhole 10.244.7.0/26")
        .says("eth0 does not forward")
        .never_says("hunter2");
}

/// The service stands in for cloud-init's last stage, and ends when the test lets it.
#[test]
fn nothing_is_done_until_cloud_init_has_finished() {
    let lab = Lab::of("full", &["h"]);
    lab.put("h", "/usr/bin/cloud-init", "#!/bin/sh\necho 'status: error'\n");
    lab.put(
        "h",
        "/etc/systemd/system/cloud-final.service",
        "[Service]\nType=oneshot\nExecStart=/bin/sh -c 'until [ -e /run/go ]; do sleep 0.1; done; touch /run/done'\n",
    );
    lab.on("h", "chmod +x /usr/bin/cloud-init; systemctl daemon-reload; systemctl start --no-block cloud-final");
    let site = |timeout| {
        format!(
            "- {{hosts: all, tasks: [wait_for_cloud_init: {{timeout: {timeout}}}, command: rm /run/done]}}"
        )
    };
    check(&lab, "doctor").says("cloud-init-running");
    lab.plan(&site(600)).succeeds().says("wait for cloud-init to finish");
    lab.apply(&site(1)).exits(1).says("cloud-init is still running after 1 s");
    lab.write("site.yml", site(600));
    let run = lab.start("apply site.yml --yes");
    lab.wait_for("h", "pgrep -f '^sshd.*@'");
    lab.on("h", "touch /run/go");
    Ran::after(run).succeeds();
}

mod slow {
    use super::*;

    #[test]
    fn newer_containerds_get_their_settings_too() {
        for options in [&["--debian-13", "h"], &["--containerd-2", "h"]] {
            let lab = Lab::of("full", options);
            lab.on(
                "h",
                "apt-get -qq update; apt-get -qq install --no-install-recommends containerd curl",
            );
            the_runtimes_settings_get_into_force(&lab);
        }
    }

    #[track_caller]
    fn doctor_finds(lab: &Lab, rules: &[&str]) -> Ran {
        let ran = lab.enlist("doctor node1 --format json").exits(i32::from(!rules.is_empty()));
        let document = ran.json();
        let found =
            document["findings"].as_array().unwrap().iter().map(|it| it["rule"].as_str().unwrap());
        assert_eq!(BTreeSet::from_iter(found), BTreeSet::from_iter(rules.iter().copied()), "{ran}");
        ran
    }

    #[test]
    fn a_used_host_is_refused_with_every_file_named_and_then_joins() {
        let lab = Lab::cluster(&["node1"]);
        let on = |script| lab.on("node1", script);
        let refused = [
            ("/etc/default/kubelet", "KUBELET_EXTRA_ARGS=--container-runtime=docker\n"),
            (
                "/etc/systemd/system/kubelet.service.d/20-old.conf",
                "[Service]\nEnvironment=KUBELET_CONFIG_ARGS=--config=/etc/old.yaml\n",
            ),
            (
                "/etc/cni/net.d/05-cilium.conflist",
                r#"{"name": "cilium", "plugins": [{"type": "cilium-cni"}]}"#,
            ),
            ("/var/lib/kubelet/pki/kubelet-client-current.pem", "old"),
            ("/usr/local/bin/kubeadm", "#!/bin/sh\necho v1.23.17\n"),
            (
                "/usr/local/bin/containerd",
                "#!/bin/sh\necho containerd github.com/containerd/containerd 1.4.13~ds1 x\n",
            ),
        ];
        let fixed = [
            ("/etc/sysctl.conf", "net.ipv4.ip_forward = 0\n"),
            ("/etc/modprobe.d/cis.conf", "blacklist br_netfilter\n"),
            ("/etc/containerd/config.toml", "version = 2\nimports = ['mirror.toml']\n"),
            ("/etc/containerd/mirror.toml", MIRROR),
        ];
        refused.iter().chain(&fixed).for_each(|(path, text)| lab.put("node1", path, text));
        on("chmod +x /usr/local/bin/*; systemctl mask kubelet
            ip link add cni0 type bridge; ip address add 10.88.0.1/16 dev cni0");
        let before = lab.changes("node1");
        let ran = lab.enlist("scaleup --yes").exits(1);
        let ran = refused[..5].iter().fold(ran, |ran, (path, _)| ran.says(&format!("{path}: ")));
        ran.says("no longer has --container-runtime")
            .says("/etc/systemd/system/kubelet.service: kubelet.service is masked")
            .says("ip link delete cni0")
            .says("it is version 1.4.13");
        let in_files = ["sysctl-override", "module-blocked", "runtime-override"];
        let others = [
            "kubelet-flag",
            "kubelet-override",
            "leftover-cni",
            "leftover-link",
            "leftover-state",
            "masked-unit",
            "runtime-version",
            "stray-kubeadm",
        ];
        doctor_finds(&lab, &[&in_files[..], &others].concat());
        assert_eq!(lab.changes("node1"), before);

        refused.iter().for_each(|(path, _)| drop(lab.on("node1", &format!("rm {path}"))));
        on("systemctl unmask kubelet; ip link delete cni0");
        // Only the kubelet itself can tell that it has no such gate.
        lab.put("node1", refused[0].0, "KUBELET_EXTRA_ARGS=--feature-gates=MadeUp=true\n");
        lab.enlist("scaleup --yes")
            .exits(1)
            .says("/etc/default/kubelet: the kubelet says")
            .says("MadeUp")
            .never_says("kubeadm join 198");
        lab.put("node1", refused[0].0, "KUBELET_EXTRA_ARGS=--max-pods=42\n");
        lab.enlist("scaleup --yes").succeeds();
        assert_eq!(lab.object("node node1")["status"]["capacity"]["pods"], "42");
        assert_eq!(on("sysctl --system >/dev/null 2>&1 || :; sysctl -n net.ipv4.ip_forward"), "1");
        on(
            "containerd config dump >/tmp/dump; grep mirror.test /tmp/dump; grep 'restrict_oom_score_adj = true' /tmp/dump",
        );
        doctor_finds(&lab, &[]);

        // The same faults can come to a node that works, and show only after its next restart.
        [refused[0], fixed[0], fixed[1], fixed[3]]
            .iter()
            .for_each(|(path, text)| lab.put("node1", path, text));
        on(
            "systemctl mask --runtime containerd; echo 0 >/proc/sys/net/bridge/bridge-nf-call-iptables
            rm /var/lib/kubelet/pki/kubelet-client-current.pem",
        );
        doctor_finds(
            &lab,
            &[
                &in_files[..],
                &["kubelet-flag", "kubelet-certificate", "masked-unit", "sysctl-not-in-force"],
            ]
            .concat(),
        )
        .says("unknown flag: --container-runtime")
        .says("systemctl unmask --runtime containerd.service");
    }

    /// The kernel is the machine's, so a file stands in for its release and a made-up name for
    /// br_netfilter. dnf and rpm are real.
    #[test]
    fn an_enterprise_linux_gets_the_modules_of_its_running_kernel_and_not_the_newest() {
        let lab = Lab::of("full", &["h"]);
        lab.on("h", r#"apt-get -qq update; apt-get -qq install --no-install-recommends dnf rpm createrepo-c
            mkdir -p /etc/dnf/vars /etc/rpm /etc/yum.repos.d; echo 10 >/etc/dnf/vars/releasever
            echo '%_dbpath /var/lib/rpm' >/etc/rpm/macros
            rm /etc/os-release; printf 'ID=rocky\nID_LIKE=rhel\nVERSION_ID=10\n' >/etc/os-release
            for release in 55.el10 124.el10; do
                printf '%s\n' 'Name: kernel-modules-extra' 'Version: 6.12.0' "Release: $release" 'Summary: -' \
                    'License: MIT' %description %post \
                    "echo kernel/made_up.ko | tee -a /lib/modules/*/modules.builtin" %files >/tmp/spec
                rpmbuild -bb --nodeps --define '_rpmdir /srv/repo' --define '_use_internal_dependency_generator 0' /tmp/spec
            done
            printf '%s\n' 'Name: shell' 'Version: 1' 'Release: 1' 'Summary: -' 'License: MIT' \
                'Provides: /bin/sh' %description %files >/tmp/spec
            rpmbuild -bb --define '_rpmdir /srv/repo' /tmp/spec; createrepo_c /srv/repo
            printf '[el]\nname=el\nbaseurl=file:///srv/repo\ngpgcheck=0\n' >/etc/yum.repos.d/el.repo
            echo "6.12.0-55.el10.$(uname -m)" >/run/release; mkdir "/lib/modules/$(cat /run/release)"
            : >"/lib/modules/$(cat /run/release)/modules.builtin"
            mount --bind /run/release /proc/sys/kernel/osrelease"#);
        let site = "- {hosts: all, tasks: [{use: kernel-settings, with: {modules: [made_up]}}]}";
        lab.plan(site)
            .succeeds()
            .counts("h", "unknown=0")
            .says("install kernel-modules-extra-6.12.0-55.el10.");
        lab.apply(site).succeeds();
        assert_eq!(lab.on("h", "rpm -q --qf '%{RELEASE}' kernel-modules-extra"), "55.el10");
        lab.plan(site).succeeds().counts("h", "changed=0");
    }
}

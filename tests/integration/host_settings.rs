//! The host's name, mounts, swap, SELinux and reboots, and the template that sets them.

use crate::support::Lab;

fn play(tasks: &[&str]) -> String {
    format!(
        "- {{ hosts: lab, tasks: [{}] }}",
        tasks.iter().map(|task| format!("{{ {task} }}")).collect::<Vec<_>>().join(", ")
    )
}

/// The plan writes nothing and counts what the apply then changes, and nothing is left after that.
#[track_caller]
fn converge(lab: &Lab, tasks: &[&str], changed: u32) {
    let (playbook, counts, before) = (play(tasks), format!("changed={changed}"), lab.changes("n1"));
    lab.plan(&playbook).succeeds().counts("n1", &counts).counts("n1", "unknown=0");
    assert_eq!(lab.changes("n1"), before);
    lab.apply(&playbook).succeeds().counts("n1", &counts);
    lab.plan(&playbook).succeeds().counts("n1", "changed=0 unknown=0");
}

#[test]
fn the_template_prepares_a_blank_host_and_a_reboot_waits_for_consent() {
    let lab = Lab::of("full", &["n1"]);
    lab.write("inventory.toml", "[lab.hosts.n1]\nnode_hostname = 'node6.lab.test'\n");
    let (template, before) = (play(&["use: host-settings"]), lab.changes("n1"));
    lab.plan(&template).succeeds().counts("n1", "changed=3 unknown=0");
    assert_eq!(lab.changes("n1"), before);
    // Debian starts chrony as it installs it.
    lab.apply(&template).succeeds().counts("n1", "changed=2");
    lab.plan(&template).succeeds().counts("n1", "changed=0 unknown=0");
    assert_eq!(
        lab.on(
            "n1",
            "hostname; systemctl is-active chrony; ls /etc/systemd/system | grep -c swap || :"
        ),
        "node6.lab.test\nactive\n0"
    );

    lab.on("n1", "printf '/swap.img none swap sw 0 0\\n/spare none swap noauto\\n' >/etc/fstab");
    converge(&lab, &["use: host-settings"], 1);
    assert_eq!(
        lab.on("n1", "cat /etc/fstab"),
        "#/swap.img none swap sw 0 0\n/spare none swap noauto"
    );
    assert_eq!(lab.try_on("n1", "systemctl is-enabled swap.target").stdout.trim(), "masked");

    let boot_id = || lab.on("n1", "cat /proc/sys/kernel/random/boot_id");
    let first = boot_id();
    let reboot =
        play(&["reboot: { reboot_timeout: 180 }", "shell: '! flock -n /run/enlist.lock true'"]);
    lab.apply(&reboot).exits(0).counts("n1", "changed=1").says("a reboot is needed");
    lab.enlist("plan site.yml --allow-reboot --format json").succeeds().counts("n1", "changed=2");
    assert_eq!(boot_id(), first);
    lab.enlist("apply site.yml --allow-reboot -y -u ops -b --format json")
        .succeeds()
        .counts("n1", "changed=2");
    assert_ne!(boot_id(), first);
    assert_eq!(lab.on("n1", "hostname"), "node6.lab.test");
}

/// `reboot` is a stand-in here, which first refuses and then does nothing.
#[test]
fn a_reboot_that_is_refused_or_never_happens_fails() {
    let lab = Lab::light(&["n1"]);
    lab.write("site.yml", play(&["reboot: { reboot_timeout: 5 }"]));
    for (script, status, said) in
        [("echo inhibited >&2; exit 1", 1, "inhibited"), ("true", 4, "not back 5 s after")]
    {
        lab.on(
            "n1",
            &format!(
                "cd /usr/local/sbin; printf '#!/bin/sh\\n{script}\\n' >reboot; chmod +x reboot"
            ),
        );
        lab.enlist("apply site.yml --allow-reboot --yes").exits(status).says(said);
    }
}

#[test]
fn a_mount_follows_its_line_and_a_line_that_cannot_work_is_not_written() {
    let lab = Lab::light(&["n1"]);
    lab.on("n1", "echo '# mine' >/etc/fstab; ln -s /srv /data");
    let task =
        |rest| format!("mount: {{ path: '/data/a b/', src: scratch, fstype: tmpfs, {rest} }}");
    let mounted = task("opts: size=1m, state: mounted");
    converge(&lab, &[&mounted, &mounted], 1);
    assert_eq!(lab.on("n1", "cat /etc/fstab"), "# mine\nscratch /data/a\\040b tmpfs size=1m 0 0");
    converge(&lab, &[&task("opts: size=2m, state: mounted")], 1);
    lab.on("n1", "grep -q 'srv/a.040b.*size=2048k' /proc/self/mounts");

    lab.apply(&play(&[&task("opts: nonsense, state: mounted")])).exits(1);
    converge(&lab, &[&task("state: unmounted")], 1);
    lab.on("n1", "grep -q size=2m /etc/fstab; ! grep scratch /proc/self/mounts");
    converge(&lab, &[&task("state: absent")], 1);
    assert_eq!(lab.on("n1", "cat /etc/fstab"), "# mine");
}

/// The SELinux programs are stand-ins, since this host has the machine's kernel.
#[test]
fn selinux_that_is_off_is_never_said_to_enforce() {
    let lab = Lab::light(&["n1"]);
    lab.on(
        "n1",
        r#"mkdir -p /etc/selinux/targeted/policy /etc/sysconfig /var/lib/selinux/targeted/active
           printf '# SELINUX= can be\nSELINUX=disabled\nSELINUXTYPE=targeted\n' >/etc/selinux/config
           ln -s ../selinux/config /etc/sysconfig/selinux
           echo Disabled >/run/mode; echo off >/run/boolean; echo quiet >/run/cmdline
           mount --bind /run/cmdline /proc/cmdline
           program() { printf '#!/bin/sh\n%s\n' "$2" >/usr/local/sbin/$1; chmod +x /usr/local/sbin/$1; }
           program getenforce 'cat /run/mode'
           program setenforce 'grep -qv Disabled /run/mode && [ $1 = 1 ] && echo Enforcing >/run/mode'
           program getsebool 'echo "$1 --> $(cat /run/boolean)"'
           program setsebool 'echo on >/run/boolean
               [ $1 != -P ] || echo $2=$3 >/var/lib/selinux/targeted/active/booleans.local'"#,
    );
    let template = "use: host-settings, with: { selinux_state: enforcing, time_sync: false }";
    converge(
        &lab,
        &["selinux: { state: enforcing, configfile: /etc/sysconfig/selinux }", template],
        1,
    );
    lab.apply(&play(&[template]))
        .succeeds()
        .says("a reboot is needed: SELinux is disabled now")
        .says("--allow-reboot");
    assert_eq!(
        lab.on("n1", "[ -L /etc/sysconfig/selinux ]; cat /.autorelabel /etc/selinux/config"),
        "-F\n# SELINUX= can be\nSELINUX=permissive\nSELINUXTYPE=targeted"
    );
    lab.apply(&play(&["selinux: { state: enforcing, policy: mls }"]))
        .exits(1)
        .says("is not installed");
    // What a task would leave in a plan must not stand in for a fresh look in an apply.
    let (first, boot) = ("selinux: { state: permissive }", "shell: echo Permissive >/run/mode");
    let second = "selinux: { state: permissive }, register: r, failed_when: r.mode == 'disabled'";
    lab.apply(&play(&[first, boot, second])).succeeds();
    lab.on("n1", "echo Disabled >/run/mode; echo selinux=0 >/run/cmdline");
    lab.apply(&play(&[template])).exits(1).says("boots with `selinux=0`");

    lab.on("n1", "rm /.autorelabel; echo Permissive >/run/mode");
    let boolean = |persistent| {
        format!("seboolean: {{ name: virt_use_nfs, state: true, persistent: {persistent} }}")
    };
    converge(&lab, &[template, &boolean(false), &boolean(true)], 3);
    lab.apply(&play(&[template])).succeeds().never_says("reboot is needed");
    assert_eq!(
        lab.on("n1", "cat /run/mode; grep ^SELINUX= /etc/selinux/config"),
        "Enforcing\nSELINUX=enforcing"
    );
}

mod slow {
    use super::*;

    #[test]
    fn swap_goes_for_good_and_selinux_comes_to_enforce_on_a_kernel_of_its_own() {
        let lab = Lab::of("vm", &["n1"]);
        let state = || lab.on("n1", "getenforce; tail -n +2 /proc/swaps | wc -l");
        assert_eq!(state(), "Disabled\n1");
        let playbook =
            play(&["use: host-settings, with: { selinux_state: enforcing, time_sync: false }"]);
        lab.apply(&playbook).succeeds().counts("n1", "changed=2").says("a reboot is needed");
        assert_eq!(state(), "Disabled\n0");
        lab.enlist("apply site.yml --allow-reboot --yes --format json")
            .succeeds()
            .counts("n1", "changed=2");
        assert_eq!(state(), "Enforcing\n0");
        lab.plan(&playbook).succeeds().counts("n1", "changed=0").never_says("reboot is needed");

        // A file made in /etc would get etc_t, and these have other labels.
        lab.on("n1", "echo a >/etc/own; chcon -t net_conf_t /etc/own; ln -s own /etc/link");
        let labels = || lab.on("n1", "stat -c %C /etc/own /etc/hosts /etc/selinux/config");
        let before = labels();
        assert!(!before.contains(":etc_t:"), "{before}");
        let edits = play(&[
            "lineinfile: { path: /etc/link, line: b }",
            "blockinfile: { path: /etc/hosts, block: '# b' }",
            "lineinfile: { path: /etc/selinux/config, line: '# b' }",
        ]);
        lab.apply(&edits).succeeds().counts("n1", "changed=3");
        assert_eq!(labels(), before);
    }
}

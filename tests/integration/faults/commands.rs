//! Commands that print without end, or outlive their run.

use super::{APPLY, Running, assert_nothing_is_left, install, install_gate};
use crate::support::{ENLIST, Lab, Ran, play};

fn gated_lab() -> Lab {
    let lab = Lab::light(&["a"]);
    install_gate(&lab, "a");
    lab
}

#[test]
fn endless_output_ends_the_command_and_takes_bounded_memory() {
    let lab = Lab::light(&["a"]);
    lab.write(
        "site.yml",
        play(
            "  - {name: out, shell: yes flood, ignore_errors: true}
  - {name: err, shell: yes flood >&2, ignore_errors: true}
  - {name: lines, shell: yes | head -n 300000, register: said}
  - assert: {that: [said.stdout | length == 599999, said.stdout_lines is undefined]}",
        ),
    );
    let mut capped = lab.controller("prlimit");
    capped.args(["--data=640000000", ENLIST]);
    capped.args(APPLY.split(' ')).args(["-i", "inventory.toml", "-F"]);
    let ran = Ran::of(capped.arg(lab.path("lab/ssh_config"))).succeeds();
    for task in ["out", "err"] {
        let error = &ran.task(task, "a")["items"][0]["error"];
        assert_eq!(error, "the output is larger than the limit of 64 MiB");
    }
    ran.says("`stdout_lines` is not registered");
    lab.wait_for("a", "! grep -qs 'floo[d]' /proc/[0-9]*/cmdline");
    assert_nothing_is_left(&lab, "a");
}

#[test]
fn a_command_outlives_a_killed_run_and_the_next_run_waits_for_it_or_names_it() {
    let lab = gated_lab();
    let tasks = "  - name: build
    shell: echo start >>/log; gate; set -e; seq 100000; seq 100000 >&2; cat >>/log; touch /built
    args: {creates: /built, stdin: whole}
  - shell: echo next >>/log";
    lab.write("site.yml", play(tasks));
    let kill = || assert!(Running::at_the_gate(&lab, "a", APPLY).kill());

    kill();
    lab.wait_for("a", "flock -n /run/enlist.lock true");
    let mut plan = Running::start(&lab, "plan site.yml");
    plan.says("waiting for `build`, which a run that was cut off left running");
    plan.interrupt();
    plan.ends().exits(130);
    let mut rerun = Running::start(&lab, APPLY);
    rerun.says("waiting for `build`");
    lab.on("a", "rm /shut");
    rerun.ends().succeeds().counts("a", "changed=1");
    assert_eq!(lab.on("a", "xargs </log; rm /log /built"), "start whole next");

    kill();
    lab.wait_for("a", "flock -n /run/enlist.lock true");
    let refused = lab.enlist(&format!("{APPLY} --task-timeout 1")).exits(1);
    let error = refused.task("build", "a")["items"][0]["error"].to_string();
    assert!(error.contains("has not ended within 1 s"), "{error}");
    lab.on("a", &format!("{}; rm /shut", error.rsplit('`').nth(1).unwrap()));
    lab.enlist(APPLY).succeeds().counts("a", "changed=2");
    assert_eq!(lab.on("a", "xargs </log"), "start start whole next");
    assert_nothing_is_left(&lab, "a");
}

#[test]
fn an_action_that_arrives_after_another_run_has_signed_the_lock_does_not_run() {
    let lab = Lab::light(&["a"]);
    let tasks = "  - shell: echo another-run >/run/enlist.lock
  - {command: touch /late, failed_when: false}";
    lab.apply(&play(tasks)).exits(1).says("another run of enlist has taken this host over");
    lab.on("a", "test ! -e /late");
}

mod slow {
    use super::*;

    #[test]
    fn a_rerun_does_not_rely_on_a_firewall_change_that_the_host_is_about_to_undo() {
        let lab = gated_lab();
        let iptables = r#"/usr/sbin/iptables "$@" || exit; case "$*" in *" -A "*) gate;; esac"#;
        install(&lab, "a", "iptables", iptables);
        let rule = "chain: INPUT, protocol: tcp, destination_port: 99, jump: DROP, undo_after: 8";
        lab.write("site.yml", play(&format!("  - iptables: {{{rule}}}")));
        assert!(Running::at_the_gate(&lab, "a", APPLY).kill());
        lab.on("a", "rm /shut");
        lab.enlist(APPLY).succeeds().counts("a", "changed=1");
        assert_nothing_is_left(&lab, "a");
        lab.on("a", "iptables -S INPUT | grep -e '--dport 99'");
    }

    #[test]
    fn many_floods_at_once_share_one_cap() {
        let hosts = ["a", "b", "c"];
        let lab = Lab::light(&hosts);
        for host in hosts {
            install_gate(&lab, host);
            lab.on(host, "touch /shut");
        }
        // Up to the gate, each stays below the cap of one command.
        let flood = "  - {shell: head -c 64000000 /dev/zero; gate; yes, needs: []}\n";
        lab.write("site.yml", play(&flood.repeat(3)));
        let mut run = Running::start(&lab, APPLY);
        run.says("failed: shell");
        hosts.into_iter().for_each(|host| drop(lab.on(host, "rm /shut")));
        run.ends()
            .exits(1)
            .says("the output of all commands together is larger than the limit of 512 MiB");
        hosts.into_iter().for_each(|host| assert_nothing_is_left(&lab, host));
    }
}

//! Connections that are cut or silently dropped, and hosts that reboot, in the middle of a change.

use super::{APPLY, Running, assert_nothing_is_left, install, install_gate};
use crate::support::{Lab, play};

/// The gate lies in a command that asks to be tried again, between a change and its handler.
const PLAYBOOK: &str = r#"
- hosts: all
  gather_facts: false
  tasks:
    - {copy: {dest: /srv/conf, content: new}, notify: restart}
    - shell: echo >>/srv/starts; gate; touch /srv/done
      args: {creates: /srv/done}
      retries: 3
      delay: 0
      ignore_unreachable: "{{ goes_on | default(false) }}"
  handlers:
    - {name: restart, shell: cat /srv/conf >>/srv/restarts}
"#;

/// The controller gives a host up after `probes` seconds of silence.
fn lab(probes: u32) -> Lab {
    let lab = Lab::light(&["a"]);
    install_gate(&lab, "a");
    let options = format!("-o ServerAliveInterval=1 -o ServerAliveCountMax={probes}");
    lab.write("inventory.toml", format!("lab.hosts.a.ansible_ssh_common_args = '{options}'"));
    lab.write("site.yml", PLAYBOOK);
    lab
}

#[track_caller]
fn assert_ended_well(lab: &Lab) {
    assert_nothing_is_left(lab, "a");
    assert_eq!(lab.on("a", "cd /srv; wc -l <starts; cat restarts; rm *"), "1\nnew");
}

#[test]
fn a_cut_connection_is_named_and_its_action_is_not_sent_again() {
    let lab = lab(60);
    let mut run = Running::at_the_gate(&lab, "a", APPLY);
    run.cut("a");
    let ran = run.ends().exits(4).says("it was not sent again");
    ran.says("the connection was lost, though the host is up and has not rebooted");
    lab.on("a", "rm /shut");
    lab.enlist(APPLY).succeeds();
    assert_ended_well(&lab);

    // Only the controller hears of this cut, so the host still holds the lock for it.
    let mut run = Running::at_the_gate(&lab, "a", &format!("{APPLY} -e goes_on=true"));
    lab.on(
        "a",
        "port=$(ss -Htn state established '( sport = 22 )' | sed 's/.*://; s/ *$//')
         iptables -A INPUT -p tcp --sport $port ! --tcp-flags RST RST -j REJECT --reject-with tcp-reset",
    );
    run.says("waiting for `shell`");
    lab.on("a", "rm /shut");
    run.ends().succeeds().counts("a", "ignored=1");
    assert_ended_well(&lab);
}

#[test]
fn an_upload_that_is_cut_short_leaves_the_old_files_and_no_other() {
    let lab = lab(60);
    install(&lab, "a", "dd", r#"case $1 in *.enlist*) gate;; esac; exec /bin/dd "$@""#);
    install(&lab, "a", "mktemp", r#"gate; exec /bin/mktemp "$@""#);
    // More than the connection holds in flight.
    lab.write("large", vec![b'x'; 6 << 20]);
    crate::support::Ran::of(lab.command("tar").args(["-cf", "large.tar", "large"])).succeeds();
    for task in ["copy: {src: large, dest: /srv/large}", "unarchive: {src: large.tar, dest: /srv}"]
    {
        lab.on("a", "echo old >/srv/large");
        lab.write("site.yml", play(&format!("  - {task}")));
        let mut run = Running::at_the_gate(&lab, "a", APPLY);
        run.cut("a");
        run.ends().exits(4);
        lab.on("a", "rm /shut");
        assert_nothing_is_left(&lab, "a");
        assert_eq!(lab.on("a", "ls -A /srv; head -c 9 /srv/large"), "large\nold", "{task}");
        lab.enlist(APPLY).succeeds();
        assert_eq!(lab.on("a", "wc -c </srv/large"), (6 << 20).to_string());
    }
}

#[test]
fn a_reboot_is_named_and_a_rerun_clears_up_after_it() {
    let lab = lab(60);
    let reboot_at_the_gate = |tasks: &str| {
        let handler = "  handlers: [{name: restart, shell: echo restarted >>/srv/log}]";
        lab.write("site.yml", play(&format!("{tasks}\n{handler}")));
        let mut run = Running::at_the_gate(&lab, "a", APPLY);
        lab.control("reboot", &["a"]);
        run.ends().exits(4).says("the connection was lost, because the host rebooted");
        lab.on("a", "rm /shut");
    };

    lab.on("a", "echo old >/srv/conf");
    reboot_at_the_gate(
        "  - {copy: {dest: /srv/conf, content: new, validate: gate %s}, notify: restart}",
    );
    assert_eq!(lab.on("a", "cat /srv/conf; ls -A /srv | grep -c enlist"), "old\n1");
    lab.enlist(APPLY).succeeds();
    assert_nothing_is_left(&lab, "a");
    assert_eq!(lab.on("a", "cat /srv/conf /srv/log; rm /srv/log"), "newrestarted");

    // The wanted package is in by then, and dpkg is running another's trigger.
    lab.on(
        "a",
        r#"cd /root; mkdir -p deb/DEBIAN; cd deb/DEBIAN; echo interest-noawait /usr/bin >triggers
        printf '#!/bin/sh\n[ "$1" != triggered ] || /usr/local/sbin/gate\n' >postinst; chmod 755 . postinst
        printf '%s\n' 'Package: watcher' 'Version: 1' 'Architecture: all' \
            'Maintainer: Lab <lab@example.test>' 'Description: A test' >control
        cd /root; dpkg-deb --build deb; dpkg -i deb.deb"#,
    );
    reboot_at_the_gate("  - {apt: {name: tree}, notify: restart}");
    assert_eq!(lab.on("a", "dpkg-query -W -f '${db:Status-Abbrev}' tree watcher"), "ii iF");
    lab.enlist(APPLY).succeeds().says("finish an interrupted dpkg run");
    assert_eq!(lab.on("a", "dpkg --audit; ls /var/lib/dpkg/updates; cat /srv/log"), "restarted");
    assert_nothing_is_left(&lab, "a");
}

mod slow {
    use super::*;

    #[test]
    fn a_silent_drop_is_noticed_and_its_lock_does_not_keep_the_rerun_out() {
        let lab = lab(4);
        let mut run = Running::at_the_gate(&lab, "a", &format!("{APPLY} --timeout 5"));
        lab.on("a", "iptables -A INPUT -p tcp --dport 22 -j DROP");
        let ran = run.ends().exits(4).says("timed out");
        ran.says("the connection was lost, and the host is down, rebooting or cut off");
        // The old connection's goodbye never gets through.
        lab.on(
            "a",
            "! flock -n /run/enlist.lock true || exit 1
             port=$(ss -Htn state established '( sport = 22 )' | sed 's/.*://; s/ *$//')
             iptables -R INPUT 1 -p tcp --sport $port ! --tcp-flags RST RST -j DROP",
        );
        let mut rerun = Running::start(&lab, APPLY);
        rerun.says("waiting for `shell`");
        lab.on("a", "rm /shut");
        rerun.ends().succeeds();
        assert_ended_well(&lab);
    }
}

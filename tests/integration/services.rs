//! Units and kernel settings, with the real systemd, D-Bus and dnsmasq.

use crate::support::{Lab, play};

fn unit_and_start(name: &str, service: &str) -> String {
    format!(
        "  - copy: {{dest: /etc/systemd/system/{name}.service, content: \"[Service]\\n{service}\\n[Install]\\nWantedBy=multi-user.target\\n\"}}
  - {{name: start, service: {{name: {name}, state: started, enabled: true, daemon_reload: true}}}}\n"
    )
}

#[test]
fn a_plan_starts_a_unit_that_is_to_come_and_an_apply_sees_it_stay_up() {
    let lab = Lab::of("full", &["h"]);
    lab.plan(&play("  - service: {name: dnsmsaq, state: started}"))
        .exits(1)
        .says("there is no unit dnsmsaq.service");

    let site = play(&format!(
        "{}  - sysctl: {{name: net.ipv4.tcp_keepalive_time, value: 77, sysctl_file: /etc/sysctl.d/a.conf}}
  - modprobe: {{name: br-netfilter, persistent: present}}",
        unit_and_start("own", "ExecStart=/bin/sleep 600")
    ));
    lab.on("h", "echo no.such.key = 1 >/etc/sysctl.d/a.conf");
    let before = lab.changes("h");
    lab.plan(&site).succeeds().counts("h", "changed=4 unknown=0");
    assert_eq!(lab.changes("h"), before);
    lab.apply(&site).succeeds().counts("h", "changed=4");
    lab.plan(&site).succeeds().counts("h", "changed=0");
    lab.on("h", "sysctl -w net.ipv4.tcp_keepalive_time=78");
    lab.apply(&site).succeeds().counts("h", "changed=1");
    assert_eq!(
        lab.on("h", "sysctl -n net.ipv4.tcp_keepalive_time; systemctl is-enabled own"),
        "77\nenabled"
    );

    let off = play(
        "  - systemd: {name: fstrim, state: stopped, masked: true}\n  - service: {name: own, state: stopped, enabled: false}",
    );
    lab.apply(&off).succeeds().counts("h", "changed=2");
    lab.plan(&off).succeeds().counts("h", "changed=0");

    let crash = unit_and_start(
        "crash",
        "Restart=always\\nExecStart=/bin/sh -c 'echo no disk; sleep 0.3; exit 3'",
    );
    lab.apply(&play(&crash)).exits(1).says("did not stay up").says("no disk");
}

#[test]
fn dnsmasq_is_planned_on_a_blank_host_and_gets_its_bus_name_by_a_reload() {
    let lab = Lab::of("full", &["h"]);
    let site = play(
        "  - package: {name: dnsmasq}\n  - {name: start, service: {name: dnsmasq, state: restarted}}",
    );
    let plan = lab.plan(&site).succeeds().counts("h", "changed=2 unknown=0");
    assert_eq!(plan.task("start", "h")["certainty"], "expected");
    lab.apply(&site).succeeds();

    // The bus reads an empty policy, and does not notice the real one being mounted over it.
    lab.on(
        "h",
        "policy=$(dpkg -L dnsmasq-base | grep 'system.d/.*conf$'); cp $policy /tmp/policy
        echo '<busconfig/>' >$policy; systemctl reload dbus; mount --bind /tmp/policy $policy
        echo enable-dbus >/etc/dnsmasq.d/bus.conf",
    );
    assert_ne!(lab.try_on("h", "systemctl restart dnsmasq").status, 0);
    lab.wait_for("h", "journalctl -u dnsmasq | grep 'not allowed to own the service'");
    let bus = lab.on("h", "systemctl show -p MainPID dbus");
    lab.apply(&site).succeeds();
    assert_eq!(lab.on("h", "systemctl is-active dnsmasq"), "active");
    assert_eq!(lab.on("h", "systemctl show -p MainPID dbus"), bus);
}

//! `resolver`, `dns_query` and the DNS templates, against a real dnsmasq and each owner of resolv.conf.

use crate::firewall::{converges, install, on};
use crate::support::Lab;

/// The first host of a lab.
const TOWER: &str = "198.18.1.1";
const OUTSIDE: &str = "getent hosts outside.example.test";
const SERVERS: &str = "sed -n 's/^nameserver //p' /etc/resolv.conf | xargs";

const SITE: &str = "
- hosts: tower
  tasks:
    - use: dns-server
      with: { sources: [198.18.1.2/31] }
- hosts: nodes
  tasks:
    - use: dns-client
      with: { servers: [198.18.1.1] }
";

fn with_tower(kind: &str, nodes: &[&str]) -> Lab {
    let lab = Lab::of("tower", &["tower"]);
    lab.control(kind, nodes);
    lab.write("inventory.toml", format!("[dns.hosts.tower]\n[nodes]\nhosts = {nodes:?}\n"));
    lab
}

fn resolver(arguments: &str) -> String {
    on("n1", &[&format!("resolver: {{{}}}", arguments.replace("TOWER", TOWER))])
}

#[test]
fn blank_nodes_resolve_through_the_tower_also_after_a_reboot() {
    let lab = with_tower("full", &["plain", "okd"]);
    lab.control("light", &["stranger"]);
    lab.write(
        "inventory.toml",
        "[dns.hosts.tower]\n[others.hosts.stranger]\n[nodes.hosts.plain]\n[nodes.hosts.okd]\n\
         dns_node_local = true\ndns_test_name = 'outside.example.test'\n",
    );
    // Only the tower knows this name for the mirror.
    lab.on("tower", "echo host-record=mirror.test,198.18.0.1 >>/etc/dnsmasq.d/lab.conf; systemctl restart dnsmasq");
    lab.on("okd", "sed -i s/198.18.0.1/mirror.test/ /etc/apt/sources.list");
    let dnsmasq = || lab.on("tower", "systemctl show -p MainPID dnsmasq");
    let written = || ["tower", "plain", "okd"].map(|host| lab.changes(host));
    let (process, before) = (dnsmasq(), written());

    let plan = lab.plan(SITE).succeeds().counts("plain", "unknown=0").counts("okd", "unknown=0");
    plan.counts("tower", "changed=1").says("once it answers");
    assert_eq!(written(), before);
    lab.apply(SITE).succeeds();
    assert_eq!(dnsmasq(), process);
    assert_eq!([lab.on("plain", SERVERS), lab.on("okd", SERVERS)], [TOWER, "198.18.1.3"]);
    let upstreams = "journalctl -u dnsmasq | grep -o 'using nameserver.*' | sort -u";
    assert_eq!(lab.on("okd", upstreams), format!("using nameserver {TOWER}#53"));
    let ask = format!("dns_query: {{server: {TOWER}, timeout: 0}}");
    lab.apply(&on("stranger", &[&ask])).exits(1).says("no answer");

    for host in ["tower", "plain", "okd"] {
        lab.control("reboot", &[host]);
        lab.wait_for(host, "systemctl is-active dnsmasq");
    }
    for host in ["plain", "okd"] {
        lab.on(host, OUTSIDE);
    }
    let plan = lab.plan(SITE).succeeds().never_says("wait for");
    plan.counts("tower", "changed=0").counts("plain", "changed=0").counts("okd", "changed=0");

    // A bad setting stops the run before the restart.
    lab.on(
        "plain",
        "echo nonsense >/etc/dnsmasq.d/bad.conf; echo >>/etc/dnsmasq.d/origin-upstream-dns.conf",
    );
    lab.apply(SITE).exits(1).says("bad.conf");
    lab.on("plain", "systemctl is-active dnsmasq");

    let before = lab.changes("tower");
    lab.apply(&SITE.replace("hosts: nodes", "hosts: tower")).exits(1).says("forward to itself");
    assert_eq!(lab.changes("tower"), before);
}

#[test]
fn a_plain_file_switches_only_to_a_server_that_works() {
    let lab = with_tower("light", &["n1"]);
    let old = "# ours\nnameserver 198.18.0.1\nnameserver 127.0.0.8\nnameserver 127.0.0.9";
    lab.on(
        "n1",
        &format!("cd /etc; rm resolv.conf; echo '{old}' >real.conf; ln -s real.conf resolv.conf"),
    );
    let fails = |arguments: &str, status, said: &str| {
        lab.apply(&resolver(&format!("{arguments}, timeout: 0"))).exits(status).says(said);
        assert_eq!(lab.on("n1", "cat /etc/resolv.conf"), old);
    };
    fails("nameservers: TOWER", 1, "check its firewall");
    fails("nameservers: 127.0.0.53", 2, "queries would loop");
    fails("nameservers: [127.0.0.1, 127.0.0.2, 127.0.0.3, 127.0.0.4]", 2, "one to three");
    lab.on("tower", "iptables -I INPUT -p udp --dport 53 -j ACCEPT");
    fails("nameservers: TOWER, test_name: missing.test", 1, "NXDOMAIN");
    // The server answers, but this host does not ask DNS at all.
    lab.on("n1", "cp /etc/nsswitch.conf /root; echo 'hosts: files' >/etc/nsswitch.conf");
    fails("nameservers: TOWER, test_name: outside.example.test", 1, "the old setting is back");
    lab.on("n1", "cp /root/nsswitch.conf /etc");

    let playbook = resolver("nameservers: TOWER, search: lab.test");
    lab.plan(&playbook).says("127.0.0.9 is dropped");
    converges(&lab, "n1", &playbook);
    assert_eq!(lab.on("n1", SERVERS), format!("{TOWER} 198.18.0.1 127.0.0.8"));
    lab.on("n1", "[ -L /etc/resolv.conf ]; getent hosts tower");

    // A label of ten letters puts a line feed into the packet.
    let ask = |more| on("n1", &[&format!("dns_query: {{server: {TOWER}, timeout: 0, {more}}}")]);
    lab.apply(&ask("name: tenletters.test, protocols: udp")).exits(1).says("NXDOMAIN");
    lab.apply(&ask("name: outside.example.test, protocols: udp")).succeeds().says("198.18.255.1");
    lab.apply(&ask("protocols: [udp, tcp]")).exits(1).says("53/tcp");

    // The tower's dnsmasq has no upstream of its own.
    let own = format!("resolver: {{nameservers: {TOWER}, exclusive: true}}");
    lab.apply(&on("tower", &[&own])).exits(1).says("queries would loop");
}

mod slow {
    use super::*;

    /// A connection with the node's own address, whose name server is not the tower.
    const MANAGED_LINK: &str = "nm-online -s -t 60
        nmcli connection add type ethernet con-name lab ifname eth0 connection.autoconnect-priority 9 \
            ipv4.method manual ipv4.addresses 198.18.1.2/16 ipv4.gateway 198.18.0.1 ipv4.dns 198.18.0.1 ipv6.method ignore
        nmcli connection up lab";

    /// A stand-in for OKD's script, with the behaviour that matters here.
    const DISPATCHER: &str = r#"#!/bin/sh
[ "$1 $2" = 'eth0 up' ] || exit 0
if ! grep -q 99-origin-dns.sh /etc/resolv.conf; then
    printf 'server=%s\n' $IP4_NAMESERVERS >/etc/dnsmasq.d/origin-upstream-dns.conf
    systemctl restart dnsmasq
fi
systemctl start dnsmasq &&
    printf '%s\n' '# by 99-origin-dns.sh' 'search cluster.local' "nameserver ${IP4_ADDRESS_0%%/*}" >/etc/resolv.conf
touch /run/dispatched"#;

    fn with_owner(packages: &str, setup: &str) -> Lab {
        let lab = with_tower("full", &["n1"]);
        lab.on("tower", "iptables -F");
        install(&lab, "n1", packages);
        lab.on("n1", setup);
        lab
    }

    fn survives(lab: &Lab, owner: &str, restart: &str) {
        let task = format!(
            "resolver: {{nameservers: {TOWER}, search: lab.test, test_name: tower.lab.test}}"
        );
        let playbook = on("n1", &[&task, &task]);
        let state = || {
            lab.on("n1", "cat /etc/resolv.conf; find /etc/NetworkManager /etc/systemd -type f || :")
        };
        let before = state();
        lab.on("n1", "cp /etc/nsswitch.conf /root; echo 'hosts: files' >/etc/nsswitch.conf");
        lab.apply(&playbook).exits(1).says("the old setting is back").says(owner);
        lab.on("n1", "cp /root/nsswitch.conf /etc");
        assert_eq!(state(), before);

        converges(lab, "n1", &playbook);
        lab.on("n1", restart);
        lab.on("n1", "getent hosts tower");
        lab.plan(&playbook).succeeds().counts("n1", "changed=0");
        // The template must work under this owner too.
        lab.apply(SITE).succeeds();
        lab.control("reboot", &["n1"]);
        lab.wait_for("n1", &format!("systemctl is-active dnsmasq; {OUTSIDE}"));
        lab.plan(SITE).succeeds().counts("n1", "changed=0");
    }

    #[test]
    fn network_manager_keeps_the_setting_and_the_link() {
        let lab = with_owner("network-manager", MANAGED_LINK);
        let activations = "journalctl -u NetworkManager | grep -c 'eth0.: state change'";
        let before = lab.on("n1", activations);
        let restart = "systemctl restart NetworkManager; nm-online -s; nmcli connection up lab";
        survives(&lab, "NetworkManager", &format!("[ $({activations}) = {before} ]; {restart}"));
    }

    #[test]
    fn resolved_keeps_the_setting() {
        let lab = with_owner("systemd-resolved", "systemctl start systemd-resolved");
        survives(&lab, "systemd-resolved", "systemctl restart systemd-resolved");
        lab.on("n1", "[ -L /etc/resolv.conf ]");
    }

    #[test]
    fn resolvconf_keeps_the_setting() {
        let lease = "echo nameserver 198.18.0.1 | resolvconf -a eth0.dhcp";
        survives(&with_owner("resolvconf", lease), "resolvconf", lease);
    }

    #[test]
    fn okds_dispatcher_keeps_the_tower_as_upstream() {
        let lab = with_owner("network-manager dnsmasq", MANAGED_LINK);
        let script = "/etc/NetworkManager/dispatcher.d/99-origin-dns.sh";
        lab.on("n1", &format!("cat >{script} <<'END'\n{DISPATCHER}\nEND\nchmod 755 {script}"));
        lab.on("n1", "printf 'no-resolv\\nbind-dynamic\\nexcept-interface=lo\\n' >/etc/dnsmasq.d/origin-dns.conf");
        let dispatch = || {
            lab.on("n1", "systemctl restart NetworkManager; nm-online -s; rm -f /run/dispatched; nmcli connection up lab");
            lab.wait_for("n1", "[ -e /run/dispatched ]");
            lab.on("n1", "cat /etc/dnsmasq.d/origin-upstream-dns.conf")
        };
        assert_eq!(dispatch(), "server=198.18.0.1");

        let playbook = resolver("nameservers: TOWER, test_name: outside.example.test");
        converges(&lab, "n1", &playbook);
        assert_eq!(dispatch(), format!("server={TOWER}"));
        assert_eq!(lab.on("n1", SERVERS), "198.18.1.2");
        lab.on("n1", OUTSIDE);
        lab.plan(&playbook).succeeds().counts("n1", "changed=0");
        lab.plan(&resolver("nameservers: [198.18.1.2, TOWER]")).exits(1).says("its own dnsmasq");

        let site = format!("{}, node_local: true }}\n", SITE.trim_end().trim_end_matches(" }"));
        lab.apply(&site).succeeds();
        assert_eq!(dispatch(), format!("server={TOWER}"));
        lab.plan(&site).succeeds().counts("n1", "changed=0");
    }
}

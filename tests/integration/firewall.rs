//! `firewall_port` and `iptables` against real firewalls.

use crate::support::Lab;

const OPEN_DNS: &str = "firewall_port: {port: 53, protocols: [udp, tcp], sources: [198.18.0.0/16]}";
const ALLOW_SSH: &str = "iptables -A INPUT -m conntrack --ctstate ESTABLISHED -j ACCEPT
    iptables -A INPUT -p tcp --dport 22 -j ACCEPT";

/// A playbook of these tasks.
pub fn on(hosts: &str, tasks: &[&str]) -> String {
    let tasks: String = tasks.iter().map(|task| format!("    - {task}\n")).collect();
    format!("- hosts: {hosts}\n  gather_facts: false\n  tasks:\n{tasks}")
}

pub fn install(lab: &Lab, host: &str, packages: &str) {
    let install = "DEBIAN_FRONTEND=noninteractive apt-get install -qy --no-install-recommends";
    lab.on(host, &format!("apt-get -q update; {install} {packages}"));
}

/// The plan writes nothing and foresees the apply, and then nothing is left to do.
#[track_caller]
pub fn converges(lab: &Lab, host: &str, playbook: &str) {
    let before = lab.changes(host);
    let planned = lab.plan(playbook).succeeds().counts(host, "unknown=0");
    assert_eq!(lab.changes(host), before);
    let applied = lab.apply(playbook).succeeds();
    assert_ne!(applied.json()["stats"][host]["changed"], 0, "{applied}");
    assert_eq!(planned.tasks_with("changed", host), applied.tasks_with("changed", host));
    lab.plan(playbook).succeeds().counts(host, "changed=0 unknown=0");
}

#[test]
fn one_rule_lands_where_packets_reach_it_live_and_saved() {
    let lab = Lab::light(&["okd", "shadowed", "bare"]);
    let setup = |host, rules: &str, file: &str| {
        let save = format!("mkdir -p $(dirname {file}); iptables-save >{file}");
        let docker = "iptables -N DOCKER; iptables -A FORWARD -j DOCKER";
        lab.on(host, &format!("{ALLOW_SSH}\n{rules}\n{save}; {docker}"));
    };
    let (chain, reject) = ("iptables -N OS_FIREWALL_ALLOW", "iptables -A INPUT -j REJECT");
    let dns = "-s 198.18.0.0/16 -p udp -m udp --dport 53 -j ACCEPT";
    let okd = format!("{chain}; iptables -A INPUT -j OS_FIREWALL_ALLOW; {reject}");
    setup("okd", &okd, "/etc/sysconfig/iptables");
    let shadowed = format!("{chain}; {reject}; iptables -A INPUT {dns}");
    setup("shadowed", &shadowed, "/etc/iptables/rules.v4");

    let range = "firewall_port: {port: 9000-9100}";
    let playbook = on("lab", &[OPEN_DNS, OPEN_DNS, range, "firewall_port: {port: 9001}"]);
    let before = lab.changes("okd");
    lab.plan(&playbook).succeeds().counts("okd", "changed=2").says("no firewall blocks 53/udp");
    assert_eq!(lab.changes("okd"), before);
    lab.apply(&playbook).succeeds().counts("shadowed", "changed=2").counts("bare", "changed=0");
    lab.apply(&playbook).succeeds().counts("okd", "changed=0").counts("shadowed", "changed=0");

    assert_eq!(lab.on("okd", "iptables -S OS_FIREWALL_ALLOW | grep -c 'dport 53 '"), "2");
    let input = lab.on("shadowed", "iptables -S INPUT");
    assert!(input.ends_with("icmp-port-unreachable") && input.matches(dns).count() == 1, "{input}");
    for (host, file) in [("okd", "/etc/sysconfig/iptables"), ("shadowed", "/etc/iptables/rules.v4")]
    {
        let live = lab.on(host, "iptables -S | grep -v DOCKER");
        assert_eq!(lab.on(host, &format!("iptables-restore <{file}; iptables -S")), live);
    }

    // Each side is mended by itself.
    lab.on("okd", "sed -i /udp/d /etc/sysconfig/iptables; iptables -D OS_FIREWALL_ALLOW 2");
    converges(&lab, "okd", &on("okd", &[OPEN_DNS]));
    assert_eq!(
        lab.on("okd", "iptables -S | cat - /etc/sysconfig/iptables | grep -c 'dport 53 '"),
        "4"
    );
    converges(&lab, "okd", &on("okd", &[&OPEN_DNS.replace('}', ", state: absent}")]));
    lab.on("okd", "! iptables -S | cat - /etc/sysconfig/iptables | grep 'dport 53 '");
}

#[test]
fn a_busy_xtables_lock_is_waited_for_but_not_for_ever() {
    let lab = Lab::light(&["h1"]);
    lab.on(
        "h1",
        &format!(
            "update-alternatives --set iptables /usr/sbin/iptables-legacy
            {ALLOW_SSH}; iptables -A INPUT -j REJECT; touch /run/hold
            flock /run/xtables.lock sh -c 'touch /run/held; while [ -e /run/hold ]; do sleep 0.1; done' >/dev/null 2>&1 &"
        ),
    );
    lab.wait_for("h1", "[ -e /run/held ]");
    for task in
        ["firewall_port: {port: 53, wait: 1}", "iptables: {chain: INPUT, jump: LOG, wait: 1}"]
    {
        lab.apply(&on("h1", &[task])).exits(1).says("held the xtables lock for 1 s");
    }
    std::thread::scope(|scope| {
        let apply = scope.spawn(|| lab.apply(&on("h1", &["firewall_port: {port: 53}"])));
        lab.wait_for("h1", "pgrep -x iptables; rm /run/hold");
        apply.join().unwrap().succeeds().says("only the live rules change");
    });
    assert_eq!(lab.on("h1", "iptables -S | grep -c 'dport 53 '"), "1");
}

#[test]
fn a_change_that_cuts_off_ssh_undoes_itself() {
    let lab = Lab::light(&["h1"]);
    let save = "mkdir /etc/iptables; iptables-save >/etc/iptables/rules.v4";
    lab.on("h1", &format!("{ALLOW_SSH}; iptables -A INPUT -j REJECT; {save}"));
    let rules = || lab.on("h1", "iptables -S; cat /etc/iptables/rules.v4");
    let before = rules();
    // The first stops only new connections, and the second the one in use as well.
    for task in [
        "firewall_port: {port: 22, state: absent, undo_after: 3}",
        "iptables: {chain: INPUT, action: insert, jump: DROP, undo_after: 3}",
    ] {
        lab.apply(&on("h1", &[task])).exits(1).says("so the host undid it");
        assert_eq!(rules(), before);
    }
    // A rule that another program adds while the host waits for the new login is not taken out.
    let live = lab.on("h1", "iptables -S | sort");
    let ban = "INPUT -s 192.0.2.9/32 -j DROP";
    for (task, has_begun) in [
        (
            "firewall_port: {port: 22, state: absent, undo_after: 5}",
            "! iptables -S | grep 'dport 22'",
        ),
        (
            "iptables: {chain: INPUT, action: insert, jump: DROP, undo_after: 5}",
            "iptables -C INPUT -j DROP",
        ),
    ] {
        lab.write("site.yml", on("h1", &[task]));
        let run = lab.start("apply site.yml --yes");
        lab.wait_for("h1", has_begun);
        lab.on("h1", &format!("iptables -I {ban}"));
        crate::support::Ran::after(run).exits(1).says("so the host undid it");
        lab.on("h1", &format!("iptables -D {ban}"));
        assert_eq!(lab.on("h1", "iptables -S | sort"), live, "{task}");
    }

    let web = "iptables: {chain: WEB, protocol: tcp, destination_ports: [80, 443], ctstate: NEW, \
               source: '! 10.0.0.0/8', reject_with: tcp-reset, comment: \"it's $(web)\", \
               chain_management: true}";
    let nat = "iptables: {table: nat, chain: POSTROUTING, out_interface: eth9, jump: MASQUERADE}";
    let jump = "iptables: {chain: INPUT, action: insert, rule_num: 2, jump: WEB}";
    converges(
        &lab,
        "h1",
        &on("h1", &[web, web, jump, nat, "iptables: {chain: INPUT, policy: DROP}"]),
    );
    lab.on("h1", "! ls /run/enlist-unconfirmed.*");
    assert_eq!(
        lab.on("h1", "iptables -S INPUT | sed -n '1p;3p'"),
        "-P INPUT DROP\n-A INPUT -j WEB"
    );
    assert!(lab.on("h1", "iptables -S WEB").contains("! -s 10.0.0.0/8 -p tcp"));
    let remove = [
        "iptables: {chain: INPUT, jump: WEB, state: absent}",
        "iptables: {chain: WEB, flush: true}",
        "iptables: {chain: WEB, state: absent, chain_management: true}",
    ];
    lab.apply(&on("h1", &remove)).succeeds().counts("h1", "changed=3");
    lab.on("h1", "! iptables -S | grep WEB");
}

mod slow {
    use super::*;

    /// `mark` adds a live rule that a reload would lose, and `has_mark` looks for it.
    fn opens_with_no_reload(packages: &str, start: &str, mark: &str, has_mark: &str) -> Lab {
        let lab = Lab::of("tower", &["tower"]);
        lab.control("light", &["client"]);
        lab.write("inventory.toml", "[lab]\nhosts = ['tower', 'client']\n");
        lab.on("tower", "iptables -F; rm /etc/iptables/rules.v*");
        install(&lab, "tower", packages);
        lab.on("tower", &format!("{start}\n{mark}"));
        let server = lab.address("tower");
        let query = format!("dns_query: {{server: {server}, name: tower.lab.test, timeout: 0}}");
        let ask = || lab.apply(&on("client", &[&query]));
        ask().exits(1);

        let range = "firewall_port: {port: 9000-9100}";
        converges(&lab, "tower", &on("tower", &[OPEN_DNS, OPEN_DNS, range]));
        ask().succeeds();
        lab.on("tower", has_mark);
        lab.control("reboot", &["tower"]);
        lab.wait_for("tower", "systemctl is-system-running --wait || :");
        ask().succeeds();
        lab.plan(&on("tower", &[OPEN_DNS, range])).succeeds().counts("tower", "changed=0");

        let ssh = "firewall_port: {port: 22, state: absent, undo_after: 8}";
        lab.apply(&on("tower", &[ssh])).exits(1).says("so the host undid it");
        lab.plan(&on("tower", &["firewall_port: {port: 22}"])).counts("tower", "changed=0");
        converges(&lab, "tower", &on("tower", &[&OPEN_DNS.replace('}', ", state: absent}")]));
        ask().exits(1);
        lab
    }

    #[test]
    fn nftables_opens_live_and_saved() {
        let start = r#"mkdir /etc/nft.d
            printf 'flush ruleset\ninclude "/etc/nft.d/*.nft"\n' >/etc/nftables.conf
            printf '%s\n' 'table inet filter {' '  chain input {' \
                '    type filter hook input priority 0; policy drop;' \
                '    ct state established,related accept' '    tcp dport 22 accept' '  }' '}' >/etc/nft.d/a.nft
            systemctl enable --now nftables"#;
        opens_with_no_reload(
            "nftables",
            start,
            "nft add table ip mark_",
            "nft list table ip mark_",
        );
    }

    #[test]
    fn firewalld_opens_live_and_saved() {
        let start =
            "firewall-offline-cmd --add-port 22/tcp; firewall-offline-cmd --remove-service ssh
            systemctl restart firewalld; firewall-cmd --state";
        let (mark, has_mark) = ("firewall-cmd --add-port 7/tcp", "firewall-cmd --query-port 7/tcp");
        let lab = opens_with_no_reload("firewalld", start, mark, has_mark);
        lab.on("tower", "systemctl stop firewalld");
        lab.plan(&on("tower", &[OPEN_DNS])).succeeds().says("stopped but starts at boot");
    }

    #[test]
    fn ufw_opens_live_and_saved_and_knows_the_rule_as_its_own() {
        let start = "ufw allow 22/tcp; ufw deny 53; ufw --force enable";
        let mark = "ufw-user-input -p tcp --dport 7 -j ACCEPT";
        let (mark, has_mark) = (format!("iptables -A {mark}"), format!("iptables -C {mark}"));
        let lab = opens_with_no_reload("ufw", start, &mark, &has_mark);
        lab.on("tower", "ufw status | grep '9000:9100/tcp (v6)'; ufw delete allow 9000:9100/tcp");
        lab.on("tower", "! iptables -S | cat - /etc/ufw/user.rules | grep 9000");
    }
}

//! Where a rule goes, decided from listings alone.

use super::firewalld::Firewalld;
use super::flow::{Flow, Ports, Traffic, network};
use super::netfilter::Netfilter;
use super::nftables::Nftables;
use super::store::{Backend, FlowStatus};
use crate::host::firewall::{Family, Protocol};
use crate::modules::testing::TestHost;
use crate::remote::Reply;

const OURS: &str = "-s 10.0.0.0/24 -p udp -m udp --dport 53 -j ACCEPT";

pub(super) fn dns() -> Flow {
    let (ports, source) = (Ports::parse("53").unwrap(), network("10.0.0.9/24").unwrap());
    Flow { traffic: Traffic::Ports(Protocol::Udp, ports), source }
}

fn table(rules: &str) -> String {
    format!("*filter\n:INPUT ACCEPT [0:0]\n{}\nCOMMIT\n", rules.replace("OURS", OURS))
}

fn opened(backend: &dyn Backend, before: &str) -> String {
    let mut text = before.to_owned();
    assert_eq!(backend.status(&text, &dns()), FlowStatus::Closed, "{before}");
    assert!(!backend.add_rule(&mut text, &dns()).is_empty());
    assert!(matches!(backend.status(&text, &dns()), FlowStatus::Open(_)), "{text}");
    text
}

/// A host whose only firewall is iptables, with this answer to the listing.
fn host_with(listing: Reply) -> TestHost {
    let mut host = TestHost::new();
    host.answer("command -v", Reply::success(""));
    host.answer("/etc", Reply::success(""));
    host.answer("rules=$(iptables-save)", listing);
    host
}

#[test]
fn the_rule_goes_where_packets_reach_it_and_a_shadowed_copy_goes() {
    let okd = ":OS_FIREWALL_ALLOW - [0:0]";
    let (jump, reject) = ("-A INPUT -j OS_FIREWALL_ALLOW", "-A INPUT -j REJECT");
    let in_okd = "-A OS_FIREWALL_ALLOW -s 10.0.0.0/24 -p udp -m state --state NEW -m udp --dport 53 -j ACCEPT";
    let cases: [(&[&str], &[&str]); 6] = [
        (
            &["-A INPUT -i lo -j ACCEPT", reject],
            &["-A INPUT -i lo -j ACCEPT", "-A INPUT OURS", reject],
        ),
        (&[reject, "-A INPUT OURS"], &["-A INPUT OURS", reject]),
        (&[okd, jump, reject], &[okd, jump, reject, in_okd]),
        (&[okd, reject, in_okd], &[okd, "-A INPUT OURS", reject, in_okd]),
        (&[okd, reject, jump], &[okd, "-A INPUT OURS", reject, jump]),
        (
            &["-A INPUT -i eth0 -j A", "-A A -j A", "-A A ! -p tcp -j DROP"],
            &["-A INPUT OURS", "-A INPUT -i eth0 -j A", "-A A -j A", "-A A ! -p tcp -j DROP"],
        ),
    ];
    for (before, after) in cases {
        let text = opened(&Netfilter::whole(Family::Ipv4), &table(&before.join("\n")));
        assert_eq!(text, table(&after.join("\n")));
    }
}

#[test]
fn a_wider_rule_will_do_and_a_ban_of_one_address_stays() {
    let ban = "-A INPUT -s 10.0.0.7/32 -j DROP";
    let text = table(&format!(
        "{ban}\n-A INPUT -p udp -m multiport --dports 7,50:60 -j ACCEPT\n-A INPUT -j DROP"
    ));
    let (iptables, mut edited) = (Netfilter::whole(Family::Ipv4), text.clone());
    assert_eq!(iptables.status(&text, &dns()), FlowStatus::Open(vec![ban.into()]));
    assert!(iptables.remove_rule(&mut edited, &dns()).is_empty());
}

#[test]
fn the_chains_of_any_firewalld_are_left_to_it() {
    for zones in ["INPUT_ZONES", "INPUT_POLICIES"] {
        let text = table(&format!(
            ":INPUT_direct - [0:0]\n:{zones} - [0:0]\n-A INPUT -j {zones}\n-A INPUT -j REJECT"
        ));
        assert_eq!(Netfilter::whole(Family::Ipv4).status(&text, &dns()), FlowStatus::Unfiltered);
    }
}

#[test]
fn nftables_gets_the_rule_in_each_chain_that_stops_it() {
    let rule = "ip saddr 10.0.0.0/24 udp dport 53 accept";
    let file = |first: &str, second: &str| {
        format!(
            "table inet a {{ # }}\n\tset s {{\n\t\telements = {{ 1,\n 2 }}\n\t}}\n\tchain input {{\n\t\t\
             type filter hook input priority 0; policy drop;\n\t\t{first}ct state established,related accept\n\
             \t\ttcp dport {{ 22, 53 }} accept\n\t}}\n}}\n\
             table b {{ chain i {{ type filter hook input priority 5; {second}jump j; }}\n\
             chain j {{ udp dport 1-99 counter packets 0 bytes 0 reject; }} }}\n\
             table ip6 c {{ chain i {{ type filter hook input priority 0; policy drop; }} }}\n"
        )
    };
    let mut text = opened(&Nftables, &file("", ""));
    assert_eq!(text, file(&format!("{rule}\n\t\t"), &format!("{rule}; ")));
    assert_eq!(Nftables.remove_rule(&mut text, &dns()).len(), 2);
    assert_eq!(Nftables.status(&text, &dns()), FlowStatus::Closed);
}

#[test]
fn an_nftables_chain_that_a_file_opens_twice_is_one_chain() {
    const HOOK: &str = "type filter hook input priority 0;";
    let layouts = [
        "table t { chain i { RULE udp dport 53 drop; } }\ntable t { chain i { HOOK tcp dport 22 accept; } }",
        "table t { chain i { HOOK } }\nflush table t\ntable t { chain i { RULE reject; } }",
        "table t { chain i { HOOK policy accept; }\nchain i { policy drop; RULE } }",
    ];
    for layout in layouts {
        let file = |rule| layout.replace("HOOK", HOOK).replace("RULE ", rule);
        let mut text = opened(&Nftables, &file(""));
        assert_eq!(text, file("ip saddr 10.0.0.0/24 udp dport 53 accept; "));
        assert_eq!(Nftables.remove_rule(&mut text, &dns()).len(), 1, "{layout}");
        assert_eq!(Nftables.status(&text, &dns()), FlowStatus::Closed);
    }
}

#[test]
fn firewalld_gets_the_rule_in_the_zone_of_the_source_ahead_of_a_denial() {
    let zones = "public (active)\n  target: default\n  ports: 53/udp\n  rich rules: \n\n\
                 work (active)\n  target: default\n  sources: 10.0.0.0/8\n  ports: \n  rich rules: \n\
                 \trule family=\"ipv4\" port port=\"53\" protocol=\"udp\" reject\n";
    let text =
        opened(&Firewalld { permanent: false, chosen: None, default_zone: "public".into() }, zones);
    assert!(
        text.split_once("work")
            .unwrap()
            .1
            .contains("rule priority=\"-32768\" family=\"ipv4\" source")
    );
}

#[test]
fn two_tasks_of_a_plan_see_each_other() {
    let mut host = host_with(Reply::success(table("-A INPUT -j REJECT")));
    let mut plan = |port| {
        let task = format!("firewall_port: {{port: {port}, sources: 10.0.0.0/24}}");
        host.plan(&task).unwrap().actions.iter().map(|action| action.describe()).collect::<String>()
    };
    assert!(
        plan("50-60").ends_with("-I INPUT 1 -s 10.0.0.0/24 -p tcp -m tcp --dport 50:60 -j ACCEPT")
    );
    assert_eq!(plan("53"), "");
    assert!(plan("80").contains("-I INPUT 2 "));
}

#[test]
fn only_no_such_rule_means_absent() {
    let said = |status, text: &str| Reply { status, stderr: text.into(), ..Reply::default() };
    for status in [1, 2, 4, 124] {
        let error = host_with(said(status, "odd")).plan("firewall_port: {port: 53}").unwrap_err();
        assert!(error.contains(&format!("(status {status}): odd")), "{error}");
        let mut host = host_with(Reply::success(table("-A INPUT -j REJECT")));
        host.answer(" -C ", said(status, "odd"));
        assert!(host.plan("iptables: {chain: INPUT, jump: ACCEPT}").is_err());
    }
    let decision = host_with(Reply::success("")).plan("firewall_port: {port: 53}").unwrap();
    assert_eq!(
        (decision.summary.as_str(), decision.actions.len()),
        ("no firewall blocks 53/tcp", 0)
    );
}

#[test]
fn bad_arguments_are_refused_with_no_host() {
    for (arguments, said) in [
        ("port: 0", "from 1 to 65535"),
        ("port: 65536", "from 1 to 65535"),
        ("port: 9-8", "from 1 to 65535"),
        ("port: 53, sources: []", "is empty"),
        ("port: 53, sources: [10.0.0.0/33]", "not a valid address"),
        ("port: 53, protocols: [icmp]", "tcp, udp or both"),
    ] {
        let error = TestHost::new().plan(&format!("firewall_port: {{{arguments}}}")).unwrap_err();
        assert!(error.contains(said), "{error}");
    }
}

#[test]
fn a_rule_is_kept_apart_from_a_last_statement_that_has_no_end() {
    let iptables = Netfilter::whole(Family::Ipv4);
    for saved in
        ["*filter\n:INPUT DROP [0:0]", "*filter\n:INPUT DROP [0:0]\n-A INPUT -i lo -j ACCEPT"]
    {
        assert_eq!(opened(&iptables, saved), format!("{saved}\n-A INPUT {OURS}\n"));
    }
    let saved = "table t { chain i { type filter hook input priority 0; policy drop } }";
    assert!(opened(&Nftables, saved).contains("policy drop ; ip saddr"));
}

const PODS: &str = "firewall_subnet: {subnets: [10.244.0.0/16], ip_in_ip: true}";

/// Returns the commands that a plan has for the pods, and its warnings.
fn plan_for_pods(host: &mut TestHost) -> (String, Vec<String>) {
    host.answer("getent protocols", Reply::success("ipencap 4 IP-ENCAP"));
    let decision = host.plan(PODS).unwrap();
    let commands = decision.actions.iter().map(|action| action.describe()).collect::<Vec<_>>();
    (commands.join("; ").replace("iptables -t filter ", ""), decision.warnings)
}

fn own_address_in_subnet(is_so: bool) -> Reply {
    Reply { status: i32::from(!is_so), ..Reply::default() }
}

#[test]
fn a_subnet_is_forwarded_both_ways_after_the_exceptions_and_the_clusters_own_chains() {
    let exception = "-A FORWARD -p tcp -m tcp --dport 25 -j DROP";
    let rules = format!(
        "-A INPUT -j REJECT\n-A FORWARD -j cali-FORWARD\n{exception}\n-A FORWARD -j REJECT\n-A cali-FORWARD -j DROP"
    );
    let mut host = host_with(Reply::success(table(&rules)));
    host.answer("address show to", own_address_in_subnet(false));
    let (commands, warnings) = plan_for_pods(&mut host);
    let expected = [
        "-I INPUT 1 -s 10.244.0.0/16 -j ACCEPT",
        "-I FORWARD 3 -s 10.244.0.0/16 -j ACCEPT",
        "-I FORWARD 4 -d 10.244.0.0/16 -j ACCEPT",
        "-I INPUT 2 -p 4 -j ACCEPT",
    ];
    assert_eq!(commands, expected.join("; "));
    assert!(warnings[0].ends_with(exception), "{warnings:?}");
    assert!(host.plan(PODS).unwrap().actions.is_empty());
}

#[test]
fn a_subnet_that_holds_the_host_is_forwarded_but_not_trusted() {
    let mut host = host_with(Reply::success(table("-A INPUT -j REJECT\n-A FORWARD -j REJECT")));
    host.answer("address show to", own_address_in_subnet(true));
    let (commands, warnings) = plan_for_pods(&mut host);
    assert!(
        commands.contains("FORWARD 1 -s 10.244") && !commands.contains("INPUT 1 -s"),
        "{commands}"
    );
    assert!(warnings.concat().contains("holds an address of the host"), "{warnings:?}");
}

#[test]
fn nftables_gets_the_subnet_in_its_forward_chain_and_the_tunnel_by_the_hosts_name() {
    let chain =
        |hook| format!("chain {hook} {{ type filter hook {hook} priority 0; policy drop; }}");
    let mut host = host_with(Reply::success(""));
    host.answer(
        "nft list",
        Reply::success(format!("table inet t {{ {}\n{} }}", chain("input"), chain("forward"))),
    );
    host.answer("address show to", own_address_in_subnet(false));
    let (commands, _) = plan_for_pods(&mut host);
    for rule in [
        "input 'ip saddr 10.244.0.0/16 accept'",
        "forward 'ip saddr 10.244.0.0/16 accept'",
        "forward 'ip daddr 10.244.0.0/16 accept'",
        "input 'ip protocol ipencap accept'",
    ] {
        assert!(commands.contains(rule), "{rule}: {commands}");
    }
}

#[test]
fn firewalld_is_reloaded_for_its_policy_only_if_that_loses_nothing() {
    let zones = |ports: &str, interface: &str| {
        let zone = |name, target| {
            format!("{name}\n  target: {target}\n  sources: \n  protocols: \n  rich rules: \n")
        };
        let public =
            format!("{}  ports: {ports}\n  interfaces: {interface}\n", zone("public", "default"));
        Reply::success(public + &zone("trusted", "ACCEPT"))
    };
    let policies = Reply::success("allow-host-ipv6\n  ingress-zones: ANY\n  egress-zones: HOST\n");
    let too_old = Reply { status: 2, ..Reply::default() };
    for (live_ports, policies, has_policy, reloads) in [
        ("80/tcp 22/tcp", &policies, true, true),
        ("22/tcp 80/tcp 7/tcp", &policies, true, false),
        ("22/tcp 80/tcp", &too_old, false, false),
    ] {
        let mut host = host_with(Reply::success(""));
        host.answer("address show to", own_address_in_subnet(false));
        host.answer("--get-default-zone", Reply::success("public"));
        host.answer("--list-all-zones", zones(live_ports, "eth0"));
        host.answer("--permanent --list-all-zones", zones("22/tcp 80/tcp", ""));
        host.answer("--list-all-policies", policies.clone());
        let (commands, warnings) = plan_for_pods(&mut host);
        assert!(commands.contains("--zone trusted --add-source 10.244.0.0/16;"), "{commands}");
        assert!(commands.contains("--zone public --add-protocol 4;"), "{commands}");
        assert_eq!(commands.starts_with("firewall-cmd --new-policy"), has_policy, "{commands}");
        assert_eq!(commands.contains("--reload"), reloads, "{commands}");
        assert_eq!(warnings.concat().contains("was not reloaded"), has_policy && !reloads);
        assert!(host.plan(PODS).unwrap().actions.is_empty());
    }
}

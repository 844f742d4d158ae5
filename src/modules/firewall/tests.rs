//! Where a rule goes, decided from listings alone.

use super::firewalld::Firewalld;
use super::flow::{Flow, Ports, network};
use super::netfilter::Netfilter;
use super::nftables::Nftables;
use super::store::{Backend, FlowStatus};
use crate::host::firewall::{Family, Protocol};
use crate::modules::testing::TestHost;
use crate::remote::Reply;

const OURS: &str = "-s 10.0.0.0/24 -p udp -m udp --dport 53 -j ACCEPT";

pub(super) fn dns() -> Flow {
    let (ports, source) = (Ports::parse("53").unwrap(), network("10.0.0.9/24").unwrap());
    Flow { protocol: Protocol::Udp, ports, source }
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

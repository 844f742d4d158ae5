//! Whatever a firewall lists or has saved, its rules can be evaluated and edited.

use proptest::prelude::*;

use super::firewalld::Firewalld;
use super::netfilter::Netfilter;
use super::nftables::Nftables;
use super::store::{Backend, FlowStatus};
use super::tests::dns;
use crate::fuzz::{check, text_like};
use crate::host::firewall::Family;

const IPTABLES: &str =
    "*nat\n:PREROUTING ACCEPT [0:0]\nCOMMIT\n*filter\n:INPUT DROP [9:90]\n:A - [0:0]
-A INPUT -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT
[1:2] -A INPUT -i eth0 -m comment --comment \"a \\\"b\\\"\" -j A
-A INPUT -p udp -m multiport --dports 7,60:70 -j ACCEPT
-A INPUT -j REJECT --reject-with icmp-host-prohibited
-A A -s 10.0.0.7/32 ! -p tcp -g A
-A A -s 10.0.0.0/24 -p tcp -m udp --dport 53 -j ACCEPT\nCOMMIT\n";

const NFTABLES: &str = "flush ruleset\ninclude \"/etc/nftables/*.nft\"
table inet a { # handle 1
\tset s {\n\t\telements = { 1,\n 2 }\n\t}
\tchain input { # handle 2
\t\ttype filter hook input priority filter; policy drop;
\t\tct state established,related accept # handle 3
\t\tip saddr 10.0.0.0/8 tcp dport { 22, 50-60 } accept comment \"a;}\"
\t\tiifname != \"lo\" jump j\n\t}
\tchain j { udp dport 1-99 counter packets 0 bytes 0 reject; }\n}\n";

const FIREWALLD: &str = "public (active)\n  target: default\n  interfaces: eth0\n  services: ssh
  ports: 53/tcp 60-70/udp\n  rich rules: \n
work (default, active)\n  target: DROP\n  sources: 10.0.0.0/8\n  ports: \n  rich rules: 
\trule priority=\"-5\" family=\"ipv4\" source address=\"10.0.0.0/16\" port port=\"53\" protocol=\"udp\" reject\n";

#[test]
fn a_closed_flow_gets_a_rule_and_a_removal_that_has_nothing_to_do_edits_nothing() {
    let firewalld = Firewalld { permanent: false, chosen: None, default_zone: "public".into() };
    let backends: [(&dyn Backend, _); 3] = [
        (&Netfilter::whole(Family::Ipv4), IPTABLES),
        (&Nftables, NFTABLES),
        (&firewalld, FIREWALLD),
    ];
    for (backend, sample) in backends {
        assert_eq!(backend.status(sample, &dns()), FlowStatus::Closed, "{sample}");
        check(400, text_like(&[sample]), |mut text| {
            if backend.status(&text, &dns()) == FlowStatus::Closed {
                let is_edited = !backend.add_rule(&mut text, &dns()).is_empty();
                let is_open = backend.status(&text, &dns()) != FlowStatus::Closed;
                // A zone may deny the flow ahead of any rule that can be added.
                prop_assert!(is_edited || sample == FIREWALLD);
                prop_assert_eq!(is_open, is_edited, "{}", text);
            }
            let before = text.clone();
            prop_assert_eq!(backend.remove_rule(&mut text, &dns()).is_empty(), text == before);
            Ok(())
        });
    }
}

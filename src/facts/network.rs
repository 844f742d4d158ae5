//! Network interfaces, their addresses and the default routes, as `ip` reports them. No packet is
//! sent.

use std::net::IpAddr;

use indexmap::IndexMap;
use ipnet::IpNet;
use serde_json::{Value, json};

use super::{Collector, Facts, known};
use crate::remote::sections::{self, Sections};
use crate::remote::{Identity, Reply};
use crate::sh;

pub const NETWORK: Collector = Collector {
    name: "network",
    facts: &[
        "interfaces",
        "default_ipv4",
        "default_ipv6",
        "all_ipv4_addresses",
        "all_ipv6_addresses",
    ],
    script: || {
        sh! {
            sections::prelude(), r#"command -v ip >/dev/null || ip() { busybox ip "$@"; }
section links; ip -o link || exit
section addresses; ip -o addr
section routes4; ip -4 route show 0.0.0.0/0
section routes6; ip -6 route show ::/0
section kinds; printf '%s\n' /sys/class/net/*/bridge /sys/class/net/*/bonding"#,
        }
    },
    parse,
};

struct Interface<'a> {
    name: &'a str,
    /// The interface's line in `ip -o link`.
    link: &'a str,
    kind: &'a str,
    addresses: Vec<Address<'a>>,
}

struct Address<'a> {
    net: IpNet,
    /// The address's line in `ip -o addr`.
    line: &'a str,
}

fn parse(reply: &Reply, _: &Identity) -> Facts {
    let text = reply.text();
    let sections = Sections::new(&text);
    if sections.get("addresses").is_none() {
        return Facts::new();
    }
    let mut interfaces: IndexMap<&str, Interface<'_>> = (sections.text("links").lines())
        .filter_map(|link| Interface::parse(link, sections.text("kinds")))
        .map(|interface| (interface.name, interface))
        .collect();
    for line in sections.text("addresses").lines() {
        let interface = device(line).and_then(|name| interfaces.get_mut(name));
        if let Some((interface, address)) = interface.zip(Address::parse(line)) {
            interface.addresses.push(address);
        }
    }
    let all = |is_v4| -> Value {
        let addresses = interfaces.values().flat_map(|interface| interface.addresses(is_v4));
        let addresses = addresses.map(|address| address.net.addr());
        addresses
            .filter(|address| !address.is_loopback())
            .map(|address| address.to_string())
            .collect()
    };
    let default = |routes, is_v4| {
        default_route(sections.text(routes), &interfaces, is_v4).unwrap_or_default()
    };
    let mut facts = known(json!({
        "interfaces": interfaces.keys().collect::<Vec<_>>(),
        "default_ipv4": default("routes4", true),
        "default_ipv6": default("routes6", false),
        "all_ipv4_addresses": all(true),
        "all_ipv6_addresses": all(false),
    }));
    for interface in interfaces.values() {
        let name = interface.name.replace(['-', ':'], "_");
        // An interface that is called `user` must not set `ansible_user`.
        if !super::all_names().contains(&name.as_str()) && !is_connection_setting(&name) {
            facts.insert(name, interface.facts().into());
        }
    }
    facts
}

fn is_connection_setting(name: &str) -> bool {
    ["host", "port", "user", "password", "connection", "facts"].contains(&name)
        || ["ssh_", "become"].iter().any(|prefix| name.starts_with(prefix))
}

/// Returns the word that follows `key`.
fn after<'a>(line: &'a str, key: &str) -> Option<&'a str> {
    line.split_whitespace().skip_while(|word| *word != key).nth(1)
}

/// Returns the name in `2: eth0@if7: …`.
fn device(line: &str) -> Option<&str> {
    line.split_whitespace().nth(1)?.trim_end_matches(':').split('@').next()
}

fn default_route(
    routes: &str,
    interfaces: &IndexMap<&str, Interface<'_>>,
    is_v4: bool,
) -> Option<Facts> {
    // The kernel lists the best route first. A route with several next hops has them on the
    // following lines.
    let route = routes.lines().find(|line| after(line, "dev").is_some_and(|name| name != "lo"))?;
    let interface = interfaces.get(after(route, "dev")?)?;
    let named = |key| after(route, key)?.parse::<IpAddr>().ok();
    let (source, gateway) = (named("src"), named("via"));
    let global = || {
        interface.addresses(is_v4).filter(|address| after(address.line, "scope") != Some("link"))
    };
    let mut anywhere = interfaces.values().flat_map(|interface| &interface.addresses);
    let address = (anywhere.find(|address| Some(address.net.addr()) == source))
        .or_else(|| {
            global().find(|address| gateway.is_some_and(|gateway| address.net.contains(&gateway)))
        })
        .or_else(|| global().next())?;
    let mut facts = address.facts();
    facts.extend(interface.link_facts());
    facts.extend(known(json!({
        "gateway": gateway,
        "interface": interface.name,
        "alias": is_v4.then_some(interface.name),
    })));
    Some(facts)
}

impl<'a> Interface<'a> {
    fn parse(link: &'a str, kinds: &str) -> Option<Self> {
        let name = device(link)?;
        let is = |kind: &&str| kinds.contains(&format!("/net/{name}/{kind}"));
        let kind = ["bridge", "bonding"].into_iter().find(is).unwrap_or_else(|| {
            match link.split_whitespace().find_map(|word| word.strip_prefix("link/")) {
                Some(kind @ ("ether" | "loopback" | "infiniband" | "ppp")) => kind,
                Some("none" | "[65534]") => "tunnel",
                _ => "unknown",
            }
        });
        Some(Self { name, link, kind, addresses: Vec::new() })
    }

    fn addresses(&self, is_v4: bool) -> impl Iterator<Item = &Address<'a>> {
        self.addresses.iter().filter(move |address| address.net.addr().is_ipv4() == is_v4)
    }

    fn link_facts(&self) -> Facts {
        known(json!({
            "macaddress": after(self.link, "link/ether"),
            "mtu": after(self.link, "mtu").and_then(|mtu| mtu.parse::<u32>().ok()),
            "type": self.kind,
        }))
    }

    fn facts(&self) -> Facts {
        let flags = self.link.split(['<', '>']).nth(1).unwrap_or_default();
        let has = |flag| flags.split(',').any(|set| set == flag);
        let list = |is_v4, skip| {
            let list: Vec<Facts> = self.addresses(is_v4).skip(skip).map(Address::facts).collect();
            Some(list).filter(|list| !list.is_empty())
        };
        let mut facts = known(json!({
            "device": self.name,
            "active": has("UP") && !has("NO-CARRIER"),
            "promisc": has("PROMISC"),
            "ipv4": self.addresses(true).next().map(Address::facts),
            "ipv4_secondaries": list(true, 1),
            "ipv6": list(false, 0),
        }));
        facts.extend(self.link_facts());
        facts
    }
}

impl<'a> Address<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let text = line.split_whitespace().nth(3)?;
        // An address with a peer has no prefix of its own.
        let net = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from)).ok()?;
        Some(Self { net, line })
    }

    fn facts(&self) -> Facts {
        let (address, prefix) = (self.net.addr(), self.net.prefix_len().to_string());
        known(match self.net {
            IpNet::V4(net) => json!({
                "address": address,
                "broadcast": after(self.line, "brd").unwrap_or_default(),
                "netmask": net.netmask(),
                "network": net.network(),
                "prefix": prefix,
            }),
            IpNet::V6(_) => {
                json!({ "address": address, "prefix": prefix, "scope": after(self.line, "scope") })
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_address_is_on_the_gateways_network_and_no_interface_shadows_a_setting() {
        let sections = "\u{1e}links\n\
            2: br-a@if7: <BROADCAST,UP> mtu 1450 \\ link/ether 02:00:00:00:00:01 brd ff:ff:ff:ff:ff:ff\n\
            3: user: <BROADCAST> mtu 1500 \\ link/none\n\
            \u{1e}addresses\n\
            2: br-a inet 192.0.2.9/24 scope global br-a\\ valid_lft forever\n\
            2: br-a inet 198.51.100.9/25 brd 198.51.100.127 scope global br-a\n\
            \u{1e}routes4\ndefault via 198.51.100.1 dev br-a\n\
            \u{1e}kinds\n/sys/class/net/br-a/bridge\n";
        let facts = parse(&Reply::success(sections), &Identity::default());
        assert_eq!(facts["default_ipv4"]["address"], "198.51.100.9");
        assert_eq!(facts["default_ipv4"]["netmask"], "255.255.255.128");
        assert_eq!(facts["default_ipv6"], json!({}));
        assert_eq!(facts["br_a"]["type"], "bridge");
        assert_eq!(facts["br_a"]["ipv4"]["address"], "192.0.2.9");
        assert_eq!(facts["interfaces"], json!(["br-a", "user"]));
        assert!(!facts.contains_key("user"));
    }
}

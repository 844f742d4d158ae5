//! A host's lasting addresses and its default routes, as `ip` lists them.

use std::net::IpAddr;

use ipnet::IpNet;

use crate::remote::Script;
use crate::sh;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Family {
    V4,
    V6,
}

impl Family {
    pub fn of(address: IpAddr) -> Self {
        if address.is_ipv4() { Self::V4 } else { Self::V6 }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::V4 => "IPv4",
            Self::V6 => "IPv6",
        }
    }
}

#[derive(Debug, Default)]
pub struct Interfaces {
    /// Each interface's primary address comes before its others.
    addresses: Vec<(String, IpNet)>,
    default_routes: Vec<(Family, String)>,
    /// The interfaces that have a route from a router advertisement, and those on which the kernel
    /// itself accepts advertisements.
    advertised: Vec<String>,
    accepting: Vec<String>,
}

impl Interfaces {
    pub fn addresses_script() -> Script {
        sh!("ip -o address show scope global")
    }

    pub fn script() -> Script {
        sh! {
            Self::addresses_script(), "\n",
            "ip -4 route | sed -n 's/^default/route4 &/p'\n",
            "ip -6 route | sed -n -e '/^default/b keep' -e '/proto ra/!d' -e ':keep' -e 's/^/route6 /p'\n",
            "grep -ls '[12]' /proc/sys/net/ipv6/conf/*/accept_ra; :",
        }
    }

    pub fn parse(listing: &str) -> Self {
        /// An address with one of these marks is about to go, or does not work.
        const PASSING: [&str; 4] = ["temporary", "deprecated", "tentative", "dadfailed"];
        let mut all = Self::default();
        for line in listing.lines() {
            let words: Vec<&str> = line.split_whitespace().collect();
            let after = |key| words.iter().skip_while(|word| **word != key).nth(1).copied();
            match words[..] {
                [_, interface, "inet" | "inet6", address, ..] => {
                    let is_lasting = !words.iter().any(|word| PASSING.contains(word));
                    let address = address.parse().ok().filter(|_| is_lasting);
                    all.addresses.extend(address.map(|address| (interface.to_owned(), address)));
                }
                [table @ ("route4" | "route6"), destination, ..] => {
                    let Some(interface) = after("dev").map(str::to_owned) else { continue };
                    if after("proto") == Some("ra") && !all.advertised.contains(&interface) {
                        all.advertised.push(interface.clone());
                    }
                    let family = if table == "route4" { Family::V4 } else { Family::V6 };
                    all.default_routes
                        .extend((destination == "default").then_some((family, interface)));
                }
                [path] => all.accepting.extend(path.rsplit('/').nth(1).map(str::to_owned)),
                _ => {}
            }
        }
        all
    }

    pub fn all(&self) -> impl Iterator<Item = IpAddr> {
        self.addresses.iter().map(|(_, network)| network.addr())
    }

    /// Returns the subnet that one of its own addresses lies in.
    pub fn subnet_of(&self, address: IpAddr) -> Option<IpNet> {
        self.addresses.iter().map(|(_, network)| *network).find(|it| it.addr() == address)
    }

    /// Returns the address on the interface of the default route, which a kubelet takes by itself.
    pub fn by_default_route(&self, family: Family) -> Option<IpAddr> {
        let mut routes = self.default_routes.iter().filter(|(of_route, _)| *of_route == family);
        routes.find_map(|(_, interface)| self.on(interface, family))
    }

    /// Returns an address of this family on the interface that has `other`.
    pub fn beside(&self, other: IpAddr, family: Family) -> Option<IpAddr> {
        let (interface, _) = self.addresses.iter().find(|(_, it)| it.addr() == other)?;
        self.on(interface, family)
    }

    fn on(&self, interface: &str, family: Family) -> Option<IpAddr> {
        let own = self.addresses.iter().filter(|(name, _)| name == interface);
        own.map(|(_, network)| network.addr()).find(|address| Family::of(*address) == family)
    }

    /// Returns the interfaces whose IPv6 routes the kernel takes from router advertisements.
    pub fn configured_by_routers(&self) -> impl Iterator<Item = &String> {
        self.advertised.iter().filter(|interface| self.accepting.contains(interface))
    }
}

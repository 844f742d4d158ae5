//! The queries of `ipaddr`. One that does not apply gives null or false, as it does in Ansible.

use minijinja::Value;

use super::network::Network;
use crate::render::jinja::error::{Result, invalid};

/// The ranges that IANA's special-purpose registries list as not globally reachable.
const NOT_GLOBAL: &str = "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 \
    172.16.0.0/12 192.0.0.0/24 192.0.2.0/24 192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 \
    203.0.113.0/24 240.0.0.0/4 ::/127 ::ffff:0:0/96 64:ff9b:1::/48 100::/64 2001::/23 \
    2001:db8::/32 2002::/16 fc00::/7 fe80::/10";
const GLOBAL_WITHIN_THOSE: &str = "192.0.0.9 192.0.0.10 2001:1::1 2001:1::2 2001:3::/32 \
    2001:4:112::/48 2001:20::/28 2001:30::/28";
pub const MULTICAST: &str = "224.0.0.0/4 ff00::/8";

pub fn answer(value: &Value, query: &str, version: Option<usize>) -> Result<Value> {
    let Some(mut it) = Network::of(value) else { return Ok(false.into()) };
    let mut written = value.to_string();
    let has_prefix = written.contains('/');
    if !written.contains(['.', ':']) {
        if version == Some(6) && !has_prefix {
            (it.bits, it.prefix) = (128, 128);
        }
        written = it.with_prefix();
    }
    let own_version = if it.is_v4() { 4 } else { 6 };
    if version.is_some_and(|version| version != own_version) {
        return Ok(false.into());
    }
    let (address, first) = (it.spell(it.address), it.spell(it.first()));
    let (netmask, hostmask) = (it.spell(it.netmask()), it.spell(it.hostmask()));
    let (is_single, is_start) = (it.host_bits() == 0, it.address == it.first());
    let is_host = !is_start || it.host_bits() <= 1;
    let is_global = is_global(it);
    let kept_if = |holds: bool| Value::from(holds.then_some(written.as_str()));
    let plain = if has_prefix { it.with_prefix() } else { address.clone() };
    Ok(match query {
        "" => plain.into(),
        "bool" => true.into(),
        "version" => own_version.into(),
        "type" => if is_start && !is_single { "network" } else { "address" }.into(),
        "address" | "ip" => (is_host || !it.is_v4()).then_some(address).into(),
        "host" => is_host.then(|| it.with_prefix()).into(),
        "address/prefix" | "host/prefix" | "hostnet" | "gateway" | "gw" | "router" => {
            let is_edge = it.host_bits() > 1 && (is_start || it.address == it.last());
            if is_edge { false.into() } else { it.with_prefix().into() }
        }
        "ip/prefix" => (is_host && !is_single).then(|| it.with_prefix()).into(),
        "ip_netmask" => (is_host && !is_single).then(|| format!("{address} {netmask}")).into(),
        "cidr" => it.with_prefix().into(),
        "net" => (is_start && !is_single).then(|| it.block()).into(),
        "subnet" | "network/prefix" => it.block().into(),
        "network" | "network_id" => first.into(),
        "network_netmask" => format!("{first} {netmask}").into(),
        "network_wildcard" => format!("{first} {hostmask}").into(),
        "netmask" => netmask.into(),
        "hostmask" | "wildcard" => hostmask.into(),
        "prefix" => it.prefix.into(),
        "broadcast" => (it.host_bits() > 1).then(|| it.spell(it.last())).into(),
        "size" => it.hostmask().saturating_add(1).into(),
        "size_usable" => it.usable().map_or(0, |(first, last)| last - first + 1).into(),
        "int" if has_prefix => format!("{}/{}", it.address, it.prefix).into(),
        "int" => it.address.into(),
        "first_usable" | "last_usable" | "range_usable" | "next_usable" | "previous_usable"
        | "peer"
            if !has_prefix =>
        {
            return Err(invalid("this query needs an address with a prefix"));
        }
        "first_usable" => it.usable().map(|(first, _)| it.spell(first)).into(),
        "last_usable" => it.usable().map(|(_, last)| it.spell(last)).into(),
        "range_usable" => {
            it.usable().map(|(first, last)| [it.spell(first), it.spell(last)].join("-")).into()
        }
        "next_usable" => it.usable_at(1).into(),
        "previous_usable" => it.usable_at(-1).into(),
        "peer" if it.host_bits() <= 2 && it.usable_at(0).is_some() => {
            it.spell(it.address ^ it.hostmask()).into()
        }
        "peer" => return Err(invalid("only a host in a point-to-point network has a peer")),
        "private" => kept_if(!is_global),
        "public" => kept_if(is_global && !it.is_in(MULTICAST) && !is_mask(it)),
        "multicast" => kept_if(it.is_in(MULTICAST)),
        "unicast" => kept_if(!it.is_in(MULTICAST)),
        "loopback" | "lo" => kept_if(it.is_in("127.0.0.0/8 ::1")),
        "link-local" => kept_if(it.is_in("169.254.0.0/16 fe80::/10")),
        "ipv4" | "v4" | "wrap" if it.is_v4() => written.into(),
        "ipv4" | "v4" if it.prefix >= 96 && it.is_in("::ffff:0:0/96 ::/96") => {
            let address = it.address & u128::from(u32::MAX);
            Network { address, prefix: it.prefix - 96, bits: 32 }.with_prefix().into()
        }
        "ipv4" | "v4" => false.into(),
        "ipv6" | "v6" if it.is_v4() => format!("::ffff:{address}/{}", it.prefix + 96).into(),
        "ipv6" | "v6" => written.into(),
        "wrap" if has_prefix => format!("[{address}]/{}", it.prefix).into(),
        "wrap" => format!("[{address}]").into(),
        "6to4" if it.is_v4() && (is_single || !is_start) => {
            format!("2002:{:04x}:{:04x}::1/48", it.address >> 16, it.address & 0xffff).into()
        }
        "6to4" if it.is_in("2002::/16") && !(has_prefix && is_start) => written.into(),
        "6to4" => false.into(),
        "revdns" => reverse_name(it).into(),
        _ => match (query.parse::<i128>(), Network::parse(query)) {
            (Ok(_), _) if is_single => plain.into(),
            (Ok(at), _) => {
                it.nth(at).map_or(false.into(), |nth| format!("{nth}/{}", it.prefix).into())
            }
            (_, Some(outer)) => kept_if(outer.contains(it)),
            _ => return Err(invalid("the query is not a known word, a number or a network")),
        },
    })
}

pub fn is_global(it: Network) -> bool {
    !it.is_in(NOT_GLOBAL) || it.is_in(GLOBAL_WITHIN_THOSE)
}

fn is_mask(it: Network) -> bool {
    let masks = (0..=it.bits).map(|prefix| Network { prefix, ..it });
    masks.flat_map(|it| [it.netmask(), it.hostmask()]).any(|mask| mask == it.address)
}

fn reverse_name(it: Network) -> String {
    if it.is_v4() {
        return format!("{}.in-addr.arpa.", it.spell((it.address as u32).swap_bytes().into()));
    }
    let digits = format!("{:032x}", it.address);
    digits.chars().rev().flat_map(|digit| [digit, '.']).collect::<String>() + "ip6.arpa."
}

//! The filters of `ansible.utils` for IP addresses and networks.

mod network;
mod predicates;
mod query;

use ipnet::IpNet;
use minijinja::Value;

use self::network::Network;
pub use self::predicates::TESTS;
use super::super::call::{Call, Entry};
use super::super::error::{Result, invalid};
use super::super::value;

pub const TABLE: &[Entry] = &[
    Entry::new("ipaddr", &["query", "version"], |c| {
        let version = c.optional("version").and_then(Value::as_usize).filter(|it| *it != 0);
        filter(c, version)
    }),
    Entry::new("ipv4", &["query"], |c| filter(c, Some(4))),
    Entry::new("ipv6", &["query"], |c| filter(c, Some(6))),
    Entry::new("ipwrap", &["query"], wrap),
    Entry::new("ipmath", &["amount"], |c| {
        let sum = required(c.input)?.plus(whole(c.required("amount")?)?);
        Ok(sum.ok_or_else(|| invalid("the result is not a valid address"))?.into())
    }),
    Entry::new("ipsubnet", &["query", "index"], subnet),
    Entry::new("nthhost", &["query"], |c| {
        let position = whole(c.required("query")?).ok().filter(|_| c.flag("query", false));
        let host = Network::of(c.input).zip(position).and_then(|(it, at)| it.nth(at));
        Ok(host.map_or(false.into(), Value::from))
    }),
    Entry::new("next_nth_usable", &["offset"], |c| usable(c, 1)),
    Entry::new("previous_nth_usable", &["offset"], |c| usable(c, -1)),
    Entry::new("network_in_network", &["test"], |c| {
        Ok(required(c.input)?.contains(required(c.required("test")?)?).into())
    }),
    Entry::new("network_in_usable", &["test"], |c| {
        let (outer, inner) = (required(c.input)?, required(c.required("test")?)?);
        let (first, last) = outer.usable().unwrap_or((outer.address, outer.address));
        Ok((outer.contains(inner) && first <= inner.first() && inner.last() <= last).into())
    }),
    Entry::new("reduce_on_network", &["network"], |c| {
        let outer = required(c.required("network")?)?;
        let is_inside = |item: &Value| Network::of(item).is_some_and(|it| outer.contains(it));
        Ok(c.input_items()?.into_iter().filter(is_inside).collect())
    }),
    Entry::new("cidr_merge", &["action"], merge),
    Entry::new("ip4_hex", &["delimiter"], |c| {
        let address: std::net::Ipv4Addr = c.input_text()?.parse().map_err(|_| not_an_address())?;
        let octets = address.octets().map(|octet| format!("{octet:02x}"));
        Ok(octets.join(&c.text_or("delimiter", "")?).into())
    }),
];

fn not_an_address() -> minijinja::Error {
    invalid("expected an IP address or a network")
}

fn required(value: &Value) -> Result<Network> {
    Network::of(value).ok_or_else(not_an_address)
}

fn whole(value: &Value) -> Result<i128> {
    value::text(value)?.parse().map_err(|_| invalid("expected a whole number"))
}

/// A list keeps only the answers that are true.
fn filter(call: &Call, version: Option<usize>) -> Result<Value> {
    let query = call.text_or("query", "")?;
    let answer = |item: &Value| query::answer(item, &query, version);
    if !value::is_list(call.input) {
        return answer(call.input);
    }
    let answers = call.input_items()?.iter().map(answer).collect::<Result<Vec<_>>>()?;
    Ok(answers.into_iter().filter(Value::is_true).collect())
}

fn wrap(call: &Call) -> Result<Value> {
    let query = call.text_or("query", "")?;
    let matched = |item: &Value| query::answer(item, &query, None).ok().filter(Value::is_true);
    let wrapped = |item: &Value| query::answer(item, "wrap", None);
    if !value::is_list(call.input) {
        return matched(call.input).map_or(Ok(call.input.clone()), |found| wrapped(&found));
    }
    let each = |item: Value| if matched(&item).is_some() { wrapped(&item) } else { Ok(item) };
    call.input_items()?.into_iter().map(each).collect()
}

fn usable(call: &Call, direction: i128) -> Result<Value> {
    let Some(network) = Network::of(call.input) else { return Ok(false.into()) };
    Ok(network.usable_at(whole(call.required("offset")?)?.saturating_mul(direction)).into())
}

fn subnet(call: &Call) -> Result<Value> {
    let Some(network) = Network::of(call.input) else { return Ok(false.into()) };
    let query = call.text_or("query", "")?;
    if query.is_empty() {
        return Ok(network.block().into());
    }
    let Ok(prefix) = query.parse::<u32>() else {
        let outer = required(&query.into())?;
        if !outer.contains(network) {
            return Err(invalid("the network is not inside the subnet"));
        }
        let before = (network.first() - outer.first()).checked_shr(network.host_bits());
        return Ok(before.unwrap_or(0).saturating_add(1).to_string().into());
    };
    if prefix > network.bits {
        return Ok(false.into());
    }
    let index = call.optional("index").map(whole).transpose()?;
    let from_end = |count: i128| index.map(|at| if at < 0 { at.saturating_add(count) } else { at });
    if network.host_bits() == 0 {
        // For one address, the index counts the networks around it, starting from the largest.
        let count = i128::from(network.bits - prefix);
        let index = from_end(count).or(Some(0)).filter(|at| (0..count).contains(at));
        let around = index.map(|at| Network { prefix: prefix + at as u32, ..network }.block());
        return Ok(around.map_or(false.into(), Value::from));
    }
    let count = (prefix.checked_sub(network.prefix))
        .and_then(|bits| 2_i128.checked_pow(bits))
        .ok_or_else(|| invalid("the network cannot be split into subnets of this size"))?;
    Ok(match from_end(count) {
        None => count.to_string().into(),
        Some(at) if (0..count).contains(&at) => {
            let offset = (at as u128).checked_shl(network.bits - prefix).unwrap_or(0);
            Network { address: network.first() + offset, prefix, ..network }.block().into()
        }
        Some(_) => false.into(),
    })
}

fn merge(call: &Call) -> Result<Value> {
    let networks = call.input_items()?.iter().map(required).collect::<Result<Vec<_>>>()?;
    match call.text_or("action", "merge")?.as_str() {
        "merge" => {
            let blocks = networks.iter().filter_map(|it| it.block().parse().ok()).collect();
            Ok(IpNet::aggregate(&blocks).iter().map(IpNet::to_string).collect())
        }
        "span" => {
            let Some(first) = networks.first() else { return Ok(().into()) };
            let mut wider = (0..=first.prefix).rev().map(|prefix| Network { prefix, ..*first });
            let span = wider.find(|outer| networks.iter().all(|inner| outer.contains(*inner)));
            Ok(span.ok_or_else(|| invalid("IPv4 and IPv6 cannot be mixed"))?.block().into())
        }
        _ => Err(invalid("`action` must be merge or span")),
    }
}

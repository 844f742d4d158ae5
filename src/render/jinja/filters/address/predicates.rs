//! The tests of `ansible.utils` for addresses and networks.

use minijinja::Value;

use super::network::Network;
use super::query::{MULTICAST, is_global};
use crate::render::jinja::call::{Call, Entry};
use crate::render::jinja::error::Result;
use crate::render::jinja::value;

pub const TESTS: &[Entry] =
    &[
        Entry::new("ip", &[], |c| holds(c, |_| true)),
        Entry::new("ipv4", &[], |c| holds(c, Network::is_v4)),
        Entry::new("ipv6", &[], |c| holds(c, |it| !it.is_v4())),
        Entry::new("ip_address", &[], |c| of_address(c, |_| true)),
        Entry::new("ipv4_address", &[], |c| of_address(c, Network::is_v4)),
        Entry::new("ipv6_address", &[], |c| of_address(c, |it| !it.is_v4())),
        Entry::new("ipv4_netmask", &[], |c| of_address(c, |it| is_mask(it, it.address as u32))),
        Entry::new("ipv4_hostmask", &[], |c| of_address(c, |it| is_mask(it, !(it.address as u32)))),
        Entry::new("loopback", &[], |c| of_address(c, |it| it.is_in("127.0.0.0/8 ::1"))),
        Entry::new("multicast", &[], |c| of_address(c, |it| it.is_in(MULTICAST))),
        Entry::new("unspecified", &[], |c| of_address(c, |it| it.address == 0)),
        Entry::new("public", &[], |c| of_address(c, is_global)),
        Entry::new("private", &[], |c| {
            of_address(c, |it| !is_global(it) && !it.is_in("100.64.0.0/10"))
        }),
        Entry::new("in_network", &["network"], |c| {
            Ok(is_inside(c.input, c.required("network")?).into())
        }),
        Entry::new("subnet_of", &["network"], |c| {
            Ok(is_inside(c.input, c.required("network")?).into())
        }),
        Entry::new("supernet_of", &["network"], |c| {
            Ok(is_inside(c.required("network")?, c.input).into())
        }),
        Entry::new("in_any_network", &["networks"], |c| Ok((containing(c)? > 0).into())),
        Entry::new("in_one_network", &["networks"], |c| Ok((containing(c)? == 1).into())),
    ];

/// Unlike the filters, the tests refuse an address with a prefix unless it starts its network.
fn network(value: &Value) -> Option<Network> {
    let is_written_out =
        value.is_integer() || value.as_str().is_some_and(|it| it.contains(['.', ':']));
    Network::of(value).filter(|it| is_written_out && it.address == it.first())
}

fn holds(call: &Call, test: impl Fn(Network) -> bool) -> Result<Value> {
    Ok(network(call.input).is_some_and(test).into())
}

fn of_address(call: &Call, test: impl Fn(Network) -> bool) -> Result<Value> {
    holds(call, |it| !call.input.to_string().contains('/') && test(it))
}

fn is_mask(it: Network, bits: u32) -> bool {
    it.is_v4() && bits.leading_ones() == bits.count_ones()
}

fn is_inside(inner: &Value, outer: &Value) -> bool {
    network(outer).zip(network(inner)).is_some_and(|(outer, inner)| outer.contains(inner))
}

fn containing(call: &Call) -> Result<usize> {
    Ok(value::items(call.required("networks")?)?
        .iter()
        .filter(|it| is_inside(call.input, it))
        .count())
}

//! Name resolution: `resolver` sets a host's name servers, and `dns_query` proves that one answers.

mod owner;
mod query;
mod resolver;
mod settings;
mod upstreams;

use std::net::IpAddr;

pub use query::DNS_QUERY;
pub use resolver::RESOLVER;
pub use upstreams::DNS_UPSTREAMS;

use super::Args;
use crate::host::dns::Name;
use crate::source::InputError;

fn address(args: &Args<'_>, param: &str, text: &str) -> Result<IpAddr, InputError> {
    let usable = |address: &IpAddr| !address.is_unspecified() && !address.is_multicast();
    text.parse().ok().filter(usable).ok_or_else(|| {
        args.error(param, format!("`{text}` is not the IP address of a server"))
            .hint("a name server is given by its address, with no port")
    })
}

/// An empty name counts as none, so that a template can pass on a variable that is not set.
fn optional_name(args: &Args<'_>, param: &str) -> Result<Option<Name>, InputError> {
    let name = args.text(param).filter(|text| !text.is_empty()).map(Name::parse).transpose();
    name.map_err(|why| args.error(param, why))
}

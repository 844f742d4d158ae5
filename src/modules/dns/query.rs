//! `dns_query`: ask one server from the host, and wait until it answers.

use std::net::IpAddr;
use std::time::Duration;

use super::{address, optional_name};
use crate::host::dns::{Name, Question, Record, Response};
use crate::host::firewall::Protocol;
use crate::host::{Halt, View};
use crate::modules::firewall::protocols;
use crate::modules::{Args, Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work};

pub const DNS_QUERY: Module = Module {
    names: &["dns_query"],
    about: "Check that a name server answers the host",
    params: &[
        Param::required(&["server"], Type::Line).about("The address to ask, from the host."),
        Param::optional(&["name"], Type::Line).about(
            "A name that must have an address. With none, it asks for `enlist.test`, and \
             any answer will do, even NXDOMAIN. REFUSED and SERVFAIL then get a warning.",
        ),
        Param::optional(&["type"], Type::Choice(&["A", "AAAA"]))
            .by_default("`A`")
            .about("The record to ask for."),
        Param::optional(&["protocols", "protocol"], Type::List)
            .by_default("`[udp, tcp]`")
            .about("Each must answer."),
        Param::optional(&["timeout"], Type::Int).by_default("10").about(
            "Seconds that an apply keeps trying. A plan asks once, and reports what it will \
             wait for.",
        ),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::only(&["server", "name"]),
    build: |args| {
        Work::on_host(Query {
            server: address(args, "server", args.need("server", Args::text)?)?,
            name: optional_name(args, "name")?,
            record: if args.text("type") == Some("AAAA") { Record::Aaaa } else { Record::A },
            protocols: protocols(args, &[Protocol::Udp, Protocol::Tcp])?,
            timeout: Duration::from_secs(args.number::<u32>("timeout")?.unwrap_or(10).into()),
        })
    },
};

pub(super) struct Query {
    pub server: IpAddr,
    /// A name that must have an address. Without one, any answer is accepted.
    pub name: Option<Name>,
    pub record: Record,
    pub protocols: Vec<Protocol>,
    pub timeout: Duration,
}

impl Query {
    /// Returns the last response if all are acceptable, and otherwise what is wrong.
    pub fn ask(&self, host: &View<'_>) -> Result<Result<Response, String>, Halt> {
        let (server, record) = (self.server, self.record);
        let name = self.name.clone().unwrap_or_else(Name::reserved);
        let question = |&protocol| Question { server, protocol, name: name.clone(), record };
        let responses: Vec<_> =
            self.protocols.iter().map(|protocol| host.ask_dns(&question(protocol))).collect();
        let mut last = Response::NoSuchName;
        for (protocol, response) in self.protocols.iter().zip(responses) {
            last = response?;
            match &last {
                Response::Addresses(found) if !found.is_empty() => {}
                Response::Silence(_) => {
                    return Ok(Err(format!(
                        "{server} gives {last} on port 53/{protocol}; check its firewall and that \
                         its DNS server runs"
                    )));
                }
                _ if self.name.is_some() => {
                    return Ok(Err(format!("{server} answers {last} for {name}")));
                }
                _ => {}
            }
        }
        Ok(Ok(last))
    }

    pub fn not_yet(&self, host: &View<'_>, why: String) -> Halt {
        if host.round.overdue {
            return Halt::Fail(why);
        }
        let about = self.name.as_ref().map(|name| format!(" for {name}")).unwrap_or_default();
        Halt::NotYet {
            waiting_for: format!("a DNS answer from {}{about}", self.server),
            interval: Duration::from_millis(500),
            timeout: self.timeout,
        }
    }

    /// A server with no upstream declines every name but its own, which is not a fault in itself.
    pub fn warning(&self, response: &Response) -> Option<String> {
        matches!(response, Response::Declined(_)).then(|| {
            format!(
                "{} answers {response} for a name that it does not know; give a name to test with",
                self.server
            )
        })
    }
}

impl Resource for Query {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let response = self.ask(host)?.map_err(|why| self.not_yet(host, why))?;
        let protocols: Vec<String> = self.protocols.iter().map(Protocol::to_string).collect();
        let found = self.name.as_ref().map(|name| format!(": {name} is {response}"));
        let (protocols, found) = (protocols.join(" and "), found.unwrap_or_default());
        let addresses: Vec<String> = match &response {
            Response::Addresses(addresses) => addresses.iter().map(IpAddr::to_string).collect(),
            _ => Vec::new(),
        };
        let decision =
            Decision::unchanged(format!("{} answers on {protocols}{found}", self.server));
        Ok(Decision {
            warnings: self.warning(&response).into_iter().collect(),
            ..decision.result("addresses", addresses)
        })
    }

    /// A question sent early would meet a port that is still closed, and stall its whole batch.
    fn looks_ahead(&self) -> bool {
        false
    }
}

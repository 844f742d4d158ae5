//! Sends one DNS query from a host to one server. A blank host has no `dig`, so the packet is built
//! here and sent through bash's `/dev/udp` and `/dev/tcp`.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use simple_dns::rdata::RData;
use simple_dns::{CLASS, Packet, PacketFlag, RCODE, TYPE, header_buffer};

use super::firewall::Protocol;
use super::{Halt, View};
use crate::remote::Script;
use crate::sh;

const ID: u16 = u16::from_be_bytes(*b"en");
const WAIT_SECONDS: &str = "3";

/// A name that fits a DNS packet and a line of resolv.conf.
#[derive(Debug, Clone, PartialEq)]
pub struct Name(String);

impl Name {
    pub fn parse(text: &str) -> Result<Self, String> {
        let is_label = |label: &str| {
            (1..=63).contains(&label.len())
                && !label.starts_with('-')
                && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        };
        let bare = text.strip_suffix('.').unwrap_or(text);
        if bare.len() <= 253 && bare.split('.').all(is_label) {
            Ok(Self(text.to_owned()))
        } else {
            Err(format!("`{text}` is not a valid DNS name"))
        }
    }

    /// A name under a reserved domain, which a server can deny without asking anyone.
    pub fn reserved() -> Self {
        Self("enlist.test".into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Name {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Record {
    A = 1,
    Aaaa = 28,
}

#[derive(Debug, Clone)]
pub struct Question {
    pub server: IpAddr,
    pub protocol: Protocol,
    pub name: Name,
    pub record: Record,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Response {
    /// Empty if the name exists but has no such record.
    Addresses(Vec<IpAddr>),
    NoSuchName,
    /// The server replied, but would not or could not look the name up.
    Declined(&'static str),
    /// No reply came, for this reason.
    Silence(String),
}

impl fmt::Display for Response {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Addresses(found) if found.is_empty() => out.write_str("no address"),
            Self::Addresses(found) => {
                out.write_str(&found.iter().map(IpAddr::to_string).collect::<Vec<_>>().join(", "))
            }
            Self::NoSuchName => out.write_str("NXDOMAIN"),
            Self::Declined(code) => out.write_str(code),
            Self::Silence(why) => write!(out, "no answer ({why})"),
        }
    }
}

/// `printf` flushes at each 0x0a byte, so `dd` gathers the question into one datagram.
const EXCHANGE: &str = r#"exec 3<>"/dev/$1/$2/53" || exit
printf "$3" | dd ibs=1 obs=512 >&3 || exit
[ "$1" = tcp ] || exec dd bs=4096 count=1 <&3
set -- $(dd bs=1 count=2 <&3 | od -An -tu1) 0 0
exec head -c $(($1 * 256 + $2)) <&3"#;

impl Question {
    fn packet(&self) -> Vec<u8> {
        let name = simple_dns::Name::new_unchecked(&self.name.0);
        let record = TYPE::from(self.record as u16).into();
        let mut query = Packet::new_query(ID);
        query.set_flags(PacketFlag::RECURSION_DESIRED);
        query.questions.push(simple_dns::Question::new(name, record, CLASS::IN.into(), false));
        let packet = query.build_bytes_vec().unwrap_or_default();
        match self.protocol {
            Protocol::Udp => packet,
            Protocol::Tcp => [&(packet.len() as u16).to_be_bytes()[..], &packet].concat(),
        }
    }

    /// `launcher` has the words of a command that runs another, such as `nsenter`.
    fn script(&self, launcher: &[String]) -> Script {
        let packet: String = self.packet().iter().map(|byte| format!("\\{byte:03o}")).collect();
        let (protocol, server) = (self.protocol.to_string(), self.server.to_string());
        let words =
            ["timeout", WAIT_SECONDS, "bash", "-c", EXCHANGE, "dns", &protocol, &server, &packet];
        sh!("exec ", Script::words(launcher.iter().map(String::as_str).chain(words)))
    }
}

impl View<'_> {
    pub fn ask_dns(&self, question: &Question) -> Result<Response, Halt> {
        self.ask_dns_through(&[], question)
    }

    /// Asks from wherever `launcher` runs a command, such as another network namespace.
    pub fn ask_dns_through(
        &self,
        launcher: &[String],
        question: &Question,
    ) -> Result<Response, Halt> {
        const NOT_FOUND: i32 = 127;
        let reply = self.query(question.script(launcher))?;
        if reply.status == NOT_FOUND {
            return Err(Halt::Fail("a DNS query needs `bash` and `timeout` on the host".into()));
        }
        Ok(parse(&reply.stdout).unwrap_or_else(|| {
            let said = reply.error_text();
            let cause = said.lines().find_map(|line| line.rsplit_once(": "));
            Response::Silence(match cause {
                Some((_, cause)) => cause.to_lowercase(),
                None if reply.succeeded() => "the reply is not DNS".into(),
                None => format!("nothing within {WAIT_SECONDS} s"),
            })
        }))
    }
}

/// The header is read by itself, because a reply that is cut short still shows that the server answers.
fn parse(packet: &[u8]) -> Option<Response> {
    if header_buffer::id(packet).ok()? != ID
        || !header_buffer::has_flags(packet, PacketFlag::RESPONSE).ok()?
    {
        return None;
    }
    let answers = Packet::parse(packet).into_iter().flat_map(|reply| reply.answers);
    let addresses = answers.filter_map(|answer| match answer.rdata {
        RData::A(record) => Some(Ipv4Addr::from(record.address).into()),
        RData::AAAA(record) => Some(Ipv6Addr::from(record.address).into()),
        _ => None,
    });
    Some(match header_buffer::rcode(packet).ok()? {
        RCODE::NoError => Response::Addresses(addresses.collect()),
        RCODE::NameError => Response::NoSuchName,
        RCODE::ServerFailure => Response::Declined("SERVFAIL"),
        RCODE::Refused => Response::Declined("REFUSED"),
        _ => Response::Declined("an error"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_found_behind_an_alias_and_a_cut_packet_does_no_harm() {
        let packet = [
            &b"en\x81\x80\0\x01\0\x02\0\0\0\0\x01a\x04test\0\0\x01\0\x01"[..],
            b"\xc0\x0c\0\x05\0\x01\0\0\0\0\0\x04\x01b\xc0\x0e",
            b"\xc0\x24\0\x01\0\x01\0\0\0\0\0\x04\x0a\0\0\x07",
        ]
        .concat();
        assert_eq!(parse(&packet).unwrap().to_string(), "10.0.0.7");
        for length in 0..packet.len() {
            let expected = (length >= 12).then(|| Response::Addresses(Vec::new()));
            assert_eq!(parse(&packet[..length]), expected);
        }
    }

    #[test]
    fn a_query_asks_for_recursion_and_has_a_length_in_front_over_tcp() {
        let name = Name::parse("_a.test.").unwrap();
        let server = Ipv4Addr::LOCALHOST.into();
        let question = Question { server, protocol: Protocol::Tcp, name, record: Record::Aaaa };
        assert_eq!(
            question.packet(),
            b"\0\x19en\x01\0\0\x01\0\0\0\0\0\0\x02_a\x04test\0\0\x1c\0\x01"
        );
    }

    #[test]
    fn a_denial_is_an_answer_and_an_echo_is_not() {
        assert_eq!(parse(b"en\x81\x83\0\0\0\0\0\0\0\0"), Some(Response::NoSuchName));
        assert_eq!(parse(b"en\x81\x85\0\0\0\0\0\0\0\0"), Some(Response::Declined("REFUSED")));
        assert_eq!(parse(b"en\x01\0\0\x01\0\0\0\0\0\0"), None);
    }

    #[test]
    fn a_name_holds_only_what_dns_allows() {
        assert!(Name::parse("_srv.a-b.test.").is_ok());
        for bad in ["", ".", "a..b", "-s", "a b", "a;b", &"x".repeat(64), &"x.".repeat(128)] {
            assert!(Name::parse(bad).is_err(), "{bad}");
        }
    }
}

#[cfg(test)]
mod fuzz {
    use proptest::prelude::*;

    use super::*;
    use crate::fuzz::{check, edits};

    fn answer(addresses: &[IpAddr]) -> Vec<u8> {
        let count = [addresses.len() as u8];
        let mut packet =
            [&b"en\x81\x80\0\x01\0"[..], &count, b"\0\0\0\0\x01a\0\0\x01\0\x01"].concat();
        for address in addresses {
            let (kind, data) = match address {
                IpAddr::V4(address) => (Record::A, address.octets().to_vec()),
                IpAddr::V6(address) => (Record::Aaaa, address.octets().to_vec()),
            };
            packet.extend([0xc0, 12, 0, kind as u8, 0, 1, 0, 0, 0, 9, 0, data.len() as u8]);
            packet.extend(data);
        }
        packet
    }

    #[test]
    fn a_reply_gives_its_addresses_and_a_damaged_one_no_more_than_it_holds() {
        check(1000, (prop::collection::vec(any::<IpAddr>(), 0..5), edits()), |(sent, edits)| {
            let packet = answer(&sent);
            prop_assert_eq!(parse(&packet), Some(Response::Addresses(sent)));
            let damaged = edits.apply(&packet, &packet);
            if let Some(Response::Addresses(found)) = parse(&damaged) {
                prop_assert!(found.len() * 15 <= damaged.len());
            }
            Ok(())
        });
    }
}

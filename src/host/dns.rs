//! One DNS question from a host to one server. A blank host has no `dig`, so the packet is built
//! here and sent through bash's `/dev/udp` and `/dev/tcp`.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use super::firewall::Protocol;
use super::{Halt, View};
use crate::remote::Script;
use crate::sh;

const ID: [u8; 2] = *b"en";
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
            Err(format!("`{text}` is not a DNS name"))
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
    /// The server is there, but would not or could not look the name up.
    Declined(&'static str),
    /// With the reason.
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
        const RECURSION_AND_ONE_QUESTION: [u8; 10] = [1, 0, 0, 1, 0, 0, 0, 0, 0, 0];
        let mut packet = [&ID[..], &RECURSION_AND_ONE_QUESTION].concat();
        for label in self.name.0.split_terminator('.') {
            packet.push(label.len() as u8);
            packet.extend(label.bytes());
        }
        packet.extend([0, 0, self.record as u8, 0, 1]);
        match self.protocol {
            Protocol::Udp => packet,
            Protocol::Tcp => [&(packet.len() as u16).to_be_bytes()[..], &packet].concat(),
        }
    }

    fn script(&self) -> Script {
        let packet: String = self.packet().iter().map(|byte| format!("\\{byte:03o}")).collect();
        let (protocol, server) = (self.protocol.to_string(), self.server.to_string());
        let words = [WAIT_SECONDS, "bash", "-c", EXCHANGE, "dns", &protocol, &server, &packet];
        sh!("exec timeout ", Script::words(words))
    }
}

impl View<'_> {
    pub fn ask_dns(&self, question: &Question) -> Result<Response, Halt> {
        const NOT_FOUND: i32 = 127;
        let reply = self.query(question.script())?;
        if reply.status == NOT_FOUND {
            return Err(Halt::Fail("a DNS query needs `bash` and `timeout` on the host".into()));
        }
        Ok(parse(&reply.stdout).unwrap_or_else(|| {
            let said = reply.error_text();
            let cause = said.lines().find_map(|line| line.rsplit_once(": "));
            Response::Silence(match cause {
                Some((_, cause)) => cause.to_lowercase(),
                None if reply.succeeded() => "what came back is not DNS".into(),
                None => format!("nothing within {WAIT_SECONDS} s"),
            })
        }))
    }
}

fn parse(packet: &[u8]) -> Option<Response> {
    const IS_RESPONSE: u8 = 0x80;
    let (header, body) = packet.split_first_chunk::<12>()?;
    if header[..2] != ID || header[2] & IS_RESPONSE == 0 {
        return None;
    }
    Some(match header[3] & 0x0f {
        0 => Response::Addresses(addresses(body, u16::from_be_bytes([header[6], header[7]]))),
        2 => Response::Declined("SERVFAIL"),
        3 => Response::NoSuchName,
        5 => Response::Declined("REFUSED"),
        _ => Response::Declined("an error"),
    })
}

/// Those of the `count` answers after the question that hold an address.
fn addresses(body: &[u8], count: u16) -> Vec<IpAddr> {
    let mut rest = after_name(body).and_then(|question| question.get(4..));
    let records = std::iter::from_fn(|| {
        let (fixed, tail) = after_name(rest?)?.split_first_chunk::<10>()?;
        let (data, tail) =
            tail.split_at_checked(u16::from_be_bytes([fixed[8], fixed[9]]).into())?;
        rest = Some(tail);
        Some((u16::from_be_bytes([fixed[0], fixed[1]]), data))
    });
    let address = |(kind, data): (u16, &[u8])| match kind {
        1 => Some(IpAddr::from(Ipv4Addr::from_bits(u32::from_be_bytes(data.try_into().ok()?)))),
        28 => Some(Ipv6Addr::from_bits(u128::from_be_bytes(data.try_into().ok()?)).into()),
        _ => None,
    };
    records.take(count.into()).filter_map(address).collect()
}

fn after_name(mut bytes: &[u8]) -> Option<&[u8]> {
    const POINTER: u8 = 0xc0;
    loop {
        match *bytes.first()? {
            0 => return bytes.get(1..),
            POINTER.. => return bytes.get(2..),
            length => bytes = bytes.get(usize::from(length) + 1..)?,
        }
    }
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

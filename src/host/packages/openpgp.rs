//! Reads who an OpenPGP public key is and when it expires (RFC 9580), so that no host needs gpg.
//!
//! No signature is verified here. That is the package manager's job.

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use sha1::{Digest, Sha1};
use sha2::Sha256;

const SIGNATURE: u8 = 2;
const PUBLIC_KEY: u8 = 6;
const USER_ID: u8 = 13;
const PUBLIC_SUBKEY: u8 = 14;

/// The keys in one file or download. There is at least one.
#[derive(Debug, Clone)]
pub struct Keyring {
    pub keys: Vec<Key>,
    packets: Vec<u8>,
    /// The ASCII-armoured blocks that it was read from. A binary keyring has none.
    blocks: Vec<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Key {
    /// In lower case, as rpm has it.
    pub fingerprint: String,
    /// Its first user id.
    pub name: String,
    /// From this time on, neither the key nor any of its subkeys can sign.
    pub expires: Option<Timestamp>,
}

impl Key {
    /// Returns the 16 digits by which gpg names the key.
    pub fn id(&self) -> &str {
        // Version 6 has longer fingerprints, and takes the id from their start.
        let range = if self.fingerprint.len() > 40 { 0..16 } else { 24..40 };
        self.fingerprint.get(range).unwrap_or_default()
    }

    pub fn has_expired(&self) -> bool {
        self.expires.is_some_and(|time| time <= Timestamp::now())
    }
}

impl Keyring {
    /// Reads a keyring in either form.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let blocks = armoured_blocks(&String::from_utf8_lossy(bytes), "PUBLIC KEY BLOCK");
        let packets = match blocks.is_empty() {
            true => bytes.to_vec(),
            false => blocks.iter().map(|it| decode(it)).collect::<Option<Vec<_>>>()?.concat(),
        };
        let keys = keys(&packets).filter(|keys| !keys.is_empty())?;
        Some(Self { keys, packets, blocks })
    }

    /// Returns a keyring for each of its ASCII-armoured blocks.
    pub fn split(&self) -> impl Iterator<Item = Self> {
        self.blocks.iter().filter_map(|block| Self::parse(block.as_bytes()))
    }

    /// Returns a keyring for each of its keys.
    pub fn each(&self) -> Vec<Self> {
        let (mut starts, mut rest) = (Vec::new(), &self.packets[..]);
        while let Some((tag, _, after)) = next_packet(rest) {
            starts.extend((tag == PUBLIC_KEY).then_some(self.packets.len() - rest.len()));
            rest = after;
        }
        let ends = starts.iter().copied().skip(1).chain([self.packets.len()]);
        starts
            .iter()
            .zip(ends)
            .filter_map(|(start, end)| Self::parse(self.packets.get(*start..end)?))
            .collect()
    }

    /// Whether the fingerprint of a key or a subkey ends in these digits, which are in lower case.
    pub fn has_id(&self, id: &str) -> bool {
        let all = packets(&self.packets).unwrap_or_default();
        let keys = all.iter().filter(|(tag, _)| matches!(*tag, PUBLIC_KEY | PUBLIC_SUBKEY));
        let mut names = keys.filter_map(|(_, body)| identify(body)).flat_map(<[_; 2]>::from);
        names.any(|name| hex::encode(name).ends_with(id))
    }

    /// Returns it ASCII-armoured, whichever form it was read from.
    pub fn as_text(&self) -> String {
        self.armoured().unwrap_or_else(|| armour(&self.packets))
    }

    pub fn binary(&self) -> &[u8] {
        &self.packets
    }

    pub fn armoured(&self) -> Option<String> {
        (!self.blocks.is_empty()).then(|| self.blocks.concat())
    }

    /// Returns when the last of its keys expired, if all have.
    pub fn expired(&self) -> Option<Timestamp> {
        let last = self.keys.iter().filter_map(|key| key.expires).max();
        last.filter(|_| self.keys.iter().all(Key::has_expired))
    }

    pub fn find(&self, fingerprint: &str) -> Option<&Key> {
        self.keys.iter().find(|key| key.fingerprint == fingerprint)
    }

    /// Whether trusting this keyring in place of `older` would trust no further key.
    pub fn is_copy_of(&self, older: &Self) -> bool {
        self.keys.iter().all(|key| older.find(&key.fingerprint).is_some())
    }

    /// Lists the fingerprints as gpg and apt print them.
    pub fn fingerprints(&self) -> String {
        let all: Vec<_> = self.keys.iter().map(|key| key.fingerprint.to_uppercase()).collect();
        all.join(", ")
    }
}

/// Whether the text has an ASCII-armoured signature, and all that it has are in the version 3 format.
pub fn has_only_v3_signatures(text: &str) -> bool {
    let blocks = armoured_blocks(text, "SIGNATURE");
    let bytes = blocks.iter().filter_map(|block| decode(block)).collect::<Vec<_>>().concat();
    let is_v3 = |(tag, body): &(u8, &[u8])| *tag == SIGNATURE && body.first() == Some(&3);
    packets(&bytes).is_some_and(|all| !all.is_empty() && all.iter().all(is_v3))
}

fn armoured_blocks(text: &str, label: &str) -> Vec<String> {
    let [begin, end] = ["BEGIN", "END"].map(|word| format!("-----{word} PGP {label}-----"));
    let insides = text.split(&begin).skip(1).filter_map(|rest| rest.split_once(&end));
    insides.map(|(inside, _)| format!("{begin}{inside}{end}\n")).collect()
}

/// Old versions of gpg require the CRC-24 at the end.
fn armour(packets: &[u8]) -> String {
    let shift = |crc: u32, _| if crc & 0x80_0000 == 0 { crc << 1 } else { (crc << 1) ^ 0x186_4cfb };
    let crc = packets
        .iter()
        .fold(0xb7_04ce, |crc, byte| (0..8).fold(crc ^ (u32::from(*byte) << 16), shift));
    let lines: String =
        packets.chunks(48).map(|line| BASE64_STANDARD.encode(line) + "\n").collect();
    let crc = BASE64_STANDARD.encode(&crc.to_be_bytes()[1..]);
    format!(
        "-----BEGIN PGP PUBLIC KEY BLOCK-----\n\n{lines}={crc}\n-----END PGP PUBLIC KEY BLOCK-----\n"
    )
}

fn decode(block: &str) -> Option<Vec<u8>> {
    let is_data = |line: &&str| !line.contains(':') && !line.starts_with(['=', '-']);
    BASE64_STANDARD.decode(block.lines().map(str::trim).filter(is_data).collect::<String>()).ok()
}

fn number(bytes: &[u8]) -> usize {
    bytes.iter().fold(0, |sum, byte| sum << 8 | usize::from(*byte))
}

/// Splits off a body whose length comes first, as in a subpacket or a packet of the current format.
fn sized(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (length, rest) = match bytes {
        [length @ ..192, rest @ ..] => (number(&[*length]), rest),
        [255, a, b, c, d, rest @ ..] => (number(&[*a, *b, *c, *d]), rest),
        [high @ ..=254, low, rest @ ..] => (number(&[high - 192, *low]) + 192, rest),
        _ => return None,
    };
    rest.split_at_checked(length)
}

/// Returns the first packet's tag and body, and what follows it.
fn next_packet(bytes: &[u8]) -> Option<(u8, &[u8], &[u8])> {
    let (header, rest) = bytes.split_first()?;
    let (tag, (body, rest)) = match header >> 6 {
        0b11 => (header & 63, sized(rest)?),
        0b10 => {
            let (length, rest) = rest.split_at_checked(1 << (header & 3))?;
            (header >> 2 & 15, rest.split_at_checked(number(length))?)
        }
        _ => return None,
    };
    Some((tag, body, rest))
}

/// Returns each packet's tag and body.
fn packets(mut bytes: &[u8]) -> Option<Vec<(u8, &[u8])>> {
    let mut all = Vec::new();
    while !bytes.is_empty() {
        let (tag, body, rest) = next_packet(bytes)?;
        all.push((tag, body));
        bytes = rest;
    }
    Some(all)
}

fn keys(bytes: &[u8]) -> Option<Vec<Key>> {
    packets(bytes)?.chunk_by(|_, (tag, _)| *tag != PUBLIC_KEY).map(key).collect()
}

/// Reads a primary key, and the packets that follow it.
fn key(packets: &[(u8, &[u8])]) -> Option<Key> {
    const NEVER: usize = usize::MAX;
    let [(PUBLIC_KEY, primary), ..] = packets else { return None };
    let (fingerprint, id) = identify(primary)?;
    // The owner extends a key by adding a signature, so the newest one counts.
    let lifetime = |part: &[(u8, &[u8])]| {
        let signatures = part.iter().filter(|(tag, _)| *tag == SIGNATURE);
        let own = signatures.filter_map(|(_, body)| Binding::parse(body, &id));
        let newest = own.max_by_key(|binding| binding.made).unwrap_or_default();
        let created = number(part.first()?.1.get(1..5)?);
        let end = if newest.seconds == 0 { NEVER } else { created.saturating_add(newest.seconds) };
        Some((end, !newest.cannot_sign))
    };
    let parts = packets.chunk_by(|_, (tag, _)| *tag != PUBLIC_SUBKEY);
    let lifetimes: Vec<_> = parts.map(lifetime).collect::<Option<_>>()?;
    let last_signer = lifetimes.iter().filter(|(_, signs)| *signs).map(|(end, _)| *end).max();
    let end = lifetimes.first()?.0.min(last_signer.unwrap_or(NEVER));
    let name = packets.iter().find(|(tag, _)| *tag == USER_ID).map(|(_, name)| *name);
    Some(Key {
        fingerprint: hex::encode(fingerprint),
        name: String::from_utf8_lossy(name.unwrap_or_default()).into_owned(),
        expires: i64::try_from(end).ok().and_then(|end| Timestamp::from_second(end).ok()),
    })
}

/// Returns a key's fingerprint, and the id by which signatures name it.
fn identify(key: &[u8]) -> Option<(Vec<u8>, Vec<u8>)> {
    match key.first()? {
        4 => {
            let length = u16::try_from(key.len()).ok()?.to_be_bytes();
            let fingerprint = Sha1::digest([&[0x99], &length[..], key].concat()).to_vec();
            Some((fingerprint.clone(), fingerprint.get(12..)?.to_vec()))
        }
        6 => {
            let length = u32::try_from(key.len()).ok()?.to_be_bytes();
            let fingerprint = Sha256::digest([&[0x9b], &length[..], key].concat()).to_vec();
            Some((fingerprint.clone(), fingerprint.get(..8)?.to_vec()))
        }
        _ => None,
    }
}

/// What a key's own signature says of the key or of a subkey.
#[derive(Default)]
struct Binding {
    made: usize,
    /// How long the key lives. Zero means for ever.
    seconds: usize,
    cannot_sign: bool,
}

impl Binding {
    /// Returns `None` for another key's signature, and for one of another kind or version. A key
    /// with no readable signature counts as valid, which leaves it to the package manager.
    fn parse(body: &[u8], key_id: &[u8]) -> Option<Self> {
        let [4, 0x10..=0x13 | 0x18, _, _, rest @ ..] = body else { return None };
        let (signed, rest) = subpackets(rest)?;
        let (unsigned, _) = subpackets(rest)?;
        let is_own =
            |(kind, value): &(u8, &[u8])| matches!(kind, 16 | 33) && value.ends_with(key_id);
        let value = |wanted| signed.iter().find(|(kind, _)| *kind == wanted).map(|it| it.1);
        signed.iter().chain(&unsigned).any(is_own).then(|| Self {
            made: value(2).map_or(0, number),
            seconds: value(9).map_or(0, number),
            cannot_sign: value(27).and_then(<[u8]>::first).is_some_and(|flags| flags & 2 == 0),
        })
    }
}

type Subpackets<'a> = Vec<(u8, &'a [u8])>;

/// Returns the type and value of each subpacket in the area at the start, and what follows the area.
fn subpackets(bytes: &[u8]) -> Option<(Subpackets<'_>, &[u8])> {
    let (length, rest) = bytes.split_at_checked(2)?;
    let (mut area, after) = rest.split_at_checked(number(length))?;
    let mut all = Vec::new();
    while !area.is_empty() {
        let ([kind, value @ ..], rest) = sized(area)? else { return None };
        all.push((kind & 127, value));
        area = rest;
    }
    Some((all, after))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn packet(tag: u8, body: &[u8]) -> Vec<u8> {
        [&[0xc0 | tag, body.len() as u8], body].concat()
    }

    /// A key that was created at second 1000.
    const KEY: [u8; 7] = [4, 0, 0, 3, 232, 22, 0];

    fn signature(issuer: &[u8], made: u8, seconds: u8, flags: u8) -> Vec<u8> {
        let signed = [5, 2, 0, 0, 0, made, 5, 9, 0, 0, 0, seconds, 2, 27, flags];
        packet(
            SIGNATURE,
            &[&[4, 0x13, 22, 8, 0, 15], &signed[..], &[0, 10, 9, 16], issuer].concat(),
        )
    }

    #[test]
    fn a_key_lives_as_long_as_its_newest_own_signature_and_its_last_signing_subkey_say() {
        let (_, id) = identify(&KEY).unwrap();
        let own = |made, seconds, flags| signature(&id, made, seconds, flags);
        let subkey = || packet(PUBLIC_SUBKEY, &KEY);
        for (case, rest, expires) in [
            ("no signature", vec![], None),
            ("no end", vec![own(1, 0, 3)], None),
            ("extended", vec![own(2, 90, 3), own(1, 10, 3)], Some(1090)),
            ("signed by another", vec![own(1, 10, 3), signature(&[7; 8], 2, 0, 3)], Some(1010)),
            ("a subkey signs", vec![own(1, 0, 1), subkey(), own(1, 20, 2)], Some(1020)),
            ("a subkey encrypts", vec![own(1, 0, 3), subkey(), own(1, 20, 12)], None),
            ("it outlives its key", vec![own(1, 10, 1), subkey(), own(1, 20, 2)], Some(1010)),
        ] {
            let keyring = Keyring::parse(&[packet(PUBLIC_KEY, &KEY), rest.concat()].concat());
            assert_eq!(keyring.unwrap().expired().map(Timestamp::as_second), expires, "{case}");
        }
    }

    #[test]
    fn a_page_or_a_part_of_a_key_is_no_keyring() {
        let whole = [packet(PUBLIC_KEY, &KEY), signature(&[7; 8], 1, 1, 3)].concat();
        assert!(Keyring::parse(b"<html>Not found</html>").is_none());
        let readable = (0..whole.len()).filter(|end| Keyring::parse(&whole[..*end]).is_some());
        assert_eq!(Vec::from_iter(readable), [KEY.len() + 2]);
    }
}

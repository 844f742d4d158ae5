//! `rpm_key` manages a signing key in the RPM database, without needing gpg on the host.

use base64::prelude::{BASE64_STANDARD, Engine};
use sha1::{Digest, Sha1};

use crate::host::files::{RemotePath, curl_setting};
use crate::host::packages::{Format, KeyAction};
use crate::host::{Action, Halt, View, proxy};
use crate::modules::formats;
use crate::modules::{
    Args, Built, Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work,
};
use crate::sh;

pub const RPM_KEY: Module = Module {
    names: &["rpm_key"],
    about: "Import or remove a key that signs RPMs",
    params: &[
        Param::required(&["key"], Type::Line).checked(formats::url_if_any).about(
            "A path on the host, or a URL, which the host fetches with curl. With `absent`, \
             also a key's id.",
        ),
        Param::optional(&["state"], Type::Choice(&["present", "absent"]))
            .by_default("`present`")
            .about("Whether rpm should trust the key."),
        Param::optional(&["fingerprint"], Type::List)
            .about("The allowed fingerprints. A key with any other is refused."),
    ],
    kind: ModuleKind::Packages,
    shown: Shown::EVERYTHING,
    build,
};

enum Source {
    Url(String),
    File(RemotePath),
    /// The end of a fingerprint, which is enough to remove a key.
    Id(String),
}

struct RpmKey {
    source: Source,
    present: bool,
    /// If there are any, every key in the source must have one of them.
    fingerprints: Vec<String>,
}

fn hex_digits(text: &str) -> Option<String> {
    let digits = text.replace(' ', "").to_lowercase();
    let digits = digits.strip_prefix("0x").unwrap_or(&digits);
    (digits.len() >= 8 && hex::decode(digits).is_ok()).then(|| digits.to_owned())
}

fn build(args: &Args<'_>) -> Built {
    let (key, present) = (args.need("key", Args::text)?, args.text("state") != Some("absent"));
    let source =
        match (RemotePath::parse(key.strip_prefix("file://").unwrap_or(key)), hex_digits(key)) {
            (Ok(path), _) => Source::File(path),
            _ if super::is_web_address(key) => Source::Url(key.to_owned()),
            (_, Some(id)) if !present => Source::Id(id),
            _ => {
                let error = args.error("key", "`key` must be a URL or a path on the host");
                return Err(error.hint("a key id can be used only with `state: absent`").into());
            }
        };
    let listed = args.list("fingerprint").unwrap_or_default();
    let fingerprints: Option<_> = listed.iter().map(|text| hex_digits(text)).collect();
    let fingerprints = fingerprints.ok_or_else(|| {
        args.error("fingerprint", "a fingerprint must consist of hexadecimal digits")
    })?;
    Work::on_host(RpmKey { source, present, fingerprints })
}

impl Resource for RpmKey {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let (installed, keys) = (host.packages(Format::Rpm), self.keys(host));
        let (installed, mut actions) = (installed?, Vec::new());
        for (fingerprint, armoured) in keys? {
            if !self.fingerprints.is_empty() && !self.fingerprints.contains(&fingerprint) {
                return Err(Halt::Refuse(format!(
                    "the key has a different fingerprint: {fingerprint}"
                )));
            }
            // rpm lists a key as a package whose version is the end of its fingerprint.
            let known = installed.usable().filter(|one| one.name == "gpg-pubkey").find(|one| {
                let id = one.version.split('-').next().unwrap_or_default();
                fingerprint.ends_with(id) || id.ends_with(&fingerprint)
            });
            actions.extend(match (known, self.present) {
                (None, true) => Some(KeyAction::Import { fingerprint, armoured }),
                (Some(key), false) => {
                    Some(KeyAction::Erase { package: format!("gpg-pubkey-{}", key.version) })
                }
                _ => None,
            });
        }
        let change = |action| {
            let action = Action::Key(action);
            Decision::change(action.describe(), vec![action])
        };
        let reason = if self.present { "the key is imported" } else { "the key is not imported" };
        Ok(actions.into_iter().map(change).fold(Decision::unchanged(reason), Decision::and))
    }

    /// A download may hang.
    fn looks_ahead(&self) -> bool {
        !matches!(self.source, Source::Url(_))
    }
}

impl RpmKey {
    /// Returns each key's fingerprint, and the exact text to import.
    fn keys(&self, host: &View<'_>) -> Result<Vec<(String, String)>, Halt> {
        let text = match &self.source {
            Source::Id(id) => return Ok(vec![(id.clone(), String::new())]),
            Source::File(path) => {
                let text = host.read_text(path)?.1;
                text.ok_or_else(|| Halt::Fail(format!("{path} does not exist on the host")))?
            }
            Source::Url(url) => {
                let reply = host.query(sh! {
                    proxy::exports(), "printf %s ", curl_setting("url", url),
                    " | curl -q -fsSLg -K - --max-time 60 --max-filesize 1048576",
                })?;
                if !reply.succeeded() {
                    return Err(Halt::Fail(format!(
                        "cannot fetch the key: {}",
                        reply.error_text().trim()
                    )));
                }
                reply.text().into_owned()
            }
        };
        let keys = armoured_keys(&text).filter(|keys| !keys.is_empty());
        keys.ok_or_else(|| {
            Halt::Fail("this is not an ASCII-armoured version 4 OpenPGP public key".into())
        })
    }
}

fn armoured_keys(text: &str) -> Option<Vec<(String, String)>> {
    const BEGIN: &str = "-----BEGIN PGP PUBLIC KEY BLOCK-----";
    const END: &str = "-----END PGP PUBLIC KEY BLOCK-----";
    let mut keys = Vec::new();
    for block in text.split(BEGIN).skip(1) {
        let (inside, _) = block.split_once(END)?;
        let is_data = |line: &&str| !line.contains(':') && !line.starts_with('=');
        let data: String = inside.lines().map(str::trim).filter(is_data).collect();
        let fingerprints = fingerprints(&BASE64_STANDARD.decode(data).ok()?)?;
        keys.extend(fingerprints.into_iter().map(|one| (one, format!("{BEGIN}{inside}{END}\n"))));
    }
    Some(keys)
}

/// Returns the fingerprint of each primary key in the packets (RFC 4880, sections 4.2 and 12.2).
fn fingerprints(mut packets: &[u8]) -> Option<Vec<String>> {
    const PUBLIC_KEY: u8 = 6;
    let number = |bytes: &[u8]| bytes.iter().fold(0, |sum, byte| sum << 8 | usize::from(*byte));
    let mut found = Vec::new();
    while let [header, rest @ ..] = packets {
        let (tag, length, rest) = match (header & 0x40 != 0, rest) {
            (false, _) => {
                let (length, rest) = rest.split_at_checked(1 << (header & 3))?;
                (header >> 2 & 15, number(length), rest)
            }
            (true, [length @ ..192, rest @ ..]) => (header & 63, number(&[*length]), rest),
            (true, [high @ ..224, low, rest @ ..]) => {
                (header & 63, number(&[high - 192, *low]) + 192, rest)
            }
            (true, [255, a, b, c, d, rest @ ..]) => (header & 63, number(&[*a, *b, *c, *d]), rest),
            _ => return None,
        };
        let (body, rest) = rest.split_at_checked(length)?;
        if tag == PUBLIC_KEY {
            let length = u16::try_from(length).ok().filter(|_| body.first() == Some(&4))?;
            found.push(hex::encode(Sha1::digest(
                [&[0x99], &length.to_be_bytes()[..], body].concat(),
            )));
        }
        packets = rest;
    }
    Some(found)
}

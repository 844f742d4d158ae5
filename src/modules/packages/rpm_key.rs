//! `rpm_key` manages a signing key in the RPM database, without needing gpg on the host.

use super::rpm_renewal;
use crate::host::files::RemotePath;
use crate::host::packages::{Downloader, Format, KeyAction, Keyring};
use crate::host::{Action, Halt, View};
use crate::modules::formats;
use crate::modules::{
    Args, Built, Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work,
};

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
        for (fingerprint, block) in keys? {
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
            actions.extend(match (known, block.filter(|_| self.present)) {
                (None, None) => None,
                (None, Some(block)) => {
                    block.armoured().map(|armoured| KeyAction::Import { fingerprint, armoured })
                }
                (Some(_), Some(block)) => rpm_renewal::replacement(&host.imported_keys()?, &block),
                (Some(key), None) => {
                    Some(KeyAction::Erase { package: format!("gpg-pubkey-{}", key.version) })
                }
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
    /// Returns each key's fingerprint, and the block that has it.
    fn keys(&self, host: &View<'_>) -> Result<Vec<(String, Option<Keyring>)>, Halt> {
        let keyring = match &self.source {
            Source::Id(id) => return Ok(vec![(id.clone(), None)]),
            Source::File(path) => {
                let missing = || Halt::Fail(format!("{path} does not exist on the host"));
                Keyring::parse(&host.read(path)?.1.ok_or_else(missing)?)
            }
            Source::Url(url) => {
                Some(host.download_key(url, Downloader::Curl)?.map_err(Halt::Fail)?)
            }
        };
        let mut keys = Vec::new();
        for block in keyring.iter().flat_map(Keyring::split) {
            keys.extend(
                block.keys.iter().map(|key| (key.fingerprint.clone(), Some(block.clone()))),
            );
        }
        if keys.is_empty() {
            return Err(Halt::Fail("this is not an ASCII-armoured OpenPGP public key".into()));
        }
        Ok(keys)
    }
}

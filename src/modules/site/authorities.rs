//! `ca_certificates` adds the site's own authorities to the host's trust store, and removes those
//! that are no longer listed.

use std::collections::BTreeMap;
use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};
use x509_parser::pem::Pem;

use crate::host::authorities::{RebuildTrust, TrustStore};
use crate::host::files::{Follow, RemotePath, sha256};
use crate::host::{Action, Halt, View};
use crate::limits::{self, CERTIFICATE_BYTES};
use crate::modules::files::Changes;
use crate::modules::{
    Args, Decision, FileParam, Module, ModuleKind, Param, Resource, Shown, Type, Work,
};
use crate::source::InputError;

pub const CA_CERTIFICATES: Module = Module {
    names: &["ca_certificates"],
    about: "Make the host trust these certificate authorities in addition to its usual ones",
    params: &[CERTIFICATES],
    kind: ModuleKind::Resource,
    shown: Shown::EVERYTHING,
    build: |args| Work::on_host(read(args)?),
};

pub const CERTIFICATES: Param = Param::required(&["certificates"], Type::Items)
    .naming(FileParam::Files)
    .about("All the certificates that enlist should have in the host's trust store.");
/// Lists the files that the bundle was last built with. It is written after the rebuild, so if a
/// run is interrupted before that, the next run finishes the job.
const BUILT_WITH: &str = "/etc/enlist/authorities";
const PREFIX: &str = "enlist-";

/// The certificates by file name. Debian requires one certificate in each file.
pub struct Authorities(BTreeMap<String, String>);

pub fn read(args: &Args<'_>) -> Result<Authorities, InputError> {
    let mut files = BTreeMap::new();
    for source in args.list("certificates").unwrap_or_default() {
        for pem in certificates(args, "certificates", &source)? {
            files.insert(format!("{PREFIX}{:.16}.crt", sha256(pem.as_bytes())), pem);
        }
    }
    Ok(Authorities(files))
}

/// Returns each certificate in a source, in PEM. A source is PEM text, or the name of a file on the
/// controller.
pub fn certificates(args: &Args<'_>, param: &str, source: &str) -> Result<Vec<String>, InputError> {
    let (mut bytes, mut name) = (source.as_bytes().to_vec(), "the text");
    let invalid = |name: &str, why: &str| {
        args.error(param, format!("{name} {why}"))
            .hint("give a CA certificate in PEM format, or the name of its file")
    };
    if !source.contains("-----BEGIN") {
        let content = args.content(source)?;
        (bytes, name) = (Vec::new(), source);
        if content.size() > CERTIFICATE_BYTES {
            let limit = limits::size(CERTIFICATE_BYTES);
            return Err(invalid(name, &format!("exceeds the limit of {limit}")));
        }
        let read = content.open().and_then(|mut file| file.read_to_end(&mut bytes));
        read.map_err(|error| invalid(name, &format!("cannot be read: {error}")))?;
    }
    split(&bytes).map_err(|why| invalid(name, why))
}

/// Whether the text is certificates in PEM format, and nothing else.
pub fn is_ca_bundle(text: &str) -> bool {
    text.contains("-----BEGIN") && split(text.as_bytes()).is_ok()
}

fn split(bundle: &[u8]) -> Result<Vec<String>, &'static str> {
    const NONE: &str = "does not contain a certificate in PEM format";
    let one = |block: Result<Pem, _>| {
        let block = block.map_err(|_| NONE)?;
        if block.label.contains("PRIVATE KEY") {
            return Err("contains a private key, which must not be sent to the nodes");
        }
        block.parse_x509().map_err(|_| "contains something that is not a valid certificate")?;
        let lines = block.contents.chunks(48).map(|line| BASE64_STANDARD.encode(line) + "\n");
        let lines: String = lines.collect();
        Ok(format!("-----BEGIN CERTIFICATE-----\n{lines}-----END CERTIFICATE-----\n"))
    };
    let all: Vec<String> = Pem::iter_from_buffer(bundle).map(one).collect::<Result<_, _>>()?;
    if all.is_empty() { Err(NONE) } else { Ok(all) }
}

impl Resource for Authorities {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let record = RemotePath::fixed(BUILT_WITH);
        let (built_with, red_hat) = (
            host.read_text(&record),
            host.find(&RemotePath::fixed("/etc/pki/ca-trust"), Follow::Yes),
        );
        let store = if red_hat?.entry.is_some() { TrustStore::RedHat } else { TrustStore::Debian };
        let (built_with, folder) = (built_with?.1, RemotePath::fixed(store.folder()));

        let mut changes = Changes::default();
        Halt::all(self.0.iter().map(|(name, pem)| {
            let path = folder.join(name).map_err(Halt::Refuse)?;
            changes.own(host, &path, Some(pem.clone()), 0o644)
        }))?;
        let is_dropped = |name: &str| name.starts_with(PREFIX) && !self.0.contains_key(name);
        let present = host.list(&host.find(&folder, Follow::Yes)?)?;
        present.iter().filter(|it| is_dropped(it.path.name())).for_each(|it| changes.remove(it));

        let names = self.0.keys().map(|name| format!("{name}\n"));
        let names = (!self.0.is_empty()).then(|| names.collect::<String>());
        if names != built_with || !changes.is_empty() {
            let after_removal = built_with.iter().flat_map(|names| names.lines()).any(is_dropped);
            changes.push(Action::Trust(RebuildTrust { store, after_removal }), []);
        }
        changes.own(host, &record, names, 0o644)?;
        Ok(changes.decide(match self.0.len() {
            0 => "the site has no certificate authorities of its own",
            _ => "the site's authorities are trusted",
        }))
    }

    fn for_script(&self, host: &View<'_>) -> Result<Decision, Halt> {
        self.decide(host)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_certificates_are_taken() {
        let block = |label| format!("-----BEGIN {label}-----\nAAAA\n-----END {label}-----\n");
        assert!(split(block("EC PRIVATE KEY").as_bytes()).unwrap_err().contains("private key"));
        assert!(
            split(block("CERTIFICATE").as_bytes()).unwrap_err().contains("not a valid certificate")
        );
        assert!(split(b"\x30\x82 DER").is_err() && split(b"").is_err());
    }
}

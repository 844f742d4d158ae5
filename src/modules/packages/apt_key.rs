//! `apt_key` adds a key to those that apt trusts for every repository, or removes one. It edits the
//! keyring itself, so the host needs neither gpg nor `apt-key`.

use crate::host::files::{Follow, Found, RemotePath};
use crate::host::packages::{Downloader, KeyAction, Keyring};
use crate::host::{Action, Halt, View};
use crate::modules::files::{Changes, Parents, Writer};
use crate::modules::{
    Args, Built, Decision, Diff, Module, ModuleKind, Param, Resource, Shown, Type, Work, formats,
};
use crate::sh;

pub const APT_KEY: Module = Module {
    names: &["apt_key"],
    about: "Add or remove a key that apt trusts for every repository",
    params: &[
        Param::optional(&["id"], Type::Line).about(
            "The last 8 or 16 digits of the key's fingerprint, or all of it. If apt has that key, \
             nothing is fetched. Otherwise a source without it is refused.",
        ),
        Param::optional(&["url"], Type::Line).checked(formats::urls).about("Where to fetch it."),
        Param::optional(&["keyserver"], Type::Line).about("A key server to fetch `id` from."),
        Param::optional(&["file"], Type::Path).about("A file on the host that has it."),
        Param::optional(&["data"], Type::Text).about("The key itself."),
        Param::optional(&["keyring"], Type::Path)
            .by_default("`/etc/apt/trusted.gpg`")
            .about("The keyring. On a host without `apt-key`, the default is in `trusted.gpg.d`."),
        Param::optional(&["state"], Type::Choice(&["present", "absent"]))
            .by_default("`present`")
            .about("Whether apt should trust it."),
        Param::optional(&["validate_certs"], Type::Choice(&["yes"]))
            .about("The server's certificate is always checked."),
    ],
    kind: ModuleKind::Packages,
    shown: Shown::all_but(&["url", "keyserver", "id"]),
    build,
};

const MAIN_KEYRING: &str = "/etc/apt/trusted.gpg";
const FOLDER: &str = "/etc/apt/trusted.gpg.d";

enum Source {
    Url(String),
    File(RemotePath),
    Data(Keyring),
}

struct AptKey {
    /// In lower case.
    id: Option<String>,
    written_id: Option<String>,
    source: Option<Source>,
    keyring: Option<RemotePath>,
    present: bool,
}

/// Key servers speak HTTP, by default on a port of their own.
fn lookup_url(server: &str, id: &str) -> String {
    let (scheme, address) = server.split_once("://").unwrap_or(("hkp", server));
    let address = address.trim_end_matches('/');
    let port = if scheme == "hkp" && !address.contains(':') { ":11371" } else { "" };
    let scheme = if scheme.ends_with('s') { "https" } else { "http" };
    format!(
        "{scheme}://{address}{port}/pks/lookup?op=get&options=mr&search=0x{}",
        id.to_uppercase()
    )
}

fn build(args: &Args<'_>) -> Built {
    args.at_most_one(&["url", "keyserver", "file", "data"])?;
    let id =
        args.text("id").filter(|id| !id.is_empty()).map(|id| id.replace(' ', "").to_lowercase());
    let id = id.map(|id| id.strip_prefix("0x").unwrap_or(&id).to_owned());
    let is_id =
        |id: &String| matches!(id.len(), 8 | 16..) && id.chars().all(|c| c.is_ascii_hexdigit());
    if !id.iter().all(is_id) {
        let error = args.error("id", "`id` must be 8, 16 or more hexadecimal digits");
        return Err(error.hint("write it in quotes").into());
    }
    let source = if let Some(server) = args.text("keyserver") {
        args.need("id", Args::text)?;
        Some(Source::Url(lookup_url(server, id.as_deref().unwrap_or_default())))
    } else if let Some(url) = args.string("url") {
        if !super::is_web_address(&url) {
            return Err(args.error("url", "`url` must start with http:// or https://").into());
        }
        Some(Source::Url(url))
    } else if let Some(data) = args.text("data") {
        let invalid = || args.error("data", "`data` is not an OpenPGP public key");
        Some(Source::Data(Keyring::parse(data.as_bytes()).ok_or_else(invalid)?))
    } else {
        args.path("file").map(Source::File)
    };
    if source.is_none() && id.is_none() {
        let error = args.error("id", "this task names no key");
        return Err(error.hint("set `url`, `file`, `data` or `id`").into());
    }
    let present = args.text("state") != Some("absent");
    Work::on_host(AptKey {
        id,
        written_id: args.string("id").filter(|id| !id.is_empty()),
        source,
        keyring: args.path("keyring"),
        present,
    })
}

/// A file that apt reads keys from, which may be missing.
struct Trusted {
    found: Found,
    keys: Vec<Keyring>,
    /// Whether it has something that an edit would lose.
    is_unreadable: bool,
}

impl Trusted {
    fn read(host: &View<'_>, path: &RemotePath) -> Result<Self, Halt> {
        let (found, bytes) = host.read(path)?;
        let bytes = bytes.unwrap_or_default();
        let keys = Keyring::parse(&bytes).map(|keyring| keyring.each()).unwrap_or_default();
        Ok(Self { found, is_unreadable: keys.is_empty() && !bytes.is_empty(), keys })
    }

    fn content(&self, keys: &[&Keyring]) -> Result<Vec<u8>, Halt> {
        let path = &self.found.path;
        if self.is_unreadable {
            return Err(Halt::Fail(format!("{path} is not a keyring in a form that apt reads")));
        }
        let binary: Vec<u8> = keys.iter().flat_map(|key| key.binary()).copied().collect();
        let as_text = Keyring::parse(&binary).filter(|_| path.as_str().ends_with(".asc"));
        Ok(as_text.map_or(binary, |keyring| keyring.as_text().into_bytes()))
    }

    fn write(&self, host: &View<'_>, changes: &mut Changes, content: Vec<u8>) -> Result<(), Halt> {
        // apt checks signatures as its own user.
        let writer =
            if self.found.entry.is_some() { Writer::default() } else { Writer::creating(0o644) };
        let content = crate::host::files::Content::Bytes(content.into());
        writer.put_into(changes, host, &(&self.found.path).into(), content).map(drop)
    }
}

impl AptKey {
    /// Returns the keyrings that count. A new key goes to the first.
    fn keyrings(&self, host: &View<'_>) -> Result<Vec<Trusted>, Halt> {
        if let Some(path) = &self.keyring {
            return Ok(vec![Trusted::read(host, path)?]);
        }
        let has_apt_key = host.query(sh!("command -v apt-key"));
        let listed = host.list(&host.find(&RemotePath::fixed(FOLDER), Follow::Yes)?)?;
        // apt stopped reading the main keyring when it dropped `apt-key`.
        let first = match has_apt_key?.succeeded() {
            true => RemotePath::fixed(MAIN_KEYRING),
            false => RemotePath::fixed("/etc/apt/trusted.gpg.d/enlist.gpg"),
        };
        let is_read = |path: &RemotePath| {
            *path != first && [".gpg", ".asc"].iter().any(|it| path.as_str().ends_with(it))
        };
        let others = listed.iter().map(|found| RemotePath::from(&found.path)).filter(is_read);
        Halt::all([first.clone()].into_iter().chain(others).map(|path| Trusted::read(host, &path)))
    }

    /// Returns `None` in a plan that cannot fetch the key without writing a file.
    fn fetch(&self, host: &View<'_>) -> Result<Option<Keyring>, Halt> {
        match &self.source {
            None => Err(Halt::Fail("apt lacks this key, and the task has no source for it".into())),
            Some(Source::Data(keyring)) => Ok(Some(keyring.clone())),
            Some(Source::File(path)) => {
                let keyring = host.read(path)?.1.and_then(|bytes| Keyring::parse(&bytes));
                keyring.map(Some).ok_or_else(|| Halt::Fail(format!("{path} has no OpenPGP key")))
            }
            Some(Source::Url(url)) if host.round.may_download() => {
                host.download_key(url, Downloader::Apt)?.map(Some).map_err(Halt::Fail)
            }
            Some(Source::Url(url)) => Ok(host.download_key(url, Downloader::Curl)?.ok()),
        }
    }

    fn remove(&self, host: &View<'_>, keyrings: &[Trusted], id: &str) -> Result<Decision, Halt> {
        let mut changes = Changes::default();
        for file in keyrings.iter().filter(|file| file.keys.iter().any(|key| key.has_id(id))) {
            let rest: Vec<&Keyring> = file.keys.iter().filter(|key| !key.has_id(id)).collect();
            if rest.is_empty() && file.found.path.as_str() != MAIN_KEYRING {
                changes.remove(&file.found);
            } else {
                file.write(host, &mut changes, file.content(&rest)?)?;
            }
        }
        Ok(changes.decide("apt does not have this key"))
    }

    /// A key from a URL is written by the action that a plan has for a download, which the plan may
    /// not have seen.
    fn add(
        &self,
        host: &View<'_>,
        file: &Trusted,
        new: Option<&Keyring>,
    ) -> Result<Decision, Halt> {
        let content = new.map(|new| {
            let others = file.keys.iter().filter(|old| !old.is_copy_of(new));
            file.content(&others.chain([new]).collect::<Vec<_>>())
        });
        let (content, mut changes) = (content.transpose()?, Changes::default());
        let path = file.found.path.clone();
        match &self.source {
            Some(Source::Url(url)) => {
                changes.parents(host, &file.found, &Parents::MustExist)?;
                let (replaces, url) = (file.found.entry.is_some(), url.clone());
                let path = path.clone();
                let download =
                    KeyAction::Download { path, replaces, url, sha256: None, examined: content };
                changes.push(Action::Key(download), []);
            }
            _ => file.write(host, &mut changes, content.unwrap_or_default())?,
        }
        let caveat = if new.is_none() && self.id.is_none() { ", unless apt has it" } else { "" };
        let diffs = Vec::from_iter(new.map(|new| Diff::value("key", "absent", new.fingerprints())));
        Ok(Decision {
            summary: format!("add a key to {path}{caveat}"),
            diffs,
            ..changes.decide("")
        })
    }
}

impl Resource for AptKey {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let keyrings = self.keyrings(host)?;
        let is_trusted = |id: &str| {
            let mut keys = keyrings.iter().flat_map(|file| &file.keys);
            keys.any(|key| key.has_id(id) && key.expired().is_none())
        };
        let is_settled = self.id.as_ref().is_some_and(|id| !self.present || is_trusted(id));
        let new = if is_settled { None } else { self.fetch(host)? };
        let own_id = new.as_ref().and_then(|new| new.keys.first()).map(|key| key.id().to_owned());
        let id = self.id.clone().or(own_id);
        let decision = match (&id, &new, keyrings.first()) {
            (Some(id), ..) if !self.present => self.remove(host, &keyrings, id)?,
            (None, ..) if !self.present => {
                return Err(Halt::Fail(
                    "a plan needs curl to fetch this key; give its `id`".into(),
                ));
            }
            (Some(id), ..) if is_trusted(id) => Decision::unchanged("apt has this key"),
            (Some(id), Some(new), _) if !new.has_id(id) => {
                let served = new.fingerprints();
                return Err(Halt::Refuse(format!("the source has the key {served}, and not `id`")));
            }
            (_, Some(new), _) if new.expired().is_some() => {
                return Err(Halt::Fail(format!("the key {} has expired", new.fingerprints())));
            }
            (_, new, Some(file)) => self.add(host, file, new.as_ref())?,
            (.., None) => Decision::default(),
        };
        let id = id.unwrap_or_default().to_uppercase();
        let end = |length: usize| id.get(id.len().saturating_sub(length)..).unwrap_or_default();
        Ok(decision
            .result("id", self.written_id.as_deref().unwrap_or(&id))
            .result("key_id", id.as_str())
            .result("fp", end(16))
            .result("short_id", end(8)))
    }

    /// A download may hang.
    fn looks_ahead(&self) -> bool {
        !matches!(self.source, Some(Source::Url(_)))
    }
}

#[cfg(test)]
mod tests {
    use super::lookup_url;

    #[test]
    fn a_key_server_is_asked_over_http() {
        for (server, start) in [
            ("keys.test", "http://keys.test:11371/"),
            ("hkp://keys.test:80", "http://keys.test:80/"),
            ("hkps://keys.test/", "https://keys.test/"),
        ] {
            let expected = format!("{start}pks/lookup?op=get&options=mr&search=0x12AB34CD");
            assert_eq!(lookup_url(server, "12ab34cd"), expected);
        }
    }
}

//! The queries that reach a repository from the host: for its key, and for apt's verdict on it.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::openpgp::Keyring;
use super::sources::Entry;
use crate::host::files::curl_setting;
use crate::host::{Halt, View, proxy};
use crate::remote::Script;
use crate::secrets::contains_secret;
use crate::sh;

/// How a key is downloaded.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Downloader {
    /// It knows apt's proxies and logins. It needs a temporary file, so a plan must not use it.
    Apt,
    Curl,
}

const CURL: &str = r#"printf %s "$setting" | curl -q -fsSLg -K - --connect-timeout 10 --max-time 60 --max-filesize 1048576"#;

const APT_HELPER: &str = r#"work=$(mktemp -d) || exit; trap 'rm -rf "$work"' EXIT
said=$(/usr/lib/apt/apt-helper -q download-file "$url" "$work/key" 2>&1) || { printf '%s\n' "$said" >&2; exit 1; }
head -c 1048576 "$work/key""#;

/// Runs `apt-get update` for one source, with lists of its own and none of the host's hooks. apt
/// checks signatures as the user `_apt`, and a source may contain a password.
const TRY_SOURCE: &str = r#"work=$(mktemp -d) || exit; trap 'rm -rf "$work"' EXIT; umask 022
mkdir -p "$work/lists/partial" && chmod 755 "$work" || exit
[ -z "$key" ] || { printf %s "$key" | base64 -d >"$work/key.gpg" && options="$options signed-by=$work/key.gpg"; } || exit
umask 077; printf '%s\n' "$kind [$options] $rest" >"$work/one.list"
printf '%s\n' '#clear APT::Update;' "$only_release" 'pkgCacheFile::Generate "false";' \
'Acquire { Retries "0"; http::Timeout "10"; Languages "none"; };' \
"Dir::Etc { sourcelist \"$work/one.list\"; sourceparts \"/dev/null\"; };" \
"Dir::State::lists \"$work/lists\";" 'Dir::Cache { pkgcache ""; srcpkgcache ""; };' >"$work/settings"
umask 022; apt-get -c "$work/settings" -qq update 2>&1"#;

/// As root, rpm writes to its database even for a query, so it is first run as `nobody`.
const IMPORTED_KEYS: &str = r#"keys() { "$@" rpm -q --nodigest --nosignature --qf '\n@%{VERSION}-%{RELEASE}\n%{DESCRIPTION}' gpg-pubkey; }
keys chroot --userspec=65534:65534 / 2>/dev/null || keys"#;

impl View<'_> {
    /// The inner error says why there is no key.
    pub fn download_key(
        &self,
        url: &str,
        with: Downloader,
    ) -> Result<Result<Keyring, String>, Halt> {
        let [curl, helper] = [CURL, APT_HELPER].map(Script::from_code);
        let curl = sh!("setting=", curl_setting("url", url), "\n", curl);
        let helper = sh!("url=", url, "\n", helper);
        let script = match with {
            Downloader::Curl => curl,
            // apt's downloader takes the URL as an argument, which every user can see.
            Downloader::Apt if contains_secret(url) => {
                sh!("if command -v curl >/dev/null; then ", curl, "\nelse ", helper, "\nfi")
            }
            Downloader::Apt => helper,
        };
        let reply = self.query(sh!(proxy::exports(), script))?;
        Ok(match reply.succeeded() {
            true => Keyring::parse(&reply.stdout).ok_or("the download is no OpenPGP key".into()),
            false => Err(format!("cannot download the key: {}", reply.error_text().trim())),
        })
    }

    /// Returns what apt says if it refuses this source, with `key` in place of the source's own.
    /// Such a source would fail every `apt-get update`. One that cannot be reached only causes a
    /// warning, so it passes. This needs temporary files, so a plan must not ask.
    pub fn apt_objection(
        &self,
        entry: &Entry,
        key: Option<&Keyring>,
    ) -> Result<Option<String>, Halt> {
        let rest = format!("{} {} {}", entry.uri, entry.suite, entry.components.join(" "));
        // An unsigned repository need not have a `Release` file.
        let only_release =
            if entry.requires_a_signature() { "#clear Acquire::IndexTargets;" } else { "" };
        let reply = self.query(sh! {
            proxy::exports(), "kind=", entry.kind, " options=", entry.options_text(key.is_none()),
            " rest=", rest, " only_release=", only_release,
            " key=", key.map(|it| BASE64_STANDARD.encode(it.binary())).unwrap_or_default(), "\n",
            Script::from_code(TRY_SOURCE),
        })?;
        let said = reply.text() + reply.error_text();
        Ok((!reply.succeeded()).then(|| said.trim().to_owned()))
    }

    /// Returns each key in the RPM database, with the name of the package that stands for it.
    pub fn imported_keys(&self) -> Result<Vec<(String, Keyring)>, Halt> {
        if !self.packages(super::Format::Rpm)?.knows("gpg-pubkey") {
            return Ok(Vec::new());
        }
        let listing = self.query(Script::from_code(IMPORTED_KEYS))?.text();
        let key = |part: &str| {
            let (version, text) = part.split_once('\n')?;
            Some((format!("gpg-pubkey-{version}"), Keyring::parse(text.as_bytes())?))
        };
        Ok(listing.split("\n@").skip(1).filter_map(key).collect())
    }
}

//! Makes a package manager trust a signing key, or stop trusting it.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use crate::host::files::{RealPath, curl_setting};
use crate::host::journal::Record;
use crate::host::{Effect, Footprint};
use crate::remote::Script;
use crate::secrets::contains_secret;
use crate::sh;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum KeyAction {
    /// The URL is not serialised, since it may contain a password.
    Download {
        path: RealPath,
        replaces: bool,
        #[serde(skip)]
        url: String,
        #[serde(skip)]
        sha256: Option<String>,
        /// The content, if the decision has already downloaded and examined it. A plan has none.
        #[serde(skip)]
        examined: Option<Vec<u8>>,
    },
    Import {
        fingerprint: String,
        #[serde(skip)]
        armoured: String,
    },
    /// Replaces the key that the RPM database has as `package` with a newer copy.
    Renew {
        fingerprint: String,
        package: String,
        #[serde(skip)]
        armoured: String,
    },
    /// `package` is the key's name in the RPM database.
    Erase { package: String },
}

/// apt's own downloader is on every host, and knows apt's proxies. But it takes the URL as an
/// argument, so a URL with a token goes to curl through a pipe if the host has curl. The download
/// is checked, because apt infers a keyring's format from its name, and silently ignores one in the
/// other format or an error page.
const DOWNLOAD: &str = r#"fail() { printf '%s\n' "$1" >&2; exit 1; }
trap 'rm -f "$new" "$new.FAILED"' EXIT; [ ! -e "$new" ] || rm -f "$new"
if [ -n "$setting" ] && command -v curl >/dev/null; then
said=$(printf %s "$setting" | curl -q -fsSLg -K - -o "$new" 2>&1) || fail "$said"
[ -z "$sum" ] || [ "$(sha256sum <"$new")" = "$sum  -" ] || fail 'the download has another checksum'
else said=$(/usr/lib/apt/apt-helper -q download-file "$url" "$new" ${sum:+"SHA256:$sum"} 2>&1) || fail "$said"
fi
if grep -q -e '-----BEGIN PGP PUBLIC KEY BLOCK-----' "$new"; then form=asc
else case $(od -An -N1 -tx1 "$new") in *98|*99|*9a|*c6) form=gpg;; *) fail 'the download is no OpenPGP key';; esac
fi
[ "${path##*.}" = $form ] || fail "apt reads a key in this form only from a file that ends in .$form"
chmod 644 "$new" && mv -f "$new" "$path"
"#;

impl KeyAction {
    /// Returns the action as a plan has it, which is what an operator approves.
    pub fn as_planned(&self) -> Self {
        let mut planned = self.clone();
        if let Self::Download { examined, .. } = &mut planned {
            *examined = None;
        }
        planned
    }
}

/// Writes the key to the temporary file `$key`.
fn stage(armoured: &str) -> Script {
    sh!("key=$(mktemp) || exit; trap 'rm -f \"$key\"' EXIT; printf %s ", armoured, " >\"$key\"")
}

impl Effect for KeyAction {
    fn describe(&self) -> String {
        match self {
            Self::Download { path, .. } => format!("download a key to {path}"),
            Self::Import { fingerprint, .. } => format!("import the key {fingerprint}"),
            Self::Renew { fingerprint, .. } => {
                format!("replace the expired key {fingerprint} with a newer copy")
            }
            Self::Erase { package } => format!("remove the key {package}"),
        }
    }

    fn script(&self) -> Script {
        match self {
            Self::Download { path, examined: Some(content), .. } => sh! {
                "path=", path.as_str(), "\n", path.name_scratch_file(""),
                "trap 'rm -f \"$new\"' EXIT; rm -f \"$new\"; printf %s ", BASE64_STANDARD.encode(content),
                " | base64 -d >\"$new\" && chmod 644 \"$new\" && mv -f \"$new\" \"$path\"",
            },
            Self::Download { path, url, sha256, .. } => {
                let (sum, download) =
                    (sha256.as_deref().unwrap_or_default(), Script::from_code(DOWNLOAD));
                let setting = contains_secret(url).then(|| curl_setting("url", url));
                sh!(
                    "setting=",
                    setting.unwrap_or_default(),
                    " path=",
                    path.as_str(),
                    " url=",
                    url,
                    " sum=",
                    sum,
                    "\n",
                    path.name_scratch_file(""),
                    download
                )
            }
            Self::Import { armoured, .. } => sh!(stage(armoured), " && rpm --import \"$key\""),
            Self::Renew { package, armoured, .. } => sh! {
                stage(armoured), " && rpm --erase --allmatches -- ", package, " && rpm --import \"$key\"",
            },
            Self::Erase { package } => sh!("exec rpm --erase --allmatches -- ", package),
        }
    }

    fn record(&self) -> Option<Record> {
        Some(Record::Key(self.clone()))
    }

    /// The content of a download cannot be predicted.
    fn footprint(&self) -> Footprint {
        if matches!(self, Self::Download { .. }) { Footprint::Service } else { Footprint::Exact }
    }
}

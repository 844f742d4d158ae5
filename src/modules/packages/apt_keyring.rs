//! `apt_keyring` downloads a signing key into a file for a source's `signed-by`.

use crate::host::files::RemotePath;
use crate::host::packages::KeyAction;
use crate::host::{Action, Halt, View};
use crate::modules::files::{Changes, Parents, Wanted};
use crate::modules::formats;
use crate::modules::{
    Args, Built, Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work,
};

pub const APT_KEYRING: Module = Module {
    names: &["apt_keyring"],
    about: "Download a repository's signing key, with no need for curl or gpg",
    params: &[
        Param::required(&["path"], Type::Path).about(
            "The file for `signed-by`: `.asc` for a key in text, `.gpg` for a binary one. A \
             download in the other form, or one that is not a key, fails.",
        ),
        Param::required(&["url"], Type::Line).checked(formats::urls).about(
            "An HTTP or HTTPS address. It shows in the host's process list, so a login is \
             refused: put that in `/etc/apt/auth.conf.d`.",
        ),
        Param::optional(&["sha256"], Type::Line).about(
            "The file's checksum. Without it, a file that exists is kept, unless enlist \
             downloaded it from another `url`.",
        ),
    ],
    kind: ModuleKind::Packages,
    shown: Shown::only(&["path"]),
    build,
};

struct Keyring {
    path: RemotePath,
    url: String,
    sha256: Option<String>,
}

fn build(args: &Args<'_>) -> Built {
    let (path, url) = (args.need("path", Args::path)?, args.need("url", Args::string)?);
    if !path.as_str().ends_with(".asc") && !path.as_str().ends_with(".gpg") {
        let error = args.error("path", "apt does not read a keyring with this name");
        return Err(error
            .hint("end it in .asc for a key in text, or in .gpg for a binary one")
            .into());
    }
    if !super::is_web_address(&url) {
        return Err(args.error("url", "`url` must start with http:// or https://").into());
    }
    if url.split('/').nth(2).is_some_and(|authority| authority.contains('@')) {
        let error =
            args.error("url", "a login in `url` would be visible in the host's process list");
        return Err(error
            .hint("put it in /etc/apt/auth.conf.d, or fetch the key with `get_url`")
            .into());
    }
    let sha256 = args.text("sha256").map(str::to_lowercase);
    if sha256.as_ref().is_some_and(|sum| hex::decode_to_slice(sum, &mut [0; 32]).is_err()) {
        return Err(args.error("sha256", "`sha256` must be 64 hexadecimal digits").into());
    }
    Work::on_host(Keyring { path, url, sha256 })
}

impl Resource for Keyring {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let (found, digest) = host.digest(&self.path)?;
        if found.entry.is_some() && digest.is_none() {
            return Err(Halt::Fail(format!("{} is not a file", self.path)));
        }
        let mut changes = Changes::default();
        let is_wanted = match (&digest, &self.sha256) {
            (None, _) => true,
            (Some(digest), Some(wanted)) => digest != wanted,
            (Some(digest), None) => host.is_from_another_url(&found.path, digest, &self.url)?,
        };
        if is_wanted {
            // apt checks signatures as its own user, which must be able to enter the directory.
            changes.parents(host, &found, &Parents::Create(Wanted::default().with_mode(0o755)))?;
            let (url, sha256) = (self.url.clone(), self.sha256.clone());
            let download =
                KeyAction::Download { path: found.path, replaces: digest.is_some(), url, sha256 };
            changes.push(Action::Key(download), []);
        }
        Ok(changes.decide(format!("{} already exists", self.path)))
    }

    fn for_script(&self, host: &View<'_>) -> Result<Decision, Halt> {
        self.decide(host)
    }
}

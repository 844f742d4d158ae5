//! A keyring of apt that is kept in step with a URL.

use super::renewal;
use crate::host::files::{Found, Kind, RemotePath, sha256};
use crate::host::packages::{Downloader, KeyAction, Keyring};
use crate::host::{Action, Halt, View};
use crate::modules::files::{Changes, Parents, Wanted};
use crate::modules::{Args, Diff};
use crate::source::InputError;

#[derive(Clone)]
pub struct KeyFile {
    pub path: RemotePath,
    pub url: String,
}

impl KeyFile {
    /// Reads the two parameters with these names.
    pub fn from_args(args: &Args<'_>, path_name: &str, url_name: &str) -> Result<Self, InputError> {
        let (path, url) = (args.need(path_name, Args::path)?, args.need(url_name, Args::string)?);
        if !path.as_str().ends_with(".asc") && !path.as_str().ends_with(".gpg") {
            let error = args.error(path_name, "apt does not read a keyring with this name");
            return Err(error.hint("end it in .asc for a key in text, or in .gpg for a binary one"));
        }
        Self::check_url(args, url_name, &url)?;
        Ok(Self { path, url })
    }

    pub fn check_url(args: &Args<'_>, url_name: &str, url: &str) -> Result<(), InputError> {
        if !super::is_web_address(url) {
            let message = format!("`{url_name}` must start with http:// or https://");
            return Err(args.error(url_name, message));
        }
        if url.split('/').nth(2).is_some_and(|authority| authority.contains('@')) {
            let message =
                format!("a login in `{url_name}` would be visible in the host's process list");
            return Err(args
                .error(url_name, message)
                .hint("put it in /etc/apt/auth.conf.d, or fetch the key with `get_url`"));
        }
        Ok(())
    }

    /// Adds the download if the file is missing, came from another URL, or has expired. Returns the
    /// keyring that will be in the file, which may still be expired. Only an apply downloads, so a
    /// plan may get `None`.
    pub fn update(&self, host: &View<'_>, changes: &mut Changes) -> Result<Option<Keyring>, Halt> {
        let (found, bytes) = host.read(&self.path)?;
        let held = bytes.as_deref().and_then(Keyring::parse);
        let has_new_url = match &bytes {
            Some(bytes) => {
                let digest = sha256(bytes);
                host.is_from_another_url(&found.path, &digest, &self.url)?
            }
            None => false,
        };
        let expiry = held.as_ref().and_then(renewal::expiry);
        let is_missing = bytes.is_none_or(|bytes| bytes.is_empty());
        if !is_missing && !has_new_url && expiry.is_none() {
            return Ok(held);
        }
        // Whoever sets another URL chooses its key, as on a new host.
        let pinned = held.as_ref().filter(|_| !has_new_url);
        let fetched = host.round.may_download().then(|| self.fetch(host, pinned)).transpose()?;
        let examined = fetched.as_ref().map(|keyring| self.content(keyring));
        let change = match (&held, &fetched) {
            (Some(old), Some(new)) if !new.is_copy_of(old) => {
                Some((old.fingerprints(), format!("{}, from the new URL", new.fingerprints())))
            }
            _ if has_new_url => None,
            _ => expiry.map(|it| (it, "a newer copy with the same fingerprint".to_owned())),
        };
        let diff = change.map(|(before, after)| Diff::value(self.path.as_str(), before, after));
        let download = self.action(host, changes, found, None, examined)?;
        changes.push(download, diff);
        Ok(fetched)
    }

    fn fetch(&self, host: &View<'_>, pinned: Option<&Keyring>) -> Result<Keyring, Halt> {
        let expiry = pinned.and_then(renewal::expiry).map(|it| format!("{}: {it}", self.path));
        let served = host.download_key(&self.url, Downloader::Apt)?.map_err(|why| {
            Halt::Fail(expiry.iter().cloned().chain([why]).collect::<Vec<_>>().join("; "))
        })?;
        if let (Some(held), Some(expiry)) = (pinned, expiry)
            && !served.is_copy_of(held)
        {
            return Err(Halt::Refuse(format!(
                "{expiry}, and its URL now serves a key with another fingerprint, {}. Ask the \
                 repository's owner whether that is theirs; to trust it, delete the file",
                served.fingerprints()
            )));
        }
        if served.expired().is_none() {
            return Ok(served);
        }
        Ok(renewal::from_a_later_version(host, &self.url, Downloader::Apt, &served)?
            .unwrap_or(served))
    }

    /// apt infers a keyring's form from its name, and silently ignores one in the other form.
    fn content(&self, keyring: &Keyring) -> Vec<u8> {
        match self.path.as_str().ends_with(".asc") {
            true => keyring.as_text().into_bytes(),
            false => keyring.binary().to_vec(),
        }
    }

    /// Adds a download with no other check than `sha256`, if there is one.
    pub fn download(
        &self,
        host: &View<'_>,
        changes: &mut Changes,
        sha256: Option<&str>,
    ) -> Result<(), Halt> {
        let (found, digest) = host.digest(&self.path)?;
        if digest.is_some() && digest.as_deref() == sha256 {
            return Ok(());
        }
        let download = self.action(host, changes, found, sha256.map(str::to_owned), None)?;
        changes.push(download, []);
        Ok(())
    }

    /// Returns the download, and adds the directories that it needs.
    fn action(
        &self,
        host: &View<'_>,
        changes: &mut Changes,
        found: Found,
        sha256: Option<String>,
        examined: Option<Vec<u8>>,
    ) -> Result<Action, Halt> {
        if found.kind().is_some_and(|kind| *kind != Kind::File) {
            return Err(Halt::Fail(format!("{} is not a file", self.path)));
        }
        // apt checks signatures as its own user, which must be able to enter the directory.
        changes.parents(host, &found, &Parents::Create(Wanted::default().with_mode(0o755)))?;
        let (replaces, url) = (found.entry.is_some(), self.url.clone());
        Ok(Action::Key(KeyAction::Download { path: found.path, replaces, url, sha256, examined }))
    }
}

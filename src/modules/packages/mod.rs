//! Packages, and their repositories and signing keys.

mod apt_key;
mod apt_keyring;
mod apt_repository;
mod apt_source;
mod deb822_repository;
mod debconf;
mod decide;
mod dpkg_selections;
mod exclude;
mod from_url;
pub(crate) mod ini;
mod key_file;
mod maintenance;
mod package;
pub(crate) mod renewal;
mod rpm_key;
mod rpm_renewal;
mod runtime_hold;
#[cfg(test)]
mod tests;
mod yum_repository;
mod yum_rivals;

pub use apt_key::APT_KEY;
pub use apt_keyring::APT_KEYRING;
pub use apt_repository::APT_REPOSITORY;
pub use apt_source::APT_SOURCE;
pub use deb822_repository::DEB822_REPOSITORY;
pub use debconf::DEBCONF;
pub use dpkg_selections::DPKG_SELECTIONS;
pub use package::{APT, DNF, PACKAGE};
pub use rpm_key::RPM_KEY;
pub use runtime_hold::RUNTIME_HOLD;
pub use yum_repository::YUM_REPOSITORY;

use crate::host::files::RemotePath;
use crate::host::{Halt, View};
use crate::modules::Args;
use crate::modules::files::{Changes, Sensitivity, Writer};

/// Whether a repository's entry contains a secret. apt and dnf read these files as root.
fn is_secret(args: &Args<'_>, entry: &str) -> bool {
    Sensitivity::of(args.renderer).adds_private_content("", None, Some(entry.as_bytes()))
}

/// Writes back an edit of someone else's repository file. That was read leniently, so this fails if
/// it is not UTF-8, where the edit would change other bytes too.
fn rewrite(
    host: &View<'_>,
    changes: &mut Changes,
    path: &RemotePath,
    text: String,
) -> Result<(), Halt> {
    host.read_text(path)?;
    Writer::default().put_into(changes, host, path, text.into()).map(drop)
}

fn is_web_address(text: &str) -> bool {
    text.starts_with("http://") || text.starts_with("https://")
}

/// A package manager ignores a file that is in a subfolder, or that has unusual characters in its
/// name.
fn file_in(folder: &RemotePath, stem: &str, extension: &str) -> Result<RemotePath, String> {
    if stem.is_empty() || !stem.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:".contains(c)) {
        return Err(format!(
            "`{stem}` is not a valid file name here; use letters, digits, `-`, `_` and `.`"
        ));
    }
    folder.join(&format!("{stem}.{extension}"))
}

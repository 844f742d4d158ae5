//! Packages, and their repositories and signing keys.

mod apt_keyring;
mod apt_repository;
mod decide;
mod exclude;
mod ini;
mod package;
mod rpm_key;
#[cfg(test)]
mod tests;
mod yum_repository;

pub use apt_keyring::APT_KEYRING;
pub use apt_repository::APT_REPOSITORY;
pub use package::{APT, DNF, PACKAGE};
pub use rpm_key::RPM_KEY;
pub use yum_repository::YUM_REPOSITORY;

use crate::host::files::RemotePath;
use crate::modules::Args;
use crate::modules::files::Sensitivity;

/// Whether a repository's entry contains a secret. apt and dnf read these files as root.
fn is_secret(args: &Args<'_>, entry: &str) -> bool {
    Sensitivity::of(args.renderer).adds_private_content("", None, Some(entry.as_bytes()))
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

//! Finds a newer copy of a key that has expired.
//!
//! An owner extends a key without changing its fingerprint, so such a copy trusts no one new.

use crate::host::packages::{Downloader, Keyring};
use crate::host::{Halt, View};

/// How many later minor versions are asked. Kubernetes has three a year, and its key is extended by
/// about two years at a time.
const LATER_VERSIONS: u32 = 8;

/// Returns the URL with each later minor version in place of its own. pkgs.k8s.io signs all
/// versions with one key, and does not update the copies of those that have ended.
fn later_urls(url: &str) -> Vec<String> {
    let version = |part: &str| {
        let (major, minor) = part.strip_prefix('v')?.split_once('.')?;
        Some((major.parse::<u32>().ok()?, minor.parse::<u16>().ok()?))
    };
    let mut path = url.split('/').skip(3);
    let Some((major, minor)) = path.find_map(version) else { return Vec::new() };
    let later = (1..=LATER_VERSIONS).map(|step| format!("/v{major}.{}/", u32::from(minor) + step));
    later.map(|later| url.replacen(&format!("/v{major}.{minor}/"), &later, 1)).collect()
}

/// Looks for a valid copy of `expired`, which is what `url` itself serves.
pub fn from_a_later_version(
    host: &View<'_>,
    url: &str,
    downloader: Downloader,
    expired: &Keyring,
) -> Result<Option<Keyring>, Halt> {
    let copies = Halt::all(later_urls(url).iter().map(|url| host.download_key(url, downloader)))?;
    let is_renewal = |copy: &Keyring| copy.is_copy_of(expired) && copy.expired().is_none();
    Ok(copies.into_iter().flatten().rfind(is_renewal))
}

/// Says which key expired and when, or returns `None` if the keyring is still valid.
pub fn expiry(keyring: &Keyring) -> Option<String> {
    let day = keyring.expired()?.strftime("%F");
    Some(format!("the key {} expired on {day}", keyring.fingerprints()))
}

/// Explains an expired key for which no newer copy was found.
pub fn no_newer_copy(keyring: &Keyring) -> Option<String> {
    Some(format!(
        "{}, and its URL has no newer copy. Signatures stay checked. Once the key's owner has \
         extended it, run this again, or set the key's URL to a place that has the extended key",
        expiry(keyring)?
    ))
}

#[cfg(test)]
mod tests {
    use super::later_urls;

    #[test]
    fn only_a_version_in_the_path_leads_to_other_urls() {
        let later = later_urls("https://k.test/core:/stable:/v1.29/deb/Release.key");
        assert_eq!(later[0], "https://k.test/core:/stable:/v1.30/deb/Release.key");
        assert_eq!(later[7], "https://k.test/core:/stable:/v1.37/deb/Release.key");
        assert_eq!(later_urls("https://v1.29/linux/gpg"), [""; 0]);
    }
}

//! Replaces an expired key in the RPM database with a newer copy.
//!
//! dnf imports a repository's key only if rpm has none with that fingerprint, and `rpm --import`
//! before rpm 6 does no more. So an expired copy stays for ever.

use super::renewal;
use crate::host::packages::{Downloader, KeyAction, Keyring};
use crate::host::{Action, Halt, View};
use crate::modules::Decision;

/// Returns the action that replaces rpm's copy of a key in `newer`, if that copy has expired.
pub fn replacement(imported: &[(String, Keyring)], newer: &Keyring) -> Option<KeyAction> {
    let mut valid = newer.keys.iter().filter(|key| !key.has_expired());
    valid.find_map(|key| {
        let (package, _) = imported
            .iter()
            .find(|(_, held)| held.find(&key.fingerprint).is_some_and(|held| held.has_expired()))?;
        Some(KeyAction::Renew {
            fingerprint: key.fingerprint.clone(),
            package: package.clone(),
            armoured: newer.armoured()?,
        })
    })
}

/// Makes sure that dnf will find a valid copy of the key at `url`, if there is one to be had.
/// `is_new_url` says that the repository named another key until now.
pub fn decide(host: &View<'_>, url: &str, is_new_url: bool) -> Result<Decision, Halt> {
    let (imported, served) = (host.imported_keys(), host.download_key(url, Downloader::Curl));
    // dnf may reach the key with a proxy or a certificate of its own, and reports it if it cannot.
    let (imported, Ok(served)) = (imported?, served?) else { return Ok(Decision::default()) };
    let each = served.split().map(|served| {
        let copies = || imported.iter().map(|(_, held)| held).filter(|it| served.is_copy_of(it));
        if copies().any(|held| held.expired().is_none()) {
            return Ok(Decision::default());
        }
        if copies().next().is_none() && !is_new_url {
            refuse_a_successor(&imported, &served)?;
        }
        let action = match renewal::no_newer_copy(&served) {
            None => replacement(&imported, &served),
            Some(why) => match renewal::from_a_later_version(host, url, Downloader::Curl, &served)?
            {
                Some(newer) => replacement(&imported, &newer).or_else(|| import(&newer)),
                // rpm before 4.18 ignores the date, so the install may work.
                None => return Ok(Decision::default().warn(why)),
            },
        };
        let action = action.map(Action::Key);
        Ok(action.map_or_else(Decision::default, |it| Decision::change(it.describe(), vec![it])))
    });
    Ok(Halt::all(each)?.into_iter().fold(Decision::default(), Decision::and))
}

fn import(keyring: &Keyring) -> Option<KeyAction> {
    let fingerprint = keyring.keys.first()?.fingerprint.clone();
    Some(KeyAction::Import { fingerprint, armoured: keyring.armoured()? })
}

/// rpm does not record which repository a key is for, so only the name links the two keys. dnf
/// would import the new one without asking.
fn refuse_a_successor(imported: &[(String, Keyring)], served: &Keyring) -> Result<(), Halt> {
    let has_its_name = |held: &Keyring| {
        held.keys.iter().any(|old| served.keys.iter().any(|it| it.name == old.name))
    };
    let mut namesakes = imported.iter().filter(|(_, held)| has_its_name(held));
    match namesakes.find_map(|(package, held)| Some((package, renewal::expiry(held)?))) {
        None => Ok(()),
        Some((package, expiry)) => Err(Halt::Refuse(format!(
            "{expiry}, and its URL now serves a key with another fingerprint, {}. Ask the \
             repository's owner whether that is theirs; to trust it, run `rpm --erase {package}`",
            served.fingerprints()
        ))),
    }
}

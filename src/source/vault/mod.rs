//! Decrypts whole files and `!vault` values that Ansible Vault has encrypted.
//!
//! Any file that is read may turn out to be vaulted, so the passwords are global to the process.

mod envelope;
mod password;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use self::envelope::Envelope;
pub use self::password::Password;
use super::InputError;

pub const MARK: &str = "$ANSIBLE_VAULT";

type Opened = Result<Arc<[u8]>, InputError>;

static PASSWORDS: OnceLock<Vec<Password>> = OnceLock::new();
/// A cache, since deriving a key is slow by design and every host reads the same values.
static OPENED: Mutex<BTreeMap<String, Opened>> = Mutex::new(BTreeMap::new());

/// Only the first call that succeeds asks for the passwords.
pub fn unlock(
    passwords: impl FnOnce() -> Result<Vec<Password>, InputError>,
) -> Result<(), InputError> {
    if PASSWORDS.get().is_none() {
        let passwords = passwords()?;
        PASSWORDS.get_or_init(|| passwords);
    }
    Ok(())
}

/// Returns the first password that has decrypted something.
pub fn password_in_use() -> Option<&'static [u8]> {
    PASSWORDS.get()?.iter().find(|password| password.is_used())?.bytes().ok()
}

/// Each password is fetched only when the iterator reaches it.
pub fn passwords() -> impl Iterator<Item = &'static [u8]> {
    let all = PASSWORDS.get().into_iter().flatten().filter_map(|password| password.bytes().ok());
    password_in_use().into_iter().chain(all)
}

pub fn is_vaulted(content: impl AsRef<[u8]>) -> bool {
    content.as_ref().starts_with(MARK.as_bytes())
}

pub fn open(encrypted: &str) -> Opened {
    let mut opened = OPENED.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(known) = opened.get(encrypted) {
        return known.clone();
    }
    let content = open_with(encrypted, PASSWORDS.get().map_or(&[], Vec::as_slice));
    opened.insert(encrypted.to_owned(), content.clone());
    content
}

pub fn open_text(encrypted: &str) -> Result<String, InputError> {
    String::from_utf8(open(encrypted)?.to_vec()).map_err(|_| {
        InputError::new("this vaulted value is not UTF-8 text").hint("encrypt it as Base64")
    })
}

/// Whether the error is a failure to decrypt, which reveals nothing about the content.
pub fn is_refusal(error: &InputError) -> bool {
    let opened = OPENED.lock().unwrap_or_else(PoisonError::into_inner);
    opened.values().any(|it| it.as_ref().is_err_and(|refusal| refusal.message == error.message))
}

/// As in Ansible, a label only says which password to try first.
fn open_with(encrypted: &str, passwords: &[Password]) -> Opened {
    let envelope = Envelope::parse(encrypted).map_err(|why| {
        InputError::new(format!("this is not valid Ansible Vault data: {why}"))
            .hint("restore it, or encrypt it again with `ansible-vault`")
    })?;
    let mut in_order: Vec<&Password> = passwords.iter().collect();
    in_order.sort_by_key(|password| password.label() != envelope.label);
    let mut unread = None;
    for password in in_order {
        match password.bytes().map(|password| envelope.open(password)) {
            Ok(Some(content)) => {
                password.note_use();
                return Ok(content.into());
            }
            Ok(None) => {}
            Err(error) => unread = unread.or(Some(error)),
        }
    }
    let id = envelope.label.map(|label| format!(" with the id `{}`", label.escape_debug()));
    let problem = match passwords {
        [] => "no vault password was given",
        _ => "either the vault password is wrong or the data was modified",
    };
    Err(unread.unwrap_or_else(|| {
        InputError::new(format!("this is vaulted{}, and {problem}", id.unwrap_or_default()))
            .hint("pass its password with --ask-vault-pass, --vault-password-file or --vault-id")
    }))
}

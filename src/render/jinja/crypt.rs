//! The SHA-crypt password hashes of `/etc/shadow`, with the default rounds of Ansible's passlib.

use std::cell::RefCell;
use std::collections::HashMap;

use sha2::{Digest, Sha256, Sha512};

use super::twister::Twister;

pub const SALT_BYTES: usize = 16;
const ALPHABET: &[u8; 64] = b"./0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
/// A hash with this many rounds does not state them.
const IMPLIED_ROUNDS: usize = 5000;
const MAX_ROUNDS: usize = 1_000_000;
const MAX_PASSWORD_BYTES: usize = 1024;

thread_local! {
    /// A hash is slow by design, and a task is rendered several times.
    static KNOWN: RefCell<HashMap<[String; 2], String>> = RefCell::default();
}

pub fn salt(twister: &mut Twister, size: usize) -> String {
    (0..size).map(|_| char::from(ALPHABET[twister.below(64) as usize])).collect()
}

/// An error quotes none of the arguments.
pub fn hash(
    scheme: &str,
    password: &str,
    salt: &str,
    rounds: Option<usize>,
) -> Result<String, String> {
    let (id, usual_rounds) = match scheme.trim_end_matches("_crypt") {
        "sha512" => (6, 656_000),
        "sha256" => (5, 535_000),
        _ => return Err("the hash type must be sha512 or sha256".into()),
    };
    let rounds = rounds.unwrap_or(usual_rounds);
    if !(1000..=MAX_ROUNDS).contains(&rounds) {
        return Err(format!("`rounds` must be from 1000 to {MAX_ROUNDS}"));
    }
    if salt.len() > SALT_BYTES || !salt.bytes().all(|byte| ALPHABET.contains(&byte)) {
        return Err(format!("a salt has at most {SALT_BYTES} letters, digits, dots and slashes"));
    }
    if password.len() > MAX_PASSWORD_BYTES {
        return Err(format!("a password has at most {MAX_PASSWORD_BYTES} bytes"));
    }
    let stated = if rounds == IMPLIED_ROUNDS { String::new() } else { format!("rounds={rounds}$") };
    let setting = format!("${id}${stated}{salt}$");
    let compute = || {
        let stretch = if id == 6 { stretch::<Sha512> } else { stretch::<Sha256> };
        setting.clone() + &encode(&stretch(password.as_bytes(), salt.as_bytes(), rounds))
    };
    let key = [setting.clone(), password.to_owned()];
    Ok(KNOWN.with_borrow_mut(|known| known.entry(key).or_insert_with(compute).clone()))
}

fn stretch<D: Digest>(password: &[u8], salt: &[u8], rounds: usize) -> Vec<u8> {
    let digest = |parts: &[&[u8]]| {
        parts.iter().fold(D::new(), |sum, part| sum.chain_update(part)).finalize().to_vec()
    };
    let cycled = |bytes: &[u8], length| Vec::from_iter(bytes.iter().copied().cycle().take(length));
    let alternate = digest(&[password, salt, password]);
    let filler = cycled(&alternate, password.len());
    let mut parts = vec![password, salt, &filler];
    for bit in 0..usize::BITS - password.len().leading_zeros() {
        parts.push(if (password.len() >> bit) & 1 == 1 { &alternate } else { password });
    }
    let mut last = digest(&parts);
    let password = cycled(&digest(&vec![password; password.len()]), password.len());
    let salt = cycled(&digest(&vec![salt; 16 + usize::from(last[0])]), salt.len());
    for round in 0..rounds {
        let (first, end) = if round % 2 == 1 { (&password, &last) } else { (&last, &password) };
        let salt: &[u8] = if round % 3 == 0 { &[] } else { &salt };
        let middle: &[u8] = if round % 7 == 0 { &[] } else { &password };
        last = digest(&[first, salt, middle, end]);
    }
    last
}

/// The format takes a byte from each third of the digest at a time, in an order that rotates.
fn encode(digest: &[u8]) -> String {
    let third = digest.len() / 3;
    let groups = (0..third).map(|at| {
        let mut bytes = [0, 1, 2].map(|part| digest[at + part * third]);
        if digest.len() == 64 {
            bytes.rotate_left(at % 3)
        } else {
            bytes.rotate_right(at % 3)
        }
        bytes.to_vec()
    });
    let rest = digest[3 * third..].iter().rev().copied().collect();
    let letters = |bytes: Vec<u8>| {
        let number = bytes.iter().fold(0, |number, byte| (number << 8) | usize::from(*byte));
        (0..=bytes.len()).map(move |at| char::from(ALPHABET[(number >> (6 * at)) & 63]))
    };
    groups.chain([rest]).flat_map(letters).collect()
}

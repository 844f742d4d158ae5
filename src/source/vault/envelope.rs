//! Ansible Vault's format 1.1, and format 1.2, which adds a label.
//!
//! The header is followed by three hex-encoded lines, which are then hex-encoded again as a whole.
//! They are a salt, an HMAC-SHA256 of the ciphertext, and the ciphertext, which is AES-256-CTR over
//! the padded content.

use aes::Aes256;
use ctr::Ctr128BE;
use ctr::cipher::{KeyIvInit, StreamCipher};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use super::MARK;

const ROUNDS: u32 = 10_000;

pub struct Envelope<'a> {
    pub label: Option<&'a str>,
    salt: Vec<u8>,
    signature: Vec<u8>,
    ciphertext: Vec<u8>,
}

impl<'a> Envelope<'a> {
    pub fn parse(encrypted: &'a str) -> Result<Self, &'static str> {
        const DAMAGED: &str = "its hexadecimal data is truncated or corrupt";
        let encrypted = encrypted.trim_start();
        let (header, body) = encrypted
            .split_once(['\n', '\r'])
            .or(encrypted.split_once(' '))
            .unwrap_or((encrypted, ""));
        let label = match header.split(';').map(str::trim).collect::<Vec<_>>()[..] {
            [MARK, "1.1" | "1.2", "AES256"] => None,
            [MARK, "1.1" | "1.2", "AES256", label] => Some(label),
            _ => return Err("its header is not that of version 1.1 or 1.2 with AES256"),
        };
        let lines = hex::decode(body.split_whitespace().collect::<String>()).or(Err(DAMAGED))?;
        let mut lines = lines.splitn(3, |byte| *byte == b'\n').map(hex::decode);
        let mut line = || lines.next().and_then(Result::ok).ok_or(DAMAGED);
        Ok(Self { label, salt: line()?, signature: line()?, ciphertext: line()? })
    }

    /// Returns `None` if the password is wrong.
    pub fn open(&self, password: &[u8]) -> Option<Vec<u8>> {
        let mut keys = [0; 80];
        pbkdf2::pbkdf2_hmac::<Sha256>(password, &self.salt, ROUNDS, &mut keys);
        let (cipher_key, signing_key, counter) = (&keys[..32], &keys[32..64], &keys[64..]);
        let signer = Hmac::<Sha256>::new_from_slice(signing_key).ok()?;
        signer.chain_update(&self.ciphertext).verify_slice(&self.signature).ok()?;
        let mut content = self.ciphertext.clone();
        let mut cipher = Ctr128BE::<Aes256>::new_from_slices(cipher_key, counter).ok()?;
        cipher.try_apply_keystream(&mut content).ok()?;
        let padding = usize::from(*content.last()?);
        content.truncate(content.len().checked_sub(padding)?);
        Some(content)
    }
}

#[cfg(test)]
mod fuzz {
    use proptest::prelude::*;

    use super::*;
    use crate::fuzz::{check, edits};

    #[test]
    fn an_envelope_gives_its_parts_however_it_is_wrapped_and_damage_is_no_panic() {
        let ends = prop::sample::select(vec!["\n", "\r\n", "\n    ", " "]);
        let inputs = (any::<[[u8; 9]; 3]>(), 1..90_usize, ends, edits());
        check(500, inputs, |(parts, width, end, edits)| {
            let lines = parts.map(hex::encode).join("\n");
            let encrypted = |lines: &[u8]| {
                let digits = hex::encode(lines).into_bytes();
                let body = digits.chunks(width).collect::<Vec<_>>().join(end.as_bytes());
                [format!("{MARK};1.2;AES256;prod{end}").into_bytes(), body].concat()
            };
            let whole = encrypted(lines.as_bytes());
            let read = Envelope::parse(str::from_utf8(&whole)?).map_err(TestCaseError::fail)?;
            prop_assert_eq!(read.label, Some("prod"));
            prop_assert_eq!([read.salt, read.signature, read.ciphertext], parts.map(Vec::from));
            let inside = encrypted(&edits.apply(lines.as_bytes(), lines.as_bytes()));
            for damaged in [edits.apply(&whole, &whole), inside] {
                let _ = Envelope::parse(&String::from_utf8_lossy(&damaged));
            }
            Ok(())
        });
    }
}

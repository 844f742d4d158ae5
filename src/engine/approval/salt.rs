//! The digests of a saved plan. They must not let whoever reads the plan try passwords quickly.

use serde::{Deserialize, Serialize};

use crate::host::files::sha256;

/// This is no more than Ansible Vault takes, since a plan may have a digest for each of hundreds of files.
const ROUNDS: u32 = 10_000;
const SLOW: &str = "pbkdf2:";

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Salt {
    public: String,
    /// It is derived from the secrets that an apply needs anyway, and is never stored.
    #[serde(skip)]
    key: String,
}

impl Salt {
    pub fn random() -> Self {
        Self { public: crate::remote::random_word(24), key: String::new() }
    }

    /// There is a digest for each action on each host, so those must be fast. With a key, only one
    /// who has all of these secrets can compute them.
    pub fn with_key<T: AsRef<[u8]>>(&self, secrets: &[T]) -> Self {
        let joined: String = secrets.iter().map(|secret| sha256(secret.as_ref())).collect();
        Self { public: self.public.clone(), key: self.stretch("key", joined.as_bytes()) }
    }

    pub fn digest<T: AsRef<[u8]>>(&self, parts: impl IntoIterator<Item = T>) -> String {
        let parts: String = parts.into_iter().map(|part| sha256(part.as_ref())).collect();
        sha256([&*self.public, &self.key, &parts].concat().as_bytes())
    }

    /// This is for an input that may be little more than a password.
    pub fn slow_digest<T: AsRef<[u8]>>(&self, parts: impl IntoIterator<Item = T>) -> String {
        SLOW.to_owned() + &self.stretch("input", self.digest(parts).as_bytes())
    }

    /// Whether a stored digest of either kind is that of these parts.
    pub fn matches<T: AsRef<[u8]>>(
        &self,
        stored: &str,
        parts: impl IntoIterator<Item = T>,
    ) -> bool {
        stored
            == if stored.starts_with(SLOW) { self.slow_digest(parts) } else { self.digest(parts) }
    }

    fn stretch(&self, purpose: &str, secret: &[u8]) -> String {
        let (salt, mut key) = (format!("{purpose}:{}", self.public), [0; 32]);
        pbkdf2::pbkdf2_hmac::<sha2::Sha256>(secret, salt.as_bytes(), ROUNDS, &mut key);
        hex::encode(key)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_salt_does_not_give_the_digests_that_were_made_with_its_key() {
        let keyed = Salt::random().with_key(&["sesame"]);
        let stored: Salt = serde_json::from_value(serde_json::json!(keyed)).unwrap();
        assert_ne!(stored.digest(["a"]), keyed.digest(["a"]));
        assert_eq!(stored.with_key(&["sesame"]).digest(["a"]), keyed.digest(["a"]));
        let slow = stored.slow_digest(["a"]);
        assert!(stored.matches(&slow, ["a"]) && !stored.matches(&slow, ["b"]));
    }
}

//! Explains why a package manager rejects a repository, which each says in words of its own.

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Rejection {
    V3Signature,
    ExpiredKey,
    UnknownKey,
    Sha1,
    ConflictingEntries,
    RepeatedId,
}

/// The words are those of gpgv, Sequoia, apt and dnf 5.
const SIGNS: [(Rejection, &[&str]); 6] = [
    (Rejection::V3Signature, &["Signature Packet v3"]),
    (Rejection::ExpiredKey, &["EXPKEYSIG", "key is not live", "certificate is not alive"]),
    (Rejection::Sha1, &["SHA1 is not considered secure", "SHA1 not available"]),
    (Rejection::UnknownKey, &["NO_PUBKEY", "Missing key"]),
    (Rejection::ConflictingEntries, &["Conflicting values set for option"]),
    (Rejection::RepeatedId, &["Id is present more than once"]),
];

impl Rejection {
    pub fn shown_by(output: &str) -> Option<Self> {
        let is_shown = |signs: &[&str]| signs.iter().any(|sign| output.contains(sign));
        SIGNS.iter().find(|(_, signs)| is_shown(signs)).map(|(rejection, _)| *rejection)
    }

    pub fn reason(self) -> &'static str {
        match self {
            Self::V3Signature => {
                "the repository has a v3 signature, an old OpenPGP format that Debian 13's apt \
                 refuses since 2026-02-01. No key helps, since its owner has to sign it again. \
                 Until then, use a mirror that you sign yourself"
            }
            Self::ExpiredKey => {
                "the repository's signing key has expired. Its owner can extend it, so look for a \
                 newer copy with the same fingerprint"
            }
            Self::UnknownKey => "the repository is signed by a key that is not in its keyring",
            Self::Sha1 => {
                "the repository's key or signature relies on SHA-1, which this host refuses. Its \
                 owner has to renew it"
            }
            Self::ConflictingEntries => {
                "apt lists a repository twice, with different keyrings or options; remove one of \
                 the entries"
            }
            Self::RepeatedId => {
                "two files in /etc/yum.repos.d have a repository with the same id; remove one of them"
            }
        }
    }
}

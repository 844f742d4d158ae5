//! Computes the digest of a host's file with the algorithm that a task names.

use sha2::Digest;

use super::{Found, RemotePath};
use crate::host::{Halt, View};
use crate::remote::Script;
use crate::sh;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Algorithm {
    Sha1,
    Sha256,
    Sha512,
}

impl Algorithm {
    pub const NAMES: &'static [&'static str] = &["sha1", "sha256", "sha512"];

    pub fn named(name: &str) -> Option<Self> {
        [Self::Sha1, Self::Sha256, Self::Sha512].into_iter().find(|it| it.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Sha1 => "sha1",
            Self::Sha256 => "sha256",
            Self::Sha512 => "sha512",
        }
    }

    pub fn digest(self, bytes: &[u8]) -> String {
        match self {
            Self::Sha1 => hex::encode(sha1::Sha1::digest(bytes)),
            Self::Sha256 => super::sha256(bytes),
            Self::Sha512 => hex::encode(sha2::Sha512::digest(bytes)),
        }
    }

    pub(super) fn program(self) -> Script {
        sh!(self.name(), "sum")
    }
}

#[derive(Debug, Clone)]
pub struct Checksum {
    pub algorithm: Algorithm,
    pub digest: String,
}

impl Checksum {
    /// Parses an algorithm and a digest, such as `sha256:…`.
    pub fn parse(text: &str) -> Option<Self> {
        let (name, digest) = text.split_once(':')?;
        let algorithm = Algorithm::named(name)?;
        let digest = hex::encode(hex::decode(digest.trim()).ok()?);
        (digest.len() == algorithm.digest(&[]).len()).then_some(Self { algorithm, digest })
    }
}

impl View<'_> {
    /// Returns the checksum of a regular file.
    pub fn checksum(&self, file: &Found, algorithm: Algorithm) -> Result<String, Halt> {
        /// A file up to this size is fetched, since later tasks can share its content and a
        /// prediction can supply it.
        const FETCHED_BYTES: u64 = 64 << 10;
        let path = RemotePath::from(&file.path);
        if algorithm == Algorithm::Sha256 {
            return Ok(self.digest(&path)?.1.unwrap_or_default());
        }
        let is_fetched = file.entry.as_ref().is_none_or(|entry| {
            entry.size <= FETCHED_BYTES || (self.round.planning && entry.measured.is_none())
        });
        if is_fetched {
            return Ok(algorithm.digest(&self.read(&path)?.1.unwrap_or_default()));
        }
        let reply = self.query(sh!(algorithm.program(), " <", path.as_str()))?;
        match reply.text().split_once(' ') {
            Some((digest, _)) if reply.succeeded() => Ok(digest.to_owned()),
            _ => Err(Halt::Fail(super::probe::unreadable(&file.path, &reply.error_text()))),
        }
    }
}

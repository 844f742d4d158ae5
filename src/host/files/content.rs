//! The bytes that are to go into a file.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sha2::{Digest, Sha256};

use crate::source::inputs::{self, PathKind};

#[derive(Debug, Clone)]
pub enum Content {
    Bytes(Arc<[u8]>),
    /// A file on the controller that is too large to hold, and is streamed.
    Large {
        path: PathBuf,
        size: u64,
        digest: String,
    },
}

impl Content {
    pub fn of_file(path: &Path) -> io::Result<Self> {
        const HELD_BYTES: u64 = 1 << 20;
        // Opening a FIFO would block.
        if matches!(inputs::kind(path), Some(PathKind::Folder | PathKind::Other)) {
            return Err(io::Error::other("it is not a regular file"));
        }
        if inputs::is_kept(path) || inputs::on_disk(path).metadata()?.len() <= HELD_BYTES {
            return Ok(Self::Bytes(inputs::read(path)?.into()));
        }
        let path = inputs::on_disk(path);
        let file = std::fs::File::open(&path)?;
        let size = file.metadata()?.len();
        Ok(Self::Large { path, size, digest: sha256_of(file)? })
    }

    pub fn open(&self) -> io::Result<Box<dyn Read + '_>> {
        Ok(match self {
            Self::Bytes(bytes) => Box::new(&**bytes),
            Self::Large { path, .. } => Box::new(std::fs::File::open(path)?),
        })
    }

    pub fn size(&self) -> u64 {
        match self {
            Self::Bytes(bytes) => bytes.len() as u64,
            Self::Large { size, .. } => *size,
        }
    }

    pub fn digest(&self) -> String {
        match self {
            Self::Bytes(bytes) => sha256(bytes),
            Self::Large { digest, .. } => digest.clone(),
        }
    }

    /// The content as one shell word, if it is small and is text. `bash` reads a script a byte at
    /// a time, so anything larger is faster as a stream.
    pub(super) fn inline_text(&self) -> Option<&str> {
        const INLINE_BYTES: usize = 32 << 10;
        let Self::Bytes(bytes) = self else { return None };
        std::str::from_utf8(bytes)
            .ok()
            .filter(|text| text.len() <= INLINE_BYTES && !text.contains('\0'))
    }
}

impl From<String> for Content {
    fn from(text: String) -> Self {
        Self::Bytes(text.into_bytes().into())
    }
}

pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

pub fn sha256_of(mut stream: impl Read) -> io::Result<String> {
    let (mut hasher, mut chunk) = (Sha256::new(), vec![0; 1 << 16]);
    while let read @ 1.. = stream.read(&mut chunk)? {
        hasher.update(&chunk[..read]);
    }
    Ok(hex::encode(hasher.finalize()))
}

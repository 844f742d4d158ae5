//! The bytes to write to a file.

use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use crate::source::LargeFile;
use crate::source::inputs::{self, PathKind};
pub use crate::source::{sha256, sha256_of};

#[derive(Debug, Clone)]
pub enum Content {
    Bytes(Arc<[u8]>),
    Large(LargeFile),
}

impl Content {
    pub fn of_file(path: &Path) -> io::Result<Self> {
        // Opening a FIFO would block.
        if matches!(inputs::kind(path), Some(PathKind::Folder | PathKind::Other)) {
            return Err(io::Error::other("it is not a regular file"));
        }
        if inputs::is_large(path) {
            return inputs::read_large(path).map(Self::Large);
        }
        Ok(Self::Bytes(inputs::read(path)?.into()))
    }

    pub fn open(&self) -> io::Result<Box<dyn Read + '_>> {
        Ok(match self {
            Self::Bytes(bytes) => Box::new(&**bytes),
            Self::Large(file) => Box::new(file.open()?),
        })
    }

    pub fn size(&self) -> u64 {
        match self {
            Self::Bytes(bytes) => bytes.len() as u64,
            Self::Large(file) => file.size(),
        }
    }

    pub fn digest(&self) -> String {
        match self {
            Self::Bytes(bytes) => sha256(bytes),
            Self::Large(file) => file.digest.clone(),
        }
    }

    /// Returns the content for use as one shell word, if it is small and is text. `bash` reads a
    /// script one byte at a time, so anything larger is faster as a stream.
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

impl From<Vec<u8>> for Content {
    fn from(bytes: Vec<u8>) -> Self {
        Self::Bytes(bytes.into())
    }
}

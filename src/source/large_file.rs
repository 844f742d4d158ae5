//! A file on the controller that is too large to hold in memory, and so is read again each time it
//! is sent. It must not change after its digest is computed.

use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use sha2::{Digest, Sha256};
use tokio::io::{AsyncRead, ReadBuf};

#[derive(Debug, Clone)]
pub struct LargeFile {
    pub path: PathBuf,
    pub digest: String,
    stamp: Stamp,
}

/// Every write updates the change time, and no program can set it back. Comparing it avoids hashing
/// the content again for each host.
#[derive(Debug, Clone, Copy, PartialEq)]
struct Stamp {
    inode: u64,
    size: u64,
    changed: (i64, i64),
}

impl Stamp {
    fn of(metadata: &Metadata) -> Self {
        let changed = (metadata.ctime(), metadata.ctime_nsec());
        Self { inode: metadata.ino(), size: metadata.len(), changed }
    }

    fn check(self, file: &File) -> io::Result<()> {
        if Self::of(&file.metadata()?) == self {
            return Ok(());
        }
        Err(io::Error::other("it has changed since this run first read it"))
    }
}

impl LargeFile {
    pub(super) fn read(path: PathBuf) -> io::Result<Self> {
        let file = File::open(&path)?;
        let stamp = Stamp::of(&file.metadata()?);
        Ok(Self { path, digest: sha256_of(&file)?, stamp })
    }

    pub fn size(&self) -> u64 {
        self.stamp.size
    }

    pub fn open(&self) -> io::Result<File> {
        let file = File::open(&self.path)?;
        self.stamp.check(&file).map(|()| file)
    }

    /// The stream ends early if the file changes while it is read. The host then refuses the file
    /// because its size is wrong.
    pub fn stream(&self) -> io::Result<impl AsyncRead + Unpin + use<>> {
        let file = self.open()?;
        let stream = Stream { reader: file.try_clone()?.into(), file, stamp: self.stamp };
        Ok(tokio::io::BufReader::with_capacity(1 << 20, stream))
    }
}

struct Stream {
    reader: tokio::fs::File,
    file: File,
    stamp: Stamp,
}

impl AsyncRead for Stream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let filled = buffer.filled().len();
        ready!(Pin::new(&mut self.reader).poll_read(context, buffer))?;
        Poll::Ready(self.stamp.check(&self.file).inspect_err(|_| buffer.set_filled(filled)))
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

#[cfg(test)]
mod tests {
    use std::os::unix::fs::FileExt;

    use tokio::io::AsyncReadExt;

    use super::*;

    #[tokio::test]
    async fn a_file_that_changes_is_neither_opened_nor_sent_to_its_end() {
        let file = tempfile::NamedTempFile::new().unwrap();
        file.as_file().set_len(3 << 20).unwrap();
        let large = LargeFile::read(file.path().into()).unwrap();
        let (mut stream, mut sent) = (large.stream().unwrap(), Vec::new());
        sent.push(stream.read_u8().await.unwrap());
        // The kernel's clock for files ticks only every few milliseconds.
        while large.open().is_ok() {
            file.as_file().write_all_at(b"x", 2 << 20).unwrap();
        }
        assert!(stream.read_to_end(&mut sent).await.is_err());
        assert!(sent.len() < 3 << 20 && !sent.contains(&b'x'));
    }
}

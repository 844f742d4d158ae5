//! Reads a tar archive on the controller, so that a plan can compare it without sending it.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::sync::{Arc, Mutex, PoisonError};

use crate::host::files::{Compression, Content, sha256_of, tar};
use crate::limits::ARCHIVE_MEMBERS;

pub struct Member {
    pub name: String,
    pub shape: Shape,
}

pub enum Shape {
    /// A regular file with this SHA-256.
    File(String),
    Link(String),
    Other,
}

/// Returns an archive's members. Each archive is read once for all hosts.
pub fn of(archive: &Content, compression: Compression, strip: usize) -> io::Result<Arc<[Member]>> {
    type Known = BTreeMap<(String, usize), Arc<[Member]>>;
    static KNOWN: Mutex<Known> = Mutex::new(BTreeMap::new());
    let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    let key = (archive.digest(), strip);
    if let Some(members) = known.get(&key) {
        return Ok(Arc::clone(members));
    }
    let members = match compression {
        Compression::None => read(archive.open()?, strip)?,
        Compression::Gzip => read(flate2::read::MultiGzDecoder::new(archive.open()?), strip)?,
        _ => return Err(io::Error::other("it is neither uncompressed nor compressed with gzip")),
    };
    known.insert(key, Arc::clone(&members));
    Ok(members)
}

fn read(stream: impl Read, strip: usize) -> io::Result<Arc<[Member]>> {
    let text = |bytes: &[u8]| String::from_utf8(bytes.to_vec()).map_err(io::Error::other);
    // If two members have the same name, the later one wins.
    let mut members = BTreeMap::new();
    tar::each_member(stream, ARCHIVE_MEMBERS, |member| {
        let (path, kind) = (text(&member.path)?, member.kind);
        let parts: Vec<&str> = path.split('/').filter(|part| !part.is_empty()).collect();
        if parts.contains(&"..") {
            return Err(io::Error::other(format!("`{path}` points outside the directory")));
        }
        let name = parts.get(strip..).unwrap_or_default().join("/");
        if name.is_empty() || kind.is_pax_global_extensions() {
            return Ok(());
        }
        let shape = match member.link.filter(|_| kind.is_symlink()) {
            Some(target) => Shape::Link(text(&target)?),
            None if kind.is_file() => Shape::File(sha256_of(member.content)?),
            None => Shape::Other,
        };
        members.insert(name, shape);
        Ok(())
    })?;
    Ok(members.into_iter().map(|(name, shape)| Member { name, shape }).collect())
}

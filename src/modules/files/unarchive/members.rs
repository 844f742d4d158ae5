//! Reads an archive on the controller, so that a plan can compare it without sending it.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek};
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
pub fn of(
    archive: &Content,
    compression: Compression,
    strip: usize,
    is_zip: bool,
) -> io::Result<Arc<[Member]>> {
    type Known = BTreeMap<(String, usize), Arc<[Member]>>;
    static KNOWN: Mutex<Known> = Mutex::new(BTreeMap::new());
    let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    let key = (archive.digest(), strip);
    if let Some(members) = known.get(&key) {
        return Ok(Arc::clone(members));
    }
    let members = match compression {
        _ if is_zip => match archive {
            Content::Bytes(bytes) => read_zip(io::Cursor::new(bytes))?,
            Content::Large(file) => read_zip(File::open(&file.path)?)?,
        },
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

fn read_zip(file: impl Read + Seek) -> io::Result<Arc<[Member]>> {
    /// Beyond this, only the host unpacks the archive, so a small file cannot keep a plan busy.
    const UNPACKED_BYTES: u64 = 1 << 30;
    const LINK_BYTES: u64 = 4096;
    let mut archive = zip::ZipArchive::new(file)?;
    if archive.is_empty() || archive.len() > ARCHIVE_MEMBERS {
        return Err(io::Error::other("it has no members, or too many"));
    }
    let (count, mut bytes_left) = (archive.len(), UNPACKED_BYTES);
    let member = |at| {
        let member = archive.by_index(at)?;
        let (name, size) = (
            String::from_utf8(member.name_raw().to_vec()).map_err(io::Error::other)?,
            member.size(),
        );
        bytes_left = bytes_left.checked_sub(size).ok_or(io::Error::other("it is too large"))?;
        // `unzip` rewrites such names.
        if name.starts_with('/')
            || name.contains(|it: char| it == '\\' || it.is_control())
            || name.split('/').any(|it| it == "..")
        {
            return Err(io::Error::other(format!("`{name}` is not a plain name")));
        }
        let shape = match () {
            () if member.is_dir() => Shape::Other,
            () if member.is_symlink() => Shape::Link(io::read_to_string(member.take(LINK_BYTES))?),
            () => Shape::File(sha256_of(member.take(size))?),
        };
        Ok(Member { name: name.trim_end_matches('/').to_owned(), shape })
    };
    (0..count).map(member).collect()
}

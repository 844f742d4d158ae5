//! Reads a tar archive on the controller, within limits that apply however well it is compressed.

use std::cell::Cell;
use std::io::{self, Read};

use crate::limits::{self, ARCHIVE_BYTES, MEMBER_HEADER_BYTES, MEMBER_NAME_BYTES};

pub struct Member<'a> {
    pub path: Vec<u8>,
    pub link: Option<Vec<u8>>,
    pub kind: tar::EntryType,
    pub size: u64,
    pub content: &'a mut dyn Read,
}

/// A reader that stops at a movable limit. The library holds a long name or an extended header in
/// memory, whatever size it claims.
struct Limited<'a, R> {
    stream: R,
    position: &'a Cell<u64>,
    end: &'a Cell<u64>,
}

impl<R: Read> Read for Limited<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.position.get() > self.end.get() {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let read = self.stream.read(buffer)?;
        self.position.set(self.position.get() + read as u64);
        Ok(read)
    }
}

pub fn each_member(
    stream: impl Read,
    max_members: usize,
    mut visit: impl FnMut(Member<'_>) -> io::Result<()>,
) -> io::Result<()> {
    let exceeded = |limit: String| io::Error::other(format!("it exceeds the limit of {limit}"));
    let (position, end) = (Cell::new(0), Cell::new(MEMBER_HEADER_BYTES));
    let mut archive = tar::Archive::new(Limited { stream, position: &position, end: &end });
    let mut unpacked = 0_u64;
    for (count, entry) in archive.entries()?.enumerate() {
        let mut entry = entry.map_err(|_| match position.get() > end.get() {
            true => {
                exceeded(format!("{} for a member's headers", limits::size(MEMBER_HEADER_BYTES)))
            }
            // The library's own errors quote the invalid bytes.
            false => io::Error::other("it is not a tar archive, or is truncated"),
        })?;
        if count == max_members {
            return Err(exceeded(format!("{max_members} members")));
        }
        let (kind, size) = (entry.header().entry_type(), entry.size());
        let stored = if kind.is_gnu_sparse() { entry.header().entry_size()? } else { size };
        unpacked = unpacked.saturating_add(size.max(stored));
        if unpacked > ARCHIVE_BYTES {
            return Err(exceeded(format!("{} unpacked", limits::size(ARCHIVE_BYTES))));
        }
        end.set(position.get() + stored + MEMBER_HEADER_BYTES);
        let (path, link) = (entry.path_bytes().to_vec(), entry.link_name_bytes().map(Vec::from));
        if link.iter().chain([&path]).any(|name| name.len() > MEMBER_NAME_BYTES) {
            return Err(exceeded(format!("{} for a name", limits::size(MEMBER_NAME_BYTES))));
        }
        visit(Member { path, link, kind, size, content: &mut entry })?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use tar::EntryType::{GNULongName, Regular, XHeader};

    use super::*;

    fn header(kind: tar::EntryType, size: u64) -> io::Cursor<Vec<u8>> {
        let mut header = tar::Header::new_gnu();
        header.set_path("a").unwrap();
        header.set_entry_type(kind);
        header.set_size(size);
        header.set_cksum();
        io::Cursor::new(header.as_bytes().to_vec())
    }

    fn refusal(stream: impl Read) -> String {
        each_member(stream, 2, |_| Ok(())).unwrap_err().to_string()
    }

    #[test]
    fn an_endless_archive_is_refused_by_its_headers() {
        for kind in [GNULongName, XHeader] {
            let said = refusal(header(kind, 1 << 40).chain(io::repeat(b'a')));
            assert!(said.contains("1 MiB for a member's headers"), "{said}");
        }
        assert!(refusal(header(Regular, 1 << 40).chain(io::repeat(0))).contains("256 GiB"));
        let empty = || header(Regular, 0);
        assert!(refusal(empty().chain(empty()).chain(empty())).contains("2 members"));
        let name = header(GNULongName, 8192).chain(io::repeat(b'a').take(8192));
        assert!(refusal(name.chain(empty())).contains("4 KiB for a name"));
    }

    #[test]
    fn a_member_may_be_larger_than_its_headers_may() {
        let size = 3 * MEMBER_HEADER_BYTES;
        let large = || header(Regular, size).chain(io::repeat(1).take(size));
        let mut sizes = Vec::new();
        let note = |member: Member<'_>| {
            sizes.push(member.size);
            Ok(())
        };
        each_member(large().chain(large()), 2, note).unwrap();
        assert_eq!(sizes, [size, size]);
    }
}

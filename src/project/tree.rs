//! The files of a template source, held in memory, and the digest that pins them.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::Path;

use sha2::{Digest, Sha256};

use crate::limits::{SOURCE_BYTES, SOURCE_FILES, SOURCE_NESTING};
use crate::source::inputs::{self, PathKind};

const ALGORITHM: &str = "sha256:";

/// The files by path, with `/` as the separator.
#[derive(Debug, Default)]
pub struct Tree(pub BTreeMap<String, File>);

#[derive(Debug, PartialEq)]
pub struct File {
    pub bytes: Vec<u8>,
    pub is_executable: bool,
}

impl File {
    pub fn plain(bytes: impl Into<Vec<u8>>) -> Self {
        Self { bytes: bytes.into(), is_executable: false }
    }
}

impl Tree {
    pub fn read(folder: &Path) -> Result<Self, String> {
        let (mut tree, mut size, mut seen) = (Self::default(), 0, 0);
        let mut pending = vec![folder.to_owned()];
        while let Some(path) = pending.pop() {
            let name = path.strip_prefix(folder).unwrap_or(&path).to_string_lossy().into_owned();
            let failure = |error| format!("{name}: {error}");
            match inputs::kind(&path) {
                Some(PathKind::Folder)
                    if name.split('/').count() < SOURCE_NESTING
                        && seen < SOURCE_FILES * SOURCE_NESTING =>
                {
                    pending.extend(inputs::list(&path).map_err(failure)?);
                }
                Some(kind @ (PathKind::File | PathKind::Executable)) => {
                    let bytes = inputs::read(&path).map_err(failure)?;
                    size += bytes.len() as u64;
                    tree.0
                        .insert(name, File { bytes, is_executable: kind == PathKind::Executable });
                    Self::check_size(tree.0.len(), size)?;
                }
                _ => return Err(format!("{name} is not a regular file")),
            }
            seen += 1;
        }
        Ok(tree)
    }

    pub(super) fn check_size(files: usize, bytes: u64) -> Result<(), String> {
        if files > SOURCE_FILES || bytes > SOURCE_BYTES {
            let limit = SOURCE_BYTES >> 20;
            return Err(format!("it exceeds the limit of {SOURCE_FILES} files or {limit} MiB"));
        }
        Ok(())
    }

    /// Whether a file with this name stays inside the folder that it is written to, and takes one
    /// line in the digest's listing.
    pub(super) fn is_safe_name(name: &str) -> bool {
        let is_plain = |part: &str| !matches!(&*part.to_lowercase(), "" | "." | ".." | ".git");
        name.split('/').all(is_plain)
            && name.split('/').count() <= SOURCE_NESTING
            && !name.contains(|c: char| c.is_control() || c == '\\')
    }

    /// Returns the SHA-256 of what `sha256sum` prints for the files, sorted by the bytes of their
    /// names.
    pub(super) fn digest(&self) -> String {
        let mut listing = String::new();
        for (name, file) in &self.0 {
            let _ = writeln!(listing, "{}  {name}", hex::encode(Sha256::digest(&file.bytes)));
        }
        format!("{ALGORITHM}{}", hex::encode(Sha256::digest(listing)))
    }

    pub(super) fn is_digest(text: &str) -> bool {
        text.strip_prefix(ALGORITHM)
            .is_some_and(|sum| hex::decode(sum).is_ok_and(|sum| sum.len() == 32))
    }
}

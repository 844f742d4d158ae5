//! Finds the files that removing a package would delete, and whether anyone asked for the package.

use std::collections::{BTreeMap, BTreeSet};

use super::Format;
use crate::host::files::{Follow, RemotePath};
use crate::host::{Halt, View};
use crate::remote::Script;
use crate::sh;

/// The join script's `clear` also uses these functions.
pub const CONTENT_FUNCTIONS: &str = include_str!("contents.sh");

#[derive(Debug, Default)]
pub struct Contents {
    /// The package's files, by path.
    pub files: BTreeMap<String, PackagedFile>,
    /// Signs that someone has worked on the package's settings: backups, links, and unusual owners
    /// or modes.
    pub handled: Vec<String>,
    /// Whether a purge would run the package's own code.
    pub has_own_purge: bool,
}

#[derive(Debug)]
pub struct PackagedFile {
    digest: String,
    /// A configuration file survives a removal, and only a purge deletes it.
    pub is_config: bool,
    pub is_edited: bool,
}

fn word(format: Format) -> &'static str {
    if format == Format::Deb { "deb" } else { "rpm" }
}

impl View<'_> {
    /// Returns the contents of each package, by name. In a plan, a file is judged as the earlier
    /// steps will leave it.
    pub fn package_contents(
        &self,
        format: Format,
        names: &BTreeSet<String>,
    ) -> Result<BTreeMap<String, Contents>, Halt> {
        let reply = self.query(sh! {
            Script::from_code(CONTENT_FUNCTIONS), "format=", word(format),
            "\nfor name in ", Script::words(names), r#"; do
files=$(package_files $format "$name"); printf 'package %s\n%s\n' "$name" "$files"
edited_files "$files" | sed 's/^/edited /'; handled_settings "$files" | sed 's/^/handled /'
[ $format = rpm ] || ! has_own_purge "$name" || echo 'purge own'; done"#,
        })?;
        let mut all = parse(&reply.text());
        if !reply.succeeded() || all.len() != names.len() {
            let stderr = reply.error_text();
            return Err(Halt::Fail(format!("cannot check the packages' files: {}", stderr.trim())));
        }
        let edited = all.values_mut().flat_map(|it| &mut it.files).filter(|it| it.1.is_edited);
        Halt::all(edited.map(|(path, file)| {
            file.is_edited = self.stays_edited(path, &file.digest)?;
            Ok(())
        }))?;
        Ok(all)
    }

    fn stays_edited(&self, path: &str, digest: &str) -> Result<bool, Halt> {
        let found = self.find(&RemotePath::parse(path).map_err(Halt::Fail)?, Follow::No)?;
        Ok(match self.content_source(&found) {
            _ if found.entry.is_none() => false,
            Some(source) if source != found.path => {
                let sums = sh!("md5sum <", source.as_str(), "; sha256sum <", source.as_str());
                !self.query(sums)?.text().split_whitespace().any(|sum| sum == digest)
            }
            _ => true,
        })
    }

    /// Returns the packages that someone installed by name, or `None` if the package manager does
    /// not record that.
    pub fn wanted_packages(&self, format: Format) -> Result<Option<BTreeSet<String>>, Halt> {
        let script = sh!(Script::from_code(CONTENT_FUNCTIONS), "wanted_packages ", word(format));
        let reply = self.query(script)?;
        Ok(reply.succeeded().then(|| reply.text().lines().map(str::to_owned).collect()))
    }
}

fn parse(listing: &str) -> BTreeMap<String, Contents> {
    let mut all: Vec<(String, Contents)> = Vec::new();
    for (kind, rest) in listing.lines().filter_map(|line| line.split_once(' ')) {
        match (kind, all.last_mut()) {
            ("package", _) => all.push((rest.to_owned(), Contents::default())),
            ("file" | "config", Some((_, contents))) => {
                let Some((digest, path)) = rest.split_once(' ') else { continue };
                let (digest, is_config) = (digest.to_owned(), kind == "config");
                let file = PackagedFile { digest, is_config, is_edited: false };
                contents.files.insert(path.to_owned(), file);
            }
            ("edited", Some((_, contents))) => {
                contents.files.get_mut(rest).into_iter().for_each(|file| file.is_edited = true);
            }
            ("handled", Some((_, contents))) => contents.handled.push(rest.to_owned()),
            ("purge", Some((_, contents))) => contents.has_own_purge = true,
            _ => {}
        }
    }
    all.into_iter().collect()
}

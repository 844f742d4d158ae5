//! `enlist.lock`, which pins each git source to a commit and to its content.

use std::collections::BTreeMap;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::remote::{Remote, is_commit};
use super::{TemplateSource, Tree, cannot, shown};
use crate::source::{InputError, Source, inputs};

const VERSION: i64 = 1;
const HEADER: &str = "# Written by `enlist templates update`. Commit it with enlist.toml.\n";
const PIN_IT: &str = "run `enlist templates update`, which shows what it would pin and asks first";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Pin {
    #[serde(flatten)]
    pub remote: Remote,
    pub commit: String,
    /// The digest of the folder's files.
    pub content: String,
}

pub type Pins = BTreeMap<String, Pin>;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Document {
    version: i64,
    #[serde(default, skip_serializing_if = "Pins::is_empty")]
    templates: Pins,
}

pub struct Lock {
    path: PathBuf,
    /// The file as it was read. A project with no git source does not need one.
    file: Option<Arc<Source>>,
    pub pins: Pins,
}

impl Lock {
    pub fn read(project: &Path) -> Result<Self, InputError> {
        let path = project.join("enlist.lock");
        let file = inputs::kind(&path).map(|_| Source::read_found(&path)).transpose()?;
        let pins = file.as_ref().map_or(Ok(Pins::new()), |file| parse(file))?;
        Ok(Self { path, file, pins })
    }

    pub fn pin_of(&self, source: &TemplateSource, remote: &Remote) -> Result<&Pin, InputError> {
        let name = &source.name;
        let message = match self.pins.get(name) {
            Some(pin) if pin.remote == *remote => return Ok(pin),
            Some(_) => format!("the source `{name}` differs from the one that enlist.lock pins"),
            None => format!("enlist.lock does not pin the source `{name}` yet"),
        };
        Err(source.error(message).hint(PIN_IT))
    }

    /// The caller must hold the cache's guard, so that no other update comes between the check and
    /// the write.
    pub fn replace(&self, pins: &Pins) -> Result<(), InputError> {
        let write = || -> Result<(), Box<dyn std::error::Error>> {
            let document = Document { version: VERSION, templates: pins.clone() };
            let text = format!("{HEADER}{}", toml::to_string(&document)?);
            let now = inputs::read_uncached(&self.path).ok().map(|now| Source::new("", &now));
            let now = now.as_deref().map(Source::text);
            if now != self.file.as_deref().map(Source::text) && now != Some(&text) {
                return Err("it has changed since the plan was made".into());
            }
            let mut new = tempfile::Builder::new()
                .permissions(PermissionsExt::from_mode(0o666))
                .tempfile_in(self.path.parent().unwrap_or(&self.path))?;
            new.write_all(text.as_bytes())?;
            new.as_file().sync_all()?;
            new.persist(&self.path)?;
            Ok(())
        };
        write().map_err(|error| cannot("write", &self.path, error))
    }
}

fn parse(file: &Source) -> Result<Pins, InputError> {
    let name = shown(Path::new(file.name()));
    let damaged = |why: &str| {
        InputError::new(format!("{name} is damaged: {why}"))
            .hint("restore it from version control, or delete it and run `enlist templates update`")
    };
    let table: toml::Table = toml::from_str(file.text()).map_err(|it| damaged(it.message()))?;
    // The version is checked first, since a later format may have changed everything else.
    match table.get("version").and_then(toml::Value::as_integer) {
        Some(VERSION) => {}
        Some(newer) if newer > VERSION => {
            let message = format!(
                "{name} has format {newer}, but this version of enlist reads format {VERSION}"
            );
            return Err(InputError::new(message)
                .hint("a newer version of enlist wrote it, so upgrade enlist"));
        }
        _ => return Err(damaged("its `version` is missing or unknown")),
    }
    let document: Document = table.try_into().map_err(|error| damaged(error.message()))?;
    let is_valid = |pin: &Pin| is_commit(&pin.commit) && Tree::is_digest(&pin.content);
    match document.templates.iter().find(|(_, pin)| !is_valid(pin)) {
        Some((source, _)) => {
            Err(damaged(&format!("`{source}` does not have a valid `commit` and `content`")))
        }
        None => Ok(document.templates),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE: &str = include_str!("../../tests/formats/enlist-1.lock");

    #[test]
    fn the_first_format_is_read_and_written_back_as_it_was() {
        let pins = parse(&Source::new("enlist.lock", SAMPLE)).unwrap();
        let site = &pins["site"];
        assert_eq!(
            (site.remote.rev.as_str(), site.remote.folder.as_str()),
            ("v1.2.0", "templates")
        );
        assert_eq!(site.commit, "3f786850e387550fdab836ed7e6dc881de23001b");
        let project = tempfile::tempdir().unwrap();
        let (first, second) =
            (Lock::read(project.path()).unwrap(), Lock::read(project.path()).unwrap());
        first.replace(&pins).unwrap();
        let late = second.replace(&Pins::new()).unwrap_err();
        assert!(late.message.ends_with("it has changed since the plan was made"));
        assert_eq!(std::fs::read_to_string(project.path().join("enlist.lock")).unwrap(), SAMPLE);
    }

    #[test]
    fn a_newer_or_damaged_lock_is_refused() {
        for (text, message) in [
            ("version = 2\ntemplates = 5".to_owned(), "has format 2"),
            (SAMPLE.replace("version = 1", ""), "`version` is missing or unknown"),
            (SAMPLE.replace("3f786850", "--option"), "does not have a valid `commit`"),
            (SAMPLE.replace("sha256:", "sha256:../"), "does not have a valid `commit`"),
            (SAMPLE.replace("https://", "ext::"), "must be the URL"),
            (format!("<<<<<<< ours\n{SAMPLE}"), "is damaged"),
        ] {
            let error = parse(&Source::new("enlist.lock", &text)).unwrap_err();
            assert!(error.message.contains(message), "{error}");
        }
    }
}

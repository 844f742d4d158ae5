//! Takes back the settings that an inventory has dropped.
//!
//! These modules run just before the tasks that apply the settings. They record what each setting
//! is about to replace, and put that back once the setting is no longer listed. The record is
//! written after the files are restored and before a new setting is applied, so a run that is cut
//! short never loses an old value.

mod config;
mod kernel;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::config::CONFIG_REVERT;
pub use self::kernel::KERNEL_REVERT;
use crate::host::files::RemotePath;
use crate::host::{Halt, View};
use crate::modules::files::Changes;
use crate::modules::{Decision, Param, Type};

const RECORD: Param = Param::optional(&["record"], Type::Path)
    .by_default("`/etc/enlist/settings.json`")
    .about("The file that keeps the old values.");
const DEFAULT_RECORD: &str = "/etc/enlist/settings.json";

/// It is stored on hosts, so no name here may change.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Record {
    version: u32,
    /// The settings of each file, in the order in which they were first applied.
    files: IndexMap<String, Vec<Replaced>>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Replaced {
    /// The keys that lead to the setting.
    keys: Vec<String>,
    /// What enlist has last put there. Any other value is someone's edit.
    set: Value,
    /// How many of the tables that lead to it were there before.
    #[serde(default)]
    tables: usize,
    /// The file's value, if it had one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    before: Option<Value>,
    /// The running kernel's value, for a parameter that the file did not have.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    live: Option<String>,
}

impl Replaced {
    fn edited(&self, file: &RemotePath) -> String {
        let name = self.keys.join(".");
        format!("`{name}` is no longer listed, but stays in {file}, where someone has changed it")
    }
}

impl Record {
    const VERSION: u32 = 1;

    fn read(host: &View<'_>, path: &RemotePath) -> Result<Self, Halt> {
        let Some(text) = host.read_text(path)?.1 else {
            return Ok(Self { version: Self::VERSION, files: IndexMap::new() });
        };
        match serde_json::from_str::<Self>(&text) {
            Ok(record) if record.version == Self::VERSION => Ok(record),
            Ok(_) => Err(Halt::Refuse(format!("{path} is from a newer release; upgrade enlist"))),
            Err(error) => Err(Halt::Refuse(format!("{path} is damaged: {error}"))),
        }
    }

    fn of(&self, file: &str) -> &[Replaced] {
        self.files.get(file).map_or(&[], Vec::as_slice)
    }

    fn set(&mut self, file: &str, entries: Vec<Replaced>) {
        match entries.is_empty() {
            true => self.files.shift_remove(file),
            false => self.files.insert(file.into(), entries),
        };
    }

    /// Adds the record's write to what is `restored`. An old value may be a password, so only root can
    /// read it.
    fn save(
        &self,
        host: &View<'_>,
        path: &RemotePath,
        old: &Self,
        restored: Decision,
    ) -> Result<Decision, Halt> {
        let mut changes = Changes::default();
        if self != old {
            let text = (!self.files.is_empty()).then(|| format!("{:#}\n", serde_json::json!(self)));
            changes.own(host, path, text, 0o600)?;
        }
        // The diffs of the settings themselves say all that the record's would.
        let summary = format!("note the old values in {path}");
        let saved = Decision { summary, diffs: Vec::new(), ..changes.decide("") };
        // Unless an entry goes, this is housekeeping, and the task that applies the settings is the change.
        let is_quiet = old.files.iter().all(|(file, all)| {
            all.iter().all(|old| self.of(file).iter().any(|it| it.keys == old.keys))
        });
        Ok(Decision {
            is_quiet,
            ..Decision::unchanged("no setting was dropped").and(restored).and(saved)
        })
    }
}

#[cfg(test)]
mod tests {
    use crate::modules::testing::TestHost;

    #[test]
    fn the_first_format_of_the_record_is_read_whole() {
        let mut host = TestHost::new();
        let stored = include_str!("../../../../tests/formats/settings-1.json");
        let record: super::Record = serde_json::from_str(stored).unwrap();
        assert_eq!(format!("{:#}\n", serde_json::json!(record)), stored);
        host.put("record", stored.replace("\"version\": 1", "\"version\": 2"));
        host.refuses(
            "config_revert: {path: ROOT/a.json, settings: {}, record: ROOT/record}",
            "newer release",
        );
    }
}

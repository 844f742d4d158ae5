//! `config_merge` changes some settings of a TOML or JSON file, and leaves its other keys alone.

mod toml;

use serde::Serialize;
use serde_json::{Map, Value};

use super::Writer;
use crate::host::files::RemotePath;
use crate::host::{Halt, View};
use crate::modules::{
    Args, Built, Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work,
};
use crate::source::InputError;

pub const CONFIG_MERGE: Module = Module {
    names: &["config_merge"],
    about: "Merge settings into a TOML or JSON file",
    params: with_writer![
        Param::required(&["path", "dest"], Type::Path)
            .about("The file. It is created with its directories if there is something to set."),
        Param::optional(&["settings"], Type::Map).about(
            "Maps are merged at every depth. Any other value, including a list, replaces the \
             old one. A dot in a key is part of the key.",
        ),
        Param::optional(&["remove_from_lists"], Type::Map).about(
            "A map with the same structure as the file, in which each list has the items \
                 to remove."
        ),
        FORMAT,
    ],
    kind: ModuleKind::FileEdit { text: &["settings"] },
    shown: Shown::all_but(&["backup", "validate"]),
    build,
};

pub const FORMAT: Param = Param::optional(&["format"], Type::Choice(&["toml", "json"]))
    .by_default("the extension")
    .about("The file's format.");

type Table = Map<String, Value>;

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Toml,
    Json,
}

struct ConfigMerge {
    path: RemotePath,
    writer: Writer,
    format: Format,
    settings: Table,
    /// A map with the same structure as the file, in which each list has the items to remove.
    removals: Table,
}

fn build(args: &Args<'_>) -> Built {
    let path = args.need("path", Args::path)?;
    let format = Format::of(args, &path)?;
    let removals = args.map("remove_from_lists").cloned().unwrap_or_default();
    let settings = match args.value("remove_from_lists") {
        Some(_) => args.map("settings").cloned().unwrap_or_default(),
        None => args.need("settings", Args::map)?.clone(),
    };
    if format == Format::Toml && !settings.values().all(toml::can_represent) {
        let message = "TOML cannot represent null, or an integer of more than 63 bits";
        return Err(args.error("settings", message).hint("use `omit` to leave a key out").into());
    }
    if !ends_in_lists(&removals) {
        let error =
            args.error("remove_from_lists", "each key in `remove_from_lists` must lead to a list");
        return Err(error.hint("write `{ disabled_plugins: [cri] }`").into());
    }
    let writer = Writer::from_args(args)?.with_parents();
    Work::on_host(ConfigMerge { path, writer, format, settings, removals })
}

fn ends_in_lists(table: &Table) -> bool {
    table.values().all(|value| value.is_array() || value.as_object().is_some_and(ends_in_lists))
}

impl Resource for ConfigMerge {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        self.writer.edit(host, &self.path, |text| {
            let edited = self.format.edit(text.unwrap_or_default(), |table| {
                merge(table, &self.settings);
                remove(table, &self.removals);
            });
            edited.map_err(|why| {
                Halt::Fail(format!("cannot merge settings into {}: {why}", self.path))
            })
        })
    }

    fn for_script(&self, host: &View<'_>) -> Result<Decision, Halt> {
        Ok(self.decide(host)?.needing_new_files())
    }
}

impl Format {
    /// Reads [`FORMAT`].
    pub fn of(args: &Args<'_>, path: &RemotePath) -> Result<Self, InputError> {
        match args.text("format").or(path.as_str().rsplit('.').next()) {
            Some("toml") => Ok(Format::Toml),
            Some("json") => Ok(Format::Json),
            _ => Err(args
                .error("path", "the file's format cannot be determined from its name")
                .hint("add `format: toml` or `format: json`")),
        }
    }

    /// Applies `change` to the values in `text`, and returns the new text, or `None` if nothing
    /// changed.
    pub fn edit(
        self,
        text: &str,
        change: impl FnOnce(&mut Table),
    ) -> Result<Option<String>, String> {
        let before = match self {
            _ if text.trim().is_empty() => Table::new(),
            Format::Toml => toml::parse(text)?,
            Format::Json => match serde_json::from_str(text).map_err(|error| error.to_string())? {
                Value::Object(table) => table,
                _ => return Err("it is not a JSON object".into()),
            },
        };
        let mut after = before.clone();
        change(&mut after);
        match self {
            _ if after == before => Ok(None),
            Format::Toml => toml::rewrite(text, &before, &after).map(Some),
            Format::Json => json_like(text, &after).map(Some),
        }
    }
}

fn merge(table: &mut Table, settings: &Table) {
    for (key, wanted) in settings {
        match (table.get_mut(key), wanted) {
            (Some(Value::Object(inner)), Value::Object(wanted)) => merge(inner, wanted),
            _ => drop(table.insert(key.clone(), wanted.clone())),
        }
    }
}

fn remove(table: &mut Table, removals: &Table) {
    for (key, unwanted) in removals {
        match (table.get_mut(key), unwanted) {
            (Some(Value::Object(inner)), Value::Object(unwanted)) => remove(inner, unwanted),
            (Some(Value::Array(items)), Value::Array(unwanted)) => {
                items.retain(|item| !unwanted.contains(item));
            }
            _ => {}
        }
    }
}

/// Formats JSON with the same indentation as `old`.
fn json_like(old: &str, table: &Table) -> Result<String, String> {
    let indent = (old.lines())
        .filter_map(|line| line.strip_suffix(line.trim_start_matches([' ', '\t'])))
        .find(|indent| !indent.is_empty());
    let style = serde_json::ser::PrettyFormatter::with_indent(indent.unwrap_or("  ").as_bytes());
    let mut bytes = Vec::new();
    let written = table.serialize(&mut serde_json::Serializer::with_formatter(&mut bytes, style));
    written.map_err(|error| error.to_string())?;
    Ok(format!("{}\n", String::from_utf8_lossy(&bytes)))
}

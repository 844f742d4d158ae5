//! `registries`: mirrors, logins and authorities of image registries, for the runtimes and the kubelet.
//!
//! A record on the host lists what the last run wrote, so that what the inventory drops is removed,
//! and what others put in the same files stays.

mod layout;
mod registry;

use std::collections::BTreeSet;

use layout::{Layout, Place, Setting};
use registry::Registry;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::containerd::{DEFAULT_FILE, File};
use crate::host::files::RemotePath;
use crate::host::images::Runtime;
use crate::host::{Halt, View};
use crate::modules::files::{Changes, ConfigFormat, Writer};
use crate::modules::site::{certificates, is_ca_bundle};
use crate::modules::{
    Args, Built, Decision, FileParam, Module, ModuleKind, Param, Resource, Shown, Type, Work,
};
use crate::source::InputError;

pub const REGISTRIES: Module = Module {
    names: &["registries"],
    about: "Configure registries' mirrors, logins and CAs for the container runtimes and the kubelet",
    params: &[
        LIST,
        Param::required(&["runtimes"], Type::List)
            .about("Any of `containerd`, `crio`, `docker`. It does not restart them."),
        Param::optional(&["auth_files"], Type::List).about(
            "Files in the form of docker's `config.json` that get the logins. CRI-O is \
             pointed at the first.",
        ),
        Param::optional(&["containerd_files"], Type::List)
            .by_default("`/etc/containerd/config.toml`")
            .about("The files that get containerd's settings."),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::all_but(&["registries"]),
    build,
};

pub const LIST: Param = Param::required(&["registries"], Type::Items)
    .naming(FileParam::FilesUnder("ca"))
    .about("In the form of the inventory variable of this name.")
    .secret()
    .checked(|list| registry::parse_all(list).map(drop));
const RECORD: &str = "/etc/enlist/registries.json";

struct Registries {
    all: Vec<Registry>,
    runtimes: Vec<Runtime>,
    auth_files: Vec<String>,
    containerd_files: Vec<String>,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Record {
    files: BTreeSet<String>,
    settings: Vec<Place>,
}

pub fn read(args: &Args<'_>) -> Result<Vec<Registry>, InputError> {
    let all = registry::parse_all(args.need("registries", Args::value)?);
    let mut all = all.map_err(|why| args.error("registries", why))?;
    for source in all.iter_mut().filter_map(|registry| registry.ca.as_mut()) {
        *source = certificates(args, "registries", source)?.concat();
    }
    Ok(all)
}

/// Whether the module accepts this entry of the list. Its `ca` has to be PEM text.
pub fn is_valid_registry(entry: &Value) -> bool {
    registry::parse_all(&Value::Array(vec![entry.clone()]))
        .is_ok_and(|all| all.iter().filter_map(|registry| registry.ca.as_deref()).all(is_ca_bundle))
}

fn build(args: &Args<'_>) -> Built {
    let runtimes = args.need("runtimes", Args::list)?;
    let runtimes = runtimes.iter().map(|name| Runtime::named(name)).collect::<Option<_>>();
    let runtimes = runtimes.ok_or_else(|| {
        args.error("runtimes", format!("the runtimes are {}", Runtime::NAMES.join(", ")))
    })?;
    let auth_files = args.list("auth_files").unwrap_or_default();
    for file in &auth_files {
        RemotePath::parse(file).map_err(|why| args.error("auth_files", why))?;
    }
    let containerd_files =
        args.list("containerd_files").unwrap_or_else(|| vec![DEFAULT_FILE.into()]);
    Work::on_host(Registries { all: read(args)?, runtimes, auth_files, containerd_files })
}

fn path(text: &str) -> Result<RemotePath, Halt> {
    RemotePath::parse(text).map_err(Halt::Refuse)
}

impl Resource for Registries {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let old = host.read_text(&RemotePath::fixed(RECORD))?.1;
        let old = old.map(|text| serde_json::from_str(&text)).transpose();
        let old: Record = old
            .map_err(|error| Halt::Refuse(format!("{RECORD} is damaged: {error}")))?
            .unwrap_or_default();
        let (layout, warnings) = self.layout(host, &old)?;
        let new = Record {
            files: layout.files.keys().cloned().collect(),
            settings: layout.settings.iter().map(|setting| setting.place.clone()).collect(),
        };

        let mut changes = Changes::default();
        let owned = old
            .files
            .union(&new.files)
            .map(|file| changes.own(host, &path(file)?, layout.files.get(file).cloned(), 0o644));
        Halt::all(owned)?;
        let shared: BTreeSet<&str> =
            old.settings.iter().chain(&new.settings).map(|place| place.file.as_str()).collect();
        Halt::all(shared.into_iter().map(|file| {
            let dropped =
                old.settings.iter().filter(|it| it.file == file && !new.settings.contains(it));
            let wanted = layout.settings.iter().filter(|setting| setting.place.file == file);
            edit(&mut changes, host, file, &Vec::from_iter(dropped), &Vec::from_iter(wanted))
        }))?;
        let record = serde_json::to_string_pretty(&new).ok().filter(|_| new != Record::default());
        // Its diff would only repeat the others, and this mode hides it.
        changes.own(host, &RemotePath::fixed(RECORD), record.map(|text| text + "\n"), 0o600)?;
        let reason =
            if self.all.is_empty() { "no registry is listed" } else { "the registries are set" };
        Ok(Decision { warnings, ..changes.decide(reason) })
    }

    fn for_script(&self, host: &View<'_>) -> Result<Decision, Halt> {
        Ok(self.decide(host)?.needing_new_files())
    }
}

impl Registries {
    fn layout(&self, host: &View<'_>, old: &Record) -> Result<(Layout, Vec<String>), Halt> {
        let (mut layout, mut warnings) = (Layout::default(), Vec::new());
        self.auth_files.iter().for_each(|file| layout.auth_file(&self.all, file));
        for runtime in &self.runtimes {
            match runtime {
                Runtime::Docker => warnings = layout.docker(&self.all),
                Runtime::Crio => {
                    layout.crio(&self.all, self.auth_files.first().map(String::as_str))
                }
                Runtime::Containerd => {
                    let files = self.containerd_files.iter().map(|path| File::read(host, path));
                    for mut file in Halt::all(files)? {
                        // enlist's own settings would otherwise be mistaken for the site's.
                        if let Value::Object(config) = &mut file.config {
                            let ours = old.settings.iter().filter(|place| place.file == file.path);
                            ours.for_each(|place| take(config, &place.keys, None));
                        }
                        layout.containerd(&self.all, &file).map_err(Halt::Refuse)?;
                    }
                }
            }
        }
        Ok((layout, warnings))
    }
}

/// Updates enlist's settings in one shared file, and removes the file if nothing is left in it.
fn edit(
    changes: &mut Changes,
    host: &View<'_>,
    file: &str,
    dropped: &[&Place],
    wanted: &[&Setting],
) -> Result<(), Halt> {
    let (found, text) = host.read_text(&path(file)?)?;
    let (text, mut is_left_empty) = (text.unwrap_or_default(), false);
    // containerd's file may have any name.
    let mut places = dropped.iter().copied().chain(wanted.iter().map(|setting| &setting.place));
    let is_containerds = places.any(|place| place.keys.first().is_some_and(|key| key == "plugins"));
    let format = if is_containerds { ConfigFormat::Toml } else { ConfigFormat::Json };
    let edited = format.edit(&text, |table| {
        dropped.iter().for_each(|place| take(table, &place.keys, place.item.as_deref()));
        wanted.iter().for_each(|setting| put(table, &setting.place.keys, setting));
        is_left_empty = table.is_empty();
    });
    let edited = edited.map_err(|why| Halt::Fail(format!("cannot edit {file}: {why}")))?;
    if is_left_empty {
        changes.remove(&found);
        return Ok(());
    }
    let writer = match wanted.iter().any(|setting| setting.is_secret) {
        true => Writer::creating(0o600),
        false => Writer::default().with_parents(),
    };
    writer.put_into(changes, host, &path(file)?, edited.unwrap_or(text).into()).map(drop)
}

fn put(table: &mut Map<String, Value>, keys: &[String], setting: &Setting) {
    let Some((key, rest)) = keys.split_first() else { return };
    let (there, value) = (table.entry(key).or_insert(Value::Null), &setting.value);
    match (there, rest) {
        (Value::Array(items), []) if items.contains(value) => {}
        (Value::Array(items), []) => items.push(value.clone()),
        (there, []) if setting.place.item.is_some() => *there = vec![value.clone()].into(),
        (there, []) => *there = value.clone(),
        (Value::Object(inner), _) => put(inner, rest, setting),
        (there, _) => {
            let mut inner = Map::new();
            put(&mut inner, rest, setting);
            *there = inner.into();
        }
    }
}

/// Also removes the tables and lists that become empty.
fn take(table: &mut Map<String, Value>, keys: &[String], item: Option<&str>) {
    let Some((key, rest)) = keys.split_first() else { return };
    let goes = match (table.get_mut(key), rest) {
        (Some(Value::Array(items)), []) => {
            items.retain(|it| it.as_str() != item);
            items.is_empty()
        }
        (Some(Value::Object(inner)), [_, ..]) => {
            take(inner, rest, item);
            inner.is_empty()
        }
        (_, rest) => rest.is_empty(),
    };
    if goes {
        table.shift_remove(key);
    }
}

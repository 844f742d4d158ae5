//! `kernel_overrides` comments out the lines of other files that would undo a kernel parameter, or
//! keep a module from loading.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value};

use super::survey::{AbsentModules, KernelFiles};
use super::sysctl::value_text;
use crate::host::config_files::ConfigFile;
use crate::host::files::{Content, RemotePath};
use crate::host::{Halt, View};
use crate::modules::files::{Changes, Writer};
use crate::modules::{Args, Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work};
use crate::render::jinja::to_text;

pub const KERNEL_OVERRIDES: Module = Module {
    names: &["kernel_overrides"],
    about: "Comment out the lines that would undo a kernel parameter or keep a module from loading",
    params: &[
        Param::required(&["sysctl_file"], Type::Path).about("The drop-in that has the parameters."),
        Param::optional(&["settings"], Type::Map).about("The parameters and their values."),
        Param::optional(&["modules"], Type::List)
            .about("Modules that must load. It registers the RPMs that have the absent ones as `packages`."),
        Param::optional(&["extra_modules"], Type::List)
            .about("More modules that must load, and that may come from any package."),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::NOTHING,
    build: |args| {
        Work::on_host(Overrides {
            file: args.need("sysctl_file", Args::string)?,
            settings: args.map("settings").map(settings).unwrap_or_default(),
            modules: args.list("modules").unwrap_or_default(),
            extra_modules: args.list("extra_modules").unwrap_or_default(),
        })
    },
};

/// Returns each parameter with the value that `sysctl` would write.
pub fn settings(map: &Map<String, Value>) -> Vec<(String, String)> {
    map.iter().map(|(name, value)| (name.trim().into(), value_text(&to_text(value)))).collect()
}

/// A line of another file that works against a parameter or a module.
#[derive(Debug)]
pub struct Override {
    pub path: String,
    pub number: usize,
    pub line: String,
    /// What it does, as in "keeps overlay from loading".
    pub effect: String,
}

impl Override {
    pub(super) fn new(file: &ConfigFile, number: usize, line: &str, effect: String) -> Self {
        Self { path: file.path.clone(), number, line: line.into(), effect }
    }
}

struct Overrides {
    file: String,
    settings: Vec<(String, String)>,
    modules: Vec<String>,
    extra_modules: Vec<String>,
}

impl Resource for Overrides {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let (files, absent) = (KernelFiles::read(host), AbsentModules::read(host, &self.modules));
        let (files, absent) = (files?, absent?);
        let mut found = files.against_settings(&self.file, &self.settings);
        found.extend(files.against_modules(&[&self.modules[..], &self.extra_modules].concat()));
        Ok(comment_out(host, &found)?.result("packages", absent.packages()))
    }

    fn for_script(&self, _: &View<'_>) -> Result<Decision, Halt> {
        let decision = Decision::unchanged("a script edits no file of the machine's own");
        Ok(decision.result("packages", Vec::<String>::new()))
    }
}

fn comment_out(host: &View<'_>, overrides: &[Override]) -> Result<Decision, Halt> {
    let read = |it: &Override| host.read(&RemotePath::parse(&it.path).map_err(Halt::Fail)?);
    let mut edits = BTreeMap::<String, (_, BTreeSet<&str>)>::new();
    for (it, (found, content)) in overrides.iter().zip(Halt::all(overrides.iter().map(read))?) {
        // An upgrade or a boot would restore a file outside /etc, so a copy there hides it.
        let target = match Vec::from_iter(it.path.rsplitn(3, '/'))[..] {
            [name, folder, _] if !it.path.starts_with("/etc/") => format!("/etc/{folder}/{name}"),
            _ => found.path.to_string(),
        };
        let edit = edits.entry(target).or_insert((content.unwrap_or_default(), BTreeSet::new()));
        edit.1.insert(&it.line);
    }
    let mut changes = Changes::default();
    Halt::all(edits.iter().map(|(target, (content, lines))| {
        let mut edited = Vec::new();
        for line in content.split_inclusive(|byte| *byte == b'\n') {
            if lines.contains(String::from_utf8_lossy(line).trim()) {
                edited.extend(b"# Disabled by enlist: ");
            }
            edited.extend(line);
        }
        let (path, writer) =
            (RemotePath::parse(target).map_err(Halt::Fail)?, Writer::default().with_parents());
        writer.put_into(&mut changes, host, &path, Content::Bytes(edited.into()))
    }))?;
    Ok(changes.decide("no other file overrides them"))
}

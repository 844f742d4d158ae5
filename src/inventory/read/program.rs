//! Runs an executable inventory, and reads the JSON that it prints.

use std::collections::btree_map::Entry as Slot;
use std::collections::{BTreeMap, HashMap};
use std::io::{self, Read};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use indexmap::IndexSet;

use super::each;
use crate::inventory::builder::Builder;
use crate::inventory::{GroupId, Trust};
use crate::limits::{PROGRAM_BYTES, PROGRAM_SECONDS};
use crate::source::inputs::{self, PathKind};
use crate::source::program::{Bounds, finish};
use crate::source::{Entry, InputError, Node, NodeKind, Source, sha256, yaml};

const SECTIONS: [&str; 3] = ["hosts", "vars", "children"];

/// By command line. A command that reads its inventory twice must see the same one.
static ANSWERS: Mutex<BTreeMap<String, Arc<Source>>> = Mutex::new(BTreeMap::new());

/// A file that has come from Windows is often executable, and still no program.
pub fn is_program(path: &Path) -> bool {
    const STARTS: [&[u8]; 4] = [b"#!", b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe"];
    inputs::kind(path) == Some(PathKind::Executable)
        && inputs::read(path)
            .map_or(true, |bytes| STARTS.iter().any(|start| bytes.starts_with(start)))
}

/// Whether a source is the output of an inventory program.
pub fn has_printed(source: &Arc<Source>) -> bool {
    let answers = ANSWERS.lock().unwrap_or_else(PoisonError::into_inner);
    answers.get(source.name()).is_some_and(|answer| Arc::ptr_eq(answer, source))
}

/// Covers all that inventory programs have printed, if any has run. The order of keys does not count.
pub fn digest() -> Option<String> {
    static DIGEST: OnceLock<Option<String>> = OnceLock::new();
    let sorted = |answer: &Arc<Source>| {
        let mut value: serde_json::Value = serde_json::from_str(answer.text()).unwrap_or_default();
        value.sort_all_objects();
        value.to_string()
    };
    let digest = || {
        let answers = ANSWERS.lock().unwrap_or_else(PoisonError::into_inner);
        let all: String = answers.values().map(sorted).collect();
        (!answers.is_empty()).then(|| sha256(all.as_bytes()))
    };
    DIGEST.get_or_init(digest).clone()
}

pub(in crate::inventory) fn read(
    builder: &mut Builder,
    path: &Path,
    trust: Trust,
) -> Result<(), InputError> {
    trust.allows(|| InputError::new(format!("the inventory {} is a program", path.display())))?;
    let document = ask(path, &["--list"])?;
    let mut hosts = IndexSet::new();
    for group in document.map("an inventory")?.iter().filter(|group| group.key != "_meta") {
        let outcome = read_group(builder, group, &mut hosts);
        builder.keep(outcome);
    }
    let known = document.get("_meta").and_then(|meta| meta.get("hostvars"));
    let known: Option<HashMap<&str, &Node>> = (known.map(|it| it.map("`hostvars`")).transpose()?)
        .map(|entries| entries.iter().map(|entry| (entry.key.as_str(), &entry.value)).collect());
    for host in hosts {
        let variables = match &known {
            Some(known) => known.get(host.as_str()).copied().cloned(),
            None => Some(ask(path, &["--host", &host])?),
        };
        if let Some(variables) = variables {
            builder.set_host_variables(&host, variables.map("a host's variables")?);
        }
    }
    Ok(())
}

fn read_group(
    builder: &mut Builder,
    Entry { key, key_span, value }: &Entry,
    hosts: &mut IndexSet<String>,
) -> Result<(), InputError> {
    let group = builder.declare_group(key, key_span)?;
    let own_name = [Node::from_text(key, key_span.clone())];
    let (members, variables) = match &value.kind {
        // Ansible takes a map with none of a group's keys for one host and its variables.
        NodeKind::Map(_) if SECTIONS.iter().all(|section| value.get(section).is_none()) => {
            (&own_name[..], Some(value))
        }
        NodeKind::Map(_) => (list(value, "hosts")?, value.get("vars")),
        _ => (value.list("a group")?, None),
    };
    for host in members {
        let name = host.text("a host")?;
        builder.add_host(group, name, &host.span)?;
        hosts.insert(name.to_owned());
    }
    let variables = variables.map(|it| it.map("`vars`")).transpose()?.unwrap_or_default();
    each(builder, variables, |builder, variable| builder.set_variable(group, variable));
    each(builder, list(value, "children")?, |builder, child| adopt(builder, group, child));
    Ok(())
}

fn adopt(builder: &mut Builder, parent: GroupId, child: &Node) -> Result<(), InputError> {
    let name = child.text("a child group")?;
    builder.declare_group(name, &child.span)?;
    builder.add_child(parent, name, &child.span)
}

fn list<'a>(group: &'a Node, key: &str) -> Result<&'a [Node], InputError> {
    group.get(key).map_or(Ok(&[]), |items| items.list(&format!("`{key}`")))
}

fn ask(path: &Path, arguments: &[&str]) -> Result<Node, InputError> {
    let call = format!("{} {}", path.display(), arguments.join(" "));
    let mut answers = ANSWERS.lock().unwrap_or_else(PoisonError::into_inner);
    let source = match answers.entry(call.clone()) {
        Slot::Occupied(known) => known.into_mut(),
        Slot::Vacant(slot) => {
            let printed = run(path, arguments).map_err(|error| {
                InputError::new(format!("`{call}` failed: {error}"))
                    .hint("run it by hand, and see what it prints")
            })?;
            slot.insert(Source::decode(call, &printed, false)?)
        }
    };
    let may_be_empty = arguments.len() > 1 && source.text().trim().is_empty();
    match serde_json::from_str::<serde::de::IgnoredAny>(source.text()) {
        Err(error) if !may_be_empty => {
            let message = format!("`{}` did not print JSON: {error}", source.name());
            Err(InputError::new(message).hint("messages belong on its standard error"))
        }
        _ => Ok(yaml::parse_with_repeats(source)?.0),
    }
}

fn run(path: &Path, arguments: &[&str]) -> io::Result<Vec<u8>> {
    let mut complaints = tempfile::tempfile()?;
    let mut program = Command::new(Path::new(".").join(inputs::on_disk(path)));
    program.args(arguments).stdin(Stdio::null()).stdout(Stdio::piped());
    let child = program.stderr(complaints.try_clone()?).spawn().map_err(|error| {
        io::Error::other(format!("{error}; check its `#!` line, which must not end in CRLF"))
    })?;
    let time = Some(Duration::from_secs(PROGRAM_SECONDS));
    let bounds = Bounds { bytes: PROGRAM_BYTES, time, complaints: Some(&complaints) };
    let (status, printed) = finish(child, &bounds)?;
    if status.success() {
        return Ok(printed);
    }
    let mut said = Vec::new();
    io::Seek::rewind(&mut complaints)?;
    complaints.take(4096).read_to_end(&mut said)?;
    Err(io::Error::other(format!("{status}\n{}", String::from_utf8_lossy(&said).trim())))
}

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

/// The output of each command line. A command that reads its inventory twice must get the same
/// result.
static OUTPUTS: Mutex<BTreeMap<String, Arc<Source>>> = Mutex::new(BTreeMap::new());

/// A file that was copied from Windows is often executable without being a program.
pub fn is_program(path: &Path) -> bool {
    const STARTS: [&[u8]; 4] = [b"#!", b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe"];
    inputs::kind(path) == Some(PathKind::Executable)
        && inputs::read(path)
            .map_or(true, |bytes| STARTS.iter().any(|start| bytes.starts_with(start)))
}

/// Whether a source is the output of an inventory program.
pub fn has_printed(source: &Arc<Source>) -> bool {
    let outputs = OUTPUTS.lock().unwrap_or_else(PoisonError::into_inner);
    outputs.get(source.name()).is_some_and(|output| Arc::ptr_eq(output, source))
}

/// Returns a digest of the output of all inventory programs, if any has run. The order of keys is
/// ignored.
pub fn digest() -> Option<String> {
    static DIGEST: OnceLock<Option<String>> = OnceLock::new();
    let sorted = |output: &Arc<Source>| {
        let mut value: serde_json::Value = serde_json::from_str(output.text()).unwrap_or_default();
        value.sort_all_objects();
        value.to_string()
    };
    let digest = || {
        let outputs = OUTPUTS.lock().unwrap_or_else(PoisonError::into_inner);
        let all: String = outputs.values().map(sorted).collect();
        (!outputs.is_empty()).then(|| sha256(all.as_bytes()))
    };
    DIGEST.get_or_init(digest).clone()
}

pub(in crate::inventory) fn read(
    builder: &mut Builder,
    path: &Path,
    trust: Trust,
) -> Result<(), InputError> {
    trust.allows(|| InputError::new(format!("the inventory {} is a program", path.display())))?;
    let document = call_program(path, &["--list"])?;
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
            None => Some(call_program(path, &["--host", &host])?),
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
        // Ansible treats a map with none of a group's keys as one host and its variables.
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
    each(builder, list(value, "children")?, |builder, child| add_child(builder, group, child));
    Ok(())
}

fn add_child(builder: &mut Builder, parent: GroupId, child: &Node) -> Result<(), InputError> {
    let name = child.text("a child group")?;
    builder.declare_group(name, &child.span)?;
    builder.add_child(parent, name, &child.span)
}

fn list<'a>(group: &'a Node, key: &str) -> Result<&'a [Node], InputError> {
    group.get(key).map_or(Ok(&[]), |items| items.list(&format!("`{key}`")))
}

fn call_program(path: &Path, arguments: &[&str]) -> Result<Node, InputError> {
    let call = format!("{} {}", path.display(), arguments.join(" "));
    let mut outputs = OUTPUTS.lock().unwrap_or_else(PoisonError::into_inner);
    let source = match outputs.entry(call.clone()) {
        Slot::Occupied(known) => known.into_mut(),
        Slot::Vacant(slot) => {
            let printed = run(path, arguments).map_err(|error| {
                InputError::new(format!("`{call}` failed: {error}"))
                    .hint("run it yourself to see what it prints")
            })?;
            slot.insert(Source::decode(call, &printed, false)?)
        }
    };
    let may_be_empty = arguments.len() > 1 && source.text().trim().is_empty();
    match serde_json::from_str::<serde::de::IgnoredAny>(source.text()) {
        Err(error) if !may_be_empty => {
            let message = format!("`{}` did not print valid JSON: {error}", source.name());
            Err(InputError::new(message).hint("it must print any messages to standard error"))
        }
        _ => Ok(yaml::parse_with_repeats(source)?.0),
    }
}

fn run(path: &Path, arguments: &[&str]) -> io::Result<Vec<u8>> {
    let mut stderr_file = tempfile::tempfile()?;
    let mut program = Command::new(Path::new(".").join(inputs::on_disk(path)));
    program.args(arguments).stdin(Stdio::null()).stdout(Stdio::piped());
    let child = program.stderr(stderr_file.try_clone()?).spawn().map_err(|error| {
        io::Error::other(format!("{error}; check its `#!` line, which must not end in CRLF"))
    })?;
    let time = Some(Duration::from_secs(PROGRAM_SECONDS));
    let bounds = Bounds { bytes: PROGRAM_BYTES, time, stderr_file: Some(&stderr_file) };
    let (status, printed) = finish(child, &bounds)?;
    if status.success() {
        return Ok(printed);
    }
    let mut stderr = Vec::new();
    io::Seek::rewind(&mut stderr_file)?;
    stderr_file.take(4096).read_to_end(&mut stderr)?;
    Err(io::Error::other(format!("{status}\n{}", String::from_utf8_lossy(&stderr).trim())))
}

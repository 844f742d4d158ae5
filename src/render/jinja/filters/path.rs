//! Filters over paths. Those that read the controller record what they read, as a lookup does.

use std::path::Path;

use minijinja::{State, Value};

use super::super::call::{Call, Entry};
use super::super::error::{Result, invalid};
use crate::source::inputs;

pub const TABLE: &[Entry] = &[
    Entry::new("normpath", &[], |c| Ok(normalise(path(c.input)?).into())),
    Entry::new("relpath", &["start"], relative),
    Entry::new("commonpath", &[], common),
    Entry::new("realpath", &[], |c| {
        let full = inputs::absolute(&Path::new(".").join(path(c.input)?));
        let full = full.map_err(|_| invalid("the current folder cannot be found"))?;
        // The part that does not exist yet is kept as it is written.
        let real = full.ancestors().find_map(|start| {
            Some(start.canonicalize().ok()?.join(full.strip_prefix(start).ok()?))
        });
        Ok(normalise(&real.unwrap_or(full).to_string_lossy()).into())
    }),
    Entry::new("expanduser", &[], expand_user),
    Entry::with_state("expandvars", &[], expand_variables),
    Entry::with_state("fileglob", &[], |state, c| {
        look_up(state, "query", &["fileglob".into(), c.input.clone()])
    }),
    Entry::new("win_basename", &[], |c| Ok(split_windows(path(c.input)?)[2].into())),
    Entry::new("win_dirname", &[], |c| {
        let [drive, folder, _] = split_windows(path(c.input)?);
        let trimmed = folder.trim_end_matches(['/', '\\']);
        Ok([drive, if trimmed.is_empty() { folder } else { trimmed }].concat().into())
    }),
    Entry::new("win_splitdrive", &[], |c| {
        let [drive, folder, name] = split_windows(path(c.input)?);
        Ok(Value::from_iter([drive, &[folder, name].concat()]))
    }),
];

pub fn path(value: &Value) -> Result<&str> {
    value.as_str().ok_or_else(|| invalid(format!("expected a path, got {}", value.kind())))
}

fn parts(path: &str) -> Vec<&str> {
    path.split('/').filter(|part| !matches!(*part, "" | ".")).collect()
}

fn normalise(path: &str) -> String {
    // POSIX lets exactly two leading slashes have a meaning of their own.
    let slashes = path.len() - path.trim_start_matches('/').len();
    let root = &path[..if slashes > 2 { 1 } else { slashes }];
    let mut kept = Vec::new();
    for part in parts(path) {
        match (part, kept.last()) {
            ("..", None) if !root.is_empty() => {}
            ("..", Some(last)) if *last != ".." => drop(kept.pop()),
            _ => kept.push(part),
        }
    }
    Some(root.to_owned() + &kept.join("/")).filter(|it| !it.is_empty()).unwrap_or(".".into())
}

fn shared(one: &[&str], other: &[&str]) -> usize {
    one.iter().zip(other).take_while(|(one, other)| one == other).count()
}

fn relative(call: &Call) -> Result<Value> {
    let full = |path: &str| inputs::full_path(Path::new(path)).to_string_lossy().into_owned();
    let (to, from) = (full(path(call.input)?), full(&call.text_or("start", ".")?));
    let (to, from) = (parts(&to), parts(&from));
    let shared = shared(&to, &from);
    Ok(normalise(&[&vec![".."; from.len() - shared][..], &to[shared..]].concat().join("/")).into())
}

fn common(call: &Call) -> Result<Value> {
    let items = call.input_items()?;
    let paths = items.iter().map(path).collect::<Result<Vec<_>>>()?;
    let is_absolute = paths.first().is_some_and(|first| first.starts_with('/'));
    if paths.is_empty() || paths.iter().any(|path| path.starts_with('/') != is_absolute) {
        return Err(invalid("expected paths that are all absolute or all relative"));
    }
    let mut common = parts(paths[0]);
    paths.iter().for_each(|path| common.truncate(shared(&common, &parts(path))));
    Ok([if is_absolute { "/" } else { "" }, &common.join("/")].concat().into())
}

fn expand_user(call: &Call) -> Result<Value> {
    let Some(text) = path(call.input)?.strip_prefix('~') else { return Ok(call.input.clone()) };
    let (user, rest) = text.split_at(text.find('/').unwrap_or(text.len()));
    let home = match user {
        "" => inputs::variable("HOME").map_err(|_| invalid("the plan did not record `HOME`"))?,
        _ => crate::render::accounts::home_of(user),
    };
    let expanded = home.map(|home| [home.trim_end_matches('/'), rest].concat());
    Ok(expanded.map_or(call.input.clone(), |it| if it.is_empty() { "/".into() } else { it.into() }))
}

fn look_up(state: &mut State, function: &str, args: &[Value]) -> Result<Value> {
    let function =
        state.lookup(function).ok_or_else(|| invalid("nothing can be looked up here"))?;
    function.call(state, args)
}

/// It goes through the `env` lookup, which knows whether a value is secret.
fn expand_variables(state: &mut State, call: &Call) -> Result<Value> {
    let mut pieces = path(call.input)?.split('$');
    let mut expanded = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let end = piece.find(|it: char| !it.is_ascii_alphanumeric() && it != '_');
        let braced = piece.strip_prefix('{').and_then(|rest| rest.split_once('}'));
        let (name, rest) = braced.unwrap_or(piece.split_at(end.unwrap_or(piece.len())));
        let written = format!("${}", &piece[..piece.len() - rest.len()]);
        let default = minijinja::value::Kwargs::from_iter([("default", Value::from(written))]);
        let value = look_up(state, "lookup", &["env".into(), name.into(), default.into()])?;
        expanded.extend([&value.to_string(), rest]);
        super::super::value::check_size(expanded.len())?;
    }
    Ok(expanded.into())
}

/// Returns the drive or share, the folder with its last separator, and the name.
fn split_windows(path: &str) -> [&str; 3] {
    let separators = path.match_indices(['/', '\\']).map(|(at, _)| at);
    let drive = match path.as_bytes() {
        [b'/' | b'\\', b'/' | b'\\', ..] => separators.clone().nth(3).unwrap_or(path.len()),
        [_, b':', ..] => 2,
        _ => 0,
    };
    let name = separators.filter(|at| *at >= drive).max().map_or(drive, |at| at + 1);
    [&path[..drive], &path[drive..name], &path[name..]]
}

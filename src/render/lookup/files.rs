//! The lookups that read the controller's files.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use super::{Found, Request, check_count, gather, invalid, is_true, lists};
use crate::render::guess::ALTERNATIVE;
use crate::render::jinja::to_text;
use crate::render::{LocalFiles, RenderError};

impl Request<'_> {
    fn files(&self) -> &LocalFiles {
        self.renderer.files()
    }
}

fn text_of(path: PathBuf) -> Value {
    path.to_string_lossy().into()
}

/// Reads a text file, and notes whether it is secret.
pub fn read(request: &Request<'_>, name: &str) -> Result<String, RenderError> {
    let source = request.files().text("files", name)?;
    request.renderer.note_secrets_in(&source.text().into(), source.is_secret());
    request.renderer.reads().secret |= source.is_secret();
    Ok(source.text().to_owned())
}

pub fn unvault(request: &Request<'_>) -> Found {
    gather(request.terms.iter().map(|name| Ok(read(request, &to_text(name))?.into())))
}

pub fn file(request: &Request<'_>) -> Found {
    let strips = |side, default| is_true(request.options.get(side)).unwrap_or(default);
    let read = |name: &Value| {
        let text = read(request, &to_text(name))?;
        let text = if strips("lstrip", false) { text.trim_start() } else { &text };
        Ok(if strips("rstrip", true) { text.trim_end() } else { text }.into())
    };
    gather(request.terms.iter().map(read))
}

pub fn template(request: &Request<'_>) -> Found {
    let renderer = match request.options.get("template_vars") {
        None => request.renderer.clone(),
        Some(Value::Object(given)) => request.renderer.with_locals(given),
        Some(_) => return Err(invalid("`template_vars` must be a map")),
    };
    let render =
        |name: &Value| Ok(renderer.file(&request.files().template(&to_text(name))?)?.into());
    gather(request.terms.iter().map(render))
}

pub fn fileglob(request: &Request<'_>) -> Found {
    let files = request.files();
    let matches = |term| {
        let paths = files.matching("files", &to_text(term))?;
        Ok(paths.into_iter().map(text_of).collect())
    };
    Ok(lists::spread(&gather(request.terms.iter().map(matches))?))
}

pub fn first_found(request: &Request<'_>) -> Found {
    let (files, mut options) = (request.files(), request.options.clone());
    let mut names = if request.terms.is_empty() { names_in(&options)? } else { Vec::new() };
    for term in lists::flattened(request)? {
        match term {
            Value::Object(own) => {
                options.extend(own);
                names.extend(names_in(&options)?);
            }
            name => {
                options.insert("files".into(), name);
                names.extend(names_in(&options)?);
            }
        }
        check_count("first_found", names.len())?;
    }
    let mut found = Vec::new();
    for name in names {
        if request.renderer.is_guessing && name.contains('*') {
            found.extend(files.candidates(request.subfolder, &name));
        } else if let Some(path) = files.find(request.subfolder, &name) {
            found.push(path);
            break;
        }
    }
    let found: Vec<_> = found.iter().map(|path| path.to_string_lossy()).collect();
    match (found.is_empty(), is_true(options.get("skip"))) {
        (false, _) => Ok(vec![found.join(ALTERNATIVE).into()]),
        (true, Some(true)) => Ok(Vec::new()),
        (true, _) => Err(invalid("`first_found` did not find any of its files")),
    }
}

/// Returns every combination of `paths` and `files`.
fn names_in(options: &Map<String, Value>) -> Result<Vec<String>, RenderError> {
    let split = |key: &str, marks: &[char]| -> Vec<String> {
        let texts = lists::spread(options.get(key).map(std::slice::from_ref).unwrap_or_default());
        let parts =
            |text: &Value| to_text(text).split(marks).map(str::to_owned).collect::<Vec<_>>();
        texts.iter().flat_map(parts).filter(|part| !part.is_empty()).collect()
    };
    let (files, paths) = (split("files", &[',', ';']), split("paths", &[',', ':', ';']));
    if paths.is_empty() {
        return Ok(files);
    }
    check_count("first_found", files.len().saturating_mul(paths.len()))?;
    let below =
        |path| files.iter().map(move |file| Path::new(path).join(file).display().to_string());
    let names = gather(paths.iter().flat_map(below).map(|name| Ok(name.into())))?;
    Ok(names.iter().map(to_text).collect())
}

//! Asks the installed Ansible which modules it has.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Stdio;
use std::sync::{Mutex, OnceLock, PoisonError};

use serde::Deserialize;

use super::{Available, Workspace};

/// Starting Ansible takes about a second, so each name is asked for once.
static KNOWN: Mutex<BTreeMap<String, Option<Available>>> = Mutex::new(BTreeMap::new());

/// The oldest Python that Ansible supports on a host, once it has been asked and has told.
pub(super) static OLDEST_PYTHON: OnceLock<[u32; 2]> = OnceLock::new();

#[derive(Deserialize)]
struct Answer {
    modules: BTreeMap<String, Option<Available>>,
    oldest_python: Option<[u32; 2]>,
}

/// Returns the first of these modules that Ansible has.
pub fn look_up(program: &Path, names: &[String]) -> Result<Option<Available>, String> {
    let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    let new: Vec<&String> = names.iter().filter(|name| !known.contains_key(*name)).collect();
    if !new.is_empty() {
        let answer = ask(program, &new).map_err(|error| error.to_string())?;
        known.extend(answer.modules);
        answer.oldest_python.into_iter().for_each(|it| _ = OLDEST_PYTHON.set(it));
    }
    Ok(names.iter().find_map(|name| *known.get(name)?))
}

fn ask(program: &Path, names: &[&String]) -> std::io::Result<Answer> {
    let workspace = Workspace::new()?;
    workspace.write("question.json", &serde_json::to_vec(names)?)?;
    let playbook = workspace.write("empty.yml", b"- {hosts: all, gather_facts: false}")?;
    let output = workspace.command(program, &playbook).stdin(Stdio::null()).output()?;
    serde_json::from_slice(&output.stdout)
        .map_err(|_| std::io::Error::other(String::from_utf8_lossy(&output.stderr).trim()))
}

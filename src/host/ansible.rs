//! One task that Ansible runs, because enlist lacks its module.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use serde_json::{Map, Value};

use super::files::sha256;
use super::journal::Record;
use super::program::{Outcome, OutputReader, ProgramChange};
use super::{Effect, Footprint};
use crate::remote::{Reply, Script};
use crate::sh;

/// The files of a module that comes with a role or a playbook, by their paths below it.
pub type OwnFiles = BTreeMap<PathBuf, Vec<u8>>;

#[derive(Clone)]
pub struct AnsibleAction {
    pub module: String,
    pub arguments: Map<String, Value>,
    pub own_files: Arc<OwnFiles>,
}

/// The arguments are left out, because they may contain a secret.
impl fmt::Debug for AnsibleAction {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.module)
    }
}

impl Effect for AnsibleAction {
    fn describe(&self) -> String {
        format!("run `{}` with Ansible", self.module)
    }

    /// Ansible writes the commands, so this is never sent. It has all that an approval must cover.
    fn script(&self) -> Script {
        let files = self.own_files.iter();
        let files = files.flat_map(|(path, bytes)| [path.display().to_string(), sha256(bytes)]);
        let call = [self.module.clone(), Value::from(self.arguments.clone()).to_string()];
        sh!("false ", Script::words(call.into_iter().chain(files)))
    }

    fn record(&self) -> Option<Record> {
        let subject = format!("whatever Ansible's `{}` changed", self.module);
        Some(Record::Program(ProgramChange { subject, reversal: None }))
    }

    fn footprint(&self) -> Footprint {
        Footprint::Anything
    }

    fn output_reader(&self) -> Option<&OutputReader> {
        Some(&read_result)
    }
}

/// The output is the module's result, as JSON.
fn read_result(reply: &Reply) -> Outcome {
    let Ok(mut result) = serde_json::from_slice::<Map<String, Value>>(&reply.stdout) else {
        let failure = Some("Ansible's result is not valid JSON".into());
        return Outcome { failure, ..Outcome::default() };
    };
    // `invocation` repeats the arguments, which may be secret.
    result.retain(|name, _| {
        !name.starts_with("_ansible_")
            && !["invocation", "exception", "deprecations", "diff"].contains(&name.as_str())
    });
    let is_set = |name| result.get(name) == Some(&Value::Bool(true));
    let text = |name| result.get(name).and_then(Value::as_str).filter(|it| !it.trim().is_empty());
    let failure = is_set("failed").then(|| {
        let message = text("msg").unwrap_or("the module failed");
        text("module_stderr").map_or(message.to_owned(), |it| format!("{message}\n{}", it.trim()))
    });
    let warnings = result.get("warnings").and_then(Value::as_array).into_iter().flatten();
    Outcome {
        changed_nothing: !is_set("changed"),
        is_skipped: is_set("skipped"),
        failure,
        warnings: warnings.filter_map(Value::as_str).map(str::to_owned).collect(),
        facts: result.get("ansible_facts").and_then(Value::as_object).cloned().unwrap_or_default(),
        result,
    }
}

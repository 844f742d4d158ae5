//! A saved plan: the report that was reviewed, what it allows, and the inputs to plan again.

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use super::plan_inputs::{ChangedInput, PlanInputs};
use super::variables::Variables;
use super::{Document, RunInfo};
use crate::engine::{Approval, Job, Outcome, Salt};
use crate::inventory::ExtraVars;
use crate::source::{InputError, InputErrors, inputs, vault};

/// A command's flags by their long names, which later versions keep. Its arguments have no name.
pub type Flags = IndexMap<String, Vec<String>>;

/// The command that made a plan, and that its `flags` belong to.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PlanCommand {
    #[default]
    Plan,
    Remove,
    Clear,
    Replace,
    Maintain,
    Sync,
    Upgrade,
}

#[derive(Serialize, Deserialize)]
pub struct SavedPlan {
    format: String,
    version: u32,
    pub report: Document,
    /// Only `plan` could save one of version 1.
    #[serde(default)]
    pub command: PlanCommand,
    pub flags: Flags,
    pub variables: Variables,
    pub inputs: PlanInputs,
    approval: Approval,
    /// A plan without secrets, and one of version 1, has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    key: Option<Key>,
}

/// Says how to derive the key of the approval's digests, which the plan does not hold.
#[derive(Serialize, Deserialize)]
struct Key {
    /// Whoever can read the repository has its vaults, but not their password.
    has_vault_password: bool,
    check: String,
}

const KEY_CHECK: [&str; 1] = ["check"];

impl SavedPlan {
    pub(super) const FORMAT: &str = "enlist-plan";
    pub(super) const VERSION: u32 = 2;

    /// `extra_vars` are the arguments of `-e`, which `flags` must not hold.
    pub fn of(
        job: &Job,
        plan: &Outcome,
        report: Document,
        (command, flags): (PlanCommand, Flags),
        extra_vars: &[String],
    ) -> Result<Self, InputErrors> {
        let salt = Salt::random();
        // The job's variables also include those that the command computed, which the plan covers.
        let given = ExtraVars::parse(extra_vars)?;
        let variables = Variables::of(extra_vars, &given, &plan.secrets, &salt);
        let inputs = PlanInputs::of(job, &plan.secrets, &salt);
        let password = vault::password_in_use();
        let secrets = secrets(&inputs, &variables, &given, password);
        let salt = if secrets.is_empty() { salt } else { salt.with_key(&secrets) };
        let key = Key { has_vault_password: password.is_some(), check: salt.digest(KEY_CHECK) };
        Ok(Self {
            format: Self::FORMAT.into(),
            version: Self::VERSION,
            report: Document { run: Some(RunInfo::of(plan)), ..report },
            command,
            flags,
            variables,
            inputs,
            approval: job.approval(plan, salt),
            key: (!secrets.is_empty()).then_some(key),
        })
    }

    /// The salt of the inputs' digests.
    pub fn salt(&self) -> &Salt {
        &self.approval.salt
    }

    /// The inputs must have been restored, and `given` are the variables of `-e`.
    pub fn approval(&self, given: &ExtraVars) -> Result<Approval, Box<ChangedInput>> {
        let mut approval = self.approval.clone();
        let Some(key) = &self.key else { return Ok(approval) };
        let derive = |password: Option<&[u8]>| {
            let salt =
                self.salt().with_key(&secrets(&self.inputs, &self.variables, given, password));
            (salt.digest(KEY_CHECK) == key.check).then_some(salt)
        };
        let salt = match key.has_vault_password {
            true => vault::passwords().map(Some).find_map(derive),
            false => derive(None),
        };
        let input = if key.has_vault_password { "the vault password" } else { "a secret" };
        approval.salt =
            salt.ok_or_else(|| ChangedInput::new(input, "the plan was made with another one"))?;
        Ok(approval)
    }
}

fn secrets(
    inputs: &PlanInputs,
    variables: &Variables,
    given: &ExtraVars,
    vault_password: Option<&[u8]>,
) -> Vec<Vec<u8>> {
    let others = variables.secrets(given).chain(vault_password.map(Vec::from));
    inputs.secrets().into_iter().chain(others).collect()
}

/// The file that a plan is saved to. It is checked before any host is read, and is private.
pub struct PlanFile {
    pub path: PathBuf,
    draft: NamedTempFile,
}

impl PlanFile {
    pub fn claim(path: &Path) -> Result<Self, InputError> {
        let name = path.display();
        if path.metadata().is_ok_and(|it| !it.is_file() || it.len() > 0 && !is_a_plan(path)) {
            let error = InputError::new(format!("{name} already exists and is not a saved plan"));
            return Err(error.hint("give --out another name"));
        }
        let folder = path.parent().filter(|it| *it != Path::new("")).unwrap_or(Path::new("."));
        let draft = tempfile::Builder::new().prefix(".enlist-plan").tempfile_in(folder);
        let cannot = |error: io::Error| crate::source::inputs::unwritable(path, &error);
        Ok(Self { path: path.to_owned(), draft: draft.map_err(cannot)? })
    }

    pub fn write(mut self, plan: &SavedPlan) -> io::Result<()> {
        self.draft.write_all((serde_json::to_string(plan)? + "\n").as_bytes())?;
        self.draft.as_file().sync_all()?;
        self.draft.persist(&self.path)?;
        Ok(())
    }
}

fn is_a_plan(path: &Path) -> bool {
    let mut start = String::new();
    let read = inputs::open(path).and_then(|file| file.take(32).read_to_string(&mut start));
    read.is_ok() && start.contains(SavedPlan::FORMAT)
}

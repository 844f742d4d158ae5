//! A saved plan: the report that was reviewed, what it allows, and all it takes to plan again.

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use super::carried::Carried;
use super::variables::Variables;
use super::{Document, RunInfo};
use crate::engine::{Approval, Job, Outcome, Salt};
use crate::inventory::ExtraVars;
use crate::source::{InputError, InputErrors, inputs};

/// A command's flags by their long names, which later versions keep. Its arguments have no name.
pub type Flags = IndexMap<String, Vec<String>>;

/// The command that made a plan, and that its `flags` belong to.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Maker {
    #[default]
    Plan,
    Remove,
    Clear,
}

#[derive(Serialize, Deserialize)]
pub struct SavedPlan {
    format: String,
    version: u32,
    pub report: Document,
    /// Only `plan` could save one of version 1.
    #[serde(default)]
    pub command: Maker,
    pub flags: Flags,
    pub variables: Variables,
    pub inputs: Carried,
    pub approval: Approval,
}

impl SavedPlan {
    pub(super) const FORMAT: &str = "enlist-plan";
    pub(super) const VERSION: u32 = 2;

    /// `extra_vars` are the arguments of `-e`, which `flags` must not hold.
    pub fn of(
        job: &Job,
        plan: &Outcome,
        report: Document,
        (command, flags): (Maker, Flags),
        extra_vars: &[String],
    ) -> Result<Self, InputErrors> {
        let salt = Salt::random();
        // The job's own also have what the command has worked out, which the plan itself covers.
        let given = ExtraVars::parse(extra_vars)?;
        Ok(Self {
            format: Self::FORMAT.into(),
            version: Self::VERSION,
            report: Document { run: Some(RunInfo::of(plan)), ..report },
            command,
            flags,
            variables: Variables::of(extra_vars, &given, &plan.secrets, &salt),
            inputs: Carried::of(job, &plan.secrets, &salt),
            approval: Approval::of(job, plan, salt),
        })
    }
}

/// The place of a plan, claimed before the hosts are read. Only its owner can read the file.
pub struct Destination {
    pub path: PathBuf,
    draft: NamedTempFile,
}

impl Destination {
    pub fn claim(path: &Path) -> Result<Self, InputError> {
        let name = path.display();
        if path.metadata().is_ok_and(|it| !it.is_file() || it.len() > 0 && !is_a_plan(path)) {
            let error = InputError::new(format!("{name} exists, and is no saved plan"));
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

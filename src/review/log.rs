//! The log of an apply: JSON lines that only grow, so that a run which is killed still leaves one.

use std::fs::{DirBuilder, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::build::Builder;
use super::{Document, Kind, RunInfo, Task};
use crate::engine::{Job, Record, Stats, Status};
use crate::secrets::KnownSecrets;

pub(super) const FORMAT: &str = "enlist-log";
pub(super) const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub(super) struct Head {
    format: String,
    version: u32,
    playbook: String,
    run: RunInfo,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Line<D> {
    /// A task that changed something or failed, written as it ends on a host.
    Task(Box<Task>),
    Report(D),
}

pub struct Log {
    file: File,
    pub path: PathBuf,
}

impl Log {
    /// Where logs go unless the operator names a file.
    pub fn folder() -> io::Result<PathBuf> {
        let set = |name| std::env::var_os(name).map(PathBuf::from).filter(|it| it.is_absolute());
        let state = set("XDG_STATE_HOME").or_else(|| Some(set("HOME")?.join(".local/state")));
        Ok(state.ok_or_else(|| io::Error::other("HOME is not set"))?.join("enlist/runs"))
    }

    pub fn latest() -> Option<PathBuf> {
        let entries = Self::folder().ok()?.read_dir().ok()?.flatten();
        let logs = entries.map(|entry| entry.path());
        logs.filter(|path| path.extension().is_some_and(|it| it == "jsonl")).max()
    }

    pub fn create_in_folder() -> io::Result<Self> {
        let folder = Self::folder()?;
        DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        let time = jiff::Timestamp::now().strftime("%Y%m%dT%H%M%S%.3fZ");
        Self::create(&folder.join(format!("{time}-{}.jsonl", std::process::id())))
    }

    /// An older log is never replaced.
    pub fn create(path: &Path) -> io::Result<Self> {
        let file = OpenOptions::new().append(true).create_new(true).mode(0o600).open(path)?;
        Ok(Self { file, path: path.to_owned() })
    }

    pub fn begin(&self, job: &Job, run: RunInfo) -> io::Result<()> {
        let playbook = job.playbook.name.clone();
        self.write(&Head { format: FORMAT.into(), version: VERSION, playbook, run })
    }

    /// The details wait for the report, by when the run knows all its secrets.
    pub fn note(&self, job: &Job, record: &Record, secrets: &KnownSecrets) -> io::Result<()> {
        if record.status <= Status::Ok {
            return Ok(());
        }
        let record = Record { details: Vec::new(), ..record.clone() };
        let task = Builder::new(job, secrets, Kind::Apply).task(&[record]);
        task.map_or(Ok(()), |task| self.write(&Line::<()>::Task(task.into())))
    }

    pub fn end(&self, report: &Document) -> io::Result<()> {
        self.write(&Line::Report(report))
    }

    fn write(&self, line: &impl Serialize) -> io::Result<()> {
        (&self.file).write_all((serde_json::to_string(line)? + "\n").as_bytes())
    }
}

/// Returns the final report, or rebuilds one from the lines of a run that did not write it.
pub(super) fn read(head: Head, bytes: &[u8]) -> Document {
    let mut tasks: IndexMap<(Option<usize>, String), Task> = IndexMap::new();
    let mut stats: IndexMap<String, Stats> = IndexMap::new();
    for line in bytes.split(|byte| *byte == b'\n').skip(1) {
        let task = match serde_json::from_slice::<Line<Box<Document>>>(line) {
            Ok(Line::Report(document)) => return *document,
            Ok(Line::Task(task)) => *task,
            Err(_) => continue,
        };
        for (host, result) in &task.hosts {
            stats
                .entry(host.clone())
                .or_default()
                .count(result.status, result.status == Status::Changed);
        }
        let hosts = task.hosts.clone();
        tasks.entry((task.number, task.name.clone())).or_insert(task).hosts.extend(hosts);
    }
    tasks.sort_keys();
    let warning = "this log is incomplete: the run was killed or is still going, or the file is \
        truncated. It lists the changes and failures up to that point, without their details";
    Document {
        run: Some(head.run),
        interrupted: true,
        tasks: tasks.into_values().collect(),
        warnings: vec![warning.into()],
        stats,
        ..Document::empty(Kind::Apply, head.playbook)
    }
}

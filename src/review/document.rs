//! The one structure that every view of a run is made from. As JSON it is the report for scripts,
//! and a part of saved plans and logs, so a field is never renamed. It holds no secret.

use std::sync::Arc;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::diff::ShownDiff;
use super::{Outline, Reach};
use crate::engine::{Location, Stats, Status};
use crate::host::Concern;
use crate::kube::doctor::Finding;
use crate::source::privacy::PrivateInput;

pub const VERSION: u32 = 1;
/// How the name of a file in the binary starts.
const SHIPPED: &str = "(shipped) ";

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Validate,
    Offline,
    Plan,
    Apply,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Document {
    pub version: u32,
    pub mode: Kind,
    pub playbook: String,
    /// Set in a saved plan and in an apply.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<RunInfo>,
    pub interrupted: bool,
    /// Set in a plan and in an apply.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reach: Option<Reach>,
    /// The names of the private files and the environment variables that the run has read.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub private_inputs: Vec<PrivateInput>,
    pub tasks: Vec<Task>,
    /// What an examination of the nodes found, after a scale-up failed on them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub diagnosis: Vec<Finding>,
    pub warnings: Vec<String>,
    pub stats: IndexMap<String, Stats>,
    #[serde(default)]
    pub graph: Outline,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RunInfo {
    /// The hosts' journals record the same id.
    pub id: String,
    pub user: String,
    pub machine: String,
    pub enlist: String,
    pub started: jiff::Timestamp,
    /// `None` for a run that never ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seconds: Option<f64>,
    /// The id of the saved plan that it applied.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plan: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Task {
    /// `None` for a step that is no task, such as a flush of handlers that failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub number: Option<usize>,
    pub name: String,
    pub play: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub template: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub module: Option<String>,
    pub handler: bool,
    pub source: String,
    pub hosts: IndexMap<String, HostResult>,
}

impl Task {
    /// What views call the task, such as `dns-client: Install dnsmasq`.
    pub fn label(&self) -> String {
        let handler = if self.handler { "Handler: " } else { "" };
        let template = self.template.as_ref().map(|name| format!("{name}: ")).unwrap_or_default();
        format!("{handler}{template}{}", self.name)
    }

    /// The label after the task's number, which identifies the task in JSON.
    pub fn title(&self) -> String {
        match self.number.filter(|_| !self.handler) {
            Some(number) => format!("{number}. {}", self.label()),
            None => self.label(),
        }
    }

    /// Whether it comes from a playbook or a template in the binary, which no user has replaced.
    pub fn is_shipped(&self) -> bool {
        self.source.starts_with(SHIPPED)
    }

    /// The folder under `templates/` that it comes from.
    pub fn shipped_template(&self) -> Option<&str> {
        Some(self.source.strip_prefix(SHIPPED)?.split_once('/')?.0)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CertaintyKind {
    Definite,
    Expected,
    Unknown,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct HostResult {
    pub status: Status,
    pub certainty: CertaintyKind,
    /// The number of the task that keeps this one from being definite.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after: Option<usize>,
    /// In an apply: seconds from the start of the run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub started: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seconds: Option<f64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub items: Vec<Item>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Item {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub item: Option<String>,
    pub status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delegate: Option<String>,
    pub summary: String,
    /// The summary is the point of the task, as with `debug`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub message: bool,
    /// In a plan: an apply has something to do here, even if that counts as no change.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub pending: bool,
    /// It read a fact that keeps changing, such as the time.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub volatile: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arguments: Option<Arc<Map<String, Value>>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub actions: Vec<ShownAction>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub diffs: Vec<ShownDiff>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input_error: Option<ShownError>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rc: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stdout: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stderr: Option<String>,
}

impl Item {
    /// Whether a view shows it without being asked for everything.
    pub fn is_notable(&self) -> bool {
        self.status > Status::Ok || self.message || self.pending || !self.warnings.is_empty()
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ShownAction {
    pub what: String,
    pub on: Location,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub concern: Option<Concern>,
}

/// An error in the input.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ShownError {
    pub message: String,
    pub file: Option<String>,
    pub line: Option<usize>,
    pub hint: Option<String>,
}

impl Document {
    pub fn has_failures(&self) -> bool {
        self.tasks.iter().flat_map(|task| task.hosts.values()).any(|it| it.status.stops_the_host())
    }

    pub(super) fn empty(mode: Kind, playbook: String) -> Self {
        Self {
            version: VERSION,
            mode,
            playbook,
            run: None,
            interrupted: false,
            reach: None,
            private_inputs: Vec::new(),
            tasks: Vec::new(),
            diagnosis: Vec::new(),
            warnings: Vec::new(),
            stats: IndexMap::new(),
            graph: Outline::default(),
        }
    }

    /// The path of the playbook, unless it is a shipped one.
    pub fn own_playbook(&self) -> Option<&str> {
        Some(self.playbook.as_str()).filter(|name| !name.starts_with(SHIPPED))
    }

    /// Finds a task, with its index, by the [`Task::title`] that an alert or a touch has.
    pub fn task_titled(&self, title: &str) -> Option<(usize, &Task)> {
        let mut tasks = self.tasks.iter().enumerate();
        tasks.find(|(_, task)| title.ends_with(&task.name) && task.title() == title)
    }

    /// The [`Task::label`] of the task with this title.
    pub fn label_of(&self, title: &str) -> String {
        self.task_titled(title).map_or_else(|| title.to_owned(), |(_, task)| task.label())
    }
}

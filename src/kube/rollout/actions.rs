//! The changes with which a rollout records its progress.

use serde_json::json;

use super::{Maintenance, Record};
use crate::host::journal;
use crate::host::{Effect, Footprint, Intent, Plugin, Site};
use crate::kube::actions::{kubectl, retried};
use crate::remote::Script;
use crate::sh;

#[derive(Debug, Clone)]
pub enum Progress {
    /// It changes nothing. The engine takes a host's lock for any action, and keeps it to the run's end.
    Lock,
    /// It fails if another rollout has a record.
    Start(Record),
    /// `None` removes the annotation.
    Note {
        node: String,
        maintenance: Option<Maintenance>,
    },
    MarkDone {
        node: String,
    },
    DeleteRecord,
}

impl Plugin for Progress {
    fn kind(&self) -> &'static str {
        "rollout_progress"
    }

    fn intents(&self) -> Vec<Intent> {
        match self {
            Self::Start(_) | Self::DeleteRecord => vec![vec![self.describe()]],
            Self::Lock | Self::Note { .. } | Self::MarkDone { .. } => Vec::new(),
        }
    }
}

impl Effect for Progress {
    fn describe(&self) -> String {
        let record = format!("the ConfigMap {}/{}", Record::NAMESPACE, Record::NAME);
        match self {
            Self::Lock => "take the host's lock".into(),
            Self::Start(_) => format!("create {record}"),
            Self::Note { node, .. } => {
                format!("kubectl annotate node {node} {}", Maintenance::ANNOTATION)
            }
            Self::MarkDone { node } => format!("add {node} to {record}"),
            Self::DeleteRecord => format!("delete {record}"),
        }
    }

    fn script(&self) -> Script {
        let on_record = |verb: &str, more: &[&str]| {
            kubectl(
                [&[verb, "configmap", Record::NAME, "--namespace", Record::NAMESPACE], more]
                    .concat(),
            )
        };
        match self {
            Self::Lock => sh!(":"),
            Self::Start(record) => {
                on_record("create", &[&format!("--from-literal={}={}", Record::KEY, json!(record))])
            }
            Self::Note { node, maintenance } => {
                let value = maintenance.as_ref().map(Maintenance::stored);
                let patch =
                    json!({ "metadata": { "annotations": { Maintenance::ANNOTATION: value } } });
                retried(kubectl(["patch", "node", node, "--type=merge", "-p", &patch.to_string()]))
            }
            Self::MarkDone { node } => retried(on_record(
                "patch",
                &["--type=merge", "-p", &json!({ "data": { node: "done" } }).to_string()],
            )),
            Self::DeleteRecord => retried(on_record("delete", &["--ignore-not-found"])),
        }
    }

    fn record(&self) -> Option<journal::Record> {
        None
    }

    fn footprint(&self) -> Footprint {
        Footprint::Exact
    }

    fn site(&self) -> Site {
        if matches!(self, Self::Lock) { Site::Host } else { Site::Gateway }
    }
}

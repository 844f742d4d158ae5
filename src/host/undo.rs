//! The steps of undoing a journal that are not ordinary changes.

use serde_json::json;

use super::files::RealPath;
use super::journal::{Scope, Stage, VERSION, copies};
use super::packages::Format;
use super::resolver::Reload;
use super::{Effect, Footprint, Intent};
use crate::host::journal::Record;
use crate::remote::Script;
use crate::sh;

#[derive(Debug, Clone)]
pub enum UndoAction {
    StageDone(StageDone),
    Forget {
        folder: String,
    },
    /// Removes those of these directories that are empty, in this order.
    Prune(Vec<RealPath>),
    Reload(Reload),
    SwapOn(Vec<String>),
    /// Mounts this mount point with its settings from /etc/fstab.
    Mount(String),
}

/// Records in the journal that a stage is done.
#[derive(Debug, Clone)]
pub struct StageDone {
    pub folder: String,
    pub stage: Stage,
    pub scope: Scope,
    /// The files whose copies are no longer needed.
    pub settled: Vec<RealPath>,
    /// The scale-up's packages that are kept for another playbook, and now belong to it.
    pub handed_over: Option<(Format, Vec<String>)>,
}

impl StageDone {
    pub fn line(&self) -> String {
        let mut line = json!({ "version": VERSION, "undone": self.stage, "scope": self.scope });
        if let Some(packages) = &self.handed_over {
            line["handed_over"] = json!(packages);
        }
        format!("\n{line}")
    }
}

impl UndoAction {
    pub(super) fn intents(&self) -> Vec<Intent> {
        match self {
            Self::StageDone(_) => Vec::new(),
            Self::Prune(paths) => paths.iter().map(super::wipe::intent_to_prune).collect(),
            Self::SwapOn(areas) => {
                areas.iter().map(|area| vec!["swapon".into(), area.clone()]).collect()
            }
            Self::Forget { .. } | Self::Reload(_) | Self::Mount(_) => vec![vec![self.describe()]],
        }
    }
}

impl Effect for UndoAction {
    fn describe(&self) -> String {
        match self {
            Self::StageDone(_) => "note it in the journal".into(),
            Self::Forget { folder } => format!("remove the journal and its copies, in {folder}"),
            Self::Prune(paths) => {
                format!(
                    "remove if empty: {}",
                    paths.iter().map(RealPath::as_str).collect::<Vec<_>>().join(", ")
                )
            }
            _ => self.script().as_str().to_owned(),
        }
    }

    fn script(&self) -> Script {
        match self {
            Self::StageDone(done) => sh! {
                "set -e; set -- ", done.folder, "; printf %s ", done.line(), " >>\"$1/journal\"\n",
                "dd if=/dev/null of=\"$1/journal\" conv=notrunc,fsync 2>/dev/null\n",
                copies::delete(&done.settled),
            },
            // The journal is removed last, so that a kill never leaves copies without it.
            Self::Forget { folder } => {
                sh! {
                    "set -e; cd ", folder,
                    "; rm -rf before; rm -f journal; rmdir \"$PWD\" 2>/dev/null || :",
                }
            }
            Self::Prune(paths) => {
                sh! {
                    "rmdir -- ", Script::words(paths.iter().map(RealPath::as_str)),
                    " 2>/dev/null || :",
                }
            }
            Self::Reload(reload) => Script::from_code(reload.command()),
            Self::SwapOn(areas) => sh!("swapon ", Script::words(areas)),
            Self::Mount(point) => sh!("mount ", point),
        }
    }

    /// It undoes changes, so there is nothing to undo in turn.
    fn record(&self) -> Option<Record> {
        None
    }

    fn footprint(&self) -> Footprint {
        match self {
            Self::StageDone(_) | Self::SwapOn(_) => Footprint::Exact,
            _ => Footprint::Service,
        }
    }
}

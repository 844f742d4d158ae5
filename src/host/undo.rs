//! The steps of undoing a journal that are no ordinary change.

use serde::Serialize;

use super::files::RealPath;
use super::journal::{Stage, VERSION};
use super::resolver::Reload;
use super::{Effect, Footprint};
use crate::remote::Script;
use crate::sh;

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum UndoAction {
    /// Notes in the journal that a stage is done.
    Strike {
        folder: String,
        stage: Stage,
    },
    Forget {
        folder: String,
    },
    /// Removes those that are empty, in this order.
    Prune(Vec<RealPath>),
    Reload(Reload),
    SwapOn(Vec<String>),
    /// A mount point, as /etc/fstab has it.
    Mount(String),
}

impl Effect for UndoAction {
    fn describe(&self) -> String {
        match self {
            Self::Strike { .. } => "note it in the journal".into(),
            Self::Forget { folder } => format!("remove {folder}"),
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
            Self::Strike { folder, stage } => {
                let line =
                    format!("\n{}", serde_json::json!({ "version": VERSION, "undone": stage }));
                // A later change must keep a fresh copy.
                let copies =
                    Script::from_code(if *stage == Stage::Files { "; rm -f before/*" } else { "" });
                sh! {
                    "set -e; cd ", folder, "; printf %s ", line, " >>journal\n",
                    "dd if=/dev/null of=journal conv=notrunc,fsync 2>/dev/null", copies,
                }
            }
            // The journal goes last, so that a kill leaves no copies without it.
            Self::Forget { folder } => {
                sh! {
                    "set -e; cd ", folder,
                    "; rm -f before/* journal; rmdir before \"$PWD\" 2>/dev/null || :",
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

    fn footprint(&self) -> Footprint {
        match self {
            Self::Strike { .. } | Self::SwapOn(_) => Footprint::Exact,
            _ => Footprint::Service,
        }
    }
}

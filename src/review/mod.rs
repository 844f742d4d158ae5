//! A run as plain data, to be shown, stored and compared: the report, the saved plan and the log.

mod build;
pub mod diff;
mod document;
mod log;
mod outline;
mod plan_inputs;
mod reach;
mod saved;
mod stale;
mod stored;
mod variables;

pub use document::{
    CertaintyKind, Document, HostResult, Item, Kind, RunInfo, ShownAction, ShownError, Task,
    VERSION,
};
pub use log::Log;
pub use outline::{EdgeType, Outline, OutlineEdge, OutlineStep, StepType};
pub use plan_inputs::ChangedInput;
pub use reach::{Alert, Reach, Touch};
pub use saved::{Flags, PlanCommand, PlanFile, SavedPlan};
pub use stale::{ChangedTask, Staleness};
pub use stored::Stored;

//! A run as plain data, to be shown, stored and compared: the report, the saved plan and the log.

mod build;
mod carried;
pub mod diff;
mod document;
mod log;
mod outline;
mod reach;
mod saved;
mod stale;
mod stored;
mod variables;

pub use carried::ChangedInput;
pub use document::{
    Deed, Document, HostResult, Item, Kind, Mistake, RunInfo, Sureness, Task, VERSION,
};
pub use log::Log;
pub use outline::{Link, Outline, Role, Stop, Wait};
pub use reach::{Alert, Reach, Touch};
pub use saved::{Destination, Flags, Maker, SavedPlan};
pub use stale::{ChangedTask, Staleness};
pub use stored::Stored;

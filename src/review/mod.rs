//! A run as plain data, to be shown, stored and compared: the report, the saved plan and the log.

mod build;
pub mod diff;
mod document;
mod reach;

pub use document::{
    Deed, Document, HostResult, Item, Kind, Mistake, RunInfo, Sureness, Task, VERSION,
};
pub use reach::{Alert, Reach, Touch};

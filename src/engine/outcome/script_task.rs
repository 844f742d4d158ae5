//! One task of the script that `enlist script` writes.

use crate::host::guard::{Guarded, Step};
use crate::step::StepId;

#[derive(Debug, Clone)]
pub struct ScriptTask {
    pub(crate) step: StepId,
    pub play: usize,
    pub name: String,
    /// The task's key, if it is a handler.
    pub handler: Option<String>,
    /// The keys of the handlers that it notifies.
    pub notifies: Vec<String>,
    pub work: Vec<Guarded>,
}

impl ScriptTask {
    pub fn steps(&self) -> impl DoubleEndedIterator<Item = &Step> {
        self.work
            .iter()
            .filter_map(|it| if let Guarded::Step(step) = it { Some(step) } else { None })
    }
}

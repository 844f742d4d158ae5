//! The number of a task in a loaded playbook, by which every layer refers to it.

/// A position in the playbook's flat list of steps, or a step that was loaded during the run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct StepId(pub usize);

impl StepId {
    /// The steps that are loaded during the run have numbers from here on.
    pub const FIRST_DEFERRED: usize = 1 << (usize::BITS - 1);

    pub fn is_deferred(self) -> bool {
        self.0 >= Self::FIRST_DEFERRED
    }
}

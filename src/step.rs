//! The number of a task in a loaded playbook, by which every layer refers to it.

/// A position in the playbook's flat list of steps.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct StepId(pub usize);

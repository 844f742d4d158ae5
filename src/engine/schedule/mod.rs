//! Scheduling: which steps a host takes, whom it waits for, and what a failure stops.

pub(super) mod barriers;
pub(super) mod blocks;
pub(super) mod failures;
pub(crate) mod fetched;
pub(super) mod handlers;
pub(super) mod include;

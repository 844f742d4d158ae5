//! The time that a piece of work is allowed.

use std::time::Duration;

use tokio::time::Instant;

#[derive(Debug, Clone, Copy)]
pub struct Deadline {
    pub at: Instant,
    pub allowed: Duration,
}

impl Deadline {
    pub fn after(allowed: Duration) -> Self {
        const A_YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
        Self { at: Instant::now() + allowed.min(A_YEAR), allowed }
    }

    pub fn or_sooner(self, allowed: Duration) -> Self {
        std::cmp::min_by_key(self, Self::after(allowed), |deadline| deadline.at)
    }
}

//! Bounds what all the commands of a run print together, since a cap on each grows with the fleet.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::RemoteError;

pub(super) const MAX_BYTES_IN_ALL: usize = 512 << 20;
/// Ordinary output is not counted, so that no host fails for what another prints.
const FREE_BYTES: usize = 1 << 20;

#[derive(Clone, Default)]
pub struct Allowance(Arc<AtomicUsize>);

/// What one stream has taken. Dropping it gives that back.
pub(super) struct Share {
    of: Allowance,
    bytes: usize,
}

impl Allowance {
    pub(super) fn share(&self) -> Share {
        Share { of: self.clone(), bytes: 0 }
    }
}

impl Share {
    pub fn grow_to(&mut self, length: usize) -> Result<(), RemoteError> {
        let more = length.saturating_sub(FREE_BYTES + self.bytes);
        self.bytes += more;
        if more > 0 && self.of.0.fetch_add(more, Relaxed) + more > MAX_BYTES_IN_ALL {
            return Err(RemoteError::TooMuchOutputInAll);
        }
        Ok(())
    }

    /// For output that the run's report holds to the end.
    pub fn keep(&mut self) {
        self.bytes = 0;
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.of.0.fetch_sub(self.bytes, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kept_output_counts_for_good_and_refused_or_small_output_does_not() {
        let allowance = Allowance::default();
        let mut kept = allowance.share();
        kept.grow_to(FREE_BYTES + MAX_BYTES_IN_ALL - 1).unwrap();
        kept.keep();
        drop(kept);
        let mut refused = allowance.share();
        assert_eq!(refused.grow_to(FREE_BYTES + 2), Err(RemoteError::TooMuchOutputInAll));
        assert_eq!(allowance.share().grow_to(FREE_BYTES), Ok(()));
        drop(refused);
        assert_eq!(allowance.share().grow_to(FREE_BYTES + 1), Ok(()));
    }
}

//! Limits what all the commands of a run print together. A limit on each command alone would let
//! the total grow with the number of hosts.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::RemoteError;

pub(super) const MAX_BYTES_IN_ALL: usize = 512 << 20;
/// Ordinary output is not counted, so that no host fails for what another prints.
const FREE_BYTES: usize = 1 << 20;

#[derive(Clone, Default)]
pub struct OutputBudget(Arc<AtomicUsize>);

/// The part of the budget that one stream has used. Dropping it gives that back.
pub(super) struct Share {
    of: OutputBudget,
    bytes: usize,
}

impl OutputBudget {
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

    /// Makes the bytes count for good, since the run's report keeps this output to the end.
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
        let budget = OutputBudget::default();
        let mut kept = budget.share();
        kept.grow_to(FREE_BYTES + MAX_BYTES_IN_ALL - 1).unwrap();
        kept.keep();
        drop(kept);
        let mut refused = budget.share();
        assert_eq!(refused.grow_to(FREE_BYTES + 2), Err(RemoteError::TooMuchOutputInAll));
        assert_eq!(budget.share().grow_to(FREE_BYTES), Ok(()));
        drop(refused);
        assert_eq!(budget.share().grow_to(FREE_BYTES + 1), Ok(()));
    }
}

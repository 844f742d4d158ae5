//! The seed and the time that templates see. They are fixed once for the process, and a saved plan
//! carries them to its apply, so that both render the same.

use std::sync::OnceLock;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::remote::random_word;

static CHANCE: OnceLock<Chance> = OnceLock::new();

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Chance {
    pub(super) seed: String,
    pub(super) now: Timestamp,
}

impl Chance {
    pub(super) fn get() -> &'static Self {
        CHANCE.get_or_init(|| Self { seed: random_word(32), now: Timestamp::now() })
    }

    /// Returns `None` if no template has used either.
    pub fn in_use() -> Option<Self> {
        CHANCE.get().cloned()
    }

    /// This must be called before anything is rendered.
    pub fn restore(&self) {
        CHANCE.get_or_init(|| self.clone());
    }
}

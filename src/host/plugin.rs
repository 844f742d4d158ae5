//! Actions that are defined in a higher layer.

use std::fmt;
use std::sync::Arc;

use super::{Action, Concern, Effect, Intent};

/// An action that is not a variant of [`Action`]. These methods answer the questions that this
/// layer answers for its own actions by matching on them.
pub trait Plugin: Effect + fmt::Debug + Send + Sync {
    /// The action's name in saved plans, so it must never change.
    fn kind(&self) -> &'static str;

    /// Why a reviewer should look at it twice, if they should.
    fn concern(&self) -> Option<Concern> {
        None
    }

    /// What an operator approves by approving it. See [`Action::intents`].
    fn intents(&self) -> Vec<Intent> {
        vec![vec![self.kind().to_owned()]]
    }

    /// Whether its script needs the host's proxy settings.
    fn uses_the_proxy(&self) -> bool {
        false
    }

    /// The folders on the host that it writes to, each with a final `/`. They are checked for
    /// being writable before the action runs.
    fn written_folders(&self) -> &'static [&'static str] {
        &[]
    }

    /// Whether it may create objects that later tasks of a plan look for, and cannot predict them.
    fn may_create_objects(&self) -> bool {
        false
    }
}

impl Action {
    pub fn plugin(action: impl Plugin + 'static) -> Self {
        Self::Plugin(Arc::new(action))
    }
}

//! Actions that are defined in a higher layer.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use serde::Serialize;
use serde_json::{Map, Value};

use super::{Action, Concern, Effect, Intent};

/// An action that is not a variant of [`Action`]. These methods answer the questions that this
/// layer answers for its own actions by matching on them.
pub trait Plugin: Effect + fmt::Debug + Send + Sync {
    /// The action's name in journals and saved plans, so it must never change.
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

/// A [`Plugin`] and its entry in the journal.
#[derive(Debug, Clone, Serialize)]
#[serde(transparent)]
pub struct PluginAction {
    #[serde(skip)]
    action: Arc<dyn Plugin>,
    entry: Map<String, Value>,
}

impl Deref for PluginAction {
    type Target = dyn Plugin;

    fn deref(&self) -> &Self::Target {
        self.action.as_ref()
    }
}

impl Action {
    pub fn plugin(action: impl Plugin + Serialize + 'static) -> Self {
        let fields = serde_json::to_value(&action).unwrap_or_default();
        let entry = Map::from_iter([(action.kind().to_owned(), fields)]);
        Self::Plugin(PluginAction { action: Arc::new(action), entry })
    }
}
